"""The arrays that go into the forward-backward kernels, and those that come out."""

from typing import NamedTuple, Self

import numpy as np

from seqprob.base.arrays import Floats


class KernelTables(NamedTuple):
    initial: Floats  # (states,)
    transitions: Floats  # (1, states, states), or (columns, states, states) if the move depends on the token
    emitted: Floats  # (columns, states)

    @classmethod
    def of(cls, initial: Floats, transition: Floats, emission: Floats) -> Self:
        """Writable and C-ordered, so that each kernel is compiled once."""
        tables = initial, transition.reshape(-1, *transition.shape[-2:]), emission.T
        return cls(*(np.require(table, np.float64, ("C", "W")) for table in tables))


class Pass(NamedTuple):
    """The result of scaled forward-backward. The arrays have the shapes of `KernelTables`."""

    log_likelihood: float
    initial_counts: Floats
    gradient: Floats  # of the log-likelihood, in the transitions
    emitted_counts: Floats
