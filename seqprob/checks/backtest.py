"""How well a model forecasts: cut finished sequences short, and see what came after."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.inputs import input_keys
from seqprob.distribution import SequenceDistribution
from seqprob.inference import forecasting
from seqprob.metrics.paired import Estimate, paired_difference
from seqprob.utils.arrays import Floats, Ints, offsets_of, ranges
from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import check_int

MOST_CUTS = 1000
BIN_EDGES = (0.05, 0.2, 0.4, 0.6, 0.8, 0.95)


class Agreement(NamedTuple):
    """A set of forecasts beside what happened."""

    size: int
    forecast: float  # the mean forecast
    observed: float  # how often the outcome occurred
    excess: Estimate  # of the forecasts over what happened


class Backtest(NamedTuple):
    """The result for one outcome. The Brier score is the mean squared error of the forecasts."""

    overall: Agreement
    brier: float
    base_brier: float  # of always forecasting the observed rate
    gain: Estimate  # `base_brier` minus `brier`
    bins: dict[tuple[float, float], Agreement]


def backtest(
    fitted: SequenceDistribution,
    data: Encoded,
    targets: Ints,
    horizon: int | None,
    cut: int | None,
    seed: int,
) -> tuple[list[Backtest], int]:
    """A result for each target, and the number of sequences that were cut."""
    check_int("cut", cut, 0, optional=True)
    check_int("horizon", horizon, optional=True)
    check_int("seed", seed, 0)
    rows, cuts = _cuts(data, horizon, cut, np.random.default_rng(seed))
    starts = data.offsets[rows]
    prefixes = data.stretches(rows, starts, cuts + data.vocabulary.end)  # a forecast ignores the last token
    values, errors = forecasting.forecast(fitted, prefixes, targets, horizon, seed)
    spans = np.minimum(data.lengths[rows] - cuts, min(horizon or len(data.tokens), len(data.tokens)))
    futures = data.tokens[ranges(starts + cuts, spans)]
    if np.any(futures == data.vocabulary.gap_id):
        raise SeqprobError(
            "A back-test needs to know what happened, and these sequences have gaps after their cuts. "
            "Use sequences without gaps."
        )
    weights = data.weights[rows] * ~np.isnan(values[:, 0])
    if not weights.any():
        raise SeqprobError("The model gives probability zero to every prefix. Use a smoothed model.")
    clusters = rows if data.groups is None else input_keys(data.groups)[rows]
    results = []
    for column, target in enumerate(targets):
        happened = np.logical_or.reduceat(futures == target, offsets_of(spans)[:-1]).astype(np.float64)
        results.append(
            _evaluate(np.nan_to_num(values[:, column]), errors[:, column], happened, weights, clusters)
        )
    return results, len(np.unique(rows))


def _cuts(data: Encoded, horizon: int | None, cut: int | None, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """The row of each cut, and how many symbols come before it.

    Every position in the data is equally likely to be cut. One uniform cut in each sequence would favour
    short futures, and so make even the true model look miscalibrated.
    """
    ahead = 1 if data.vocabulary.end or horizon is None else horizon  # steps that must be observed
    ahead = min(ahead, len(data.tokens) + 1)
    rows, cuts = np.repeat(np.arange(len(data)), data.lengths), data.positions
    usable = (cuts + ahead <= data.lengths[rows]) & (cuts > 0 if cut is None else cuts == cut)
    if data.has_gaps and not data.vocabulary.end:  # with an end, this would favour short futures
        running, here = np.append(0, np.cumsum(data.gaps)), np.arange(len(rows))
        usable &= running[np.minimum(here + ahead, len(rows))] == running[here]
    places = np.flatnonzero(usable & (data.weights[rows] > 0))
    if not len(places):
        raise SeqprobError(
            "No sequence has enough observed symbols after such a cut. Lower --cut or --horizon."
        )
    places = np.sort(rng.permutation(places)[:MOST_CUTS])
    return rows[places], cuts[places]


def _evaluate(chances: Floats, errors: Floats, happened: Floats, weights: Floats, clusters: Ints) -> Backtest:
    def agreement(shares: Floats) -> Agreement:
        forecast, observed = (float(np.average(each, weights=shares)) for each in (chances, happened))
        return Agreement(
            int(np.count_nonzero(shares)),
            forecast,
            observed,
            paired_difference(chances, happened, shares, clusters),
        )

    overall, edges, places = agreement(weights), (0, *BIN_EDGES, 1), np.digitize(chances, BIN_EDGES)
    own = (chances - happened) ** 2 - errors**2  # less the Monte Carlo variance of each forecast
    base = (overall.observed - happened) ** 2
    return Backtest(
        overall,
        max(0, float(np.average(own, weights=weights))),
        float(np.average(base, weights=weights)),
        paired_difference(base, own, weights, clusters),
        {
            (edges[i], edges[i + 1]): agreement(weights * (places == i))
            for i in np.unique(places[weights > 0])
        },
    )
