"""Patches for the quality network: kidney and other organs, at right and wrong scales."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from napari_renal.learn.data.augment import vary_stain
from napari_renal.quality.patches import PATCH_PX, PATCH_UM
from napari_renal.samples import SyntheticKidney
from recipes import regions
from recipes.public import Item, read_set
from recipes.steadiness import in_colours_of

MPP = PATCH_UM / PATCH_PX
MAX_DOUBLINGS = 2.3  # of the stated pixel size over the true one
_FINEST_MPP = 0.5
_COARSEST_STATED_MPP = 5.5
_GLOMERULUS_UM = 170

# How often each kind of tissue is drawn.
SHARES = {
    "glomeruli/cgmh": 20,
    "glomeruli/he2024": 7,
    "glomeruli/hubmap2021": 3,
    "glomeruli/hubmap-frozen": 1,
    "glomeruli/bupt": 4,
    "lesions/aidpath": 4,
    "structures/neptune": 6,
    "structures/hubmap-microvessels": 4,
    "unlabelled": 2,
    "unlabelled-more": 4,
    "synthetic": 4,
    "glomeruli/mouse-he": 7,
    "structures/aachen-mouse": 5,
    "structures/aachen-ihc": 1,
    "mouse kidney": 7,
    "synthetic mouse": 2,
    "nuclei/monuseg": 15,
    "nuclei/nuinsseg": 7,
    "kidney tumour": 4,
}
_OTHER = ("nuclei/monuseg", "nuclei/nuinsseg", "kidney tumour")
_MOUSE = ("mouse", "aachen")
_INKS = ((20, 20, 28), (25, 50, 150), (40, 120, 200), (20, 115, 75), (60, 170, 160), (195, 30, 45))


@dataclass(frozen=True)
class Source:
    image: np.ndarray
    mpp: float


def sources(data: Path, split: str) -> dict[str, list[Source]]:
    found: dict[str, list[Source]] = {kind: [] for kind in SHARES}
    for name in SHARES:
        if " " in name or name == "synthetic":
            continue
        for item in read_set(data, name, split):
            group, mpp = item.row["group"], _pixel_size(name, item)
            if not mpp or mpp > _COARSEST_STATED_MPP:
                continue
            if (tumour := regions.drawn(item, item.image.shape, regions.TUMOUR)).any():
                cortex = regions.drawn(item, tumour.shape, regions.CORTEX)
                for kind, part in (("kidney tumour", tumour), (name, cortex)):
                    found[kind] += [Source(field, mpp) for field in _fields(item.image, part)]
                continue
            image = _resized(item.image, min(1, mpp / _FINEST_MPP))
            kind = "mouse kidney" if group == "mouse_kidney" else name
            found[kind].append(Source(image, max(mpp, _FINEST_MPP)))
    for seed in range(24 if split == "train" else 0):
        kind, species = ("synthetic", "human") if seed % 3 else ("synthetic mouse", "mouse")
        kidney = SyntheticKidney.random(
            480, 480, seed=1000 + seed, species=species, fill=True, mpp=0.8
        )
        found[kind].append(Source(kidney.render(), kidney.mpp))
    return {kind: images for kind, images in found.items() if images}


def _fields(image: np.ndarray, part: np.ndarray, side_px: int = 400) -> Iterator[np.ndarray]:
    for y, x in np.ndindex(*np.floor_divide(part.shape, side_px)):
        place = np.s_[y * side_px : (y + 1) * side_px, x * side_px : (x + 1) * side_px]
        if part[place].all():
            yield image[place]


def examples(found: dict[str, list[Source]], rng: Generator) -> Iterator[tuple[np.ndarray, list]]:
    """Patches, each with its targets in the order of `Patch`. NaN where one does not apply."""
    kinds = list(found)
    shares = np.array([SHARES[kind] for kind in kinds], float)
    previous = None
    while True:
        kind = kinds[rng.choice(len(kinds), p=shares / shares.sum())]
        source = found[kind][rng.integers(len(found[kind]))]
        is_kidney = kind not in _OTHER
        doublings = rng.uniform(-1, 1) * rng.choice([0.4, 1.3, MAX_DOUBLINGS], p=[0.35, 0.35, 0.3])
        if source.mpp * 2**doublings > _COARSEST_STATED_MPP:
            continue
        patch = next(filter(_holds_tissue, (_cut(source, doublings, rng) for _ in range(6))), None)
        if patch is None:
            continue
        model, previous = previous, patch
        if model is not None and rng.random() < 0.7:
            patch = in_colours_of(patch, model)
        has_fold, has_ink = rng.random(2) < 0.05
        patch = _with_edge(_with_fold(patch, rng) if has_fold else patch, rng)
        patch = vary_stain(patch, rng)
        patch = _as_scanned(_with_ink(patch, rng) if has_ink else patch, rng)
        is_mouse = any(word in kind for word in _MOUSE)
        tissue = [doublings, 0, is_mouse] if is_kidney else [np.nan, 1, np.nan]
        marks = [np.nan if has_ink else has_fold, has_ink]
        yield patch, [float(v) for v in (*([np.nan] * 3 if has_ink else tissue), *marks)]


def _pixel_size(name: str, item: Item) -> float | None:
    """Where a set records none, it follows from the size of the outlined glomerulus."""
    if item.row["mpp"]:
        return item.mpp
    if name == "unlabelled":
        return None
    areas = cv2.connectedComponentsWithStats(np.uint8((item.mask > 0) & (item.mask < 255)))[2]
    if len(areas) < 2:
        return None
    is_shrunken = item.row.get("label") == "globally_sclerotic"
    return _GLOMERULUS_UM * (0.7 if is_shrunken else 1) / np.sqrt(areas[1:, -1].max() * 4 / np.pi)


def _resized(image: np.ndarray, zoom: float) -> np.ndarray:
    size = [max(2, round(side * zoom)) for side in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)


def _cut(source: Source, doublings: float, rng: Generator) -> np.ndarray:
    """Small images are mirrored to fill the patch. So are some others, or that would tell."""
    zoom = source.mpp * 2**doublings / MPP
    side = int(np.ceil(PATCH_PX / zoom))
    if rng.random() < 0.3:
        side = min(side, round(rng.uniform(100, 250) / source.mpp))
    top, left = (rng.integers(max(1, extent - side + 1)) for extent in source.image.shape[:2])
    part = _resized(source.image[top : top + side, left : left + side], zoom)[:PATCH_PX, :PATCH_PX]
    below, beside = PATCH_PX - part.shape[0], PATCH_PX - part.shape[1]
    part = cv2.copyMakeBorder(part, 0, below, 0, beside, cv2.BORDER_REFLECT)
    return np.ascontiguousarray(np.rot90(part[:: rng.choice([1, -1])], rng.integers(4)))


def _holds_tissue(patch: np.ndarray) -> bool:
    return bool((patch[::4, ::4, 1] < 205).mean() > 0.35)


def _across(rng: Generator) -> np.ndarray:
    """Each pixel's distance from a gently bent line through the middle of the patch."""
    y, x = np.mgrid[:PATCH_PX, :PATCH_PX].astype(np.float32) - PATCH_PX / 2
    angle = rng.uniform(0, 2 * np.pi)
    across, along = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    return across + rng.uniform(0, 5) * np.sin(along / rng.uniform(8, 30) + rng.uniform(0, 7))


