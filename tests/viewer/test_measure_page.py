import numpy as np
import pytest
import shapely
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QInputDialog

from napari_renal.samples import synthetic_nephrin
from napari_renal.study import SlideObject
from napari_renal.study.checks import Patch
from tests.measure.builders import mask_outline
from tests.viewer.driver import LEFT, PLAIN

FIBROSIS = "interstitial_fibrosis_percent"


def current(ui, page):
    ui.wait_until(lambda: page.is_current)
    ui.settle()
    return page


@pytest.fixture
def page(ui):
    page = current(ui, ui.page("Measure"))
    page.tabs.setCurrentWidget(page.summary)
    yield page
    for box in (page.objects.colour, *page.summary.maps.values()):
        box.setChecked(False)


@pytest.fixture
def tab(ui, page):
    page.tabs.setCurrentWidget(page.objects)
    page.objects.class_name.setCurrentText("Glomerulus")
    page.objects.feature.setCurrentText("Area (µm²)")
    page.objects.against.setCurrentText("Histogram")
    ui.settle()
    return page.objects


def selected_ids(ui):
    return {item.id for item in ui.desk.selection}


def on_plot(plot, x, y):
    plot.draw()
    left, up = plot.axes.transData.transform((x, y)) / plot.device_pixel_ratio
    return QPoint(round(left), round(plot.height() - up))


def listed(page, title):
    item = page.summary.figures.findItems(title, Qt.MatchFlag.MatchExactly)[0]
    return item.text(1)


def test_sorting_and_clicking_a_row_goes_to_that_object(ui, tab):
    header, table = tab.table.horizontalHeader(), tab.table
    assert not ui.dock.tabs.currentWidget().horizontalScrollBar().isVisible()
    for _ in range(2):
        QTest.mouseClick(header.viewport(), LEFT, PLAIN, QPoint(15, 8))
    assert table.objects.rows["area_um2"].is_monotonic_decreasing
    QTest.mouseClick(table.viewport(), LEFT, PLAIN, QPoint(15, 8))
    largest = max(ui.objects("Glomerulus"), key=lambda item: item.geometry.area)
    assert selected_ids(ui) == {largest.id}
    assert table.objects.index(0, 0).data() == f"{largest.geometry.area:,.0f}"
    assert largest.geometry.contains(shapely.Point(ui.viewer.scene.camera.center[:0:-1]))


def test_selecting_on_the_slide_marks_the_row_and_the_plot(ui, tab):
    tubule = ui.objects("Tubule")[70]
    ui.desk.select([tubule.id])
    assert tab.class_name.currentText() == "Tubule"
    (index,) = tab.table.selectionModel().selectedRows()
    assert tab.table.objects.rows["id"].iloc[index.row()] == tubule.id
    assert tab.table.viewport().rect().contains(tab.table.visualRect(index).center())
    assert tab.plot.marks.get_xdata() == pytest.approx([tubule.geometry.area])


def test_a_click_or_a_drag_in_the_plot_selects(ui, tab):
    rows = tab.table.objects.rows.query("in_summary").sort_values("area_um2")
    smallest, largest = rows.iloc[0], rows.iloc[-1]
    QTest.mouseClick(tab.plot, LEFT, PLAIN, on_plot(tab.plot, largest["area_um2"] * 0.98, 0.5))
    assert largest["id"] in selected_ids(ui) and smallest["id"] not in selected_ids(ui)
    tab.against.setCurrentText("Diameter (µm)")
    QTest.mouseClick(
        tab.plot, LEFT, PLAIN, on_plot(tab.plot, *smallest[["area_um2", "diameter_um"]])
    )
    assert selected_ids(ui) == {smallest["id"]}
    QTest.mousePress(tab.plot, LEFT, PLAIN, QPoint(1, 1))
    QTest.mouseRelease(tab.plot, LEFT, PLAIN, tab.plot.rect().bottomRight())
    assert selected_ids(ui) == set(rows["id"])
    assert len(tab.table.selectionModel().selectedRows()) == len(rows)


def test_everything_follows_an_edit_and_its_undo(ui, page, tab):
    ui.desk.select([ui.objects("Glomerulus")[0].id])
    ui.page("Review")
    ui.keys("Del")
    current(ui, ui.page("Measure"))
    assert (listed(page, "Glomeruli"), tab.table.objects.rowCount()) == ("4", 4)
    ui.keys("Ctrl+Z")
    current(ui, page)
    assert (listed(page, "Glomeruli"), tab.table.objects.rowCount()) == ("5", 5)


def test_colours_follow_the_feature_even_from_another_page(ui, page, tab):
    def drawn():
        ui.stage.overlay.draw()
        return np.array(ui.stage.overlay.layer.data)

    by_class = drawn()
    tab.colour.setChecked(True)
    assert not np.array_equal(drawn(), by_class)
    top = tab.high.text()
    ui.page("Review")
    giant = SlideObject(shapely.Point(500, 400).buffer(300), "Glomerulus")
    ui.store.journal.apply("Draw", after=[giant])
    ui.wait_until(lambda: tab.high.text() != top)
    ui.store.journal.undo()
    ui.desk.refresh()
    tab.colour.setChecked(False)
    assert np.array_equal(drawn(), by_class)


