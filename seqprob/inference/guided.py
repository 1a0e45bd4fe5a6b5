"""Draws under a condition that is too rare for rejection sampling: follow only prefixes that can meet it.

1. A particle filter sums the probability of the condition. If it stayed exact, draws come from its paths.
2. Otherwise as many plain draws as it takes are simulated at once, as a multinomial count for each prefix.
   That is exact too, and costs only the distinct prefixes that have not yet failed.
3. If even those are too many, draws come from the filter's paths after all, with approximate odds.
"""

from itertools import count
from typing import NamedTuple

import numpy as np

from seqprob.inference import particles
from seqprob.inference.drawing import Continuations, StepRules, step_weights
from seqprob.inference.particles import Moves, Particles
from seqprob.inference.patterns import Lookahead
from seqprob.utils.arrays import Bools, Floats, Ints, offsets_of, safe_log

WIDTH, WIDTH_PER_DRAW = 1024, 8  # of the particle filter
PATIENCE = 100  # steps to go on with no match, beyond those that the shortest match may need
NEGLIGIBLE = np.log(1e-9)  # the open prefixes' weight, relative to the accepted weight, at which to stop
MOST_PREFIXES, MOST_WORK = 2**15, 2**18  # of one length, and in all, for draws by counts
MOST_WORK_CELLS = 2**26  # the same work, times the outcomes
FEW_OUTCOMES = 256  # over more, a long walk of the filter narrows
MOST_EXACT_MOVES, MOST_MOVES = 2**26, 2**23  # before it does, while it is exact and once it is not
NARROW_CELLS = 2**20  # particles times outcomes after that, for a filter of `WIDTH`
CANDIDATES = 16  # the moves to list for each of those particles
FADING = np.log(0.1)  # the open prefixes' weight, below which it narrows further
MOST_DRAWS = 1e17  # a count must fit in 64 bits
FEWEST_HITS = 32  # the fewest accepted draws to aim for in one simulation


class Accepted(NamedTuple):
    """The last move of each accepted path of a walk, and its step."""

    walk: Particles
    steps: Ints
    moves: Moves


class StepMoves(NamedTuple):
    """The moves of one step that can still meet the conditions."""

    unfinished: Moves
    accepted: Moves
    log_chances: Floats  # the lookahead of each unfinished move


