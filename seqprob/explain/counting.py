"""What counts add to a model: a unit's own earlier transitions, or other units' after the same context."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy import sparse

from seqprob.explain.folds import Folding
from seqprob.models.shrinkage import best_concentration
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.compiled import kernel

PRECISION = 0.7  # of a concentration's logarithm; the gain changes little within that


def tilts(probabilities: Floats, observed: Floats, expected: Floats, concentration: float) -> Floats:
    """The factor on each probability. All are (tokens, outcomes).

    Under a first-order chain, the product is `shrinkage.shrunk`. Dividing by the counts that the model
    expected keeps what it already explains from being counted twice.
    """
    prior = concentration * probabilities
    return (observed + prior) / (expected + prior)


def _concentration(folding: Folding, probabilities: Floats, observed: Floats, expected: Floats) -> float:
    tokens, weights = folding.data.tokens.astype(np.int64), folding.tally.weights
    return best_concentration(partial(_score, tokens, weights, probabilities, observed, expected), PRECISION)


@kernel
def _score(
    tokens: Ints,
    weights: Floats,
    probabilities: Floats,
    observed: Floats,
    expected: Floats,
    concentration: float,
) -> float:
    """The log-likelihood under `tilts`."""
    score, tilted = 0.0, np.empty(probabilities.shape[1])
    for t in range(len(tokens)):
        for k in range(len(tilted)):
            prior = concentration * probabilities[t, k]
            tilted[k] = probabilities[t, k] * (observed[t, k] + prior) / (expected[t, k] + prior)
        score += weights[t] * np.log(tilted[tokens[t]] / tilted.sum())
    return score


def individual(folding: Folding, held_out: Floats, *, beyond_repeats: bool) -> Floats:
    """What to add to the logits, for what followed the same symbol earlier in the sequence or its group.

    A lasting difference shows whatever came before that symbol, and a repeat only after the same pattern. So
    `beyond_repeats` leaves out the sequence's steps that followed the same two symbols.
    """
    data, probabilities = folding.data, np.exp(held_out)
    rows, previous = np.arange(len(data)).repeat(data.lengths), folding.previous
    both = np.hstack([np.eye(len(data.vocabulary))[data.tokens], probabilities])
    earlier = _before(rows * folding.size + previous, both * folding.scored[:, None])
    if beyond_repeats:
        pairs = previous * folding.size + np.where(data.positions > 0, np.roll(previous, 1), 0)
        earlier -= _before(rows * folding.size**2 + pairs, both * folding.scored[:, None])
    if folding.has_groups:
        both *= folding.counts[:, None]
        earlier += _before(folding.observations.clusters[rows] * folding.size + previous, both)
        earlier -= _before(rows * folding.size + previous, both)
    observed, expected = (np.maximum(half, 0) for half in np.hsplit(earlier, 2))
    concentration = _concentration(folding, probabilities, observed, expected)
    return np.log(tilts(probabilities, observed, expected, concentration))


def _before(keys: Ints, values: Floats) -> Floats:
    """For each token, the sum of the values of the earlier ones with its key."""
    order = np.argsort(keys, kind="stable")
    sums, result = values[order].cumsum(axis=0) - values[order], np.empty_like(values)
    result[order] = sums - sums[np.searchsorted(keys[order], keys[order])]
    return result


class Deepening:
    """A model's fits to the folds, which the counts after ever longer contexts correct.

    No context holds the start, so the position cannot pass for memory.
    """

    def __init__(self, folding: Folding, fits: Sequence[Floats]) -> None:
        self.folding, self.fits = folding, list(fits)  # probabilities, (tokens, outcomes)

    def trials(self, deepest: int) -> Iterator[Floats]:
        """The held-out log-probabilities with 2, 3, ... symbols of context, on top of those kept."""
        folding, data = self.folding, self.folding.data
        contexts, outcomes = folding.previous, np.eye(len(data.vocabulary))[data.tokens]
        for depth in range(2, deepest + 1):
            longer = (contexts * folding.size + np.roll(data.tokens, depth) + 1) * (data.positions >= depth)
            contexts = np.unique(longer, return_inverse=True)[1]
            weights, tokens = folding.tally.weights * (longer > 0), np.arange(len(contexts))
            self.contexts, self.counts = contexts, []
            held = np.empty((3, *outcomes.shape))
            for fold, fit in enumerate(self.fits):
                is_held = folding.folds == fold
                summing = sparse.csr_array((weights * ~is_held, (contexts, tokens)))
                self.counts.append(np.array([summing @ outcomes, summing @ fit]))
                held[:, is_held] = fit[is_held], *self.counts[-1][:, contexts[is_held]]
            self.concentration = _concentration(folding, *held)
            yield np.log(self._tilted(*held))

    def keep(self) -> None:
        """Build on the last trial."""
        pairs = zip(self.fits, self.counts, strict=True)
        self.fits = [self._tilted(fit, *counts[:, self.contexts]) for fit, counts in pairs]

    def _tilted(self, probabilities: Floats, observed: Floats, expected: Floats) -> Floats:
        tilted = probabilities * tilts(probabilities, observed, expected, self.concentration)
        return np.maximum(tilted / tilted.sum(axis=1, keepdims=True), 1e-15)
