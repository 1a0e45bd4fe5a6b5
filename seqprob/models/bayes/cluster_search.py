"""EM for a mixture of Markov chains, with restarts. SVI and NUTS start from its solutions.

A cluster's table is (blocks, outcomes + 1, outcomes): each outcome after each previous one, or the start.
A plain mixture has one block. One by position has a block for each position, and a last for all later ones.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.models.bayes.draws import pair_columns
from seqprob.utils.arrays import Floats, Ints, log_sum_exp

_PSEUDOCOUNTS = 0.05 + np.geomspace(0.005, 5, 13)
_SHRINKAGES = np.geomspace(1e6, 0.1, 22)
_TOLERANCE = 1e-6  # nats per token


def step_columns(data: Encoded, blocks: int) -> Ints:
    """Each token's cell in a cluster's flattened table."""
    size = len(data.vocabulary)
    return np.minimum(data.positions, blocks - 1) * (size + 1) * size + pair_columns(data)


def pair_counts(data: Encoded, blocks: int) -> Any:
    """A sparse (sequences, cells) matrix: how often each sequence uses each cell of a cluster's table."""
    from scipy.sparse import coo_array

    size = len(data.vocabulary)
    cells = np.repeat(np.arange(len(data)), data.lengths), step_columns(data, blocks)
    shape = len(data), blocks * (size + 1) * size
    return coo_array((np.ones(len(data.tokens)), cells), shape=shape).tocsr()


def log_joint(pairs: Any, shares: Floats, steps: Floats) -> Floats:
    """(sequences, clusters): log p(k, x) = log shares[k] + Σ_cell pairs[x, cell] · log steps[k, cell]."""
    return pairs @ np.log(steps.reshape(len(shares), -1)).T + np.log(shares)


class ExpectedCounts(NamedTuple):
    log_likelihood: float
    sizes: Floats  # (clusters,): the number of sequences in each
    counts: Floats  # (clusters, cells)


def expected_counts(pairs: Any, weights: Floats, shares: Floats, steps: Floats) -> ExpectedCounts:
    """The E-step: share each sequence's counts among the clusters by p(k | x)."""
    joint = log_joint(pairs, shares, steps)
    totals = log_sum_exp(joint, axis=1)
    weighted = np.exp(joint - totals[:, None]) * weights[:, None]  # responsibilities · weights
    return ExpectedCounts(float(totals @ weights), weighted.sum(axis=0), (pairs.T @ weighted).T)


class Smoothing(NamedTuple):
    """The Dirichlet prior of the rows. The defaults serve until there are clusters to tune it on."""

    pseudocount: float = 0.25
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


class Solution(NamedTuple):
    log_likelihood: float
    shares: Floats  # (clusters,)
    steps: Floats  # (clusters, blocks, outcomes + 1, outcomes)
    counts: Floats  # expected, in the shape of `steps`
    smoothing: Smoothing


@dataclass(frozen=True)
class ClusterSearch:
    """`pseudocount` is that of each outcome, and is tuned if None. EM stops after `iterations` at most."""

    data: Encoded
    blocks: int
    pseudocount: float | None
    iterations: int

    def run(self, clusters: int, restarts: int, rng: np.random.Generator) -> list[Solution]:
        """The best quarter of the restarts, but at least two and at most five, with the best first."""
        pairs, kept = pair_counts(self.data, self.blocks), min(max(2, math.ceil(restarts / 4)), 5)
        smoothing = Smoothing() if self.pseudocount is None else Smoothing(self.pseudocount)
        best: list[Solution] = []
        for _ in range(restarts if clusters > 1 else 1):
            responsibilities = self._initial_responsibilities(pairs, clusters, smoothing, rng)
            weighted = responsibilities * self.data.weights[:, None]
            best.append(self._em(pairs, weighted.sum(axis=0), (pairs.T @ weighted).T, smoothing))
            best = _ranked(best)[:kept]
        # All share one smoothing, or their likelihoods could not be compared.
        smoothing, total = self._tuned(best[0].counts), self.data.weights.sum()
        return _ranked(self._em(pairs, total * each.shares, each.counts, smoothing) for each in best)

    def _initial_responsibilities(
        self, pairs: Any, clusters: int, smoothing: Smoothing, rng: np.random.Generator
    ) -> Floats:
        """(sequences, clusters). As in k-means++, each cluster has a seed unlike the earlier seeds."""
        size = len(self.data.vocabulary)
        counts = (pairs.T @ self.data.weights).reshape(1, self.blocks, size + 1, size)
        common = _normalised(counts + smoothing.prior(counts))
        gains, baseline = np.empty((len(self.data), clusters)), pairs @ np.log(common.ravel())
        chances = self.data.weights
        for cluster in range(clusters):
            own = pairs[[rng.choice(len(chances), p=_normalised(chances))]].toarray().reshape(common.shape)
            gains[:, cluster] = pairs @ np.log(_normalised(own + size * common).ravel()) - baseline
            explained = gains[:, : cluster + 1].max(axis=1)
            chances = self.data.weights * ((explained.max() - explained) ** 4 + 1e-9)
        return _normalised(np.exp(gains - gains.max(axis=1, keepdims=True)))

    def _em(self, pairs: Any, sizes: Floats, counts: Floats, smoothing: Smoothing) -> Solution:
        size, previous = len(self.data.vocabulary), -math.inf
        shape = len(sizes), self.blocks, size + 1, size
        for _ in range(self.iterations):
            counts = np.ascontiguousarray(counts).reshape(shape)
            shares, steps = _normalised(sizes + 1), _normalised(counts + smoothing.prior(counts))
            log_likelihood, sizes, counts = expected_counts(pairs, self.data.weights, shares, steps)
            if abs(log_likelihood - previous) < _TOLERANCE * self.data.token_count:
                break
            previous = log_likelihood
        return Solution(log_likelihood, shares, steps, counts.reshape(shape), smoothing)

    def _tuned(self, counts: Floats) -> Smoothing:
        """The smoothing, on a grid, that maximises the evidence of these counts."""
        pooled = counts.sum(axis=1, keepdims=True)
        pseudocount = self.pseudocount or max(
            _PSEUDOCOUNTS, key=lambda each: _evidence(pooled, Smoothing(each).prior(pooled))
        )
        if self.blocks == 1:  # nothing to shrink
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


def _ranked(solutions: Iterable[Solution]) -> list[Solution]:
    return sorted(solutions, key=lambda solution: -solution.log_likelihood)


def _normalised(weights: Floats) -> Floats:
    return weights / weights.sum(axis=-1, keepdims=True)
