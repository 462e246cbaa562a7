"""Which models a run needs, and whether they suit the image."""

from collections.abc import Sequence

import shapely
from shapely import Geometry

from napari_renal.errors import ModelError
from napari_renal.models import Model, available_models
from napari_renal.models.lookup import suited_to
from napari_renal.segment.options import RunOptions
from napari_renal.slides import Modality, Region, Slide
from napari_renal.study import Study, polygonal

MAX_FLUORESCENCE_PX = 8192  # a slit diaphragm is one object, which must fit in memory
_MAX_ENLARGEMENT = 8


def default_models(slide: Slide, study: Study | None = None) -> list[Model]:
    """Every model that suits the image's kind and resolution."""
    models = [m for m in available_models(study) if m.card.modality is slide.modality]
    size = slide.pixel_size
    fitting = [m for m in models if size and size.mean_um <= m.card.mpp * _MAX_ENLARGEMENT]
    return fitting or models  # if none fits, running them says why


def plan_run(
    slide: Slide,
    models: Sequence[Model],
    region: Geometry | None,
    options: RunOptions,
    study: Study | None,
    *,
    alone: bool = False,
) -> tuple[list[Model], Geometry]:
    """The models in working order and the area to cover, or the reason why they cannot run."""
    if not models:
        raise ModelError(f"There is no model for {slide.modality} images. Give a model's folder.")
    ordered = list(models) if alone else with_prerequisites(models, study)
    ordered = [suited_to(options.species, model, study) for model in ordered]
    for model in sorted(ordered, key=lambda model: model not in models):  # name an asked one first
        check_suited(model, slide, options.species)
    if slide.modality is Modality.FLUORESCENCE:  # refuses a channel or plane that is not there
        slide.read_channel(Region(-2, -2, 1, 1), (1, 1), channel=options.channel, z=options.z)
    whole = shapely.box(*slide.region.bounds)
    area = whole if region is None else polygonal(polygonal(region).intersection(whole))
    if area.is_empty:
        raise ModelError(
            f"The region lies outside {slide.name}, which is {slide.width} × {slide.height} px. "
            "Choose a region on the slide."
        )
    return ordered, area


def with_prerequisites(models: Sequence[Model], study: Study | None) -> list[Model]:
    """The models, each once, after those that it needs."""
    chosen = {model.name: model for model in models}
    for model in models:
        if model.digest != chosen[model.name].digest:
            raise ModelError(
                f"Two of the models are named {model.name}, so one would replace the other's "
                "objects. Choose one of them."
            )
    missing = any(name not in chosen for model in models for name in model.card.requires)
    known = {m.name: m for m in (available_models(study) if missing else ())} | chosen
    ordered: dict[str, Model] = {}

    def add(model: Model, chain: tuple[str, ...]) -> None:
        if model.name in chain:
            raise ModelError(f"The model {model.name} requires itself. Correct its card.")
        for name in model.card.requires:
            if name not in known:
                raise ModelError(f"{model.name} needs the model {name!r}. Run the two together.")
            add(known[name], (*chain, model.name))
        ordered.setdefault(model.name, model)

    for model in chosen.values():
        add(model, ())
    return list(ordered.values())


def check_suited(model: Model, slide: Slide, species: str = "human") -> None:
    card, size = model.card.for_species(species), slide.pixel_size
    assert size is not None
    if card.modality is not slide.modality:
        raise ModelError(
            f"The {model.name} model is for {card.modality} images, and {slide.name} is "
            f"{slide.modality}. Choose a model for {slide.modality} images."
        )
    if size.mean_um > card.mpp * _MAX_ENLARGEMENT:
        raise ModelError(
            f"{slide.name} is too coarse for the {model.name} model: {size.mean_um:.3g} µm per "
            f"pixel, where the model works at {card.mpp:g}. Check the pixel size, or use a "
            "finer image."
        )
    side_um = max(slide.width * size.x_um, slide.height * size.y_um)
    if card.modality is Modality.FLUORESCENCE and side_um > MAX_FLUORESCENCE_PX * card.mpp:
        raise ModelError(
            f"{slide.name} spans {side_um:.0f} µm, and the {model.name} model takes fields of up "
            f"to {MAX_FLUORESCENCE_PX * card.mpp:.0f} µm. Check the pixel size, or crop the image."
        )
