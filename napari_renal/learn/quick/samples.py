"""The frozen network's features at a sample of labelled pixels and crops. They are cached."""

import hashlib
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely
from cachetools import LRUCache

from napari_renal.errors import UnreadableRegionError
from napari_renal.learn.data import lessons
from napari_renal.learn.data.examples import UNLABELLED, Crop, bits, grown
from napari_renal.learn.data.labelled import LabelledImage
from napari_renal.learn.data.sampling import batch, crop_sampler
from napari_renal.learn.data.targets import ClassLabels, class_labels, permitted, rasterise
from napari_renal.models import Card, Model
from napari_renal.models.adapter import features_at, pooled_features
from napari_renal.models.card import BORDER, NOT_AN_OBJECT
from napari_renal.models.model import CLASSIFIER, SEGMENTER
from napari_renal.segment.adapted import load_tapper
from napari_renal.segment.grid import Grid, Window
from napari_renal.slides import Region

_CELL_PX = 320
_STEP_PX = 32  # to which windows are rounded, as the networks need
_PIXELS = 900  # from a cell that is labelled all over
_FEWEST_PIXELS = 24
_UNLABELLED_SHARE = 0.3
_VIEWS = 3
_CACHE_BYTES = 96 << 20


class Samples(NamedTuple):
    """Where nothing is `allowed`, nothing is known, and the network should stay as it is."""

    features: np.ndarray  # float16, as `Adapter` reads them
    allowed: np.ndarray  # a bit for each channel
    weights: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Samples"]) -> "Samples":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


_cache: LRUCache[bytes, Samples] = LRUCache(_CACHE_BYTES, lambda found: found.features.nbytes)
_cache_lock = threading.Lock()


def labelled_windows(card: Card, image: LabelledImage) -> list[Window]:
    """Cells of a fixed grid, each cut down to its labels, so that new work changes few."""
    shapes = [s for known in class_labels(image, card).values() for s in known.geometries]
    if not (shapes := [shape for shape in shapes if not shape.is_empty]) or not image.outlined:
        return []
    tree, found = shapely.STRtree(shapes), []
    with image.open() as slide:
        grid = Grid(slide, card.mpp, image.options())
        spans = (grid.window(Region.from_bounds(*shape.bounds)).padded(1) for shape in shapes)
        cells = {cell for span in spans for cell in span.clipped(grid.whole).cells(_CELL_PX)}
        for cell in sorted(cells):
            box = grid.box(cell)
            near = tree.geometries[tree.query(box, predicate="intersects")]
            if len(near):
                bounds = shapely.total_bounds(shapely.intersection(near, box)).tolist()
                span = grid.window(Region.from_bounds(*bounds)).padded(4).clipped(grid.whole)
                steps = np.r_[
                    np.floor_divide(span[:2], 32), -np.floor_divide(np.negative(span[2:]), 32)
                ]
                found.append(Window(*(steps * _STEP_PX).tolist()).clipped(cell))
    return found


