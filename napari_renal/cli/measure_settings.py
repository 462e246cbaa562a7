"""napari-renal patients, and napari-renal cortex: the two settings that measurements depend on."""

from pathlib import Path
from typing import Annotated

import typer

StudyFolder = Annotated[Path, typer.Option(help="The study's folder.")]


def patients(
    study: StudyFolder,
    slides: Annotated[
        list[str] | None, typer.Argument(help="Slide names, or wildcards such as 'B17-*'.")
    ] = None,
    patient: Annotated[
        str | None, typer.Option("--set", help="Give the slides this patient; '' clears it.")
    ] = None,
    from_name: Annotated[
        str | None,
        typer.Option(
            metavar="REGEX",
            help="Take the patient from each slide's name: '^[^_]+' is the part before the first "
            "underscore, and '.+' makes each slide its own patient.",
        ),
    ] = None,
    table: Annotated[
        Path | None, typer.Option(help="A CSV file or workbook with the columns slide and patient.")
    ] = None,
) -> None:
    """List the patient of each slide, or set it."""
    from napari_renal.measure import patients as known
    from napari_renal.study import Study

    if sum(option is not None for option in (patient, from_name, table)) > 1:
        raise typer.BadParameter("Give only one of --set, --from-name and --table.")
    if table is not None and slides:
        raise typer.BadParameter("With --table, the table names the slides.")
    if patient is not None and not slides:
        raise typer.BadParameter("Name the slides that --set is for; '*' is all of them.")
    opened = Study(study)
    names = known.matching_slides(opened, slides or ["*"])
    if patient is not None:
        known.set_patients(opened, dict.fromkeys(names, patient))
    elif from_name is not None:
        known.set_patients(opened, known.patients_from_names(names, from_name))
    elif table is not None:
        from napari_renal.exchange.patient_table import read_patient_table

        listed, others = read_patient_table(table, names)
        known.set_patients(opened, listed)
        if others:
            typer.echo(f"Note: not in the study: {', '.join(others)}", err=True)
    current = known.slide_patients(opened)
    for name in names:
        typer.echo(f"{name}\t{current[name] or '(no patient)'}")


def cortex(
    study: StudyFolder,
    radius: Annotated[float | None, typer.Option(help="Use this radius, in µm.")] = None,
    from_study: Annotated[
        bool, typer.Option("--from-study", help="Estimate it from the study's own glomeruli.")
    ] = False,
    published: Annotated[
        bool, typer.Option("--published", help="Go back to the radius published for humans.")
    ] = False,
) -> None:
    """Show or set how far from a glomerulus tissue counts as cortex, where none is drawn."""
    from napari_renal import measure
    from napari_renal.study import Study

    if (radius is not None) + from_study + published > 1:
        raise typer.BadParameter("Give only one of --radius, --from-study and --published.")
    opened = Study(study)
    if radius is not None:
        measure.set_cortex_radius(opened, measure.CortexRadius(radius, "entered by the user"))
    elif from_study:
        measure.set_cortex_radius(opened, measure.estimate_cortex_radius(opened))
    elif published:
        measure.set_cortex_radius(opened, None)
    if current := measure.cortex_radius(opened):
        typer.echo(f"Cortex radius: {current.um:g} µm ({current.source})")
    else:
        typer.echo(
            "No cortex radius: the published one is for humans. Use --from-study or --radius."
        )
