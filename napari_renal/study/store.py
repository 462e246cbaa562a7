"""Everything that a study knows about one slide."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely import Geometry

from napari_renal.errors import UncalibratedError
from napari_renal.slides.geometry import PixelSize, Region
from napari_renal.study import rows
from napari_renal.study.classes import TUFT
from napari_renal.study.coverage import GLOMERULI_NOTE, tissue_added
from napari_renal.study.database import Database
from napari_renal.study.hierarchy import lying_outside
from napari_renal.study.journal import Journal
from napari_renal.study.objects import Review, Role, SlideObject
from napari_renal.study.runs import Runs


@dataclass(frozen=True, slots=True)
class SlideRecord:
    """Enough to measure and export without the slide file, and to find that file again."""

    name: str
    path: str
    relative_path: str | None  # from the study, for when both move together
    fingerprint: str
    width: int
    height: int
    modality: str
    bounds: Region | None
    file_pixel_size: PixelSize | None
    pixel_size_override: PixelSize | None = None
    patient: str | None = None


@dataclass(frozen=True, slots=True)
class Outlines:
    """Objects as columns, for drawing thousands at once."""

    numbers: list[int]  # positive, and never reused within a slide
    geometries: np.ndarray
    class_names: list[str | None]
    lesions: list[str | None]
    reviews: list[str]
    ids: list[str]


class SlideStore:
    """Read objects here, change them through `journal`, and store predictions through `runs`."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path
        self._database = Database(path, create=create)
        self.journal = Journal(self._database)
        self.runs = Runs(self._database, self.journal)

    def __enter__(self) -> SlideStore:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    @property
    def record(self) -> SlideRecord:
        fields = self.note("slide") | {"name": self.name}
        for key, kind in (
            ("bounds", Region),
            ("file_pixel_size", PixelSize),
            ("pixel_size_override", PixelSize),
        ):
            fields[key] = fields[key] and kind(**fields[key])
        return SlideRecord(**fields)

    def update_record(self, **changes: Any) -> None:
        with self._database.writing():
            fields = self.note("slide", {})
            fields |= {
                key: asdict(value) if isinstance(value, Region | PixelSize) else value
                for key, value in changes.items()
            }
            self.set_note("slide", fields)

    @property
    def name(self) -> str:
        """The file's, which a person or a file system may have changed."""
        return self.path.stem

    @property
    def region(self) -> Region:
        record = self.record
        return Region(0, 0, record.width, record.height)

    @property
    def pixel_size(self) -> PixelSize | None:
        record = self.record
        return record.pixel_size_override or record.file_pixel_size

    def require_pixel_size(self) -> PixelSize:
        if (pixel_size := self.pixel_size) is None:
            raise UncalibratedError.for_slide(self.name)
        return pixel_size

    @property
    def revision(self) -> int:
        """Grows with every change, from any window or process."""
        with self._database.reading() as sql:
            return sql.execute("SELECT number FROM revision").fetchone()[0]

    def objects(
        self,
        region: Region | None = None,
        *,
        classes: rows.Classes | None = None,
        limit: int | None = None,
    ) -> list[SlideObject]:
        """The objects whose bounding box meets `region`."""
        with self._database.reading() as sql:
            found = rows.select(sql, rows.COLUMNS, region=region, classes=classes, limit=limit)
        return rows.decode(found)

    def unreviewed(
        self, class_name: str, *, limit: int, outside: Geometry, least_certain: bool = False
    ) -> list[SlideObject]:
        """Up to `limit` objects that lie outside an area and that no person has looked at."""
        certainty = "min(coalesce(confidence, 1), coalesce(lesion_confidence, 1))"
        found: list[SlideObject] = []
        with self._database.reading() as sql:
            query = (
                f"SELECT {rows.COLUMNS} FROM objects WHERE role = ? AND class_name = ? "
                f"AND review = ? ORDER BY {certainty if least_certain else 'number'} LIMIT ?"
            )
            # Any number may be passed over. Otherwise a limit spares the sorting of them all.
            most = limit if outside.is_empty else -1
            values = Role.STRUCTURE.value, class_name, Review.UNREVIEWED.value, most
            with closing(sql.execute(query, values)) as cursor:
                while len(found) < limit and (batch := cursor.fetchmany(limit)):
                    found += lying_outside(rows.decode(batch), outside)
        return found[:limit]

    def vouched_objects(self) -> list[SlideObject]:
        """The objects that a person drew, edited or accepted, or that came in as reviewed."""
        with self._database.reading() as sql:
            found = sql.execute(
                f"SELECT {rows.COLUMNS} FROM objects WHERE role = ? AND review != ?",
                (Role.STRUCTURE.value, Review.UNREVIEWED.value),
            ).fetchall()
        return rows.decode(found)

    def class_names(self) -> list[str | None]:
        """The classes that have objects. Unlike `counts`, quick at any number of objects."""
        first = (
            "SELECT class_name FROM objects WHERE role = ? AND class_name > ? ORDER BY 1 LIMIT 1"
        )
        with self._database.reading() as sql:
            names = [name for (name,) in rows.select(sql, "class_name", classes=[None], limit=1)]
            name = ""
            while row := sql.execute(first, (Role.STRUCTURE.value, name)).fetchone():
                names.append(name := row[0])
        return names

    def outlines(
        self,
        region: Region,
        *,
        classes: rows.Classes | None = None,
        min_size_px: float = 0,
        limit: int | None = None,
    ) -> Outlines:
        with self._database.reading() as sql:
            found = rows.select(
                sql,
                "number, geometry, class_name, lesion, review, id",
                region=region,
                classes=classes,
                min_size_px=min_size_px,
                limit=limit,
            )
        numbers, blobs, names, lesions, reviews, ids = ([r[i] for r in found] for i in range(6))
        return Outlines(numbers, shapely.from_wkb(blobs), names, lesions, reviews, ids)

    def get(self, ids: Iterable[str]) -> dict[str, SlideObject]:
        """The objects that still exist among `ids`."""
        with self._database.reading() as sql:
            return rows.by_id(sql, ids)

    def counts(self) -> dict[tuple[str | None, Review], int]:
        """The number of objects for each class and review state."""
        with self._database.reading() as sql:
            found = sql.execute(
                "SELECT class_name, review, count(*) FROM objects WHERE role = ? GROUP BY 1, 2",
                (Role.STRUCTURE.value,),
            )
            return {(name, Review(review)): count for name, review, count in found}

    def reviewed_regions(self, class_name: str | None = None) -> list[SlideObject]:
        """Regions marked reviewed, for one class or for any."""
        classes = None if class_name is None else [class_name]
        with self._database.reading() as sql:
            found = rows.select(sql, rows.COLUMNS, classes=classes, role=Role.REVIEWED_REGION)
        return rows.decode(found)

    def assessed(self, class_name: str) -> Geometry:
        """Where a model or a person has looked for the class. Empty if nobody has.

        A run does not count for tissue that was outlined only after it, nor where it gave way to
        outlines that were then undone.
        """
        with self._database.reading() as sql:
            added = tissue_added(sql)
        areas = [
            self.runs.coverage(run)
            .difference(added.get(run.number, shapely.Polygon()))
            .difference(self.runs.freed(run, [class_name]))
            for run in self.runs.all()
            if class_name in run.classes
        ]
        areas += [region.geometry for region in self.reviewed_regions(class_name)]
        return shapely.union_all([shapely.Polygon(), *areas])

    def searched_for_tufts(self) -> Geometry:
        """Where a glomerulus without a tuft truly has none: it was there when someone looked."""
        areas = [region.geometry for region in self.reviewed_regions(TUFT)]
        for run in self.runs.all():
            if TUFT in run.classes:
                seen = self.note(f"{GLOMERULI_NOTE}{run.number}", [run.region.bounds])
                areas += [run.region.intersection(shapely.box(*bounds)) for bounds in seen]
        return shapely.union_all([shapely.Polygon(), *areas])

    def note(self, key: str, default: Any = None) -> Any:
        """A JSON value kept with the slide, such as the viewer's place."""
        with self._database.reading() as sql:
            row = sql.execute("SELECT value FROM notes WHERE key = ?", (key,)).fetchone()
        return default if row is None else json.loads(row[0])

    def set_note(self, key: str, value: Any) -> None:
        with self._database.writing(revise=False) as sql:
            sql.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (key, json.dumps(value)))
