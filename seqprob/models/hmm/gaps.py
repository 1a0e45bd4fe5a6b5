"""A gap as one more column of the tables: the sum of those of all the symbols that it may hold."""

from typing import NamedTuple

import numpy as np

from seqprob.base.arrays import Bools, Floats


class GapColumn(NamedTuple):
    fillers: Bools  # for each outcome, whether a gap may hold it

    def widened(self, transition: Floats, emission: Floats) -> tuple[Floats, Floats]:
        """The tables with the gap last. An automaton's move out of it is the mean of its symbols' moves."""
        shares, emits = self._shares(emission)
        if transition.ndim == 3:
            mean = np.einsum("ix,xij->ij", shares, transition)
            transition = np.concatenate([transition, np.where(emits[:, None] > 0, mean, 1 / len(mean))[None]])
        return transition, np.column_stack([emission, emits])

    def shared_out(
        self, transition: Floats, emission: Floats, move_counts: Floats, emit_counts: Floats
    ) -> tuple[Floats, Floats]:
        """The expected counts of the widened tables, with the gap's dealt out to its symbols."""
        shares, _ = self._shares(emission)
        emits, in_gaps = emit_counts[:, :-1], emit_counts[:, -1]
        if transition.ndim == 3:  # where a move followed, it tells of the symbol
            joint = shares.T[:, :, None] * transition
            totals = joint.sum(axis=0)
            moved = joint * np.divide(move_counts[-1], totals, out=np.zeros_like(totals), where=totals > 0)
            emits, in_gaps = emits + moved.sum(axis=2).T, np.maximum(in_gaps - move_counts[-1].sum(axis=1), 0)
            move_counts = move_counts[:-1] + moved
        return move_counts, emits + shares * in_gaps[:, None]

    def _shares(self, emission: Floats) -> tuple[Floats, Floats]:
        """(states, outcomes): what each state's gap holds; and each state's chance of emitting any filler."""
        shares = emission * self.fillers
        emits = shares.sum(axis=1)
        return shares / np.where(emits > 0, emits, 1)[:, None], np.minimum(emits, 1)
