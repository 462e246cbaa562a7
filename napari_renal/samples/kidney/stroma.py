"""The interstitium, and the arteries, veins and tears in it. Lengths are in µm."""

import numpy as np
import shapely
from shapely import Geometry, Polygon

from napari_renal.samples.kidney.curves import (
    Field,
    ellipse_rings,
    largest,
    rim,
    ripple,
    scatter,
)
from napari_renal.samples.kidney.drawing import ellipses
from napari_renal.samples.kidney.layout import Kind, Profile, Scarring
from napari_renal.samples.kidney.sketch import Sketch, apart
from napari_renal.samples.kidney.stains import Material


def draw_interstitium(
    sketch: Sketch, tissue: Geometry, profiles: list[Profile], scarring: Scarring, infiltrate: float
) -> None:
    """Fibres, capillaries and cells. Comes first, so that structures cover it."""
    rng, drawing = sketch.rng, sketch.drawing
    outlines = [profile.outline for profile in profiles]
    index = shapely.STRtree(outlines)

    def between(per_um2: float, clearance: float = 0) -> np.ndarray:
        points = scatter(rng, tissue, per_um2)
        points = np.delete(points, index.query(shapely.points(points), "intersects")[0], 0)
        if clearance:
            near = index.query(shapely.points(points), "dwithin", clearance)[0]
            points = np.delete(points, near, 0)
        return points

    flow = Field(rng, 260)
    starts = scatter(rng, tissue, 1 / 45)
    starts = starts[rng.random(len(starts)) < 0.2 + scarring(starts)]
    steps = flow(starts)[:, None] + rng.normal(0, 0.5, (len(starts), 4))
    fibres = starts[:, None] + np.cumsum(4 * np.stack([np.cos(steps), np.sin(steps)], -1), 1)
    for batch in _by_neighbourhood(fibres):
        drawing.lines(batch[::2], Material.COLLAGEN, 0.7, 1.6)
        drawing.lines(batch[1::2], Material.COLLAGEN, 1.1, 0.7)
    for profile in profiles:
        if profile.kind is not Kind.TEAR:
            wide = profile.kind in (Kind.ARTERY, Kind.SCLEROSED, Kind.VEIN)
            sketch.lamellae(profile.outline, -rng.uniform(1, 12 if wide else 4, 1 + 5 * wide))

    centres = between(1 / 260, 1.5)
    long = rng.uniform(3.5, 10, len(centres))
    capillaries = ellipses(centres, long, long * rng.uniform(0.4, 0.8), flow(centres))
    capillaries = apart(capillaries)
    rings = ellipse_rings(capillaries) + rng.normal(0, 0.45, (len(capillaries), 12, 2))
    for batch in _by_neighbourhood(rings):
        drawing.fill(batch, Material.SPACE)
        drawing.loop(batch, Material.COLLAGEN, 1.2, 0.6)
        sketch.blood(batch.mean(axis=1)[rng.random(len(batch)) < sketch.congestion])

    cells = between(1 / 170, 1.8)
    sketch.add_nuclei(cells, 0.8, 1.9, flow(cells) + rng.normal(0, 0.5, len(cells)), 1.15)
    if infiltrate:
        cells = scatter(rng, tissue, infiltrate / 22)
        crowding = (0.3 + scarring(cells)) * np.clip(0.6 + Field(rng, 400)(cells), 0.05, 1)
        cells = cells[rng.random(len(cells)) < crowding]
        cells = np.delete(cells, index.query(shapely.points(cells), "dwithin", 2.5)[0], 0)
        sketch.add_nuclei(cells, 0.8, 1.1, None, 1.4)


def draw_artery(sketch: Sketch, outline: Polygon) -> Polygon:
    rng, drawing = sketch.rng, sketch.drawing
    radius = 2 * outline.area / outline.length
    wall = radius * rng.uniform(0.38, 0.68)
    media = wall * rng.uniform(0.55, 0.95)
    drawing.fill_shape(outline, Material.MUSCLE, rng.uniform(0.9, 1.2))
    for depth in np.arange(0.5, media, 4.2):
        points, inward = rim(largest(outline.buffer(-depth)), 2.5)
        wavy = points + inward * 0.7 * ripple(rng, len(points), len(points) // 3)[:, None]
        drawing.loop(wavy, Material.MEMBRANE, rng.uniform(0.5, 0.9), 0.6)
        if depth > 2:
            sketch.line_with_nuclei(points, inward, 26, aspect=3.2)
    intima = largest(outline.buffer(-media))
    drawing.fill_shape(intima, Material.COLLAGEN, 0.8)
    sketch.lamellae(intima, rng.uniform(0, wall - media, 3))
    points, inward = rim(intima, 1.2)
    folds = np.sin(np.arange(len(points)) + ripple(rng, len(points), 9))[:, None]
    drawing.loop(points + inward * folds, Material.MEMBRANE, 1.0, 1.2)
    points, inward = rim(largest(outline.buffer(-wall)), 1.5)
    folds = ripple(rng, len(points), len(points) // 5, lowest=2)[:, None]
    lumen = largest(Polygon(points + inward * folds * min(1.2, radius / 30)).buffer(0))
    drawing.fill_shape(lumen, Material.SPACE)
    sketch.line_with_nuclei(points - inward * 2, inward, 18, aspect=1.8)
    sketch.blood(scatter(rng, lumen.buffer(-3), rng.random() * sketch.congestion / 15))
    return lumen


def draw_space(sketch: Sketch, outline: Polygon, *, lined: bool) -> None:
    sketch.drawing.fill_shape(outline, Material.SPACE, 1.0 if lined else 0.0)
    if lined:
        points, inward = rim(outline, 2.0)
        sketch.drawing.loop(points - inward * 0.5, Material.COLLAGEN, 1.3, 1.2)
        sketch.line_with_nuclei(points - inward * 1.5, inward, 45)
        density = sketch.rng.random() * sketch.congestion / 20
        sketch.blood(scatter(sketch.rng, outline.buffer(-4), density))


def _by_neighbourhood(paths: np.ndarray) -> list[np.ndarray]:
    """Split paths into compact batches, so that a tile paints only those near it."""
    cells = paths[:, 0] // 128
    keys = cells[:, 0] * 1e6 + cells[:, 1]
    order = np.argsort(keys, kind="stable")
    return np.split(paths[order], np.flatnonzero(np.diff(keys[order])) + 1)
