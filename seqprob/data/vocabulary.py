"""The outcomes that a distribution predicts, and their ids."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from seqprob.data.corpus import Sequences, as_corpus
from seqprob.data.symbols import (
    END,
    STAND_INS,
    UNKNOWN,
    Outcome,
    Symbol,
    Token,
    can_spell,
    check_unit,
    join_symbols,
    plain_symbol,
    sort_key,
    token_of,
    unit_argument,
    with_token,
)
from seqprob.utils.arrays import Ints
from seqprob.utils.digest import contents
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.validation import check_flag, check_number


@dataclass(frozen=True, init=False, repr=False)
class Vocabulary:
    """The outcomes that a model predicts, and their ids.

    The ids run from 0 over the symbols, then `END`, then `UNKNOWN`. `len`, `in` and iteration cover all the
    outcomes. By default `fit` makes a vocabulary of the training symbols; pass it one to fix them yourself.

    Args:
        symbols: The symbols, each a `str` or an `int`, in the order of their ids. A string gives its
            characters.
        unit: How a string is split into symbols: `"char"`, `"word"` (at white space) or `"label"` (the whole
            string is one symbol). None means that sequences are lists.
        token: In place of `unit`, a regular expression for one symbol, or `"smiles"`.
        end: Whether `END` is an outcome. Without it, the probability of a sequence is that of a prefix.
        unknown: Whether `UNKNOWN` is an outcome. It stands for every symbol that is not listed. Without it,
            such a symbol is an error.

    Attributes:
        symbols: The symbols, as a tuple, without `END` and `UNKNOWN`.
        unit: How strings are split into symbols. With a `token`, it is `"token:"` and the expression.
        end: Whether `END` is an outcome.
        unknown: Whether `UNKNOWN` is an outcome.
        absorbing: The states that are never left, as the training corpus had them.

    Examples:
        >>> import seqprob as sp
        >>> sp.Vocabulary("ab").outcomes
        ('a', 'b', END, UNKNOWN)
        >>> bases = sp.Vocabulary("ACGT", end=False, unknown=False)
        >>> len(bases), bases.index("G")
        (4, 2)
    """

    symbols: tuple[Symbol, ...]
    unit: str | None
    end: bool
    unknown: bool
    absorbing: tuple[Outcome, ...] = field(default=(), compare=False)

    def __init__(
        self,
        symbols: Iterable[Symbol],
        *,
        unit: str | None = "char",
        token: Token | None = None,
        end: bool = True,
        unknown: bool = True,
    ) -> None:
        self._set(symbols, with_token(unit, token, "char"), end, unknown)
        if self.unit and not self.spells_strings:
            self._warn_of_unreachable_symbols()

    def _set(self, symbols: Iterable[Symbol], unit: str | None, end: bool, unknown: bool) -> None:
        check_unit("unit", unit)
        check_flag("end", end)
        check_flag("unknown", unknown)
        listed = tuple(symbols)
        if not set(map(type, listed)) <= {str, int}:
            listed = tuple(map(plain_symbol, listed))
        vars(self).update(symbols=listed, unit=unit, end=end, unknown=unknown)
        if len(self._ids) < len(self):
            repeated, _ = Counter(listed).most_common(1)[0]
            raise SeqprobError(f"The symbol {repeated!r} is listed twice; list each symbol once.")
        if not len(self):
            raise SeqprobError("A vocabulary needs at least one outcome; give it a symbol.")

    def _warn_of_unreachable_symbols(self) -> None:
        # Numbers are left out: they come in lists, whatever the unit.
        if unreachable := [s for s in self.symbols if isinstance(s, str) and not can_spell([s], self.unit)]:
            shown = ", ".join(f"{symbol!r:.40}" for symbol in unreachable[:5])
            more = f" and {len(unreachable) - 5:,} more" if len(unreachable) > 5 else ""
            warn(
                f"With {unit_argument(self.unit)}, no string is ever split into {shown}{more}, so the model "
                "will take and give such symbols only in lists. Set the unit or token that finds them, or "
                "unit=None if your sequences are lists."
            )

    @classmethod
    def from_corpus(
        cls, corpus: Sequences, *, min_count: float = 1, end: bool | None = None, unknown: bool = True
    ) -> Vocabulary:
        """The vocabulary of a corpus's symbols, in sorted order.

        Args:
            corpus: A `Corpus`, or a list of sequences.
            min_count: Symbols that occur fewer times than this, counted by weight, are left out and so become
                `UNKNOWN`. At 1 or less, every symbol of positive weight is kept.
            end: Whether `END` is an outcome. None follows the corpus's `end`.
            unknown: Whether `UNKNOWN` is an outcome.
        """
        check_number("min_count", min_count, at_least=0)
        corpus = as_corpus(corpus)
        counts = corpus.symbol_counts()
        # The default of 1 must not drop a symbol whose fractional weights add up to less.
        kept = np.flatnonzero((counts > 0) & (counts >= (min_count if min_count > 1 else 0)))
        symbols: list[Any] = [s for s in map(corpus.symbols.__getitem__, kept.tolist()) if s not in STAND_INS]
        symbols.sort(key=sort_key if len(set(map(type, symbols))) > 1 else None)
        end = corpus.end if end is None else end
        return derived_vocabulary(symbols, corpus.unit, end, unknown, corpus.absorbing)

    def with_absorbing(self, states: Iterable[Outcome]) -> Vocabulary:
        if (states := tuple(states)) == self.absorbing:
            return self
        return derived_vocabulary(self.symbols, self.unit, self.end, self.unknown, states)

    @cached_property
    def forced(self) -> Ints:
        """After each id, a gap's and -1 too: the one outcome that can follow it, or else -1."""
        forced, ids = np.full(len(self) + 1, -1), self.lookup(self.absorbing)
        forced[ids] = ids if self.end_id is None else self.end_id
        return forced

    @property
    def token(self) -> str | None:
        """The regular expression for one symbol, or `"smiles"`; None if strings are split by a `unit`."""
        return token_of(self.unit)

    @cached_property
    def outcomes(self) -> tuple[Outcome, ...]:
        """Every outcome, in the order of the ids."""
        return self.symbols + ((END,) if self.end else ()) + ((UNKNOWN,) if self.unknown else ())

    @property
    def end_id(self) -> int | None:
        """The id of `END`, or None if it is no outcome."""
        return len(self.symbols) if self.end else None

    @property
    def unknown_id(self) -> int | None:
        """The id of `UNKNOWN`, or None if it is no outcome."""
        return len(self) - 1 if self.unknown else None

    @property
    def gap_id(self) -> int:
        """The id of `GAP` in encoded data. A gap is never predicted, so this is one past the last outcome."""
        return len(self)

    def index(self, outcome: Outcome) -> int:
        """The id of an outcome, which is also its column in an array of next-outcome probabilities.

        Args:
            outcome: A symbol, `END` or `UNKNOWN`. One that is not in the vocabulary is an error.
        """
        if outcome not in self:
            raise SeqprobError(f"{outcome!r} is not in the vocabulary.")
        return self._ids[outcome]

    def lookup(self, outcomes: Iterable[Outcome]) -> Ints:
        """The id of each outcome, or -1 for one that is not in the vocabulary."""
        return np.fromiter(map(self._ids.get, outcomes, repeat(-1)), dtype=np.int32)

    def decode(self, ids: Iterable[int]) -> Any:
        """Outcome ids as a sequence in the data's own form, a string or a list, without `END`."""
        end_id = self.end_id
        symbols = [self.outcomes[i] for i in ids if i != end_id]
        return join_symbols(symbols, self.unit) if self.unit and self.spells_strings else symbols

    @cached_property
    def spells_strings(self) -> bool:
        """Whether sequences are returned as strings, which they are if every symbol can be read from one."""
        return can_spell(self.symbols, self.unit)

    @cached_property
    def _ids(self) -> dict[Outcome, int]:
        return dict(zip(self.outcomes, range(len(self)), strict=True))

    def __len__(self) -> int:
        return len(self.symbols) + self.end + self.unknown

    def __iter__(self) -> Iterator[Outcome]:
        return iter(self.outcomes)

    def __contains__(self, outcome: object) -> bool:
        return outcome in self._ids

    def __repr__(self) -> str:
        shown = ", ".join(map(repr, self.symbols[:8]))
        more = f", ... {len(self.symbols):,} in all" if len(self.symbols) > 8 else ""
        unit = unit_argument(self.unit)
        return f"Vocabulary([{shown}{more}], {unit}, end={self.end}, unknown={self.unknown})"


def derived_vocabulary(
    symbols: Iterable[Symbol], unit: str | None, end: bool, unknown: bool, absorbing: Iterable[Outcome] = ()
) -> Vocabulary:
    """A vocabulary whose symbols come from data, a file or another vocabulary, and so need no warning."""
    vocabulary = Vocabulary.__new__(Vocabulary)
    vocabulary._set(symbols, unit, end, unknown)
    vars(vocabulary)["absorbing"] = tuple(state for state in absorbing if state in vocabulary)
    return vocabulary


@contents.register
def _contents(vocabulary: Vocabulary) -> list[Any]:
    outcomes = ascii((vocabulary.outcomes, vocabulary.absorbing))  # as one string: quick for a million words
    return [outcomes, vocabulary.unit]
