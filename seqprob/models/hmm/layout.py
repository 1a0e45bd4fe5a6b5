"""The arrays that go into the forward-backward kernels, and those that come out.

The kernels' equations write π for `initial`, A for a matrix of `transitions`, B[c] for `emitted[c]`, ⊙ for
the elementwise product and @ for the matrix product. A column is a column of the public emission table, and
so usually an outcome. An HMM has one transition matrix, and an automaton has one for each column.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from seqprob.utils.arrays import Bools, Floats, Ints


class KernelTables(NamedTuple):
    initial: Floats  # (states,)
    transitions: Floats  # (matrices, states, states)
    emitted: Floats  # (columns, states): the emission table, transposed

    @classmethod
    def of(cls, initial: Floats, transition: Floats, emission: Floats) -> Self:
        """Writable and C-ordered, so that each kernel is compiled once."""
        tables = initial, transition.reshape(-1, *transition.shape[-2:]), emission.T
        return cls(*(np.require(table, np.float64, ("C", "W")) for table in tables))


class Tokens(NamedTuple):
    """Sequences laid end to end, or any stretch of them. Every array is (tokens,)."""

    columns: Ints
    matrix_in: Ints  # which transition matrix leads into the token
    matrix_out: Ints  # and which out of it
    is_first: Bools  # in its sequence
    is_last: Bools
    weights: Floats

    def take(self, span: slice) -> "Tokens":
        arrays: list[Any] = [array[span] for array in self]
        return Tokens(*arrays)


class Tree(NamedTuple):
    """Shared prefixes. Node 0 is the empty one, and the others are sorted by depth and then by matrix."""

    parents: Ints  # (nodes,)
    columns: Ints  # (nodes,): of the prefix's last token
    groups: Ints  # (groups + 1,): the nodes groups[g]:groups[g + 1] have the same depth and matrix
    matrices: Ints  # (groups,): which transition matrix leads out of a group's nodes


class Cuts(NamedTuple):
    """Each distinct sequence as a prefix, one pivot token and a suffix. Every array is (sequences,)."""

    prefixes: Ints  # nodes of the tree of prefixes
    pivots: Ints  # columns
    suffixes: Ints  # nodes of the tree of suffixes
    weights: Floats


class Messages(NamedTuple):
    """What a forward pass over a `Tree` leaves."""

    values: Floats  # (nodes, states): the scaled message that leaves each node
    scales: Floats  # (nodes,): what it was divided by at that node


class Pass(NamedTuple):
    """The result of scaled forward-backward."""

    log_likelihood: float
    initial_counts: Floats  # (states,)
    gradient: Floats  # (matrices, states, states): of the log-likelihood in the transitions
    emitted_counts: Floats  # (columns, states)
