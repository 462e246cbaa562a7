"""What a reader can do about a doubted figure: audit it, overrule a check, or see all slides."""

from functools import partial

from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices

from napari_renal.measure import SlideMeasurements
from napari_renal.measure.audit import QUESTIONS
from napari_renal.quality import Doubt, Fault
from napari_renal.segment.batch.record import BATCH_PAGE
from napari_renal.slides import Modality
from napari_renal.viewer.menus import Menu
from napari_renal.viewer.pages.measure.audit import open_audit
from napari_renal.viewer.pages.page import Page

_OVERRULINGS = {
    Fault.UNFAMILIAR: "Overrule: this is kidney",
    Fault.PIXEL_SIZE: "Overrule: the pixel size is right",
    Fault.SPECIES: "Overrule: the species is right",
    Fault.FOLD: "Overrule: there is no fold",
    Fault.INK: "Overrule: there is no ink",
}


class TrustButtons:
    def __init__(self, page: Page) -> None:
        self._page = page
        self._doubts: list[Doubt] = []
        tip = "Answer random points, for a figure with an interval"
        self.audit = page.menu_button("Audit", tip, self._fill_questions)
        tip = "Overrule a quality check, or see all the slides"
        self.checks = page.menu_button("Doubts", tip, self._fill_doubts)

    def follow(self, measured: SlideMeasurements) -> None:
        self.audit.setVisible(measured.survey.record.modality == Modality.BRIGHTFIELD)
        self._doubts = measured.survey.doubts

    def _fill_questions(self, menu: Menu) -> None:
        for name, question in QUESTIONS.items():
            menu.add(f"{question.title}…", partial(open_audit, self._page, name))

    def _fill_doubts(self, menu: Menu) -> None:
        menu.add("All slides at a glance", self._show_all)
        for doubt in self._doubts:
            if doubt.can_be_overruled:
                menu.add(_OVERRULINGS[doubt.fault], partial(self._overrule, doubt.fault))
        if (store := menu.desk.store) and store.checks.overruled():
            menu.add("Let overruled doubts stand again", self._overrule)

    def _overrule(self, fault: Fault | None = None) -> None:
        desk = self._page.desk
        checks = desk.require_stage().session.store.checks
        if fault:
            checks.overrule(fault, desk.study.reader)
        else:
            checks.restore()
        desk.refresh()

    def _show_all(self) -> None:
        from napari_renal.report.batch import write_batch_page

        study = self._page.desk.study
        self._page.tasks.run_reporting(
            lambda report: write_batch_page(
                study, study.slide_names, study.folder / BATCH_PAGE, on_progress=report
            ),
            description="Looking at every slide",
            on_result=lambda path: QDesktopServices.openUrl(QUrl.fromLocalFile(str(path))),
        )
