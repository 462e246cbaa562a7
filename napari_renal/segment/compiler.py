"""The cache of ONNX graphs. Run as a program, it compiles the models that it is given."""

from __future__ import annotations

import math
import subprocess
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from filelock import FileLock

from napari_renal.errors import ModelError, RenalError, install_advice
from napari_renal.files import atomic_file, cache_folder
from napari_renal.models import Card, Model
from napari_renal.models.devices import has_torch
from napari_renal.models.model import SEGMENTER

if TYPE_CHECKING:
    from onnx import ModelProto

_GRAPH_VERSION = 9
_CALIBRATION_UM, _CALIBRATION_MPP = 520, 1.25


def graph_path(model: Model, weights: str) -> Path:
    stem = f"{model.unadapted.digest[:32]}-{Path(weights).stem}-{_GRAPH_VERSION}"
    return cache_folder() / "graphs" / f"{stem}.onnx"


def compile_models(models: Sequence[Model]) -> None:
    """Write each graph once. Where that takes torch, a child process loads it, not the caller."""
    if all(map(_is_compiled, models)):
        return
    from napari_renal.models.graphs import can_build

    try:
        with FileLock(cache_folder() / "graphs" / ".lock"):  # many workers start at once
            unusual = []
            for model in (model for model in models if not _is_compiled(model)):
                if all(can_build(model.card, file.name) for file in model.weight_files):
                    compile_model(model)
                else:
                    unusual.append(model)
            if unusual:
                _compile_in_child(unusual)
    except OSError as error:
        raise ModelError(
            f"Cannot write to {cache_folder()}: {error.strerror or error}. "
            "Set NAPARI_RENAL_CACHE to a folder that you can write to."
        ) from error


def compile_model(model: Model) -> None:
    from napari_renal.models.graphs import build_graph, can_build

    for name in (file.name for file in model.weight_files):
        if can_build(model.card, name):
            is_quantized = model.card.quantize and name == SEGMENTER
            tiles = _calibration_tiles(model.card) if is_quantized else None
            graph = build_graph(model, name, tiles).SerializeToString()
        else:
            from napari_renal.models.exporting import export_graph

            graph = export_graph(model, name)
        with atomic_file(graph_path(model, name)) as scratch:
            scratch.write_bytes(graph)


def float_graph(model: Model, weights: str) -> ModelProto:
    """The network in 32 bits, whether or not its card has it run in 8."""
    import onnx

    from napari_renal.models.graphs import build_graph, can_build

    if can_build(model.card, weights):
        return build_graph(model, weights)
    compile_models([model])
    return onnx.load_from_string(graph_path(model, weights).read_bytes())


def _is_compiled(model: Model) -> bool:
    return all(graph_path(model, file.name).exists() for file in model.weight_files)


def _compile_in_child(models: Sequence[Model]) -> None:
    if not has_torch():
        raise ModelError(
            f"The {models[0].name} model is no U-Net on ResNet-18 or 34, so its first use needs "
            f"the 'train' extra. {install_advice('train')}"
        )
    child = subprocess.run(
        # Without -P, a torch.py in the current folder, which may be a model's, would be run.
        [sys.executable, "-P", "-m", __name__, *(str(model.folder) for model in models)],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if child.returncode:
        last_line = child.stderr.strip().rpartition("\n")[2]
        raise ModelError(last_line or "Preparing the model was cut short. Try again.")


def _calibration_tiles(card: Card) -> Iterator[np.ndarray]:
    """Synthetic, so that a model's folder needs to hold nothing of its training images."""
    import cv2

    side_um = min(card.tile_px * card.mpp, _CALIBRATION_UM)
    size = max(round(side_um / card.mpp), 1)
    side_px = 32 * math.ceil(size / 32)
    for picture in _synthetic_fields(side_um, min(card.mpp, _CALIBRATION_MPP)):
        image = cv2.resize(picture, (size, size), interpolation=cv2.INTER_AREA)
        tile = np.pad(image, [(0, side_px - size)] * 2 + [(0, 0)], "symmetric")
        tile[: side_px // 4] = 245
        yield tile


@lru_cache(maxsize=2)  # the coarser models share them, since drawing takes longest
def _synthetic_fields(side_um: float, mpp: float) -> list[np.ndarray]:
    from napari_renal.samples import STAINS, SyntheticKidney

    return [
        SyntheticKidney(side_um, side_um, seed=seed, mpp=mpp, stain=stain, fill=True).render()
        for seed, stain in enumerate(STAINS)
    ]


if __name__ == "__main__":
    try:
        for folder in sys.argv[1:]:
            compile_model(Model.from_folder(Path(folder)))
    except RenalError as error:
        sys.exit(str(error))
