"""Ancestral sampling in batches, in which draws that share a prefix share one row of the model's state."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from seqprob.inference.prompt import Prompt
from seqprob.inference.rules import StepRules, choose, step_weights
from seqprob.inference.stepping import Source, State
from seqprob.utils.arrays import Bools, Floats, Ints, offsets_of


@dataclass(frozen=True)
class Draws:
    """What follows the prefix in each draw, without the end."""

    tokens: Ints  # all draws, end to end
    offsets: Ints  # (draws + 1,)
    cut: Bools  # (draws,): would have gone on past the longest length
    stuck: Bools  # (draws,): met a step at which only the banned outcome was possible
    row_bytes: float  # the most that a row of the state took; 0 if that is not known


def draw(prompt: Prompt, rules: StepRules, problems: Ints, rng: np.random.Generator) -> Draws:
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
) -> Draws:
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
    return Draws(tokens, offsets, cut, stuck, row_bytes)
