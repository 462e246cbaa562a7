"""What follows when an import vouches for a class, in a region or on the whole slide."""

from collections.abc import Iterable, Sequence

import shapely

from napari_renal.study import Origin, Review, Role, SlideObject, SlideStore


def whole_slide_regions(store: SlideStore, classes: Iterable[str]) -> list[SlideObject]:
    """A reviewed region that covers the slide, for each class that lacks one."""
    slide = shapely.box(*store.region.bounds)
    return [
        SlideObject(slide, name, origin=Origin.IMPORT, role=Role.REVIEWED_REGION)
        for name in sorted(classes)
        if not any(region.geometry.covers(slide) for region in store.reviewed_regions(name))
    ]


def vouched_for(objects: Sequence[SlideObject], regions: Sequence[SlideObject]) -> set[str]:
    """Ids of the unreviewed objects that lie at least half in a region of their class."""
    ids = set()
    for name in {region.class_name for region in regions}:
        area = shapely.union_all([r.geometry for r in regions if r.class_name == name])
        shapely.prepare(area)
        for item in objects:
            outline = item.geometry
            if (item.class_name, item.review) == (name, Review.UNREVIEWED) and (
                area.contains(outline)
                or (area.intersects(outline) and 2 * area.intersection(outline).area > outline.area)
            ):
                ids.add(item.id)
    return ids
