"""The part of the Train page that improves a model's outlines."""

from collections.abc import Callable, Iterator

import shapely
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QMenu, QSpinBox

from napari_renal.errors import install_advice
from napari_renal.learn.child import train_in_child
from napari_renal.learn.index_export import INDEX, export_index
from napari_renal.learn.quick.trial import adapt_on_study
from napari_renal.learn.readiness import Readiness, readiness
from napari_renal.learn.request import DEFAULT_MINUTES, Request
from napari_renal.learn.retraining import has_unfinished
from napari_renal.learn.train.growth import with_bare_classes
from napari_renal.learn.train.lesions import MIN_EXAMPLES
from napari_renal.learn.versions import Version, number_in_use
from napari_renal.models import available_models, load_model
from napari_renal.models.devices import has_torch
from napari_renal.progress import Progress
from napari_renal.segment import RunOptions, run_models
from napari_renal.segment.slide_options import options_for
from napari_renal.viewer.desk import Desk
from napari_renal.viewer.dialogs import new_folder
from napari_renal.viewer.messenger import Messenger
from napari_renal.viewer.pages.page import Page
from napari_renal.viewer.pages.train.choice import ModelChoice
from napari_renal.viewer.pages.train.history import History
from napari_renal.viewer.pages.train.suggestions import Suggestions
from napari_renal.viewer.tasks import Task, TaskRunner
from napari_renal.viewer.widgets import label, tooltip


