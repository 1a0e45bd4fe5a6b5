"""Draws of a hidden Markov model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from seqprob.data.corpus import Sequences
from seqprob.data.encoded import Encoded
from seqprob.data.vocabulary import Vocabulary
from seqprob.models.bayes.draws import check_rows, reweighted
from seqprob.models.bayes.posterior import Posterior, Variable, outcome_labels
from seqprob.models.combining.class_search import pair_columns
from seqprob.models.hmm import HMMDistribution
from seqprob.utils.arrays import Floats, Ints, rows_by_key, safe_log
from seqprob.utils.errors import SeqprobError

if TYPE_CHECKING:
    import pandas as pd

    from seqprob.models.hmm.trellis import Trellis


class Beliefs(NamedTuple):
    draws: Floats  # (rows, draws): the log-probability of each draw, given the prefix
    states: Floats  # (rows, draws, states): the probability of each state at the next token
    previous: Ints  # (rows,): the previous outcome; -1 at the start, and always unless autoregressive


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HMMPosterior(Posterior):
    """Posterior draws of a hidden Markov model: what `BayesianHMM` and `PyroModel` fit.

    The four arrays below are also the variables of `summary`. States are matched across draws.
    `BayesianHMM` numbers them from the most used, and `PyroModel` keeps the program's order.

    Attributes:
        initial: Shape (draws, states): the probability of starting in each state.
        transition: Shape (draws, states, states): the probability of each next state, after each state.
        emission: Shape (draws, states, outcomes). If autoregressive, (draws, states, outcomes + 1,
            outcomes), where the third axis is the previous outcome, and its last row is for the start.
        occupancy: Shape (draws, states): each state's expected share of the training tokens.
    """

    initial: Floats
    transition: Floats
    emission: Floats
    occupancy: Floats

    variable_names = ("occupancy", "initial", "transition", "emission")
    draw_axes: ClassVar[Mapping[str, int]] = dict.fromkeys(variable_names, 0)

    def __post_init__(self) -> None:
        check_hmm_tables(self.initial, self.transition, self.emission, self.vocabulary)
        check_rows("occupancy", self.occupancy, [self.initial.shape])
        super().__post_init__()

    @property
    def draws(self) -> int:
        """The number of posterior draws."""
        return len(self.initial)

    @property
    def states(self) -> int:
        """The number of hidden states, used or not."""
        return self.initial.shape[1]

    @property
    def autoregressive(self) -> bool:
        """Whether the emission depends on the previous symbol."""
        return self.emission.ndim == 4

    @property
    def states_in_use(self) -> int:
        """How many states have an `occupancy` of at least 0.1 / `states`: the median over the draws."""
        return int(np.sort(np.sum(self.occupancy >= 0.1 / self.states, axis=1))[self.draws // 2])

    @property
    def parameters(self) -> int:
        """The free parameters of one draw."""
        tables = self.initial[0], self.transition[0], self.emission[0]
        return sum(int(np.count_nonzero(table)) - table.size // table.shape[-1] for table in tables)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Posterior means, as in `HMMDistribution.tables`. An autoregressive model has none."""
        return {} if self.autoregressive else mean_hmm(self).tables()

    def viterbi(self, sequences: Sequences) -> Any:
        """The likeliest path of states, as in `HMMDistribution.viterbi`, under the posterior mean tables.

        Args:
            sequences: A list of sequences, a `Corpus`, or one string.
        """
        return mean_hmm(self).viterbi(sequences)

    def segments(self, sequences: Sequences) -> pd.DataFrame:
        """The runs of one state on that path, as in `HMMDistribution.segments`.

        Args:
            sequences: A list of sequences, a `Corpus`, or one string.
        """
        return mean_hmm(self).segments(sequences)

    def posterior(self, sequences: Sequences) -> Any:
        """Each state's probability at each token, given the whole sequence, under the posterior mean tables.

        Args:
            sequences: A list of sequences, a `Corpus`, or one string.
        """
        return mean_hmm(self).posterior(sequences)

    def filter(self, sequences: Sequences) -> Any:
        """Each state's probability at each token, given the tokens so far, under the posterior mean tables.

        Args:
            sequences: A list of sequences, a `Corpus`, or one string.
        """
        return mean_hmm(self).filter(sequences)

    def start(self, n: int, given: Sequence[Any] | None = None) -> Beliefs:
        states = np.broadcast_to(self.initial, (n, *self.initial.shape))
        return Beliefs(np.full((n, self.draws), -np.log(self.draws)), states, np.full(n, -1))

    def next_log_probs(self, state: Beliefs) -> Floats:
        joint = (np.exp(state.draws)[:, :, None] * state.states).reshape(-1, self.initial.size)
        probabilities = np.empty((len(joint), len(self.vocabulary)))
        for previous, rows in rows_by_key(state.previous):
            probabilities[rows] = joint[rows] @ self._emitted[previous].T
        return safe_log(probabilities)

    def advance(self, state: Beliefs, rows: Ints, outcomes: Ints) -> Beliefs:
        joint = self._emitted[state.previous[rows], outcomes].reshape(-1, *self.initial.shape)
        joint *= state.states[rows]
        probabilities = np.einsum("rds->rd", joint)
        impossible = probabilities == 0
        if impossible.any():  # as in the scorer, such a token says nothing about the state
            joint[impossible] = state.states[rows][impossible]
        joint /= np.where(impossible, 1, probabilities)[:, :, None]
        states = np.empty_like(joint)
        np.matmul(joint.swapaxes(0, 1), self.transition, out=states.swapaxes(0, 1))
        previous = np.array(outcomes) if self.autoregressive else state.previous[rows]
        return Beliefs(reweighted(state.draws[rows], probabilities), states, previous)

    @cached_property
    def _emitted(self) -> Floats:
        """`emission` as (previous outcomes, outcomes, draws · states). A plain HMM has one previous row."""
        by_state = self.emission.reshape(self.initial.size, -1, len(self.vocabulary))
        return np.ascontiguousarray(by_state.transpose(1, 2, 0))

    def draw_scores(self, data: Encoded) -> Iterator[Floats]:
        trellis = trellis_for(data, self.emission.shape[1:])
        return map(
            trellis.token_log_probs,
            self.initial,
            self.transition,
            self.emission.reshape(*self.initial.shape, -1),
        )

    def score_gaps(self, data: Encoded) -> Floats | None:
        return None if self.autoregressive else self.score_tokens(data)

    def variable(self, name: str) -> Variable:
        axes: dict[str, Sequence[Any]] = {"state": range(self.states)}
        if name == "transition":
            axes["next_state"] = range(self.states)
        if name != "emission":
            return Variable(getattr(self, name), axes)
        outcomes = outcome_labels(self.vocabulary)
        if not self.autoregressive:
            return Variable(self.emission, axes | {"outcome": outcomes})
        rows = [row for row in range(len(outcomes) + 1) if row != self.vocabulary.end_id]
        previous = [[*outcomes, "START"][row] for row in rows]
        return Variable(self.emission[:, :, rows], axes | {"previous": previous, "outcome": outcomes})


