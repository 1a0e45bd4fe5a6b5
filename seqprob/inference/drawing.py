"""Ancestral sampling in batches, in which draws that share a prefix share one row of the model's state."""

from dataclasses import dataclass

import numpy as np

from seqprob.inference.prompt import Prompt
from seqprob.inference.rules import StepRules, choose, step_weights
from seqprob.utils.arrays import Bools, Ints, offsets_of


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
    source, end, width = prompt.source, prompt.source.vocabulary.end_id, len(prompt.source.vocabulary)
    distinct, rows = np.unique(problems, return_inverse=True)  # rows: each live draw's row of the state
    state, _ = prompt.begin(distinct)
    longest = prompt.longest[problems]
    lengths = np.zeros(len(problems), dtype=np.int64)
    cut, stuck = np.zeros((2, len(problems)), dtype=bool)
    live = np.arange(len(problems)) if end is not None else np.flatnonzero(longest)
    rows = rows[live]
    steps: list[tuple[Ints, Ints]] = []
    row_bytes = 0.0
    while len(live):
        weights = step_weights(source.next_log_probs(state), rules, prompt.banned)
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
