"""How often the gate adopts a model that the test slides show to be better, or worse.

The models are the shipped one and what it learns from a careful and a careless reviewer. Each is
tried against each. Validation holds one image, in which the reviewer accepted the old model's good
outlines.
"""

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations, product

import numpy as np

from benchmarks.learning.reviewer import GOOD_ENOUGH_IOU, preference
from benchmarks.learning.trials import trials_of
from napari_renal.learn.evaluate import comparison, gate
from napari_renal.learn.evaluate.differences import differences
from napari_renal.learn.evaluate.evaluation import Prediction, score
from napari_renal.learn.evaluate.gate import Standing
from napari_renal.learn.evaluate.metrics import Matching
from napari_renal.learn.evaluate.paired import Changes
from napari_renal.models import Model

MARGIN = 0.05
_LARGE_ENOUGH = "scarred", "nuclei"  # to teach, to validate and to leave some unreviewed


def report(args: Namespace) -> None:
    for name in (name for name in args.shifts if name in _LARGE_ENOUGH):
        _report_pairs(name, args)


def _report_pairs(name: str, args: Namespace) -> None:
    counts: Counter[tuple[str, str]] = Counter()
    keys = []
    for trial in trials_of(name, args.seeds, args.data, args.work):
        rng, pool = np.random.default_rng(trial.seed), trial.benches[0]
        order = rng.permutation(list(pool.truth)).tolist()
        taught, others = order[:2], order[2:]
        arms = product(args.methods, ("lot", "careless"))
        models = [trial.shipped, *(trial.learnt(method, arm, taught) for method, arm in arms)]
        found = [pool.predictions(one.model, others) for one in models]
        f1 = [one.f1 for one in models]
        tallies = (score(trial.model, own).total(trial.shift.class_name) for own in found)
        errors = [tally.false_alarms + tally.misses for tally in tallies]
        for old, new in permutations(range(len(models)), 2):
            if abs(f1[new] - f1[old]) >= MARGIN:
                kind = "better" if f1[new] > f1[old] else "worse"
                alone, final, pressed = _gate(trial.model, found[old], found[new], rng)
                counts.update(
                    [(kind, "pairs")] + [(kind, "alone")] * alone + [(kind, "all")] * final
                )
                counts[kind, "at home"] += errors[new] < errors[old]
                keys += [pressed] * bool(pressed)
    for kind in ("better", "worse"):
        print(
            f"gate, {name}: of {counts[kind, 'pairs']} {kind} models, adopted "
            f"{counts[kind, 'all']}; {counts[kind, 'alone']} of them on validation alone; "
            f"{counts[kind, 'at home']} make fewer errors on the study's own untaught images"
        )
    print(f"gate: {len(keys)} choices side by side, with a median of {np.median(keys or [0])} keys")


def _gate(
    model: Model, old: Sequence[Prediction], new: Sequence[Prediction], rng: np.random.Generator
) -> tuple[bool, bool, int]:
    """Whether validation adopts it, whether it is adopted in the end, and the keys that took."""
    pairs = list(zip(old, new, strict=True))
    checked = [_as_reviewed(*pairs[0])]
    sides = (score(model, side) for side in zip(*checked, strict=True))
    rows = [row for row in comparison.compare(model.card, *sides) if row.label != comparison.LESION]
    ruling = gate.rule(rows)
    alone, earlier, choices = ruling.standing is Standing.BETTER, ruling.changes, []
    shown = [
        (difference, first.image.objects)
        for first, second in pairs[1:]
        for area in first.image.complete.values()
        for difference in differences(model.card, first.objects, second.objects, area)
    ]
    order = rng.permutation(len(shown))[: gate.MAX_CHOICES]
    for index in order:
        if ruling.standing is not Standing.UNSURE:
            break
        difference, truth = shown[index]
        choices.append(preference((difference.old, difference.new), truth, rng))
        chosen = Changes(choices.count(1), choices.count(0))
        ruling = gate.rule_on_choices(earlier, chosen, is_complete=len(choices) == len(order))
    if not shown and ruling.standing is Standing.UNSURE:
        ruling = gate.rule_with_nothing_to_show(earlier) or ruling
    return alone, ruling.standing is Standing.BETTER, len(choices)


def _as_reviewed(old: Prediction, new: Prediction) -> tuple[Prediction, Prediction]:
    truth = list(old.image.objects)
    for found, true in Matching(truth, old.objects, GOOD_ENOUGH_IOU).partner.items():
        truth[true] = replace(truth[true], geometry=old.objects[found].geometry)
    image = replace(old.image, objects=truth)
    return replace(old, image=image), replace(new, image=image)
