"""Cross-validated log-linear models that grow by a term at a time, each from the one before."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from seqprob.explain.counting import individual
from seqprob.explain.folds import Folding
from seqprob.models.loglinear.cells import Cells, Merger
from seqprob.models.loglinear.facts import Facts
from seqprob.models.loglinear.fitting import RidgeFit
from seqprob.models.loglinear.model import LogLinear
from seqprob.models.loglinear.names import INDIVIDUAL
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
    log_probs: Floats  # (cells, outcomes), in the design's order


@dataclass(frozen=True, eq=False)
class Stage:
    """One set of terms, fitted once for each fold."""

    names: tuple[str, ...]
    fits: Sequence[FoldFit]  # if the last term is `individual`, they are of the others
    held_out: Floats  # (tokens, outcomes): the log-probabilities from the fit that did not see each token
    rows: Ints  # of each token, in the fits
    offset: Floats | None = None  # (tokens, outcomes): what `individual` adds to the logits
    trials: dict[str, Stage] = field(default_factory=dict)  # those made on top of it, by term

    def logits(self, fold: int, tokens: Ints | slice = slice(None)) -> Floats:
        own = self.fits[fold].log_probs[self.rows[tokens]]
        return own + self.offset[tokens] if self.offset is not None and self.names[-1] == INDIVIDUAL else own

    def probabilities(self) -> list[Floats]:
        """(tokens, outcomes) of each fit."""
        if INDIVIDUAL in self.names[-1:]:
            return [softmax(self.logits(fold), axis=1) for fold in range(len(self.fits))]
        return [np.exp(fit.log_probs)[self.rows] for fit in self.fits]


class Stepwise:
    """`terms` are all that may be used, beside `individual`."""

    def __init__(self, terms: Terms, folding: Folding, seed: int) -> None:
        self.terms, self.folding, self.data, self.seed = terms, folding, folding.data, seed
        covariates, spells = terms.coding.spells(self.data)
        self.merger = Merger(terms, Facts.of(self.data, spells), covariates, self.data.tokens)
        self.folds = range(len(folding.parts))
        self.weights = [
            folding.tally.weights * np.where(folding.folds == n, NEGLIGIBLE, 1) for n in self.folds
        ]
        self.keys: dict[str, Ints] = {}  # of each block
        self.chain = self.fitted(["previous"])

    def fitted(self, names: Sequence[str]) -> Stage:
        """The model of these terms, fitted from scratch."""
        if INDIVIDUAL in names:
            return self.trial(self.fitted([name for name in names if name != INDIVIDUAL]), INDIVIDUAL)
        cells = self.merger.cells(names)
        return self._stage(names, cells, lambda n: _finished(self._fit(cells, n), rounds=2 if names else 0))

    def trial(self, base: Stage, name: str) -> Stage:
        """Add one term with the weights of `base` fixed. It is cheap, but understates the gain.

        `base` must have the term `previous`.
        """
        if name not in base.trials:
            base.trials[name] = self._trial(base, name)
        return base.trials[name]

    def _trial(self, base: Stage, name: str) -> Stage:
        if name == INDIVIDUAL:
            offset = individual(self.folding, base.held_out, beyond_repeats="repeat" in base.names)
            held_out = log_softmax(base.held_out + offset, axis=1)
            return Stage((*base.names, name), base.fits, held_out, base.rows, offset)
        cells = self.merger.cells(["previous", name], base.names)
        design, tokens = cells.design, cells.firsts[cells.design.order]
        is_new = [block.term == name for block in design.terms.blocks]

        def of_fold(number: int) -> FoldFit:
            start = np.zeros(len(design.block_of)), np.full(len(is_new), FROZEN)
            fit = self._fit(cells, number, start, base.logits(number, tokens))
            fit.guess_penalties(is_new, TRIAL_RANGE)
            fit.minimise(STEPS, TOLERANCE)
            new = _fold_fit(fit)
            own = {block.name: new.blocks[block.name] for block in design.terms.blocks if block.term == name}
            return new._replace(blocks=base.fits[number].blocks | own)

        return self._stage((*base.names, name), cells, of_fold, base.offset)

    def refitted(self, trial: Stage) -> Stage:
        """Refit all the terms of a trial together."""
        if trial.names[-1] == INDIVIDUAL:
            return trial
        cells = self.merger.cells(trial.names)
        offset = None if trial.offset is None else trial.offset[cells.firsts[cells.design.order]]

        def of_fold(number: int) -> FoldFit:
            old = trial.fits[number].blocks
            coefficients, penalties = zip(*(old[b.name] for b in cells.design.terms.blocks), strict=True)
            start = np.concatenate(coefficients), np.array(penalties)
            return _finished(self._fit(cells, number, start, offset), 1)

        return self._stage(trial.names, cells, of_fold, trial.offset)

    def _fit(
        self,
        cells: Cells,
        fold: int,
        start: tuple[Floats, Floats] | None = None,
        offset: Floats | None = None,
    ) -> RidgeFit:
        weights = cells.sums(self.weights[fold])
        return RidgeFit(cells.design, self.data.tokens[cells.firsts], weights, self.seed, start, offset)

    def _stage(
        self,
        names: Sequence[str],
        cells: Cells,
        of_fold: Callable[[int], FoldFit],
        offset: Floats | None = None,
    ) -> Stage:
        fits, rows, design = in_threads(of_fold, self.folds), cells.rows, cells.design
        if design.terms.is_crossed:
            self.keys |= {b.name: keys for b, keys in zip(design.terms.blocks, design.keys, strict=True)}
        by_fold = np.split(rows, np.searchsorted(self.folding.folds, self.folds[1:]))
        held_out = np.vstack([fit.log_probs[own] for fit, own in zip(fits, by_fold, strict=True)])
        return Stage(tuple(names), fits, held_out, rows, offset)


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
