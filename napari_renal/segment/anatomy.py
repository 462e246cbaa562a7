"""Where a structure can lie: tufts in glomeruli, lumina in arteries, tubules in neither."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely
from shapely import Geometry

from napari_renal.segment.instances import Instance
from napari_renal.study import polygonal


def keep_inside(instances: Sequence[Instance], holders: Sequence[Geometry]) -> list[Instance]:
    """Trim instances to the holders. One that lies across two holders becomes two."""
    if not instances or not holders:
        return []
    pairs = shapely.STRtree(holders).query([i.geometry for i in instances], predicate="intersects")
    shapely.prepare(holders)
    kept = []
    for index, holder in sorted(pairs.T.tolist()):
        instance = instances[index]
        if holders[holder].contains_properly(instance.geometry):
            kept.append(instance)
            continue
        part = polygonal(instance.geometry.intersection(holders[holder]))
        if part.area > min(instance.geometry.area, holders[holder].area) / 3:
            kept.append(replace(instance, geometry=part))
    return kept


def keep_outside(instances: Sequence[Instance], others: Sequence[Geometry]) -> list[Instance]:
    """Drop instances that lie mostly in the others, and trim those that only overlap them."""
    if not instances or not others:
        return list(instances)
    tree, kept = shapely.STRtree(others), []
    for instance in instances:
        if len(hits := tree.query(instance.geometry, predicate="intersects")):
            rest = polygonal(instance.geometry.difference(shapely.union_all(tree.geometries[hits])))
            if rest.area < instance.geometry.area / 2:
                continue
            instance = replace(instance, geometry=max(shapely.get_parts(rest), key=shapely.area))
        kept.append(instance)
    return kept


def keep_on_tissue(instances: Sequence[Instance], tissue: Geometry) -> list[Instance]:
    middles = shapely.point_on_surface([instance.geometry for instance in instances])
    return [instances[i] for i in np.flatnonzero(shapely.intersects(tissue, middles)).tolist()]
