"""Forecasts with the error of the fit, as the columns of a table."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from warnings import catch_warnings

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.inference.draws import FEWEST_DRAWS, Draws
from seqprob.inference.forecasting import REPLICATES, Forecast, StillGoing
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.errors import SeqprobWarning
from seqprob.utils.intervals import effective_count, wilson_interval
from seqprob.utils.validation import check_int, check_number

if TYPE_CHECKING:
    import pandas as pd

DRAWN_REPLICATES = 2  # of the sampled futures under each draw: the fewest that show their own error
SMALL = 20_000  # tokens and figures; a larger forecast is repeated under the fewest draws

Forecaster = Callable[[Any, int, int], Forecast]  # from a distribution, a seed and a number of replicates


def figures(
    fitted: Any, data: Encoded, forecaster: Forecaster, seed: int, interval: float | None = 0.95
) -> dict[str, Floats]:
    """The columns of `forecast` that hold numbers, each (prefixes, targets). NaN is an unknown error."""
    check_int("seed", seed, 0)
    check_number("interval", interval, above=0, below=1, optional=True)
    found = forecaster(fitted, seed, REPLICATES)
    (means, errors), multiplier = np.full((2, *found.values.shape), np.nan), np.nan
    if interval and found.values.size and (draws := fitted.parameter_draws()):
        if data.has_gaps or found.errors.any() or len(data.tokens) + found.values.size > SMALL:
            draws = draws._replace(members=draws.members[:FEWEST_DRAWS])
        (means, errors), multiplier = _spread(draws, forecaster, found, seed), draws.multiplier(interval)
    shares = np.minimum(found.values, 1)
    # A share at or near 0 or 1 implies no sample size for its error, so there the draws' mean gives it.
    is_extreme = 2 * shares * (1 - shares) < means * (1 - means)
    counts = effective_count(np.where(is_extreme, means, shares), errors)
    low, high = wilson_interval(shares, counts, multiplier)
    return {
        "probability": found.values,
        "se": errors,
        "low": low,
        "high": high,
        "monte_carlo_se": found.errors,
    }


def as_table(data: Encoded, targets: Ints, found: dict[str, Floats]) -> pd.DataFrame:
    """`figures`, with a row for each prefix and target."""
    import pandas as pd

    rows, names = np.repeat(np.arange(len(data)), len(targets)), np.array(data.vocabulary.outcomes, object)
    columns = {
        "sequence": rows,
        "id": pd.Series(data.by_sequence.get("ids", np.full(len(data), None))[rows], dtype=object),
        "outcome": pd.Series(np.tile(names[targets], len(data)), dtype=object),
    }
    return pd.DataFrame(columns | {name: values.ravel() for name, values in found.items()})


def _spread(draws: Draws, forecaster: Forecaster, found: Forecast, seed: int) -> Floats:
    """The draws' mean forecast, and their spread with the sampling error of `found` in place of theirs."""
    sums, squares, noise = np.zeros((3, *found.values.shape))
    for number, member in enumerate(draws.members, 1):
        try:
            with catch_warnings(action="ignore", category=SeqprobWarning):  # the fit itself gave them
                drawn = forecaster(member, seed + number, DRAWN_REPLICATES)
        except StillGoing:
            return np.full((2, *found.values.shape), np.nan)
        changes = drawn.values - found.values
        sums, squares, noise = sums + changes, squares + changes**2, noise + drawn.errors**2
    count = len(draws.members)
    spread = np.maximum(squares - sums**2 / count, 0) / (count - 1)
    # The noise is itself an estimate, so it may not explain away more than half of the spread.
    variances = np.maximum(spread - noise / count, spread / 2) + found.errors**2
    return np.array([found.values + sums / count, np.sqrt(variances).round(12)])
