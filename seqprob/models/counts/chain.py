"""What a first-order chain does in the long run, from its matrix alone (Kemeny and Snell, 1960).

`transition` is (states, states), and other arrays are (states,) unless said. Q is the part of `transition`
among the transient states, and R the part from those to the absorbing ones.
"""

import numpy as np

from seqprob.utils.arrays import Bools, Floats
from seqprob.utils.errors import SeqprobError


def expected_visits(initial: Floats, transition: Floats, stopping: Floats) -> float:
    """How many states a chain visits before it stops: infinitely many if it can be caught in a loop."""
    reached = _reachable(initial > 0, transition > 0)
    if np.any(reached & ~_reachable(stopping > 0, transition.T > 0)):
        return np.inf
    moves = transition[np.ix_(reached, reached)]
    return float(initial[reached] @ _totals_until_exit(moves, stopping[reached], np.ones(len(moves))))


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


def absorption(transition: Floats, absorbing: Bools) -> Floats:
    """(states, absorbing states): the chance that each is the first of them to be reached, (I - Q)⁻¹ R."""
    chances = np.eye(len(transition))[:, absorbing]
    inside = _reachable(absorbing, transition.T > 0) & ~absorbing
    rows = transition[inside]
    chances[inside] = _totals_until_exit(rows[:, inside], rows[:, ~inside].sum(axis=1), rows[:, absorbing])
    return np.clip(chances, 0, 1)


def passage_times(transition: Floats, target: int, if_reached: bool) -> Floats:
    """The mean number of steps from each state to the first visit to `target`.

    With h the chance of ever arriving, (I - Q)⁻¹ h / h is the mean among the runs that arrive. Unless
    `if_reached`, the mean is over all runs, and so is infinite wherever some run never arrives.
    """
    is_target = np.arange(len(transition)) == target
    before = (transition.T > 0) & ~is_target  # the reversed edges, less those out of the target
    inside = _reachable(is_target, before) & ~is_target
    if not if_reached:
        inside &= ~_reachable(~inside & ~is_target, before)
    rows = transition[inside]
    moves, exits = rows[:, inside], rows[:, ~inside].sum(axis=1)
    arrives = _totals_until_exit(moves, exits, rows[:, target]) if if_reached else np.ones(len(rows))
    times = np.where(is_target, 0, np.inf)
    steps = _totals_until_exit(moves, exits, arrives)
    times[inside] = np.divide(steps, arrives, out=times[inside], where=arrives > 0)
    return times


def _totals_until_exit(moves: Floats, exits: Floats, rewards: Floats) -> Floats:
    """(I - moves)⁻¹ rewards: the expected total of the rewards of the states visited before an exit."""
    system = -moves
    np.fill_diagonal(system, 0)
    # The chance of leaving a state is summed, since one minus the chance of staying may round to zero.
    np.fill_diagonal(system, exits - system.sum(axis=1))
    try:
        solved = np.linalg.solve(system, np.column_stack([exits, rewards]))
    except np.linalg.LinAlgError:
        solved = np.zeros((len(system), 1))
    if not np.allclose(
        solved[:, 0], 1, rtol=1e-3
    ):  # every run exits once, so this tests the solver's accuracy
        raise SeqprobError(
            "The chain leaves some of its states so rarely that rounding would decide the answer. "
            "Fit it with pseudocount=0, or with a larger one."
        )
    return np.asarray(solved[:, 1:].reshape(rewards.shape), dtype=np.float64)


def _reachable(sources: Bools, edges: Bools) -> Bools:
    reached = frontier = sources
    while frontier.any():
        frontier = edges[frontier].any(axis=0) & ~reached
        reached = reached | frontier
    return reached
