"""How running cases go on in time: how long each has left, and what comes within a span."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.endings import silences
from seqprob.inference.absorbing import held
from seqprob.inference.drawing import choose
from seqprob.inference.forecasting import MOST_STEPS, Forecast
from seqprob.inference.stepping import MOST_CELLS, Source, State, prefix_states
from seqprob.models.timed.past import Past
from seqprob.models.timed.spans import BATCH_ROWS, LEVELS, Regression, batches
from seqprob.utils.arrays import Bools, Floats, Ints
from seqprob.utils.errors import SeqprobError

PATHS_IN_ALL, FEWEST_PATHS, MOST_PATHS = 10**6, 200, 4000  # the last two for each case


class Paths(NamedTuple):
    """Sampled futures that have not ended, each just after an event."""

    numbers: Ints  # of the path: its case's place in the batch × paths + its own
    outcomes: Ints
    clock: Floats  # since the case was last observed
    state: State
    past: Past


class Futures:
    def __init__(self, symbols: Source, wait: Regression, data: Encoded, seed: int) -> None:
        self.source, self.wait, self.rng = held(symbols), wait, np.random.default_rng(seed)
        self.cases = cases = data.without_end()
        if cases.has_gaps or not cases.lengths.all():
            raise SeqprobError("A forecast in time needs cases with at least one event, and with no gaps.")
        self.end = -1 if cases.vocabulary.end_id is None else cases.vocabulary.end_id
        self.past, self.silence = wait.features.past(cases, cases.offsets[1:] - 1), silences(cases)
        # Ends that a log inferred from its own silences are judged anew, by the waits of the training data.
        self.finished = np.full(len(cases), np.nan)
        if cases.ends != "inferred" and cases.vocabulary.end:
            self.finished = cases.by_sequence.get("finished", np.where(self.silence > -np.inf, 1, np.nan))
        cases.warn_if_held(self.source.covariate_names, np.full(len(cases), np.inf))
        self.paths = int(np.clip(PATHS_IN_ALL / max(len(cases), 1), FEWEST_PATHS, MOST_PATHS))

    def _states(self, rows: Ints, size: int) -> Iterator[tuple[Ints, Ints, State, Floats]]:
        """Batches of these cases: their rows, their places in a state, that state, and what comes next."""
        for batch in batches(len(rows), min(BATCH_ROWS, MOST_CELLS // len(self.cases.vocabulary))):
            part = self.cases.take(rows[batch])
            states = prefix_states(self.source, part.given, part.tokens, part.offsets[:-1], part.lengths)
            for step, (going, state) in enumerate(states):
                if len(places := np.flatnonzero(part.lengths[going] == step)):
                    probs = np.exp(self.source.next_log_probs(state))
                    for own in (places[few] for few in batches(len(places), size)):
                        yield rows[batch][going[own]], own, state, probs[own]

    def _first_steps(self, rows: Ints) -> Iterator[tuple[Ints, Paths]]:
        """A silence bears on the next event alone, whose wait must be longer than it."""
        components, width = self.wait.components, len(self.cases.vocabulary)
        size = max(min(BATCH_ROWS, MOST_CELLS // width) // self.paths, 1)
        for here, places, state, probs in self._states(rows, size):
            cases, outcomes = np.divmod(np.arange(probs.size), width)
            weights = self.wait.weights(self.past.take(here[cases]), outcomes)
            weights *= components.likelihoods(self.silence[here], True)[cases]
            may_end = np.repeat(self.finished[here] != 0, width)
            joint = probs * np.where(outcomes == self.end, may_end, weights.sum(axis=1)).reshape(probs.shape)
            if len(stuck := here[~joint.any(axis=1)]):
                raise SeqprobError(f"More is to come in sequence {stuck[0]}, but the model rules that out.")
            cases, own = np.divmod(np.arange(len(here) * self.paths), self.paths)
            outcomes = choose(joint, cases, (own + self.rng.random(len(own))) / self.paths)
            numbers = np.flatnonzero(outcomes != self.end)
            if len(numbers):
                cases, outcomes = cases[numbers], outcomes[numbers]
                silence = self.silence[here[cases]]
                waits = components.draw(weights[cases * width + outcomes], self.rng, silence)
                past = self.past.take(here[cases]).then(self.wait.features.ranks[outcomes], waits)
                after = self.source.advance(state, places[cases], outcomes)
                yield here, Paths(numbers, outcomes, waits - np.maximum(silence, 0), after, past)

    def _next_outcomes(self, paths: Paths) -> Ints:
        probs = np.exp(self.source.next_log_probs(paths.state))
        return choose(probs, np.arange(len(probs)), self.rng.random(len(probs)))

    def remaining(self, regression: Regression) -> Floats:
        """(cases, 4): `LEVELS`, and the mean.

        `regression` has the time left at an event that is not the last. It knows nothing of silence, so a
        silent case's next event is sampled, and the regression goes on from there.
        """
        found, components = np.zeros((len(self.cases), len(LEVELS) + 1)), regression.components
        levels, is_silent, is_open = tuple(LEVELS.values()), self.silence > -np.inf, self.finished != 1
        ended, in_doubt = np.zeros(len(found)), np.flatnonzero(~is_silent & np.isnan(self.finished))
        for here, _, _, probs in self._states(in_doubt, BATCH_ROWS):
            ended[here] = probs[:, self.end]
        rows = np.flatnonzero(~is_silent & is_open)
        for here in (rows[batch] for batch in batches(len(rows))):
            weights = regression.weights(self.past.take(here)) * (1 - ended[here, None])
            weights[:, 0] += ended[here]
            found[here] = np.column_stack([components.quantiles(weights, levels), components.means(weights)])
        for here, paths in self._first_steps(np.flatnonzero(is_silent & is_open)):
            later = components.draw(regression.weights(paths.past), self.rng)
            totals = np.zeros((len(here), self.paths))
            totals.flat[paths.numbers] = paths.clock + later * (self._next_outcomes(paths) != self.end)
            found[here] = np.column_stack([*np.quantile(totals, levels, axis=1), totals.mean(axis=1)])
        return found

    def within(self, targets: Ints, span: float, horizon: int | None) -> Forecast:
        """Each target's chance of coming within the span. A case ends with its last event."""
        values = np.tile(1.0 * (targets == self.end), (len(self.cases), 1))  # if no path has a first step
        for here, paths in self._first_steps(np.flatnonzero(self.finished != 1)):
            is_met = np.zeros((len(here) * self.paths, len(self.cases.vocabulary)), dtype=bool)
            if self.end >= 0:
                is_met[np.setdiff1d(np.arange(len(is_met)), paths.numbers), self.end] = True
            self._follow(paths, is_met, span + self.wait.components.tick * 1e-3, horizon)
            values[here] = is_met[:, targets].reshape(len(here), self.paths, -1).mean(axis=1)
        return Forecast(values, np.sqrt(values * (1 - values) / self.paths))

    def _follow(self, paths: Paths, is_met: Bools, span: float, horizon: int | None) -> None:
        for step in range(1, MOST_STEPS):
            in_time = paths.clock <= span
            is_met[paths.numbers[in_time], paths.outcomes[in_time]] = True
            if step == horizon:
                return
            outcomes = self._next_outcomes(paths)
            is_met[paths.numbers[in_time & (outcomes == self.end)], self.end] = True
            if not len(rows := np.flatnonzero(in_time & (outcomes != self.end))):
                return
            past, outcomes = paths.past.take(rows), outcomes[rows]
            waits = self.wait.components.draw(self.wait.weights(past, outcomes), self.rng)
            state = self.source.advance(paths.state, rows, outcomes)
            past = past.then(self.wait.features.ranks[outcomes], waits)
            paths = Paths(paths.numbers[rows], outcomes, paths.clock[rows] + waits, state, past)
        raise SeqprobError(f"Over {MOST_STEPS:,} events may come within {span:.6g}. Name a shorter span.")
