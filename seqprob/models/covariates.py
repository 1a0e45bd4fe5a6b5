"""Covariates as numbers for a model, and the pooled prediction for a level that training never saw."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from seqprob.data.covariates import FEW_CODES, LARGEST, Ranked, Value, plain_value, spelling
from seqprob.data.encoded import Encoded
from seqprob.data.inputs import commonest_kind, required
from seqprob.data.rows import Rows
from seqprob.data.symbols import is_symbol_type, plain_symbol
from seqprob.utils.arrays import Bools, Floats, Ints, offsets_of, ranges
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.validation import require_memory

GIVEN = "given"  # the name of a lone category that is the whole input
EMPTY = ""  # the level of an empty cell
FEW_CATEGORIES = 100  # beyond this, inputs that seldom repeat are taken for a mistake
OUTLIER_DISTANCE = 20  # from the median, in widths of the range from the 5th to the 95th percentile
FARTHEST = 1e12  # standard deviations from the training mean; a network squares its inputs in float32
MOST_LEVELS = 1000
MOST_POOLED = 64  # combinations of levels; the commonest are kept
RANGES, MOST_BENDS = 5, 3  # of a number's spline


@dataclass(frozen=True)
class Covariate:
    """A category is coded one-hot. A number is its standard score, with a flag if any cell was empty.

    A number may also have *bends*: piecewise linear functions that are uncorrelated with it.
    """

    name: str
    levels: Sequence[str]  # the reference, and then the others in order, with EMPTY last
    shares: Sequence[float]  # of each level, in the training data
    mean: float | None = None  # None for a category
    sd: float = 1.0
    step: float = 1.0  # the change in a number that its odds ratios are for
    knots: Sequence[float] = ()  # the least value, those where a new range begins, and the greatest
    bends: Sequence[Sequence[float]] = ()  # the value of each at the knots
    lag: int | None = None  # None unless it changes within sequences

    @classmethod
    def learn(cls, name: str, values: Sequence[Value], weights: Floats) -> Covariate:
        is_number = np.array([isinstance(value, float) for value in values])
        if is_number.any() and not any(isinstance(value, str) for value in values):
            empty = [] if is_number.all() else [float(np.average(~is_number, weights=weights))]
            scale = _scale(name, np.array(values)[is_number].astype(float), weights[is_number])
            return cls(name, [EMPTY] * len(empty), empty, *scale)
        totals: dict[str, float] = {}
        for level, weight in zip(map(spelling, values), weights.tolist(), strict=True):
            totals[level] = totals.get(level, 0) + weight
        most = min(max(FEW_CODES, len(values) // 2, int(weights.sum() / 2)), MOST_LEVELS)
        if len(totals) > most:
            raise SeqprobError(
                f"The covariate {name!r} has {len(totals):,} levels in {len(values):,} sequences, such as "
                f"{max(totals)!r:.40}, and the limit for this data is {most:,}. If it names whom a sequence "
                "belongs to, make it the group instead: group= in read, --group, or groups= in Corpus. "
                "Otherwise leave it out, merge its levels, or write it as a plain number."
            )
        levels = sorted(totals, key=level_order)
        if not isinstance(levels[0], Ranked):
            levels.insert(0, levels.pop(int(np.argmax([totals[level] * bool(level) for level in levels]))))
        return cls(name, list(map(str, levels)), [totals[level] / weights.sum() for level in levels])

    def with_spline(self, values: Sequence[Value], weights: Floats) -> Covariate:
        """With bends, scaled so that a ridge penalty on them is one on the changes of slope."""
        if self.mean is None:
            return self
        numbers = np.array(values, dtype=float)
        numbers, weights = numbers[~np.isnan(numbers)], weights[~np.isnan(numbers)]
        cuts = np.quantile(numbers, np.arange(1, RANGES) / RANGES, method="inverted_cdf", weights=weights)
        cuts = cuts.round(-math.floor(math.log10(np.ptp(cuts) / 10 or self.sd)))
        knots = np.unique([numbers.min(), *cuts.clip(numbers.min(), numbers.max()), numbers.max()])
        count = min(len(knots), len(np.unique(numbers)), MOST_BENDS + 2) - 2
        if count < 1:
            return self
        scores, root = (np.append(knots, numbers) - self.mean) / self.sd, np.sqrt(weights / weights.sum())
        line, hinges = np.vander(scores, 2), np.maximum(scores[:, None] - scores[1 : len(knots) - 1], 0)
        seen = slice(len(knots), None)
        hinges -= line @ np.linalg.lstsq(root[:, None] * line[seen], root[:, None] * hinges[seen])[0]
        _, sizes, axes = np.linalg.svd(root[:, None] * hinges[seen], full_matrices=False)
        bends = axes[:count] @ hinges[: len(knots)].T / sizes[0]
        return replace(self, knots=knots.tolist(), bends=bends.tolist())

    @property
    def ranges(self) -> list[str]:
        """The stretches between the knots, in words."""
        cuts = list(map(spelling, self.knots[1:-1]))
        between = [f"{low} to under {high}" for low, high in pairwise(cuts)]
        return [f"under {cuts[0]}", *between, f"{cuts[-1]} or more"]

    @property
    def width(self) -> int:
        return len(self.levels) + (self.mean is not None) + len(self.bends)

    def code(self, values: Sequence[Value]) -> tuple[Floats, Bools]:
        """(sequences, width), and which sequences have a new level. Those get the training data's mean."""
        columns = np.zeros((len(values), self.width))
        if self.mean is not None:
            numbers = np.array([self._number(value) for value in values])
            empty = np.isnan(numbers)
            columns[:, 0] = np.where(empty, 0, (numbers - self.mean) / self.sd)
            columns[:, 1:] = empty[:, None]
            for column, bend in enumerate(self.bends, 1 + len(self.levels)):
                columns[:, column] = np.where(empty, 0, np.interp(numbers, self.knots, bend))
            return columns, empty & (not self.levels)
        known = {level: number for number, level in enumerate(self.levels)}
        # A file that holds only the levels 01 and 02 reads them as numbers.
        numerals = {float(level): number for level, number in known.items() if level.isdecimal()}
        codes = np.array([known.get(spelling(v), numerals.get(v, -1)) for v in values], dtype=np.int64)  # type: ignore[arg-type]
        columns[np.arange(len(values)), codes] = 1
        columns[codes < 0] = self.shares
        return columns, codes < 0

    def _number(self, value: Value) -> float:
        try:
            number = None if value is None else float(value)
        except ValueError:
            raise SeqprobError(f"The covariate {self.name!r} is a number, not {value!r:.40}.") from None
        if number is None:
            return np.nan
        if abs(number - (self.mean or 0)) > FARTHEST * self.sd:
            raise SeqprobError(
                f"The covariate {self.name!r} is {number:g}, over {FARTHEST:g} standard deviations from its "
                f"mean in training, {self.mean:g}. Correct that cell, or leave it empty."
            )
        return number