class Guide:
    """Draws for one problem that its automaton accepts.

    Attributes:
        exact: Whether the draws have their exact odds.
        is_empty: Whether no accepted sequence was found.
        chance: The probability that a plain draw is accepted, which may be an estimate.
    """

    def __init__(
        self, lookahead: Lookahead, rules: StepRules, problem: int, wanted: int, rng: np.random.Generator
    ) -> None:
        self.lookahead, self.rules, self.problem, self.rng = lookahead, rules, problem, rng
        width = min(max(WIDTH, WIDTH_PER_DRAW * wanted), particles.MOST_PARTICLES)
        self._accepted = self._summed(width)
        self.is_empty, self.exact = not len(self._accepted.steps), bool(self._accepted.walk.exact[0])
        self.chance = float(np.exp(np.logaddexp.reduce(self._accepted.moves.weights)))
        self._draws_at_once, self._unused = 0, np.empty(0, dtype=np.int64)
        for hits in dict.fromkeys([max(2 * wanted, FEWEST_HITS), FEWEST_HITS]):
            if not self.exact and hits < MOST_DRAWS * self.chance:
                self.exact = self._draw_by_counts(int(hits / self.chance), limited=True)

    def draw(self, n: int) -> Continuations:
        """`n` draws, or fewer but at least one."""
        chosen: Ints
        if self._draws_at_once:
            while not len(self._unused):
                self._draw_by_counts(self._draws_at_once, limited=False)
            chosen, self._unused = self._unused[:n], self._unused[n:]
        else:
            weights = self._accepted.moves.weights
            chosen = particles.draw_within(np.zeros(len(weights), int), weights, np.zeros(n, int), self.rng)
        steps, last = self._accepted.steps[chosen], self._accepted.moves.where(chosen)
        tokens, offsets = self._accepted.walk.trace(steps, last.rows, last.outcomes)
        never = np.zeros(len(chosen), dtype=bool)
        if (end := self.lookahead.prompt.source.vocabulary.end_id) is None:
            return Continuations(tokens, offsets, never, never, 0)
        return Continuations(
            np.delete(tokens, offsets[1:] - 1), offsets_of(steps), last.outcomes != end, never, 0
        )

    def _summed(self, width: int) -> Accepted:
        walk, ends, accepted, work = self._begin(width), [], np.full(1, -np.inf), 0
        outcomes = len(walk.source.vocabulary)
        narrow = min(walk.width, width * NARROW_CELLS / WIDTH / outcomes)
        candidates = 0  # how many moves to list, once the walk has narrowed
        patience = (
            self.lookahead.prompt.shortest[self.problem] + len(self.lookahead.acceptor.moves) + PATIENCE
        )
        for step in count():
            weights = walk.weights[:, None] + safe_log(self._probs(walk))
            moves, last, log_chances = self._step(walk, weights, step, candidates)
            ends.append(last)
            accepted = np.logaddexp(accepted, walk.totals(last))
            if not len(moves.rows) or (going := walk.totals(moves)[0]) < accepted[0] + NEGLIGIBLE:
                break
            if accepted[0] == -np.inf and step > patience:  # the model may allow no match, yet never end
                walk.exact[:] = False
                break
            work += len(moves.rows) + weights.size // 8  # a move that is ruled out costs less
            if outcomes > FEW_OUTCOMES and work > (MOST_EXACT_MOVES if walk.exact[0] else MOST_MOVES):
                # Any width keeps the sum unbiased. It fades once the open prefixes are both unlikely and,
                # by the lookahead's guess, a small part of the sum.
                guessed = walk.totals(moves._replace(weights=moves.weights + log_chances))[0] - accepted[0]
                share = np.exp(min(0, max(going, guessed) - FADING))
                walk.width, walk.merges = max(1, int(narrow * share)), False
                candidates, walk.exact[:] = CANDIDATES * walk.width, False
            walk.move(moves, lookahead=log_chances)
        return _gathered(walk, ends)

    def _draw_by_counts(self, draws: int, *, limited: bool) -> bool:
        """Make this many plain draws, and keep those that pass. False if that is too much work."""
        walk, ends, counts, work = self._begin(MOST_PREFIXES), [], np.array([draws]), 0
        room, walk.width, walk.merges = walk.width, draws, False
        for step in count():
            probs = self._probs(walk)
            dealt = self.rng.multinomial(counts * probs.any(axis=1), probs)
            moves, last, _ = self._step(walk, safe_log(dealt), step)
            ends.append(last)
            if not len(moves.rows):
                break
            work += len(moves.rows)
            if limited and (
                len(moves.rows) > room or work > min(MOST_WORK, MOST_WORK_CELLS / probs.shape[1])
            ):
                return False
            walk.move(moves)
            counts = dealt[moves.rows, moves.outcomes]
        accepted = _gathered(walk, ends)
        hits = np.exp(accepted.moves.weights).round().astype(np.int64)
        if not hits.any() and limited:  # the estimated chance was too high
            return False
        self._accepted, self._draws_at_once = accepted, draws
        self._unused = self.rng.permutation(np.repeat(np.arange(len(hits)), hits))
        return True

    def _begin(self, width: int) -> Particles:
        prompt = self.lookahead.prompt
        state, width = prompt.begin(np.array([self.problem]))[0], particles.capped_width(width, prompt.source)
        return Particles(prompt.source, state, 1, width, self.rng, traced=True)

    def _probs(self, walk: Particles) -> Floats:
        probs = step_weights(walk.source.next_log_probs(walk.state), self.rules, self.lookahead.prompt.banned)
        return probs / np.maximum(probs.sum(axis=1, keepdims=True), 1e-300)

    def _step(self, walk: Particles, weights: Floats, step: int, candidates: int = 0) -> StepMoves:
        """`weights` is (particles, outcomes): the log weight of every extension.

        Listing a move costs more than computing it, so `candidates` thins the unfinished to about so many.
        """
        prompt, end = self.lookahead.prompt, walk.source.vocabulary.end_id
        longest = prompt.longest[self.problem]
        nodes, log_chances = self.lookahead.after(np.full(len(walk), self.problem), walk.nodes, step)
        if (
            end is not None and step == longest and not prompt.exact_length
        ):  # a cut draw is judged as if it ended
            log_chances[:] = log_chances[:, [end]]
        priorities = weights + log_chances
        is_live = priorities > -np.inf
        is_last = (np.arange(weights.shape[1]) == end) | (step >= longest - (end is None))
        going, ending = is_live & ~is_last, is_live & is_last
        if candidates and going.any():
            priorities[:, is_last] = -np.inf
            odds = np.exp(priorities - priorities.max())
            odds *= candidates / odds.sum()
            going &= self.rng.random(odds.shape) < odds
            weights[going] -= np.log(np.minimum(odds[going], 1))

        def listed(chosen: Bools) -> Moves:
            rows, outcomes = np.nonzero(chosen)
            return Moves(rows, outcomes, nodes[chosen], weights[chosen])

        return StepMoves(listed(going), listed(ending), log_chances[going])


def _gathered(walk: Particles, ends: list[Moves]) -> Accepted:
    """Join `ends`, which holds the accepted moves of each step."""
    walk.state = None  # only the paths are needed now
    steps = np.repeat(np.arange(len(ends)), [len(moves.rows) for moves in ends])
    return Accepted(walk, steps, Moves(*map(np.concatenate, zip(*ends, strict=True))))
