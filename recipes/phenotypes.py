"""Train the tile encoder `kidney` to give DINOv2's description of a tile, and its glomeruli.

It starts from the encoder of `glomeruli`, and sees each tile in varied stains and turns.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from torch.nn import functional

from napari_renal.learn.data.augment import vary_stain
from napari_renal.learn.data.sampling import Pair
from napari_renal.learn.settings import Schedule
from napari_renal.learn.train.loop import fit
from napari_renal.learn.train.training import CHECKPOINTS
from napari_renal.models import load_model
from napari_renal.models.devices import choose_device
from napari_renal.models.model import SEGMENTER
from napari_renal.models.networks import load_network
from napari_renal.phenotypes.encoder import SHIPPED, EncoderCard
from napari_renal.phenotypes.glass import mirror_tissue
from napari_renal.phenotypes.network import TileNetwork, save_network
from napari_renal.phenotypes.stain import KIDNEY_STAIN, normalize_stain
from napari_renal.phenotypes.tiles import MPP, TILE_PX, is_tissue, reduced
from recipes import dino
from recipes.credits import credits
from recipes.glomeruli.data import items
from recipes.public import NOT_LABELLED
from recipes.running import arguments, cached, show
from recipes.steadiness import vary_scan

COUNTS = {  # by set and magnification
    ("glomeruli/cgmh", 10): 1200,
    ("glomeruli/he2024", 10): 300,
    ("glomeruli/bupt", 10): 150,
    ("unlabelled-more", 10): 150,
    ("glomeruli/cgmh", 5): 200,
    ("glomeruli/he2024", 5): 900,
    ("glomeruli/hubmap2021", 5): 700,
    ("structures/hubmap-microvessels", 20): 200,
}
OUTPUTS, FEATURES, TEACHER_PX = 128, 48, 168
GLOMERULAR = {5: 0.07, 10: 0.14, 20: 0.3}  # the share from which a tile is fully glomerular
GLOMERULAR_WEIGHT = 0.6  # its variance, over that of the teacher's features
SCHEDULE = Schedule(steps=1400, batch_size=24, learning_rate=4e-3, muon=True)
CARD = EncoderCard(
    name=SHIPPED,
    architecture="resnet18.a1_in1k",
    stages=3,
    outputs=OUTPUTS,
    input_px=128,
    pixel_mean=(128 / 255,) * 3,
    pixel_sd=(64 / 255,) * 3,
    stain=KIDNEY_STAIN,
    mirror_tissue=True,
    training="It began as the encoder of the glomeruli model, and learnt to give DINOv2-small's "
    "features of a tile, and how much of the tile is a labelled glomerulus.",
    terms="For non-commercial research, since most of its images state no licence. It comes from "
    "timm's resnet18.a1_in1k (Apache-2.0; ImageNet) and DINOv2 (Apache-2.0).",
    limitations=(
        "It was trained briefly, on a few thousand tiles of human kidney, most in H&E or PAS.",
        "It was taught to attend to glomeruli, and knows other patterns only through DINOv2.",
        "It sees each tile reduced to 128 px. It has seen few tiles at 20×.",
        "Clusters can still follow the stain, the scanner or the slide.",
    ),
)


@dataclass
class Tile:
    image: np.ndarray
    kind: str  # its set, stain and magnification
    glomerular: float  # from 0 to 1, or NaN if nobody looked


def tiles(data: Path, name: str, magnification: int, count: int) -> Iterator[Tile]:
    rng, mpp = np.random.default_rng(0), MPP[magnification]
    scaled = [(i.row["stain"], *i.at(mpp)) for i in items(data, name, "train") if i.mpp < 2.3 * mpp]
    scaled = [each for each in scaled if min(each[2].shape) >= TILE_PX]
    while count:
        stain, image, mask = scaled[rng.integers(len(scaled))]
        y, x = rng.integers(np.subtract(mask.shape, TILE_PX - 1))
        tile, own = (array[y : y + TILE_PX, x : x + TILE_PX] for array in (image, mask))
        share = np.isin(own, (0, NOT_LABELLED), invert=True).mean() / GLOMERULAR[magnification]
        if is_tissue(tile):
            count -= 1
            yield Tile(
                reduced(mirror_tissue(tile, mpp), TEACHER_PX),
                f"{name} {stain} {magnification}",
                min(share, 1) if name.startswith("glomeruli") else np.nan,
            )


def descriptions(own: list[Tile]) -> np.ndarray:
    rows = []
    for start in range(0, len(own), 8):
        images = [normalize_stain(tile.image, CARD.stain) for tile in own[start : start + 8]]
        tokens = dino.tokens(np.stack(images), (12,))
        rows.append(np.hstack([tokens[:, 0], tokens[:, 1:].mean(1)]))
    return np.vstack(rows)


def targets(own: list[Tile], described: np.ndarray) -> np.ndarray:
    kinds = np.array([tile.kind for tile in own])
    for kind in set(kinds):  # a set's stain is nothing to learn
        described[kinds == kind] -= described[kinds == kind].mean(0)
    features = PCA(FEATURES, random_state=0).fit_transform(described)
    share = np.array([tile.glomerular for tile in own])
    known = np.isfinite(share)
    share[~known] = Ridge().fit(features[known], share[known]).predict(features[~known]).clip(0, 1)
    share *= (GLOMERULAR_WEIGHT * features.var(0).sum() / share.var()) ** 0.5
    # The network gives every output the same variance, so each feature is spread over all.
    turn, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(OUTPUTS, FEATURES + 1)))
    mixed = np.column_stack([features, share]) @ turn.T
    return (mixed - mixed.mean(0)) / mixed.std(0)


def build(data: Path, out: Path, base: Path | None) -> None:
    own = [tile for key, count in COUNTS.items() for tile in tiles(data, *key, count)]
    described = cached(out / "stages/described.npy", partial(descriptions, own))
    wanted = torch.from_numpy(targets(own, described)).float()

    def sample(rng: np.random.Generator) -> Pair:
        number = rng.integers(len(own))
        image = np.rot90(own[number].image[:: rng.choice([1, -1])], rng.integers(4))
        left, top, right, bottom = rng.integers(1, 9, 4)
        image = reduced(np.ascontiguousarray(image[top:-bottom, left:-right]), CARD.input_px)
        image = vary_scan(vary_stain(image, rng), rng, coarsest=1.5)
        return normalize_stain(image, CARD.stain), np.array(number)

    torch.manual_seed(SCHEDULE.seed)
    segmenter, network = load_model(base or "glomeruli"), TileNetwork(CARD)
    encoder = load_network(segmenter, SEGMENTER).get_submodule("body.encoder.model")
    network.body.load_state_dict(encoder.state_dict())
    for name, parameter in network.body.named_parameters():
        parameter.requires_grad = name.startswith(("layer2", "layer3"))
    fit(
        network,
        sample,
        lambda found, numbers: functional.mse_loss(found.float(), wanted.to(found.device)[numbers]),
        SCHEDULE,
        device=choose_device("auto"),
        checkpoint=out / CHECKPOINTS / "encoder.safetensors",
        report=show,
    )
    sets = [*(Path(name).name for name, _ in COUNTS), *(each.name for each in segmenter.card.data)]
    save_network(network, CARD.model_copy(update={"data": credits(*dict.fromkeys(sets))}), out)


if __name__ == "__main__":
    build(**vars(arguments(__doc__, base=True)))
