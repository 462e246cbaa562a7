"""The errors that ten minutes remove, what that costs elsewhere, and whether ranking helps."""

from argparse import Namespace
from pathlib import Path

import numpy as np

from benchmarks.learning.bench import Bench, once, spread
from benchmarks.learning.trials import Trial, trials_of
from napari_renal.models import Model


def report(args: Namespace) -> None:
    for name in args.shifts:
        trials = trials_of(name, args.seeds, args.data, args.work)
        shipped = [trial.shipped for trial in trials]
        before = [one.errors for one in shipped]
        print(f"{name}: errors {before}, F1 {spread([one.f1 for one in shipped])}", flush=True)
        for method in args.methods:
            learnt = [trial.learnt(method) for trial in trials]
            after = [one.errors for one in learnt]
            gains = np.subtract([one.f1 for one in learnt], [one.f1 for one in shipped])
            print(
                f"{name}, {method}: errors {after}, {1 - sum(after) / max(sum(before), 1):.0%} "
                f"removed, F1 {spread([one.f1 for one in learnt])}; adopted "
                f"{[int(one.is_adopted) for one in learnt]}, keys {[one.keys for one in learnt]}; "
                f"F1 gained {gains.round(3).tolist()}",
                flush=True,
            )


def report_forgetting(args: Namespace) -> None:
    """On test images of the same species from a set that the model learnt from, adopted or not."""
    for name in args.shifts:
        trials = trials_of(name, args.seeds, args.data, args.work)
        if (original := trials[0].shift.original) is None:
            continue
        before = _on_original(trials[0], trials[0].model, args.data)
        for method in args.methods:
            after = [_on_original(t, t.learnt(method).model, args.data) for t in trials]
            print(f"{name}, {method}: {original.index} {before:.3f} → {spread(after, '.3f')}")


def report_ranking(args: Namespace) -> None:
    """On the shifts that hold more than can be reviewed in the time."""
    for name in (name for name in args.shifts if name in ("nuclei", "nephrin")):
        trials = trials_of(name, args.seeds, args.data, args.work)
        for arm in ("lot", "doubt", "errors"):
            removed = [trial.shipped.errors - trial.learnt("adapt", arm).errors for trial in trials]
            print(f"{name}, by {arm}: removed {np.mean(removed):.1f} errors, {removed}", flush=True)


def _on_original(trial: Trial, model: Model, data: Path) -> float:
    shift, home = trial.shift, trial.folder.parent

    def measure() -> float:
        source = shift.original
        assert source is not None
        images = source.read(data, model.card, shift.class_name, "test")[:: shift.original_step]
        bench = Bench.shared(home, images, trial.model, source.species)
        return trial.tally(model, bench).scores()[shift.original_metric]

    return once(home / f"original-{model.digest[:12]}.json", measure)
