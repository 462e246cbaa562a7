"""Running a model's networks: ONNX Runtime on the CPU, PyTorch on a GPU."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np
from cachetools import LRUCache, cached

from napari_renal.errors import ModelError
from napari_renal.files import cache_folder
from napari_renal.models.devices import choose_device
from napari_renal.models.model import Model

# Takes uint8 images, N x H x W x 3. Gives probabilities, N x C x H x W or N x C.
Predictor = Callable[[np.ndarray], np.ndarray]
_GRAPH_VERSION = 1


def load_predictor(model: Model, weights: str, device: str = "auto") -> Predictor:
    return _load(model, weights, choose_device(device))


@cached(
    LRUCache(maxsize=8),
    key=lambda model, weights, device: (model.digest, weights, device),
    lock=threading.Lock(),
)
def _load(model: Model, weights: str, device: str) -> Predictor:
    if device != "cpu":
        from napari_renal.models.gpu import TorchPredictor

        return TorchPredictor(model, weights, device)
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # tiles run side by side, which scales better
    session = onnxruntime.InferenceSession(
        _compiled(model, weights), options, providers=["CPUExecutionProvider"]
    )
    return lambda images: session.run(None, {"pixels": np.ascontiguousarray(images)})[0]


def core_count() -> int:
    """The cores that this process may use, which on a cluster is fewer than the node has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def graph_path(model: Model, weights: str) -> Path:
    stem = f"{model.digest[:32]}-{Path(weights).stem}-{_GRAPH_VERSION}"
    return cache_folder() / "graphs" / f"{stem}.onnx"


def compile_models(models: list[Model]) -> None:
    """Convert to ONNX once, in a child process, so that the caller never loads torch."""
    folders = [
        str(model.folder)
        for model in models
        if not all(graph_path(model, file.name).exists() for file in model.weight_files)
    ]
    if not folders:
        return
    child = subprocess.run(
        [sys.executable, "-m", "napari_renal.models.conversion", *folders],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if child.returncode:
        last_line = child.stderr.strip().rpartition("\n")[2]
        raise ModelError(last_line or "Preparing the model was cut short. Try again.")


def _compiled(model: Model, weights: str) -> Path:
    compile_models([model])
    return graph_path(model, weights)
