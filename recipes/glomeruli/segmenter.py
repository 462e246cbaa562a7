"""The segmenter of `glomeruli`. A first, brief one finds the hard cases and the labels' gaps."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from napari_renal.learn.data.examples import Example, Source, centres, grown, resize_image
from napari_renal.learn.settings import Schedule
from napari_renal.models import Model
from napari_renal.models.card import Output
from napari_renal.study.findings import GLOBAL_SCLEROSIS
from recipes.glomeruli import card
from recipes.glomeruli import data as sets
from recipes.glomeruli.candidates import belief, candidates
from recipes.glomeruli.data import BACKGROUND, EITHER, OPEN, SCLEROSED
from recipes.public import Item, read_set
from recipes.running import stage
from recipes.steadiness import steady_segmenter

CARD = card.CARD.changed(classifier=None, quantize=False)
SCLEROSIS = Output(class_name=GLOBAL_SCLEROSIS, channels=("sclerosed",))
MOUSE = "glomeruli/mouse-he"
WEIGHTS = {
    "glomeruli/cgmh": 30,
    "glomeruli/he2024": 24,
    "glomeruli/hubmap2021": 20,
    "glomeruli/hubmap-frozen": 4,
    "structures/neptune": 5,
    "glomeruli/bupt": 7,
    MOUSE: 8,
    "structures/aachen-ihc": 0.7,
    "synthetic": 3,
}
COARSEST = 1.7
FIRST = Schedule(
    steps=1100, learning_rate=7e-3, head_rate=0.5, patch_px=128, batch_size=16, muon=True
)
LONG = replace(FIRST, steps=6000, learning_rate=6e-3, seed=1)
# Wide patches, since a run's tiles give the network more surroundings than it has seen.
STEADY = replace(FIRST, steps=600, learning_rate=1e-3, patch_px=176, batch_size=14, seed=2)


@dataclass
class Labelled:
    name: str  # of its set
    item: Item
    example: Example
    mpp: float  # of the example


def labelled(data: Path, name: str, *splits: str) -> Iterator[Labelled]:
    mpp = CARD.for_species("mouse" if name in (MOUSE, "structures/aachen-ihc") else "human").mpp
    if name == "synthetic":
        items = sets.synthetic_items(24)
    else:
        items = (item for item in sets.items(data, name, *splits) if item.row["mask"])
    for item in items:
        example = sets.example(name, item, mpp)
        if item.mpp < mpp / 2:  # the classifier needs no more, and memory is short
            item = Item(item.row | {"mpp": str(mpp / 2)}, *item.at(mpp / 2))
        yield Labelled(name, item, example, mpp)


def training_images(data: Path) -> list[Labelled]:
    return [image for name in WEIGHTS for image in labelled(data, name, "train")]


def validation_images(data: Path) -> list[Labelled]:
    real = [name for name in WEIGHTS if name != "synthetic"]
    return [image for name in real for image in labelled(data, name, "validation")]


def other_organs(data: Path) -> list[Example]:
    """Tumours and organs other than kidney, mirrored out, which hold no glomerulus."""
    side = 160
    fields = [
        resize_image(item.image, item.mpp / CARD.mpp)
        for name in ("nuclei/monuseg", "nuclei/nuinsseg")
        for item in read_set(data, name, "train")
        if "kidney" not in item.row["group"]
    ]
    room = ((0, side), (0, side), (0, 0))
    images = [np.pad(field, room, "symmetric")[:side, :side] for field in fields]
    return [Example(image, np.full(image.shape[:2], BACKGROUND, np.uint32)) for image in images]


def training_sources(data: Path, images: list[Labelled]) -> list[Source]:
    examples = {name: [i.example for i in images if i.name == name] for name in WEIGHTS}
    aidpath = list(read_set(data, "lesions/aidpath", "train"))
    rng = np.random.default_rng(0)
    pasted = sets.pasted(examples["glomeruli/hubmap2021"], aidpath, 400, CARD.mpp, rng)
    tight = [sets.tight_example(item, rng) for item in aidpath]
    return [
        *(Source(examples[name], weight, 0.6, (0.72, 1.5), 5) for name, weight in WEIGHTS.items()),
        Source(pasted, 8),
        Source(tight, 4, focus_share=0, zoom=(1, 1.6)),
        Source(other_organs(data), 3, focus_share=0, bend_px=8),
    ]


def reviewed(image: Labelled, first: Model) -> Example:
    """Allow the glomeruli that its labellers overlooked, and focus on the other false alarms."""
    example = image.example
    probability = belief(first, example.image)
    if image.name in sets.WITHOUT_SCLEROSED:
        sclerosed = belief(first, example.image, GLOBAL_SCLEROSIS) > 0.3
        example.allowed[grown(sclerosed, 4) & (example.allowed == BACKGROUND)] |= SCLEROSED
    alarms = []
    for box, label in list(candidates(probability, example)):
        left, top, right, bottom = map(int, box)
        allowed, own = (a[top:bottom, left:right] for a in (example.allowed, probability))
        if label == BACKGROUND and (own > 0.95).mean() > 0.4:
            allowed[allowed == BACKGROUND] |= EITHER
        elif label == BACKGROUND:
            alarms.append(((left + right) / 2, (top + bottom) / 2))
    return replace(example, focus=np.reshape(alarms, (-1, 2)))


def unlabelled_mice(data: Path, first: Model) -> Iterator[Example]:
    """Fields without a mask, labelled where the first segmenter is sure."""
    for item in read_set(data, MOUSE, "train"):
        if not item.row["mask"]:
            image, _ = item.at(CARD.for_species("mouse").mpp)
            probability = belief(first, image)
            sure = grown(grown(probability > 0.8, -8), 8)
            allowed = np.select([sure, ~grown(probability > 0.15, 2)], [OPEN, BACKGROUND])
            yield Example(image, allowed.astype(np.uint32), centres(sure))


def trained(data: Path, images: list[Labelled], stages: Path) -> tuple[Model, Model]:
    """The first segmenter and the last. The images' labels are mended on the way."""
    sources = training_sources(data, images)
    telling = CARD.changed(outputs=(*CARD.outputs, SCLEROSIS))
    train = partial(steady_segmenter, telling, sources, coarsest=COARSEST)
    first = stage(stages / "first", partial(train, FIRST, start=None))
    sources += [
        Source([reviewed(image, first) for image in images], 14, focus_share=1),
        Source(list(unlabelled_mice(data, first)), 4, 0.6, (0.72, 1.5)),
    ]
    train = partial(steady_segmenter, CARD, sources, coarsest=COARSEST)
    long = stage(stages / "long", partial(train, LONG, start=first))
    return first, stage(stages / "steady", partial(train, STEADY, start=long, twins=True))
