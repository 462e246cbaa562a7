"""Stretches of ground, which may run the length of a slide. They are cut at the tiles' edges."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import shapely
from shapely import Geometry

from napari_renal.models.card import Output
from napari_renal.segment.grid import Grid, Window
from napari_renal.segment.instances import Instance
from napari_renal.segment.probabilities import Probabilities
from napari_renal.segment.tracing import trace_within
from napari_renal.study import polygonal

_PAD = 3
_NARROWEST = 0.15  # half the width, as a share of the side of the smallest stretch


def find_ground(
    probabilities: Probabilities, output: Output, tile: Window, holders: Sequence[Geometry] | None
) -> Instance | None:
    """All that there is in one tile, unless too little of it lies in the holders."""
    grid, plane = probabilities.grid, probabilities.card.outputs.index(output)
    part = tile.clipped(grid.whole)
    (probability,) = probabilities.read(part, [plane])
    mask = probability > int(255 * output.threshold)
    held = mask if holders is None else mask & _roughly(holders, grid, part)
    if np.count_nonzero(held) < max(output.min_area_um2 / grid.mpp**2, 1):
        return None
    outline = trace_within(np.pad(mask, _PAD, "edge"), part.padded(_PAD), part)
    confidence = round(cv2.mean(probability, mask.view(np.uint8))[0] / 255, 3)
    return Instance(grid.to_slide(np.array([outline]))[0], confidence)


def _roughly(outlines: Sequence[Geometry], grid: Grid, window: Window) -> np.ndarray:
    """At least the pixels that they cover."""
    mask = np.zeros(window.shape, np.uint8)
    for ring in shapely.get_exterior_ring(shapely.get_parts([*outlines] or None)):
        points = shapely.get_coordinates(ring) / grid.scale - window[:2]
        cv2.fillPoly(mask, [np.floor(points).astype(np.int32)], 1)
    return cv2.dilate(mask, None).view(bool)


def trimmed(
    stretch: Instance,
    holders: Sequence[Geometry] | None,
    others: Sequence[Geometry],
    min_px2: float,
) -> list[Instance]:
    """Its parts within the holders and outside the others, without specks and slivers."""
    area = stretch.geometry

    def meeting(outlines: Sequence[Geometry]) -> Geometry:
        met = [each for each in outlines if each.intersects(area)]
        return met[0] if len(met) == 1 else shapely.union_all(met)

    if holders is not None:
        area = polygonal(area.intersection(meeting(holders)))
    if area.area <= min_px2:
        return []
    radius = _NARROWEST * min_px2**0.5
    wide = area.buffer(-radius, quad_segs=2).buffer(2 * radius, quad_segs=2)
    parts = shapely.get_parts(area.intersection(wide).difference(meeting(others)))
    return [replace(stretch, geometry=part) for part in parts if part.area > min_px2]
