"""Reinhard's stain normalisation, per tile in CIE L*a*b* with the glass included, as in HPL."""

from collections.abc import Sequence
from typing import Annotated

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field

_Mean = Annotated[float, Field(ge=-128, le=128)]
_Spread = Annotated[float, Field(gt=0, le=128)]
# OpenCV's 8-bit L*a*b* is the true one times _SCALE plus _OFFSET.
_SCALE, _OFFSET = np.array([2.55, 1, 1]), np.array([0, 128, 128])
_MIN_SD = 1.0  # or the noise of a flat tile would be blown up into texture


class StainTarget(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    mean: tuple[_Mean, _Mean, _Mean]
    sd: tuple[_Spread, _Spread, _Spread]


# For encoders that bring no target: rounded means of 230 public H&E and PAS kidney tiles.
KIDNEY_STAIN = StainTarget(mean=(60, 29, -19), sd=(15, 11, 7))


def measure_stain(tiles: Sequence[np.ndarray]) -> StainTarget:
    """The average of the tiles' own means and standard deviations."""
    mean, sd = np.mean([_moments(cv2.cvtColor(tile, cv2.COLOR_RGB2LAB)) for tile in tiles], axis=0)
    return StainTarget(mean=mean.round(2).tolist(), sd=sd.round(2).tolist())


def normalize_stain(tile: np.ndarray, target: StainTarget) -> np.ndarray:
    lab = cv2.cvtColor(tile, cv2.COLOR_RGB2LAB)
    mean, sd = _moments(lab)
    levels = (np.arange(256)[:, None] - _OFFSET) / _SCALE
    moved = ((levels - mean) / sd * target.sd + target.mean) * _SCALE + _OFFSET
    table = np.clip(np.rint(moved), 0, 255).astype(np.uint8)
    return cv2.cvtColor(cv2.LUT(lab, table[:, None]), cv2.COLOR_LAB2RGB)


def _moments(lab: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean, sd = (moment.ravel() for moment in cv2.meanStdDev(lab))
    return (mean - _OFFSET) / _SCALE, np.maximum(sd / _SCALE, _MIN_SD)
