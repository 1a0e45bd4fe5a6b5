"""Ancestral sampling in batches, with temperature, top-k and top-p.

Draws that share a prefix share one row of the model's state.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from seqprob.inference.prompt import Prompt
from seqprob.inference.stepping import Source, State
from seqprob.utils.arrays import Bools, Floats, Ints, offsets_of
from seqprob.utils.validation import check_int, check_number

_ROUNDING = 1e-12  # so that 0.7 + 0.1 counts as reaching top_p = 0.8


@dataclass(frozen=True)
class StepRules:
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None

    def __post_init__(self) -> None:
        check_number("temperature", self.temperature, above=0)
        check_int("top_k", self.top_k, optional=True)
        check_number("top_p", self.top_p, above=0, at_most=1, optional=True)


@dataclass(frozen=True)
class Continuations:
    """What follows the prefix in each draw, without the end."""

    tokens: Ints  # all draws, end to end
    offsets: Ints  # (draws + 1,)
    cut: Bools  # (draws,): would have gone on past the longest length
    stuck: Bools  # (draws,): met a step at which only the banned outcome was possible
    row_bytes: float  # the most that a row of the state took; 0 if that is not known


def draw(prompt: Prompt, rules: StepRules, problems: Ints, rng: np.random.Generator) -> Continuations:
    """One draw for each entry of `problems`, under no condition but the longest length."""
    distinct, rows = np.unique(problems, return_inverse=True)
    weigh = partial(step_weights, rules=rules, banned=prompt.banned)
    return draw_from(prompt.source, prompt.begin(distinct)[0], rows, prompt.longest[problems], weigh, rng)


def draw_from(
    source: Source,
    state: State,
    rows: Ints,
    longest: Ints,
    weigh: Callable[[Floats], Floats],
    rng: np.random.Generator,
) -> Continuations:
    """Continue these `rows` of the state. `weigh` turns log-probabilities into weights."""
    end, width = source.vocabulary.end_id, len(source.vocabulary)
    lengths = np.zeros(len(rows), dtype=np.int64)
    cut, stuck = np.zeros((2, len(rows)), dtype=bool)
    live = np.arange(len(rows)) if end is not None else np.flatnonzero(longest)
    rows = rows[live]  # each live draw's row of the state
    steps: list[tuple[Ints, Ints]] = []
    row_bytes = 0.0
    while len(live):
        weights = weigh(source.next_log_probs(state))
        if isinstance(state, np.ndarray) and not state.dtype.hasobject:
            row_bytes = max(row_bytes, state.nbytes / len(weights))
        chosen = choose(weights, rows, rng.random(len(live)))
        stuck[live] = ~(weights[rows, chosen] > 0)
        grows = ~stuck[live] & (chosen != end if end is not None else True)
        cut[live] = grows & (longest[live] == len(steps))
        grows &= ~cut[live]
        steps.append((live[grows], chosen[grows]))
        lengths[live[grows]] += 1
        if end is None:
            grows &= longest[live] > len(steps)
        live = live[grows]
        if len(live):
            edges, rows = np.unique(rows[grows] * width + chosen[grows], return_inverse=True)
            state = source.advance(state, edges // width, edges % width)

    offsets = offsets_of(lengths)
    tokens = np.empty(offsets[-1], dtype=np.int64)
    for position, (growing, chosen) in enumerate(steps):
        tokens[offsets[growing] + position] = chosen
    return Continuations(tokens, offsets, cut, stuck, row_bytes)


def step_weights(log_probs: Floats, rules: StepRules, banned: int | None = None) -> Floats:
    """(rows, outcomes): drop the banned outcome, then apply temperature, top-k and top-p.

    The weights are not normalised. A row that had all its mass on the banned outcome comes back as zeros.
    """
    scores = np.array(log_probs, dtype=np.float64)
    if banned is not None:
        scores[:, banned] = -np.inf
    if rules.temperature != 1:
        best = scores.max(axis=1, keepdims=True)
        scores -= np.where(np.isfinite(best), best, 0.0)
        with np.errstate(over="ignore"):
            scores /= rules.temperature
    weights = np.exp(scores, out=scores)
    return _keep_likeliest(weights, rules.top_k, rules.top_p) if rules.top_k or rules.top_p else weights


def _keep_likeliest(weights: Floats, top_k: int | None, top_p: float | None) -> Floats:
    """Zero all but the head of each row. Of outcomes that tie at the cut, the lower ids stay."""
    head = np.sort(weights, axis=1)[:, ::-1][:, :top_k]
    kept = np.full((len(head), 1), head.shape[1])
    if top_p is not None and top_p < 1:
        mass = np.cumsum(head, axis=1)
        kept = 1 + (mass < top_p * (1 - _ROUNDING) * mass[:, -1:]).sum(axis=1, keepdims=True)
    cut = np.take_along_axis(head, kept - 1, axis=1)
    above, tied = weights > cut, weights == cut
    places_left = kept - above.sum(axis=1, keepdims=True)
    return weights * (above | (tied & (np.cumsum(tied, axis=1) <= places_left)))


def choose(weights: Floats, rows: Ints, uniforms: Floats) -> Ints:
    """Draw one outcome in proportion to each of `weights[rows]`, by inverting its cumulative sum.

    `weights` is (distinct rows, outcomes), and `rows` and `uniforms` are (draws,). `np.searchsorted` takes
    only one row, so all draws bisect theirs together here. An outcome of weight zero is never chosen.
    """
    width = weights.shape[1]
    cumulative = np.cumsum(weights, axis=1)
    targets = (1 - uniforms) * cumulative[rows, -1]  # in (0, total]
    flat, first = cumulative.ravel(), rows * width
    position, span = first.copy(), width
    while span > 1:
        half = span // 2
        position += half * (flat[position + (half - 1)] < targets)
        span -= half
    return position - first
