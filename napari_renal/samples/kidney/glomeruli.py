"""Open and globally sclerosed glomeruli. Lengths are in µm."""

import numpy as np
import shapely
from shapely import Polygon

from napari_renal.samples.kidney.curves import (
    ellipse_rings,
    rim,
    ripple,
    scatter,
)
from napari_renal.samples.kidney.drawing import ellipses
from napari_renal.samples.kidney.sketch import Sketch, apart
from napari_renal.samples.kidney.stains import Material


def draw_glomerulus(sketch: Sketch, outline: Polygon) -> Polygon:
    rng, drawing = sketch.rng, sketch.drawing
    radius = np.sqrt(outline.area / np.pi)
    points, inward = rim(outline, 2.0)
    capsule = sketch.membrane_um * rng.uniform(1, 2.2)
    drawing.fill(points, Material.MEMBRANE)
    drawing.fill(points + inward * capsule, Material.DISTAL)
    lining = capsule + 1 + 0.4 * ripple(rng, len(points), 30)[:, None]
    drawing.fill(points + inward * lining, Material.SPACE)
    sketch.line_with_nuclei(points + inward * (capsule + 1.4), inward, 32)

    # The tuft hangs from the vascular pole, with clefts between its lobules.
    turn = np.linspace(0, 2 * np.pi, len(points), endpoint=False) - rng.uniform(0, 2 * np.pi)
    space = radius * rng.uniform(0.02, 0.13) * (1 - np.cos(turn))
    lobes = np.sin(turn * rng.integers(5, 9) / 2 + 0.5 * ripple(rng, len(points), 4))
    space += radius * 0.08 * (1 - np.abs(lobes)) ** 3 + 0.7 * ripple(rng, len(points), 35)
    centre = points.mean(axis=0)
    spokes = points - centre
    edge = points - spokes * (capsule + 1.5 + space.clip(0))[:, None] / radius
    tuft = Polygon(edge)
    drawing.fill(edge, Material.DISTAL, 1.15)
    stalks = scatter(rng, tuft.buffer(-6), rng.uniform(1 / 260, 1 / 130))
    branches = stalks[:, None] + np.cumsum(rng.normal(0, 3, (len(stalks), 4, 2)), axis=1)
    branches = branches[shapely.contains_xy(tuft, *branches.T).all(axis=0)]
    drawing.lines(branches, Material.MESANGIUM, 1.0, rng.uniform(2.5, 5))
    surface, normals = rim(tuft, 7.0)
    within = scatter(rng, tuft.buffer(-4), rng.uniform(1 / 40, 1 / 14))
    centres = np.concatenate([rng.permutation(surface + 4.5 * normals), within])
    long = rng.uniform(2.8, 7.5, len(centres))
    angles = rng.uniform(0, np.pi, len(centres))
    loops = apart(ellipses(centres, long, long * rng.uniform(0.4, 0.85, len(long)), angles), 0.7)
    rings = ellipse_rings(loops) + rng.normal(0, 0.55, (len(loops), 12, 2))
    drawing.fill(rings[::3], Material.STROMA, 0.7)
    drawing.fill(np.delete(rings, np.s_[::3], 0), Material.SPACE)
    sketch.blood(loops[rng.random(len(loops)) < sketch.congestion, :2])
    drawing.loop(rings, Material.MEMBRANE, 0.9, 0.7)
    for at in np.flatnonzero(np.abs(lobes) < np.abs(np.roll(lobes, 1)) * 0.4):
        cleft = centre + (edge[at] - centre) * np.linspace(1, rng.uniform(0.3, 0.8), 7)[:, None]
        drawing.lines(cleft + rng.normal(0, 1.5, cleft.shape), Material.SPACE, 1, 1.6)
    drawing.loop(edge, Material.MEMBRANE, 0.7, 0.6)
    sketch.add_nuclei(
        scatter(rng, tuft.buffer(-4), rng.uniform(0.006, 0.011)), 0.82, 1.3, None, 1.2
    )
    return tuft


def draw_sclerosed(sketch: Sketch, outline: Polygon) -> Polygon:
    rng, drawing = sketch.rng, sketch.drawing
    radius = np.sqrt(outline.area / np.pi)
    drawing.fill_shape(outline, Material.SCAR, rng.uniform(0.55, 0.9))
    sketch.lamellae(outline, rng.uniform(1, radius / 4, 4))
    points, inward = rim(outline, 2.0)
    drawing.loop(points + inward, Material.MEMBRANE, rng.uniform(0.5, 1), 1.5)
    shrink = rng.uniform(0.72, 0.88) + 0.03 * ripple(rng, len(points), 12)[:, None]
    tuft = Polygon(points.mean(axis=0) + (points - points.mean(axis=0)) * shrink.clip(0, 0.96))
    drawing.fill_shape(tuft, Material.SCAR, rng.uniform(0.9, 1.15))
    inner = tuft.buffer(-5)
    for material, shade, width, per_um2 in (
        (Material.SCAR, 0.6, 5.0, 1 / 350),
        (Material.SCAR, 1.3, 4.0, 1 / 350),
        (Material.MEMBRANE, 1.0, 1.0, rng.uniform(1 / 400, 1 / 90)),
        (Material.STROMA, 0.4, 1.8, rng.uniform(1 / 900, 1 / 200)),
    ):
        starts = scatter(rng, inner, per_um2)
        wrinkles = starts[:, None] + np.cumsum(rng.normal(0, 2.2, (len(starts), 5, 2)), axis=1)
        drawing.lines(wrinkles, material, shade, width)
    sketch.add_nuclei(
        scatter(rng, outline.buffer(-5), rng.uniform(0.001, 0.004)), 0.7, 1.7, None, 1.1
    )
    return tuft
