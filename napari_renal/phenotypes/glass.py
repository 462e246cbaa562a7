"""Covering the glass beside a tissue edge, so that the edge does not become the phenotype.

Two in five tiles of a needle biopsy show its edge. The glass also skews their stain's statistics.
"""

import cv2
import numpy as np
from scipy import ndimage

from napari_renal.phenotypes.tiles import BACKGROUND_GREY

MIN_CONTACT_UM = 80  # along the tile's border; a lumen that the border cuts is seldom so wide
_CHANNEL = np.ones((15, 15), np.uint8)  # narrower gaps belong to the tissue
_FRINGE = np.ones((9, 9), np.uint8)
_REFLECTIONS = 3


def outer_glass(tile: np.ndarray, mpp: float) -> np.ndarray:
    """A mask of the blank areas that run along the tile's border."""
    blank = (cv2.cvtColor(tile, cv2.COLOR_RGB2GRAY) >= BACKGROUND_GREY).astype(np.uint8)
    blank = cv2.morphologyEx(cv2.medianBlur(blank, 5), cv2.MORPH_OPEN, _CHANNEL)
    count, areas = cv2.connectedComponents(blank)
    border = np.concatenate([areas[0], areas[-1], areas[:, 0], areas[:, -1]])
    is_outer = mpp * np.bincount(border[border > 0], minlength=count) >= MIN_CONTACT_UM
    return cv2.dilate(is_outer.astype(np.uint8)[areas], _FRINGE) > 0


def mirror_tissue(tile: np.ndarray, mpp: float) -> np.ndarray:
    """The tile with its tissue reflected at the edge, over the outer glass."""
    glass = outer_glass(tile, mpp)
    if not glass.any() or glass.all():
        return tile
    nearest = ndimage.distance_transform_edt(glass, return_distances=False, return_indices=True)
    source, last = np.array(np.nonzero(glass)), np.array(glass.shape)[:, None] - 1
    for _ in range(_REFLECTIONS):  # across a thin strip of tissue, one lands on glass again
        source = 2 * nearest[:, *source] - source
        source = last - abs(last - abs(source))
    covered = tile.copy()
    covered[glass] = tile[*nearest[:, *source]]
    return covered
