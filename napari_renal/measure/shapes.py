"""Size and shape of outlines."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import shapely

from napari_renal.measure.inscribed import inscribed_diameter
from napari_renal.measure.rings import Rings, batches, has_area
from napari_renal.measure.staircase import without_staircases
from napari_renal.slides.geometry import PixelSize

SIZES = ("area_um2", "perimeter_um", "diameter_um", "major_axis_um", "minor_axis_um")
SHAPES = ("circularity", "eccentricity", "elongation", "solidity", "roundness")
MAX_THREADS = 4  # GEOS and NumPy let go of the interpreter, but more threads only queue for it


def shape_features(geometries: np.ndarray, pixel_size: PixelSize | None) -> pd.DataFrame:
    """One row for each geometry in level-0 pixels.

    Points and lines get empty rows. Without a pixel size, only the unitless shapes are given.
    """
    values = np.full((len(geometries), len(SIZES + SHAPES)), np.nan)
    scale = (pixel_size.x_um, pixel_size.y_um) if pixel_size else (1.0, 1.0)
    areas = np.flatnonzero(has_area(geometries))
    groups = [areas[rows] for rows in batches(geometries[areas])]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS)) as threads:
        results = threads.map(lambda rows: _measure(geometries[rows], *scale), groups)
        for rows, result in zip(groups, results, strict=True):
            values[rows] = result
    if pixel_size is None:
        values[:, : len(SIZES)] = np.nan
    return pd.DataFrame(values, columns=[*SIZES, *SHAPES])


def _measure(polygons: np.ndarray, x_um: float, y_um: float) -> np.ndarray:
    area_px = shapely.area(polygons)
    area = area_px * x_um * y_um
    centroids = shapely.get_coordinates(shapely.centroid(polygons))
    rings = Rings.of(polygons)
    x, y = centroids[rings.geometry].T
    rings = rings.with_vertices(rings.x - x, rings.y - y, rings.ring)
    major, minor = _axes(rings.scaled(x_um, y_um), area)

    smooth = without_staircases(rings, area_px).scaled(x_um, y_um)
    perimeter = smooth.total(np.hypot(smooth.dx, smooth.dy))
    vertices = shapely.linestrings(smooth.x, smooth.y, indices=smooth.geometry)
    smooth_area = smooth.total(smooth.x * smooth.dy - smooth.y * smooth.dx) / 2
    solidity = np.minimum(smooth_area / shapely.area(shapely.convex_hull(vertices)), 1)
    # 2A/P is the radius of a disc and the width of a ribbon.
    diameter = inscribed_diameter(smooth, solidity, 2 * area / perimeter)
    return np.column_stack(
        [
            *(area, perimeter, diameter, major, minor),
            np.minimum(4 * np.pi * area / perimeter**2, 1),
            np.sqrt(1 - (minor / major) ** 2),
            1 - minor / major,
            solidity,
            np.minimum(4 * area / (np.pi * major**2), 1),
        ]
    )


def _axes(rings: Rings, area: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Axes of the ellipse with the same second moments, from rings centred on their centroids."""
    x0, y0, x1, y1 = rings.x, rings.y, rings.x[rings.following], rings.y[rings.following]
    cross = x0 * y1 - x1 * y0
    xx = rings.total(cross * (x0 * x0 + x0 * x1 + x1 * x1)) / (12 * area)
    yy = rings.total(cross * (y0 * y0 + y0 * y1 + y1 * y1)) / (12 * area)
    xy = rings.total(cross * (x0 * y1 + 2 * x0 * y0 + 2 * x1 * y1 + x1 * y0)) / (24 * area)
    mean, spread = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    return 4 * np.sqrt(mean + spread), 4 * np.sqrt(np.maximum(mean - spread, 0))
