"""The results table as cells for people, and as Markdown, LaTeX and CSV."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from seqprob.metrics.means import Mean, columns_of, digits_for
from seqprob.metrics.paired import DIGITS
from seqprob.report.findings import Findings
from seqprob.utils.text import as_text_cell, latex_text, markdown_text

if TYPE_CHECKING:
    import pandas as pd


class Cell(NamedTuple):
    text: str
    number: float | None = None  # what the page sorts by; NaN for an empty cell among numbers


Cells = tuple[list[str], list[list[Cell]]]

HELD_OUT = "(held-out data)"

# Column: (heading, format). A column that is absent or empty in a study is left out.
RANKING = {
    "nats_per_token": ("Nats per token", ".3f"),
    "bits_per_token": ("Bits per token", ".3f"),
    "perplexity": ("Perplexity", ",.2f"),
    "gap": ("Gap to top", ",.3f"),
    "gap_margin": ("± (95%)", ",.3f"),
    "standing": ("Standing", ""),
    "seed_sd": ("Spread over seeds", ".4f"),
    "bleu": ("BLEU", ".1f"),
    "chrf": ("chrF", ".1f"),
    "accuracy": ("Accuracy", ".1%"),
    "diagnosis": ("Diagnosis", ""),
    "limited": ("Limited by time", ""),
    "novelty": ("Novelty", ".1%"),
    "parameters": ("Parameters", ",.0f"),
    "fit_seconds": ("Fit seconds", ",.1f"),
}
LIKELIHOODS = {
    "nats_per_token": ("Test", ".3f"),
    "valid_nats": ("Validation", ".3f"),
    "train_nats": ("Training", ".3f"),
    "bound_nats": ("Bound", ".3f"),
    "top1": ("Top-1 accuracy", ".1%"),
    "top3": ("Top-3 accuracy", ".1%"),
    "settings": ("Fitted as", ""),
}
NEWNESS = {
    "novelty": ("New", ".1%"),
    "distinct": ("Distinct", ".1%"),
    "distinct_novelty": ("New among distinct", ".1%"),
    "edit_distance": ("Edits to nearest", ".2f"),
    "copied_run": ("Copied run", ".1f"),
}
ABLATIONS = {
    "without": ("Set beside", ""),
    "nats_per_token": ("With", ".3f"),
    "nats_without": ("Without", ".3f"),
    "gain": ("Gain", ".3f"),
    "gain_margin": ("± (95%)", ".3f"),
}
SWEEPS = {
    "settings": ("Settings", ""),
    "stage": ("Fit", ""),
    "valid_nats": ("Validation nats per token", ".4f"),
    "outcome": ("Outcome", ""),
}
STANDINGS = {  # by whether a row is recommended, and whether it is tied with the top row
    (True, True): "recommended, tied",
    (True, False): "recommended",
    (False, True): "tied",
    (False, False): None,
}


def cell(value: Any, form: str = "") -> Cell:
    if not form:
        return Cell(value if isinstance(value, str) else "")
    number = math.nan if value is None else float(value)
    text = "" if math.isnan(number) else format(number, f"z{form}")
    return Cell(text.replace("inf", "∞").replace("-", "−"), number)


def table_cells(table: pd.DataFrame, columns: dict[str, tuple[str, str]], first: str = "Model") -> Cells:
    shown = [name for name in columns if name in table and table[name].notna().any()]
    rows = [
        [Cell(str(label)), *(cell(row[name], columns[name][1]) for name in shown)]
        for label, row in table.iterrows()
    ]
    return [first, *(columns[name][0] for name in shown)], rows


def ranking_cells(
    findings: Findings, columns: dict[str, tuple[str, str]] = RANKING, *, metrics: bool = True
) -> Cells:
    """A margin is never shown as zero, which is also how ties are judged. The top row has none."""
    table = findings.table
    is_top = table.index == table.index[0]
    marks = zip(
        table["recommended"] & (table["nats_per_token"].min() < math.inf),
        table["tied"] & ~is_top & table["gap_margin"].notna(),
        strict=True,
    )
    shown = table.assign(
        diagnosis=table["diagnosis"].where(table["error"].isna(), "not fitted"),
        gap_margin=table["gap_margin"].astype(float).clip(lower=10**-DIGITS).mask(is_top),
        standing=[STANDINGS[mark] for mark in marks],
    )
    headings, rows = table_cells(shown, columns)
    if not metrics:
        return headings, rows
    # The user's metrics go before the size and the time, which matter least.
    costs = {columns[name][0] for name in ("parameters", "fit_seconds") if name in columns}
    at, own = len(headings) - len(costs.intersection(headings)), metric_columns(findings)
    rows = [[*row[:at], *(cells[n] for cells in own.values()), *row[at:]] for n, row in enumerate(rows)]
    return [*headings[:at], *own, *headings[at:]], rows


def failures(findings: Findings) -> list[str]:
    """A sentence for each row that has no figures, with the reason."""
    return [f"{name} was not fitted: {error}" for name, error in findings.table["error"].dropna().items()]


def metric_columns(findings: Findings) -> dict[str, list[Cell]]:
    """Each of the user's metrics for each row, under a heading that has the held-out data's."""
    columns = {}
    for name, (real, *drawn) in _metric_cells(findings).items():
        if any(each.text for each in drawn):
            columns[f"{name} (held-out: {real.text})" if real.text else f"{name} (mean)"] = drawn
    return columns


def metric_cells(findings: Findings) -> Cells:
    """Each model's draws, under a first row for real held-out data."""
    columns = {name: own for name, own in _metric_cells(findings).items() if any(c.text for c in own)}
    lines = zip([HELD_OUT, *findings.table.index], *columns.values(), strict=True)
    return ["Source", *columns], [[Cell(name), *own] for name, *own in lines if any(c.text for c in own)]


def _metric_cells(findings: Findings) -> dict[str, list[Cell]]:
    columns = {}
    for name in findings.run.get("metrics", ()):
        values = findings.table[columns_of(name)].to_numpy(float)
        means = [Mean(*values[0, 3:]), *(Mean(*row) for row in values[:, :3])]
        digits = digits_for(values[:, [0, 3]])
        columns[name] = [
            Cell("" if math.isnan(each.mean) else each.written(digits).replace("-", "−"), float(each.mean))
            for each in means
        ]
    return columns


def newness_cells(table: pd.DataFrame) -> Cells:
    """Each model's draws, under a first row for real held-out data."""
    import pandas as pd

    holdout = {name: table[f"holdout_{name}"].iloc[0] for name in NEWNESS if f"holdout_{name}" in table}
    rows = [pd.DataFrame(holdout, index=[HELD_OUT]), table[list(holdout)].dropna(how="all")]
    return table_cells(pd.concat(rows), NEWNESS, "Source")


def markdown_table(headings: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    rule = ["---" if first.number is None else "---:" for first in rows[0]]
    lines = [map(markdown_text, headings), rule, *([markdown_text(c.text) for c in row] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def latex_table(headings: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    def line(texts: Sequence[str]) -> str:
        return " & ".join(map(latex_text, texts)) + r" \\"

    alignment = "".join("l" if first.number is None else "r" for first in rows[0])
    body = [line([c.text for c in row]) for row in rows]
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", line(headings), r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def csv_table(table: pd.DataFrame) -> str:
    safe = table.map(as_text_cell).rename(index=as_text_cell, columns=as_text_cell)
    return safe.to_csv(lineterminator="\n")
