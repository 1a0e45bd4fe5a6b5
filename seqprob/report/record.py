"""All that a report is made from: what `Results` and `Explanation` hold, without the fitted models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from seqprob.findings.record import finding_table

if TYPE_CHECKING:
    import pandas as pd


def check_table(checks: Mapping[str, tuple[bool, str]]) -> pd.DataFrame:
    import pandas as pd

    table = pd.DataFrame(list(checks.values()), pd.Index(list(checks), name="check"), ["passed", "message"])
    return table.astype({"passed": bool})


@dataclass(frozen=True, eq=False, repr=False)
class ExplanationRecord:
    """What drives the sequences: all that an explanation's page is made from.

    Args:
        table: A row for each term: those found, in the order in which they entered, and then the others. Its
            columns are `gain`, `gain_se`, `gain_margin`, `p_value` and `found`.
        summary: The findings in words, with an empty line between paragraphs.
        evidence: The tables behind the sentences and figures, by name, such as "memory" and "effects".
        run: What was read and sampled, the notes on the data, the seed, and the versions of the libraries.
        findings: A row for each claim of the summary, with its estimate, interval, counts and sentence.
    """

    table: pd.DataFrame
    summary: str
    evidence: Mapping[str, pd.DataFrame]
    run: Mapping[str, Any]
    findings: pd.DataFrame = field(default_factory=lambda: finding_table([]), kw_only=True)


@dataclass(frozen=True, eq=False, repr=False)
class StudyRecord:
    """All that a study's report is made from.

    Args:
        table: A row for each model, the lowest test loss first.
        scores: The log-probability of each test sequence under each model, indexed by id or by row of the
            data. For running text, a row is a block.
        verdict: The conclusion in words, and then a paragraph for each reason to doubt it.
        notes: What was dropped, unseen or doubtful.
        samples: Each model's draws, with the columns `sequence` and `copy`, which says whether the draw is
            in the training data.
        evidence: The tables behind the figures, by name. Only those that apply to the study are there.
        run: The record of the study that `run.json` holds: the split, the seeds, each model's settings and
            the versions of the libraries.
        checks: A row for each check that applies, with the columns `passed` and `message`.
        explanation: What drives the sequences, as `explain` returns it, or None if the study has none.
        findings: A row for each claim of the verdict, with its estimate, interval, counts and sentence.
    """

    table: pd.DataFrame
    scores: pd.DataFrame
    verdict: str
    notes: Sequence[str]
    samples: Mapping[str, pd.DataFrame]
    evidence: Mapping[str, pd.DataFrame]
    run: Mapping[str, Any]
    checks: pd.DataFrame = field(kw_only=True)
    explanation: ExplanationRecord | None = field(default=None, kw_only=True)
    findings: pd.DataFrame = field(kw_only=True)


Record = StudyRecord | ExplanationRecord


def explanation_of(results: Record) -> ExplanationRecord | None:
    return results if isinstance(results, ExplanationRecord) else results.explanation
