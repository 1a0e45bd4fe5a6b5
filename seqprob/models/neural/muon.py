"""Muon (Jordan et al., 2024): momentum whose singular values are all set near one before each step.

`torch.optim.Muon` is slower on most CPUs: it iterates in bfloat16, and on one matrix at a time.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
NEWTON_SCHULZ, ITERATIONS = (3.4445, -4.7750, 2.0315), 5
ADAM_RMS = 0.2  # the root mean square of AdamW's steps, so that one learning rate serves both


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for matrix in group["params"]:
            by_shape[matrix.shape].append(matrix)
        for shape, matrices in by_shape.items():
            gradients, state = torch.stack([matrix.grad for matrix in matrices]), self.state[matrices[0]]
            momentum = state.setdefault("momentum", torch.zeros_like(gradients))
            momentum.lerp_(gradients, 1 - MOMENTUM)
            steps = orthogonalised(gradients.lerp_(momentum, MOMENTUM))  # Nesterov momentum
            for matrix, step in zip(matrices, steps, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.sub_(step, alpha=group["lr"] * ADAM_RMS * max(shape) ** 0.5)


def orthogonalised(x: Tensor) -> Tensor:
    """Roughly U Vᵀ for each U S Vᵀ in (matrices, rows, columns), by x ← a x + (b G + c G²) x, G = x xᵀ."""
    if x.shape[1] > x.shape[2]:
        return orthogonalised(x.mT).mT
    a, b, c = NEWTON_SCHULZ
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
