"""Set an outline as a web page or as Markdown."""

import functools
from collections.abc import Mapping
from typing import Any

from seqprob.base.text import markdown_text
from seqprob.report.findings import Findings
from seqprob.report.outline import Block, data_summary
from seqprob.report.tables import markdown_table, ranking_cells

TITLE = "Which model explains these sequences?"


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


def render(template: str, findings: Findings, sections: Mapping[str, list[Block]]) -> str:
    """`template` is `index.html` or `report.md`."""
    values = {"title": TITLE, "findings": findings, "summary": data_summary(findings), "sections": sections}
    return _templates().get_template(template).render(values)


def html_summary(findings: Findings) -> str:
    """The verdict and the ranking, for a notebook."""
    blocks = _templates().get_template("blocks.html").module
    paragraphs = map(blocks.text, findings.verdict.split("\n\n"))
    return "".join([*paragraphs, blocks.table(ranking_cells(findings.table))])
