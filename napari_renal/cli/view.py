"""The view command."""

from pathlib import Path
from typing import Annotated

import typer


def view(
    path: Annotated[
        Path | None, typer.Argument(metavar="[SLIDE | STUDY]", help="A slide, or a study's folder.")
    ] = None,
    study: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep the slide's work here, not in the default study."),
    ] = None,
) -> None:
    """Open a slide or a study in the viewer."""
    from napari_renal.viewer import launch

    launch(path, study)
