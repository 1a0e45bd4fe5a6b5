"""Cross-validated log-linear models that grow by a term at a time, each from the one before."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from seqprob.explain.counting import individual
from seqprob.explain.folds import Folding
from seqprob.models.covariates import CovariateCoding
from seqprob.models.loglinear.design import DesignMatrix
from seqprob.models.loglinear.facts import Facts
from seqprob.models.loglinear.fitting import RidgeFit
from seqprob.models.loglinear.model import LogLinear
from seqprob.models.loglinear.names import INDIVIDUAL, term_of
from seqprob.models.loglinear.regressions import LIGHT_PENALTY, REFIT_STEPS
from seqprob.models.loglinear.terms import Terms
from seqprob.models.loglinear.units import NEGLIGIBLE
from seqprob.utils.arrays import Floats, Ints, safe_log
from seqprob.utils.runtime import in_threads

FROZEN = 1e12  # a penalty that keeps a block at zero
TRIAL_RANGE = 0.5, 1e4  # of a new term's penalties
STEPS = 6
TOLERANCE = 0.1  # nats, of all the tokens together

Blocks = dict[str, tuple[Floats, float]]  # the coefficients and the penalty of each, by name


class FoldFit(NamedTuple):
    blocks: Blocks
    log_probs: Floats  # (tokens, outcomes), in the design's order


@dataclass(frozen=True, eq=False)
class Stage:
    """One set of terms, fitted once for each fold."""

    names: tuple[str, ...]
    fits: Sequence[FoldFit]
    held_out: Floats  # (tokens, outcomes): the log-probabilities from the fit that did not see each token
    order: Ints  # of the tokens in its design
    offset: Floats | None = None  # what `individual` adds to the logits, in that order
    trials: dict[str, Stage] = field(default_factory=dict)  # those made on top of it, by term

    def probabilities(self) -> list[Floats]:
        """(tokens, outcomes) of each fit, in the data's order."""
        return [np.exp(fit.log_probs[np.argsort(self.order)]) for fit in self.fits]


