"""The one-call forms that scripts use, where the core takes several steps."""

from collections.abc import Mapping
from pathlib import Path

from napari_renal.exchange.importing import ImportPlan
from napari_renal.exchange.slide_import import slide_import
from napari_renal.slides import open_slide
from napari_renal.study import Study


def import_annotations(
    slide: str | Path,
    annotations: str | Path,
    study: Study | str | Path,
    *,
    mpp: float | None = None,
    class_map: Mapping[str, str | None] | None = None,
    conflicts: str | None = None,
    complete: bool = False,
) -> ImportPlan:
    """Import a file drawn on `slide` as one undoable step. The result's `summary()` describes it.

    `class_map` renames the file's classes. `conflicts` is "study" or "file": whose version wins
    where both changed an object. `complete` vouches that the file outlines every object of its
    classes.
    """
    folder = study.folder if isinstance(study, Study) else Path(study)
    with (
        open_slide(slide, mpp=mpp) as image,
        slide_import(image, folder, annotations, class_map=class_map, complete=complete) as pending,
    ):
        pending.apply(conflicts)
    return pending.plan
