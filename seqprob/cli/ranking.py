"""A study's results in the terminal, readable at 80 columns. The report has the rest."""

from typing import Any

from seqprob.cli.output import as_line, console, excerpt, printable
from seqprob.report.ranking import failures, main_cells, metric_cells
from seqprob.report.record import ExplanationRecord
from seqprob.report.sequences import as_spells
from seqprob.report.tables import Cell
from seqprob.results import Results

COLUMNS = {
    "nats_per_token": ("Nats/\ntoken", ".3f"),
    "gap": ("Gap to\ntop", ",.3f"),
    "gap_margin": ("±\n(95%)", ",.3f"),
    "seed_sd": ("Seed\nspread", ".4f"),
    "bleu": ("BLEU", ".1f"),
    "accuracy": ("Accuracy", ".1%"),
    "diagnosis": ("Diagnosis", ""),
    "novelty": ("Novelty", ".1%"),
    "fit_seconds": ("Fit\nsecs", ",.1f"),
}
SHOWN_SAMPLES = 8


def show_results(results: Results, separator: str) -> None:
    if results.explanation is not None:
        show_findings(results.explanation)
    show_ranking(results, separator)


def show_findings(why: ExplanationRecord) -> None:
    """An explanation's first screen. It needs nothing of the study, so it can come before the fits end."""
    console().print(printable(why.summary.split("\n\n")[0]))


def show_ranking(results: Results, separator: str) -> None:
    """All of a study that `show_findings` does not print."""
    screen = console()
    screen.print(_table(*main_cells(results, COLUMNS, metrics=False)))
    if (metrics := metric_cells(results))[1]:  # on their own, since the ranking fills the width
        screen.print(_table(*metrics))
    if "limited" in results.table:
        limits = results.table["limited"].dropna()
        for limit, names in limits.groupby(limits, sort=False).groups.items():
            screen.print(printable(f"Limited by time ({limit}): {', '.join(names)}"))
        screen.print()
    for paragraph in [*failures(results), *results.verdict.split("\n\n")]:
        screen.print(printable(paragraph), end="\n\n")

    if results.run["question"] or not results.fitted:
        return
    if (samples := results.samples.get(results.recommended_name)) is not None:
        shown = samples.head(SHOWN_SAMPLES)
        legend = " (* is in the training data)" if shown["copy"].any() else ""
        screen.print(printable(f"Samples from {results.recommended_name}{legend}:"))
        for sequence, is_copy in zip(shown["sequence"], shown["copy"], strict=True):
            line = as_line(sequence, separator)
            if results.run["kind"] == "panel":
                is_words = isinstance(sequence, str) and results.run["vocabulary"]["unit"] == "word"
                line = as_spells(sequence.split() if is_words else sequence)
            mark = " *" if is_copy else ""
            screen.print(f"  {excerpt(line, screen.width - 4)}{mark}")
        screen.print()


def _table(headings: list[str], rows: list[list[Cell]]) -> Any:
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, padding=(0, 1, 0, 0))
    for heading, first in zip(headings, rows[0], strict=True):
        justify: Any = "left" if first.number is None else "right"
        table.add_column(heading, justify=justify, no_wrap=heading != headings[0], overflow="fold")
    for row in rows:
        table.add_row(*(printable(cell.text) for cell in row))
    return table
