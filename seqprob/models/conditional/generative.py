"""Classify by Bayes' rule, with a model of the inputs for each label."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.data.encoded import Encoded, encode
from seqprob.data.inputs import commonest_kind, required
from seqprob.data.symbols import check_unit
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution
from seqprob.model import Model
from seqprob.models.conditional.steps import symbol_steps
from seqprob.models.conditional.stratified import Stratified, StratifiedDistribution
from seqprob.utils.arrays import Floats, Ints, log_sum_exp, safe_log
from seqprob.utils.errors import SeqprobError

UNSEEN_LABEL = 1e-7  # the probability of a label, or UNKNOWN, that has no training input


@dataclass(frozen=True, eq=False)
class GenerativeDistribution(SequenceDistribution):
    """p(label | input) ∝ p(label) · p(input | label).

    `likelihood` holds both factors, for each label's outcome id. An input that no label allows
    gets the prior.
    """

    vocabulary: Vocabulary
    likelihood: StratifiedDistribution
    given_unit: str | None

    def __post_init__(self) -> None:
        check_unit("given_unit", self.given_unit)
        if self.vocabulary.end or not all(
            label in range(len(self.vocabulary)) for label in self.likelihood.strata
        ):
            raise SeqprobError("A classifier's strata must be labels of its vocabulary, which has no end.")

    def start(self, n: int, given: Sequence[Any] | None = None) -> Floats:
        """The state is (rows, labels) log-probabilities, since there is only one step."""
        inputs = encode(
            input_corpus(required(given), self.given_unit), self.likelihood.vocabulary, name="input"
        )
        if not n:
            return np.empty((0, len(self.vocabulary)))
        strata, prior = self.likelihood.strata, safe_log(self.likelihood.shares)
        joint = prior + np.column_stack(
            [inputs.totals(each.score_tokens(inputs)) for each in strata.values()]
        )
        joint[np.isneginf(joint).all(axis=1)] = prior
        seen = np.log1p(-UNSEEN_LABEL * (len(self.vocabulary) - len(strata)))
        log_probs = np.full((n, len(self.vocabulary)), np.log(UNSEEN_LABEL))
        log_probs[:, list(map(int, strata))] = seen + joint - log_sum_exp(joint, axis=1)[:, None]
        return log_probs

    def next_log_probs(self, state: Floats) -> Floats:
        return state.copy()

    def advance(self, state: Floats, rows: Ints, outcomes: Ints) -> Floats:
        return state[rows]

    @property
    def conditional(self) -> bool:
        return True

    def fixed_lengths(self, given: Sequence[Any]) -> Ints:
        return np.ones(len(given), dtype=np.int64)

    @property
    def parameters(self) -> int | None:
        count = self.likelihood.parameters
        return None if count is None else count + len(self.likelihood.strata) - 1

    def to_arrays(self) -> dict[str, Any]:
        return {"likelihood": self.likelihood, "given_unit": self.given_unit}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        return cls(vocabulary, arrays["likelihood"], arrays["given_unit"])


def fit_generative(model: Model, train: Encoded, valid: Encoded | None, seed: int) -> GenerativeDistribution:
    """Fit `model` to each label's inputs. Each row of the data is one label."""
    if commonest_kind(required(train.given)) != "symbols":
        raise SeqprobError(
            f"generative={model} is a model of symbols, and these inputs are numbers or pictures. "
            "Use Classifier() for them."
        )
    unit = train.given_unit
    vocabulary = Vocabulary.from_corpus(input_corpus(required(train.given), unit))

    def inputs_given_labels(data: Encoded) -> Encoded:
        inputs = encode(input_corpus(required(data.given), unit), vocabulary, quiet=True)
        labels = data.tokens.tolist()
        return inputs.replaced(by_sequence=data.by_sequence, design=data.design).with_given(labels)

    likelihood = Stratified(model).estimate(
        inputs_given_labels(train), valid and inputs_given_labels(valid), seed
    )
    fitted = GenerativeDistribution(train.vocabulary, likelihood, unit)
    return fitted.annotated(interrupted=likelihood.interrupted)


def input_corpus(given: Sequence[Any], unit: str | None) -> Corpus:
    """The inputs as sequences in their own right. They end, so that their length is evidence too."""
    return Corpus([list(symbol_steps(value, unit, row)) for row, value in enumerate(given)], unit=None)
