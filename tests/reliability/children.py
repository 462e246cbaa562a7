"""Work for child processes, which are forked from a server that has the libraries loaded."""

import ctypes
import itertools
import multiprocessing
import os
import sys

import pytest
import shapely

from napari_renal import RenalError, SlideObject, Study, analyze, export_study, open_slide
from napari_renal.study import editing

BATCH = 40
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="forks, and drops capabilities")


def fork_server():
    from multiprocessing import forkserver

    libraries = ["onnxruntime", "scipy.ndimage"]
    forkserver.set_forkserver_preload(["napari_renal.segment.batch.cluster", *libraries, __name__])
    forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")


def start(target, *arguments):
    """Gives the process and our end of a pipe, whose other end is the target's first argument."""
    context = fork_server()
    ours, theirs = context.Pipe()
    process = context.Process(target=target, args=(theirs, *arguments), daemon=True)
    process.start()
    theirs.close()
    return process, ours


def keep_analysing(pipe, slide, study, models):
    """Report each step, and wait for leave to take the next."""

    def pause(_, step):
        if step.changed or (step.stage == "tissue" and step.done):
            pipe.send(step.stage)
            pipe.recv()

    analyze(slide, study, models=models, device="cpu", on_progress=pause)


def keep_editing(pipe, study, first):
    """Each edit changes many objects, so that half of one would show."""
    with Study(study).store("slide") as store:
        for number in itertools.count(first):
            pipe.send(number)
            pipe.recv()
            before = store.objects(classes=["Artery"])
            after = [item.edited(name=str(number)) for item in before[1:]]
            after += [
                SlideObject(shapely.Point(9 * i, number).buffer(4), "Artery", name=str(number))
                for i in range(BATCH - len(after))
            ]
            store.journal.apply(str(number), before=before, after=after)


def hampered(hamper, work, *arguments):
    """Do the work in a hampered child. Gives the message of its RenalError, or else None."""
    process, pipe = start(attempt, work, arguments, hamper)
    message = pipe.recv()
    process.join()
    return message


def attempt(pipe, work, arguments, hamper=lambda: None):
    hamper()
    try:
        work(*arguments)
    except RenalError as error:
        pipe.send(str(error))
    else:
        pipe.send(None)


def limit_files(size_bytes):
    """No file may grow past this size, which is how a full disk looks to a writer."""
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, size_bytes))


def obey_permissions():
    """Root writes anywhere, until it gives up its capabilities."""
    if os.geteuid() == 0:
        header, none = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capset(header, none) == 0


def run(slide, study, model):
    analyze(slide, study, models=model, device="cpu")


def look(slide, study):
    with open_slide(slide) as opened, Study(study).add(opened) as store:
        assert store.objects()


def draw(study):
    with Study(study).store("slide") as store:
        editing.paint(store, shapely.Point(200, 200).buffer(150, quad_segs=4000), "Artery")


def export(study, kind, out):
    export_study(Study(study), kind, out)
