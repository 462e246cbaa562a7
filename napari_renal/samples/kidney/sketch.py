"""A kidney being drawn, with the details that all structures share. Lengths are in µm."""

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree
from shapely import Polygon

from napari_renal.samples.kidney.curves import (
    ellipse_rings,
    rim,
)
from napari_renal.samples.kidney.drawing import Drawing, ellipses
from napari_renal.samples.kidney.stains import Material


def apart(rows: np.ndarray, clearance: float = 1.0) -> np.ndarray:
    """Drop each ellipse whose circle meets that of an earlier one."""
    reach = 2 * clearance * rows[:, 2].max(initial=0)
    first, second = KDTree(rows[:, :2]).query_pairs(reach, output_type="ndarray").T
    distance = np.hypot(*(rows[first, :2] - rows[second, :2]).T)
    clash = distance < clearance * (rows[first, 2] + rows[second, 2])
    keep = np.ones(len(rows), bool)
    for later, earlier in sorted(zip(second[clash].tolist(), first[clash].tolist(), strict=True)):
        if keep[earlier]:
            keep[later] = False
    return rows[keep]


class Sketch:
    """A drawing and its nuclei. The traits drawn here hold for the whole kidney."""

    def __init__(self, rng: Generator, tubule_um: float) -> None:
        self.drawing = Drawing()
        self.rng = rng
        self._nuclei = [np.empty((0, 6))]
        self.epithelium_um = tubule_um * rng.uniform(0.38, 0.62)
        self.membrane_um = rng.uniform(0.7, 1.5)
        self.nucleus_um = rng.uniform(2.8, 3.4)
        self.shrinkage = rng.uniform(0, 0.9)
        self.collapse = rng.random() ** 3
        self.urine = Material.BRUSH if rng.random() < 0.25 else Material.SPACE
        self.congestion = rng.uniform(0, 0.7) ** 2

    def nuclei(self) -> np.ndarray:
        """Every nucleus, as ellipses that do not overlap."""
        return apart(np.concatenate(self._nuclei))

    def lamellae(self, outline: Polygon, depths: np.ndarray) -> None:
        """Wavy collagen that follows an outline: inside it, or outside at negative depths."""
        points, inward = rim(outline, 4.0)
        offsets = depths[:, None, None] + self.rng.normal(0, 0.6, (len(depths), len(points), 1))
        shade = self.rng.uniform(0.7, 1.2)
        self.drawing.loop(points + inward * offsets, Material.COLLAGEN, shade, 0.9)

    def blood(self, centres: np.ndarray) -> None:
        if len(centres):
            angles = self.rng.uniform(0, np.pi, len(centres))
            cells = ellipses(centres, 2.6, self.rng.uniform(1.1, 2.4, len(centres)), angles)
            self.drawing.fill(ellipse_rings(cells, 8), Material.BLOOD)

    def line_with_nuclei(
        self, points: np.ndarray, inward: np.ndarray, spacing_um: float, aspect: float = 2.6
    ) -> None:
        at = self.rng.random(len(points)) < np.hypot(*(points[1] - points[0])) / spacing_um
        self.add_nuclei(points[at], 0.72, aspect, tangents(inward[at]), 1.1)

    def add_nuclei(
        self,
        centres: np.ndarray,
        size: float,
        aspect: float,
        angles: np.ndarray | None,
        shade: float,
    ) -> None:
        rng, count = self.rng, len(centres)
        radii = self.nucleus_um * size * rng.uniform(0.75, 1.12, count)
        stretch = aspect ** rng.uniform(0.2, 0.7, count)
        angles = rng.uniform(0, np.pi, count) if angles is None else angles
        shades = shade * rng.uniform(0.75, 1.2, count)
        self._nuclei.append(ellipses(centres, radii * stretch, radii / stretch, angles, shades))


def tangents(inward: np.ndarray) -> np.ndarray:
    return np.arctan2(inward[:, 1], inward[:, 0]) + np.pi / 2
