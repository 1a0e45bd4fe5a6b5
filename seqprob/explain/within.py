"""The test within sequences, which no difference between individuals can pass.

If every sequence follows a first-order chain of its own, all orders of its steps with the same first symbol
and the same transition counts are equally likely (Whittle 1955; Besag and Mondal 2013).
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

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


class Part(NamedTuple):
    """The sequences of one fold: first as they were observed, and then in each redraw."""

    fold: int
    weights: Floats  # of each sequence
    tokens: Ints
    merger: Merger
    cells: dict[str, Cells]  # by term


class Redraws:
    def __init__(self, models: Stepwise) -> None:
        self.models, folding, rng = models, models.folding, np.random.default_rng(models.seed)
        data, counts, terms = folding.data, folding.counts, replace(models.terms, coding=CovariateCoding())
        self.versions = 1 + int(np.clip(WORK / (len(data.tokens) * len(data.vocabulary)), *REDRAWS))
        self.parts, trends = list[Part](), []
        for fold in range(len(folding.parts)):
            times = counts * (folding.folds == fold)
            rows = np.flatnonzero(data.totals(times))
            own = data.replaced(by_step={"tokens": data.tokens, "times": times}, by_sequence={})
            own = own.take(np.tile(rows, self.versions))
            tokens, is_used = own.tokens.astype(np.int64), (own.by_step["times"] > 0) & (own.positions > 0)
            first = own.offsets[len(rows)]
            _redraw_stretches(tokens[first:], is_used[first:], folding.size, rng)
            # A sequence that came out the same each time tells nothing.
            varies = own.totals(tokens != own.tokens).reshape(self.versions, -1).any(axis=0)
            is_used &= np.tile(varies, self.versions).repeat(own.lengths)
            if is_used.any():
                facts, tokens = (
                    Facts.of(own.with_tokens(tokens)).take(np.flatnonzero(is_used)),
                    tokens[is_used],
                )
                weights = np.maximum.reduceat(own.by_step["times"][:first], own.offsets[: len(rows)])
                merger = Merger(terms, facts, np.empty((len(own), 0)), tokens)
                self.parts.append(Part(fold, weights, tokens, merger, {}))
                trends.append((weights, _trend(facts, tokens, folding.size, len(own))))
        self.trend = _standardised(trends).score  # above zero if a run is likelier to end, the longer it is

    def test(self, trial: Stage) -> Within:
        """Score each version of a sequence by a chain with the trial's last term, fitted to other folds."""
        scores, name = list[tuple[Floats, Any]](), trial.names[-1]
        for fold, weights, tokens, merger, cells in self.parts:
            if name not in cells:
                cells[name] = merger.cells(["previous", name], keys=self.models.keys)
            design, own = cells[name].design, trial.fits[fold].blocks | self.models.chain.fits[fold].blocks
            log_probs = design.log_probs(
                np.concatenate([own[block.name][0] for block in design.terms.blocks])
            )
            totals = np.bincount(
                merger.facts.sequences, log_probs[cells[name].rows, tokens], self.versions * len(weights)
            )
            scores.append((weights, totals))
        return _standardised(scores)


def _standardised(parts: Iterable[tuple[Floats, Floats]]) -> Within:
    """From the sequences' counts, and the scores of their versions, with the observed one first."""
    observed = expected = variance = 0.0
    for weights, flat in parts:
        scores = flat.reshape(-1, len(weights))
        scores = scores - scores.mean(axis=0)
        observed += weights @ scores[0]
        expected += weights @ np.sum(softmax(scores, axis=0) * scores, axis=0)
        variance += weights @ scores.var(axis=0)
    return Within(observed / variance**0.5, expected / variance**0.5) if variance > 1e-18 else Within(0, 0)


def _trend(facts: Facts, tokens: Ints, size: int, rows: int) -> Floats:
    """Each row's score for a slope in log duration, on top of its own rate of leaving each symbol."""
    previous = facts.head[:, PREVIOUS]
    leaves, own = tokens != previous, np.unique(facts.sequences * size + previous, return_inverse=True)[1]
    residuals = leaves - (np.bincount(own, leaves) / np.bincount(own))[own]
    return np.bincount(facts.sequences, residuals * np.log(facts.head[:, DURATION]), rows).astype(float)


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
