from dataclasses import replace

import pytest
import shapely
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QDialog, QFileDialog, QInputDialog

from napari_renal.learn import versions
from napari_renal.learn.request import Request
from napari_renal.models import load_model
from napari_renal.segment import run_models
from napari_renal.study import Study, Verdict, editing
from napari_renal.study.findings import ISCHEMIC, NO_LESION
from napari_renal.viewer.editing.finding_keys import keyed_findings
from napari_renal.viewer.pages.train.grid import Grid
from napari_renal.viewer.pages.train.side_by_side import SideBySide
from tests.learn import discs


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return discs.train_start(tmp_path_factory.getbasetemp() / "discs")


def open_page(window, study, model):
    window.reset(study)
    window.desk.options.extra_models = (model,)
    page = window.page("Train").outlines
    window.page("Train").tabs.setCurrentWidget(page)
    window.settle()
    page.models.setCurrentText("Discs")
    window.settle()
    return page


def test_what_next_leads_into_a_sweep(window, model, tmp_path):
    study = Study(tmp_path / "study", create=True)
    for seed in range(2):
        discs.add_slide(study, seed, reviewed=False)
    page = open_page(window, study, model)
    window.press_button("What next?")
    page.suggestions.list.setCurrentRow(1)
    chosen = page.suggestions.list.currentItem().text()
    window.press_button("Review")
    assert chosen.startswith(window.store.name) and "Press Review" not in window.message
    window.keys("Return")
    assert len(window.store.reviewed_regions("Glomerulus")) == 1
    assert window.page("Train").outlines.suggestions.list.count() == 1


def test_train_cancel_resume_share_and_roll_back(window, model, tmp_path, monkeypatch):
    study = Study(tmp_path / "study", create=True)
    study.add_class("<b>Cast & co")
    for seed in range(4):
        discs.add_slide(study, seed, decoys=0.5)
    page = open_page(window, study, model)
    page.also.menu().actions()[1].trigger()
    assert page.request() == Request(new_classes=("<b>Cast & co",))
    window.press_button("Train")
    assert "To learn <b>Cast & co, the model needs 10" in window.message
    page.also.menu().actions()[1].trigger()

    QTest.mouseClick(page.train, Qt.MouseButton.LeftButton)
    window.wait_until(lambda: "Learning outlines" in page.stage.text())
    window.press_button("Cancel")
    assert "stopped" in window.message and not study.setting("models")

    # Enough to learn, however many steps were taken before the click on Cancel arrived.
    request = replace(page.request(), steps=500, learning_rate=2e-3)
    monkeypatch.setattr(page, "request", lambda: request)
    window.press_button("Resume")
    assert "Version 1 is now in use" in window.message
    assert page.choice.model == load_model("discs", study) and "→" in page.history.table.text()
    assert page.sizeHint().width() <= window.dock.tabs.width()

    window.press_button("Pictures")
    assert page.findChild(QDialog).close()
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    window.press_button("Share…")
    assert load_model(tmp_path / "discs-1").digest == page.choice.model.digest
    window.press_button("Export reviewed regions…")
    assert (tmp_path / "discs-set/index.csv").exists()
    window.press_button("Roll back")
    assert page.choice.model == model
    window.press_button("Use")
    assert page.choice.model.card.title == "Discs (version 1)"


def press(window, dialog, *keys):
    for key in keys:
        QTest.keyClick(dialog, getattr(Qt.Key, f"Key_{key}"))
        window.settle()


def test_keys_teach_a_new_finding_and_the_suggestions_follow(window, tmp_path, monkeypatch):
    study, lesions = Study(tmp_path / "study", create=True), {}
    for seed in range(3):
        lesions |= discs.add_predicted_slide(study, seed, lesions=(NO_LESION, ISCHEMIC))
    window.reset(study)
    train = window.page("Train")
    train.tabs.setCurrentWidget(page := train.findings)
    window.settle()
    monkeypatch.setattr(QInputDialog, "getText", lambda *_: ("Dark core", True))
    window.press_button("New…")
    window.page("Review")
    reviewer = window.stage.reviewer

    def suggested():
        return {o.id for o in reviewer.queue.waiting if "Dark core" in reviewer.describe(o)}

    key = next(
        k
        for k, name in keyed_findings(study.vocabulary, "Glomerulus").items()
        if name == "Dark core"
    )
    window.keys("Return")
    assert not suggested()
    while not suggested():
        window.keys(*[key] * (lesions[reviewer.current_id] == ISCHEMIC), "Return")
        window.settle()
    ahead = [item.id for item in reviewer.queue.waiting if item.id != reviewer.current_id]
    assert suggested() == {one for one in ahead if lesions[one] == ISCHEMIC}

    window.desk.select([example := min(suggested())])
    window.keys("Return")
    assert window.store.get([example])[example].verdict("Dark core") is Verdict.PRESENT
    window.desk.set_reader("Second", blind=True)
    assert not suggested()
    window.desk.set_reader("First")

    window.page("Train")
    window.desk.select([example])
    window.press_button("More like this…")
    grid = page.findChild(Grid)
    assert all(tile.answer and lesions[tile.member.item.id] == ISCHEMIC for tile in grid.tiles)
    second = grid.tiles[1].member
    press(window, grid, "X", "Right", "Space", "Return")
    with study.store(second.slide) as store:
        assert store.get([second.item.id])[second.item.id].verdict("Dark core") is Verdict.ABSENT
        assert "right on 1" in grid.progress.text() or "right on 2" in grid.progress.text()
        press(window, grid, "Backspace", "Escape")
        assert store.get([second.item.id])[second.item.id] == second.item
    assert "Not in the figures" in page.standing.text() and not page.enter.isEnabled()
    window.window.activateWindow()


