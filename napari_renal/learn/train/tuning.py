"""Training a model further on labelled images, and judging the result."""

import hashlib
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from napari_renal.errors import DataError
from napari_renal.files import write_text
from napari_renal.learn.data import lessons, rehearsal
from napari_renal.learn.data.examples import Crop, Example, Source
from napari_renal.learn.data.holdout import MIN_OBJECTS, Split, correction_count
from napari_renal.learn.data.labelled import LabelledImage
from napari_renal.learn.data.sampling import crop_sampler, patch_sampler
from napari_renal.learn.evaluate import comparison, gate
from napari_renal.learn.evaluate.evaluation import Evaluation, predicting, score
from napari_renal.learn.evaluate.gate import Ruling, Standing
from napari_renal.learn.request import Request
from napari_renal.learn.settings import PRESETS, Schedule
from napari_renal.learn.train import growth
from napari_renal.learn.train.blending import blend
from napari_renal.learn.train.lesions import why_not_learned
from napari_renal.learn.train.training import train_classifier, train_segmenter
from napari_renal.learn.versions import PICTURES, PLAN, Outcome
from napari_renal.models import Card, Model
from napari_renal.models.card import Figure
from napari_renal.models.devices import choose_device
from napari_renal.models.model import CLASSIFIER, SEGMENTER, write_card
from napari_renal.progress import Progress, Report
from napari_renal.segment import RunOptions
from napari_renal.segment.compiler import compile_model
from napari_renal.segment.planning import with_prerequisites
from napari_renal.segment.predictors import graph_path
from napari_renal.study import Study
from napari_renal.study.database import now

T = TypeVar("T")
REHEARSAL_SHARE = 0.15
_REHEARSAL_IMAGES = 12
_CHECK_SEEDS = range(1000, 1004)
_CLASSIFIER_SHARE = 0.25  # of the budget
_MINED_PIXELS = 8_000_000
# Going over a few corrections for longer mainly makes a network forget.
_LEAST_STEPS, _STEPS_PER_CORRECTION = 400, 10
_TUNING_RATE = 3e-4
_BLENDED_RATE = 1e-3
_GROWING_RATE = 6e-4
_SCRATCH_RATE = 1e-3


