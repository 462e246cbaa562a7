"""From the scores of single patches to faults: where they lie, and whether the slide has them.

The limits were set with `python -m benchmarks.quality DATA --split validation`.
"""

import math
from collections.abc import Sequence

import numpy as np
import shapely
from scipy import ndimage
from shapely import Geometry

from napari_renal.quality.patches import PATCH_UM
from napari_renal.study.checks import Patch
from napari_renal.study.outlines import union

MOST_BLUR_UM = 1.95
SHARP_PIXEL_UM = 1.3  # a coarser scan is allowed the softness of its pixels as well
# What a slide's mean has to lie below or above, and how much further if it rests on one patch.
LIMITS = {
    "doublings": (-0.42, 0.6, 0.45),  # a coarse scan's softness passes for a little magnification
    "unfamiliar": (-math.inf, -2.0, 2.8),  # just above the least typical kidney
    "mouse": (-2.1, -1.6, 2.5),
}
SURE_LOG_ODDS = {"unfamiliar": 2.0, "fold": 3.0, "ink": 3.0}
LEAST_UNFAMILIAR_PATCHES = 20  # a smaller spot is more often an infiltrate or a scar

_POINTS = (np.arange(4) + 0.5) / 4
_NEIGHBOURS = np.ones((3, 3))
_SCORES = Patch._fields[4:]


class Evidence:
    """The stored patches as grids, each patch weighted by how much of it is `ground`."""

    def __init__(self, patches: Sequence[Patch], ground: Geometry) -> None:
        table = np.array(patches, dtype=float)
        cells, self._size = table[:, :2].astype(int), table[0, 2:4]
        self._corner = cells.min(axis=0)
        places = tuple((cells - self._corner).T)
        shape = np.ptp(cells, axis=0) + 1
        self._scores = {name: np.full(shape, np.nan) for name in _SCORES}
        for grid, values in zip(self._scores.values(), table[:, 4:].T, strict=True):
            grid[places] = values
        shapely.prepare(ground)
        x, y = (cells[:, axis, None, None] for axis in (0, 1))
        inside = shapely.intersects_xy(
            ground, (x + _POINTS[:, None]) * self._size[0], (y + _POINTS) * self._size[1]
        )
        self._weights = np.zeros(shape)
        self._weights[places] = inside.mean(axis=(1, 2))
        # One fault must not pass for another: ink hides everything, and blur all but the scale.
        inked = self.marked("ink")
        for name in ("blur_um", "doublings", "unfamiliar", "mouse", "fold"):
            self._scores[name][inked] = np.nan
        for name in ("unfamiliar", "mouse", "fold"):
            self._scores[name][self._scores["blur_um"] > self._most_blur_um] = np.nan

    @property
    def pixel_um(self) -> float:
        """The pixel size that the slide was said to have when it was checked."""
        return PATCH_UM / math.sqrt(self._size.prod())

    @property
    def checked_px(self) -> float:
        """The area of the patches that lie on the ground."""
        return float(max(np.count_nonzero(self._weights), 1) * self._size.prod())

    def mean(self, name: str) -> float:
        weights = self._known(name)
        return float(np.nansum(weights * self._scores[name]) / max(weights.sum(), 1e-9))

    def count(self, name: str) -> float:
        """How many whole patches' worth of tissue the mean rests on."""
        return float(self._known(name).sum())

    def side(self, name: str, shift: float = 0) -> int:
        """1 or -1 if the slide's mean is surely above or below its limits, and otherwise 0."""
        return self._side(name, self._known(name), shift)

    def is_another_organ(self) -> bool:
        """A lesser stretch of muscle or tumour is set aside, and does not speak for the rest."""
        weights = self._known("unfamiliar")
        rest = weights * ~self.unfamiliar()
        return bool(2 * rest.sum() < weights.sum()) or self._side("unfamiliar", rest) > 0

    def blurred(self) -> np.ndarray:
        """One smooth patch among sharp ones is more often a cast or a scar than out of focus."""
        judged = self._known("blur_um") > 0
        over = judged & (self._scores["blur_um"] > self._most_blur_um)
        return over & ((_around(over) >= 3) | (_around(judged & ~over) == 0))

    def unfamiliar(self) -> np.ndarray:
        """Judged with its neighbours, since one patch of kidney can look like anything."""
        weights = self._known("unfamiliar")
        count = np.maximum(_around(weights), 1)
        mean = _around(weights * np.nan_to_num(self._scores["unfamiliar"])) / count
        # Its edge is less sure than its middle, and belongs to it all the same.
        spots, _ = ndimage.label((mean > 0) & (self._weights > 0))
        sizes = np.bincount(spots.ravel(), weights.ravel())
        sure = np.bincount(spots.ravel(), (weights * (mean > SURE_LOG_ODDS["unfamiliar"])).ravel())
        return (spots > 0) & ((sizes >= LEAST_UNFAMILIAR_PATCHES) & (sure >= sizes / 3))[spots]

    def marked(self, name: str) -> np.ndarray:
        """A fold or a stroke of ink runs on through further patches."""
        scores = np.where(self._weights > 0, self._scores[name], np.nan)
        likely = scores > 0
        seeds = (scores > SURE_LOG_ODDS[name]) & (_around(likely) >= 3)
        return ndimage.binary_propagation(seeds, _NEIGHBOURS, mask=likely)

    def area(self, flagged: np.ndarray) -> Geometry:
        cells = np.argwhere(flagged) + self._corner
        return union(shapely.box(*(cells * self._size).T, *((cells + 1) * self._size).T))

    @property
    def _most_blur_um(self) -> float:
        return math.sqrt(MOST_BLUR_UM**2 + max(self.pixel_um**2 - SHARP_PIXEL_UM**2, 0) / 3)

    def _side(self, name: str, weights: np.ndarray, shift: float = 0) -> int:
        if not (count := float(weights.sum())):
            return 0
        low, high, chance = LIMITS[name]
        mean = float(np.nansum(weights * self._scores[name])) / count + shift
        margin = chance / math.sqrt(max(count, 0.25))
        return (mean > high + margin) - (mean < low - margin)

    def _known(self, name: str) -> np.ndarray:
        return np.where(np.isnan(self._scores[name]), 0, self._weights)


def _around(values: np.ndarray) -> np.ndarray:
    """The sum over each patch and its eight neighbours."""
    return ndimage.convolve(values.astype(float), _NEIGHBOURS, mode="constant")
