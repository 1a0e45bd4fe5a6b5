"""The training data's own distribution."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution
from seqprob.model import Model
from seqprob.models.counts.ngram import NGram
from seqprob.models.counts.table import CountTable
from seqprob.models.counts.tree import ABSENT, ROOT, pair_keys
from seqprob.utils.arrays import Floats, Ints, safe_log


@dataclass(frozen=True)
class Empirical(Model):
    """Gives each training sequence its share of the data, and every other sequence probability zero.

    No model has a higher training likelihood, so it is the bound that other fits are measured against.
    It does not generalise at all.

    Examples:
        >>> import seqprob as sp
        >>> sp.Empirical().fit(["a", "a", "b", "c"]).predict_next()["a"].item()
        0.5
    """

    remedies: ClassVar[Mapping[str, str]] = {"overfit": "use a smoothed model"}

    def expected_seconds(self, train: Encoded) -> float:
        return 1e-6 * len(train.tokens)

    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> EmpiricalDistribution:
        tree, size = train.prefix_tree, len(train.vocabulary)
        table = CountTable(size, pair_keys(tree.parents + 1, tree.outcomes, size), tree.weights)
        return EmpiricalDistribution(train.vocabulary, table)

    def remedied(self, train: Encoded) -> dict[str, Model]:
        return {"overfit": NGram()}


@dataclass(frozen=True, eq=False)
class EmpiricalDistribution(SequenceDistribution):
    """What followed each training prefix. After any other prefix, all outcomes are equally likely.

    Attributes:
        table: The weighted count of each outcome after each training prefix, as a sparse table.
    """

    vocabulary: Vocabulary
    table: CountTable  # row 0 is the empty prefix, and entry `i` leads to row `i + 1`

    def start(self, n: int, given: Sequence[Any] | None = None) -> Ints:
        return np.full(n, ROOT)

    def next_log_probs(self, state: Ints) -> Floats:
        prefixes, rows = np.unique(state, return_inverse=True)
        return self._log_shares(self.table.dense(prefixes), self.table.total(prefixes)[:, None])[rows]

    def advance(self, state: Ints, rows: Ints, outcomes: Ints) -> Ints:
        entries = self.table.find(state[rows], outcomes)
        return np.where(entries == ABSENT, ABSENT, entries + 1)

    def state_keys(self, state: Ints) -> Ints:
        return state

    def score_tokens(self, data: Encoded) -> Floats:
        from seqprob.models.counts.kernels import follow_prefixes

        tokens, offsets = data.tokens.astype(np.int32), data.offsets.astype(np.int64)
        prefixes = follow_prefixes(
            np.asarray(self.table.keys, np.int64), len(self.vocabulary), tokens, offsets
        )
        return self._log_shares(self.table.count(prefixes, tokens), self.table.total(prefixes))

    @property
    def parameters(self) -> int:
        """One for each training prefix, less one for each set of alternatives that must sum to one."""
        return len(self.table.keys) - len(np.unique(self.table.keys // len(self.vocabulary)))

    def to_arrays(self) -> dict[str, Any]:
        return self.table.to_arrays()

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        return cls(vocabulary, CountTable.from_arrays(arrays, len(vocabulary)))

    def _log_shares(self, counts: Floats, totals: Floats) -> Floats:
        uniform = np.full(counts.shape, 1 / len(self.vocabulary))
        return safe_log(np.divide(counts, totals, out=uniform, where=totals > 0))
