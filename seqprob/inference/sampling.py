"""Rejection sampling, which hands over to guided draws where a condition is too rare."""

from typing import Any

import numpy as np

from seqprob.inference.conditions import Conditions
from seqprob.inference.drawing import Continuations, StepRules, draw
from seqprob.inference.guided import Guide
from seqprob.inference.patterns import Lookahead
from seqprob.inference.prompt import Prompt
from seqprob.inference.stepping import MOST_CELLS
from seqprob.utils.arrays import Bools, Floats, Ints, offsets_of
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.validation import check_int, check_limit, require_memory

BATCH_TOKENS = 2**17  # bounds a state that grows with every token, as a Transformer's does
BATCH_BYTES = 2**24  # bounds a state that is one array, whose size can be read
LARGE_BATCH = 2**17
SMALL_BATCH = 256  # the first batch, when lengths are still unknown, and the least for long sequences
RARE = 1 / 500  # a share of plain draws that meet the conditions, below which a guide is worth a try
MOST_SYMBOLS = 2 * 10**8  # in all the draws of one call
LONGEST_GUIDED = 5000  # a guide keeps every move of every step
OVERHEAD = 8  # of each sequence, in symbols
MOST_PATIENCE = 100  # the limit on max_tries, as a multiple of its default
FEWEST_HITS = 5  # expected within max_tries, for plain draws to be preferred to an approximate guide


class _Guides:
    """The guides that have replaced plain draws. An approximate one does so only as a last resort."""

    def __init__(
        self, conditions: Conditions, rules: StepRules, wanted: int, rng: np.random.Generator
    ) -> None:
        self.conditions, self.rules, self.wanted, self.rng = conditions, rules, wanted, rng
        self.counts: Floats = np.zeros(len(conditions.prompt.source.vocabulary))  # in plain draws so far
        self.in_use: dict[int, Guide] = {}
        self.approximate = 0
        self._made: dict[int, Guide] = {}

    def take_over(self, problem: int, max_failures: int, is_exhausted: bool) -> bool:
        """Whether a guide draws for this problem from now on."""
        conditions, prompt = self.conditions, self.conditions.prompt
        if problem in self.in_use or not conditions.can_guide(problem):
            return False
        if (length := int(prompt.shortest[problem])) > LONGEST_GUIDED:
            if is_exhausted:
                unit = "symbols for draws that are too rare to wait for"
                check_limit("The length to draw", length, LONGEST_GUIDED, unit, "Loosen the conditions.")
            return False
        if problem not in self._made:
            if not is_exhausted and any(guide.is_empty for guide in self._made.values()):
                return False  # an earlier problem is about to fail, and the whole call with it
            lookahead = Lookahead(prompt, conditions.acceptor, self.counts)
            conditions.check_possible(lookahead, problem)
            self._made[problem] = Guide(lookahead, self.rules, problem, self.wanted, self.rng.spawn(1)[0])
        guide = self._made[problem]
        if guide.is_empty and guide.exact:
            is_cut = self.rules.top_k or self.rules.top_p
            fix = "or leave out top_k and top_p" if is_cut else "or use a smoothed model"
            raise SeqprobError(
                f"Every sequence that meets the conditions ({conditions.in_words(problem)}) has probability "
                f"zero{prompt.where(problem)}. Loosen them, {fix}."
            )
        if guide.is_empty or not (guide.exact or is_exhausted or guide.chance * max_failures < FEWEST_HITS):
            return False
        self.in_use[problem] = guide
        self.approximate += not guide.exact
        return True

    def release(self, problem: int) -> None:
        self.in_use.pop(problem, None)
        self._made.pop(problem, None)


