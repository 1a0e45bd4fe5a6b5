"""A trained network as a distribution over sequences."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from seqprob.data.encoded import Encoded
from seqprob.data.inputs import required
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution
from seqprob.models.neural.architecture import Architecture
from seqprob.models.neural.batches import Epochs, Examples
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.errors import SeqprobError
from seqprob.utils.runtime import before_torch, seeded_torch

if TYPE_CHECKING:
    from torch import nn

    from seqprob.models.neural.network import Network
    from seqprob.models.neural.scoring import NetworkState


class TrainedDistribution(SequenceDistribution):
    """A network held as its weights. Before training they are empty, or those of a warm start."""

    weights: Mapping[str, NDArray[Any]]

    @abstractmethod
    def build_network(self) -> Any:
        """An untrained `Trainable` of this shape."""

    @abstractmethod
    def batches(self, train: Encoded, batch_size: int, seed: int) -> Epochs:
        """The training data in the form that the network reads."""

    @abstractmethod
    def score_with(self, network: Any, examples: Examples) -> Floats:
        """The log-probability of each token under a network of this shape."""

    @property
    def has_encoder(self) -> bool:
        return False

    @cached_property
    def network(self) -> Any:
        """The torch module, built on first use."""
        with seeded_torch(0):  # building draws random numbers
            network = self.build_network()
        network.load_weights(self.weights)
        return network.eval().requires_grad_(False)

    def examples(self, data: Encoded) -> Examples:
        return Examples(data)

    def score_tokens(self, data: Encoded) -> Floats:
        return self.score_with(self.network, self.examples(data))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "network"}


@dataclass(frozen=True, eq=False)
class NeuralDistribution(TrainedDistribution):
    """What `RNN` and `Transformer` fit. It runs on the CPU, wherever it was trained.

    A conditional family overrides `build_encoder` and `prepare`.

    Attributes:
        architecture: The sizes and dropout rates of the network, including those that were chosen from the
            data.
        weights: The trained parameters as read-only arrays, by their names in torch's `state_dict`.
    """

    vocabulary: Vocabulary
    architecture: Architecture
    weights: Mapping[str, NDArray[Any]] = field(repr=False)

    def build_encoder(self) -> nn.Module | None:
        """An untrained module that maps a list of prepared inputs to a `Conditioning`."""
        return None

    def prepare(self, given: Sequence[Any]) -> Sequence[Any]:
        """Each input in the form that the encoder takes."""
        return given

    def build_network(self) -> Network:
        from seqprob.models.neural.network import Network

        return Network(self.architecture, len(self.vocabulary), self.build_encoder())

    def batches(self, train: Encoded, batch_size: int, seed: int) -> Epochs:
        return Epochs(self.examples(train), batch_size, self.architecture.window, seed)

    @property
    def has_encoder(self) -> bool:
        return self.architecture.conditioned

    def examples(self, data: Encoded) -> Examples:
        return Examples(data, self._inputs(data.given))

    def _inputs(self, given: Sequence[Any] | None) -> Sequence[Any] | None:
        return self.prepare(required(given)) if self.conditional else None

    def start(self, n: int, given: Sequence[Any] | None = None) -> NetworkState:
        from seqprob.models.neural import scoring

        return scoring.start(self.network, n, self._inputs(given) if n else None)

    def next_log_probs(self, state: NetworkState) -> Floats:
        from seqprob.models.neural import scoring

        return scoring.next_log_probs(self.network, state)

    def advance(self, state: NetworkState, rows: Ints, outcomes: Ints) -> NetworkState:
        from seqprob.models.neural import scoring

        return scoring.advance(self.network, state, rows, outcomes)

    def score_with(self, network: Network, examples: Examples) -> Floats:
        from seqprob.models.neural import scoring

        return scoring.score(network, examples)

    @property
    def conditional(self) -> bool:
        return self.architecture.conditioned

    @property
    def parameters(self) -> int:
        return sum(array.size for array in self.weights.values())

    def to_arrays(self) -> dict[str, Any]:
        return {"architecture": asdict(self.architecture), "weights": dict(self.weights)}

    @classmethod
    def saved_fields(cls, arrays: Mapping[str, Any]) -> dict[str, Any]:
        """The constructor's keywords other than the vocabulary, from what `to_arrays` returned."""
        return {"architecture": Architecture(**arrays["architecture"]), "weights": arrays["weights"]}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        before_torch()
        fitted = cls(vocabulary, **cls.saved_fields(arrays))
        if not all(np.isfinite(array).all() for array in fitted.weights.values()):
            raise SeqprobError("Some of the network's weights are not finite.")
        if fitted.architecture.layers > len(fitted.weights):
            raise SeqprobError("The weights do not fit the architecture: it has too many layers.")
        _ = fitted.network  # checks every name and shape
        return fitted


Fitted = TypeVar("Fitted", bound=TrainedDistribution)
