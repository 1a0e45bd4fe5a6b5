"""Where EM starts: states that each favour a symbol, improved by stepwise EM, or else slow regimes."""

from collections.abc import Iterator
from itertools import chain, cycle

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.models.hmm.em import Tables
from seqprob.models.hmm.regimes import find_regimes
from seqprob.models.hmm.stepwise import random_batches, stepwise_em
from seqprob.models.hmm.trellis import Trellis
from seqprob.utils.arrays import Floats, Ints, safe_log, weighted_total

# How strongly each state starts out tied to one symbol. A strong tie suits data in which a symbol nearly
# identifies its state, and a weak one suits a few noisy states, so the restarts cycle through these.
FOCUS = (0.9, 0.5, 0.0)
LEAST_REGIME_GAIN = 0.1  # regimes get a restart only if they gain this share of what the first start gains


def starts(
    data: Encoded, states: int, prior: Tables, steps: int, rng: np.random.Generator
) -> Iterator[Tables]:
    """Endless starts with the shapes of `prior`, each improved by at most `steps` batches.

    If long sequences show slow regimes, every other start is one of those. The likelier kind goes first.
    """
    by_symbol = prior[1].ndim == 3
    counts = np.bincount(data.tokens, data.token_weights, data.vocabulary.gap_id + 1)[:-1].astype(np.float64)
    regimes = find_regimes(data, states, rng.spawn(1)[0])
    batches = random_batches(data, states, by_symbol, steps, rng)
    seeded = _seeded_automaton if by_symbol else _seeded_hmm
    warmed: Iterator[Tables] = (
        stepwise_em(
            seeded(counts, data.vocabulary.end_id, states, focus, rng),
            prior,
            batches,
            steps,
            float(data.token_weights.sum()),
        )
        for focus in cycle(FOCUS)
    )
    if regimes and regimes[0].gain > 0:
        first = next(warmed)
        warmed, gain = chain([first], warmed), _gain(first, data, counts)
        if regimes[0].gain <= gain:
            yield next(warmed)
        for each in regimes:
            if each.gain > LEAST_REGIME_GAIN * max(gain, 0):
                yield each.shares, np.broadcast_to(each.transition, prior[1].shape), each.emission
                yield next(warmed)
    yield from warmed


def _gain(tables: Tables, data: Encoded, counts: Floats) -> float:
    """By how many nats per token the tables beat the outcomes' overall frequencies."""
    trellis = Trellis.of(data, len(tables[0]), by_symbol=tables[1].ndim == 3)
    log_likelihood = weighted_total(trellis.token_log_probs(*tables), data.token_weights)
    return (log_likelihood - weighted_total(safe_log(counts / counts.sum()), counts)) / data.token_count


def _seeded_hmm(
    counts: Floats, end: int | None, states: int, focus: float, rng: np.random.Generator
) -> Tables:
    """Each state tends to emit its own symbol, and the states are connected at random."""
    weights = np.sqrt(counts)
    if end is not None:  # nothing follows the end, so one state is enough for it
        weights[end] = 0
        others = weights.sum()
        weights[end] = others / max(states - 1, 1) if others else 1
    own = _systematic_sample(weights, states, rng)
    emission = (1 - focus) * _random_rows(counts, (states, len(counts)), rng)
    emission[np.arange(states), own] += focus
    return np.full(states, 1 / states), rng.dirichlet(np.ones(states), states), emission


def _seeded_automaton(
    counts: Floats, end: int | None, states: int, focus: float, rng: np.random.Generator
) -> Tables:
    """Each symbol tends to lead to its own states, and the emissions are random."""
    outcomes, weights = len(counts), np.sqrt(counts)
    if end is not None and np.count_nonzero(counts) > 1:  # the end leads nowhere
        weights[end] = 0
    leads_to = np.arange(outcomes)[:, None, None] == _systematic_sample(weights, states, rng)
    transition = _random_rows(1 - focus + focus * outcomes * leads_to, (outcomes, states, states), rng)
    return np.full(states, 1 / states), transition, _random_rows(counts, (states, outcomes), rng)


def _systematic_sample(weights: Floats, states: int, rng: np.random.Generator) -> Ints:
    """(states,): an outcome for each state, in proportion to the outcomes' weights."""
    places = (np.arange(states) + rng.random()) / states * weights.sum()
    return np.searchsorted(np.cumsum(weights), places, "right")


def _random_rows(means: Floats, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    rows = means * rng.exponential(size=shape)
    return rows / rows.sum(axis=-1, keepdims=True)
