"""The teacher of `structures`: a small head on DINOv2's tokens, fitted to the labels."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from napari_renal.learn.data.examples import Source
from napari_renal.learn.data.sampling import batch, patch_sampler
from napari_renal.learn.settings import Objective
from napari_renal.learn.train.losses import segmentation_loss
from recipes import dino
from recipes.running import cached
from recipes.steadiness import with_varied_scans
from recipes.structures import data as sets
from recipes.structures.card import CARD

LAYERS = (4, 7, 10)
ENLARGEMENT = 2
TOKEN_PX = dino.TOKEN_PX // ENLARGEMENT
COARSEST = 2.6 / sets.HUMAN_MPP
PATCHES, PATCH_PX = 2000, 18 * TOKEN_PX
STEPS, BATCH = 1600, 8


def tokens(image: np.ndarray) -> Tensor:
    """Features x rows x columns, for an image whose sides are whole numbers of tokens."""
    large = cv2.resize(image, None, fx=ENLARGEMENT, fy=ENLARGEMENT, interpolation=cv2.INTER_CUBIC)
    grid = dino.tokens(large[None], LAYERS)[0, 1:]
    return grid.T.unflatten(1, (len(image) // TOKEN_PX, -1))


class Head(nn.Module):
    """The tokens say what is there, and the pixels where its edges run."""

    def __init__(self) -> None:
        super().__init__()
        self.meaning = nn.Sequential(
            nn.Dropout2d(0.15),
            nn.Conv2d(384 * len(LAYERS), 96, 1),
            nn.BatchNorm2d(96),
            nn.ReLU(),
            nn.Dropout2d(0.1),
            nn.Conv2d(96, 64, 3, padding=1, padding_mode="replicate"),
            nn.ReLU(),
            nn.Conv2d(64, 16, 1),
        )
        self.edges = nn.Conv2d(3, 16, 5, padding=2, padding_mode="replicate")
        self.mix = nn.Sequential(
            nn.ReLU(),
            nn.Conv2d(16, 16, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(16, len(sets.CHANNELS), 1),
        )
        self.direct = nn.Conv2d(16, len(sets.CHANNELS), 1)

    def forward(self, grids: Tensor, images: Tensor) -> Tensor:
        pixels = images.permute(0, 3, 1, 2).float()
        pixels = (pixels - pixels.mean((2, 3), True)) / (pixels.std((2, 3), keepdim=True) + 8)
        meaning = self.meaning(grids.float().contiguous(memory_format=torch.channels_last))
        meaning = functional.interpolate(meaning, scale_factor=TOKEN_PX, mode="bilinear")
        return self.direct(meaning) + self.mix(meaning + self.edges(pixels))


def fitted_head(sources: Sequence[Source], folder: Path) -> Head:
    torch.manual_seed(0)
    head, path = Head().to(memory_format=torch.channels_last), folder / "head.safetensors"
    if not path.exists():
        _fit(head, sources, folder)
        save_file({name: value.contiguous() for name, value in head.state_dict().items()}, path)
    head.load_state_dict(load_file(path))
    return head.eval()


def _fit(head: Head, sources: Sequence[Source], folder: Path) -> None:
    rng = np.random.default_rng(0)
    sampler = patch_sampler(CARD, [replace(s, bend_px=0) for s in sources], PATCH_PX)
    images, labels = batch(with_varied_scans(sampler, COARSEST), PATCHES, rng)
    grids = cached(
        folder / "tokens.npy", lambda: np.stack([tokens(i).half().numpy() for i in images])
    )
    named = CARD.changed(channels=sets.CHANNELS, outputs=CARD.outputs[:-1])
    loss = segmentation_loss(named, **asdict(Objective()))
    optimizer = torch.optim.AdamW(head.parameters(), weight_decay=0.1)
    rates = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, STEPS, pct_start=0.1)
    for step in range(STEPS):
        chosen = rng.integers(PATCHES, size=BATCH)
        grid, image, label = (torch.from_numpy(a[chosen]) for a in (grids, images, labels))
        value = loss(head(grid, image), label)
        optimizer.zero_grad()
        value.backward()
        optimizer.step()
        rates.step()
        if step % 50 == 0:
            print(f"teacher step {step}: loss {value.item():.3f}", flush=True)


@torch.no_grad()
def probabilities(head: Head, image: np.ndarray) -> np.ndarray:
    return head(tokens(image)[None], torch.from_numpy(image)[None]).softmax(1)[0].numpy()
