"""Labelled answers about a first-order chain, with a warning where the data does not support them.

The formulas are those of Kemeny and Snell (1960). `transition` is (states, states), and other arrays are
(states,) unless said. Q is the part of `transition` among the transient states, and R the part from those
to the absorbing ones.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.data.symbols import Outcome
from seqprob.data.vocabulary import Vocabulary
from seqprob.inference.long_run import LongRun, long_run, long_run_shares
from seqprob.inference.stepping import Source
from seqprob.utils.arrays import Bools, Floats, Ints
from seqprob.utils.errors import SeqprobError, warn

if TYPE_CHECKING:
    import pandas as pd

Outcomes = Outcome | Iterable[Outcome]

# Smoothing is reported when it moves a probability by more than this, or a time by more than this share.
_PROBABILITY_SHIFT, _TIME_SHIFT = 0.05, 0.25
_MOST_OPERATIONS = 1e13  # of linear algebra: some minutes


@dataclass(frozen=True, eq=False)
class FirstOrderChain:
    """A chain whose states are the outcomes that occurred in training. `END` leads only to itself.

    The other outcomes, such as `UNKNOWN`, are dropped and the rows renormalised, as in sampling.
    """

    vocabulary: Vocabulary
    states: Ints  # (states,): their outcome ids
    initial: Floats  # (states,)
    transition: Floats  # (states, states)
    seen: Bools  # (states, states): which transitions occurred in training

    @classmethod
    def over(
        cls, vocabulary: Vocabulary, occurred: Bools, initial: Floats, transition: Floats, seen: Bools
    ) -> FirstOrderChain:
        """From tables over all outcomes, keeping those that `occurred`."""
        states = np.flatnonzero(occurred | (np.arange(len(vocabulary)) == vocabulary.end_id))
        transition, seen = transition[np.ix_(states, states)], seen[np.ix_(states, states)]
        ends = states == vocabulary.end_id
        transition[ends] = seen[ends] = ends
        return cls(vocabulary, states, _normalised(initial[states]), _normalised(transition), seen)

    def stationary_distribution(self) -> pd.Series:
        self._warn_of_empty_rows()
        shares = np.zeros(len(self.vocabulary))
        shares[self.states] = self._check_smoothing(
            lambda transition: long_run_shares(self.initial, transition),
            lambda state: f"the share of {self._labels[state]!r}",
        )
        return _by_outcome(shares, self.vocabulary)

    def absorption_probabilities(self, absorbing: Outcomes) -> pd.DataFrame:
        stops = np.asarray(self.seen.sum(axis=1) == self.seen.diagonal())  # never seen to be left
        named = self._find("absorbing", absorbing)
        stops[named] = True
        if not stops.any():
            raise SeqprobError(
                "No state is absorbing: the chain has no end, and the training data leaves every symbol. "
                "Name the symbols at which to stop, as in absorption_probabilities([...])."
            )
        unnamed = np.setdiff1d(np.flatnonzero(~self.seen.any(axis=1)), named)
        warn_of_empty_rows([self._labels[state] for state in unnamed], "Such a state is taken as absorbing.")
        targets = np.flatnonzero(stops)
        chances = self._check_smoothing(
            lambda transition: _absorption(transition, stops),
            lambda state, column: f"the probability {self._route(state, targets[column])}",
        )
        return self._frame(chances, targets)

    def mean_first_passage_times(self, targets: Outcomes | None, if_reached: bool) -> pd.DataFrame:
        size = len(self.states)
        columns = np.arange(size) if targets is None else self._find("targets", targets)
        if not len(columns):
            raise SeqprobError("targets is empty: name a symbol, or leave it out for all of them.")
        if len(columns) * float(size) ** 3 > _MOST_OPERATIONS:
            raise SeqprobError(
                f"Each of the {len(columns):,} targets needs {size:,} equations solved, which would take too "
                "long. Name fewer targets, or fit with fewer symbols."
            )
        self._warn_of_empty_rows()
        times = self._check_smoothing(
            lambda transition: np.column_stack(
                [_passage_times(transition, target, if_reached) for target in columns.tolist()]
            ),
            lambda state, column: f"the mean time {self._route(state, columns[column])}",
            relative=True,
        )
        return self._frame(times, columns)

    def _check_smoothing(
        self, compute: Callable[[Floats], Floats], describe: Callable[..., str], *, relative: bool = False
    ) -> Floats:
        """`compute(transition)`, with a warning if the observed transitions alone give another answer."""
        result = compute(self.transition)
        supported = self.seen | ~self.seen.any(axis=1, keepdims=True)  # empty rows have their own warning
        if not self.transition[~supported].any():
            return result
        unsmoothed = compute(_normalised(self.transition * supported))
        shifts = np.zeros(result.shape)
        limit = _TIME_SHIFT if relative else _PROBABILITY_SHIFT
        np.subtract(result, unsmoothed, out=shifts, where=result != unsmoothed)
        if relative:
            np.divide(shifts, np.minimum(result, unsmoothed), out=shifts, where=result != unsmoothed)
        if moved := np.count_nonzero(np.abs(shifts) > limit):
            worst = np.unravel_index(np.abs(shifts).argmax(), shifts.shape)
            margin = f"{limit:.0%}" if relative else limit
            warn(
                f"Smoothing moves {moved:,} of these figures by more than {margin}: {describe(*worst)} is "
                f"{_shown(result[worst])}, and {_shown(unsmoothed[worst])} without the transitions that "
                "training never saw. Fit Markov(pseudocount=0) to leave those out."
            )
        return result

    def _warn_of_empty_rows(self) -> None:
        warn_of_empty_rows(
            [self._labels[state] for state in np.flatnonzero(~self.seen.any(axis=1))],
            "The result rests on the model's guess at what follows. If sequences stop there, use end=True.",
        )

    def _find(self, name: str, outcomes: Outcomes) -> Ints:
        """The state of each outcome. A string is one symbol."""
        wanted = (
            list(outcomes) if isinstance(outcomes, Iterable) and not isinstance(outcomes, str) else [outcomes]
        )
        labels = self._labels
        for outcome in wanted:
            if not isinstance(outcome, Outcome | np.integer) or outcome not in labels:
                raise SeqprobError(
                    f"{name} names {outcome!r:.40}, which is no symbol of the training data. "
                    f"The chain's states are {_listed(labels)}."
                )
        return np.array([labels.index(outcome) for outcome in wanted], dtype=np.int64)

    @property
    def _labels(self) -> list[Outcome]:
        return [self.vocabulary.outcomes[state] for state in self.states]

    def _route(self, source: int, target: Any) -> str:
        return f"from {self._labels[source]!r} to {self._labels[target]!r}"

    def _frame(self, values: Floats, targets: Ints) -> pd.DataFrame:
        import pandas as pd

        labels, rows = pd.Index(self._labels, dtype=object), self.states != self.vocabulary.end_id
        return pd.DataFrame(values[rows], labels[rows].rename("from"), labels[targets].rename("to"))


def require_no_end(vocabulary: Vocabulary) -> None:
    if vocabulary.end:
        raise SeqprobError(
            "A chain that ends has no long run; fit it with end=False, or see expected_length()."
        )


def outcome_shares(chain: Source, occurred: Bools) -> tuple[pd.Series, LongRun]:
    """`stationary_distribution` with a longer memory, from the first-order chain of the histories."""
    require_no_end(chain.vocabulary)
    if (run := long_run(chain, None, occurred)) is None:
        raise SeqprobError(
            "The model has too many histories, or moves among them too slowly, to solve for its long run. "
            "Lower the order, or count the symbols in a long sample."
        )
    return _by_outcome(run.shares @ run.probs, chain.vocabulary), run


def _by_outcome(shares: Floats, vocabulary: Vocabulary) -> pd.Series:
    import pandas as pd

    return pd.Series(shares, pd.Index(vocabulary.outcomes, dtype=object, name="outcome"), name="probability")


def warn_of_empty_rows(symbols: Sequence[Any], consequence: str) -> None:
    if symbols:
        rows = "1 row of the chain has" if len(symbols) == 1 else f"{len(symbols):,} rows of the chain have"
        warn(f"{rows} no data: nothing followed {_listed(symbols)} in training. {consequence}")


def expected_visits(initial: Floats, transition: Floats, stopping: Floats) -> float:
    """How many states a chain visits before it stops: infinitely many if it can be caught in a loop."""
    reached = _reachable(initial > 0, transition > 0)
    if np.any(reached & ~_reachable(stopping > 0, transition.T > 0)):
        return np.inf
    moves = transition[np.ix_(reached, reached)]
    return float(initial[reached] @ _totals_until_exit(moves, stopping[reached], np.ones(len(moves))))


def _absorption(transition: Floats, absorbing: Bools) -> Floats:
    """(states, absorbing states): the chance that each is the first of them to be reached, (I - Q)⁻¹ R."""
    chances = np.eye(len(transition))[:, absorbing]
    inside = _reachable(absorbing, transition.T > 0) & ~absorbing
    rows = transition[inside]
    chances[inside] = _totals_until_exit(rows[:, inside], rows[:, ~inside].sum(axis=1), rows[:, absorbing])
    return np.clip(chances, 0, 1)


def _passage_times(transition: Floats, target: int, if_reached: bool) -> Floats:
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


def _listed(symbols: Sequence[Any], most: int = 10) -> str:
    more = f" and {len(symbols) - most:,} more" if len(symbols) > most else ""
    return ", ".join(f"{symbol!r:.40}" for symbol in symbols[:most]) + more


def _shown(value: float) -> str:
    if np.isinf(value):
        return "infinite"
    return f"{value:,.0f}" if value >= 100 else f"{round(value, 6):.3g}"


def _normalised(weights: Floats) -> Floats:
    return weights / weights.sum(axis=-1, keepdims=True)
