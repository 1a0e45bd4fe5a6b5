"""The training loss: cross-entropy over all outcomes, or over a sample of a large vocabulary."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from seqprob.models.neural.architecture import LARGE_VOCABULARY
from seqprob.models.neural.layers import Decoder


class Losses(NamedTuple):
    objective: Tensor  # (tokens,): what training minimises
    nats: Tensor  # (tokens,): the cross-entropy over all outcomes, or an estimate of it


class CrossEntropy(torch.autograd.Function):
    """-log softmax(logits)[target] for (tokens, outcomes) logits.

    The gradient, softmax(logits) - one_hot(target), is made in place from the forward pass. torch's own
    function passes over the logits more often, and first converts half precision to float32.
    """

    @staticmethod
    def forward(context: Any, logits: Tensor, targets: Tensor) -> Tensor:
        probs, cells = logits.softmax(1), _cells(targets)
        nats = -probs[cells].float().clamp(min=1e-37).log()
        probs[cells] -= 1
        context.gradient = probs
        return nats

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return context.gradient.mul_(upstream[:, None].to(context.gradient.dtype)), None


def _cells(columns: Tensor) -> tuple[Tensor, Tensor]:
    """An index of one cell in each row. `scatter_` would copy the whole of a half-precision table."""
    return torch.arange(len(columns), device=columns.device), columns


def full_loss(decoder: Decoder, features: Tensor, targets: Tensor) -> Tensor:
    """The nats of (tokens,) targets, given (tokens, features)."""
    logits = decoder.logits(features)
    if logits.shape[1] < LARGE_VOCABULARY:
        return functional.cross_entropy(logits.float(), targets, reduction="none")
    return CrossEntropy.apply(logits, targets)


def sampled_loss(decoder: Decoder, features: Tensor, targets: Tensor, inclusion: Tensor) -> Losses:
    """The sampled softmax: each target against one sample of negatives, which the whole batch shares.

    Outcome k is in the sample with probability q[k] = `inclusion[k]`. With logits z and target y,

        loss = -log(exp(z[y]) / q[y] / sum(exp(z[k]) / q[k] for k in sample | {y})).

    Dividing by q gives it the same minimiser as the full loss. It is a form of the importance sampling of
    Bengio and Senécal (2003).
    """
    drawn = torch.rand_like(inclusion) < inclusion
    negatives = torch.nonzero(drawn)[:, 0]
    # torch compiles bfloat16 products for each new shape, so columns are padded to a multiple of 64.
    # The last padding column holds the targets that are not in the sample.
    padding = 64 - len(negatives) % 64
    ids = torch.cat([negatives, negatives.new_zeros(padding), targets])
    sizes = [len(negatives) + padding, len(targets)]
    negative_weights, target_weights = decoder.output_weights.index_select(0, ids).split(sizes)
    negative_bias, target_bias = (decoder.bias - inclusion.log()).index_select(0, ids).split(sizes)
    padded_bias = functional.pad(negative_bias[: len(negatives)], (0, padding), value=-torch.inf)
    logits = functional.linear(features, negative_weights, padded_bias)
    target_logits = (features * target_weights).sum(1) + target_bias
    columns = torch.where(drawn, drawn.cumsum(0) - 1, sizes[0] - 1)[targets]
    logits[_cells(columns)] = target_logits.to(logits.dtype)
    losses = CrossEntropy.apply(logits, columns)
    return Losses(losses, (losses.detach().expm1() / inclusion[targets]).log1p())


def inclusion_probabilities(counts: Tensor, sample_size: int) -> Tensor:
    """(outcomes,) probabilities in proportion to counts ** 0.75, capped at 1, that sum to about the size."""
    shares = counts.float() ** 0.75
    inclusion = shares * sample_size / shares.sum()
    for _ in range(10):  # redistribute what the cap takes from the commonest outcomes
        inclusion = inclusion * sample_size / inclusion.clamp(max=1).sum()
    return inclusion.clamp(max=1)
