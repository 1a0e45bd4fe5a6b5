"""The outcomes that a distribution predicts, and their ids."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from seqprob.base.arrays import Ints
from seqprob.base.digest import contents
from seqprob.base.errors import SeqprobError
from seqprob.base.validation import check_choice, check_flag, check_number
from seqprob.data.corpus import Sequences, as_corpus
from seqprob.data.symbols import (
    END,
    STAND_INS,
    UNITS,
    UNKNOWN,
    Outcome,
    Symbol,
    can_spell,
    join_symbols,
    plain_symbol,
    sort_key,
)


@dataclass(frozen=True, init=False, repr=False)
class Vocabulary:
    """Outcome ids run over the symbols in the order given, then `END`, then `UNKNOWN`, each if present.

    `unit` says how a string becomes symbols: `"char"`, `"word"`, `"label"` (the whole string is one
    symbol), or `None` when sequences are lists.

    >>> Vocabulary("ab").outcomes
    ('a', 'b', END, UNKNOWN)
    """

    symbols: tuple[Symbol, ...]
    unit: str | None
    end: bool
    unknown: bool

    def __init__(
        self, symbols: Iterable[Symbol], *, unit: str | None = "char", end: bool = True, unknown: bool = True
    ) -> None:
        check_choice("unit", unit, UNITS)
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

    @classmethod
    def from_corpus(
        cls, corpus: Sequences, *, min_count: float = 1, end: bool | None = None, unknown: bool = True
    ) -> Vocabulary:
        """The corpus's symbols, sorted. Those seen fewer than `min_count` times are left to `UNKNOWN`."""
        check_number("min_count", min_count, at_least=0)
        corpus = as_corpus(corpus)
        counts = corpus.symbol_counts()
        # By default even a symbol with a total weight of one half was seen.
        kept = np.flatnonzero((counts > 0) & (counts >= (min_count if min_count > 1 else 0)))
        symbols: list[Any] = [s for s in map(corpus.symbols.__getitem__, kept.tolist()) if s not in STAND_INS]
        symbols.sort(key=sort_key if len(set(map(type, symbols))) > 1 else None)
        return cls(symbols, unit=corpus.unit, end=corpus.end if end is None else end, unknown=unknown)

    @cached_property
    def outcomes(self) -> tuple[Outcome, ...]:
        return self.symbols + (END,) * self.end + (UNKNOWN,) * self.unknown

    @property
    def end_id(self) -> int | None:
        return len(self.symbols) if self.end else None

    @property
    def unknown_id(self) -> int | None:
        return len(self) - 1 if self.unknown else None

    @property
    def gap_id(self) -> int:
        """What a `GAP` is in encoded data. It is no outcome, so its id follows theirs."""
        return len(self)

    def index(self, outcome: Outcome) -> int:
        """The id of a symbol, of `END` or of `UNKNOWN`."""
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
        """Whether sequences come back as strings: not if a string would split into other symbols."""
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
        return f"Vocabulary([{shown}{more}], unit={self.unit!r}, end={self.end}, unknown={self.unknown})"


@contents.register
def _contents(vocabulary: Vocabulary) -> list[Any]:
    return [ascii(vocabulary.outcomes), vocabulary.unit]  # as one string, which is quick for a million words