def test_adapting_redraws_the_view_and_keys_choose_between_versions(window, model, tmp_path):
    study = Study(tmp_path / "study", create=True)
    decoys = discs.add_slide(study, 0, decoys=0.5, reviewed=False)
    discs.add_slide(study, 1, decoys=0.5)
    with study.store("slide0") as store, study.open_slide(store) as slide:
        list(run_models(slide, store, [model]))
    page = open_page(window, study, model)
    assert "enough to adapt" in page.readiness.text() and len(window.objects("Glomerulus")) > 16
    window.press_button("Adapt now")
    assert abs(len(window.objects("Glomerulus")) - (20 - len(decoys))) <= 1

    page.request = lambda: Request(steps=1)
    window.press_button("Train")
    del page.request
    assert "Too little to tell" in window.message
    window.press_button("Choose side by side…")
    dialog = page.findChild(SideBySide)
    choosing = dialog.choosing
    while not choosing.is_over:
        press(window, dialog, "Left" if choosing.sides[0].outline.is_empty else "Right")
    assert "Worse" in window.message and versions.number_in_use(study, "discs") == 1
    window.window.activateWindow()


def test_scribbles_change_no_object_and_keys_adopt_what_they_taught(window, model, tmp_path):
    study = Study(tmp_path / "study", create=True)
    decoys = discs.add_slide(study, 0, decoys=0.5, reviewed=False)
    with study.store("slide0") as store, study.open_slide(store) as slide:
        list(run_models(slide, store, [model]))
    page = open_page(window, study, model)
    before, alt = window.objects("Glomerulus"), Qt.KeyboardModifier.AltModifier
    rounds = [disc.geometry for disc in discs.draw(0, decoys=0.5)[1]]
    window.keys("Q")
    for shapes, held in ((rounds[:3], Qt.KeyboardModifier.NoModifier), (decoys[:4], alt)):
        for x, y in (shape.centroid.coords[0] for shape in shapes):
            window.drag([(x - 8, y - 8), (x + 8, y - 8), (x - 8, y + 8), (x + 8, y + 8)], held)
    window.click((x, y), Qt.KeyboardModifier.ShiftModifier)
    assert sorted(item.excluded for item in window.store.scribbles()) == [False] * 3 + [True] * 3
    window.keys("Ctrl+Z")
    assert len(window.store.scribbles()) == 7 and window.objects("Glomerulus") == before

    window.press_button("Adapt now")
    assert versions.number_in_use(study, "discs") == 0
    choosing = (dialog := page.findChild(SideBySide)).choosing
    while not choosing.is_over:
        press(window, dialog, "Left" if choosing.sides[0].outline.is_empty else "Right")
    assert versions.number_in_use(study, "discs") == 1
    assert len(window.objects("Glomerulus")) <= len(before) - len(decoys) / 2
    window.window.activateWindow()


@pytest.fixture
def scribbled_study(tmp_path):
    """An adapted version is better here, but nothing is marked reviewed to test it on."""
    study = Study(tmp_path / "study", create=True)
    decoys = discs.add_slide(study, 0, decoys=0.5, reviewed=False)
    rounds = [disc.geometry for disc in discs.draw(0, decoys=0.5)[1]]
    with study.store("slide0") as store:
        for shapes, is_in in ((rounds[:3], True), (decoys[:4], False)):
            for shape in shapes:
                ring = shapely.LineString(shape.buffer(-6).exterior)
                editing.scribble(store, ring, "Glomerulus", is_in=is_in)
    return study


def test_a_version_taken_untested_leaves_use_once_judged_worse(window, model, scribbled_study):
    page = open_page(window, scribbled_study, model)
    window.press_button("Adapt now")
    press(window, page.findChild(SideBySide), "Escape")
    assert window.message == "Too little to tell. Choose side by side to decide."
    window.press_button("Use")
    assert page.history.verdict.text().startswith("In use, untested.")
    window.press_button("Adapt now")
    assert "Nothing is corrected since version 1" in window.message
    window.press_button("Choose side by side…")
    choosing = (dialog := page.findChildren(SideBySide)[-1]).choosing
    while not choosing.is_over:
        press(window, dialog, "Right" if choosing.sides[0].outline.is_empty else "Left")
    assert versions.number_in_use(scribbled_study, "discs") == 0
    assert "Worse" in page.history.verdict.text()
    window.window.activateWindow()


@pytest.mark.parametrize("meanwhile", ["a blinded read", "another study"])
def test_the_choice_waits_for_whoever_has_moved_on(window, model, scribbled_study, meanwhile):
    page = open_page(window, scribbled_study, model)
    QTest.mouseClick(page.adapt, Qt.MouseButton.LeftButton)
    if meanwhile == "a blinded read":
        window.desk.set_reader("Second", blind=True)
    else:
        window.desk.open_study(Study(scribbled_study.folder.with_name("other"), create=True))
    window.page("Train")
    assert versions.find_version(scribbled_study, "discs", 1).awaits_choice
    assert not any(dialog.isVisible() for dialog in page.findChildren(SideBySide))
