"""The set of n-grams behind every count model: a trie held in three arrays."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqprob.data.encoded import Encoded
from seqprob.utils.arrays import Ints, ranges, read_only
from seqprob.utils.errors import SeqprobError

ROOT = 0
ABSENT = -1
# numpy finishes fewer look-ups than this in less time than it takes to import numba.
LOOKUPS_WORTH_COMPILING = 300_000


class Matches(NamedTuple):
    """Nodes for each token, or ABSENT."""

    contexts: Ints  # (tokens,): the symbols before it
    ngrams: Ints  # (tokens,): those and the token


@dataclass(frozen=True, eq=False)
class NGramTree:
    """A node for each n-gram, sorted by parent and then by outcome, so shortest first.

    Node 0 is the empty context and node `1 + o` the unigram of outcome `o`, seen or not. The start symbol
    comes next, as if it were one more outcome. `parents` drop an n-gram's newest symbol, which is kept in
    `outcomes`; `suffixes` drop its oldest. The root is its own parent and suffix.
    """

    outcome_count: int
    parents: NDArray[np.int32]
    outcomes: NDArray[np.int32]
    suffixes: NDArray[np.int32]

    def __post_init__(self) -> None:
        for array in (self.parents, self.outcomes, self.suffixes):
            read_only(array)

    def __len__(self) -> int:
        return len(self.parents)

    @property
    def start(self) -> int:
        """The node of the start symbol."""
        return self.outcome_count + 1

    @property
    def depth(self) -> int:
        """The length of the longest n-gram."""
        return len(self._level_offsets) - 2

    @property
    def initial(self) -> int:
        """The context of a sequence's first symbol."""
        return self.start if self.depth > 1 else ROOT

    @property
    def context_count(self) -> int:
        """How many nodes, from the root on, are short enough to be a context."""
        return self.level(self.depth).start

    def level(self, length: int) -> slice:
        """The nodes of the n-grams of one length."""
        return slice(*self._level_offsets[length : length + 2])

    @cached_property
    def from_start(self) -> NDArray[np.bool_]:
        """(nodes,): the n-grams whose oldest symbol is the start."""
        marks, first = np.zeros(len(self), dtype=bool), self.start
        for length in range(1, self.depth + 1):
            marks[first : self.level(length).stop] = True
            first = int(self._first_child(first))  # the start symbol sorts last, and so do its descendants
        return marks

    @cached_property
    def maximal(self) -> NDArray[np.bool_]:
        """(nodes,): the n-grams that cannot be extended leftwards: the longest, and those from the start."""
        marks = self.from_start.copy()
        marks[self.level(self.depth)] = True
        marks[self.start] = False
        return marks

    def __getstate__(self) -> dict[str, Any]:
        """Without the indexes, which are nearly as large as the tree."""
        return {"outcome_count": self.outcome_count} | self.to_arrays()

    def child(self, nodes: Ints, outcomes: Ints, *, compiled: bool = False) -> NDArray[np.int32]:
        """Each node extended by its outcome, or ABSENT. The nodes may be ABSENT themselves."""
        if compiled or len(nodes) >= LOOKUPS_WORTH_COMPILING:
            from seqprob.models.counts.kernels import find_children

            contexts, symbols = (np.require(values, np.int32, ["C", "W"]) for values in (nodes, outcomes))
            return find_children(self._first_children, self.outcomes, contexts, symbols)
        found = find_sorted(self._keys, pair_keys(nodes, outcomes, self.outcome_count + 1))
        return np.where(found == ABSENT, ABSENT, found + 1).astype(np.int32)

    def children(self, nodes: Ints) -> tuple[Ints, Ints]:
        """Every child of the given contexts: the index into `nodes` of its parent, and its own node."""
        return expand_ranges(self._first_child(nodes), self._first_child(nodes + 1))

    def symbols(self, contexts: Ints) -> Ints:
        """(contexts, depth - 1) outcome ids, oldest first. Where a context has no symbol, ABSENT."""
        ids = np.empty((len(contexts), self.depth - 1), dtype=np.int64)
        for back in range(1, self.depth):
            ids[:, -back] = np.where(np.isin(contexts, (ROOT, self.start)), ABSENT, self.outcomes[contexts])
            contexts = self.parents[contexts]
        return ids

    def longest_match(self, nodes: Ints, outcomes: Ints) -> NDArray[np.int32]:
        """The longest known n-gram that is a suffix of each node's symbols followed by its outcome."""
        if np.any((outcomes < 0) | (outcomes >= self.outcome_count)):
            raise SeqprobError(f"An outcome id must be from 0 to {self.outcome_count - 1}.")
        found = self.child(nodes, outcomes)
        pending = np.flatnonzero(found == ABSENT)
        nodes = nodes[pending]
        while len(pending):  # ends at the root, which has every outcome as a child
            nodes = self.suffixes[nodes]
            found[pending] = self.child(nodes, outcomes[pending])
            missing = found[pending] == ABSENT
            pending, nodes = pending[missing], nodes[missing]
        return found

    def advance(self, contexts: Ints, outcomes: Ints) -> NDArray[np.int32]:
        """The longest known context after each outcome."""
        found = self.longest_match(contexts, outcomes)
        return np.where(found < self.context_count, found, self.suffixes[found])

    def matches(self, encoded: Encoded, *, compiled: bool = False) -> Iterator[Matches]:
        """For each length from 1: every token's context and the n-gram that the token ends, or ABSENT."""
        firsts = encoded.offsets[:-1][encoded.lengths > 0]
        ngrams = encoded.tokens + 1
        yield Matches(np.zeros_like(ngrams), ngrams)
        for length in range(2, self.depth + 1):
            contexts = np.roll(ngrams, 1)
            contexts[firsts] = self.start if length == 2 else ABSENT
            ngrams = self.child(contexts, encoded.tokens, compiled=compiled)
            yield Matches(contexts, ngrams)

    def to_arrays(self) -> dict[str, Any]:
        return {"parents": self.parents, "outcomes": self.outcomes, "suffixes": self.suffixes}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], outcome_count: int) -> NGramTree:
        """Rebuild a saved tree, refusing one in which a look-up could go out of bounds or never end."""
        parents, outcomes, suffixes = (
            stored_array(arrays, name, np.int32) for name in ("parents", "outcomes", "suffixes")
        )
        tree = cls(outcome_count, parents, outcomes, suffixes)
        require_sound(
            len(parents) == len(outcomes) == len(suffixes) > tree.start
            and parents[ROOT] == suffixes[ROOT] == ROOT
            and np.array_equal(tree._keys[: tree.start], np.arange(tree.start))
            and np.all(np.diff(tree._keys) > 0)
            and np.all((outcomes[tree.start + 1 :] >= 0) & (outcomes[tree.start + 1 :] < outcome_count))
            and np.array_equal(outcomes[1 : tree.start + 1], np.arange(tree.start))
            and np.all(parents[1:] < np.arange(1, len(tree)))
            and np.all(suffixes >= 0),
            "n-grams",
        )
        level_starts = tree._level_offsets[1:-1]
        require_sound(np.all(np.maximum.reduceat(suffixes, level_starts) < level_starts), "suffixes")
        return tree

    @cached_property
    def _level_offsets(self) -> list[int]:
        offsets = [0, 1]
        while offsets[-1] < len(self):
            offsets.append(int(self._first_child(offsets[-1])))
        return offsets

    def _first_child(self, nodes: Ints | int) -> Ints:
        return np.searchsorted(self.parents[1:], np.asarray(nodes, dtype=np.int32)) + 1

    @cached_property
    def _first_children(self) -> NDArray[np.int32]:
        """`_first_child` of every context, and of the node after them."""
        sizes = np.zeros(self.context_count + 1, dtype=np.int32)
        np.add.at(sizes[1:], self.parents[1:], np.int32(1))
        sizes[ROOT] = 1
        return np.cumsum(sizes, dtype=np.int32, out=sizes)

    @cached_property
    def _keys(self) -> NDArray[np.int64]:
        return pair_keys(self.parents[1:], self.outcomes[1:], self.outcome_count + 1)


def pair_keys(major: Ints, minor: Ints, minor_count: int) -> NDArray[np.int64]:
    """One integer for each pair, in the pairs' order. Two 32-bit numbers cannot overflow it."""
    keys = np.multiply(major, minor_count, dtype=np.int64)
    keys += minor
    return keys


def find_sorted(keys: Ints, wanted: Ints) -> Ints:
    """The index of each wanted value among sorted keys, or ABSENT."""
    found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[found] == wanted, found, ABSENT)


def expand_ranges(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """The members of many ranges, one after another: each member's range, and the member."""
    sizes = stops - starts
    return np.repeat(np.arange(len(sizes)), sizes), ranges(starts, sizes)


def stored_array(arrays: Mapping[str, Any], name: str, dtype: type[np.generic]) -> NDArray[Any]:
    """A flat array of a model file."""
    array = arrays.get(name)
    require_sound(isinstance(array, np.ndarray) and array.ndim == 1 and array.dtype == dtype, name)
    return np.asarray(array)


def require_sound(condition: object, part: str) -> None:
    if not condition:
        raise SeqprobError(f"The saved {part} are damaged. Fit the model again.")
