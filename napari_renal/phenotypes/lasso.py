"""HPL's choice of clusters for a Cox model: a screen at p < 0.1, then the LASSO.

statsmodels has a penalised Cox fit too, but takes seconds for each of the many fits on a path.
"""

import numpy as np
from scipy import optimize, stats

SCREEN_P = 0.1
_PATH = np.geomspace(0.98, 0.02, 40)  # shares of the penalty that leaves no cluster


class PartialLikelihood:
    """Minus Cox's log partial likelihood per patient, with Breslow's ties."""

    def __init__(self, x: np.ndarray, time: np.ndarray, event: np.ndarray) -> None:
        order = np.argsort(-time, kind="stable")
        self.x, self._failed = x[order], event[order] == 1
        self._last_at_risk = np.searchsorted(-time[order], -time[order][self._failed], "right") - 1

    def __call__(self, beta: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and its gradient."""
        risk = self.x @ beta
        risk -= risk.max()
        weight = np.exp(risk) + 1e-300
        total = weight.cumsum()[self._last_at_risk]
        hazard = np.bincount(self._last_at_risk, 1 / total, len(risk))[::-1].cumsum()[::-1]
        value = np.log(total).sum() - risk[self._failed].sum()
        return value / len(risk), (weight * hazard - self._failed) @ self.x / len(risk)

    def score_p_values(self) -> np.ndarray:
        """The score test of each column alone."""
        count = (self._last_at_risk + 1)[:, None]
        mean, square = (v.cumsum(axis=0)[self._last_at_risk] / count for v in (self.x, self.x**2))
        score, information = (self.x[self._failed] - mean).sum(0), (square - mean**2).sum(0)
        return stats.chi2.sf(score**2 / np.maximum(information, 1e-12), 1)


def lasso_cox(likelihood: PartialLikelihood, penalty: float, start: np.ndarray) -> np.ndarray:
    """Each coefficient is the difference of two that are not negative, which makes it smooth."""

    def objective(parts: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = likelihood(np.subtract(*parts.reshape(2, -1)))
        return value + penalty * parts.sum(), np.concatenate([slope, -slope]) + penalty

    parts = np.concatenate([start, -start]).clip(0)
    found = optimize.minimize(
        objective, parts, jac=True, method="L-BFGS-B", bounds=optimize.Bounds(0), tol=1e-11
    )
    return np.subtract(*found.x.reshape(2, -1))


def select_clusters(
    shares: np.ndarray, time: np.ndarray, event: np.ndarray, keep: int
) -> tuple[np.ndarray, float]:
    """The columns left at the least penalty that leaves at most `keep`, and that penalty."""
    varying = np.flatnonzero(np.ptp(shares, axis=0) > 0)
    x = stats.zscore(shares[:, varying])
    passed = PartialLikelihood(x, time, event).score_p_values() < SCREEN_P
    likelihood, beta = PartialLikelihood(x[:, passed], time, event), np.zeros(passed.sum())
    chosen, used = np.empty(0, int), np.nan
    for penalty in abs(likelihood(beta)[1]).max() * _PATH if passed.any() else ():
        beta = lasso_cox(likelihood, penalty, beta)
        if np.count_nonzero(beta) > keep:
            break
        chosen, used = varying[passed][beta != 0], penalty
    return chosen, used
