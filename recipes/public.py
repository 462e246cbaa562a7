"""The public data sets: reading them, and setting validation slides aside."""

import csv
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from napari_renal.learn.data.examples import resize_image, resize_labels
from napari_renal.learn.data.mosaic import joined, joined_on_glass

NOT_LABELLED = 255
# Sets with few groups name theirs; in the others about one training group in seven is set aside.
VALIDATION_GROUPS = {
    "glomeruli/he2024": {"I_1_S_2", "I_3_S_3", "I_4_S_2"},
    "glomeruli/hubmap2021": {"donor2"},
    "glomeruli/hubmap-frozen": set(),
    "structures/aachen-mouse": {"IRI"},
    "structures/aachen-ihc": set(),
    "structures/hubmap-microvessels": set(),
    "nuclei/dsb2018": set(),
    "foot-processes/amap": set(),
    "unlabelled": set(),
}


@dataclass
class Item:
    row: dict[str, str]
    image: np.ndarray
    mask: np.ndarray

    @property
    def mpp(self) -> float:
        return float(self.row["mpp"])

    def at(self, mpp: float, *, own_mpp: float | None = None) -> tuple[np.ndarray, np.ndarray]:
        image = resize_image(self.image, (own_mpp or self.mpp) / mpp)
        return image, resize_labels(self.mask, image.shape)


def split_of(name: str, row: dict[str, str]) -> str:
    if row["split"] != "train":
        return row["split"]
    if name in VALIDATION_GROUPS:
        aside = row["group"] in VALIDATION_GROUPS[name]
    else:
        aside = zlib.crc32(row["group"].encode()) % 7 == 0
    return "validation" if aside else "train"


def index_rows(data: Path, name: str, *splits: str) -> list[dict[str, str]]:
    with (data / name / "index.csv").open() as index:
        return [row for row in csv.DictReader(index) if split_of(name, row) in splits]


def read_set(data: Path, name: str, *splits: str) -> Iterator[Item]:
    for row in index_rows(data, name, *splits):
        image = np.array(Image.open(data / name / row["image"]).convert("RGB"))
        if row["mask"]:
            mask = np.array(Image.open(data / name / row["mask"]))
        else:
            mask = np.full(image.shape[:2], NOT_LABELLED, np.uint8)
        yield Item(row, image, mask)


def stitched(items: list[Item]) -> Iterator[Item]:
    """Join each group's tiles, so that no object is cut. Gaps are unlabelled glass."""
    for group in sorted({item.row["group"] for item in items}):
        tiles = [item for item in items if item.row["group"] == group]
        corners = [(int(tile.row["x0"]), int(tile.row["y0"])) for tile in tiles]
        image = joined_on_glass([tile.image for tile in tiles], corners)
        mask = joined([tile.mask for tile in tiles], corners, NOT_LABELLED)
        yield Item(tiles[0].row, image, mask)


def adjoining(tiles: list[Item]) -> Iterator[list[Item]]:
    """The runs of tiles that touch. A whole slide's mosaic is mostly gaps."""
    cells = [(int(t.row["x0"]), int(t.row["y0"])) for t in tiles]
    groups = [tile.row["group"] for tile in tiles]
    near = cdist(cells, cells, "chebyshev") <= len(tiles[0].image)
    count, runs = connected_components(near & np.equal.outer(groups, groups))
    for run in range(count):
        yield [tiles[index] for index in np.flatnonzero(runs == run)]
