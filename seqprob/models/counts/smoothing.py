"""Turns counts into probabilities. Each method only says how a context divides its mass."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from seqprob.models.counts.grouping import chunks, for_chunks
from seqprob.models.counts.tree import ROOT, NGramTree
from seqprob.utils.arrays import Floats

# For one length: the mass that each n-gram keeps, and the mass that each context reserves for its suffix.
Shares = Callable[[int], tuple[Floats, Floats | float]]

FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)  # KenLM's, for when the counts of counts give no usable estimate
_ALMOST = 1 - 1e-9  # so that ten weights of 0.1 reach a count of one despite rounding


def interpolate(tree: NGramTree, shares: Shares) -> tuple[Floats, Floats]:
    """Log-probabilities by n-gram and log back-off weights by context, where

        p(o | h) = (kept[h, o] + reserved[h] p(o | suffix of h)) / (kept[h, :].sum() + reserved[h]).

    The root's suffix is the uniform distribution. A context with no mass predicts as its suffix does.
    """
    probs, backoffs = np.empty(len(tree)), np.ones(tree.context_count)
    probs[ROOT] = 1 / tree.outcome_count

    def blend(totals: Floats, first: int, chunk: slice) -> None:
        parents = tree.parents[chunk].astype(np.intp)
        probs[chunk] /= totals.take(parents - first)
        probs[chunk] += backoffs.take(parents) * probs.take(tree.suffixes[chunk])

    for length in range(1, tree.depth + 1):
        ngrams, contexts = tree.level(length), tree.level(length - 1)
        probs[ngrams], reserved = shares(length)
        totals = context_sums(tree, length, probs[ngrams])
        totals += reserved
        np.divide(reserved, totals, out=backoffs[contexts], where=totals > 0)
        totals[totals == 0] = 1
        for_chunks(partial(blend, totals, contexts.start), ngrams.stop, ngrams.start)
    probs[[ROOT, tree.start]] = 0
    backoffs[ROOT] = 1  # the unigrams are complete, so the root never backs off
    for values, most in ((probs, 1), (backoffs, np.inf)):
        for_chunks(partial(_to_logs, values, most), len(values))
    return probs, backoffs


def _to_logs(values: Floats, most: float, chunk: slice) -> None:
    with np.errstate(divide="ignore"):
        np.log(np.minimum(values[chunk], most), out=values[chunk])


def context_sums(tree: NGramTree, length: int, values: Floats) -> Floats:
    """Sum a value of each n-gram of one length within each context."""
    contexts, parents = tree.level(length - 1), tree.parents[tree.level(length)]
    sums = np.zeros(contexts.stop - contexts.start)
    for chunk in chunks(len(values)):
        np.add.at(sums, parents[chunk] - np.intp(contexts.start), values[chunk])
    return sums


def presence(counts: Floats) -> Floats:
    """How much each n-gram adds to a number of distinct n-grams: 1, or its count if that is less."""
    return np.minimum(counts, 1)


def additive(tree: NGramTree, counts: Floats, pseudocount: float) -> Shares:
    """Add-α smoothing. Only full contexts keep counts, so the pseudocounts back off to the uniform."""

    def shares(length: int) -> tuple[Floats, float]:
        level = tree.level(length)
        return counts[level] * tree.maximal[level], pseudocount * tree.outcome_count

    return shares


def witten_bell(tree: NGramTree, counts: Floats) -> Shares:
    """A context reserves one count for each distinct outcome that has followed it."""

    def shares(length: int) -> tuple[Floats, Floats]:
        kept = counts[tree.level(length)]
        return kept, context_sums(tree, length, presence(kept))

    return shares


def kneser_ney(tree: NGramTree, adjusted: Floats, discounts: Floats) -> Shares:
    """A context reserves what is discounted from its n-grams. `discounts` has three for each length."""

    def shares(length: int) -> tuple[Floats, Floats]:
        counts = adjusted[tree.level(length)]
        taken, kept = np.empty(len(counts)), np.empty(len(counts))

        def discount(chunk: slice) -> None:
            own = counts[chunk]
            taken[chunk] = discounts[length - 1].take(discount_classes(own)) * presence(own)
            np.maximum(own - taken[chunk], 0, out=kept[chunk])

        for_chunks(discount, len(counts))
        return kept, context_sums(tree, length, taken)

    return shares


def adjust_counts(tree: NGramTree, counts: Floats) -> Floats:
    """Kneser-Ney's counts, in place: unless it is maximal, an n-gram counts its distinct predecessors."""
    for length in range(1, tree.depth):  # shortest first, while the longer counts are still the raw ones
        level, longer = tree.level(length), tree.level(length + 1)
        counts[level] *= tree.maximal[level]
        for chunk in chunks(longer.stop, longer.start):
            np.add.at(counts, tree.suffixes[chunk].astype(np.intp), presence(counts[chunk]))
    return counts


def discount_classes(counts: Floats) -> NDArray[np.uint8]:
    """Which discount applies: 0 for counts below two, 1 for those below three, and 2 for the rest."""
    return np.add(counts >= _ALMOST * 2, counts >= _ALMOST * 3, dtype=np.uint8)


def estimate_discounts(tree: NGramTree, adjusted: Floats) -> Floats:
    """(depth, 3): Chen and Goodman's discounts for the counts k = 1, 2 and 3 or more.

    With n[k] n-grams of count k, D[k] = k - (k + 1) Y n[k + 1] / n[k], where Y = n[1] / (n[1] + 2 n[2]).
    """
    discounts = np.tile(FALLBACK_DISCOUNTS, (tree.depth, 1))
    classes = np.arange(1, 4)
    for length in range(1, tree.depth + 1):
        counts = adjusted[tree.level(length)]
        types = -np.diff([np.count_nonzero(counts >= _ALMOST * count) for count in range(1, 6)])
        if types[:3].all():
            estimate = classes - (classes + 1) * types[0] / (types[0] + 2 * types[1]) * types[1:] / types[:3]
            if np.all(estimate > 0):
                discounts[length - 1] = estimate
    return discounts
