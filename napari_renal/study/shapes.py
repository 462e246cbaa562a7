"""The geometry behind edits."""

from collections.abc import Sequence

import shapely
import shapely.ops
from shapely import Geometry, LineString, Point

from napari_renal.study.outlines import polygonal

# Rounding leaves crumbs along shared edges; no drawn part is this small.
_CRUMB_PX2 = 1e-3
_HAIRLINE_PX = 1.5


def stroke(points: Sequence[tuple[float, float]], radius_px: float) -> Geometry:
    """The ground that a round brush covers along `points`."""
    return path(points).simplify(radius_px / 50).buffer(radius_px, quad_segs=8)


def path(points: Sequence[tuple[float, float]]) -> Geometry:
    return LineString(points) if len(set(points)) > 1 else Point(points[0])


def without(shape: Geometry, others: Sequence[Geometry]) -> Geometry:
    rest = polygonal(shape.difference(shapely.union_all([shapely.Polygon(), *others])))
    parts = [part for part in shapely.get_parts(rest) if part.area > _CRUMB_PX2]
    return parts[0] if len(parts) == 1 else shapely.MultiPolygon(parts)


def half_in(shape: Geometry, area: Geometry) -> bool:
    """Whether at least half of a shape lies in the area. A point or line need only meet it."""
    shapely.prepare(area)
    if area.contains(shape):
        return True
    return bool(area.intersects(shape) and area.intersection(shape).area >= shape.area / 2)


def without_holes(shape: Geometry) -> Geometry:
    shells = shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(polygonal(shape))))
    return shells[0] if len(shells) == 1 else shapely.union_all(shells)


def join(shapes: Sequence[Geometry]) -> Geometry:
    """The union, with the hairline that a model leaves between touching objects closed."""
    union = shapely.union_all(shapes)
    parts = shapely.get_num_geometries(union)
    if parts > 1:
        closed = union.buffer(_HAIRLINE_PX, join_style="mitre")
        closed = union.union(closed.buffer(-_HAIRLINE_PX, join_style="mitre"))
        if shapely.get_num_geometries(closed) < parts:
            union = closed
    return polygonal(union)


def cut(shape: Geometry, line: LineString) -> list[Geometry]:
    """The pieces that `line` leaves, largest first; just `shape` if it does not cut through."""
    if shape.area == 0:
        return [shape]
    pieces: list[Geometry] = []
    whole: list[Geometry] = []
    for part in shapely.get_parts(shape):
        halves = shapely.ops.split(part, line).geoms
        (pieces if len(halves) > 1 else whole).extend(halves)
    if pieces:
        for part in whole:
            nearest = int(shapely.distance(part, pieces).argmin())
            pieces[nearest] = pieces[nearest].union(part)
    else:  # the line may pass between the parts of one object
        for side in shapely.ops.split(shape.convex_hull, line).geoms:
            if parts := [part for part in whole if side.contains(part.point_on_surface())]:
                pieces.append(shapely.union_all(parts))
    return sorted(pieces, key=lambda piece: -piece.area) if len(pieces) > 1 else [shape]
