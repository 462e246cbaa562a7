"""The largest circle that fits in each outline: FLASH's diameter."""

from collections.abc import Sequence

import numpy as np
import shapely

from napari_renal.measure.rings import Rings

# In an outline this near to convex, climbing from the centroid reaches the highest point.
NEARLY_CONVEX = 0.985
TOLERANCE = 0.004  # of the radius
# How softly the nearest edges share the lead, as a part of the radius, in each Newton step.
SOFTNESS = (0.08, 0.04, 0.02, 0.01, 0.005, 0.004)
# A long outline has a ridge, which takes more steps and is safe to follow only if it has no waist.
SLOW_SOFTNESS = (*np.geomspace(0.1, 0.004, 16).tolist(), 0.004, 0.004)
CONVEX = 0.996
SETTLED = 0.01  # a last step longer than this part of the radius means the top was not reached


def inscribed_diameter(rings: Rings, solidity: np.ndarray, half_width: np.ndarray) -> np.ndarray:
    """`rings` are centred on each centroid; `half_width` is a rough guess at each radius.

    GEOS searches the whole outline and is slow. Most objects are nuclei, for which a
    few Newton steps, taken for all at once, give the same answer several times faster.
    """
    radius = _climb(rings, half_width, SOFTNESS)
    again = np.isnan(radius) & (solidity >= CONVEX)
    if again.any():
        radius[again] = _climb(rings.subset(again), half_width[again], SLOW_SOFTNESS)
    one_ring = np.bincount(rings.owner) == 1
    search = np.isnan(radius) | ~one_ring | (solidity < NEARLY_CONVEX)
    if search.any():
        outlines, tolerance = rings.subset(search).geometries(), TOLERANCE * half_width[search]
        radius[search] = shapely.length(shapely.maximum_inscribed_circle(outlines, tolerance))
    return 2 * radius


def _climb(rings: Rings, scale: np.ndarray, schedule: Sequence[float]) -> np.ndarray:
    """Maximise a soft minimum of the distances to the edges. NaN where that does not settle."""
    counts = np.diff(rings.geometry_starts, append=len(rings.x))
    unit = np.repeat(scale, counts)
    x, y, dx, dy = ((v / unit).astype(np.float32) for v in (rings.x, rings.y, rings.dx, rings.dy))
    inverse_square = 1 / np.maximum(dx * dx + dy * dy, 1e-20)
    centre = np.zeros((2, len(scale)), np.float32)
    best = np.zeros(len(scale))
    for softness in (*schedule, None):
        away_x, away_y = np.repeat(centre[0], counts) - x, np.repeat(centre[1], counts) - y
        along = np.clip((away_x * dx + away_y * dy) * inverse_square, 0, 1)
        away_x -= along * dx
        away_y -= along * dy
        distance = np.sqrt(away_x * away_x + away_y * away_y) + 1e-12
        nearest = np.minimum.reduceat(distance, rings.geometry_starts)
        best = np.maximum(best, nearest)
        if softness is None:
            break
        # The floor keeps clear of denormal numbers, which are very slow.
        weight = np.exp(np.maximum((np.repeat(nearest, counts) - distance) / softness, -30))
        away_x /= distance
        away_y /= distance
        weighted_x, weighted_y, total = weight * away_x, weight * away_y, rings.total(weight)
        gx, gy = rings.total(weighted_x) / total, rings.total(weighted_y) / total
        mean_xx = rings.total(weighted_x * away_x) / total
        xx, yy = mean_xx - gx * gx + softness / 8, 1 - mean_xx - gy * gy + softness / 8
        xy = rings.total(weighted_x * away_y) / total - gx * gy
        move = np.array([yy * gx - xy * gy, xx * gy - xy * gx]) * softness / (xx * yy - xy * xy)
        centre += move * np.minimum(1, 0.3 * nearest / (np.hypot(*move) + 1e-12))
    return np.where(np.hypot(*move) < SETTLED, best * scale, np.nan)
