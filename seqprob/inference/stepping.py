"""Walk known sequences through the three methods, a position at a time."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.vocabulary import Vocabulary
from seqprob.utils.arrays import Floats, Ints

State = Any

MOST_ROWS = 2048
MOST_CELLS = 2**23  # of next-outcome probabilities held at once
MOST_KEPT = 100_000  # prefixes that a search for the likeliest may keep at once
MOST_KEPT_SYMBOLS = 10**7  # in those prefixes together


class Stepper(Protocol):
    """The three methods of a distribution."""

    def start(self, n: int, given: Sequence[Any] | None = None) -> State: ...
    def next_log_probs(self, state: State) -> Floats: ...
    def advance(self, state: State, rows: Ints, outcomes: Ints) -> State: ...


class Walkable(Stepper, Protocol):
    """What the particle filter needs."""

    @property
    def vocabulary(self) -> Vocabulary: ...
    def state_keys(self, state: State) -> Ints | None: ...


class Source(Walkable, Protocol):
    """What inference needs of a distribution."""

    @property
    def conditional(self) -> bool: ...
    @property
    def covariate_names(self) -> tuple[str, ...]: ...
    def fixed_lengths(self, given: Sequence[Any]) -> Ints | None: ...
    def score_tokens(self, data: Encoded) -> Floats: ...
    def score_gaps(self, data: Encoded) -> Floats | None: ...


def most_kept(length: int) -> int:
    """How many prefixes a search may keep, on its way to sequences of this length. It is at least 100."""
    return int(np.clip(MOST_KEPT_SYMBOLS // max(length, 1), 100, MOST_KEPT))


def prefix_states(
    stepper: Stepper, given: Sequence[Any] | None, tokens: Ints, starts: Ints, lengths: Ints
) -> Iterator[tuple[Ints, State]]:
    """After no token, then one, two and so on: the rows that have so many, and their state.

    Row `i` is the `lengths[i]` tokens from `starts[i]`.
    """
    rows, state = np.arange(len(starts)), stepper.start(len(starts), given)
    yield rows, state
    for step in range(lengths.max(initial=0)):
        going = np.flatnonzero(lengths[rows] > step)
        rows = rows[going]
        state = stepper.advance(state, going, tokens[starts[rows] + step].astype(np.int64))
        yield rows, state


def state_after(stepper: Stepper, data: Encoded, length: int, given: Sequence[Any] | None) -> State:
    """The state after the first `length` tokens of every row."""
    states = prefix_states(stepper, given, data.tokens, data.offsets[:-1], np.full(len(data), length))
    return deque(states, maxlen=1)[0][1]


def walk(stepper: Stepper, data: Encoded) -> Iterator[tuple[Ints, Floats]]:
    """Yield (rows,) indices into `data.tokens`, and the (rows, outcomes) log-probabilities before those."""
    # The three methods know of no times, so a family that is scored given them makes these rows itself.
    timed = stepper.timed_log_probs(data) if hasattr(stepper, "timed_log_probs") else None
    by_length = np.argsort(-data.lengths, kind="stable")[: np.count_nonzero(data.lengths)]
    batch = int(np.clip(MOST_CELLS // len(data.vocabulary), 1, MOST_ROWS))
    for first in range(0, len(by_length), batch):
        rows = by_length[first : first + batch]
        given, starts = None if data.given is None else [data.given[row] for row in rows], data.offsets[rows]
        states = prefix_states(stepper, given, data.tokens, starts, data.lengths[rows] - 1)
        for step, (going, state) in enumerate(states):
            here = starts[going] + step
            yield here, stepper.next_log_probs(state) if timed is None else timed[here]


def walk_scores(stepper: Stepper, data: Encoded) -> Floats:
    """The log-probability of each token."""
    scores = np.empty(len(data.tokens))
    for here, log_probs in walk(stepper, data):
        scores[here] = log_probs[np.arange(len(here)), data.tokens[here]]
    return scores
