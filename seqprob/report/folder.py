"""A report's files, replaced as a set and without harm to anything else in their folder."""

import base64
import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from pathlib import Path
from typing import Any

from seqprob.io.writing import replacing_set
from seqprob.migration import is_of_unrecorded_report
from seqprob.report import figures
from seqprob.report.outline import Outline, explanation_outline, render, study_outline
from seqprob.report.ranking import ranking_cells
from seqprob.report.record import ExplanationRecord, StudyRecord
from seqprob.report.tables import csv_table, latex_table, markdown_table
from seqprob.utils.errors import SeqprobError

RUN_FILE, RESULTS_FILE = "run.json", "results.study"
MARK = {"written_by": "seqprob"}
PICTURES = (  # every name that a release may have given a picture
    *figures.__all__,
    *(f"learned_{number}" for number in range(1, 4)),
    *(f"example_{number}" for number in range(8)),
)
EXPLANATION_PICTURES = ("state_distribution", "index_plot", "transition_graph", "terms", "memory", "effects")
FORMS = ("png", "svg")
COMMON_FILES = (RUN_FILE, "index.html", "report.md", "table.csv")
STUDY_FILES = (*COMMON_FILES, RESULTS_FILE, "table.md", "table.tex", "scores.csv")
FILES = (*STUDY_FILES, *(f"figures/{picture}.{form}" for picture in PICTURES for form in FORMS))


def claim_folder(out: Path, names: Collection[str] = FILES) -> Path:
    """Make the folder, and refuse it if writing `names` there would fail or replace a file of the user's."""
    own = _own_files(out)
    for name in names:
        if name not in own and os.path.lexists(out / name):
            raise SeqprobError(
                f"{out / name} was not written by a study, or has been changed since, and the report would "
                "replace it. Move it, or choose another folder."
            )
    for folder in sorted({(out / name).parent for name in names}):
        try:
            if folder == out or os.path.lexists(folder):
                folder.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise SeqprobError(
                f"Cannot write to {folder}: {error.strerror or error}. Choose another folder."
            ) from error
    return out


def claim_for_explanation(out: Path) -> Path:
    if (out / RESULTS_FILE).exists():
        raise SeqprobError(
            f"{out} holds a stored study, which the explanation's page would replace. Choose another folder."
        )
    pictures = (f"figures/{name}.{form}" for name in EXPLANATION_PICTURES for form in FORMS)
    return claim_folder(out, [*COMMON_FILES, *pictures])


def write_report(
    results: StudyRecord,
    out: Path,
    save_results: Callable[[Path], None] | None,
    workers: Executor | None = None,
) -> Path:
    """Replace the folder's report as a whole. `save_results` writes its results file, if it has one."""
    claim_folder(out, STUDY_FILES)
    cells = ranking_cells(results)
    files = {
        "table.csv": csv_table(results.table),
        "table.md": markdown_table(*cells),
        "table.tex": latex_table(*cells),
        "scores.csv": csv_table(results.scores),
    }
    return _replace(out, study_outline(results, workers), results.run, files, save_results)


def write_stopped(results: StudyRecord, out: Path) -> None:
    """The report of a study that Ctrl-C stopped. It cannot be reopened, and replaces no finished report."""
    if not has_finished_report(out):
        write_report(results, out, None)


def has_finished_report(out: Path) -> bool:
    run = _run(out)
    return bool(run) and not run.get("stopped")


def write_explanation(why: ExplanationRecord, out: Path) -> Path:
    """Replace the folder's report with an explanation's page, unless a study is stored there."""
    claim_for_explanation(out)
    return _replace(out, explanation_outline(why), why.run, {"table.csv": csv_table(why.table)}, None)


def _replace(
    out: Path,
    outline: Outline,
    run: Mapping[str, Any],
    tables: Mapping[str, str],
    save_results: Callable[[Path], None] | None,
) -> Path:
    files: dict[str, str | bytes] = {
        **tables,
        **{page: render(page, outline, run["versions"]["seqprob"]) for page in ("report.md", "index.html")},
    }
    for kind, content in (block for blocks in outline.sections.values() for block in blocks):
        if kind == "figure":
            files[f"figures/{content.name}.png"] = content.png
            files[f"figures/{content.name}.svg"] = base64.b64decode(content.svg)
        elif kind == "example" and content["picture"]:
            files[f"figures/{content['name']}.png"] = base64.b64decode(content["picture"])
    names = [*files, *([RESULTS_FILE] if save_results else [])]
    claim_folder(out, names)
    with replacing_set(out, [RUN_FILE, *sorted({*names, *_own_files(out)} - {RUN_FILE})]) as scratch:
        for name, data in files.items():
            _write(scratch / name, data)
        if save_results:
            save_results(scratch / RESULTS_FILE)
        record = {**MARK, **run, "files": {name: _checksum(scratch / name) for name in names}}
        _write(scratch / RUN_FILE, json.dumps(record, indent=1) + "\n")
    return out / "index.html"


def _run(out: Path) -> dict[str, Any]:
    """The record of the folder's report; empty if it has none."""
    try:
        run = json.loads((out / RUN_FILE).read_bytes())
        return run if MARK.items() <= run.items() else {}
    except (OSError, ValueError, AttributeError):
        return {}


def _own_files(out: Path) -> set[str]:
    """Those that the folder's report recorded having written, and that nobody has changed since."""
    if not (run := _run(out)):
        return set()
    own, checksums = {RUN_FILE}, run.get("files")
    for name in FILES:
        with suppress(OSError):
            if isinstance(checksums, dict):
                is_own = name in checksums and checksums[name] == _checksum(out / name)
            else:
                is_own = is_of_unrecorded_report(out, name, run)
            if is_own:
                own.add(name)
    return own


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _write(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