@dataclass(frozen=True)
class Tuning:
    """One training, from `start` into `folder`. An interrupted one resumes from that folder."""

    card: Card  # of the new model
    start: Model
    rival: Model  # what the result must beat
    split: Split
    request: Request
    folder: Path
    report: Report
    species: str = "human"
    study: Study | None = None
    source: str = ""  # tells one set of images from another

    def run(self) -> Outcome:
        card = self.card
        self._discard_other_work(card)
        self._train(card.for_species(self.species), card)
        return self._judge(card)

    def _discard_other_work(self, card: Card) -> None:
        """Checkpoints of another network or start cannot be resumed. More labels are no bar."""
        plan = f"{card.parent}{card.channels}{card.lesions}{self.request.preset}{self.source}"
        digest, note = hashlib.sha256(plan.encode()).hexdigest(), self.folder / PLAN
        if self.request.restart or not note.exists() or note.read_text() != digest:
            shutil.rmtree(note.parent, ignore_errors=True)
            write_text(note, digest)
        (self.folder / PICTURES).unlink(missing_ok=True)

    def _train(self, scaled: Card, card: Card) -> None:
        """`scaled` is the card at the species' pixel size."""
        images, start = self.split.training, self.start
        found: list[Example] = []
        objects: list[Crop] = []
        # Without reviewed ground nothing says where objects are not, so outlines stay as they are.
        outlines = any(image.complete for image in images)
        for image in self._each("Reading labels", images):
            if outlines:
                share = lessons.MAX_PIXELS // len(images)
                found += lessons.examples(scaled, image, max_pixels=share)
            if card.classifier:
                share = lessons.MAX_CROPS // len(images) + 1
                objects += lessons.crops(card.classifier, image, max_crops=share)
        if not (found or objects) or (not found and card.network != start.card.network):
            raise DataError("No reviewed region could be read. Mark one reviewed, and train again.")
        self._compile(start)
        old_examples, old_objects = self._rehearse(scaled)
        classifier_share = (_CLASSIFIER_SHARE if found else 1) if objects else 0
        if found:
            sources = [Source(found, 1 - REHEARSAL_SHARE), Source(old_examples, REHEARSAL_SHARE)]
            self._train_segmenter(card, sources, 1 - classifier_share)
        else:
            shutil.copyfile(start.folder / SEGMENTER, self.folder / SEGMENTER)
        if card.classifier and not objects:
            shutil.copyfile(start.folder / CLASSIFIER, self.folder / CLASSIFIER)
        elif card.classifier:
            groups = lessons.balanced(objects, 1 - REHEARSAL_SHARE)
            groups += lessons.balanced(old_objects, REHEARSAL_SHARE)
            groups.append((self._false_alarms(scaled, card, found), REHEARSAL_SHARE))
            grows = card.lesions != start.card.lesions
            schedule = self._schedule(classifier_share, grows=grows, batch_size=24)
            train_classifier(
                *(card, groups, schedule, self.folder),
                start=start,
                device=self.request.device,
                report=lambda step: self.report(replace(step, stage="Learning to class objects")),
            )
            if card.classifier == start.card.classifier:
                taught = crop_sampler(card.classifier, lessons.balanced(objects))
                blend(start, self.folder, CLASSIFIER, taught, sum(map(correction_count, images)))

    def _rehearse(self, scaled: Card) -> tuple[list[Example], list[Crop]]:
        found, objects, device = [], [], self.request.device
        for seed in self._each("Preparing rehearsal", range(_REHEARSAL_IMAGES)):
            image = rehearsal.synthetic_image(scaled, seed, self.species)
            if not self.request.preset:
                found += rehearsal.rehearsal_examples(scaled, self.start, image, device)
            objects += rehearsal.rehearsal_crops(self.start, image, device)
        return found, objects

    def _train_segmenter(self, card: Card, sources: Sequence[Source], share: float) -> None:
        preset = PRESETS[self.request.preset] if self.request.preset else None
        grows = card.channels != self.start.card.channels
        schedule = self._schedule(share, grows=grows)
        if is_blended := not (grows or preset):
            schedule = replace(schedule, learning_rate=self.request.learning_rate or _BLENDED_RATE)
        if preset:
            rate = self.request.learning_rate or _SCRATCH_RATE
            schedule = replace(schedule, learning_rate=rate, head_rate=1, keep_statistics=False)
        train_segmenter(
            *(card, sources, schedule, self.folder),
            start=None if preset else self.start,
            pretrained=bool(preset and preset.pretrained and self.request.imagenet),
            objective=preset.objective if preset else None,
            device=self.request.device,
            report=lambda step: self.report(replace(step, stage="Learning outlines")),
        )
        if is_blended:
            corrections = sum(image.outline_corrections for image in self.split.training)
            taught = patch_sampler(card, sources[:1], schedule.patch_px)
            blend(self.start, self.folder, SEGMENTER, taught, corrections)

    def _schedule(self, share: float, *, grows: bool, batch_size: int = 8) -> Schedule:
        corrections = sum(map(correction_count, self.split.training))
        enough = max(_LEAST_STEPS, _STEPS_PER_CORRECTION * corrections)
        return Schedule(
            steps=self.request.steps or (None if grows or self.request.preset else enough),
            minutes=None if self.request.steps else self.request.minutes * share,
            learning_rate=self.request.learning_rate or (_GROWING_RATE if grows else _TUNING_RATE),
            head_rate=20 if grows else 3,
            batch_size=batch_size,
            patch_px=min(128, self.start.card.tile_px),
            keep_statistics=True,
            seed=self.request.seed,
        )

    def _false_alarms(self, scaled: Card, card: Card, found: Sequence[Example]) -> list[Crop]:
        if not found:
            return []
        segmenter = Model(self.folder, card.changed(classifier=None, quantize=False))
        self._compile(segmenter)
        some = found[:: sum(example.allowed.size for example in found) // _MINED_PIXELS + 1]
        steps = self._each("Collecting false alarms", some)
        return list(rehearsal.false_alarms(scaled, segmenter, steps, self.request.device))

    def _judge(self, card: Card) -> Outcome:
        model, before = Model(self.folder, card), self.rival.card
        old, new = self._evaluate(model, "Testing old against new", self.split.validation)
        rows = comparison.compare(card, old, new)
        gained = [name for name in card.classes if name not in before.classes]
        ruling = gate.rule(rows, gained)
        objection = gate.unlearned_lesion(new, [n for n in card.lesions if n not in before.lesions])
        if lost := {*before.classes, *before.lesions} - {*card.classes, *card.lesions}:
            objection = f"It lacks {', '.join(sorted(lost))}, which the model in use has."
        if ruling.standing is not Standing.WORSE and (
            objection := objection or self._forgotten(model)
        ):
            ruling = Ruling(Standing.WORSE, objection)
        comparison.write_pictures(old, new, self.folder / PICTURES)
        self._describe(card, rows, {lesion for _, lesion, _ in new.namings})
        outcome = Outcome(
            time=now(),
            training_slides=len(self.split.training),
            validation_slides=len(self.split.validation),
            rows=tuple(rows),
            objection=None,
            notes=tuple(self._notes(card)),
        )
        return outcome.ruled(ruling)

    def _forgotten(self, model: Model) -> str | None:
        """For what people have hardly labelled. The rest is judged on their own tissue."""
        before = self.rival.card
        items = [o for i in (*self.split.training, *self.split.validation) for o in i.objects]
        counts = Counter(item.class_name for item in items)
        unjudged = {name for name in before.classes if counts[name] < MIN_OBJECTS}
        if before.lesions and len({item.lesion for item in items} - {None}) < 2:
            unjudged.add(comparison.LESION)
        if not unjudged:
            return None
        scaled = before.for_species(self.species)
        images = [rehearsal.synthetic_image(scaled, seed, self.species) for seed in _CHECK_SEEDS]
        rows = comparison.compare(before, *self._evaluate(model, "Checking for forgetting", images))
        return gate.forgotten([row for row in rows if row.label in unjudged])

    def _evaluate(
        self, model: Model, stage: str, images: Sequence[LabelledImage]
    ) -> tuple[Evaluation, Evaluation]:
        options = RunOptions(self.species, self.request.device)
        for needed in with_prerequisites([self.rival], self.study):
            self._compile(needed)
        self._compile(model)
        pairs = []
        for image in self._each(stage, images):
            with predicting(options, self.study) as predict:
                pairs.append([predict(side, image) for side in (self.rival, model)])
        return score(model, [old for old, _ in pairs]), score(model, [new for _, new in pairs])

    def _describe(self, card: Card, rows: Sequence[comparison.Row], lesions: set[str]) -> None:
        split, preset = self.split, self.request.preset
        data = f"its own validation set of {len(split.validation)} images"
        scored = {row.label: row for row in rows if row.new_score is not None}
        figures = [
            Figure(data=data, metric=f"{row.label} {row.metric}", value=row.new_score or 0)
            for row in scored.values()
        ]
        origin = f"{self.start.name} {self.start.digest[:12]}"
        how = f"The {preset} preset, trained in place of" if preset else "Tuned from"
        training = (
            f"{how} {origin}, on local labels of {len(split.training)} {self.species} images."
        )
        untested = [n for n in (*card.classes, *card.lesions) if n not in {*scored, *lesions}]
        write_card(
            self.folder,
            growth.described(
                card, self.start.card, training=training, figures=figures, untested=untested
            ),
        )

    def _notes(self, card: Card) -> Iterator[str]:
        yield from why_not_learned(card, self.split.training)
        if not any(image.complete for image in self.split.training):
            yield "Outlines were not trained, since no region is marked reviewed."
        if self.split.shares_patients:
            yield "Validation shares a patient with training, which flatters the new model."

    def _compile(self, model: Model) -> None:
        """Here, where torch is loaded already, rather than in yet another process."""
        is_ready = all(graph_path(model, file.name).exists() for file in model.weight_files)
        if not is_ready and choose_device(self.request.device) == "cpu":
            compile_model(model)

    def _each(self, stage: str, items: Sequence[T]) -> Iterator[T]:
        for done, item in enumerate(items):
            self.report(Progress(stage, done, len(items)))
            yield item
