"""Probabilities to whole objects.

Every step looks only at an object and a few pixels round it, so an object comes out the same from
any window that holds it. That is what makes seams invisible and a view agree with a full run.
"""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from shapely import Geometry

from napari_renal.models.card import Output
from napari_renal.segment.grid import Window
from napari_renal.segment.probabilities import Probabilities
from napari_renal.segment.tracing import Placed, trace

_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_NECK_RATIO = 0.75  # two lobes part where the neck is narrower than this share of the lesser one
_EDGE_PAD = 3


@dataclass(frozen=True, slots=True)
class Instance:
    geometry: Geometry  # level-0 pixels
    confidence: float


def find_instances(probabilities: Probabilities, output: Output, core: Window) -> list[Instance]:
    """The objects of one class that may meet `core`, each whole."""
    grid = probabilities.grid
    planes = [probabilities.card.outputs.index(output), -1]
    reach = 3 * output.border_px
    threshold = output.core_threshold if reach else output.threshold
    margin, near = 2 * reach + 2, core.padded(reach + 1)
    window = near.padded(margin).clipped(grid.whole)
    while True:
        probability, border = probabilities.read(window, planes)
        seeds = (probability > 255 * threshold).view(np.uint8)
        if output.border_px > 1:  # a speck within a wide rim would take a bite from its neighbour
            seeds = cv2.morphologyEx(seeds, cv2.MORPH_OPEN, _CROSS)
        _, labels, stats, _ = cv2.connectedComponentsWithStats(seeds, connectivity=4)
        chosen = np.unique(labels[near.clipped(window).within(window)])
        chosen = chosen[(chosen > 0) & (stats[chosen, 2:4].max(axis=1) <= output.max_size_px)]
        if not len(chosen):
            return []
        corners = stats[chosen, :2] + window[:2]
        needed = Window(*corners.min(axis=0), *(corners + stats[chosen, 2:4]).max(axis=0))
        wider = _widened(window, needed.padded(margin), probabilities.step).clipped(grid.whole)
        if wider == window:
            break
        window = wider
    if reach:
        probability = cv2.add(probability, border)
        labels = _grow(labels, probability > 255 * output.threshold, reach)
    min_px = output.min_area_um2 / grid.mpp**2
    masks, confidences, islands = [], [], set[int]()
    chosen = chosen[np.argsort(stats[chosen, 1])]  # a ring comes before the islands in its hole
    for label, (x, y, width, height, _) in zip(
        chosen.tolist(), stats[chosen].tolist(), strict=True
    ):
        left, top = max(x - reach, 0), max(y - reach, 0)
        box = np.s_[top : y + height + reach, left : x + width + reach]
        mask = labels[box] == label
        if mask.size < min_px or label in islands:
            continue
        if output.fill_holes:
            mask, holed = _filled(mask), mask
            islands.update(np.unique(labels[box][mask > holed]).tolist())
        for part in _split(mask, min_px) if output.split else [mask]:
            if np.count_nonzero(part) >= min_px:
                masks.append(_past_edges(part, window.left + left, window.top + top, grid.whole))
                confidences.append(round(float(probability[box][part].mean()) / 255, 3))
    found = zip(grid.to_slide(trace(masks)), confidences, strict=True)
    return [Instance(outline, confidence) for outline, confidence in found if outline.area > 0]


def _widened(window: Window, needed: Window, tile_step: int) -> Window:
    """Move each side that is too close out to the next tile edge, which costs no extra tile."""
    near = (
        w if w <= n else n // tile_step * tile_step
        for w, n in zip(window[:2], needed[:2], strict=True)
    )
    far = (
        w if w >= n else -(-n // tile_step) * tile_step
        for w, n in zip(window[2:], needed[2:], strict=True)
    )
    return Window(*map(int, near), *map(int, far))


def _grow(labels: np.ndarray, extent: np.ndarray, steps: int) -> np.ndarray:
    """Grow seeds over their rims. A tie goes to the seed above, then to the left."""
    grown = labels.copy()
    moves: list[tuple[Any, Any]] = [
        (np.s_[1:], np.s_[:-1]),
        (np.s_[:, 1:], np.s_[:, :-1]),
        (np.s_[:-1], np.s_[1:]),
        (np.s_[:, :-1], np.s_[:, 1:]),
    ]
    free = extent & (labels == 0)
    for _ in range(steps):
        before = grown.copy()
        for target, source in moves:
            taken = free[target] & (before[source] > 0)
            np.copyto(grown[target], before[source], where=taken)
            free[target] ^= taken
    return grown


def _filled(mask: np.ndarray) -> np.ndarray:
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(np.zeros(mask.shape, np.uint8), contours, -1, 1, cv2.FILLED).view(bool)


def _split(mask: np.ndarray, min_px: float) -> list[np.ndarray]:
    """Part touching round objects by a watershed from the peaks of the distance map."""
    if np.count_nonzero(mask) < 2 * min_px:
        return [mask]
    padded = np.pad(mask, 1).view(np.uint8)
    distance = cv2.distanceTransform(padded, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, 1:-1]
    least_radius = np.sqrt(min_px / np.pi)
    for level in np.arange(1, distance.max() * _NECK_RATIO):
        count, lobes = cv2.connectedComponents((distance > level).view(np.uint8))
        radius = max(level / _NECK_RATIO, least_radius)
        deep = np.unique(lobes[distance >= radius]).tolist() if count > 2 else []
        if len(deep) > 1:
            from skimage.segmentation import watershed

            parts = watershed(-distance, np.where(np.isin(lobes, deep), lobes, 0), mask=mask)
            return [piece for label in deep for piece in _split(parts == label, min_px)]
    return [mask]


def _past_edges(mask: np.ndarray, left: int, top: int, whole: Window) -> Placed:
    """Continue an object beyond the image's edge, so that its outline ends exactly there."""
    height, width = mask.shape
    before = _EDGE_PAD * (top == whole.top), _EDGE_PAD * (left == whole.left)
    after = _EDGE_PAD * (top + height == whole.bottom), _EDGE_PAD * (left + width == whole.right)
    if any(before) or any(after):
        mask = np.pad(mask, list(zip(before, after, strict=True)), mode="edge")
    return mask, left - before[1], top - before[0]
