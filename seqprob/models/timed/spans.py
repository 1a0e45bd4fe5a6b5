"""The spans of time that a log shows, exact or censored, and a regression of them on the past."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.endings import Waits, silences
from seqprob.inference.unfinished import first_shares, waits_in
from seqprob.models.timed.mixture import Components, tick_of
from seqprob.models.timed.network import Examples, Network, fit_network
from seqprob.models.timed.past import Features, Past, times_of, waits_of
from seqprob.utils.arrays import Bools, Floats, Ints

LEVELS = {"median": 0.5, "low": 0.1, "high": 0.9}
BATCH_ROWS = 2**14
DATED_UNITS = {" days": 1, " h": 1 / 24, " min": 1 / 1440, " s": 1 / 86_400}


def batches(count: int, size: int = BATCH_ROWS) -> Iterator[slice]:
    return (slice(first, first + size) for first in range(0, count, size))


def span_text(span: float, is_dated: bool) -> str:
    """With two significant figures or more, and for dates in a unit that suits it."""
    units = DATED_UNITS if is_dated else {"": 1}
    unit = next((name for name, size in units.items() if span >= 2 * size), list(units)[-1])
    value = span / units[unit]
    return f"{value:,.0f}{unit}" if value >= 9.95 else f"{value:.2g}{unit}"


class Spans(NamedTuple):
    """Each begins at a token of a log. A censored one is known only to be longer than its length."""

    steps: Ints
    lengths: Floats
    is_censored: Bools
    weights: Floats
    following: Ints | None = None  # for a wait, the outcome that ends it


class Log(NamedTuple):
    """Cases, with each open one shared out between the end and the symbols that may come next."""

    events: Encoded  # without END
    tick: float
    waits: Spans
    ended: Floats  # the chance of each case
    going: Floats  # the chance that more will come; both are 0 where nothing tells

    @classmethod
    def of(cls, data: Encoded, seed: int, like: Encoded) -> Log:
        """The shares follow the waits in `like`, which is the training data."""
        events, end = data.without_end(), data.vocabulary.end_id
        rows, outcomes, shares, _ = first_shares(data, waits_in(like), seed)
        is_end, is_symbol = outcomes == (-2 if end is None else end), (outcomes >= 0) & (outcomes != end)
        ended = np.bincount(rows, shares * is_end, len(data)).astype(float)
        going = np.bincount(rows, shares * is_symbol, len(data)).astype(float)
        rows, outcomes, shares = rows[is_symbol], outcomes[is_symbol], shares[is_symbol]
        steps = np.flatnonzero(events.positions > 0)
        waits = Spans(
            np.append(steps, events.offsets[rows + 1]) - 1,
            np.append(waits_of(events)[steps], silences(events)[rows]),
            np.arange(len(steps) + len(rows)) >= len(steps),
            np.append(events.token_weights[steps], data.weights[rows] * shares),
            np.append(events.tokens[steps], outcomes),
        )
        tick = tick_of(np.nan_to_num(waits_of(like)), _noise(like))
        return cls(events, tick, waits, ended + data.has_ended, going)

    @property
    def remaining(self) -> Spans:
        """From each event that is not a case's last, to that one."""
        events, times = self.events, times_of(self.events)
        rows = np.repeat(np.arange(len(events)), events.lengths)
        lasts, steps = events.offsets[rows + 1] - 1, np.arange(len(times))
        seen, silence = times[lasts] - times, np.maximum(silences(events), -self.tick / 2)[rows]
        kinds = [  # the case has ended; it goes on after its silence; nothing tells
            (seen, self.ended[rows] * (steps < lasts)),
            (seen + silence, self.going[rows]),
            (seen - self.tick / 2, (1 - self.ended - self.going)[rows] * (steps < lasts)),
        ]
        lengths, shares = (np.concatenate(each) for each in zip(*kinds, strict=True))
        kept = np.flatnonzero(shares > 1e-9)
        kind, steps = np.divmod(kept, len(steps))
        return Spans(steps, lengths[kept], kind > 0, shares[kept] * events.token_weights[steps])

    def examples(self, spans: Spans, features: Features, components: Components) -> Examples:
        columns = features.of(features.past(self.events, spans.steps), spans.following)
        return Examples(columns, components.likelihoods(spans.lengths, spans.is_censored), spans.weights)


def _noise(data: Encoded) -> float:
    """By how much floating point may have changed a wait."""
    return float(4 * np.spacing(np.nanmax(np.abs(times_of(data)), initial=0)))


def has_waits(data: Encoded) -> bool:
    return bool(np.any(waits_of(data) > _noise(data)))


class Regression(NamedTuple):
    """The distribution of a span, given the past."""

    features: Features
    components: Components
    network: Network

    @classmethod
    def fit(cls, features: Features, logs: Sequence[Log], spans: Sequence[Spans], seed: int) -> Regression:
        """`logs` and `spans` are those of the training and the validation data."""
        components = Components.covering(spans[0].lengths, logs[0].tick)
        train, valid = (log.examples(own, features, components) for log, own in zip(logs, spans, strict=True))
        return cls(features, components, fit_network(train, valid, seed))

    def weights(self, past: Past, following: Ints | None = None) -> Floats:
        return self.network(self.features.of(past, following))

    def saved(self) -> dict[str, Any]:
        return {"components": self.components._asdict(), "network": self.network._asdict()}

    @classmethod
    def restored(cls, features: Features, saved: Mapping[str, Any]) -> Regression:
        return cls(features, Components(**saved["components"]), Network(**saved["network"]))


def wait_table(data: Encoded) -> dict[str, Any]:
    """For each pair of symbols, as ids, the Aalen-Johansen quantiles of the wait between them."""
    events, waits = data.without_end(), waits_in(data)
    steps, size = np.flatnonzero(events.seen_pairs & (events.positions > 0)), len(data.vocabulary) + 1
    pairs = events.tokens[steps - 1].astype(np.int64) * size + events.tokens[steps]
    places = np.searchsorted(waits.pairs @ [size, 1], pairs)
    counts = np.bincount(places, events.token_weights[steps], len(waits.pairs))
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    columns = {"from": waits.pairs[order, 0], "to": waits.pairs[order, 1], "count": counts[order]}
    return columns | {name: _quantiles(waits, order, level) for name, level in LEVELS.items()}


def _quantiles(waits: Waits, pairs: Ints, level: float) -> Floats:
    """Where the level falls between two waits, it takes their mean, as the median of an even number does."""
    width = len(waits.durations) + 1
    first, stop = (np.searchsorted(waits.keys, (pairs + step) * width) for step in (0, 1))
    mark = (1 - level) * waits.cumulative[first] + level * waits.cumulative[stop]
    sides = (np.searchsorted(waits.cumulative, mark + slack) - 1 for slack in (-1e-11, 1e-11))
    below, above = (waits.durations[waits.keys[np.clip(side, first, stop - 1)] % width] for side in sides)
    return (below + above) / 2
