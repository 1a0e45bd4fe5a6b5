"""A set of sequences, with what is known about each."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from types import EllipsisType
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from seqprob.base.arrays import Floats, Ints, offsets_of, ranges, read_only
from seqprob.base.errors import SeqprobError, warn
from seqprob.base.validation import check_choice, check_flag, check_number
from seqprob.data import splitter
from seqprob.data.covariates import are_covariates, as_covariates, other_inputs
from seqprob.data.design import Design
from seqprob.data.inputs import as_inputs, input_keys
from seqprob.data.similarity import as_strings, families, with_inputs
from seqprob.data.symbols import (
    GAP,
    Outcome,
    can_spell,
    check_unit,
    index_sequences,
    join_symbols,
    unit_argument,
    with_token,
)
from seqprob.data.tokens import Token, token_of

if TYPE_CHECKING:
    import pandas as pd


class Corpus:
    """Sequences of symbols, each a string or a list.

    `unit` says how a string becomes symbols; unset, it is `"char"` for strings and `None` for lists.
    `token`, in its place, is a regular expression for one symbol, or `"smiles"`. It must match all the text.
    A list may hold `GAP` for a symbol that was not observed.
    `end=False` marks sequences that were cut off rather than finished, such as panels and running text.
    These hold one entry for each sequence:

    - `weights`: 3 means three occurrences. With `weight_kind="sampling"` they are rescaled to mean 1.
    - `ids` name sequences; `groups` keep related ones on one side of a split.
    - `times`: a time, or a (first, last) pair, for chronological splits.
    - `given`: the input of a conditional model. `given_unit` splits input strings: by default as `unit` does,
      or into characters if there is a `token`.
    - `covariates`: a DataFrame of categories and numbers, whose rows go by position. They become `given`.

    >>> corpus = Corpus(["the cat sat", "it purred"], unit="word")
    >>> corpus.lengths.tolist(), corpus[1]
    ([3, 2], 'it purred')
    """

    unit: str | None
    end: bool
    symbols: tuple[Outcome, ...]
    codes: Ints  # indices into `symbols`, all sequences end to end
    offsets: Ints

    # Left by a reader: the user's other columns, remarks on the file, and the options that read it.
    columns: Mapping[str, Sequence[Any]] = {}
    notes: tuple[str, ...] = ()
    step_names: tuple[str, ...] = ()  # a panel's columns
    reading: Mapping[str, Any] = {}

    design: Design | None = None  # left by a split on each of its parts

    # The readers build corpora, so they hand this in rather than being imported here.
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
    ) -> None:
        rows, unit = _as_batch(sequences), with_token(unit, token, ...)
        if isinstance(sequences, Corpus):
            unit, end = sequences.unit if unit is ... else unit, sequences.end if end is None else end
        if isinstance(unit, EllipsisType):
            unit = "char" if not rows or isinstance(rows[0], str) else None
        check_unit("unit", unit)
        check_unit("given_unit", given_unit)
        check_choice("weight_kind", weight_kind, ("frequency", "sampling"))
        _warn_if_one_column(sequences, unit)
        self.unit = unit
        self.end = unit != "label" if end is None else end
        check_flag("end", self.end)
        self.symbols, codes, offsets = index_sequences(rows, unit)
        self.codes, self.offsets = read_only(codes), read_only(offsets)
        self.weight_kind = weight_kind
        self.weights = _checked_weights(_one_each("weights", weights, len(rows)), len(rows), weight_kind)
        self.ids = _one_each("ids", ids, len(rows))
        self.groups = _one_each("groups", groups, len(rows))
        self.times = _checked_times(_one_each("times", times, len(rows)))
        if covariates is not None:
            if given is not None:
                raise SeqprobError(
                    "A sequence has one kind of input, so given and covariates cannot both be set. If given "
                    "is a category, list it among the covariates."
                )
            given = as_covariates(covariates, len(rows))
        self.given = None if given is None else as_inputs(given, len(rows))
        self.given_unit = given_unit or (unit if self.token is None else "char")

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, **options: Any) -> Corpus:
        """Read a DataFrame as `read` reads a table, with the same options."""
        return cls._read_frame(frame, **options)

    @property
    def token(self) -> str | None:
        """The regular expression for one symbol, or its name, if that is how strings are split."""
        return token_of(self.unit)

    @property
    def covariates(self) -> pd.DataFrame | None:
        """A row for each sequence, if the corpus has covariates."""
        import pandas as pd

        return pd.DataFrame(self.given) if are_covariates(self.given) else None

    @property
    def lengths(self) -> Ints:
        """The number of symbols in each sequence; the end is not one."""
        return np.diff(self.offsets)

    @property
    def gap_count(self) -> int:
        """How many symbols were not observed."""
        return int(np.sum(self.codes == self.symbols.index(GAP))) if GAP in self.symbols else 0

    def symbol_counts(self) -> Floats:
        """The weighted count of each of `symbols`."""
        weights = None if np.all(self.weights == 1) else np.repeat(self.weights, self.lengths)
        return np.bincount(self.codes, weights, len(self.symbols)).astype(np.float64)

    def take(self, rows: Iterable[int] | Ints) -> Corpus:
        """These rows, with their weights, ids, groups, times and inputs."""
        chosen = np.arange(len(self))[np.asarray(rows, dtype=np.int64)]

        def pick(values: Sequence[Any] | None) -> list[Any] | None:
            return None if values is None else [values[row] for row in chosen]

        return self.cut(self.offsets[chosen], self.lengths[chosen]).replaced(
            weights=_checked_weights(self.weights[chosen], len(chosen), self.weight_kind),
            times=None if self.times is None else self.times[chosen],
            ids=pick(self.ids),
            groups=pick(self.groups),
            given=pick(self.given),
            columns={name: pick(values) for name, values in self.columns.items()},
        )

    def distinct(self) -> Corpus:
        """The first of each set of equal sequences (with equal inputs), unweighted."""
        inputs = np.zeros(len(self)) if self.given is None else input_keys(self.given)
        first: dict[tuple[int, bytes], int] = {}
        for row in np.flatnonzero(self.weights).tolist():
            first.setdefault((inputs[row], self._codes_of(row).tobytes()), row)
        return self.take(list(first.values())).replaced(weights=read_only(np.ones(len(first))))

    def split(
        self,
        fractions: Sequence[float] = (0.8, 0.1, 0.1),
        *,
        seed: int = 0,
        by: str | None = None,
        similarity: float | None = None,
    ) -> list[Corpus]:
        """Disjoint parts of about these sizes.

        `by` is one of the following. Unset, it is contiguous for one long sequence or a few, grouped if
        there are groups, and otherwise random.

        - `"random"` deals sequences at random, and a row of weight 3 as three sequences.
        - `"rows"` deals whole rows, whatever their weights.
        - `"grouped"` deals whole groups.
        - `"similarity"` deals whole families of near-copies, which become the parts' `groups`. `similarity`
          is the share of symbols from which two sequences are near-copies; unset, it is set above chance.
        - `"chronological"` puts earlier sequences in earlier parts.
        - `"contiguous"` cuts each sequence into consecutive stretches.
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
        whole = self
        if by == "similarity" or similarity is not None:
            whole, by = self.replaced(groups=self._families(similarity).tolist()), "similarity"
        design = Design.of(whole, by, self.weight_kind, may_cut=may_cut)
        return whole.replaced(design=design), design

    def select(self, part: splitter.Selection) -> Corpus:
        taken = self.take(part.rows)
        if self.design and self.design.is_text:
            return taken.cut(taken.offsets[:-1] + part.starts, part.lengths).replaced(end=False)
        return taken.replaced(weights=read_only(part.weights)) if self.weight_kind == "frequency" else taken

    def _families(self, similarity: float | None) -> Ints:
        if not len(self):
            return np.empty(0, dtype=np.int64)
        strings = with_inputs(as_strings(self.codes, self.offsets), self.given, self.given_unit)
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

    def cut(self, starts: Ints, lengths: Ints) -> Corpus:
        """A copy whose rows are these stretches of `codes`."""
        return self.replaced(
            codes=read_only(self.codes[ranges(starts, lengths)]), offsets=read_only(offsets_of(lengths))
        )

    def replaced(self, **attributes: Any) -> Corpus:
        """A copy with these attributes changed, unchecked."""
        changed = copy.copy(self)
        vars(changed).update(attributes)
        return changed

    def _codes_of(self, row: int) -> Ints:
        return self.codes[self.offsets[row] : self.offsets[row + 1]]

    @cached_property
    def _spells_strings(self) -> bool:
        return can_spell(self.symbols, self.unit)

    def __len__(self) -> int:
        return len(self.offsets) - 1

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
            "" if self.given is None else ", with inputs" if other_inputs(self.given) else ", with covariates"
        )
        unit = unit_argument(self.unit)
        return f"<Corpus of {len(self):,} sequences, {len(self.codes):,} symbols, {unit}{inputs}>"


