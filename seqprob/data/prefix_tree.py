"""The distinct prefixes of a corpus, so that work on a shared prefix is done once."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from seqprob.utils.arrays import Floats, Ints, offsets_of, ranges


@dataclass(frozen=True, eq=False)
class PrefixTree:
    """A node is a distinct non-empty prefix. Nodes are ordered by depth, and then by parent."""

    parents: Ints  # the prefix one token shorter; -1 for a first token
    outcomes: Ints  # the prefix's last token
    weights: Floats  # total weight of the sequences that begin with the prefix
    levels: Ints  # prefixes of d + 1 tokens are the nodes levels[d]:levels[d + 1]
    token_nodes: Ints  # for each token of the corpus, the prefix that it completes

    def __len__(self) -> int:
        return len(self.outcomes)


def build_prefix_tree(tokens: Ints, offsets: Ints, weights: Floats) -> PrefixTree:
    """The trie of the sequences.

    In sorted order, a prefix is new exactly if the previous sequence does not share it.
    """
    raw = tokens.astype(">u4").tobytes()  # big-endian, so that bytes sort as the ids do
    keys = [raw[start:stop] for start, stop in pairwise((4 * offsets).tolist())]
    order = np.array(sorted(range(len(keys)), key=keys.__getitem__), dtype=np.int64)
    lengths = np.diff(offsets)[order]
    source = ranges(offsets[order], lengths)
    ordered = tokens[source]
    here = np.arange(len(tokens))
    starts = np.repeat(offsets_of(lengths)[:-1], lengths)
    depths = here - starts

    previous_lengths = np.repeat(np.concatenate([[0], lengths])[:-1], lengths)
    differs = (depths >= previous_lengths) | (ordered != ordered[here - previous_lengths])
    is_new = np.maximum.accumulate(np.where(differs, here, -1)) >= starts

    # Among the tokens of one depth, each that is not new belongs to the latest new node.
    by_depth = np.argsort(depths.astype(np.min_scalar_type(lengths.max(initial=0))), kind="stable")
    nodes = np.empty_like(here)
    nodes[by_depth] = np.cumsum(is_new[by_depth]) - 1
    firsts = by_depth[is_new[by_depth]]
    token_nodes = np.empty_like(here)
    token_nodes[source] = nodes
    return PrefixTree(
        parents=np.where(depths[firsts] > 0, nodes[firsts - 1], -1),
        outcomes=ordered[firsts],
        weights=np.bincount(nodes, np.repeat(weights[order], lengths)).astype(np.float64),
        levels=offsets_of(np.bincount(depths[firsts])),
        token_nodes=token_nodes,
    )
