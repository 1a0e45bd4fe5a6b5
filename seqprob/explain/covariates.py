"""Covariates: the test of single transitions across their units, and levels that give the future away."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from seqprob.data.covariates import FEW_CODES, spelling
from seqprob.data.encoded import Encoded
from seqprob.explain.folds import Folding
from seqprob.explain.steps import ALPHA
from seqprob.inference.unfinished import cases_of
from seqprob.models.covariates import Covariate, CovariateCoding
from seqprob.models.loglinear.names import term_of
from seqprob.models.loglinear.units import Tally, is_constant, owners_of
from seqprob.utils.arrays import Floats, Ints

FEW_UNITS, PERMUTATIONS = 50, 2000  # with fewer units, a covariate is permuted among them
LEAST_INFORMATION = 3  # n p (1 - p), of a transition that is tested
SURPRISE = 10  # sequences that were to be expected, where there are none


class Residuals(NamedTuple):
    """Each is (rows or units, transitions)."""

    scores: Floats  # the observed count less the expected one
    information: Floats  # the sum of weight · p (1 - p)
    variances: Floats  # of the scores, under the model


class TransitionTests:
    """Score tests of whether a covariate changes one transition, or one outcome after any symbol."""

    def __init__(self, folding: Folding, coding: CovariateCoding, seed: int) -> None:
        self.folding, self.seed = folding, seed
        matrix, data = coding.matrix(folding.data), folding.data
        self.columns = {}
        # These tests compare whole sequences, so a covariate that changes is judged by its gain alone.
        self.changing = {term_of(each.name) for each in coding.covariates if each.lag is not None}
        for covariate, span in zip(coding.covariates, coding.spans, strict=True):
            is_binary = covariate.mean is None and covariate.width == 2
            self.columns[term_of(covariate.name)] = matrix[:, span][:, is_binary:]
        self.owners = {term_of(name): own for name, own in owners_of(coding, data).items()}
        # A category that names another's units would take that one's effect for its own.
        categories = {each.name for each in coding.covariates if each.mean is None}
        self.naming = {term_of(own.column) for own in self.owners.values() if own.column in categories}

    def units(self, name: str) -> Ints:
        """The unit of each row."""
        return self.owners[name].labels if name in self.owners else self.folding.observations.clusters

    def size(self, name: str) -> int:
        return self.owners[name].size if name in self.owners else self.folding.observations.count

    def is_permuted(self, name: str) -> bool:
        is_own = all(is_constant(column, self.units(name)) for column in self.columns[name].T)
        return (
            self.size(name) < FEW_UNITS and is_own and not (self._are_counts(name) or name in self.changing)
        )

    def _are_counts(self, name: str) -> bool:
        return self.folding.observations.counted and name not in self.owners

    def residuals(self, probabilities: Floats, found: Sequence[str]) -> Residuals:
        """Of each row. What the penalty has left of the covariates in `found` is taken out."""
        folding, data, outcomes = self.folding, self.folding.data, probabilities.shape[1]
        rows, size = np.arange(len(data)).repeat(data.lengths), folding.size
        weights = folding.tally.weights[:, None]
        spreads = probabilities * (1 - probabilities) * weights
        errors = (np.eye(outcomes)[data.tokens] - probabilities) * weights
        scores, information = [], []
        for here in map(np.flatnonzero, [*(folding.previous == np.arange(size)[:, None]), rows >= 0]):
            tested = np.flatnonzero(spreads[here].sum(axis=0) >= LEAST_INFORMATION)
            tested = tested[:1] if len(np.unique(data.tokens[here])) == 2 else tested  # one mirrors the other
            summing = sparse.csr_array((np.ones(len(here)), (rows[here], here)), (len(data), len(rows)))
            scores.append(summing @ errors[:, tested])
            information.append(summing @ spreads[:, tested])
        score, known = np.hstack(scores), np.hstack(information)
        others = np.hstack([np.ones((len(data), 1)), *(self.columns[name] for name in found)])
        for own, weight in zip(score.T, known.T, strict=True):
            own -= weight * (others @ np.linalg.lstsq(others.T * weight @ others, own @ others)[0])
        # A survey weight multiplies a score's error. A count of sequences multiplies its variance.
        scales = np.bincount(cases_of(data), data.weights)[cases_of(data), None]
        return Residuals(score, known, known if folding.observations.counted else known * scales)

    def p_value(self, name: str, residuals: Residuals) -> float:
        """Of the largest of the transitions' scores, corrected for their number."""
        if not residuals.scores.size or name in self.changing:
            return 1.0
        data, columns = self.folding.data, self.columns[name]
        units = np.unique(self.units(name), return_inverse=True)[1]
        copies = data.weights[:, None] if self._are_counts(name) else 1.0
        sizes = _summing(units) @ sparse.diags_array(data.weights * data.lengths)
        means = sizes @ columns / sizes.sum(axis=1)[:, None]
        across = self._across(units, means, residuals, copies)
        if np.allclose(means[units], columns):
            return across
        # It varies within the groups, so that part of it is tested across their sequences.
        cases = cases_of(data)
        deviations = (columns - means[units])[np.unique(cases, return_index=True)[1]]
        return min(2 * across, 2 * self._across(cases, deviations, residuals, copies), 1.0)

    def _across(self, units: Ints, columns: Floats, residuals: Residuals, copies: Floats | float) -> float:
        """`units` has that of each row, and `columns` a row for each unit, which stands for `copies`."""
        scores, information, variances = (_summing(units) @ each for each in residuals)
        is_permuted = len(columns) < FEW_UNITS and np.all(copies == 1)
        # Units that differ add a variance that grows with the square of their size, and count for less.
        squares = information**2 / copies
        spread = np.maximum(np.sum(scores**2 / copies - variances, axis=0) / squares.sum(axis=0), 0)
        if is_permuted:  # few units tell only one concentration, and any choice is valid here
            spread = np.median(spread * information.sum(axis=0)) / information.sum(axis=0)
        precision = variances / np.maximum(variances + spread * squares, 1e-300)
        weighted = Residuals(scores * precision, information * precision, variances * precision)
        if is_permuted:
            rng, order = np.random.default_rng(self.seed), np.arange(len(columns))
            orders = np.vstack([order, rng.permuted(np.tile(order, (PERMUTATIONS - 1, 1)), axis=1)])
            largest = np.max(
                [np.abs(_standard(own[orders], weighted)).max(axis=1) for own in columns.T], axis=0
            )
            return float(np.mean(largest >= largest[0] * (1 - 1e-9)))
        standard = _unskewed(_standard(columns.T, weighted), columns.T, weighted, copies)
        tail = special.stdtr(len(columns) * np.mean(copies) - 1, -standard.max())
        return min(2 * standard.size * float(tail), 1.0)


