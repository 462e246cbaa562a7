"""Gated attention over a bag of tiles (Ilse et al. 2018), the core of CLAM."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

# Fixed in advance: cohorts of this size are too small to tune on.
HIDDEN = 32
STEPS = 200
BAGS_PER_STEP = 16
TILES_PER_BAG = 128


class AttentionModel(nn.Module):
    def __init__(self, bags: Sequence[np.ndarray]) -> None:
        """`bags` set the scaling, each with the same weight."""
        super().__init__()
        means = np.array([bag.mean(axis=0, dtype=np.float32) for bag in bags])
        variances = np.array([bag.astype(np.float32).var(axis=0) for bag in bags])
        self.centre = torch.from_numpy(means.mean(axis=0))
        self.spread = torch.from_numpy((variances.mean(axis=0) + means.var(axis=0) + 1e-6) ** 0.5)
        self.features = nn.Sequential(nn.Linear(means.shape[1], HIDDEN), nn.ReLU())
        self.gates = nn.Linear(HIDDEN, 2 * HIDDEN)
        self.score = nn.Linear(HIDDEN, 1)
        self.head = nn.Linear(HIDDEN, 1)

    def forward(self, bags: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """From ... x tiles x features, each bag's logit and each tile's attention."""
        features = self.features((bags.float() - self.centre) / self.spread)
        content, gate = self.gates(features).chunk(2, -1)
        attention = self.score(content.tanh() * gate.sigmoid()).softmax(-2)
        return self.head((attention * features).sum(-2))[..., 0], attention[..., 0]

    @torch.no_grad()
    def judge(self, bag: np.ndarray) -> tuple[float, np.ndarray]:
        """The probability of the label, and attention weights that sum to 1."""
        logit, attention = self(torch.tensor(bag))
        return logit.sigmoid().item(), attention.numpy()


def fit_attention(bags: Sequence[np.ndarray], labels: np.ndarray, seed: int) -> AttentionModel:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = AttentionModel(bags)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3, weight_decay=0.1)
    rng, targets = np.random.default_rng(seed), torch.tensor(labels, dtype=torch.float32)
    for _ in range(STEPS):
        chosen = rng.integers(len(bags), size=BAGS_PER_STEP)
        tiles = np.stack([bags[i][rng.integers(len(bags[i]), size=TILES_PER_BAG)] for i in chosen])
        logits, _ = model(torch.from_numpy(tiles))
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(logits, targets[chosen]).backward()
        optimizer.step()
    return model
