"""Twenty kills at random moments: ten in runs and ten in edits, on one study."""

import random
import signal
import sqlite3
import time
from contextlib import closing

from napari_renal import Study, analyze
from tests.reliability import children
from tests.segment import toys

pytestmark = children.needs_linux


def kill_during_a_step(rng, target, *arguments):
    """Let a step or two pass to learn their pace, then kill in the next. Gives the last report."""
    process, pipe = children.start(target, *arguments)
    report = pipe.recv()
    for _ in range(rng.randint(1, 2)):
        started = time.perf_counter()
        pipe.send("go")
        report = pipe.recv()
    pace = time.perf_counter() - started
    pipe.send("go")
    time.sleep(rng.uniform(0, pace))
    process.kill()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    return report


def assert_sound(path):
    with closing(sqlite3.connect(path)) as sql:
        assert sql.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert sql.execute("SELECT rtreecheck('extents')").fetchall() == [("ok",)]
        query = "SELECT number FROM {} ORDER BY number"
        stored, indexed = (sql.execute(query.format(t)).fetchall() for t in ("objects", "extents"))
        assert stored == indexed


def test_kills_lose_no_saved_correction_and_the_run_ends_like_an_unbroken_one(tmp_path):
    slide = toys.write_slide(tmp_path / "slide.tif", toys.scattered(1500, 1100)[0])
    models, study = [model.folder for model in toys.gated()], tmp_path / "study"
    rng, saved, corrections = random.Random(0), 0, {}
    for _ in range(10):
        kill_during_a_step(rng, children.keep_analysing, slide, study, models)
        with Study(study).store("slide") as store:
            assert toys.by_id(store.objects(classes=["Artery"])) == corrections
            assert not store.runs.all()[-1].finished or len(store.runs.all()) == 1
        assert_sound(store.path)

        under_way = kill_during_a_step(rng, children.keep_editing, study, saved + 1)
        with Study(study).store("slide") as store:
            saved = int(store.journal.next_undo)
            corrections = toys.by_id(store.objects(classes=["Artery"]))
        assert saved in (under_way - 1, under_way)
        assert [item.name for item in corrections.values()] == [str(saved)] * children.BATCH
        assert_sound(store.path)

    analyze(slide, study, models=models, device="cpu")
    analyze(slide, tmp_path / "unbroken", models=models, device="cpu")
    unbroken = toys.stored(tmp_path / "unbroken")["slide"]
    assert toys.stored(study)["slide"] == unbroken | corrections
    with Study(study).store("slide") as store:
        assert [run.model for run in store.runs.all()] == ["tissue", "spots"]
        undone = [int(edit.description) for edit in iter(store.journal.undo, None)]
        assert undone == list(range(saved, 0, -1))
        assert toys.by_id(store.objects()) == unbroken
