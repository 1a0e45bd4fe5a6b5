"""Where EM starts: states that each favour a symbol, improved by stepwise EM on small batches."""

from collections.abc import Iterator
from itertools import cycle, islice

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.models.hmm.em import Tables, normalised
from seqprob.models.hmm.trellis import CUTOFF, Trellis

# The share of a new state's emissions that goes to its own symbol. Data whose states show through their
# symbols needs a large one, and data from a few noisy states a small one, so restarts take turns.
FOCUS = (0.9, 0.5, 0.0)

STRETCH = 64  # longer sequences are cut up for the batches
BATCHES = 32
BATCH_TOKENS = (2000, 8000)
PARAMETERS_PER_TOKEN = 16  # past this, updating the tables would cost more than a batch's pass
FEWEST_BATCHES = 8  # on less data, whole iterations are cheap, and validation must watch them all
MOST_PASSES = 32
RATES = (0.9, 0.1)  # a batch's weight against all those before it, at first and at last


def starts(
    data: Encoded, states: int, prior: Tables, steps: int, rng: np.random.Generator
) -> Iterator[Tables]:
    """Endless starts, each improved by at most `steps` batches."""
    by_symbol = prior[1].ndim == 3
    batches = _batches(data, states, by_symbol, steps, rng)
    for focus in cycle(FOCUS):
        tables = _seeded(data, states, focus, rng)
        if by_symbol:
            outcomes = len(data.vocabulary)
            own = _seeded(data, states, 1.0, rng)[2].T[:, None, :]
            moves = rng.exponential(size=prior[1].shape) * (1 - focus + own * outcomes * focus)
            tables = tables[0], moves / moves.sum(axis=-1, keepdims=True), _seeded(data, states, 0.0, rng)[2]
        yield _stepwise(tables, prior, batches, min(steps, MOST_PASSES * len(batches)), data.token_count)


def _seeded(data: Encoded, states: int, focus: float, rng: np.random.Generator) -> Tables:
    """Deal the states to the symbols, more to the common ones, and connect them at random."""
    counts = np.bincount(data.tokens, data.token_weights, len(data.vocabulary))
    claims, end = np.sqrt(counts), data.vocabulary.end_id
    if end is not None:  # nothing follows the end, so one state is enough for it
        claims[end] = 0
        claims[end] = claims.sum() / max(states - 1, 1) or 1
    own = np.searchsorted(
        np.cumsum(claims), (np.arange(states) + rng.random()) / states * claims.sum(), "right"
    )
    emission = counts * rng.exponential(size=(states, len(counts)))
    emission *= (1 - focus) / emission.sum(axis=1, keepdims=True)
    emission[np.arange(states), own] += focus
    return np.full(states, 1 / states), rng.dirichlet(np.ones(states), states), emission


def _batches(
    data: Encoded, states: int, by_symbol: bool, most: int, rng: np.random.Generator
) -> list[Trellis]:
    parameters = states * (states + len(data.vocabulary))
    size = max(np.clip(len(data.tokens) / BATCHES, *BATCH_TOKENS), parameters / PARAMETERS_PER_TOKEN)
    count = int(len(data.tokens) / size)
    if count < FEWEST_BATCHES or states == 1:
        return []
    begins = np.flatnonzero(data.positions % STRETCH == 0)
    rows = np.searchsorted(data.offsets, begins, side="right") - 1
    pieces = data.stretches(rows, begins, np.diff(begins, append=len(data.tokens)))
    dealt = np.array_split(rng.permutation(len(pieces)), count)
    return [
        Trellis.of(pieces.take(part), states, by_symbol=by_symbol, cutoff=CUTOFF * by_symbol)
        for part in dealt[:most]
    ]


def _stepwise(tables: Tables, prior: Tables, batches: list[Trellis], steps: int, tokens: float) -> Tables:
    """Update after each batch, from a running mean of the counts. Its noise shakes off poor optima."""
    means = [np.zeros_like(table) for table in tables]
    for step, batch in enumerate(islice(cycle(batches), steps)):
        rate = np.interp(step / steps, (0.6, 1), RATES) if step else 1
        _, *counts = batch.expected_counts(*tables)
        for mean, count in zip(means, counts, strict=True):
            mean += rate * (count * (tokens / batch.token_count) - mean)
        # A symbol that the batches have not shown yet must stay possible.
        tables = normalised(
            [mean + np.maximum(extra, 1e-6) for mean, extra in zip(means, prior, strict=True)], tables
        )
    return tables
