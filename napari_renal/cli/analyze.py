"""The `analyze` command."""

import gc
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_renal.cli.labelled import Device
from napari_renal.cli.quality import write_page

if TYPE_CHECKING:
    from napari_renal.segment.batch.jobs import SlideResult
    from napari_renal.slides import Region


def analyze(
    slides: Annotated[
        list[Path], typer.Argument(help="Slides, or folders of slides.", readable=False)
    ],
    study: Annotated[Path, typer.Option(help="The study folder. It is made if need be.")],
    models: Annotated[
        str | None,
        typer.Option(
            metavar="A,B",
            help="Names, folders or hf:owner/repository. By default, all that suit each slide.",
        ),
    ] = None,
    region: Annotated[
        str | None, typer.Option(metavar="X,Y,W,H", help="Only here, in full-resolution pixels.")
    ] = None,
    mpp: Annotated[
        float | None,
        typer.Option(help="Pixel size in µm. With several slides, only for those that have none."),
    ] = None,
    override_mpp: Annotated[
        bool, typer.Option("--override-mpp", help="Use --mpp for every slide, whatever it states.")
    ] = False,
    species: Annotated[
        str | None,
        typer.Option(metavar="human|mouse", help="Each slide remembers it. Human at first."),
    ] = None,
    device: Device = "auto",
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask cluster that sees these paths.")
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(
            min=0,
            help="Slides at a time on this machine. By default it follows cores and memory; "
            "0 does without Dask.",
        ),
    ] = None,
    tta: Annotated[
        bool, typer.Option("--tta", help="Average over four flips, at four times the cost.")
    ] = False,
    channel: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|N",
            help="Fluorescence: the channel's name, or its number from 0. Each slide remembers it.",
        ),
    ] = None,
    z: Annotated[
        int | None,
        typer.Option(min=0, help="Fluorescence: one plane, from 0, instead of the maximum of all."),
    ] = None,
) -> None:
    """Run models on slides and store what they find in a study.

    Finished work is skipped and interrupted work resumes. Corrections are never changed.
    """
    _tune_process()
    from napari_renal.cli.batch_progress import BatchProgress
    from napari_renal.segment.batch import analysis as batch
    from napari_renal.segment.batch.folders import find_slides

    chosen, area = _models(models), _region(region)
    try:
        with BatchProgress(len(find_slides(slides))) as progress:
            results = batch.analyze(
                slides,
                study,
                models=chosen,
                region=area,
                mpp=mpp,
                override_mpp=override_mpp,
                species=species,
                device=device,
                tta=tta,
                channel=channel,
                z=z,
                workers=workers,
                scheduler=scheduler,
                on_progress=progress.advance,
                on_result=progress.finish,
            )
    except batch.BatchError as error:
        _summarise(error.results, study)
        raise
    _summarise(results, study)


def _tune_process() -> None:
    # Tiles keep every core busy, so these libraries' own threads would only spin beside them.
    for variable in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(variable, "1")
    gc.set_threshold(50_000)  # more than a block's objects, which go without the collector's help


def _models(text: str | None) -> list[str]:
    if text is None:
        return []
    names = (
        [text]
        if text and Path(text).is_dir()
        else [n.strip() for n in text.split(",") if n.strip()]
    )
    if not names:
        raise typer.BadParameter("name at least one model.", param_hint="--models")
    return names


def _region(text: str | None) -> "Region | None":
    from napari_renal.slides import Region

    if text is None:
        return None
    try:
        x, y, width, height = map(float, text.split(","))
    except ValueError:
        raise typer.BadParameter(
            f"{text!r} is not four numbers with commas, as in 0,0,4000,3000.", param_hint="--region"
        ) from None
    return Region(x, y, width, height)


def _summarise(results: "Sequence[SlideResult]", folder: Path) -> None:
    from napari_renal.segment.batch.record import BATCH_PAGE
    from napari_renal.study import Study

    for result in results:
        if result.error:
            continue
        counts = ", ".join(f"{count:,} {name}" for name, count in result.counts.items())
        # The study numbers slides that share a name, and only the path tells which is which.
        source = "" if result.path.name.startswith(f"{result.name}.") else f" ({result.path})"
        typer.echo(f"{result.name}{source}: {counts}".rstrip())
        for note in result.notes:
            typer.echo(f"  {note}")
        for doubt in result.doubts:
            typer.echo(f"  In doubt: {doubt}.")
    if len(results) > 1 and Study.exists(folder):
        study = Study(folder)
        names = {r.name for r in results if not r.error}.intersection(study.slide_names)
        failures = {str(result.path): result.error for result in results if result.error}
        write_page(study, sorted(filter(None, names)), study.folder / BATCH_PAGE, failures)
