"""What a person can do to a slide's objects. Each call is one saved, undoable step.

Every function returns that step, or None if nothing changed. Outlines change by union and
difference, so the parts that a stroke does not touch keep their exact coordinates.
"""

from collections.abc import Sequence
from dataclasses import replace

import shapely
from shapely import Geometry, LineString, Point

from napari_renal.errors import StudyError
from napari_renal.slides.geometry import Region
from napari_renal.study.classes import TISSUE
from napari_renal.study.findings import Verdict
from napari_renal.study.hierarchy import find_parents
from napari_renal.study.journal import Edit, extent
from napari_renal.study.judging import judged
from napari_renal.study.objects import Review, Role, SlideObject, named
from napari_renal.study.outlines import polygonal
from napari_renal.study.shapes import cut, half_in, join, without, without_holes
from napari_renal.study.store import SlideStore

MAX_OBJECTS_AT_ONCE = 20_000


def meeting(store: SlideStore, shape: Geometry, class_name: str | None) -> list[SlideObject]:
    """The objects of one class, and of its kinds, that `shape` touches."""
    region = Region.from_bounds(*shape.bounds)
    nearby = store.objects(region, classes=[class_name], limit=MAX_OBJECTS_AT_ONCE + 1)
    if len(nearby) > MAX_OBJECTS_AT_ONCE:
        raise StudyError(
            f"That covers over {MAX_OBJECTS_AT_ONCE:,} objects. Zoom in and do it in parts."
        )
    shapely.prepare(shape)
    return [item for item in nearby if shape.intersects(item.geometry)]


def paint(
    store: SlideStore,
    area: Geometry,
    class_name: str | None,
    *,
    target: SlideObject | None = None,
    protect: bool = True,
) -> Edit | None:
    """Add `area` to `target`, or make it a new object, which comes first in the step's `after`.

    Objects of one kind never come to overlap: neighbours keep their ground if protected, and
    give way if not.
    """
    area = polygonal(polygonal(area).intersection(shapely.box(*store.region.bounds)))
    if target is not None:
        class_name = target.class_name
    if area.is_empty:
        return None
    kind = store.vocabulary.kind(class_name)
    others = [o for o in meeting(store, area, kind) if target is None or o.id != target.id]
    if protect:
        area, others = without(area, [item.geometry for item in others]), []
    if area.is_empty or (target is not None and without(area, [target.geometry]).is_empty):
        return None
    before, after = _trimmed(others, area)
    if target is None:
        new = SlideObject(area, class_name)
        return store.journal.apply(f"Draw {new.label}", before=before, after=[new, *after])
    grown = target.edited(geometry=polygonal(target.geometry.union(area)))
    return store.journal.apply(
        f"Extend {named([target])}", before=[target, *before], after=[grown, *after]
    )


def brush(
    store: SlideStore,
    stroke: Geometry,
    class_name: str | None,
    *,
    target: SlideObject | None = None,
    protect: bool = True,
) -> Edit | None:
    """Paint a stroke, and the ground that it newly closes in. A region may have holes."""
    class_name = target.class_name if target else class_name
    if not store.vocabulary.record(class_name).is_region:
        own = [target.geometry] if target else []
        whole = without_holes(shapely.union_all([stroke, *own]))
        others = [o.geometry for o in meeting(store, whole, store.vocabulary.kind(class_name))]
        stroke = stroke.union(without(whole, [*map(without_holes, own), *others]))
    return paint(store, stroke, class_name, target=target, protect=protect)


def enclosed(store: SlideStore, area: Geometry, class_name: str | None) -> list[SlideObject]:
    """The objects of the class's kind that lie at least half in `area`."""
    nearby = meeting(store, area, store.vocabulary.kind(class_name))
    return [item for item in nearby if not item.excluded and half_in(item.geometry, area)]


