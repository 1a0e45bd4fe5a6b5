"""The chains of `MarkovMixture` as tables for EM, and their prior. SVI and NUTS start from its solutions.

A cluster's table is (blocks, outcomes + 1, outcomes): each outcome after each previous one, or the start.
A plain mixture has one block. One by position has a block for each position, and a last for all later ones.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.models.combining.class_search import PSEUDOCOUNT, Solution, Tables, Units, e_step, pair_columns
from seqprob.utils.arrays import Floats, Ints

_PSEUDOCOUNTS = 0.05 + np.geomspace(0.005, 5, 13)
_SHRINKAGES = np.geomspace(1e6, 0.1, 22)


def step_columns(data: Encoded, blocks: int) -> Ints:
    """Each token's cell in a cluster's flattened table."""
    size = len(data.vocabulary)
    return np.minimum(data.positions, blocks - 1) * (size + 1) * size + pair_columns(data)


class ExpectedCounts(NamedTuple):
    log_likelihood: float
    sizes: Floats  # (clusters,): the number of sequences in each
    counts: Floats  # (clusters, blocks, outcomes + 1, outcomes)


class Smoothing(NamedTuple):
    """The Dirichlet prior of the rows. The defaults serve until there are clusters to tune it on."""

    pseudocount: float = PSEUDOCOUNT
    shrinkage: float = 20.0

    def prior(self, counts: Floats) -> Floats:
        """The concentrations, in the shape of `counts`: (clusters, blocks, outcomes + 1, outcomes).

        A position's row is centred on its cluster's counts at all other positions, which together weigh at
        most `shrinkage`. So as that grows, each row's posterior becomes that of the pooled row.
        """
        if counts.shape[1] == 1:
            return np.full(counts.shape, self.pseudocount)
        others = counts.sum(axis=1, keepdims=True) - counts + self.pseudocount
        others[:, :-1] /= 1 + others[:, :-1].sum(axis=-1, keepdims=True) / self.shrinkage
        return others


class ClusterSearch(Tables):
    """`pseudocount` is that of each outcome, and is tuned if None. EM stops after `iterations` at most."""

    def __init__(self, data: Encoded, blocks: int, pseudocount: float | None, iterations: int) -> None:
        self.pseudocount, self.smoothing = pseudocount, Smoothing(pseudocount or PSEUDOCOUNT)
        shape = blocks, len(data.vocabulary) + 1, len(data.vocabulary)
        super().__init__(Units.of(data, False), step_columns(data, blocks), shape, iterations)

    def prior(self, counts: Floats) -> Floats:
        return self.smoothing.prior(counts)

    def expected_counts(self, shares: Floats, steps: Floats) -> ExpectedCounts:
        """The E step: share each sequence's counts among the clusters by p(k | x)."""
        totals, membership = e_step(self.scores(steps), np.log(shares))
        shared = membership * self.units.weights[:, None]
        return ExpectedCounts(float(totals @ self.units.weights), shared.sum(axis=0), self.counts(shared))

    def run(self, clusters: int, restarts: int, rng: np.random.Generator) -> list[Solution]:
        """The best few restarts, best first, under the smoothing that the best sets from then on."""
        best = self.search(self.units.weights, clusters, restarts, rng)
        self.smoothing = self._tuned(self.expected_counts(best[0].shares, best[0].fitted).counts)
        again = (self.em(self.units.weights, each.membership) for each in best)
        return sorted(again, key=lambda each: -each.log_likelihood)

    def _tuned(self, counts: Floats) -> Smoothing:
        """The smoothing, on a grid, that maximises the evidence of these counts."""
        pooled = counts.sum(axis=1, keepdims=True)
        pseudocount = self.pseudocount or max(
            _PSEUDOCOUNTS, key=lambda each: _evidence(pooled, Smoothing(each).prior(pooled))
        )
        if self.shape[0] == 1:  # nothing to shrink
            return Smoothing(pseudocount)
        choices = [Smoothing(pseudocount, each) for each in _SHRINKAGES]
        return max(choices, key=lambda each: _evidence(counts, each.prior(counts)))


def _evidence(counts: Floats, prior: Floats) -> float:
    """The log-probability of the counts, with each row's probabilities integrated out."""
    from scipy.special import gammaln

    def log_rising(starts: Floats, lengths: Floats) -> float:
        used = lengths > 0
        return float(np.sum(gammaln(starts[used] + lengths[used]) - gammaln(starts[used])))

    return log_rising(prior, counts) - log_rising(prior.sum(axis=-1), counts.sum(axis=-1))
