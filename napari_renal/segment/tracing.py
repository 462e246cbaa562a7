"""Masks to smooth polygons.

The masks are laid side by side on one sheet, since one large call beats many small ones.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import shapely
from shapely import Geometry

from napari_renal.segment.grid import Window
from napari_renal.segment.strips import Strips
from napari_renal.study import polygonal

Placed = tuple[np.ndarray, int, int]  # a mask, and the left and top at which it lies
_PAD = 3
_SIMPLIFY_PX = 0.1
_SHEET_WIDTH = 1024
# The eight neighbours of a pixel, in the order in which OpenCV looks for an outline's next one.
_DX, _DY = np.array([[1, 1, 0, -1, -1, -1, 0, 1], [0, -1, -1, -1, 0, 1, 1, 1]], np.int32)
_DIRECTIONS = np.zeros(9, np.int8)
_DIRECTIONS[3 * _DY + _DX + 4] = range(8)
# How far from a pixel's centre its edge lies, by the blurred values within and without. The mask
# keeps over half the weight, so no pixel changes sides and thin lines survive. In binary
# fractions, an outline is the same wherever it lies.
_WITHIN = np.maximum(np.arange(256) / 255, 0.56)[:, None]
_WITHOUT = np.minimum(np.arange(256) / 255, 0.44)
_REACH = np.rint(64 * (_WITHIN - 0.5) / (_WITHIN - _WITHOUT)) / 64


def trace(masks: Sequence[Placed], *, smooth: bool = True) -> np.ndarray:
    """One outline for each mask. It runs along pixel edges, with the staircase smoothed away."""
    if not masks:
        return np.empty(0, object)
    sheet = _Sheet(*np.array([(left, top, *mask.shape[::-1]) for mask, left, top in masks]).T)
    for (mask, _, _), x, y in zip(masks, sheet.x.tolist(), sheet.y.tolist(), strict=True):
        sheet.pixels[y : y + mask.shape[0], x : x + mask.shape[1]] = mask
    return sheet.outlines(smooth)


def trace_strips(strips: Strips) -> np.ndarray:
    """The same as `trace`, for objects that are given as strips."""
    if not strips.size:
        return np.empty(0, object)
    left, top, right, bottom = strips.boxes()
    sheet = _Sheet(left, top, right - left, bottom - top)
    laid = strips.moved((sheet.x - left)[strips.owner], (sheet.y - top)[strips.owner])
    sheet.pixels.ravel()[laid.pixels(sheet.pixels.shape[1])] = True
    return sheet.outlines(smooth=True)


def trace_within(mask: np.ndarray, place: Window, part: Window) -> Geometry:
    """The outline of a mask that lies at `place`, cut to `part`, so that neighbours join up."""
    (outline,) = trace([(mask, place.left, place.top)])
    return polygonal(outline.intersection(shapely.box(*part)))


class _Sheet:
    """Room for masks of the given places and sizes. They stand on shelves, the lowest first."""

    def __init__(
        self, left: np.ndarray, top: np.ndarray, width: np.ndarray, height: np.ndarray
    ) -> None:
        self._order = order = np.argsort(height)
        starts = np.cumsum(width[order] + _PAD) - (width[order] + _PAD)
        _, first, shelf = np.unique(starts // _SHEET_WIDTH, return_index=True, return_inverse=True)
        heights = np.maximum.reduceat(height[order], first) + _PAD
        self._tops = np.cumsum(heights) - heights + _PAD
        self._starts, self._shelf_starts = starts, starts[first]
        self.x, self.y = np.empty((2, len(order)), int)
        self.x[order], self.y[order] = starts - self._shelf_starts[shelf] + _PAD, self._tops[shelf]
        self._shifts = np.column_stack([left - self.x, top - self.y]) + 0.5
        self.pixels = np.zeros((heights.sum() + _PAD, (self.x + width).max() + _PAD), bool)

    def outlines(self, smooth: bool) -> np.ndarray:
        outlines = np.full(len(self.x), shapely.Polygon(), dtype=object)
        sheet = self.pixels.view(np.uint8) * np.uint8(255)
        chains, family = cv2.findContours(sheet, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
        if not chains:
            return outlines
        is_shell = family[0, :, 3] < 0  # each is followed by its holes
        pixels = np.concatenate(chains)[:, 0]
        ends = np.cumsum([0, *map(len, chains)])
        owner = self._owners(*pixels[ends[:-1]].T)
        values = cv2.GaussianBlur(sheet, (5, 5), 1.0) if smooth else sheet
        points, ends = _rings(pixels, ends, values)
        points += np.repeat(self._shifts[owner], np.diff(ends), axis=0)
        polygons = shapely.from_ragged_array(
            shapely.GeometryType.POLYGON, points, (ends, np.flatnonzero([*is_shell, True]))
        )
        polygons = shapely.simplify(polygons, _SIMPLIFY_PX, preserve_topology=False)
        owner = owner[is_shell]
        outlines[owner] = polygons
        for index in np.flatnonzero(np.bincount(owner) > 1).tolist():
            outlines[index] = shapely.union_all(polygons[owner == index])
        return outlines

    def _owners(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        along = self._shelf_starts[np.searchsorted(self._tops, y, "right") - 1] + x - _PAD
        return self._order[np.searchsorted(self._starts, along, "right") - 1]


def _rings(pixels: np.ndarray, ends: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
    """From chains of outermost pixels to rings with a point on each of those pixels' open sides.

    Between the neighbour that a chain came from and the one that it goes to, all is outside.
    """
    x, y = np.ascontiguousarray(pixels.T)
    first, last = ends[:-1], ends[1:] - 1
    code = 3 * y + x
    steps = np.roll(code, -1) - code
    steps[last] = code[first] - code[last]
    onward = _DIRECTIONS.take(steps + 4)
    back = np.roll(onward, 1)
    back[first] = onward[last]
    back ^= 4
    sides = ((back + ((onward - back - 1) & 7) + 2) >> 1) - (back >> 1) - 1
    sides[first[first == last]] = 4
    passed = np.cumsum(sides, dtype=np.int32)
    turn = np.repeat((back >> 1) + 1 - (passed - sides), sides)
    side = 2 * ((turn + np.arange(len(turn), dtype=np.int32)) & 3)
    x, y, dx, dy = np.repeat(x, sides), np.repeat(y, sides), _DX.take(side), _DY.take(side)
    width, flat = values.shape[1], values.ravel()
    at = y.astype(np.intp) * width + x
    reach = _REACH.take(flat.take(at).astype(np.intp) << 8 | flat.take(at + (dy * width + dx)))
    return np.column_stack([x + dx * reach, y + dy * reach]), np.append(0, passed[last])
