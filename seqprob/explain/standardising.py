"""Each level's mean of a figure of whole sequences, as if all levels had the same other covariates.

This is regression standardisation. Gaps and the rest of unfinished sequences enter by multiple imputation.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from seqprob.data.covariates import spelling
from seqprob.data.encoded import Encoded
from seqprob.inference import gaps
from seqprob.inference.absorbing import held
from seqprob.inference.draws import Units
from seqprob.inference.unfinished import next_chances
from seqprob.models.covariates import GIVEN, CovariateCoding, categories, level_order, offered
from seqprob.utils.arrays import Bools, Floats, Ints, offsets_of
from seqprob.utils.errors import SeqprobError
from seqprob.utils.text import counted, listed

MOST_LEVELS = 20
UNITS_PER_SLOPE = 20  # with this many in every level, each level gets slopes of its own
RIDGE = 0.01  # on the slopes of a logit, so that a covariate that separates the outcome keeps them finite
MOST_ADDED = 1000  # steps that are imputed after the last one observed


class Means(NamedTuple):
    values: Floats  # (figures, levels)
    covariances: Floats  # (figures, levels, levels)
    freedom: Floats  # (figures, levels)

    @classmethod
    def pooled(cls, imputed: Sequence[Means]) -> Means:
        """Rubin's rules."""
        if (count := len(imputed)) == 1:
            return imputed[0]
        values, within, freedom = (np.mean(each, axis=0) for each in zip(*imputed, strict=True))
        changes = np.array([each.values for each in imputed]) - values
        between = np.einsum("mfa,mfb->fab", changes, changes) * (1 + 1 / count) / (count - 1)
        missing = _diagonal(between) / np.maximum(_diagonal(within + between), 1e-300)
        return cls(values, within + between, 1 / (1 / freedom + missing**2 / (count - 1)))

    @property
    def errors(self) -> Floats:
        return np.sqrt(_diagonal(self.covariances))

    def of_shares(self, sequences: Floats) -> Means:
        """A share has at least the variance of one event, even if it is 0 or 1."""
        lacking = np.maximum(1 / (sequences + 2) ** 2 - self.errors**2, 0)
        return self._replace(covariances=self.covariances + lacking[:, :, None] * np.eye(len(sequences)))

    def against(self, level: int) -> tuple[Floats, Floats, Floats]:
        """Each level's difference from this one, its standard error, and Welch's degrees of freedom."""
        own = _diagonal(self.covariances) + 1e-100
        variances = np.maximum(own + own[:, [level]] - 2 * self.covariances[:, level], 0)
        parts = own**2 / self.freedom
        freedom = (own + own[:, [level]]) ** 2 / (parts + parts[:, [level]])
        return self.values - self.values[:, [level]], np.sqrt(variances), freedom

    def p_values(self, level: int) -> Floats:
        from scipy.special import stdtr

        gaps, errors, freedom = self.against(level)
        return np.asarray(2 * stdtr(freedom, -np.abs(gaps) / (errors + 1e-5)))  # rounding is no difference


