"""Each object as a vector, from the shipped classifier and nucleus model. The study keeps them."""

import hashlib
from collections.abc import Generator, Sequence
from contextlib import suppress
from functools import cache

import cv2
import numpy as np
import shapely
from safetensors import SafetensorError
from safetensors.numpy import load, save
from shapely import Geometry

from napari_renal.errors import RenalError, UnreadableRegionError
from napari_renal.files import atomic_file
from napari_renal.models import Model, load_model
from napari_renal.models.card import BORDER
from napari_renal.models.model import CLASSIFIER, SEGMENTER
from napari_renal.models.taps import Tapper, tapper
from napari_renal.progress import Progress
from napari_renal.segment.compiler import float_graph
from napari_renal.segment.predictors import load_predictor
from napari_renal.slides import Region, Slide
from napari_renal.study import SlideStore, Study
from napari_renal.study.findings import GLOBAL_SCLEROSIS, NO_LESION

BLOCKS = (128, 256, 11, 2, 3)  # the classifier's last two stages, size and stain, sclerosis, nuclei
WIDTH = sum(BLOCKS)
_METHOD = b"2"
_SIDE_PX = 96
_MARGIN = 0.1
_NUCLEI_PX = 256  # a larger object is seen more coarsely
_CONTEXT_PX = 16
_EMPTY = 0.35  # of the way from the palest to the typical density
_REPORT_EVERY = 25
_CENTRES = (np.arange(_SIDE_PX) + 0.5) / _SIDE_PX


@cache
def encoder_digest() -> str:
    """Vectors, and the heads that read them, mean something only under the same digest."""
    paths = _shipped("glomeruli").folder / CLASSIFIER, _shipped("nuclei").folder / SEGMENTER
    return hashlib.sha256(_METHOD + b"".join(path.read_bytes() for path in paths)).hexdigest()[:16]


