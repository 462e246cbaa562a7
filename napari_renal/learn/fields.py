"""What to review next: fields drawn by lot. No ranking has taught a model more in equal time."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from napari_renal.errors import DataError, ModelError, SlideError
from napari_renal.learn.data.holdout import not_for_training, slide_roles
from napari_renal.models import Model
from napari_renal.segment.planning import check_suited
from napari_renal.slides import Region
from napari_renal.study import Study
from napari_renal.study.classes import TISSUE
from napari_renal.study.species import one_species
from napari_renal.study.sweep import plan_fields

SETTING = "suggestions"


@dataclass(frozen=True, slots=True)
class Suggestion:
    slide: str
    region: Region


def candidate_fields(
    study: Study,
    model: Model,
    class_name: str,
    slides: Collection[str] | None = None,
    *,
    validation_too: bool = False,
) -> list[Suggestion]:
    """Every unreviewed field outside validation."""
    roles, found = {} if validation_too else slide_roles(study, model.name), []
    for store in study.stores():
        if store.pixel_size is None or store.record.modality != model.card.modality:
            continue
        if slides is not None and store.name not in slides:
            continue
        aside = not_for_training(roles.get(store.name))
        if aside.covers(shapely.box(*store.region.bounds)):
            continue
        for field in plan_fields(store, class_name):
            region = field.intersection(store.region)
            box = shapely.box(*(region or field).bounds)
            if region and aside.intersection(box).area < box.area / 2:
                found.append(Suggestion(store.name, region))
    return found


def suggest_fields(
    study: Study,
    model: Model,
    class_name: str,
    *,
    count: int = 10,
    species: str | None = None,
    seed: int | None = None,
) -> list[Suggestion]:
    """Draw fields from each slide in its turn, and save them for `waiting_suggestions`.

    They are of one species, as a training is.
    """
    if class_name not in model.card.classes:
        known = ", ".join(model.card.classes)
        raise ModelError(f"The {model.name} model does not find {class_name}. Choose from {known}.")
    suited = [s.name for s in study.stores() if s.record.modality == model.card.modality]
    rng, piles = np.random.default_rng(seed), list[list[Suggestion]]()
    for group in outlined_first(study, one_species(study, suited, species).slides):
        for slide in rng.permutation(group).tolist():
            if len(piles) < count and can_run_on(study, slide, model):
                fields = candidate_fields(study, model, class_name, [slide])
                piles += [[fields[index] for index in rng.permutation(len(fields))]] * bool(fields)
        if piles:
            break
    else:
        raise DataError(
            f"No tissue is left to review for {class_name}, outside the validation slides. Add "
            "slides, and check that each has its file and a pixel size that suits the model."
        )
    chosen = [pile[turn] for turn in range(count) for pile in piles if turn < len(pile)][:count]
    rows = [(field.slide, field.region.bounds) for field in chosen]
    study.change_setting(SETTING, lambda known: (known or {}) | {class_name: rows})
    return chosen


def by_slide(suggestions: Sequence[Suggestion]) -> dict[str, list[Region]]:
    """As `export_qupath` takes them."""
    regions: dict[str, list[Region]] = {}
    for suggestion in suggestions:
        regions.setdefault(suggestion.slide, []).append(suggestion.region)
    return regions


def waiting_suggestions(study: Study, class_name: str) -> list[Suggestion]:
    """The saved suggestions that nobody has marked reviewed since."""
    names, waiting = study.slide_names, []
    for slide, bounds, *_ in study.setting(SETTING, {}).get(class_name, []):
        if slide in names:
            with study.store(slide) as store:
                done = shapely.union_all([r.geometry for r in store.reviewed_regions(class_name)])
            box = shapely.box(*bounds)
            if box.intersection(done).area < 0.95 * box.area:
                waiting.append(Suggestion(slide, Region.from_bounds(*bounds)))
    return waiting


def outlined_first(study: Study, slides: Sequence[str]) -> tuple[list[str], list[str]]:
    """The slides whose tissue is outlined, and the others, whose fields may be mostly glass."""
    outlined = {store.name for store in study.stores() if TISSUE in store.class_names()}
    return [n for n in slides if n in outlined], [n for n in slides if n not in outlined]


def can_run_on(study: Study, name: str, model: Model) -> bool:
    try:
        with study.store(name) as store, study.open_slide(store) as slide:
            if slide.pixel_size is None:
                return False
            check_suited(model, slide, store.record.species or study.species)
    except (SlideError, ModelError):
        return False
    return True
