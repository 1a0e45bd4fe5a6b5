"""Fit a Markov chain to sequences with gaps by exact EM: count each filling by its probability."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from seqprob.base.arrays import Floats, weighted_total
from seqprob.base.errors import warn
from seqprob.data.design import design_of
from seqprob.models.counts.counting import count_ngrams
from seqprob.models.counts.lattice import Lattice
from seqprob.models.counts.markov_distribution import MarkovDistribution
from seqprob.models.counts.positional import SHRINKAGES, PositionalDistribution, Steps, Tally
from seqprob.models.counts.smoothing import additive, interpolate

MOST_ITERATIONS = 300
TOLERANCE = 1e-8  # nats per token
LEAST_COUNT = 1e-100  # keeps a filling possible, since EM never revives a zero

Chain = MarkovDistribution | PositionalDistribution


def fit_by_em(lattice: Lattice, order: int, pseudocount: float, by_position: bool) -> Chain:
    data = lattice.data
    # The n-grams stay the same from one iteration to the next. Only their counts change.
    tree, _ = count_ngrams(lattice.ngrams, order + 1)
    tally = Tally.of(tree, lattice.ngrams).take(lattice.lasts)._replace(steps=lattice.steps)
    observed = lattice.observed_totals(data.weights)

    def sample_sizes(totals: Callable[[Floats], Floats]) -> Floats:
        """An expected count is no observation, so intervals rest on the windows without a gap alone."""
        sums = totals(observed)
        squares = sums if design_of(data).counted else totals(lattice.observed_totals(data.weights**2))
        return np.divide(sums**2, squares, out=np.zeros(len(sums)), where=squares > 0)

    sizes = sample_sizes(
        lambda each: np.bincount(tally.contexts, each, tree.context_count).astype(np.float64)
    )

    def m_step(expected: Floats) -> Chain:
        counts = np.bincount(tally.ngrams, expected, len(tree)).astype(np.float64)
        log_probs, backoffs = interpolate(tree, additive(tree, counts, pseudocount))
        pooled = MarkovDistribution(data.vocabulary, tree, log_probs, backoffs, counts, sizes)
        if not by_position:
            return pooled
        shrinkage = float(SHRINKAGES[0])
        if len(places := np.flatnonzero(observed)):  # fillings would only confirm the tables that drew them
            shrinkage = Steps(tally._replace(weights=observed).take(places), pooled).best_shrinkage(
                pseudocount
            )
        steps = Steps(tally._replace(weights=expected), pooled)
        return steps.chain(shrinkage, sample_sizes(steps.totals))

    # At first, every filling counts a little beside what was observed.
    _, uniform = lattice.sum_over(np.full(len(observed), -np.log(len(data.vocabulary))), count=True)
    fitted, history = m_step(np.where(lattice.is_observed, observed, 1e-3 * uniform + LEAST_COUNT)), []
    for step in range(1, MOST_ITERATIONS + 1):
        scores, expected = lattice.sum_over(fitted.ngram_scores(lattice), count=True)
        fitted = m_step(np.maximum(expected, LEAST_COUNT))
        history.append(
            {"step": step, "train_nats": -weighted_total(scores, data.token_weights) / data.token_count}
        )
        if step > 1 and abs(history[-1]["train_nats"] - history[-2]["train_nats"]) < TOLERANCE:
            break
    else:
        warn(f"EM had not settled after {MOST_ITERATIONS} iterations: the gaps leave the chain in doubt.")
    return fitted.annotated(history=history)
