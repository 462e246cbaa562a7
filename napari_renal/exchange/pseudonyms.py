"""Stand-in names for slides and patients. They are random, so only the study's key undoes them."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from napari_renal.exchange.csv_writing import write_csv
from napari_renal.measure.patients import slide_patients
from napari_renal.study import Study

SETTING = "pseudonyms"
KEY_FILE = "pseudonyms.csv"


@dataclass(frozen=True, slots=True)
class Pseudonyms:
    slides: dict[str, str]
    patients: dict[str, str]

    def labels(self, slide: str, patient: str | None) -> dict[str, str | None]:
        return {"slide": self.slides[slide], "patient": patient and self.patients[patient]}


def key_path(study: Study) -> Path:
    return study.folder / KEY_FILE


def assign_pseudonyms(study: Study) -> Pseudonyms:
    """Name whatever has no pseudonym yet. The study keeps them, so that exports can be joined."""
    patients = slide_patients(study)
    known = study.setting(SETTING, {})
    names = {
        "slides": _extended(known.get("slides", {}), patients, "slide"),
        "patients": _extended(
            known.get("patients", {}), filter(None, patients.values()), "patient"
        ),
    }
    if names != known:
        study.set_setting(SETTING, names)
    if names != known or not key_path(study).exists():
        rows = [(kind[:-1], *pair) for kind, pairs in names.items() for pair in pairs.items()]
        write_csv(key_path(study), pd.DataFrame(rows, columns=["kind", "name", "pseudonym"]))
    return Pseudonyms(**names)


def _extended(known: dict[str, str], names: Iterable[str], kind: str) -> dict[str, str]:
    return {name: f"{kind}-{secrets.token_hex(5)}" for name in names} | known
