"""An HMM and an automaton with known tables. They differ only in what the next state depends on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from seqprob.base.arrays import Bools, Floats
from seqprob.models.hmm.hidden import HiddenStates

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class HMMDistribution(HiddenStates):
    """The first state is drawn from `initial`. Each state emits an outcome, and then draws the next state.

    `transition` is states × states and `emission` is states × outcomes, so any state may emit `END`.
    `converged` says whether EM met its tolerance, and is None for tables given by hand.

    >>> from seqprob import Vocabulary
    >>> coin = HMMDistribution(
    ...     initial=[1, 0],
    ...     transition=[[0.25, 0.75], [0.5, 0.5]],
    ...     emission=[[0.9, 0.1], [0.2, 0.8]],
    ...     vocabulary=Vocabulary("xy", end=False, unknown=False),
    ... )
    >>> coin.viterbi("xyy").tolist()
    [0, 1, 1]
    """

    by_symbol = False

    def plot_transitions(self, *, ax: Axes | None = None) -> Axes:
        """A heat map of `transition`, under a row for `initial`."""
        from seqprob.models.hmm import plots

        return plots.transitions(self.initial, self.transition, ax)

    @property
    def _usable_moves(self) -> Floats:
        return self.transition

    def _move_labels(self, states: pd.Index, outcomes: pd.Index) -> pd.Index:
        return states


@dataclass(frozen=True, eq=False, repr=False)
class AutomatonDistribution(HiddenStates):
    """As an HMM, but the next state depends on the outcome just emitted as well as on the state.

    `initial` has an entry for each state, and `emission` is states × outcomes. `transition` is outcomes ×
    states × states: `transition[x, i, j]` is the probability of going to `j` once `i` has emitted `x`. The
    matrix of `END` is never used. `converged` says whether EM met its tolerance, and is None for tables given
    by hand. In this automaton each `y` switches the state:

    >>> from seqprob import Vocabulary
    >>> parity = AutomatonDistribution(
    ...     initial=[1, 0],
    ...     transition=[[[1, 0], [0, 1]], [[0, 1], [1, 0]]],
    ...     emission=[[0.9, 0.1], [0.2, 0.8]],
    ...     vocabulary=Vocabulary("xy", end=False, unknown=False),
    ... )
    >>> parity.viterbi("xyxyx").tolist()
    [0, 0, 1, 1, 0]
    """

    by_symbol = True

    @property
    def _can_move(self) -> Bools:
        """(states, outcomes): whether the state can emit the outcome and go on."""
        return (self.emission > 0) & (np.arange(len(self.vocabulary)) != self.vocabulary.end_id)

    @property
    def _usable_moves(self) -> Floats:
        return self.transition.swapaxes(0, 1)[self._can_move]

    def _move_labels(self, states: pd.Index, outcomes: pd.Index) -> pd.Index:
        import pandas as pd

        return pd.MultiIndex([states, outcomes], np.nonzero(self._can_move), names=["state", "outcome"])
