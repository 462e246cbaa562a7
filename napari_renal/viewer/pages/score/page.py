"""The Score page: a sheet's proposals, the reader's scores and diagnosis, and the report."""

from collections.abc import Mapping
from pathlib import Path

from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QFileDialog, QLineEdit

from napari_renal.errors import RenalError
from napari_renal.measure.audit.questions import SCARRED
from napari_renal.measure.scores import Card, Line, read_cards, readers_agreement, set_scores
from napari_renal.measure.scores.agreement import NO_PAIRS, Agreement, Disagreement
from napari_renal.measure.scores.sheets import score_findings_of
from napari_renal.study.biopsies import biopsy_of
from napari_renal.study.classes import IFTA
from napari_renal.study.scores import DIAGNOSIS
from napari_renal.viewer.desk import Desk
from napari_renal.viewer.editing.options import Tool
from napari_renal.viewer.messenger import Messenger
from napari_renal.viewer.pages.page import Page
from napari_renal.viewer.pages.score.agreement import AgreementDialog
from napari_renal.viewer.pages.score.lines import AUDIT, DRAW, JUDGE, Lines
from napari_renal.viewer.tasks import Task, TaskRunner
from napari_renal.viewer.widgets import combo, label

_LAST_SHEET = "last_sheet"
_KEYS = "Digits score, Enter confirms, Delete takes back."


