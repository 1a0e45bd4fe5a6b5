"""What a first-order chain does in the long run."""

import numpy as np

from seqprob.base.arrays import Bools, Floats


def expected_visits(initial: Floats, transition: Floats, stopping: Floats) -> float:
    """How many states a chain visits before it stops: infinitely many if it can be caught in a loop."""
    reached = _reachable(initial > 0, transition > 0)
    if np.any(reached & ~_reachable(stopping > 0, transition.T > 0)):
        return np.inf
    moves = transition[np.ix_(reached, reached)]
    np.fill_diagonal(moves, 0)
    # The chance of leaving a state is summed, since one minus the chance of staying may round to zero.
    leaving = np.diag(stopping[reached] + moves.sum(axis=1))
    return float(initial[reached] @ np.linalg.solve(leaving - moves, np.ones(len(moves))))


def long_run_shares(initial: Floats, transition: Floats) -> Floats:
    """The stationary distribution; where there are several, the one that `initial` leads to.

    Resting half the time changes no share, and lets even a periodic chain settle. Each squaring doubles
    the steps taken.
    """
    power = (transition + np.eye(len(transition))) / 2
    for _ in range(128):
        previous, power = power, power @ power
        power /= power.sum(axis=1, keepdims=True)
        if np.allclose(power, previous, rtol=1e-12, atol=1e-100):
            break
    return initial @ power


def _reachable(sources: Bools, edges: Bools) -> Bools:
    reached = frontier = sources
    while frontier.any():
        frontier = edges[frontier].any(axis=0) & ~reached
        reached = reached | frontier
    return reached
