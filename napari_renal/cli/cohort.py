"""The commands that run statistics over many patients."""

from __future__ import annotations

from typing import Annotated, Literal

import typer

from napari_renal.cli.cohort_options import (
    BiopsyDate,
    ClassName,
    Clinical,
    ClinicalSubject,
    Covariates,
    FailureTime,
    Features,
    FollowUp,
    FollowUpEgfr,
    FollowUpTime,
    Horizon,
    OptionalFeatures,
    OptionalGroup,
    Order,
    Out,
    Positive,
    Seed,
    StartYears,
    Subject,
    Tables,
    TimeUnit,
    Where,
    names,
    open_cohort,
    show,
)

app = typer.Typer(
    help="Statistics over many patients. Each command writes tables, plots and one HTML page.",
    no_args_is_help=True,
)


@app.command()
def compare(
    tables: Tables,
    group: Annotated[str, typer.Option(metavar="COL", help="The column of each patient's group.")],
    features: Features,
    out: Out,
    order: Order = "",
    correction: Annotated[
        Literal["holm", "bonferroni", "fdr"], typer.Option(help="For the number of tests.")
    ] = "holm",
    resamples: Annotated[
        int, typer.Option(min=100, max=100_000, help="Bootstrap samples, and permutations.")
    ] = 5000,
    subject: Subject = "patient",
    clinical: Clinical = None,
    clinical_subject: ClinicalSubject = None,
    class_name: ClassName = None,
    where: Where = None,
    seed: Seed = 0,
) -> None:
    """Test whether groups of patients differ in each feature."""
    from napari_renal.cohort import compare

    findings = compare(
        open_cohort(tables, subject, clinical, clinical_subject, class_name, where),
        group=group,
        features=names(features),
        order=names(order),
        correction=correction,
        resamples=resamples,
        seed=seed,
    )
    show(findings, out)


@app.command()
def survival(
    tables: Tables,
    features: Features,
    out: Out,
    time: Annotated[
        str | None, typer.Option(metavar="COL", help="Time to the event or the last contact.")
    ] = None,
    event: Annotated[
        str | None, typer.Option(metavar="COL", help="1 or yes for the event, 0 or no if censored.")
    ] = None,
    positive: Positive = None,
    covariates: Covariates = "",
    scores: Annotated[
        str, typer.Option(metavar="A,B", help="A pathologist's scores to compare with, as MEST-C.")
    ] = "",
    horizon: Horizon = None,
    follow_up: FollowUp = None,
    follow_up_time: FollowUpTime = "years",
    follow_up_egfr: FollowUpEgfr = "egfr",
    time_unit: TimeUnit = None,
    biopsy_date: BiopsyDate = None,
    failure_time: FailureTime = None,
    start_years: StartYears = 0.0,
    subject: Subject = "patient",
    clinical: Clinical = None,
    clinical_subject: ClinicalSubject = None,
    class_name: ClassName = None,
    where: Where = None,
    seed: Seed = 0,
) -> None:
    """Relate features to the time to an endpoint: cuts, Kaplan-Meier curves and Cox models."""
    from napari_renal.cohort import add_endpoints, survival

    cohort = open_cohort(tables, subject, clinical, clinical_subject, class_name, where)
    if follow_up:
        cohort = add_endpoints(
            cohort,
            follow_up,
            time=follow_up_time,
            egfr=follow_up_egfr,
            subject=clinical_subject,
            unit=time_unit,
            biopsy_date=biopsy_date,
            failure_time=failure_time,
            start_years=start_years,
        )
    findings = survival(
        cohort,
        features=names(features),
        time=time,
        event=event,
        positive=positive,
        covariates=names(covariates),
        scores=names(scores),
        horizon=horizon,
        seed=seed,
    )
    show(findings, out)


