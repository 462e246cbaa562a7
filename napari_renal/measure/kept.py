"""Keeping a slide's measurements in the study, until something that they rest on changes."""

from __future__ import annotations

import hashlib
import io
import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_renal import __version__
from napari_renal.errors import RenalError
from napari_renal.files import atomic_file
from napari_renal.measure.columns import Column
from napari_renal.measure.cortex import SETTING, cortex_method
from napari_renal.measure.figures import FORMULAS, Figure, formula_name
from napari_renal.measure.scores.sheets import study_sheets
from napari_renal.measure.slide import measure_slide
from napari_renal.study import SlideStore, Study
from napari_renal.study.biopsies import biopsy_of

FOLDER = ".figures"


@dataclass(frozen=True)
class Kept:
    """What the tables need of a `SlideMeasurements`."""

    provenance: dict[str, Any]
    runs: list[dict[str, Any]]
    figures: dict[str, Figure]
    objects: pd.DataFrame


def kept_measurements(study: Study, store: SlideStore) -> Kept:
    """Measure the slide, unless that was done and nothing has changed since."""
    inputs, files = _inputs(study, store)
    path = study.folder / FOLDER / _digest(store.record.fingerprint)[:16]
    with suppress(OSError, ValueError, EOFError):  # there is none, or it is damaged
        if kept := _read(path, _key(inputs, files)):
            return kept
    measured = measure_slide(study, store)
    kept = Kept(measured.provenance, measured.runs, measured.figures, measured.objects)
    with suppress(RenalError, OSError):  # a read-only study is measured each time
        _write(path, _key(inputs, files), kept)  # anew, as matching sections writes to the stores
    return kept


def _inputs(study: Study, store: SlideStore) -> tuple[list[object], list[Path]]:
    """With the stores that they come from: a glomerulus may be linked across a biopsy's slides."""
    states, files = [_state(store)], [store.path]
    biopsy = biopsy_of(study, store.name)
    for name in (name for name in biopsy.slides if name != store.name):
        with suppress(RenalError), study.store(name) as other:
            states.append(_state(other))
            files.append(other.path)
    settings = [study.species, study.setting(SETTING), cortex_method(study)]
    sheets = [sheet.model_dump_json() for sheet in study_sheets(study).values()]
    return [_program(), biopsy, states, settings, sheets, dict(study.vocabulary)], files


def _state(store: SlideStore) -> object:
    """Sections are matched better where the slide's file is at hand."""
    return store.revision, store.record, os.access(store.record.path, os.R_OK)


def _key(inputs: list[object], files: list[Path]) -> str:
    """A store that was restored from a backup counts through the same revisions again."""
    return _digest([inputs, [file.stat().st_mtime_ns for file in files]])


@cache
def _program() -> object:
    """An install from git keeps its version when its code changes."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return __version__, _digest([file.stat().st_mtime_ns for file in files])


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode(errors="backslashreplace")).hexdigest()


def _write(path: Path, key: str, kept: Kept) -> None:
    """NumPy arrays end to end: the key, a description in JSON, the objects, the figures' data."""
    arrays: dict[int, np.ndarray] = {}

    def plain(value: object) -> object:
        if isinstance(value, np.ndarray):
            arrays[id(value)] = value
            return {"array": id(value)}
        return asdict(value) if isinstance(value, Column) else formula_name(value)  # type: ignore[arg-type]

    figures = [
        {n: getattr(f, n) for n in Figure.__dataclass_fields__} for f in kept.figures.values()
    ]
    described = json.dumps([kept.provenance, kept.runs, figures], default=plain)
    texts = key.encode(), json.dumps([*arrays]).encode(), described.encode()
    with atomic_file(path) as scratch, scratch.open("wb") as file:
        for content in (*texts, kept.objects.to_parquet()):
            np.save(file, np.frombuffer(content, np.uint8))
        for array in arrays.values():
            np.save(file, array, allow_pickle=False)


def _read(path: Path, key: str) -> Kept | None:
    with path.open("rb") as file:
        if np.load(file).tobytes() != key.encode():
            return None
        names, described, objects = (np.load(file).tobytes() for _ in range(3))
        arrays = {name: np.load(file) for name in json.loads(names)}
    provenance, runs, stored = json.loads(
        described, object_hook=lambda d: arrays.get(d.get("array"), d)
    )
    figures = [
        Figure(**f | {"column": Column(**f["column"]), "formula": FORMULAS[f["formula"]]})
        for f in stored
    ]
    named = {figure.column.name: figure for figure in figures}
    return Kept(provenance, runs, named, pd.read_parquet(io.BytesIO(objects)))
