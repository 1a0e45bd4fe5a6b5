"""Covariates: named facts about a sequence, such as sex or birth year, that are known at its start.

`changing` has those that take a value at each step.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from seqprob.utils.arrays import Ints
from seqprob.utils.errors import SeqprobError
from seqprob.utils.text import listed

Value = str | float | None  # a category, a number, or an empty cell

# How R, pandas, Stata, SQL and Excel write a number that is missing.
NO_NUMBER = ("na", "nan", ".", "null", "n/a", "#n/a")
FEW_CODES = 10  # a column with no more distinct values may be a list of codes
LARGEST = 1e100  # in size; sums of the squares of such numbers are still far from overflow


class Covariates(dict[str, Any]):
    """One sequence's covariates. The type distinguishes them from other kinds of input."""

    def __str__(self) -> str:
        cells = {
            name: own[getattr(own, "lag", 0) :] if isinstance(own, tuple) else [own]
            for name, own in self.items()
        }
        return ", ".join(f"{name}={'|'.join(map(spelling, own))}" for name, own in cells.items())


class Ranked(str):
    """A level of an ordered category."""

    rank: int


class CovariateNote(str):
    """A note of a corpus that says which covariate it is about, so that findings on that can carry it."""

    covariate: str

    @classmethod
    def on(cls, covariate: str, text: str) -> "CovariateNote":
        note = cls(text)
        note.covariate = covariate
        return note


def as_covariates(table: Any, count: int) -> list[Covariates]:
    """From a DataFrame, or from what makes one: a Series, a dict of columns or a list of dicts."""
    import pandas as pd

    try:
        frame = pd.DataFrame(table)
    except (TypeError, ValueError) as error:
        raise SeqprobError(
            f"covariates is a DataFrame with a row for each sequence, not {table!r:.40} ({error})."
        ) from None
    if len(frame) != count:
        raise SeqprobError(
            f"There are {count} sequences but {len(frame)} rows of covariates; each needs one."
        )
    if count and not len(frame.columns):
        raise SeqprobError("covariates has no columns; leave it out.")
    return records_of(frame)