def _scale(name: str, numbers: Floats, weights: Floats) -> tuple[float, float, float]:
    """The mean, the standard deviation, and a `step`: 1, or a power of ten if the spread is far from 1."""
    mean = float(np.average(numbers, weights=weights))
    if not np.ptp(numbers):
        return mean, 1.0, 1.0
    sd = float(np.average((numbers - mean) ** 2, weights=weights) ** 0.5)
    if sd < 1 / LARGEST:
        raise SeqprobError(
            f"The covariate {name!r} runs from {numbers.min():g} to {numbers.max():g}, but its standard "
            f"deviation must be at least {1 / LARGEST:g}. Use a smaller unit, or take logarithms."
        )
    low, middle, high = np.quantile(numbers, [0.05, 0.5, 0.95])
    farthest = numbers[np.abs(numbers - middle).argmax()]
    if high > low and abs(farthest - middle) > OUTLIER_DISTANCE * (high - low):
        warn(
            f"The covariate {name!r} is mostly {low:.6g} to {high:.6g}, but also {farthest:.6g}, which will "
            "dominate the fit. If that stands for a missing value, leave the cell empty; or take logarithms."
        )
    is_plain = sd < 100 and (sd > 0.2 or not np.any(numbers % 1))
    return mean, sd, 1.0 if is_plain else 10.0 ** math.floor(math.log10(sd))


