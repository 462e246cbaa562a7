"""Places where two models disagree, on tissue that nobody has reviewed, for a person to judge."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import shapely
from shapely import Geometry

from napari_renal.errors import SlideError
from napari_renal.learn.data.holdout import relevant
from napari_renal.learn.data.labelled import (
    LabelledImage,
    analysed_plane,
    open_named,
    reviewed_slides,
)
from napari_renal.learn.evaluate.evaluation import Predict, within
from napari_renal.learn.evaluate.gate import MAX_CHOICES
from napari_renal.learn.evaluate.metrics import Matching
from napari_renal.learn.evaluate.paired import BY_AREA, FOUND_IOU
from napari_renal.learn.fields import Suggestion, can_run_on, candidate_fields, outlined_first
from napari_renal.models import Card, Model
from napari_renal.progress import Progress
from napari_renal.segment.lesion_labels import called
from napari_renal.slides import Region
from napari_renal.study import SlideObject, Study, polygonal
from napari_renal.study.sweep import unreviewed_tissue

_MAX_FIELDS = 24
_FROM_EACH_FIELD = 8
_PIECE_SHARE = 0.002  # of a field; a smaller difference between two regions is not worth a look
_THINNEST = 0.01  # of the picture; a thinner one hides under the outline


class Reading(NamedTuple):
    """What one model makes of a place."""

    outline: Geometry  # empty where it finds nothing
    finding: str | None = None


class Difference(NamedTuple):
    class_name: str
    old: Reading
    new: Reading
    region: Region  # what to show
    fingerprint: str = ""  # of the slide


def differences(
    card: Card, old: Sequence[SlideObject], new: Sequence[SlideObject], area: Geometry
) -> Iterator[Difference]:
    """Each place once, within the area."""
    for name in card.classes:
        before, after = ([o for o in side if o.class_name == name] for side in (old, new))
        if name in BY_AREA:
            yield from _of_regions(name, before, after, area)
            continue
        before, after = within(before, area), within(after, area)
        matching = Matching(before, after, FOUND_IOU)
        if card.classifier and card.classifier.class_name == name:
            for second, first in matching.partner.items():
                pair = [
                    Reading(o.geometry, called(o, card.lesions))
                    for o in (before[first], after[second])
                ]
                if pair[0].finding != pair[1].finding:
                    yield Difference(name, pair[0], pair[1], _around(pair[0].outline))
        lone = (
            [before[index].geometry for index in matching.missed],
            [item.geometry for index, item in enumerate(after) if index not in matching.partner],
        )
        for place in shapely.get_parts(shapely.union_all([*lone[0], *lone[1]])):
            there = ([part for part in side if part.intersects(place)] for side in lone)
            first_reading, second_reading = (Reading(shapely.GeometryCollection(s)) for s in there)
            yield Difference(name, first_reading, second_reading, _around(place))


def find_differences(
    study: Study, old: Model, new: Model, slides: Sequence[str], predict: Predict
) -> Generator[Progress, None, list[Difference]]:
    """From fields that are drawn by lot, so that they favour neither model.

    Places that were taught are left out, since the new model has seen their answer.
    """
    taught = {own.name: own for own in relevant(new.card, reviewed_slides(study))}
    rng, found = np.random.default_rng(0), list[Difference]()
    classes = new.card.classes
    # The class with most reviewed ground is the one that people are working on.
    main = max(classes, key=lambda n: sum(len(s.reviewed_regions(n)) for s in study.stores()))
    for field in list(islice(_drawn(study, new, main, slides, rng), _MAX_FIELDS)):
        if len(found) >= MAX_CHOICES:
            break
        yield Progress("Finding where old and new differ", len(found), MAX_CHOICES)
        name, box = field.slide, shapely.box(*field.region.bounds)
        with study.store(name) as store:
            area, fingerprint = (
                polygonal(unreviewed_tissue(store, main) & box),
                store.record.fingerprint,
            )
            image = LabelledImage(name, name, partial(open_named, study, name), (), {})
            image = replace(image, complete=dict.fromkeys(classes, area), **analysed_plane(store))
        if area.is_empty:
            continue
        try:
            before, after = (predict(model, image).objects for model in (old, new))
        except SlideError:  # a slide that cannot be read cannot be shown either
            continue
        here = list(differences(new.card, before, after, area))
        if name in taught:
            here = list(_untaught(here, taught[name], main))
        order = rng.permutation(len(here))[:_FROM_EACH_FIELD]
        found += [here[i]._replace(fingerprint=fingerprint) for i in order]
    return [found[index] for index in rng.permutation(len(found))[:MAX_CHOICES]]


def _drawn(
    study: Study, model: Model, class_name: str, slides: Sequence[str], rng: np.random.Generator
) -> Iterator[Suggestion]:
    is_suited = cache(lambda name: can_run_on(study, name, model))
    for group in outlined_first(study, slides):
        fields = candidate_fields(study, model, class_name, group, validation_too=True)
        yield from (fields[i] for i in rng.permutation(len(fields)) if is_suited(fields[i].slide))


def _untaught(places: Sequence[Difference], work: LabelledImage, main: str) -> Iterator[Difference]:
    """The places lie outside the main class's reviewed ground, but may lie in another's."""
    parts = work.objects, work.rejected, work.marks
    known = shapely.STRtree([one.geometry for part in parts for one in part])
    for place in places:
        outlines = place.old.outline, place.new.outline
        ground = work.complete.get(place.class_name) if place.class_name != main else None
        if not (
            known.query(outlines, "intersects").size or shapely.intersects(ground, outlines).any()
        ):
            yield place


def _of_regions(
    name: str, old: Sequence[SlideObject], new: Sequence[SlideObject], area: Geometry
) -> Iterator[Difference]:
    before, after = (shapely.union_all([o.geometry for o in side]) for side in (old, new))
    for piece in shapely.get_parts(polygonal(before.symmetric_difference(after) & area)):
        if piece.area <= _PIECE_SHARE * area.area:
            continue
        region = _around(piece)
        if not piece.buffer(-_THINNEST * region.width / 2).is_empty:
            shown = shapely.box(*region.padded(region.width / 10).bounds)
            yield Difference(name, Reading(before & shown), Reading(after & shown), region)


def _around(place: Geometry) -> Region:
    box = Region.from_bounds(*place.bounds)
    middle = Region(box.x + box.width / 2, box.y + box.height / 2, 0, 0)
    return middle.padded(1.1 * max(box.width, box.height))
