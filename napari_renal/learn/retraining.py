"""The two ways to train: on a study's reviewed work, and on an image and mask set."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from napari_renal.errors import DataError
from napari_renal.learn import versions
from napari_renal.learn.choosing import prepare_choice
from napari_renal.learn.data.holdout import (
    TRAINING,
    VALIDATION,
    Split,
    relevant,
    reviewed_for,
    split_index,
    split_study,
)
from napari_renal.learn.data.index import index_species, read_index
from napari_renal.learn.quick.adapting import adapt
from napari_renal.learn.request import Request
from napari_renal.learn.settings import PRESETS
from napari_renal.learn.train.growth import with_bare_classes, with_classes
from napari_renal.learn.train.lesions import with_lesions
from napari_renal.learn.versions import PLAN, RECORD, Outcome, Version
from napari_renal.models import Card, Model
from napari_renal.models.devices import require_torch
from napari_renal.progress import Progress, Report, completed, quiet
from napari_renal.segment import RunOptions
from napari_renal.segment.planning import check_suited
from napari_renal.study import Study

_UNFINISHED = "unfinished"


def train_on_study(study: Study, model: Model, request: Request, report: Report = quiet) -> Version:
    """Train the study's next version of the model, and adopt it if it proves better.

    If `report` or a key interrupts it, the same call later resumes.
    """
    name, card = model.name, with_bare_classes(model.card, request.new_classes)
    report(Progress("Reading labels"))
    images, chosen = reviewed_for(study, card, request.species)
    if not images:
        raise DataError(
            f"Nothing in this study is reviewed for {', '.join(card.classes)}. Correct some "
            "regions and mark them reviewed, or import outlines as complete."
        )
    require_torch()
    with versions.next_version(study, name, _UNFINISHED) as work:
        species = chosen.species
        split = split_study(study, card.for_species(species), images)
        rival = versions.model_in_use(study, model, species)
        rival_number = versions.number_in_use(study, name)
        card = _new_card(model.unadapted, request, split, study).changed(species=species)
        from napari_renal.learn.train.tuning import Tuning  # loads torch, so after the refusals

        source = "" if species == study.species else species
        with _unaware_of_validation(rival, split, species, report) as fair:
            outcome = Tuning(
                card, model.unadapted, fair, split, request, work, report, species, study, source
            ).run()
        options = RunOptions(species, request.device)
        outcome = completed(prepare_choice(study, rival, work, options, outcome), report)
        parent, notes = versions.unadapted_number(study, model), (*outcome.notes, *chosen.notes)
        changes = {"parent": parent, "rival": rival_number, "notes": notes}
        report(Progress("Saving"))  # the last moment to cancel
        return versions.keep(study, name, work, outcome.model_copy(update=changes))


def train_on_index(
    index: Path,
    model: Model,
    request: Request,
    out: Path,
    report: Report = quiet,
    *,
    values: Mapping[str, str] | None = None,
    mpp: float | None = None,
) -> Outcome:
    """Write a tuned model to `out`, a new folder or an interrupted one. Test rows are not read."""
    require_torch()
    if not is_resumable(out):
        versions.check_free(out)
    card = with_bare_classes(model.card, request.new_classes)
    report(Progress("Reading labels"))
    species = index_species(index, request.species)
    splits = ("", TRAINING, VALIDATION)
    read = read_index(index, card, splits=splits, values=values, mpp=mpp, species=species)
    images = relevant(card, read)
    if not images:
        raise DataError(
            f"No row of {index} with split = train is labelled for {', '.join(card.classes)}. "
            "Check the split column, and say what the masks' values mean."
        )
    for image in images:
        with image.open() as slide:
            check_suited(model, slide, species)
    split = split_index(card.for_species(species), images)
    start = model.unadapted
    card, source = _new_card(start, request, split, None), f"{index.resolve()}{values}{species}"
    from napari_renal.learn.train.tuning import Tuning

    outcome = Tuning(card, start, model, split, request, out, report, species, source=source).run()
    versions.finish(out, outcome, "tuned")
    return outcome


def is_resumable(folder: Path) -> bool:
    """Another program's checkpoints do not count, since training would replace them."""
    return (folder / PLAN).is_file() and not (folder / RECORD).exists()


def has_unfinished(study: Study, name: str) -> bool:
    """Whether an interrupted training of that model has left anything to resume from."""
    work = versions.versions_folder(study, name) / _UNFINISHED
    return any(work.glob("checkpoints/*.safetensors"))


def _new_card(model: Model, request: Request, split: Split, study: Study | None) -> Card:
    card = with_classes(model.card, request.new_classes, split.training, study)
    if request.new_lesions:
        card = with_lesions(card, split.training)
    if request.preset:
        card = card.changed(network=PRESETS[request.preset].network, quantize=False)
    return card.changed(parent=model.digest, species=None)


@contextmanager
def _unaware_of_validation(
    rival: Model, split: Split, species: str, report: Report
) -> Iterator[Model]:
    """An adapter may have learnt from slides that are only now set aside, so it is fitted anew."""
    if not (rival.card.adapted and split.validation):
        yield rival
        return
    with tempfile.TemporaryDirectory() as folder:
        yield completed(adapt(rival, split.training, species, Path(folder)), report)
