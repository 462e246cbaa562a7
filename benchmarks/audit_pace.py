"""How soon an audit shows its next point.

    python benchmarks/audit_pace.py STUDY

It audits the study's first slide with real keys, and then discards the audit, so use a copy. Each
figure runs from the key until the window is painted. It needs a display.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from napari_renal.measure.audit import begin_audit
from napari_renal.viewer import launch
from napari_renal.viewer.docks.main import open_dock
from napari_renal.viewer.pages.measure.audit import AuditDialog

POINTS = 150


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", type=Path)
    desk = launch(parser.parse_args().study, block=False).desk
    session, times_ms = desk.stage.session, []
    audit = begin_audit(session.study, session.store)
    dialog = AuditDialog(session, audit, open_dock(desk.viewer))
    dialog.open()
    QTest.qWait(3000)
    for number in range(POINTS):
        started, point = time.perf_counter(), dialog.point
        QTest.keyClick(dialog, Qt.Key.Key_T if number % 2 else Qt.Key.Key_I)
        dialog.repaint()
        QApplication.processEvents()
        times_ms.append(1000 * (time.perf_counter() - started))
        assert dialog.point != point
        QTest.qWait(200)
    print(f"{POINTS} points: median {np.median(times_ms):.0f} ms, longest {max(times_ms):.0f} ms")
    session.store.audits.discard(audit.question.name)
    dialog.accept()
    desk.viewer.close()


if __name__ == "__main__":
    main()
