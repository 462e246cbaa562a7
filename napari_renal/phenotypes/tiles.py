"""Cutting a slide into HPL's tiles, and leaving out the glass."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from shapely import Geometry

from napari_renal.errors import DataError, SlideError, UnreadableRegionError
from napari_renal.slides import Modality, Region, Slide
from napari_renal.study import SlideStore
from napari_renal.study.classes import TISSUE

TILE_PX = 224
MPP = {5: 2.016, 10: 1.008, 20: 0.504}
BACKGROUND_GREY = 220
MAX_BACKGROUND = 0.5
MAX_ENLARGEMENT = 1.6  # beyond this the blur itself becomes a phenotype
MAX_GRID_TILES = 4_000_000

# A first look at low power saves reading the glass. It is far laxer than the filter proper.
_GLANCE_PX, _GLANCE_TILES, _GLANCE_GREY, _GLANCE_SHARE = 14, 64, 228, 0.1


def check_magnification(magnification: int) -> None:
    if magnification not in MPP:
        raise DataError(f"The magnification must be 5, 10 or 20, not {magnification}.")


@dataclass(frozen=True, slots=True)
class Grid:
    """The whole tiles of a slide, from its top-left corner. A place is a (column, row) pair."""

    width_px: float  # of one tile, at level 0
    height_px: float
    columns: int
    rows: int

    @classmethod
    def of(cls, store: SlideStore, magnification: int) -> Grid:
        check_magnification(magnification)
        record = store.record
        if record.modality != Modality.BRIGHTFIELD:
            raise SlideError(f"{record.name} is fluorescence; phenotypes need a stained section.")
        size, mpp = store.require_pixel_size(), MPP[magnification]
        if size.mean_um > MAX_ENLARGEMENT * mpp:
            raise SlideError(
                f"{record.name} has {size.mean_um:.2f} µm pixels, too coarse for {magnification}× "
                f"tiles ({mpp} µm). Use a lower magnification or a finer scan."
            )
        width, height = TILE_PX * mpp / size.x_um, TILE_PX * mpp / size.y_um
        # The allowance keeps a last tile that rounding would put a hair beyond the edge.
        columns, rows = int(record.width / width + 1e-6), int(record.height / height + 1e-6)
        if columns * rows > MAX_GRID_TILES:
            raise SlideError(
                f"{record.name} would have over {MAX_GRID_TILES:,} tiles. Check its pixel size."
            )
        return cls(width, height, columns, rows)

    def region(self, column: int, row: int, columns: int = 1, rows: int = 1) -> Region:
        width, height = self.width_px, self.height_px
        return Region(column * width, row * height, columns * width, rows * height)

    def read(self, slide: Slide, place: np.ndarray) -> np.ndarray:
        return slide.read(self.region(*place.tolist()), (TILE_PX, TILE_PX))


def usable_tissue(store: SlideStore) -> Geometry | None:
    """The Tissue outlines less the excluded pieces; None where the slide has no such outline."""
    pieces = [piece for piece in store.objects(classes=[TISSUE]) if piece.geometry.area]
    if not pieces:
        return None
    kept, excluded = (
        shapely.union_all([piece.geometry for piece in pieces if piece.excluded == state])
        for state in (False, True)
    )
    return kept.difference(excluded)


def candidates(slide: Slide, grid: Grid, tissue: Geometry | None) -> np.ndarray:
    """The places worth reading: not plainly glass, and at least half within `tissue`."""
    places = np.argwhere(_glance(slide, grid))[:, ::-1]
    if tissue is None or not len(places):
        return places
    boxes = shapely.box(*np.transpose([grid.region(*place).bounds for place in places.tolist()]))
    shapely.prepare(tissue)
    inside = shapely.covers(tissue, boxes)
    edge = ~inside & shapely.intersects(tissue, boxes)
    shares = shapely.area(shapely.intersection(boxes[edge], tissue)) / shapely.area(boxes[edge])
    inside[edge] = shares >= 1 - MAX_BACKGROUND
    return places[inside]


def is_tissue(tile: np.ndarray) -> bool:
    grey = cv2.cvtColor(tile, cv2.COLOR_RGB2GRAY)
    return bool((grey >= BACKGROUND_GREY).mean() <= MAX_BACKGROUND)


def read_tiles(slide: Slide, grid: Grid, places: np.ndarray) -> Iterator[np.ndarray | None]:
    """Each place's tile in turn; None for one that is corrupt."""
    for place in places:
        try:
            yield grid.read(slide, place)
        except UnreadableRegionError:
            yield None


def reduced(tile: np.ndarray, side_px: int) -> np.ndarray:
    return cv2.resize(tile, (side_px, side_px), interpolation=cv2.INTER_AREA)


def _glance(slide: Slide, grid: Grid) -> np.ndarray:
    worthwhile = np.ones((grid.rows, grid.columns), bool)
    for top in range(0, grid.rows, _GLANCE_TILES):
        for left in range(0, grid.columns, _GLANCE_TILES):
            block = worthwhile[top : top + _GLANCE_TILES, left : left + _GLANCE_TILES]
            rows, columns = block.shape
            with suppress(UnreadableRegionError):  # then each of its tiles is tried
                size = columns * _GLANCE_PX, rows * _GLANCE_PX
                image = slide.read(grid.region(left, top, columns, rows), size)
                dark = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) < _GLANCE_GREY
                shares = dark.reshape(rows, _GLANCE_PX, columns, _GLANCE_PX).mean(axis=(1, 3))
                block[:] = shares >= _GLANCE_SHARE
    return worthwhile
