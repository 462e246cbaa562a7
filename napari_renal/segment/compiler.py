"""Fills the cache of ONNX graphs. `compile_models` runs it as a child process."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from napari_renal.errors import RenalError
from napari_renal.models import Card, Model
from napari_renal.models.conversion import convert
from napari_renal.models.model import SEGMENTER
from napari_renal.samples import STAINS, SyntheticKidney
from napari_renal.segment.predictors import graph_path


def compile_model(model: Model) -> None:
    for file in model.weight_files:
        quantized = model.card.quantize and file.name == SEGMENTER
        tiles = _calibration_tiles(model.card) if quantized else None
        convert(model, file.name, graph_path(model, file.name), tiles)


def _calibration_tiles(card: Card) -> Iterator[np.ndarray]:
    """Synthetic, so that a model's folder needs to hold nothing of its training images."""
    side_um = min(card.tile_px * card.mpp, 600)
    for seed, stain in enumerate(STAINS):
        kidney = SyntheticKidney(side_um, side_um, seed=seed, mpp=card.mpp, stain=stain, fill=True)
        image = kidney.render()[: card.tile_px, : card.tile_px]
        room = [(0, card.tile_px - size) for size in image.shape[:2]]
        tile = np.pad(image, [*room, (0, 0)], "symmetric")
        tile[: card.tile_px // 4] = 245
        yield tile


if __name__ == "__main__":
    try:
        for folder in sys.argv[1:]:
            compile_model(Model.from_folder(Path(folder)))
    except RenalError as error:
        sys.exit(str(error))
