"""The `train` command."""

import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_renal.cli import labelled
from napari_renal.errors import RenalError

if TYPE_CHECKING:
    from napari_renal.learn.versions import Outcome, Version


def train(
    model: labelled.ModelName,
    study: labelled.StudyFolder = None,
    data: labelled.IndexFile = None,
    out: Annotated[
        Path | None,
        typer.Option(help="A new folder for the model. With --data, NAME-tuned by default."),
    ] = None,
    quick: Annotated[
        bool,
        typer.Option("--quick", help="Learn findings and outlines in seconds, without PyTorch."),
    ] = False,
    minutes: Annotated[float, typer.Option(help="The time budget for training.")] = 5,
    steps: Annotated[
        int | None, typer.Option(min=1, help="Steps for each network, in place of --minutes.")
    ] = None,
    learning_rate: Annotated[
        float | None, typer.Option(help="By default low, so that little is forgotten.")
    ] = None,
    add_class: Annotated[
        list[str] | None, typer.Option(help="Also learn this class of yours. Repeatable.")
    ] = None,
    new_lesions: Annotated[
        bool, typer.Option(help="Also learn each lesion class that has enough examples.")
    ] = True,
    preset: Annotated[
        str | None, typer.Option(help="Train a paper's network from scratch: flash, dlrs or igan.")
    ] = None,
    imagenet: Annotated[
        bool, typer.Option("--imagenet", help="Download ImageNet weights for a preset's encoder.")
    ] = False,
    restart: Annotated[
        bool, typer.Option("--restart", help="Start anew, rather than resume.")
    ] = False,
    values: labelled.MaskValues = None,
    mpp: labelled.MissingMpp = None,
    species: labelled.Species = None,
    device: labelled.Device = "auto",
    seed: Annotated[int, typer.Option(min=0, help="For patches and augmentation.")] = 0,
) -> None:
    """Tune a model on reviewed regions or labelled images. The same command resumes.

    In a study, the new version is adopted if it proves better on slides that are set aside.
    """
    from napari_renal.cli.progress import progress_bars
    from napari_renal.learn import versions
    from napari_renal.learn.request import Request
    from napari_renal.learn.retraining import is_resumable, train_on_index, train_on_study
    from napari_renal.learn.settings import PRESETS
    from napari_renal.models import Model, load_model
    from napari_renal.models.devices import choose_device
    from napari_renal.progress import Progress
    from napari_renal.study import Study

    labelled.check_one_source(study, data)
    if quick:
        if study is None or any((out, steps, learning_rate, add_class, preset)):
            raise RenalError(
                "--quick learns from a study's corrections. Give --study, and leave out --data, "
                "--out, --steps, --learning-rate, --add-class and --preset."
            )
        return _train_quickly(model, study, species)
    preset = preset and preset.casefold()
    classes = tuple(name.strip() for name in add_class or () if name.strip())
    request = Request(
        minutes=minutes,
        steps=steps,
        learning_rate=learning_rate,
        new_classes=classes,
        new_lesions=new_lesions,
        preset=preset,
        imagenet=imagenet,
        restart=restart,
        device=choose_device(device),
        seed=seed,
        species=species,
    )
    opened = Study(study) if study else None
    start = load_model(model, opened)
    if preset and PRESETS[preset].pretrained and not imagenet:
        typer.echo("Note: the paper starts from ImageNet; --imagenet downloads that.", err=True)
    if opened and out:
        versions.check_free(out)
    elif not opened and not out:
        marks = itertools.chain([""], (f"-{n}" for n in itertools.count(2)))
        folders = (Path(f"{start.name}-tuned{mark}") for mark in marks)
        out = next(folder for folder in folders if not folder.exists() or is_resumable(folder))

    with progress_bars() as bars:
        task = bars.add_task("Starting", total=None)
        stage = ""

        def show(update: Progress) -> None:
            nonlocal stage
            if update.stage != stage:
                bars.reset(task)
            stage = update.stage
            text = stage if update.loss is None else f"{stage}, loss {update.loss:.3f}"
            bars.update(task, description=text, completed=update.done, total=update.total or 1)

        try:
            if opened:
                version = train_on_study(opened, start, request, show)
                outcome, folder = version.outcome, version.folder
            else:
                assert data is not None and out is not None
                outcome, folder = (
                    train_on_index(
                        *(data, start, request, out, show),
                        values=labelled.mask_values(values),
                        mpp=mpp,
                    ),
                    out,
                )
        except KeyboardInterrupt:
            typer.echo("Stopped. The same command resumes from here.", err=True)
            raise typer.Exit(130) from None
        bars.update(task, description="Done", completed=1, total=1)
    show_outcome(outcome)
    typer.echo(
        outcome.summary
        if opened
        else f"{outcome.standing.capitalize()}. {outcome.objection or outcome.reason}"
    )
    if opened:
        _tell_standing(start.name, version)
    typer.echo(f"The model is in {folder}")
    if (folder / versions.PICTURES).exists():
        typer.echo(f"Old against new, in pictures: {folder / versions.PICTURES}")
    if opened and out:
        typer.echo(f"Copied to {versions.share(Model.from_folder(folder), out)}")


def _train_quickly(model: str, folder: Path, species: str | None) -> None:
    from napari_renal.cli.progress import progress_bars
    from napari_renal.learn.quick.everything import learn_quickly
    from napari_renal.learn.versions import number_in_use
    from napari_renal.models import load_model
    from napari_renal.progress import completed
    from napari_renal.study import Study

    study = Study(folder)
    start = load_model(model, study)
    with progress_bars() as bars:
        task = bars.add_task("Starting", total=None)
        told, version = completed(
            learn_quickly(study, start, species),
            lambda s: bars.update(task, description=s.stage, completed=s.done, total=s.total or 1),
        )
        bars.update(task, description="Done", completed=1, total=1)
    for line in told:
        typer.echo(line)
    if version:
        in_use = number_in_use(study, start.name)
        typer.echo(f"Outlines, version {version.number}: {version.summary(in_use)}")
        if not (version.number == in_use and version.outcome.is_unsure):
            _tell_standing(start.name, version)


def _tell_standing(name: str, version: "Version") -> None:
    if version.outcome.is_unsure:
        choice = "Choose between old and new on the Train page. " * version.awaits_choice
        use = f"napari-renal versions {name} --use {version.number}"
        typer.echo(f"{choice}To use it untested, run '{use}' with this --study.")
    elif version.outcome.objection is None:
        typer.echo(f"Adopted: in this study, {name} now means version {version.number}.")


def show_outcome(outcome: "Outcome") -> None:
    import pandas as pd

    typer.echo(
        f"Images: {outcome.training_slides} for training, "
        f"{outcome.validation_slides} for validation."
    )
    if cells := [(*row.cells, row.metric) for row in outcome.rows]:
        table = pd.DataFrame(cells, columns=["", "objects", "errors", "score", "metric"])
        typer.echo(f"Old → new on validation:\n{table.to_string(index=False)}")
    for note in outcome.notes:
        typer.echo(f"Note: {note}")
