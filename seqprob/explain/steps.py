"""The outcome of a selection. It is apart from `selection`, because that imports numba."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from seqprob.metrics.paired import Estimate
from seqprob.utils.intervals import CONFIDENCE

ALPHA = 1 - CONFIDENCE
DEEPEST = 10  # steps back


class Step(NamedTuple):
    gain: Estimate
    p_value: float
    within: float = math.nan  # the p-value of the test within sequences
    is_local: bool = False  # whether `p_value` is that of a single transition or trend, and not of the gain

    @property
    def found(self) -> bool:
        return self.p_value < ALPHA

    @property
    def strength(self) -> tuple[float, float]:
        """What terms are ranked by. A gain that is not clear does not count."""
        is_clear = self.gain.is_clear_gain if self.is_local else self.gain.mean > self.gain.margin
        return self.gain.mean if is_clear else 0, -self.p_value


class Selection(NamedTuple):
    steps: dict[str, Step]  # of each term: those found, in order of entry, and then the others
    memoryless_nats: float
    nats: float  # of the terms found
    memory: Sequence[Step]  # of each step back
    displaced: Sequence[str]  # terms that were significant until another entered
    mimics: Sequence[str]  # terms that gained only as differences between individuals would
    units: Mapping[str, tuple[str, int]]  # of covariates with few or their own: their column, and how many
    trend: float  # within sequences: above zero if a run is likelier to end, the longer it has lasted
    is_crossed: bool  # whether `previous` was found, or another term needs it

    @property
    def found(self) -> list[str]:
        return [name for name, step in self.steps.items() if step.found]
