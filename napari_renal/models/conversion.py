"""Converting models to ONNX graphs in the cache. Runs as a child process."""

import sys
import warnings
from pathlib import Path

import torch

from napari_renal.errors import RenalError
from napari_renal.files import atomic_file
from napari_renal.models.model import CLASSIFIER, Model
from napari_renal.models.networks import load_network
from napari_renal.models.runtime import graph_path


def convert(model: Model, weights: str) -> None:
    network = torch.nn.Sequential(load_network(model, weights), torch.nn.Softmax(1)).eval()
    spec = model.card.classifier
    side = spec.size_px if spec and weights == CLASSIFIER else model.card.tile_px
    with atomic_file(graph_path(model, weights)) as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            (torch.zeros((1, side, side, 3), dtype=torch.uint8),),
            scratch,
            input_names=["pixels"],
            dynamic_axes={"pixels": {0: "batch"}},
            opset_version=17,
            dynamo=False,  # the tracing exporter is ten times quicker for these networks
        )


if __name__ == "__main__":
    try:
        for folder in sys.argv[1:]:
            loaded = Model.from_folder(Path(folder))
            for file in loaded.weight_files:
                convert(loaded, file.name)
    except RenalError as error:
        sys.exit(str(error))
