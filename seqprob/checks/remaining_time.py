"""The back-test of remaining time: do its 80% intervals hold the truth as often as that?"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.endings import silences
from seqprob.distribution import SequenceDistribution
from seqprob.metrics.paired import Estimate, paired_difference
from seqprob.models.timed import TimedDistribution
from seqprob.models.timed.spans import LEVELS, span_text
from seqprob.utils.arrays import Ints
from seqprob.utils.text import counted, percent

if TYPE_CHECKING:
    import pandas as pd

COVERAGE = LEVELS["high"] - LEVELS["low"]


def remaining_check(
    fitted: SequenceDistribution, data: Encoded, rows: Ints, places: Ints, clusters: Ints
) -> pd.Series | None:
    """Forecast from the event before each cut, given that more comes. None if that cannot be judged.

    With open cases, only intervals that closed while the log was observed are judged. That choice does not
    depend on what happened, so it biases nothing, and a case that is still going has surely missed them.
    """
    import pandas as pd

    if not (isinstance(fitted, TimedDistribution) and data.vocabulary.end and "event_times" in data.by_step):
        return None
    events = data.without_end()
    ended, silence = np.nan_to_num(events.by_sequence.get("finished", np.ones(len(data)))), silences(events)
    if data.has_gaps or not places.any() or np.any((ended < 1) & (silence == -np.inf)):
        return None
    rows, places, clusters = (each[places > 0] for each in (rows, places, clusters))
    prefixes = events.stretches(rows, events.offsets[rows], places).replaced(until=None, ends="declared")
    found = fitted.remaining_figures(prefixes.replaced(finished=np.zeros(len(rows))), 0)
    times, is_last = events.by_step["event_times"], places == events.lengths[rows]
    seen = times[events.offsets[rows + 1] - 1] - times[events.offsets[rows] + places - 1]
    is_complete, slack = bool(np.all(ended == 1)), 1e-6 * found["high"]
    is_judged = is_complete | (silence[rows] == -np.inf) | (found["high"] <= seen + silence[rows])
    weights = data.weights[rows] * np.where(is_last, 1 - ended[rows], 1) * is_judged
    if not weights.any():
        return None
    is_over = np.where(is_last, 0, ended[rows])
    sooner = is_over * (seen < found["low"] - slack)
    inside = is_over * (seen <= found["high"] + slack) - sooner
    shares = {"sooner": sooner, "inside": inside, "later": 1 - sooner - inside}
    order = np.argsort(seen)
    constant = seen[order][np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]
    errors = {"error": found["median"] - seen, "base_error": constant - seen}
    columns = shares | {name: abs(own) * (1 if is_complete else np.nan) for name, own in errors.items()}
    return pd.Series(
        {"forecasts": np.count_nonzero(weights)}
        | {name: np.average(own, weights=weights) for name, own in columns.items()}
        | {"margin": paired_difference(inside, 0 * inside, weights, clusters).margin}
    )


def remaining_verdict(row: pd.Series) -> str:
    gap = Estimate(row["inside"] - COVERAGE, margin=row["margin"])
    margin = f" ± {percent(gap.margin)}" if gap.margin > 0 else ""
    judgement = "" if gap.tied else f", which is too {'many' if gap.mean > 0 else 'few'}"
    text = (
        f"Remaining time: of {counted(int(row['forecasts']), 'forecast')} for running cases, "
        f"{percent(row['inside'])}{margin} fell in their 80% interval{judgement}; "
        f"{percent(row['sooner'])} ended sooner and {percent(row['later'])} later."
    )
    if np.isnan(row["error"]):
        return f"{text} Some cases are open, so only intervals that closed while the log was observed count."
    return (
        f"{text} The median was off by {span_text(row['error'], False)} on average, against "
        f"{span_text(row['base_error'], False)} for the best constant. Dates count in days."
    )
