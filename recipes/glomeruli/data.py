"""The glomerulus sets as training examples, each with its own gaps respected."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from napari_renal.learn.data.examples import Example, bits, centres, grown, resize_labels
from napari_renal.samples import SyntheticKidney
from napari_renal.study.classes import GLOMERULUS
from napari_renal.study.findings import GLOBAL_SCLEROSIS
from recipes.glomeruli.card import CARD
from recipes.public import NOT_LABELLED, Item, adjoining, read_set, stitched

BACKGROUND, OPEN, SCLEROSED = (bits(CARD.channels, name) for name in CARD.channels)
EITHER = OPEN | SCLEROSED
MEANINGS = {
    "glomeruli/cgmh": {0: BACKGROUND, 1: OPEN, 2: SCLEROSED},
    "glomeruli/he2024": {0: BACKGROUND, 1: OPEN, 2: SCLEROSED},
    "synthetic": {0: BACKGROUND, 1: OPEN, 2: SCLEROSED},
    "glomeruli/mouse-he": {0: BACKGROUND, 1: OPEN},
    "structures/aachen-ihc": dict.fromkeys(range(8), BACKGROUND) | {2: OPEN, 3: OPEN},
    "glomeruli/hubmap2021": {0: BACKGROUND, 1: OPEN},
    "glomeruli/hubmap-frozen": {0: BACKGROUND, 1: OPEN},
    "structures/neptune": {0: BACKGROUND, 1: EITHER},
    "glomeruli/bupt": {0: BACKGROUND, 1: OPEN, 2: SCLEROSED, 3: OPEN, 4: EITHER},
}
# These sets leave many sclerosed glomeruli without an outline, so what they do outline is open.
WITHOUT_SCLEROSED = ("glomeruli/hubmap2021", "glomeruli/hubmap-frozen")
TUFT_TO_CAPSULE_UM = 18


def estimated_mpp(item: Item) -> float:
    """For camera images without a scale: take the largest glomerulus to be of a usual size."""
    pieces = cv2.connectedComponentsWithStats((item.mask > 0).astype(np.uint8))[2][1:]
    usual_um = 130 if set(np.unique(item.mask)) <= {0, 2} else 200
    return float(np.clip(usual_um / pieces[:, 2:4].max(), 0.35, 2.0)) if len(pieces) else 1.0


def items(data: Path, name: str, *splits: str) -> Iterator[Item]:
    found = list(read_set(data, name, *splits))
    if name == "structures/neptune":
        found = [item for item in found if item.row["labelled_class"] in ("glomerulus", "tuft")]
    if name == "glomeruli/bupt":
        for item in found:
            item.row["mpp"] = str(estimated_mpp(item))
    if found and name in ("glomeruli/cgmh", "glomeruli/hubmap-frozen"):
        yield from (item for run in adjoining(found) for item in stitched(run))
    else:
        yield from found


def synthetic_items(count: int) -> Iterator[Item]:
    for seed in range(count):
        kidney = SyntheticKidney.random(
            700, 700, seed=seed, mpp=1.5, fill=True, species="human", glomeruli=4, sclerosed=0.3
        )
        values = np.array([0, *(1 + (o.lesion == GLOBAL_SCLEROSIS) for o in kidney.objects)])
        yield Item({"mpp": "1.5"}, kidney.render(), values[kidney.instances(GLOMERULUS)])


def tight_example(item: Item, rng: np.random.Generator) -> Example:
    """A crop without surroundings, mirrored out as a run mirrors it."""
    image, mask = item.at(CARD.mpp, own_mpp=rng.uniform(0.7, 1.3))
    label = SCLEROSED if item.row["label"] == "globally_sclerotic" else OPEN
    allowed = np.where(mask == 1, label, BACKGROUND).astype(np.uint32)
    image = np.pad(image, ((64, 64), (64, 64), (0, 0)), "symmetric")
    return Example(image, np.pad(allowed, 64, "symmetric"))


def example(name: str, item: Item, mpp: float) -> Example:
    image, mask = item.at(mpp)
    lookup = np.zeros(256, np.uint32)
    for value, meaning in MEANINGS[name].items():
        lookup[value] = meaning
    allowed = lookup[mask]
    inside = (mask > 0) & (mask != NOT_LABELLED)
    if name == "glomeruli/cgmh" or item.row.get("labelled_class") == "tuft":
        # The outline follows the tuft, and the capsule lies somewhere outside it.
        allowed[grown(mask == 1, round(TUFT_TO_CAPSULE_UM / mpp)) & ~inside] = 0
    if name == "glomeruli/cgmh":  # mostly glass, which would waste the training time
        allowed[~grown(grown(image.min(axis=2) < 205, -2), 20)] = 0
    sclerosed = centres(allowed == SCLEROSED)
    return Example(
        image, allowed, np.vstack([centres(inside & (allowed != BACKGROUND)), sclerosed, sclerosed])
    )


def pasted(
    hosts: list[Example], crops: list[Item], count: int, mpp: float, rng: np.random.Generator
) -> list[Example]:
    """Set glomeruli that come as tight crops into PAS tissue, tinted to match it."""
    side, examples = 224, []
    while len(examples) < count:
        host = hosts[rng.integers(len(hosts))]
        y, x = (rng.integers(size - side) for size in host.allowed.shape)
        place = np.s_[y : y + side, x : x + side]
        image, allowed = host.image[place].copy(), host.allowed[place].copy()
        if (image.min(axis=2) < 200).mean() < 0.7:
            continue
        for _ in range(5):
            _paste(image, allowed, crops[rng.integers(len(crops))], mpp, rng)
        examples.append(
            Example(image, allowed, centres((allowed != 0) & (allowed & BACKGROUND == 0)))
        )
    return examples


def _paste(
    image: np.ndarray, allowed: np.ndarray, crop: Item, mpp: float, rng: np.random.Generator
) -> None:
    sclerosed = crop.row["label"] == "globally_sclerotic"
    diameter_um = rng.uniform(85, 150) if sclerosed else rng.uniform(130, 230)
    width, height = (diameter_um / mpp * np.exp(rng.normal(0, 0.1, 2))).astype(int)
    y, x = rng.integers(image.shape[0] - height), rng.integers(image.shape[1] - width)
    place = np.s_[y : y + height, x : x + width]
    if (allowed[place] & BACKGROUND == 0).any():
        return
    patch = cv2.resize(crop.image, (width, height), interpolation=cv2.INTER_AREA)
    inside = resize_labels(crop.mask, patch.shape) == 1
    density = -np.log((patch + 1.0) / 256)
    around = -np.log((image[place] + 1.0) / 256).mean(axis=(0, 1))
    density *= np.clip(around / density[~inside].mean(axis=0), 0.5, 2) ** 0.8
    alpha = cv2.GaussianBlur(grown(inside, 3).astype(np.float32), (0, 0), 1.2)[..., None]
    image[place] = alpha * np.exp(-density) * 255 + (1 - alpha) * image[place]
    allowed[place][inside] = SCLEROSED if sclerosed else OPEN
