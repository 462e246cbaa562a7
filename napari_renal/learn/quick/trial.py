"""Adapting on a study, and whether the result is better than the version in use."""

import shutil
import tempfile
from collections.abc import Generator, Sequence
from dataclasses import replace
from pathlib import Path

import shapely

from napari_renal.errors import DataError
from napari_renal.learn import versions
from napari_renal.learn.choosing import prepare_choice
from napari_renal.learn.data.holdout import (
    Split,
    confined,
    divide,
    folds,
    reviewed_for,
    slide_roles,
)
from napari_renal.learn.data.labelled import LabelledImage
from napari_renal.learn.evaluate import comparison, gate
from napari_renal.learn.evaluate.evaluation import Prediction, predicting, score
from napari_renal.learn.evaluate.gate import Ruling, Standing
from napari_renal.learn.quick.adapting import adapt
from napari_renal.learn.quick.samples import labelled_windows
from napari_renal.learn.versions import ORIGINAL, PICTURES, Outcome, Version
from napari_renal.models import Card, Model
from napari_renal.progress import Progress
from napari_renal.segment import RunOptions
from napari_renal.segment.grid import Grid
from napari_renal.study import Study
from napari_renal.study.database import now

_TESTED_CELLS = 36


def adapt_on_study(
    study: Study, model: Model, species: str | None = None
) -> Generator[Progress, None, Version]:
    """Save the model with an adapter as the next version, and use it if it proves better.

    It learns afresh from all the work so far, outside the validation slides.
    """
    yield Progress("Reading corrections")
    name, (images, chosen) = model.name, reviewed_for(study, model.card, species)
    split, options = divide(images, slide_roles(study, name)), RunOptions(chosen.species)
    if not any(image.outline_corrections for image in split.training):
        raise DataError(
            f"Nothing is corrected for {', '.join(model.card.classes)} yet, outside the slides "
            "that are set aside for testing. Draw, mend or delete a few outlines first."
        )
    with versions.next_version(study, name, "adapting") as work:
        shutil.rmtree(work, ignore_errors=True)
        rival = versions.model_in_use(study, model, chosen.species)
        new = yield from adapt(model, split.training, chosen.species, work)
        number = versions.number_in_use(study, name)
        if number != ORIGINAL and new.digest == rival.digest:  # no new work
            shutil.rmtree(work)
            return versions.find_version(study, name, number)
        pairs = yield from _predictions(study, rival, new, split, options)
        old_side, new_side = (score(new, [pair[side] for pair in pairs]) for side in (0, 1))
        rows = comparison.compare(new.card, old_side, new_side)
        rows = [row for row in rows if row.label != comparison.LESION]  # an adapter leaves them
        comparison.write_pictures(old_side, new_side, work / PICTURES)
        has_seen = number != ORIGINAL and (rival.card.adapted or not split.validation)
        ruling = _rule(rows, rival_has_seen=has_seen)
        outcome = Outcome(
            time=now(),
            parent=versions.unadapted_number(study, model),
            rival=number,
            is_quick=True,
            training_slides=len(split.training),
            validation_slides=len(split.validation),
            rows=tuple(rows),
            objection=None,
            notes=tuple(chosen.notes),
        )
        outcome = yield from prepare_choice(study, rival, work, options, outcome.ruled(ruling))
        yield Progress("Saving")  # the last moment to cancel
        return versions.keep(study, name, work, outcome)


def _rule(rows: Sequence[comparison.Row], *, rival_has_seen: bool) -> Ruling:
    """A rival that learnt from the tested ground has an edge there, so its win proves nothing."""
    if not rows:
        return Ruling(Standing.UNSURE, "Too little is marked reviewed to test it on.")
    ruling = gate.rule(rows)
    if rival_has_seen and ruling.standing is not Standing.BETTER:
        return Ruling(Standing.UNSURE, "The version in use may have learnt from the same tissue.")
    return ruling


def _predictions(
    study: Study, rival: Model, new: Model, split: Split, options: RunOptions
) -> Generator[Progress, None, list[tuple[Prediction, Prediction]]]:
    """Old and new on the slides set aside, or else fits that each left out a part of the work."""
    card, pairs = new.card.for_species(options.species), []
    splits = [split] if split.validation else folds(card, split.training)
    cells = _TESTED_CELLS // max(len(splits), 1)
    with predicting(options, study) as predict, tempfile.TemporaryDirectory() as scratch:
        for index, part in enumerate(splits):
            trial, tested = new, [image for image in part.validation if image.complete][:cells]
            if not (tested and any(image.outline_corrections for image in part.training)):
                continue
            if part is not split:
                trial = yield from adapt(
                    new, part.training, options.species, Path(scratch, str(index))
                )
            for image in tested:
                yield Progress("Testing old against new", index, len(splits))
                shown = _part_of(card, image, cells // len(tested))
                pairs.append((predict(rival, shown), predict(trial, shown)))
    return pairs


def _part_of(card: Card, image: LabelledImage, cells: int) -> LabelledImage:
    """Reviewed ground alone, and so little that a slide full of it is tested in seconds too."""
    ground = shapely.union_all(list(image.complete.values()))
    shapely.prepare(ground)
    objects = [item for item in image.objects if ground.intersects(item.geometry)]
    image = replace(image, objects=objects, rejected=(), marks=())
    windows = sorted(labelled_windows(card, image), key=hash)
    if len(windows) <= cells:
        return image
    with image.open() as slide:
        grid = Grid(slide, card.mpp, image.options())
        return confined(image, shapely.union_all([grid.box(cell) for cell in windows[:cells]]))
