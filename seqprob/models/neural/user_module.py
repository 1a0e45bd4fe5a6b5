"""A user's torch module behind the interface of a network, and the checks that it is a causal model."""

import copy
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from seqprob.model import spelled
from seqprob.models.neural.batches import Examples, previous_ids
from seqprob.models.neural.layers import Carry
from seqprob.models.neural.loss import Losses
from seqprob.models.neural.network import Trainable
from seqprob.models.neural.scoring import MOST_LOGITS, MOST_TOKENS, chunks, score_in_windows
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.errors import SeqprobError, warn

ROWS, STEPS = 3, 4  # of a short trial
CUTS = 8  # places in a trial after which the ids are changed
UNTRAINED_TOLERANCE = 1e-4  # in nats; above rounding, and below what a peek changes in an untrained module
TRAINED_TOLERANCE = 1e-3
NOT_FINITE = "The module gave logits that are NaN, +inf, or -inf for every outcome."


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


@torch.no_grad()
def check_untrained(module: nn.Module, outcomes: int, window: int, may_shorten: bool) -> int:
    """Returns the window: `window`, or with `may_shorten` the most steps up to it that the module takes."""
    short = _ids(outcomes, min(STEPS, window))
    logits = _logits(module.eval(), short, outcomes)  # which also gives lazy layers their shapes
    _logits(module, short[:2, :3], outcomes)  # another shape, since swapped axes of equal length would pass
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise SeqprobError("The module has no parameters to train. Make its layers attributes in __init__.")
    if others := [name for name, value in module.state_dict().items() if not isinstance(value, Tensor)]:
        raise SeqprobError(f"The module's state_dict may hold only tensors, and {others[0]!r} is not one.")
    if outcomes > 1 and (logits >= 0).all() and torch.allclose(logits.sum(2), torch.ones(()).double()):
        warn("The module seems to return probabilities, which are taken for logits. Leave out its softmax.")

    # A layer that is initialised to zero could hide a leak from later steps until it has been trained.
    trial = copy.deepcopy(module)
    for parameter in trial.parameters():
        if parameter.requires_grad and not parameter.any():
            parameter.normal_(std=0.1)
    _check_causal(trial, short, outcomes, UNTRAINED_TOLERANCE)
    _check_prefixes(trial, short, outcomes)

    def failure(steps: int) -> SeqprobError | None:
        try:
            _logits(trial, _ids(outcomes, steps)[:1], outcomes)
        except SeqprobError as error:
            return error
        return None

    if error := failure(window):
        most = bisect_left(range(1, window), True, lo=short.shape[1], key=lambda n: failure(n) is not None)
        if not may_shorten:
            raise SeqprobError(f"The module takes {most} steps, not window={window}. {error}") from error
        window = most
    _check_causal(trial, _ids(outcomes, window), outcomes, TRAINED_TOLERANCE)
    return window


@torch.enable_grad()
def check_on_device(module: nn.Module, outcomes: int, window: int, device: torch.device) -> None:
    """Move a module that passed on the CPU to `device`, and run it as evaluation and training will."""
    ids = _ids(outcomes, window).to(device)
    try:
        module.to(device).eval()(ids.clone())
        module.train()(ids).sum().backward()
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # the user's code may raise anything
        raise SeqprobError(
            f"The module runs on the CPU, but fails on {device}, where it would train, with {error!r:.300}. "
            "Make tensors in forward with device=ids.device, and keep constant ones with register_buffer. "
            "Or pass device='cpu'."
        ) from error


@torch.no_grad()
def check_trained(module: nn.Module, outcomes: int, window: int) -> None:
    """Check causality again, since training amplifies a leak that was too small to detect at first."""
    for steps in {min(STEPS, window), window}:
        _check_causal(module, _ids(outcomes, steps), outcomes, TRAINED_TOLERANCE)


