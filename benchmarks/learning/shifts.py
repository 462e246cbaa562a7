"""Real tissue on which a shipped model is weak, parted into images to teach and to test.

Each is new to the model, and was chosen for an F1 under 0.85.
"""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
import tifffile

from napari_renal.learn.data.index import read_index
from napari_renal.learn.data.labelled import LabelledImage
from napari_renal.learn.evaluate.evaluation import within
from napari_renal.models import Card, load_model
from napari_renal.slides import Region, open_slide
from napari_renal.study.classes import FOOT_PROCESS, GLOMERULUS, NUCLEUS, TUBULE
from napari_renal.study.shapes import without

Images = list[LabelledImage]
Parts = Callable[[Images, Path, int], tuple[Images, Images]]
_LEAST_SOLIDITY = 0.85
_SLIVER_PX, _CLUMP_PX = 700, 80_000
_NEPHRIN_CUT_PX = 448
_PANELS = {"1": TUBULE, "2": "", "3": "", "4": ""}


@dataclass(frozen=True)
class Source:
    index: str
    values: dict[str, str] | None = None
    species: str = "human"
    groups: Sequence[str] | None = None

    def read(self, data: Path, card: Card, class_name: str, split: str | None = None) -> Images:
        folder, splits = data.resolve() / self.index, [split] if split else None
        # Without their corners, tiles are not joined, and each stays a file that a study can open.
        rows = pd.read_csv(folder / "index.csv").drop(columns=["x0", "y0"], errors="ignore")
        rows[["image", "mask"]] = f"{folder}/" + rows[["image", "mask"]]
        with tempfile.TemporaryDirectory() as scratch:
            rows.to_csv(path := Path(scratch, "index.csv"), index=False)
            images = read_index(path, card, values=self.values, splits=splits, groups=self.groups)
        return [
            replace(
                image,
                objects=[item for item in image.objects if item.class_name == class_name],
                complete={class_name: image.complete[class_name]},
            )
            for image in images
            if class_name in image.complete
        ]


def _by_split(images: Images, *_: object) -> tuple[Images, Images]:
    return [i for i in images if i.split == "train"], [i for i in images if i.split == "test"]


def _alternate(images: Images, *_: object) -> tuple[Images, Images]:
    """For a set with one donor. The way of learning was chosen on the first part."""
    unseen = [image for image in images if image.split == "test"]
    return unseen[::2], unseen[1::2]


def _by_lot(images: Images, _: Path, seed: int) -> tuple[Images, Images]:
    """For a set so small that ten minutes cover any half of it."""
    drawn = [images[index] for index in np.random.default_rng(seed).permutation(len(images))]
    return drawn[::2], drawn[1::2]


def _single_tubules(images: Images, work: Path, seed: int) -> tuple[Images, Images]:
    """The truth merges touching tubules. Such clumps, and slivers, are left unlabelled."""
    cleaned = []
    for image in images:
        shapes = np.array([item.geometry for item in image.objects])
        areas = shapely.area(shapes)
        is_single = areas > np.maximum(
            _LEAST_SOLIDITY * shapely.area(shapely.convex_hull(shapes)), _SLIVER_PX
        )
        is_single &= areas < _CLUMP_PX  # one that fills its image is solid too
        area = without(image.complete[TUBULE], shapes[~is_single].tolist())
        objects = list(compress(image.objects, is_single))
        cleaned.append(replace(image, objects=objects, complete={TUBULE: area}))
    return _by_lot(cleaned, work, seed)


def _halves(images: Images, work: Path, _: int) -> tuple[Images, Images]:
    """There is one nephrin image that the model has not seen. It is cut between two patches."""
    (image,) = (image for image in images if image.split == "test")
    halves = []
    with image.open() as slide:
        assert slide.pixel_size is not None
        for left, width in ((0, _NEPHRIN_CUT_PX), (_NEPHRIN_CUT_PX, slide.width - _NEPHRIN_CUT_PX)):
            path, region = work / f"half-{left}.tif", Region(left, 0, width, slide.height)
            work.mkdir(parents=True, exist_ok=True)
            tifffile.imwrite(path, np.uint8(slide.read_channel(region, (width, slide.height))))
            box = shapely.box(*region.bounds)
            back = partial(shapely.transform, transformation=partial(np.add, (-left, 0)))
            halves.append(
                replace(
                    image,
                    name=path.name,
                    open=partial(open_slide, path, mpp=slide.pixel_size.mean_um),
                    objects=[
                        replace(o, geometry=back(o.geometry)) for o in within(image.objects, box)
                    ],
                    complete={name: back(area & box) for name, area in image.complete.items()},
                )
            )
    return halves[:1], halves[1:]


@dataclass(frozen=True)
class Shift:
    model: str
    class_name: str
    source: Source
    parts: Parts
    original: Source | None = None  # whose test split shows what learning costs
    original_step: int = 1  # between the images of it that are used
    original_metric: str = "f1"

    def images(self, data: Path, work: Path, seed: int) -> tuple[Images, Images]:
        card = load_model(self.model).card
        return self.parts(self.source.read(data, card, self.class_name), work, seed)


_NEPTUNE = dict.fromkeys(("artery", "glomerulus", "tuft", "ptc"), "")
_NEPTUNE |= {"distal_tubule": TUBULE, "proximal_tubule": TUBULE}
SHIFTS = {
    "dab": Shift(
        *("glomeruli", GLOMERULUS, Source("glomeruli/rodent-ihc", species="mouse"), _by_lot),
        Source("glomeruli/mouse-he", species="mouse"),
    ),
    # The first slide is one of the recipe's validation slides, so the model never learnt from it.
    "scarred": Shift(
        *("glomeruli", GLOMERULUS, Source("glomeruli/he2024", groups=["I_1_S_2", "I_1_S_3"])),
        *(_by_split, Source("glomeruli/he2024", groups=["I_2_S_4", "I_3_S_4", "I_4_S_4"]), 4),
    ),
    "tubules": Shift(
        *("structures", TUBULE, Source("structures/pas-panels", _PANELS), _single_tubules),
        Source("structures/neptune", _NEPTUNE),
        original_metric="area_recall",  # each of its patches has only one kind of tubule drawn
    ),
    "nuclei": Shift(
        "nuclei", NUCLEUS, Source("nuclei/nuinsseg"), _alternate, Source("nuclei/monuseg")
    ),
    "nephrin": Shift("foot-processes", FOOT_PROCESS, Source("foot-processes/amap"), _halves),
}
