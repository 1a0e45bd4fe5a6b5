"""How well a model forecasts: cut sequences short, and see what came after."""

from __future__ import annotations

import textwrap
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from seqprob.checks.remaining_time import remaining_check, remaining_verdict
from seqprob.data.corpus import Sequences
from seqprob.data.encoded import Encoded
from seqprob.data.inputs import input_keys
from seqprob.data.symbols import Outcome
from seqprob.distribution import SequenceDistribution
from seqprob.inference import forecasting
from seqprob.metrics.paired import Estimate, paired_difference
from seqprob.models.counts import Markov
from seqprob.utils.arrays import Floats, Ints, ranges
from seqprob.utils.errors import SeqprobError, SeqprobWarning
from seqprob.utils.text import counted, percent, visible
from seqprob.utils.validation import check_int

if TYPE_CHECKING:
    import pandas as pd

MOST_CUTS = 1000
BIN_EDGES = (0.05, 0.2, 0.4, 0.6, 0.8, 0.95)


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """Forecasts beside what happened, as `backtest` returns them. Each argument is an attribute.

    Args:
        table: A row for each outcome: the number of `forecasts`, the mean `forecast`, how often it was
            `observed`, and the 95% `margin` of their difference. `brier` is the forecasts' mean squared
            error, `base_brier` that of always forecasting the observed rate, and `gain_margin` the 95% margin
            of their difference.
        bins: The same first three columns for each outcome and band of forecasts, from `low` to `high`.
        summary: What was tested, in words.
        remaining_time: For a `Timed` model, the test of its 80% intervals: the number of `forecasts`, the
            shares of cases that ended `sooner`, `inside` and `later`, and the 95% `margin` of the share
            inside. If no case is open, `error` is the mean absolute error of the median, and `base_error`
            that of the best constant. None if there was no such test.
    """

    table: pd.DataFrame
    bins: pd.DataFrame
    summary: str
    remaining_time: pd.Series | None = None

    def __repr__(self) -> str:
        lines = [textwrap.fill(self.summary, 100)]
        if self.remaining_time is not None:
            lines += ["", textwrap.fill(remaining_verdict(self.remaining_time), 100)]
        for row in self.table.itertuples():
            lines += ["", textwrap.fill(f"{visible(str(row.Index))}: {_verdict(row)}", 100)]
            lines.append(f"  {'forecasts':<12}{'count':>7}{'mean':>12}{'observed':>12}")
            for own in self.bins[[outcome == row.Index for outcome in self.bins["outcome"]]].itertuples():
                span, rates = f"{own.low:.0%} to {own.high:.0%}", map(percent, (own.forecast, own.observed))
                lines.append("  {:<12}{:>7,}{:>12}{:>12}".format(span, own.forecasts, *rates))
        return "\n".join(lines)


class _Cuts(NamedTuple):
    rows: Ints
    places: Ints  # how many symbols come before each


def backtest(
    fitted: SequenceDistribution,
    sequences: Sequences,
    outcomes: Iterable[Outcome] | Outcome | None = None,
    horizon: int | None = None,
    *,
    cut: int | None = None,
    seed: int = 0,
) -> Backtest:
    """Test a model's forecasts: cut sequences short, and compare each forecast with what happened.

    A case that is still open, and has not yet met the outcome, counts with its chance of doing so. That is
    estimated from these sequences alone, and the margins allow for it.

    Args:
        fitted: The fitted model.
        sequences: A corpus or a list of sequences that the model was not fitted to.
        outcomes: One outcome, or a list of them. None stands for every symbol.
        horizon: How many steps to look ahead. None looks to the end.
        cut: The number of symbols after which to cut each sequence. None cuts at up to 1,000 random places.
        seed: The seed of those places, and of sampled futures.

    Examples:
        >>> import seqprob as sp
        >>> cases = [["ad", "buy"], ["ad", "quit"]] * 20
        >>> sp.backtest(sp.Markov().fit(cases), cases, "buy", cut=1).table.observed.tolist()
        [0.5]
    """
    import pandas as pd

    check_int("cut", cut, 0, optional=True)
    check_int("horizon", horizon, optional=True)
    check_int("seed", seed, 0)
    if not isinstance(fitted, SequenceDistribution):
        raise SeqprobError(f"backtest takes a fitted model, not {fitted!r:.60}.")
    data, targets = fitted._encode(sequences)[1], forecasting.outcome_ids(fitted.vocabulary, outcomes)
    rows, places = cuts = _cuts(data, horizon, cut, np.random.default_rng(seed))
    prefixes = data.stretches(rows, data.offsets[rows], places).replaced(finished=None)
    values, errors = forecasting.forecast(fitted, prefixes, targets, horizon, seed)
    happened, weights = _happened(data, cuts, targets, horizon), data.weights[rows] * ~np.isnan(values[:, 0])
    if not weights.any():
        raise SeqprobError("The model gives probability zero to every prefix. Use a smoothed model.")
    clusters = rows if data.groups is None else input_keys(data.groups)[rows]
    names, lines, bins, edges = [fitted.vocabulary.outcomes[i] for i in targets], [], [], (0, *BIN_EDGES, 1)
    for name, chances, error, came in zip(names, np.nan_to_num(values.T), errors.T, happened.T, strict=True):
        lines.append(_scores(chances, np.nan_to_num(error), came, weights, clusters))
        bands = np.digitize(chances, BIN_EDGES)
        for band in np.unique(bands[weights > 0]):
            where = {"outcome": name, "low": edges[band], "high": edges[band + 1]}
            bins.append(where | _rates(chances, came, weights * (bands == band)))
    reach = "before the end" if horizon is None else f"within {counted(horizon, 'step')}"
    summary = (
        f"{counted(int(np.count_nonzero(weights)), 'forecast')} of what comes {reach}, in "
        f"{counted(len(np.unique(rows)), 'sequence')}. They are a fair test only if the model was not fitted "
        "to these. The Brier score is the mean squared error, so lower is better. The base rate forecasts "
        "the share that was observed here, whatever the prefix. Margins are for 95% intervals."
    )
    if np.any(happened % 1):
        summary += " Cases that may still be open count with their chance of meeting the outcome later."
    index = pd.Index(names, dtype=object, name="outcome")
    remaining = remaining_check(fitted, data, rows, places, clusters)
    return Backtest(pd.DataFrame(lines, index), pd.DataFrame(bins), summary, remaining)


