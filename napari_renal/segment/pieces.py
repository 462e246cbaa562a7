"""Objects as large as the slide, such as tissue pieces, traced a chunk at a time and joined."""

from collections.abc import Generator
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from shapely import Geometry

from napari_renal.models.card import Output
from napari_renal.progress import Progress
from napari_renal.segment.grid import Grid, Window
from napari_renal.segment.instances import Instance
from napari_renal.segment.probabilities import Probabilities
from napari_renal.segment.tracing import trace_within

_TILES_PER_CHUNK = 4
_CHUNKS_AHEAD = 2
_OVERLAP = 3
Pieces = dict[Output, list[Instance]]


class _Fragment(NamedTuple):
    """The part of a piece that lies in one chunk."""

    outline: Geometry
    certainty: float  # summed over its pixels
    pixels: int


def find_pieces(probabilities: Probabilities) -> Generator[Progress, None, Pieces]:
    """Yield progress, and return the pieces of each of the card's outputs."""
    card = probabilities.card
    factor = max(1, int(card.smoothing_px / 2))  # what is to be blurred needs fewer pixels
    grid, sigma = replace(probabilities.grid, mpp=card.mpp * factor), card.smoothing_px / factor
    whole, side = grid.whole, probabilities.step * _TILES_PER_CHUNK // factor
    chunks = [chunk.clipped(whole) for chunk in whole.cells(side)]
    places = [chunk.padded(_OVERLAP + round(4 * sigma)).clipped(whole) for chunk in chunks]
    windows = [Window(*(factor * edge for edge in place)) for place in places]
    fragments: dict[Output, list[_Fragment]] = {output: [] for output in card.outputs}
    for done, (chunk, place, window) in enumerate(zip(chunks, places, windows, strict=True)):
        for coming in windows[done : done + 1 + _CHUNKS_AHEAD]:
            probabilities.request(coming)
        for plane, output in enumerate(card.outputs):
            values = _reduced(probabilities, plane, window, place)
            if values.max() > (level := 255 * output.threshold):
                fragments[output] += _fragments(
                    values, _smoothed(values, sigma) > level, place, chunk
                )
        yield Progress(card.name, done + 1, len(chunks) + 1)
    return {output: _joined(own, grid, output) for output, own in fragments.items()}


def _reduced(probabilities: Probabilities, plane: int, window: Window, place: Window) -> np.ndarray:
    inner = window.clipped(probabilities.grid.whole)
    beyond = [(0, size) for size in np.subtract(window.shape, inner.shape)]
    values = np.pad(probabilities.read(inner, [plane])[0], beyond, "edge")
    return cv2.resize(values, place.shape[::-1], interpolation=cv2.INTER_AREA)


def _smoothed(values: np.ndarray, sigma: float) -> np.ndarray:
    from scipy import ndimage

    is_wide_enough = min(values.shape) > 4 * sigma
    return ndimage.gaussian_filter(values, sigma, mode="nearest") if is_wide_enough else values


def _fragments(
    values: np.ndarray, mask: np.ndarray, place: Window, chunk: Window
) -> list[_Fragment]:
    """`values` and `mask` lie at `place`, which holds the chunk and what is round it."""
    wide = chunk.padded(_OVERLAP)
    inner = wide.clipped(place)
    edges = np.abs(np.subtract(wide, inner))
    seen = np.pad(mask[inner.within(place)], (edges[1::2], edges[::2]), mode="edge")
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(seen.view(np.uint8), connectivity=4)
    found = []
    for label, (x, y, width, height, _) in enumerate(boxes[1:].tolist(), 1):
        box = Window(wide.left + x, wide.top + y, wide.left + x + width, wide.top + y + height)
        if min((core := box.clipped(chunk)).shape) > 0:
            own = values[core.within(place)][labels[core.within(wide)] == label]
            outline = trace_within(labels[box.within(wide)] == label, box, chunk)
            found += [_Fragment(outline, own.sum() / 255, own.size)] * (outline.area > 0)
    return found


def _joined(fragments: list[_Fragment], grid: Grid, output: Output) -> list[Instance]:
    """Whole pieces, without the holes that are smaller than a piece can be."""
    if not fragments:
        return []
    outlines, certainty, pixels = zip(*fragments, strict=True)
    pieces = shapely.get_parts(shapely.union_all(outlines))
    pieces = pieces[np.lexsort(shapely.bounds(pieces).T[:2])]  # from the top
    own, holder = shapely.STRtree(pieces).query_nearest(
        shapely.point_on_surface(outlines), all_matches=False
    )
    totals, areas = (np.bincount(holder, np.take(v, own), len(pieces)) for v in (certainty, pixels))
    min_px = output.min_area_um2 / grid.mpp**2
    kept = (areas >= max(min_px, 1)) & (totals >= areas * output.min_confidence)
    filled = [
        shapely.Polygon(p.exterior, [h for h in p.interiors if shapely.Polygon(h).area >= min_px])
        for p in pieces[kept]
    ]
    means = (totals[kept] / areas[kept]).round(3).tolist()
    placed = zip(grid.to_slide(np.array(filled, object)), means, strict=True)
    return [Instance(outline, mean) for outline, mean in placed if outline.area > 0]
