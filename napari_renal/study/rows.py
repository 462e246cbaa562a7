"""Objects as table rows, with their spatial index."""

import json
import math
import zlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import astuple
from functools import lru_cache
from itertools import chain, islice
from sqlite3 import Connection
from typing import Any

import numpy as np
import shapely

from napari_renal.slides.geometry import Region
from napari_renal.study.findings import Finding, Findings, Verdict, Voice
from napari_renal.study.objects import Origin, Review, Role, SlideObject

COLUMNS = (
    "geometry, class_name, lesion, origin, review, model, confidence, lesion_confidence, "
    "name, excluded, role, id, findings, comment"
)
PLACEHOLDERS = ", ".join("?" * len(COLUMNS.split(",")))
# Wider than any slide, so that the R*Tree sorts by class and size before it sorts by place.
_TIER = 2.0**20
_ROWS_PER_STATEMENT = 64, 8, 1
_ORIGINS = {member.value: member for member in Origin}
_REVIEWS = {member.value: member for member in Review}
_ROLES = {member.value: member for member in Role}
_TEXT = {member: member.value for kind in (Origin, Review, Role) for member in kind}

Classes = Collection[str | None]


def encode(objects: Sequence[SlideObject]) -> list[tuple[Any, ...]]:
    """The lesion is stored too, for drawing and sorting without reading the findings."""
    blobs = shapely.to_wkb([item.geometry for item in objects])
    return [
        (
            blob, o.class_name, o.lesion if o.findings else None, _TEXT[o.origin], _TEXT[o.review],
            o.model, o.confidence, o.lesion_confidence if o.findings else None, o.name,
            int(o.excluded), _TEXT[o.role], o.id, encode_findings(o.findings), o.comment,
        )
        for blob, o in zip(blobs, objects, strict=True)
    ]  # fmt: skip


def decode(rows: Sequence[Sequence[Any]]) -> list[SlideObject]:
    geometries = shapely.from_wkb([row[0] for row in rows])
    return [
        SlideObject(
            geometry, r[1], ..., _ORIGINS[r[3]], _REVIEWS[r[4]], r[5], r[6], None, r[8],
            bool(r[9]), _ROLES[r[10]], r[11], decode_findings(r[12]), r[13],
        )
        for geometry, r in zip(geometries, rows, strict=True)
    ]  # fmt: skip


def encode_findings(findings: Findings) -> str | None:
    return json.dumps([astuple(finding) for finding in findings]) if findings else None


@lru_cache(maxsize=4096)
def decode_findings(text: str | None) -> Findings:
    return tuple(
        Finding(name, Verdict(verdict), Voice(voice), author, confidence)
        for name, verdict, voice, author, confidence in json.loads(text or "[]")
    )


def insert(sql: Connection, objects: Sequence[SlideObject]) -> None:
    if not objects:
        return
    (last,) = sql.execute(
        "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'objects'"
    ).fetchone()
    _append(sql, f"objects (number, {COLUMNS})", encode(objects), last + 1)
    x0, y0, x1, y1 = shapely.bounds([item.geometry for item in objects]).T
    size = np.floor(np.log2(np.maximum(np.maximum(x1 - x0, y1 - y0), 1))) * _TIER
    kind = np.array([_class_tier(item.class_name) for item in objects])
    extents = np.column_stack([x0, x1, y0, y1, size, size + 1024, kind, kind + 1024]).tolist()
    _append(sql, "extents", extents, last + 1)


def _append(sql: Connection, table: str, rows: Sequence[Sequence[Any]], number: int) -> None:
    """Many rows to a statement: other threads can work during one, but must take turns between."""
    columns = [tuple(range(number, number + len(rows))), *zip(*rows, strict=True)]
    is_empty = [column.count(None) == len(rows) for column in columns]
    marks = f"({', '.join('NULL' if empty else '?' for empty in is_empty)})"  # None binds slowly
    given = [column for column, empty in zip(columns, is_empty, strict=True) if not empty]
    values, left = chain.from_iterable(zip(*given, strict=True)), len(rows)
    for size in _ROWS_PER_STATEMENT:
        statement = f"INSERT INTO {table} VALUES {', '.join([marks] * size)}"
        for _ in range(left // size):
            sql.execute(statement, list(islice(values, size * len(given))))
        left %= size


def delete(sql: Connection, ids: Iterable[str]) -> None:
    keys = [(object_id,) for object_id in ids]
    sql.executemany(
        "DELETE FROM extents WHERE number = (SELECT number FROM objects WHERE id = ?)", keys
    )
    sql.executemany("DELETE FROM objects WHERE id = ?", keys)


def by_id(sql: Connection, ids: Iterable[str]) -> dict[str, SlideObject]:
    found = sql.execute(
        f"SELECT {COLUMNS} FROM objects WHERE id IN (SELECT value FROM json_each(?))",
        (json.dumps(list(ids)),),
    ).fetchall()
    return {item.id: item for item in decode(found)}


def select(
    sql: Connection,
    columns: str,
    *,
    region: Region | None = None,
    classes: Classes | None = None,
    role: Role = Role.STRUCTURE,
    min_size_px: float = 0,
    limit: int | None = None,
) -> list[Any]:
    """Rows whose bounding box meets `region`. Sizes are compared to within a factor of two."""
    source, terms, values = "objects", ["role = ?"], list[Any]([role.value])
    spatial = region is not None or min_size_px > 1
    if spatial:
        # Scribbles and the like are few, and a search by place would pass over every nucleus.
        tables = ("extents", "objects") if role is Role.STRUCTURE else ("objects", "extents")
        source = f"{' CROSS JOIN '.join(tables)} USING (number)"
        terms.append("size1 >= ?")
        values.append(math.floor(math.log2(max(min_size_px, 1))) * _TIER)
    if region is not None:
        terms.append("x1 >= ? AND y1 >= ? AND x0 <= ? AND y0 <= ?")
        values += map(float, region.bounds)
    query = f"SELECT {columns} FROM {source} WHERE {' AND '.join(terms)}"
    filters: list[tuple[str, list[Any]]] = [("", [])] if classes is None else []
    for name in [classes] if isinstance(classes, str) else dict.fromkeys(classes or ()):
        if spatial:
            tier = _class_tier(name)
            filters.append(
                (" AND class1 >= ? AND class0 <= ? AND class_name IS ?", [tier, tier, name])
            )
        else:
            filters.append((" AND class_name IS ?", [name]))
    found: list[Any] = []
    for clause, extra in filters:
        room = -1 if limit is None else limit - len(found)
        found += sql.execute(f"{query}{clause} LIMIT ?", [*values, *extra, room])
    return found


@lru_cache(maxsize=256)
def _class_tier(class_name: str | None) -> float:
    return zlib.crc32((class_name or "").encode()) % 251 * _TIER
