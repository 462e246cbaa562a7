"""The viewer's memory during a scripted review of many slides.

    python benchmarks/memory.py STUDY FOLDER [--slides 20]

The first slide of STUDY, an analysed TIFF or SVS, is copied with its objects into FOLDER, once. On
each copy every glomerulus is accepted, the tissue is swept, and the Score and Measure pages are
opened, with the canvas drawn at every step. It needs a display, on Linux.
"""

import argparse
import shutil
import time
from pathlib import Path
from resource import RUSAGE_SELF, getrusage

import psutil
import shapely
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QApplication, QOpenGLWidget

from napari_renal.slides import open_slide
from napari_renal.study import Study
from napari_renal.viewer import launch
from napari_renal.viewer.commands import COMMANDS
from napari_renal.viewer.docks.main import open_dock
from napari_renal.viewer.workspace import Workspace


def build(source: Study, folder: Path, count: int) -> Study:
    study = Study(folder / "unreviewed", create=True)
    with source.store(source.slide_names[0]) as original:
        objects, runs, scan = original.objects(), original.runs.all(), Path(original.record.path)
    for number in range(len(study.slide_names), count):
        path = folder / f"slide-{number:02}{scan.suffix}"
        path.write_bytes(scan.read_bytes() + bytes(number + 1))  # or they would be one slide
        with open_slide(path) as slide, study.add(slide) as store:
            whole = shapely.box(*store.region.bounds)
            for old in runs:
                run = store.runs.begin(
                    model=old.model, model_hash="", classes=old.classes, region=whole
                )
                store.runs.save_block(run, "", whole, [o for o in objects if o.model == old.model])
                store.runs.finish(run)
    shutil.rmtree(folder / "reviewed", ignore_errors=True)
    return Study(shutil.copytree(study.folder, folder / "reviewed"))


def review(workspace: Workspace, name: str) -> None:
    desk, dock = workspace.desk, open_dock(workspace.desk.viewer)

    def wait() -> None:
        dock.window().findChild(QOpenGLWidget).repaint()
        for _ in range(2):
            QApplication.processEvents()
            while workspace.tasks.running:
                time.sleep(0.01)
                QApplication.processEvents()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    def press(command: str) -> None:
        COMMANDS[command].run(desk, workspace.messenger)
        wait()

    desk.open_named(name)
    dock.show_page("Review")
    press("Accept")
    while desk.selection:
        press("Accept")
    press("Sweep")
    while desk.require_stage().reviewer.sweep:
        press("Accept")
    for page in ("Score", "Measure", "Slides"):
        dock.show_page(page)
        wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--slides", type=int, default=20)
    arguments = parser.parse_args()
    study = build(Study(arguments.study), arguments.folder, arguments.slides)
    workspace = launch(study.folder, block=False)
    window = open_dock(workspace.desk.viewer).window()
    window.showNormal()
    window.resize(1366, 740)
    for number, name in enumerate(study.slide_names[: arguments.slides], 1):
        review(workspace, name)
        held = psutil.Process().memory_info().rss / 1e6
        most = getrusage(RUSAGE_SELF).ru_maxrss * 1024 / 1e6
        print(f"after slide {number}: {held:.0f} MB, and at most {most:.0f} MB so far", flush=True)
    workspace.desk.viewer.close()


if __name__ == "__main__":
    main()
