"""A table's columns as covariates: which hold numbers, and which categories."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from seqprob.data.covariates import (
    FEW_CODES,
    NO_NUMBER,
    CovariateNote,
    Covariates,
    Value,
    are_typos,
    ranked,
    repeating_columns,
)
from seqprob.io.changing import stacked_covariates
from seqprob.io.codes import CODES, codes_among, gaps_flag
from seqprob.io.numbers import is_number
from seqprob.io.options import LAYOUTS, gap_marks
from seqprob.io.table import Column, Table
from seqprob.utils.arrays import Ints

_UNIT = re.compile(r"\s*[$€£¥₹%]\s*")


def unit_columns(table: Table, sequences: Ints) -> dict[str, Ints] | None:
    """The unused columns that a covariate may belong to, such as a school. `sequences` has each row's."""
    options, header = table.source.options, table.header
    if not (options.covariates or options.given):
        return None
    used = header.used(options) - header.used(options, ("keep", "where"))
    unused = (
        (name or f"#{at + 1}", table.raw_cells(at)) for at, name in enumerate(header.names) if at not in used
    )
    return repeating_columns((pair for pair in unused if len(pair[1])), sequences)


def read_covariates(
    table: Table, per_sequence: Callable[[Column], Column | None]
) -> tuple[list[Covariates] | None, dict[str, list[Value]]]:
    """The records of the fixed covariates; and the cells of those that change, one column after another.

    `per_sequence` turns a column of the table into one with a row for each sequence, or None if it changes.
    """
    options, header = table.source.options, table.header
    wanted, categories = header.expand(options.covariates or []), header.places(options.categories)
    steps = [place for layout in LAYOUTS for place in header.places(getattr(options, layout))]
    if strays := set(categories) - set(header.places(wanted)):
        raise table.source.error(f"{header.names[min(strays)]!r} is in --categories but not in --covariates.")
    fixed, changing = dict[str, list[Value]](), dict[str, list[Value]]()
    marks = set(gap_marks(options.gaps or []))
    marks |= {f"{mark}.0" for mark in marks}
    for place in header.places(wanted):
        if place in steps:
            raise table.source.error(
                f"{header.names[place] or f'#{place + 1}'!r} is part of the sequences, so as a covariate it "
                "would give them away. Leave it out of --covariates, or of the sequences."
            )
    stacks = stacked_covariates(table)
    taken = {place for pattern in stacks.values() for place in header.places(pattern)}
    alone = [name for name in wanted if header.find(name)[0] not in taken]
    for name, pattern in [*((name, None) for name in alone), *stacks.items()]:
        column = (
            table.column(name, trimmed=True)
            if pattern is None
            else replace(table.stacked(pattern), name=name)
        )
        place = header.places(pattern or [name])[0]
        column = column.single("covariate").mapped(str).mapped(lambda cell: "" if cell in marks else cell)
        is_category = place in categories or table.raw_cells(place).dtype == "category"
        if not is_category and not (is_category := _is_category(amounts := _amounts(column))):
            column = amounts
        single = None if pattern else per_sequence(column)
        own = single or column
        levels = [cell or None for cell in own.cells]
        values = ranked(levels, table.raw_cells(place)) if is_category else _numbers(own)
        (fixed if single else changing)[column.name] = values
        if single and len(blanks := single.blanks()):
            table.source.note(
                CovariateNote.on(
                    column.name,
                    f"The covariate {column.name!r} is empty for {len(blanks):,} of the sequences, which "
                    "makes a level of its own.",
                )
            )
    records = [Covariates(zip(fixed, row, strict=True)) for row in zip(*fixed.values(), strict=True)]
    return records or None, changing


def _amounts(column: Column) -> Column:
    """The column as it is if it holds numbers: with codes empty, and without a currency or percent sign."""
    column = column.mapped(lambda cell: "" if cell in CODES or cell.lower() in NO_NUMBER else cell)
    units = {unit.strip() for cell in column.values for unit in _UNIT.findall(cell)}
    if not units or not all(is_number(_UNIT.sub("", cell)) for cell in column.values if cell):
        return column
    if len(units) > 1:
        raise column.table.source.error(
            f"the covariate {column.name!r} mixes {' and '.join(sorted(units))}. Give it one unit, or name "
            "it in --categories."
        )
    return column.mapped(lambda cell: _UNIT.sub("", cell))


def _is_category(column: Column) -> bool:
    """Whether the column holds words, or nothing at all. A stray word among many numbers is an error."""
    distinct = set(column.values) - {""}
    words = {text for text in distinct if not is_number(text)}
    if are_typos(len(words), len(distinct)):
        rows = np.flatnonzero(column.holds(words.__contains__))
        raise column.error(
            rows,
            f"{column.cells[rows[0]]!r:.40} is not a number, as the column's other cells are. Correct or "
            "empty the cell, or name the column in --categories.",
        )
    return bool(words) or not distinct


def _numbers(column: Column) -> list[Value]:
    if codes := codes_among(source := column.table.source, column.values):
        raise column.error(
            np.flatnonzero(column.holds(codes.__contains__)),
            f"{codes[0]} usually means 'not known'. If so, use {gaps_flag(source, codes)}; if it is a value, "
            "--verbatim.",
        )
    values: list[Any] = [None if math.isnan(value) else value for value in column.numbers().tolist()]
    distinct = set(values) - {None}
    if 2 < len(distinct) <= FEW_CODES and all(map(float.is_integer, distinct)):
        column.table.source.warn(
            CovariateNote.on(
                column.name,
                f"The covariate {column.name!r} is read as a number, so its values count as ordered. If "
                f"its {len(distinct)} values are codes, name it in --categories.",
            )
        )
    return values
