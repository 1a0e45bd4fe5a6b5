"""The quadratic approximation of the log-likelihood, one stratum at a time.

After each previous symbol the model is a multinomial regression, small enough for its Hessian to be written
out. The weights that all outcomes share join those regressions, and are solved for last.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse, special

from seqprob.data.covariates import FEW_CODES
from seqprob.data.encoded import Encoded
from seqprob.data.observations import Observations
from seqprob.inference.completions import scoring_observed
from seqprob.inference.unfinished import reshared_with_waits
from seqprob.models.loglinear.cells import Merger
from seqprob.models.loglinear.design import Layout
from seqprob.models.loglinear.facts import Facts
from seqprob.models.loglinear.fitting import RidgeFit
from seqprob.models.loglinear.names import term_of
from seqprob.models.loglinear.terms import Factor, Terms
from seqprob.models.loglinear.units import Tally, owners_of, scored
from seqprob.utils.arrays import Floats, Ints, offsets_of
from seqprob.utils.intervals import student

MANY_CLUSTERS = 50  # with fewer, the sandwich gets the usual correction, and Student's t
LEAST_INFORMATION = 2e-3  # a weight of something that never happens has less, and is no free parameter
LIGHT_PENALTY, REFIT_STEPS = 1.0, 40  # on a covariate's weights, while its effects are estimated
EM_ROUNDS, EM_STEPS = 12, 8  # for open cases

WORK = 2e10  # the budget, in tokens × weights²
MIN_WEIGHTS, MAX_WEIGHTS = 200, 1200  # the range of the limit on one regression's weights


@dataclass(frozen=True, eq=False)
class Clusters:
    """The independent units of the training data, for the sandwich estimator."""

    summing: Any  # sparse (clusters, cells): it adds up the cells' scores for each cluster
    count: int

    @classmethod
    def of(cls, labels: Ints, scales: Floats, cells: Ints, count: int) -> Clusters:
        """From each token's cluster, the factor on its score, and its row in the design."""
        return cls(sparse.csc_array((scales, (labels, cells))), count)

    @property
    def _student(self) -> tuple[float, float]:
        """The degrees of freedom, and the small-sample factor on the error. NaN for under three clusters."""
        if self.count >= MANY_CLUSTERS:
            return np.inf, 1.0
        if self.count > 2:  # as in a t-test of two groups
            return self.count - 2, (self.count / (self.count - 2)) ** 0.5
        return np.nan, np.nan

    @cached_property
    def multiplier(self) -> float:
        """How many standard errors make the margin."""
        freedom, correction = self._student
        return float(student(freedom)) * correction

    def p_value(self, standard_errors: float) -> float:
        freedom, correction = self._student
        return float(2 * special.stdtr(freedom, -abs(standard_errors) / correction))