def embed(slide: Slide, outline: Geometry) -> np.ndarray:
    """The network's features, averaged within the outline. NaN on a corrupt tile."""
    assert slide.pixel_size is not None
    box = Region.from_bounds(*outline.bounds)
    dx, dy = box.width * _MARGIN, box.height * _MARGIN
    region = Region(box.x - dx, box.y - dy, box.width + 2 * dx, box.height + 2 * dy)
    try:
        crop = slide.read(region, (_SIDE_PX, _SIDE_PX))
        nuclei = _nuclei(slide, outline)
    except UnreadableRegionError:
        return np.full(WIDTH, np.nan)
    xs, ys = region.x + _CENTRES * region.width, region.y + _CENTRES * region.height
    inside = shapely.contains_xy(outline, xs, ys[:, None])
    inside[_SIDE_PX // 2, _SIDE_PX // 2] |= not inside.any()
    pooled, tapped = [], _network()(crop)
    for features in tapped.maps[-2:]:
        share = cv2.resize(np.float32(inside), features.shape[1:], interpolation=cv2.INTER_AREA)
        pooled.append(np.tensordot(features, share / share.sum()))
    shape = _size(outline, slide.pixel_size.mean_um)
    measured = shape, _stain(crop, inside), _sclerosis(tapped.probabilities), nuclei
    return np.concatenate([*pooled, *measured])


def embeddings(
    study: Study, store: SlideStore, class_name: str, outlines: Sequence[Geometry]
) -> Generator[Progress, None, np.ndarray]:
    """A row for each outline. Only those that are new are read from the slide."""
    name = f"{store.record.fingerprint}{class_name}{store.pixel_size}".encode()
    path = study.folder / "heads" / "cache" / encoder_digest() / _key(name).to_bytes(8).hex()
    known: dict[int, np.ndarray] = {}
    with suppress(OSError, SafetensorError):  # absent or damaged, and as cheap to replace
        stored = load(path.read_bytes())
        known = dict(zip(stored["keys"].tolist(), stored["vectors"], strict=True))
    keys = [_key(blob) for blob in shapely.to_wkb(outlines)]
    missing = {k: outline for k, outline in zip(keys, outlines, strict=True) if k not in known}
    if missing:
        try:
            with study.open_slide(store) as slide:
                for done, (key, outline) in enumerate(missing.items()):
                    if done % _REPORT_EVERY == 0:
                        yield Progress(store.name, done, len(missing))
                    known[key] = embed(slide, outline).astype(np.float16)
        finally:  # a cancelled pass loses nothing
            kept = [key for key in keys if key in known]
            arrays = {"keys": np.array(kept, np.uint64), "vectors": _rows(known, kept)}
            with suppress(RenalError), atomic_file(path) as scratch:  # the study may be read-only
                scratch.write_bytes(save(arrays))
    return _rows(known, keys)


@cache
def _shipped(name: str) -> Model:
    return load_model(name)


@cache
def _network() -> Tapper:
    return tapper(float_graph(_shipped("glomeruli"), CLASSIFIER))


def _key(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest())


def _rows(known: dict[int, np.ndarray], keys: Sequence[int]) -> np.ndarray:
    return np.array([known[key] for key in keys], np.float16).reshape(-1, WIDTH)


def _size(outline: Geometry, mpp: float) -> list[float]:
    """What a crop that is stretched to a square cannot show."""
    thickness = outline.area / outline.length
    fill = outline.area / outline.envelope.area
    return [np.log(outline.area * mpp**2), np.log(thickness * mpp), fill]


def _sclerosis(probabilities: np.ndarray) -> list[float]:
    """Many a lesion lies between open and sclerosed."""
    lesions = _shipped("glomeruli").card.lesions
    open_, sclerosed = (
        probabilities[1 + lesions.index(name)] + 1e-4 for name in (NO_LESION, GLOBAL_SCLEROSIS)
    )
    return [np.log(sclerosed / open_), sclerosed / (sclerosed + open_)]


def _nuclei(slide: Slide, outline: Geometry) -> np.ndarray:
    """Their share of the object, and their share and number in what is not empty space."""
    assert slide.pixel_size is not None
    model, mpp = _shipped("nuclei"), slide.pixel_size.mean_um
    corner, far = np.reshape(outline.bounds, (2, 2))
    step = max(model.card.mpp / mpp, (far - corner).max() / _NUCLEI_PX)
    size = np.ceil((far - corner) / step / _CONTEXT_PX + 2).astype(int) * _CONTEXT_PX
    start = (corner + far - size * step) / 2
    pixels = slide.read(Region(*start.tolist(), *(size * step).tolist()), tuple(size.tolist()))
    xs, ys = (low + (np.arange(count) + 0.5) * step for low, count in zip(start, size, strict=True))
    inside = shapely.contains_xy(outline, xs, ys[:, None])
    said = load_predictor(model, SEGMENTER, "cpu")(pixels[None])[0]
    cores, rims = (said[model.card.channels.index(name)] * inside for name in ("nucleus", BORDER))
    density = cv2.GaussianBlur(-np.log((pixels + np.float32(1)) / 256).sum(axis=2), (0, 0), 1)
    palest, typical = np.percentile(density[::2, ::2], [2, 60])
    solid = max(int(np.sum(inside & (density > palest + _EMPTY * (typical - palest)))), 1)
    area, count = (cores + rims).sum(), cv2.connectedComponents(np.uint8(cores > 0.5))[0] - 1
    per_100_um2 = 100 * count / (solid * (step * mpp) ** 2)
    return np.sqrt([area / max(inside.sum(), 1), min(area / solid, 1), min(per_100_um2, 10)])


def _stain(crop: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Optical densities against the surroundings', so that a dark section is like a pale one."""
    density = -np.log((crop + 1.0) / 256)
    own, around = density[inside], density[~inside]
    spread = np.percentile(own.sum(axis=1), [5, 25, 50, 75, 95])
    spread /= np.median(around.sum(axis=1)) + 0.05
    return np.log(np.r_[spread + 0.05, (own.mean(axis=0) + 0.01) / (around.mean(axis=0) + 0.01)])
