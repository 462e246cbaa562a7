"""Taking pixel staircases out of outlines.

An outline traced from a mask is up to 41 % longer than the edge that it stands for, whatever the
pixel size. Its steps are known by three marks: they turn left then right, they are one pixel
high, and they lie on a lattice. Outlines without those marks, and corners higher than a pixel,
are left exactly as they are.
"""

import numpy as np

from napari_renal.measure.rings import Rings

# Fewer steps than this are more likely the shape itself, as in an L or a T.
MIN_STEPS = 4
# A lattice is a pixel grid only if the object covers at least this many of its cells.
MIN_CELLS = 12
# Coordinates are often rounded, to 0.01 px for example.
SLACK = 0.05


def without_staircases(rings: Rings, area: np.ndarray) -> Rings:
    """Smooth outlines given in pixels; `area` holds each geometry's area in those pixels."""
    rings = _without_straight_vertices(rings)
    step = _step_size(rings, area)
    if not step.any():
        return rings
    return _relaxed(_through_midpoints(rings, step), step)


def _turns(rings: Rings) -> tuple[np.ndarray, np.ndarray]:
    """Each vertex's signed height above its neighbours' chord, and which edges are zigzags."""
    in_x, in_y = rings.dx[rings.preceding], rings.dy[rings.preceding]
    chord = np.maximum(np.hypot(in_x + rings.dx, in_y + rings.dy), 1e-12)
    height = (in_x * rings.dy - in_y * rings.dx) / chord
    return height, height * height[rings.following] < 0


def _without_straight_vertices(rings: Rings) -> Rings:
    height, _ = _turns(rings)
    keep = np.abs(height) > 1e-7
    keep |= (np.add.reduceat(keep, rings.ring_starts, dtype=int) < 3)[rings.ring]
    return rings.with_vertices(rings.x[keep], rings.y[keep], rings.ring[keep])


def _step_size(rings: Rings, area: np.ndarray) -> np.ndarray:
    """The pixel size of the mask behind each geometry, or 0 if it shows no sign of one."""
    _, zigzag = _turns(rings)
    short = np.minimum(np.abs(rings.dx), np.abs(rings.dy))
    long = np.maximum(np.abs(rings.dx), np.abs(rings.dy))
    on_lattice = (short <= 1e-3 * long) | (long - short <= 0.02 * long)
    steps = np.flatnonzero(zigzag & on_lattice)
    owner, size = rings.geometry[steps], long[steps]
    size = np.append(size[np.lexsort((size, owner))], 0)
    count = np.bincount(owner, minlength=len(area))
    # A low quantile and not the least: where a stroke meets an outline, edges are cut short.
    step = size[np.cumsum(count) - count + count // 4]
    return np.where((count >= MIN_STEPS) & (MIN_CELLS * step**2 <= area), step, 0.0)


def _through_midpoints(rings: Rings, step: np.ndarray) -> Rings:
    """Replace the corners of steps by the midpoints of their edges, which lie on the true edge."""
    height, zigzag = _turns(rings)
    limit = step[rings.geometry] * (1 + SLACK)
    cut = (zigzag | zigzag[rings.preceding]) & (np.abs(height) <= limit)
    keep = np.column_stack([~cut, cut | cut[rings.following]])
    return rings.with_vertices(
        np.column_stack([rings.x, rings.x + rings.dx / 2])[keep],
        np.column_stack([rings.y, rings.y + rings.dy / 2])[keep],
        np.column_stack([rings.ring, rings.ring])[keep],
    )


def _relaxed(rings: Rings, step: np.ndarray) -> Rings:
    """Flatten the ripple that midpoints leave on slopes such as 2 in 3."""
    height, zigzag = _turns(rings)
    ripple = (zigzag | zigzag[rings.preceding]) & (np.abs(height) < step[rings.geometry] / 2)
    chord_x = rings.dx + rings.dx[rings.preceding]
    chord_y = rings.dy + rings.dy[rings.preceding]
    shift = np.where(ripple, height / 3, 0) / np.maximum(np.hypot(chord_x, chord_y), 1e-12)
    return rings.with_vertices(rings.x - shift * chord_y, rings.y + shift * chord_x, rings.ring)