@dataclass(frozen=True, eq=False)
class Groups:
    """The sequences that are compared."""

    data: Encoded
    levels: Ints  # (sequences,): numbered from 0
    adjusters: Floats  # (sequences, columns): the other covariates, uncorrelated and of variance one
    name: str
    labels: Sequence[str]  # of the levels
    adjusted_for: Sequence[str]

    @classmethod
    def of(cls, data: Encoded, by: str) -> Groups:
        if by not in (names := offered(data)):
            raise SeqprobError(
                f"There is no fixed covariate {by!r:.60} to compare by. The data's are "
                f"{listed(names) or 'none':.300}; name them with covariates= (--covariates)."
            )
        levels, labels = _levels(by, categories(data.inputs or []) if by == GIVEN else data.covariate(by))
        others = [name for name in names if name != by]
        coding = CovariateCoding.learn(data, others)
        matrix = coding.matrix(data)
        numbers = [
            span.start
            for each, span in zip(coding.covariates, coding.spans, strict=True)
            if each.mean is not None
        ]
        # Each number may act in a broken line, which bends at its tertiles.
        bends = [
            np.maximum(own, knot) for own in matrix.T[numbers] for knot in np.quantile(own, [1 / 3, 2 / 3])
        ]
        matrix = np.column_stack([matrix, *bends])
        axes, spreads, _ = np.linalg.svd(matrix - matrix.mean(axis=0), full_matrices=False)
        groups = cls(data, levels, axes[:, spreads > 1e-7] * len(data) ** 0.5, by, labels, others)
        centred = groups.members - groups.members.mean(axis=0)
        left = centred - groups.adjusters @ (groups.adjusters.T @ centred) / len(data)
        if np.linalg.matrix_rank(left, 1e-6) < len(labels) - 1:
            raise SeqprobError(
                f"{by} follows from the other covariates ({listed(others):.200}), so their effects cannot be "
                "told apart. Leave out those that decide it. One that names a sequence's owner is its group: "
                "group= (--group)."
            )
        return groups

    @cached_property
    def members(self) -> Floats:
        return np.eye(self.levels.max() + 1)[self.levels]

    @cached_property
    def units(self) -> Units:
        """With a label and a weight for each sequence, and not for each token."""
        units, firsts = Units.of(self.data), self.data.offsets[:-1]
        return units._replace(labels=units.labels[firsts], weights=units.weights[firsts])

    def by_unit(self, values: Floats) -> Floats:
        """(sequences, columns) to the weighted sums of one copy of each unit."""
        sums = np.zeros((len(self.units.copies), values.shape[1]))
        np.add.at(sums, self.units.labels, self.units.weights[:, None] * values)
        return sums

    @cached_property
    def sizes(self) -> Floats:
        """Each level's effective number of units."""
        totals = self.by_unit(self.members)
        return (self.units.copies @ totals) ** 2 / (self.units.copies @ totals**2)

    @cached_property
    def sequences(self) -> Floats:
        """Each level's effective number of sequences."""
        weights = self.data.weights
        return (weights @ self.members) ** 2 / ((weights * self.units.weights) @ self.members)

    def _design(self, members: Floats) -> Floats:
        slopes = self.adjusters
        if self.sizes.min() >= UNITS_PER_SLOPE * slopes.shape[1]:
            own = (members[:, :, None] * slopes[:, None]).reshape(len(slopes), -1)
            slopes = np.hstack([slopes, 0.1 * own])  # the ridge then gives a level the common slope at need
        return np.hstack([members, slopes])

    def means(self, figures: Floats, *, logit: bool = False) -> Means:
        """By least squares on (sequences, figures), or by a logit on one figure that is 0 or 1.

        The errors come from each unit's influence, with Bell and McCaffrey's correction for its leverage.
        """
        design, weights, count = self._design(self.members), self.data.weights, self.members.shape[1]
        copies, scale = self.units.copies, weights.sum() / self.sizes.sum()
        ridge = scale * np.diag(np.where(np.arange(design.shape[1]) < count, 1e-7, RIDGE if logit else 1e-4))

        def predicted(columns: Floats) -> tuple[Floats, Floats]:
            """The means, and their slopes."""
            linear = columns @ coefficients
            chances = 0.5 + 0.5 * np.tanh(linear / 2)
            return (chances, (chances * (1 - chances))[:, 0]) if logit else (linear, np.ones(len(linear)))

        coefficients = np.zeros((design.shape[1], figures.shape[1]))
        for _ in range(25 if logit else 1):  # Newton's method
            fitted, slopes = predicted(design)
            inverse = np.linalg.inv(design.T @ (design * (weights * slopes)[:, None]) + ridge)
            step = inverse @ (design.T @ (weights[:, None] * (figures - fitted)) - ridge @ coefficients)
            coefficients += step / max(1, np.abs(design @ step).max() / 4 if logit else 1)
        fitted, slopes = predicted(design)
        leverages = self.by_unit((slopes * np.sum(design @ inverse * design, axis=1))[:, None])
        residuals = (figures - fitted) / np.sqrt(np.maximum(1 - leverages, 0.1))[self.units.labels]

        values, influences, sizes, shares = [], [], [], weights / weights.sum()
        for level in np.eye(count):
            columns = self._design(np.tile(level, (len(design), 1)))
            fitted, slopes = predicted(columns)
            values.append(shares @ fitted)
            pulls = design @ (inverse @ ((shares * slopes) @ columns))
            squares = self.by_unit(pulls[:, None])[:, 0] ** 2
            sizes.append((copies @ squares) ** 2 / (copies @ squares**2 + 1e-300))  # Satterthwaite's
            influences.append(
                self.by_unit(pulls[:, None] * residuals + (fitted - values[-1]) / weights.sum())
            )
        covariances = np.einsum("auf,buf,u->fab", influences, influences, copies)
        freedom = np.where(self.sizes > 1.01, np.maximum(np.array(sizes) - 1, 1), np.nan)
        return Means(
            np.maximum(np.transpose(values), 0), covariances, np.tile(freedom, (len(covariances), 1))
        )