def outline(
    store: SlideStore, area: Geometry, class_name: str | None, *, protect: bool = True
) -> Edit | None:
    """Make `area` a new object, or the new outline of what it encloses. A region only grows."""
    area = polygonal(polygonal(area).intersection(shapely.box(*store.region.bounds)))
    if area.is_empty or not (old := enclosed(store, area, class_name)):
        return paint(store, area, class_name, protect=protect)
    if store.vocabulary.record(class_name).is_region:
        area = polygonal(shapely.union_all([area, *(item.geometry for item in old)]))
    ids = {item.id for item in old}
    others = [o for o in meeting(store, area, store.vocabulary.kind(class_name)) if o.id not in ids]
    if protect:
        area, others = without(area, [item.geometry for item in others]), []
    before, after = _trimmed(others, area)
    return store.journal.apply(
        f"Redraw {named(old)}", before=[*old, *before], after=[_as_one(old, area), *after]
    )


def erase(store: SlideStore, area: Geometry, targets: Sequence[SlideObject]) -> Edit | None:
    before, after = _trimmed(targets, polygonal(area))
    return store.journal.apply(f"Erase from {named(before)}", before=before, after=after)


def fill(
    store: SlideStore, point: Point, target: SlideObject, *, protect: bool = True
) -> Edit | None:
    """Fill the hole at `point`, or all the object's holes if `point` is on the object itself."""
    holes = shapely.get_parts(without(without_holes(target.geometry), [target.geometry]))
    chosen = [hole for hole in holes if hole.intersects(point)] or list(holes)
    return paint(store, shapely.union_all(chosen), None, target=target, protect=protect)


def split(store: SlideStore, line: LineString, targets: Sequence[SlideObject]) -> Edit | None:
    """Cut objects along a line. The largest piece keeps the identity and the findings."""
    before, after = [], []
    for item in targets:
        largest, *rest = cut(item.geometry, line)
        if rest:
            before.append(item)
            after.append(item.edited(geometry=largest))
            after += [SlideObject(p, item.class_name, excluded=item.excluded) for p in rest]
    return store.journal.apply(f"Split {named(before)}", before=before, after=after)


def merge(store: SlideStore, items: Sequence[SlideObject]) -> Edit | None:
    """Join objects into the largest of them. Findings that differ are left to be judged anew."""
    if len(items) < 2:
        raise StudyError("Select two or more objects to merge: hold Shift and click each one.")
    if len({(store.vocabulary.kind(item.class_name), item.excluded) for item in items}) > 1:
        raise StudyError("Only objects of one class, all included or all excluded, can be merged.")
    if any(item.geometry.area == 0 for item in items):
        raise StudyError("Points and lines cannot be merged. Select outlines only.")
    merged = _as_one(items, join([item.geometry for item in items]))
    return store.journal.apply(f"Merge {named(items)}", before=items, after=[merged])


def delete(store: SlideStore, items: Sequence[SlideObject]) -> Edit | None:
    """Delete objects, with the predicted tuft of a glomerulus or lumen of an artery."""
    vocabulary = store.vocabulary
    kinds = {vocabulary.kind(item.class_name) for item in items}
    classes = [n for n, part in vocabulary.items() if part.is_part and kinds & {*part.containers}]
    nearby = store.objects(extent(items), classes=classes) if classes else []
    parents = find_parents([*items, *nearby], vocabulary)
    parts = [item for item in nearby if item.is_prediction and item.id in parents]
    return store.journal.apply(f"Delete {named(items)}", before=[*items, *parts])


def set_class(store: SlideStore, items: Sequence[SlideObject], label: str) -> Edit | None:
    """What follows a colon in `label` is a finding. A change of kind clears the findings."""
    class_name, *findings = filter(None, map(str.strip, label.split(":")))
    kind = store.vocabulary.kind

    def changed(item: SlideObject) -> SlideObject:
        if kind(item.class_name) != kind(class_name):
            item = item.edited(class_name=class_name, findings=(), confidence=None, excluded=False)
        elif item.class_name != class_name:
            item = item.edited(class_name=class_name)
        return judged(store, item, dict.fromkeys(findings, Verdict.PRESENT)) if findings else item

    before = [item for item in items if changed(item) != item]
    return store.journal.apply(
        f"Change {named(before)} to {label}", before=before, after=map(changed, before)
    )


