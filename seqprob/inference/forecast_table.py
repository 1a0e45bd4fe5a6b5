"""Forecasts with the error of the fit, as the columns of a table."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from warnings import catch_warnings

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.inference.draws import FEWEST_DRAWS, Draws
from seqprob.inference.forecasting import REPLICATES, Forecast, StillGoing
from seqprob.utils.arrays import Floats
from seqprob.utils.errors import SeqprobWarning
from seqprob.utils.intervals import effective_count, wilson_interval
from seqprob.utils.validation import check_int, check_number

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
    errors, multiplier = np.full(found.values.shape, np.nan), np.nan
    if interval and found.values.size and (draws := fitted.parameter_draws()):
        if data.has_gaps or found.errors.any() or len(data.tokens) + found.values.size > SMALL:
            draws = draws._replace(members=draws.members[:FEWEST_DRAWS])
        errors, multiplier = _errors(draws, forecaster, found, seed), draws.multiplier(interval)
    shares = np.minimum(found.values, 1)
    low, high = wilson_interval(shares, effective_count(shares, errors), multiplier)
    return {
        "probability": found.values,
        "se": errors,
        "low": low,
        "high": high,
        "monte_carlo_se": found.errors,
    }


def _errors(draws: Draws, forecaster: Forecaster, found: Forecast, seed: int) -> Floats:
    """The spread of the draws' forecasts, with the sampling error of `found` in place of their own."""
    sums, squares, noise = np.zeros((3, *found.values.shape))
    for number, member in enumerate(draws.members, 1):
        try:
            with catch_warnings(action="ignore", category=SeqprobWarning):  # the fit itself gave them
                drawn = forecaster(member, seed + number, DRAWN_REPLICATES)
        except StillGoing:
            return np.full(found.values.shape, np.nan)
        changes = drawn.values - found.values
        sums, squares, noise = sums + changes, squares + changes**2, noise + drawn.errors**2
    count = len(draws.members)
    spread = np.maximum(squares - sums**2 / count, 0) / (count - 1)
    # The noise is itself an estimate, so it may not explain away more than half of the spread.
    variances = np.maximum(spread - noise / count, spread / 2) + found.errors**2
    return np.sqrt(variances).round(12)