def _levels(name: str, values: Sequence[Any]) -> tuple[Ints, list[str]]:
    """Each sequence's level, and the levels' labels. An empty cell is a level of its own, and the last."""
    import pandas as pd

    cells = pd.Series(values, dtype=object)
    if all(isinstance(value, float) for value in cells.dropna()):
        numbers = cells.astype(float)
        cuts = np.unique(numbers.dropna())
        if len(cuts) > 4:
            cuts = np.quantile(numbers.dropna(), [0.25, 0.5, 0.75], method="lower")
        spans = numbers.groupby(numbers.where(numbers.isna(), np.searchsorted(cuts, numbers)))
        codes = spans.ngroup().fillna(-1).to_numpy(int)
        labels = [" to ".join(f"{end:.6g}" for end in np.unique([own.min(), own.max()])) for _, own in spans]
    else:
        texts = list(map(spelling, values))
        labels = sorted(set(texts) - {""}, key=level_order)
        codes = pd.Index(labels).get_indexer(pd.Index(texts))
    labels = list(map(str, labels)) + ["empty"] * bool(np.any(codes < 0))
    if not 2 <= len(labels) <= MOST_LEVELS:
        raise SeqprobError(
            f"{name} has {counted(len(labels), 'level')}, and a contrast takes 2 to {MOST_LEVELS}."
        )
    return codes % len(labels), labels


def are_unfinished(data: Encoded, horizon: int | None) -> Bools:
    return ~data.has_ended & (data.lengths < (horizon or np.inf))


def imputations(
    fitted: Any, members: Sequence[Any], data: Encoded, horizon: int | None, seed: int
) -> list[Encoded]:
    """The data with its gaps and its unfinished rows completed, by each of these draws of the fit."""
    rng, fillers = np.random.default_rng(seed), gaps.seen_symbols(data)
    rows = np.flatnonzero(are_unfinished(data, horizon))
    # What is known of a row's end, and how long it has been silent, bear on its next outcome alone.
    likelihoods = np.ones((len(rows), len(data.vocabulary)))
    if len(rows) and "finished" in data.by_sequence:
        source, prefixes = held(fitted), data.take(rows)
        likelihoods = next_chances(source, prefixes) / (gaps.next_probs(source, prefixes)[0] + 1e-100)
    wholes = []
    for source in map(held, members):
        filled = gaps.completed(source, data, rng.choice(fillers, len(data.tokens)), fillers, rng)
        wholes.append(_continued(source, filled, rows, likelihoods, horizon, rng) if len(rows) else filled)
    return wholes


def _continued(
    source: Any, data: Encoded, rows: Ints, likelihoods: Floats, horizon: int | None, rng: np.random.Generator
) -> Encoded:
    prefixes, end = data.take(rows), data.vocabulary.end_id
    going, state = np.arange(len(rows)), source.start(len(rows), prefixes.given)
    owners: list[Ints] = [np.repeat(np.arange(len(data)), data.lengths)]
    tokens = [data.tokens]
    for step in range(min(horizon or 2**62, prefixes.lengths.max() + MOST_ADDED)):
        chances, lengths = np.exp(source.next_log_probs(state)), prefixes.lengths[going]
        chances[lengths == step] *= likelihoods[going[lengths == step]]
        outcomes = np.argmax(chances / rng.standard_exponential(chances.shape), axis=1)
        is_new = step >= lengths
        outcomes[~is_new] = prefixes.tokens[prefixes.offsets[going[~is_new]] + step]
        owners.append(rows[going[is_new]])
        tokens.append(outcomes[is_new])
        if not len(kept := np.flatnonzero(outcomes != end)):
            break
        going, state = going[kept], source.advance(state, kept, outcomes[kept])
    whose = np.concatenate(owners)
    in_order = np.concatenate(tokens)[np.argsort(whose, kind="stable")]
    return data.with_steps(offsets_of(np.bincount(whose)), tokens=in_order)


def _diagonal(matrices: Floats) -> Floats:
    return np.diagonal(matrices, axis1=1, axis2=2)
