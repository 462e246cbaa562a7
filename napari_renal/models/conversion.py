"""Converting a network to an ONNX graph, in 8 bits where its card allows."""

import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch

from napari_renal.files import atomic_file
from napari_renal.models.model import CLASSIFIER, Model
from napari_renal.models.networks import load_network


def convert(
    model: Model, weights: str, path: Path, calibration: Iterable[np.ndarray] | None = None
) -> None:
    """With `calibration` tiles, which set the range of each layer, the graph is quantised."""
    network = torch.nn.Sequential(load_network(model, weights), torch.nn.Softmax(1)).eval()
    spec = model.card.classifier
    side = spec.size_px if spec and weights == CLASSIFIER else model.card.tile_px
    with atomic_file(path) as scratch, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            (torch.zeros((1, side, side, 3), dtype=torch.uint8),),
            scratch,
            input_names=["pixels"],
            dynamic_axes={"pixels": {0: "batch"}},
            opset_version=17,
            dynamo=False,  # the tracing exporter needs no further package, and takes under a second
        )
        if calibration is not None:
            _quantize(scratch, calibration)


def _quantize(path: Path, calibration: Iterable[np.ndarray]) -> None:
    from onnxruntime import quantization

    feeds = ({"pixels": tile[None]} for tile in calibration)

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(feeds, None)

    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder, "prepared.onnx")
        quantization.quant_pre_process(path, prepared, skip_symbolic_shape=True)
        quantization.quantize_static(
            prepared,
            path,
            Reader(),
            op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool", "Concat", "Resize"],
            per_channel=True,
            reduce_range=True,  # with 7-bit weights, sums cannot overflow on CPUs without VNNI
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )
