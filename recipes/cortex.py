"""Train `cortex`. Nobody drew its classes: cortex is what lies round the labelled glomeruli."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from napari_renal.learn.data.examples import Example, Source, bits, resize_image
from napari_renal.learn.settings import Objective, Schedule
from napari_renal.models import load_model
from napari_renal.models.card import Card, Network, Output, Preset
from napari_renal.samples import SyntheticKidney
from napari_renal.study.classes import CORTEX, MEDULLA, OTHER_TISSUE, TISSUE
from recipes import regions
from recipes.credits import credits
from recipes.glomeruli.data import items
from recipes.public import NOT_LABELLED, Item, read_set
from recipes.running import arguments
from recipes.steadiness import steady_segmenter

CHANNELS = ("cortex", "medulla", "other")
CARD = Card(
    name="cortex",
    title="Cortex and medulla",
    description="Parts the tissue into cortex, medulla and other tissue, such as fat or tumour.",
    mpp=5.0,
    mouse=Preset(mpp=3.0),
    tile_px=448,
    margin_px=64,
    quantize=True,
    whole_slide=True,
    smoothing_px=10,
    requires=("tissue",),
    network=Network(architecture="light-unet", decoder_channels=(64,)),
    channels=CHANNELS,
    outputs=tuple(
        Output(
            class_name=name,
            channels=(channel,),
            fill_holes=False,
            min_area_um2=150_000,
            inside=TISSUE,
        )
        for name, channel in zip((CORTEX, MEDULLA, OTHER_TISSUE), CHANNELS, strict=True)
    ),
    training="No person labelled these regions. Cortex is the tissue round labelled glomeruli. "
    "Medulla, tumour, capsule and fat are model-labelled, in nine images. It began as the "
    "segmenter of the glomeruli model.",
    data=credits(
        *("cgmh", "he2024", "hubmap2021", "hubmap-frozen", "neptune", "bupt", "aidpath"),
        *(
            "mouse-he",
            "aachen-ihc",
            "unlabelled",
            "unlabelled-more",
            "monuseg",
            "nuinsseg",
            "synthetic",
        ),
    ),
    limitations=(
        "It often calls medulla cortex, having seen only six stretches of it. Check its map.",
        "In doubt it says cortex. Fat, capsule and large vessels are often left in the cortex.",
        "Compressed or scarred cortex, and that of rodents, can be called something else.",
    ),
)
IN_CORTEX, IN_MEDULLA, IN_OTHER = (bits(CHANNELS, name) for name in CHANNELS)
KINDS = {
    IN_CORTEX: (regions.CORTEX,),
    IN_MEDULLA: (regions.MEDULLA,),
    IN_OTHER: (regions.TUMOUR, regions.CAPSULE, regions.FAT),
}
REACH_UM = 400  # of the cortex, from a glomerulus
SIDE_PX = 160
SCHEDULE = Schedule(
    steps=1300, learning_rate=4e-3, head_rate=0.5, patch_px=128, batch_size=16, muon=True
)


def round_glomeruli(item: Item, mpp: float = CARD.mpp) -> Example:
    image, mask = item.at(mpp)
    outside = ((mask == 0) | (mask == NOT_LABELLED)).view(np.uint8)
    near = cv2.distanceTransform(outside, cv2.DIST_L2, 3) < REACH_UM / CARD.mpp
    return Example(image, (near & (mask != NOT_LABELLED)) * np.uint32(IN_CORTEX))


def drawn(item: Item, label: int) -> Example:
    # A rat's tubules are smaller, but its one section is too coarse to enlarge further.
    image = resize_image(item.image, item.mpp / CARD.mpp)
    return Example(image, regions.drawn(item, image.shape, *KINDS[label]) * np.uint32(label))


def throughout(image: np.ndarray, label: int) -> Example:
    """A small field is mirrored out, as a run mirrors it."""
    room = [(0, max(0, SIDE_PX - size)) for size in image.shape[:2]]
    image = np.pad(image, [*room, (0, 0)], "symmetric")
    return Example(image, np.full(image.shape[:2], label, np.uint32))


def as_cores(examples: list[Example], count: int, rng: np.random.Generator) -> Iterator[Example]:
    """Strips on glass. Real cores are all cortex here, so an edge would give the class away."""
    for index in rng.integers(len(examples), size=count):
        example = examples[index]
        places = np.argwhere(example.allowed[::8, ::8]) * 8
        corner = np.subtract(example.allowed.shape, SIDE_PX).clip(0)
        y, x = np.clip(rng.choice(places) - SIDE_PX // 2, 0, corner)
        image, allowed = (
            a[y : y + SIDE_PX, x : x + SIDE_PX].copy() for a in (example.image, example.allowed)
        )
        across = np.abs(np.arange(image.shape[1]) - image.shape[1] / 2)
        ragged = cv2.resize(rng.normal(0, 4, (10, 2)), allowed.shape[::-1])
        image[across + ragged > rng.uniform(35, 70)] = rng.uniform(228, 250)
        yield Example(image, allowed)


def training_sources(data: Path) -> list[Source]:
    def fields(name: str, mpp: float = CARD.mpp) -> Iterator[tuple[Item, np.ndarray]]:
        return ((i, resize_image(i.image, i.mpp / mpp)) for i in items(data, name, "train"))

    sections = [
        item
        for name in ("glomeruli/he2024", "glomeruli/hubmap2021", "glomeruli/hubmap-frozen")
        for item in items(data, name, "train")
    ]
    unlabelled = [
        item
        for name in ("unlabelled", "unlabelled-more")
        for item in read_set(data, name, "train")
        if item.row["mpp"]
    ]
    outlined = {
        label: [e for i in (*sections, *unlabelled) if (e := drawn(i, label)).allowed.any()]
        for label in KINDS
    }
    wedges = [round_glomeruli(item) for item in sections if item.mask.any()]
    cores = [round_glomeruli(item) for item in items(data, "glomeruli/cgmh", "train")]
    sirius = [
        throughout(resize_image(item.image, item.mpp / CARD.mpp), IN_CORTEX)
        for item in unlabelled
        if item.row["group"] in ("sirius01", "sirius02")
    ]
    for example in sirius:
        example.allowed[cv2.blur(example.image[..., 1], (31, 31)) > 222] = 0
    # Small fields of kidney too, or being mirrored would mean other tissue.
    kidney = [
        throughout(image, IN_CORTEX)
        for name, mpp in (
            ("glomeruli/bupt", 5),
            ("structures/neptune", 5),
            ("glomeruli/mouse-he", 3),
        )
        for _, image in list(fields(name, mpp))[:60]
    ]
    tumours = [throughout(image, IN_OTHER) for _, image in fields("nuclei/monuseg")]
    organs = [
        throughout(image, IN_OTHER)
        for item, image in fields("nuclei/nuinsseg")
        if any(word in item.row["group"] for word in ("muscle", "fat", "heart", "liver"))
    ]
    synthetic = [
        throughout(
            SyntheticKidney.random(1200, 1200, seed=s, mpp=CARD.mpp, fill=s % 2 == 0).render(),
            IN_CORTEX,
        )
        for s in range(16)
    ]
    rng = np.random.default_rng(0)
    source = partial(Source, focus_share=0, bend_px=5)
    return [
        source(wedges, 24),
        source(cores, 16),
        source(outlined[IN_CORTEX], 3),
        source(sirius, 3),
        source(kidney, 7),
        source(synthetic, 3),
        *(source([example], 4.5, zoom=(0.6, 1.5)) for example in outlined[IN_MEDULLA]),
        source(list(as_cores(outlined[IN_MEDULLA], 150, rng)), 9),
        *(source([example], 2.5) for example in outlined[IN_OTHER]),
        source(tumours, 5),
        source(organs, 2),
        source(list(as_cores([*outlined[IN_OTHER] * 8, *tumours], 150, rng)), 5),
    ]


def build(data: Path, out: Path, base: Path | None) -> None:
    steady_segmenter(
        CARD,
        training_sources(data),
        SCHEDULE,
        out,
        start=load_model(base or "glomeruli"),
        coarsest=2.2,
        objective=Objective(dice=0),
        swap_colours=True,
    )


if __name__ == "__main__":
    build(**vars(arguments(__doc__, base=True)))