def _summing(units: Ints) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(units)), (units, np.arange(len(units)))))


def _moment(columns: Floats, residuals: Residuals, power: int) -> Floats:
    """(columns, transitions): Σ variance · (x - x̄)^power, where the mean is weighted by the information."""
    means = columns @ residuals.information / residuals.information.sum(axis=0)
    terms = (
        special.comb(power, n) * (columns**n @ residuals.variances) * (-means) ** (power - n)
        for n in range(power + 1)
    )
    return np.sum(list(terms), axis=0)


def _standard(columns: Floats, residuals: Residuals) -> Floats:
    """(columns, transitions): the score of each column, (columns, units), in standard errors."""
    scores, information, _ = residuals
    centred = scores - information * scores.sum(axis=0) / information.sum(axis=0)
    return columns @ centred / np.sqrt(np.maximum(_moment(columns, residuals, 2), 1e-6))


def _unskewed(standard: Floats, columns: Floats, residuals: Residuals, copies: Floats | float) -> Floats:
    """The sizes of the scores, as roots of the deviance of a Poisson count that is as skewed as they are.

    A rare outcome in a rare level has a far longer tail than the normal distribution.
    """
    own = np.sum(residuals.scores**3 / copies**2, axis=0) / residuals.variances.sum(axis=0)
    skewness = own * _moment(columns, residuals, 3) / np.maximum(_moment(columns, residuals, 2), 1e-6) ** 1.5
    excess = np.maximum(standard * skewness, 1e-4)
    return np.abs(standard) * np.sqrt(2 * ((1 + excess) * np.log1p(excess) - excess)) / excess


