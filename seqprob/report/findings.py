"""All that a report is made from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def check_table(checks: Mapping[str, tuple[bool, str]]) -> pd.DataFrame:
    import pandas as pd

    table = pd.DataFrame(list(checks.values()), pd.Index(list(checks), name="check"), ["passed", "message"])
    return table.astype({"passed": bool})


@dataclass(frozen=True, eq=False, repr=False)
class Reasons:
    """What drives the sequences: all that an explanation's page is made from."""

    table: pd.DataFrame  # a row for each term, in the order of entry: gain, gain_se, p_value, found
    summary: str  # paragraphs, with an empty line between them
    evidence: Mapping[str, pd.DataFrame]  # the tables behind the sentences and figures
    run: Mapping[str, Any]  # what was read and sampled, and how it was split


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    table: pd.DataFrame  # a row for each model, best holdout first
    scores: pd.DataFrame  # the log-probability of each test sequence under each model
    verdict: str  # paragraphs, with an empty line between them
    notes: Sequence[str]
    samples: Mapping[str, pd.DataFrame]  # each model's draws: `sequence`, and whether it is a `copy`
    evidence: Mapping[str, pd.DataFrame]  # the tables behind the figures; those that apply to the data
    run: Mapping[str, Any]  # what `run.json` holds
    checks: pd.DataFrame = field(default_factory=lambda: check_table({}), kw_only=True)
    explanation: Reasons | None = field(default=None, kw_only=True)
