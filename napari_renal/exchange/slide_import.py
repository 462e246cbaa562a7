"""An import into a study that may not hold the slide yet, or may not exist."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from napari_renal.exchange.importing import ImportPlan, plan_import
from napari_renal.slides import Slide
from napari_renal.study import Edit, Study


@dataclass(frozen=True, slots=True)
class SlideImport:
    plan: ImportPlan
    _slide: Slide
    _folder: Path
    _is_new: bool
    _open: ExitStack

    def apply(
        self, conflicts: str | Mapping[str, str] | None, *, allow_other_slide: bool = False
    ) -> Edit | None:
        plan = self.plan
        if self._is_new and (allow_other_slide or not plan.other_slide):  # else the plan refuses
            plan.study = Study(self._folder, create=True)
            plan.store = self._open.enter_context(plan.study.add(self._slide))
        edit = plan.apply(conflicts, allow_other_slide=allow_other_slide)
        plan.study.add(self._slide).close()  # records a pixel size, and where the slide is now
        return edit


@contextmanager
def slide_import(
    slide: Slide, folder: Path, annotations: str | Path, **options: Any
) -> Iterator[SlideImport]:
    """Plans in a trial study if need be, so that a dry run or a bad file changes nothing.

    `options` are those of `plan_import`.
    """
    with ExitStack() as stack:
        trial = Study(stack.enter_context(TemporaryDirectory()), create=True)
        target = Study(folder) if Study.exists(folder) else trial
        known = target.find(slide)
        store = stack.enter_context(known or trial.add(slide))
        plan = plan_import(target, store, annotations, **options)
        yield SlideImport(plan, slide, folder, known is None, stack)
