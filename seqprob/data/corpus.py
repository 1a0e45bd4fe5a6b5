"""A set of sequences, with what is known about each."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from types import EllipsisType
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from seqprob.data import endings, splitter
from seqprob.data.changing import MOST_LAG, check_lists, with_lags
from seqprob.data.covariates import as_covariates
from seqprob.data.design import Design
from seqprob.data.inputs import as_inputs, input_keys
from seqprob.data.observed import DAY, Observed, checked_times, checked_weights, flat_times, one_each
from seqprob.data.similarity import as_strings, families, with_inputs
from seqprob.data.symbols import (
    GAP,
    Outcome,
    Token,
    can_spell,
    check_unit,
    index_sequences,
    join_symbols,
    token_of,
    unit_argument,
    with_token,
)
from seqprob.utils.arrays import Bools, Floats, Ints, read_only
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.validation import check_choice, check_flag, check_int, check_limit, check_number

if TYPE_CHECKING:
    import pandas as pd


class Corpus(Observed):
    """Sequences of symbols, with what is known about each: weights, ids, groups, times and inputs.

    A corpus has a length, and can be iterated over. `corpus[i]` is one sequence, as a string or a list, and a
    slice is a corpus. Wherever seqprob takes a corpus, it also takes a plain list of sequences. To make a
    corpus from a file, use `read`.

    Args:
        sequences: The sequences, each a string or a list of symbols. A symbol is a `str` or an `int`. A list
            may hold `GAP` in place of a symbol that was not observed. A corpus given here passes on only its
            sequences, `unit` and `end`; `take` and slices keep everything.
        unit: How a string is split into symbols: `"char"`, `"word"` (at white space) or `"label"` (the whole
            string is one symbol). None means that the sequences are lists. If it is left out, it is `"char"`
            for strings and None for lists.
        token: In place of `unit`, a regular expression for one symbol, or `"smiles"`. Its matches must cover
            the whole string.
        end: Whether sequences come to an end, so that a model also predicts where they stop. Use False for
            those that are only ever cut off, such as panels and running text. None means True, except for
            labels.
        finished: For each sequence or for all: True if it has ended, False if more will come, and None if
            that is not known. If it is left out, all have ended, unless their lengths pile up at a maximum
            or `until` is set.
        absorbing: A state that is never left, such as death, or a list of them. No model leaves one. None
            finds them in sequences with no end, where the data shows them beyond chance.
        weights: A weight of 0 or more for each sequence. None gives each a weight of 1.
        weight_kind: With `"frequency"`, a weight of 3 means three occurrences. With `"sampling"`, the weights
            are survey weights or shares, and are rescaled to a mean of 1.
        ids: A name for each sequence, by which results refer to it.
        groups: A group for each sequence, such as its speaker. By default a split keeps each group in one
            part, and error bars treat groups, not sequences, as independent.
        times: For each sequence, a time or a (first, last) pair, for chronological splits. A time is a number
            or a date.
        event_times: For each sequence, the time of each of its symbols, in order: numbers or dates.
        until: The time to which the sequences were observed. It needs `event_times`, and later events are
            left out. Without `finished`, each sequence's silence then gives its chance of having ended.
        given: An input for each sequence, for a conditional model: a string, a list of symbols, an array of
            numbers, a picture or its path, or a video as a list of pictures.
        given_unit: How an input string is split into symbols. None means as by `unit`, or into characters if
            there is a `token`.
        covariates: A DataFrame of categories and numbers with a row for each sequence, matched by position
            and not by index. They cannot be set together with `given`. One that changes has a list in each
            row, with its value at each symbol, and then any future values. An empty entry keeps the last.
        lag: How many steps old the value is that a step sees of a covariate that changes. With 0 it sees
            that of the same step, which must then be known before the symbol is.

    Attributes:
        unit: How strings are split into symbols. With a `token`, it is `"token:"` and the expression.
        end: Whether sequences come to an end.
        weights: Each sequence's weight, as an array.
        ids: Each sequence's name, or None.
        groups: Each sequence's group, or None.
        times: Each sequence's first and last time, of shape (sequences, 2), or None. Dates are seconds since
            1970 in UTC.
        given: Each sequence's input, or a dict of its covariates; or None.
        columns: The columns that `read` was told to `keep`, by name, with a value for each sequence.
        notes: Whatever `read` skipped, trimmed, reordered or found doubtful, as sentences.
        reading: The options with which `read` read the file. A fitted model keeps them for new files.

    Examples:
        >>> import seqprob as sp
        >>> corpus = sp.Corpus(["the cat sat", "it purred"], unit="word")
        >>> corpus.lengths.tolist(), corpus[1]
        ([3, 2], 'it purred')
        >>> sp.Corpus([["login", "search"], ["login"]], weights=[3, 1])
        <Corpus of 2 sequences, 3 symbols, unit=None>
    """

    unit: str | None

    # Set by the readers.
    notes: tuple[str, ...] = ()
    reading: Mapping[str, Any] = {}

    # The readers import this module, so they set this hook to avoid a circular import.
    _read_frame: ClassVar[Callable[..., Corpus]]

    def __init__(
        self,
        sequences: Iterable[Any],
        *,
        unit: str | EllipsisType | None = ...,
        token: Token | None = None,
        end: bool | None = None,
        weights: Iterable[float] | None = None,
        weight_kind: str = "frequency",
        ids: Iterable[Any] | None = None,
        groups: Iterable[Any] | None = None,
        times: Iterable[Any] | None = None,
        given: Iterable[Any] | None = None,
        given_unit: str | None = None,
        covariates: Any = None,
        lag: int = 1,
        finished: bool | Iterable[bool | None] | None = None,
        absorbing: Outcome | Iterable[Outcome] | None = None,
        event_times: Iterable[Iterable[Any]] | None = None,
        until: Any = None,
    ) -> None:
        rows, unit = _as_batch(sequences), with_token(unit, token, ...)
        if isinstance(sequences, Corpus):
            unit, end = sequences.unit if unit is ... else unit, sequences.end if end is None else end
        if isinstance(unit, EllipsisType):
            unit = "char" if not rows or isinstance(rows[0], str) else None
        check_unit("unit", unit)
        check_unit("given_unit", given_unit)
        check_choice("weight_kind", weight_kind, ("frequency", "sampling"))
        check_int("lag", lag, 0)
        check_limit("lag", lag, MOST_LAG, "steps", "Lower it.")
        _warn_if_one_column(sequences, unit)
        self.unit = unit
        self.end = unit != "label" if end is None else end
        check_flag("end", self.end)
        self.symbols, codes, offsets = index_sequences(rows, unit)
        self.offsets, self.by_step, self.weight_kind = read_only(offsets), {"codes": codes}, weight_kind
        self.by_sequence = {}
        own = self.replaced(
            weights=checked_weights(one_each("weights", weights, len(rows)), len(rows), weight_kind),
            ids=one_each("ids", ids, len(rows)),
            groups=one_each("groups", groups, len(rows)),
            times=checked_times(one_each("times", times, len(rows))),
        )
        if covariates is not None and given is not None:
            raise SeqprobError(
                "A sequence has one kind of input, so given and covariates cannot both be set. If given "
                "is a category, list it among the covariates."
            )
        if covariates is not None or hasattr(given, "iterrows"):
            given = as_covariates(covariates, len(rows)) if given is None else as_inputs(given, len(rows))
            check_lists(given, own.lengths)
            given = with_lags(given, list(given[0]) if given else [], lag)
        own = own.with_given(None if given is None else as_inputs(given, len(rows)))
        own = own if absorbing is None else own.with_absorbing(absorbing)
        own = own if finished is None else own.with_finished(finished)
        if event_times is not None:
            own = own.with_event_times(*flat_times(one_each("event_times", event_times, len(rows)), own))
        if until is not None:
            own = own.observed_until(own.as_time(until), infer=finished is None)
        vars(self).update(vars(own))
        self.given_unit = given_unit or (unit if self.token is None else "char")

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, **options: Any) -> Corpus:
        """Read a DataFrame as `read` reads a table.

        Args:
            frame: The table. Its whole numbers stay `int`. If `NA` or `null` is one of your symbols, load it
                with `keep_default_na=False`, or pandas will have made it a missing value.
            **options: The options of `read`. One of `column`, `columns` and `symbol` must say where the
                sequences are.
        """
        return cls._read_frame(frame, **options)

    @property
    def token(self) -> str | None:
        """The regular expression for one symbol, or `"smiles"`; None if strings are split by a `unit`."""
        return token_of(self.unit)

    @property
    def covariates(self) -> pd.DataFrame | None:
        """The covariates as a DataFrame with a row for each sequence, or None if there are none."""
        import pandas as pd

        columns: dict[str, Any] = {name: self.covariate(name) for name in self.covariate_names}
        columns |= {name: [list(path[self.lag :]) for path in own] for name, own in self.paths.items()}
        return pd.DataFrame(columns) if columns else None

    @cached_property
    def columns(self) -> Mapping[str, Sequence[Any]]:
        """The further columns that `read` was told to `keep`, by name, with a value for each sequence."""
        return {name: values.tolist() for name, values in self.by_sequence.get("columns", {}).items()}

    @property
    def gap_count(self) -> int:
        """How many symbols were not observed."""
        return int(np.sum(self.codes == self.symbols.index(GAP))) if GAP in self.symbols else 0

    def symbol_counts(self) -> Floats:
        """The weighted count of each of `symbols`."""
        weights = None if np.all(self.weights == 1) else np.repeat(self.weights, self.lengths)
        return np.bincount(self.codes, weights, len(self.symbols)).astype(np.float64)

    def take(self, rows: Iterable[int] | Ints | Bools) -> Self:
        """A corpus of some of the sequences, with all that is known about them.

        Args:
            rows: The positions of the sequences, from 0 and in the order wanted; or a True or False for each
                sequence.
        """
        return super().take(rows)._rescaled()

    def replaced(self, **changes: Any) -> Self:
        changed = super().replaced(**changes)
        for values in (changed.offsets, *changed.by_step.values(), *changed.by_sequence.values()):
            if isinstance(values, np.ndarray):
                read_only(values)
        return changed

    def distinct(self) -> Corpus:
        """A corpus that has each sequence once, with a weight of 1.

        The first copy is kept. Equal sequences with different inputs count as different, and sequences of
        weight 0 are left out.
        """
        inputs = np.zeros(len(self)) if self.given is None else input_keys(self.given)
        first: dict[tuple[int, bytes], int] = {}
        for row in np.flatnonzero(self.weights).tolist():
            first.setdefault((inputs[row], self._codes_of(row).tobytes()), row)
        return self.take(list(first.values())).replaced(weights=np.ones(len(first)))

    def split(
        self,
        fractions: Sequence[float] = (0.8, 0.1, 0.1),
        *,
        seed: int = 0,
        by: str | None = None,
        similarity: float | None = None,
    ) -> list[Corpus]:
        """Split the corpus into disjoint parts, such as training, validation and test data.

        There are six methods:

        - `"random"` assigns sequences at random. A row with a count of 3 is treated as three sequences.
        - `"rows"` assigns whole rows at random, whatever their weights.
        - `"grouped"` assigns whole groups at random.
        - `"similarity"` assigns whole families of near-copies at random. They become the parts' `groups`.
        - `"chronological"` puts earlier sequences in earlier parts. It needs `times`. A sequence that runs
          across a cut is cut there, as an export on that date would show it. Without `event_times` it is left
          out, with a warning.
        - `"contiguous"` cuts each sequence into consecutive stretches, which have no end.

        Args:
            fractions: The approximate share of the data in each part. They must add up to 1.
            seed: The seed of the random assignment.
            by: The method. None means `"contiguous"` for one sequence or a few long ones, `"grouped"` if
                there are groups, and otherwise `"random"`.
            similarity: The similarity at which two sequences are near-copies, above 0 and at most 1. It is
                one minus their edit distance over the longer one's length. Setting it implies
                `by="similarity"`. None sets a threshold for each sequence that chance is unlikely to reach.

        Returns:
            A corpus for each fraction.

        Examples:
            >>> import seqprob as sp
            >>> corpus = sp.Corpus([f"name {number}" for number in range(100)])
            >>> [len(part) for part in corpus.split()]
            [80, 10, 10]
            >>> [list(part) for part in sp.Corpus(["abcdefghij"]).split([0.8, 0.2])]
            [['abcdefgh'], ['ij']]
        """
        whole, design = self.designed(by, similarity)
        return [whole.select(part) for part in splitter.split(whole, design, fractions, seed, self.times)]

    def designed(
        self, by: str | None, similarity: float | None = None, *, may_cut: bool = True
    ) -> tuple[Corpus, Design]:
        """A copy that carries the design for this split, and that design."""
        check_number("similarity", similarity, above=0, at_most=1, optional=True)
        if similarity is not None and by not in (None, "similarity"):
            raise SeqprobError(f"similarity is the threshold of the split 'similarity', not of {by!r}.")
        whole = self.settled()
        if by == "similarity" or similarity is not None:
            whole, by = whole.replaced(groups=self._families(similarity).tolist()), "similarity"
        design = Design.of(whole, by, self.weight_kind, may_cut=may_cut)
        return whole.replaced(design=design), design

    def select(self, part: splitter.Selection) -> Self:
        taken = super().select(part)._rescaled()
        if part.before is not None:
            moment = part.before / (DAY if self.is_dated else 1)
            until = moment - max(abs(moment), 1) * endings.ROUNDING * 10
            return taken.observed_until(until, infer=self.ends == "inferred")
        return taken.replaced(end=False, finished=None) if self.design and self.design.is_text else taken

    def _families(self, similarity: float | None) -> Ints:
        if not len(self):
            return np.empty(0, dtype=np.int64)
        strings = with_inputs(as_strings(self.codes, self.offsets), self.inputs, self.given_unit)
        found = families(strings, similarity, self.groups)
        if (largest := np.bincount(found).max()) > len(self) / 2:
            fix = "A higher similarity (--similarity) may make smaller families."
            if np.bincount(input_keys(strings)).max() > len(self) / 2:
                fix = "Most are copies of one sequence; distinct=True (--distinct) keeps one of each."
            warn(
                f"One family holds {largest:,} of the {len(self):,} sequences, so the parts will be "
                f"uneven. {fix}"
            )
        return found

    @classmethod
    def _coded_alike(cls, parts: Sequence[Self]) -> Sequence[Self]:
        codes = {s: code for code, s in enumerate(dict.fromkeys(s for part in parts for s in part.symbols))}
        return [
            part.replaced(
                symbols=tuple(codes), codes=np.array([codes[s] for s in part.symbols], np.int32)[part.codes]
            )
            for part in parts
        ]

    def _codes_of(self, row: int) -> Ints:
        return self.codes[self.offsets[row] : self.offsets[row + 1]]

    @cached_property
    def _spells_strings(self) -> bool:
        return can_spell(self.symbols, self.unit)

    def __getitem__(self, row: int | slice) -> Any:
        """One sequence as a string or a list, or a slice as a corpus."""
        if isinstance(row, slice):
            return self.take(range(len(self))[row])
        symbols = [self.symbols[code] for code in self._codes_of(range(len(self))[row]).tolist()]
        return join_symbols(symbols, self.unit) if self.unit and self._spells_strings else symbols

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        inputs = (
            ", with inputs"
            if self.inputs
            else ", with covariates"
            if self.covariate_names or self.paths
            else ""
        )
        unit = unit_argument(self.unit)
        return f"<Corpus of {len(self):,} sequences, {len(self.codes):,} symbols, {unit}{inputs}>"


Sequences = Corpus | Iterable[Any]


def as_corpus(sequences: Sequences, unit: str | EllipsisType | None = ...) -> Corpus:
    """A corpus as it is; anything else read once, with strings split by `unit`."""
    if isinstance(sequences, Corpus):
        return sequences
    rows = _as_batch(sequences)
    if unit is ... and _is_series_of_words(rows):
        raise SeqprobError(
            f"These {len(rows):,} strings are a few words, such as {rows[0]!r}, and would be split into "
            "letters. If they are one series, put the list in a list: Corpus([words], end=False). If each is "
            "a sequence, say so with Corpus(words, unit='char')."
        )
    return Corpus(sequences if isinstance(sequences, np.ndarray) else rows, unit=unit)


def _is_series_of_words(rows: list[Any]) -> bool:
    """Many rows that go back and forth among a few words. Short strings of a few letters are no words."""
    if len(rows) < 100 or not all(isinstance(row, str) for row in rows) or len(words := set(rows)) > 12:
        return False
    are_words = all(len(word) > 1 and set(word.lower()) & set("aeiouy") for word in words)
    changes = sum(one != other for one, other in pairwise(rows))
    return are_words and len(set("".join(words))) > max(5, len(words)) and changes > len(words)


def _as_batch(sequences: Any) -> list[Any]:
    if isinstance(sequences, str | bytes | os.PathLike) or not isinstance(sequences, Iterable):
        raise SeqprobError(
            f"Expected a list of sequences, not {sequences!r:.40}. "
            "Put a single sequence in a list, or read a file with seqprob.read."
        )
    if isinstance(sequences, Mapping):
        raise SeqprobError("Expected a list of sequences. For counts, use Corpus(keys, weights=values).")
    if hasattr(sequences, "iterrows"):
        raise SeqprobError("Expected a list of sequences. For a DataFrame, use Corpus.from_frame.")
    return list(sequences)


def _warn_if_one_column(sequences: Any, unit: str | None) -> None:
    shape: tuple[int, ...] = sequences.shape if isinstance(sequences, np.ndarray) else ()
    if len(shape) == 2 and shape[0] > 1 and shape[1] == 1 and unit != "label":
        warn(
            f"An array of shape {shape} is read as {shape[0]:,} sequences of one symbol each. If it is one "
            "sequence, as hmmlearn takes it, pass [X[:, 0]]; if it is several with their lengths, pass "
            "np.split(X[:, 0], np.cumsum(lengths)[:-1])."
        )
