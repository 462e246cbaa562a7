"""Testing a model on labelled images, through the same path as `analyze`."""

import tempfile
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
import shapely
from shapely import Geometry

from napari_renal.learn.data.labelled import LabelledImage
from napari_renal.learn.evaluate.metrics import Matching, Tally
from napari_renal.models import Model, load_model
from napari_renal.segment import RunOptions, run_models
from napari_renal.segment.lesion_labels import called, is_judged, possible_labels
from napari_renal.slides import Region
from napari_renal.study import SlideObject, Study, polygonal

T = TypeVar("T")
ALL_STAINS = "all"
_RESAMPLES = 200
_NAMING_IOU = 0.1  # enough to tell which object a prediction is about


class Mistake(NamedTuple):
    image: LabelledImage
    kind: str
    item: SlideObject
    area_um2: float


@dataclass(frozen=True)
class Prediction:
    image: LabelledImage
    objects: Sequence[SlideObject]
    pixel_um2: float


@dataclass
class Evaluation:
    predictions: Sequence[Prediction]
    tallies: defaultdict[tuple[str, str, str], Tally] = field(  # by label, stain and group
        default_factory=lambda: defaultdict(Tally)
    )
    namings: list[tuple[str, str, bool]] = field(default_factory=list)  # group, lesion, right
    mistakes: list[Mistake] = field(default_factory=list)

    def total(self, label: str) -> Tally:
        return sum((t for key, t in self.tallies.items() if key[0] == label), Tally())

    def balanced_accuracy(self) -> float:
        """Of the lesion class, over true objects; one that was not found counts as wrong."""
        return _balanced_accuracy(self.namings)

    def table(self) -> pd.DataFrame:
        """A row for each label, stain and metric, with a 95 % interval from resampling groups."""
        rows = []
        for label in dict.fromkeys(key[0] for key in self.tallies):
            stains = sorted({key[1] for key in self.tallies if key[0] == label})
            for stain in [ALL_STAINS, *stains] if len(stains) > 1 else [ALL_STAINS]:
                groups: defaultdict[str, Tally] = defaultdict(Tally)
                for (own_label, own_stain, group), tally in self.tallies.items():
                    if own_label == label and stain in (ALL_STAINS, own_stain):
                        groups[group] += tally
                total = sum(groups.values(), Tally())
                draws = [sum(draw, Tally()).scores() for draw in _resamples(list(groups.values()))]
                sizes = len(groups), total.hits + total.misses
                rows += [
                    (label, stain, metric, value, *_interval([d[metric] for d in draws]), *sizes)
                    for metric, value in total.scores().items()
                ]
        if len({lesion for _, lesion, _ in self.namings}) > 1:
            names = sorted({group for group, _, _ in self.namings})
            by_group = [[n for n in self.namings if n[0] == name] for name in names]
            spread = [_balanced_accuracy(n for g in d for n in g) for d in _resamples(by_group)]
            figures = self.balanced_accuracy(), *_interval(spread), len(names), len(self.namings)
            rows.append(("Lesion", ALL_STAINS, "balanced_accuracy", *figures))
        columns = ["label", "stain", "metric", "value", "low", "high", "groups", "objects"]
        return pd.DataFrame(rows, columns=columns)


Predict = Callable[[Model, LabelledImage], Prediction]


@contextmanager
def predicting(options: RunOptions | None = None, study: Study | None = None) -> Iterator[Predict]:
    """Analyses the labelled part of images in a scratch study. `study` gives prerequisites.

    They run once for each image, whichever models follow.
    """

    def run(model: Model, image: LabelledImage) -> Prediction:
        classes, own = model.card.classes, image.options(options)
        parts = [image.complete[name] for name in classes if name in image.complete]
        parts += [item.geometry.envelope for item in image.objects if item.class_name in classes]
        models = [*(load_model(name, study) for name in model.card.requires), model]
        with image.open() as slide, scratch.add(slide) as store:
            objects, area = [], shapely.union_all(parts)
            if parts:
                for _ in run_models(slide, store, models, region=area, options=own, study=study):
                    pass
                found = store.objects(Region.from_bounds(*area.bounds), classes=classes)
                shapely.prepare(area)
                objects = [item for item in found if area.intersects(item.geometry)]
            return Prediction(image, objects, store.require_pixel_size().area_um2)

    with tempfile.TemporaryDirectory() as folder:
        scratch = Study(folder, create=True)
        yield run


