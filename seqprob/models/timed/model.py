"""The settings of a model of symbols and waits, and its fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.distribution import SequenceDistribution
from seqprob.metrics.likelihood import nats_per_token
from seqprob.model import Contender, Model, fit_entry
from seqprob.models.combining.wrapper import Attempt, Blind, Scored, Wrapper
from seqprob.models.counts import NGram
from seqprob.models.loglinear import LogLinear
from seqprob.models.timed.distribution import TimedDistribution, check_unit
from seqprob.models.timed.past import Features, times_of
from seqprob.models.timed.spans import Log, Regression, has_waits, wait_table
from seqprob.utils.arrays import Floats
from seqprob.utils.errors import SeqprobError
from seqprob.utils.runtime import one_thread

MOST_EVENTS = 300_000  # that the waits are fitted to
MOST_STARTS = 500  # that are kept for simulated cases
SECONDS = 2.0  # roughly, for the waits of a small log


@dataclass(frozen=True)
class Timed(Wrapper):
    """Any model of the symbols, with a distribution of the wait before each.

    A wait may depend on the symbols on both sides of it, on the earlier symbols and waits, on the time since
    the case began, on the weekday and the time of day, and on covariates. Ties and rounded times are treated
    as such, and an open case's silence is a censored wait. The symbols do not depend on the times. `fit`
    needs a corpus with times, and returns a `TimedDistribution`.

    Args:
        model: The model of the symbols, which may be fitted already. None takes `NGram()` or `LogLinear()`,
            whichever predicts the validation data better.

    Examples:
        >>> import seqprob as sp
        >>> log = sp.Corpus([["order", "pay", "ship"]] * 40, event_times=[[0, 1, 4], [0, 1, 6]] * 20)
        >>> timed = sp.Timed(sp.Markov()).fit(log)
        >>> timed.waits()
            from    to  count  median  low  high
        0  order   pay   40.0     1.0  1.0   1.0
        1    pay  ship   40.0     4.0  3.0   5.0
        >>> running = sp.Corpus([["order", "pay"]], event_times=[[10, 11]], until=15, finished=False)
        >>> timed.remaining_time(running)["median"].round(1).tolist()
        [1.0]
    """

    model: Contender | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, Model | SequenceDistribution | None):
            raise SeqprobError(f"Timed takes a model, as in Timed(LogLinear()), not {self.model!r:.60}.")

    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> TimedDistribution:
        logs = logs_of(train, valid, seed)
        train.warn_if_changing("the model of the waits")
        features, remaining = Features.learn(logs[0].events), None
        with one_thread():
            wait = Regression.fit(features, logs, (logs[0].waits, logs[1].waits), seed)
            if train.vocabulary.end:
                remaining = Regression.fit(features, logs, (logs[0].remaining, logs[1].remaining), seed)
        if self.model is None:
            symbols = self._best(*(train.hold_out(seed) if valid is None else (train, valid)), seed)
        else:
            symbols = fit_entry(self.model, train, valid, seed)
        table, starts = wait_table(train), _starts(logs[0].events, seed)
        return TimedDistribution(train.vocabulary, symbols, wait, remaining, table, starts).annotated(
            settings=str(Timed(symbols)), history=symbols.details.history, interrupted=symbols.interrupted
        )

    def _best(self, train: Encoded, valid: Encoded, seed: int) -> SequenceDistribution:
        outcomes = [Attempt(model, seed).outcome(train, valid) for model in self.members]
        if not (scored := [outcome for outcome in outcomes if isinstance(outcome, Scored)]):
            raise SeqprobError(str(outcomes[0]))
        return min(scored, key=lambda each: nats_per_token(valid, each.valid_scores)).fitted

    @property
    def members(self) -> Sequence[Contender]:
        return [NGram(), LogLinear()] if self.model is None else [self.model]

    def with_members(self, members: Sequence[Contender]) -> Model:
        return self if self.model is None else Timed(*members)

    def without_input(self) -> Model | None:
        return super().without_input() if self.conditional else Blind(self)

    def expected_seconds(self, train: Encoded) -> float:
        return super().expected_seconds(train) + SECONDS + min(len(train.tokens), MOST_EVENTS) / 10_000


def _starts(events: Encoded, seed: int) -> Floats:
    firsts = times_of(events)[events.positions == 0]
    return np.random.default_rng(seed).permutation(firsts)[:MOST_STARTS]


def logs_of(train: Encoded, valid: Encoded | None, seed: int, most: int = MOST_EVENTS) -> tuple[Log, Log]:
    """The training and validation data for the waits. If either would have none, both are the first."""
    if not has_waits(train):
        raise SeqprobError("No time passes within any sequence, so there is no wait to learn.")
    parts = train.hold_out(seed) if valid is None else (train, valid)
    check_unit(parts[1], train.is_dated)
    parts = parts if all(map(has_waits, parts)) else (train, train)
    first, second = (Log.of(part.sample(seed, steps=most), seed, train) for part in parts)
    return first, second
