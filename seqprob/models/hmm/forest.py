"""Arrange many sequences as one tree of prefixes and one of suffixes, for the kernels in `tree`.

Near their ends sequences branch least, so two shallow trees are much smaller than one deep one.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from seqprob.base.arrays import Floats, Ints, row_totals, weighted_total
from seqprob.data.prefix_tree import PrefixTree, build_prefix_tree
from seqprob.models.hmm import tree
from seqprob.models.hmm.layout import KernelTables, Pass


class Messages(NamedTuple):
    values: Floats  # (nodes, states): the message that leaves each node
    scales: Floats  # (nodes,): the factor by which it was scaled down there


class Tree(NamedTuple):
    """Node 0 is the empty prefix. The others are in order of depth, and then of the matrix that they use."""

    parents: Ints
    columns: Ints
    groups: Ints  # the nodes groups[g]:groups[g + 1] have the same depth and matrix
    moves: Ints  # each group's matrix

    @classmethod
    def holding(cls, whole: PrefixTree, nodes: Ints, columns: Ints, moves: Ints) -> tuple[Tree, Ints]:
        """The part of `whole` made of `nodes`, which include their ancestors, and each old node's new id.

        `columns` and `moves` have an entry for each of `nodes`. The id after the last is that of the root,
        so that -1 still stands for it.
        """
        entries = np.full(len(whole), -1)
        entries[nodes] = np.arange(len(nodes))
        kept = np.flatnonzero(entries >= 0)
        depths = np.searchsorted(whole.levels, kept, side="right")
        keys = depths * (moves.max(initial=0) + 1) + moves[entries[kept]]
        order = np.argsort(keys, kind="stable")
        kept, begins = kept[order], np.flatnonzero(np.diff(keys[order], prepend=-1))
        ids = np.zeros(len(whole) + 1, dtype=np.int64)
        ids[kept] = np.arange(1, len(kept) + 1)
        return cls(
            parents=np.append(0, ids[whole.parents[kept]]),
            columns=np.append(0, columns[entries[kept]]),
            groups=np.append(begins, len(kept)) + 1,
            moves=moves[entries[kept[begins]]],
        ), ids

    def forward(self, root: Floats, transitions: Floats, emitted: Floats) -> Messages:
        values = np.empty((len(self.parents), len(root)))
        values[0] = root
        return Messages(values, tree.forward(*self, transitions, emitted, values))


class Cuts(NamedTuple):
    """For each distinct sequence: a node of the prefixes, the next token, and a node of the suffixes."""

    prefixes: Ints
    pivots: Ints
    suffixes: Ints


@dataclass(frozen=True, eq=False)
class Forest:
    prefixes: Tree
    suffixes: Tree
    cuts: Cuts
    prefix_weights: Floats  # of the sequences that pass through each node
    cut_weights: Floats
    suffix_weights: Floats

    @classmethod
    def build(cls, columns: Ints, exits: Ints, offsets: Ints, weights: Floats) -> Forest:
        """`exits` is the matrix that leads out of each token. No sequence may be empty."""
        # A suffix's message has passed through the matrix into its first token, so that is part of its key.
        entries = np.roll(exits, 1)
        entries[offsets[:-1]] = 0
        keys = columns + entries.astype(np.int64) * (columns.max() + 1)
        heads = build_prefix_tree(columns, offsets, weights)
        tails = build_prefix_tree(keys[::-1], offsets[-1] - offsets[::-1], weights[::-1])
        head, tail = heads.token_nodes, tails.token_nodes[::-1]
        starts, stops, lengths = offsets[:-1], offsets[1:], np.diff(offsets)

        # Moving the pivot past a token trades the next token's suffix node for this token's prefix node.
        # That pays while the prefix node is shared by more of the distinct sequences.
        _, distinct, copy_of = np.unique(head[stops - 1], return_index=True, return_inverse=True)
        counted = np.repeat(np.isin(np.arange(len(lengths)), distinct), lengths)
        pays = np.bincount(head, counted)[head] > np.roll(np.bincount(tail, counted)[tail], -1)
        pays[stops - 1] = False
        pivots = starts + row_totals(pays, offsets).astype(np.int64)

        side = np.arange(len(columns)) - np.repeat(pivots, lengths)
        before, after = side < 0, side > 0
        prefixes, head_ids = Tree.holding(heads, head[before], columns[before], exits[before])
        suffixes, tail_ids = Tree.holding(tails, tail[after], columns[after], entries[after])
        token_weights, at = np.repeat(weights, lengths), pivots[distinct]
        return cls(
            prefixes,
            suffixes,
            Cuts(head_ids[heads.parents[head[at]]], columns[at], tail_ids[tails.parents[tail[at]]]),
            _totals(head_ids[head[before]], token_weights[before], len(prefixes.parents)),
            _totals(copy_of, weights, len(distinct)),
            _totals(tail_ids[tail[after]], token_weights[after], len(suffixes.parents)),
        )

    @property
    def size(self) -> int:
        return len(self.prefixes.parents) + len(self.suffixes.parents)

    def scaled_pass(self, tables: KernelTables) -> Pass:
        initial, transitions, emitted = tables
        reverse = np.ascontiguousarray(transitions.swapaxes(1, 2))
        ahead = self.prefixes.forward(initial, transitions, emitted)
        behind = self.suffixes.forward(np.ones_like(initial), reverse, emitted)

        to_ahead, to_behind, to_emitted = map(np.zeros_like, (ahead.values, behind.values, emitted))
        joins = tree.join(
            *self.cuts,
            self.cut_weights,
            emitted,
            ahead.values,
            behind.values,
            to_ahead,
            to_behind,
            to_emitted,
        )
        gradient = tree.backward(*self.prefixes, reverse, emitted, *ahead, to_ahead, to_emitted)
        gradient += tree.backward(
            *self.suffixes, transitions, emitted, *behind, to_behind, to_emitted
        ).swapaxes(1, 2)

        logs = map(np.log, (ahead.scales, joins, behind.scales))
        weights = self.prefix_weights, self.cut_weights, self.suffix_weights
        return Pass(
            sum(map(weighted_total, logs, weights)), initial * to_ahead[0], gradient, emitted * to_emitted
        )


def _totals(ids: Ints, weights: Floats, size: int) -> Floats:
    return np.bincount(ids, weights, size).astype(np.float64)
