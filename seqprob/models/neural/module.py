"""A user's torch module behind the interface that the training loop and the scorer use."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from seqprob.model import spelled
from seqprob.models.neural.batches import Examples, previous_ids
from seqprob.models.neural.layers import Carry
from seqprob.models.neural.loss import Losses
from seqprob.models.neural.module_checks import NOT_FINITE
from seqprob.models.neural.network import Trainable
from seqprob.models.neural.scoring import MOST_LOGITS, MOST_TOKENS
from seqprob.models.neural.windowed import chunks, score_in_windows
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.errors import SeqprobError


class ModuleNetwork(Trainable):
    """The module keeps no state, so each pass reads a stretch of at most `window` steps from its start."""

    def __init__(self, module: nn.Module, outcomes: int, window: int) -> None:
        super().__init__()
        self.module, self.outcomes, self.window = module, outcomes, window

    def read(self, previous: Ints, carry: Carry, covariates: Floats | None) -> tuple[Tensor, Carry]:
        return self._logits(previous), {}

    def begin(self, rows: int, inputs: Sequence[Any] | None) -> Carry:
        return {}

    def losses(self, features: Tensor, targets: Tensor, inclusion: Tensor | None) -> Losses:
        nats = functional.cross_entropy(features.float(), targets, reduction="none")
        return Losses(nats, nats)

    def score(self, examples: Examples) -> Floats:
        data, previous = examples.data, previous_ids(examples.data)
        return _no_nan(
            score_in_windows(
                self._logits, previous, data.tokens, data.offsets, self.window, self._pass_tokens
            )
        )

    @torch.no_grad()
    def next_log_probs(self, previous: Ints) -> Floats:
        """(rows, outcomes), after (rows, steps) ids that begin where `window_start` says."""
        if not len(previous):
            return np.empty((0, self.outcomes))
        distinct, entries = np.unique(previous, axis=0, return_inverse=True)
        parts = [
            self._logits(ids)[:, -1].clone() for ids in chunks(distinct, previous.shape[1], self._pass_tokens)
        ]
        return _no_nan(torch.cat(parts).double().log_softmax(1).numpy())[entries.ravel()]

    def _logits(self, previous: Ints) -> Tensor:
        return self.module(self.tensor(previous))

    @property
    def _pass_tokens(self) -> int:
        return min(MOST_TOKENS, MOST_LOGITS // self.outcomes)


def _no_nan(log_probs: Floats) -> Floats:
    if np.isnan(log_probs).any():
        raise SeqprobError(NOT_FINITE)
    return log_probs


def build_module(build: Callable[[int], Any], outcomes: int) -> nn.Module:
    """A copy of what `build` returns, since it may return the same module for every fold of a study."""
    try:
        module = build(outcomes)
    except Exception as error:  # the user's code may raise anything
        raise SeqprobError(
            f"{spelled(build)}({outcomes}) failed with {error!r:.300}. "
            "build is called with the number of outcomes alone, and returns a torch.nn.Module."
        ) from error
    if not isinstance(module, nn.Module):
        raise SeqprobError(f"{spelled(build)}({outcomes}) must return a torch.nn.Module, not {module!r:.60}.")
    try:
        return copy.deepcopy(module).cpu()
    except (RuntimeError, TypeError) as error:
        raise SeqprobError(
            f"Training keeps an averaged copy of the module, but copy.deepcopy failed with {error!r:.300}."
        ) from error


def set_dropout(module: nn.Module, rate: float) -> None:
    found = False
    for layer in module.modules():
        if isinstance(layer, nn.Dropout):
            layer.p, found = rate, True
        elif isinstance(layer, nn.MultiheadAttention) or (
            isinstance(layer, nn.RNNBase) and layer.num_layers > 1
        ):
            layer.dropout, found = rate, True
    if rate and not found:
        raise SeqprobError("dropout sets the rate of the module's dropout layers, but it has none. Add one.")
