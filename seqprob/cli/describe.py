"""The command that shows what was read, and the short form of that for the others."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TextIO

import numpy as np

from seqprob.cli.flags import DataFile, Reading
from seqprob.cli.output import as_line, console, excerpt, printable, separator_for, showing_notes
from seqprob.data.corpus import Corpus
from seqprob.data.covariates import Value
from seqprob.data.encoded import encode
from seqprob.data.inputs import commonest_kind, input_keys
from seqprob.data.symbols import GAP, Outcome
from seqprob.data.vocabulary import Vocabulary
from seqprob.io import read
from seqprob.io.endings import open_count
from seqprob.metrics.likelihood import bound
from seqprob.utils.errors import SeqprobWarning
from seqprob.utils.text import counted, percent, shortened

SHOWN_SEQUENCES = 5
SHOWN_SYMBOLS = 40
SHOWN_LEVELS = 8
_NOUNS: dict[str | None, str] = {"char": "character", "word": "word", "label": "label"}


def describe(file: DataFile, *, reading: Reading) -> None:
    """Show how a file is read.

    Prints its size, lengths, symbols and first sequences. Try reading flags here before a long fit, since
    every command takes the same ones.

    Examples:
        seqprob describe names.txt
        seqprob describe log.csv --id case --symbol activity --time timestamp
    """
    from rich.table import Table

    # The table's notes hold both the readers' warnings and their log, so neither is shown twice.
    with warnings.catch_warnings(action="ignore", category=SeqprobWarning), showing_notes(False):
        corpus = read(file, **reading)
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for heading, text in _facts(corpus):
        table.add_row(heading, printable(text))
    console().print(table)


def echo(name: object, corpus: Corpus, *, file: TextIO | None = None) -> None:
    """What was read, in a few lines. A person catches a misreading that no rule can."""
    name = "standard input" if str(name) == "-" else name
    lines, counts = [f"Read {name}: {summary(corpus)}."], _observed_counts(corpus)
    if counts:
        shares = [f"{excerpt(repr(s), 30)} {percent(n / counts.total())}" for s, n in counts.most_common(5)]
        lines.append(f"  Commonest: {', '.join(shares)}")
    if span := _span(corpus):
        lines.append(f"  Time: {span}")
    lines.append(f"  First: {_shown(corpus, 0, 90)}")
    print(*map(printable, lines), sep="\n", file=file, flush=True)


def _span(corpus: Corpus) -> str:
    if corpus.step_names or corpus.times is None:
        return " to ".join(corpus.step_names[:1] + corpus.step_names[-1:])
    ends = corpus.times.min(), corpus.times.max()
    if not corpus.is_dated:
        return " to ".join(f"{end:.10g}" for end in ends)
    return " to ".join(
        str(np.datetime64(int(end), "s")).replace("T", " ").removesuffix(" 00:00:00") for end in ends
    )


def _shown(corpus: Corpus, row: int, width: int) -> str:
    separator = separator_for(corpus.reading, corpus.symbols)
    name = "" if corpus.ids is None or corpus.ids[row] == "" else f"{corpus.ids[row]}: "
    given = "" if corpus.given is None else f"{excerpt(as_line(corpus.given[row], separator), width)} → "
    return name + given + excerpt(as_line(corpus.take([row]).openings(width + 1)[0], separator), width)


def summary(corpus: Corpus) -> str:
    inputs = " with inputs" if corpus.inputs else " with covariates" if corpus.given else ""
    counts, noun = _observed_counts(corpus), _NOUNS.get(corpus.unit, "symbol")
    gaps = f" and {counted(corpus.gap_count, 'gap')}" if corpus.gap_count else ""
    if count := open_count(corpus):
        inputs += f" ({count:,} {'probably ' if corpus.ends == 'inferred' else ''}open)"
    return (
        f"{counted(len(corpus), 'sequence')}{inputs}, {counted(counts.total(), noun)} "
        f"({len(counts):,} distinct){gaps}"
    )


def _observed_counts(corpus: Corpus) -> Counter[Outcome]:
    counts = np.bincount(corpus.codes, minlength=len(corpus.symbols)).tolist()
    return Counter({s: n for s, n in zip(corpus.symbols, counts, strict=True) if n and s is not GAP})


def _values(values: Sequence[Value]) -> str:
    if numbers := [value for value in values if isinstance(value, float)]:
        return f"a number from {min(numbers):.10g} to {max(numbers):.10g}"
    levels = Counter(values).most_common()
    shown = ", ".join(f"{level or '(empty)':.40} ({count:,})" for level, count in levels[:SHOWN_LEVELS])
    return f"{shown} and {len(levels) - SHOWN_LEVELS:,} more" if len(levels) > SHOWN_LEVELS else shown


def _facts(corpus: Corpus) -> Iterator[tuple[str, str]]:
    yield "Read", summary(corpus)
    lengths = corpus.lengths
    middle = f"median {np.median(lengths):,.10g}, mean {lengths.mean():,.1f}"
    spread = f"{lengths.min():,} to {lengths.max():,}, {middle}" if np.ptp(lengths) else f"{lengths[0]:,}"
    ending = "an end counts as a token" if corpus.end else "no end is predicted"
    yield "Lengths", f"{spread}; {ending}"

    if span := _span(corpus):
        yield "Time", span

    counts = _observed_counts(corpus)
    more = f" and {len(counts) - SHOWN_SYMBOLS:,} more" if len(counts) > SHOWN_SYMBOLS else ""
    listed = " ".join(
        repr(shortened(s, 40) if isinstance(s, str) else s) for s, _ in counts.most_common(SHOWN_SYMBOLS)
    )
    once = list(counts.values()).count(1)
    rare = f"; {once:,} seen only once" if once else ""
    yield "Alphabet", f"{listed}{more} (commonest first{rare})"

    data = encode(corpus, Vocabulary.from_corpus(corpus), quiet=True)
    if corpus.gap_count:
        yield (
            "Gaps",
            f"{corpus.gap_count:,} ({percent(corpus.gap_count / len(corpus.codes))} of the steps), in "
            f"{counted(int(np.sum(data.totals(data.gaps) > 0)), 'sequence')}. They are assumed missing at "
            "random: whether a step was observed must not depend on what it held.",
        )
    if has_covariates := bool(corpus.covariate_names or corpus.paths):
        data = data.without_input()
    distinct = len(set(data.pair_keys()))
    yield "Duplicates", f"{len(corpus) - distinct:,} ({counted(distinct, 'distinct sequence')})"
    lines = [f"{name}: {_values(corpus.covariate(name))}" for name in corpus.covariate_names]
    for name, paths in corpus.paths.items():
        recorded = [value for path in paths for value in path[corpus.lag :]]
        lines.append(f"{name}: changes, with a lag of {corpus.lag}; {_values(recorded)}")
    for number, line in enumerate(lines):
        yield "" if number else "Covariates", line
    if corpus.inputs:
        yield "Inputs", f"{commonest_kind(corpus.inputs)}, {input_keys(corpus.inputs).max() + 1:,} distinct"
    if np.any(corpus.weights != 1):
        weights = corpus.weights
        yield (
            "Weights",
            f"{corpus.weight_kind}, {weights.min():g} to {weights.max():g}, total {weights.sum():,.10g}",
        )
    if corpus.groups is not None:
        yield "Groups", f"{len(set(corpus.groups)):,}"
    if data.token_count and not data.has_gaps:
        best = bound(data)
        per_token = f"{abs(best) / data.token_count:.4f} nats per token"
        models = "a model without the covariates" if has_covariates else "any model"
        yield "Bound", f"{best:,.4f}, the highest log-likelihood that {models} can reach ({per_token})"
    for note in corpus.notes:
        yield "Note", note
    for row in range(min(len(corpus), SHOWN_SEQUENCES)):
        yield "" if row else "First", _shown(corpus, row, 130)
