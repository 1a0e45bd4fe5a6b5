"""Distributions of a span of time: mixtures of one fixed set of log-normals, and of a tie.

Only the weights differ from one prediction to the next. So the likelihood of each span under each component
is computed once, whether the span is exact, rounded or censored, and no component can collapse into a spike.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from seqprob.inference.drawing import choose
from seqprob.utils.arrays import Bools, Floats, safe_log

MOST_SLICES, MOST_REGULAR = 32, 24  # components that follow the data's quantiles, and evenly spaced ones
NARROWEST, WIDEST = 0.02, 1.0  # standard deviations of a component's logarithm
FINEST = 1e-10  # tick, as a share of the longest wait
SLACK = 1e-3  # of a tick, for the error of floating point


def tick_of(waits: Floats, noise: float) -> float:
    """To what the times were rounded: the greatest common divisor of waits that may be off by `noise`."""
    tick = longest = float(waits.max())
    steps, noise = np.diff(np.unique(waits), prepend=0), max(noise, 1e-14 * longest)
    steps = steps[steps > noise]
    while tick > FINEST * longest:  # Euclid's algorithm, on all the steps at once
        left = np.abs(steps - np.round(steps / tick) * tick)
        if not len(left := left[left > noise * (1 + steps / tick)]):
            sure = waits[waits * noise < tick**2 / 10].max(initial=tick)  # a long wait gives more digits
            return float(sure / round(sure / tick))
        tick = min(left.min(), steps.min())
    return FINEST * longest


class Components(NamedTuple):
    """Weights over them are (rows, components). A span is recorded as the nearest multiple of `tick`."""

    centres: Floats  # of the logarithm; the first is -inf, which is a tie
    widths: Floats
    tick: float

    @classmethod
    def covering(cls, spans: Floats, tick: float) -> Components:
        logs = np.sort(np.log(spans[spans > tick / 2]))
        slices = min(MOST_SLICES, round(len(logs) ** 0.4))
        lower, middles, upper = np.quantile(logs, np.add.outer([0.25, 0.5, 0.75], range(slices)) / slices)
        count = int(np.clip(np.ptp(logs) * 2, 2, MOST_REGULAR))
        regular, step = np.linspace(logs[0], logs[-1], count, retstep=True)
        # Wide ones at both ends allow for spans beyond any that were seen.
        centres = [-np.inf, *middles, *regular, logs[0], logs[-1]]
        widths = [1, *1.2 * (upper - lower), *[0.6 * step] * count, WIDEST, WIDEST]
        return cls(np.array(centres), np.clip(widths, NARROWEST, WIDEST), tick)

    def recorded(self, spans: Floats) -> Floats:
        return np.round(spans / self.tick) * self.tick

    def _standard(self, spans: Floats) -> Floats:
        """(spans, components): standard scores. No span is below a tie, and every positive one is above."""
        with np.errstate(invalid="ignore"):
            scores = (safe_log(np.maximum(spans, 0))[:, None] - self.centres) / self.widths
        return np.where(spans[:, None] > 0, scores, -np.inf)

    def _beyond(self, spans: Floats) -> Floats:
        """The least true span that would be recorded as longer."""
        return (np.floor(spans / self.tick + SLACK) + 0.5) * self.tick

    def likelihoods(self, spans: Floats, is_censored: Bools | bool = False) -> Floats:
        """Each component's chance of each recorded span or, where that is censored, of a longer one."""
        from scipy.special import ndtr

        low = self._standard(np.where(is_censored, self._beyond(spans), spans - self.tick / 2))
        high = self._standard(np.where(is_censored, np.inf, spans + self.tick / 2))
        side = np.where(low > 0, -1, 1)  # the upper tail is mirrored, to keep its digits
        return np.abs(ndtr(side * high) - ndtr(side * low)) + 1e-300

    def means(self, weights: Floats) -> Floats:
        return weights @ np.exp(self.centres + self.widths**2 / 2)

    def quantiles(self, weights: Floats, levels: tuple[float, ...]) -> Floats:
        """(rows, levels), by interpolation between points that lie close together in every component."""
        from scipy.special import ndtr

        knots = np.unique(np.exp(self.centres[:, None] + self.widths[:, None] * np.linspace(-4, 4, 11)))
        below = weights @ ndtr(self._standard(np.maximum(knots, 1e-300))).T
        found = [[np.interp(levels, row, knots)] for row in below]
        return self.recorded(np.reshape(found, (len(weights), len(levels))))

    def draw(self, weights: Floats, rng: np.random.Generator, beyond: Floats | None = None) -> Floats:
        """A span for each row. With `beyond`, it is longer than that, and the weights must allow for it."""
        from scipy.special import log_ndtr, ndtri_exp

        chosen = choose(weights, np.arange(len(weights)), rng.random(len(weights)))
        centres, widths = self.centres[chosen], self.widths[chosen]
        tail = -rng.exponential(size=len(weights))  # the log of a uniform share of the upper tail
        if beyond is not None:
            least = np.log(np.maximum(self._beyond(beyond), 1e-300))
            tail += log_ndtr(np.where(chosen > 0, centres - least, 0) / widths)
        return self.recorded(np.exp(centres - widths * ndtri_exp(tail)))
