"""The Score page in a real window, by keys and clicks."""

from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QFileDialog

from napari_renal.study import judging
from napari_renal.viewer.pages.measure.audit import AuditDialog
from napari_renal.viewer.pages.score.agreement import AgreementDialog
from tests.scores.biopsies import give
from tests.viewer.driver import LEFT


def open_sheet(ui, name):
    ui.desk.study.set_setting("last_sheet", name)
    page = ui.page("Score")
    ui.wait_until(lambda: page.card is not None and page.card.sheet.name == name)
    return page


def follow(ui, row, link):
    assert f'href="{link}"' in row.detail.text()
    row.detail.linkActivated.emit(link)
    ui.settle()


def test_a_sheet_leads_to_its_objects_and_is_scored_by_key_and_filed(ui, tmp_path, monkeypatch):
    page = open_sheet(ui, "oxford")
    assert page.summary.text().startswith("M– E– ")
    follow(ui, page.lines.rows[0], "Judge")
    assert not page.isVisible() and len(ui.desk.selection) == 1
    glomeruli = ui.objects("Glomerulus")
    scarred = next(item for item in glomeruli if item.lesion == "No lesion")
    judging.set_finding(ui.store, [scarred], "Segmental sclerosis")
    judging.accept(ui.store, ui.objects("Glomerulus"))
    ui.desk.refresh()
    page = ui.page("Score")
    ui.wait_until(lambda: page.summary.text() == "M0 E0 S1 T– C0")
    follow(ui, page.lines.rows[2], "Show")
    assert [item.id for item in ui.desk.selection] == [scarred.id]

    ui.keys("Return", "1", "Return", "7", "2", "Up", "Delete", "1")
    given = {score.item: score.value for score in ui.store.scores.all()}
    assert given == {"oxford_m": 0, "oxford_e": 1, "oxford_s": 1, "oxford_t": 1}
    assert len(ui.objects("Glomerulus")) == len(glomeruli)  # Delete did not reach the slide
    assert "overruling the proposed 0" in page.lines.rows[1].detail.text()
    ui.press_button(page.confirm)
    assert not page.confirm.isEnabled() and len(ui.store.scores.all()) == 5

    page.diagnosis.setFocus()
    QTest.keyClicks(page.diagnosis, "IgA nephropathy")
    path = tmp_path / "filed.html"
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(path), ""))
    ui.press_button(page.report)
    assert all(part in path.read_text("utf-8") for part in ("M0 E1 S1 T1 C0", "IgA nephropathy"))


def test_scarring_is_audited_from_the_sheet_but_not_in_a_blinded_read(ui):
    page = open_sheet(ui, "oxford")
    follow(ui, page.lines.rows[3], "Audit")
    dialog = page.findChild(AuditDialog)
    for key in [Qt.Key.Key_S] * 20 + [Qt.Key.Key_Escape]:
        QTest.keyClick(dialog, key)
    ui.window.activateWindow()
    ui.wait_until(lambda: "T2" in page.summary.text(), seconds=30)
    ui.desk.options.blind = True
    ui.wait_until(lambda: page.card is not None)
    follow(ui, page.lines.rows[3], "Audit")
    assert "by eye" in ui.message and not any(d.isVisible() for d in page.findChildren(AuditDialog))


def test_a_blinded_reader_sees_no_others_score_and_a_disagreement_is_settled(ui):
    give(ui.desk.study, "Reader Z", ui.store.name, banff_i=3, diagnosis="Rejection")
    ui.desk.options.blind = True
    page = open_sheet(ui, "banff")
    first = page.lines.rows[0]
    assert page.summary.text().startswith("i– ") and "Reader Z" not in first.detail.text()
    assert not (page.diagnosis.text() or page.report.isEnabled() or page.agreement.isEnabled())
    QTest.mouseClick(first.buttons[1], LEFT)
    ui.desk.options.blind = False
    ui.wait_until(lambda: page.lines.rows and "disagree" in page.lines.rows[0].detail.text())

    ui.press_button(page.agreement)
    dialog = page.findChild(AgreementDialog)
    assert dialog.table.topLevelItem(0).text(3) == "0 of 1"
    spot = dialog.to_settle.visualItemRect(dialog.to_settle.item(0)).center()
    QTest.mouseClick(dialog.to_settle.viewport(), LEFT, Qt.KeyboardModifier.NoModifier, spot)
    dialog.close()
    ui.window.activateWindow()
    QTest.mouseClick(page.lines.rows[0].buttons[2], LEFT)
    assert page.summary.text().startswith("i2 ")
    assert "consensus" in page.lines.rows[0].detail.text()