class Stepwise:
    """`terms` are all that may be used, beside `individual`."""

    def __init__(self, terms: Terms, folding: Folding, seed: int) -> None:
        self.terms, self.folding, self.data, self.seed = terms, folding, folding.data, seed
        self.covariates, spells = terms.coding.spells(self.data)
        self.facts = Facts.of(self.data, spells)
        shares = (np.where(folding.folds == n, NEGLIGIBLE, 1) for n in range(len(folding.parts)))
        self.weights = [folding.tally.weights * own for own in shares]
        self.keys: dict[str, Ints] = {}  # of each block
        self._designs = {name: self._design(["previous", name]) for name in terms.names}
        self.chain = self.fitted(["previous"])

    def fitted(self, names: Sequence[str]) -> Stage:
        """The model of these terms, fitted from scratch."""
        if INDIVIDUAL in names:
            return self.trial(self.fitted([name for name in names if name != INDIVIDUAL]), INDIVIDUAL)
        design = self._design(names)

        def of_fold(weights: Floats) -> FoldFit:
            return _finished(RidgeFit(design, self.data.tokens, weights, self.seed), rounds=2 if names else 0)

        return self._stage(names, in_threads(of_fold, self.weights), design.order)

    def trial(self, base: Stage, name: str) -> Stage:
        """Add one term with the weights of `base` fixed. It is cheap, but understates the gain.

        `base` must have the term `previous`.
        """
        if name not in base.trials:
            base.trials[name] = self._trial(base, name)
        return base.trials[name]

    def _trial(self, base: Stage, name: str) -> Stage:
        if name == INDIVIDUAL:
            offset = individual(self.folding, base.held_out)[base.order]
            tilted = [FoldFit(old.blocks, log_softmax(old.log_probs + offset, axis=1)) for old in base.fits]
            return self._stage((*base.names, name), tilted, base.order, offset)
        if name not in self._designs:
            self._designs[name] = self._design(["previous", name])
        design = self._designs[name]
        is_new = [block.term == name for block in design.terms.blocks]

        def of_fold(number: int) -> FoldFit:
            weights, old = self.weights[number], base.fits[number]
            start = np.zeros(len(design.block_of)), np.full(len(is_new), FROZEN)
            fit = RidgeFit(design, self.data.tokens, weights, self.seed, start, old.log_probs)
            fit.guess_penalties(is_new, TRIAL_RANGE)
            fit.minimise(STEPS, TOLERANCE)
            new = _fold_fit(fit)
            own = {block.name: new.blocks[block.name] for block in design.terms.blocks if block.term == name}
            return new._replace(blocks={**old.blocks, **own})

        fits = in_threads(of_fold, range(len(self.weights)))
        return self._stage((*base.names, name), fits, design.order, base.offset)

    def refitted(self, trial: Stage) -> Stage:
        """Refit all the terms of a trial together."""
        if trial.names[-1] == INDIVIDUAL:
            return trial
        design = self._design(trial.names)

        def of_fold(number: int) -> FoldFit:
            weights, old = self.weights[number], trial.fits[number]
            coefficients, penalties = zip(*(old.blocks[b.name] for b in design.terms.blocks), strict=True)
            start = np.concatenate(coefficients), np.array(penalties)
            return _finished(RidgeFit(design, self.data.tokens, weights, self.seed, start, trial.offset), 1)

        fits = in_threads(of_fold, range(len(self.weights)))
        return self._stage(trial.names, fits, design.order, trial.offset)

    def terms_of(self, names: Sequence[str]) -> Terms:
        coding = self.terms.coding
        used = [each for each in coding.covariates if term_of(each.name) in names]
        own = [name for name in self.terms.names if name in names]
        return replace(self.terms, names=own, coding=CovariateCoding(used, coding.lone))

    def _design(self, names: Sequence[str]) -> DesignMatrix:
        spans = zip(self.terms.coding.covariates, self.terms.coding.spans, strict=True)
        columns = [self.covariates[:, span] for each, span in spans if term_of(each.name) in names]
        design = DesignMatrix(self.terms_of(names), self.facts, np.hstack([self.covariates[:, :0], *columns]))
        if "previous" in names:
            self.keys |= {
                block.name: keys for block, keys in zip(design.terms.blocks, design.keys, strict=True)
            }
        return design

    def _stage(
        self, names: Sequence[str], fits: Sequence[FoldFit], order: Ints, offset: Floats | None = None
    ) -> Stage:
        held_out, folds = np.empty(fits[0].log_probs.shape), self.folding.folds[order]
        for number, fit in enumerate(fits):
            held_out[order[folds == number]] = fit.log_probs[folds == number]
        return Stage(tuple(names), fits, held_out, order, offset)


@dataclass(frozen=True)
class Unshrunk(LogLinear):
    """The model of the terms found. One penalty for all of a covariate's transitions hides an effect on few.

    So those in `freed`, which a single transition found, get a light one.
    """

    freed: Sequence[str] = ()

    def _rounds(self, fit: RidgeFit) -> Iterator[float]:
        yield from super()._rounds(fit)
        if any(is_freed := [block.crossed and block.term in self.freed for block in fit.design.terms.blocks]):
            fit.penalties[is_freed] = np.minimum(fit.penalties[is_freed], LIGHT_PENALTY)
            fit.minimise(REFIT_STEPS, TOLERANCE)
            yield fit.effective_parameters(STEPS).total

    def __str__(self) -> str:
        return str(LogLinear(self.terms))


def _finished(fit: RidgeFit, rounds: int) -> FoldFit:
    for _ in range(rounds):
        fit.minimise(STEPS, TOLERANCE)
        fit.update_penalties(fit.effective_parameters(STEPS))
    fit.minimise(2 * STEPS, TOLERANCE)
    return _fold_fit(fit)


def _fold_fit(fit: RidgeFit) -> FoldFit:
    design = fit.design
    bounds = np.searchsorted(design.block_of, np.arange(1, len(design.keys)))
    parts = zip(np.split(fit.coefficients, bounds), fit.penalties.tolist(), strict=True)
    blocks = dict(zip((block.name for block in design.terms.blocks), parts, strict=True))
    return FoldFit(blocks, safe_log(np.maximum(fit.probabilities(), 1e-15)))
