"""Outlines as QuPath holds them: measured from the slide's bounds, on a 0.01 px grid."""

from collections.abc import Sequence

import numpy as np
import shapely
from shapely import Geometry

from napari_renal.study import SlideStore

Offset = tuple[float, float]

# Exact both in two decimals and in the 32-bit floats of QuPath's polygons.
_COARSE_GRID_PX = 0.25
_ROUNDING_PX = 0.02


def qupath_origin(store: SlideStore, *, cropped: bool = True) -> Offset:
    """Where QuPath's (0, 0) lies. Its OpenSlide reader crops MRXS and SCN slides by default."""
    bounds = store.record.bounds
    return (bounds.x, bounds.y) if cropped and bounds else (0.0, 0.0)


def shifted(outlines: Sequence[Geometry], offset: Offset) -> np.ndarray:
    return shapely.transform(np.array(outlines, dtype=object), lambda xy: xy + offset)


def to_qupath(outlines: Sequence[Geometry], origin: Offset) -> np.ndarray:
    """Shift and round, such that each outline stays valid through QuPath's own rounding."""
    exact = shifted(outlines, (-origin[0], -origin[1]))
    rounded = shapely.transform(exact, lambda xy: xy.round(2))
    as_held = shapely.transform(rounded, lambda xy: xy.astype(np.float32).astype(float).round(2))
    for index in np.flatnonzero(~(shapely.is_valid(rounded) & shapely.is_valid(as_held))):
        rounded[index] = _snapped(exact[index])
    return rounded


def outline_digests(qupath_outlines: np.ndarray) -> list[str]:
    """Digests of the vertices that ignore their order and QuPath's loss of precision."""
    if not len(qupath_outlines):
        return []
    points, owners = shapely.get_coordinates(qupath_outlines, return_index=True)
    # Adding zero turns -0.0 into 0.0. A vertex's two floats then read as one integer.
    keys = (points.astype("<f4") + np.float32(0)).view("<u8").ravel()
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64
        keys = (keys ^ (keys >> np.uint64(31))) * np.uint64(multiplier)
    order = np.lexsort((keys, owners))
    keys, owners = keys[order], owners[order]
    keys[1:][(keys[1:] == keys[:-1]) & (owners[1:] == owners[:-1])] = 0
    sums = np.add.reduceat(keys, np.searchsorted(owners, np.arange(len(qupath_outlines))))
    return [f"{total >> 16:012x}" for total in sums.tolist()]


def differ_by_rounding(first: Geometry, second: Geometry) -> bool:
    """Whether two outlines are one shape, even if a program added or dropped needless vertices."""
    if max(abs(a - b) for a, b in zip(first.bounds, second.bounds, strict=True)) > _ROUNDING_PX:
        return False
    if not (first.area and second.area):
        return bool(first.equals_exact(second, _ROUNDING_PX))
    return bool(first.symmetric_difference(second).buffer(-_ROUNDING_PX / 2).is_empty)


def _snapped(outline: Geometry) -> Geometry:
    snapped = shapely.set_precision(shapely.set_precision(outline, _COARSE_GRID_PX), 0)
    if not snapped.is_empty:
        return snapped
    # A speck thinner than the grid still counts as an object.
    x, y = (shapely.get_coordinates(outline)[0] // _COARSE_GRID_PX) * _COARSE_GRID_PX
    return shapely.box(x, y, x + _COARSE_GRID_PX, y + _COARSE_GRID_PX)
