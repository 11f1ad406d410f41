"""Muon (Jordan et al., 2024) in float32.

torch's own takes no convolution kernels, and works in bfloat16, which most CPUs emulate.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
ADAMW_UPDATE_RMS = 0.2  # Updates are scaled to this, so that AdamW's learning rates carry over.
NEWTON_SCHULZ_STEPS = 4


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised, for weight matrices."""

    def __init__(self, matrices: Iterable[Tensor], *, lr: float, weight_decay: float = 0) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for matrix in group["params"]:
                if matrix.grad is None:
                    continue
                if not self.state[matrix]:
                    self.state[matrix]["momentum"] = torch.zeros_like(matrix)
                momentum = self.state[matrix]["momentum"].lerp_(matrix.grad, 1 - MOMENTUM)
                update = _orthogonalise(matrix.grad.lerp(momentum, MOMENTUM).flatten(1))
                scale = ADAMW_UPDATE_RMS * max(update.shape) ** 0.5
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.sub_(update.reshape(matrix.shape), alpha=group["lr"] * scale)


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Bring the singular values near 1, by the quintic Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise(matrix.T).T
    x: Tensor = matrix / (matrix.norm() + 1e-12)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
