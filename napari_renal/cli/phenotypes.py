"""The commands that find tissue phenotypes and relate them to patients."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from napari_renal.cli.cohort_options import (
    ClinicalSubject,
    Covariates,
    Horizon,
    Out,
    Positive,
    Seed,
    names,
    show,
)
from napari_renal.cli.progress import progress_bars
from napari_renal.errors import DataError

if TYPE_CHECKING:
    from napari_renal.phenotypes.outputs import Outputs
    from napari_renal.phenotypes.patients import Patients
    from napari_renal.phenotypes.progress import Progress

app = typer.Typer(
    help="Tissue phenotypes: clusters of tiles, found without labels. In order: explore, atlas, "
    "label; then correlate, predict, survival or groups.",
    no_args_is_help=True,
)

Number = TypeVar("Number", int, float)
StudyFolder = Annotated[Path, typer.Option("--study", metavar="DIR", help="The study.")]
AtlasFolder = Annotated[Path, typer.Argument(metavar="ATLAS", help="The atlas's folder.")]
Slides = Annotated[
    list[str] | None,
    typer.Option("--slide", metavar="NAME", help="Only this slide or 'B17-*'; may be repeated."),
]
Device = Annotated[str, typer.Option(metavar="D", help="auto, cpu, cuda or mps.")]
Clinical = Annotated[Path, typer.Option(metavar="FILE", help="A table with a row a patient.")]
Subject = Annotated[
    str, typer.Option(metavar="COL", help="patient; or slide, if no two share a patient.")
]
ENCODERS = "kidney (shipped), an encoder's folder, or a timm name, which is downloaded."


@app.command()
def train(
    study: StudyFolder,
    out: Out,
    start: Annotated[str, typer.Option(metavar="ENCODER", help=ENCODERS)] = "kidney",
    stages: Annotated[
        int | None, typer.Option(min=1, max=4, help="Cut a timm network after this stage.")
    ] = None,
    input_px: Annotated[
        int | None, typer.Option(min=64, max=224, help="The size at which it sees a tile.")
    ] = None,
    freeze: Annotated[
        float, typer.Option(min=0, max=1, help="The share of early layers to leave as they are.")
    ] = 0,
    magnifications: Annotated[str, typer.Option(metavar="A,B", help="Of 5, 10, 20.")] = "5,10,20",
    epochs: Annotated[float, typer.Option(help="Passes over the tiles.")] = 30,
    max_tiles: Annotated[int, typer.Option(min=64, help="They are held in memory.")] = 10_000,
    learning_rate: Annotated[float, typer.Option(min=1e-6, max=0.1, help="At its peak.")] = 5e-4,
    slides: Slides = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Train a tile encoder on the study by Barlow Twins. This step is optional."""
    from napari_renal.phenotypes import train_encoder

    with _working(study, slides, device) as shared:
        outputs = train_encoder(
            out=out,
            start=start,
            stages=stages,
            input_px=input_px,
            freeze=freeze,
            magnifications=_numbers(magnifications, int, "--magnifications"),
            epochs=epochs,
            max_tiles=max_tiles,
            learning_rate=learning_rate,
            seed=seed,
            **shared,
        )
    _show(outputs)


