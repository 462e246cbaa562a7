"""Fitting an adapter: a softmax regression on labels that are sets, starting from the network."""

import numpy as np
from scipy import optimize

from napari_renal.learn.data.examples import UNLABELLED
from napari_renal.learn.quick.samples import Samples
from napari_renal.learn.settings import is_half_enough
from napari_renal.models.adapter import Adapter

_ITERATIONS = 40


def fit_adapter(samples: Samples, channels: int, penalty: float) -> Adapter:
    """`penalty` holds the weights back, in samples' worth, and so matters less with more work."""
    features = samples.features.astype(np.float32)
    before = features[:, -1 - channels : -1].T.copy()
    mean, spread = features.mean(axis=0), features.std(axis=0)
    spread += 0.3 * np.median(spread) + 1e-4
    mean[-1], spread[-1] = 0, 0.2  # the bias, which is held back less
    features -= mean
    features /= spread
    total = samples.weights.sum()
    weights = np.float32(samples.weights / total)
    is_known = samples.allowed != UNLABELLED
    permitted = _permitted(samples.allowed, channels)
    kept = _softmax(before)

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        terms = np.float32(flat).reshape(channels, -1)
        said = _softmax(before + terms @ features.T) + np.float32(1e-12)
        right = (said * permitted).sum(axis=0)
        target = np.where(is_known, said * permitted / right, kept)
        surprise = -np.where(is_known, np.log(right), (kept * np.log(said)).sum(axis=0))
        slope = ((said - target) * weights) @ features
        held = penalty / total
        return float(surprise @ weights) + held * (flat @ flat) / 2, slope.ravel() + held * flat

    start = np.zeros(channels * features.shape[1])
    options = {"maxiter": _ITERATIONS}
    found = optimize.minimize(cost, start, jac=True, method="L-BFGS-B", options=options)
    terms = found.x.reshape(channels, -1)
    change = np.float32(terms) @ features.T

    def right_at(share: float) -> float:
        said = (before + share * change).argmax(axis=0)
        return float(permitted[said, np.arange(len(said))] @ weights)

    terms *= (0.5 if is_half_enough(right_at) else 1) / spread
    terms[:, -1] -= terms @ mean
    return Adapter(terms.astype(np.float32))


def _permitted(allowed: np.ndarray, channels: int) -> np.ndarray:
    each = allowed >> np.arange(channels, dtype=np.uint32)[:, None] & 1
    return np.where(allowed == UNLABELLED, 1, each).astype(np.float32)


def _softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=0))
    return odds / odds.sum(axis=0)
