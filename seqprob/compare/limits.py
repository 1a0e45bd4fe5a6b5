"""What a study left out or shortened to end within `max_seconds`, in words."""

from collections.abc import Iterator

import numpy as np

from seqprob.compare.plan import Plan
from seqprob.compare.ranking import Ranking
from seqprob.compare.rows import OUT_OF_TIME, Row
from seqprob.utils.text import listed, percent

PARTS = ("training", "validation", "test")


def limit_of(row: Row, plan: Plan) -> str | None:
    """The row's cell in the column `limited`."""
    fits = [fit for by_fold in row.fits for fit in by_fold]
    share = plan.shares[0] * float(np.mean([fit.share for fit in fits]))
    limits = []
    if share < 1:
        limits.append(f"{percent(share)} of the data")
    if any(fit.is_cut_short for fit in fits):
        limits.append("cut short")
    return ", ".join(limits) or None


def time_caveats(ranking: Ranking) -> Iterator[str]:
    plan, sentences = ranking.plan, []
    shares = zip(PARTS, plan.shares, strict=True)
    if parts := [f"{percent(share)} of the {name} data" for name, share in shares if share < 1]:
        sentences.append(
            f"To end in time, the study used only {listed(parts)}, and its figures are of those."
        )
    if limited := [row.name for row in ranking.finished if row.is_limited]:
        sentences.append(
            f"For lack of time, {listed(limited)} had a sample of the data or a shortened training, so "
            "the ranking says what each model reaches in this time, and not how good it can be."
        )
    if skipped := [row.name for row in ranking.rows if row.error == OUT_OF_TIME]:
        sentences.append(f"There was no time for {listed(skipped)}.")
    if sentences:
        yield " ".join([*sentences, "A higher max_seconds (--max-seconds) may give another answer."])
