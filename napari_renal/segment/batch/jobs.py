"""One slide's share of a batch. The same functions run in this process and on Dask workers."""

import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import shapely
from shapely import Geometry

from napari_renal.errors import RenalError, SlideBusyError, UncalibratedError
from napari_renal.models import Model, load_model
from napari_renal.models.devices import choose_device
from napari_renal.progress import Progress
from napari_renal.quality import Fault, quality_doubts
from napari_renal.sections import link_biopsy
from napari_renal.sections.contents import MATCHED_CLASSES
from napari_renal.sections.counting import individuals
from napari_renal.segment.catching_up import catch_up
from napari_renal.segment.options import RunOptions
from napari_renal.segment.planning import default_models, plan_run, with_prerequisites
from napari_renal.segment.predictors import compile_models
from napari_renal.segment.running import run_models
from napari_renal.segment.slide_options import options_for
from napari_renal.slides import Modality, Region, Slide
from napari_renal.slides.calibration import entered_pixel_size
from napari_renal.study import SlideRecord, SlideStore, Study
from napari_renal.study.opening import open_for

PREPARING = "preparing"
WAITING = "waiting for another run on this slide"
NO_WORKERS = "waiting for a worker to join the cluster"
Report = Callable[[Path, Progress], None]


@dataclass(frozen=True, slots=True)
class Job:
    """What is asked of every slide. Paths are absolute, since workers start elsewhere."""

    study: Path
    named: frozenset[Path]  # the files that were given themselves, and not found in a folder
    models: tuple[str, ...]  # names or folders; none means every model that suits the slide
    region: Region | None
    mpp: float | None
    overrides_mpp: bool  # else it is only for slides that have no pixel size
    species: str | None  # this and the channel are by default each slide's own
    channel: str | int | None
    options: RunOptions

    @property
    def area(self) -> Geometry | None:
        return shapely.box(*self.region.bounds) if self.region else None

    def prepare(self, slide: Slide, store: SlideStore | None, study: Study | None) -> RunOptions:
        """Give the slide its pixel size and modality, and return its options."""
        if store:
            slide.pixel_size = store.pixel_size
            if stated := store.record.modality_override:
                slide.set_modality(Modality(stated))
        if self.mpp is not None and (self.overrides_mpp or slide.pixel_size is None):
            slide.pixel_size = entered_pixel_size(self.mpp)
        if slide.pixel_size is None:
            raise UncalibratedError.for_slide(slide.name)
        return options_for(
            slide, store, study, self.options, species=self.species, channel=self.channel
        )

    def models_for(self, slide: Slide, study: Study | None) -> list[Model]:
        return [load_model(source, study) for source in self.models] or default_models(slide, study)


@dataclass(frozen=True, slots=True)
class SlideResult:
    """How one file fared."""

    path: Path
    name: str | None = None  # in the study
    counts: Mapping[str, int] = field(default_factory=dict)  # all its objects, by class
    models: tuple[str, ...] = ()  # prerequisites included
    notes: tuple[str, ...] = ()
    error: str | None = None
    needs: tuple[str, ...] = ()  # the inputs that would put the error right
    doubts: tuple[str, ...] = ()  # the reasons to doubt the models on it, with their remedies


Step = Callable[[Job, Path, Report], SlideResult]
# Applies a step to each path, and yields the results as they come.
Runner = Callable[[Step, Job, Sequence[Path], Report], Iterator[SlideResult]]


def attempt(step: Step, job: Job, path: Path, report: Report) -> SlideResult:
    """Turn any failure into a result, so that the other slides go on."""
    try:
        return step(job, path, report)
    except RenalError as error:
        return SlideResult(path, error=str(error), needs=error.needs)
    except MemoryError:
        return SlideResult(path, error="Memory ran out. Close other programs or use fewer workers.")
    except Exception as error:
        return SlideResult(path, error=f"Unexpected {type(error).__name__}: {error}")


def check_slide(job: Job, path: Path, report: Report) -> SlideResult:
    """Raise what would stop the slide's run, without writing to the study."""
    study = Study(job.study) if Study.exists(job.study) else None
    with open_for(study, path) as slide:
        removal = study.find_removed(slide) if study else None
        if study and removal and removal.by_person and path not in job.named:
            note = f"Passed over: it was {removal.reason}. Name the file to bring it back."
            return SlideResult(path, removal.name, notes=(note,))
        known = study.find(slide, removed_too=True) if study else None
        with known or nullcontext() as store:
            options = job.prepare(slide, store, study)
        models, _ = plan_run(slide, job.models_for(slide, study), job.area, options, study)
    if choose_device(job.options.device) == "cpu":
        report(path, Progress(PREPARING, 0, 1))
        compile_models(models)
    name = known.name if known else None
    return SlideResult(path, name, models=tuple(model.name for model in models))


