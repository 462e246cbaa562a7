"""Teaching a finding by 30 verdicts on true outlines, and how long a refit takes."""

import time
from argparse import Namespace
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import shapely

from benchmarks.learning.bench import Bench, once, spread
from benchmarks.learning.shifts import Source
from napari_renal.learn.data.index import read_index
from napari_renal.learn.data.labelled import LabelledImage
from napari_renal.learn.quick.confirming import confirm
from napari_renal.learn.quick.embedding import encoder_digest
from napari_renal.learn.quick.lesson import Lesson
from napari_renal.learn.quick.pool import Pool
from napari_renal.learn.quick.questions import Question
from napari_renal.models import load_model
from napari_renal.study import Origin, Review, SlideObject, Study
from napari_renal.study.classes import GLOMERULUS, TUBULE

FINDING = "New finding"
VERDICTS, AT_ONCE = 30, 10
_YES, _NO = f"{GLOMERULUS}: {FINDING}", GLOMERULUS
_MIN_AREA_PX = 250
_TUBULES = {"distal_tubule": f"{TUBULE}: {FINDING}", "proximal_tubule": TUBULE}
TASKS = {
    "sclerosis by another name": ("glomeruli/he2024", GLOMERULUS, {"1": _NO, "2": _YES}),
    "other lesion": ("glomeruli/bupt", GLOMERULUS, {"1": _NO, "2": _NO, "3": _YES, "4": ""}),
    "distal tubule": ("structures/neptune", TUBULE, _TUBULES),
}


def report(args: Namespace) -> None:
    for title, (index, class_name, values) in TASKS.items():
        folder = args.work / f"{title.replace(' ', '-')}-{encoder_digest()}"
        path = args.data / index / "index.csv"
        trials = partial(_trials, path, class_name, values, folder, args.seeds)
        result = once(folder / f"{args.seeds}.json", trials)
        print(
            f"{title}: balanced accuracy {spread(result['scores'])} after {VERDICTS} verdicts, on "
            f"{result['yes']} with it and {result['no']} without. With all {result['all']} "
            f"verdicts: {spread(result['final'])}; in the figures in {result['trusted']} trials",
            flush=True,
        )


def report_speed(args: Namespace) -> None:
    """From a saved verdict to new suggestions for 5,000 objects on one slide."""
    card = load_model("glomeruli").card
    image = Source("glomeruli/hubmap2021", groups=["donor3"]).read(args.data, card, GLOMERULUS)[0]
    corners = np.random.default_rng(0).uniform(0, 990, (5000, 2))
    boxes = shapely.buffer(shapely.points(corners + 15), 14, quad_segs=16)
    image = replace(image, objects=[SlideObject(box, TUBULE) for box in boxes])
    study = _prepared(args.work / f"speed-{encoder_digest()}", [image], TUBULE).copy("working")
    pool, question, times = _pool(study, TUBULE), Question(TUBULE, FINDING), []
    lesson = Lesson(pool, question)
    for step in range(1, 7):
        confirm(study, question, [(o.member, i % 2 == 0) for i, o in enumerate(lesson.screenful())])
        began = time.perf_counter(), time.process_time()
        deque(pool.refresh(), maxlen=0)
        lesson = Lesson(pool, question)
        assert len(lesson.suggestions) == 5000 - 20 * step
        times.append((time.perf_counter() - began[0], time.process_time() - began[1]))
    wall, processor = np.median(times, axis=0)
    print(f"speed: a refit takes {wall:.2f} s, {processor:.2f} s of it on a processor", flush=True)


def _trials(
    index: Path, class_name: str, values: dict[str, str], folder: Path, seeds: int
) -> dict[str, object]:
    others = dict.fromkeys(("artery", "glomerulus", "tuft", "ptc"), "")
    images = read_index(index, load_model("glomeruli").card, values=others | values, mpp=1.0)
    images = [
        replace(image, objects=[o for o in image.objects if o.geometry.area > _MIN_AREA_PX])
        for image in images
    ]
    truth = {o.geometry: FINDING in o.present for image in images for o in image.objects}
    teaching, testing = (
        _prepared(folder / side, [i for i in images if i.split == side and i.objects], class_name)
        for side in ("train", "test")
    )
    test = _pool(testing.study, class_name)
    true = np.array([truth[member.item.geometry] for member in test.members])

    def accuracy(lesson: Lesson) -> float:
        said = lesson.probabilities(test.members, test.vectors) > 0.5
        return float(said[true].mean() + (~said[~true]).mean()) / 2

    scores, final, trusted = [], [], 0
    for seed in range(seeds):
        lessons = list(_teach(teaching.copy("working"), class_name, truth, seed))
        scores += [accuracy(lesson) for lesson in lessons if sum(lesson.counts) == VERDICTS]
        final.append(accuracy(lessons[-1]))
        trusted += any(lesson.record.shortfall is None for lesson in lessons)
    counts = {"yes": int(true.sum()), "no": int((~true).sum()), "all": sum(lessons[-1].counts)}
    return {"scores": scores, "final": final, "trusted": trusted, **counts}


def _teach(
    study: Study, class_name: str, truth: dict[shapely.Geometry, bool], seed: int
) -> Iterator[Lesson]:
    """The reviewer comes across one example, and then answers the grid until nothing is left."""
    pool, question = _pool(study, class_name), Question(class_name, FINDING)
    examples = [member for member in pool.members if truth[member.item.geometry]]
    members = [examples[np.random.default_rng(seed).integers(len(examples))]]
    while members:
        confirm(study, question, [(member, truth[member.item.geometry]) for member in members])
        deque(pool.refresh(), maxlen=0)
        yield (lesson := Lesson(pool, question))
        given = sum(lesson.counts)
        count = AT_ONCE - given % AT_ONCE if given < VERDICTS else 2 * AT_ONCE
        members = [offer.member for offer in lesson.screenful(count, seed=seed)]


def _prepared(folder: Path, images: Sequence[LabelledImage], class_name: str) -> Bench:
    """The true outlines stand as unreviewed predictions, without their findings."""
    bench = Bench(folder, [], None, "human")
    study = bench.study
    if not study.setting("prepared"):
        study.add_class(class_name, findings=[FINDING])
        for image in images:
            with image.open() as slide, study.add(slide) as store:
                known = {item.geometry for item in store.objects()}
                plain = {"origin": Origin.MODEL, "review": Review.UNREVIEWED, "findings": ()}
                after = [replace(o, **plain) for o in image.objects if o.geometry not in known]
                store.journal.apply("Predict", after=after)
        _pool(study, class_name)  # fills the cache of vectors
        study.set_setting("prepared", True)
    return bench


def _pool(study: Study, class_name: str) -> Pool:
    deque((pool := Pool(study, class_name)).refresh(), maxlen=0)
    return pool
