"""Runs keep their predictions out of a person's work. Taking that work back leaves a gap."""

import json
from collections.abc import Sequence
from sqlite3 import Connection

import shapely

from napari_renal.study.objects import Role, SlideObject
from napari_renal.study.outlines import union
from napari_renal.study.shapes import without
from napari_renal.study.vocabulary import Vocabulary


def note_gaps(
    sql: Connection,
    vocabulary: Vocabulary,
    edit: int,
    old: Sequence[SlideObject],
    new: Sequence[SlideObject],
    *,
    undo: bool,
) -> None:
    """Call whenever a step is taken, undone or redone, with what it takes away and puts back.

    To delete an object says that nothing is there, so only an undo makes a gap of its place.
    """
    sql.execute("DELETE FROM gaps WHERE edit = ?", (edit,))
    staying = {(item.role, item.class_name, item.geometry) for item in new}
    gone = [
        item
        for item in old
        if (undo or item.role is Role.REVIEWED_REGION)
        and not (item.is_prediction or item.role is Role.SCRIBBLE)
        and (item.role, item.class_name, item.geometry) not in staying
    ]
    if not gone:
        return
    since = edit if undo else min(_first_edit(sql, item) or edit for item in gone)
    runs = sql.execute(
        "SELECT number, classes FROM runs WHERE NOT finished OR last_edit >= ?", (since,)
    ).fetchall()
    for run, classes in runs:
        for name in json.loads(classes):
            own = [item for item in gone if vocabulary.is_a(item.class_name, name)]
            vouched = [o for o in new if (o.role, o.class_name) == (Role.REVIEWED_REGION, name)]
            # The hull, since a few outlines are a small share of a slide but may be all of a class.
            hull = shapely.GeometryCollection([item.geometry for item in own]).convex_hull
            area = without(union([hull]), [region.geometry for region in vouched])
            if area.area > 0:
                sql.execute("INSERT INTO gaps VALUES (?, ?, ?, ?)", (run, edit, name, area.wkb))


def _first_edit(sql: Connection, item: SlideObject) -> int | None:
    return sql.execute("SELECT min(edit) FROM changes WHERE id = ?", (item.id,)).fetchone()[0]
