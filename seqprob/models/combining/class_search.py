"""EM for mixtures in which a whole sequence, or group, comes from one class; and checks on its result.

A fold or a resample is only another weight for each unit, so the data is laid out once.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from seqprob.data.design import FEW_SEQUENCES, design_of
from seqprob.data.encoded import Encoded
from seqprob.data.inputs import input_keys
from seqprob.metrics.paired import Estimate, paired_difference
from seqprob.utils.arrays import Floats, Ints, log_sum_exp, weighted_total
from seqprob.utils.text import counted, plural

FOLDS, RESAMPLES, KEPT = 4, 10, 4
STABLE = 0.75  # the least adjusted Rand index at which two fits are taken to have found the same classes
PSEUDOCOUNT = 0.25


@dataclass(frozen=True, eq=False)
class Units:
    """What belongs to one class: a sequence, or a group of them."""

    data: Encoded
    of_row: Ints
    weights: Floats  # (units,)
    repeats: Floats  # (rows,): how often each counts within its unit
    counted: bool  # whether a weight of 3 is three units

    @classmethod
    def of(cls, data: Encoded, grouped: bool) -> Units:
        counted = design_of(data).counted
        if not grouped or data.groups is None:
            return cls(data, np.arange(len(data)), data.weights, np.ones(len(data)), counted)
        of_row = input_keys(data.groups)
        weights = np.bincount(of_row, np.ones(len(data)) if counted else data.weights) / np.bincount(of_row)
        return cls(data, of_row, weights, data.weights / np.where(weights, weights, 1)[of_row], False)

    def __len__(self) -> int:
        return int(self.weights.sum()) if self.counted else len(self.weights)

    def totals(self, per_row: Any) -> Floats:
        return np.bincount(self.of_row, per_row * self.repeats).astype(np.float64)

    @cached_property
    def lengths(self) -> Any:
        return self.totals(self.data.observed_lengths)

    def resampled(self, rng: np.random.Generator) -> Floats:
        """The weights of a bootstrap sample."""
        each = self.weights if self.counted else np.ones(len(self))
        return rng.multinomial(len(self), each / len(self)) * self.weights / each

    def folds(self, rng: np.random.Generator) -> Floats:
        """(folds, units): the weight that each fold holds out."""
        if self.counted:
            return rng.multinomial(self.weights.astype(int), np.full(FOLDS, 1 / FOLDS)).T.astype(float)
        return self.weights * (rng.permutation(len(self)) % FOLDS == np.arange(FOLDS)[:, None])


class Solution(NamedTuple):
    log_likelihood: float
    shares: Floats  # (classes,)
    fitted: Any  # what `Members.fit` made
    scores: Floats  # (units, classes): log p(x | class)

    @property
    def membership(self) -> Floats:
        return e_step(self.scores, np.log(self.shares))[1]

    @property
    def labels(self) -> Ints:
        return self.membership.argmax(axis=1)


def e_step(scores: Floats, log_shares: Floats) -> tuple[Floats, Floats]:
    """log p(x) and p(class | x). What every class rules out keeps the shares."""
    joint = scores + log_shares
    totals = log_sum_exp(joint, axis=1)
    joint = np.where(totals[:, None] == -np.inf, log_shares, joint)
    return totals, normalised(np.exp(joint - joint.max(axis=1, keepdims=True)))


def normalised(weights: Floats) -> Floats:
    return weights / weights.sum(axis=-1, keepdims=True)


class Members(ABC):
    """The models of the classes. A subclass says how they begin, and how they are fitted to weights."""

    units: Units
    iterations: int
    tolerance: float  # nats per token

    @abstractmethod
    def start(self, weights: Floats, classes: int, rng: np.random.Generator) -> Floats:
        """(units, classes): a first guess at the membership."""

    @abstractmethod
    def fit(self, weights: Floats) -> tuple[Any, Floats]:
        """The M step, from (units, classes) weights: the members, and their score of each unit."""

    def em(self, weights: Floats, membership: Floats) -> Solution:
        """It stops at the first step that gains too little. A member's own fit may even lose."""
        least, best = self.tolerance * (weights @ self.units.lengths), None
        for _ in range(self.iterations):
            shared = membership * weights[:, None]
            shares, (fitted, scores) = normalised(shared.sum(axis=0) + 1), self.fit(shared)
            totals, membership = e_step(scores, np.log(shares))
            before, best = best, Solution(weighted_total(totals, weights), shares, fitted, scores)
            if len(shares) == 1 or (before and not best.log_likelihood - before.log_likelihood > least):
                return max(best, before or best, key=lambda each: each.log_likelihood)
        assert best is not None
        return best

    def search(
        self, weights: Floats, classes: int, restarts: int, rng: np.random.Generator
    ) -> list[Solution]:
        """The best few runs of EM, with the best first."""
        best: list[Solution] = []
        for _ in range(restarts if classes > 1 else 1):
            best.append(self.em(weights, self.start(weights, classes, rng)))
            best = sorted(best, key=lambda each: -each.log_likelihood)[:KEPT]
        return best

    def stability(self, labels: Ints, classes: int, restarts: int, rng: np.random.Generator) -> float | None:
        """The mean adjusted Rand index between these labels and those of new fits to bootstrap samples."""
        if classes == 1:
            return None
        units = self.units
        refits = (self.search(units.resampled(rng), classes, restarts, rng)[0] for _ in range(RESAMPLES))
        agreements = [
            adjusted_rand_index(labels, each.labels, units.weights, units.counted) for each in refits
        ]
        return min(1.0, float(np.mean(agreements)))

    def held_out(self, classes: int, restarts: int, seed: int) -> HeldOut | None:
        """Cross-validation, in folds that depend on the seed alone. None if there are too few units."""
        units, rng = self.units, np.random.default_rng(seed)
        if len(units) < FEW_SEQUENCES:
            return None
        folds = units.folds(rng)
        fits = [self.search(units.weights - fold, classes, restarts, rng)[0] for fold in folds]
        pairs = combinations([each.labels for each in fits], 2)
        return HeldOut(
            np.concatenate([e_step(each.scores, np.log(each.shares))[0] for each in fits]),
            folds.ravel(),
            np.tile(units.lengths, FOLDS),
            units.counted,
            float(np.mean([adjusted_rand_index(*pair, units.weights, units.counted) for pair in pairs])),
        )


