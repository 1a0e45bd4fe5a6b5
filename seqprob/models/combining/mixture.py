"""Several distributions, interpolated at every step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution
from seqprob.inference.stepping import State
from seqprob.metrics.likelihood import rules_out_some
from seqprob.model import Contender, Model
from seqprob.models.combining.weights import mixed, mixing_weights
from seqprob.models.combining.wrapper import Attempt, InRounds, Rounds
from seqprob.utils.arrays import Floats, Ints, read_only
from seqprob.utils.errors import SeqprobError
from seqprob.utils.seeds import Branch, child_seed


@dataclass(frozen=True, eq=False)
class MixtureDistribution(SequenceDistribution):
    """What `Mixture.fit` returns: at each step, a weighted mean of its components' probabilities.

    Attributes:
        components: The fitted models, in the order in which they were listed.
        weights: The weight of each component. They sum to one.
    """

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
        return mixed([c.next_log_probs(s) for c, s in zip(self.components, state, strict=True)], self.weights)

    def advance(self, state: State, rows: Ints, outcomes: Ints) -> State:
        return [c.advance(s, rows, outcomes) for c, s in zip(self.components, state, strict=True)]

    def score_tokens(self, data: Encoded) -> Floats:
        return mixed([component.score_tokens(data) for component in self.components], self.weights)

    @property
    def parameters(self) -> int | None:
        counts = [component.parameters for component in self.components]
        return None if None in counts else sum(filter(None, counts)) + len(counts) - 1

    @property
    def conditional(self) -> bool:
        return any(component.conditional for component in self.components)

    @property
    def covariate_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(dict.fromkeys(name for each in self.components for name in each.covariate_names))

    @property
    def sees_times(self) -> bool:  # type: ignore[override]
        return any(component.sees_times for component in self.components)

    def fixed_lengths(self, given: Sequence[Any]) -> Ints | None:
        answers = (component.fixed_lengths(given) for component in self.components)
        return next((lengths for lengths in answers if lengths is not None), None)

    def to_arrays(self) -> dict[str, Any]:
        return {"components": self.components, "weights": self.weights}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        return cls(vocabulary, tuple(arrays["components"]), arrays["weights"])


@dataclass(frozen=True)
class Mixture(InRounds):
    """Interpolate the next-outcome probabilities of several models.

    The weights maximise the validation likelihood. Given no validation data, a tenth of the training data is
    held out, and the models are fitted to the rest. The result has `components` and `weights`.

    Args:
        models: A list of models. Each gets its own seed, so one that is listed twice makes an ensemble. An
            entry may be fitted already if it has the same vocabulary; then pass `fit` validation data that
            it never saw.

    Examples:
        >>> import seqprob as sp
        >>> mixture = sp.Mixture([sp.Markov(order=0), sp.Markov(order=1)])
        >>> mixture.fit(["abab"] * 20).weights.round(2).tolist()
        [0.0, 1.0]
    """

    models: Sequence[Contender]

    def __post_init__(self) -> None:
        models = tuple(self.models) if isinstance(self.models, list | tuple) else ()
        if not models or not all(isinstance(model, Model | SequenceDistribution) for model in models):
            raise SeqprobError(
                f"Mixture takes a list of models, such as Mixture([NGram(), RNN()]), not {self.models!r:.60}."
            )
        object.__setattr__(self, "models", models)

    def _rounds(self, valid: Encoded, seed: int) -> Rounds:
        outcomes = yield [  # a seed each, so that a model listed twice makes an ensemble
            Attempt(model, child_seed(seed, Branch.MEMBER, number))
            for number, model in enumerate(self.models)
        ]
        components, scores = [], []
        for outcome in outcomes:
            if isinstance(outcome, SeqprobError):
                raise outcome
            components.append(outcome.fitted)
            scores.append(outcome.valid_scores)
        has_zero_probabilities = [rules_out_some(component, valid) for component in components]
        weights = mixing_weights(scores, valid.token_weights, has_zero_probabilities)
        fitted = MixtureDistribution(valid.vocabulary, tuple(components), read_only(weights))
        new = (own for own, model in zip(components, self.models, strict=True) if own is not model)
        return fitted.annotated(interrupted=any(component.interrupted for component in new))

    @property
    def members(self) -> Sequence[Contender]:
        return self.models

    def with_members(self, members: Sequence[Contender]) -> Model:
        return Mixture(list(members))
