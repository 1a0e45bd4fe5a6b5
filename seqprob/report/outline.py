"""What a report says, in order. The page and its Markdown twin both follow this one outline."""

import base64
from collections.abc import Iterable, Iterator, Mapping

from seqprob.report import detail, figures, glossary
from seqprob.report.blocks import Block, Outline, Picture, Sketch
from seqprob.report.data_section import data_section
from seqprob.report.drawing import NothingToDraw
from seqprob.report.findings import Findings, Reasons
from seqprob.report.ranking_section import (
    checks_section,
    covariates_section,
    metrics_section,
    ranking_section,
)
from seqprob.report.reason_sections import learned_section, reasons_section
from seqprob.report.style import WIDTH, house_style, rendered
from seqprob.utils.deadline import Stage, seconds_left


def study_outline(findings: Findings) -> Outline:
    reasons = findings.explanation
    sections = {
        "The data": data_section(findings),
        "What drives the sequences": () if reasons is None else reasons_section(reasons),
        "What a readable model learned": learned_section(findings),
        "Ranking": ranking_section(findings),
        "Your metrics": metrics_section(findings),
        "What the covariates add": covariates_section(findings),
        "Checks": checks_section(findings),
        **{title: section(findings) for title, section in detail.SECTIONS.items()},
    }
    return Outline(
        "Which model explains these sequences?", list(_lead(findings)), _filled(findings, sections)
    )


def explanation_outline(reasons: Reasons) -> Outline:
    sections = {"The data": data_section(reasons), "The terms and their effects": reasons_section(reasons)}
    lead = [_finding(reasons)]
    if notes := [note for note in reasons.run.get("notes", ()) if note not in reasons.summary]:
        lead += [Block("text", "Notes on the data:"), Block("list", notes)]
    lead.append(Block("aside", glossary.NATS))
    return Outline("What drives these sequences?", lead, _filled(reasons, sections))


def _lead(findings: Findings) -> Iterator[Block]:
    """The first screen. One line repeats the recommendation and the failed checks, for a phone's sake."""
    table, checks = findings.table, findings.checks
    facts = []
    if not findings.run["question"] and table["nats_per_token"].min() < float("inf"):
        facts += [("Recommended", name, False) for name in table.index[table["recommended"]]]
    if failed := checks.index[~checks["passed"]].tolist():
        facts.append(("Failed checks" if len(failed) > 1 else "Failed check", ", ".join(failed), True))
    elif facts and len(checks):
        facts.append(("Failed checks", "none", False))
    if facts:
        yield Block("facts", facts)
    if findings.explanation is not None:
        yield _finding(findings.explanation)
    yield Block("verdict", findings.verdict)
    yield Block("aside", glossary.NATS)


def _finding(reasons: Reasons) -> Block:
    return Block("finding", reasons.summary.split("\n\n")[0])


def _filled(
    source: Findings | Reasons, sections: Mapping[str, Iterable[Block | Sketch]]
) -> dict[str, list[Block]]:
    """With the figures drawn, and without the sections that then have nothing to show."""
    filled: dict[str, list[Block]] = {}
    for title, section in sections.items():
        for part in section:
            for block in _figure(source, part) if isinstance(part, Sketch) else [part]:
                filled.setdefault(title, []).append(block)
    return filled


def _figure(source: Findings | Reasons, sketch: Sketch) -> list[Block]:
    if seconds_left(Stage.FIGURES) <= 0:
        return [
            Block("aside", "There was no time for a figure here. load_results(...).report(...) draws it.")
        ]
    from matplotlib.figure import Figure

    draw, options = getattr(figures, sketch.name), {} if sketch.table is None else {"table": sketch.table}
    with house_style(alone=True):
        canvas = Figure(figsize=(WIDTH, sketch.height), layout="constrained")
        try:
            draw(source, canvas.subplots(), **options)
        except NothingToDraw:
            return []
    png = rendered(canvas, "png")
    canvas.set_layout_engine("none")  # laying out is most of the cost, and once is enough
    svg = base64.b64encode(rendered(canvas, "svg")).decode()
    caption = sketch.caption or (draw.__doc__ or "").partition("\n")[0]
    return [Block("figure", Picture(sketch.file or sketch.name, caption, svg, png))]
