"""Work done off the main thread."""

import inspect
import threading
from collections.abc import Callable
from contextlib import closing
from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_renal.errors import RenalError
from napari_renal.progress import Progress, Report
from napari_renal.segment.memory import release_freed_memory
from napari_renal.viewer.mesa import keep_triton_out
from napari_renal.viewer.messenger import Messenger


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
        if self.description:  # long work, such as a run or a training
            release_freed_memory()

    def _deliver(self, kind: str, value: Any) -> None:
        self.is_running = kind == "yielded"
        if not self.is_cancelled:
            getattr(self, kind).emit(value)
        if not self.is_running:
            self.finished.emit()


class TaskRunner(QObject):
    """Starts tasks, shows their errors, and knows which are still running."""

    started = Signal(Task)

    def __init__(self, messenger: Messenger) -> None:
        super().__init__()
        self.running: list[Task] = []
        self._messenger = messenger
        self._when_idle: list[tuple[list[Task], Callable[[], None]]] = []

    def run(
        self,
        function: Callable[[], Any],
        *,
        description: str | None = None,
        on_result: Callable[[Any], object] | None = None,
        on_yield: Callable[[Any], object] | None = None,
        can_cancel: bool = True,
    ) -> Task:
        """Call `function` in a thread. The callbacks run on the main thread.

        With a `description` the dock shows progress and Cancel. A generator function can be
        cancelled at each yield, and a `Progress` that it yields moves the bar. The open slide and
        store stay usable until the task ends, even if the user moves to another slide.
        """
        task = Task(function, description, can_cancel=can_cancel)
        for signal, callback in ((task.returned, on_result), (task.yielded, on_yield)):
            if callback is not None:
                signal.connect(self._messenger.catching()(callback))
        task.failed.connect(self._messenger.report)
        task.finished.connect(self._forget_finished)
        self.running.append(task)
        self.started.emit(task)
        task.start()
        return task

    def run_reporting(
        self,
        function: Callable[[Report], Any],
        *,
        description: str,
        on_result: Callable[[Any], object] | None = None,
    ) -> Task:
        """Like `run`, for work that hands its progress to a `Report`, and is cancelled there."""
        started: list[Task] = []

        def report(progress: Progress) -> None:
            for task in started:
                if task.is_cancelled:
                    raise RenalError("Cancelled.")
                task.yielded.emit(progress)

        started.append(
            self.run(lambda: function(report), description=description, on_result=on_result)
        )
        return started[0]

    def when_idle(self, action: Callable[[], None]) -> None:
        """Do this once the tasks that are running now have ended, and in the order of asking."""
        self._when_idle.append((list(self.running), action))
        self._forget_finished()

    def cancel_all(self) -> None:
        for task in self.running:
            task.cancel()

    def _forget_finished(self) -> None:
        self.running = [task for task in self.running if task.is_running]
        while self._when_idle and not any(task.is_running for task in self._when_idle[0][0]):
            self._when_idle.pop(0)[1]()
