"""Markov chains of any order, fitted by counting or, where the data has gaps, by EM."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from seqprob.data.design import design_of
from seqprob.data.encoded import Encoded
from seqprob.inference.draws import LazyErrors
from seqprob.inference.gaps import seen_symbols
from seqprob.model import Model, variants
from seqprob.models.counts.counting import count_ngrams
from seqprob.models.counts.lattice import Lattice, is_small
from seqprob.models.counts.markov_distribution import MarkovDistribution
from seqprob.models.counts.positional import (
    SHRINKAGES,
    Occurrences,
    PositionalDistribution,
    StepCounts,
    fit_positions,
)
from seqprob.models.counts.smoothing import additive, interpolate
from seqprob.models.counts.transitions import effective_totals, kish_size
from seqprob.utils.arrays import Floats, weighted_total
from seqprob.utils.errors import warn
from seqprob.utils.validation import check_flag, check_int, check_number

MOST_ITERATIONS = 300
TOLERANCE = 1e-8  # nats per token
LEAST_COUNT = 1e-100  # keeps a filling possible, since EM never revives a zero

Chain = MarkovDistribution | PositionalDistribution


@dataclass(frozen=True)
class Markov(Model):
    """A Markov chain: the next outcome depends on the last `order` symbols.

    After a context that training never saw, all outcomes are equally likely. The fitted chain has a
    `transition_matrix`, a `transition_table` of counts and intervals, an `aic` and a `bic`.

    Args:
        order: How many symbols the chain remembers. With 0 the outcomes are independent.
        pseudocount: Added to the count of every outcome in every context. 0 gives maximum likelihood.
        by_position: Give each position its own table, shrunk towards the chain that pools all positions.
            This suits panels, in which a position is an age or a date.

    Examples:
        >>> import seqprob as sp
        >>> sp.Markov(order=1, pseudocount=0).fit(["aa", "bb"]).predict_next("a")["a"].item()
        0.5
    """

    order: int = 1
    pseudocount: float = 0.1
    by_position: bool = False

    remedies: ClassVar[Mapping[str, str]] = {
        "too simple": "raise order",
        "overfit": "lower order",
        "undersmoothed": "raise pseudocount",
        "oversmoothed": "lower pseudocount",
    }

    def __post_init__(self) -> None:
        check_int("order", self.order, 0)
        check_number("pseudocount", self.pseudocount, at_least=0, at_most=1e100)
        check_flag("by_position", self.by_position)

    def expected_seconds(self, train: Encoded) -> float:
        return 1.5e-7 * len(train.tokens) * (self.order + 1)

    def estimate(
        self, train: Encoded, valid: Encoded | None, seed: int
    ) -> MarkovDistribution | PositionalDistribution:
        if train.has_gaps:
            lattice = Lattice(train, int(self.order), seen_symbols(train), by_position=self.by_position)
            return _fit_by_em(lattice, int(self.order), float(self.pseudocount), self.by_position)
        tree, counts = count_ngrams(train, int(self.order) + 1)
        counts *= tree.maximal
        pseudocount = float(self.pseudocount)
        log_probs, backoffs = interpolate(tree, additive(tree, counts, pseudocount))

        def context_totals(weights: Floats) -> Floats:
            _, recounted = count_ngrams(train.replaced(weights=weights), tree.depth)
            return np.bincount(tree.parents, recounted * tree.maximal, tree.context_count).astype(np.float64)

        totals = effective_totals(train, context_totals)
        pooled = MarkovDistribution(
            train.vocabulary, tree, log_probs, backoffs, counts, totals, pseudocount, LazyErrors(train)
        )
        return fit_positions(train, pooled, pseudocount) if self.by_position else pooled

    def takes_gaps(self, train: Encoded) -> bool:
        return not train.has_gaps or is_small(train, int(self.order), seen_symbols(train), self.by_position)

    def unregularised(self) -> Markov:
        return replace(self, pseudocount=0)

    def remedied(self, train: Encoded) -> dict[str, Model]:
        changes = {
            "too simple": {"order": self.order + 1},
            "overfit": {"order": self.order - 1},
            "undersmoothed": {"pseudocount": max(5 * self.pseudocount, 0.1)},
            "oversmoothed": {"pseudocount": self.pseudocount / 10},
        }
        return variants(self, changes)


def _fit_by_em(lattice: Lattice, order: int, pseudocount: float, by_position: bool) -> Chain:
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
        pooled = MarkovDistribution(
            data.vocabulary, tree, log_probs, backoffs, counts, sizes, pseudocount, LazyErrors(data)
        )
        if not by_position:
            return pooled
        # Only observed windows choose the shrinkage: expected counts would favour the tables they came from.
        shrinkage = float(SHRINKAGES[0])
        if observed.any():
            seen = fillings._replace(weights=observed).take(np.flatnonzero(observed))
            shrinkage = StepCounts(seen, pooled).best_shrinkage(pseudocount)
        by_step = StepCounts(fillings._replace(weights=expected), pooled)
        return by_step.chain(shrinkage, sample_sizes(by_step.totals), data)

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
