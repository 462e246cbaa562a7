"""Drawing random batches from examples."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from napari_renal.learn.data.augment import vary_fluorescence, vary_stain
from napari_renal.learn.data.examples import UNLABELLED, Crop, Example, Source
from napari_renal.models.card import Card, Classifier
from napari_renal.slides import Modality

Pair = tuple[np.ndarray, np.ndarray]  # an image and its labels
Sampler = Callable[[np.random.Generator], Pair]
_GLASS = (245, 245, 245)


def batch(sampler: Sampler, size: int, rng: np.random.Generator) -> Pair:
    images, labels = zip(*(sampler(rng) for _ in range(size)), strict=True)
    return np.stack(images), np.stack(labels).astype(np.int64)


def patch_sampler(card: Card, sources: Sequence[Source], size_px: int) -> Sampler:
    """Patches at random places, angles and scales. Examples count by their labelled area."""
    bright = card.modality is Modality.BRIGHTFIELD
    sources = [source for source in sources if source.examples]
    source_odds = _odds([source.weight for source in sources])
    area_odds = [_odds([int(np.count_nonzero(e.allowed)) for e in s.examples]) for s in sources]
    focus_odds = [_odds([len(e.focus) for e in s.examples]) for s in sources]

    def sample(rng: np.random.Generator) -> Pair:
        index = rng.choice(len(sources), p=source_odds)
        source = sources[index]
        focused = rng.random() < source.focus_share
        odds = (focus_odds if focused else area_odds)[index]
        example = source.examples[rng.choice(len(odds), p=odds)]
        zoom = np.exp(rng.uniform(*np.log(source.zoom)))
        centre = _pick_centre(example, size_px / zoom, focused, rng)
        matrix = _placement(centre, (zoom, zoom), size_px, rng, any_angle=rng.random() < 0.5)
        x, y = _origins(matrix, size_px, source.bend_px, rng)
        beyond = _GLASS if bright else 0
        image = cv2.remap(example.image, x, y, cv2.INTER_LINEAR, borderValue=beyond)
        allowed = cv2.remap(example.allowed.view(np.int32), x, y, cv2.INTER_NEAREST)
        return (vary_stain if bright else vary_fluorescence)(image, rng), allowed.view(np.uint32)

    return sample


def crop_sampler(
    spec: Classifier, groups: Sequence[tuple[Sequence[Crop], float]], *, vary: bool = True
) -> Sampler:
    """Objects with their boxes shifted and stretched, as a segmenter's are. `vary` is for stain."""
    groups = [group for group in groups if group[0]]
    odds = _odds([weight for _, weight in groups])

    def sample(rng: np.random.Generator) -> Pair:
        crops = groups[rng.choice(len(groups), p=odds)][0]
        crop = crops[int(rng.integers(len(crops)))]
        corner, far = np.reshape(crop.box, (2, 2))
        extent = (far - corner) * (1 + 2 * spec.margin) * np.exp(rng.normal(0, 0.14))
        extent *= np.exp(rng.normal(0, 0.05, 2))
        centre = (corner + far - 1) / 2 + extent * rng.normal(0, 0.04, 2)
        zoom = tuple(spec.size_px / extent)
        matrix = _placement(centre, zoom, spec.size_px, rng, any_angle=rng.random() < 0.5)
        # What lies beyond a tight crop must say nothing about the class.
        beyond = cv2.BORDER_REFLECT if rng.random() < 0.6 else cv2.BORDER_CONSTANT
        size = (spec.size_px, spec.size_px)
        image = cv2.warpAffine(crop.image, matrix, size, borderMode=beyond, borderValue=_GLASS)
        return vary_stain(image, rng) if vary else image, np.array(crop.allowed)

    return sample


def _odds(weights: Sequence[float]) -> np.ndarray:
    values = np.asarray(weights, float) + 1e-12
    return values / values.sum()


def _pick_centre(
    example: Example, span_px: float, focused: bool, rng: np.random.Generator
) -> np.ndarray:
    size = np.array(example.allowed.shape[::-1])
    if focused and len(example.focus):
        centre = example.focus[rng.integers(len(example.focus))]
        centre = centre + rng.uniform(-0.35, 0.35, 2) * span_px
    else:
        for _ in range(20):
            centre = rng.random(2) * size
            if example.allowed[int(centre[1]), int(centre[0])] != UNLABELLED:
                break
    inset = np.minimum(0.42 * span_px, size / 2)
    return np.clip(centre, inset, size - inset)


def _origins(
    matrix: np.ndarray, size_px: int, bend_px: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The x and y in the example from which each pixel of the patch comes."""
    places = np.dstack(np.meshgrid(*[np.arange(size_px, dtype=np.float32)] * 2))
    if bend_px:
        shifts = rng.normal(0, bend_px * rng.random(), (4, 4, 2)).astype(np.float32)
        places += cv2.resize(shifts, (size_px, size_px), interpolation=cv2.INTER_CUBIC)
    x, y = cv2.split(cv2.transform(places, cv2.invertAffineTransform(matrix)))
    return x, y


def _placement(
    centre: np.ndarray,
    zoom: tuple[float, ...],
    size_px: int,
    rng: np.random.Generator,
    *,
    any_angle: bool,
) -> np.ndarray:
    """The affine matrix that turns and flips about `centre` and puts it mid-patch."""
    angle = rng.uniform(0, 2 * np.pi) if any_angle else rng.integers(4) * np.pi / 2
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = turn @ np.diag([zoom[0] * rng.choice([-1, 1]), zoom[1]])
    return np.column_stack([linear, (size_px - 1) / 2 - linear @ centre])
