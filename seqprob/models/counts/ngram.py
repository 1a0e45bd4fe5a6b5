"""Smoothed n-gram models."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.model import Model, variants
from seqprob.models.counts import smoothing
from seqprob.models.counts.backoff import BackoffDistribution
from seqprob.models.counts.counting import count_ngrams
from seqprob.models.counts.markov import Markov
from seqprob.models.counts.tree import NGramTree
from seqprob.utils.arrays import Floats
from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import check_choice, check_int, check_number


@dataclass(frozen=True)
class NGram(Model):
    """A smoothed n-gram model: the next outcome depends on the last `n - 1` symbols.

    Each history's estimate is interpolated with those of ever shorter ones, so no outcome is impossible.

    Args:
        n: The length of the longest n-grams, which counts the predicted outcome.
        smoothing: `"kneser-ney"` or `"witten-bell"`.
        discount: What Kneser-Ney subtracts from each count. None gives modified Kneser-Ney, with three
            discounts for each length, estimated as KenLM does. A number above 0 and at most 1 is used for
            every count. `"tuned"` chooses the three for each length by the validation likelihood, or given
            no validation data, on a tenth of the training data.

    Examples:
        >>> import seqprob as sp
        >>> round(sp.NGram(n=2, discount=0.5).fit(["ab", "ab", "cb"]).log_prob("ab"), 4)
        -0.8952
    """

    n: int = 3
    smoothing: Literal["kneser-ney", "witten-bell"] = "kneser-ney"
    discount: float | Literal["tuned"] | None = None

    remedies: ClassVar[Mapping[str, str]] = {
        "too simple": "raise n",
        "overfit": "lower n",
        "undersmoothed": "set discount='tuned'",
    }

    def __post_init__(self) -> None:
        check_int("n", self.n)
        check_choice("smoothing", self.smoothing, ("kneser-ney", "witten-bell"))
        if not isinstance(self.discount, str):
            check_number("discount", self.discount, above=0, at_most=1, optional=True)
        elif self.discount != "tuned":
            raise SeqprobError(f"discount must be a number, 'tuned' or None, not {self.discount!r}.")
        if self.smoothing == "witten-bell" and self.discount is not None:
            raise SeqprobError("Witten-Bell smoothing has no discount; leave it out, or use 'kneser-ney'.")

    def expected_seconds(self, train: Encoded) -> float:
        return 2e-7 * len(train.tokens) * min(self.n, 20)

    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> BackoffDistribution:
        tree, counts = count_ngrams(train, int(self.n))
        if self.smoothing == "witten-bell":
            shares = smoothing.witten_bell(tree, counts)
        else:
            counts = smoothing.adjust_counts(tree, counts)
            shares = smoothing.kneser_ney(tree, counts, self._discounts(tree, counts, train, valid, seed))
        return BackoffDistribution(train.vocabulary, tree, *smoothing.interpolate(tree, shares))

    def unregularised(self) -> Markov:
        return Markov(order=self.n - 1, pseudocount=0)

    def remedied(self, train: Encoded) -> dict[str, Model]:
        changes = {
            "too simple": {"n": self.n + 1},
            "overfit": {"n": self.n - 1},
            "undersmoothed": {"discount": "tuned"},
        }
        return variants(self, changes)

    def _discounts(
        self, tree: NGramTree, adjusted: Floats, train: Encoded, valid: Encoded | None, seed: int
    ) -> Floats:
        if self.discount not in (None, "tuned"):
            return np.full((tree.depth, 3), self.discount, dtype=np.float64)
        estimated = smoothing.estimate_discounts(tree, adjusted)
        if self.discount is None:
            return estimated

        from seqprob.models.counts.tuning import tune_discounts

        if valid is None:
            rest, valid = train.hold_out(seed)
            if rest is valid:
                return estimated  # too little data to hold any out
            tree, counts = count_ngrams(rest, int(self.n))
            adjusted = smoothing.adjust_counts(tree, counts)
        return tune_discounts(tree, adjusted, valid, estimated)
