"""Fit a Markov chain to sequences with gaps by exact EM: count each filling by its probability."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from seqprob.data.design import design_of
from seqprob.models.counts.counting import count_ngrams
from seqprob.models.counts.lattice import Lattice
from seqprob.models.counts.markov_distribution import MarkovDistribution
from seqprob.models.counts.positional import SHRINKAGES, Occurrences, PositionalDistribution, StepCounts
from seqprob.models.counts.smoothing import additive, interpolate
from seqprob.models.counts.transitions import kish_size
from seqprob.utils.arrays import Floats, weighted_total
from seqprob.utils.errors import warn

MOST_ITERATIONS = 300
TOLERANCE = 1e-8  # nats per token
LEAST_COUNT = 1e-100  # keeps a filling possible, since EM never revives a zero

Chain = MarkovDistribution | PositionalDistribution


def fit_by_em(lattice: Lattice, order: int, pseudocount: float, by_position: bool) -> Chain:
    data = lattice.data
    # The n-grams stay the same from one iteration to the next. Only their counts change.
    tree, _ = count_ngrams(lattice.ngrams, order + 1)
    fillings = Occurrences.of(tree, lattice.ngrams).take(lattice.lasts)._replace(steps=lattice.steps)
    observed = lattice.observed_totals(data.weights)

    def sample_sizes(totals: Callable[[Floats], Floats]) -> Floats:
        """Expected counts are not observations, so only the windows without a gap count for intervals."""
        sums = totals(observed)
        squares = sums if design_of(data).counted else totals(lattice.observed_totals(data.weights**2))
        return kish_size(sums, squares)

    sizes = sample_sizes(
        lambda each: np.bincount(fillings.contexts, each, tree.context_count).astype(np.float64)
    )

    def m_step(expected: Floats) -> Chain:
        counts = np.bincount(fillings.ngrams, expected, len(tree)).astype(np.float64)
        log_probs, backoffs = interpolate(tree, additive(tree, counts, pseudocount))
        pooled = MarkovDistribution(data.vocabulary, tree, log_probs, backoffs, counts, sizes)
        if not by_position:
            return pooled
        # Only observed windows choose the shrinkage: expected counts would favour the tables they came from.
        shrinkage = float(SHRINKAGES[0])
        if observed.any():
            seen = fillings._replace(weights=observed).take(np.flatnonzero(observed))
            shrinkage = StepCounts(seen, pooled).best_shrinkage(pseudocount)
        by_step = StepCounts(fillings._replace(weights=expected), pooled)
        return by_step.chain(shrinkage, sample_sizes(by_step.totals))

    # EM starts from the observed counts, and a small count for every filling of a gap.
    uniform = lattice.e_step(np.full(len(observed), -np.log(len(data.vocabulary)))).counts
    fitted, history = m_step(np.where(lattice.is_observed, observed, 1e-3 * uniform + LEAST_COUNT)), []
    for step in range(1, MOST_ITERATIONS + 1):
        scores, expected = lattice.e_step(fitted.ngram_scores(lattice))
        fitted = m_step(np.maximum(expected, LEAST_COUNT))
        history.append(
            {"step": step, "train_nats": -weighted_total(scores, data.token_weights) / data.token_count}
        )
        if step > 1 and abs(history[-1]["train_nats"] - history[-2]["train_nats"]) < TOLERANCE:
            break
    else:
        warn(f"EM did not converge in {MOST_ITERATIONS} iterations: with these gaps the chain is uncertain.")
    return fitted.annotated(history=history)