def predict(
    model: Model,
    image: LabelledImage,
    options: RunOptions | None = None,
    *,
    study: Study | None = None,
) -> Prediction:
    with predicting(options, study) as run:
        return run(model, image)


def score(
    model: Model,
    predictions: Sequence[Prediction],
    *,
    iou: float = 0.5,
    unlabelled_lesion: str | None = None,
) -> Evaluation:
    """With `unlabelled_lesion`, unmatched predictions of that lesion are not held against it."""
    result = Evaluation(predictions)
    for prediction in predictions:
        image = prediction.image
        for name in model.card.classes:
            truth = [item for item in image.objects if item.class_name == name]
            found = [item for item in prediction.objects if item.class_name == name]
            spec = model.card.classifier
            lesions = spec.lesions if spec and spec.class_name == name else ()
            judged = [item for item in truth if is_judged(item, lesions)]
            _score_naming(result, prediction, judged, found, lesions)
            if name not in image.complete:
                continue
            truth, found = (within(side, image.complete[name]) for side in (truth, found))
            matching = Matching(truth, found, iou)
            if unlabelled_lesion:
                found = [
                    item
                    for index, item in enumerate(found)
                    if index in matching.partner or called(item, lesions) != unlabelled_lesion
                ]
                matching = Matching(truth, found, iou)
            named = not truth or any(is_judged(item, lesions) for item in truth)
            for lesion in (None, *(lesions if named else ())):
                key = f"{name}: {lesion}" if lesion else name, image.stain, image.group
                result.tallies[key] += matching.tally(prediction.pixel_um2, lesion, lesions)
            false = [item for i, item in enumerate(found) if i not in matching.partner]
            _blame(result, prediction, "false", false)
            _blame(result, prediction, "missed", [truth[i] for i in matching.missed])
    return result


def _score_naming(
    result: Evaluation,
    prediction: Prediction,
    truth: list[SlideObject],
    found: list[SlideObject],
    lesions: Sequence[str],
) -> None:
    """Any label that the verdicts leave open is right. Each such set counts as one lesion."""
    if not truth:
        return
    pairs = Matching(truth, found, _NAMING_IOU).partner
    said = {t: called(found[p], lesions) for p, t in pairs.items()}
    for index, item in enumerate(truth):
        possible = possible_labels(item, lesions)
        right = said.get(index) in possible
        result.namings.append((prediction.image.group, " or ".join(possible), right))
        if not right and (index in said or not prediction.image.complete):
            _blame(
                result, prediction, f"called {said[index]}" if index in said else "missed", [item]
            )


def _blame(result: Evaluation, prediction: Prediction, kind: str, items: list[SlideObject]) -> None:
    result.mistakes += (
        Mistake(prediction.image, kind, item, item.geometry.area * prediction.pixel_um2)
        for item in items
    )


def within(objects: Sequence[SlideObject], area: Geometry) -> list[SlideObject]:
    """Objects that lie mostly in the labelled area, trimmed to it."""
    shapely.prepare(area)
    kept = []
    for item in objects:
        if area.contains(item.geometry):
            kept.append(item)
        elif (part := polygonal(item.geometry.intersection(area))).area > item.geometry.area / 2:
            kept.append(replace(item, geometry=part))
    return kept


def _balanced_accuracy(namings: Iterable[tuple[str, str, bool]]) -> float:
    by_lesion = defaultdict(list)
    for _, lesion, right in namings:
        by_lesion[lesion].append(right)
    recalls = [np.mean(rights) for rights in by_lesion.values()]
    return float(np.mean(recalls)) if len(recalls) > 1 else float("nan")


def _resamples(groups: list[T]) -> list[list[T]]:
    if len(groups) < 3:
        return []
    draws = np.random.default_rng(0).integers(len(groups), size=(_RESAMPLES, len(groups)))
    return [[groups[index] for index in draw] for draw in draws]


def _interval(values: list[float]) -> tuple[float, float]:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        low, high = np.nanpercentile(values or [np.nan], [2.5, 97.5]).tolist()
    return low, high
