from bisect import bisect

import numpy as np
import pytest


@pytest.fixture
def simulate():
    """Draws from an HMM's or an automaton's tables. On one long sequence, far faster than `sample`."""

    def simulate(truth, count, length):
        rng, outcomes, states = np.random.default_rng(0), len(truth.vocabulary), truth.states
        by_outcome = np.broadcast_to(truth.transition, (outcomes, states, states))
        initial, transition, emission = (
            table.cumsum(axis=-1).tolist() for table in (truth.initial, by_outcome, truth.emission)
        )
        sequences = []
        for _ in range(count):
            state, symbols = bisect(initial, rng.random()), []
            for _ in range(length):
                outcome = bisect(emission[state], rng.random())
                symbols.append(truth.vocabulary.symbols[outcome])
                state = bisect(transition[outcome][state], rng.random())
            sequences.append("".join(symbols))
        return sequences

    return simulate
