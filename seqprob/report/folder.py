"""A report's files, replaced as a set and without harm to anything else in their folder."""

import base64
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from seqprob.base.errors import SeqprobError
from seqprob.files.writing import replacing, replacing_set
from seqprob.report import figures
from seqprob.report.blocks import Outline
from seqprob.report.findings import Findings, Reasons
from seqprob.report.outline import explanation_outline, study_outline
from seqprob.report.page import render
from seqprob.report.tables import csv_table, latex_table, markdown_table, ranking_cells

RUN_FILE, RESULTS_FILE = "run.json", "results.study"
MARK = {"written_by": "seqprob"}
PICTURES = (  # every name that a release may have given a picture, so that stale ones are removed
    *figures.__all__,
    *(f"learned_{number}" for number in range(1, 4)),
    *(f"example_{number}" for number in range(8)),
)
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
    cells = ranking_cells(findings)
    files = {
        "table.csv": csv_table(findings.table),
        "table.md": markdown_table(*cells),
        "table.tex": latex_table(*cells),
        "scores.csv": csv_table(findings.scores),
    }
    return _replace(out, study_outline(findings), findings.run, files, save_results)


def write_explanation(reasons: Reasons, out: Path) -> Path:
    """Replace the folder's report with an explanation's page, unless a study is stored there."""
    if (out / RESULTS_FILE).exists():
        raise SeqprobError(
            f"{out} holds a stored study, which the explanation's page would replace. Choose another folder."
        )
    claim_folder(out)
    return _replace(
        out, explanation_outline(reasons), reasons.run, {"table.csv": csv_table(reasons.table)}, None
    )


def _replace(
    out: Path,
    outline: Outline,
    run: Mapping[str, Any],
    tables: Mapping[str, str],
    save_results: Callable[[Path], None] | None,
) -> Path:
    files: dict[str, str | bytes] = {
        RUN_FILE: json.dumps({**MARK, **run}, indent=1) + "\n",
        **tables,
        **{page: render(page, outline, run["versions"]["seqprob"]) for page in ("report.md", "index.html")},
    }
    for kind, content in (block for blocks in outline.sections.values() for block in blocks):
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
