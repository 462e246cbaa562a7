"""A person's blind choice between two models, where the numbers cannot tell."""

import json
import secrets
from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path

import shapely

from napari_renal.errors import ModelError
from napari_renal.files import write_text
from napari_renal.learn import versions
from napari_renal.learn.evaluate.differences import Difference, Reading, find_differences
from napari_renal.learn.evaluate.evaluation import predicting
from napari_renal.learn.evaluate.gate import (
    Ruling,
    Standing,
    rule_on_choices,
    rule_with_nothing_to_show,
)
from napari_renal.learn.evaluate.paired import Changes
from napari_renal.learn.versions import DIFFERENCES, Outcome, Version
from napari_renal.models import Model
from napari_renal.progress import Progress
from napari_renal.segment import RunOptions
from napari_renal.slides import Region
from napari_renal.study import Study
from napari_renal.study.species import one_species


def prepare_choice(
    study: Study, old: Model, folder: Path, options: RunOptions, outcome: Outcome
) -> Generator[Progress, None, Outcome]:
    """If the outcome is unsure, keep the places where the model in `folder` differs from `old`.

    If there are none for `Choosing` to show, the test alone has to settle it.
    """
    (folder / DIFFERENCES).unlink(missing_ok=True)
    if not outcome.is_unsure:
        return outcome
    slides, new = one_species(study, study.slide_names, options.species), Model.from_folder(folder)
    with predicting(options, study) as predict:
        found = yield from find_differences(study, old, new, slides.slides, predict)
    rows = [
        [
            d.class_name,
            d.region.bounds,
            d.fingerprint,
            *([r.outline.wkb_hex, r.finding] for r in d[1:3]),
        ]
        for d in found
    ]
    if rows:
        write_text(folder / DIFFERENCES, json.dumps(rows))
    elif ruling := rule_with_nothing_to_show(Changes(*outcome.changes)):
        return outcome.ruled(ruling)
    return outcome


def read_differences(folder: Path) -> list[Difference]:
    try:
        return [
            Difference(name, _reading(*old), _reading(*new), Region.from_bounds(*bounds), slide)
            for name, bounds, slide, old, new in json.loads((folder / DIFFERENCES).read_bytes())
        ]
    except (OSError, ValueError, TypeError, shapely.errors.ShapelyError) as error:
        raise ModelError(f"{folder / DIFFERENCES} is missing or damaged. Train again.") from error


@dataclass
class Choosing:
    """Shows each difference with its sides drawn by lot, until the choices settle the matter."""

    study: Study
    version: Version
    choices: list[bool | None] = field(default_factory=list)  # whether the new model's was chosen

    def __post_init__(self) -> None:
        self._slides = {store.record.fingerprint: store.name for store in self.study.stores()}
        found = read_differences(self.version.folder)
        self.differences = [one for one in found if one.fingerprint in self._slides]
        self._new_sides = [secrets.randbelow(2) for _ in self.differences]

    @property
    def ruling(self) -> Ruling:
        chosen = Changes(self.choices.count(True), self.choices.count(False))
        is_complete = len(self.choices) == len(self.differences)
        return rule_on_choices(
            Changes(*self.version.outcome.changes), chosen, is_complete=is_complete
        )

    @property
    def is_over(self) -> bool:
        is_settled = self.ruling.standing is not Standing.UNSURE
        return is_settled or len(self.choices) == len(self.differences)

    @property
    def current(self) -> Difference:
        return self.differences[len(self.choices)]

    @property
    def slide(self) -> str:
        return self._slides[self.current.fingerprint]

    @property
    def sides(self) -> tuple[Reading, Reading]:
        """Left and right."""
        old, new = self.current.old, self.current.new
        return (old, new) if self._new_sides[len(self.choices)] else (new, old)

    def choose(self, side: int | None) -> None:
        """0 is left, 1 is right, and None is neither."""
        self.choices.append(None if side is None else side == self._new_sides[len(self.choices)])

    def take_back(self) -> None:
        del self.choices[-1:]

    def finish(self) -> Version:
        """Record the ruling, and use the version if it is better."""
        return versions.settle(self.study, self.version, self.ruling)


def _reading(outline: str, finding: str | None) -> Reading:
    return Reading(shapely.from_wkb(outline), finding)
