"""What people did, one undoable step at a time."""

import getpass
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from sqlite3 import Connection

import shapely

from napari_renal.errors import StaleEditError, StudyError
from napari_renal.slides.geometry import Region
from napari_renal.study import rows
from napari_renal.study.classes import TISSUE
from napari_renal.study.coverage import remember_freed, remember_tissue
from napari_renal.study.database import Database, now
from napari_renal.study.objects import Role, SlideObject
from napari_renal.study.precedence import displaced


@dataclass(frozen=True, slots=True)
class Edit:
    description: str
    author: str
    time: str
    before: tuple[SlideObject, ...]
    after: tuple[SlideObject, ...]

    @property
    def region(self) -> Region:
        """The rectangle in which something changed."""
        return extent([*self.before, *self.after])


def extent(objects: Sequence[SlideObject]) -> Region:
    return Region.from_bounds(*shapely.total_bounds([item.geometry for item in objects]).tolist())


class Journal:
    def __init__(self, database: Database) -> None:
        self._database = database

    def apply(
        self,
        description: str,
        *,
        before: Iterable[SlideObject] = (),
        after: Iterable[SlideObject] = (),
    ) -> Edit | None:
        """Replace `before` by `after` as one saved, undoable step; None if nothing changes.

        An id on both sides is a change, only in `before` a deletion, only in `after` an addition.
        """
        old, new = {item.id: item for item in before}, {item.id: item for item in after}
        for unchanged in [key for key in old if old[key] == new.get(key)]:
            del old[unchanged], new[unchanged]
        if not old and not new:
            return None
        outlines = [item.geometry for item in new.values()]
        if outlines and (shapely.is_empty(outlines) | ~shapely.is_valid(outlines)).any():
            raise StudyError("An outline is empty or crosses itself, so nothing was saved.")
        edit = Edit(description, _author(), now(), tuple(old.values()), tuple(new.values()))
        with self._database.writing() as sql:
            if rows.by_id(sql, old.keys() | new.keys()) != old:
                raise StaleEditError(
                    "These objects were just changed by a model run or in another window, so "
                    "this edit was not saved. Look at them again and repeat it."
                )
            sql.execute("DELETE FROM edits WHERE undone")
            number = sql.execute(
                "INSERT INTO edits (description, author, time) VALUES (?, ?, ?)",
                (edit.description, edit.author, edit.time),
            ).lastrowid
            _record(sql, number, "before", edit.before)
            _record(sql, number, "after", edit.after)
            _swap(sql, edit.before, edit.after)
        return edit

    def undo(self) -> Edit | None:
        return self._step(undo=True)

    def redo(self) -> Edit | None:
        return self._step(undo=False)

    @property
    def position(self) -> int:
        """Identifies the state of people's work: it changes with each edit, undo and redo."""
        with self._database.reading() as sql:
            step = _next_step(sql, undo=True)
        return step[0] if step else 0

    def freed_since(self, position: int, classes: Sequence[str]) -> bool:
        """Whether work that kept predictions of the classes out at `position` was taken back."""
        with self._database.reading() as sql:
            stands = sql.execute(
                "SELECT 1 FROM edits WHERE number = ? AND NOT undone", (position,)
            ).fetchone()
            changed = sql.execute(
                "SELECT DISTINCT class_name FROM changes JOIN edits ON edit = edits.number "
                "WHERE edit > :at AND NOT undone AND side = 'before' AND origin != 'model' "
                "AND id IN (SELECT id FROM changes WHERE edit <= :at)",
                {"at": position},
            ).fetchall()
        return (position > 0 and not stands) or any(name in classes for (name,) in changed)

    @property
    def next_undo(self) -> str | None:
        """The description of the step that `undo` would take back."""
        with self._database.reading() as sql:
            step = _next_step(sql, undo=True)
        return step[1] if step else None

    @property
    def next_redo(self) -> str | None:
        with self._database.reading() as sql:
            step = _next_step(sql, undo=False)
        return step[1] if step else None

    def history(self, object_id: str) -> list[Edit]:
        """The steps that changed one object, oldest first, each cut down to that object."""
        with self._database.reading() as sql:
            numbers = sql.execute(
                "SELECT DISTINCT edit FROM changes JOIN edits ON edit = edits.number "
                "WHERE id = ? AND NOT undone ORDER BY edit",
                (object_id,),
            ).fetchall()
            return [_load(sql, number, object_id) for (number,) in numbers]

    def overruled(self, region: Region | None = None) -> list[SlideObject]:
        """Model objects as they were before a person accepted, changed or deleted them."""
        where = "" if region is None else "AND x1 >= ? AND y1 >= ? AND x0 <= ? AND y0 <= ?"
        with self._database.reading() as sql:
            found = sql.execute(
                f"SELECT {rows.COLUMNS} FROM changes JOIN edits ON edit = edits.number "
                f"WHERE side = 'before' AND origin = 'model' AND NOT undone {where} ORDER BY edit",
                () if region is None else tuple(map(float, region.bounds)),
            ).fetchall()
        return rows.decode(found)

    def rejected(self, region: Region | None = None) -> list[SlideObject]:
        """Model objects that a person deleted, or merged into another."""
        last = {item.id: item for item in self.overruled(region)}
        with self._database.reading() as sql:
            alive = rows.by_id(sql, last)
        return [item for item in last.values() if item.id not in alive]

    def _step(self, *, undo: bool) -> Edit | None:
        with self._database.writing() as sql:
            step = _next_step(sql, undo=undo)
            if step is None:
                return None
            edit = _load(sql, step[0])
            old, new = (edit.after, edit.before) if undo else (edit.before, edit.after)
            present = rows.by_id(sql, (item.id for item in old))
            if replaced := [item for item in old if item.id not in present]:
                # A run replaced these predictions meanwhile, so its versions give way instead.
                nearby = rows.decode(rows.select(sql, rows.COLUMNS, region=extent(replaced)))
                old += tuple(displaced([o for o in nearby if o.is_prediction], replaced))
            if doubles := _predicted_since(sql, edit.time, new, leaving=old):
                # They join the step, so that taking it the other way brings them back.
                _record(sql, step[0], "after" if undo else "before", doubles)
                old, edit = (*old, *doubles), _load(sql, step[0])
            _swap(sql, old, new)
            if undo:
                returned = {item.id for item in new}
                remember_freed(sql, step[0], [item for item in old if item.id not in returned])
            sql.execute("UPDATE edits SET undone = ? WHERE number = ?", (undo, step[0]))
        return edit


