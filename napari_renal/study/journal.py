"""What people did, one undoable step at a time. Each reader undoes only their own steps."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from sqlite3 import Connection

import shapely

from napari_renal.errors import StaleEditError, StudyError
from napari_renal.slides.geometry import Region
from napari_renal.study import rows
from napari_renal.study.database import Database, now
from napari_renal.study.gaps import note_gaps
from napari_renal.study.objects import Origin, Review, Role, SlideObject
from napari_renal.study.precedence import displaced
from napari_renal.study.reversal import BuiltOnError, carried_over

Objects = tuple[SlideObject, ...]


@dataclass(frozen=True, slots=True)
class Edit:
    description: str  # for people only
    author: str
    time: str
    before: Objects
    after: Objects
    source: str | None = None  # the file that it imported
    number: int = field(default=0, compare=False)
    is_undone: bool = field(default=False, compare=False)
    follows: str | None = field(default=None, compare=False)  # the step that it repeats

    @property
    def region(self) -> Region:
        """The rectangle in which something changed."""
        return extent([*self.before, *self.after])


def extent(objects: Sequence[SlideObject]) -> Region:
    return Region.from_bounds(*shapely.total_bounds([item.geometry for item in objects]).tolist())


class Journal:
    def __init__(self, database: Database, reader: str) -> None:
        self._database = database
        self.reader = reader

    def apply(
        self,
        description: str,
        *,
        before: Iterable[SlideObject] = (),
        after: Iterable[SlideObject] = (),
        source: str | None = None,
        follows: str | None = None,
    ) -> Edit | None:
        """Replace `before` by `after` as one saved, undoable step; None if nothing changes.

        An id on both sides is a change, only in `before` a deletion, only in `after` an addition.
        A step that `follows` another, on any slide, is undone only with that one.
        """
        old, new = {item.id: item for item in before}, {item.id: item for item in after}
        for unchanged in [key for key in old if old[key] == new.get(key)]:
            del old[unchanged], new[unchanged]
        if not old and not new:
            return None
        outlines = [item.geometry for item in new.values()]
        if outlines and (shapely.is_empty(outlines) | ~shapely.is_valid(outlines)).any():
            raise StudyError("An outline is empty or crosses itself, so nothing was saved.")
        edit = Edit(description, self.reader, now(), (*old.values(),), (*new.values(),), source)
        with self._database.writing() as sql:
            if rows.by_id(sql, old.keys() | new.keys()) != old:
                raise StaleEditError(
                    "These objects were just changed by a model run or in another window, so "
                    "this edit was not saved. Look at them again and repeat it."
                )
            # A step that follows a redo must leave the later ones to be redone.
            sql.execute(
                "DELETE FROM edits WHERE undone AND author = ?1 AND (?2 IS NULL OR follows = ?2)",
                (self.reader, follows),
            )
            sql.execute("UPDATE edits SET unclaimed = 0 WHERE unclaimed")
            (number,) = sql.execute(
                "INSERT INTO edits (description, author, time, source, follows) "
                "VALUES (?, ?, ?, ?, ?) RETURNING number",
                (edit.description, edit.author, edit.time, source, follows),
            ).fetchone()
            _record(sql, number, "before", edit.before)
            _record(sql, number, "after", edit.after)
            self._swap(sql, number, edit.before, edit.after, undo=False)
        return replace(edit, number=number, follows=follows)

    def undo(self) -> Edit | None:
        """A step that another reader has built on stays: this says so, and later passes over it."""
        return self._step(undo=True)

    def redo(self) -> Edit | None:
        return self._step(undo=False)

    def undo_following(self, step: str) -> Edit | None:
        """Take back what `follows` that step, unless another reader has built on it."""
        query = "SELECT number FROM edits WHERE follows = ? AND NOT undone"
        with self._database.reading() as sql:
            if (found := sql.execute(query, (step,)).fetchone()) is None:
                return None
        with self._database.writing() as sql:
            return self._reverse(sql, found[0], undo=True)

    def following(self) -> set[str]:
        """The objects that were changed by a step that follows another."""
        return self._changed("follows NOT NULL")

    def changed_by(self, number: int) -> set[str]:
        return self._changed("number = ?", number)

    @property
    def position(self) -> tuple[int, int]:
        """Identifies the state of people's work: it changes with each edit, undo and redo."""
        with self._database.reading() as sql:
            query = "SELECT count(*), coalesce(sum(number), 0) FROM edits WHERE NOT undone"
            return sql.execute(query).fetchone()

    @property
    def next_undo(self) -> str | None:
        """The description of the step that `undo` would take back."""
        step = self._next_step(undo=True)
        return step[1] if step else None

    @property
    def next_redo(self) -> str | None:
        step = self._next_step(undo=False)
        return step[1] if step else None

    def readers(self) -> list[str]:
        """Those whose work stands, in the order in which they began."""
        with self._database.reading() as sql:
            query = "SELECT author FROM edits WHERE NOT undone GROUP BY 1 ORDER BY min(number)"
            return [name for (name,) in sql.execute(query)]

    def steps(self, *, undone_too: bool = False) -> list[Edit]:
        """Every step that stands, oldest first."""
        with self._database.reading() as sql:
            query = "SELECT number FROM edits WHERE ? OR NOT undone ORDER BY number"
            return [_load(sql, n) for (n,) in sql.execute(query, (undone_too,)).fetchall()]

    def authors(self, class_name: str) -> set[str]:
        """Those whose work on a class stands, its reviewed regions included."""
        with self._database.reading() as sql:
            found = sql.execute(
                "SELECT author FROM edits WHERE NOT undone AND EXISTS (SELECT 1 FROM changes "
                "WHERE edit = edits.number AND class_name = ? AND role != ?)",
                (class_name, Role.SCRIBBLE.value),
            )
            return {name for (name,) in found}

    def history(self, object_id: str) -> list[Edit]:
        """The steps that changed one object, oldest first, each cut down to that object."""
        with self._database.reading() as sql:
            numbers = sql.execute(
                "SELECT DISTINCT edit FROM changes JOIN edits ON edit = edits.number "
                "WHERE id = ? AND NOT undone ORDER BY edit",
                (object_id,),
            ).fetchall()
            return [_load(sql, number, object_id) for (number,) in numbers]

    def last_steps(self) -> dict[str, tuple[str, int]]:
        """For each object that people have worked on, the time and number of the last step."""
        with self._database.reading() as sql:
            found = sql.execute(
                "SELECT id, time, max(edit) FROM changes JOIN edits ON edit = edits.number "
                "WHERE NOT undone GROUP BY id"
            )
            return {key: (time, number) for key, time, number in found}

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

    def _changed(self, condition: str, *values: object) -> set[str]:
        with self._database.reading() as sql:
            found = sql.execute(
                "SELECT id FROM changes WHERE edit IN "
                f"(SELECT number FROM edits WHERE NOT undone AND {condition})",
                values,
            )
            return {key for (key,) in found}

    def _step(self, *, undo: bool) -> Edit | None:
        with self._database.writing() as sql:
            if (step := self._next_step(undo=undo)) is None:
                return None
            number, description = step
            if edit := self._reverse(sql, number, undo=undo):
                return edit
        verb = "undo" if undo else "redo"
        raise StaleEditError(
            f"Cannot {verb} '{description}': another reader has worked on those objects since, "
            f"and their work would be lost. {verb.capitalize()} again to go on to your next step."
        )

    def _reverse(self, sql: Connection, number: int, *, undo: bool) -> Edit | None:
        try:
            old, new = self._reversal(sql, number, undo=undo)
        except BuiltOnError:
            sql.execute("UPDATE edits SET built_on = 1 WHERE number = ?", (number,))
            return None
        self._swap(sql, number, old, new, undo=undo)
        sql.execute("UPDATE edits SET undone = ? WHERE number = ?", (undo, number))
        return _load(sql, number)

    def _reversal(self, sql: Connection, number: int, *, undo: bool) -> tuple[Objects, Objects]:
        """The objects that go, and those that come, if the step is undone or redone now."""
        edit = _load(sql, number)
        sides = (edit.after, edit.before) if undo else (edit.before, edit.after)
        start, end = ({item.id: item for item in side} for side in sides)
        present = rows.by_id(sql, start | end)
        moved = [key for key in start | end if present.get(key) != start.get(key)]
        worked_on = _worked_on(sql, moved, "edit != ?", number)
        shared = _worked_on(sql, moved, "author != ?", edit.author)
        if edit.follows:  # it is undone out of turn, so its own reader may have built on it too
            shared = set(moved)
        replaced = []
        for key in moved:
            if key in shared or (key in present and key in start and key in end):
                item = carried_over(present.get(key), start.get(key), end.get(key))
                if item is None:
                    end.pop(key, None)
                elif undo and key not in worked_on and item.origin is Origin.MODEL:
                    end[key] = replace(item, review=Review.UNREVIEWED)
                else:
                    end[key] = item
            elif key not in present:
                replaced.append(start[key])
        old, new = tuple(present.values()), tuple(end.values())
        # A run replaced these predictions meanwhile, so its versions give way instead.
        old += tuple(item for item in self._rivals(sql, replaced, end) if item.is_prediction)
        returning = [o for o in new if o.id not in present or o.geometry != present[o.id].geometry]
        rivals = self._rivals(sql, returning, {item.id for item in (*old, *new)})
        drawn = [item.id for item in rivals if item.origin is not Origin.MODEL]
        if _worked_on(sql, drawn, "author != ? AND edit > ?", edit.author, number):
            raise BuiltOnError
        if doubles := self._predicted_since(sql, edit.time, new, leaving=old):
            # They join the step, so that taking it the other way brings them back.
            _record(sql, number, "after" if undo else "before", doubles)
        return (*old, *doubles), new

    def _predicted_since(
        self, sql: Connection, time: str, returning: Objects, *, leaving: Objects
    ) -> list[SlideObject]:
        """Predictions that later runs put in the place of outlines which now return."""
        models = {
            name for (name,) in sql.execute("SELECT model FROM runs WHERE time >= ?", (time,))
        }
        outlines = [item for item in returning if models and not item.is_prediction]
        rivals = self._rivals(sql, outlines, {item.id for item in (*returning, *leaving)})
        return [item for item in rivals if item.is_prediction and item.model in models]

    def _rivals(
        self, sql: Connection, items: Sequence[SlideObject], known: Collection[str]
    ) -> list[SlideObject]:
        """The other objects that outline the same things."""
        vocabulary = self._database.vocabulary
        if not (items := [item for item in items if item.role is Role.STRUCTURE]):
            return []
        classes = vocabulary.family(*{vocabulary.kind(item.class_name) for item in items})
        nearby = rows.decode(rows.select(sql, rows.COLUMNS, region=extent(items), classes=classes))
        return displaced([item for item in nearby if item.id not in known], items, vocabulary)

    def _swap(self, sql: Connection, edit: int, old: Objects, new: Objects, *, undo: bool) -> None:
        note_gaps(sql, self._database.vocabulary, edit, old, new, undo=undo)
        rows.delete(sql, {item.id for item in (*old, *new)})
        rows.insert(sql, new)

    def _next_step(self, *, undo: bool) -> tuple[int, str] | None:
        which = "NOT undone ORDER BY number DESC" if undo else "undone ORDER BY number"
        with self._database.reading() as sql:
            return sql.execute(
                "SELECT number, description FROM edits WHERE (author = ? OR unclaimed) "
                f"AND NOT built_on AND follows IS NULL AND {which} LIMIT 1",
                (self.reader,),
            ).fetchone()


