"""The commands round `train`: what to review next, a model's versions, and the training set."""

from pathlib import Path
from typing import Annotated

import typer

from napari_renal.cli.labelled import ModelName, Species
from napari_renal.errors import RenalError

StudyFolder = Annotated[Path, typer.Option(help="The study's folder.")]


def what_next(
    model: ModelName,
    study: StudyFolder,
    class_name: Annotated[
        str | None, typer.Option("--class", help="By default, the model's first class.")
    ] = None,
    count: Annotated[int, typer.Option(min=1, max=200, help="How many regions.")] = 10,
    qupath: Annotated[
        Path | None, typer.Option(help="Write a QuPath project of these regions here.")
    ] = None,
    species: Species = None,
) -> None:
    """List unreviewed fields to correct, drawn by lot. The viewer's Train page then offers them."""
    from napari_renal.exchange.qupath import export_qupath, next_steps
    from napari_renal.learn.fields import by_slide, suggest_fields
    from napari_renal.models import load_model
    from napari_renal.study import Study

    opened = Study(study)
    loaded = load_model(model, opened)
    wanted = class_name or loaded.card.classes[0]
    name = next((n for n in loaded.card.classes if n.casefold() == wanted.casefold()), wanted)
    suggestions = suggest_fields(opened, loaded, name, count=count, species=species)
    typer.echo("slide\tx,y,width,height")
    for item in suggestions:
        box = item.region
        place = ",".join(f"{value:.0f}" for value in (box.x, box.y, box.width, box.height))
        typer.echo(f"{item.slide}\t{place}")
    if qupath:
        project = export_qupath(opened, qupath, regions=by_slide(suggestions))
        typer.echo(f"Wrote {project}\nNote: {next_steps(project)}", err=True)


def versions(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model's name.")],
    study: StudyFolder,
    use: Annotated[
        int | None, typer.Option(min=0, help="Use this version; 0 is the original.")
    ] = None,
    roll_back: Annotated[
        bool, typer.Option("--roll-back", help="Return to the version before.")
    ] = False,
    share: Annotated[
        Path | None, typer.Option(help="Copy the version in use to this new folder.")
    ] = None,
) -> None:
    """List a study's versions of a model, change between them, or share one."""
    from napari_renal.learn import versions as kept
    from napari_renal.models import load_model
    from napari_renal.study import Study

    opened = Study(study)
    tuned = {name.casefold(): name for name in kept.tuned_models(opened)}
    name = tuned.get(model.casefold()) or load_model(model, opened).name
    if roll_back and use is not None:
        raise RenalError("Give either --use or --roll-back.")
    if roll_back:
        kept.roll_back(opened, name)
    elif use is not None:
        kept.use_version(opened, name, use)
    in_use = kept.number_in_use(opened, name)
    typer.echo(f"{'*' if in_use == kept.ORIGINAL else ' '} 0  the original")
    for version in kept.versions(opened, name):
        outcome = version.outcome
        typer.echo(
            f"{'*' if in_use == version.number else ' '} {version.number}  {outcome.time[:10]}, "
            f"from {kept.version_name(outcome.parent)}. {version.summary(in_use)}"
        )
    if share:
        typer.echo(f"Copied to {kept.share(load_model(name, opened), share)}")


def training_set(
    model: ModelName,
    study: StudyFolder,
    out: Annotated[Path, typer.Option(help="A new folder.")],
    add_class: Annotated[
        list[str] | None, typer.Option(help="Also write this class. Repeatable.")
    ] = None,
    mpp: Annotated[
        float | None, typer.Option(help="Pixel size in µm. By default, half the model's.")
    ] = None,
    species: Species = None,
) -> None:
    """Write the regions reviewed for a model's classes as images, masks and an index.csv."""
    from napari_renal.cli.progress import progress_bars
    from napari_renal.learn.index_export import INDEX, export_index
    from napari_renal.learn.train.growth import with_bare_classes
    from napari_renal.models import load_model
    from napari_renal.study import Study

    opened = Study(study)
    card = with_bare_classes(load_model(model, opened).card, add_class or ())
    with progress_bars() as bars:
        task = bars.add_task("Writing", total=None)
        for step in export_index(opened, card, out, mpp=mpp, species=species):
            bars.update(task, completed=step.done + 1, total=step.total)
    typer.echo(out / INDEX)