class OutlinesPage(Page):
    def __init__(self, desk: Desk, tasks: TaskRunner, messenger: Messenger) -> None:
        super().__init__(desk, tasks, messenger)
        self.choice = ModelChoice()
        self._task: Task | None = None
        self.models = self.choice.box
        self.models.currentIndexChanged.connect(self.refresh_soon)
        self.add(self.models)
        self.suggestions = Suggestions(self, self.choice)
        self.readiness = label()
        self._assessed: object = None
        self.add(self.readiness)
        self.column.addSpacing(4)
        self._add_training()
        self.column.addSpacing(4)
        self.history = History(self, self.choice, self._redraw)
        self.column.addStretch()
        self.export = self.button(
            "Export reviewed regions…", "As images, masks and an index.csv", self._export
        )
        self.add(self.export)
        desk.review_changed.connect(self.refresh_soon)
        desk.objects_changed.connect(self.refresh_soon)

    def refresh(self) -> None:
        options = self.desk.options
        known = [*available_models(self.desk.study), *options.extra_models]
        self.choice.offer(known, options.class_name)
        self._list_classes()
        model, is_idle = self.choice.model, self._task is None
        can_resume = model is not None and has_unfinished(self.desk.study, model.name)
        self.train.setText(("Resume" if can_resume else "Train") if is_idle else "Cancel")
        self.train.setEnabled(model is not None)
        for widget in (self.models, self.adapt, self.minutes, self.also):
            widget.setEnabled(is_idle)
        self.stage.setVisible(not is_idle)
        self.suggestions.refresh()
        self.history.refresh()
        self._assess()

    def _assess(self) -> None:
        study, model, store = self.desk.study, self.choice.model, self.desk.store
        state = study, model, store and (store.name, store.journal.position)
        if model is not None and state != self._assessed:
            self._assessed = state

            def show(found: Readiness) -> None:
                if state == self._assessed:
                    self.readiness.setText(found.summary)

            self.tasks.run(lambda: readiness(study, model.card), on_result=show)

    def _add_training(self) -> None:
        self.minutes = QSpinBox(
            minimum=1, maximum=1440, suffix=" min", value=round(DEFAULT_MINUTES)
        )
        self.minutes.setToolTip(tooltip("The longest to train. Testing the result comes on top."))
        self.minutes.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.also = self.button(
            "Also learn", f"Each new class or finding needs {MIN_EXAMPLES} examples", lambda: None
        )
        self.also.setMenu(QMenu(self))
        self.lesions = self.also.menu().addAction("New findings")
        self.lesions.setCheckable(True)
        self.lesions.setChecked(True)
        self.train = self.button(
            "Train", "Learn from reviewed regions and objects. Cancel loses nothing.", self._train
        )
        self.adapt = self.button(
            "Adapt now", "Learn from all corrections and scribbles, and test it", self._adapt
        )
        self.stage = label()
        self.add(label("2  Let the model learn", bold=True))
        self.add(QLabel("In seconds:"), self.adapt)
        if has_torch():
            self.add(QLabel("In depth:"), self.minutes, self.also, self.train)
        else:
            advice = label(f"Training in depth needs PyTorch. {install_advice('train')}")
            advice.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            self.add(advice)
        self.add(self.stage)

    def _adapt(self) -> None:
        study, model = self.desk.study, self.choice.require()
        in_use = number_in_use(study, model.name)

        def show(version: Version) -> None:
            if version.number == in_use:
                self.messenger.say(f"Nothing is corrected since version {in_use}, which is in use.")
                return
            self._on_learnt(version)
            # Elsewhere it would take the keys of a review, or show calls to a blinded reader.
            if version.awaits_choice and self.isVisible() and not self.desk.options.blind:
                self.history.choose(version)

        self._start(lambda: adapt_on_study(study, model), f"Adapting {model.name}", show)

    def _redraw(self, model_name: str) -> None:
        """Run the version in use on the view."""
        desk, study, z = self.desk, self.desk.study, self.desk.options.z
        if (stage := desk.stage) is None:
            return
        name, view = stage.session.name, shapely.box(*stage.view.region.bounds)

        def run() -> Iterator[Progress]:
            model = load_model(model_name, study)
            with desk.models_turn, study.store(name) as store, study.open_slide(store) as slide:
                is_in_view = view.intersection(shapely.box(*slide.region.bounds)).area
                if slide.modality is model.card.modality and store.pixel_size and is_in_view:
                    options = options_for(slide, store, study, RunOptions(z=z))
                    yield from run_models(
                        slide, store, [model], region=view, options=options, study=study
                    )

        self.tasks.run(run, description="Redrawing the view", on_result=lambda _: desk.refresh())

    def _list_classes(self) -> None:
        """Offer the user's own classes that no model finds yet."""
        menu, ticked = self.also.menu(), self._new_classes()
        found = {name for model in self.choice.offered for name in model.card.classes}
        own = [name for name in self.desk.study.setting("classes", {}) if name not in found]
        if own == [action.data() for action in menu.actions()[1:]]:
            return
        for action in menu.actions()[1:]:
            menu.removeAction(action)
        for name in own:
            action = menu.addAction(name.replace("&", "&&"))
            action.setData(name)
            action.setCheckable(True)
            action.setChecked(name in ticked)

    def _new_classes(self) -> tuple[str, ...]:
        return tuple(a.data() for a in self.also.menu().actions()[1:] if a.isChecked())

    def request(self) -> Request:
        return Request(
            self.minutes.value(),
            new_classes=self._new_classes(),
            new_lesions=self.lesions.isChecked(),
        )

    def _train(self) -> None:
        if self._task is not None:
            self._task.cancel()
            self.stage.setText("Stopping…")
            return
        study, model, request = self.desk.study, self.choice.require(), self.request()
        self._start(
            lambda: train_in_child(study, model, request), f"Training {model.name}", self._on_learnt
        )
        self.messenger.say("You can go on working. What you review from now on counts next time.")

    def _start(
        self, work: Callable[[], object], description: str, show: Callable[[Version], None]
    ) -> None:
        study = self.desk.study

        def deliver(version: Version) -> None:
            if self.desk.study is study:
                show(version)

        self.stage.setText("Starting…")
        self._task = self.tasks.run(
            work, description=description, on_yield=self._on_update, on_result=deliver
        )
        self._task.finished.connect(self._on_finished)
        self.refresh_soon()

    def _on_update(self, update: Progress) -> None:
        self.stage.setText(f"{update.stage}…")

    def _on_learnt(self, version: Version) -> None:
        self.desk.refresh()
        self.history.tell(version)

    def _on_finished(self) -> None:
        if self._task is not None and self._task.is_cancelled:
            self.messenger.say("Learning stopped. Nothing is lost.")
        self._task = None
        self.refresh_soon()

    def _export(self) -> None:
        study, model = self.desk.study, self.choice.require()
        card = with_bare_classes(model.card, self._new_classes())
        if folder := new_folder(self, f"{model.name}-set"):
            self.tasks.run(
                lambda: export_index(study, card, folder),
                description="Writing reviewed regions",
                on_result=lambda _: self.messenger.say(f"Wrote {folder / INDEX}"),
            )
