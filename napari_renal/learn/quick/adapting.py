"""Adapting a model's outlines to a person's corrections, in seconds."""

from collections.abc import Generator, Sequence
from pathlib import Path

import numpy as np

from napari_renal.errors import DataError
from napari_renal.learn.data.labelled import LabelledImage
from napari_renal.learn.quick.anchors import anchors
from napari_renal.learn.quick.probe import fit_adapter
from napari_renal.learn.quick.samples import Samples, crop_samples, labelled_windows, pixel_samples
from napari_renal.models import Card, Model
from napari_renal.models.adapter import Adapter, write_adapters
from napari_renal.models.model import ADAPTER, CLASSIFIER, SEGMENTER, write_card
from napari_renal.models.stored import copy_weights
from napari_renal.progress import Progress

_MAX_CELLS = 60  # worth of pixels; past this, a random part of the labels is used
_MAX_CROPS = 300
_PIXEL_PENALTY = 100
_CROP_PENALTY = 30
_ANCHOR_SHARE = 0.15
_CAUTION = "Adapted to one study's corrections. Its accuracy on other tissue is unmeasured."


def adapt(
    model: Model, images: Sequence[LabelledImage], species: str, folder: Path
) -> Generator[Progress, None, Model]:
    """Write the model with a new adapter to the folder."""
    base, card = model.unadapted, model.card.for_species(species)
    lots = yield from _pixel_lots(base, card, images)
    if not lots:
        raise DataError("No corrected place could be read. Check that the slides' files are sound.")
    yield Progress("Learning")
    adapters = {SEGMENTER: _fit(base, SEGMENTER, lots)}
    if card.classifier:
        yield Progress("Learning")
        share = _MAX_CROPS // len(images) + 1
        if crops := [lot for image in images for lot in crop_samples(base, image, share)]:
            weights = _fit(base, CLASSIFIER, crops).weights
            weights[1:] = weights[1:].mean(axis=0)  # the odds among the lesions stay as they are
            adapters[CLASSIFIER] = Adapter(weights)
    for path in base.weight_files:
        copy_weights(path, folder)
    write_adapters(folder / ADAPTER, adapters)
    limitations = tuple(dict.fromkeys((*model.card.limitations, _CAUTION)))
    card = model.card.changed(adapted=True, species=species, figures=(), limitations=limitations)
    write_card(folder, card)
    return Model.from_folder(folder)


def _pixel_lots(
    model: Model, card: Card, images: Sequence[LabelledImage]
) -> Generator[Progress, None, list[Samples]]:
    places = [
        (i, window) for i, image in enumerate(images) for window in labelled_windows(card, image)
    ]
    # By a hash, so that the same ones stay chosen, and cached, as the work grows.
    places.sort(key=lambda place: hash(place[1]))
    sides = np.cumsum([np.prod(window.shape) ** 0.5 for _, window in places])
    places = places[: np.searchsorted(sides, _MAX_CELLS * 320) + 1]
    lots: list[Samples] = []
    for index, image in enumerate(images):
        for lot in pixel_samples(model, card, image, sorted(w for i, w in places if i == index)):
            yield Progress("Looking at corrections", len(lots), len(places))
            lots.append(lot)
    return lots


def _fit(model: Model, weights: str, lots: Sequence[Samples]) -> Adapter:
    kept, spec = anchors(model, weights), model.card.classifier
    share = _ANCHOR_SHARE * sum(lot.weights.sum() for lot in lots) / kept.weights.sum()
    samples = Samples.joined([*lots, kept._replace(weights=kept.weights * share)])
    if spec and weights == CLASSIFIER:
        return fit_adapter(samples, len(spec.labels), _CROP_PENALTY)
    return fit_adapter(samples, len(model.card.channels), _PIXEL_PENALTY)
