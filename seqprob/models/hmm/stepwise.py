"""Stepwise EM: an update after each small batch, whose noise escapes poor optima."""

import math
from itertools import cycle, islice

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.models.hmm.em import Tables, normalised
from seqprob.models.hmm.trellis import Trellis

STRETCH = 64  # longer sequences are cut up for the batches
BATCHES = 32
BATCH_TOKENS = (2000, 8000)
PARAMETERS_PER_TOKEN = 16  # past this, updating the tables would cost more than a batch's pass
FEWEST_BATCHES = 8  # on less data, whole iterations are cheap, and validation must watch them all
MOST_PASSES = 32  # over the data, unless many steps are asked for
STEPS_PER_PASS = 25  # of those asked for, each this many allow one pass
RATES = (0.9, 0.1)  # a batch's weight against all those before it, at first and at last
DECAY_FROM = 0.6  # the share of the steps after which the rate falls
AVERAGED = 0.3  # the share of the steps, at the end, whose counts are averaged into the result


def deal_batches(
    data: Encoded, states: int, by_symbol: bool, most: int, rng: np.random.Generator
) -> list[Trellis]:
    """At most `most` random batches; none if the data is too small to gain from them."""
    outcomes = len(data.vocabulary)
    parameters = states * (states * (outcomes if by_symbol else 1) + outcomes)
    size = max(np.clip(len(data.tokens) / BATCHES, *BATCH_TOKENS), parameters / PARAMETERS_PER_TOKEN)
    count = int(len(data.tokens) / size)
    if count < FEWEST_BATCHES or states == 1:
        return []
    begins = np.flatnonzero(data.positions % STRETCH == 0)
    rows = np.searchsorted(data.offsets, begins, side="right") - 1
    pieces = data.stretches(rows, begins, np.diff(begins, append=len(data.tokens)))
    dealt = np.array_split(rng.permutation(len(pieces)), count)
    return [Trellis.of(pieces.take(part), states, by_symbol=by_symbol) for part in dealt[:most]]


def stepwise_em(tables: Tables, prior: Tables, batches: list[Trellis], steps: int, tokens: float) -> Tables:
    """Update from a running mean of the counts, scaled to `tokens`. Finish with their late average.

    This Polyak average removes the noise of the last batches. It covers whole passes where
    it can, so that each batch counts equally.
    """
    steps = min(steps, max(MOST_PASSES, steps // STEPS_PER_PASS) * len(batches))
    if not steps:
        return tables
    averaged = math.ceil(AVERAGED * steps)
    averaged = averaged // len(batches) * len(batches) or averaged
    # A symbol that the batches have not shown yet must stay possible.
    prior = [np.maximum(table, 1e-6) for table in prior]
    means, averages = [np.zeros_like(table) for table in prior], [table.copy() for table in prior]
    for step, batch in enumerate(islice(cycle(batches), steps)):
        rate = np.interp(step / steps, (DECAY_FROM, 1), RATES) if step else 1
        _, *counts = batch.expected_counts(*tables)
        scale = tokens / batch.token_count
        for mean, average, count in zip(means, averages, counts, strict=True):
            mean *= 1 - rate
            mean += count * (rate * scale)
            if step >= steps - averaged:
                average += count * (scale / averaged)
        tables = normalised(map(np.add, means, prior), tables)
    return normalised(averages, tables)
