"""Several distributions, interpolated at every step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from seqprob.base.arrays import Floats, Ints, log_sum_exp, read_only, safe_log
from seqprob.base.errors import SeqprobError
from seqprob.data.corpus import Corpus
from seqprob.data.encoded import Encoded
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution
from seqprob.inference.stepping import State
from seqprob.model import Model, fit_entry


@dataclass(frozen=True, eq=False)
class MixtureDistribution(SequenceDistribution):
    """p(next | prefix) = Σ weight · p_component(next | prefix)."""

    vocabulary: Vocabulary
    components: tuple[SequenceDistribution, ...]
    weights: Floats

    def __post_init__(self) -> None:
        if any(component.vocabulary != self.vocabulary for component in self.components):
            raise SeqprobError("The components of a mixture must all have its vocabulary.")
        proper = np.all(self.weights >= 0) and np.isclose(self.weights.sum(), 1)
        if self.weights.shape != (len(self.components),) or not proper:
            raise SeqprobError("A mixture needs one weight for each component, and they must sum to one.")

    def start(self, n: int, given: Sequence[Any] | None = None) -> State:
        return [component.start(n, given) for component in self.components]

    def next_log_probs(self, state: State) -> Floats:
        return self._mix([c.next_log_probs(s) for c, s in zip(self.components, state, strict=True)])

    def advance(self, state: State, rows: Ints, outcomes: Ints) -> State:
        return [c.advance(s, rows, outcomes) for c, s in zip(self.components, state, strict=True)]

    def score_tokens(self, data: Encoded) -> Floats:
        return self._mix([component.score_tokens(data) for component in self.components])

    def _mix(self, log_probs: Sequence[Floats]) -> Floats:
        return log_sum_exp(np.stack(log_probs, axis=-1) + safe_log(self.weights), axis=-1)

    @property
    def parameters(self) -> int | None:
        counts = [component.parameters for component in self.components]
        return None if None in counts else sum(filter(None, counts)) + len(counts) - 1

    @property
    def conditional(self) -> bool:
        return any(component.conditional for component in self.components)

    def fixed_lengths(self, given: Sequence[Any]) -> Ints | None:
        answers = (component.fixed_lengths(given) for component in self.components)
        return next((lengths for lengths in answers if lengths is not None), None)

    def to_arrays(self) -> dict[str, Any]:
        return {"components": self.components, "weights": self.weights}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        return cls(vocabulary, tuple(arrays["components"]), arrays["weights"])


@dataclass(frozen=True)
class Mixture(Model):
    """Interpolate the next-outcome probabilities of models, or of distributions that are fitted already.

    The weights maximise the validation likelihood; given no validation data, a tenth of the training
    data is held out. The result has `components` and `weights`.
    """

    models: Sequence[Model | SequenceDistribution]

    def __post_init__(self) -> None:
        models = tuple(self.models) if isinstance(self.models, list | tuple) else ()
        if not models or not all(isinstance(model, Model | SequenceDistribution) for model in models):
            raise SeqprobError(
                f"Mixture takes a list of models, such as Mixture([NGram(), RNN()]), not {self.models!r:.60}."
            )
        object.__setattr__(self, "models", models)

    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> SequenceDistribution:
        if valid is None:
            train, valid = train.hold_out(seed)
        # A seed each, so that a model listed twice makes an ensemble.
        components = tuple(fit_entry(model, train, valid, seed + i) for i, model in enumerate(self.models))
        weights = mixing_weights([c.score_tokens(valid) for c in components], valid.token_weights)
        mixed = MixtureDistribution(train.vocabulary, components, read_only(weights))
        return mixed.annotated(interrupted=any(component.interrupted for component in components))

    @property
    def conditional(self) -> bool:
        return any(model.conditional for model in self.models)

    @property
    def fixed_length(self) -> bool:
        return any(isinstance(model, Model) and model.fixed_length for model in self.models)

    def default_vocabulary(self, train: Corpus) -> Vocabulary:
        fitted = [model for model in self.models if isinstance(model, SequenceDistribution)]
        return fitted[0].vocabulary if len(fitted) == len(self.models) else super().default_vocabulary(train)

    def unregularised(self) -> Model:
        return Mixture([m.unregularised() if isinstance(m, Model) else m for m in self.models])

    def shortened(self, share: float) -> Model:
        return Mixture([m.shortened(share) if isinstance(m, Model) else m for m in self.models])


def mixing_weights(token_scores: Sequence[Floats], token_weights: Floats) -> Floats:
    """The weights of highest likelihood, by EM, from each component's score of each token."""
    scores = np.stack(token_scores)  # (components, tokens)
    peak = scores.max(axis=0)
    possible = np.isfinite(peak)  # a token that no component allows says nothing about the weights
    weights = np.full(len(scores), 1 / len(scores))
    if not possible.any():
        return weights
    probabilities = np.exp(scores[:, possible] - peak[possible])
    shares = token_weights[possible] / token_weights[possible].sum()
    for _ in range(2000):
        gradient = probabilities @ (shares / (weights @ probabilities))
        if gradient.max() < 1 + 1e-6:  # by concavity, within this many nats a token of the optimum
            break
        weights = np.maximum(weights * gradient, 1e-12)  # what a component allows stays possible
    return weights / weights.sum()