@app.command()
def prognosis(
    tables: Tables,
    outcome: Annotated[
        str, typer.Option(metavar="COL", help="A yes/no outcome, or a number such as egfr_slope.")
    ],
    features: Features,
    out: Out,
    covariates: Covariates = "",
    positive: Positive = None,
    time: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Time to a yes/no outcome or the last contact."),
    ] = None,
    horizon: Horizon = None,
    models: Annotated[
        str, typer.Option(metavar="A,B", help="The classifiers for a yes/no outcome.")
    ] = "logistic,forest,xgboost",
    select: Annotated[
        int | None, typer.Option(min=1, help="Keep this many image features, chosen in each fold.")
    ] = None,
    egfr: Annotated[
        str | None, typer.Option(metavar="COL", help="eGFR at the biopsy, for its deviation.")
    ] = None,
    site: Annotated[
        str | None, typer.Option(metavar="COL", help="Test whether sites differ; needs --egfr.")
    ] = None,
    follow_up: FollowUp = None,
    follow_up_time: FollowUpTime = "years",
    follow_up_egfr: FollowUpEgfr = "egfr",
    time_unit: TimeUnit = None,
    biopsy_date: BiopsyDate = None,
    failure_time: FailureTime = None,
    start_years: StartYears = 0.0,
    subject: Subject = "patient",
    clinical: Clinical = None,
    clinical_subject: ClinicalSubject = None,
    class_name: ClassName = None,
    where: Where = None,
    seed: Seed = 0,
) -> None:
    """Predict held-out patients' outcome from image features, clinical ones and both."""
    from napari_renal.cohort import add_endpoints, prognosis

    cohort = open_cohort(tables, subject, clinical, clinical_subject, class_name, where)
    if follow_up:
        cohort = add_endpoints(
            cohort,
            follow_up,
            time=follow_up_time,
            egfr=follow_up_egfr,
            subject=clinical_subject,
            unit=time_unit,
            biopsy_date=biopsy_date,
            failure_time=failure_time,
            start_years=start_years,
        )
    findings = prognosis(
        cohort,
        outcome=outcome,
        features=names(features),
        covariates=names(covariates),
        positive=positive,
        time=time,
        horizon=horizon,
        models=names(models),
        select=select,
        egfr=egfr,
        site=site,
        seed=seed,
    )
    show(findings, out)


@app.command()
def agreement(
    tables: Tables,
    raters: Annotated[str, typer.Option(metavar="A,B", help="One column for each rater.")],
    out: Out,
    method: Annotated[
        str | None, typer.Option(metavar="COL", help="A measurement to set against their mean.")
    ] = None,
    standardize: Annotated[
        bool, typer.Option("--standardize", help="Use z-scores, for ratings on different scales.")
    ] = False,
    subject: Subject = "patient",
    clinical: Clinical = None,
    clinical_subject: ClinicalSubject = None,
    class_name: ClassName = None,
    where: Where = None,
) -> None:
    """Measure agreement by intraclass correlation and Bland-Altman plots."""
    from napari_renal.cohort import agreement

    cohort = open_cohort(tables, subject, clinical, clinical_subject, class_name, where)
    show(agreement(cohort, raters=names(raters), method=method, standardize=standardize), out)


@app.command()
def trajectory(
    tables: Tables,
    out: Out,
    features: OptionalFeatures = "",
    group: OptionalGroup = None,
    order: Order = "",
    healthy: Annotated[
        str,
        typer.Option(metavar="A,B", help="Features that are high in health; they set the start."),
    ] = "",
    keep_size: Annotated[
        bool, typer.Option("--keep-size", help="Let overall size count, as for hypertrophy.")
    ] = False,
    subject: Subject = "patient",
    clinical: Clinical = None,
    clinical_subject: ClinicalSubject = None,
    class_name: ClassName = None,
    where: Where = None,
    seed: Seed = 0,
) -> None:
    """Order structures, and then patients, from healthy to diseased."""
    from napari_renal.cohort import trajectory

    findings = trajectory(
        open_cohort(tables, subject, clinical, clinical_subject, class_name, where),
        features=names(features),
        group=group,
        order=names(order),
        healthy=names(healthy),
        keep_size=keep_size,
        seed=seed,
    )
    show(findings, out)


@app.command()
def umap(
    tables: Tables,
    out: Out,
    features: OptionalFeatures = "",
    image: Annotated[str, typer.Option(metavar="COL", help="The column of image names.")] = "slide",
    group: OptionalGroup = None,
    order: Order = "",
    subject: Subject = "patient",
    clinical: Clinical = None,
    clinical_subject: ClinicalSubject = None,
    where: Where = None,
    seed: Seed = 0,
) -> None:
    """Map images and patients by their foot-process morphometry."""
    from napari_renal.cohort import umap

    findings = umap(
        open_cohort(tables, subject, clinical, clinical_subject, None, where),
        features=names(features),
        image=image,
        group=group,
        order=names(order),
        seed=seed,
    )
    show(findings, out)
