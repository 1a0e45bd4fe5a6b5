"""The fitted form of `MarkovMixture`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from seqprob.data.corpus import Sequences
from seqprob.data.encoded import Encoded
from seqprob.models.bayes.cluster_search import step_columns
from seqprob.models.bayes.draws import check_rows, reweighted
from seqprob.models.bayes.posterior import Posterior, Variable, outcome_labels
from seqprob.models.combining.class_distribution import membership
from seqprob.models.combining.weights import mix_scores
from seqprob.utils.arrays import Floats, Ints, rows_by_key
from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import check_choice, check_int, check_number

if TYPE_CHECKING:
    import pandas as pd


class Beliefs(NamedTuple):
    chains: Floats  # (rows, draws · clusters): the log-probability of each, given the prefix
    previous: Ints  # (rows,): the row of `steps` that gives the next outcome


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClusterPosterior(Posterior):
    """Posterior draws of a mixture of Markov chains: what `MarkovMixture` fits.

    Clusters are matched across draws, and cluster 0 explains the most tokens. The variables of `summary`
    are `"shares"`, `"initial"` and `"transition"`.

    Attributes:
        shares: Shape (draws, clusters): the probability that a sequence comes from each cluster.
        steps: Shape (draws, clusters, outcomes + 1, outcomes): the probability of each outcome after each
            previous one, with a last row for the start. With `by_position`, those rows repeat in a block
            for each position, and a last block holds the pooled chain.
        stability: The mean adjusted Rand index between these clusters and those that EM finds in bootstrap
            samples. It is None if there is one cluster, or in a file saved without it.
    """

    shares: Floats
    steps: Floats
    stability: float | None = None

    variable_names = ("shares", "initial", "transition")
    draw_axes: ClassVar[Mapping[str, int]] = {"shares": 0, "steps": 0}

    def __post_init__(self) -> None:
        size = len(self.vocabulary)
        check_rows("shares", self.shares, [(len(self.shares), self.shares.shape[-1])])
        check_rows("steps", self.steps, [(*self.shares.shape, self._blocks * (size + 1), size)])
        check_number("stability", self.stability, at_least=-1, at_most=1, optional=True)
        if not (self.shares.all() and self.steps.all()):
            raise SeqprobError("Every share and step of a Markov mixture must have a positive probability.")
        super().__post_init__()

    @property
    def draws(self) -> int:
        """The number of posterior draws."""
        return len(self.shares)

    @property
    def clusters(self) -> int:
        """The number of clusters."""
        return self.shares.shape[1]

    @property
    def parameters(self) -> int:
        """The free parameters of one draw."""
        rows = max(self._blocks - 1, 1) * len(self._previous_ids) + 1
        return self.clusters * (rows * (len(self.vocabulary) - 1) + 1) - 1

    def membership(self, sequences: Sequences) -> Any:
        """The posterior probability that each sequence belongs to each cluster.

        Args:
            sequences: The sequences to assign. They may have gaps.

        Returns:
            An array of shape (sequences, clusters), or (clusters,) for a single `str`.
        """
        members = self._membership(self._encode(sequences)[1])
        return members[0] if isinstance(sequences, str) else members

    def transition_matrix(self, cluster: int, position: int | None = None) -> pd.DataFrame:
        """One cluster's posterior mean probability of each outcome (columns) after each symbol (rows).

        Args:
            cluster: The cluster's number, from 0.
            position: The position of the outcome, counted from 0, so the first transition is at 1. None
                gives the chain pooled over positions, as does a position beyond the longest training
                sequence. It makes a difference only to a fit with `by_position`.
        """
        import pandas as pd

        check_int("cluster", cluster, 0)
        check_choice("cluster", int(cluster), range(self.clusters))
        check_int("position", position, optional=True)
        block = -1 if position is None else min(position, self._blocks - 1)
        outcomes = pd.Index(self.vocabulary.outcomes, dtype=object, name="outcome")
        means = self._tables[:, cluster, block, self._previous_ids].mean(axis=0)
        return pd.DataFrame(means, index=outcomes[self._previous_ids].rename("previous"), columns=outcomes)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Two tables of posterior means: the clusters' `shares`, and their starts and chains, `clusters`.

        Chains are pooled over positions. Rows are sorted by the total probability of entering their symbol.
        """
        import pandas as pd

        means = self._tables.mean(axis=0)
        inflows = means[:, -1, self._previous_ids].sum(axis=(0, 1)) + means[:, 0, -1].sum(axis=0)
        rows = sorted(range(len(self.vocabulary.symbols)), key=lambda symbol: -inflows[symbol])
        chains = np.concatenate([means[:, 0, -1:], means[:, -1, rows]], axis=1)
        clusters = pd.RangeIndex(self.clusters, name="cluster")
        previous = pd.Index(["(start)", *(self.vocabulary.symbols[row] for row in rows)], dtype=object)
        labels = pd.MultiIndex.from_product([clusters, previous], names=["cluster", "previous"])
        outcomes = pd.Index(self.vocabulary.outcomes, dtype=object, name="outcome")
        return {
            "shares": pd.DataFrame({"share": self.shares.mean(axis=0)}, clusters),
            "clusters": pd.DataFrame(chains.reshape(len(labels), -1), labels, outcomes),
        }

    def start(self, n: int, given: Sequence[Any] | None = None) -> Beliefs:
        chains = np.tile(np.log(self.shares.ravel() / self.draws), (n, 1))
        return Beliefs(chains, np.full(n, len(self.vocabulary)))

    def next_log_probs(self, state: Beliefs) -> Floats:
        probabilities = np.empty((len(state.previous), len(self.vocabulary)))
        for previous, rows in rows_by_key(state.previous):
            probabilities[rows] = np.exp(state.chains[rows]) @ self._by_pair[previous].T
        return np.log(probabilities)

    def advance(self, state: Beliefs, rows: Ints, outcomes: Ints) -> Beliefs:
        probabilities = self._by_pair[state.previous[rows], outcomes]
        height = len(self.vocabulary) + 1
        blocks = np.minimum(state.previous[rows] // height + 1, self._blocks - 1)
        return Beliefs(reweighted(state.chains[rows], probabilities), blocks * height + outcomes)

    def draw_scores(self, data: Encoded) -> Iterator[Floats]:
        columns = step_columns(data, self._blocks)
        for shares, steps in zip(self.shares, self.steps, strict=True):
            yield mix_scores((np.log(chain).take(columns) for chain in steps), np.log(shares), data)

    def variable(self, name: str) -> Variable:
        axes: dict[str, Sequence[Any]] = {"cluster": range(self.clusters)}
        outcomes = outcome_labels(self.vocabulary)
        if name == "shares":
            return Variable(self.shares, axes)
        if name == "initial":
            return Variable(self._tables[:, :, 0, -1], axes | {"outcome": outcomes})
        previous = [outcomes[row] for row in self._previous_ids]
        moves = self._tables[:, :, :, self._previous_ids]
        if self._blocks > 1:
            axes["position"] = range(1, self._blocks - 1)
            moves = moves[:, :, 1:-1]  # the first block is the start, and the last the pooled chain
        else:
            moves = moves[:, :, 0]
        return Variable(moves, axes | {"previous": previous, "outcome": outcomes})

    def _membership(self, data: Encoded) -> Floats:
        alone = np.ones((self.draws, 1))
        chains = [replace(self, shares=alone, steps=self.steps[:, [k]]) for k in range(self.clusters)]
        return membership(chains, np.log(self.shares.mean(axis=0)), data)

    @property
    def _blocks(self) -> int:
        return max(1, np.shape(self.steps)[-2] // (len(self.vocabulary) + 1))

    @property
    def _tables(self) -> Floats:
        """`steps` as (draws, clusters, blocks, outcomes + 1, outcomes)."""
        return self.steps.reshape(*self.shares.shape, self._blocks, -1, len(self.vocabulary))

    @cached_property
    def _previous_ids(self) -> list[int]:
        """The outcomes that another can follow: all but END."""
        return [row for row in range(len(self.vocabulary)) if row != self.vocabulary.end_id]

    @cached_property
    def _by_pair(self) -> Floats:
        """`steps` as (rows, outcomes, draws · clusters)."""
        return np.ascontiguousarray(self.steps.reshape(-1, *self.steps.shape[2:]).transpose(1, 2, 0))
