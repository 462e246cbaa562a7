"""A study's own versions of a model: their lineage, which is in use, and sharing one."""

from __future__ import annotations

import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict, ValidationError

from napari_renal.errors import ModelError, RenalError
from napari_renal.learn.evaluate.comparison import Row
from napari_renal.learn.evaluate.gate import Ruling, Standing
from napari_renal.models import Model, available_models
from napari_renal.models.documents import write_document
from napari_renal.models.lookup import ADOPTED, suited_to
from napari_renal.models.model import CARD, write_card
from napari_renal.study import Study

RECORD = "version.json"
PICTURES = "old-and-new.png"
DIFFERENCES = "differences.json"  # until a person has chosen
_QUICK_KEPT = 3
PLAN = "checkpoints/plan"  # in an unfinished folder: which training its checkpoints belong to
ORIGINAL = 0  # the number of the shipped model, or of whichever the first version came from


class Outcome(BaseModel):
    """How one training went. It names no slide."""

    model_config = ConfigDict(frozen=True)

    time: str
    parent: int | None = None  # the version that it was tuned from; None for another folder
    rival: int = ORIGINAL  # the version that it was compared with
    training_slides: int
    validation_slides: int
    rows: tuple[Row, ...]
    objection: str | None  # why it was not adopted
    notes: tuple[str, ...] = ()
    is_unsure: bool = False  # the objection is only that there is too little to tell
    reason: str = ""  # for adopting it
    changes: tuple[int, int] = (0, 0)  # the errors that it mends, and those that it makes
    is_quick: bool = False  # an adapter on its parent's network

    @property
    def standing(self) -> Standing:
        if self.objection is None:
            return Standing.BETTER
        return Standing.UNSURE if self.is_unsure else Standing.WORSE

    @property
    def summary(self) -> str:
        if self.objection:
            return f"{self.standing.capitalize()}. Not adopted. {self.objection}"
        return f"Better. {self.reason}" if self.reason else "No worse on the slides set aside."

    def ruled(self, ruling: Ruling) -> Outcome:
        is_better = ruling.standing is Standing.BETTER
        changes = {
            "objection": None if is_better else ruling.reason,
            "is_unsure": ruling.standing is Standing.UNSURE,
            "reason": ruling.reason if is_better else "",
            "changes": tuple(ruling.changes),
        }
        return self.model_copy(update=changes)


@dataclass(frozen=True, slots=True)
class Version:
    number: int
    folder: Path
    outcome: Outcome

    @property
    def awaits_choice(self) -> bool:
        return self.outcome.is_unsure and (self.folder / DIFFERENCES).exists()

    def summary(self, in_use: int) -> str:
        if self.number == in_use and self.outcome.is_unsure:
            return f"In use, untested. {self.outcome.objection}"
        return self.outcome.summary


def versions_folder(study: Study, name: str) -> Path:
    return study.folder / "models" / name


def tuned_models(study: Study) -> list[str]:
    return sorted({path.parents[1].name for path in study.folder.glob(f"models/*/*/{RECORD}")})


def versions(study: Study, name: str) -> list[Version]:
    """Every finished training, adopted or not, oldest first."""
    folders = [path.parent for path in versions_folder(study, name).glob(f"*/{RECORD}")]
    found = (Version(int(f.name), f, read_outcome(f)) for f in folders if f.name.isdecimal())
    return sorted(found, key=lambda version: version.number)


def read_outcome(folder: Path) -> Outcome:
    try:
        return Outcome.model_validate_json((folder / RECORD).read_bytes())
    except (OSError, ValidationError) as error:
        raise ModelError(
            f"{folder / RECORD} is damaged. Restore it, or remove its folder."
        ) from error


def number_in_use(study: Study, name: str) -> int:
    path = study.setting(ADOPTED, {}).get(name)
    return int(Path(path).name) if path else ORIGINAL


def model_in_use(study: Study, model: Model, species: str) -> Model:
    """What the model's name means for slides of that species."""
    named = next((m for m in available_models(study) if m.name == model.name), model)
    return suited_to(species, named, study)


def use_version(study: Study, name: str, number: int) -> None:
    """Make the model's name mean that version in this study. Stored objects do not change."""
    chosen = {}
    if number != ORIGINAL:
        version = find_version(study, name, number)
        if version.outcome.standing is Standing.WORSE:
            raise ModelError(
                f"Version {number} of {name} is worse, so it cannot be adopted. "
                f"{version.outcome.objection} To try it all the same, give its folder as a model."
            )
        chosen[name] = version.folder.relative_to(study.folder).as_posix()
    study.change_setting(
        ADOPTED, lambda known: {k: v for k, v in (known or {}).items() if k != name} | chosen
    )


