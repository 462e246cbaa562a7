"""The one-call forms that scripts use, where the core takes several steps."""

from collections.abc import Mapping
from pathlib import Path

from napari_renal.exchange.importing import ImportPlan, plan_import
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
    with open_slide(slide, mpp=mpp) as image:
        opened = study if isinstance(study, Study) else Study(study, create=True)
        with opened.add(image) as store:
            plan = plan_import(opened, store, annotations, class_map=class_map, complete=complete)
            plan.apply(conflicts)
    return plan
