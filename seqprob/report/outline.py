"""The report's topics in order, and the web page and its Markdown twin that follow this one outline."""

from __future__ import annotations

import base64
import functools
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any, NamedTuple

from seqprob.compare.ranking import Ranking
from seqprob.compare.rows import Ablations
from seqprob.report import checks, data, differences, drivers, fits, learned, ranking, samples, waits
from seqprob.report.blocks import Block, Section, Sketch
from seqprob.report.drawing import DPI, WIDTH, NothingToDraw, house_style, laid_out, rendered
from seqprob.report.first_screen import first_screen
from seqprob.report.methods import methods_section
from seqprob.report.record import ExplanationRecord, Record, StudyRecord
from seqprob.report.sequences import has_states
from seqprob.report.tables import frames, markdown_table
from seqprob.utils.deadline import Stage, seconds_left
from seqprob.utils.text import chance, markdown_text, percent

if TYPE_CHECKING:
    import pandas as pd


class Picture(NamedTuple):
    name: str
    caption: str
    svg: str  # in base64
    png: bytes


class Outline(NamedTuple):
    title: str
    lead: list[Block]  # the first screen
    sections: dict[str, list[Block]]
    shown: list[str]  # the sections that come first; the page folds the others


def evidence(ranked: Ranking, ablations: Ablations) -> dict[str, pd.DataFrame]:
    """The topics' tables. They are stored with a study, whose report then needs neither data nor fits."""
    tables = data.data_summary(ranked.plan.train, ranked.plan.kind)
    if ranked.finished:
        tables |= frames({"twins": ranking.ablation_lines(ranked, ablations)})
        tables |= learned.learned_tables(ranked) | samples.sample_tables(ranked)
        tables |= fits.fit_tables(ranked) | differences.difference_tables(ranked)
    return tables


def study_outline(results: StudyRecord, workers: Executor | None = None) -> Outline:
    """With `workers`, its figures are drawn side by side."""
    why = results.explanation
    sections = {
        **_of_the_data(results),
        "Waits": waits.waits_section(results),
        "Examples": samples.examples_section(results),
        "Samples": samples.samples_section(results),
        "Novelty": samples.novelty_section(results),
        "Fit against the bound": fits.bound_section(results),
        "Ranking": ranking.ranking_section(results),
        "Your metrics": ranking.metrics_section(results),
        "Methods": methods_section(results),
        "The data": data.data_section(results),
        "What drives the sequences": () if why is None else drivers.drivers_section(why),
        "The verdict in full": [Block("verdict", results.verdict)],
        "What a readable model learned": learned.learned_section(results),
        "What the covariates add": ranking.covariates_section(results),
        "Checks": checks.checks_section(results),
        "Real against sampled": samples.realism_section(results),
        "Each model in numbers": fits.numbers_section(results),
        "Learning curves": fits.curves_section(results),
        "Where the models differ": differences.differences_section(results),
        "Least likely test data": differences.surprises_section(results),
        "Tuning": fits.tuning_section(results),
        "Notes": [Block("list", results.notes)] if results.notes else [],
    }
    shown = [*_leading(results), "Ranking", "Your metrics", "Methods"]
    return _outline("Which model explains these sequences?", results, sections, shown, workers)


def explanation_outline(why: ExplanationRecord) -> Outline:
    notes = [note for note in why.run["notes"] if note not in why.summary]
    sections = {
        **_of_the_data(why),
        "Notes on the data": [Block("list", notes)] if notes else [],
        "The terms and their effects": drivers.drivers_section(why),
        "Methods": methods_section(why),
        "The data": data.data_section(why),
    }
    shown = ["Notes on the data", *_leading(why), "The terms and their effects", "Methods"]
    return _outline("What drives these sequences?", why, sections, shown)


def _of_the_data(results: Record) -> dict[str, Section]:
    return {
        "States over time": data.states_section(results),
        "The map": data.map_section(results),
        "Outcomes": data.outcomes_section(results),
    }


def _leading(results: Record) -> list[str]:
    """The sections that suit this kind of data."""
    if results.run.get("inputs"):
        return ["Examples"]
    if not has_states(results):
        return ["Samples", "Novelty", "Fit against the bound"]
    if results.run["kind"] == "panel":
        return ["States over time"]
    if results.run["kind"] == "sequences" and results.run["vocabulary"]["unit"] != "char":
        return ["The map", "Waits", "Outcomes"]
    return ["The map", "Waits", "States over time", "Samples"]


def _outline(
    title: str,
    results: Record,
    sections: Mapping[str, Iterable[Block | Sketch]],
    shown: list[str],
    workers: Executor | None = None,
) -> Outline:
    ordered = {name: sections[name] for name in [*shown, *sections] if name in sections}
    filled = _filled(results, ordered, workers)
    return Outline(title, list(first_screen(results)), filled, [name for name in shown if name in filled])


def _filled(
    results: Record, sections: Mapping[str, Iterable[Block | Sketch]], workers: Executor | None
) -> dict[str, list[Block]]:
    """With the figures drawn, and without the sections that then have nothing to show."""
    parts = [(title, part) for title, section in sections.items() for part in section]
    sketches, draw = (
        [part for _, part in parts if isinstance(part, Sketch)],
        functools.partial(_figure, results),
    )
    figures = workers.map(draw, sketches) if workers else map(draw, sketches)
    filled: dict[str, list[Block]] = {}
    for title, part in parts:
        for block in next(figures) if isinstance(part, Sketch) else [part]:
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
        canvas = Figure(figsize=(WIDTH, sketch.height), dpi=DPI, layout="constrained")
        try:
            draw(results, canvas.subplots(), **options)
        except NothingToDraw:
            return []
    png, svg = rendered(laid_out(canvas), "png"), base64.b64encode(rendered(canvas, "svg")).decode()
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
    environment.filters |= {
        "text": markdown_text,
        "percent": percent,
        "chance": chance,
        "table": lambda cells: markdown_table(*cells),
    }
    return environment


def render(template: str, outline: Outline, version: str) -> str:
    """`template` is `index.html` or `report.md`."""
    return _templates().get_template(template).render(outline._asdict(), version=version)


def html_summary(results: StudyRecord) -> str:
    """The first screen and the ranking, for a notebook."""
    table = Block("table", ranking.ranking_cells(results, ranking.ON_THE_PAGE))
    return html_of(
        [*first_screen(results), table, *(Block("text", text) for text in ranking.failures(results))]
    )


def html_of(blocks: Iterable[Block]) -> str:
    macros = _templates().get_template("blocks.html").module
    return "".join(getattr(macros, kind)(content) for kind, content in blocks)
