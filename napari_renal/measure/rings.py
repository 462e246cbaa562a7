"""Many polygons as flat arrays, so that NumPy can work on all of them at once."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

BATCH_VERTICES = 40_000  # few enough for the working arrays to stay in the processor's cache


@dataclass(frozen=True)
class Rings:
    """Open rings, with the inside on their left: shells run one way and holes the other."""

    x: np.ndarray
    y: np.ndarray
    ring: np.ndarray  # for each vertex, its ring
    part: np.ndarray  # for each ring, its polygon; a polygon's first ring is its shell
    owner: np.ndarray  # for each ring, its geometry

    @classmethod
    def of(cls, polygons: np.ndarray) -> Rings:
        """Take apart polygons and multipolygons, none of them empty."""
        oriented = shapely.orient_polygons(polygons)
        parts, part_owner = shapely.get_parts(oriented, return_index=True)
        rings, part = shapely.get_rings(parts, return_index=True)
        xy, ring = shapely.get_coordinates(rings, return_index=True)
        x, y = xy.T
        # This drops each ring's closing vertex and any vertex that was given twice.
        moves = (ring[:-1] == ring[1:]) & ((x[:-1] != x[1:]) | (y[:-1] != y[1:]))
        return cls(x[:-1][moves], y[:-1][moves], ring[:-1][moves], part, part_owner[part])

    def with_vertices(self, x: np.ndarray, y: np.ndarray, ring: np.ndarray) -> Rings:
        return Rings(x, y, ring, self.part, self.owner)

    def scaled(self, x_factor: float, y_factor: float) -> Rings:
        return self.with_vertices(self.x * x_factor, self.y * y_factor, self.ring)

    def geometries(self) -> np.ndarray:
        rings = shapely.linearrings(np.column_stack([self.x, self.y]), indices=self.ring)
        parts = shapely.polygons(rings, indices=self.part)
        return shapely.multipolygons(parts, indices=self.owner[run_starts(self.part)])

    @cached_property
    def ring_starts(self) -> np.ndarray:
        return run_starts(self.ring)

    @cached_property
    def geometry(self) -> np.ndarray:
        """For each vertex, its geometry."""
        return self.owner[self.ring]

    @cached_property
    def geometry_starts(self) -> np.ndarray:
        return self.ring_starts[run_starts(self.owner)]

    @cached_property
    def following(self) -> np.ndarray:
        index = np.arange(1, len(self.x) + 1)
        index[np.append(self.ring_starts[1:], len(self.x)) - 1] = self.ring_starts
        return index

    @cached_property
    def preceding(self) -> np.ndarray:
        index = np.empty_like(self.following)
        index[self.following] = np.arange(len(index))
        return index

    @cached_property
    def dx(self) -> np.ndarray:
        """Along the edge that leaves each vertex."""
        return self.x[self.following] - self.x

    @cached_property
    def dy(self) -> np.ndarray:
        return self.y[self.following] - self.y

    def total(self, per_vertex: np.ndarray) -> np.ndarray:
        """Sum a value over each geometry's vertices."""
        return np.add.reduceat(per_vertex, self.geometry_starts)


def run_starts(labels: np.ndarray) -> np.ndarray:
    """Where each run of equal labels begins."""
    return np.flatnonzero(np.append(True, labels[1:] != labels[:-1]))


def has_area(geometries: np.ndarray) -> np.ndarray:
    kinds = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)
    return np.isin(shapely.get_type_id(geometries), kinds) & (shapely.area(geometries) > 0)


def batches(geometries: np.ndarray) -> list[np.ndarray]:
    """The indices of the geometries, in runs of about BATCH_VERTICES vertices."""
    batch = np.cumsum(shapely.get_num_coordinates(geometries)) // BATCH_VERTICES
    return np.split(np.arange(len(batch)), run_starts(batch)[1:]) if len(batch) else []
