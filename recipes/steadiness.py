"""Training for the same answer on a scan that is darker, paler, blurred, coarse or compressed."""

from collections import deque
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_renal.learn.data.examples import Source
from napari_renal.learn.data.sampling import Pair, Sampler, patch_sampler
from napari_renal.learn.settings import Objective, Schedule
from napari_renal.learn.train.loop import fit
from napari_renal.learn.train.losses import Loss, segmentation_loss
from napari_renal.learn.train.training import CHECKPOINTS, inherit
from napari_renal.models import Card, Model
from napari_renal.models.devices import choose_device
from napari_renal.models.model import SEGMENTER, write_card
from napari_renal.models.networks import Scaled, build_segmenter, load_network, save_network
from recipes.running import show

# These have little left to learn, and are the slowest to learn on a CPU.
STEM = ("conv1", "bn1")
EARLY_LAYERS = (*STEM, "layer1")
TWIN_SHIFT_PX = 7  # out of step with each of the encoder's strides
# Optical densities in red, green and blue.
_HAEMATOXYLIN, _EOSIN, _DAB = (0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78)
_SIRIUS_RED, _PICRIC_ACID = (0.15, 0.85, 0.5), (0.05, 0.15, 0.6)
_OTHER_DYES = np.array(
    [
        (_HAEMATOXYLIN, _DAB),
        (_HAEMATOXYLIN, np.multiply(_HAEMATOXYLIN, 0.4)),
        (_PICRIC_ACID, _SIRIUS_RED),
        (_SIRIUS_RED, _PICRIC_ACID),
    ]
)


def denser(image: np.ndarray, factor: float) -> np.ndarray:
    """The image with its optical density multiplied."""
    return cv2.LUT(image, np.rint((np.arange(256) / 255) ** factor * 255).astype(np.uint8))


def restained(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The image in the dyes of a stain for which there are no labels."""
    density = -np.log((image + np.float32(1)) / 256)
    amounts = (density @ np.linalg.pinv([_HAEMATOXYLIN, _EOSIN])).clip(0)
    dyes = rng.choice(_OTHER_DYES) * np.exp(rng.normal(0, 0.2, (2, 3)))
    return (255 * np.exp(-amounts @ dyes)).astype(np.uint8)


def in_colours_of(patch: np.ndarray, model: np.ndarray) -> np.ndarray:
    """With the mean and covariance of another's colours, so that no set is known by its own."""

    def spread(image: np.ndarray, power: float) -> np.ndarray:
        variances, axes = np.linalg.eigh(np.cov(image[::2, ::2].reshape(-1, 3).T))
        return axes * (variances + 4) ** power @ axes.T

    mixing = spread(patch, -0.5) @ spread(model, 0.5)
    return np.uint8(((patch - patch.mean((0, 1))) @ mixing + model.mean((0, 1))).clip(0, 255))


def vary_scan(image: np.ndarray, rng: np.random.Generator, coarsest: float) -> np.ndarray:
    """`coarsest` is the widest pixel to imitate, in the image's own pixels."""
    size = image.shape[1::-1]
    if rng.random() < 0.12:
        image = restained(image, rng)
    if rng.random() < 0.6:
        image = denser(image, np.exp(rng.uniform(-0.45, 0.45)))
    choice = rng.random()
    if choice < 0.15:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.25, 0.6) * coarsest)
    elif choice < 0.4:
        shrink = 1 / rng.uniform(1.2, coarsest)
        image = cv2.resize(image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    if rng.random() < 0.25:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 90))]
        image = cv2.imdecode(cv2.imencode(".jpg", image, quality)[1], cv2.IMREAD_COLOR)
    return cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


def with_varied_scans(sampler: Sampler, coarsest: float) -> Sampler:
    def sample(rng: np.random.Generator) -> Pair:
        image, labels = sampler(rng)
        return vary_scan(image, rng, coarsest), labels

    return sample


def with_swapped_colours(sampler: Sampler) -> Sampler:
    """For classes that few slides show: most patches take the colours of the one before."""
    previous: deque[np.ndarray] = deque(maxlen=2)

    def sample(rng: np.random.Generator) -> Pair:
        image, labels = sampler(rng)
        previous.append(image)
        return in_colours_of(image, previous[0]) if rng.random() < 0.7 else image, labels

    return sample


def in_twins(sampler: Sampler, coarsest: float) -> Sampler:
    """Every second patch is the one before it, scanned differently and shifted."""
    waiting: list[Pair] = []

    def sample(rng: np.random.Generator) -> Pair:
        if not waiting:
            image, labels = sampler(rng)
            twin = vary_scan(denser(image, np.exp(rng.uniform(-0.3, 0.3))), rng, coarsest)
            if rng.random() < 0.3:
                twin = cv2.GaussianBlur(twin, (0, 0), rng.uniform(0.3, 0.7) * coarsest)
            early, late = (
                np.s_[:-TWIN_SHIFT_PX, :-TWIN_SHIFT_PX],
                np.s_[TWIN_SHIFT_PX:, TWIN_SHIFT_PX:],
            )
            waiting.extend([(twin[late], labels[late]), (image[early], labels[early])])
        return waiting.pop()

    return sample


def with_agreement(loss: Loss) -> Loss:
    """Twins should also give each class the same share of each small square, labelled or not."""

    def both(logits: Tensor, allowed: Tensor) -> Tensor:
        odds, shift = logits.float().softmax(1), TWIN_SHIFT_PX
        difference = odds[::2, :, shift:, shift:] - odds[1::2, :, :-shift, :-shift]
        return loss(logits, allowed) + functional.avg_pool2d(difference, 8).abs().sum(1).mean()

    return both


def freeze(network: Scaled, parts: Sequence[str]) -> None:
    for name, parameter in network.body.named_parameters():
        parameter.requires_grad = not any(
            name.replace(".model.", ".").startswith(f"encoder.{part}") for part in parts
        )


def steady_segmenter(
    card: Card,
    sources: Sequence[Source],
    schedule: Schedule,
    folder: Path,
    *,
    start: Model | None,
    coarsest: float,
    frozen: Sequence[str] = STEM,
    objective: Objective | None = None,
    twins: bool = False,
    swap_colours: bool = False,
) -> None:
    """Train `start`, or an ImageNet encoder, on spoiled patches, and write it to `folder`."""
    torch.manual_seed(schedule.seed)
    network = build_segmenter(card, pretrained=start is None)
    if start is not None:
        inherit(network, card.channels, load_network(start, SEGMENTER), start.card.channels)
    freeze(network, frozen)
    sampler = patch_sampler(card, sources, schedule.patch_px + twins * TWIN_SHIFT_PX)
    sampler = with_swapped_colours(sampler) if swap_colours else sampler
    loss = segmentation_loss(card, **asdict(objective or Objective()))
    fit(
        network,
        (in_twins if twins else with_varied_scans)(sampler, coarsest),
        with_agreement(loss) if twins else loss,
        schedule,
        device=choose_device("auto"),
        checkpoint=folder / CHECKPOINTS / "segmenter.safetensors",
        report=show,
    )
    save_network(network, folder / SEGMENTER)
    write_card(folder, card)
