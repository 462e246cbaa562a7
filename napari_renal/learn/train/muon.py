"""Muon (Jordan et al. 2024), which learns more from each batch. torch's own takes no filters."""

import torch
from torch import Tensor, nn

_MOMENTUM = 0.9
_ADAM_RMS = 0.2  # of a typical step of Adam's, so that one learning rate serves both


class Muon(torch.optim.AdamW):
    """Filters in the first group take orthogonalised steps, and all else those of AdamW."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        for weight in group["params"]:
            if weight.ndim == 4 and weight.grad is not None:
                self._step_filter(weight, weight.grad, group["lr"], group["weight_decay"])
                weight.grad = None
        super().step()

    def _step_filter(self, weight: nn.Parameter, slope: Tensor, rate: float, decay: float) -> None:
        state = self.state[weight]
        if not state:
            state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(weight))
        ahead = slope.lerp(state["exp_avg"].lerp_(slope, 1 - _MOMENTUM), _MOMENTUM)
        rows = ahead.permute(0, 2, 3, 1).flatten(1)  # as it lies in memory
        stored = weight.mul_(1 - rate * decay).permute(0, 2, 3, 1)
        size = rate * _ADAM_RMS * max(rows.shape) ** 0.5
        stored.sub_(_orthogonalised(rows).reshape(stored.shape), alpha=size)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Roughly, by the Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        square = matrix @ matrix.T
        factor = torch.addmm(square, square, square, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, factor, matrix, beta=3.4445)
    return matrix
