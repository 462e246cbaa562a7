"""Whether a new model is better than the one in use, worse, or too close to tell."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from scipy import special

from napari_renal.learn.data.holdout import MIN_OBJECTS
from napari_renal.learn.evaluate.comparison import Row
from napari_renal.learn.evaluate.evaluation import Evaluation
from napari_renal.learn.evaluate.paired import Changes

MAX_CHOICES = 40
_MIN_CHOICES = 6
_SURE = 0.95
_LIKELY = 0.75  # enough once every place where they differ has been shown
_FORGETTING = 0.15
_LEARNED = 0.3


class Standing(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    UNSURE = "too little to tell"


class Ruling(NamedTuple):
    standing: Standing
    reason: str
    changes: Changes = Changes()  # the evidence to which a person's choices are added


def chance_better(changes: Changes) -> float:
    """That the new model wins most of the cases in which they differ, from an even prior."""
    return float(special.betainc(changes.broken + 1, changes.mended + 1, 0.5))


def rule(rows: Sequence[Row], gained: Sequence[str] = ()) -> Ruling:
    """`gained` are the classes that only the new model has."""
    if not rows:
        return Ruling(Standing.UNSURE, "All corrections went into training, and none into a test.")
    if {row.new_score for row in rows} - {None} == {0}:
        return Ruling(Standing.WORSE, "It finds nothing.")
    for row in rows:
        if row.label in gained and row.objects >= MIN_OBJECTS and (row.new_score or 0) < _LEARNED:
            return Ruling(Standing.WORSE, f"It has not learned {row.label} yet.")
        is_material = row.broken - row.mended > row.objects / 10
        if is_material and chance_better(row.changes) <= 1 - _SURE:  # whatever the others gain
            return Ruling(Standing.WORSE, f"For {row.label}, it {_counted(row.changes)}.")
    if unseen := [n for n in gained if not any(row.label == n and row.objects for row in rows)]:
        return Ruling(Standing.UNSURE, f"The slides that are set aside hold no {unseen[0]}.")
    changes = Changes.total([row.changes for row in rows])
    return _tested(_standing(changes, _SURE), changes)


def rule_on_choices(earlier: Changes, chosen: Changes, *, is_complete: bool) -> Ruling:
    """Add a person's blind choices, where `mended` counts those for the new model."""
    changes = Changes.total([earlier, chosen])
    new, old = ("once" if count == 1 else f"{count} times" for count in chosen)
    reason = f"Side by side, you chose the new one {new} and the old {old}."
    if any(earlier):
        reason += f" On tissue that it did not learn from, it {_counted(earlier)}."
    if sum(chosen) < _MIN_CHOICES and not is_complete:
        return Ruling(Standing.UNSURE, reason, changes)
    return Ruling(_standing(changes, _LIKELY if is_complete else _SURE), reason, changes)


def rule_with_nothing_to_show(earlier: Changes) -> Ruling | None:
    """No more evidence can be had, so less of it is enough. None if it is still too little."""
    standing = _standing(earlier, _LIKELY)
    return None if standing is Standing.UNSURE else _tested(standing, earlier)


def unlearned_lesion(new: Evaluation, gained: Sequence[str]) -> str | None:
    for name in gained:
        rights = [right for _, lesion, right in new.namings if lesion == name]
        if len(rights) >= MIN_OBJECTS and np.mean(rights) < _LEARNED:
            return f"It has not learned {name} yet: it names {sum(rights)} of {len(rights)}."
    return None


def forgotten(synthetic_rows: Sequence[Row]) -> str | None:
    """For the classes that nobody has corrected, from a comparison on synthetic tissue."""
    for row in synthetic_rows:
        if row.objects >= MIN_OBJECTS and row.gain < -_FORGETTING:
            return f"It has forgotten {row.label}: on synthetic tissue, it went {row.cells[3]}."
    return None


def _standing(changes: Changes, level: float) -> Standing:
    chance = chance_better(changes)
    if chance > level:
        return Standing.BETTER
    return Standing.WORSE if chance < 1 - level else Standing.UNSURE


def _tested(standing: Standing, changes: Changes) -> Ruling:
    return Ruling(
        standing, f"On tissue that it did not learn from, it {_counted(changes)}.", changes
    )


def _counted(changes: Changes) -> str:
    errors = "error" if changes.mended == 1 else "errors"
    return f"mends {changes.mended} {errors} and makes {changes.broken} new"
