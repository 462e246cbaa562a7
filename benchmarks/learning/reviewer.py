"""A reviewer who knows the true outlines, and takes 1 s for a verdict and 15 s for an outline."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely
from shapely import Geometry

from napari_renal.learn.data.labelled import LabelledImage
from napari_renal.learn.evaluate.differences import Reading
from napari_renal.learn.evaluate.metrics import Matching
from napari_renal.learn.evaluate.paired import FOUND_IOU
from napari_renal.study import SlideObject, SlideStore, editing
from napari_renal.study.shapes import half_in

VERDICT_S, OUTLINE_S = 1, 15
GOOD_ENOUGH_IOU = 0.6  # such an outline is accepted as it is
_WRONG_KEYS = 0.1


def review(store: SlideStore, field: Geometry, truth: LabelledImage, seconds: float) -> float:
    """Correct the field and mark it reviewed, or as much of it as the time allows.

    Gives the time taken.
    """
    ((name, labelled),) = truth.complete.items()
    if not (field := field & labelled).area:
        return 0
    true = [item for item in truth.objects if item.geometry.intersects(field)]
    found = [o for o in editing.meeting(store, field, name) if half_in(o.geometry, labelled)]
    matching = Matching(true, found, GOOD_ENOUGH_IOU)
    good, wrong = (
        [o for i, o in enumerate(found) if o.is_prediction and (i in matching.partner) is side]
        for side in (True, False)
    )
    drawn = [SlideObject(true[index].geometry, name) for index in matching.missed]
    cost = (1 + len(good) + len(wrong)) * VERDICT_S + len(drawn) * OUTLINE_S
    if cost <= seconds:
        after = [*(item.accepted() for item in good), *drawn]
        store.journal.apply("Correct", before=[*good, *wrong], after=after)
        editing.mark_reviewed(store, field, name)
        return cost
    if len(drawn) < 2 or seconds < 2 * OUTLINE_S:
        return seconds
    first, second = _halves(field)
    spent = review(store, first, truth, seconds - VERDICT_S) + VERDICT_S
    return spent + review(store, second, truth, seconds - spent)


def careless(truth: LabelledImage, seed: int) -> LabelledImage:
    """The truth of someone who overlooks every other object."""
    objects = [o for o in truth.objects if hash((o.geometry.bounds, seed)) % 2]
    return replace(truth, objects=objects)


def preference(
    sides: Sequence[Reading], truth: Sequence[SlideObject], rng: np.random.Generator
) -> int | None:
    """The better of two sides, or None where both are as right. One key in ten is the wrong one."""
    merits = []
    for reading in sides:
        objects = [SlideObject(part, None) for part in shapely.get_parts(reading.outline)]
        merits.append(2 * len(Matching(truth, objects, FOUND_IOU).partner) - len(objects))
    if merits[0] == merits[1]:
        return None
    return int((merits[1] > merits[0]) != (rng.random() < _WRONG_KEYS))


def _halves(field: Geometry) -> tuple[Geometry, Geometry]:
    left, top, right, bottom = field.bounds
    is_wide = right - left > bottom - top
    corner = ((left + right) / 2, bottom) if is_wide else (right, (top + bottom) / 2)
    half = shapely.box(left, top, *corner)
    return field & half, field - half
