"""What a model with no end does in the long run: the shares of its outcomes, and its entropy rate."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from seqprob.inference.absorbing import held
from seqprob.inference.drawing import choose
from seqprob.inference.solving import Graph
from seqprob.inference.stepping import Source
from seqprob.utils.arrays import Bools, Floats, Ints
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.validation import check_flag, check_int

MOST_EDGES = 2**23  # states × outcomes
DENSE_STATES = 600
MOST_PRODUCTS, MOST_ITERATIONS = 2e9, 100_000  # in the search for the shares of more states than that
RUNS = 64


class LongRun(NamedTuple):
    keys: Ints  # (states,)
    shares: Floats  # (states,)
    probs: Floats  # (states, outcomes)


def long_run(source: Source, given: Sequence[Any] | None, kept: Bools) -> LongRun | None:
    """With only the `kept` outcomes. None if the states are too many, or settle too slowly."""
    from scipy.sparse import csr_array

    source = held(source)
    if (first := source.state_keys(source.start(1, given))) is None:
        return None
    if (graph := Graph.of(source, given, MOST_EDGES // len(kept))) is None:
        return None
    size, probs, shares = len(graph.keys), _among(graph.probs, kept), 1.0 * (graph.keys == first[0])
    moves = csr_array(
        (probs.ravel(), graph.successors.ravel(), np.arange(size + 1) * len(kept)), (size, size)
    )
    if size <= DENSE_STATES:
        return LongRun(graph.keys, long_run_shares(shares, moves.toarray()), probs)
    arrivals = moves.T.tocsr()
    for _ in range(min(MOST_ITERATIONS, int(MOST_PRODUCTS / probs.size))):
        change = arrivals @ shares - shares
        if np.abs(change).sum() < 1e-12:
            return LongRun(graph.keys, shares / shares.sum(), probs)
        shares += 0.8 * change  # less than a whole step, so that a periodic chain settles too
    return None


def long_run_shares(initial: Floats, transition: Floats) -> Floats:
    """The stationary distribution; where there are several, the one that `initial` leads to.

    It is the limit of the powers of the lazy chain (transition + I) / 2, found by repeated squaring. That
    chain has the same stationary distributions, and converges even if the original is periodic.
    """
    power = (transition + np.eye(len(transition))) / 2
    for _ in range(128):
        previous, power = power, power @ power
        power /= power.sum(axis=1, keepdims=True)
        if np.allclose(power, previous, rtol=1e-12, atol=1e-100):
            break
    return initial @ power


def entropy_rate(
    source: Source, given: Sequence[Any] | None, allow_unknown: bool, length: int, seed: int
) -> float:
    from scipy.special import entr

    check_flag("allow_unknown", allow_unknown)
    check_int("length", length, 2)
    check_int("seed", seed, 0)
    if source.vocabulary.end or (given is not None and source.fixed_lengths(given) is not None):
        raise SeqprobError(
            "A model whose sequences end has no entropy rate. Fit it with end=False (--no-end)."
        )
    kept = allow_unknown | (np.arange(len(source.vocabulary)) != source.vocabulary.unknown_id)
    if (run := long_run(source, given, kept)) is not None:
        return float(run.shares @ entr(run.probs).sum(axis=1))
    source, rng, rows = held(source), np.random.default_rng(seed), np.arange(RUNS)
    state, entropies = (
        source.start(RUNS, None if given is None else list(given) * RUNS),
        np.empty((length, RUNS)),
    )
    for step in range(length):
        probs = _among(np.exp(source.next_log_probs(state)), kept)
        entropies[step] = entr(probs).sum(axis=1)  # less noisy than the score of what is drawn
        state = source.advance(state, rows, choose(probs, rows, rng.random(RUNS)))
    means = entropies[length // 2 :].mean(axis=0)
    warn(
        f"The entropy rate is estimated from the second halves of {RUNS} sampled runs of {length:,} symbols, "
        f"with a standard error of {means.std(ddof=1) / RUNS**0.5:.2g} nats."
    )
    return float(means.mean())


def _among(probs: Floats, kept: Bools) -> Floats:
    weights = np.where((probs * kept).any(axis=1, keepdims=True), probs * kept, probs)
    return weights / weights.sum(axis=1, keepdims=True)
