"""Probabilities to whole objects.

Every step looks only at an object and a few pixels round it, so an object comes out the same from
any window that holds it. That is what makes seams invisible and a view agree with a full run.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from scipy.ndimage import distance_transform_edt
from shapely import Geometry

from napari_renal.models.card import Output
from napari_renal.segment.grid import Window
from napari_renal.segment.probabilities import Probabilities
from napari_renal.segment.strips import Strips
from napari_renal.segment.tracing import Placed, trace, trace_strips

_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_NECK_RATIO = 0.75  # two lobes part where the neck is narrower than this share of the lesser one
_EDGE_PAD = 3
_STEPS_PER_RIM_PX = 3
_SLACK_PX = 48  # holds the small objects on a window's edge, which saves a second pass


@dataclass(frozen=True, slots=True)
class Instance:
    geometry: Geometry  # level-0 pixels
    confidence: float


def find_instances(probabilities: Probabilities, output: Output, core: Window) -> list[Instance]:
    """The objects of one class that may meet `core`, each whole."""
    grid, reach = probabilities.grid, _STEPS_PER_RIM_PX * output.border_px
    plane = probabilities.card.outputs.index(output)
    level = int(255 * (output.core_threshold if output.border_px else output.threshold))
    if (near := probabilities.occupied(core.padded(reach + 1), plane, level)) is None:
        return []
    window, probability, labels, strips, wanted = _seeds(probabilities, output, near, plane, level)
    if not wanted.any():
        return []
    if reach:
        _grow(labels, probability > int(255 * output.threshold), reach)
        strips = Strips.of(labels, strips.size)
    min_px = output.min_area_um2 / grid.mpp**2
    left, top, right, bottom = boxes = strips.boxes()
    wanted &= (right - left) * (bottom - top) >= min_px
    at_edge = (boxes.T + window[:2] * 2 == grid.whole).any(axis=1)
    may_have_holes = output.fill_holes & (strips.totals() > bottom - top)
    # The few that need a look of their own go from the top, so that a ring comes before the
    # islands in its hole. The rest are traced together.
    unusual = np.flatnonzero(wanted & (output.split | at_edge | may_have_holes))
    masks, confidences = [], []
    for index in unusual[np.argsort(top[unusual], kind="stable")].tolist():
        if not wanted[index]:
            continue
        x, y, x_end, y_end = boxes[:, index].tolist()
        box = np.s_[y:y_end, x:x_end]
        mask = labels[box] == index + 1
        if output.fill_holes and (filled := _filled(mask)) is not mask:
            islands = labels[box][filled > mask]
            wanted[islands[islands > 0] - 1] = False
            mask = filled
        elif not (output.split or at_edge[index]):
            continue
        wanted[index] = False
        for part in _split(mask, min_px) if output.split else [mask]:
            confidence = cv2.mean(probability[box], part.view(np.uint8))[0] / 255
            if np.count_nonzero(part) >= min_px and confidence >= output.min_confidence:
                masks.append(_past_edges(part, window.left + x, window.top + y, grid.whole))
                confidences.append(confidence)
    strips = strips.only(wanted)
    areas = strips.totals(strips.length)
    means = strips.sums(probability) / areas / 255
    kept = (areas >= min_px) & (means >= output.min_confidence)
    plain = trace_strips(strips.only(kept).moved(window.left, window.top))
    outlines = grid.to_slide(np.append(plain, trace(masks)))
    solid = shapely.area(outlines) > 0
    rounded = np.append(means[kept], confidences).round(3)
    return list(map(Instance, outlines[solid], rounded[solid].tolist()))


class _Seeds(NamedTuple):
    window: Window  # its outermost pixels are empty
    probability: np.ndarray  # of the class, its rim included
    labels: np.ndarray
    strips: Strips
    wanted: np.ndarray  # for each of them, whether it was asked for


def _seeds(
    probabilities: Probabilities, output: Output, near: Window, plane: int, level: int
) -> _Seeds:
    """The cores that meet `near`, in a window that is widened until it holds them with room."""
    whole, step = probabilities.grid.whole, probabilities.step
    planes = [plane, -1] if output.border_px else [plane]
    margin = 2 * _STEPS_PER_RIM_PX * output.border_px + 2
    window = near.padded(margin + _SLACK_PX).clipped(_widened(near, near.padded(margin), step))
    window = window.clipped(whole)
    while True:
        probability, *border = probabilities.read(window, planes)
        seeds = (probability > level).view(np.uint8)
        if output.border_px > 1:  # a speck within a wide rim would take a bite from its neighbour
            seeds = cv2.morphologyEx(seeds, cv2.MORPH_OPEN, _CROSS)
        framed = window.padded(1)
        count, labels = cv2.connectedComponents(_framed(seeds), connectivity=4)
        strips = Strips.of(labels, count - 1)
        boxes = strips.boxes().T + framed[:2] * 2
        _, _, y, x, length = strips.moved(framed.left, framed.top)
        meets = (y >= near.top) & (y < near.bottom) & (x < near.right) & (x + length > near.left)
        is_small = (boxes[:, 2:] - boxes[:, :2]).max(axis=1) <= output.max_size_px
        wanted, wider = (strips.totals(meets) > 0) & is_small, window
        if wanted.any():
            needed = Window(*boxes[wanted, :2].min(axis=0), *boxes[wanted, 2:].max(axis=0))
            wider = _widened(window, needed.padded(margin), step).clipped(whole)
        if wider == window:
            extent = cv2.add(probability, border[0]) if border else probability
            return _Seeds(framed, _framed(extent), labels, strips, wanted)
        window = wider


def _framed(image: np.ndarray) -> np.ndarray:
    return cv2.copyMakeBorder(image, 1, 1, 1, 1, cv2.BORDER_CONSTANT)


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


def _grow(labels: np.ndarray, extent: np.ndarray, steps: int) -> None:
    """Grow seeds over their rims. A tie goes to the seed above, then to the left."""
    flat, row = labels.ravel(), labels.shape[1]
    free = np.flatnonzero(extent & (labels == 0))
    for _ in range(steps):
        nearest = flat.take(free + 1)
        for offset in (row, -1, -row):
            other = flat.take(free + offset)
            nearest *= other == 0
            nearest += other
        flat[free] = nearest
        free = free.compress(nearest == 0)


def _filled(mask: np.ndarray) -> np.ndarray:
    """The mask without its holes, which is the same array if it has none."""
    pixels = mask.view(np.uint8)
    if len(cv2.findContours(pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]) == 1:
        return mask
    contours, _ = cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(np.zeros(mask.shape, np.uint8), contours, -1, 1, cv2.FILLED).view(bool)


def _split(mask: np.ndarray, min_px: float) -> list[np.ndarray]:
    """Part touching round objects by a watershed from the peaks of the distance map."""
    if np.count_nonzero(mask) < 2 * min_px:
        return [mask]
    # Not OpenCV's, whose last bit varies from run to run, and with it the watershed's ties.
    distance = distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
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
