"""A gap as one more column of the tables: the sum of those of all the symbols that it may hold."""

from typing import NamedTuple

import numpy as np

from seqprob.utils.arrays import Bools, Floats


class GapColumn(NamedTuple):
    """`emission` is (states, outcomes). An automaton's `transition` is (outcomes, states, states)."""

    fillers: Bools  # (outcomes,): whether a gap may hold each

    def add_to_tables(self, transition: Floats, emission: Floats) -> tuple[Floats, Floats]:
        """`transition` and `emission` with the gap as a last outcome.

        An automaton's matrix out of a gap is A[gap, i, j] = Σ_x p(x | i, gap) A[x, i, j].
        """
        shares, totals = self._shares(emission)
        if transition.ndim == 3:
            mean = np.einsum("ix,xij->ij", shares, transition)
            out_of_gap = np.where(totals[:, None] > 0, mean, 1 / len(mean))
            transition = np.concatenate([transition, out_of_gap[None]])
        return transition, np.column_stack([emission, totals])

    def distribute_counts(
        self, transition: Floats, emission: Floats, transition_counts: Floats, emission_counts: Floats
    ) -> tuple[Floats, Floats]:
        """The two tables of expected counts, with the gap's divided among the symbols that it may hold."""
        shares, _ = self._shares(emission)
        emission_counts, in_gaps = emission_counts[:, :-1], emission_counts[:, -1]
        if transition.ndim == 3:  # the next state is evidence too: p(x | i, gap, j) ∝ B[i, x] A[x, i, j]
            transition_counts, out_of_gaps = transition_counts[:-1], transition_counts[-1]
            joint = shares.T[:, :, None] * transition
            totals = joint.sum(axis=0)
            by_symbol = joint * np.divide(out_of_gaps, totals, out=np.zeros_like(totals), where=totals > 0)
            transition_counts = transition_counts + by_symbol
            emission_counts = emission_counts + by_symbol.sum(axis=2).T
            in_gaps = np.maximum(in_gaps - out_of_gaps.sum(axis=1), 0)  # those that end a sequence remain
        return transition_counts, emission_counts + shares * in_gaps[:, None]

    def _shares(self, emission: Floats) -> tuple[Floats, Floats]:
        """(states, outcomes) p(x | state, gap), and (states,) the probability of emitting any filler."""
        shares = emission * self.fillers
        totals = shares.sum(axis=1)
        return shares / np.where(totals > 0, totals, 1)[:, None], np.minimum(totals, 1)
