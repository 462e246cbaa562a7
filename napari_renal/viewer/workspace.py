"""Puts together what the docks of one window share. A part is handed only what it needs."""

from napari import Viewer
from qtpy.QtCore import QObject

from napari_renal.segment.memory import release_freed_memory
from napari_renal.viewer.catching_up import CatchUp
from napari_renal.viewer.commands import bind_keys
from napari_renal.viewer.desk import Desk
from napari_renal.viewer.doubting import Doubting
from napari_renal.viewer.hinting import Hinting
from napari_renal.viewer.linking import Linking
from napari_renal.viewer.messenger import Messenger
from napari_renal.viewer.tasks import TaskRunner
from napari_renal.viewer.watcher import Watcher


class Workspace(QObject):
    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self.messenger = Messenger()
        self.tasks = TaskRunner(self.messenger)
        self.desk = Desk(viewer, self.tasks, self.messenger)
        self.is_closed = False
        self._watcher = Watcher(self.desk, self.messenger)
        self._catch_up = CatchUp(self.desk, self.tasks)
        self._linking = Linking(self.desk, self.tasks, self.messenger)
        self._doubting = Doubting(self.desk, self.tasks)
        self._hinting = Hinting(self.desk, self.tasks)
        self.desk.slide_changed.connect(self._bind_keys)
        self.desk.slide_changed.connect(self._release_memory)

    def close(self) -> None:
        """Stop all work and let go of the files. The slide's image stays in the viewer."""
        if not self.is_closed:
            self.is_closed = True
            self._watcher.stop()
            self._catch_up.stop()
            self._linking.stop()
            self._hinting.stop()
            self.tasks.cancel_all()
            self.desk.clear(keep_images=True)

    def _release_memory(self) -> None:
        self.tasks.when_idle(release_freed_memory)

    def _bind_keys(self) -> None:
        bind_keys(self.desk, self.messenger)