def mean_hmm(posterior: HMMPosterior) -> HMMDistribution:
    """The HMM whose tables are the posterior means."""
    if posterior.autoregressive:
        raise SeqprobError(
            "The states of an autoregressive HMM cannot be listed. Use a plain HMM, or Automaton."
        )
    initial, transition, emission = (
        t.mean(axis=0) for t in (posterior.initial, posterior.transition, posterior.emission)
    )
    return HMMDistribution(initial, transition, emission, posterior.vocabulary)


def trellis_for(data: Encoded, emission_shape: tuple[int, ...]) -> Trellis:
    """The trellis whose columns are those of one draw's emission table, flattened for each state."""
    from seqprob.models.hmm.trellis import Trellis

    if len(emission_shape) < 3:
        return Trellis.of(data, emission_shape[0])
    return Trellis(pair_columns(data), data.offsets, data.weights, emission_shape[0])


def check_hmm_tables(
    initial: Floats, transition: Floats, emission: Floats, vocabulary: Vocabulary, tolerance: float = 1e-6
) -> None:
    draws, states, size = len(initial), initial.shape[-1], len(vocabulary)
    check_rows("the start", initial, [(draws, states)], tolerance)
    check_rows("the transition", transition, [(draws, states, states)], tolerance)
    check_rows("the emission", emission, [(draws, states, size), (draws, states, size + 1, size)], tolerance)
