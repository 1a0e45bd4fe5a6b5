"""Any distribution, held in its vocabulary's absorbing states, so that no family needs code for them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.vocabulary import Vocabulary
from seqprob.utils.arrays import Floats, Ints, safe_log


def held(source: Any) -> Any:
    """What inference steps through in place of a distribution."""
    return _Held(source) if source.vocabulary.absorbing and not isinstance(source, _Held) else source


def held_rows(log_probs: Floats, lasts: Ints, vocabulary: Vocabulary) -> Floats:
    """The (rows, outcomes) log-probabilities after these last ids, of which -1 is none."""
    forced = vocabulary.forced[lasts][:, None]
    return np.where(forced >= 0, safe_log(1.0 * (forced == np.arange(len(vocabulary)))), log_probs)


class _Held:
    """Its state is the distribution's, with each row's last outcome."""

    def __init__(self, source: Any) -> None:
        self.source, self.vocabulary = source, source.vocabulary

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["source"], name)

    def start(self, n: int, given: Sequence[Any] | None = None) -> tuple[Any, Ints]:
        return self.source.start(n, given), np.full(n, -1)

    def next_log_probs(self, state: tuple[Any, Ints]) -> Floats:
        return held_rows(self.source.next_log_probs(state[0]), state[1], self.vocabulary)

    def advance(self, state: tuple[Any, Ints], rows: Ints, outcomes: Ints) -> tuple[Any, Ints]:
        return self.source.advance(state[0], rows, outcomes), outcomes

    def state_keys(self, state: tuple[Any, Ints]) -> Ints | None:
        keys = self.source.state_keys(state[0])
        is_held = self.vocabulary.forced[state[1]] >= 0
        return (
            None if keys is None else np.where(is_held, state[1], keys + len(self.vocabulary) * (keys >= 0))
        )

    def score_tokens(self, data: Encoded) -> Floats:
        forced = np.where(data.positions > 0, self.vocabulary.forced[np.roll(data.tokens, 1)], -1)
        return np.where(forced >= 0, safe_log(1.0 * (forced == data.tokens)), self.source.score_tokens(data))

    def score_gaps(self, data: Encoded) -> Floats | None:
        """The family's own sum would take in fillings that leave an absorbing state, unless it holds them."""
        return self.source.score_gaps(data) if self.source.holds_absorbing else None
