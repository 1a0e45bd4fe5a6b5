"""Arrange many sequences as one tree of prefixes and one of suffixes, for the kernels in `tree`.

Sequences have most in common near their two ends, so two shallow trees are much smaller than one deep one.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from seqprob.data.prefix_tree import PrefixTree, build_prefix_tree
from seqprob.models.hmm import tree
from seqprob.models.hmm.layout import Cuts, KernelTables, Pass, Tree
from seqprob.utils.arrays import Floats, Ints, row_totals, weighted_total


class SequenceBatch(NamedTuple):
    """Whole sequences, none of them empty."""

    columns: Ints  # (tokens,)
    matrix_out: Ints  # (tokens,)
    offsets: Ints  # (sequences + 1,)
    weights: Floats  # (sequences,)


class Subtree(NamedTuple):
    tree: Tree
    ids: Ints  # (old nodes + 1,): each old node's new id. The last is the root's, so that -1 stands for it.


def subtree(whole: PrefixTree, nodes: Ints, columns: Ints, matrices: Ints) -> Subtree:
    """The part of `whole` made of `nodes`, which may repeat, and must include their ancestors.

    `columns` and `matrices` have an entry for each of `nodes`.
    """
    entries = np.full(len(whole), -1)
    entries[nodes] = np.arange(len(nodes))
    kept = np.flatnonzero(entries >= 0)
    depths = np.searchsorted(whole.levels, kept, side="right")
    keys = depths * (matrices.max(initial=0) + 1) + matrices[entries[kept]]
    order = np.argsort(keys, kind="stable")
    kept, group_starts = kept[order], np.flatnonzero(np.diff(keys[order], prepend=-1))
    ids = np.zeros(len(whole) + 1, dtype=np.int64)
    ids[kept] = np.arange(1, len(kept) + 1)
    part = Tree(
        parents=np.append(0, ids[whole.parents[kept]]),
        columns=np.append(0, columns[entries[kept]]),
        groups=np.append(group_starts, len(kept)) + 1,
        matrices=matrices[entries[kept[group_starts]]],
    )
    return Subtree(part, ids)


@dataclass(frozen=True, eq=False)
class Forest:
    prefixes: Tree
    suffixes: Tree
    cuts: Cuts
    prefix_weights: Floats  # (prefix nodes,): the total weight of the sequences that pass through each
    suffix_weights: Floats  # (suffix nodes,)

    @classmethod
    def build(cls, batch: SequenceBatch) -> Forest:
        columns, matrix_out, offsets, weights = batch
        # A suffix's message has passed through the matrix into its first token, so that is part of its key.
        matrix_in = np.roll(matrix_out, 1)
        matrix_in[offsets[:-1]] = 0
        keys = columns + matrix_in.astype(np.int64) * (columns.max() + 1)
        heads = build_prefix_tree(columns, offsets, weights)
        tails = build_prefix_tree(keys[::-1], offsets[-1] - offsets[::-1], weights[::-1])
        head, tail = heads.token_nodes, tails.token_nodes[::-1]  # each token's node in the two whole trees
        starts, stops, lengths = offsets[:-1], offsets[1:], np.diff(offsets)

        # Moving the pivot past a token trades the next token's suffix node for this token's prefix node.
        # That saves work while the prefix node is shared by more of the distinct sequences.
        _, distinct, copy_of = np.unique(head[stops - 1], return_index=True, return_inverse=True)
        counted = np.repeat(np.isin(np.arange(len(lengths)), distinct), lengths)
        in_prefix = np.bincount(head, counted)[head] > np.roll(np.bincount(tail, counted)[tail], -1)
        in_prefix[stops - 1] = False
        pivots = starts + row_totals(in_prefix, offsets).astype(np.int64)

        side = np.arange(len(columns)) - np.repeat(pivots, lengths)
        before, after = side < 0, side > 0
        prefixes, head_ids = subtree(heads, head[before], columns[before], matrix_out[before])
        suffixes, tail_ids = subtree(tails, tail[after], columns[after], matrix_in[after])
        token_weights, at = np.repeat(weights, lengths), pivots[distinct]
        cuts = Cuts(
            prefixes=head_ids[heads.parents[head[at]]],
            pivots=columns[at],
            suffixes=tail_ids[tails.parents[tail[at]]],
            weights=_totals(copy_of, weights, len(distinct)),
        )
        return cls(
            prefixes,
            suffixes,
            cuts,
            prefix_weights=_totals(head_ids[head[before]], token_weights[before], len(prefixes.parents)),
            suffix_weights=_totals(tail_ids[tail[after]], token_weights[after], len(suffixes.parents)),
        )

    @property
    def size(self) -> int:
        return len(self.prefixes.parents) + len(self.suffixes.parents)

    def scaled_pass(self, tables: KernelTables) -> Pass:
        """Forward-backward. A parameter's expected count is its value times the log-likelihood's gradient."""
        initial, transitions, emitted = tables
        transposed = np.ascontiguousarray(transitions.swapaxes(1, 2))
        alpha = tree.forward(self.prefixes, initial, transitions, emitted)
        beta = tree.forward(self.suffixes, np.ones_like(initial), transposed, emitted)

        d_alpha, d_beta, d_emitted = map(np.zeros_like, (alpha.values, beta.values, emitted))
        joined = tree.join(self.cuts, emitted, alpha.values, beta.values, d_alpha, d_beta, d_emitted)
        gradient = tree.backward(self.prefixes, transposed, emitted, alpha, d_alpha, d_emitted)
        gradient += tree.backward(self.suffixes, transitions, emitted, beta, d_beta, d_emitted).swapaxes(1, 2)

        log_likelihood = (
            weighted_total(np.log(alpha.scales), self.prefix_weights)
            + weighted_total(np.log(joined), self.cuts.weights)
            + weighted_total(np.log(beta.scales), self.suffix_weights)
        )
        return Pass(log_likelihood, initial * d_alpha[0], gradient, emitted * d_emitted)


def _totals(ids: Ints, weights: Floats, size: int) -> Floats:
    return np.bincount(ids, weights, size).astype(np.float64)
