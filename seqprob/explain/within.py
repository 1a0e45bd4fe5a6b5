"""The test within sequences, which no difference between individuals can pass.

If every sequence follows a first-order chain of its own, all orders of its steps with the same first symbol
and the same transition counts are equally likely (Whittle 1955; Besag and Mondal 2013).
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from seqprob.explain.stepwise import Stage, Stepwise
from seqprob.models.covariates import CovariateCoding
from seqprob.models.loglinear.cells import Cells, Merger
from seqprob.models.loglinear.facts import DURATION, PREVIOUS, Facts
from seqprob.utils.arrays import Bools, Floats, Ints
from seqprob.utils.compiled import kernel

WORK = 1e6  # redraws × tokens × outcomes
REDRAWS = 2, 9  # the least and the most; with r of them, the test has r / (r + 1) of the information


class Within(NamedTuple):
    score: float  # how far the term prefers the observed order, in standard errors
    room: float  # the score to be expected if the term acts as it was fitted


class Redraws:
    """The sequences, first as they were observed and then in each redraw."""

    def __init__(self, models: Stepwise) -> None:
        self.models, folding, self.cells = models, models.folding, dict[str, Cells]()
        data, counts, rng = folding.data, folding.counts, np.random.default_rng(models.seed)
        self.versions = 1 + int(np.clip(WORK / (len(data.tokens) * len(data.vocabulary)), *REDRAWS))
        self.weights = np.maximum.reduceat(np.append(counts, 0), data.offsets[:-1])
        own = data.replaced(by_step={"tokens": data.tokens}, by_sequence={})
        own = own.take(np.tile(np.arange(len(data)), self.versions))
        tokens, is_used = (
            own.tokens.astype(np.int64),
            np.tile((counts > 0) & (data.positions > 0), self.versions),
        )
        _redraw_stretches(tokens[len(counts) :], is_used[len(counts) :], folding.size, rng)
        # A sequence that came out the same each time tells nothing.
        varies = own.totals(tokens != own.tokens).reshape(self.versions, -1).any(axis=0)
        used = np.flatnonzero(is_used & np.tile(varies, self.versions).repeat(own.lengths))
        self.tokens, self.folds = tokens[used], folding.folds[used % len(counts)]
        self.trend = 0.0  # above zero if a run is likelier to end, the longer it is
        if len(used):
            facts, terms = Facts.of(own.with_tokens(tokens)).take(used), models.terms
            terms, no_covariates = replace(terms, coding=CovariateCoding()), np.empty((len(own), 0))
            self.merger = Merger(terms, facts, no_covariates, self.tokens)
            self.trend = self._standardised(_trend(facts, self.tokens, folding.size)).score

    def test(self, trial: Stage) -> Within:
        """Score each version of a sequence by a chain with the trial's last term, fitted to other folds."""
        if not len(self.tokens):
            return Within(0, 0)
        if (name := trial.names[-1]) not in self.cells:
            self.cells[name] = self.merger.cells(["previous", name], keys=self.models.keys)
        design, rows, scores = self.cells[name].design, self.cells[name].rows, np.empty(len(self.tokens))
        for fold, (fit, chain) in enumerate(zip(trial.fits, self.models.chain.fits, strict=True)):
            own, here = fit.blocks | chain.blocks, np.flatnonzero(self.folds == fold)
            log_probs = design.log_probs(np.concatenate([own[b.name][0] for b in design.terms.blocks]))
            scores[here] = log_probs[rows[here], self.tokens[here]]
        return self._standardised(scores)

    def _standardised(self, by_token: Floats) -> Within:
        totals = np.bincount(self.merger.facts.sequences, by_token, self.versions * len(self.weights))
        scores = totals.reshape(self.versions, -1)
        scores = scores - scores.mean(axis=0)
        observed, expected = scores[0], np.sum(softmax(scores, axis=0) * scores, axis=0)
        error = float(self.weights @ scores.var(axis=0)) ** 0.5
        return (
            Within(*(np.array([observed, expected]) @ self.weights / error)) if error > 1e-9 else Within(0, 0)
        )


def _trend(facts: Facts, tokens: Ints, size: int) -> Floats:
    """Each token's score for a slope in log duration, on top of its row's own rate of leaving each symbol."""
    previous = facts.head[:, PREVIOUS]
    leaves, own = tokens != previous, np.unique(facts.sequences * size + previous, return_inverse=True)[1]
    residuals = leaves - (np.bincount(own, leaves) / np.bincount(own))[own]
    return residuals * np.log(facts.head[:, DURATION])


@kernel
def _redraw_stretches(tokens: Ints, is_used: Bools, size: int, rng: np.random.Generator) -> None:
    """Redraw each run of used tokens, with the one before it, in place."""
    start = 0
    for stop in range(1, len(tokens) + 1):
        if stop == len(tokens) or not is_used[stop]:
            if stop - start > 3:
                _redraw(tokens[start:stop], size, rng)
            start = stop


@kernel
def _redraw(path: Ints, size: int, rng: np.random.Generator) -> None:
    """A uniform Eulerian path through the transitions (Kandel et al. 1996), in place."""
    starts, nexts = np.zeros(size + 1, np.int64), np.zeros(len(path), np.int64)
    for symbol in path[:-1]:
        starts[symbol + 1 :] += 1
    stops = starts.copy()
    for t in range(1, len(path)):
        nexts[stops[path[t - 1]]] = path[t]
        stops[path[t - 1]] += 1
    # The last exits from the symbols form a tree towards the last symbol. Wilson's algorithm draws one.
    exits, is_in_tree = np.zeros(size, np.int64), np.zeros(size, np.int64)
    is_in_tree[path[-1]] = 1
    for first in path:
        symbol = first
        while not is_in_tree[symbol]:
            exits[symbol] = starts[symbol] + int(rng.random() * (stops[symbol] - starts[symbol]))
            symbol = nexts[exits[symbol]]
        symbol = first
        while not is_in_tree[symbol]:
            is_in_tree[symbol], stops[symbol] = 1, stops[symbol] - 1
            last, chosen = stops[symbol], exits[symbol]
            nexts[last], nexts[chosen] = nexts[chosen], nexts[last]
            symbol = nexts[last]
    for t in range(1, len(path)):  # take the other exits in any order
        symbol = path[t - 1]
        chosen = starts[symbol] + int(rng.random() * (stops[symbol] - starts[symbol]))
        path[t], nexts[chosen] = nexts[chosen], nexts[starts[symbol]]
        starts[symbol] += 1