@torch.no_grad()
def fingerprint(module: nn.Module, outcomes: int, window: int) -> NDArray[np.float64]:
    """A few log-probabilities, to detect a different module that accepts the same weights."""
    return _logits(module, _ids(outcomes, min(STEPS, window)), outcomes).log_softmax(2)[..., :16].numpy()


def _ids(outcomes: int, steps: int) -> Tensor:
    """Rows that begin with the start id. They follow a formula, since saved fingerprints depend on them."""
    ids = (torch.arange(steps) * (torch.arange(steps) + 1) // 2 + torch.arange(ROWS)[:, None]) % outcomes
    ids[:, 0] = outcomes
    return ids


def _logits(module: nn.Module, ids: Tensor, outcomes: int) -> Tensor:
    wanted = (*ids.shape, outcomes)
    try:
        logits: Any = module(ids.clone())
    except Exception as error:  # the user's code may raise anything
        raise SeqprobError(
            f"The module failed on ids of shape (rows, steps) = {tuple(ids.shape)}, with {error!r:.300}. Ids "
            f"run from 0 to {outcomes}, which is the start, so an embedding needs outcomes + 1 rows."
        ) from error
    if not (isinstance(logits, Tensor) and logits.is_floating_point()):
        found = f"tensor of {logits.dtype}" if isinstance(logits, Tensor) else type(logits).__name__
        raise SeqprobError(f"The module must return its logits alone, as a tensor of floats, not a {found}.")
    if logits.shape != wanted:
        includes_start = logits.shape == (*ids.shape, outcomes + 1)
        hint = " The start is an input, not an outcome." if includes_start else ""
        raise SeqprobError(
            f"The module must return logits of shape (rows, steps, outcomes), here {wanted}, but their shape "
            f"is {tuple(logits.shape)}.{hint}"
        )
    if logits.double().log_softmax(2).isnan().any():
        raise SeqprobError(NOT_FINITE)
    return logits.double()


def _differ(first: Tensor, second: Tensor, tolerance: float) -> bool:
    return not torch.allclose(first.log_softmax(-1), second.log_softmax(-1), tolerance / 10, tolerance)


def _check_causal(module: nn.Module, ids: Tensor, outcomes: int, tolerance: float) -> None:
    logits, steps = _logits(module, ids, outcomes), ids.shape[1]
    if _differ(logits, _logits(module, ids, outcomes), tolerance):
        raise SeqprobError(
            "The module gives other logits for the same ids, even after eval(). It must keep no state "
            "between calls, and functional dropout needs training=self.training."
        )
    changed = (ids + 1) % outcomes
    for row in range(ROWS):
        others = torch.where(torch.arange(ROWS)[:, None] == row, ids, changed)
        if _differ(logits[row], _logits(module, others, outcomes)[row], tolerance):
            raise SeqprobError(
                "The module's logits for one row depend on the other rows. Its input is (rows, steps), so "
                "torch's recurrent and attention layers need batch_first=True."
            )
    for cut in range(1, steps, -(-steps // CUTS)):
        later = torch.cat([ids[:, :cut], changed[:, cut:]], 1)
        if _differ(logits[:, :cut], _logits(module, later, outcomes)[:, :cut], tolerance):
            raise SeqprobError(
                "The module peeks at later steps, so it is not causal: its logits up to step "
                f"{cut - 1} changed with the ids after that, which hold the answers. Attention needs a "
                "causal mask, a convolution is padded on the left alone, and an RNN cannot be bidirectional."
            )


def _check_prefixes(module: nn.Module, ids: Tensor, outcomes: int) -> None:
    logits = _logits(module, ids, outcomes)
    for cut in range(1, ids.shape[1]):
        if _differ(logits[:1, :cut], _logits(module, ids[:1, :cut], outcomes), TRAINED_TOLERANCE):
            raise SeqprobError(
                "The module's logits for a step depend on how many later steps or other rows there are, so "
                "it is not causal: it could see when a sequence ends. Do not use the input's length."
            )
