import subprocess
import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="Mesa and Triton meet on Linux")
def test_a_task_may_look_for_triton_once_opengl_is_up():
    """In a process of its own, since this one imported torch before it opened a window."""
    script = """
from contextlib import suppress
from qtpy.QtGui import QGuiApplication, QOpenGLContext
from napari_renal.viewer.tasks import Task
application, context = QGuiApplication([]), QOpenGLContext()
context.create()
def work():
    with suppress(ImportError):
        import triton
    print("survived")
task = Task(work, None, can_cancel=False)
task.finished.connect(application.quit)
task.start()
application.exec()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (done.returncode, done.stdout.strip()) == (0, b"survived")
