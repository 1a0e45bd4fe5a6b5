"""Stochastic EM for any family: draw what the gaps hold, fit, and draw again from that fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any, TypeVar

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.vocabulary import Vocabulary
from seqprob.inference import gaps
from seqprob.inference.stepping import Walkable
from seqprob.utils.arrays import Bools, Floats, Ints

Fitted = TypeVar("Fitted", bound=Walkable)
Fit = Callable[[Encoded, Encoded | None], Fitted]

ROUNDS_PER_SHARE, MOST_ROUNDS = 8, 4  # rounds = 8 × the share of tokens that are gaps, rounded up
FIRST_DRAWS_SYMBOLS = 2000  # with more, a table of pairs is too large, and the first draws ignore context


def fit_on_completions(
    trial: Fit[Fitted], final: Fit[Fitted], train: Encoded, valid: Encoded | None, seed: int
) -> Fitted:
    """Redraw the gaps from a few cheap `trial` fits, and then make the `final` fit on the last draws.

    The column `drawn` marks them, so that the errors of a fit need not count them as observed.
    """
    rng, parts = np.random.default_rng(seed), [train] if valid is None else [train, valid]
    seen = gaps.seen_symbols(train)
    counts = np.bincount(train.tokens, train.token_weights, len(train.vocabulary) + 1)[seen] + 1e-9
    tokens = [
        np.where(part.gaps, rng.choice(seen, len(part.tokens), p=counts / counts.sum()), part.tokens)
        for part in parts
    ]
    parts[0] = train.replaced(by_step={**train.by_step, "drawn": train.gaps})
    whole = [part.with_tokens(own) for part, own in zip(parts, tokens, strict=True)]

    def redrawn(source: Walkable) -> list[Encoded]:
        return [
            gaps.completed(source, part, old.tokens, seen, rng)
            for part, old in zip(parts, whole, strict=True)
        ]

    if len(train.vocabulary) <= FIRST_DRAWS_SYMBOLS:
        whole = redrawn(_Bigrams.counted_in(train))
    for _ in range(min(ceil(ROUNDS_PER_SHARE * train.gaps.mean()), MOST_ROUNDS)):
        whole = redrawn(trial(whole[0], None if valid is None else whole[1]))
    return final(whole[0], None if valid is None else whole[1])


def with_gaps(data: Encoded) -> Encoded:
    """The data as it was before its gaps were drawn."""
    return data.with_tokens(np.where(data.by_step.get("drawn", False), data.vocabulary.gap_id, data.tokens))


def observed_steps(data: Encoded, rng: np.random.Generator) -> Bools:
    """Which tokens are no gap and follow none.

    An end is never a gap, so leaving out gaps would make ends too frequent. Ends are hidden as often.
    """
    positions, is_end = data.positions, data.tokens == data.vocabulary.end_id
    is_after_symbol = ~np.roll(data.gaps, 1) | (positions == 0)
    hidden, steps = (np.bincount(positions, each & is_after_symbol) for each in (data.gaps, ~is_end))
    shares = hidden / np.maximum(steps, 1)
    return data.seen_pairs & ~(is_end & (rng.random(len(positions)) < shares[positions]))


def scoring_observed(data: Encoded) -> Encoded:
    """If it has drawn tokens, with only the observed steps as evidence. The others still make up the past."""
    if "drawn" not in data.by_step:
        return data
    is_scored = observed_steps(with_gaps(data), np.random.default_rng(0))
    is_scored[0] |= not is_scored.any()  # an estimate needs one token, which then says next to nothing
    return data.replaced(by_step={**data.by_step, "scored": is_scored})


def first_completion(data: Encoded, rng: np.random.Generator) -> Encoded:
    """With each gap drawn from a first-order chain, given its neighbours."""
    seen = gaps.seen_symbols(data)
    return gaps.completed(
        _Bigrams.counted_in(data), data, np.where(data.gaps, seen[0], data.tokens), seen, rng
    )


@dataclass(frozen=True, eq=False)
class _Bigrams:
    """A first-order chain, counted where two neighbours were both observed, for the first draws."""

    vocabulary: Vocabulary
    log_probs: Floats  # (outcomes + 1, outcomes): the last row is for the start

    @classmethod
    def counted_in(cls, data: Encoded) -> "_Bigrams":
        size, is_first = len(data.vocabulary), data.positions == 0
        previous, seen = np.roll(data.tokens, 1).astype(np.int64), ~data.gaps
        both = data.seen_pairs
        cells = np.where(is_first, size, previous) * size + data.tokens
        weights = data.token_weights / data.weights.mean()
        overall = np.bincount(data.tokens[seen], weights[seen], size) + 1e-3
        counts = (
            np.bincount(cells[both], weights[both], (size + 1) * size).reshape(-1, size)
            + overall / overall.sum()
        )
        return cls(data.vocabulary, np.log(counts / counts.sum(axis=1, keepdims=True)))

    def start(self, n: int, given: Sequence[Any] | None = None) -> Ints:
        return np.full(n, len(self.vocabulary))

    def next_log_probs(self, state: Ints) -> Floats:
        return self.log_probs[state]

    def advance(self, state: Ints, rows: Ints, outcomes: Ints) -> Ints:
        return outcomes

    def state_keys(self, state: Ints) -> Ints:
        return state
