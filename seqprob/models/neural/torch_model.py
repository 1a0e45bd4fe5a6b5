"""A user's own torch module as a model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from seqprob.data.encoded import Encoded
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution
from seqprob.model import Model, spelled
from seqprob.models.neural.batches import Epochs, Examples, WindowEpochs, window_start
from seqprob.models.neural.distribution import TrainedDistribution
from seqprob.models.neural.model import TrainedModel
from seqprob.models.neural.sizing import Sizing
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.docstrings import inherit_arguments
from seqprob.utils.errors import SeqprobError
from seqprob.utils.runtime import seeded_torch
from seqprob.utils.validation import check_int

if TYPE_CHECKING:
    import torch
    from torch import nn

    from seqprob.models.neural.user_module import ModuleNetwork

Build = Callable[[int], Any]

WINDOW, TEXT_WINDOW = 256, 64
SMALL_MODULE = 100_000  # parameters
FINGERPRINT_TOLERANCE = 1e-3  # in nats; it allows for rounding on another machine


@inherit_arguments()
@dataclass(frozen=True)
class TorchModel(TrainedModel):
    """Your own torch module, trained by the same loop as `RNN`.

    The fitted model is a full distribution, and its `module` is yours with the trained weights. The file
    that `save` writes holds the weights and no code, so open it with `load(path, build=build)`.

    Args:
        build: A class or function that takes the number of outcomes and returns an `nn.Module`. The module
            maps ids of shape (rows, steps) to logits of shape (rows, steps, outcomes) for the outcome after
            each id. The id `outcomes` marks the start, so an embedding needs `outcomes + 1` rows. No step
            may depend on later steps, or on other rows.
        window: The most steps that the module is given. Further into a sequence, it sees between half of
            that and all of it. None chooses 256, or 64 for running text, or less if the module fails on so
            many.
        dropout: A rate that replaces those of the module's dropout layers. None leaves them as they are.
        learning_rate: The peak learning rate. The rate rises to it over the first 3% of training, and falls
            linearly to zero over the last 70%. None chooses 0.01, or less for a small `batch_size` or a
            module of more than 100,000 parameters.

    Examples:
        >>> import seqprob as sp
        >>> from torch import nn
        >>> def bigram(outcomes):
        ...     return nn.Embedding(outcomes + 1, outcomes)  # a row of logits for each previous id
        >>> fitted = sp.TorchModel(bigram, epochs=30, learning_rate=0.3).fit(["abc"] * 20)
        >>> fitted.greedy()
        'abc'
    """

    build: Build
    _: KW_ONLY
    window: int | None = None

    remedies: ClassVar[Mapping[str, str]] = {
        "too simple": "build a larger module",
        "overfit": "build a smaller module, or add dropout",
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        check_int("window", self.window, optional=True)
        if hasattr(self.build, "state_dict") and not isinstance(self.build, type):
            found, example = "a module", type(self.build).__name__
        elif not callable(self.build):
            found, example = f"{self.build!r:.60}", "MyModule"
        else:
            return
        raise SeqprobError(
            f"TorchModel takes a function that builds a module for a number of outcomes, not {found}. "
            f"In Python, write TorchModel(lambda outcomes: {example}(outcomes))."
        )

    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> TorchDistribution:
        from seqprob.models.neural import user_module

        train, valid = self.with_validation(train, valid, seed)
        outcomes = len(train.vocabulary)
        is_text = not train.vocabulary.end and train.lengths.max() > WINDOW
        with seeded_torch(seed):
            first = user_module.build_module(self.build, outcomes)
            window = self.window or (TEXT_WINDOW if is_text else WINDOW)
            window = user_module.check_untrained(first, outcomes, window, may_shorten=not self.window)
        untrained = TorchDistribution(train.vocabulary, window, {}, self.build, self.dropout)
        size = sum(parameter.numel() for parameter in first.parameters())
        rate = 0.01 * min(1, SMALL_MODULE / size) ** 0.5  # inversely to the width, as for RNN
        schedule = replace(Sizing.of(train).schedule(self, 14, rate, window), negative_samples=0)
        fitted = self.train_network(untrained, train, valid, schedule, seed)
        with seeded_torch(seed):
            user_module.check_trained(fitted.module, outcomes, window)
        return fitted

    def _check_on(self, device: torch.device, untrained: TorchDistribution) -> None:
        from seqprob.models.neural.user_module import check_on_device

        if device.type != "cpu":  # where it was checked already, since the fitted model runs there
            with seeded_torch(0, device):
                network = untrained.build_network()
                check_on_device(network.module, network.outcomes, network.window, device)


class WindowState(NamedTuple):
    previous: Ints  # (rows, steps): the ids that the module reads for the next outcome
    position: int  # of that outcome


@dataclass(frozen=True, eq=False)
class TorchDistribution(TrainedDistribution):
    """What `TorchModel` fits. The module keeps no state, so each step reads its whole window again."""

    vocabulary: Vocabulary
    window: int
    weights: Mapping[str, NDArray[Any]] = field(repr=False)
    build: Build | None = None
    dropout: float | None = None
    saved: Mapping[str, Any] = field(default_factory=dict, repr=False)  # the module's description in a file

    @property
    def module(self) -> nn.Module:
        """Your module, with the trained weights."""
        return self.network.module

    def build_network(self) -> ModuleNetwork:
        from seqprob.models.neural import user_module

        if self.build is None:
            raise self._needs_build()
        own = user_module.build_module(self.build, len(self.vocabulary))
        if self.dropout is not None:
            user_module.set_dropout(own, self.dropout)
        network = user_module.ModuleNetwork(own, len(self.vocabulary), self.window).eval()
        network.next_log_probs(self.start(1).previous)  # gives lazy layers their shapes
        return network

    def batches(self, train: Encoded, batch_size: int, seed: int) -> Epochs:
        return WindowEpochs(Examples(train), batch_size, self.window, seed)

    def score_with(self, network: ModuleNetwork, examples: Examples) -> Floats:
        return network.score(examples)

    def start(self, n: int, given: Sequence[Any] | None = None) -> WindowState:
        return WindowState(np.full((n, 1), len(self.vocabulary)), 0)

    def next_log_probs(self, state: WindowState) -> Floats:
        return self.network.next_log_probs(state.previous)

    def advance(self, state: WindowState, rows: Ints, outcomes: Ints) -> WindowState:
        position = state.position + 1
        steps = position + 1 - window_start(position, self.window)
        return WindowState(np.column_stack([state.previous[rows], outcomes])[:, -steps:], position)

    @property
    def parameters(self) -> int:
        if self.saved:
            return int(self.saved["parameters"])
        return sum(parameter.numel() for parameter in self.module.parameters())

    def to_arrays(self) -> dict[str, Any]:
        about = self.saved or {
            "build": spelled(self.build),
            "parameters": self.parameters,
            "fingerprint": self._fingerprint(),
        }
        return {"window": self.window, "weights": dict(self.weights), "module": dict(about)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        about = {name: arrays["module"][name] for name in ("build", "parameters", "fingerprint")}
        check_int("window", arrays["window"])
        check_int("parameters", about["parameters"])
        if any(np.isnan(array).any() for array in arrays["weights"].values()):
            raise SeqprobError("Some of the module's weights are NaN.")
        return cls(vocabulary, arrays["window"], arrays["weights"], saved=about)

    def with_build(self, builds: Iterable[Build]) -> Self:
        """A loaded copy, with the first of `builds` whose module behaves as the saved one did."""
        error = self._needs_build()
        for build in builds:
            fitted, wanted = replace(self, build=build), self.saved["fingerprint"]
            try:
                if np.allclose(
                    fitted._fingerprint(), wanted, rtol=FINGERPRINT_TOLERANCE, atol=FINGERPRINT_TOLERANCE
                ):
                    return fitted
                cause = "The weights fit, but the module computes other logits from them."
            except SeqprobError as failure:
                cause = str(failure)
            error = SeqprobError(
                f"build={spelled(build)} does not make the module that was saved, whose build was "
                f"{self.saved['build']}. {cause}"
            )
        raise error

    def _fingerprint(self) -> Floats:
        from seqprob.models.neural.user_module import fingerprint

        return fingerprint(self.module, len(self.vocabulary), self.window)

    def _needs_build(self) -> SeqprobError:
        return SeqprobError(
            "A TorchModel is saved as weights, without its code. Open it in Python, and pass the function "
            f"that builds the module: build={self.saved['build']}."
        )


def builds_in(parts: Iterable[object]) -> Iterator[Build]:
    """The `build` of each of these models and distributions that has one, at any depth."""
    for part in parts:
        if isinstance(part, Model | SequenceDistribution) and hasattr(part, "build"):
            if part.build:
                yield part.build
        elif isinstance(part, list | tuple | Mapping):
            inner = part.values() if isinstance(part, Mapping) else part
            yield from builds_in(each for each in inner if not isinstance(each, str | int | float))
        elif isinstance(part, Model):
            yield from builds_in(
                each for each in part.parts() if isinstance(each, TorchModel | SequenceDistribution)
            )
        elif isinstance(part, SequenceDistribution):
            yield from builds_in(vars(part).values())
