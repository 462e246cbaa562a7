"""What the pixels of one patch show: how sharp it is, and what a small network takes it for."""

import hashlib
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from napari_renal.models.runtime import onnx_session

PATCH_UM = 128
PATCH_PX = 80
NETWORK = Path(__file__).with_name("patches.onnx")

_EDITION = 1  # raise it when the measures below change, so that slides are checked again
_FINE_PX, _COARSE_PX = 1, 2
_MOST_BLUR_UM = 10.0
_LEAST_DETAIL = 0.3  # in grey levels
_GLASS = 215
_BATCH = 16  # a patch is so small that fetching the weights would take longer than using them


@cache
def method() -> str:
    """Changes with whatever decides a patch's scores."""
    return f"{_EDITION}-{hashlib.sha256(NETWORK.read_bytes()).hexdigest()[:12]}"


def blur_um(pixels: np.ndarray) -> float | None:
    """The standard deviation of the Gaussian blur that the patch seems to have.

    In tissue, detail falls off as 1 / variance, and the variances of blurs add. So the ratio of the
    detail at two further blurs gives the patch's own, whatever the strength of the stain.
    """
    import cv2

    if (pixels[4:-4, 4:-4, 1] < _GLASS).mean() < 0.1:
        return None
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    blurred = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (_FINE_PX, _COARSE_PX))
    fine, coarse = (cv2.meanStdDev(cv2.Laplacian(one, -1)[4:-4, 4:-4])[1].item() for one in blurred)
    if coarse < _LEAST_DETAIL:  # only noise is left to measure
        return _MOST_BLUR_UM if grey[4:-4, 4:-4].std() > 2 else None
    ratio = max(fine / coarse, 1.001)
    variance_px = (_COARSE_PX**2 - ratio * _FINE_PX**2) / (ratio - 1)
    return min(math.sqrt(max(variance_px, 0)) * PATCH_UM / PATCH_PX, _MOST_BLUR_UM)


def network_scores(pictures: Sequence[np.ndarray]) -> list[list[float]]:
    """The last five fields of each `Patch`; none for glass or flat colour."""
    scores: list[list[float]] = [[] for _ in pictures]
    textured = [index for index, pixels in enumerate(pictures) if _has_texture(pixels)]
    for start in range(0, len(textured), _BATCH):
        some = textured[start : start + _BATCH]
        batch = np.stack([pictures[index] for index in some])
        (both,) = _network().run(None, {"pixels": np.concatenate([batch, batch[:, ::-1, ::-1]])})
        for index, mean in zip(some, np.mean(np.split(both, 2), axis=0).tolist(), strict=True):
            scores[index] = mean
    return scores


def _has_texture(pixels: np.ndarray) -> bool:
    import cv2

    darkest = np.minimum(np.minimum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])
    stained = darkest < _GLASS
    varies = cv2.morphologyEx(darkest, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 2
    count = np.count_nonzero(stained)
    return bool(count >= 0.25 * stained.size and np.count_nonzero(varies & stained) / count >= 0.6)


@cache
def _network() -> Any:
    return onnx_session(NETWORK.read_bytes())
