"""The report's topics in order, and the web page and its Markdown twin that follow this one outline."""

from __future__ import annotations

import base64
import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from seqprob.compare.ranking import Ranking
from seqprob.compare.rows import Ablations
from seqprob.report import checks, data, differences, drivers, fits, learned, ranking, samples, waits
from seqprob.report.blocks import Block, Sketch
from seqprob.report.drawing import WIDTH, NothingToDraw, house_style, rendered
from seqprob.report.record import ExplanationRecord, Record, StudyRecord
from seqprob.report.tables import frames, markdown_table
from seqprob.utils.deadline import Stage, seconds_left
from seqprob.utils.text import markdown_text

if TYPE_CHECKING:
    import pandas as pd

NATS = (
    "A token is one symbol, or the end of a sequence. The loss, in nats per token, is how surprised a model "
    "is by data that it was not fitted to: lower is better, 0 is certainty, and 0.69 is a coin toss. A gain "
    "is a fall in that loss, and ± gives its 95% interval."
)


class Picture(NamedTuple):
    name: str
    caption: str
    svg: str  # in base64
    png: bytes


class Outline(NamedTuple):
    title: str
    lead: list[Block]  # the first screen
    sections: dict[str, list[Block]]


def evidence(ranked: Ranking, ablations: Ablations) -> dict[str, pd.DataFrame]:
    """The topics' tables. They are stored with a study, whose report then needs neither data nor fits."""
    tables = data.data_summary(ranked.plan.train, ranked.plan.kind)
    if ranked.finished:
        tables |= frames({"twins": ranking.ablation_lines(ranked, ablations)})
        tables |= learned.learned_tables(ranked) | samples.sample_tables(ranked)
        tables |= fits.fit_tables(ranked) | differences.difference_tables(ranked)
    return tables


def study_outline(results: StudyRecord) -> Outline:
    why = results.explanation
    sections = {
        "The data": data.data_section(results),
        "What drives the sequences": () if why is None else drivers.drivers_section(why),
        "Waits": waits.waits_section(results),
        "What a readable model learned": learned.learned_section(results),
        "Ranking": ranking.ranking_section(results),
        "Your metrics": ranking.metrics_section(results),
        "What the covariates add": ranking.covariates_section(results),
        "Checks": checks.checks_section(results),
        "Examples": samples.examples_section(results),
        "Samples": samples.samples_section(results),
        "Real against sampled": samples.realism_section(results),
        "Novelty": samples.novelty_section(results),
        "Fit against the bound": fits.bound_section(results),
        "Learning curves": fits.curves_section(results),
        "Where the models differ": differences.differences_section(results),
        "Least likely test data": differences.surprises_section(results),
        "Tuning": fits.tuning_section(results),
        "Notes": [Block("list", results.notes)] if results.notes else [],
    }
    return Outline("Which model explains these sequences?", list(_lead(results)), _filled(results, sections))


def explanation_outline(why: ExplanationRecord) -> Outline:
    sections = {
        "The data": data.data_section(why),
        "The terms and their effects": drivers.drivers_section(why),
    }
    lead = [_finding(why)]
    if notes := [note for note in why.run["notes"] if note not in why.summary]:
        lead += [Block("text", "Notes on the data:"), Block("list", notes)]
    lead.append(Block("aside", NATS))
    return Outline("What drives these sequences?", lead, _filled(why, sections))


def _lead(results: StudyRecord) -> Iterator[Block]:
    """The first screen. One line repeats the recommendation and the failed checks, for a phone's sake."""
    table, passed = results.table, results.checks["passed"]
    facts = []
    if not results.run["question"] and table["nats_per_token"].min() < float("inf"):
        facts += [("Recommended", name, False) for name in table.index[table["recommended"]]]
    if failed := passed.index[~passed].tolist():
        facts.append(("Failed checks" if len(failed) > 1 else "Failed check", ", ".join(failed), True))
    elif facts and len(passed):
        facts.append(("Failed checks", "none", False))
    if facts:
        yield Block("facts", facts)
    if results.explanation is not None:
        yield _finding(results.explanation)
    yield Block("verdict", results.verdict)
    yield Block("aside", NATS)


def _finding(why: ExplanationRecord) -> Block:
    return Block("finding", why.summary.split("\n\n")[0])


def _filled(results: Record, sections: Mapping[str, Iterable[Block | Sketch]]) -> dict[str, list[Block]]:
    """With the figures drawn, and without the sections that then have nothing to show."""
    filled: dict[str, list[Block]] = {}
    for title, section in sections.items():
        for part in section:
            for block in _figure(results, part) if isinstance(part, Sketch) else [part]:
                filled.setdefault(title, []).append(block)
    return filled


def _figure(results: Record, sketch: Sketch) -> list[Block]:
    if seconds_left(Stage.FIGURES) <= 0:
        return [
            Block("aside", "There was no time for a figure here. load_results(...).report(...) draws it.")
        ]
    from matplotlib.figure import Figure

    draw, options = sketch.draw, {} if sketch.table is None else {"table": sketch.table}
    with house_style(alone=True):
        canvas = Figure(figsize=(WIDTH, sketch.height), layout="constrained")
        try:
            draw(results, canvas.subplots(), **options)
        except NothingToDraw:
            return []
    png = rendered(canvas, "png")
    canvas.set_layout_engine("none")  # laying out is most of the cost, and once is enough
    svg = base64.b64encode(rendered(canvas, "svg")).decode()
    caption = sketch.caption or (draw.__doc__ or "").partition("\n")[0]
    return [Block("figure", Picture(sketch.file or draw.__name__, caption, svg, png))]


@functools.cache
def _templates() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("seqprob.report"),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"text": markdown_text, "table": lambda cells: markdown_table(*cells)}
    return environment


def render(template: str, outline: Outline, version: str) -> str:
    """`template` is `index.html` or `report.md`."""
    return _templates().get_template(template).render(outline._asdict(), version=version)


def html_summary(results: StudyRecord) -> str:
    """The finding, the verdict and the ranking, for a notebook."""
    found = [] if results.explanation is None else results.explanation.summary.split("\n\n")[:1]
    paragraphs = (Block("text", text) for text in [*found, *results.verdict.split("\n\n")])
    failed = (Block("text", text) for text in ranking.failures(results))
    return html_of([*paragraphs, Block("table", ranking.main_cells(results)), *failed])


def html_of(blocks: Iterable[Block]) -> str:
    macros = _templates().get_template("blocks.html").module
    return "".join(getattr(macros, kind)(content) for kind, content in blocks)
