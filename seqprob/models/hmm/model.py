"""The settings of a hidden Markov model's fit."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import ClassVar

import numpy as np

from seqprob.base.errors import SeqprobError
from seqprob.base.validation import check_int, check_number, require_memory
from seqprob.data.corpus import Corpus
from seqprob.data.encoded import Encoded
from seqprob.data.vocabulary import Vocabulary
from seqprob.model import Model, variants
from seqprob.models.hmm.distribution import HMMDistribution

DEFAULT_STATES = 16
BATCHES_PER_ITERATION = 4  # a start's stepwise warm-up grows with the work that was asked for


@dataclass(frozen=True)
class HMM(Model):
    """A hidden Markov model, fitted by EM.

    - `states`: unset, those of `init`, or 16.
    - `restarts`: how many starts race; the worse half is dropped every ten iterations. Unset, from 8 for
      a small fit down to 1 for a large one.
    - `iterations`: the most that EM may take.
    - `tolerance`: EM has converged when a step gains less than this many nats per token. Unset, from
      1e-6 up to 1e-3 for a fit whose every step takes many seconds.
    - `pseudocount`: added to each expected count; 0 is maximum likelihood.
    - `init`: start from this distribution, with its vocabulary, and keep its zeros.

    Given validation data, the fit stops when that no longer gains, and returns its best iteration.
    """

    states: int | None = None
    restarts: int | None = None
    iterations: int = 200
    tolerance: float | None = None
    pseudocount: float = 0.05
    init: HMMDistribution | None = None

    remedies: ClassVar[Mapping[str, str]] = {
        "too simple": "raise states",
        "overfit": "lower states",
        "undersmoothed": "raise pseudocount",
        "oversmoothed": "lower pseudocount",
    }
    libraries = ("scipy.linalg",)

    def __post_init__(self) -> None:
        check_int("states", self.states, optional=True)
        check_int("restarts", self.restarts, optional=True)
        check_int("iterations", self.iterations)
        check_number("tolerance", self.tolerance, at_least=0, optional=True)
        check_number("pseudocount", self.pseudocount, at_least=0)
        if self.init is None:
            return
        if not isinstance(self.init, HMMDistribution):
            raise SeqprobError(
                f"init must be an HMMDistribution, fitted or built by hand, not {self.init!r:.40}."
            )
        if self.states not in (None, self.init.states):
            raise SeqprobError(f"init has {self.init.states} states, not {self.states}; leave states unset.")
        if self.restarts not in (None, 1):
            raise SeqprobError(
                f"init is the only start, so restarts={self.restarts} cannot be met; leave it unset."
            )

    def default_vocabulary(self, train: Corpus) -> Vocabulary:
        return super().default_vocabulary(train) if self.init is None else self.init.vocabulary

    def unregularised(self) -> HMM:
        return replace(self, pseudocount=min(self.pseudocount, 1e-6))

    def shortened(self, share: float) -> HMM:
        return replace(self, iterations=math.ceil(self.iterations * share))

    def remedied(self, train: Encoded) -> dict[str, Model]:
        changes = {
            "too simple": {"states": 2 * self._states},
            "overfit": {"states": self._states // 2},
            "undersmoothed": {"pseudocount": max(5 * self.pseudocount, 0.05)},
            "oversmoothed": {"pseudocount": self.pseudocount / 10},
        }
        return variants(self, changes)

    @property
    def _states(self) -> int:
        return int(self.states or (DEFAULT_STATES if self.init is None else self.init.states))

    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> HMMDistribution:
        from seqprob.models.hmm.em import Run, Tables, race
        from seqprob.models.hmm.starts import starts
        from seqprob.models.hmm.trellis import Trellis

        states = self._states
        work = len(train.tokens) * (states + 16) ** 2  # of one iteration
        # Few states have the worst local optima, and are also the cheapest to restart.
        restarts = 1 if self.init else int(self.restarts or np.clip(1_500_000_000 // work, 1, 8))
        tolerance = min(max(2e-15 * work, 1e-6), 1e-3) if self.tolerance is None else self.tolerance
        outcomes = len(train.vocabulary)
        require_memory(
            8 * states * (states + outcomes) * (12 + 5 * restarts),
            f"An HMM of {states:,} states and {outcomes:,} outcomes, with restarts={restarts},",
            "Use fewer states or restarts, or a smaller vocabulary (min_count).",
        )
        field: Iterable[Tables]
        if self.init is None:
            prior = [
                np.full(shape, self.pseudocount) for shape in (states, (states, states), (states, outcomes))
            ]
            steps = BATCHES_PER_ITERATION * self.iterations
            field = islice(starts(train, states, prior, steps, np.random.default_rng(seed)), restarts)
        else:
            _check_start(self.init, train)
            tables = self.init.initial, self.init.transition, self.init.emission
            prior, field = [self.pseudocount * (table > 0) for table in tables], [tables]

        trellises = Trellis.of(train, states), None if valid is None else Trellis.of(valid, states)
        runs: list[Run] = []
        interrupted = False
        try:
            runs.extend(Run(start, prior, *trellises) for start in field)
            race(runs, self.iterations, tolerance)
        except KeyboardInterrupt:
            if not (interrupted := bool(runs)):
                raise
        best = max(runs, key=lambda run: run.merit)
        history = [row | {"kept": row["step"] == best.kept_step} for row in best.history]
        initial, transition, emission = best.kept.tables
        fitted = HMMDistribution(initial, transition, emission, train.vocabulary, best.converged)
        return fitted.annotated(history=history, interrupted=interrupted)


def _check_start(init: HMMDistribution, train: Encoded) -> None:
    if init.vocabulary != train.vocabulary:
        raise SeqprobError(
            f"init has {init.vocabulary}, but the fit has {train.vocabulary}. Use one vocabulary for both."
        )
    for row in np.flatnonzero(train.totals(init.score_tokens(train)) == -np.inf)[:1]:
        sequence = train.vocabulary.decode(train.tokens[train.offsets[row] : train.offsets[row + 1]])
        raise SeqprobError(
            f"init gives probability zero to the training sequence {sequence!r:.60}, and EM keeps zeros. "
            "Make the entries that it needs positive, or leave it out."
        )
