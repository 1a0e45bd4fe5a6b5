"""Bring a study that an earlier release stored up to the present form."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from seqprob.report.findings import check_table


def migrated(content: dict[str, Any]) -> dict[str, Any]:
    if "checks" not in content:
        content = _from_first_release(content)
    if "bits_per_token" not in (table := content["table"]):
        table.insert(table.columns.get_loc("role") + 1, "bits_per_token", table["nats_per_token"] / np.log(2))
    return content


def _from_first_release(content: Mapping[str, Any]) -> dict[str, Any]:
    """Add the figures per token. It ran no checks and recommended its best model; its words are kept."""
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
    return {**content, "table": table, "run": run, "checks": check_table({})}