class Giveaway(NamedTuple):
    """A level whose sequences all hold a symbol, or none of them."""

    level: str
    outcome: int
    sequences: int
    is_always: bool
    is_suspect: bool = True  # not if the levels also differ among the sequences that lack the symbol


def giveaways(covariate: Covariate, coding: CovariateCoding, data: Encoded) -> Iterator[Giveaway]:
    """A level that only raised the rate of a symbol would leave some of its sequences without it."""
    import pandas as pd

    levels = np.array(list(map(spelling, coding.values(data, covariate.name))))
    if covariate.mean is not None and len(set(levels)) > FEW_CODES:
        levels = np.where(levels == "", "", "not empty")
    codes, names = pd.factorize(levels)
    rows, size = np.arange(len(data)).repeat(data.lengths), len(data.vocabulary)
    times, symbols = np.zeros(len(data)), len(data.vocabulary.symbols)
    np.maximum.at(times, rows, Tally.of(data).counts)  # how many sequences a row stands for
    is_first = data.positions == 0
    is_entry = ~is_first & (data.tokens != np.roll(data.tokens, 1))
    steps, firsts, lasts, entries = (
        np.bincount(rows * size + data.tokens, own, len(data) * size).reshape(-1, size)[:, :symbols]
        for own in (None, is_first, np.roll(is_first, -1), is_entry)
    )
    moves = np.maximum(data.lengths[:, None] - 1, 0)
    at_risk = moves - steps + lasts

    def spared(among: Floats) -> Floats:
        """How many of these sequences would lack each symbol, if it came at a steady rate after the start."""
        return among @ ((1 - firsts) * (1 - among @ entries / np.maximum(among @ at_risk, 1)) ** moves)

    is_by_chance = times @ (steps == 0) > 0.8 * spared(times)
    for code, name in enumerate(names):
        inside, outside = times * (codes == code), times * (codes != code)
        if inside.sum() < SURPRISE or not outside.any():
            continue
        holding, elsewhere = inside @ (steps > 0), inside.sum() * (outside @ (steps > 0)) / outside.sum()
        without = np.minimum(spared(inside), inside.sum() - elsewhere)
        # In a routine that nearly all go through, a level in which none misses a step is no surprise.
        is_open = (2 * elsewhere <= inside.sum()) | is_by_chance
        for outcome in np.flatnonzero((holding == inside.sum()) & (without >= SURPRISE) & is_open):
            yield Giveaway(name or "empty", int(outcome), int(inside.sum()), True)
        if len(absent := np.flatnonzero((holding == 0) & (elsewhere >= 2 * SURPRISE))):
            differ = _differ(steps, codes, times * ~steps[:, absent].any(axis=1))
            yield Giveaway(name or "empty", int(absent[0]), int(inside.sum()), False, not differ)


def _differ(counts: Floats | Ints, levels: Ints, times: Floats) -> bool:
    """Whether the levels differ in the count of any symbol, by F-tests. A row counts `times` times."""
    summing = _summing(levels) @ sparse.diags_array(times)
    sizes, sums = summing.sum(axis=1), summing @ counts
    fitted, groups = (1 / np.maximum(sizes, 1)) @ sums**2, np.count_nonzero(sizes)
    if groups < 2:  # the levels have no sequences of one kind to compare, so they do differ
        return True
    between, within = fitted - sums.sum(axis=0) ** 2 / sizes.sum(), times @ counts**2 - fitted
    freedom = groups - 1, sizes.sum() - groups
    ratios = between * freedom[1] / (max(freedom[0], 1) * (within + 1e-6))
    return bool(special.fdtrc(*freedom, ratios.max()) * len(ratios) < ALPHA)
