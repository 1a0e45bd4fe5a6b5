"""Batch ragged sequences: as padded rows of similar length, or packed end to end in parallel lanes."""

import math
from collections.abc import Iterator, Sequence, Sized
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.utils.arrays import Bools, Floats, Ints, offsets_of, ranges

POOLED_BATCHES = 32  # sorted by length together: enough to save padding, few enough to keep batches random
RESTART_SHARE = 0.1  # of a text's windows begin with the start id, as a prompt does


@dataclass(frozen=True)
class Examples:
    """Sequences, with each one's input in the form that the encoder takes."""

    data: Encoded
    inputs: Sequence[Any] | None = None
    covariates: tuple[Floats, Ints] | None = None  # (spells, columns), and each token's spell

    def covariates_at(self, places: Ints) -> Floats | None:
        """The covariates that each of these tokens sees."""
        return None if self.covariates is None else self.covariates[0][self.covariates[1][places]]

    def inputs_of(self, rows: Ints) -> list[Any] | None:
        return None if self.inputs is None else [self.inputs[row] for row in rows.tolist()]

    @property
    def input_lengths(self) -> Ints:
        inputs = [()] * len(self.data) if self.inputs is None else self.inputs
        return np.array([len(item) if isinstance(item, Sized) else 0 for item in inputs])


@dataclass(frozen=True)
class Batch:
    previous: Ints  # (rows, steps): the decoder's input
    places: Ints  # (rows, steps): where in the flat tokens each target is; -1 for padding
    inputs: list[Any] | None = None
    continues: bool = False  # whether the rows go on from the batch before

    @property
    def real(self) -> Bools:
        """(rows, steps): False for padding."""
        return self.places >= 0

    def segments(self, steps: int) -> Iterator["Batch"]:
        """The batch cut into consecutive pieces of at most `steps` steps."""
        for first in range(0, self.places.shape[1], steps):
            span = slice(first, first + steps)
            yield Batch(self.previous[:, span], self.places[:, span], self.inputs, continues=first > 0)


def previous_ids(data: Encoded) -> Ints:
    """What precedes each token: the token before it, or the start id."""
    previous = np.roll(data.tokens.astype(np.int64), 1)
    previous[data.offsets[:-1][data.lengths > 0]] = len(data.vocabulary)
    return previous


def padded_ranges(starts: Ints, lengths: Ints) -> Ints:
    """A row of consecutive numbers for each start, padded with -1."""
    steps = np.arange(lengths.max())
    return np.where(steps < lengths[:, None], starts[:, None] + steps, -1)


def padded_batch(examples: Examples, previous: Ints, rows: Ints) -> Batch:
    places = padded_ranges(examples.data.offsets[rows], examples.data.lengths[rows])
    return Batch(previous[places], places, examples.inputs_of(rows))


