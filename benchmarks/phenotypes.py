"""Compare tile encoders: atlases from training groups label the slides of test groups.

Run it as `python -m benchmarks.phenotypes`. No cluster is struck out, so that no judgement enters.
"""

import argparse
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import adjusted_mutual_info_score

from napari_renal import phenotypes
from napari_renal.cohort.stats.graphs import nearest
from napari_renal.cohort.stats.roc import auc
from napari_renal.phenotypes.composition import Labelled
from napari_renal.phenotypes.glass import outer_glass
from napari_renal.phenotypes.tiles import MPP
from napari_renal.slides import open_slide
from napari_renal.study import Study
from recipes.public import NOT_LABELLED, Item, read_set, stitched

SETS = {10: ["glomeruli/cgmh"], 5: ["glomeruli/he2024", "glomeruli/hubmap2021"]}
MIN_HALF_TILES = 10
GLOMERULAR_SHARE = {10: 0.1, 5: 0.05}  # of a tile, for it to count as showing a glomerulus
VOTERS = 10
EDGE_GLASS, EDGE_TILES, MIN_CLUSTER_TILES = 0.1, 2 / 3, 5


def make_study(items: list[Item], folder: Path) -> tuple[Study, dict[str, np.ndarray]]:
    """The study, and each slide's mask."""
    study, masks = Study(folder, create=True), {}
    for number, item in enumerate(items):
        path = folder / f"{number:03}.tif"
        if not path.exists():
            tifffile.imwrite(path, item.image, tile=(256, 256), photometric="rgb")
        with open_slide(path, mpp=item.mpp) as slide, study.add(slide) as store:
            store.update_record(patient=item.row["group"])
            masks[store.name] = item.mask
    return study, masks


def slides_of(data: Path, magnification: int, split: str) -> Iterator[Item]:
    for name in SETS[magnification]:
        items = list(read_set(data, name, split))
        yield from stitched(items) if name == "glomeruli/cgmh" else items


def halves(tiles: pd.DataFrame, clusters: int) -> dict[str, object]:
    """Each slide is cut across its long axis. Its halves compete with other patients' halves."""
    vectors, owners, by_chance = [], [], []
    for (_, patient), own in tiles.groupby(["slide", "patient"]):
        if len(own) >= 2 * MIN_HALF_TILES:
            places = own[["x_px", "y_px"]].to_numpy()
            along = places @ np.linalg.eigh(np.cov(places.T))[1][:, -1]
            # The root mean square distance if the slide's tiles were dealt to the halves at random.
            purity = (own["cluster"].value_counts(normalize=True) ** 2).sum()
            by_chance.append(2 * ((1 - purity) / (len(own) - 1)) ** 0.5)
            for half in np.array_split(own["cluster"].to_numpy(int)[np.argsort(along)], 2):
                vectors.append(np.bincount(half, minlength=clusters) / len(half))
                owners.append(patient)
    distances, index = squareform(pdist(vectors)), np.arange(len(vectors))
    within = distances[index, index ^ 1]
    others = np.where(np.equal.outer(owners, owners), np.nan, distances)
    return {
        "distance, own half": within.mean(),
        "distance, random halves": np.mean(by_chance),
        "distance, other patients": np.nanmean(others),
        "own half nearest": f"{(within < np.nanmin(others, axis=1)).sum()} of {len(index)}",
        "own half under the others' mean": int((within < np.nanmean(others, axis=1)).sum()),
    }


def coherence(tiles: pd.DataFrame, embeddings: np.ndarray) -> dict[str, object]:
    """Whether tiles of other patients, in the same cluster or nearby, tell of a glomerulus."""
    truth, scores = tiles["glomerulus"].to_numpy(), np.empty((2, len(tiles)))
    for patient in tiles["patient"].unique():
        own = (tiles["patient"] == patient).to_numpy()
        rates = tiles[~own].groupby("cluster")["glomerulus"].mean()
        scores[0, own] = tiles["cluster"][own].map(rates).fillna(truth[~own].mean())
        scores[1, own] = truth[~own][nearest(embeddings[own], embeddings[~own], VOTERS)[0]].mean(1)
    return {
        "glomerular tiles": int(truth.sum()),
        "glomerulus AUC, clusters": auc(truth, scores[0]),
        "glomerulus AUC, neighbours": auc(truth, scores[1]),
        "cluster and patient, AMI": adjusted_mutual_info_score(tiles["patient"], tiles["cluster"]),
    }


