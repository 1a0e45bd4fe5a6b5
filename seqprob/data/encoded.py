"""A corpus as outcome ids: what every family fits and scores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqprob.base.arrays import Floats, Ints, offsets_of, ranges, row_totals
from seqprob.base.errors import SeqprobError, warn
from seqprob.data import splits
from seqprob.data.corpus import Corpus
from seqprob.data.prefix_tree import PrefixTree, build_prefix_tree
from seqprob.data.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class Encoded:
    """Row `i` is `tokens[offsets[i]:offsets[i + 1]]`, with `END` last if the vocabulary has one."""

    tokens: Ints
    offsets: Ints
    weights: Floats
    vocabulary: Vocabulary
    given: Sequence[Any] | None = None
    given_unit: str | None = None
    groups: Sequence[Any] | None = None

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @property
    def positions(self) -> Ints:
        """Each token's place in its sequence, from 0."""
        return np.arange(len(self.tokens)) - np.repeat(self.offsets[:-1], self.lengths)

    @property
    def token_weights(self) -> Floats:
        return np.repeat(self.weights, self.lengths)

    @property
    def token_count(self) -> float:
        """The weighted number of tokens: what per-token figures divide by."""
        return float(np.sum(self.weights * self.lengths))

    @cached_property
    def prefix_tree(self) -> PrefixTree:
        return build_prefix_tree(self.tokens, self.offsets, self.weights)

    def totals(self, per_token: NDArray[Any]) -> Floats:
        """Each sequence's sum of one value per token."""
        return row_totals(per_token, self.offsets)

    def row_keys(self) -> list[bytes]:
        """One value for each row, equal for equal rows."""
        raw = self.tokens.astype(np.int32).tobytes()
        return [raw[start:stop] for start, stop in pairwise((4 * self.offsets).tolist())]

    def take(self, rows: Ints) -> Encoded:
        return self.stretches(rows, self.offsets[rows], self.lengths[rows])

    def stretches(self, rows: Ints, starts: Ints, lengths: Ints) -> Encoded:
        """New rows cut from `tokens`, each with the weight, input and group of its old row."""
        return replace(
            self,
            tokens=self.tokens[ranges(starts, lengths)],
            offsets=offsets_of(lengths),
            weights=self.weights[rows],
            given=None if self.given is None else [self.given[row] for row in rows],
            groups=None if self.groups is None else [self.groups[row] for row in rows],
        )

    def hold_out(self, seed: int, share: float = 0.1) -> tuple[Encoded, Encoded]:
        """Training and validation parts, for a fit that was given no validation data.

        Data that is too small to part is returned as both.
        """
        fractions = (1 - share, share)
        if splits.is_running_text(self) and self.lengths.max() * share >= 1:
            rows = np.arange(len(self))
            train, valid = splits.contiguous_parts(self.offsets, fractions)
            return self.stretches(rows, *train), self.stretches(rows, *valid)
        groups = splits.clusters(self)
        if groups is None and self.weights.max() > 1 and np.all(self.weights == np.rint(self.weights)):
            # One row may hold most of the counts, and training must not lose it whole.
            held = np.random.default_rng(seed).binomial(self.weights.astype(np.int64), share)
            if 0 < held.sum() < self.weights.sum():
                return self._reweighted(self.weights - held), self._reweighted(held.astype(np.float64))
        if len(self) < 2:
            return self, self
        groups = groups if groups is not None and groups.any() else None
        train_rows, valid_rows = splits.dealt_parts(len(self), groups, fractions, seed)
        parts = self.take(train_rows), self.take(valid_rows)
        return parts if all(len(part.tokens) for part in parts) else (self, self)

    def _reweighted(self, weights: Floats) -> Encoded:
        return replace(self, weights=weights).take(np.flatnonzero(weights))


def encode(corpus: Corpus, vocabulary: Vocabulary, *, name: str = "sequence", quiet: bool = False) -> Encoded:
    """Unseen symbols become `UNKNOWN`, with a warning unless `quiet`; `name` is what messages call a row."""
    if corpus.unit and vocabulary.unit and corpus.unit != vocabulary.unit and len(corpus):
        raise SeqprobError(
            f"The sequences were split with unit={corpus.unit!r}, but the vocabulary has "
            f"unit={vocabulary.unit!r}. Read both with the same unit."
        )
    ids = vocabulary.lookup(corpus.symbols)
    tokens, offsets = ids[corpus.codes], corpus.offsets
    if np.any(ids < 0) and len(unseen := np.flatnonzero(tokens < 0)):
        if vocabulary.unknown_id is None:
            row = int(np.searchsorted(offsets, unseen[0], side="right")) - 1
            raise SeqprobError(
                f"The symbol {corpus.symbols[corpus.codes[unseen[0]]]!r} in {name} {row} "
                f"({corpus[row]!r:.60}) is not in the vocabulary. Add it, or use unknown=True."
            )
        tokens[unseen] = vocabulary.unknown_id
        if not quiet:
            warn(_unseen_message(corpus, corpus.codes[unseen], name))
    if vocabulary.end_id is not None:
        tokens = np.insert(tokens, offsets[1:], vocabulary.end_id)
        offsets = offsets + np.arange(len(offsets))
    return Encoded(
        tokens, offsets, corpus.weights, vocabulary, corpus.given, corpus.given_unit, corpus.groups
    )


def _unseen_message(corpus: Corpus, codes: Ints, name: str) -> str:
    distinct, counts = np.unique(codes, return_counts=True)
    commonest = distinct[np.argsort(-counts, kind="stable")[:10]]
    shown = ", ".join(f"{corpus.symbols[code]!r:.40}" for code in commonest)
    more = f" and {len(distinct) - 10:,} more" if len(distinct) > 10 else ""
    return (
        f"Symbols that are not in the vocabulary count as UNKNOWN: {shown}{more} "
        f"({len(codes):,} of the {len(corpus.codes):,} symbols in the {name}s)."
    )
