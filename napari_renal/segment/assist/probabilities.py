"""Outlines from one of our own models, for when SAM is not installed."""

from __future__ import annotations

import numpy as np

from napari_renal.errors import ModelError, RenalError
from napari_renal.models import Model
from napari_renal.segment.assist.outliner import Grid, Outliner, Prompt
from napari_renal.segment.options import RunOptions
from napari_renal.segment.probabilities import class_probability
from napari_renal.slides import Region, Slide

_MARGIN = 0.1  # of the view, so that an object on its edge is not cut there
_LARGEST_VIEW_PX = 3000**2  # at the model's resolution
_FAINTEST = 0.05


class ModelOutliner(Outliner):
    """Follows a class's probability around the prompt."""

    def __init__(
        self, slide: Slide, model: Model, class_name: str, options: RunOptions | None = None
    ) -> None:
        if class_name not in model.card.classes:
            raise ModelError(
                f"The {model.name} model does not outline {class_name}. "
                f"Choose another model, or one of: {', '.join(model.card.classes)}."
            )
        super().__init__(slide)
        self._model, self._class_name, self._options = model, class_name, options

    def _study(self, view: Region) -> tuple[np.ndarray, Region]:
        margin = _MARGIN * min(view.width, view.height)
        region = view.padded(margin).intersection(self.slide.region)
        if region is None:
            raise RenalError("The view is off the slide. Move it over the object to outline.")
        if size := self.slide.pixel_size:
            area_um2 = region.width * region.height * size.area_um2
            if area_um2 / self._model.card.mpp**2 > _LARGEST_VIEW_PX:
                raise RenalError("The view is too wide for outlining by click. Zoom in.")
        return class_probability(self.slide, self._model, self._class_name, region, self._options)

    def _scores(
        self, studied: tuple[np.ndarray, Region], prompt: Prompt
    ) -> tuple[np.ndarray, Region]:
        probability, region = studied
        return prompted_scores(probability, Grid(region, probability.shape), prompt), region


def prompted_scores(probability: np.ndarray, grid: Grid, prompt: Prompt) -> np.ndarray:
    """A user points at what the model missed, so the threshold drops to half the probability
    there. An outside click takes its side of the narrowest neck."""
    from scipy import ndimage
    from skimage.segmentation import watershed

    if prompt.box:
        corners = grid.to_grid([prompt.box.bounds[:2], prompt.box.bounds[2:]])
        (left, top), (right, bottom) = np.maximum(corners.round().astype(int), 0)
        in_box = np.zeros(probability.shape, bool)
        in_box[top:bottom, left:right] = True
        probability = np.where(in_box, probability, 0)
    inside, outside = grid.cells(prompt.inside), grid.cells(prompt.outside)
    if len(inside[0]):
        evidence = ndimage.maximum_filter(probability, size=5)[inside].min()
    else:
        evidence = probability.max()
    scores = probability - (0.5 if evidence > 0.75 else max(evidence / 2, _FAINTEST))
    mask = scores > 0
    if mask[outside].any():
        depth = ndimage.distance_transform_edt(mask)
        markers = np.zeros(mask.shape, np.int32)
        markers[inside if len(inside[0]) else np.unravel_index(depth.argmax(), mask.shape)] = 1
        markers[outside] = 2
        scores[watershed(-depth, markers, mask=mask) == 2] *= -1
    return scores
