"""napari-renal export"""

from pathlib import Path
from typing import Annotated

import typer

from napari_renal.exchange.exporting import ExportFormat, export_notes, export_study


def export(
    study: Annotated[Path, typer.Option(help="The study's folder.")],
    format: Annotated[ExportFormat, typer.Option(case_sensitive=False, help="What to write.")],
    out: Annotated[Path, typer.Option(help="The folder to write to.")],
    slide: Annotated[
        list[str] | None,
        typer.Option(help="Only this slide; wildcards work. Repeat it for several."),
    ] = None,
    pseudonymize: Annotated[
        bool, typer.Option("--pseudonymize", help="Replace the names of slides and patients.")
    ] = False,
) -> None:
    """Write outlines, measurement tables, a QuPath project or a report for each slide."""
    from napari_renal.measure.patients import matching_slides
    from napari_renal.study import Study

    opened = Study(study)
    slides = matching_slides(opened, slide) if slide else None
    files = export_study(opened, format, out, slides=slides, pseudonymize=pseudonymize)
    for path in files:
        typer.echo(path)
    for note in export_notes(opened, format, files, slides=slides, pseudonymize=pseudonymize):
        typer.echo(f"Note: {note}", err=True)
