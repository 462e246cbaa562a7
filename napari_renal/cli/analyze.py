"""The `analyze` command."""

from pathlib import Path
from typing import Annotated

import typer


def analyze(
    slides: Annotated[list[Path], typer.Argument(help="Slides.")],
    study: Annotated[Path, typer.Option(help="The study folder. It is made if need be.")],
    models: Annotated[str | None, typer.Option(help="Names or folders, with commas.")] = None,
    mpp: Annotated[float | None, typer.Option(help="Pixel size in µm.")] = None,
) -> None:
    """Run models on slides and store what they find in a study."""
    from napari_renal.cli.progress import progress_bars
    from napari_renal.models import load_model
    from napari_renal.segment import default_models, run_models
    from napari_renal.slides import open_slide
    from napari_renal.study import Study

    for path in slides:
        with open_slide(path, mpp=mpp) as slide, progress_bars() as bars:
            opened = Study(study, create=True)
            chosen = [load_model(name, opened) for name in models.split(",")] if models else None
            with opened.add(slide) as store:
                task = bars.add_task(store.name)
                for step in run_models(
                    slide, store, chosen or default_models(slide, opened), study=opened
                ):
                    bars.update(task, description=step.model, completed=step.done, total=step.total)
