"""What the commands write: lines, CSV and text for the terminal."""

import csv
import logging
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.data.symbols import GAP, UNKNOWN, UNKNOWN_SPELLING, Sentinel, can_spell
from seqprob.io.options import gap_marks
from seqprob.io.source import LOG
from seqprob.utils.text import as_text_cell, shortened

if TYPE_CHECKING:
    from rich.console import Console


Ranked = list[list[tuple[Any, float]]]  # for each row of a corpus, results and their scores, best first


def console(*, stderr: bool = False) -> "Console":
    """A console that does not read markup or emoji codes in the user's text."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


@contextmanager
def working(message: str) -> Iterator[None]:
    """Show a spinner and the time taken on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=console(stderr=True), transient=True, refresh_per_second=4) as progress:
        progress.add_task(printable(message))
        yield


class _Pipe:
    """A stream that discards what is written once its reader has gone."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            return self._stream.write(text)
        except BrokenPipeError:
            self._discard()
            return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except BrokenPipeError:
            self._discard()

    def _discard(self) -> None:
        with open(os.devnull, "wb") as nowhere:  # Python flushes again as it exits
            os.dup2(nowhere.fileno(), self._stream.fileno())


@contextmanager
def quiet_on_closed_pipe() -> Iterator[None]:
    """If the reader of a pipe closes it early, as `head` does, the command goes on and writes its files."""
    with redirect_stdout(_Pipe(sys.stdout)) as out, redirect_stderr(_Pipe(sys.stderr)):
        try:
            yield
        finally:
            out.flush()


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(f"Note: {record.getMessage()}"), file=sys.stderr)


@contextmanager
def showing_notes(shown: bool = True) -> Iterator[None]:
    """Show on standard error what the readers did that changes the data's meaning, such as sorting."""
    before = LOG.level, LOG.handlers, LOG.propagate
    LOG.handlers, LOG.propagate = [_Notes() if shown else logging.NullHandler()], False
    LOG.setLevel(logging.INFO)
    try:
        yield
    finally:
        level, LOG.handlers, LOG.propagate = before
        LOG.setLevel(level)


def printable(text: str) -> str:
    """Text on one line, with control characters escaped."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def excerpt(text: str, width: int) -> str:
    return shortened(printable(text[: width + 1]), width)


class Separator(str):
    """What goes between a list's symbols. It carries the gap mark and the unit too, so lines read back."""

    gap = "?"
    unit: str | None = None


def separator_for(reading: Mapping[str, Any], symbols: Iterable[Any]) -> Separator:
    """The file's own separator, or else a space, or ` > ` if some symbols hold spaces."""
    gap = next(filter(None, gap_marks(reading.get("gaps") or [])), Separator.gap)
    spaced = any(" " in str(symbol) for symbol in (gap, *symbols))
    separator = Separator(reading.get("separator") or (" > " if spaced else " "))
    separator.gap, separator.unit = gap, reading.get("unit")
    return separator


def as_line(sequence: Any, separator: str) -> str:
    """A sequence, or an input, as text. A gap is written as the first of the marks in `--gaps`."""
    separator = separator if isinstance(separator, Separator) else Separator(separator)
    if isinstance(sequence, np.ndarray):
        return f"array of {' x '.join(map(str, sequence.shape))}"
    if not isinstance(sequence, list | tuple):
        return (
            UNKNOWN_SPELLING if sequence is UNKNOWN else separator.gap if sequence is GAP else str(sequence)
        )
    spelled = [as_line(symbol, separator) for symbol in sequence]
    # Characters and tokens come as a list only for the sake of a gap.
    is_string = separator.unit not in (None, "word", "label") and can_spell(spelled, separator.unit)
    return ("" if is_string else separator).join(spelled)


def outcome_names(outcomes: Iterable[Any], symbols: Collection[Any]) -> list[Any]:
    """`END` and `UNKNOWN` go by those names, in angle brackets if the user has symbols of those names."""
    names: dict[Any, str] = {sentinel: sentinel.name for sentinel in Sentinel}
    for sentinel in Sentinel:
        while names[sentinel] in symbols:
            names[sentinel] = f"<{names[sentinel]}>"
    return [names.get(outcome, outcome) for outcome in outcomes]


def write_table(corpus: Corpus, rows: Sequence[int], columns: Mapping[str, Iterable[Any]]) -> None:
    """CSV about these rows of the corpus: their ids, then `columns`, then the columns that were kept."""
    table = ({} if corpus.ids is None else {"id": map(corpus.ids.__getitem__, rows)}) | dict(columns)
    for name, values in corpus.columns.items():
        while name in table:
            name += "_kept"
        table[name] = map(values.__getitem__, rows)
    writer = csv.writer(_Lines())
    writer.writerow(map(as_text_cell, table))
    writer.writerows(zip(*(map(as_text_cell, values) for values in table.values()), strict=True))


def write_ranked(corpus: Corpus, ranked: Ranked, separator: str, about: str, result: str, score: str) -> None:
    """A line for each result. A row that has none keeps one line, with empty cells."""
    lines: list[tuple[Any, ...]] = [
        (row, rank if found else "", *pair)
        for row, found in enumerate(ranked)
        for rank, pair in enumerate(found or [("", "")], 1)
    ]
    rows, ranks, results, scores = ([line[cell] for line in lines] for cell in range(4))
    subjects = [as_line(value, separator) for value in (corpus.given or [] if about == "given" else corpus)]
    columns: dict[str, Any] = {about: map(subjects.__getitem__, rows), "rank": ranks}
    write_table(
        corpus, rows, columns | {result: (as_line(value, separator) for value in results), score: scores}
    )


class _Lines:
    """The csv module quotes a cell's carriage return only if rows end in one, so take that off afterwards."""

    def write(self, row: str) -> None:
        sys.stdout.write(f"{row[:-2]}\n")


def write_lines(sequences: Iterable[Any], separator: str) -> None:
    """A sequence a line or, if some have several lines, with an empty line between them."""
    lines = [as_line(sequence, separator) for sequence in sequences]
    if lines:
        print(*lines, sep="\n\n" if any("\n" in line for line in lines) else "\n")
