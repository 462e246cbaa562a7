import numpy as np
import pytest
from shapely import Point, Polygon, box

from napari_renal.errors import StaleEditError, StudyError
from napari_renal.slides import Region
from napari_renal.study import Review, SlideObject, editing, judging


def test_searches_agree_with_looking_at_every_object(store):
    rng = np.random.default_rng(0)
    names = ["Nucleus", "Tubule", None, "O'Brien"]
    items = [
        SlideObject(Point(rng.integers(0, 600, 2)).buffer(rng.integers(1, 60)), names[i % 4])
        for i in range(400)
    ]
    store.journal.apply("Draw", after=items)
    assert set(store.class_names()) == set(names)
    for name in names:
        region = Region(*(rng.integers(50, 300, 4) + 0.25))
        expected = {
            item.id
            for item in items
            if item.class_name == name and item.geometry.envelope.intersects(box(*region.bounds))
        }
        assert {item.id for item in store.objects(region, classes=[name])} == expected
        assert set(store.outlines(region, classes=[name]).ids) == expected
    large = set(store.outlines(store.region, min_size_px=64).ids)
    assert large == {o.id for o in items if o.geometry.bounds[2] - o.geometry.bounds[0] >= 64}
    assert len(store.outlines(store.region, classes=names, limit=150).ids) == 150
    assert store.counts()["Tubule", Review.EDITED] == 100


def test_a_view_costs_the_same_however_many_nuclei_lie_elsewhere(store):
    def steps_for_a_view():
        steps = []
        with store._database.reading() as sql:
            sql.set_progress_handler(lambda: steps.append(1), 10)
            assert len(store.outlines(Region(0, 0, 95, 95), classes=["Nucleus"]).ids) == 100
            assert store.objects(store.region, classes=["Glomerulus"]) == []
            assert len(store.outlines(store.region, classes=["Nucleus"], limit=50).ids) == 50
            assert store.scribbles(store.region) == []
            sql.set_progress_handler(None, 0)
        return len(steps)

    def add_nuclei(rows):
        spots = [box(x, y, x + 4, y + 4) for x in range(0, 1000, 10) for y in rows]
        store.journal.apply("Add", after=[SlideObject(spot, "Nucleus") for spot in spots])

    add_nuclei(range(0, 100, 10))
    few = steps_for_a_view()
    add_nuclei(range(100, 1000, 10))
    assert steps_for_a_view() < 1.5 * few


def test_an_outline_that_crosses_itself_is_not_saved(store):
    bow_tie = Polygon([(0, 0), (9, 9), (9, 0), (0, 9)])
    with pytest.raises(StudyError, match="crosses itself"):
        store.journal.apply("Draw", after=[SlideObject(bow_tie, "Tubule")])
    assert store.objects() == []


def test_a_second_window_sees_changes_and_cannot_overwrite_them(study, store, predict):
    (item,) = predict(box(0, 0, 50, 50))
    with study.store(store.name) as other:
        revision = other.revision
        judging.set_lesion(store, [item], "Crescent")
        assert other.revision > revision
        with pytest.raises(StaleEditError):
            editing.delete(other, [item])
        assert [o.lesion for o in other.objects()] == ["Crescent"]


def test_history_names_each_step_that_stands(store, predict):
    (item,) = predict(box(0, 0, 50, 50))
    (item,) = judging.accept(store, [item]).after
    (item,) = judging.set_lesion(store, [item], "Crescent").after
    judging.set_lesion(store, [item], "Ischemic")
    store.journal.undo()
    steps = store.journal.history(item.id)
    assert [step.description for step in steps] == ["Accept Glomerulus", "Set Crescent"]
    assert all(step.author and step.time for step in steps)


def test_a_new_step_ends_what_could_be_redone(store):
    editing.paint(store, box(0, 0, 9, 9), "Tubule")
    store.journal.undo()
    editing.paint(store, box(20, 0, 29, 9), "Artery")
    assert store.journal.redo() is None
    assert [item.class_name for item in store.objects()] == ["Artery"]


def test_a_run_leaves_a_persons_work_alone(store, predict):
    outlines = [box(x, 0, x + 50, 50) for x in (0, 100, 200, 300)]
    accepted, edited, deleted, untouched = predict(*outlines)
    judging.accept(store, [accepted])
    editing.erase(store, box(100, 0, 120, 50), [edited])
    editing.delete(store, [deleted])
    editing.mark_reviewed(store, box(400, 0, 600, 100), "Glomerulus")
    work = {item for item in store.objects() if item.id != untouched.id}
    (new,) = predict(*(o.buffer(2) for o in outlines), box(450, 10, 490, 50))
    assert new.geometry.contains(untouched.geometry)
    assert set(store.objects()) == {*work, new}


def test_redo_after_a_run_leaves_no_double(store, predict):
    (item,) = predict(box(0, 0, 50, 50))
    accepted = judging.accept(store, [item]).after
    store.journal.undo()
    predict(box(1, 1, 51, 51))
    store.journal.redo()
    assert store.objects() == list(accepted)


@pytest.mark.parametrize("undone", [True, False])
def test_an_outline_that_returns_after_a_run_takes_the_predictions_place(store, predict, undone):
    drawn = SlideObject(box(10, 10, 50, 50), "Glomerulus")
    journal = store.journal
    journal.apply("Draw", after=[drawn])
    bring_back, take_away = (journal.redo, journal.undo) if undone else (journal.undo, journal.redo)
    journal.undo() if undone else journal.apply("Delete", before=[drawn])
    double, other = predict(box(12, 10, 52, 50), box(100, 10, 140, 50))
    for _ in range(2):
        bring_back()
        assert set(store.objects()) == {drawn, other}
        take_away()
        assert set(store.objects()) == {double, other}


def test_one_class_name_is_not_read_letter_by_letter(store, predict):
    found = predict(box(10, 10, 50, 50))
    assert store.objects(classes="Glomerulus") == found