def _with_edge(patch: np.ndarray, rng: Generator) -> np.ndarray:
    if rng.random() < 0.2:
        patch = patch.copy()
        patch[_across(rng) > rng.uniform(0, 35)] = rng.integers(225, 256)
    return patch


def _with_fold(patch: np.ndarray, rng: Generator) -> np.ndarray:
    """A band in which the section lies double or threefold, partly out of focus."""
    band = np.abs(_across(rng) - rng.uniform(-22, 22)) < rng.uniform(7, 28)
    cover = cv2.GaussianBlur(np.float32(band), (0, 0), rng.uniform(0.6, 2))[..., None]
    light = np.float32(patch)
    glass = max(np.percentile(patch[::4, ::4], 99), 1)
    for turns in range(1, 2 + (rng.random() < 0.7)):
        layer = cv2.GaussianBlur(np.float32(np.rot90(patch, turns)), (0, 0), rng.uniform(0.5, 2))
        light *= 1 - cover * (1 - (layer / glass).clip(0, 1))
    return np.uint8(light)


def _with_ink(patch: np.ndarray, rng: Generator) -> np.ndarray:
    """A pen's stroke on the cover slip, or marking ink on the tissue."""
    inked = _across(rng) < rng.uniform(-18, 60)
    cover = cv2.GaussianBlur(np.float32(inked), (0, 0), rng.uniform(0.7, 9))[..., None]
    mottle = cv2.resize(rng.normal(1, 0.12, (6, 6)), inked.shape)[..., None]
    ink = (_INKS[rng.integers(len(_INKS))] * rng.uniform(0.75, 1.2, 3)).clip(5, 250)
    return np.uint8(patch * (ink / 255) ** (cover * mottle * rng.uniform(0.6, 1.6)))


def _as_scanned(patch: np.ndarray, rng: Generator) -> np.ndarray:
    """Softness and compression must say nothing of the scale or the organ."""
    choice = rng.random()
    if choice < 0.15:
        coarse = _resized(patch, MPP / rng.uniform(1.8, 4))
        patch = cv2.resize(coarse, (PATCH_PX, PATCH_PX))
    elif choice < 0.25:
        patch = cv2.GaussianBlur(patch, (0, 0), rng.uniform(1.5, 6) / MPP)
    if rng.random() < 0.25:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 95))]
        patch = cv2.imdecode(cv2.imencode(".jpg", patch, quality)[1], cv2.IMREAD_COLOR)
    return patch