@contextmanager
def next_version(study: Study, name: str, work: str) -> Iterator[Path]:
    """The folder in which to make it, while no other process does."""
    home = versions_folder(study, name)
    try:
        home.mkdir(parents=True, exist_ok=True)
        lock = FileLock(home / ".lock", thread_local=False).acquire(timeout=0)
    except Timeout as error:
        raise ModelError("This model is already being trained. Wait for it, or stop it.") from error
    except OSError as error:
        raise ModelError(
            f"Cannot write to {home}: {error.strerror or error}. Copy the study to a folder that "
            "you can write to."
        ) from error
    with lock:
        yield home / work


def keep(study: Study, name: str, work: Path, outcome: Outcome) -> Version:
    """Give the finished work its number, and use it unless there is an objection."""
    taken = [int(path.name) for path in work.parent.iterdir() if path.name.isdecimal()]
    number = max(taken, default=ORIGINAL) + 1
    finish(work, outcome, f"version {number}")
    folder = work.rename(work.parent / str(number))
    if outcome.objection is None:
        use_version(study, name, number)
    known = versions(study, name)
    # Each quick version is learnt afresh from all the work, so the older ones add nothing.
    older = [version for version in known if version.outcome.is_quick][:-_QUICK_KEPT]
    needed = {number_in_use(study, name), *(v.outcome.rival for v in known if v not in older)}
    for version in older:
        if version.number not in needed:
            shutil.rmtree(version.folder, ignore_errors=True)
    return Version(number, folder, outcome)


def finish(folder: Path, outcome: Outcome, mark: str) -> None:
    card = Model.from_folder(folder).card
    title = re.sub(r" \((tuned|version \d+)\)$", "", card.title)
    write_card(folder, card.changed(title=f"{title[:180]} ({mark})"))
    write_document(folder / RECORD, outcome)
    shutil.rmtree((folder / PLAN).parent, ignore_errors=True)


def settle(study: Study, version: Version, ruling: Ruling) -> Version:
    """Record a person's choice between the version and its rival, which alone it can replace."""
    outcome = version.outcome.ruled(ruling)
    write_document(version.folder / RECORD, outcome)
    (version.folder / DIFFERENCES).unlink(missing_ok=True)
    name = version.folder.parent.name
    if outcome.objection is None and number_in_use(study, name) == outcome.rival:
        use_version(study, name, version.number)
    return Version(version.number, version.folder, outcome)


def number_of(study: Study, model: Model) -> int | None:
    """None for a model from another folder, unless it is the first of its name."""
    known = versions(study, model.name)
    numbers = {
        shipped.folder: ORIGINAL for shipped in available_models() if shipped.name == model.name
    }
    is_first = not numbers and number_in_use(study, model.name) == ORIGINAL
    numbers |= {version.folder: version.number for version in known}
    return numbers.get(model.folder, ORIGINAL if is_first else None)


def unadapted_number(study: Study, model: Model) -> int | None:
    """That of the version whose network the model has."""
    number = number_of(study, model)
    if number and model.card.adapted:
        return find_version(study, model.name, number).outcome.parent
    return number


def roll_back(study: Study, name: str) -> int:
    """Return to the version that the present one replaced, and give its number."""
    if (number := number_in_use(study, name)) == ORIGINAL:
        raise ModelError(f"The study uses the original {name}, so there is nothing to roll back.")
    outcome = find_version(study, name, number).outcome
    usable = [v.number for v in versions(study, name) if v.outcome.standing is not Standing.WORSE]
    choices = (outcome.rival, outcome.parent, ORIGINAL)
    earlier = next(one for one in choices if one in (ORIGINAL, *usable)) or ORIGINAL
    use_version(study, name, earlier)
    return earlier


def find_version(study: Study, name: str, number: int) -> Version:
    known = {version.number: version for version in versions(study, name)}
    if number not in known:
        listed = ", ".join(map(str, [ORIGINAL, *known]))
        raise ModelError(f"The study has no version {number} of {name}. Choose from {listed}.")
    return known[number]


def version_name(number: int | None) -> str:
    return {None: "another model", ORIGINAL: "the original"}.get(number, f"version {number}")


def check_free(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise RenalError(f"{folder} is not empty. Choose a new folder, so that nothing is lost.")


def share(model: Model, folder: Path) -> Path:
    """Copy the card and the weights, and nothing that shows tissue, to a new folder."""
    check_free(folder)
    scratch = folder.resolve().with_name(f".{uuid.uuid4().hex}")
    try:
        scratch.mkdir(parents=True)
        for path in (model.folder / CARD, *model.files):
            shutil.copyfile(path, scratch / path.name)
        if folder.exists():
            folder.rmdir()
        scratch.rename(folder)
    except OSError as error:
        shutil.rmtree(scratch, ignore_errors=True)
        raise RenalError(
            f"Cannot write {folder}: {error.strerror or error}. Choose a writable folder."
        ) from error
    return folder
