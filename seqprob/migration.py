"""Bring a study that an earlier release stored up to the present form."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from seqprob.findings.record import Finding, finding_table

# What a report wrote, besides its pictures, when `run.json` did not yet list its files.
COMMON_FILES = ("run.json", "index.html", "report.md", "table.csv")
STUDY_FILES = (*COMMON_FILES, "results.study", "table.md", "table.tex", "scores.csv")


def migrated(content: dict[str, Any]) -> dict[str, Any]:
    if "checks" not in content:
        content = _from_first_release(content)
    if "bits_per_token" not in (table := content["table"]):
        table.insert(table.columns.get_loc("role") + 1, "bits_per_token", table["nats_per_token"] / np.log(2))
    unset: dict[str, Any] = {"weights": None, "covariates": [], "metrics": [], "signatures": {}}
    run = unset | {"refitted": None, "given": []} | content["run"]
    run["models"] = {name: {"only_scores": False} | model for name, model in run["models"].items()}
    content["run"] = run
    if "surprises" in content["evidence"] and "model" not in content["evidence"]["surprises"]:
        content["evidence"]["surprises"]["model"] = table.index[0]
    if why := content.get("explanation"):
        why.run.setdefault("notes", [])
    if "findings" not in content:
        content["findings"] = _stored_findings(content["verdict"])
        content["explanation"] = why and replace(why, findings=_stored_findings(why.summary))
    return content


def _stored_findings(text: str) -> Any:
    """Only the words were kept, so each paragraph is one finding."""
    return finding_table([Finding("stored", details={"text": each})] for each in text.split("\n\n"))


def _from_first_release(content: Mapping[str, Any]) -> dict[str, Any]:
    """Add the figures per token. It ran no checks and recommended its best model; its words are kept."""
    import pandas as pd

    table, scores, run = content["table"], content["scores"], content["run"]
    tokens = {part: np.mean([fold[part]["tokens"] for fold in run["data"]]) for part in run["data"][0]}
    is_text = scores.index.name == "block"
    rows = len(scores) if is_text else np.mean([fold["test"]["weight"] for fold in run["data"]])
    per_token = rows / tokens["test"]
    valid = table["valid_ll"].dropna()
    best = valid[[name for name in run["models"] if name in valid]].idxmax() if len(valid) else None
    table = table.assign(
        gap=0.0 - table["delta"] * per_token,
        gap_se=table["delta_se"] * per_token,
        gap_margin=table["delta_margin"] * per_token,
        valid_nats=0.0 - table["valid_ll"] / tokens["valid"],
        train_nats=0.0 - table["train_ll"] / tokens["train"],
        bound_nats=0.0 - table["bound"] / tokens["train"],
        recommended=table.index == best,
        role=None,
    )
    plan = {"kind": "text" if is_text else "sequences", "observation": scores.index.name}
    run = {**run, **plan, "best": best, "question": None}
    checks = pd.DataFrame([], pd.Index([], name="check"), ["passed", "message"]).astype({"passed": bool})
    return {**content, "table": table, "run": run, "checks": checks}


def is_of_unrecorded_report(out: Path, name: str, run: Mapping[str, Any]) -> bool:
    """A report without checksums wrote the files of its kind, and the pictures that it links, all at once."""
    usual = STUDY_FILES if "models" in run else COMMON_FILES if "versions" in run else ()
    if name not in usual and f"]({name})".encode() not in (out / "report.md").read_bytes():
        return False
    seconds_apart = abs((out / name).stat().st_mtime - (out / "run.json").stat().st_mtime)
    return seconds_apart < 1 or name == "results.study"  # that one came last, and is slow to write
