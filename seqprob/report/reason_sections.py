"""The sections on what drives the sequences, and on what a readable model learned."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from seqprob.report import glossary
from seqprob.report.blocks import Block, Section, Sketch, height_for_rows
from seqprob.report.findings import Findings, Reasons
from seqprob.report.reason_figures import digits_of, effect_texts
from seqprob.report.tables import Cell, Cells, cell
from seqprob.utils.text import percent, visible

if TYPE_CHECKING:
    import pandas as pd

MOST_DIFFERENCES = 20


def reasons_section(reasons: Reasons) -> Section:
    """All but the summary's first paragraph, which leads the page."""
    if len(reasons.table):
        yield Block(
            "text",
            "A term is one fact on which the next symbol may depend. A term that is found has its gain over "
            "the terms above it, and any other over all those found. The p-value is the chance of so large a "
            "gain from a term that has no effect, multiplied by the number of terms tried.",
        )
        yield Sketch("terms", height_for_rows(len(reasons.table)))
        yield Block("table", _term_cells(reasons.table))
        meanings = {term: glossary.TERMS[term] for term in reasons.table.index if term in glossary.TERMS}
        if others := [str(term) for term in reasons.table.index if term not in meanings]:
            meanings[", ".join(others)] = glossary.COVARIATE
        yield Block("meanings", meanings)
    yield from (Block("text", paragraph) for paragraph in reasons.summary.split("\n\n")[1:])
    if "memory" in reasons.evidence:
        yield Sketch("memory", height_for_rows(len(reasons.evidence["memory"])))
    if (effects := reasons.evidence.get("effects")) is not None and len(effects):
        yield Block("text", glossary.ODDS_RATIOS)
        yield Sketch("effects", _effects_height(effects))
        yield Block("folded", ("These effects in numbers", Block("table", _effect_cells(effects))))
    if (differences := reasons.evidence.get("differences")) is not None and len(differences):
        text = (
            "The transitions that a covariate changes. The counts say how often the outcome came next, in "
            "that context and in the one set against it. The odds ratio also allows for the other terms."
        )
        if len(differences) > MOST_DIFFERENCES:
            text += f" These are the first {MOST_DIFFERENCES} of {len(differences):,}."
        yield Block("text", text)
        yield Block("table", _effect_cells(differences.head(MOST_DIFFERENCES)))


def learned_section(findings: Findings) -> Section:
    if "learned" in findings.evidence:
        listed = findings.evidence["learned"]
        yield Block("text", _which_model(findings, listed["model"].iloc[0]))
        for number, about in enumerate(listed.to_dict("records")):
            yield from _learned(findings, about, f"learned_{number}" if number else "learned")
    if "unreadable" in findings.evidence:
        failures = findings.evidence["unreadable"].to_numpy()
        yield Block(
            "list", [f"{name} has no picture, as its tables() failed. {why}" for name, why in failures]
        )


def _which_model(findings: Findings, name: str) -> str:
    table = findings.table
    chosen = table.index[table["recommended"]][0]
    if name == chosen:
        return f"This is the recommended model, {name}."
    own, other = (cell(table["nats_per_token"][row], ".3f").text for row in (name, chosen))
    return (
        f"The recommended model, {chosen}, has no picture. This is {name}, the best on the validation data "
        f"of those that have one. Its test loss is {own} nats per token, against {other}."
    )


def _learned(findings: Findings, about: dict[Any, Any], file: str) -> Section:
    name, table = about["table"], findings.evidence[f"learned {about['table']}"]
    caption = glossary.TABLES.get(name, f"Its table “{name}”.")
    if about["form"] == "effects":
        if table.empty:
            yield Block("text", "None of its effects has a 95% interval that excludes an odds ratio of 1.")
            return
        if findings.explanation is None or not len(findings.explanation.evidence.get("effects", ())):
            yield Block("text", glossary.ODDS_RATIOS)
        yield Sketch("learned", _effects_height(table), caption, file, table=name)
        yield Block("folded", ("These effects in numbers", Block("table", _effect_cells(table))))
        return
    sizes = zip(table.shape, (about["rows"], about["columns"]), ("rows", "columns"), strict=True)
    if cuts := [f"{shown} of {whole:,} {noun}" for shown, whole, noun in sizes if shown < whole]:
        caption += f" Shown: {' and '.join(cuts)}."
    if about["form"] == "plain":
        yield Block("text", caption)
        yield Block("table", _plain_cells(table))
        return
    if "END" in table:
        caption += " END is the end of a sequence."
    height = 0.9 + 0.19 * len(table) + 0.055 * min(max(map(len, table.columns)), 22)
    yield Sketch("learned", height, caption, file, table=name)


def _effects_height(effects: pd.DataFrame) -> float:
    return 0.8 + sum(0.38 + 0.15 * text.count("\n") for text in effect_texts(effects))


def _term_cells(table: pd.DataFrame) -> Cells:
    digits = digits_of(table)
    rows = [
        [
            Cell(str(term)),
            Cell("yes" if row["found"] else "no"),
            cell(row["gain"], f".{digits}f"),
            cell(max(row["gain_margin"], 10**-digits), f".{digits}f"),
            Cell("< 0.001", row["p_value"]) if row["p_value"] < 0.001 else cell(row["p_value"], ".3f"),
        ]
        for term, row in table.iterrows()
    ]
    return ["Term", "Found", "Gain", "± (95%)", "p-value"], rows


def _effect_cells(table: pd.DataFrame) -> Cells:
    def words(value: Any, empty: str = "") -> Cell:
        return Cell(visible(value) if isinstance(value, str) else empty)

    def line(row: dict[Any, Any]) -> dict[str, Cell]:
        cells = {
            "Term": words(str(row["term"])),
            "Context": words(str(row["context"])),
            "Next": words(row["outcome"], "that symbol"),
            "Odds ratio": Cell(_ratio(row["odds_ratio"]), row["odds_ratio"]),
            "95% interval": Cell(f"{_ratio(row['low'])} to {_ratio(row['high'])}", row["low"]),
        }
        if "count" in row:
            cells["Count"] = _out_of(row["count"], row.get("total", math.nan))
        if "against" in row:
            cells["Against"] = words(row["against"])
        if "other_count" in row:
            cells["Count there"] = _out_of(row["other_count"], row["other_total"])
        return cells

    lines = list(map(line, table.to_dict("records")))
    return list(lines[0]), [list(cells.values()) for cells in lines]


def _ratio(ratio: float) -> str:
    if ratio == 0 or not math.isfinite(ratio):
        return cell(ratio, ".0f").text
    return f"{ratio:.2g}" if not 0.1 <= ratio < 1e6 else f"{ratio:,.{(ratio < 100) + (ratio < 10)}f}"


def _out_of(count: float, total: float) -> Cell:
    if not total > 0:
        return cell(count, ",.0f")
    return Cell(f"{count:,.0f} of {total:,.0f} ({percent(count / total)})", count)


def _plain_cells(table: pd.DataFrame) -> Cells:
    forms = [",.4g" if dtype.kind == "f" else "" for dtype in table.dtypes]
    rows = [[Cell(name), *map(cell, values, forms)] for name, *values in table.itertuples()]
    return [str(table.index.name or ""), *table.columns], rows
