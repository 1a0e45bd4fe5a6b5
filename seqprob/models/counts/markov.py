"""Markov chains of any order."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.inference.gaps import seen_symbols
from seqprob.model import Model, variants
from seqprob.models.counts.counting import count_ngrams
from seqprob.models.counts.gap_em import fit_by_em
from seqprob.models.counts.lattice import Lattice, is_small
from seqprob.models.counts.markov_distribution import MarkovDistribution
from seqprob.models.counts.positional import PositionalDistribution, fit_positions
from seqprob.models.counts.smoothing import additive, interpolate
from seqprob.models.counts.transitions import effective_totals
from seqprob.utils.arrays import Floats
from seqprob.utils.validation import check_flag, check_int, check_number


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
            return fit_by_em(lattice, int(self.order), float(self.pseudocount), self.by_position)
        tree, counts = count_ngrams(train, int(self.order) + 1)
        counts *= tree.maximal
        pseudocount = float(self.pseudocount)
        log_probs, backoffs = interpolate(tree, additive(tree, counts, pseudocount))

        def context_totals(weights: Floats) -> Floats:
            _, recounted = count_ngrams(train.replaced(weights=weights), tree.depth)
            return np.bincount(tree.parents, recounted * tree.maximal, tree.context_count).astype(np.float64)

        totals = effective_totals(train, context_totals)
        pooled = MarkovDistribution(train.vocabulary, tree, log_probs, backoffs, counts, totals)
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