def _author() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # containers often run under an id that has no name
        return "unknown"


def _record(sql: Connection, edit: int | None, side: str, objects: Sequence[SlideObject]) -> None:
    sql.executemany(
        f"INSERT INTO changes VALUES (?, ?, {rows.PLACEHOLDERS}, ?, ?, ?, ?)",
        (
            (edit, side, *row, *item.geometry.bounds)
            for row, item in zip(rows.encode(objects), objects, strict=True)
        ),
    )


def _predicted_since(
    sql: Connection, time: str, returning: Sequence[SlideObject], *, leaving: Sequence[SlideObject]
) -> list[SlideObject]:
    """Predictions that later runs put in the place of outlines which now return."""
    models = {name for (name,) in sql.execute("SELECT model FROM runs WHERE time >= ?", (time,))}
    outlines = [o for o in returning if o.role is Role.STRUCTURE and not o.is_prediction]
    if not (models and outlines):
        return []
    classes, known = {o.class_name for o in outlines}, {o.id for o in (*returning, *leaving)}
    nearby = rows.decode(rows.select(sql, rows.COLUMNS, region=extent(outlines), classes=classes))
    fresh = [o for o in nearby if o.is_prediction and o.model in models and o.id not in known]
    return displaced(fresh, outlines)


def _swap(sql: Connection, old: Sequence[SlideObject], new: Sequence[SlideObject]) -> None:
    if any(item.class_name == TISSUE for item in (*old, *new)):
        remember_tissue(sql)
    rows.delete(sql, {item.id for item in (*old, *new)})
    rows.insert(sql, new)


def _next_step(sql: Connection, *, undo: bool) -> tuple[int, str] | None:
    which = "NOT undone ORDER BY number DESC" if undo else "undone ORDER BY number"
    return sql.execute(f"SELECT number, description FROM edits WHERE {which} LIMIT 1").fetchone()


def _load(sql: Connection, number: int, object_id: str | None = None) -> Edit:
    description, author, time = sql.execute(
        "SELECT description, author, time FROM edits WHERE number = ?", (number,)
    ).fetchone()
    query = (
        f"SELECT {rows.COLUMNS} FROM changes WHERE edit = ? AND side = ? AND id = coalesce(?, id)"
    )
    before, after = (
        tuple(rows.decode(sql.execute(query, (number, side, object_id)).fetchall()))
        for side in ("before", "after")
    )
    return Edit(description, author, time, before, after)
