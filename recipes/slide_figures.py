"""Figures of whole slides: where the cortex lies, and how much a new scan would move a result.

Run it for the second kind. With --split test, they are written into the models' cards.
"""

import argparse
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import shapely

from napari_renal.learn.data.examples import centres
from napari_renal.measure import measure_study
from napari_renal.models import Model, load_model
from napari_renal.models.card import Figure
from napari_renal.models.model import write_card
from napari_renal.segment import run_models
from napari_renal.slides import ArraySlide
from napari_renal.study import SlideObject, Study
from napari_renal.study.classes import CORTEX, GLOMERULUS, TISSUE, TUBULE
from napari_renal.study.findings import GLOBAL_SCLEROSIS
from recipes.public import NOT_LABELLED, Item, read_set, stitched
from recipes.steadiness import denser

SHIFT_PX, TURN_DEGREES, BLUR_UM = 37, 30, 1.5


def _moved(item: Item, degrees: float, shift_px: int) -> np.ndarray:
    height, width = item.image.shape[:2]
    matrix = cv2.getRotationMatrix2D((0, 0), degrees, 1)
    corners = np.array([(0, 0), (width, 0), (0, height), (width, height)]) @ matrix[:, :2].T
    matrix[:, 2] = shift_px - corners.min(axis=0)
    size = np.ceil(np.ptp(corners, axis=0) + shift_px).astype(int)
    sample = item.image[::16, ::16]
    glass = np.median(sample[sample.min(axis=2) > 200], axis=0)
    return cv2.warpAffine(item.image, matrix, size.tolist(), borderValue=glass.tolist())


SCANS: dict[str, Callable[[Item], np.ndarray]] = {
    "as it is": lambda item: item.image,
    "shifted": lambda item: _moved(item, 0, SHIFT_PX),
    "turned": lambda item: _moved(item, TURN_DEGREES, 0),
    "paler": lambda item: denser(item.image, 0.65),
    "darker": lambda item: denser(item.image, 1.5),
    "blurred": lambda item: cv2.GaussianBlur(item.image, (0, 0), BLUR_UM / item.mpp),
}


@contextmanager
def analysis(image: np.ndarray, mpp: float, models: Sequence[Model]) -> Iterator[Study]:
    slide = ArraySlide(image, mpp=mpp)
    with tempfile.TemporaryDirectory() as scratch:
        with (study := Study(scratch, create=True)).add(slide) as store:
            for _ in run_models(slide, store, models):
                pass
        yield study


def analysed(image: np.ndarray, mpp: float, models: Sequence[Model]) -> list[SlideObject]:
    with analysis(image, mpp, models) as study:
        return [item for store in study.stores() for item in store.objects()]


def measured_cortex_share(item: Item, model: Model) -> float:
    with analysis(item.image, item.mpp, [load_model("glomeruli"), model]) as study:
        slides = measure_study(study).slides
    return float(slides["cortex_area_mm2"].fillna(0).item() / slides["tissue_area_mm2"].item())


def area_of(objects: Sequence[SlideObject], class_name: str) -> shapely.Geometry:
    return shapely.union_all([o.geometry for o in objects if o.class_name == class_name])


def slides(data: Path, name: str, split: str) -> Iterator[Item]:
    items = list(read_set(data, f"glomeruli/{name}", split))
    yield from stitched(items) if name == "cgmh" else items


def cortex_figures(model: Model, data: Path, split: str) -> Iterator[Figure]:
    """he2024's regions without a glomerulus are taken to be medulla."""
    for name in ("cgmh", "he2024", "hubmap2021"):
        inside, shares, counted = [], [], []
        for item in slides(data, name, split):
            objects = analysed(item.image, item.mpp, [model])
            cortex = area_of(objects, CORTEX)
            glomeruli = centres((item.mask > 0) & (item.mask != NOT_LABELLED))
            inside += shapely.contains_xy(cortex, glomeruli).tolist()
            if name == "he2024" and not len(glomeruli):
                shares.append(cortex.area / area_of(objects, TISSUE).area)
                counted.append(measured_cortex_share(item, model))
        for what, values, metric in (
            ("objects", inside, "Share of labelled glomeruli in the cortex"),
            ("regions of medulla", shares, "Share of the tissue called cortex"),
            ("regions of medulla", counted, "Share measured as cortex, for a glomerulus near it"),
        ):
            if values:
                value = round(float(np.mean(values)), 3)
                yield Figure(data=f"{name} ({what}: {len(values)})", metric=metric, value=value)


def record(model: Model, figures: Sequence[Figure]) -> None:
    """Write figures into the card, in the place of those of the same name, whatever the counts."""
    merged = {
        (re.sub(r": \d+", "", each.data), each.metric): each
        for each in (*model.card.figures, *figures)
    }
    write_card(model.folder, model.card.changed(figures=tuple(merged.values())))


def results(objects: Sequence[SlideObject]) -> dict[str, float]:
    """Fibrosis is over all the tissue, and given even where `measure` would withhold it."""
    glomeruli = [item for item in objects if item.class_name == GLOMERULUS]
    tissue = area_of(objects, TISSUE)
    others = [o.geometry for o in objects if o.class_name not in (TISSUE, TUBULE)]
    ground = tissue.difference(shapely.union_all(others))
    tubules = shapely.disjoint_subset_union_all(
        [o.geometry for o in objects if o.class_name == TUBULE]
    )
    return {
        "glomeruli": len(glomeruli),
        "sclerosed": sum(item.lesion == GLOBAL_SCLEROSIS for item in glomeruli),
        "fibrosis": round(100 * (1 - ground.intersection(tubules).area / ground.area), 1),
    }


def range_figures(ranges: pd.DataFrame, result: str, title: str) -> list[Figure]:
    data = f"cgmh, each slide scanned six ways (slides: {len(ranges)})"
    return [
        Figure(
            data=data, metric=f"Range of {title}, {kind}", value=ranges[result].agg(how).round(2)
        )
        for kind, how in (("median", "median"), ("largest", "max"))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--glomeruli", default="glomeruli", help="a model's name or folder")
    parser.add_argument("--structures", default="structures")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--split", choices=("validation", "test"), default="validation")
    args = parser.parse_args()
    models, rows = [load_model(args.glomeruli), load_model(args.structures)], []
    for item in slides(args.data, "cgmh", args.split):
        table = pd.DataFrame(
            {name: results(analysed(scan(item), item.mpp, models)) for name, scan in SCANS.items()}
        )
        rows.append(table.max(axis=1) - table.min(axis=1))
        print(item.row["group"], table.assign(range=rows[-1]).to_string(), sep="\n", flush=True)
    if args.split == "test":
        ranges = pd.DataFrame(rows)
        counts = range_figures(ranges, "glomeruli", "the number of glomeruli")
        record(models[0], counts + range_figures(ranges, "sclerosed", "the number sclerosed"))
        record(models[1], range_figures(ranges, "fibrosis", "fibrosis in points"))


if __name__ == "__main__":
    main()
