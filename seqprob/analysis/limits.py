"""What a study did without, to end within `max_seconds`."""

from collections.abc import Iterator

import numpy as np

from seqprob.analysis.rows import OUT_OF_TIME, Row
from seqprob.analysis.standings import Standings
from seqprob.base.text import listed, percent
from seqprob.data.plan import Plan

PARTS = ("training", "validation", "test")


def limit_of(row: Row, plan: Plan) -> str | None:
    """The row's cell in the column `limited`."""
    fits = [fit for by_fold in row.fits for fit in by_fold]
    share = plan.shares[0] * float(np.mean([fit.share for fit in fits]))
    limits = [f"{_share(share)} of the data"] * (share < 1) + ["cut short"] * any(
        f.is_cut_short for f in fits
    )
    return ", ".join(limits) or None


def time_caveats(standings: Standings) -> Iterator[str]:
    plan, sentences = standings.plan, []
    parts = [f"{_share(s)} of the {name} data" for name, s in zip(PARTS, plan.shares, strict=True) if s < 1]
    if parts:
        sentences.append(
            f"To end in time, the study used only {listed(parts)}, and its figures are of those."
        )
    if limited := [row.name for row in standings.finished if row.is_limited]:
        sentences.append(
            f"For lack of time, {listed(limited)} had a sample of the data or a shortened training, so "
            "the ranking says what each model reaches in this time, and not how good it can be."
        )
    if skipped := [row.name for row in standings.rows if row.error == OUT_OF_TIME]:
        sentences.append(f"There was no time for {listed(skipped)}.")
    if sentences:
        yield " ".join([*sentences, "A higher max_seconds (--max-seconds) may give another answer."])


def _share(share: float) -> str:
    return percent(share) if share >= 0.01 else f"{100 * share:.1g}%"
