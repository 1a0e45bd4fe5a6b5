"""Cross-validated log-linear models that grow by a term at a time, each from the one before."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.models.covariates import CovariateCoding
from seqprob.models.loglinear.design import DesignMatrix
from seqprob.models.loglinear.facts import Facts
from seqprob.models.loglinear.fitting import RidgeFit
from seqprob.models.loglinear.names import term_of
from seqprob.models.loglinear.terms import Terms
from seqprob.utils.arrays import Floats, Ints, safe_log

HELD_OUT = 1e-12  # the weight of a fold's own tokens: they do not move the fit, but are still predicted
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
    trials: dict[str, Stage] = field(default_factory=dict)  # those made on top of it, by term


class Stepwise:
    """`folds` gives the fold of each token of `data`. `terms` are all that may be used."""

    def __init__(self, terms: Terms, data: Encoded, folds: Ints, seed: int) -> None:
        self.terms, self.data, self.folds, self.seed = terms, data, folds, seed
        self.facts, self.covariates = Facts.of(data), terms.coding.matrix(data)
        self.weights = [data.token_weights * np.where(folds == n, HELD_OUT, 1) for n in np.unique(folds)]
        self._designs: dict[str, DesignMatrix] = {}

    def fitted(self, names: Sequence[str]) -> Stage:
        """The model of these terms, fitted from scratch."""
        design = self._design(names)
        fits = (RidgeFit(design, self.data.tokens, weights, self.seed) for weights in self.weights)
        return self._stage(names, [_finished(fit, rounds=2 if names else 0) for fit in fits], design)

    def trial(self, base: Stage, name: str) -> Stage:
        """Add one term with the weights of `base` fixed. It is cheap, but understates the gain.

        `base` must have the term `previous`.
        """
        if name not in base.trials:
            base.trials[name] = self._trial(base, name)
        return base.trials[name]

    def _trial(self, base: Stage, name: str) -> Stage:
        if name not in self._designs:
            self._designs[name] = self._design(["previous", name])
        design, fits = self._designs[name], []
        is_new = [block.term == name for block in design.terms.blocks]
        for weights, old in zip(self.weights, base.fits, strict=True):
            start = np.zeros(len(design.block_of)), np.full(len(is_new), FROZEN)
            fit = RidgeFit(design, self.data.tokens, weights, self.seed, start, old.log_probs)
            fit.guess_penalties(is_new, TRIAL_RANGE)
            fit.minimise(STEPS, TOLERANCE)
            new = _fold_fit(fit)
            own = {block.name: new.blocks[block.name] for block in design.terms.blocks if block.term == name}
            fits.append(new._replace(blocks={**old.blocks, **own}))
        return self._stage((*base.names, name), fits, design)

    def refitted(self, trial: Stage) -> Stage:
        """Refit all the terms of a trial together."""
        design, fits = self._design(trial.names), []
        for weights, old in zip(self.weights, trial.fits, strict=True):
            coefficients, penalties = zip(*(old.blocks[b.name] for b in design.terms.blocks), strict=True)
            start = np.concatenate(coefficients), np.array(penalties)
            fits.append(_finished(RidgeFit(design, self.data.tokens, weights, self.seed, start), rounds=1))
        return self._stage(trial.names, fits, design)

    def _design(self, names: Sequence[str]) -> DesignMatrix:
        coding = self.terms.coding
        used = [
            pair
            for pair in zip(coding.covariates, coding.spans, strict=True)
            if term_of(pair[0].name) in names
        ]
        terms = replace(
            self.terms,
            names=[name for name in self.terms.names if name in names],
            coding=CovariateCoding([covariate for covariate, _ in used], coding.lone),
        )
        columns = [self.covariates[:, :0], *(self.covariates[:, span] for _, span in used)]
        return DesignMatrix(terms, self.facts, np.hstack(columns))

    def _stage(self, names: Sequence[str], fits: Sequence[FoldFit], design: DesignMatrix) -> Stage:
        held_out, folds = np.empty(design.cells.shape), self.folds[design.order]
        for number, fit in zip(np.unique(folds), fits, strict=True):
            held_out[design.order[folds == number]] = fit.log_probs[folds == number]
        return Stage(tuple(names), fits, held_out)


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
