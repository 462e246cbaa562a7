"""What each structure looks like inside its outline. Lengths are in µm."""

import numpy as np
import shapely
from numpy.random import Generator
from scipy.spatial import KDTree
from shapely import Geometry, Polygon

from napari_renal.samples.kidney.curves import (
    Field,
    ellipse_rings,
    largest,
    pieces,
    rim,
    ripple,
    scatter,
)
from napari_renal.samples.kidney.drawing import Drawing, ellipses
from napari_renal.samples.kidney.layout import Kind, Profile, Scarring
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


class Anatomy:
    """Draws structures and collects their nuclei. Traits drawn once hold for the whole kidney."""

    def __init__(self, rng: Generator, tubule_um: float) -> None:
        self.drawing = Drawing()
        self._rng = rng
        self._nuclei = [np.empty((0, 6))]
        self._epithelium_um = tubule_um * rng.uniform(0.38, 0.62)
        self._membrane_um = rng.uniform(0.7, 1.5)
        self._nucleus_um = rng.uniform(2.8, 3.4)
        self._shrinkage = rng.uniform(0, 0.9)
        self._congestion = rng.uniform(0, 0.7) ** 2

    def nuclei(self) -> np.ndarray:
        """Every nucleus, as ellipses that do not overlap."""
        return apart(np.concatenate(self._nuclei))

    def draw(self, profile: Profile) -> Polygon | None:
        """Draw a structure, and return its tuft or arterial lumen if it has one."""
        match profile.kind:
            case Kind.GLOMERULUS:
                return self._glomerulus(profile.outline)
            case Kind.SCLEROSED:
                return self._sclerosed(profile.outline)
            case Kind.ARTERY:
                return self._artery(profile.outline)
            case Kind.VEIN | Kind.TEAR:
                self._space(profile.outline, lined=profile.kind is Kind.VEIN)
            case _:
                self._tubule(profile.outline, profile.kind)
        return None

    def interstitium(
        self, tissue: Geometry, profiles: list[Profile], scarring: Scarring, infiltrate: float
    ) -> None:
        """Fibres, capillaries and cells. Comes first, so that structures cover it."""
        rng, drawing = self._rng, self.drawing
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
                self._lamellae(profile.outline, -rng.uniform(1, 12 if wide else 4, 1 + 5 * wide))

        centres = between(1 / 260, 1.5)
        long = rng.uniform(3.5, 10, len(centres))
        capillaries = ellipses(centres, long, long * rng.uniform(0.4, 0.8), flow(centres))
        capillaries = apart(capillaries)
        rings = ellipse_rings(capillaries) + rng.normal(0, 0.45, (len(capillaries), 12, 2))
        for batch in _by_neighbourhood(rings):
            drawing.fill(batch, Material.SPACE)
            drawing.loop(batch, Material.COLLAGEN, 1.2, 0.6)
            self._blood(batch.mean(axis=1)[rng.random(len(batch)) < self._congestion])

        cells = between(1 / 170, 1.8)
        self._add_nuclei(cells, 0.8, 1.9, flow(cells) + rng.normal(0, 0.5, len(cells)), 1.15)
        if infiltrate:
            cells = scatter(rng, tissue, infiltrate / 22)
            crowding = (0.3 + scarring(cells)) * np.clip(0.6 + Field(rng, 400)(cells), 0.05, 1)
            cells = cells[rng.random(len(cells)) < crowding]
            cells = np.delete(cells, index.query(shapely.points(cells), "dwithin", 2.5)[0], 0)
            self._add_nuclei(cells, 0.8, 1.1, None, 1.4)

    def _tubule(self, outline: Polygon, kind: Kind) -> None:
        rng, drawing = self._rng, self.drawing
        points, inward = rim(outline, 2.0)
        radius = 2 * outline.area / outline.length
        proximal, atrophic = kind is Kind.PROXIMAL, kind is Kind.ATROPHIC
        cytoplasm = Material.PROXIMAL if proximal else Material.DISTAL
        shade = rng.lognormal(0, 0.12)
        membrane = self._membrane_um * (
            rng.uniform(1.5, 3.2) if atrophic else rng.uniform(0.7, 1.3)
        )
        membranes = membrane * (1 + 0.3 * ripple(rng, len(points), len(points) // 4)).clip(0.3)
        if rng.random() < self._shrinkage:  # processing pulls some tubules away from the stroma
            cleft = points - inward * (0.9 + ripple(rng, len(points), 6))[:, None].clip(0, 1.5)
            drawing.fill(cleft, Material.STROMA, 0.4)
        drawing.fill(points, Material.MEMBRANE, rng.uniform(0.75, 1.15))
        base = points + inward * membranes[:, None]
        drawing.fill(base, cytoplasm, shade)

        height = self._epithelium_um * rng.lognormal(0, 0.2) * (1 if proximal else 0.6)
        height = np.clip(height, max(0.3 * radius, 4), max(0.75 * radius, 4)) + membrane
        walls = np.flatnonzero(rng.random(len(base)) < 0.15)
        borders = np.stack([base[walls], points[walls] + inward[walls] * height], axis=1)
        drawing.lines(borders, cytoplasm, shade * rng.uniform(0.5, 1.4), 0.8)
        for lumen in pieces(outline.buffer(-height, quad_segs=2)):
            self._tubular_lumen(lumen, kind, shade)

        spacing = rng.uniform(12, 22) if proximal else rng.uniform(7.5, 11)
        slots = np.arange(0, len(points) - 1, spacing / 2)
        at = (slots + rng.normal(0, spacing / 14, len(slots))).astype(int) % len(points)
        least = membrane + self._nucleus_um * 1.25
        depth = rng.uniform(least, max(least, height * 0.6), (len(at), 1))
        size, angles = 0.85 if atrophic else 1, _tangents(inward[at])
        self._add_nuclei(
            points[at] + inward[at] * depth, size, 1.15, angles, 0.85 if proximal else 1
        )

    def _tubular_lumen(self, lumen: Polygon, kind: Kind, shade: float) -> None:
        rng, drawing = self._rng, self.drawing
        points, inward = rim(lumen, 1.5)
        radius = 2 * lumen.area / lumen.length
        bulges = ripple(rng, len(points), len(points) // 4, lowest=2)[:, None]
        if kind is Kind.PROXIMAL:
            points = points + inward * (1.1 * bulges - 1.5)
            drawing.fill(points, Material.BRUSH, shade * rng.uniform(0.6, 1.15))
            fringe = rng.uniform(2, 4.5) + rng.normal(0, 0.7, bulges.shape) + 0.6 * bulges
            if radius > 3:
                drawing.fill(points + inward * fringe, Material.SPACE)
            if rng.random() < 0.55:
                debris = scatter(rng, lumen, rng.uniform(0.005, 0.06))
                wisps = debris[:, None] + rng.normal(0, 1.3, (len(debris), 3, 2))
                drawing.lines(wisps, Material.BRUSH, rng.uniform(0.3, 0.7), 1.0)
            return
        drawing.fill(points + inward * 0.6 * bulges, Material.SPACE)
        if radius > 3 and rng.random() < (0.4 if kind is Kind.ATROPHIC else 0.07):
            drawing.fill(points + inward * rng.uniform(0, 2), Material.CAST, rng.uniform(0.5, 1.2))

    def _glomerulus(self, outline: Polygon) -> Polygon:
        rng, drawing = self._rng, self.drawing
        radius = np.sqrt(outline.area / np.pi)
        points, inward = rim(outline, 2.0)
        capsule = self._membrane_um * rng.uniform(1, 2.2)
        drawing.fill(points, Material.MEMBRANE)
        drawing.fill(points + inward * capsule, Material.DISTAL)
        lining = capsule + 1 + 0.4 * ripple(rng, len(points), 30)[:, None]
        drawing.fill(points + inward * lining, Material.SPACE)
        self._line_with_nuclei(points + inward * (capsule + 1.4), inward, 32)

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
        centres = scatter(rng, tuft.buffer(-3), rng.uniform(1 / 45, 1 / 18))
        long = rng.uniform(2.8, 7.5, len(centres))
        angles = rng.uniform(0, np.pi, len(centres))
        loops = apart(
            ellipses(centres, long, long * rng.uniform(0.4, 0.85, len(long)), angles), 0.7
        )
        rings = ellipse_rings(loops) + rng.normal(0, 0.55, (len(loops), 12, 2))
        drawing.fill(rings[::3], Material.STROMA, 0.7)
        drawing.fill(np.delete(rings, np.s_[::3], 0), Material.SPACE)
        self._blood(loops[rng.random(len(loops)) < self._congestion, :2])
        drawing.loop(rings, Material.MEMBRANE, 0.9, 0.7)
        for at in np.flatnonzero(np.abs(lobes) < np.abs(np.roll(lobes, 1)) * 0.4):
            cleft = centre + (edge[at] - centre) * np.linspace(1, rng.uniform(0.3, 0.8), 7)[:, None]
            drawing.lines(cleft + rng.normal(0, 1.5, cleft.shape), Material.SPACE, 1, 1.6)
        drawing.loop(edge, Material.MEMBRANE, 0.7, 0.6)
        self._add_nuclei(
            scatter(rng, tuft.buffer(-4), rng.uniform(0.006, 0.011)), 0.82, 1.3, None, 1.2
        )
        return tuft

    def _sclerosed(self, outline: Polygon) -> Polygon:
        rng, drawing = self._rng, self.drawing
        radius = np.sqrt(outline.area / np.pi)
        drawing.fill_shape(outline, Material.SCAR, rng.uniform(0.55, 0.9))
        self._lamellae(outline, rng.uniform(1, radius / 4, 4))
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
        self._add_nuclei(
            scatter(rng, outline.buffer(-5), rng.uniform(0.001, 0.004)), 0.7, 1.7, None, 1.1
        )
        return tuft

    def _artery(self, outline: Polygon) -> Polygon:
        rng, drawing = self._rng, self.drawing
        radius = 2 * outline.area / outline.length
        wall = radius * rng.uniform(0.38, 0.68)
        media = wall * rng.uniform(0.55, 0.95)
        drawing.fill_shape(outline, Material.MUSCLE, rng.uniform(0.9, 1.2))
        for depth in np.arange(0.5, media, 4.2):
            points, inward = rim(largest(outline.buffer(-depth)), 2.5)
            wavy = points + inward * 0.7 * ripple(rng, len(points), len(points) // 3)[:, None]
            drawing.loop(wavy, Material.MEMBRANE, rng.uniform(0.5, 0.9), 0.6)
            if depth > 2:
                self._line_with_nuclei(points, inward, 26, aspect=3.2)
        intima = largest(outline.buffer(-media))
        drawing.fill_shape(intima, Material.COLLAGEN, 0.8)
        self._lamellae(intima, rng.uniform(0, wall - media, 3))
        points, inward = rim(intima, 1.2)
        folds = np.sin(np.arange(len(points)) + ripple(rng, len(points), 9))[:, None]
        drawing.loop(points + inward * folds, Material.MEMBRANE, 1.0, 1.2)
        points, inward = rim(largest(outline.buffer(-wall)), 1.5)
        folds = ripple(rng, len(points), len(points) // 5, lowest=2)[:, None]
        lumen = largest(Polygon(points + inward * folds * min(1.2, radius / 30)).buffer(0))
        drawing.fill_shape(lumen, Material.SPACE)
        self._line_with_nuclei(points - inward * 2, inward, 18, aspect=1.8)
        self._blood(scatter(rng, lumen.buffer(-3), rng.random() * self._congestion / 15))
        return lumen

    def _space(self, outline: Polygon, *, lined: bool) -> None:
        self.drawing.fill_shape(outline, Material.SPACE, 1.0 if lined else 0.0)
        if lined:
            points, inward = rim(outline, 2.0)
            self.drawing.loop(points - inward * 0.5, Material.COLLAGEN, 1.3, 1.2)
            self._line_with_nuclei(points - inward * 1.5, inward, 45)
            density = self._rng.random() * self._congestion / 20
            self._blood(scatter(self._rng, outline.buffer(-4), density))

    def _lamellae(self, outline: Polygon, depths: np.ndarray) -> None:
        """Wavy collagen that follows an outline: inside it, or outside at negative depths."""
        points, inward = rim(outline, 4.0)
        offsets = depths[:, None, None] + self._rng.normal(0, 0.6, (len(depths), len(points), 1))
        shade = self._rng.uniform(0.7, 1.2)
        self.drawing.loop(points + inward * offsets, Material.COLLAGEN, shade, 0.9)

    def _blood(self, centres: np.ndarray) -> None:
        if len(centres):
            angles = self._rng.uniform(0, np.pi, len(centres))
            cells = ellipses(centres, 2.6, self._rng.uniform(1.1, 2.4, len(centres)), angles)
            self.drawing.fill(ellipse_rings(cells, 8), Material.BLOOD)

    def _line_with_nuclei(
        self, points: np.ndarray, inward: np.ndarray, spacing_um: float, aspect: float = 2.6
    ) -> None:
        at = self._rng.random(len(points)) < np.hypot(*(points[1] - points[0])) / spacing_um
        self._add_nuclei(points[at], 0.72, aspect, _tangents(inward[at]), 1.1)

    def _add_nuclei(
        self,
        centres: np.ndarray,
        size: float,
        aspect: float,
        angles: np.ndarray | None,
        shade: float,
    ) -> None:
        rng, count = self._rng, len(centres)
        radii = self._nucleus_um * size * rng.uniform(0.75, 1.12, count)
        stretch = aspect ** rng.uniform(0.2, 0.7, count)
        angles = rng.uniform(0, np.pi, count) if angles is None else angles
        shades = shade * rng.uniform(0.75, 1.2, count)
        self._nuclei.append(ellipses(centres, radii * stretch, radii / stretch, angles, shades))


def _tangents(inward: np.ndarray) -> np.ndarray:
    return np.arctan2(inward[:, 1], inward[:, 0]) + np.pi / 2


def _by_neighbourhood(paths: np.ndarray) -> list[np.ndarray]:
    """Split paths into compact batches, so that a tile paints only those near it."""
    cells = paths[:, 0] // 128
    keys = cells[:, 0] * 1e6 + cells[:, 1]
    order = np.argsort(keys, kind="stable")
    return np.split(paths[order], np.flatnonzero(np.diff(keys[order])) + 1)
