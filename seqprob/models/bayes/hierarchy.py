"""The hierarchical Dirichlet over n-grams, with its probabilities integrated out.

A context's probabilities are Dirichlet, with a concentration for its length and with the probabilities of
its shorter context as their mean. Part of each n-gram's count is then owed to that mean, and counts as data
for the shorter context. These passed counts, and the means, are held at their expected values, which leaves
only the concentrations to infer. At order 0 nothing is passed and all is exact.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import betaln, digamma, gammaln

from seqprob.base.arrays import Floats, Ints
from seqprob.models.bayes.markov_posterior import context_totals
from seqprob.models.counts.smoothing import interpolate
from seqprob.models.counts.tree import NGramTree

LOG_CENTRE, LOG_SPREAD = 1.5, 2.0  # of each concentration's log-normal prior
MOST_SWEEPS, SETTLED = 50, 0.005


@dataclass(frozen=True, eq=False)
class Hierarchy:
    tree: NGramTree
    counts: Floats  # for each n-gram: those seen with the full history, and those passed from longer n-grams
    means: Floats  # for each n-gram: its probability in the shorter context
    double_counted: float = 0.0  # the log-probability of the passed counts, which two lengths both score

    @classmethod
    def settled(cls, tree: NGramTree, seen: Floats, concentration: float | None) -> tuple[Self, Floats]:
        """Pass counts and means back and forth until they settle. Also gives the concentrations used."""
        concentrations = np.full(tree.depth, concentration or np.exp(LOG_CENTRE))
        hierarchy = cls(tree, seen, np.full(len(tree), 1 / tree.outcome_count))
        for _ in range(MOST_SWEEPS):
            before, hierarchy = hierarchy, hierarchy._swept(seen * tree.maximal, concentrations)
            if concentration is None:
                concentrations = hierarchy._likeliest(concentrations)
            moved = np.abs(np.log(hierarchy.means / before.means))
            if moved.mean() < SETTLED:
                break
        return hierarchy, concentrations

    def evidence(self, concentrations: Floats) -> tuple[float, Floats]:
        """The log-probability of the data, and its gradient in the concentrations' logarithms."""
        value, gradient = -self.double_counted, np.zeros(len(concentrations))
        for sign, lengths, shares, counts in self._terms:
            prior = concentrations[lengths] * shares
            # Γ(prior + counts) / Γ(prior), in a form that does not cancel when the prior is vast.
            value += sign * np.sum(gammaln(counts) - betaln(prior, counts))
            gradient += sign * np.bincount(lengths, _owed(prior, counts), minlength=len(gradient))
        return float(value), gradient

    @cached_property
    def _terms(self) -> list[tuple[int, Ints, Floats | float, Floats]]:
        """The Dirichlet-multinomial's numerator, over n-grams, and its denominator, over contexts."""
        lengths = self.tree_lengths
        totals = np.bincount(self.tree.parents, self.counts).astype(np.float64)
        ngrams, contexts = np.flatnonzero(self.counts), np.flatnonzero(totals)
        return [
            (1, lengths[ngrams] - 1, self.means[ngrams], self.counts[ngrams]),
            (-1, lengths[contexts], 1.0, totals[contexts]),
        ]

    @property
    def tree_lengths(self) -> Ints:
        """The length of each node's n-gram."""
        levels = map(self.tree.level, range(self.tree.depth + 1))
        return np.concatenate([np.full(level.stop - level.start, k) for k, level in enumerate(levels)])

    def _swept(self, seen: Floats, concentrations: Floats) -> Self:
        tree, counts, double_counted = self.tree, seen.copy(), 0.0
        for length in range(tree.depth, 1, -1):
            level = tree.level(length)
            passed = _owed(concentrations[length - 1] * self.means[level], counts[level])
            np.add.at(counts, tree.suffixes[level], passed)
            double_counted += float(passed @ np.log(self.means[level]))
        log_probs, _ = interpolate(
            tree, lambda length: (counts[tree.level(length)], concentrations[length - 1])
        )
        means = np.exp(log_probs[tree.suffixes])
        means[: tree.level(1).stop] = 1 / tree.outcome_count
        return type(self)(tree, counts, means, double_counted)

    def _likeliest(self, concentrations: Floats) -> Floats:
        def cost(logs: Floats) -> tuple[float, Floats]:
            value, gradient = self.evidence(np.exp(logs))
            deviations = (logs - LOG_CENTRE) / LOG_SPREAD
            return float(deviations @ deviations) / 2 - value, deviations / LOG_SPREAD - gradient

        bounds = [(-14, 21)] * len(concentrations)
        return np.exp(minimize(cost, np.log(concentrations), jac=True, bounds=bounds, tol=1e-7).x)

    def draw(self, concentrations: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The mass that each n-gram keeps, and that each context leaves to its prior: a column per draw."""
        tree = self.tree
        kept = rng.standard_gamma(self.counts[:, None], (len(tree), len(concentrations)))
        reserved = rng.standard_gamma(concentrations.T[self.tree_lengths[: tree.context_count]])
        reserved += np.finfo(float).tiny  # both kinds of draw can underflow
        totals = reserved + context_totals(tree, kept)
        return kept / totals[tree.parents], reserved / totals


def _owed(prior: Floats, counts: Floats) -> Floats:
    """How many of the counts the prior is expected to have supplied: a Chinese restaurant's tables."""
    return np.maximum(prior * (digamma(prior + counts) - digamma(prior)), 0)
