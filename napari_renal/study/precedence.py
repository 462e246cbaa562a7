"""People outrank models: which predictions may enter the study."""

from collections.abc import Sequence
from dataclasses import replace

import shapely
from shapely import Geometry

from napari_renal.study.objects import SlideObject
from napari_renal.study.outlines import polygonal


def admit(
    predictions: Sequence[SlideObject],
    *,
    kept: Sequence[SlideObject],
    overruled: Sequence[SlideObject],
    reviewed: Sequence[SlideObject],
) -> list[SlideObject]:
    """Drop predictions that repeat a kept object or that a person ruled out, and trim the rest.

    `overruled` holds earlier predictions as they were before a person changed or deleted them, and
    `reviewed` the regions in which a person vouched for every object of a class.
    """
    kept_index, settled_index = _Index(kept), _Index([*overruled, *reviewed])
    taken_ids = {item.id for item in (*kept, *overruled)}
    admitted = []
    for item in predictions:
        if item.id in taken_ids:
            continue
        neighbours, settled = kept_index.meeting(item), settled_index.meeting(item)
        if neighbours or settled:
            covered = shapely.union_all([*neighbours, *settled]).intersection(item.geometry)
            if covered.area > item.geometry.area / 2 or any(
                same_thing(item.geometry, other) for other in neighbours
            ):
                continue
            if neighbours:
                rest = polygonal(item.geometry.difference(shapely.union_all(neighbours)))
                item = replace(item, geometry=rest)
        admitted.append(item)
    return admitted


def displaced(candidates: Sequence[SlideObject], by: Sequence[SlideObject]) -> list[SlideObject]:
    """The candidates that outline the same thing as one of `by`."""
    index = _Index(by)
    return [c for c in candidates if any(same_thing(c.geometry, g) for g in index.meeting(c))]


def same_thing(first: Geometry, second: Geometry) -> bool:
    return bool(first.intersection(second).area > min(first.area, second.area) / 2)


class _Index:
    def __init__(self, objects: Sequence[SlideObject]) -> None:
        self._objects = [item for item in objects if item.geometry.area > 0]
        self._tree = shapely.STRtree([item.geometry for item in self._objects])

    def meeting(self, item: SlideObject) -> list[Geometry]:
        """Outlines of the item's class that meet it."""
        if not self._objects:
            return []
        hits = (self._objects[i] for i in self._tree.query(item.geometry, predicate="intersects"))
        return [hit.geometry for hit in hits if hit.class_name == item.class_name]
