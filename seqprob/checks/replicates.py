"""Test data with a model's replicates of it: draws with each row's weight, covariates and context."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from seqprob.compare.draws import DRAW_CELLS, longest_draw
from seqprob.compare.plan import Plan
from seqprob.data.encoded import Encoded
from seqprob.data.observations import Observations
from seqprob.distribution import SequenceDistribution
from seqprob.inference.absorbing import held
from seqprob.inference.drawing import choose, draw_from
from seqprob.inference.stepping import Source, prefix_states, state_after
from seqprob.inference.unfinished import next_chances
from seqprob.utils.arrays import Bools, Floats, Ints, offsets_of, ranges

DRAWN_TOKENS = 60_000
FEWEST_REPLICATES, MOST_REPLICATES = 4, 9
FEWEST_ROWS = 30
SHORTEST_MEAN = 8  # shorter rows count as this long, which bounds how many are drawn at once
MOST_STEPS = 500
PASSAGE, CONTEXT = 100, 50  # tokens of running text that are drawn, and real ones that come before them
MOST_BATCHES = 100


class CheckedRows(NamedTuple):
    """The rows of the test data that the check uses."""

    parts: list[Encoded]  # one for each fold
    context: int  # tokens at the start of each row that are given, and not compared
    batches: list[Ints]  # for each part, a number for each row; no observation lies in two batches
    replicates: int  # draws for each row
    steps: int  # the most tokens of a row that are compared

    @property
    def batch_count(self) -> int:
        return int(np.concatenate(self.batches).max(initial=-1)) + 1

    @property
    def tokens(self) -> int:
        return sum(len(part.tokens) - self.context * len(part) for part in self.parts)


def sample_test_data(plan: Plan) -> CheckedRows:
    drawn = min(DRAWN_TOKENS, DRAW_CELLS // len(plan.vocabulary))
    tokens, fewest = drawn // FEWEST_REPLICATES // len(plan.folds), -(-FEWEST_ROWS // len(plan.folds))
    tests = [fold.test for fold in plan.folds]
    if plan.kind == "text":
        typical = int(np.median(np.concatenate([test.counting().lengths for test in tests])))
        steps = int(np.clip(min(plan.test.lengths.sum() // FEWEST_ROWS, typical // 2), 1, PASSAGE))
        context = min(CONTEXT, typical // 3)
        cut = [_passages(test, context, steps, max(tokens // steps, fewest)) for test in tests]
        parts, clusters = [part for part, _ in cut], np.concatenate([rows for _, rows in cut])
        if plan.test.unit == "block":  # given what came before, a true model's errors are uncorrelated
            clusters = np.arange(len(clusters))
    else:
        context, longest = 0, max(int(test.lengths.max()) for test in tests)
        steps = min(MOST_STEPS, longest_draw(plan) if plan.vocabulary.end else longest)
        size = max(tokens // int(np.clip(plan.test.lengths.mean(), SHORTEST_MEAN, MOST_STEPS)), fewest)
        parts = [_beginnings(_independent(test).sample(0, rows=size), steps) for test in tests]
        clusters = Observations.of(*parts).clusters
    batches = np.unique(clusters, return_inverse=True)[1] % MOST_BATCHES
    sample = CheckedRows(parts, context, np.split(batches, np.cumsum(list(map(len, parts)))[:-1]), 0, steps)
    affordable = drawn // max(sample.tokens, SHORTEST_MEAN * len(clusters), 1)
    return sample._replace(replicates=int(np.clip(affordable, FEWEST_REPLICATES, MOST_REPLICATES)))


def _independent(test: Encoded) -> Encoded:
    """One row of each group, chosen by weight, with the group's weight: draws are independent."""
    seen = Observations.of(test)
    if seen.unit != "group":
        return test
    with np.errstate(divide="ignore"):
        order = np.argsort(np.random.default_rng(0).exponential(size=len(test)) / test.weights)
    groups, firsts = np.unique(seen.clusters[order], return_index=True)
    weights = np.bincount(seen.clusters, test.weights)[groups].astype(np.float64)
    design = replace(seen.design, counted=False)
    return test.take(order[firsts]).replaced(weights=weights, design=design)


def _beginnings(data: Encoded, steps: int) -> Encoded:
    return data.take(data.lengths > 0).openings(steps)


def _passages(text: Encoded, context: int, steps: int, most: int) -> tuple[Encoded, Ints]:
    """Evenly spread stretches that overlap only by their contexts, and the row that each is from."""
    counts = np.maximum(text.lengths - context, 0) // steps * (text.weights > 0)
    rows, numbers = np.repeat(np.arange(len(text)), counts), ranges(np.zeros_like(counts), counts)
    kept = np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(np.int64)
    starts = text.offsets[rows[kept]] + steps * numbers[kept]
    return text.stretches(rows[kept], starts, np.full(len(kept), context + steps)), rows[kept]


