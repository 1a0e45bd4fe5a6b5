"""Walk known sequences through the three methods, a position at a time."""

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


def walk(stepper: Stepper, data: Encoded) -> Iterator[tuple[Ints, Floats]]:
    """Yield (rows,) indices into `data.tokens`, and the (rows, outcomes) log-probabilities before those."""
    by_length = np.argsort(-data.lengths, kind="stable")[: np.count_nonzero(data.lengths)]
    batch = int(np.clip(MOST_CELLS // len(data.vocabulary), 1, MOST_ROWS))
    for first in range(0, len(by_length), batch):
        rows = by_length[first : first + batch]
        state = stepper.start(len(rows), None if data.given is None else [data.given[row] for row in rows])
        here, stops = data.offsets[rows], data.offsets[rows + 1]
        while True:
            yield here, stepper.next_log_probs(state)
            going = np.flatnonzero(here + 1 < stops)
            if not len(going):
                break
            state = stepper.advance(state, going, data.tokens[here[going]].astype(np.int64))
            here, stops = here[going] + 1, stops[going]


def walk_scores(stepper: Stepper, data: Encoded) -> Floats:
    """The log-probability of each token."""
    scores = np.empty(len(data.tokens))
    for here, log_probs in walk(stepper, data):
        scores[here] = log_probs[np.arange(len(here)), data.tokens[here]]
    return scores
