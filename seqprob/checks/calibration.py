"""How often outcomes came next, against the probability that a model gave them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from seqprob.checks.replicates import CheckedRows
from seqprob.distribution import SequenceDistribution
from seqprob.inference.absorbing import held
from seqprob.inference.stepping import walk
from seqprob.utils.arrays import Floats
from seqprob.utils.intervals import student, wilson_interval

if TYPE_CHECKING:
    import pandas as pd

EDGES = np.array([0.001, 0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97, 0.99])
FEWEST_PREDICTIONS = 10  # in a bin that is shown


class BinTotals(NamedTuple):
    """Sums over the predictions, one for each outcome at each step. Each is (batches, bins)."""

    counts: Floats
    weights: Floats
    expected: Floats  # weight × predicted probability
    hits: Floats  # weight, where the outcome did come next


def calibration(fits: Sequence[SequenceDistribution], sample: CheckedRows) -> pd.DataFrame:
    """A row for each bin of probability, over all outcomes at all steps, with pointwise 95% intervals."""
    import pandas as pd

    tallies = _tallies(fits, sample)
    shown = tallies.counts.sum(axis=0) >= FEWEST_PREDICTIONS
    counts, weights, expected, hits = np.array(tallies)[..., shown]
    total = weights.sum(axis=0)
    predicted, observed = expected.sum(axis=0) / total, np.minimum(hits.sum(axis=0) / total, 1)
    # The effective sample size that the variance between batches implies.
    errors = hits - expected - weights * (observed - predicted)
    variance = np.sum(errors**2, axis=0) / total**2
    with np.errstate(divide="ignore", invalid="ignore"):
        size = np.fmin(
            counts.sum(axis=0), np.where(observed % 1, observed * (1 - observed) / variance, np.nan)
        )
    low, high = wilson_interval(observed, size, student(sample.batch_count - 1))
    return pd.DataFrame(
        {
            "predicted": predicted,
            "observed": observed,
            "low": low,
            "high": high,
            "count": counts.sum(axis=0).astype(np.int64),
        }
    )


def _tallies(fits: Sequence[SequenceDistribution], sample: CheckedRows) -> BinTotals:
    bins = len(EDGES) + 1
    size = sample.batch_count * bins
    sums = BinTotals(*np.zeros((4, size)))
    for fitted, part, batches in zip(fits, sample.parts, sample.batches, strict=True):
        firsts, weights = np.repeat(batches * bins, part.lengths), part.token_weights
        is_compared = part.positions >= sample.context
        for here, log_probs in walk(held(fitted), part if fitted.conditional else part.without_input()):
            if not is_compared[here[0]]:
                continue
            chances, own = np.exp(log_probs), weights[here, None]
            cells = firsts[here, None] + np.searchsorted(EDGES, chances)
            sums.counts[:] += np.bincount(cells.ravel(), minlength=size)
            sums.weights[:] += np.bincount(cells.ravel(), own.repeat(cells.shape[1]), size)
            sums.expected[:] += np.bincount(cells.ravel(), (own * chances).ravel(), size)
            np.add.at(sums.hits, cells[np.arange(len(here)), part.tokens[here]], weights[here])
    return BinTotals(*(each.reshape(-1, bins) for each in sums))
