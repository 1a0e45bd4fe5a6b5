"""Parameter draws: copies of a fit that vary as its error does, and the intervals that follow from them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from seqprob.utils.arrays import Floats

FEWEST_DRAWS, MOST_DRAWS = 16, 64


class Draws(NamedTuple):
    members: Sequence[Any]  # distributions
    freedom: float = math.inf  # the degrees of freedom of the data behind them: its independent units, less 1

    def multiplier(self, level: float) -> float:
        """Student's t, since a spread is uncertain with few units, and with few draws."""
        return float(student(1 / (1 / self.freedom + 1 / (len(self.members) - 1)), level))


def student(freedom: Any, level: float) -> Any:
    """How many standard errors make the margin of an interval."""
    from scipy.special import stdtrit

    return stdtrit(freedom, (1 + level) / 2)


def around(probabilities: Floats, errors: Floats, multiplier: Any) -> tuple[Floats, Floats]:
    """Wilson's interval, at the sample size that gives a proportion this standard error."""
    spreads, squares = probabilities * (1 - probabilities), (multiplier * errors) ** 2
    shares = squares / np.maximum(spreads + squares, 1e-300)
    centres = probabilities + shares * (0.5 - probabilities)
    margins = np.sqrt(shares * (1 - shares) * spreads + shares**2 / 4)
    return np.clip(centres - margins, 0, probabilities), np.clip(centres + margins, probabilities, 1)