def analyze_slide(job: Job, path: Path, report: Report) -> SlideResult:
    study = Study(job.study)
    with open_for(study, path) as slide, study.add(slide) as store:
        before, options = store.record, job.prepare(slide, store, study)
        if slide.pixel_size != store.pixel_size:
            store.update_record(pixel_size_override=slide.pixel_size)
        models, revision_before = job.models_for(slide, study), store.revision
        while True:
            try:
                steps = run_models(
                    slide, store, models, region=job.area, options=options, study=study
                )
                with closing(_matching_meanwhile(steps, study, store, models)) as steps:
                    for step in steps:
                        report(path, step)
                for step in catch_up(slide, store, study, device=job.options.device):
                    report(path, step)
                break
            except SlideBusyError:
                report(path, Progress(WAITING, 0, 1))
                time.sleep(1)
        notes = [*slide.notes, *_choices(store, before), *_reading(store, job)]
        notes += _repeats(study, store)
        if store.revision == revision_before:
            notes.append("Already analysed; nothing was run.")
        doubts = quality_doubts(store)
        is_blank = any(doubt.fault is Fault.NO_TISSUE for doubt in doubts)
        counts = {name: n for name, n in _counts(store).items() if n or not is_blank}
        told = tuple(doubt.told for doubt in doubts)
        return SlideResult(path, store.name, counts, notes=tuple(notes), doubts=told)


def _matching_meanwhile(
    steps: Iterator[Progress], study: Study, store: SlideStore, models: Sequence[Model]
) -> Generator[Progress, None, None]:
    """Match the sections while the last model runs, if it finds nothing that they go by.

    They are asked for again afterwards, which is then quick, and raises any error.
    """
    last = with_prerequisites(models, study)[-1]
    is_due = MATCHED_CLASSES.isdisjoint(last.card.classes)
    with ThreadPoolExecutor(1) as pool:
        for step in steps:
            if is_due and step.stage == last.name and step.changed:
                pool.submit(link_biopsy, study, store)
                is_due = False
            yield step


def _counts(store: SlideStore) -> dict[str, int]:
    """Zero for a class that a model looked for, and no entry for one that none did.

    Nor has a class whose only runs are void: what they left is in no figure.
    """
    runs = store.coverage.runs()
    counts = Counter({c: 0 for run in runs if not store.coverage.is_void(run) for c in run.classes})
    withheld = {name for run in runs for name in run.classes}.difference(counts)
    for (class_name, _), count in store.counts().items():
        if class_name not in withheld:
            counts[class_name or "Unclassified"] += count
    return dict(counts)


def _repeats(study: Study, store: SlideStore) -> list[str]:
    """Matching now also keeps the pictures that it needs, should the slide's file go away."""
    links = link_biopsy(study, store)
    if (sections := max(links.stack.sections(store.name).values(), default=1)) == 1:
        return []
    places = [links.place(profile.key) for profile in links.slides[store.name].profiles]
    return [
        f"It carries {sections} sections of the same tissue ({links.sureness(store.name)} match): "
        f"{len(places)} profiles show {len(individuals(places))} glomeruli."
    ]


def _choices(store: SlideStore, before: SlideRecord) -> list[str]:
    record, choices = store.record, []
    if before.species not in (None, record.species):
        choices.append(f"Its species was {before.species}, and is now {record.species}.")
    elif record.species != "human":
        choices.append(f"Species: {record.species}.")
    if record.channel:
        choices.append(f"Channel: {record.channel_index} ({record.channel}).")
    if models := store.coverage.void_models():
        choices.append(
            f"No figures from {', '.join(models)}, which last ran as another species or on "
            "another channel. Run it again."
        )
    return choices


def _reading(store: SlideStore, job: Job) -> list[str]:
    notes, used, stated = [], store.require_pixel_size(), store.record.file_pixel_size
    if job.mpp and abs(used.mean_um / job.mpp - 1) > 0.01:
        notes.append(
            f"It keeps its own pixel size of {used.mean_um:.4g} µm. With several slides, "
            f"{job.mpp:g} is only for those that have none."
        )
    if stated and abs(used.mean_um / stated.mean_um - 1) > 0.01:
        notes.append(
            f"The pixel size used is {used.mean_um:.4g} µm; the file states {stated.mean_um:.4g}."
        )
    if lost_mm2 := store.runs.unreadable().area * used.area_um2 / 1e6:
        notes.append(f"{lost_mm2:.2g} mm² could not be read, and is left out of every figure.")
    return notes
