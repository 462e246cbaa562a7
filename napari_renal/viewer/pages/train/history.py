"""The part of the Train page that compares versions and changes between them."""

import html
from collections.abc import Callable

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QDialog, QLabel, QVBoxLayout

from napari_renal.learn import versions
from napari_renal.learn.evaluate.gate import Standing
from napari_renal.learn.versions import ORIGINAL, PICTURES, Outcome, Version, version_name
from napari_renal.models import Model
from napari_renal.viewer.dialogs import new_folder
from napari_renal.viewer.pages.page import Page
from napari_renal.viewer.pages.train.choice import ModelChoice
from napari_renal.viewer.pages.train.side_by_side import SideBySide
from napari_renal.viewer.widgets import combo, label, tooltip


class History:
    def __init__(self, page: Page, models: ModelChoice, redraw: Callable[[str], None]) -> None:
        """`redraw` takes a model's name, once an adapted version of it has come or gone."""
        self._page, self._models, self._redraw = page, models, redraw
        self._desk, self._messenger = page.desk, page.messenger
        self._versions: list[Version] = []
        self.choice = combo("This study's versions of the model, newest first")
        self.choice.currentIndexChanged.connect(page.refresh_soon)
        self.table = QLabel(textFormat=Qt.TextFormat.RichText, wordWrap=True)
        self.table.setToolTip(
            tooltip("Counted on reviewed tissue that was kept from the new one for the test.")
        )
        self.verdict = label()
        self.compare = page.button(
            "Choose side by side…",
            "A few keys decide between old and new",
            lambda: self.choose(self._selected),
        )
        self.pictures = page.button("Pictures", "See old against new", self._show_pictures)
        self.use = page.button("Use", "Use this version from now on", self._use)
        self.roll_back = page.button("Roll back", "Return to the version before", self._roll_back)
        self.share = page.button("Share…", "Copy this version to a folder", self._share)
        page.add(label("3  See what changed", bold=True))
        page.add(self.choice)
        page.add(self.table)
        page.add(self.verdict)
        page.add(self.compare)
        page.add(self.pictures, self.use, self.roll_back, self.share)

    def refresh(self) -> None:
        study, model = self._desk.study, self._models.model
        known = versions.versions(study, model.name)[::-1] if model else []
        in_use = versions.number_in_use(study, model.name) if model else ORIGINAL
        row = self.choice.currentIndex() if known == self._versions else 0
        self._versions = known
        with QSignalBlocker(self.choice):
            self.choice.clear()
            self.choice.addItems([_title(version, in_use) for version in known])
            self.choice.setCurrentIndex(row)
        for widget in (
            self.choice,
            self.table,
            self.pictures,
            self.use,
            self.roll_back,
            self.share,
        ):
            widget.setVisible(bool(known))
        self.compare.setVisible(bool(known) and self._selected.awaits_choice)
        if not known:
            self.verdict.setText("You can always go back to the original model.")
            return
        version, outcome = self._selected, self._selected.outcome
        self.table.setText(_table(outcome))
        self.table.setVisible(bool(outcome.rows))
        is_used = version.number == in_use
        said = version.summary(in_use), *outcome.notes, _next_step(version, is_used)
        self.verdict.setText(" ".join(said))
        self.pictures.setEnabled((version.folder / PICTURES).exists())
        self.use.setEnabled(outcome.standing is not Standing.WORSE and not is_used)
        self.roll_back.setEnabled(in_use != ORIGINAL)

    def tell(self, version: Version) -> None:
        name = version.folder.parent.name
        is_used = versions.number_in_use(self._desk.study, name) == version.number
        # The page gives the reason. Said here too, it would push the buttons out of sight.
        standing = version.outcome.standing.capitalize()
        self._messenger.say(f"{standing}. {_next_step(version, is_used)}")
        self._page.refresh_soon()
        if is_used and version.outcome.is_quick:
            self._redraw(name)

    def choose(self, version: Version) -> None:
        dialog = SideBySide(self._page, version)
        dialog.settled.connect(self._on_settled)
        dialog.start()

    def _on_settled(self, version: Version) -> None:
        """A version that was taken untested leaves use if it proves worse."""
        name = version.folder.parent.name
        with self._messenger.catching():
            is_used = versions.number_in_use(self._desk.study, name) == version.number
            if is_used and version.outcome.standing is Standing.WORSE:
                self._leave(name)
            elif is_used and version.outcome.is_unsure:
                self._messenger.say(f"Too little to tell. Version {version.number} stays in use.")
                self._page.refresh_soon()
            else:
                self.tell(version)

    @property
    def _selected(self) -> Version:
        return self._versions[self.choice.currentIndex()]

    def _use(self) -> None:
        name, version = self._models.require().name, self._selected
        versions.use_version(self._desk.study, name, version.number)
        self._changed_to(name, version.number, redraw=version.outcome.is_quick)

    def _roll_back(self) -> None:
        self._leave(self._models.require().name)

    def _leave(self, name: str) -> None:
        study = self._desk.study
        left = versions.number_in_use(study, name)
        known = versions.versions(study, name)
        was_quick = any(v.number == left and v.outcome.is_quick for v in known)
        self._changed_to(name, versions.roll_back(study, name), redraw=was_quick)

    def _changed_to(self, name: str, number: int, *, redraw: bool) -> None:
        self._messenger.say(
            f"The study now uses {version_name(number)}. Run it on the Segment page."
        )
        self._page.refresh_soon()
        if redraw:
            self._redraw(name)

    def _share(self) -> None:
        version = self._selected
        model = Model.from_folder(version.folder)
        if folder := new_folder(self._page, f"{model.name}-{version.number}"):
            versions.share(model, folder)
            self._messenger.say(f"Copied to {folder}. It holds no image and no slide's name.")

    def _show_pictures(self) -> None:
        dialog = QDialog(self._page)
        dialog.setWindowTitle(f"Old against new: version {self._selected.number}")
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        column = QVBoxLayout(dialog)
        column.addWidget(QLabel(pixmap=QPixmap(str(self._selected.folder / PICTURES))))
        column.addWidget(label("Reviewed outlines are green; the model's are yellow."))
        dialog.show()


def _title(version: Version, in_use: int) -> str:
    outcome = version.outcome
    state = "in use" if version.number == in_use else outcome.standing if outcome.objection else ""
    how = "adapted" if outcome.is_quick else "trained"
    parts = [f"Version {version.number}", f"{how} from {version_name(outcome.parent)}", state]
    return ", ".join(filter(None, parts))


def _next_step(version: Version, is_in_use: bool) -> str:
    outcome = version.outcome
    if is_in_use and outcome.is_quick:
        return "Correct more and adapt again, or run it on the Segment page. Roll back undoes it."
    if is_in_use:
        return f"Version {version.number} is now in use. Run it on the Segment page."
    if version.awaits_choice:
        return "Choose side by side to decide."
    if outcome.is_unsure:
        return "Correct fields on another slide and try again, or press Use to take it untested."
    if outcome.objection:
        return "Check your corrections, add some on another slide, and try again."
    return f"It was compared with {version_name(outcome.rival)}. Press Use to take it."


def _table(outcome: Outcome) -> str:
    rows = [("", "Objects", "Errors, old → new"), *(row.cells[:3] for row in outcome.rows)]
    lines = ("".join(f"<td>{html.escape(cell)}</td>" for cell in row) for row in rows)
    return f"<table width=100%><tr>{'</tr><tr>'.join(lines)}</tr></table>"