def window_start(position: int, window: int) -> int:
    """Where reading begins for this position of a sequence. A full window moves on by half its length."""
    stride = max(1, window // 2)
    return 0 if position < window else ((position - window) // stride + 1) * stride


class Windows(NamedTuple):
    starts: Ints  # (windows,): places in the flat tokens
    overlaps: Ints  # (windows,): steps shared with the window before
    lengths: Ints  # (windows,)


def sliding_windows(offsets: Ints, window: int) -> Windows:
    """Every window of every row, placed as by `window_start`."""
    lengths, stride = np.diff(offsets), max(1, window // 2)
    counts = (lengths > 0) + -(-np.maximum(lengths - window, 0) // stride)
    rows, index = np.repeat(np.arange(len(lengths)), counts), ranges(np.zeros_like(counts), counts)
    overlaps = np.where(index > 0, window - stride, 0)
    return Windows(
        offsets[rows] + index * stride, overlaps, np.minimum(window, lengths[rows] - index * stride)
    )


class Epochs:
    """The endless series of training batches, a pure function of the data and the seed.

    Sorting by length biases each batch (all its rows end at the same step), and mixing lengths makes half of
    it padding. So sequences with no input are shuffled and packed end to end in lanes, one for each row of a
    batch. Lanes are read `window` steps at a time with the state carried over, which is truncated
    backpropagation through time. Running text is the case of one sequence.
    """

    def __init__(self, examples: Examples, batch_size: int, window: int, seed: int) -> None:
        self.examples, self.batch_size, self.window, self.seed = examples, batch_size, window, seed
        data = self.data = examples.data
        self.previous = previous_ids(data)

        # A row with a large weight is repeated instead, so that it cannot dominate one batch.
        shares = data.weights / data.weights.mean()
        repeats = np.maximum(np.rint(shares), 1).astype(np.int64)
        self.rows = np.repeat(np.arange(len(data)), np.where(data.lengths > 0, repeats, 0))
        self.token_weights = np.repeat(shares / repeats, data.lengths).astype(np.float32)
        lengths = data.lengths[self.rows]
        self.tokens = int(lengths.sum())
        self.steps = self._choose_layout(lengths)
        self.batch_weight = float(shares @ data.lengths) / self.steps

    def _choose_layout(self, lengths: Ints) -> int:
        """Set `packed` and `lanes` for rows of these lengths. Returns the steps in an epoch."""
        batch_size, window = self.batch_size, self.window
        self.lanes = round(min(batch_size * min(lengths.mean(), window), self.tokens) / window)
        ragged = lengths.min() < lengths.max() and self.lanes >= 4
        self.packed = self.examples.inputs is None and bool(lengths.max() > window or ragged)
        self.lanes = max(self.lanes, 1)
        return math.ceil(self.tokens / (self.lanes * window) if self.packed else len(self.rows) / batch_size)

    def __iter__(self) -> Iterator[Batch]:
        for epoch in count():
            generator = np.random.default_rng([self.seed, epoch])
            rows = generator.permutation(self.rows)
            yield from self._in_lanes(rows, generator) if self.packed else self._in_rows(rows, generator)

    def _in_lanes(self, rows: Ints, generator: np.random.Generator) -> Iterator[Batch]:
        data, lane_length = self.data, self.tokens // self.lanes
        stream, borders = ranges(data.offsets[rows], data.lengths[rows]), offsets_of(data.lengths[rows])
        cuts = np.arange(self.lanes + 1) * self.tokens // self.lanes
        # A lane begins with a whole sequence if one is near, and otherwise somewhere new in each epoch.
        following = borders[np.searchsorted(borders, cuts)]
        near = following - cuts <= max(self.window, lane_length // 32)
        cuts = np.where(near, following, cuts + generator.integers(self.window))
        cuts = np.maximum.accumulate(cuts)
        places = np.append(stream, -1)[padded_ranges(cuts[:-1], np.diff(cuts))]
        previous = self.previous[places]
        if not data.vocabulary.end:  # a prompt can start anywhere in running text, so train for that
            previous[:, 0] = len(data.vocabulary)
        return Batch(previous, places).segments(self.window)

    def _in_rows(self, rows: Ints, generator: np.random.Generator) -> Iterator[Batch]:
        pools = np.arange(len(rows)) // (POOLED_BATCHES * self.batch_size)
        rows = rows[np.lexsort((self.examples.input_lengths[rows], self.data.lengths[rows], pools))]
        groups = np.split(rows, range(self.batch_size, len(rows), self.batch_size))
        for group in generator.permutation(self.steps):
            yield padded_batch(self.examples, self.previous, groups[group])


class WindowEpochs(Epochs):
    """For a network that carries no state: each row is one sequence, or one window of a long one."""

    def _choose_layout(self, lengths: Ints) -> int:
        self.packed = False
        return math.ceil(np.sum(-(-lengths // self.window)) / self.batch_size)

    def _in_rows(self, rows: Ints, generator: np.random.Generator) -> Iterator[Batch]:
        data, window = self.data, self.window
        lengths = data.lengths[rows]
        # Long sequences are cut at other places in each epoch.
        shifts = np.where(lengths > window, generator.integers(window, size=len(rows)), 0)
        counts = -(-(lengths + shifts) // window)
        owners = np.repeat(np.arange(len(rows)), counts)
        cuts = ranges(np.zeros_like(counts), counts) * window - shifts[owners]
        starts, stops = np.maximum(cuts, 0), np.minimum(cuts + window, lengths[owners])
        for group in np.array_split(generator.permutation(len(owners)), self.steps):
            places = padded_ranges(data.offsets[rows[owners[group]]] + starts[group], (stops - starts)[group])
            previous = self.previous[places]
            if data.design and data.design.is_text:
                previous[generator.random(len(group)) < RESTART_SHARE, 0] = len(data.vocabulary)
            yield Batch(previous, places)
