"""The training loss: cross-entropy over all outcomes, or over a sample of a large vocabulary."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from seqprob.models.neural.architecture import LARGE_VOCABULARY
from seqprob.models.neural.layers import Decoder


class CrossEntropy(torch.autograd.Function):
    """Each row's nats. Torch's own passes over the logits three times as often, and widens them first."""

    @staticmethod
    def forward(context: Any, logits: Tensor, targets: Tensor) -> Tensor:
        errors = context.errors = logits.softmax(1)
        cells = _cells(targets)
        nats = -errors[cells].float().clamp(min=1e-37).log()
        errors[cells] -= 1
        return nats

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return context.errors.mul_(upstream[:, None].to(context.errors.dtype)), None


def _cells(columns: Tensor) -> tuple[Tensor, Tensor]:
    """An index of one cell in each row. `scatter_` would copy the whole of a half-precision table."""
    return torch.arange(len(columns), device=columns.device), columns


def full_loss(decoder: Decoder, features: Tensor, targets: Tensor) -> Tensor:
    logits = decoder.logits(features)
    if logits.shape[1] < LARGE_VOCABULARY:
        return functional.cross_entropy(logits.float(), targets, reduction="none")
    return CrossEntropy.apply(logits, targets)


def sampled_loss(
    decoder: Decoder, features: Tensor, targets: Tensor, chances: Tensor
) -> tuple[Tensor, Tensor]:
    """For each token, the loss of telling it from some rivals, and an estimate of its nats.

    Each outcome is a rival with its own chance. Dividing by those chances makes the loss least at the same
    distribution as the full one (Bengio and Senécal's sampled softmax).
    """
    drawn = torch.rand_like(chances) < chances
    rivals = torch.nonzero(drawn)[:, 0]
    # Spare columns round the width to one that torch has compiled for. The last holds undrawn targets.
    spare = 64 - len(rivals) % 64
    ids, sizes = torch.cat([rivals, rivals.new_zeros(spare), targets]), [len(rivals) + spare, len(targets)]
    rival_weights, own_weights = decoder.output_weights.index_select(0, ids).split(sizes)
    rival_bias, own_bias = (decoder.bias - chances.log()).index_select(0, ids).split(sizes)
    closed = functional.pad(rival_bias[: len(rivals)], (0, spare), value=-torch.inf)
    logits = functional.linear(features, rival_weights, closed)
    own = (features * own_weights).sum(1) + own_bias
    columns = torch.where(drawn, drawn.cumsum(0) - 1, sizes[0] - 1)[targets]
    logits[_cells(columns)] = own.to(logits.dtype)
    losses = CrossEntropy.apply(logits, columns)
    return losses, (losses.detach().expm1() / chances[targets]).log1p()


def rival_chances(counts: Tensor, rivals: int) -> Tensor:
    """Chances that favour common outcomes, and add up to about `rivals`."""
    shares = counts.float() ** 0.75
    chances = shares * rivals / shares.sum()
    for _ in range(10):  # hand on what the outcomes that are certain to be drawn cannot use
        chances = chances * rivals / chances.clamp(max=1).sum()
    return chances.clamp(max=1)