def test_heat_maps_are_layers_over_the_tissue_and_follow_edits(ui, page):
    for box in page.summary.maps.values():
        box.setChecked(True)
    names = {"Cortex", "Interstitial share", "Inflammatory infiltration"}
    assert names <= {layer.name for layer in ui.viewer.layers}
    layer = ui.viewer.layers["Interstitial share"]
    assert np.multiply(layer.data.shape, layer.scale) == pytest.approx((800, 1100), abs=26)
    score = page.measured["interstitial_fibrosis_percent"]
    assert np.nanmean(layer.data) == pytest.approx(score, abs=3)
    ui.store.journal.apply("Delete", before=ui.objects("Tubule"))
    ui.desk.refresh()
    current(ui, page)
    assert np.nanmin(ui.viewer.layers["Interstitial share"].data) == pytest.approx(100)
    page.summary.maps["cortex_area_mm2"].setChecked(False)
    assert "Cortex" not in ui.viewer.layers


def test_the_patient_and_the_cortex_radius_are_saved(ui, page, monkeypatch):
    page.patient.setFocus()
    QTest.keyClicks(page.patient, "P 07\r")
    assert ui.store.record.patient == "P 07"
    area = page.measured["cortex_area_mm2"]
    monkeypatch.setattr(QInputDialog, "getItem", lambda *given: (given[3][2], True))
    monkeypatch.setattr(QInputDialog, "getDouble", lambda *_: (100.0, True))
    ui.press_button(page.summary.radius)
    assert current(ui, page).measured["cortex_area_mm2"] < area / 2
    assert "100 µm (entered by the user)" in page.summary.rule.text()


def test_the_roi_is_stored_for_correction(ui, page, tmp_path):
    nephrin = synthetic_nephrin(256, seed=1)
    ui.desk.open(nephrin.write(tmp_path / "nephrin.tif"))
    current(ui, ui.page("Measure"))
    assert page.status.text().startswith("Nothing to measure") and not page.tabs.isVisible()
    slit = SlideObject(mask_outline(nephrin.mask == 2), "Slit diaphragm")
    ui.store.journal.apply("Draw", after=[slit])
    ui.desk.refresh()
    density = listed(current(ui, page), "Slit length density")
    ui.press_button(page.summary.roi)
    assert ui.objects("Foot-process ROI") and ui.desk.options.class_name == "Foot-process ROI"
    current(ui, ui.page("Measure"))
    assert page.summary.rule.text().startswith("ROI: stored")
    assert listed(page, "Slit length density") == density


def test_without_a_slide_the_page_says_what_to_do(ui, page):
    ui.desk.close_slide()
    ui.page("Measure")
    assert page.status.text() == "Open a slide on the Slides page."
    assert not page.patient.isEnabled()


def begin(ui, page):
    ui.choose("Audit", "Interstitial share of the cortex…")
    dialog = QApplication.activeModalWidget()
    dialog.activateWindow()
    ui.wait_until(dialog.hasFocus, seconds=30)
    return dialog


def test_an_audit_takes_one_key_a_point_and_can_be_undone_stopped_and_resumed(ui, page):
    by_model = page.measured[FIBROSIS]
    shapes = {
        key: shapely.union_all([item.geometry for name in names for item in ui.objects(name)])
        for key, names in (("T", ["Tubule"]), ("O", ["Glomerulus", "Artery", "Vein or tear"]))
    }
    dialog = begin(ui, page)
    first = dialog.point
    ui.keys("Space")
    assert "1 skipped" in dialog.note.text()
    ui.keys("Backspace")
    assert dialog.point == first
    for _ in range(40):
        ui.keys(next((k for k, s in shapes.items() if shapely.contains_xy(s, *dialog.point)), "I"))
    assert dialog.note.text().startswith("40 points. It is saved")
    shown, waiting = dialog.figure.text(), dialog.point
    ui.keys("Esc")
    current(ui, page)
    assert page.measured.figures[FIBROSIS].backing == "audit"
    assert page.measured[f"{FIBROSIS}_low"] < by_model < page.measured[f"{FIBROSIS}_high"]
    percent, low, high = (page.measured[FIBROSIS + end] for end in ("", "_low", "_high"))
    assert shown == f"{percent:.0f} % (95 % interval {low:.0f} to {high:.0f} %)"
    (row,) = page.summary.figures.findItems("audit", Qt.MatchFlag.MatchExactly, 2)
    assert row.isExpanded() and "95 % interval" in row.child(0).text(0)
    assert begin(ui, page).point == waiting
    ui.keys("Esc")
    ui.window.activateWindow()


def test_a_doubt_empties_the_figures_on_the_page_until_it_is_overruled(ui, page):
    patches = [Patch(x, y, 128, 128, unfamiliar=3) for x in range(9) for y in range(7)]
    ui.store.checks.save("by hand", patches)
    ui.desk.refresh()
    assert listed(current(ui, page), "Glomeruli") == "–"
    assert "unlike the kidney" in page.status.text()
    ui.wait_until(lambda: ui.stage.overlay.doubts)
    ui.choose("Doubts", "Overrule: this is kidney")
    assert listed(current(ui, page), "Glomeruli") == "5"
