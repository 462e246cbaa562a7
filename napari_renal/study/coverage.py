"""What each run saw, where that has changed since.

Models skip the glass. Tissue that a person adds or restores after a run would otherwise count as
analysed and found empty, which reads as pure fibrosis. Likewise, a glomerulus that is drawn after
a run would count as one without a tuft, and a place that an undo empties as one without objects.
"""

import json
from collections.abc import Mapping, Sequence
from sqlite3 import Connection
from typing import Any

import shapely
from shapely import Geometry

from napari_renal.slides.geometry import Region
from napari_renal.study import rows
from napari_renal.study.classes import GLOMERULUS, TISSUE
from napari_renal.study.objects import SlideObject
from napari_renal.study.shapes import without

_NOTE = "tissue seen by runs up to "
GLOMERULI_NOTE = "glomeruli seen by run "
_FREED_NOTE = "freed by undoing edit "
# A run's settings hold the journal's position when it began and when it ended.
EDITS, EDITS_AT_END = "edits", "edits_at_end"


def remember_tissue(sql: Connection) -> None:
    """Call before the tissue changes. The first change after a run notes what that run saw."""
    (latest,) = sql.execute("SELECT max(number) FROM runs").fetchone()
    key = f"{_NOTE}{latest}"
    if latest and not sql.execute("SELECT 1 FROM notes WHERE key = ?", (key,)).fetchone():
        sql.execute("INSERT INTO notes VALUES (?, ?)", (key, json.dumps(_tissue(sql).wkb_hex)))


def tissue_added(sql: Connection) -> dict[int, Geometry]:
    """For each run that is followed by a change of the tissue, the tissue that it did not see."""
    notes = sql.execute("SELECT key, value FROM notes WHERE key GLOB ?", (f"{_NOTE}*",))
    seen = {int(key.removeprefix(_NOTE)): shapely.from_wkb(json.loads(v)) for key, v in notes}
    if not seen:
        return {}
    tissue = _tissue(sql)
    unseen = {latest: without(tissue, [then]) for latest, then in seen.items()}
    added, outlined = {}, False
    for number, classes in sql.execute("SELECT number, classes FROM runs ORDER BY number"):
        latest = min((latest for latest in seen if latest >= number), default=None)
        if TISSUE in json.loads(classes):
            outlined = True
        # Where nobody had looked for tissue, a model looks everywhere.
        elif latest is not None and (outlined or not seen[latest].is_empty):
            added[number] = unseen[latest]
    return added


def remember_glomeruli(sql: Connection, run: int, area: Geometry) -> None:
    """Note the bounds of the glomeruli in which a run can find tufts."""
    region = Region.from_bounds(*area.bounds)
    found = rows.select(sql, "geometry", region=region, classes=[GLOMERULUS])
    bounds = shapely.bounds(shapely.from_wkb([blob for (blob,) in found])).round().tolist()
    sql.execute("INSERT INTO notes VALUES (?, ?)", (f"{GLOMERULI_NOTE}{run}", json.dumps(bounds)))


def journal_positions(settings: Mapping[str, Any]) -> set[int]:
    return {settings.get(key, 0) for key in (EDITS, EDITS_AT_END)}


def remember_freed(sql: Connection, edit: int, gone: Sequence[SlideObject]) -> None:
    """Call on an undo. Runs that met a person's outlines kept their own predictions out."""
    runs = sql.execute("SELECT number, classes, settings, finished FROM runs").fetchall()
    met = {
        name
        for _, classes, settings, finished in runs
        if not finished or max(journal_positions(json.loads(settings))) >= edit
        for name in json.loads(classes)
    }
    hulls = {
        # The hull, since a few outlines are a small share of a slide but may be all of a class.
        name: shapely.GeometryCollection(outlines).convex_hull.wkb_hex
        for name in met
        if (outlines := [o.geometry for o in gone if o.class_name == name and not o.is_prediction])
    }
    if hulls:
        note = json.dumps([max(number for number, *_ in runs), hulls])
        sql.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (f"{_FREED_NOTE}{edit}", note))


def freed(sql: Connection, run: int, classes: Sequence[str]) -> Geometry:
    """Where an undo has taken away outlines of the classes since that run, unless redone."""
    notes = sql.execute(
        "SELECT value FROM notes WHERE key GLOB :note || '*' AND NOT EXISTS "
        "(SELECT 1 FROM edits WHERE number = substr(key, length(:note) + 1) AND NOT undone)",
        {"note": _FREED_NOTE},
    )
    later = [hulls for latest, hulls in (json.loads(value) for (value,) in notes) if latest >= run]
    areas = shapely.from_wkb([hulls[name] for hulls in later for name in classes if name in hulls])
    return shapely.union_all([shapely.Polygon(), *areas[shapely.area(areas) > 0]])


def _tissue(sql: Connection) -> Geometry:
    pieces = shapely.from_wkb([blob for (blob,) in rows.select(sql, "geometry", classes=[TISSUE])])
    return shapely.union_all([shapely.Polygon(), *pieces[shapely.area(pieces) > 0]])