class ScorePage(Page):
    suits_blind_read = True

    def __init__(self, desk: Desk, tasks: TaskRunner, messenger: Messenger) -> None:
        super().__init__(desk, tasks, messenger)
        self.cards: dict[str, Card] = {}
        self._task: Task | None = None
        self._is_stale = False
        self._reading = desk.options.reader, desk.options.blind
        self.sheet = combo("The score sheet. A study can have its own: see the manual.")
        self.sheet.activated.connect(self._on_sheet_chosen)
        self.confirm = self.button("Confirm all", "Confirm every proposal", self._confirm)
        self.summary, self.caution, self.meanings = label(bold=True), label(), label()
        self.lines = Lines()
        self.lines.scored.connect(self._on_scored)
        self.lines.followed.connect(self._on_followed)
        self.lines.current_changed.connect(self._explain)
        self.diagnosis = QLineEdit(placeholderText="Diagnosis, in your own words")
        self.diagnosis.textEdited.connect(self._on_diagnosis_edited)
        self.agreement = self.button(
            "Agreement…", "Kappa between readers, and the scores to settle", self._compare
        )
        self.report = self.button("Save report…", "This slide's report, to file", self._report)
        self.add(self.sheet, self.confirm)
        self.add(self.summary)
        self.add(self.caution)
        self.add(self.lines, stretch=1)
        self.add(self.meanings)
        self.add(self.diagnosis)
        self.add(self.agreement, self.report)
        desk.slide_changed.connect(self._start_afresh)
        desk.objects_changed.connect(self.refresh_soon)
        desk.options_changed.connect(self._on_options_changed)
        self._start_afresh()

    @property
    def card(self) -> Card | None:
        return self.cards.get(self.sheet.currentData())

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._wants_keys = True

    def refresh(self) -> None:
        if self._wants_keys:  # not in showEvent: the dock takes the focus after that
            self._wants_keys = False
            self.lines.setFocus()
        store, blind = self.desk.store, self.desk.options.blind
        self._is_stale = self._task is not None
        if store is None or self._is_stale:
            return
        study, name = self.desk.study, store.name

        def read() -> dict[str, Card]:
            with study.store(name) as own:  # strokes must not wait for this connection
                return read_cards(study, own, blind=blind)

        def show(cards: dict[str, Card]) -> None:
            if self.desk.store is store and self.desk.options.blind == blind:
                self._show(cards)

        self._task = self.tasks.run(read, on_result=show)
        self._task.finished.connect(self._on_finished)

    def _on_finished(self) -> None:
        self._task = None
        if self._is_stale:
            self.refresh_soon()

    def _start_afresh(self) -> None:
        self._wants_keys = True
        with self.messenger.catching():
            self._show({})
        self.refresh_soon()

    def _on_options_changed(self) -> None:
        if self._reading != (now := (self.desk.options.reader, self.desk.options.blind)):
            self._reading = now
            self._start_afresh()

    def _show(self, cards: dict[str, Card]) -> None:
        """The scores are read here, as a key may have changed them since the cards were made."""
        store, blind = self.desk.store, self.desk.options.blind
        scores = store.scores.all(blind=blind) if store else []
        self.cards = {name: card.with_scores(scores) for name, card in cards.items()}
        if cards:
            self.sheet.clear()
            for name, each in cards.items():
                self.sheet.addItem(each.sheet.title, name)
            last = self.sheet.findData(self.desk.study.setting(_LAST_SHEET))
            self.sheet.setCurrentIndex(max(last, 0))
        card = self.card
        self.lines.show_card(card)
        waiting = "Reading the slide…" if store else "Open a slide on the Slides page."
        self.summary.setText(card.summary if card else waiting)
        self.caution.setText((card and card.caution) or "")
        self.caution.setVisible(bool(self.caution.text()))
        self.confirm.setEnabled(bool(card and card.to_confirm))
        self.agreement.setEnabled(not blind)
        self.report.setEnabled(store is not None and not blind)
        self.diagnosis.setEnabled(store is not None)
        own = store.scores.diagnoses().get(store.journal.reader, "") if store else ""
        if self.diagnosis.text().strip() != own:
            self.diagnosis.setText(own)

    def _explain(self) -> None:
        line = self.lines.current
        meanings = [f"{n}: {text}" for n, text in enumerate(line.item.values)] if line else []
        self.meanings.setText("\n".join([*meanings, _KEYS]) if line else "")

    def _on_sheet_chosen(self) -> None:
        self._choose_sheet(self.sheet.currentData())

    def _choose_sheet(self, name: str) -> None:
        with self.messenger.catching():
            self.desk.study.set_setting(_LAST_SHEET, name)
            self._show(self.cards)
        self.lines.setFocus()

    def _save(self, values: Mapping[str, int | str | None]) -> None:
        store = self.desk.require_stage().session.store
        set_scores(self.desk.study, store, values, blind=self.desk.options.blind)
        self._show(self.cards)

    def _on_scored(self, column: str, value: int | None) -> None:
        with self.messenger.catching():
            self._save({column: value})
            self.messenger.say("Score taken back." if value is None else "Score saved.")

    def _on_diagnosis_edited(self, text: str) -> None:
        """Each keystroke is saved, since a key can change the slide at any moment."""
        with self.messenger.catching():
            self._save({DIAGNOSIS: text})

    def _confirm(self) -> None:
        if self.card:
            self._save(self.card.to_confirm)
            self.messenger.say("Proposals confirmed.")

    def _on_followed(self, line: Line, link: str) -> None:
        with self.messenger.catching():
            if link in (AUDIT, DRAW) and self.desk.options.blind:
                raise RenalError("A blinded read hides the scarring. Score this item by eye.")
            if link == AUDIT:
                from napari_renal.viewer.pages.measure.audit import open_audit  # loads matplotlib

                open_audit(self, SCARRED.name)
            elif link == DRAW:
                self.desk.options.class_name, self.desk.options.tool = IFTA, Tool.POLYGON
                self.desk.page_requested.emit("Review")
                self.messenger.say("Drag around each scarred area. With none, score it by eye.")
            elif link == JUDGE and self.card and line.item.rule:
                self._judge(self.card, line.item.rule.of)
            elif line.proposal.share:
                self._show_next(line.item.title, line.proposal.share.behind)

    def _judge(self, card: Card, class_name: str) -> None:
        """Start a review in which accepting an object vouches for the sheet's findings."""
        stage = self.desk.require_stage()
        score_findings_of(self.desk.study, card.sheet, class_name)
        self.desk.options.class_name = class_name
        self.desk.select([])
        self.desk.page_requested.emit("Review")
        stage.reviewer.stop_sweep()
        stage.reviewer.accept()

    def _show_next(self, title: str, ids: tuple[str, ...]) -> None:
        shown = [ids.index(item.id) for item in self.desk.selection if item.id in ids]
        index = (shown[0] + 1) % len(ids) if shown else 0
        self.desk.go_to(ids[index])
        self.messenger.say(
            f"{title}: {index + 1} of {len(ids)}" + ". Click again." * (len(ids) > 1)
        )

    def _compare(self) -> None:
        def show(found: Agreement) -> None:
            if found.table.empty:
                raise RenalError(NO_PAIRS)
            dialog = AgreementDialog(found, self)
            dialog.chosen.connect(self._settle)
            dialog.show()

        study = self.desk.study
        self.tasks.run(
            lambda: readers_agreement(study), description="Comparing readers", on_result=show
        )

    def _settle(self, disagreement: Disagreement) -> None:
        with self.messenger.catching():
            self.desk.open_named(disagreement.slide)
        self._choose_sheet(disagreement.sheet)

    def _report(self) -> None:
        study, name = self.desk.study, self.desk.require_stage().session.name
        path, _ = QFileDialog.getSaveFileName(self, "Save report", f"{name}.html", "Page (*.html)")
        if not path:
            return

        def write() -> Path:
            from napari_renal.report.biopsy import write_report
            from napari_renal.report.whole_biopsy import write_biopsy_report

            if len(slides := biopsy_of(study, name).slides) > 1:
                return write_biopsy_report(study, slides, Path(path))
            with study.store(name) as store:
                return write_report(study, store, Path(path))

        self.tasks.run(
            write,
            description="Writing the report",
            on_result=lambda written: self.messenger.say(f"Wrote {written}"),
            can_cancel=False,
        )
