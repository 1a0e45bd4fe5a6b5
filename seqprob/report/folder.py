"""A report's files, replaced as a set and without harm to anything else in their folder."""

import base64
import json
from collections.abc import Callable
from pathlib import Path

from seqprob.base.errors import SeqprobError
from seqprob.files.writing import replacing, replacing_set
from seqprob.report import figures
from seqprob.report.findings import Findings
from seqprob.report.outline import outline
from seqprob.report.page import render
from seqprob.report.tables import csv_table, latex_table, markdown_table, ranking_cells

RUN_FILE, RESULTS_FILE = "run.json", "results.study"
MARK = {"written_by": "seqprob"}
PICTURES = (*figures.__all__, *(f"example_{number}" for number in range(8)))
FILES = (
    *(RUN_FILE, RESULTS_FILE, "index.html", "report.md", "table.csv", "table.md", "table.tex", "scores.csv"),
    *(f"figures/{picture}.png" for picture in PICTURES),
)


def claim_folder(out: Path) -> Path:
    """Make the folder and mark it as a study's, unless a report would replace a file that no study wrote."""
    if not _is_marked(out):
        for name in FILES:
            if (out / name).exists():
                raise SeqprobError(
                    f"{out / name} was not written by a study, and the report would replace it. "
                    "Move it, or choose another folder."
                )
        with replacing(out / RUN_FILE) as scratch:
            _write(scratch, json.dumps(MARK))
    return out


def write_report(findings: Findings, out: Path, save_results: Callable[[Path], None] | None) -> Path:
    """Replace the folder's report as a whole. `save_results` writes its results file, if it has one."""
    claim_folder(out)
    sections, cells = outline(findings), ranking_cells(findings.table)
    files: dict[str, str | bytes] = {
        RUN_FILE: json.dumps({**MARK, **findings.run}, indent=1) + "\n",
        "table.csv": csv_table(findings.table),
        "table.md": markdown_table(*cells),
        "table.tex": latex_table(*cells),
        "scores.csv": csv_table(findings.scores),
        **{page: render(page, findings, sections) for page in ("report.md", "index.html")},
    }
    for kind, content in (block for blocks in sections.values() for block in blocks):
        if kind == "figure":
            files[f"figures/{content.name}.png"] = content.png
        elif kind == "example" and content["picture"]:
            files[f"figures/{content['name']}.png"] = base64.b64decode(content["picture"])
    with replacing_set(out, FILES) as scratch:
        for name, data in files.items():
            _write(scratch / name, data)
        if save_results:
            save_results(scratch / RESULTS_FILE)
    return out / "index.html"


def _is_marked(out: Path) -> bool:
    try:
        return bool(MARK.items() <= json.loads((out / RUN_FILE).read_bytes()).items())
    except (OSError, ValueError, AttributeError):
        return False


def _write(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
