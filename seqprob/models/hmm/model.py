"""The two families with hidden states, and the stages of their fit."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from typing import ClassVar, Self

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.data.encoded import Encoded
from seqprob.data.vocabulary import Vocabulary
from seqprob.model import Model, variants
from seqprob.models.hmm.distribution import AutomatonDistribution, HMMDistribution
from seqprob.models.hmm.hidden import HiddenStates
from seqprob.utils.arrays import Floats
from seqprob.utils.docstrings import inherit_arguments
from seqprob.utils.errors import SeqprobError
from seqprob.utils.memory import bounds
from seqprob.utils.runtime import one_thread
from seqprob.utils.validation import check_int, check_number, require_memory

DEFAULT_STATES = 16
THREADED_STATES = 256  # with fewer, threads gain nothing, and lose much on a busy machine
BATCHES_PER_ITERATION = 4  # of a start's warm-up, for each of `iterations`


@dataclass(frozen=True)
class HiddenStateModel(Model):
    """The settings that `HMM` and `Automaton` share.

    Args:
        states: The number of hidden states. None means those of `init`, or else 16.
        restarts: How many starts EM runs from. The worse half is dropped every ten iterations. None chooses
            from 8 for a small fit down to 1 for a large one.
        iterations: The most passes of full EM over the data. Before them, each start is warmed up on at most
            four small batches for each iteration.
        tolerance: EM has converged when a step without momentum gains less than this many nats per token.
            None chooses from 1e-6 for a small fit up to 1e-3 for one whose steps take many seconds each.
    """

    states: int | None = None
    restarts: int | None = None
    iterations: int = 200
    tolerance: float | None = None
    pseudocount: float = 0.05
    init: HiddenStates | None = None

    _fitted_class: ClassVar[type[HiddenStates]]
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
        if not isinstance(self.init, self._fitted_class):
            raise SeqprobError(
                f"init must be an {self._fitted_class.__name__}, fitted or built by hand, "
                f"not {self.init!r:.40}."
            )
        if self.states not in (None, self.init.states):
            raise SeqprobError(f"init has {self.init.states} states, not {self.states}; leave states unset.")
        if self.restarts not in (None, 1):
            raise SeqprobError(
                f"init is the only start, so restarts={self.restarts} cannot be met; leave it unset."
            )

    def default_vocabulary(self, train: Corpus) -> Vocabulary:
        return super().default_vocabulary(train) if self.init is None else self.init.vocabulary

    def takes_gaps(self, train: Encoded) -> bool:
        return True

    def unregularised(self) -> Self:
        return replace(self, pseudocount=min(self.pseudocount, 1e-6))

    def shortened(self, share: float) -> Self:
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

    @abstractmethod
    def _pseudocounts(self, states: int) -> tuple[float, float, float]:
        """What is added to each expected count of `initial`, `transition` and `emission`."""

    def expected_seconds(self, train: Encoded) -> float:
        states = self.states or DEFAULT_STATES
        if 8 * states**2 > min(bounds()).size:  # the fit is refused at once
            return 0.0
        return self.iterations * (0.004 + 3e-11 * len(train.tokens) * (states + 32) ** 2)

    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> HiddenStates:
        from seqprob.models.hmm.em import Run, Tables, successive_halving
        from seqprob.models.hmm.starts import starts
        from seqprob.models.hmm.trellis import Trellis

        states, outcomes, by_symbol = self._states, len(train.vocabulary), self._fitted_class.by_symbol
        shapes = (states,), self._fitted_class._transition_shape(states, outcomes), (states, outcomes)
        work = len(train.tokens) * (states + 16) ** 2  # of one iteration
        # Few states have the worst local optima, and are also the cheapest to restart.
        restarts = 1 if self.init else int(self.restarts or np.clip(1_500_000_000 // work, 1, 8))
        tolerance = min(max(2e-15 * work, 1e-6), 1e-3) if self.tolerance is None else self.tolerance
        require_memory(
            8 * sum(map(math.prod, shapes)) * (12 + 5 * restarts),
            f"An {type(self).__name__} of {states:,} states and {outcomes:,} outcomes, "
            f"with restarts={restarts},",
            "Use fewer states or restarts, or a smaller vocabulary (min_count).",
        )
        pseudocounts = self._pseudocounts(states)
        prior: list[Floats]
        first_tables: Iterable[Tables]
        if self.init is None:
            prior = list(map(np.full, shapes, pseudocounts))
            steps = BATCHES_PER_ITERATION * self.iterations
            first_tables = islice(starts(train, states, prior, steps, np.random.default_rng(seed)), restarts)
        else:
            _check_start(self.init, train)
            first_tables = [self.init._tables]
            prior = [  # no pseudocount where `init` has a zero, so that it stays zero
                np.where(table > 0, float(each), 0.0)
                for each, table in zip(pseudocounts, self.init._tables, strict=True)
            ]

        train_trellis = Trellis.of(train, states, by_symbol=by_symbol)
        valid_trellis = None if valid is None else Trellis.of(valid, states, by_symbol=by_symbol)
        runs: list[Run] = []
        interrupted = False
        try:
            with one_thread() if states < THREADED_STATES else nullcontext():
                runs.extend(Run(start, prior, train_trellis, valid_trellis) for start in first_tables)
                successive_halving(runs, self.iterations, tolerance)
        except KeyboardInterrupt:
            if not runs:
                raise
            interrupted = True
        best = max(runs, key=lambda run: run.score)
        history = [row | {"kept": row["step"] == best.kept_step} for row in best.history]
        initial, transition, emission = best.kept.tables
        fitted = self._fitted_class(initial, transition, emission, train.vocabulary, best.converged)
        return fitted.annotated(history=history, interrupted=interrupted)


def _check_start(init: HiddenStates, train: Encoded) -> None:
    if init.vocabulary != train.vocabulary:
        raise SeqprobError(
            f"init has {init.vocabulary}, but the fit has {train.vocabulary}. Use one vocabulary for both."
        )
    impossible = train.totals(init.score_tokens(train)) == -np.inf
    if impossible.any():
        row = impossible.argmax()
        ids = train.tokens[train.offsets[row] : train.offsets[row + 1]]
        sequence = train.vocabulary.decode(ids[ids != train.vocabulary.gap_id])
        raise SeqprobError(
            f"init gives probability zero to the training sequence {sequence!r:.60}, and EM keeps zeros. "
            "Make the entries that it needs positive, or leave it out."
        )


@inherit_arguments()
@dataclass(frozen=True)
class HMM(HiddenStateModel):
    """A hidden Markov model, fitted by expectation-maximisation (EM).

    `fit` returns an `HMMDistribution`. Given validation data, it stops after twelve iterations with no gain
    on that data, and returns the best iteration.

    Args:
        pseudocount: Added to every expected count. 0 gives maximum likelihood.
        init: An `HMMDistribution` to use as the only start. The fit takes its vocabulary and keeps its zeros.
            None draws the starts at random.

    Examples:
        >>> import seqprob as sp
        >>> fitted = sp.HMM(states=3).fit(["ab", "abab", "ababab"] * 10)
        >>> fitted.predict_next("aba").idxmax()
        'b'
    """

    _fitted_class = HMMDistribution

    def _pseudocounts(self, states: int) -> tuple[float, float, float]:
        return self.pseudocount, self.pseudocount, self.pseudocount


@inherit_arguments()
@dataclass(frozen=True)
class Automaton(HiddenStateModel):
    """A probabilistic finite automaton, fitted by EM: the next state depends on the state and its symbol.

    `fit` returns an `AutomatonDistribution`. Given validation data, it stops after twelve iterations with no
    gain on that data, and returns the best iteration.

    Args:
        pseudocount: Added to every expected count of an emission. The initial probabilities, and each row of
            transitions, get only twice this in all, since most transitions never happen. 0 gives maximum
            likelihood.
        init: A fitted automaton to use as the only start. The fit takes its vocabulary and keeps its zeros.
            None draws the starts at random.

    Examples:
        >>> import seqprob as sp
        >>> fitted = sp.Automaton(states=2).fit(["ab", "abab", "ababab"] * 10)
        >>> fitted.predict_next("aba").idxmax()
        'b'
    """

    _fitted_class = AutomatonDistribution

    def _pseudocounts(self, states: int) -> tuple[float, float, float]:
        return 2 * self.pseudocount / states, 2 * self.pseudocount / states, self.pseudocount
