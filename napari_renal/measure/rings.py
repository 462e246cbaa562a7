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
    is_shell: np.ndarray  # for each ring; a shell's holes follow it
    owner: np.ndarray  # for each ring, its geometry

    @classmethod
    def of(cls, polygons: np.ndarray) -> Rings:
        """Take apart polygons and multipolygons, none of them empty."""
        sizes, is_shell, owner = _ring_layout(polygons)
        x, y = shapely.get_coordinates(polygons).T
        ring, starts = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(sizes) - sizes
        within = ring[:-1] == ring[1:]
        area = np.add.reduceat((x[:-1] - x[1:]) * (y[:-1] + y[1:]) * within, starts)
        order = np.arange(len(x))
        order = np.where(
            ((area > 0) != is_shell)[ring], (2 * starts + sizes - 1)[ring] - order, order
        )
        x, y = x[order], y[order]
        # This drops each ring's closing vertex and any vertex that was given twice.
        moves = within & ((x[:-1] != x[1:]) | (y[:-1] != y[1:]))
        return cls(x[:-1][moves], y[:-1][moves], ring[:-1][moves], is_shell, owner)

    def with_vertices(self, x: np.ndarray, y: np.ndarray, ring: np.ndarray) -> Rings:
        return Rings(x, y, ring, self.is_shell, self.owner)

    def subset(self, chosen: np.ndarray) -> Rings:
        """The geometries marked in `chosen`, at least one, numbered anew."""
        vertices, rings = chosen[self.geometry], chosen[self.owner]
        ring = (np.cumsum(rings) - 1)[self.ring[vertices]]
        owner = (np.cumsum(chosen) - 1)[self.owner[rings]]
        return Rings(self.x[vertices], self.y[vertices], ring, self.is_shell[rings], owner)

    def scaled(self, x_factor: float, y_factor: float) -> Rings:
        return self.with_vertices(self.x * x_factor, self.y * y_factor, self.ring)

    def geometries(self) -> np.ndarray:
        rings = shapely.linearrings(np.column_stack([self.x, self.y]), indices=self.ring)
        parts = shapely.polygons(rings, indices=np.cumsum(self.is_shell) - 1)
        return shapely.multipolygons(parts, indices=self.owner[self.is_shell])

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


def _ring_layout(polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each ring's number of vertices, whether it is a shell, and its geometry.

    Taking a geometry apart copies it, so that is done only for the few with holes or parts.
    """
    is_plain = shapely.get_type_id(polygons) == shapely.GeometryType.POLYGON
    is_plain &= shapely.get_num_interior_rings(polygons) == 0
    parts, part_owner = shapely.get_parts(polygons[~is_plain], return_index=True)
    rings, part = shapely.get_rings(parts, return_index=True)
    sizes = shapely.get_num_coordinates(np.append(polygons[is_plain], rings))
    is_shell = np.append(np.ones(is_plain.sum(), dtype=bool), np.diff(part, prepend=-1) > 0)
    owner = np.append(np.flatnonzero(is_plain), np.flatnonzero(~is_plain)[part_owner[part]])
    order = np.argsort(owner, kind="stable")
    return sizes[order], is_shell[order], owner[order]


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
