"""The hierarchical Dirichlet over n-grams, with its probabilities integrated out.

A context's probabilities are Dirichlet. Their mean is the probabilities of the next shorter context, and
each length of context has one concentration. In the Chinese restaurant representation, an n-gram passes its
number of tables to the shorter context as data. These table counts, and the means, are fixed at their
expected values, which leaves only the concentrations to infer. At order 0 no count is passed, and the
result is exact.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import betaln, digamma, gammaln

from seqprob.models.bayes.markov_posterior import context_totals
from seqprob.models.counts.smoothing import interpolate
from seqprob.models.counts.tree import NGramTree
from seqprob.utils.arrays import Floats, Ints

LOG_CENTRE, LOG_SPREAD = 1.5, 2.0  # of each concentration's log-normal prior
MAX_SWEEPS = 50
TOLERANCE = 0.005  # on a sweep's mean absolute change in the logarithms of the means


class GammaRatios(NamedTuple):
    """sign · Σ log Γ(α + counts) / Γ(α), where α = concentrations[lengths] · means."""

    sign: int
    lengths: Ints
    means: Floats | float
    counts: Floats


@dataclass(frozen=True, eq=False)
class Hierarchy:
    tree: NGramTree
    counts: Floats  # (n-grams,): those seen with the full history, plus the tables of longer n-grams
    means: Floats  # (n-grams,): each one's probability in the shorter context
    double_counted: float = 0.0  # the log-probability of the passed counts, which two lengths both score

    @classmethod
    def fit(cls, tree: NGramTree, seen: Floats, concentration: float | None) -> tuple[Self, Floats]:
        """Iterate the table counts and means to a fixed point. Also returns the (depth,) concentrations."""
        concentrations = np.full(tree.depth, concentration or np.exp(LOG_CENTRE))
        hierarchy = cls(tree, seen, np.full(len(tree), 1 / tree.outcome_count))
        for _ in range(MAX_SWEEPS):
            before, hierarchy = hierarchy, hierarchy._sweep(seen * tree.maximal, concentrations)
            if concentration is None:
                concentrations = hierarchy._posterior_mode(concentrations)
            moved = np.abs(np.log(hierarchy.means / before.means))
            if moved.mean() < TOLERANCE:
                break
        return hierarchy, concentrations

    def evidence(self, concentrations: Floats) -> tuple[float, Floats]:
        """The log marginal likelihood, and its gradient with respect to the log-concentrations."""
        value, gradient = -self.double_counted, np.zeros(len(concentrations))
        for sign, lengths, means, counts in self._gamma_ratios:
            prior = concentrations[lengths] * means
            # Γ(prior + counts) / Γ(prior), in a form that does not cancel when the prior is vast.
            value += sign * np.sum(gammaln(counts) - betaln(prior, counts))
            gradient += sign * np.bincount(lengths, _expected_tables(prior, counts), minlength=len(gradient))
        return float(value), gradient

    @cached_property
    def _gamma_ratios(self) -> list[GammaRatios]:
        """The Dirichlet-multinomial's numerator, over n-grams, and its denominator, over contexts."""
        lengths = self.node_lengths
        totals = np.bincount(self.tree.parents, self.counts).astype(np.float64)
        ngrams, contexts = np.flatnonzero(self.counts), np.flatnonzero(totals)
        return [
            GammaRatios(1, lengths[ngrams] - 1, self.means[ngrams], self.counts[ngrams]),
            GammaRatios(-1, lengths[contexts], 1.0, totals[contexts]),
        ]

    @property
    def node_lengths(self) -> Ints:
        """The length of each node's n-gram."""
        levels = map(self.tree.level, range(self.tree.depth + 1))
        return np.concatenate([np.full(level.stop - level.start, k) for k, level in enumerate(levels)])

    def _sweep(self, seen: Floats, concentrations: Floats) -> Self:
        """Pass table counts from the longest n-grams down, and then recompute the means."""
        tree, counts, double_counted = self.tree, seen.copy(), 0.0
        for length in range(tree.depth, 1, -1):
            level = tree.level(length)
            passed = _expected_tables(concentrations[length - 1] * self.means[level], counts[level])
            np.add.at(counts, tree.suffixes[level], passed)
            double_counted += float(passed @ np.log(self.means[level]))
        log_probs, _ = interpolate(
            tree, lambda length: (counts[tree.level(length)], concentrations[length - 1])
        )
        means = np.exp(log_probs[tree.suffixes])
        means[: tree.level(1).stop] = 1 / tree.outcome_count
        return type(self)(tree, counts, means, double_counted)

    def _posterior_mode(self, concentrations: Floats) -> Floats:
        def negative_log_posterior(logs: Floats) -> tuple[float, Floats]:
            value, gradient = self.evidence(np.exp(logs))
            deviations = (logs - LOG_CENTRE) / LOG_SPREAD
            return float(deviations @ deviations) / 2 - value, deviations / LOG_SPREAD - gradient

        bounds = [(-14, 21)] * len(concentrations)
        return np.exp(
            minimize(negative_log_posterior, np.log(concentrations), jac=True, bounds=bounds, tol=1e-7).x
        )

    def draw(self, concentrations: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Draw `kept` and `backoffs` of `MarkovPosterior`, given (draws, depth) concentrations."""
        tree = self.tree
        kept = rng.standard_gamma(self.counts[:, None], (len(tree), len(concentrations)))
        reserved = rng.standard_gamma(concentrations.T[self.node_lengths[: tree.context_count]])
        reserved += np.finfo(float).tiny  # both kinds of draw can underflow
        totals = reserved + context_totals(tree, kept)
        return kept / totals[tree.parents], reserved / totals


def _expected_tables(prior: Floats, counts: Floats) -> Floats:
    """The expected number of tables for n customers of a Chinese restaurant: α · (ψ(α + n) − ψ(α))."""
    return np.maximum(prior * (digamma(prior + counts) - digamma(prior)), 0)
