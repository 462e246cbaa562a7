"""Ten minutes of correction, then Adapt now or Train, and the verdict, as the Train page does."""

import shutil
import sys
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from benchmarks.learning.bench import Bench, digest_with_prerequisites, once
from benchmarks.learning.reviewer import careless, preference, review
from benchmarks.learning.shifts import SHIFTS
from napari_renal.learn import versions
from napari_renal.learn.choosing import Choosing
from napari_renal.learn.evaluate.evaluation import score, within
from napari_renal.learn.evaluate.metrics import Matching, Tally
from napari_renal.learn.evaluate.paired import FOUND_IOU
from napari_renal.learn.fields import Suggestion, suggest_fields
from napari_renal.learn.quick.trial import adapt_on_study
from napari_renal.learn.request import Request
from napari_renal.learn.retraining import train_on_study
from napari_renal.learn.versions import Version
from napari_renal.models import Model, load_model
from napari_renal.progress import completed
from napari_renal.study import Study

SECONDS = 600
METHODS = ("adapt", "train")
STEPS = 400
_STEPS_ON_A_PART = 120  # these models serve only to try the gate


class Learnt(NamedTuple):
    model: Model
    is_adopted: bool
    keys: int  # pressed side by side
    errors: int  # on the test images
    f1: float


class Trial:
    """One seed on one shift."""

    def __init__(self, name: str, seed: int, data: Path, work: Path) -> None:
        self.shift, self.seed, self._data = SHIFTS[name], seed, data
        self.model = load_model(self.shift.model)
        self._home = work / f"{name}-{digest_with_prerequisites(self.model)}"
        self.folder = self._home / f"seed-{seed}"

    @cached_property
    def benches(self) -> tuple[Bench, Bench]:
        """To teach on, and to test on. Seeds with the same images share them."""
        pool, test = (
            Bench.shared(self._home, images, self.model, self.shift.source.species)
            for images in self.shift.images(self._data, self._home, self.seed)
        )
        return pool, test

    @cached_property
    def shipped(self) -> Learnt:
        figures = once(self.folder / "shipped.json", lambda: self._tested(self.model))
        return Learnt(self.model, False, 0, *figures)

    def learnt(self, method: str, arm: str = "lot", slides: Sequence[str] = ()) -> Learnt:
        """The arm is an order of fields (lot, doubt or errors), or careless."""
        folder = self.folder / f"{method}-{arm}{f'-of-{len(slides)}' * bool(slides)}"

        def learn() -> list[float]:
            study = self._corrected(arm, slides)
            if method == "adapt":
                version = completed(adapt_on_study(study, self.model))
            else:
                request = Request(steps=_STEPS_ON_A_PART if slides else STEPS, seed=self.seed)
                version = train_on_study(study, self.model, request)
            print(folder.relative_to(self._home.parent), version.outcome.summary, file=sys.stderr)
            keys = self._choose(study, version) if version.awaits_choice else 0
            shutil.rmtree(folder, ignore_errors=True)
            model = Model.from_folder(versions.share(Model.from_folder(version.folder), folder))
            is_adopted = versions.number_in_use(study, model.name) == version.number
            return [is_adopted, keys, *self._tested(model)]

        figures = once(folder.with_suffix(".json"), learn)
        return Learnt(Model.from_folder(folder), *figures)

    def tally(self, model: Model, bench: Bench) -> Tally:
        return score(model, bench.predictions(model)).total(self.shift.class_name)

    def _tested(self, model: Model) -> tuple[int, float]:
        tally = self.tally(model, self.benches[1])
        return tally.false_alarms + tally.misses, tally.scores()["f1"]

    def _corrected(self, arm: str, slides: Sequence[str]) -> Study:
        pool, left = self.benches[0], float(SECONDS)
        study = pool.copy("working")
        fields = suggest_fields(study, self.model, self.shift.class_name, count=200, seed=self.seed)
        if arm in ("doubt", "errors"):
            fields.sort(key=lambda field: -self._worth(study, field, arm))
        for field in fields:
            if left > 0 and (not slides or field.slide in slides):
                truth = pool.truth[field.slide]
                truth = careless(truth, self.seed) if arm == "careless" else truth
                with study.store(field.slide) as store:
                    left -= review(store, shapely.box(*field.region.bounds), truth, left)
        return study

    def _worth(self, study: Study, field: Suggestion, arm: str) -> float:
        """Ranking by true errors takes the answers, so no real ranking finds more of them."""
        box, name = shapely.box(*field.region.bounds), self.shift.class_name
        with study.store(field.slide) as store:
            found = within(store.objects(field.region, classes=[name]), box)
        if arm == "doubt":
            return sum(1 - (item.confidence or 1) for item in found)
        true = within(self.benches[0].truth[field.slide].objects, box)
        return len(true) + len(found) - 2 * len(Matching(true, found, FOUND_IOU).partner)

    def _choose(self, study: Study, version: Version) -> int:
        choosing, rng = Choosing(study, version), np.random.default_rng(self.seed)
        while not choosing.is_over:
            truth = self.benches[0].truth[choosing.slide]
            area = truth.complete.get(choosing.current.class_name)
            middle = shapely.box(*choosing.current.region.bounds).centroid
            is_known = area is not None and area.intersects(middle)
            choosing.choose(preference(choosing.sides, truth.objects, rng) if is_known else None)
        choosing.finish()
        return len(choosing.choices)


@cache
def trials_of(name: str, seeds: int, data: Path, work: Path) -> list[Trial]:
    return [Trial(name, seed, data, work) for seed in range(seeds)]
