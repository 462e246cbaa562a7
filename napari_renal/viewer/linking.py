"""Keeps the open slide's links to other sections up to date, in the background."""

from qtpy.QtCore import QObject, QTimer

from napari_renal.sections import Links, link_biopsy
from napari_renal.study import Edit, Role
from napari_renal.viewer.desk import Desk
from napari_renal.viewer.messenger import Messenger
from napari_renal.viewer.tasks import TaskRunner

_PAUSE_MS = 300


class Linking(QObject):
    def __init__(self, desk: Desk, tasks: TaskRunner, messenger: Messenger) -> None:
        super().__init__()
        self._desk, self._tasks, self._messenger = desk, tasks, messenger
        self._is_working = False
        self._timer = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._timer.timeout.connect(self._link)
        for signal in (desk.study_changed, desk.outlines_changed):
            signal.connect(self._timer.start)
        desk.slide_changed.connect(self._follow_session)

    def stop(self) -> None:
        self._timer.stop()

    def _follow_session(self) -> None:
        if session := self._desk.session:
            session.edited.connect(self._on_edited)
            session.changed_elsewhere.connect(self._link_soon)
        self._timer.start()

    def _on_edited(self, edit: Edit) -> None:
        """A verdict changes no link, and a quick run of them must not put off the first links."""
        if any(item.role is Role.TIE for item in (*edit.before, *edit.after)):
            self._timer.start()

    def _link_soon(self) -> None:
        self._timer.start()

    def _link(self) -> None:
        if (session := self._desk.session) is None:
            return
        if self._is_working or self._desk.models_turn.locked():  # a run changes them constantly
            self._timer.start()
            return

        def adopt(links: Links) -> None:
            if session is not self._desk.session or links is session.links:
                return
            is_first = session.links is None
            session.set_links(links)
            if is_first and links.sureness(session.name):
                self._messenger.say("This tissue has other sections. V shows them side by side.")

        self._is_working = True
        task = self._tasks.run(lambda: link_biopsy(session.study, session.store), on_result=adopt)
        task.finished.connect(self._on_finished)

    def _on_finished(self) -> None:
        self._is_working = False