Sequences = Corpus | Iterable[Any]


def as_corpus(sequences: Sequences, unit: str | EllipsisType | None = ...) -> Corpus:
    """A corpus as it is; anything else read once, with strings split by `unit`."""
    return sequences if isinstance(sequences, Corpus) else Corpus(sequences, unit=unit)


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


def _one_each(name: str, values: Iterable[Any] | None, count: int) -> list[Any] | None:
    if values is None:
        return None
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise SeqprobError(f"{name} is a list with one entry for each sequence, not {values!r:.40}.")
    listed = values.tolist() if isinstance(values, np.ndarray) and values.dtype.kind != "M" else list(values)
    if len(listed) != count:
        raise SeqprobError(f"There are {count} sequences but {len(listed)} {name}; each needs one.")
    return listed


def _checked_weights(values: Any, count: int, kind: str) -> Floats:
    try:
        weights = np.ones(count) if values is None else np.array(values, dtype=np.float64).reshape(count)
    except (TypeError, ValueError) as error:
        raise SeqprobError(f"Each weight must be a number: {error}.") from None
    for row in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1]:
        raise SeqprobError(f"Sequence {row} has weight {weights[row]}; a weight is finite and 0 or more.")
    if kind == "sampling" and weights.any():
        weights /= weights.mean()
    return read_only(weights)


def _checked_times(values: list[Any] | None) -> Floats | None:
    """(sequences, 2): the first and last time of each, with dates as seconds since 1970."""
    if not values:
        return None
    try:
        cells = np.array(values, dtype=object).reshape(len(values), -1)[:, [0, -1]]
        times = np.array([_seconds(cell) for cell in cells.flat]).reshape(-1, 2)
    except (TypeError, ValueError) as error:
        raise SeqprobError(f"Each time must be a number, a date or a (first, last) pair: {error}.") from None
    for row in np.flatnonzero(~(times[:, 0] <= times[:, 1]))[:1]:
        raise SeqprobError(f"Sequence {row} has the times {values[row]!r}: missing, or last before first.")
    return read_only(times)


def _seconds(time: Any) -> float:
    if isinstance(time, int | float | np.number):
        return float(time)
    if getattr(time, "tzinfo", None):
        return float(time.timestamp())
    return float((np.datetime64(time) - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
