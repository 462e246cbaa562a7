"""The PyTorch networks that cards describe. Importing this imports torch."""

import threading
from pathlib import Path

import segmentation_models_pytorch as smp
import timm
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from napari_renal.errors import ModelError
from napari_renal.files import atomic_file
from napari_renal.models.card import Card, Classifier
from napari_renal.models.light_unet import LightUnet
from napari_renal.models.model import CLASSIFIER, Model

MAX_PARAMETERS = 200_000_000


class Scaled(nn.Module):
    """Takes NHWC bytes, as slides give them, and scales every tile alike."""

    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.body = body

    def forward(self, pixels: Tensor) -> Tensor:
        return self.body((pixels.permute(0, 3, 1, 2).float() - 128) / 64)


class ObjectClassifier(nn.Module):
    def __init__(self, spec: Classifier, *, pretrained: bool) -> None:
        super().__init__()
        self.encoder = timm.create_model(
            spec.encoder, pretrained=pretrained, features_only=True, out_indices=(spec.depth - 1,)
        )
        self.head = nn.Linear(self.encoder.feature_info.channels()[0], len(spec.labels))

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.encoder(images)[0].mean((2, 3)))


def build_segmenter(card: Card, *, pretrained: bool = False) -> Scaled:
    """With `pretrained`, the encoder's ImageNet weights are downloaded."""
    spec = card.network
    imagenet = True if spec.encoder.startswith("tu-") else "imagenet"
    weights, classes = imagenet if pretrained else None, len(card.channels)
    if spec.architecture == "light-unet":
        return Scaled(LightUnet(spec.encoder, spec.depth, weights, spec.decoder_channels, classes))
    options = {"decoder_channels": spec.decoder_channels} if spec.architecture == "unet" else {}
    return Scaled(
        smp.create_model(
            spec.architecture,
            encoder_name=spec.encoder,
            encoder_depth=spec.depth,
            encoder_weights=weights,
            classes=classes,
            **options,
        )
    )


def build_classifier(card: Card, *, pretrained: bool = False) -> Scaled:
    assert card.classifier is not None
    return Scaled(ObjectClassifier(card.classifier, pretrained=pretrained))


def load_network(model: Model, weights: str) -> Scaled:
    """The network whose weights are in the model's file of that name, ready to predict."""
    path = model.folder / weights
    try:
        tensors = load_file(path)
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise ValueError("some weights are not finite numbers")
        with _limited_parameters():
            network = (build_classifier if weights == CLASSIFIER else build_segmenter)(model.card)
        network.body.load_state_dict(tensors)
    except Exception as error:  # a card can name any encoder, and each fails in its own way
        reason = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        raise ModelError(
            f"{path} is damaged or does not fit its card ({reason}). Copy the model again."
        ) from error
    return network.eval().to(memory_format=torch.channels_last)


def _limited_parameters() -> RemovableHandle:
    """Stop a network while it is being built, before a card's giant encoder fills the memory."""
    thread, count = threading.get_ident(), 0

    def add(_module: nn.Module, _name: str, parameter: Tensor) -> None:
        nonlocal count
        if (
            threading.get_ident() == thread
            and (count := count + parameter.numel()) > MAX_PARAMETERS
        ):
            raise ValueError(f"the network is over the limit of {MAX_PARAMETERS:,} parameters")

    return nn.modules.module.register_module_parameter_registration_hook(add)


def save_network(network: Scaled, path: Path) -> None:
    """Convolutions are stored in half precision; the small tensors need their range."""
    tensors = {
        name: (value.half() if value.ndim > 1 else value).cpu().contiguous()
        for name, value in network.body.state_dict().items()
    }
    with atomic_file(path) as scratch:
        save_file(tensors, scratch)
        scratch.chmod(0o644)  # safetensors makes files private, and models are for sharing