def _cuts(data: Encoded, horizon: int | None, cut: int | None, rng: np.random.Generator) -> _Cuts:
    """Every position in the data is equally likely to be cut, the last of an open case too.

    One uniform cut in each sequence would favour short futures, and so make even the true model look
    miscalibrated.
    """
    ahead = 1 if data.vocabulary.end or horizon is None else horizon  # steps that must be observed
    ahead = min(ahead, len(data.tokens) + 1)
    whole = data.extended(np.where(data.has_ended | (not data.vocabulary.end), -1, 0))
    rows, cuts = np.repeat(np.arange(len(data)), whole.lengths), whole.positions
    usable = (cuts + ahead <= whole.lengths[rows]) & (cuts > 0 if cut is None else cuts == cut)
    if data.has_gaps and not data.vocabulary.end:  # with an end, this would favour short futures
        running, here = np.append(0, np.cumsum(data.gaps)), np.arange(len(rows))
        usable &= running[np.minimum(here + ahead, len(rows))] == running[here]
    places = np.flatnonzero(usable & (data.weights[rows] > 0))
    if not len(places):
        raise SeqprobError("No sequence has enough observed symbols after such a cut. Lower cut or horizon.")
    places = np.sort(rng.permutation(places)[:MOST_CUTS])
    return _Cuts(rows[places], cuts[places])


def _happened(data: Encoded, cuts: _Cuts, targets: Ints, horizon: int | None) -> Floats:
    """(cuts, targets): 1 or 0 or, where a case is open, its chance under a chain fitted to this data."""
    reach = np.inf if horizon is None else float(min(horizon, 2**62))
    spans = np.minimum(data.lengths[cuts.rows] - cuts.places, reach).astype(np.int64)
    futures = data.tokens[ranges(data.offsets[cuts.rows] + cuts.places, spans)]
    if np.any(futures == data.vocabulary.gap_id):
        raise SeqprobError(
            "A back-test needs to know what happened, and these sequences have gaps after their cuts. "
            "Use sequences without gaps."
        )
    owners = np.repeat(np.arange(len(spans)), spans)
    counts = np.stack([np.bincount(owners, futures == each, len(spans)) for each in targets], axis=1)
    happened = (counts > 0).astype(np.float64)
    is_open = ~data.has_ended[cuts.rows] & (spans < reach) & data.vocabulary.end
    if is_open.any():
        data = data.without_input()
        with warnings.catch_warnings(action="ignore", category=SeqprobWarning):
            chain = Markov(pseudocount=1e-6).fit_encoded(data.counting(), None, 0)
            for left in np.unique(reach - spans[is_open]):
                here = np.flatnonzero(is_open & (reach - spans == left))
                steps = None if left == np.inf else int(left)
                later = forecasting.forecast(chain, data.take(cuts.rows[here]), targets, steps).values
                happened[here] = np.maximum(happened[here], np.round(np.nan_to_num(later), 4))
    return happened


def _rates(chances: Floats, happened: Floats, weights: Floats) -> dict[str, Any]:
    forecast, observed = (float(np.average(each, weights=weights)) for each in (chances, happened))
    return {"forecasts": int(np.count_nonzero(weights)), "forecast": forecast, "observed": observed}


def _scores(
    chances: Floats, errors: Floats, happened: Floats, weights: Floats, clusters: Ints
) -> dict[str, Any]:
    rates, doubt = _rates(chances, happened, weights), happened * (1 - happened)
    own = (chances - happened) ** 2 + doubt - errors**2  # less the Monte Carlo variance of each forecast
    base = (rates["observed"] - happened) ** 2 + doubt
    # With a share f of the variance observed, chances in place of results give f times the true error.
    seen = 1 - float(weights @ doubt) / max(float(weights @ ((chances - happened) ** 2 + doubt)), 1e-300)
    return rates | {
        "margin": paired_difference(chances, happened, weights, clusters).margin / max(seen, 1e-3),
        "brier": max(0, float(np.average(own, weights=weights))),
        "base_brier": float(np.average(base, weights=weights)),
        "gain_margin": paired_difference(base, own, weights, clusters).margin / max(seen, 1e-3),
    }


def _verdict(row: Any) -> str:
    rates = f"forecast {percent(row.forecast)} on average, observed {percent(row.observed)}"
    if row.observed in (0, 1):
        return f"{rates}. Brier score {row.brier:.3f}. The result never varied."
    scores = f"Brier score {row.brier:.3f}, against {row.base_brier:.3f} for the base rate"
    if np.isnan(row.gain_margin):
        return f"{rates}. {scores}. One sequence is too few to judge by."
    gain = Estimate(row.base_brier - row.brier, margin=row.gain_margin)
    if not Estimate(row.forecast - row.observed, margin=row.margin).tied:
        rates += f", so the forecasts are too {'high' if row.forecast > row.observed else 'low'}"
    words = "no clear difference," if gain.tied else "better by" if gain.mean > 0 else "worse by"
    return f"{rates}. {scores}: {words} {gain}."
