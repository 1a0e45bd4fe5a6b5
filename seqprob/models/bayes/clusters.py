"""A mixture of Markov chains, which clusters whole sequences."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from seqprob.base.arrays import Floats, Ints, log_sum_exp, rows_by_key
from seqprob.base.errors import SeqprobError
from seqprob.base.validation import check_choice, check_int
from seqprob.data.corpus import Sequences
from seqprob.data.encoded import Encoded
from seqprob.model import Model, variants
from seqprob.models.bayes.draws import (
    check_rows,
    matching_orders,
    mix_scores,
    pair_columns,
    reordered,
    reweighted,
)
from seqprob.models.bayes.model import BayesianModel, check_concentration
from seqprob.models.bayes.posterior import Posterior, Variable, outcome_labels

if TYPE_CHECKING:
    import pandas as pd

    from seqprob.models.bayes.problem import Problem


@dataclass(frozen=True)
class MarkovMixture(BayesianModel):
    """Each sequence belongs to one of `clusters` first-order Markov chains.

    `concentration` is the total over the outcomes of each row's Dirichlet prior, and is learned if unset.
    """

    clusters: int = 3
    concentration: float | None = None

    remedies: ClassVar[Mapping[str, str]] = {"overfit": "lower clusters", "too simple": "raise clusters"}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_int("clusters", self.clusters)
        check_concentration("concentration", self.concentration)

    def remedied(self, train: Encoded) -> dict[str, Model]:
        return variants(
            self, {"too simple": {"clusters": self.clusters + 1}, "overfit": {"clusters": self.clusters - 1}}
        )

    def problem(self, train: Encoded, rng: np.random.Generator) -> Problem:
        from seqprob.models.bayes import priors
        from seqprob.models.bayes.problem import Problem

        size = len(train.vocabulary)
        shape = (int(self.clusters), size + 1, size)
        self.require_room(math.prod(shape), "Lower clusters or draws, or use fewer symbols.")
        likelihood = partial(expected_counts, pair_counts(train), train.weights)

        def assemble(tables: list[Floats], latents: dict[str, Floats]) -> ClusterPosterior:
            orders = matching_orders(np.stack([likelihood(*d)[2] for d in zip(*tables, strict=True)]))
            shares, steps = (reordered(table, orders) for table in tables)
            return ClusterPosterior(vocabulary=train.vocabulary, latents=latents, shares=shares, steps=steps)

        return Problem(partial(priors.clusters, shape, self.concentration), likelihood, assemble, restarts=20)


def pair_counts(data: Encoded) -> Any:
    """Sparse sequences × pairs: how often each sequence takes each step."""
    from scipy.sparse import coo_array

    size = len(data.vocabulary)
    cells = np.repeat(np.arange(len(data)), data.lengths), pair_columns(data)
    return coo_array((np.ones(len(data.tokens)), cells), shape=(len(data), (size + 1) * size)).tocsr()


def log_joint(pairs: Any, shares: Floats, steps: Floats) -> Floats:
    """Sequences × clusters: the log-probability of the cluster and the sequence together."""
    return pairs @ np.log(steps.reshape(len(shares), -1)).T + np.log(shares)


def expected_counts(
    pairs: Any, weights: Floats, shares: Floats, steps: Floats
) -> tuple[float, Floats, Floats]:
    joint = log_joint(pairs, shares, steps)
    totals = log_sum_exp(joint, axis=1)
    members = np.exp(joint - totals[:, None]) * weights[:, None]
    return float(totals @ weights), members.sum(axis=0), (pairs.T @ members).T


class Beliefs(NamedTuple):
    chains: Floats  # rows × (draws and clusters): the log-probability of each, given the prefix
    previous: Ints


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClusterPosterior(Posterior):
    """`shares` is draws × clusters, and `steps` is draws × clusters × previous outcome × outcome.

    One more previous outcome, the last, stands for the start. Cluster 0 explains the most tokens.
    """

    shares: Floats
    steps: Floats

    variable_names = ("shares", "initial", "transition")

    def __post_init__(self) -> None:
        size = len(self.vocabulary)
        check_rows("shares", self.shares, [(len(self.shares), self.shares.shape[-1])])
        check_rows("steps", self.steps, [(*self.shares.shape, size + 1, size)])
        if not (self.shares.all() and self.steps.all()):
            raise SeqprobError("Every share and step of a Markov mixture must have a positive probability.")
        super().__post_init__()

    @property
    def draws(self) -> int:
        return len(self.shares)

    @property
    def clusters(self) -> int:
        return self.shares.shape[1]

    @property
    def parameters(self) -> int:
        """The free parameters of one draw."""
        return self.clusters * ((len(self._before) + 1) * (len(self.vocabulary) - 1) + 1) - 1

    def membership(self, sequences: Sequences) -> Any:
        """Sequences × clusters: the probability that each belongs to each. One `str` gives one row."""
        pairs = pair_counts(self._encode(sequences)[1])
        joint = np.full((pairs.shape[0], self.clusters), -np.inf)
        for shares, steps in zip(self.shares, self.steps, strict=True):
            joint = np.logaddexp(joint, log_joint(pairs, shares, steps))
        members = np.exp(joint - log_sum_exp(joint, axis=1)[:, None])
        return members[0] if isinstance(sequences, str) else members

    def transition_matrix(self, cluster: int) -> pd.DataFrame:
        """One cluster's posterior mean probability of each outcome (columns) after each symbol (rows)."""
        import pandas as pd

        check_int("cluster", cluster, 0)
        check_choice("cluster", int(cluster), range(self.clusters))
        outcomes = pd.Index(self.vocabulary.outcomes, dtype=object, name="outcome")
        means = self.steps[:, cluster, self._before].mean(axis=0)
        return pd.DataFrame(means, index=outcomes[self._before].rename("previous"), columns=outcomes)

    def start(self, n: int, given: Sequence[Any] | None = None) -> Beliefs:
        return Beliefs(np.tile(np.log(self.shares.ravel() / self.draws), (n, 1)), np.full(n, -1))

    def next_log_probs(self, state: Beliefs) -> Floats:
        probabilities = np.empty((len(state.previous), len(self.vocabulary)))
        for previous, rows in rows_by_key(state.previous):
            probabilities[rows] = np.exp(state.chains[rows]) @ self._by_pair[previous].T
        return np.log(probabilities)

    def advance(self, state: Beliefs, rows: Ints, outcomes: Ints) -> Beliefs:
        probabilities = self._by_pair[state.previous[rows], outcomes]
        return Beliefs(reweighted(state.chains[rows], probabilities), np.array(outcomes))

    def draw_scores(self, data: Encoded) -> Iterator[Floats]:
        columns = pair_columns(data)
        for shares, steps in zip(self.shares, self.steps, strict=True):
            yield mix_scores((np.log(chain).take(columns) for chain in steps), np.log(shares), data)

    def variable(self, name: str) -> Variable:
        axes: dict[str, Sequence[Any]] = {"cluster": range(self.clusters)}
        outcomes = outcome_labels(self.vocabulary)
        if name == "shares":
            return Variable(self.shares, axes)
        if name == "initial":
            return Variable(self.steps[:, :, -1], axes | {"outcome": outcomes})
        previous = [outcomes[row] for row in self._before]
        return Variable(self.steps[:, :, self._before], axes | {"previous": previous, "outcome": outcomes})

    @cached_property
    def _before(self) -> list[int]:
        """The outcomes that another can follow."""
        return [row for row in range(len(self.vocabulary)) if row != self.vocabulary.end_id]

    @cached_property
    def _by_pair(self) -> Floats:
        """Previous outcome × outcome × draws and clusters."""
        return np.ascontiguousarray(self.steps.reshape(-1, *self.steps.shape[2:]).transpose(1, 2, 0))
