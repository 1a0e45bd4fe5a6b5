"""A report's files, written without harm to anything else in their folder."""

import base64
import json
from pathlib import Path

from seqprob.base.errors import SeqprobError
from seqprob.files.archive import replacing
from seqprob.report import figures
from seqprob.report.findings import Findings
from seqprob.report.outline import outline
from seqprob.report.page import render
from seqprob.report.tables import csv_table, latex_table, markdown_table, ranking_cells

RUN_FILE, RESULTS_FILE = "run.json", "results.study"
MARK = {"written_by": "seqprob"}
FILES = (
    RUN_FILE,
    RESULTS_FILE,
    "index.html",
    "report.md",
    "table.csv",
    "table.md",
    "table.tex",
    "scores.csv",
)
PICTURES = (*figures.__all__, *(f"example_{number}" for number in range(8)))


def claim_folder(out: Path) -> Path:
    """Make the folder and mark it as a study's, unless a report would replace a file that no study wrote."""
    if not _is_marked(out):
        for name in (*FILES, *(f"figures/{picture}.png" for picture in PICTURES)):
            if (out / name).exists():
                raise SeqprobError(
                    f"{out / name} was not written by a study, and the report would replace it. "
                    "Move it, or choose another folder."
                )
        _write(out / RUN_FILE, json.dumps(MARK))
    return out


def write_report(findings: Findings, out: Path) -> Path:
    claim_folder(out)
    sections = outline(findings)
    for kind, content in (block for blocks in sections.values() for block in blocks):
        if kind == "figure":
            _write(out / "figures" / f"{content.name}.png", content.png)
        elif kind == "example" and content["picture"]:
            _write(out / "figures" / f"{content['name']}.png", base64.b64decode(content["picture"]))
    cells = ranking_cells(findings.table)
    _write(out / "table.csv", csv_table(findings.table))
    _write(out / "table.md", markdown_table(*cells))
    _write(out / "table.tex", latex_table(*cells))
    _write(out / "scores.csv", csv_table(findings.scores))
    _write(out / RUN_FILE, json.dumps({**MARK, **findings.run}, indent=1) + "\n")
    for page in ("report.md", "index.html"):
        _write(out / page, render(page, findings, sections))
    return out / "index.html"


def _is_marked(out: Path) -> bool:
    try:
        return bool(MARK.items() <= json.loads((out / RUN_FILE).read_bytes()).items())
    except (OSError, ValueError, AttributeError):
        return False


def _write(path: Path, content: str | bytes) -> None:
    with replacing(path) as scratch:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch.write_bytes(
            content.encode(errors="backslashreplace") if isinstance(content, str) else content
        )
