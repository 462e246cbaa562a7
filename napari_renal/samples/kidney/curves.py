"""Closed curves, held as (n, 2) arrays of x and y."""

import numpy as np
import shapely
from numpy.random import Generator
from shapely import Geometry, Polygon


def ripple(rng: Generator, count: int, waves: int, *, lowest: int = 1) -> np.ndarray:
    """`count` values of smooth periodic noise with unit variance and up to `waves` periods."""
    orders = np.arange(lowest, max(waves, lowest) + 1)[:, None]
    phases = orders * np.linspace(0, 2 * np.pi, count, endpoint=False)
    weights = rng.uniform(0.2, 1, orders.shape) / np.sqrt(orders)
    values = (weights * np.cos(phases + rng.uniform(0, 2 * np.pi, orders.shape))).sum(axis=0)
    return values / np.sqrt((weights**2).sum() / 2)


def blob(
    rng: Generator,
    centre: np.ndarray,
    radius: float,
    *,
    aspect: float = 1.0,
    roughness: float = 0.03,
    waves: int = 6,
) -> Polygon:
    """An uneven ellipse at a random angle, with about the area of a circle of `radius`."""
    unit = np.exp(1j * np.linspace(0, 2 * np.pi, 96, endpoint=False))
    z = radius * unit * np.exp(roughness * ripple(rng, 96, waves, lowest=2))
    z = (z.real * aspect**0.5 + 1j * z.imag / aspect**0.5) * np.exp(1j * rng.uniform(0, np.pi))
    return Polygon(np.column_stack([z.real, z.imag]) + centre)


def pieces(geometry: Geometry) -> list[Polygon]:
    parts = shapely.get_parts(geometry)
    return [part for part in parts if part.geom_type == "Polygon" and not part.is_empty]


def largest(geometry: Geometry) -> Polygon:
    return max(pieces(geometry), key=lambda part: part.area, default=Polygon())


def rim(polygon: Polygon, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced points around a polygon, and the inward unit normal at each."""
    ring = polygon.exterior
    corners = shapely.get_coordinates(ring).view(complex)[:: 1 if ring.is_ccw else -1, 0]
    along = np.concatenate([[0], np.cumsum(np.abs(corners[1:] - corners[:-1]))])
    count = max(8, round(along[-1] / step))
    z = np.interp(np.arange(-1, count + 1) * along[-1] / count % along[-1], along, corners)
    normals = 1j * (z[2:] - z[:-2])
    normals /= np.abs(normals) + 1e-9
    return z[1:-1].view(float).reshape(-1, 2), normals.view(float).reshape(-1, 2)


def scatter(rng: Generator, area: Geometry, per_um2: float) -> np.ndarray:
    """Random points inside an area, at the given mean density."""
    found = [np.empty((0, 2))]
    for part in pieces(area):
        left, top, right, bottom = part.bounds
        count = rng.poisson(per_um2 * (right - left) * (bottom - top))
        points = rng.uniform((left, top), (right, bottom), (count, 2))
        found.append(points[shapely.contains_xy(part, *points.T)])
    return np.concatenate(found)


def ellipse_rings(ellipses: np.ndarray, corners: int = 12) -> np.ndarray:
    """Turn rows of x, y, long radius, short radius and angle into (n, corners, 2) outlines."""
    x, y, long, short, angle = ellipses.T[:5, :, None]
    turn = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    z = (long * np.cos(turn) + 1j * short * np.sin(turn)) * np.exp(1j * angle)
    return np.stack([z.real + x, z.imag + y], axis=-1)


class Field:
    """A smooth random function of position, with unit variance."""

    def __init__(self, rng: Generator, wavelength: float) -> None:
        angles = rng.uniform(0, 2 * np.pi, 8)
        numbers = 2 * np.pi / (wavelength * rng.uniform(0.6, 1.7, 8))
        self._waves = np.stack([np.cos(angles), np.sin(angles)]) * numbers
        self._phases = rng.uniform(0, 2 * np.pi, 8)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return np.sin(points @ self._waves + self._phases).sum(axis=-1) / 2
