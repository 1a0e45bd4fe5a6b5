"""Chooses Kneser-Ney's discounts by the likelihood of held-out data."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from seqprob.data.encoded import Encoded
from seqprob.models.counts.smoothing import context_sums, discount_classes, presence
from seqprob.models.counts.tree import ABSENT, NGramTree
from seqprob.utils.arrays import Floats, Ints

_SMALLEST_DISCOUNT = 0.01  # every outcome keeps some probability, whatever the held-out data lacks


class _Level(NamedTuple):
    """For tokens in a seen context: p = share - taken @ discounts + (freed @ discounts) * lower p."""

    tokens: Ints  # (seen,): indices into the held-out tokens
    share: Floats  # (seen,): the n-gram's count over its context's total
    taken: Floats  # (seen, 3): what a unit of each discount takes from that share
    freed: Floats  # (seen, 3): and from all the n-grams of the context


def tune_discounts(tree: NGramTree, adjusted: Floats, held_out: Encoded, initial: Floats) -> Floats:
    """(lengths, 3) discounts, starting from `initial`. Those that the held-out data never uses are kept."""
    levels = [
        _held_out_level(tree, adjusted, length, contexts, ngrams)
        for length, (contexts, ngrams) in enumerate(tree.matches(held_out), 1)
    ]
    weights = held_out.token_weights / held_out.token_count

    def loss(flat: Floats) -> tuple[float, Floats]:
        discounts = flat.reshape(-1, 3)
        probs, lower = np.full(len(weights), 1 / tree.outcome_count), []
        for level, own in zip(levels, discounts, strict=False):
            lower.append(probs[level.tokens])
            probs[level.tokens] = (
                np.maximum(level.share - level.taken @ own, 0) + level.freed @ own * lower[-1]
            )
        slopes, gradient = -weights / probs, np.zeros_like(discounts)
        for index, level in reversed(list(enumerate(levels))):
            slope = slopes[level.tokens]
            gradient[index] = (slope * lower[index]) @ level.freed - slope @ level.taken
            slopes[level.tokens] = slope * (level.freed @ discounts[index])
        return -weights @ np.log(probs), gradient.ravel()

    bounds = [(_SMALLEST_DISCOUNT, count) for count in (1, 2, 3)] * len(initial)
    return minimize(loss, initial.ravel(), jac=True, method="L-BFGS-B", bounds=bounds).x.reshape(-1, 3)


def _held_out_level(tree: NGramTree, adjusted: Floats, length: int, contexts: Ints, ngrams: Ints) -> _Level:
    counts = adjusted[tree.level(length)]
    totals = context_sums(tree, length, counts)
    ranks = contexts - tree.level(length - 1).start
    tokens = np.flatnonzero(contexts != ABSENT)
    tokens = tokens[totals[ranks[tokens]] > 0]
    ranks, ngrams = ranks[tokens], ngrams[tokens]
    own = np.where(ngrams == ABSENT, 0, adjusted[ngrams])
    freed = np.column_stack([context_sums(tree, length, column)[ranks] for column in _by_class(counts).T])
    total = totals[ranks]
    return _Level(tokens, own / total, _by_class(own) / total[:, None], freed / total[:, None])


def _by_class(counts: Floats) -> Floats:
    """How much of each of the three discounts a count pays."""
    return presence(counts)[:, None] * (discount_classes(counts)[:, None] == np.arange(3))