def with_replicates(
    fitted: SequenceDistribution, part: Encoded, sample: CheckedRows, banned: Sequence[int], seed: int
) -> Encoded:
    """The rows without their contexts, then a draw for each row, then another for each, and so on."""
    rng, everyone, end = np.random.default_rng(seed), np.arange(len(part)), part.vocabulary.end_id
    source, part = held(fitted), part if fitted.conditional else part.without_input()

    def weigh(log_probs: Floats) -> Floats:
        weights = np.exp(log_probs)
        weights[:, banned] = 1e-300  # drawn only where nothing else can be
        return weights

    part = _completed(source, part, sample.steps, weigh, rng)
    real = part.stretches(everyone, part.offsets[:-1] + sample.context, part.lengths - sample.context)
    state = state_after(source, part, sample.context, part.given)
    rows = np.tile(everyone, sample.replicates)
    longest = _follow_up(real, rows, rng) if end is None else np.full(len(rows), sample.steps)
    drawn = draw_from(source, state, rows, longest, weigh, rng)
    tokens, lengths = drawn.tokens.astype(np.int32), np.diff(drawn.offsets)
    if end is not None:  # as in a real row, the end is one of the tokens that `steps` counts
        has_ended = lengths < longest
        tokens, lengths = np.insert(tokens, drawn.offsets[1:][has_ended], end), lengths + has_ended
    draws = real.take(rows).with_steps(offsets_of(lengths), tokens=tokens)
    both = Encoded.join([real, draws])
    return both.until_absorbed() if end is None and _stop_when_absorbed(real).any() else both


def _stop_when_absorbed(data: Encoded) -> Bools:
    """Which rows have an absorbing state as their last token only, if no row goes on in such a state."""
    absorbed = data.totals(data.vocabulary.forced[data.tokens] >= 0)
    return (absorbed == 1) & bool(absorbed.max(initial=0) == 1)


def _follow_up(data: Encoded, rows: Ints, rng: np.random.Generator) -> Ints:
    """For how many steps each row would have been seen. A death hides that, so it is drawn (Kaplan-Meier)."""
    is_cut, lengths = _stop_when_absorbed(data), data.lengths
    if not is_cut.any():
        return lengths[rows]
    leaving = np.bincount(lengths, data.weights * ~is_cut)
    longer = data.weights.sum() - np.cumsum(np.bincount(lengths, data.weights))
    hazards = np.minimum(leaving / np.maximum(leaving + longer, 1e-300), 1 - 1e-12)
    cumulative = np.cumsum(-np.log1p(-hazards))
    drawn = np.searchsorted(cumulative, cumulative[lengths[rows] - 1] + rng.exponential(size=len(rows)))
    return np.where(is_cut[rows], np.minimum(drawn, lengths.max()), lengths[rows])


def _completed(
    source: Source, part: Encoded, steps: int, weigh: Callable[[Floats], Floats], rng: np.random.Generator
) -> Encoded:
    """The model carries on each open row. If it is true, such a row is then like one of its draws."""
    end, is_open = part.vocabulary.end_id, ~part.has_ended & (part.lengths < steps)
    if end is None or "finished" not in part.by_sequence or not is_open.any():
        return part
    chances, outcomes = np.nan_to_num(next_chances(source, part.take(is_open))), np.full(len(part), -1)
    outcomes[is_open] = choose(chances, np.arange(len(chances)), rng.random(len(chances)))
    part = part.extended(outcomes)
    rows = np.split(part.tokens, part.offsets[1:-1])
    going = np.flatnonzero(is_open & ~part.has_ended & (part.lengths < steps))
    starts, lengths = part.offsets[going], part.lengths[going]
    for length, (alive, state) in enumerate(
        prefix_states(source, part.take(going).given, part.tokens, starts, lengths)
    ):
        if len(here := np.flatnonzero(lengths[alive] == length)):
            drawn = draw_from(source, state, here, np.full(len(here), steps - length), weigh, rng)
            for row, rest in zip(
                going[alive[here]], np.split(drawn.tokens, drawn.offsets[1:-1]), strict=True
            ):
                rows[row] = np.concatenate([rows[row], rest, [end]])[:steps]
    tokens = np.concatenate(rows).astype(np.int32)
    return part.with_steps(offsets_of(np.array([len(row) for row in rows])), tokens=tokens)