def set_excluded(store: SlideStore, pieces: Sequence[SlideObject], excluded: bool) -> Edit | None:
    """Leave tissue pieces out of every figure, or count them again."""
    before = [item for item in pieces if item.class_name == TISSUE and item.excluded != excluded]
    after = [replace(item.accepted(), excluded=excluded) for item in before]
    verb = "Exclude" if excluded else "Include"
    return store.journal.apply(f"{verb} tissue", before=before, after=after)


def exclude_area(store: SlideStore, area: Geometry) -> Edit | None:
    """Cut a fold or an artefact out of the tissue, as an excluded piece of its own."""
    area = polygonal(area)
    before, after = _trimmed([o for o in meeting(store, area, TISSUE) if not o.excluded], area)
    if not before:
        raise StudyError("There is no included tissue in that region. Run the tissue model first.")
    cut_out = polygonal(shapely.union_all([item.geometry for item in before]).intersection(area))
    after.append(SlideObject(cut_out, TISSUE, excluded=True))
    return store.journal.apply("Exclude tissue", before=before, after=after)


def mark_reviewed(store: SlideStore, area: Geometry, class_name: str) -> Edit | None:
    """Vouch that in `area` every object of the class is outlined, and every outline is right.

    Objects that now lie at least half in reviewed ground are accepted in the same step. That
    vouches for outlines alone: a model's findings stay its own until a person judges them.
    """
    area = polygonal(polygonal(area).intersection(shapely.box(*store.region.bounds)))
    if area.is_empty:
        return None
    earlier = [region.geometry for region in store.reviewed_regions(class_name)]
    reviewed = shapely.union_all([area, *earlier])
    before = [
        item
        for item in meeting(store, area, class_name)
        if item.review is Review.UNREVIEWED and half_in(item.geometry, reviewed)
    ]
    after = [item.accepted() for item in before]
    if not without(area, earlier).is_empty:
        after.append(SlideObject(area, class_name, role=Role.REVIEWED_REGION))
    return store.journal.apply(f"Mark reviewed for {class_name}", before=before, after=after)


def unmark_reviewed(store: SlideStore, area: Geometry, class_name: str) -> Edit | None:
    """Withdraw `area` from the reviewed ground. Objects that were accepted stay accepted."""
    before, after = _trimmed(store.reviewed_regions(class_name), polygonal(area))
    return store.journal.apply(f"Unmark reviewed for {class_name}", before=before, after=after)


def scribble(store: SlideStore, line: Geometry, class_name: str, *, is_in: bool) -> Edit | None:
    """Say that the class lies under the line, or that it does not. No figure changes."""
    if (line := line.intersection(shapely.box(*store.region.bounds))).is_empty:
        return None
    new = SlideObject(line, class_name, role=Role.SCRIBBLE, excluded=not is_in)
    return store.journal.apply(f"Scribble {'' if is_in else 'not '}{class_name}", after=[new])


def wipe_scribbles(store: SlideStore, area: Geometry, class_name: str) -> Edit | None:
    near = store.scribbles(Region.from_bounds(*area.bounds))
    met = [o for o in near if o.class_name == class_name and area.intersects(o.geometry)]
    return store.journal.apply("Remove scribbles", before=met)


def _as_one(items: Sequence[SlideObject], geometry: Geometry) -> SlideObject:
    """The largest, with every comment, and without the findings in which the objects differ."""
    one = max(items, key=lambda item: item.geometry.area).edited(geometry=geometry)
    findings = [f for f in one.findings if len({item.verdict(f.name) for item in items}) == 1]
    comment = "\n".join(dict.fromkeys(item.comment for item in items if item.comment))
    return replace(one, findings=tuple(findings), comment=comment or None)


def _trimmed(
    items: Sequence[SlideObject], area: Geometry
) -> tuple[list[SlideObject], list[SlideObject]]:
    """The objects that `area` bites into, and what is left of them."""
    before = [item for item in items if item.geometry.intersection(area).area > 1e-6]
    rests = [(item, without(item.geometry, [area])) for item in before]
    return before, [item.edited(geometry=rest) for item, rest in rests if not rest.is_empty]
