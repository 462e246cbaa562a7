"""The labelled examples of `structures`, with their weights in the mix."""

from collections.abc import Sequence
from pathlib import Path

from napari_renal.learn.data.examples import Example, Source
from napari_renal.study.classes import TUBULE
from recipes.public import read_set
from recipes.structures import data as sets
from recipes.structures.pasting import pasted, pieces

MOUSE = "structures/aachen-mouse"
MOUSE_IHC = "structures/aachen-ihc"
BEND_PX = 8


def labelled_sources(data: Path) -> list[Source]:
    neptune = list(read_set(data, "structures/neptune", "train"))

    def patches(*kinds: str) -> list[Example]:
        return [sets.neptune(item) for item in neptune if item.row["labelled_class"] in kinds]

    complete: dict[bool, list[Example]] = {True: [], False: []}  # by whether the stain is H&E
    vessels = []
    for window in sets.model_windows(data, "train"):
        example = sets.model_labelled(data, window)
        if TUBULE in window["complete"]:
            complete[window["set"] == "glomeruli/cgmh"].append(example)
        if TUBULE not in window["complete"] or len(example.focus):
            vessels.append(example)
    tiles = [item for item in read_set(data, "glomeruli/cgmh", "train") if (item.mask == 1).any()]
    return [
        Source(examples, weight, focus_share, bend_px=BEND_PX)
        for examples, weight, focus_share in (
            (patches("proximal_tubule", "distal_tubule"), 13, 0.2),
            (patches("tuft", "glomerulus"), 7, 0.8),
            (patches("artery"), 6, 0.7),
            ([sets.cgmh(item) for item in tiles[::3]], 6, 0.6),
            (complete[True], 20, 0),
            (complete[False], 20, 0),
            (vessels, 22, 0.8),
        )
    ]


def synthetic_source() -> Source:
    return Source([sets.synthetic(seed) for seed in range(40)], 6, 0.4, bend_px=BEND_PX)


def with_pasted(sources: Sequence[Source], hosts: Sequence[Example], count: int) -> Source:
    examples = list({id(e): e for source in sources for e in source.examples}.values())
    kinds = [list(pieces(examples, kind)) for kind in (sets.ARTERY, sets.TUBULE)]
    return Source(pasted(hosts, kinds, count), 16, focus_share=1, zoom=(0.85, 1.33), bend_px=5)


def mouse_source(data: Path, without: str = "") -> Source:
    items = [*read_set(data, MOUSE, "train", "validation"), *read_set(data, MOUSE_IHC, "train")]
    examples = [sets.aachen(item) for item in items if item.row["group"] != without]
    return Source(examples, 100, 0.2, bend_px=BEND_PX)