def pixel_samples(
    model: Model, card: Card, image: LabelledImage, windows: Sequence[Window]
) -> Iterator[Samples]:
    """One lot for each window. `card` is the model's at the species' scale."""
    labels, context_px = class_labels(image, card), -(-card.margin_px // _STEP_PX) * _STEP_PX
    with image.open() as slide:
        grid = Grid(slide, card.mpp, image.options())
        for window in windows:
            with suppress(UnreadableRegionError):
                pixels = grid.read_mirrored(window.padded(max(context_px, _STEP_PX)))
                allowed = np.zeros(window.shape, np.uint32)
                shown = window.clipped(grid.whole)
                allowed[shown.within(window)] = permitted(card, labels, grid, shown)
                allowed[_settled(image, labels, grid, window)] = UNLABELLED
                if allowed.any():
                    yield sampled(model, pixels, allowed)


def sampled(model: Model, pixels: np.ndarray, allowed: np.ndarray) -> Samples:
    """`allowed` covers the middle of the pixels."""
    return _remembered(model, [pixels, allowed], partial(_sample_pixels, model, pixels, allowed))


def crop_samples(model: Model, image: LabelledImage, max_crops: int) -> Iterator[Samples]:
    """They tell only real from false. Findings are left to the heads."""
    spec = model.card.classifier
    assert spec is not None
    if ClassLabels(image, spec.class_name).geometries:
        nothing = bits(spec.labels, NOT_AN_OBJECT)
        for crop in lessons.crops(spec, image, max_crops=max_crops):
            allowed = nothing if crop.allowed == nothing else bits(spec.labels, *spec.lesions)
            yield sampled_crop(model, Crop(crop.image, crop.box, allowed))


def sampled_crop(model: Model, crop: Crop) -> Samples:
    def compute() -> Samples:
        assert model.card.classifier is not None
        sampler = crop_sampler(model.card.classifier, [([crop], 1)], vary=False)
        views, allowed = batch(sampler, _VIEWS, np.random.default_rng(0))
        features = [pooled_features(load_tapper(model, CLASSIFIER)(view)) for view in views]
        return Samples(np.array(features, np.float16), allowed.astype(np.uint32), np.ones(_VIEWS))

    return _remembered(model, [crop.image, np.array([*crop.box, crop.allowed])], compute)


def _settled(
    image: LabelledImage, labels: dict[str, ClassLabels], grid: Grid, window: Window
) -> np.ndarray:
    """In and round the model's own accepted outlines, where its answer is best left as it is."""
    near = [item for known in labels.values() for item in known.near(grid.box(window))[0]]
    kept, drawn = (
        rasterise([o.geometry for o in near if (o.id in image.kept) is is_kept], grid, window) > 0
        for is_kept in (True, False)
    )
    return grown(kept, 2) & ~drawn


def _sample_pixels(model: Model, pixels: np.ndarray, allowed: np.ndarray) -> Samples:
    """Rare labels and the network's mistakes get more samples; the weights undo the latter.

    With rims they undo both, since the odds of rim against core decide where objects part.
    """
    tapped = load_tapper(model, SEGMENTER)(pixels)
    top, left = np.subtract(pixels.shape[:2], allowed.shape) // 2
    height, width = allowed.shape
    said = tapped.probabilities[:, top : top + height, left : left + width].argmax(axis=0)
    is_right = (allowed >> said.astype(np.uint32) & 1).astype(bool).ravel()
    labels, sizes = np.unique(allowed, return_counts=True)
    shares = np.sqrt(sizes) * np.where(labels == UNLABELLED, _UNLABELLED_SHARE, 1)
    total = _PIXELS * allowed.size**0.5 / _CELL_PX
    has_rims = BORDER in model.card.channels
    rng, chosen, weights = np.random.default_rng(0), [], []
    for label, count in zip(labels, shares / shares.sum() * total, strict=True):
        places = np.flatnonzero(allowed == label)
        count = max(count, _FEWEST_PIXELS)
        pixel_weight = total / allowed.size if has_rims else count / len(places)
        for part in (places[is_right[places]], places[~is_right[places]]):
            if taken := min(len(part), int(count / 2)):
                chosen.append(rng.choice(part, taken, replace=False))
                weights.append(np.full(taken, pixel_weight * len(part) / taken))
    rows, columns = np.divmod(np.concatenate(chosen), width)
    features = features_at(tapped, rows + top, columns + left).astype(np.float16)
    return Samples(features, allowed[rows, columns], np.concatenate(weights))


def _remembered(
    model: Model, inputs: Sequence[np.ndarray], compute: Callable[[], Samples]
) -> Samples:
    digest = hashlib.sha256(model.unadapted.digest.encode())
    for values in inputs:
        digest.update(np.ascontiguousarray(values).data)
    with _cache_lock:
        found = _cache.get(key := digest.digest())
    if found is None:
        found = compute()
        with _cache_lock:
            _cache[key] = found
    return found
