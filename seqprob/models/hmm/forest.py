"""Arrange many sequences as one tree of prefixes and one of suffixes, for the kernels in `tree`.

Near their ends sequences branch least, so two shallow trees are much smaller than one deep one.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqprob.base.arrays import Floats, Ints, row_totals, weighted_total
from seqprob.data.prefix_tree import PrefixTree, build_prefix_tree
from seqprob.models.hmm import tree
from seqprob.models.hmm.layout import KernelTables, Pass


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes in order of depth. Node 0 is the empty prefix, and depth d is levels[d]:levels[d + 1]."""

    parents: Ints
    columns: Ints
    levels: Ints

    @classmethod
    def holding(cls, whole: PrefixTree, nodes: Ints) -> tuple[Tree, Ints]:
        """The part of `whole` made of `nodes`, which include their ancestors, and each old node's new id.

        The id after the last is that of the root, so that -1 still stands for it.
        """
        kept = np.zeros(len(whole), dtype=np.bool_)
        kept[nodes] = True
        ids = np.append(np.cumsum(kept), 0)
        levels = np.unique(np.append(ids[whole.levels - 1] + 1, 0))
        return cls(np.append(0, ids[whole.parents[kept]]), np.append(0, whole.outcomes[kept]), levels), ids

    def forward(self, root: Floats, transition: Floats, emitted: Floats) -> tuple[Floats, Floats]:
        """The message that leaves each node, and the factor by which it was scaled down there."""
        messages = np.empty((len(self.parents), len(root)))
        messages[0] = root
        return messages, tree.forward(self.parents, self.columns, self.levels, transition, emitted, messages)

    def backward(self, *arrays: Floats) -> Floats:
        return tree.backward(self.parents, self.columns, self.levels, *arrays)


@dataclass(frozen=True, eq=False)
class Forest:
    """Each distinct sequence is a node of `prefixes`, a pivot token and a node of `suffixes`."""

    prefixes: Tree
    suffixes: Tree
    cuts: tuple[Ints, Ints, Ints]  # those three, for each distinct sequence
    weights: tuple[NDArray[Any], ...]  # of the prefix nodes, the distinct sequences and the suffix nodes

    @classmethod
    def build(cls, columns: Ints, offsets: Ints, weights: Floats) -> Forest:
        """No sequence may be empty."""
        heads = build_prefix_tree(columns, offsets, weights)
        tails = build_prefix_tree(columns[::-1], offsets[-1] - offsets[::-1], weights[::-1])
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
        prefixes, head_ids = Tree.holding(heads, head[side < 0])
        suffixes, tail_ids = Tree.holding(tails, tail[side > 0])
        token_weights, at = np.repeat(weights, lengths), pivots[distinct]
        return cls(
            prefixes,
            suffixes,
            (head_ids[heads.parents[head[at]]], columns[at], tail_ids[tails.parents[tail[at]]]),
            (
                np.bincount(head_ids[head[side < 0]], token_weights[side < 0], len(prefixes.parents)),
                np.bincount(copy_of, weights),
                np.bincount(tail_ids[tail[side > 0]], token_weights[side > 0], len(suffixes.parents)),
            ),
        )

    @property
    def size(self) -> int:
        return len(self.prefixes.parents) + len(self.suffixes.parents)

    def scaled_pass(self, tables: KernelTables) -> Pass:
        initial, (transition,), emitted = tables
        reverse = np.ascontiguousarray(transition.T)
        ahead, ahead_scales = self.prefixes.forward(initial, transition, emitted)
        behind, behind_scales = self.suffixes.forward(np.ones_like(initial), reverse, emitted)

        to_ahead, to_behind, to_emitted = map(np.zeros_like, (ahead, behind, emitted))
        joins = tree.join(
            *self.cuts, self.weights[1], emitted, ahead, behind, to_ahead, to_behind, to_emitted
        )
        gradient = self.prefixes.backward(transition, emitted, ahead, ahead_scales, to_ahead, to_emitted)
        gradient += self.suffixes.backward(reverse, emitted, behind, behind_scales, to_behind, to_emitted).T

        logs = map(np.log, (ahead_scales, joins, behind_scales))
        return Pass(
            sum(map(weighted_total, logs, self.weights)),
            initial * to_ahead[0],
            gradient[None],
            emitted * to_emitted,
        )
