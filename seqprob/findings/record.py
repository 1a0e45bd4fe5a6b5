"""A finding, and the printer that turns findings into a table and into prose."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING, Any

from seqprob.findings.wording import DOUBTS, template
from seqprob.metrics.paired import MISSING, Estimate

if TYPE_CHECKING:
    import pandas as pd

TYPES = {
    **dict.fromkeys(("claim", "subject", "against"), str),
    **dict.fromkeys(("estimate", "low", "high", "count", "total"), float),
    "details": object,
    "doubt": bool,
    "paragraph": int,
    "sentence": str,
}


@dataclass(frozen=True)
class Finding:
    """One claim. Its template in `wording` may use every field, and each of `details`, by name."""

    claim: str
    subject: str = ""  # the model, term, covariate, check or metric that it is about
    estimate: Estimate = MISSING
    against: str = ""  # what the subject is compared with
    interval: tuple[float, float] | None = None  # if it is not the estimate ± its margin
    count: float = math.nan
    total: float = math.nan  # what `count` is out of
    details: Mapping[str, Any] = field(default_factory=dict)  # plain values, since they are stored


def finding_table(paragraphs: Iterable[Iterable[Finding]]) -> pd.DataFrame:
    """A row for each finding, with its sentence."""
    import pandas as pd

    rows = (
        row for number, each in enumerate(filter(None, map(list, paragraphs))) for row in _rows(each, number)
    )
    return pd.DataFrame(rows, columns=list(TYPES)).astype(TYPES)


def _rows(paragraph: Iterable[Finding], number: int) -> Iterator[dict[str, Any]]:
    """A template also sees the `run` of neighbours with its claim, so that one sentence can list them."""
    for claim, neighbours in groupby(paragraph, lambda finding: finding.claim):
        run = list(neighbours)
        shared = {"run": run, "subjects": [finding.subject for finding in run]}
        for finding in run:
            mean, _, margin = finding.estimate
            low, high = finding.interval or (mean - margin, mean + margin)
            cells = vars(finding) | {"low": low, "high": high, "doubt": claim in DOUBTS, "paragraph": number}
            yield cells | {
                "estimate": mean,
                "sentence": template(claim).render(cells | shared, **finding.details),
            }


def prose(findings: pd.DataFrame) -> str:
    """The sentences, with an empty line between paragraphs. One that several findings share is said once."""
    return "\n\n".join(" ".join(own.unique()) for _, own in findings.groupby("paragraph")["sentence"])
