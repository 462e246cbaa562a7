"""Train the network that the quality checks ask about each patch."""

import itertools
import time
import warnings
from collections import deque
from pathlib import Path

import numpy as np
import onnx
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_renal.models.networks import Scaled
from napari_renal.quality.patches import NETWORK, PATCH_PX
from recipes.quality_data import examples, sources
from recipes.running import arguments

STEPS, BATCH = 3600, 48
FRESH, KEPT = 16, 8000  # making a patch costs as much as learning from it, so each is used thrice
OUTPUTS = 5


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = timm.create_model(
            "mobilenetv3_small_100.lamb_in1k", pretrained=True, features_only=True, out_indices=(4,)
        )
        width = self.encoder.feature_info.channels()[0]
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(width, OUTPUTS))

    def forward(self, images: Tensor) -> Tensor:
        # Even contrast, so that pale and dark scans show their texture as others do.
        colour = images.mean((2, 3), keepdim=True)
        spread = (images - colour).square().mean((1, 2, 3), keepdim=True).sqrt()
        images = (images - colour) / (spread + 0.05) + colour / 2
        return self.head(self.encoder(images)[0].mean((2, 3)))


def losses(outputs: Tensor, targets: Tensor) -> Tensor:
    """One for each output: the first is a number, and the others are log odds."""
    known, targets = targets.isfinite(), targets.nan_to_num()
    scale = 2 * functional.smooth_l1_loss(
        outputs[:, :1], targets[:, :1], beta=0.3, reduction="none"
    )
    softened = targets[:, 1:] * 0.99 + 0.005  # keeps one patch from outvoting its neighbours
    others = functional.binary_cross_entropy_with_logits(outputs[:, 1:], softened, reduction="none")
    return (torch.cat([scale, others], 1) * known).sum(0) / known.sum(0).clamp_min(1)


def export(network: nn.Module, path: Path) -> None:
    with warnings.catch_warnings(action="ignore"):
        pixels = torch.zeros((1, PATCH_PX, PATCH_PX, 3), dtype=torch.uint8)
        torch.onnx.export(
            network, (pixels,), path, input_names=["pixels"], opset_version=17, dynamo=False
        )
    onnx.save(_for_any_batch(_in_half_precision(onnx.load(path))), path)


def _for_any_batch(model: onnx.ModelProto) -> onnx.ModelProto:
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "n"
    return model


def _in_half_precision(model: onnx.ModelProto) -> onnx.ModelProto:
    """Only on disk: the runtime widens the filters again as it loads them."""
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) > 1:
            name, values = tensor.name, onnx.numpy_helper.to_array(tensor)
            tensor.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            cast = onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, cast)
    return model


def main() -> None:
    given = arguments(__doc__)
    given.out.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    stream = examples(sources(given.data, "train"), rng)
    kept = deque(itertools.islice(stream, KEPT // 8), KEPT)
    network = Scaled(Network()).to(memory_format=torch.channels_last).train()
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1.5e-3, STEPS, pct_start=0.05)
    recent = torch.zeros(OUTPUTS)
    for step in range(1, STEPS + 1):
        kept.extend(itertools.islice(stream, FRESH))
        chosen = [*rng.integers(len(kept), size=BATCH - FRESH), *range(-FRESH, 0)]
        patches, targets = zip(*(kept[index] for index in chosen), strict=True)
        turned = np.rot90(np.stack(patches)[:, :: rng.choice([1, -1])], rng.integers(4), (1, 2))
        outputs = network(torch.from_numpy(turned.copy()))
        parts = losses(outputs, torch.tensor(targets, dtype=torch.float32))
        optimizer.zero_grad()
        parts.sum().backward()
        optimizer.step()
        schedule.step()
        recent += parts.detach()
        if step % 200 == 0:
            print(step, (recent / 200).numpy().round(3), f"{time.process_time():.0f} s", flush=True)
            recent.zero_()
            export(network, given.out / NETWORK.name)


if __name__ == "__main__":
    main()