def _worked_on(sql: Connection, ids: Sequence[str], condition: str, *values: object) -> set[str]:
    """The objects that a standing step has changed, of the steps that meet the condition."""
    found = sql.execute(
        "SELECT id FROM changes JOIN edits ON edit = edits.number "
        f"WHERE id IN (SELECT value FROM json_each(?)) AND NOT undone AND {condition}",
        (json.dumps(ids), *values),
    )
    return {key for (key,) in found}


def _record(sql: Connection, edit: int, side: str, objects: Sequence[SlideObject]) -> None:
    sql.executemany(
        f"INSERT INTO changes (edit, side, x0, y0, x1, y1, {rows.COLUMNS}) "
        f"VALUES (?, ?, ?, ?, ?, ?, {rows.PLACEHOLDERS})",
        (
            (edit, side, *item.geometry.bounds, *row)
            for row, item in zip(rows.encode(objects), objects, strict=True)
        ),
    )


def _load(sql: Connection, number: int, object_id: str | None = None) -> Edit:
    description, author, time, source, undone, follows = sql.execute(
        "SELECT description, author, time, source, undone, follows FROM edits WHERE number = ?",
        (number,),
    ).fetchone()
    query = (
        f"SELECT {rows.COLUMNS} FROM changes WHERE edit = ? AND side = ? AND id = coalesce(?, id)"
    )
    before, after = (
        tuple(rows.decode(sql.execute(query, (number, side, object_id)).fetchall()))
        for side in ("before", "after")
    )
    return Edit(description, author, time, before, after, source, number, bool(undone), follows)