class HeldOut(NamedTuple):
    """Each array has an entry for each fold and unit."""

    scores: Floats
    weights: Floats
    lengths: Ints
    counted: bool
    agreement: float  # the mean adjusted Rand index between the folds' classes

    @property
    def nats(self) -> float:
        return -weighted_total(self.scores, self.weights) / float(self.weights @ self.lengths)

    def gain(self, over: HeldOut) -> Estimate:
        return paired_difference(
            self.scores, over.scores, self.weights, None, self.lengths, counted=self.counted
        )


class Tables(Members):
    """Members that are tables of probabilities, for which both steps of EM are one sparse product.

    `cells` has each token's place in a table of this `shape`, whose rows sum to one. A gap's is ignored.
    """

    tolerance = 1e-6

    def __init__(self, units: Units, cells: Ints, shape: tuple[int, ...], iterations: int = 150) -> None:
        from scipy.sparse import coo_array

        self.units, self.shape, self.iterations = units, shape, iterations
        seen = ~units.data.gaps
        rows = np.repeat(np.arange(len(units.data)), units.data.lengths)[seen]
        entries = units.repeats[rows], (units.of_row[rows], cells[seen])
        self.uses = coo_array(entries, shape=(len(units.weights), math.prod(shape))).tocsr()
        self._users = self.uses.T

    def prior(self, counts: Floats) -> Floats | float:
        """The pseudocounts for these counts."""
        return PSEUDOCOUNT

    def counts(self, weights: Floats) -> Floats:
        """(classes, *shape), from (units, classes) weights."""
        return np.ascontiguousarray((self._users @ weights).T).reshape(-1, *self.shape)

    def scores(self, tables: Floats) -> Floats:
        return self.uses @ np.log(tables.reshape(len(tables), -1)).T

    def fit(self, weights: Floats) -> tuple[Floats, Floats]:
        counts = self.counts(weights)
        tables = normalised(counts + self.prior(counts))
        return tables, self.scores(tables)

    def start(self, weights: Floats, classes: int, rng: np.random.Generator) -> Floats:
        """As in k-means++, each class has a seed unlike the earlier seeds."""
        common, baseline = self.fit(weights[:, None])
        gains, chances = np.empty((len(weights), classes)), weights
        for number in range(classes):
            own = self.uses[[rng.choice(len(chances), p=normalised(chances))]].toarray().reshape(common.shape)
            gains[:, [number]] = self.scores(normalised(own + self.shape[-1] * common)) - baseline
            explained = gains[:, : number + 1].max(axis=1)
            chances = weights * ((explained[weights > 0].max() - explained) ** 4 + 1e-9)
        return e_step(gains, np.zeros(classes))[1]


def pair_columns(data: Encoded) -> Ints:
    """Each token's cell in a flat table of previous × next outcome, whose extra last row is for the start."""
    size = len(data.vocabulary)
    return np.where(data.positions == 0, size, np.roll(data.tokens, 1)).astype(np.int64) * size + data.tokens


def doubts(labels: Ints, count: int, stability: float | None, gain: Estimate | None, noun: str) -> str:
    """What speaks against `count` classes, if anything. `gain` is their held-out gain over one."""
    found, advice, many = [], f"Try fewer {plural(noun)} before you interpret them.", counted(count, noun)
    if stability is not None and stability < STABLE:
        found.append(
            f"The {many} are unstable: fits to resampled data group the sequences differently (mean adjusted "
            f"Rand index {math.floor(100 * stability) / 100:.2f}, where 1 is the same grouping)."
        )
    if (used := len(np.unique(labels))) < count:
        found.append(f"The training sequences fall into only {used} of the {many}.")
    if gain is None or np.isnan(gain.margin):
        found.append(f"There is too little data to test the {plural(noun)} on held-out sequences.")
        advice = "Do not rely on them."
    elif not gain.is_clear_gain:
        found.append(
            f"There may be fewer than {many}, or none: they predict held-out sequences "
            f"{'not clearly better' if gain.tied else 'worse'} than one {noun} does "
            f"({'ahead' if gain.mean > 0 else 'behind'} by {gain} nats per token)."
        )
    return " ".join([*found, advice]) if found else ""


def adjusted_rand_index(first: Ints, second: Ints, weights: Floats, counted: bool = True) -> float:
    """Hubert and Arabie's (1985) agreement of two clusterings: 1 if they are the same, about 0 by chance.

    If `counted`, a row of weight 3 is three items. Otherwise a pair of rows has the product of their weights.
    """
    table = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(table, (first, second), weights)
    own = np.sum(weights if counted else weights**2)  # no item makes a pair with itself
    both, rows, columns, pairs = (np.sum(table.sum(axis=axes) ** 2) - own for axes in ((), 1, 0, (0, 1)))
    attainable = pairs * (rows + columns) / 2 - rows * columns
    return float((pairs * both - rows * columns) / attainable) if attainable > 1e-12 * pairs**2 else 1.0
