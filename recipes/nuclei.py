"""Train `nuclei` on H&E sets with strong stain changes, and on synthetic kidney in four stains."""

from pathlib import Path

import numpy as np

from napari_renal.learn.examples import Example, Source, bits, rims
from napari_renal.learn.settings import Schedule
from napari_renal.learn.training import train_segmenter
from napari_renal.models.card import BORDER, Card, Network, Output
from napari_renal.samples import SyntheticKidney
from napari_renal.study.classes import NUCLEUS
from recipes.credits import credits
from recipes.public import read_set
from recipes.running import arguments, show

CARD = Card(
    name="nuclei",
    title="Nuclei",
    description="Outlines each nucleus.",
    mpp=0.6,
    margin_px=16,
    quantize=True,
    requires=("tissue",),
    network=Network(depth=3, decoder_channels=(48, 16, 16)),
    channels=("background", "nucleus", BORDER),
    outputs=(
        Output(
            class_name=NUCLEUS,
            channels=("nucleus",),
            border_px=1,
            threshold=0.55,
            core_threshold=0.62,
            min_area_um2=8,
            max_size_px=128,
        ),
    ),
    mask_values={"*": NUCLEUS},
    training="Trained on H&E images of many organs with strong stain changes, and on synthetic "
    "kidney in four stains.",
    data=credits("nuinsseg", "monuseg", "dsb2018", "synthetic"),
    limitations=(
        "No real PAS, silver or trichrome image has labels, so accuracy there is unmeasured.",
        "Nuclei in dense infiltrates can merge, and more so in scans coarser than 0.6 µm/px.",
    ),
)
BACKGROUND, CORE, RIM = (bits(CARD.channels, name) for name in CARD.channels)
DSB_MPP = 0.45  # not recorded; estimated from the size of the nuclei


def example(image: np.ndarray, instances: np.ndarray) -> Example:
    allowed = np.where(instances > 0, CORE, BACKGROUND).astype(np.uint32)
    allowed[rims(instances, 1)] = RIM
    return Example(image, allowed)


def build(data: Path, out: Path) -> None:
    sources = [
        Source(
            [example(*i.at(CARD.mpp, own_mpp=mpp)) for i in read_set(data, name, "train")],
            weight,
            0,
        )
        for name, weight, mpp in (
            ("nuclei/monuseg", 45, None),
            ("nuclei/nuinsseg", 35, None),
            ("nuclei/dsb2018", 5, DSB_MPP),
        )
    ]
    kidneys = (SyntheticKidney.random(260, 260, seed=s, mpp=CARD.mpp, fill=True) for s in range(50))
    sources.append(Source([example(k.render(), k.instances(NUCLEUS)) for k in kidneys], 15, 0))
    schedule = Schedule(steps=3200, patch_px=96, batch_size=16, learning_rate=3e-3)
    train_segmenter(CARD, sources, schedule, out, report=show)


if __name__ == "__main__":
    build(**vars(arguments(__doc__)))
