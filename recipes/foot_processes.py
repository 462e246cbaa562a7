"""Train `foot-processes` on synthetic nephrin images and on the one real training image."""

from pathlib import Path

import numpy as np
from PIL import Image

from napari_renal.learn.examples import Example, Source, bits, centres
from napari_renal.learn.settings import Schedule
from napari_renal.learn.training import train_segmenter
from napari_renal.models.card import Card, Output
from napari_renal.samples import NEPHRIN_MPP, random_nephrin
from napari_renal.segment.grid import Grid
from napari_renal.slides import ArraySlide, Modality
from napari_renal.study.classes import FOOT_PROCESS, SLIT_DIAPHRAGM
from recipes.credits import credits
from recipes.running import arguments, show

CARD = Card(
    name="foot-processes",
    title="Foot processes",
    description="Outlines foot processes and the slit diaphragm in nephrin fluorescence.",
    modality=Modality.FLUORESCENCE,
    mpp=NEPHRIN_MPP,
    channels=("background", "foot process", "slit"),
    outputs=(
        Output(
            class_name=FOOT_PROCESS, channels=("foot process",), threshold=0.7, min_area_um2=0.013
        ),
        Output(
            class_name=SLIT_DIAPHRAGM,
            channels=("slit",),
            fill_holes=False,
            min_area_um2=0.02,
            max_size_px=8192,
        ),
    ),
    mask_values={"1": FOOT_PROCESS, "2": SLIT_DIAPHRAGM},
    training="Trained on synthetic images, from healthy to effaced and from STED to confocal "
    "blur, and on one real image.",
    data=credits("amap", "synthetic"),
    limitations=(
        "Trained on one real image and tested on one other. Both look healthy.",
        "Effacement and confocal blur were seen only in synthetic images.",
    ),
)
VALIDATION_ROWS = slice(820, None)  # of the training image, since there is no third one
MEANINGS = np.array([bits(CARD.channels, name) for name in CARD.channels], np.uint32)


def example(image: np.ndarray, mask: np.ndarray) -> Example:
    grid = Grid(ArraySlide(image, mpp=NEPHRIN_MPP), NEPHRIN_MPP)
    return Example(grid.read(grid.whole), MEANINGS[mask], centres(mask == 1))


def build(data: Path, out: Path) -> None:
    folder = data / "foot-processes/amap"
    image, mask = (
        np.array(Image.open(folder / name))
        for name in ("images/nephrin_05.tif", "masks/nephrin_05.png")
    )
    rows = slice(VALIDATION_ROWS.start)
    real = example(image[rows], mask[rows])
    synthetic = [example(*random_nephrin(512, seed=seed)) for seed in range(120)]
    rng, nothing = np.random.default_rng(0), np.zeros((200, 200), np.uint8)
    noise = [
        example(rng.poisson(mean, nothing.shape).astype(np.uint8), nothing)
        for mean in np.geomspace(0.05, 100, 16)
    ]
    sources = [
        Source([real], 45, 0.8, (0.75, 1.4)),
        Source(synthetic, 52, 0.7),
        Source(noise, 3, 0),
    ]
    train_segmenter(CARD, sources, Schedule(steps=2000, patch_px=128), out, report=show)


if __name__ == "__main__":
    build(**vars(arguments(__doc__)))
