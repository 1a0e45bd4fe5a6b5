"""All that a report is made from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    table: pd.DataFrame  # a row for each model, best holdout first
    scores: pd.DataFrame  # the log-probability of each test sequence under each model
    verdict: str
    notes: Sequence[str]
    samples: Mapping[str, pd.DataFrame]  # each model's draws: `sequence`, and whether it is a `copy`
    evidence: Mapping[str, pd.DataFrame]  # the tables behind the figures; those that apply to the data
    run: Mapping[str, Any]  # what `run.json` holds
