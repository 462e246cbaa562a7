"""The part of the Train page that says what to review next."""

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QFileDialog, QListWidget

from napari_renal.learn.fields import Suggestion, by_slide, suggest_fields, waiting_suggestions
from napari_renal.viewer.pages.page import Page
from napari_renal.viewer.pages.train.choice import ModelChoice
from napari_renal.viewer.widgets import combo, label, tooltip


class Suggestions:
    def __init__(self, page: Page, models: ModelChoice) -> None:
        self._page, self._models = page, models
        self._desk, self._messenger = page.desk, page.messenger
        self._waiting: list[Suggestion] = []
        self.class_name = combo("The class to find regions for")
        self.class_name.currentIndexChanged.connect(page.refresh_soon)
        self.draw = page.button(
            "What next?", "Draw fields to correct by lot, from all the study's slides", self._draw
        )
        self.list = QListWidget()
        self.list.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setFixedHeight(3 * (page.fontMetrics().height() + 8))
        self.list.setToolTip(tooltip("Click a region to see it."))
        self.list.clicked.connect(lambda _: self._messenger.catching()(self._look)())
        self.review = page.button(
            "Review", "Step through the suggested regions of the selected slide", self._review
        )
        self.qupath = page.button(
            "To QuPath…", "Write a QuPath project that holds these regions", self._to_qupath
        )
        page.add(label("1  Correct where the model is wrong", bold=True))
        page.add(self.class_name, self.draw)
        page.add(self.list)
        page.add(self.review, self.qupath)

    def refresh(self) -> None:
        model = self._models.model
        classes = list(model.card.classes) if model else []
        if classes != [self.class_name.itemText(i) for i in range(self.class_name.count())]:
            with QSignalBlocker(self.class_name):
                self.class_name.clear()
                self.class_name.addItems(classes)
                self.class_name.setCurrentText(self._desk.options.class_name)
        waiting = waiting_suggestions(self._desk.study, self.class_name.currentText())
        if waiting != self._waiting:
            self._waiting = waiting
            self.list.clear()
            self.list.addItems([f"{item.slide}: field {n}" for n, item in enumerate(waiting, 1)])
            self.list.setCurrentRow(0)
        self.draw.setEnabled(model is not None)
        for widget in (self.list, self.review, self.qupath):
            widget.setVisible(bool(waiting))

    @property
    def _selected(self) -> Suggestion:
        return self._waiting[max(self.list.currentRow(), 0)]

    def _draw(self) -> None:
        study, model = self._desk.study, self._models.require()
        name = self.class_name.currentText()
        task = self._page.tasks.run(
            lambda: suggest_fields(study, model, name),
            description="Drawing fields",
            on_result=lambda _: self._messenger.say("Press Review to step through the regions."),
        )
        task.finished.connect(self._page.refresh_soon)

    def _look(self) -> None:
        chosen = self._selected
        self._desk.open_named(chosen.slide)
        self._desk.show_region(chosen.region)

    def _review(self) -> None:
        slide, name = self._selected.slide, self.class_name.currentText()
        regions = by_slide(self._waiting)[slide]
        self._desk.open_named(slide)
        self._desk.sweep(regions, name)
        self._messenger.say("")

    def _to_qupath(self) -> None:
        from napari_renal.exchange.qupath import export_qupath, next_steps

        study, regions = self._desk.study, by_slide(self._waiting)
        if folder := QFileDialog.getExistingDirectory(
            self._page, "Choose a folder for the project"
        ):
            self._page.tasks.run(
                lambda: export_qupath(study, folder, regions=regions),
                description="Writing a QuPath project",
                on_result=lambda path: self._messenger.say(f"Wrote {path}. {next_steps(path)}"),
            )