def records_of(frame: Any) -> list[Covariates]:
    """The rows of a DataFrame. A column is numeric if all its cells are, unless it is a Categorical."""
    names, columns = [str(name) for name in frame.columns], list[Sequence[Any]]()
    if twice := [name for name, times in Counter(names).items() if times > 1]:
        raise SeqprobError(f"Two covariates are named {twice[0]!r}; rename or drop one.")
    for name, (_, cells) in zip(names, frame.items(), strict=True):
        if cells.dtype == object and any(map(is_list, cells)):
            columns.append(_lists(name, cells))
            continue
        values = [plain_value(cell, name) for cell in cells.astype(object).where(cells.notna(), None)]
        is_category = cells.dtype.name == "category"
        if (
            is_category
            and len(set(values) - {None}) < cells.nunique()
            and cells.cat.categories.dtype.kind in "iu"
        ):
            raise SeqprobError(
                f"The covariate {name!r} has codes too long to tell apart as numbers, such as "
                f"{cells.cat.categories.max()}. Make them strings, with astype(str)."
            )
        if not is_category and any(isinstance(value, float) for value in values):
            values = [None if str(value).lower() in NO_NUMBER else value for value in values]
            words = {value for value in values if isinstance(value, str)}
            if are_typos(len(words), len(set(values))):
                raise SeqprobError(
                    f"The covariate {name!r} holds numbers, but also {min(words)!r:.40}. Correct or empty "
                    "that cell, or make the column a Categorical."
                )
            is_category = bool(words)
        columns.append(ranked([spelling(v) or None for v in values], cells) if is_category else values)
    return [Covariates(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | range) or getattr(cell, "ndim", 0) == 1


def _lists(name: str, cells: Any) -> list[list[Value]]:
    """A list of values for each sequence. All of them together decide whether they are numbers."""
    import pandas as pd

    if lone := [cell for cell in cells if not is_list(cell)]:
        raise SeqprobError(
            f"The covariate {name!r} changes, so each sequence needs a list, not {lone[0]!r:.40}."
        )
    flat = pd.Series([value for cell in cells for value in cell], dtype=object)
    values = (record[name] for record in records_of(flat.to_frame(name)))
    return [list(islice(values, len(cell))) for cell in cells]


def ranked(levels: Sequence[str | None], cells: Any) -> list[Value]:
    """The levels that were read from a Series, with their order if it is an ordered Categorical."""
    if not getattr(cells.dtype, "ordered", False):
        return list(levels)
    known: dict[Value, Value] = {}
    for rank, category in enumerate(cells.dtype.categories):
        level = Ranked(spelling(plain_value(category, cells.name)))
        level.rank, known[level] = rank, level
    return [known.get(level, level) for level in levels]


def repeating_columns(columns: Iterable[tuple[str, Any]], sequences: Ints) -> dict[str, Ints] | None:
    """Of some Series, those that may name a unit: each is constant in a sequence, and repeats across them.

    `sequences` has that of each cell, from 0. Returns a code for each sequence; an empty one gets its own.
    """
    found, count = dict[str, Ints](), int(sequences.max()) + 1
    for name, cells in columns:
        codes, values = (cells.astype(str) if cells.dtype == object else cells).factorize()
        is_empty = np.array([str(value).lower() in ("", "none", *NO_NUMBER) for value in values] + [True])
        own, is_filled = len(values) + np.arange(count), ~is_empty[codes]
        own[sequences[is_filled]] = codes[is_filled]
        if np.all((own[sequences] == codes)[is_filled]) and 2 < len(np.unique(own)) <= count / 2:
            found[name] = own
    return found or None


def are_typos(words: int, distinct: int) -> bool:
    """Whether a column has so few words among its distinct values that it is numeric, with typing errors."""
    return 0 < FEW_CODES * words < distinct - words


def plain_value(cell: Any, name: str) -> Value:
    """A cell of the covariate `name` as a string, a float, or None if it is empty."""
    if isinstance(cell, str):  # Excel and R write TRUE, and JSON true
        return cell.capitalize() if cell.lower() in ("true", "false") else str(cell) or None
    if isinstance(cell, Real | Decimal) and not isinstance(cell, bool):
        try:
            number = float(cell)
        except OverflowError:
            number = math.inf if cell > 0 else -math.inf  # type: ignore[operator]
        if abs(number) > LARGEST:
            raise SeqprobError(
                f"The covariate {name!r} is {number:g}, but a number must lie within ±{LARGEST:g}. If that "
                "stands for a missing value, leave the cell empty; or take logarithms."
            )
        return None if math.isnan(number) else number
    if hasattr(cell, "lag"):
        raise SeqprobError(changes_message(name))
    if isinstance(cell, Iterable):
        raise SeqprobError(
            f"The covariate {name!r} is {cell!r:.40}, but must be one category or number. For one that "
            "changes, give Corpus a list for each sequence in covariates=."
        )
    return None if cell is None or str(cell) in ("<NA>", "NaT") else str(cell)


def spelling(value: Value) -> str:
    """A value as a file would hold it, so that 3, 3.0 and "3" are one level."""
    if value is None:
        return ""
    return value if isinstance(value, str) else np.format_float_positional(value, trim="-")


def column(given: Sequence[Any], name: str) -> list[Value]:
    """One covariate of each sequence."""
    for row, record in enumerate(given):
        if not isinstance(record, Mapping):
            raise SeqprobError(f"Input {row} is {record!r:.40}. {missing_covariates_message([name])}")
        if name not in record:
            has = listed([repr(each) for each in record]) or "none"
            raise SeqprobError(f"The covariate {name!r} is absent from input {row}, which has {has:.200}.")
    return [plain_value(record[name], name) for record in given]


def changes_message(name: str) -> str:
    return (
        f"The covariate {name!r} changes within sequences, but this takes one value for each sequence. Leave "
        "it out, or fit LogLinear or RNN to data in which it changes."
    )


def missing_covariates_message(names: Sequence[str]) -> str:
    """The message that asks for these covariates."""
    noun = "covariates" if len(names) > 1 else "covariate"
    return (
        f"This model needs the {noun} {listed([repr(name) for name in names])}: "
        f"read the data with covariates=, or pass given=[{{{names[0]!r}: ...}}], a dict for each sequence."
    )
