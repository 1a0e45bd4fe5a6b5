"""Covariates that change: from row to row of an event log, or with a column for each step of a panel."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from seqprob.data.changing import path_of
from seqprob.data.corpus import Corpus
from seqprob.data.covariates import Value
from seqprob.data.observed import DAY
from seqprob.data.rows import as_column
from seqprob.io.header import in_natural_order, stem, waves
from seqprob.io.source import Source
from seqprob.io.table import Table
from seqprob.utils.arrays import Ints
from seqprob.utils.text import counted, listed

Cells = Mapping[str, Sequence[Value]]


def is_pattern(text: str) -> bool:
    return bool(re.search(r"[*?]|\.\.", text))


def stacked_covariates(table: Table) -> dict[str, str]:
    """By name, the patterns among the covariates whose columns are numbered like a panel's steps."""
    options, header, found = table.source.options, table.header, dict[str, str]()
    steps = _names(table, header.channels(options.columns or [])[0])
    # A saved model lists its fixed covariates by name, and its later files may have fewer steps, or none.
    is_remembered = table.source.is_later and options.lag is not None
    for pattern, names in _numbered(table):
        shared = len(set(_waves(names)) & set(_waves(steps)))
        if is_remembered or (len(steps) > 1 and len(steps) in (len(names), shared)):
            name = _without_number(names)
            if name in found or name in _names(table, options.covariates or []):
                raise table.source.error(f"two covariates would be named {name!r}. Rename or drop one.")
            found[name] = pattern
        elif shared > 1:
            table.source.warn(
                f"{pattern!r} lacks a column for some steps, so each of its columns is a covariate that is "
                "known from the start. If they were recorded along the way, they give later steps away. "
                "If not, list them with commas."
            )
    table.source.patterns = found
    return found


def _numbered(table: Table) -> Iterator[tuple[str, list[str]]]:
    """Each set of numbered columns within the covariates' patterns and ranges, and a pattern for it alone."""
    wanted = table.source.options.covariates or []
    for part in wanted.split(",") if isinstance(wanted, str) else wanted:
        every = [] if table.header.find(part) else _names(table, [part])
        for each in dict.fromkeys(map(stem, every)):
            names = [name for name in every if stem(name) == each]
            if _waves(names):
                names = [names[at] for at in in_natural_order(names, list(range(len(names))))]
                yield part if is_pattern(part) and names == every else f"{names[0]}..{names[-1]}", names


def _names(table: Table, wanted: str | Sequence[str]) -> list[str]:
    return [table.header.names[place] for place in table.header.places(wanted)]


def _waves(names: Sequence[str]) -> list[int]:
    """As `waves`, but a lone name has its last number."""
    return waves(names) if len(names) != 1 else list(map(int, re.findall(r"\d+", names[0])[-1:]))


def _without_number(names: Sequence[str]) -> str:
    """What the names share, as `married` in `married15` and `married16`."""
    other = names[1] if len(names) > 1 else re.sub(r"\d+(?=\D*$)", r"\g<0>0", names[0])
    parts = zip(re.split(r"(\d+)", names[0]), re.split(r"(\d+)", other), strict=True)
    return "".join(one for one, same in parts if one == same).strip("_.- ") or names[0]


def with_wide(table: Table, panel: Corpus, cells: Cells) -> Corpus:
    """A column goes with the step of its number. Those after a row's last step are its future values."""
    steps, recorded = _waves(panel.step_names), {}
    for name, values in cells.items():
        numbers = _waves(_names(table, [table.source.patterns[name]]))
        columns = np.arange(len(numbers))
        if set(numbers) & set(steps):
            stride = max(np.diff(steps if len(steps) > 1 else numbers)[-1:].sum(), 1)
            later = range(steps[-1] + stride, numbers[-1] + 1, stride)
            columns = np.searchsorted(numbers, [*steps, *later], "right") - 1
        elif panel.step_names and len(numbers) < len(panel.step_names):
            raise table.source.error(
                f"{name!r} lacks a column for some steps, so number its columns like them."
            )
        grid = as_column([*values, *[None] * len(panel)]).reshape(-1, len(panel))[columns].T
        filled = np.max(np.not_equal(grid, np.array(None)) * np.arange(1, len(columns) + 1), axis=1)
        recorded[name] = [
            row[:count] for row, count in zip(grid, np.maximum(filled, panel.lengths), strict=True)
        ]
    return _with_recorded(table.source, panel, recorded)


def with_long(source: Source, corpus: Corpus, log: Corpus, cells: Cells, order: Ints) -> Corpus:
    """`log` has a step for each of the rows in `order`. `corpus` is that, or a panel with gaps put in."""
    if not cells:
        return corpus
    rows = np.split(order, log.offsets[1:-1])
    if corpus is not log:
        slack = 0.25 / (DAY if log.is_dated else 1)  # a grid has whole seconds or numbers
        times = zip(rows, log.event_times or [], corpus.event_times or [], strict=True)
        rows = [np.append(own, -1)[np.searchsorted(old, new + slack) - 1] for own, old, new in times]
    columns = {name: as_column([*values, None]) for name, values in cells.items()}
    return _with_recorded(
        source, corpus, {name: [own[each] for each in rows] for name, own in columns.items()}
    )


def _with_recorded(
    source: Source, corpus: Corpus, recorded: Mapping[str, Sequence[Sequence[Value]]]
) -> Corpus:
    lag = 1 if source.options.lag is None else source.options.lag
    if recorded:
        names = listed(list(map(repr, recorded)))
        seen = f"the value of {counted(lag, 'step')} before" if lag else "the value of that same step"
        source.note(f"Covariates that change: {names}. A step sees {seen} (--lag).", aloud=True)
    return corpus.with_paths(
        {name: [path_of(row, lag) for row in own] for name, own in recorded.items()}, lag
    )
