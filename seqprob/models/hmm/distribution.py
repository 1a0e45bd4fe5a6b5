"""An HMM and an automaton with known tables. They differ only in what the next state depends on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from seqprob.models.hmm.hidden import HiddenStates
from seqprob.utils.arrays import Bools, Floats
from seqprob.utils.docstrings import inherit_arguments

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@inherit_arguments()
@dataclass(frozen=True, eq=False, repr=False)
class HMMDistribution(HiddenStates):
    """A hidden Markov model with known tables: what `HMM.fit` returns, or one built by hand.

    The first state is drawn from `initial`. Each state emits an outcome, and then draws the next state.
    The arguments are kept as attributes of the same names, and the three tables as read-only arrays.

    Args:
        transition: States × states. `transition[i, j]` is the probability that state `j` follows state `i`.

    Examples:
        >>> import seqprob as sp
        >>> coin = sp.HMMDistribution(
        ...     initial=[1, 0],
        ...     transition=[[0.25, 0.75], [0.5, 0.5]],
        ...     emission=[[0.9, 0.1], [0.2, 0.8]],
        ...     vocabulary=sp.Vocabulary("xy", end=False, unknown=False),
        ... )
        >>> coin.viterbi("xyy").tolist()
        [0, 1, 1]
    """

    by_symbol = False

    def plot_transitions(self, *, ax: Axes | None = None) -> Axes:
        """Draw a heat map of `transition`, under a row for `initial`.

        Args:
            ax: The matplotlib axes to draw on. None makes a new figure.

        Returns:
            The axes.
        """
        from seqprob.models.hmm import plots

        return plots.transitions(self.initial, self.transition, ax)

    @property
    def _usable_transitions(self) -> Floats:
        return self.transition

    def _transition_labels(self, states: pd.Index, outcomes: pd.Index) -> pd.Index:
        return states


@inherit_arguments()
@dataclass(frozen=True, eq=False, repr=False)
class AutomatonDistribution(HiddenStates):
    """An automaton with known tables: what `Automaton.fit` returns.

    It is like an HMM, but the next state depends on the outcome just emitted as well as on the state.
    The arguments are kept as attributes of the same names, and the three tables as read-only arrays.

    Args:
        transition: Outcomes × states × states. `transition[x, i, j]` is the probability of going to state `j`
            once state `i` has emitted `x`. The matrix of `END` is never used.

    Examples:
        In this automaton each `y` switches the state.

        >>> import seqprob as sp
        >>> from seqprob.models.hmm import AutomatonDistribution
        >>> parity = AutomatonDistribution(
        ...     initial=[1, 0],
        ...     transition=[[[1, 0], [0, 1]], [[0, 1], [1, 0]]],
        ...     emission=[[0.9, 0.1], [0.2, 0.8]],
        ...     vocabulary=sp.Vocabulary("xy", end=False, unknown=False),
        ... )
        >>> parity.viterbi("xyxyx").tolist()
        [0, 0, 1, 1, 0]
    """

    by_symbol = True

    @property
    def _can_continue(self) -> Bools:
        """(states, outcomes): whether the state can emit the outcome and go on."""
        return (self.emission > 0) & (np.arange(len(self.vocabulary)) != self.vocabulary.end_id)

    @property
    def _usable_transitions(self) -> Floats:
        return self.transition.swapaxes(0, 1)[self._can_continue]

    def _transition_labels(self, states: pd.Index, outcomes: pd.Index) -> pd.Index:
        import pandas as pd

        return pd.MultiIndex([states, outcomes], np.nonzero(self._can_continue), names=["state", "outcome"])