def offered(data: Rows) -> list[str]:
    """The names of the data's fixed covariates. An input that is a category, or a dict, serves too."""
    if not (given := data.inputs):
        return list(data.covariate_names)
    if isinstance(given[0], Mapping):
        return list(given[0])
    try:
        levels = set(categories(given))
    except SeqprobError:
        return []
    return [GIVEN] if commonest_kind(given) == "symbols" and are_categories(len(levels), len(given)) else []


def are_categories(levels: int, sequences: int) -> bool:
    """Whether inputs with this many distinct values repeat enough to be a category."""
    return levels <= max(FEW_CATEGORIES, sequences / 2)


def level_order(level: str) -> tuple[bool, float, bool, int, str]:
    """Whole numbers go by their value, so that 2 comes before 10."""
    digits = len(level) if level.isdecimal() else 0
    return level == EMPTY, getattr(level, "rank", math.inf), not level.isdecimal(), digits, level


@dataclass(frozen=True)
class CovariateCoding:
    """The covariates that a model uses, side by side in one matrix."""

    covariates: Sequence[Covariate] = ()
    lone: bool = False  # whether an input is itself the one category, and not a dict

    @classmethod
    def learn(cls, train: Encoded, names: Sequence[str]) -> CovariateCoding:
        is_input = bool(names) and not (train.covariate_names or train.paths)
        coding = cls(lone=is_input and not isinstance(required(train.inputs, names)[0], Mapping))
        learned = [
            replace(
                Covariate.learn(name, *coding._weighted(train, name)),
                lag=train.lag if name in train.paths else None,
            )
            for name in names
        ]
        return replace(coding, covariates=learned)

    def with_splines(self, train: Encoded) -> CovariateCoding:
        bent = [each.with_spline(*self._weighted(train, each.name)) for each in self.covariates]
        return replace(self, covariates=bent)

    def _weighted(self, train: Encoded, name: str) -> tuple[list[Value], Floats]:
        if name in train.paths:
            return train.covariate_at_steps(name).tolist(), train.token_weights
        return self.values(train, name), train.weights

    @property
    def names(self) -> tuple[str, ...]:
        """The keys that each input must have."""
        return () if self.lone else tuple(each.name for each in self.covariates)

    @property
    def spans(self) -> list[slice]:
        """Each covariate's columns."""
        bounds = offsets_of(np.array([each.width for each in self.covariates], dtype=np.int64)).tolist()
        return list(map(slice, bounds, bounds[1:]))

    def _spans_of(self, *, changing: bool) -> list[tuple[Covariate, slice]]:
        pairs = zip(self.covariates, self.spans, strict=True)
        return [(each, span) for each, span in pairs if (each.lag is not None) == changing]

    @property
    def width(self) -> int:
        return sum(each.width for each in self.covariates)

    def values(self, data: Rows, name: str) -> list[Value]:
        if self.lone:
            return [str(value) for value in categories(required(data.given))]
        if not data.covariate_names:
            required(data.given, self.names)
        return data.covariate(name)

    def matrix(self, data: Rows) -> Floats:
        """(sequences, width), with no warning and no pooling: for the data of a fit.

        The columns of a covariate that changes are left for `spells` to fill.
        """
        matrix = self._blank(len(data))
        for each, span in self._spans_of(changing=False):
            matrix[:, span] = each.code(self.values(data, each.name))[0]
        return matrix

    def spells(self, data: Rows, pooled: Floats | None = None) -> tuple[Floats, Ints]:
        """A row for each spell, a stretch of a sequence in which no covariate changes; and each step's row.

        `pooled` takes the place of `matrix`, and then a new level gets a warning.
        """
        fixed = self.matrix(data) if pooled is None else pooled
        owners = np.repeat(np.arange(len(data)), data.lengths)
        if not (changing := self._spans_of(changing=True)):
            return fixed, owners
        if not data.paths:
            required(data.given, self.names)
        values = [data.covariate_at_steps(each.name, each.lag or 0) for each, _ in changing]
        begins = np.any([data.positions == 0, *(own != np.roll(own, 1) for own in values)], axis=0)
        matrix = np.take(fixed, owners[begins], axis=0, out=self._blank(begins.sum()), mode="clip")
        for (each, span), own in zip(changing, values, strict=True):
            matrix[:, span], new = each.code(own[begins].tolist())
            if pooled is not None and new.any():
                _warn_of_new(each, own[begins][new].tolist(), "Those steps get the prediction for its mean")
        return matrix, begins.cumsum() - 1

    def start(self, n: int, given: Sequence[Any] | None) -> tuple[Course, Pool]:
        """The covariates of empty prefixes, with a row for each level that one is pooled over."""
        rows = Course.steps_of(n, given, max((each.lag or 0 for each in self.covariates), default=0))
        matrix, pool = self.pooled(rows)
        rows = rows.take(np.repeat(np.arange(n), pool.sizes))
        return Course.along(rows, *self.spells(rows, matrix)), pool

    def _blank(self, rows: int) -> Floats:
        if self.width > FEW_CATEGORIES:  # the check takes longer than a small request
            widest = max(self.covariates, key=lambda each: each.width)
            require_memory(
                3 * 8 * rows * self.width,  # with its working copies
                f"A table of covariates with {rows:,} rows and {self.width:,} columns",
                f"Leave out {widest.name!r}, merge its levels, or take fewer sequences at once.",
            )
        return np.zeros((rows, self.width))

    def warn_if_collinear(self, matrix: Floats) -> None:
        """Warn of each covariate whose columns are linearly dependent on those of the ones before it."""
        gram, rank = np.cov(matrix, rowvar=False, bias=True).reshape(self.width, self.width), 0

        def rank_of(span: slice) -> int:
            return int(np.linalg.matrix_rank(gram[span, span], 1e-9, hermitian=True))

        for each, span in zip(self.covariates, self.spans, strict=True):
            before, rank = rank, rank_of(slice(span.stop))
            if rank - before < rank_of(span) and rank < len(matrix) - 1:
                warn(
                    f"The covariate {each.name!r} follows, wholly or in part, from those before it. Their "
                    "effects cannot be told apart, so leave one out before you read the odds ratios."
                )

    def pooled(self, data: Rows) -> tuple[Floats, Pool]:
        """As `matrix`, but a sequence with a new level has a row for each level that training saw."""
        count = len(data)
        matrix, owners, shares = self._blank(count), np.arange(count), np.ones(count)
        for each, span in self._spans_of(changing=False):
            values = self.values(data, each.name)
            columns, new = each.code(values)
            matrix[:, span] = columns[owners]
            if not new.any():
                continue
            kind = "pooled over its levels" if each.mean is None else "for its mean"
            unseen = [values[row] for row in np.flatnonzero(new)]
            _warn_of_new(each, unseen, f"Those sequences get the prediction {kind}")
            if each.mean is None:
                commonest = np.argsort(np.negative(each.shares), kind="stable")[:MOST_POOLED]
                copies = np.where(new[owners], len(commonest), 1)
                levels = commonest[ranges(np.zeros_like(copies), copies)]
                rows = np.repeat(np.arange(len(owners)), copies)
                owners = owners[rows]
                shares = shares[rows] * np.where(new[owners], np.array(each.shares)[levels], 1)
                order = np.lexsort((-shares, owners))
                kept = order[np.arange(len(order)) - np.searchsorted(owners, owners) < MOST_POOLED]
                matrix = np.take(matrix, rows[kept], axis=0, out=self._blank(len(kept)), mode="clip")
                owners, shares = owners[kept], shares[kept]
                split = np.flatnonzero(new[owners])
                matrix[split, span] = 0
                matrix[split, span.start + levels[kept][split]] = 1
        sizes = np.bincount(owners, minlength=count)
        return matrix, Pool(sizes, np.log(shares / np.bincount(owners, shares)[owners]))

    def saved(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def restored(cls, saved: Mapping[str, Any]) -> CovariateCoding:
        return cls([Covariate(**each) for each in saved["covariates"]], saved["lone"])


def _warn_of_new(covariate: Covariate, values: Sequence[Value], result: str) -> None:
    shown = ", ".join(repr(level) if level else "empty" for level in dict.fromkeys(map(spelling, values)))
    warn(f"Training never saw the covariate {covariate.name!r} as {shown:.200}. {result}.")


class Course(NamedTuple):
    """The coded covariates of prefixes that grow a step at a time. The last known values hold."""

    matrix: Floats
    rows: Ints  # of the matrix, for each step that is known
    places: Ints  # (prefixes,): the next step of each, among those
    lasts: Ints  # (prefixes,): its last known step

    @staticmethod
    def steps_of(n: int, given: Sequence[Any] | None, lag: int = 0) -> Rows:
        """Rows that go on for as long as their covariates are known."""
        rows = Rows.empty(n).with_given(given)
        lengths = np.array([[lag + 1] * n, *([*map(len, own)] for own in rows.paths.values())], np.int64)
        return rows.with_steps(offsets_of(lengths.max(axis=0)))

    @classmethod
    def along(cls, steps: Rows, matrix: Floats, rows: Ints) -> Course:
        return cls(matrix, rows, steps.offsets[:-1], steps.offsets[1:] - 1)

    @property
    def now(self) -> Floats:
        """(prefixes, columns): what the next step sees."""
        return self.matrix[self.rows[self.places]]

    def advance(self, rows: Ints) -> Course:
        return self._replace(places=np.minimum(self.places + 1, self.lasts)[rows], lasts=self.lasts[rows])


class Pool(NamedTuple):
    """Each sequence has consecutive rows of the model, one for each level that it is pooled over.

    Their predictions are mixed at each step, in fixed shares.
    """

    sizes: Ints  # (sequences,): how many rows each has
    log_shares: Floats  # (rows,)

    def mix(self, log_probs: Floats) -> Floats:
        """(the model's rows, outcomes) to (sequences, outcomes)."""
        if len(log_probs) == len(self.sizes):
            return log_probs
        return np.logaddexp.reduceat(log_probs + self.log_shares[:, None], offsets_of(self.sizes)[:-1])

    def advance(self, rows: Ints, outcomes: Ints) -> tuple[Pool, Ints, Ints]:
        """Select these sequences. Returns their pool, and the rows and outcomes to advance the model by."""
        own = ranges(offsets_of(self.sizes)[rows], self.sizes[rows])
        return Pool(self.sizes[rows], self.log_shares[own]), own, np.repeat(outcomes, self.sizes[rows])

    def score(self, data: Encoded, score: Callable[[Encoded], Floats]) -> Floats:
        """Token scores, from a function that scores a copy of the sequence for each of the model's rows."""
        if len(self.log_shares) == len(self.sizes):
            return score(data)
        owners = np.repeat(np.arange(len(data)), self.sizes)
        copies, mixed = data.take(owners), np.full(len(data.tokens), -np.inf)
        scores = score(copies) + np.repeat(self.log_shares, copies.lengths)
        np.logaddexp.at(mixed, ranges(data.offsets[owners], copies.lengths), scores)
        return mixed


def categories(given: Sequence[Any]) -> list[Any]:
    """Inputs that are each one string or int, bare or alone in a list or a dict."""
    values = []
    for row, value in enumerate(given):
        if isinstance(value, Mapping) and len(value) == 1:
            value = spelling(plain_value(*value.values(), *value))
        elif isinstance(value, list | tuple) and len(value) == 1:
            value = value[0]
        if not is_symbol_type(type(value)):
            hint = " For several covariates at once, use LogLinear." if isinstance(value, Mapping) else ""
            raise SeqprobError(f"Input {row} is {value!r:.40}, but a category is one string or int.{hint}")
        values.append(plain_symbol(value))
    return values
