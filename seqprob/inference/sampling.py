"""Ancestral sampling in batches, in which draws that share a prefix share one row of the model's state."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from seqprob.base.arrays import Bools, Ints, offsets_of
from seqprob.base.errors import SeqprobError, warn
from seqprob.base.validation import check_int, require_memory
from seqprob.inference.conditions import Conditions
from seqprob.inference.prompt import Prompt
from seqprob.inference.rules import StepRules, choose, step_weights
from seqprob.inference.stepping import MOST_CELLS

BATCH_TOKENS = 2**17  # bounds a state that grows with every token, as a Transformer's does
BATCH_BYTES = 2**24  # bounds a state that is one array, whose size can be read
LARGE_BATCH = 2**17
SMALL_BATCH = 256  # the first batch, when lengths are still unknown, and the least for long sequences


@dataclass(frozen=True)
class Draws:
    """What follows the prefix in each draw, without the end."""

    tokens: Ints
    offsets: Ints
    cut: Bools  # would have gone on past the longest length
    stuck: Bools  # met a step at which only the banned outcome was possible
    row_bytes: float  # the most that a row of the state took; 0 if that is not known


def sample(
    prompt: Prompt, rules: StepRules, conditions: Conditions, n: int, seed: int | None, max_tries: int | None
) -> Any:
    """`n` draws for each problem of the prompt, drawing again for each that fails a condition."""
    check_int("n", n, 0)
    check_int("seed", seed, 0, optional=True)
    check_int("max_tries", max_tries, optional=True)
    tokens_at_least = int(n) * float(np.sum(np.maximum(prompt.shortest, 0) + 8.0))
    require_memory(8 * tokens_at_least, f"Drawing {n:,} sequences", "Ask for fewer or shorter ones.")
    rng = np.random.default_rng(seed)
    outcomes = len(prompt.source.vocabulary)
    kept: list[list[Any]] = [[] for _ in range(len(prompt))]
    missing = np.full(len(prompt), n)
    tried, failures = np.zeros((2, len(prompt)), dtype=np.int64)  # failures: since the last success
    batch, cut_count = SMALL_BATCH, 0
    while missing.any():
        counts = _plan(missing, tried, n, min(batch, max(1, MOST_CELLS // outcomes)))
        problems = np.repeat(np.arange(len(prompt)), counts)
        draws = draw(prompt, rules, problems, rng)
        tried += counts
        mean_length = len(prompt.prefix) + len(draws.tokens) / len(problems) + 1
        room = BATCH_BYTES / draws.row_bytes if draws.row_bytes else BATCH_TOKENS / mean_length
        batch = max(SMALL_BATCH, int(min(room, MOST_CELLS / mean_length, LARGE_BATCH)))

        good = ~draws.stuck & (np.diff(draws.offsets) >= prompt.shortest[problems])
        good &= ~(draws.cut & prompt.exact_length)
        if conditions.described:
            symbols = prompt.symbols(draws.tokens, draws.offsets)
            good[good] = [conditions.admit(problems[row], symbols[row]) for row in np.flatnonzero(good)]
        sequences, bounds = prompt.sequences(draws.tokens, draws.offsets), offsets_of(counts)
        for problem in np.flatnonzero(counts).tolist():
            first, stop = bounds[problem : problem + 2]
            rows = first + np.flatnonzero(good[first:stop])[: missing[problem]]
            kept[problem] += [sequences[row] for row in rows.tolist()]
            missing[problem] -= len(rows)
            cut_count += draws.cut[rows].sum()
            failures[problem] = stop - 1 - rows[-1] if len(rows) else failures[problem] + stop - first
            if missing[problem] and failures[problem] >= (
                max_tries or _affordable_tries(mean_length, outcomes)
            ):
                raise _hopeless(prompt, conditions, problem, failures[problem], len(kept[problem]), n)
    if cut_count:
        warn(
            f"{cut_count} of {n * len(prompt)} draws were cut at max_length="
            f"{prompt.longest[0] + len(prompt.prefix)} before their end; raise it to let them finish."
        )
    return prompt.answer(kept)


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


def _plan(missing: Ints, tried: Ints, n: int, batch: int) -> Ints:
    """How often to draw for each problem in the next batch, going by its rate of success so far.

    Earlier problems go first, so that a hopeless one is found out before all the others are tried.
    """
    wanted = np.ceil(missing * (tried + 1.0) / (n - missing + 1))
    return np.diff(np.minimum(np.cumsum(wanted), batch), prepend=0).astype(np.int64)


def _affordable_tries(mean_length: float, outcomes: int) -> int:
    """About a million tokens of a small alphabet, or the same work over a large one: seconds, not minutes."""
    return int(max(2_000, round(2e8 / (mean_length * max(outcomes, 200)), -3)))


def _hopeless(
    prompt: Prompt, conditions: Conditions, problem: int, tries: int, found: int, n: int
) -> SeqprobError:
    described = list(conditions.described)
    if prompt.source.vocabulary.end and (prompt.exact_length or prompt.shortest[problem] > 0):
        name = "length" if prompt.exact_length else "min_length"
        described.append(f"{name}={prompt.shortest[problem] + len(prompt.prefix)}")
    if not described:
        return SeqprobError(
            f"{tries:,} draws in a row{prompt.where(problem)} came to a point where only UNKNOWN can follow. "
            "Pass allow_unknown=True, or fit with a vocabulary that holds more of the symbols."
        )
    return SeqprobError(
        f"Found {found} of {n} sequences{prompt.where(problem)}, then {tries:,} draws in a row failed the "
        f"conditions ({'; '.join(described)}). Loosen them, or raise max_tries."
    )
