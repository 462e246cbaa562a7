"""Going only part of the way from a network to its tuned self (Wortsman et al. 2022)."""

from pathlib import Path

import numpy as np
import torch

from napari_renal.learn.data.sampling import Sampler, batch
from napari_renal.learn.settings import is_half_enough
from napari_renal.models import Model
from napari_renal.models.model import CLASSIFIER, SEGMENTER
from napari_renal.models.networks import load_network, save_network

_EVEN_AT = 50  # corrections; with more, more of the way is gone
_SAMPLES = {SEGMENTER: 24, CLASSIFIER: 192}


@torch.no_grad()
def blend(start: Model, folder: Path, weights: str, taught: Sampler, corrections: int) -> None:
    """Replace that network in the folder, which was tuned from `start` on `taught`."""
    network = load_network(start, weights)
    old = [weight.clone() for weight in network.parameters()]
    new = list(load_network(Model(folder, start.card), weights).parameters())
    samples = batch(taught, _SAMPLES[weights], np.random.default_rng(0))
    images, allowed = map(torch.from_numpy, samples)

    def go(share: float) -> None:
        for weight, first, last in zip(network.parameters(), old, new, strict=True):
            weight.copy_(first.lerp(last, share))

    def right_at(share: float) -> float:
        go(share)
        return float((allowed >> network(images).argmax(1) & 1).sum())

    if is_half_enough(right_at):
        go(max(0.5, corrections / (corrections + _EVEN_AT)))
        save_network(network, folder / weights)