class Estimates(NamedTuple):
    shift: Floats  # (contrasts,): the change in each when its penalty is lifted, by one Newton step
    error: Floats  # (contrasts,): the standard error of the shifted estimate


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The quadratic approximation of the log-likelihood at the fit, in some of the weights."""

    information: Floats  # (weights, weights): H
    gradient: Floats  # (weights,)
    scores: Mapping[Clusters, Floats]  # (clusters, weights): the gradient of each
    weights: Floats  # (weights,)
    ridge: Floats  # (weights,): the diagonal of Λ

    @cached_property
    def factor(self) -> Any:
        # The jitter keeps the diagonal above rounding error, even if the data's total weight is billions.
        diagonal = self.ridge + 1e-13 * self.information.diagonal().max(initial=0)
        return linalg.lu_factor(self.information + np.diag(diagonal), check_finite=False)

    def solve(self, right: Floats) -> Floats:
        return linalg.lu_solve(self.factor, right, check_finite=False)

    @property
    def rank(self) -> int:
        return int(np.sum(linalg.eigvalsh(self.information) > LEAST_INFORMATION))

    def estimates(self, contrasts: Floats, freed: Floats, by: Clusters, *, conservative: bool) -> Estimates:
        """Cluster-robust estimates of `contrasts`, each with the penalty lifted along its column of `freed`.

        Both are (weights, contrasts). Without the lifting, a term that the penalty has shrunk away would seem
        known to have no effect. The sandwich estimate is too small where an outcome is rare, so a
        `conservative` error is never below the model-based one.
        """

        def dots(first: Floats, second: Floats) -> Floats:
            return np.einsum("ij,ij->j", first, second)

        # With Λ' = Λ − f fᵀ / prior, Sherman and Morrison's formula gives solved = (H + Λ')⁻¹ c.
        prior, solved_freed = (1 / self.ridge) @ freed**2, self.solve(freed)
        reduction = prior - dots(freed, solved_freed)  # the prior variance less the posterior variance
        is_known = reduction > 1e-9 * prior
        update = solved_freed * dots(contrasts, solved_freed) / np.where(is_known, reduction, 1)
        solved = self.solve(contrasts) + update
        along = dots(freed, solved)
        shift = (self.gradient - self.ridge * self.weights) @ solved + along * (self.weights @ freed) / prior

        scores = self.scores[by][self.scores[by].any(axis=1)]
        variance = np.sum((scores @ solved) ** 2, axis=0) + self.ridge @ solved**2 - along**2 / prior
        variance = np.maximum(variance, dots(contrasts, solved) if conservative else 0)
        return Estimates(np.where(is_known, shift, 0), np.where(is_known, np.abs(variance) ** 0.5, np.inf))


class Regression(NamedTuple):
    quadratic: Quadratic
    rows: Ints  # (weights,): the context of each weight, as a row of coefficients
    outcomes: Ints  # (weights,)


class Regressions:
    """Call `of_stratum` for every stratum, and then `of_shared`. Each call adds to `rank`."""

    def __init__(
        self, terms: Terms, keys: Sequence[Ints], coefficients: Floats, penalties: Floats, data: Encoded
    ) -> None:
        data = scoring_observed(data)
        kept, (covariates, spells) = np.flatnonzero(scored(data)), terms.coding.spells(data)
        facts, owners = Facts.of(data, spells).take(kept), owners_of(terms.coding, data)
        known = {block.name: own for block, own in zip(terms.blocks, keys, strict=True)}
        cells = Merger(terms, facts, covariates, data.tokens[kept]).cells(
            [b.term for b in terms.blocks], keys=known
        )
        design, places, tokens = cells.design, cells.rows, data.tokens[kept[cells.firsts]]
        self.terms, self.design, self.covariates = terms, design, covariates
        self.rows = facts.sequences[cells.firsts[design.order]]

        # A shrunk covariate is not fully adjusted for. One that names units stays shrunk, as do bends.
        units = {own.column for own in owners.values()}
        few = [c for c in terms.coding.covariates if c.width <= FEW_CODES and c.name not in units]
        is_freed = [block.name in [f"covariate {c.name}" for c in few] for block in terms.blocks]
        lighter = np.where(is_freed, np.minimum(penalties, LIGHT_PENALTY), penalties)
        # Open cases were shared out by a fit that was shrunk too, which pulls each odds ratio towards 1.
        is_open, chances = "likelihoods" in data.by_sequence, np.full(len(data.tokens), np.nan)
        rounds = EM_ROUNDS if is_open else int(np.any(lighter < penalties) or len(kept) < len(data.tokens))
        for _ in range(rounds):
            weights = cells.sums(Tally.of(data).weights[kept])
            fit = RidgeFit(design, tokens, weights, 0, (coefficients, lighter))
            fit.minimise(EM_STEPS if is_open else REFIT_STEPS, 1e-2)
            coefficients = fit.coefficients
            if is_open:
                chances[kept] = np.exp(design.log_probs(coefficients)[places, data.tokens[kept]])
                data = reshared_with_waits(data, data.lasts(chances))
        self.data, self.coefficients, self.penalties = data, coefficients, lighter
        self.ridge = lighter[design.block_of]
        self.probabilities = np.exp(design.log_probs(coefficients))
        self.observed = np.eye(design.outcomes)[tokens[design.order]]

        weights, counts, _ = tally = Tally.of(data).take(kept)
        tallies = weights, counts, tally.informative(np.sum(self.probabilities**2, axis=1)[places])
        self.weights, self.counts, self.informative = (cells.sums(each)[design.order] for each in tallies)

        seen = Observations.of(data)
        scales = np.sqrt(seen.weights) if seen.counted else seen.weights  # a count of 3 is three clusters
        rows = np.arange(len(scales)).repeat(seen.data.lengths)[kept]
        self.clusters = Clusters.of(seen.clusters[rows], scales[rows], places, seen.count)
        self.clusters_of = {
            term_of(name): Clusters.of(own.labels.repeat(data.lengths)[kept], weights, places, own.size)
            for name, own in owners.items()
        }
        self.information = design.information(self.probabilities, self.informative)
        self.size = int(np.clip((WORK / len(kept)) ** 0.5, MIN_WEIGHTS, MAX_WEIGHTS))
        self.starts = offsets_of(np.array(list(map(len, design.keys))))  # of each block, in rows of weights
        self.rank = 0

        listed = [
            n for n, block in enumerate(self.terms.blocks) if block.factor is Factor.OWN and block.label
        ]
        self.shared = np.flatnonzero(np.isin(design.block_of[design.split :], listed))
        self.shared_incidence = design.own_incidence[:, self.shared]
        self.shared_information = np.zeros((len(self.shared),) * 2)
        self.shared_gradient = np.zeros(len(self.shared))
        self.shared_scores = np.zeros((self.clusters.summing.shape[0], len(self.shared)))

    def of_stratum(self, stratum: int, span: slice, layout: Layout) -> Regression:
        rows, outcomes = self._cells(stratum, np.flatnonzero(self.observed[span].any(axis=0)))
        quadratic = self._quadratic(span, layout, rows, outcomes)
        if not self.terms.penalised:
            self.rank += quadratic.rank
        return Regression(quadratic, rows, outcomes)

    def of_shared(self) -> Quadratic:
        cells = self.design.split + self.shared
        sums = self.shared_information, self.shared_gradient, {self.clusters: self.shared_scores}
        quadratic = Quadratic(*sums, self.coefficients[cells], self.ridge[cells])
        self.rank += quadratic.rank
        return quadratic

    def _cells(self, stratum: int, outcomes: Ints) -> tuple[Ints, Ints]:
        """The row and outcome of the weights to estimate: the best determined, if there are too many."""
        rows, priorities = [], []
        for number, (block, keys) in enumerate(zip(self.terms.blocks, self.design.keys, strict=True)):
            is_base = number == int(self.terms.is_crossed)  # the block that acts as this stratum's intercept
            if block.factor is not Factor.OWN and (block.crossed or is_base):
                rows.append(self.starts[number] + np.flatnonzero(keys % self.terms.size == stratum))
                priorities.append(np.full(len(rows[-1]), 2 if is_base else block.factor is Factor.COVARIATES))
        cells = np.add.outer(np.concatenate(rows) * self.design.outcomes, outcomes).ravel()
        known = self.information[cells] / (self.information[cells] + np.maximum(self.ridge[cells], 1))
        order = np.argsort(-known - np.repeat(np.concatenate(priorities), len(outcomes)), kind="stable")
        size = self.size if self.terms.penalised else MAX_WEIGHTS
        self.rank += max(len(cells) - size, 0)  # each of the rest is taken to be free
        return np.divmod(np.sort(cells[order[:size]]), self.design.outcomes)

    def _quadratic(self, span: slice, layout: Layout, rows: Ints, outcomes: Ints) -> Quadratic:
        """H = Σ weight · Fᵀ (diag p − p pᵀ) F, where F[k, j] is the slope of logit k in weight j."""
        design, count = self.design, len(rows)
        cells = rows * design.outcomes + outcomes
        contexts, columns = np.unique(rows, return_inverse=True)
        features = np.ascontiguousarray(layout.columns(contexts).T)
        weights, probabilities = self.informative[span], self.probabilities[span]
        size, roots, residuals = (
            count + len(self.shared),
            np.sqrt(weights),
            self.observed[span] - probabilities,
        )
        means, gradient = np.empty((size, len(weights))), np.empty(size)
        information, own, rest = np.zeros((size, size)), slice(count), slice(count, None)
        summings = {each: each.summing[:, span] for each in (self.clusters, *self.clusters_of.values())}
        sums = {each: np.empty((summing.shape[0], count)) for each, summing in summings.items()}
        # The shared weights' slopes are (tokens × outcomes, shared), and mostly zero.
        slopes = self.shared_incidence[design.cells[span].ravel()]
        tokens = np.repeat(np.arange(len(weights)), design.outcomes)
        averaging = sparse.csr_array((probabilities.ravel(), (tokens, np.arange(len(tokens)))))
        averages = (averaging @ slopes).toarray()
        scores = slopes[np.flatnonzero(self.observed[span])].toarray() - averages
        means[rest], gradient[rest] = averages.T * roots, self.weights[span] @ scores
        masses = sparse.diags_array((weights[:, None] * probabilities).ravel())
        information[rest, rest] = (slopes.T @ (masses @ slopes)).toarray()
        for outcome in np.unique(outcomes):
            here, root = np.flatnonzero(outcomes == outcome), np.sqrt(probabilities[:, outcome])
            part = features[columns[here]]
            gradient[here] = part @ (self.weights[span] * residuals[:, outcome])
            for each, summing in summings.items():
                sums[each][:, here] = (summing * residuals[:, outcome]) @ part.T
            part *= roots * root
            information[np.ix_(here, here)] = part @ part.T
            shared = self.shared_incidence[design.cells[span, outcome]] * (roots * root)[:, None]
            information[here, rest] = part @ shared.toarray()
            means[here] = part * root
        information[rest, own] = information[own, rest].T
        information -= means @ means.T

        quadratic = Quadratic(
            information[own, own], gradient[own], sums, self.coefficients[cells], self.ridge[cells]
        )
        # What is left for the shared weights once these have adjusted to them: the Schur complement.
        adjusted = quadratic.solve(information[own, rest])
        self.shared_information += information[rest, rest] - information[rest, own] @ adjusted
        self.shared_gradient += (
            gradient[rest] - (gradient[own] - quadratic.ridge * quadratic.weights) @ adjusted
        )
        self.shared_scores += summings[self.clusters] @ scores - sums[self.clusters] @ adjusted
        return quadratic