@app.command()
def explore(
    study: StudyFolder,
    out: Out,
    magnification: Annotated[int, typer.Option(metavar="N", help="5, 10 or 20.")] = 10,
    encoder: Annotated[str, typer.Option(metavar="NAME", help=ENCODERS)] = "kidney",
    resolution: Annotated[float, typer.Option(help="Leiden's; higher gives more clusters.")] = 5,
    max_tiles: Annotated[int, typer.Option(metavar="N", help="At most 200000.")] = 50_000,
    slides: Slides = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Round one: many small clusters, with a gallery in which to find the artefacts."""
    from napari_renal.phenotypes import first_round

    with _working(study, slides, device) as shared:
        outputs = first_round(
            out=out,
            magnification=magnification,
            encoder=encoder,
            resolution=resolution,
            max_tiles=max_tiles,
            seed=seed,
            **shared,
        )
    _show(outputs)


@app.command()
def atlas(
    first: Annotated[Path, typer.Argument(metavar="ROUND_ONE", help="What explore wrote.")],
    study: StudyFolder,
    out: Out,
    artefacts: Annotated[
        str, typer.Option(metavar="3,7", help="Clusters to leave out, besides those struck out.")
    ] = "",
    resolutions: Annotated[
        str, typer.Option(metavar="A,B", help="Those to try in place of 0.4 to 5; one fixes it.")
    ] = "",
    slides: Slides = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Round two: cluster what is not an artefact, and save the atlas that labels new slides."""
    from napari_renal.phenotypes.rounds import RESOLUTIONS, build_atlas

    with _working(study, slides, device) as shared:
        outputs = build_atlas(
            first=first,
            out=out,
            artefacts=_numbers(artefacts, int, "--artefacts"),
            resolutions=_numbers(resolutions, float, "--resolutions") or RESOLUTIONS,
            seed=seed,
            **shared,
        )
    _show(outputs)


@app.command()
def name(
    atlas: AtlasFolder,
    cluster: Annotated[int, typer.Argument(help="Its number.")],
    text: Annotated[str, typer.Argument(help="Its name; '' takes the name away.")],
) -> None:
    """Name one of an atlas's clusters."""
    from napari_renal.phenotypes import Atlas

    opened = Atlas(atlas)
    opened.rename(cluster, text)
    typer.echo(opened.title(cluster))


@app.command()
def label(
    atlas: AtlasFolder, study: StudyFolder, out: Out, slides: Slides = None, device: Device = "auto"
) -> None:
    """Give every tile its cluster, and every slide and patient a composition."""
    from napari_renal.phenotypes import label_study

    with _working(study, slides, device) as shared:
        labelled = label_study(atlas=atlas, **shared)
    _show(labelled.outputs().write(out))


@app.command()
def correlate(
    atlas: AtlasFolder,
    study: StudyFolder,
    clinical: Clinical,
    scores: Annotated[str, typer.Option(metavar="A,B", help="Columns, such as fibrosis,egfr.")],
    out: Out,
    subject: Subject = "patient",
    clinical_subject: ClinicalSubject = None,
    slides: Slides = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Correlate each cluster's share with scores: Spearman, with Bonferroni's correction."""
    from napari_renal.phenotypes import correlate

    with _working(study, slides, device) as shared:
        patients = _patients(atlas, clinical, subject, clinical_subject, shared)
    show(correlate(patients, names(scores), seed=seed), out)


@app.command()
def predict(
    atlas: AtlasFolder,
    study: StudyFolder,
    clinical: Clinical,
    label: Annotated[str, typer.Option(metavar="COL", help="1 or yes, and 0 or no; or a score.")],
    out: Out,
    positive: Positive = None,
    above: Annotated[float | None, typer.Option(help="A score over this counts as yes.")] = None,
    subject: Subject = "patient",
    clinical_subject: ClinicalSubject = None,
    slides: Slides = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Predict a label from a patient's tiles, by attention-based multiple-instance learning."""
    from napari_renal.phenotypes import predict

    with _working(study, slides, device) as shared:
        patients = _patients(atlas, clinical, subject, clinical_subject, shared)
        findings = predict(
            patients, label, positive=positive, above=above, seed=seed, report=shared["report"]
        )
    show(findings, out)


@app.command()
def survival(
    atlas: AtlasFolder,
    study: StudyFolder,
    clinical: Clinical,
    time: Annotated[str, typer.Option(metavar="COL", help="To the event or the last contact.")],
    event: Annotated[str, typer.Option(metavar="COL", help="1 or yes; 0 or no if censored.")],
    out: Out,
    positive: Positive = None,
    covariates: Covariates = "",
    keep: Annotated[int, typer.Option(min=1, help="The most clusters in the Cox model.")] = 4,
    horizon: Horizon = None,
    subject: Subject = "patient",
    clinical_subject: ClinicalSubject = None,
    slides: Slides = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Relate clusters to the time to an endpoint: Kaplan-Meier by tertile, and LASSO-Cox."""
    from napari_renal.phenotypes import survival

    with _working(study, slides, device) as shared:
        patients = _patients(atlas, clinical, subject, clinical_subject, shared)
    findings = survival(
        patients,
        time=time,
        event=event,
        positive=positive,
        covariates=names(covariates),
        keep=keep,
        horizon=horizon,
        seed=seed,
    )
    show(findings, out)


@app.command()
def groups(
    atlas: AtlasFolder,
    study: StudyFolder,
    out: Out,
    count: Annotated[int, typer.Option(metavar="N", help="The number of groups.")] = 5,
    clinical: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table with a row a patient.")
    ] = None,
    compare: Annotated[str, typer.Option(metavar="A,B", help="Its columns to compare.")] = "",
    subject: Subject = "patient",
    clinical_subject: ClinicalSubject = None,
    slides: Slides = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Sort patients into groups by composition, and find each group's marker cluster."""
    from napari_renal.phenotypes import patient_groups

    with _working(study, slides, device) as shared:
        patients = _patients(atlas, clinical, subject, clinical_subject, shared)
    show(patient_groups(patients, count=count, compare=names(compare), seed=seed), out)


@contextmanager
def _working(folder: Path, slides: list[str] | None, device: str) -> Iterator[dict[str, Any]]:
    """The arguments that every step takes, with a progress bar for each kind of work."""
    from napari_renal.measure.patients import matching_slides
    from napari_renal.study import Study

    study = Study(folder)
    chosen = matching_slides(study, slides) if slides else None
    with progress_bars() as bars:
        tasks = {}

        def report(progress: Progress) -> None:
            if progress.description not in tasks:
                tasks[progress.description] = bars.add_task(progress.description)
            bars.update(tasks[progress.description], completed=progress.done, total=progress.total)

        yield {"study": study, "slides": chosen, "device": device, "report": report}


def _patients(
    atlas: Path, clinical: Path | None, subject: str, named: str | None, shared: dict[str, Any]
) -> Patients:
    from napari_renal.exchange.spreadsheets import read_table
    from napari_renal.phenotypes import join_patients, label_study

    if clinical is not None:  # so that a bad table is refused before the slides are read
        read_table(clinical, [named or subject])
    labelled = label_study(atlas=atlas, **shared)
    return join_patients(labelled, clinical, subject=subject, clinical_subject=named)


def _numbers(listed: str, kind: Callable[[str], Number], option: str) -> list[Number]:
    try:
        return [kind(number) for number in names(listed)]
    except ValueError:
        raise DataError(f"{option} takes numbers with commas between; not {listed!r}.") from None


def _show(outputs: Outputs) -> None:
    for warning in (*outputs.warnings, *outputs.private_warnings):
        typer.echo(f"Note: {warning}", err=True)
    typer.echo("\n".join([*outputs.summary, f"Wrote {outputs.page}"]))
