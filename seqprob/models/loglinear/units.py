"""What the data counts as: the cases behind each token, and the units that a covariate belongs to."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from seqprob.data.covariates import FEW_CODES
from seqprob.data.design import design_of
from seqprob.data.encoded import Encoded
from seqprob.data.inputs import input_keys
from seqprob.inference.unfinished import cases_of
from seqprob.models.covariates import CovariateCoding
from seqprob.utils.arrays import Bools, Floats, Ints

NEGLIGIBLE = 1e-12  # the weight of a token that does not move a fit, but is still predicted


def scored(data: Encoded) -> Bools:
    """Which tokens are evidence. The others only make up the past of later ones."""
    return data.by_step.get("scored", np.ones(len(data.tokens), dtype=bool))


class Tally(NamedTuple):
    """Each has a value for every token."""

    weights: Floats  # in the likelihood
    counts: Floats  # how often it was observed. Of the copies of an open case, only the last one counts.
    doubts: Floats  # if it was added to an open case: the Gini index of that case's shares

    @classmethod
    def of(cls, data: Encoded) -> Tally:
        shares, cases = data.by_sequence.get("shares", np.ones(len(data))), cases_of(data)
        times, is_scored = data.weights / shares, scored(data)
        are_counts = design_of(data).counted or (shares.min() < 1 and np.allclose(times, times.round()))
        counts = (times.round() if are_counts else 1.0) * (np.diff(cases, append=-1) != 0)
        is_added = data.positions == np.repeat(np.where(shares < 1, data.lengths - 1, -1), data.lengths)
        doubts = np.bincount(cases, shares * (1 - shares))[cases]
        return cls(
            data.token_weights * np.where(is_scored, 1, NEGLIGIBLE),
            counts.repeat(data.lengths) * (is_scored & ~is_added),
            doubts.repeat(data.lengths) * is_added,
        )

    def take(self, tokens: Ints) -> Tally:
        return Tally(*(each[tokens] for each in self))

    def informative(self, squares: Floats) -> Floats:
        """The weights, less what open cases leave in doubt (Louis 1982). `squares` is each token's Σ p²."""
        return self.weights * np.maximum(1 - self.doubts / np.maximum(1 - squares, 1e-12), 0)


class Owners(NamedTuple):
    """The birds, schools or customers that a covariate belongs to."""

    column: str  # that names them
    labels: Ints  # of each row, from 0

    @property
    def size(self) -> int:
        return int(self.labels.max()) + 1


def owners_of(coding: CovariateCoding, data: Encoded) -> dict[str, Owners]:
    """For each covariate that is constant within a repeating column, the column with the fewest units.

    That is another covariate or a column that was not used. One that only renames the levels is no unit.
    """
    if not coding.covariates:
        return {}
    values = {name: input_keys(list(map(str, data.covariate(name)))) for name in data.covariate_names}
    for name, own in data.by_sequence.get("units", {}).items():
        values[name] = np.unique(own, return_inverse=True)[1]
    present = cases_of(data) if data.groups is None else input_keys(data.groups)
    columns = sorted(map(Owners, values, values.values()), key=lambda each: each.size)
    found: dict[str, Owners] = {}
    for covariate in (each for each in coding.covariates if each.lag is None):
        own = input_keys(list(map(str, coding.values(data, covariate.name))))
        levels, is_dose = own.max() + 1, covariate.mean is not None and own.max() >= FEW_CODES // 2
        for each in columns:
            is_finer = each.size > levels or (is_dose and each.column not in coding.names)
            repeats = 2 * each.size <= present.max() + 1 and each.column != covariate.name
            if levels > 1 and is_finer and repeats and is_constant(own, each.labels):
                found.setdefault(covariate.name, each)
    return found


def is_constant(values: Floats | Ints, within: Ints) -> bool:
    last = np.zeros(within.max() + 1)
    last[within] = values
    return bool(np.all(last[within] == values))
