"""Outlines from SAM 2.1 tiny (Ravi et al. 2024). Only `download_sam` uses the network."""

from __future__ import annotations

import importlib.util
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from napari_renal.errors import ModelError, import_extra
from napari_renal.models.devices import choose_device
from napari_renal.segment.assist.outliner import Grid, Outliner, Prompt
from napari_renal.slides import Region, Slide

_REPOSITORY = "facebook/sam2.1-hiera-tiny"
_FILES = ("config.json", "model.safetensors")
_INPUT_PX = 1024
_WHOLE_VIEW = 0.95
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

SAM_DOWNLOAD_QUESTION = (
    "Download SAM 2.1 tiny (156 MB, by Meta, Apache 2.0 licence) from Hugging Face? "
    "It then runs on this computer; no image is sent anywhere."
)


class SamStatus(StrEnum):
    NOT_INSTALLED = "not installed"
    NOT_DOWNLOADED = "not downloaded"
    READY = "ready"


def sam_status() -> SamStatus:
    """Whether SAM can run. Imports no torch."""
    if importlib.util.find_spec("transformers") is None:
        return SamStatus.NOT_INSTALLED
    return SamStatus.READY if _weights_folder() else SamStatus.NOT_DOWNLOADED


def download_sam() -> None:
    """Fetch the weights. Call this only once the user has agreed to `SAM_DOWNLOAD_QUESTION`."""
    from huggingface_hub import hf_hub_download

    try:
        for name in _FILES:
            hf_hub_download(_REPOSITORY, name)
    except Exception as error:  # The hub's, the HTTP client's and the disk's share no base.
        raise ModelError(
            f"Cannot download {_REPOSITORY} ({type(error).__name__}). "
            "Check the connection to Hugging Face and the free disk space, then try again."
        ) from error


class SamOutliner(Outliner):
    """Outlines any object, of any class, at the detail of the view."""

    def __init__(self, slide: Slide, device: str = "auto") -> None:
        super().__init__(slide)
        self._device = device

    def _study(self, view: Region) -> tuple[Any, Region]:
        network = _network(self._device)
        import torch

        side = max(view.width, view.height)
        left, top = view.x + (view.width - side) / 2, view.y + (view.height - side) / 2
        square = Region(left, top, side, side)
        pixels = (self.slide.read(square, (_INPUT_PX, _INPUT_PX)) / 255 - _MEAN) / _STD
        batch = torch.from_numpy(pixels.astype(np.float32)).permute(2, 0, 1)[None]
        with torch.inference_mode():
            return network.get_image_embeddings(batch.to(network.device)), square

    def _scores(self, studied: tuple[Any, Region], prompt: Prompt) -> tuple[np.ndarray, Region]:
        import torch
        from scipy.ndimage import gaussian_filter

        network = _network(self._device)
        embeddings, square = studied
        grid = Grid(square, (_INPUT_PX, _INPUT_PX))
        inputs = {}
        if clicks := [*prompt.inside, *prompt.outside]:
            labels = [1] * len(prompt.inside) + [0] * len(prompt.outside)
            inputs["input_points"] = torch.tensor(grid.to_grid(clicks) - 0.5).float()[None, None]
            inputs["input_labels"] = torch.tensor(labels)[None, None]
        if prompt.box:
            corners = grid.to_grid([prompt.box.bounds[:2], prompt.box.bounds[2:]]) - 0.5
            inputs["input_boxes"] = torch.tensor(corners).float().reshape(1, 1, 4)
        inputs = {name: tensor.to(network.device) for name, tensor in inputs.items()}
        # Clicks could mean a part or the whole, so SAM is asked for its three readings as well.
        masks, ratings = [], []
        for several in (False,) if prompt.box else (True, False) if clicks[1:] else (True,):
            with torch.inference_mode():
                output = network(image_embeddings=embeddings, multimask_output=several, **inputs)
            masks.extend(output.pred_masks[0, 0].float().cpu().numpy())
            ratings.extend(output.iou_scores[0, 0].tolist())
        # SAM's edges are ragged at its own pixel scale, which would inflate perimeters.
        return gaussian_filter(best_reading(masks, ratings, square, prompt), 1), square


def best_reading(
    masks: list[np.ndarray], ratings: list[float], region: Region, prompt: Prompt
) -> np.ndarray:
    """SAM often rates the whole biopsy core highest; a structure does not span the view."""

    def rank(index: int) -> tuple[bool, int, float]:
        mask = masks[index] > 0
        grid = Grid(region, mask.shape)
        spans = mask.any(axis=0).mean() > _WHOLE_VIEW or mask.any(axis=1).mean() > _WHOLE_VIEW
        obeyed = mask[grid.cells(prompt.inside)].sum() + (~mask[grid.cells(prompt.outside)]).sum()
        return not spans, obeyed, ratings[index]

    return masks[max(range(len(masks)), key=rank)]


def _weights_folder() -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    paths = [try_to_load_from_cache(_REPOSITORY, name) for name in _FILES]
    return Path(paths[0]).parent if all(isinstance(path, str) for path in paths) else None


@cache
def _network(device: str) -> Any:
    folder = _weights_folder()
    transformers = import_extra("transformers", extra="assist")
    if folder is None:
        raise ModelError(
            "SAM 2.1 has not been downloaded. Agree to the download in the viewer, "
            "or call napari_renal.segment.assist.download_sam()."
        )
    # The checkpoint also holds SAM's video parts, and transformers warns of each one unused.
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        network = transformers.Sam2Model.from_pretrained(
            folder, local_files_only=True, use_safetensors=True
        )
    finally:
        transformers.logging.set_verbosity(verbosity)
    return network.to(choose_device(device)).eval()
