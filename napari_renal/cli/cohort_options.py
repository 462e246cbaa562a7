"""The options that the cohort commands share, and what they do with them."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from napari_renal.errors import DataError

if TYPE_CHECKING:
    from napari_renal.cohort import Cohort, Findings


def _patients(description: str, metavar: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=description, rich_help_panel="Patients")


def _serial(description: str, metavar: str | None = "COL") -> Any:
    return typer.Option(metavar=metavar, help=description, rich_help_panel="Serial eGFR")


Tables = Annotated[
    list[Path],
    typer.Argument(
        metavar="TABLE...",
        help="Measurements: an exported table, or any CSV, xlsx or Parquet file.",
    ),
]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")]
Features = Annotated[
    str, typer.Option(metavar="A,B", help="Columns, such as Tubule:diameter_um or 'tuft_*'.")
]
OptionalFeatures = Annotated[
    str, typer.Option(metavar="A,B", help="Columns to use in place of the published set.")
]
Covariates = Annotated[str, typer.Option(metavar="A,B", help="Clinical columns, such as age,sex.")]
OptionalGroup = Annotated[str | None, typer.Option(metavar="COL", help="Groups to show.")]
Order = Annotated[str, typer.Option(metavar="A,B", help="The groups to use, the reference first.")]
Positive = Annotated[
    str | None,
    typer.Option(metavar="VALUE", help="The value that means the event, if not 1 or yes."),
]
Horizon = Annotated[
    float | None, typer.Option(help="Ignore what happens after this time, in the time's unit.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**31, metavar="N", help="For resampling and folds.")]

Subject = Annotated[
    str, _patients("The patient column, or 'row' if each row is one patient.", "COL")
]
Clinical = Annotated[
    Path | None, _patients("A clinical table with a row for each patient.", "FILE")
]
ClinicalSubject = Annotated[str | None, _patients("Its patient column, if named otherwise.", "COL")]
ClassName = Annotated[str | None, _patients("Use only objects of this class.", "NAME", "--class")]
Where = Annotated[list[str] | None, _patients("Use only such rows; may be repeated.", "COL=VALUE")]

FollowUp = Annotated[
    Path | None,
    _serial(
        "A row for each visit. Adds endpoint, endpoint_years, baseline_egfr, egfr_slope.", "FILE"
    ),
]
FollowUpTime = Annotated[str, _serial("Its column of times since the biopsy, or of dates.")]
FollowUpEgfr = Annotated[str, _serial("Its column of eGFR.")]
TimeUnit = Annotated[
    Literal["years", "months", "days"] | None, _serial("If the column's name does not say.", None)
]
BiopsyDate = Annotated[str | None, _serial("The clinical column of biopsy dates.")]
FailureTime = Annotated[
    str | None, _serial("The clinical column of when dialysis or a transplant began; else empty.")
]
StartYears = Annotated[float, _serial("Start this long after time 0, as for a graft.", "YEARS")]


def names(listed: str) -> list[str]:
    return [name.strip() for name in listed.split(",") if name.strip()]


def open_cohort(
    tables: list[Path],
    subject: str,
    clinical: Path | None,
    clinical_subject: str | None,
    class_name: str | None,
    where: list[str] | None,
) -> Cohort:
    from napari_renal.cohort import load_cohort

    conditions = {"class": class_name} if class_name else {}
    for condition in where or []:
        column, equals, value = map(str.strip, condition.partition("="))
        if not equals or column in conditions:
            raise DataError(f"--where takes COLUMN=VALUE, once for a column; not {condition!r}.")
        conditions[column] = value
    return load_cohort(
        tables,
        subject=subject,
        clinical=clinical,
        clinical_subject=clinical_subject,
        where=conditions,
    )


def show(findings: Findings, out: Path) -> None:
    page = findings.write(out)
    for warning in findings.warnings:
        typer.echo(f"Note: {warning}", err=True)
    typer.echo("\n".join([*findings.summary, f"Wrote {page}"]))
