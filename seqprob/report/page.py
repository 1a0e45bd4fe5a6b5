"""Render an outline as a web page or as Markdown."""

import functools
from typing import Any

from seqprob.report.blocks import Outline
from seqprob.report.findings import Findings
from seqprob.report.ranking_section import main_cells
from seqprob.report.tables import failures, markdown_table
from seqprob.utils.text import markdown_text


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


def html_summary(findings: Findings) -> str:
    """The finding, the verdict and the ranking, for a notebook."""
    blocks = _templates().get_template("blocks.html").module
    found = [] if findings.explanation is None else findings.explanation.summary.split("\n\n")[:1]
    paragraphs = map(blocks.text, [*found, *findings.verdict.split("\n\n")])
    return "".join([*paragraphs, blocks.table(main_cells(findings)), *map(blocks.text, failures(findings))])
