"""Where EM starts: states that each favour a symbol, improved by stepwise EM, or else slow regimes.

Stepwise EM (Liang and Klein, 2009) updates after each small batch, and its noise escapes poor optima. Slow
regimes, which last for hundreds of tokens and differ only in their frequencies, need starts of their own:
from a random transition table, EM settles on states that change at every step.
"""

import math
from collections.abc import Iterator
from itertools import chain, cycle, islice
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from seqprob.data.encoded import Encoded
from seqprob.models.hmm.em import Tables, normalised
from seqprob.models.hmm.trellis import Trellis
from seqprob.utils.arrays import Floats, Ints, log_sum_exp, safe_log, weighted_total

SHORTEST_WINDOW = 32
WINDOW_RATIO = 4  # between one length of window and the next
LONG_SHARE = 0.25  # of the tokens must lie in sequences of two windows or more
MOST_WINDOWS = 2000  # more than this are sampled
CLUSTERINGS = 3  # for each length of window, of which the best is kept
ITERATIONS = 15  # of EM, for each clustering
SMOOTHING = 4.0  # each cluster's pseudocounts in all, divided as the overall frequencies are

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

# How strongly each state starts out tied to one symbol. A strong tie suits data in which a symbol nearly
# identifies its state, and a weak one suits a few noisy states, so the restarts cycle through these.
FOCUS = (0.9, 0.5, 0.0)
LEAST_REGIME_GAIN = 0.1  # regimes get a restart only if they gain this share of what the first start gains


class Regimes(NamedTuple):
    gain: float  # nats per token over the overall frequencies, less a nat for each free parameter
    shares: Floats  # (states,)
    transition: Floats  # (states, states)
    emission: Floats  # (states, outcomes)


def starts(
    data: Encoded, states: int, prior: Tables, steps: int, rng: np.random.Generator
) -> Iterator[Tables]:
    """Endless starts with the shapes of `prior`, each improved by at most `steps` batches.

    If long sequences show slow regimes, every other start is one of those. The likelier kind goes first.
    """
    by_symbol = prior[1].ndim == 3
    counts = np.bincount(data.tokens, data.token_weights, data.vocabulary.gap_id + 1)[:-1].astype(np.float64)
    regimes = _find_regimes(data, states, rng.spawn(1)[0])
    batches = _random_batches(data, states, by_symbol, steps, rng)
    seeded = _seeded_automaton if by_symbol else _seeded_hmm
    warmed: Iterator[Tables] = (
        _stepwise_em(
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


def _random_batches(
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


def _stepwise_em(tables: Tables, prior: Tables, batches: list[Trellis], steps: int, tokens: float) -> Tables:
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


def _find_regimes(data: Encoded, states: int, rng: np.random.Generator) -> list[Regimes]:
    """Cluster windows of the sequences by their counts, once for each length of window. Best first."""
    found, window = [], SHORTEST_WINDOW
    while states > 1 and states * window <= len(data.tokens):
        if data.lengths[data.lengths >= 2 * window].sum() < LONG_SHARE * len(data.tokens):
            break
        counts, weights = _windows(data, window, rng)
        clusterings = (_cluster(counts, weights, states, window, rng) for _ in range(CLUSTERINGS))
        found.append(max(clusterings, key=lambda each: each.gain))
        window *= WINDOW_RATIO
    return sorted(found, key=lambda each: -each.gain)


def _windows(data: Encoded, window: int, rng: np.random.Generator) -> tuple[csr_array, Floats]:
    """The counts (windows × outcomes), and each window's weight, with a mean of one."""
    begins = data.positions % window == 0
    weights = data.token_weights[begins]
    seen = ~data.gaps
    cells = (np.cumsum(begins) - 1)[seen], data.tokens[seen]
    counts = csr_array((np.ones(seen.sum()), cells), shape=(len(weights), len(data.vocabulary)))
    rows = rng.permutation(len(weights))[:MOST_WINDOWS]
    return counts[rows], weights[rows] / weights[rows].mean()


def _cluster(
    counts: csr_array, weights: Floats, states: int, window: int, rng: np.random.Generator
) -> Regimes:
    """A mixture of multinomials by EM, as a chain that draws its state afresh about once a window."""
    totals = weights @ counts
    overall = (totals + 1 / len(totals)) / (totals.sum() + 1)
    emission, shares = _initial_centres(counts, weights, overall, states, rng), np.full(states, 1 / states)
    for _ in range(ITERATIONS):
        joint = counts @ np.log(emission).T + np.log(shares)
        log_likelihoods = log_sum_exp(joint, axis=1)
        responsibilities = weights[:, None] * np.exp(joint - log_likelihoods[:, None])
        emission = _frequencies(responsibilities.T @ counts, overall)
        shares = (responsibilities.sum(axis=0) + 1) / (len(weights) + states)
    gain = weights @ log_likelihoods - totals @ np.log(overall) - (states - 1) * np.count_nonzero(totals)
    return Regimes(gain / totals.sum(), shares, (1 - 1 / window) * np.eye(states) + shares / window, emission)


def _initial_centres(
    counts: csr_array, weights: Floats, overall: Floats, states: int, rng: np.random.Generator
) -> Floats:
    """(states, outcomes), by k-means++: windows drawn by their divergence from the nearest centre so far."""
    entropies = counts.copy()
    entropies.data *= np.log(counts.data / np.repeat(counts.sum(axis=1), np.diff(counts.indptr)))
    own_log_likelihoods = entropies.sum(axis=1)
    centres, divergences = [], own_log_likelihoods - counts @ np.log(overall)
    for _ in range(states):
        chances = weights * np.maximum(divergences, 1e-9)
        chosen = rng.choice(len(chances), p=chances / chances.sum())
        centres.append(_frequencies(counts[[chosen]].toarray()[0], overall))
        divergences = np.minimum(divergences, own_log_likelihoods - counts @ np.log(centres[-1]))
    return np.array(centres)


def _frequencies(counts: Floats, overall: Floats) -> Floats:
    return (counts + SMOOTHING * overall) / (counts.sum(axis=-1, keepdims=True) + SMOOTHING)
