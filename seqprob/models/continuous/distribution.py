"""A fitted chain in continuous time: its predictions, with or without the times of visits, and its tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from seqprob.data.covariates import plain_value
from seqprob.data.encoded import Encoded
from seqprob.data.inputs import required
from seqprob.data.rows import Rows
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution
from seqprob.inference.absorbing import held_rows
from seqprob.inference.draws import MOST_DRAWS, Draws
from seqprob.models.continuous.likelihood import VAGUE, batches, bounded, exponentials, generators, rates_of
from seqprob.models.continuous.visits import design_matrix
from seqprob.models.covariates import Course, Covariate
from seqprob.utils.arrays import Bools, Floats, Ints, safe_log
from seqprob.utils.docstrings import inherit_arguments
from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import check_number

if TYPE_CHECKING:
    import pandas as pd

State = tuple[Ints, Course]  # each row's last outcome, or -1, and its rows of the design


@dataclass(frozen=True, eq=False, repr=False)
class ContinuousDistribution(SequenceDistribution):
    """What `ContinuousMarkov.fit` returns: the rates of moves between states.

    A corpus with `event_times` is scored given the wait before each visit. Whatever has no times, such as a
    sample or a forecast, takes a step to be the next visit, after a wait like those in the training data.

    Attributes:
        log_likelihood: Of the training data, given each sequence's first state and the times of its visits.
            An exactly timed entry counts by its density, as in R's msm.
    """

    vocabulary: Vocabulary
    moves: Ints  # (moves, 2)
    is_exact: Bools  # (states,)
    coefficients: Floats  # (columns of the design, moves)
    covariance: Floats  # of the flattened coefficients
    log_likelihood: float
    waits: Floats  # (states, quantiles): for the next visit
    counted: Floats  # (outcomes + 1, outcomes): the rates share out what a row leaves
    covariates: Sequence[Covariate]
    is_dated: bool
    covariate_names: tuple[str, ...] = ()

    sees_times = holds_absorbing = True

    def start(self, n: int, given: Sequence[Any] | None = None) -> State:
        steps = Course.steps_of(n, given if self.conditional else None)
        return np.full(n, -1), Course.along(steps, self._at_steps(steps), np.arange(steps.offsets[-1]))

    def next_log_probs(self, state: State) -> Floats:
        return safe_log(self._next(state[0], state[1].now, np.full(len(state[0]), np.nan)))

    def advance(self, state: State, rows: Ints, outcomes: Ints) -> State:
        return np.asarray(outcomes), state[1].advance(rows)

    def state_keys(self, state: State) -> Ints:
        return state[0] + 1 + (len(self.vocabulary) + 1) * (state[1].lasts - state[1].places)

    def score_tokens(self, data: Encoded) -> Floats:
        return self.score_gaps(data)

    def timed_log_probs(self, data: Encoded) -> Floats:
        """(tokens, outcomes): `next_log_probs` before each token, given the wait for it."""
        return safe_log(self._next(*self._circumstances(data)))

    def score_gaps(self, data: Encoded) -> Floats:
        """The forward algorithm, which has only to run along each stretch of gaps."""
        width, steps, is_first = len(self.vocabulary), np.arange(len(data.tokens)), data.positions == 0
        lasts, design, waits = self._circumstances(data)
        here, scores = steps[lasts != width], np.empty(len(steps))
        probs = self._next(lasts[here], design[here], waits[here])
        while len(here):
            is_gap, tokens = data.gaps[here, None], data.tokens[here, None]
            probs *= np.where(is_gap, np.arange(width) != self.vocabulary.end_id, np.arange(width) == tokens)
            scores[here] = safe_log(totals := probs.sum(axis=1))
            going = is_gap[:, 0] & ~np.append(is_first, True)[here + 1]
            shares, here = probs[going] / np.maximum(totals[going, None], 1e-300), here[going] + 1
            every = np.repeat(here, width)
            rows = self._next(np.tile(np.arange(width), len(here)), design[every], waits[every])
            probs = np.einsum("ns,nso->no", shares, rows.reshape(-1, width, width))
        return np.minimum(scores, 0)

    def _circumstances(self, data: Encoded) -> tuple[Ints, Floats, Floats]:
        """Each step's last outcome, its row of the design, and the wait for it, or NaN."""
        times = data.by_step.get("event_times")
        if times is not None and data.is_dated != self.is_dated:
            raise SeqprobError(
                "The times must be all dates or all numbers, as those of the training data were."
            )
        waits = np.full(len(data.tokens), np.nan) if times is None else np.diff(times, prepend=np.nan)
        return np.where(data.positions > 0, np.roll(data.tokens, 1), -1), self._at_steps(data), waits

    def _at_steps(self, data: Rows) -> Floats:
        if self.conditional:
            required(data.given, self.covariate_names)
        values = [data.covariate_at_steps(each.name).tolist() for each in self.covariates]
        return design_matrix(self.covariates, values, int(data.offsets[-1]))

    def _design(self, given: Sequence[Mapping[str, Any]]) -> Floats:
        """A covariate that the inputs lack is at its training mean."""
        values = [
            [plain_value(row.get(c.name), c.name) for row in given] if given and c.name in given[0] else None
            for c in self.covariates
        ]
        return design_matrix(self.covariates, values, len(given))

    def _next(self, lasts: Ints, design: Floats, waits: Floats) -> Floats:
        """(rows, outcomes) probabilities.

        The wait for an exactly timed entry would give it away. So such an entry has its chance of coming
        before a typical visit, and the wait decides only among the other states.
        """
        size, probs = len(self.is_exact), self.counted[lasts]
        rows = np.flatnonzero((lasts >= 0) & (lasts < size))
        sources, design, waits = lasts[rows], design[rows], waits[rows]
        chances, is_timed = np.zeros((len(rows), size)), ~np.isnan(waits)
        asked = ~is_timed | self.is_exact.any()
        chances[asked] = self._typically(sources[asked], design[asked])
        rates = rates_of(design[is_timed], self.coefficients)
        seen = self._after(sources[is_timed], rates, waits[is_timed]) * ~self.is_exact
        totals, exact = seen.sum(axis=1, keepdims=True), chances[is_timed] * self.is_exact
        seen *= np.maximum(1 - exact.sum(axis=1, keepdims=True), 0) / np.maximum(totals, 1e-300)
        chances[is_timed] = np.where(totals > 1e-300, exact + seen, chances[is_timed])
        probs[rows, :size] += (1 - probs[rows].sum(axis=1, keepdims=True)) * chances
        return np.exp(held_rows(safe_log(probs), lasts, self.vocabulary))

    def _typically(self, sources: Ints, design: Floats) -> Floats:
        """`_after`, averaged over the training data's waits. Rows that are alike are worked out once."""
        cases, places = np.unique(np.column_stack([sources, design]), axis=0, return_inverse=True)
        sources, rates = cases[:, 0].astype(np.int64), rates_of(cases[:, 1:], self.coefficients)
        copies = np.repeat(np.arange(len(cases)), self.waits.shape[1])
        chances = self._after(sources[copies], rates[copies], self.waits[sources].ravel())
        return chances.reshape(-1, *self.waits.shape[::-1]).mean(axis=1)[places.ravel()]

    def _after(self, sources: Ints, rates: Floats, waits: Floats) -> Floats:
        """(rows, states): where the chain is after each wait."""
        size, waits = len(self.is_exact), bounded(waits, rates)
        chances = np.empty((len(sources), size))
        for rows in batches(len(sources), size):
            matrices = exponentials(generators(self.moves, rates[rows], size) * waits[rows, None, None])
            chances[rows] = matrices[np.arange(len(matrices)), sources[rows]]
        return chances / chances.sum(axis=1, keepdims=True)

    # What was learned.

    def intensities(self, given: Mapping[str, Any] | None = None, *, interval: float = 0.95) -> pd.DataFrame:
        """The rate of each move, for each unit of time. With dates, the unit is a day.

        Args:
            given: The values of covariates, as a dict. One that is left out is at its training mean.
            interval: The confidence level of the intervals, between 0 and 1.

        Returns:
            A DataFrame with the columns `from`, `to`, `rate`, `low` and `high`.
        """
        rates, slopes = self._rates(given)
        return self._by_move().assign(**self._bounded("rate", np.log(rates), slopes, interval))

    @inherit_arguments(intensities)
    def sojourn_times(
        self, given: Mapping[str, Any] | None = None, *, interval: float = 0.95
    ) -> pd.DataFrame:
        """The mean length of one stay in each state that can be left.

        Args:

        Returns:
            A DataFrame indexed by state, with the columns `mean`, `low` and `high`.
        """
        import pandas as pd

        (rates, slopes), states = self._rates(given), np.unique(self.moves[:, 0])
        exits = (states[:, None] == self.moves[:, 0]) * rates
        totals = exits.sum(axis=1)
        columns = self._bounded("mean", -np.log(totals), exits / totals[:, None] @ slopes, interval)
        return pd.DataFrame(columns, self._states[states].rename("state"))

    @inherit_arguments(intensities)
    def transition_matrix(self, time: float = 1, given: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """The probability of being in each state (columns) a span of time after being in each (rows).

        Args:
            time: The span, in the unit of the training data's times.
        """
        import pandas as pd

        check_number("time", time, at_least=0)
        size, states = len(self.is_exact), self._states
        chances = self._after(np.arange(size), np.tile(self._rates(given)[0], (size, 1)), np.full(size, time))
        return pd.DataFrame(chances, states.rename("from"), states.rename("to"))

    @inherit_arguments(intensities)
    def effects(self, *, interval: float = 0.95) -> pd.DataFrame:
        """The factor by which each covariate multiplies the rate of each move.

        Args:

        Returns:
            A DataFrame with the columns `covariate`, `contrast`, `from`, `to`, `hazard_ratio`, `low` and
            `high`. The contrast is a level against the first, or an increase in a number.
        """
        import pandas as pd

        columns: list[tuple[str, str, float]] = []
        for each in self.covariates:
            levels = [level or "empty" for level in each.levels]
            if each.mean is not None:
                columns.append((each.name, f"+{each.step:g}", each.step / each.sd))
                levels.insert(0, "the mean")
            columns += [(each.name, f"{level} against {levels[0]}", 1.0) for level in levels[1:]]
        table = pd.DataFrame(columns, columns=["covariate", "contrast", "scale"])
        table = table.merge(self._by_move(), how="cross")
        slopes = (
            np.eye(self.coefficients.size)[len(self.moves) :] * table.pop("scale").to_numpy(float)[:, None]
        )
        return table.assign(
            **self._bounded("hazard_ratio", slopes @ self.coefficients.ravel(), slopes, interval)
        )

    def tables(self) -> dict[str, pd.DataFrame]:
        """`intensities`, `sojourn times` and, with covariates, `hazard ratios`."""
        tables = {
            "intensities": self.intensities().set_index(["from", "to"]),
            "sojourn times": self.sojourn_times(),
        }
        if self.covariates:
            tables["hazard ratios"] = self.effects().set_index(["covariate", "contrast", "from", "to"])
        return tables

    def _rates(self, given: Mapping[str, Any] | None) -> tuple[Floats, Floats]:
        """Each move's rate, and the (moves, coefficients) derivatives of its log."""
        names = [each.name for each in self.covariates]
        if not isinstance(given := {} if given is None else given, Mapping) or set(given) - set(names):
            raise SeqprobError(f"given is a dict of the model's covariates, {names}, not {given!r:.60}.")
        design = self._design([given])
        return rates_of(design, self.coefficients)[0], np.kron(design, np.eye(len(self.moves))).astype(float)

    def _bounded(self, name: str, logs: Floats, slopes: Floats, level: float) -> dict[str, Floats]:
        """Figures with intervals that are symmetric in their logs, by the delta method."""
        from scipy.special import ndtri

        check_number("interval", level, above=0, below=1)
        margins = ndtri((1 + level) / 2) * np.sqrt(np.sum(slopes @ self.covariance * slopes, axis=1))
        with np.errstate(over="ignore"):
            return {name: np.exp(logs), "low": np.exp(logs - margins), "high": np.exp(logs + margins)}

    @property
    def _states(self) -> pd.Index:
        import pandas as pd

        return pd.Index(self.vocabulary.symbols, dtype=object)

    def _by_move(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame({"from": self._states[self.moves[:, 0]], "to": self._states[self.moves[:, 1]]})

    def parameter_draws(self) -> Draws | None:
        """Normal in the log rates. None if that cannot hold, or would leave out the error of the ends."""
        if self.vocabulary.end or np.any(np.diag(self.covariance) > VAGUE**2):
            return None
        values, vectors = np.linalg.eigh(self.covariance)
        normals = np.random.default_rng(0).standard_normal((MOST_DRAWS, len(values)))
        changes = (normals * np.sqrt(np.abs(values)) @ vectors.T).reshape(-1, *self.coefficients.shape)
        return Draws([replace(self, coefficients=self.coefficients + change) for change in changes])

    @property
    def conditional(self) -> bool:
        return bool(self.covariate_names)

    @property
    def parameters(self) -> int:
        """The number of rates and hazard ratios."""
        return self.coefficients.size

    def to_arrays(self) -> dict[str, Any]:
        saved = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        return saved | {"covariates": list(map(asdict, self.covariates))}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        covariates = [Covariate(**each) for each in arrays["covariates"]]
        names = tuple(arrays["covariate_names"])
        return cls(vocabulary, **{**arrays, "covariates": covariates, "covariate_names": names})

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.moves)} moves among {len(self.is_exact)} states>"
