"""Which object lies in which. Worked out from the outlines, so it stays true after every edit."""

from collections import defaultdict
from collections.abc import Iterable

import shapely

from napari_renal.study.classes import CONTAINERS
from napari_renal.study.objects import SlideObject


def find_parents(objects: Iterable[SlideObject]) -> dict[str, SlideObject]:
    """Map the id of each tuft, lumen and nucleus to the innermost object that holds it."""
    by_class: defaultdict[str | None, list[SlideObject]] = defaultdict(list)
    for item in objects:
        by_class[item.class_name].append(item)
    parents: dict[str, SlideObject] = {}
    for class_name, container_classes in CONTAINERS.items():
        children = by_class[class_name]
        if not children:
            continue
        points = shapely.STRtree(shapely.point_on_surface([child.geometry for child in children]))
        for container_class in container_classes:
            if containers := by_class[container_class]:
                pairs = points.query([c.geometry for c in containers], predicate="contains")
                for container, child in pairs.T.tolist():
                    parents.setdefault(children[child].id, containers[container])
    return parents
