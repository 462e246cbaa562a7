"""Train `nuclei` on H&E sets with strong stain changes, and on synthetic kidney in four stains.

A larger base model learns first. It is then cut to under half its cost, and learns again.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from napari_renal.learn.data.examples import Example, Source, bits, centres, deep_rims, depths, disc
from napari_renal.learn.settings import Schedule
from napari_renal.learn.train.training import train_segmenter
from napari_renal.models.card import BORDER, Card, Network, Output
from napari_renal.samples import SyntheticKidney
from napari_renal.study.classes import NUCLEUS
from recipes.credits import credits
from recipes.public import read_set
from recipes.running import arguments, show, stage

BASE = Card(
    name="nuclei",
    title="Nuclei",
    description="Outlines each nucleus.",
    mpp=0.5,
    tile_px=320,
    margin_px=8,
    quantize=True,
    requires=("tissue",),
    network=Network(architecture="light-unet", depth=3, decoder_channels=(64, 32)),
    channels=("background", "nucleus", BORDER),
    outputs=(
        Output(
            class_name=NUCLEUS,
            channels=("nucleus",),
            border_px=1,
            deep_rim_px=2.1,
            core_threshold=0.58,
            min_area_um2=8,
            min_confidence=0.72,
            max_size_px=128,
        ),
    ),
    mask_values={"*": NUCLEUS},
    training="Trained on H&E images of many organs with strong stain changes, and on synthetic "
    "kidney in four stains.",
    data=credits("nuinsseg", "monuseg", "dsb2018", "synthetic"),
    limitations=(
        "No real PAS, silver or trichrome image has labels, so accuracy there is unmeasured.",
        "Nuclei in dense infiltrates can merge, and more so in scans coarser than 0.5 µm/px.",
    ),
)
CARD = BASE.changed(
    tile_px=512,
    network=Network(architecture="light-unet", depth=3, blocks=1, decoder_channels=(64,)),
)
BACKGROUND, CORE, RIM = (bits(CARD.channels, name) for name in CARD.channels)
DSB_MPP = 0.45  # not recorded; estimated from the size of the nuclei


def between(instances: np.ndarray, radius_px: int) -> np.ndarray:
    """The pixels that have two nuclei within that radius."""
    values = instances.astype(np.float32)
    lowest = cv2.erode(np.where(values > 0, values, np.float32(1e9)), disc(radius_px))
    return cv2.dilate(values, disc(radius_px)) > lowest


def example(image: np.ndarray, instances: np.ndarray) -> Example:
    """Contacts are the focus."""
    _, share = depths(instances)
    allowed = np.where(instances > 0, CORE, BACKGROUND).astype(np.uint32)
    allowed[deep_rims(instances, CARD.outputs[0].deep_rim_px)] = RIM
    contact = between(instances, 1) | (between(instances, 3) & (instances > 0) & (share < 0.6))
    return Example(image, allowed, centres(contact))


def build(data: Path, out: Path, base: Path | None) -> None:
    sets = [
        ([item.at(CARD.mpp, own_mpp=mpp) for item in read_set(data, name, "train")], weight, 0.3)
        for name, weight, mpp in (
            ("nuclei/monuseg", 50, None),
            ("nuclei/nuinsseg", 35, None),
            ("nuclei/dsb2018", 5, DSB_MPP),
        )
    ]
    kidneys = (SyntheticKidney.random(260, 260, seed=s, mpp=CARD.mpp, fill=True) for s in range(50))
    sets.append(([(kidney.render(), kidney.instances(NUCLEUS)) for kidney in kidneys], 10, 0))

    sources = [Source([example(*pair) for pair in pairs], *shares) for pairs, *shares in sets]
    schedule = Schedule(steps=12000, patch_px=96, batch_size=10, learning_rate=3e-3)
    train = partial(train_segmenter, BASE, sources, schedule, report=show)
    start = stage(base or out / "stages/base", train)
    schedule = replace(schedule, steps=14000, learning_rate=1.5e-3, head_rate=2, seed=1)
    train_segmenter(CARD, sources, schedule, out, start=start, report=show)


if __name__ == "__main__":
    build(**vars(arguments(__doc__, base=True)))
