"""Stepwise EM (Liang and Klein, 2009): an update after each small batch. Its noise escapes poor optima."""

import math
from itertools import cycle, islice

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.models.hmm.em import Tables, normalised
from seqprob.models.hmm.trellis import Trellis

STRETCH = 64  # tokens; longer sequences are cut up for the batches
BATCHES = 32  # in a pass over the data, as far as BATCH_TOKENS allows
BATCH_TOKENS = (2000, 8000)  # the least and the most
PARAMETERS_PER_TOKEN = 16  # a larger model gets larger batches, or its M-step would outweigh its E-step
FEWEST_BATCHES = 8  # smaller data gets no warm-up: full EM is cheap, and early stopping must see every step
MOST_PASSES = 32  # over the data
STEPS_PER_PASS = 25  # or one pass for every this many steps requested, if that is more
RATES = (0.9, 0.1)  # a batch's weight against all those before it, at first and at last
DECAY_FROM = 0.6  # the share of the steps after which the rate falls
AVERAGED = 0.3  # the share of the steps, at the end, whose counts are averaged into the result


def random_batches(
    data: Encoded, states: int, by_symbol: bool, most: int, rng: np.random.Generator
) -> list[Trellis]:
    """At most `most` random batches; none if the data is too small to gain from them."""
    outcomes = len(data.vocabulary)
    parameters = states * (states * (outcomes if by_symbol else 1) + outcomes)
    size = max(np.clip(len(data.tokens) / BATCHES, *BATCH_TOKENS), parameters / PARAMETERS_PER_TOKEN)
    count = int(len(data.tokens) / size)
    if count < FEWEST_BATCHES or states == 1:
        return []
    pieces = data.blocks_of(STRETCH)
    parts = np.array_split(rng.permutation(len(pieces)), count)
    return [Trellis.of(pieces.take(part), states, by_symbol=by_symbol) for part in parts[:most]]


def stepwise_em(tables: Tables, prior: Tables, batches: list[Trellis], steps: int, tokens: float) -> Tables:
    """The tables after at most `steps` batches, each of whose counts is scaled up to `tokens` tokens.

    Each M-step uses the running mean (1 - rate) · mean + rate · counts. The result comes from the plain
    average of the last batches' counts (Polyak averaging), which removes their noise. That average covers
    whole passes where it can, so that each batch counts equally.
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
