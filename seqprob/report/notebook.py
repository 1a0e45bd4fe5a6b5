"""How a corpus, a fit and an explanation look in a notebook. The report's templates escape all text."""

from __future__ import annotations

from typing import TYPE_CHECKING

from seqprob.data.corpus import Corpus
from seqprob.distribution import SequenceDistribution
from seqprob.model import spelled
from seqprob.report.blocks import Block
from seqprob.report.learned import plain_cells, tables_of
from seqprob.report.outline import html_of
from seqprob.report.record import ExplanationRecord
from seqprob.report.tables import Cell, cell
from seqprob.utils.text import as_text, counted, shortened, visible

if TYPE_CHECKING:
    import pandas as pd

ROWS, COLUMNS, CHARACTERS = 8, 10, 100


def corpus_html(corpus: Corpus) -> str:
    """Its sizes, and its first sequences with what is known of each."""
    first = corpus[:ROWS]
    columns = {"id": first.ids, "weight": first.weights if (corpus.weights != 1).any() else None}
    if (covariates := first.covariates) is not None:
        columns |= {f"{name} ": covariates[name].tolist() for name in covariates.columns[:COLUMNS]}
    shown = {name: values for name, values in columns.items() if values is not None}
    rows = [
        [
            Cell(shortened(visible(as_text(sequence[:CHARACTERS], corpus.unit)), CHARACTERS)),
            cell(first.lengths[row], ",.0f"),
            *(Cell(shortened(str(values[row]), 30)) for values in shown.values()),
        ]
        for row, sequence in enumerate(first)
    ]
    table = [Block("table", (["sequence", "length", *shown], rows))] if rows else []
    return html_of([Block("text", repr(corpus)[1:-1] + _cut(len(rows), len(corpus), "row")), *table])


def fit_html(fitted: SequenceDistribution) -> str:
    """Its settings and size, and a corner of each of its tables."""
    name, size = spelled(fitted), counted(len(fitted.vocabulary), "outcome")
    blocks, tables = [Block("text", f"{name}, fitted: {size}.")], tables_of(name, fitted)
    for about in tables["learned"].to_dict("records") if tables else ():
        if len(table := tables[f"learned {about['table']}"].iloc[:ROWS, :COLUMNS]):
            cuts = _cut(len(table), about["rows"], "row") + _cut(table.shape[1], about["columns"], "column")
            blocks += [Block("text", about["table"] + cuts), _table(table, about["form"] == "probabilities")]
    return html_of(blocks)


def explanation_html(why: ExplanationRecord) -> str:
    table = why.table.astype({"found": str})
    return html_of([*(Block("text", text) for text in why.summary.split("\n\n")), _table(table, True)])


def _table(table: pd.DataFrame, rounded: bool) -> Block:
    return Block("table", plain_cells(table.round(4) if rounded else table))


def _cut(shown: int, whole: int, noun: str) -> str:
    return f"; {shown} of {counted(whole, noun)}" if shown < whole else ""


# These classes lie in layers that may not import the report, so they get their hooks here.
Corpus._repr_html_ = corpus_html  # type: ignore[attr-defined]
SequenceDistribution._repr_html_ = fit_html  # type: ignore[attr-defined]
ExplanationRecord._repr_html_ = explanation_html  # type: ignore[attr-defined]
