"""The usual networks as ONNX graphs, straight from their weights. `networks` has them in torch."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from napari_renal.models.card import Card, Classifier
from napari_renal.models.eight_bits import EightBitWriter, calibrated_grids
from napari_renal.models.graph_writing import GraphWriter, Weights
from napari_renal.models.model import CLASSIFIER, Model
from napari_renal.models.stored import reading_weights

_RESNETS = ("resnet18", "resnet34")
_STEM_WIDTH = 64


class _Image(NamedTuple):
    name: str
    channels: int


def can_build(card: Card, weights: str) -> bool:
    """Any other network has to be exported by torch."""
    if card.classifier and weights == CLASSIFIER:
        return is_resnet(card.classifier.encoder)
    network = card.network
    is_unet = network.architecture in ("unet", "light-unet")
    return is_unet and network.encoder.startswith("tu-") and is_resnet(network.encoder)


def build_graph(
    model: Model, weights: str, calibration: Iterable[np.ndarray] | None = None
) -> onnx.ModelProto:
    """With `calibration` tiles, which set the range of each layer, a segmenter is in 8 bits."""
    card = model.card

    def write(writer: GraphWriter) -> onnx.ModelProto:
        with reading_weights(path := model.folder / weights):
            layers = _Layers(writer, stored := Weights(path))
            if card.classifier and weights == CLASSIFIER:
                output = layers.classifier(card.classifier)
                shape: Sequence[str | int] = "n", len(card.classifier.labels)
            else:
                output, shape = layers.segmenter(card), ("n", len(card.channels), "h", "w")
            stored.check_all_taken()
        return writer.graph({output: shape})

    graph = write(in_32_bits := GraphWriter())
    if calibration is None:
        return graph
    return write(EightBitWriter(calibrated_grids(in_32_bits, calibration)))


def pooling_graph(path: Path, depth: int, outputs: int | None) -> onnx.ModelProto:
    """A ResNet whose features are averaged over the image, and projected to `outputs` if given."""
    with reading_weights(path):
        output = _Layers(writer := GraphWriter(), stored := Weights(path)).pooling(depth, outputs)
        stored.check_all_taken()
    return writer.graph({output: ("n", outputs)})


def is_resnet(encoder: str) -> bool:
    return encoder.removeprefix("tu-").partition(".")[0] in _RESNETS


class _Layers:
    """The names are those that timm and segmentation-models-pytorch give their weights."""

    def __init__(self, writer: GraphWriter, weights: Weights) -> None:
        self._writer, self._weights = writer, weights

    def classifier(self, spec: Classifier) -> str:
        node, take, labels = self._writer.node, self._weights.take, len(spec.labels)
        deepest = self._resnet("encoder", spec.depth)[-1]
        pooled = node("Flatten", node("GlobalAveragePool", deepest.name))
        head = take("head.weight", labels, deepest.channels), take("head.bias", labels)
        return node("Softmax", node("Gemm", pooled, *head, transB=1))

    def pooling(self, depth: int, outputs: int | None) -> str:
        node, take = self._writer.node, self._weights.take
        deepest = self._resnet("body", depth)[-1]
        pooled = node("Flatten", node("GlobalAveragePool", deepest.name))
        if outputs is None:
            return pooled

        def standardised(vectors: str, name: str, width: int) -> str:
            plain = np.ones(width, np.float32), np.zeros(width, np.float32)
            moments = take(f"{name}.running_mean", width), take(f"{name}.running_var", width)
            return node("BatchNormalization", vectors, *plain, *moments)

        projection = take("head.1.weight", outputs, deepest.channels)
        projected = node(
            "Gemm", standardised(pooled, "head.0", deepest.channels), projection, transB=1
        )
        return standardised(projected, "head.2", outputs)

    def segmenter(self, card: Card) -> str:
        writer, spec, classes = self._writer, card.network, len(card.channels)
        image, *skips = self._resnet("encoder.model", spec.depth)[::-1]
        is_light, block_px = spec.architecture == "light-unet", 2**spec.depth
        for index, width in enumerate(spec.decoder_channels):
            level = self._light_level if is_light else self._unet_level
            image = level(index, image, skips[index : index + 1], width)
            block_px //= 2
        if not is_light and block_px != 1:
            raise ValueError("a unet has as many decoder levels as its depth")
        name, width = "head" if is_light else "segmentation_head.0", classes * block_px**2
        kernel = self._weights.take(f"{name}.weight", width, image.channels, 3, 3)
        bias = self._weights.take(f"{name}.bias", width)
        logits = writer.conv(image.name, kernel, bias, relu=False)
        if is_light:
            logits = writer.spread(logits, classes, block_px)
        return writer.softmax(logits, classes)

    def _resnet(self, name: str, depth: int) -> list[_Image]:
        """Its features at a half of the image's size, a quarter, and so on."""
        kernel = self._weights.take(f"{name}.conv1.weight", _STEM_WIDTH, 3, 7, 7)
        stem = self._writer.stem(*self._weights.normalised(kernel, f"{name}.bn1"))
        features, image = [_Image(stem, _STEM_WIDTH)], _Image(self._writer.halve(stem), _STEM_WIDTH)
        for stage in range(depth - 1):
            for index in itertools.count():
                block = f"{name}.layer{stage + 1}.{index}"
                if index and f"{block}.conv1.weight" not in self._weights:
                    break
                image = self._block(block, image, _STEM_WIDTH << stage)
            features.append(image)
        return features

    def _block(self, name: str, image: _Image, width: int) -> _Image:
        stride = width // image.channels
        inner = self._conv(image, f"{name}.conv1", f"{name}.bn1", width, stride=stride)
        inner = self._conv(inner, f"{name}.conv2", f"{name}.bn2", width, relu=False)
        if stride > 1:
            names = f"{name}.downsample.0", f"{name}.downsample.1"
            image = self._conv(image, *names, width, size=1, stride=stride, relu=False)
        return _Image(self._writer.add(inner.name, image.name, relu=True), width)

    def _unet_level(self, index: int, below: _Image, skips: list[_Image], width: int) -> _Image:
        image = _Image(self._writer.double(below.name), below.channels)
        for skip in skips:
            image = _Image(
                self._writer.stack(image.name, skip.name), image.channels + skip.channels
            )
        for name in (f"decoder.blocks.{index}.conv1", f"decoder.blocks.{index}.conv2"):
            image = self._conv(image, f"{name}.0", f"{name}.1", width)
        return image

    def _light_level(self, index: int, below: _Image, skips: list[_Image], width: int) -> _Image:
        name = f"levels.{index}"
        below = self._conv(below, f"{name}.below", None, width, size=1, relu=False)
        skip = self._conv(skips[0], f"{name}.skip", None, width, size=1, relu=False)
        both = self._writer.add(self._writer.double(below.name), skip.name, relu=False)
        return self._conv(_Image(both, width), f"{name}.mix.0", f"{name}.mix.1", width)

    def _conv(
        self,
        image: _Image,
        name: str,
        normalisation: str | None,
        width: int,
        *,
        size: int = 3,
        stride: int = 1,
        relu: bool = True,
    ) -> _Image:
        kernel = self._weights.take(f"{name}.weight", width, image.channels, size, size)
        bias = np.zeros(width, np.float32)
        if normalisation:
            kernel, bias = self._weights.normalised(kernel, normalisation)
        return _Image(self._writer.conv(image.name, kernel, bias, stride, relu=relu), width)