def sample(
    prompt: Prompt, rules: StepRules, conditions: Conditions, n: int, seed: int | None, max_tries: int | None
) -> Any:
    """`n` draws for each problem of the prompt, drawing again for each that fails a condition."""
    check_int("n", n, 0)
    check_int("seed", seed, 0, optional=True)
    check_int("max_tries", max_tries, optional=True)
    _check_size(prompt, n, np.maximum(prompt.shortest, 0).sum() / max(1, len(prompt)))
    rng = np.random.default_rng(seed)
    outcomes = len(prompt.source.vocabulary)
    kept: list[list[Any]] = [[] for _ in range(len(prompt))]
    missing = np.full(len(prompt), n)
    tried, failures = np.zeros((2, len(prompt)), dtype=np.int64)  # failures: since the last success
    batch, cut_count, guides = SMALL_BATCH, 0, _Guides(conditions, rules, n, rng)
    while missing.any():
        guided = next(iter(guides.in_use), None)
        wanted = missing if guided is None else missing * (np.arange(len(prompt)) == guided)
        counts = _batch_counts(wanted, tried, n, min(batch, max(1, MOST_CELLS // outcomes)))
        problems = np.repeat(np.arange(len(prompt)), counts)
        if guided is None:
            draws = draw(prompt, rules, problems, rng)
            guides.counts += np.bincount(draws.tokens, minlength=outcomes)
        else:
            draws = guides.in_use[guided].draw(len(problems))
            counts[guided], problems = len(draws.cut), problems[: len(draws.cut)]
        if draws.cut.any():
            prompt.refuse_if_endless()
        tried += counts
        mean_length = len(prompt.prefix) + len(draws.tokens) / len(problems) + 1
        room = BATCH_BYTES / draws.row_bytes if draws.row_bytes else BATCH_TOKENS / mean_length
        batch = max(SMALL_BATCH, int(min(room, MOST_CELLS / mean_length, LARGE_BATCH)))

        sequences, bounds = prompt.sequences(draws.tokens, draws.offsets), offsets_of(counts)
        good = _admitted(conditions, draws, problems, sequences)
        if good.any():
            _check_size(prompt, n, np.diff(draws.offsets)[good].mean())
        for problem in np.flatnonzero(counts).tolist():
            first, stop = bounds[problem : problem + 2]
            rows = first + np.flatnonzero(good[first:stop])[: missing[problem]]
            kept[problem] += [sequences[row] for row in rows.tolist()]
            missing[problem] -= len(rows)
            cut_count += draws.cut[rows].sum()
            failures[problem] = stop - 1 - rows[-1] if len(rows) else failures[problem] + stop - first
            if not missing[problem]:
                guides.release(problem)
                continue
            default, found = _default_max_tries(mean_length, outcomes), len(kept[problem])
            max_failures = min(max_tries or default, MOST_PATIENCE * default)
            is_exhausted = failures[problem] >= max_failures
            is_rare = found + 1 < RARE * tried[problem]
            if (is_exhausted or is_rare) and guides.take_over(problem, max_failures, is_exhausted):
                tried[problem], failures[problem] = found, 0
            elif is_exhausted:
                raise _exhausted(conditions, problem, failures[problem], found, n, MOST_PATIENCE * default)
    _warn(prompt, n, guides.approximate, cut_count)
    return prompt.answer(kept)


def _check_size(prompt: Prompt, n: int, mean_length: float) -> None:
    """`mean_length` is that of what follows the prefix, as far as it is known."""
    count, fix = int(n) * len(prompt), "Ask for fewer or shorter ones at a time."
    size = count * round(len(prompt.prefix) + mean_length + OVERHEAD)
    check_limit(
        f"The total length of {count:,} sequences",
        size,
        MOST_SYMBOLS,
        f"symbols (each sequence counts {OVERHEAD} more)",
        fix,
    )
    if size > MOST_CELLS:
        require_memory(8 * size, f"Drawing {count:,} sequences", fix)


def _admitted(conditions: Conditions, draws: Continuations, problems: Ints, sequences: list[Any]) -> Bools:
    """Which draws have an allowed length and meet the conditions."""
    prompt = conditions.prompt
    good = ~draws.stuck & (np.diff(draws.offsets) >= prompt.shortest[problems])
    good &= ~(draws.cut & prompt.exact_length)
    if conditions.described:
        symbols = prompt.symbols(draws.tokens, draws.offsets)
        good[good] = [conditions.admit(problems[r], symbols[r], sequences[r]) for r in np.flatnonzero(good)]
    return good


def _warn(prompt: Prompt, n: int, approximate: int, cut_count: int) -> None:
    if approximate:
        among = "" if prompt.inputs is None else f" for {approximate} of {len(prompt)} inputs"
        warn(
            f"The conditions are too rare{among} to wait for, and allow too many sequences to list. So the "
            "draws meet them, but their odds are approximate, and they may resemble each other."
        )
    if cut_count:
        warn(
            f"{cut_count} of {n * len(prompt)} draws were cut at max_length="
            f"{prompt.longest[0] + len(prompt.prefix)} before their end; raise it to let them finish."
        )


def _batch_counts(missing: Ints, tried: Ints, n: int, batch: int) -> Ints:
    """How often to draw for each problem in the next batch, going by its rate of success so far.

    Earlier problems go first, so that a hopeless one is found out before all the others are tried.
    """
    wanted = np.ceil(missing * (tried + 1.0) / (n - missing + 1))
    return np.diff(np.minimum(np.cumsum(wanted), batch), prepend=0).astype(np.int64)


def _default_max_tries(mean_length: float, outcomes: int) -> int:
    """About a million tokens of a small alphabet, or the same work over a large one: seconds, not minutes."""
    return int(max(2_000, round(2e8 / (mean_length * max(outcomes, 200)), -3)))


def _exhausted(
    conditions: Conditions, problem: int, tries: int, found: int, n: int, limit: int
) -> SeqprobError:
    prompt, described = conditions.prompt, conditions.in_words(problem)
    if not described:
        return SeqprobError(
            f"{tries:,} draws in a row{prompt.where(problem)} came to a point where only UNKNOWN can follow. "
            "Pass allow_unknown=True, or fit with a vocabulary that holds more of the symbols."
        )
    fix = "ask for fewer, or raise max_tries"
    if tries >= limit:
        fix = f"or ask for fewer: max_tries has a limit of {limit:,} for such draws"
    return SeqprobError(
        f"Found {found} of {n} sequences{prompt.where(problem)}, then {tries:,} draws in a row failed the "
        f"conditions ({described}). Loosen them, {fix}.{conditions.unguided_note}"
    )