def edge_clusters(labelled: Labelled) -> str:
    """Those in which most tiles have glass along their border."""
    study, mpp, at_edge = labelled.embedder.study, MPP[labelled.atlas.magnification], []
    for tiles in labelled.embedder.each():
        with study.store(tiles.name) as store, study.open_slide(store) as slide:
            glass = (outer_glass(tiles.grid.read(slide, place), mpp) for place in tiles.places)
            at_edge += [mask.mean() > EDGE_GLASS for mask in glass]
    clusters = pd.Series(at_edge).groupby(labelled.tiles["cluster"])
    shares = clusters.mean()[clusters.size() >= MIN_CLUSTER_TILES]
    return f"{(shares > EDGE_TILES).sum()} of {len(shares)}"


def glomerular_share(tile: pd.Series, masks: dict[str, np.ndarray]) -> float:
    x, y, side = (round(tile[key]) for key in ("x_px", "y_px", "width_px"))
    return float(
        (~np.isin(masks[tile["slide"]][y : y + side, x : x + side], [0, NOT_LABELLED])).mean()
    )


def measure(
    train: Study, test: Study, masks: dict, magnification: int, encoder: str, out: Path
) -> dict[str, object]:
    shutil.rmtree(out, ignore_errors=True)
    started = time.process_time()
    phenotypes.first_round(train, out / "first", magnification=magnification, encoder=encoder)
    phenotypes.build_atlas(train, out / "first", out / "atlas")
    labelled = phenotypes.label_study(test, out / "atlas")
    labelled.outputs().write(out / "test")
    tiles = labelled.tiles.merge(labelled.slides[["slide", "patient"]], how="left")
    shares = tiles.apply(glomerular_share, axis=1, masks=masks)
    tiles["glomerulus"] = shares >= GLOMERULAR_SHARE[magnification]
    embeddings = np.concatenate([t.embeddings for t in labelled.embedder.each() if len(t.places)])
    return {
        "reference tiles": len(labelled.atlas.reference.labels),
        "clusters": len(labelled.atlas.clusters),
        "test tiles": len(tiles),
        "test slides": tiles["slide"].nunique(),
        "test patients": tiles["patient"].nunique(),
        **halves(tiles, len(labelled.atlas.clusters)),
        **coherence(tiles, embeddings),
        "CPU seconds": time.process_time() - started,
        "edge clusters": edge_clusters(labelled),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    parser.add_argument("--out", type=Path, required=True, help="for the studies and atlases")
    parser.add_argument("--encoders", nargs="+", default=["kidney", "resnet18.a1_in1k"])
    parser.add_argument("--magnifications", nargs="+", type=int, default=list(SETS))
    parser.add_argument("--slides", type=int, default=25, help="training slides in each atlas")
    parser.add_argument("--split", choices=("validation", "test"), default="test")
    options = parser.parse_args()
    for magnification in options.magnifications:
        folder = options.out / f"{magnification}x"
        items = list(slides_of(options.data, magnification, "train"))
        chosen = np.random.default_rng(0).permutation(len(items))[: options.slides]
        train, _ = make_study([items[index] for index in chosen], folder / "train")
        items = list(slides_of(options.data, magnification, options.split))
        test, masks = make_study(items, folder / options.split)
        figures = {
            name: measure(train, test, masks, magnification, encoder, folder / "atlases" / name)
            for encoder in options.encoders
            for name in [Path(encoder).name]
        }
        table = pd.DataFrame(figures).to_string(float_format="{:.2f}".format)
        print(f"\n{magnification}×\n{table}", flush=True)


if __name__ == "__main__":
    main()
