"""Everything that a study knows about one slide."""

from __future__ import annotations

import getpass
import json
import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely import Geometry

from napari_renal.errors import UncalibratedError
from napari_renal.slides.geometry import PixelSize, Region
from napari_renal.slides.images import WHOLE_FILE
from napari_renal.study import rows
from napari_renal.study.audits import Audits
from napari_renal.study.checks import Checks
from napari_renal.study.coverage import Coverage
from napari_renal.study.database import Database
from napari_renal.study.findings import Findings
from napari_renal.study.hierarchy import lying_outside
from napari_renal.study.journal import Journal
from napari_renal.study.matches import MatchCache
from napari_renal.study.objects import Review, Role, SlideObject
from napari_renal.study.outlines import polygonal, union
from napari_renal.study.runs import Runs
from napari_renal.study.scores import Scores
from napari_renal.study.transfers import Transfers
from napari_renal.study.vocabulary import STANDARD, Vocabulary


def default_reader() -> str:
    """NAPARI_RENAL_READER, or else the login name."""
    try:
        return os.environ.get("NAPARI_RENAL_READER", "").strip() or getpass.getuser()
    except (KeyError, OSError):  # containers often run under an id that has no name
        return "unknown"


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
    biopsy: str | None = None  # a code that tells one of the patient's biopsies from another
    biopsy_date: str | None = None  # as 2024-01-31
    stain: str | None = None
    species: str | None = None  # None until it is given or a model has run
    site: str | None = None
    channel: str | None = None  # the name of the fluorescence channel that models read
    channel_index: int | None = None
    modality_override: str | None = None
    image: int = WHOLE_FILE  # its number, in a file that holds several
    series: int | None = None  # QuPath's number for that image


@dataclass(frozen=True, slots=True)
class Outlines:
    """Objects as columns, for drawing thousands at once."""

    numbers: list[int]  # positive, and never reused within a slide
    geometries: np.ndarray
    class_names: list[str | None]
    lesions: list[str | None]
    reviews: list[str]
    ids: list[str]
    findings: list[Findings]


class SlideStore:
    """Read objects here, change them through `journal`, and store predictions through `runs`."""

    def __init__(
        self,
        path: Path,
        *,
        create: bool = False,
        vocabulary: Callable[[], Vocabulary] = lambda: STANDARD,
        reader: str | None = None,
    ) -> None:
        self.path = path
        self._database = Database(path, create=create, vocabulary=vocabulary)
        self.journal = Journal(self._database, reader or default_reader())
        self.runs = Runs(self._database, self.journal)
        self.coverage = Coverage(self._database, self.runs)
        self.audits = Audits(self._database, self.journal)
        self.scores = Scores(self._database, self.journal)
        self.transfers = Transfers(self._database)
        self.checks = Checks(self._database)
        self.matches = MatchCache(self._database)

    def __enter__(self) -> SlideStore:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    def transaction(self) -> AbstractContextManager[object]:
        """Makes the changes within it whole or not at all."""
        return self._database.writing()

    @property
    def vocabulary(self) -> Vocabulary:
        return self._database.vocabulary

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
        """The objects whose bounding box meets `region`. A class takes in its kinds."""
        if classes is not None:
            classes = self.vocabulary.family(*([classes] if isinstance(classes, str) else classes))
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
                f"SELECT {rows.COLUMNS} FROM objects WHERE role = ? AND review = ? "
                "AND class_name IN (SELECT value FROM json_each(?)) "
                f"ORDER BY {certainty if least_certain else 'number'} LIMIT ?"
            )
            # Any number may be passed over. Otherwise a limit spares the sorting of them all.
            most = limit if outside.is_empty else -1
            family = json.dumps(self.vocabulary.family(class_name))
            values = Role.STRUCTURE.value, Review.UNREVIEWED.value, family, most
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

    def texts(self) -> list[tuple[str, str | None]]:
        """The words on the objects and scores, each once, after what kind of word it is."""
        columns = {"class": "class_name", "model": "model", "name": "name", "comment": "comment"}
        source = f"objects WHERE role != '{Role.TIE}'"
        queries = [f"SELECT '{kind}', {column} FROM {source}" for kind, column in columns.items()]
        queries += [
            "SELECT 'finding', name FROM findings",
            "SELECT iif(voice IN ('model', 'learned'), 'model', 'reader'), author FROM findings",
            "SELECT 'reader', reader FROM scores",
            "SELECT 'diagnosis', value FROM scores WHERE item = 'diagnosis'",
        ]
        with self._database.reading() as sql:
            return sql.execute(" UNION ".join(queries)).fetchall()

    def outlines(
        self,
        region: Region,
        *,
        classes: rows.Classes | None = None,
        min_size_px: float = 0,
        limit: int | None = None,
    ) -> Outlines:
        """Unlike `objects`, this takes the classes exactly, as each is shown or hidden itself."""
        with self._database.reading() as sql:
            found = rows.select(
                sql,
                "number, geometry, class_name, lesion, review, id, findings",
                region=region,
                classes=classes,
                min_size_px=min_size_px,
                limit=limit,
            )
        numbers, blobs, names, lesions, reviews, ids = ([r[i] for r in found] for i in range(6))
        findings = [rows.decode_findings(row[6]) for row in found]
        return Outlines(numbers, shapely.from_wkb(blobs), names, lesions, reviews, ids, findings)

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

    def ties(self) -> list[SlideObject]:
        with self._database.reading() as sql:
            return rows.decode(rows.select(sql, rows.COLUMNS, role=Role.TIE))

    def scribbles(self, region: Region | None = None) -> list[SlideObject]:
        with self._database.reading() as sql:
            return rows.decode(rows.select(sql, rows.COLUMNS, region=region, role=Role.SCRIBBLE))

    def assessed(self, class_name: str) -> Geometry:
        """Where a person vouches for the class, or a model's search for it is current."""
        areas = [s.area for s in self.coverage.current() if s.class_name == class_name]
        return union([*areas, *(region.geometry for region in self.reviewed_regions(class_name))])

    def outdated(self, class_name: str) -> Geometry:
        """Where the class waits for its model to run again, and is in no figure until then."""
        areas = union(s.outdated for s in self.coverage.current() if s.class_name == class_name)
        return areas if areas.is_empty else polygonal(areas.difference(self.assessed(class_name)))

    def note(self, key: str, default: Any = None) -> Any:
        """A JSON value kept with the slide, such as the viewer's place."""
        with self._database.reading() as sql:
            row = sql.execute("SELECT value FROM notes WHERE key = ?", (key,)).fetchone()
        return default if row is None else json.loads(row[0])

    def set_note(self, key: str, value: Any) -> None:
        with self._database.writing(revise=False) as sql:
            sql.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (key, json.dumps(value)))
