"""What each export held, so that an import can tell which side changed an object.

Each exported annotation carries a stamp with its version, which needs no writing to the study.
The list of all that an export held, which deletions and nuclei need, is a note of the slide.
"""

from __future__ import annotations

import hashlib
import json
import re
import secrets
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from napari_renal.errors import StudyError
from napari_renal.exchange.frame import Offset, outline_digests, to_qupath
from napari_renal.exchange.names import name_key
from napari_renal.files import free_name
from napari_renal.study import Review, SlideObject, SlideStore

STAMP_KEY = "napari-renal"
_STAMP = re.compile(r"([0-9a-f]{16})-([0-9a-f]{12})-([0-9a-f]{8})-(cropped|whole)")
_EXPORTS = "exports"
_SOURCES = "import sources"


class Version(NamedTuple):
    """Digests of what a person can change in QuPath."""

    outline: str
    labels: str


@dataclass(frozen=True, slots=True)
class Stamp:
    export: str
    version: Version
    cropped: bool

    def __str__(self) -> str:
        return "-".join((self.export, *self.version, "cropped" if self.cropped else "whole"))

    @classmethod
    def parse(cls, text: object) -> Stamp | None:
        found = _STAMP.fullmatch(text) if isinstance(text, str) else None
        return cls(found[1], Version(found[2], found[3]), found[4] == "cropped") if found else None


class Held(NamedTuple):
    """One object as it left."""

    class_name: str | None
    version: Version
    reviewed: bool


def versions(objects: Sequence[SlideObject], origin: Offset) -> list[Version]:
    outlines = outline_digests(to_qupath([item.geometry for item in objects], origin))
    return [Version(o, labels_digest(item)) for o, item in zip(outlines, objects, strict=True)]


def labels_digest(item: SlideObject) -> str:
    return _labels_digest(item.label, item.name or "")


def record_export(store: SlideStore, objects: Sequence[SlideObject], held: list[Version]) -> str:
    """Note what an export holds, and return its token."""
    by_class: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for item, version in zip(objects, held, strict=True):
        reviewed = item.review is not Review.UNREVIEWED
        by_class[item.class_name or ""][item.id] = (
            f"{version.outline} {version.labels} {reviewed:d}"
        )
    # One note a class, named by content: the unchanged nuclei of many exports are kept once.
    keys = {name: _digest(json.dumps(part, sort_keys=True), 16) for name, part in by_class.items()}
    token = _token(_digest(json.dumps(keys, sort_keys=True), 10), store)
    exports = store.note(_EXPORTS, [])
    with suppress(StudyError):  # a read-only study still exports; the import explains the cost
        if store.note(f"export {token}") is None:
            for name, key in keys.items():
                store.set_note(f"exported objects {key}", by_class[name])
            store.set_note(f"export {token}", keys)
        if token not in exports:
            store.set_note(_EXPORTS, [*exports, token])
    return token


def held_by(store: SlideStore, token: str) -> dict[str, Held] | None:
    """The objects of an export by id, or None if this study has no note of it."""
    keys = store.note(f"export {token}")
    if keys is None:
        return None
    held = {}
    for name, key in keys.items():
        for object_id, text in store.note(f"exported objects {key}").items():
            outline, labels, reviewed = text.split()
            held[object_id] = Held(name or None, Version(outline, labels), reviewed == "1")
    return held


def recorded_exports(store: SlideStore) -> list[str]:
    """Tokens, oldest first."""
    return store.note(_EXPORTS, [])


def slide_token(store: SlideStore) -> str:
    """A mark by which `is_of_slide` knows the slide, and which tells nothing about it."""
    return _token(secrets.token_hex(5), store)


def is_of_slide(token: str, store: SlideStore) -> bool:
    return token == _token(token[:10], store)


@dataclass(frozen=True, slots=True)
class Source:
    """A file that is imported, perhaps round after round."""

    name: str  # "a.geojson", and "a.geojson (2)" for a namesake in another folder
    place: str

    @classmethod
    def of(cls, store: SlideStore, path: Path, name: str) -> Source:
        known = store.note(_SOURCES, {})
        path = path.resolve()
        place = _digest(ascii(str(path.parent if path.suffix == ".qpproj" else path)), 16)
        return cls(known.get(place) or free_name(name, lambda n: n in known.values()), place)

    def record(self, store: SlideStore, token: str | None, added_ids: Iterable[str]) -> None:
        store.set_note(_SOURCES, store.note(_SOURCES, {}) | {self.place: self.name})
        if token:
            ids = sorted({*arrivals(store, token, self.name), *added_ids})
            store.set_note(f"arrivals {token} {self.name}", ids)


def arrivals(store: SlideStore, token: str, source_name: str) -> list[str]:
    """Ids of the objects that earlier imports of a source added to an export."""
    return store.note(f"arrivals {token} {source_name}", [])


def _token(content: str, store: SlideStore) -> str:
    # Salted, so that two exports do not show that they are of one slide.
    return content + _digest(content + store.record.fingerprint, 6)


@lru_cache(maxsize=1024)
def _labels_digest(label: str, name: str) -> str:
    return _digest(f"{name_key(label)}\n{name}", 8)


def _digest(text: str, length: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]
