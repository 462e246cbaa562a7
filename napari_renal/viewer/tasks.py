"""Work done off the main thread."""

import inspect
import threading
from collections.abc import Callable
from contextlib import closing
from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_renal.viewer.mesa import keep_triton_out


class Task(QObject):
    """Runs a function in a thread of its own; the signals arrive on the main thread.

    A generator function reports through what it yields, and can be cancelled at each yield.
    """

    yielded = Signal(object)
    returned = Signal(object)
    failed = Signal(object)
    finished = Signal()  # always, and last
    _reported = Signal(str, object)

    def __init__(
        self, function: Callable[[], Any], description: str | None, *, can_cancel: bool
    ) -> None:
        super().__init__()
        self.description = description
        self.can_cancel = can_cancel
        self.is_cancelled = False
        self.is_running = True
        self._function = function
        self._reported.connect(self._deliver)
        # Not from Qt's pool: on a small machine one long run would hold up every thumbnail.
        self._thread = threading.Thread(target=self._work)

    def start(self) -> None:
        keep_triton_out()  # networks are first imported in tasks
        self._thread.start()

    def cancel(self) -> None:
        """Stop at the next yield, and deliver no result."""
        self.is_cancelled = True

    def _work(self) -> None:
        try:
            result = self._function()
            if inspect.isgenerator(result):
                with closing(result) as steps:
                    try:
                        while not self.is_cancelled:
                            self._reported.emit("yielded", next(steps))
                    except StopIteration as end:
                        result = end.value
            self._reported.emit("returned", result)
        except Exception as error:  # handed to the main thread, which shows or raises it
            self._reported.emit("failed", error)

    def _deliver(self, kind: str, value: Any) -> None:
        self.is_running = kind == "yielded"
        if not self.is_cancelled:
            getattr(self, kind).emit(value)
        if not self.is_running:
            self.finished.emit()
