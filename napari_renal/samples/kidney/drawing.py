"""A picture of tissue as shapes in µm, free of any stain or pixel size."""

from dataclasses import dataclass, field

import numpy as np
import shapely
from numpy.typing import ArrayLike
from shapely import Geometry

from napari_renal.samples.kidney.curves import pieces
from napari_renal.samples.kidney.stains import Material


@dataclass(frozen=True, slots=True)
class Mark:
    """Filled outlines, or lines if they have a width. `shade` scales the optical density."""

    paths: np.ndarray  # (paths, points, 2)
    material: Material
    shade: float
    width_um: float | None = None


@dataclass
class Drawing:
    """Marks, painted in order."""

    marks: list[Mark] = field(default_factory=list)

    def fill(self, paths: np.ndarray, material: Material, shade: float = 1.0) -> None:
        self._add(paths, material, shade, None)

    def fill_shape(self, shape: Geometry, material: Material, shade: float = 1.0) -> None:
        for part in pieces(shape):
            self.fill(shapely.get_coordinates(part.exterior), material, shade)

    def lines(self, paths: np.ndarray, material: Material, shade: float, width_um: float) -> None:
        self._add(paths, material, shade, width_um)

    def loop(self, ring: np.ndarray, material: Material, shade: float, width_um: float) -> None:
        self._add(np.concatenate([ring, ring[..., :1, :]], axis=-2), material, shade, width_um)

    def _add(
        self, paths: np.ndarray, material: Material, shade: float, width_um: float | None
    ) -> None:
        if paths.size:
            paths = paths.reshape(-1, *paths.shape[-2:]).astype(np.float32)
            self.marks.append(Mark(paths, material, shade, width_um))


def ellipses(
    centres: np.ndarray, long: ArrayLike, short: ArrayLike, angle: ArrayLike, shade: ArrayLike = 1
) -> np.ndarray:
    """Rows of x, y, long radius, short radius, angle and shade."""
    rows = np.empty((len(centres), 6))
    rows[:, :2] = centres
    rows[:, 2], rows[:, 3], rows[:, 4], rows[:, 5] = long, short, angle, shade
    return rows
