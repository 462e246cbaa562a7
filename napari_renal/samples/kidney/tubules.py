"""Proximal, distal and atrophic tubules. Lengths are in µm."""

import numpy as np
from shapely import Polygon

from napari_renal.samples.kidney.curves import (
    pieces,
    rim,
    ripple,
    scatter,
)
from napari_renal.samples.kidney.layout import Kind
from napari_renal.samples.kidney.sketch import Sketch, tangents
from napari_renal.samples.kidney.stains import Material


def draw_tubule(sketch: Sketch, outline: Polygon, kind: Kind) -> None:
    rng, drawing = sketch.rng, sketch.drawing
    points, inward = rim(outline, 2.0)
    radius = 2 * outline.area / outline.length
    proximal, atrophic = kind is Kind.PROXIMAL, kind is Kind.ATROPHIC
    cytoplasm = Material.PROXIMAL if proximal else Material.DISTAL
    shade = rng.lognormal(0, 0.12)
    membrane = sketch.membrane_um * (rng.uniform(1.5, 3.2) if atrophic else rng.uniform(0.7, 1.3))
    membranes = membrane * (1 + 0.3 * ripple(rng, len(points), len(points) // 4)).clip(0.3)
    if rng.random() < sketch.shrinkage:  # processing pulls some tubules away from the stroma
        cleft = points - inward * (0.9 + ripple(rng, len(points), 6))[:, None].clip(0, 1.5)
        drawing.fill(cleft, Material.STROMA, 0.4)
    drawing.fill(points, Material.MEMBRANE, rng.uniform(0.75, 1.15))
    base = points + inward * membranes[:, None]
    drawing.fill(base, cytoplasm, shade)

    height = sketch.epithelium_um * rng.lognormal(0, 0.2) * (1 if proximal else 0.6)
    height = np.clip(height, max(0.3 * radius, 4), max(0.75 * radius, 4)) + membrane
    walls = np.flatnonzero(rng.random(len(base)) < 0.15)
    borders = np.stack([base[walls], points[walls] + inward[walls] * height], axis=1)
    drawing.lines(borders, cytoplasm, shade * rng.uniform(0.5, 1.4), 0.8)
    for lumen in pieces(outline.buffer(-height, quad_segs=2)):
        _draw_lumen(sketch, lumen, kind, shade)

    spacing = rng.uniform(12, 22) if proximal else rng.uniform(7.5, 11)
    slots = np.arange(0, len(points) - 1, spacing / 2)
    at = (slots + rng.normal(0, spacing / 14, len(slots))).astype(int) % len(points)
    least = membrane + sketch.nucleus_um * 1.25
    depth = rng.uniform(least, max(least, height * 0.6), (len(at), 1))
    size, angles = 0.85 if atrophic else 1, tangents(inward[at])
    sketch.add_nuclei(points[at] + inward[at] * depth, size, 1.15, angles, 0.85 if proximal else 1)


def _draw_lumen(sketch: Sketch, lumen: Polygon, kind: Kind, shade: float) -> None:
    rng, drawing = sketch.rng, sketch.drawing
    points, inward = rim(lumen, 1.5)
    radius = 2 * lumen.area / lumen.length
    bulges = ripple(rng, len(points), len(points) // 4, lowest=2)[:, None]
    if kind is Kind.PROXIMAL:
        points = points + inward * (1.1 * bulges - 1.5)
        drawing.fill(points, Material.BRUSH, shade * rng.uniform(0.6, 1.15))
        fringe = rng.uniform(2, 4.5) + rng.normal(0, 0.7, bulges.shape) + 0.6 * bulges
        if radius < 3 or (radius < 10 and rng.random() < sketch.collapse):
            return
        drawing.fill(points + inward * fringe, sketch.urine, rng.uniform(0.2, 0.55))
        if rng.random() < 0.55:
            debris = scatter(rng, lumen, rng.uniform(0.005, 0.06))
            wisps = debris[:, None] + rng.normal(0, 1.3, (len(debris), 3, 2))
            drawing.lines(wisps, Material.BRUSH, rng.uniform(0.3, 0.7), 1.0)
        return
    drawing.fill(points + inward * 0.6 * bulges, Material.SPACE)
    if radius > 3 and rng.random() < (0.4 if kind is Kind.ATROPHIC else 0.07):
        drawing.fill(points + inward * rng.uniform(0, 2), Material.CAST, rng.uniform(0.5, 1.2))
