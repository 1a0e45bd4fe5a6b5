"""Draws under a condition that is too rare to wait for: walk only the prefixes that can still meet it."""

from itertools import count

import numpy as np

from seqprob.base.arrays import Floats, log_sum_exp, offsets_of, safe_log
from seqprob.inference import particles
from seqprob.inference.drawing import Draws
from seqprob.inference.particles import Moves, Particles
from seqprob.inference.patterns import DEAD, Outlook
from seqprob.inference.rules import StepRules, step_weights

ENUMERATED = 2**15  # prefixes of one length that are worth following in order to be exact
ENUMERATED_STEPS = 32
WIDTH, WIDTH_PER_DRAW = 1024, 8  # otherwise
NEGLIGIBLE = np.log(1e-9)  # what is still open, beside what has been accepted


class Guide:
    """The accepted sequences of one problem, with their odds. Unless `exact`, a weighted sample of them."""

    def __init__(
        self, outlook: Outlook, rules: StepRules, problem: int, wanted: int, rng: np.random.Generator
    ) -> None:
        prompt = self.prompt = outlook.prompt
        source, end, longest = prompt.source, prompt.source.vocabulary.end_id, prompt.longest[problem]
        width = particles.affordable(_width(outlook, problem, wanted), source)
        walk = Particles(source, prompt.begin(np.array([problem]))[0], 1, width, rng, traced=True)
        steps, ends, accepted = [], [], np.full(1, -np.inf)
        for step in count():
            chances = step_weights(source.next_log_probs(walk.state), rules, prompt.banned)
            chances /= np.maximum(chances.sum(axis=1, keepdims=True), 1e-300)
            nodes, promise = outlook.after(np.full(len(walk), problem), walk.nodes, step)
            if end is not None and step == longest and not prompt.exact_length:  # judged as it stands
                promise[:] = promise[:, [end]]
            rows, outcomes = np.nonzero((chances > 0) & (promise > -np.inf))
            weights = walk.weights[rows] + safe_log(chances[rows, outcomes])
            moves = Moves(rows, outcomes, nodes[rows, outcomes], weights)
            is_last = (outcomes == end) | (step >= longest - (end is None))
            ends.append(moves.where(is_last))
            steps.append(np.full(is_last.sum(), step))
            accepted = np.logaddexp(accepted, walk.totals(ends[-1]))
            moves = moves.where(~is_last)
            if not len(moves.rows) or walk.totals(moves)[0] < accepted[0] + NEGLIGIBLE:
                break
            walk.move(moves, promise=promise[moves.rows, moves.outcomes])
        self._walk, self._steps = walk, np.concatenate(steps)
        self._ends = Moves(*map(np.concatenate, zip(*ends, strict=True)))
        self.exact = bool(walk.exact[0])
        self.chance = float(np.exp(accepted[0]))  # that a plain draw is accepted
        self.is_empty = not len(self._steps)

    def draw(self, n: int) -> Draws:
        weights: Floats = self._ends.weights
        chosen = self._walk.rng.choice(len(weights), n, p=np.exp(weights - log_sum_exp(weights[None], 1)))
        last, end = self._ends.where(chosen), self.prompt.source.vocabulary.end_id
        tokens, offsets = self._walk.trace(self._steps[chosen], last.rows, last.outcomes)
        cut, stuck = np.zeros((2, n), dtype=bool)
        if end is None:
            return Draws(tokens, offsets, cut, stuck, 0)
        return Draws(
            np.delete(tokens, offsets[1:] - 1),
            offsets_of(self._steps[chosen]),
            last.outcomes != end,
            stuck,
            0,
        )


def _width(outlook: Outlook, problem: int, wanted: int) -> int:
    """Room for every prefix, if there are few and they are short."""
    acceptor = outlook.acceptor
    prefixes = np.eye(1, len(acceptor.moves))[0]
    alive = acceptor.moves != DEAD
    for step in range(ENUMERATED_STEPS):
        if not prefixes.any():
            return ENUMERATED
        paths = prefixes[:, None] * np.bincount(acceptor.kinds, minlength=alive.shape[1])
        prefixes = np.bincount(acceptor.moves[alive], paths[alive], len(prefixes)).astype(np.float64)
        prefixes *= outlook.at(problem, step + 1)[:DEAD] > -np.inf
        if prefixes.sum() > ENUMERATED:
            break
    return min(max(WIDTH, WIDTH_PER_DRAW * wanted), particles.MOST_PARTICLES)
