"""What the terms know of a prefix: compiled loops for a whole corpus, and for one step.

Both keep a running summary of the prefix, its *memory*, and turn that into `Facts` by the same function.
Saved weights depend on every constant here.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.utils.arrays import Ints
from seqprob.utils.compiled import kernel

# A memory is these numbers and then, for each outcome in turn: its count, the position at which it last
# occurred, and its rank, which is how many different symbols have come since.
PREVIOUS, SECOND, THIRD, BEFORE_RUN, NEWEST, DURATION, POSITION = range(7)
HEAD = 7
_COUNT, _LAST_POSITION, _RANK = range(3)

# Each level of a quantity begins at one of these values. Level 0 is below the first.
COUNTS = np.array([1, 2, 3, 5, 9])
GAPS = np.array([1, 2, 3, 4, 5, 6, 7, 9, 13, 17, 25, 33, 65])
PERCENTS = np.array([0, 1, 2, 4, 7, 10, 15, 20, 30, 40, 60, 80])
MATCHES = np.array([1, 2, 3, 4, 5, 6, 8, 12, 16, 24])
RANKS = np.arange(8)
MAX_BALANCE = 2  # an outcome's balance is its count less the previous symbol's, clipped to ± this
WINDOW = 1000  # how far back a repeat may lie

# What is known of each outcome. One that has not occurred is at level 0 of all five.
GAP, RANK, SHARE, BALANCE, MATCH = range(5)
OWN_SHAPE = len(GAPS) + 1, len(RANKS) + 1, len(PERCENTS) + 1, 2 * MAX_BALANCE + 2, len(MATCHES) + 1

_COUNT_LEVELS, _GAP_LEVELS, _PERCENT_LEVELS, _MATCH_LEVELS = (
    np.searchsorted(edges, np.arange(edges[-1] + 1), side="right")
    for edges in (COUNTS, GAPS, PERCENTS, MATCHES)
)


class Facts(NamedTuple):
    """A row for each token, about the prefix before it. The id after the last outcome is the start."""

    sequences: Ints  # (tokens,): the row of the corpus or, if covariates change, the spell
    head: Ints  # (tokens, HEAD): the columns PREVIOUS to POSITION
    counts: Ints  # (tokens, outcomes): the level in COUNTS of how often each has occurred
    own: Ints  # (tokens, outcomes): each outcome's own five levels, as a flat index in OWN_SHAPE

    def take(self, tokens: Ints | slice) -> Facts:
        return Facts(*(part[tokens] for part in self))

    @classmethod
    def blank(cls, sequences: Ints, outcomes: int) -> Facts:
        head, shape = np.empty((len(sequences), HEAD), np.int64), (len(sequences), outcomes)
        return cls(sequences, head, np.empty(shape, np.int8), np.empty(shape, np.int32))

    @classmethod
    def of(cls, data: Encoded, spells: Ints | None = None) -> Facts:
        outcomes = len(data.vocabulary)
        facts = cls.blank(
            np.repeat(np.arange(len(data)), data.lengths) if spells is None else spells, outcomes
        )
        tokens, offsets = data.tokens.astype(np.int32), data.offsets.astype(np.int64)
        _describe_corpus(_empty_memory(outcomes), tokens, offsets, *facts[1:])
        return facts


class Prefixes(NamedTuple):
    """Prefixes that are extended a step at a time, as in sampling."""

    memories: Ints  # (rows, HEAD + 3 · outcomes)
    recent: Ints  # (rows, up to WINDOW): the last tokens

    @classmethod
    def start(cls, rows: int, outcomes: int) -> Prefixes:
        return cls(np.tile(_empty_memory(outcomes), (rows, 1)), np.empty((rows, 0), np.int32))

    def advance(self, rows: Ints, outcomes: Ints) -> Prefixes:
        memories, tokens = self.memories[rows], outcomes.astype(np.int32)
        _remember_each(memories, tokens)
        return Prefixes(memories, np.hstack([self.recent[rows, 1 - WINDOW :], tokens[:, None]]))

    def read(self, previous: Ints) -> tuple[Facts, Prefixes]:
        """The facts after each of (rows, steps) ids, row by row. The start's id begins a new sequence."""
        outcomes, memories = (self.memories.shape[1] - HEAD) // 3, self.memories.copy()
        facts = Facts.blank(np.repeat(np.arange(len(previous)), previous.shape[1]), outcomes)
        text = np.hstack([self.recent, previous.astype(np.int32)])
        _describe_batch(_empty_memory(outcomes), memories, text, self.recent.shape[1], *facts[1:])
        kept = min(int(memories[:, POSITION].max()), WINDOW)
        return facts, Prefixes(memories, text[:, text.shape[1] - kept :])

    def facts(self) -> Facts:
        facts = Facts.blank(np.arange(len(self.memories)), (self.memories.shape[1] - HEAD) // 3)
        _describe_each(self.memories, np.ascontiguousarray(self.recent), *facts[1:])
        return facts


def _empty_memory(outcomes: int) -> Ints:
    memory = np.zeros(HEAD + 3 * outcomes, np.int64)
    memory[:DURATION] = outcomes
    return memory


@kernel
def _remember(memory: Ints, token: int) -> None:
    """Update one memory with the next token, in place."""
    if token != memory[PREVIOUS]:
        memory[BEFORE_RUN], memory[DURATION] = memory[PREVIOUS], 0
    seen = memory[HEAD:].reshape(-1, 3)
    if not seen[token, _COUNT]:
        memory[NEWEST], seen[token, _RANK] = token, len(seen)
    for outcome in range(len(seen)):  # move the token to the front of the ranking
        seen[outcome, _RANK] += seen[outcome, _RANK] < seen[token, _RANK]
    seen[token, _COUNT] += 1
    seen[token, _LAST_POSITION], seen[token, _RANK] = memory[POSITION], 0
    memory[THIRD], memory[SECOND], memory[PREVIOUS] = memory[SECOND], memory[PREVIOUS], token
    memory[DURATION] += 1
    memory[POSITION] += 1


@kernel
def _longest_match(recent: Ints, duration: int) -> tuple[int, int]:
    """The length of the longest earlier match of the ending, and what followed it. Ties go to the latest.

    A match that ends inside the present run says only how long that has lasted, so it does not count.
    """
    stop, longest, follower = len(recent), 0, 0
    for after in range(stop - duration - 1, 0, -1):
        # Only a longer match can win, so first test the symbol that would make it longer.
        if after <= longest or recent[after - 1 - longest] != recent[stop - 1 - longest]:
            continue
        length = 0
        while length < min(after, MATCHES[-1]) and recent[after - 1 - length] == recent[stop - 1 - length]:
            length += 1
        if length > longest:
            longest, follower = length, recent[after]
            if longest == MATCHES[-1]:
                break
    return longest, follower


@kernel
def _describe(memory: Ints, recent: Ints, head: Ints, counts: Ints, own: Ints) -> None:
    """Write one row of `Facts` (`head`, `counts`, `own`) from a memory and the prefix's recent tokens."""
    seen, position = memory[HEAD:].reshape(-1, 3), memory[POSITION]
    for part in range(HEAD):
        head[part] = memory[part]
    for outcome in range(len(seen)):
        count, own[outcome] = seen[outcome, _COUNT], 0
        counts[outcome] = _COUNT_LEVELS[min(count, COUNTS[-1])]
        if count:
            gap = _GAP_LEVELS[min(position - seen[outcome, _LAST_POSITION], GAPS[-1])]
            rank = 1 + min(seen[outcome, _RANK], RANKS[-1])
            share = _PERCENT_LEVELS[min(100 * count // position, PERCENTS[-1])]
            lead = count - seen[memory[PREVIOUS], _COUNT]
            balance = 1 + MAX_BALANCE + max(-MAX_BALANCE, min(MAX_BALANCE, lead))
            level = (gap * OWN_SHAPE[RANK] + rank) * OWN_SHAPE[SHARE] + share
            own[outcome] = (level * OWN_SHAPE[BALANCE] + balance) * OWN_SHAPE[MATCH]
    length, follower = _longest_match(recent, memory[DURATION])
    own[follower] += _MATCH_LEVELS[length]


@kernel
def _describe_corpus(empty: Ints, tokens: Ints, offsets: Ints, head: Ints, counts: Ints, own: Ints) -> None:
    for row in range(len(offsets) - 1):
        memory = empty.copy()
        for t in range(offsets[row], offsets[row + 1]):
            _describe(memory, tokens[max(offsets[row], t - WINDOW) : t], head[t], counts[t], own[t])
            _remember(memory, tokens[t])


@kernel
def _describe_batch(
    empty: Ints, memories: Ints, text: Ints, first: int, head: Ints, counts: Ints, own: Ints
) -> None:
    """Read the columns of `text` (rows, steps) from `first` on, and describe the prefix after each."""
    t = 0
    for row in range(len(memories)):
        memory = memories[row]
        for stop in range(first + 1, text.shape[1] + 1):
            if text[row, stop - 1] == empty[PREVIOUS]:
                memory[:] = empty
            else:
                _remember(memory, text[row, stop - 1])
            recent = text[row, stop - min(memory[POSITION], WINDOW) : stop]
            _describe(memory, recent, head[t], counts[t], own[t])
            t += 1


@kernel
def _describe_each(memories: Ints, recent: Ints, head: Ints, counts: Ints, own: Ints) -> None:
    for row in range(len(memories)):
        _describe(memories[row], recent[row], head[row], counts[row], own[row])


@kernel
def _remember_each(memories: Ints, tokens: Ints) -> None:
    for row in range(len(memories)):
        _remember(memories[row], tokens[row])
