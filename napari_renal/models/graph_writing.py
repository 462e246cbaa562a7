"""Writing an ONNX graph layer by layer, from a network's stored weights. It needs no torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

PIXELS = "pixels"
_EPSILON = 1e-5  # of torch's batch normalisation


class Weights:
    """Hands out each tensor of a file once, and only if it has the shape that the card implies."""

    def __init__(self, path: Path) -> None:
        self._tensors = load_file(path)
        if not all(np.isfinite(tensor).all() for tensor in self._tensors.values()):
            raise ValueError("some weights are not finite numbers")

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def take(self, name: str, *shape: int) -> np.ndarray:
        if name not in self._tensors or self._tensors[name].shape != shape:
            raise ValueError(f"it has no {name} of the shape {shape}")
        return self._tensors.pop(name).astype(np.float32)

    def normalised(self, kernel: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The kernel and bias of a convolution with the batch normalisation after it."""
        gain, shift, mean, variance = (
            self.take(f"{name}.{part}", len(kernel))
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain /= np.sqrt(variance + _EPSILON)
        return kernel * gain[:, None, None, None], shift - mean * gain

    def check_all_taken(self) -> None:
        if spare := [name for name in self._tensors if not name.endswith("num_batches_tracked")]:
            raise ValueError(f"the card's network has no {spare[0]}")


class GraphWriter:
    """Each layer takes and gives the names of tensors. Images may be of any number and size."""

    def __init__(self) -> None:
        self.layers: list[str] = []  # the result of each layer whose range is its own
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def stem(self, kernel: np.ndarray, bias: np.ndarray) -> str:
        """The first convolution, 7 x 7 with a stride of 2, on the scaled pixels."""
        planes = self.node("Transpose", PIXELS, perm=(0, 3, 1, 2))
        centred = self.node("Sub", self.node("Cast", planes, to=TensorProto.FLOAT), np.float32(128))
        return self.conv(self.node("Div", centred, np.float32(64)), kernel, bias, 2, relu=True)

    def conv(
        self, image: str, kernel: np.ndarray, bias: np.ndarray, stride: int = 1, *, relu: bool
    ) -> str:
        pads, strides = [kernel.shape[-1] // 2] * 4, [stride] * 2
        return self._layer(self.node("Conv", image, kernel, bias, pads=pads, strides=strides), relu)

    def add(self, first: str, second: str, *, relu: bool) -> str:
        return self._layer(self.node("Add", first, second), relu)

    def stack(self, first: str, second: str) -> str:
        return self._layer(self.node("Concat", first, second, axis=1), relu=False)

    def halve(self, image: str) -> str:
        return self.node("MaxPool", image, kernel_shape=(3, 3), pads=[1] * 4, strides=(2, 2))

    def double(self, image: str) -> str:
        nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return self.node("Resize", image, "", np.array([1, 1, 2, 2], np.float32), **nearest)

    def spread(self, image: str, classes: int, block_px: int) -> str:
        """Each class's channels become a block of pixels."""
        return self.node("DepthToSpace", image, blocksize=block_px, mode="CRD")

    def exponents(self, logits: str, channels: int) -> str:
        """Floats that differ as the logits do, and whose exponentials cannot overflow."""
        return self.node("Sub", logits, self.node("Max", *self._planes(logits, channels)))

    def softmax(self, logits: str, channels: int) -> str:
        """Spelt out, since ONNX Runtime's own takes as long over an image as the network does."""
        odds = self.node("Exp", self.exponents(logits, channels))
        return self.node("Div", odds, self.node("Sum", *self._planes(odds, channels)))

    def reshape(self, name: str, *sizes: int, rest: str | None = None) -> str:
        """A size of 0 stays as it is. `rest` names a tensor with further sizes."""
        first = np.array(sizes, np.int64)
        return self.node(
            "Reshape", name, self.node("Concat", first, rest, axis=0) if rest else first
        )

    def node(self, operation: str, *inputs: str | np.ndarray | np.generic, **settings: Any) -> str:
        """Arrays among the inputs become constants."""
        name = f"{operation}_{len(self._nodes)}"
        names = [
            each if isinstance(each, str) else self._constant(f"{name}.input_{index}", each)
            for index, each in enumerate(inputs)
        ]
        self._nodes.append(helper.make_node(operation, names, [name], name, **settings))
        return name

    def graph(self, outputs: Mapping[str, Sequence[str | int | None] | None]) -> onnx.ModelProto:
        """`outputs` names the tensors to give, each with its shape."""
        pixels = helper.make_tensor_value_info(PIXELS, TensorProto.UINT8, ("n", "h", "w", 3))
        given = [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in outputs.items()]
        graph = helper.make_graph(self._nodes, "network", [pixels], given, self._constants)
        versions = {node.domain: 1 for node in self._nodes} | {"": 17}
        operators = [helper.make_opsetid(*pair) for pair in versions.items()]
        return helper.make_model(graph, opset_imports=operators, ir_version=8)

    def _planes(self, image: str, channels: int) -> list[str]:
        names = [f"{image}.{channel}" for channel in range(channels)]
        self._nodes.append(helper.make_node("Split", [image], names, axis=1))
        return names

    def _layer(self, result: str, relu: bool) -> str:
        self.layers.append(self.node("Relu", result) if relu else result)
        return self.layers[-1]

    def _constant(self, name: str, values: np.ndarray | np.generic) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name
