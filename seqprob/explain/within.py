"""The test within sequences, which no difference between individuals can pass.

If every sequence follows a first-order chain of its own, all orders of its steps with the same first symbol
and the same transition counts are equally likely (Whittle 1955; Besag and Mondal 2013).
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from seqprob.explain.stepwise import Stage, Stepwise
from seqprob.models.loglinear.design import DesignMatrix
from seqprob.models.loglinear.facts import DURATION, PREVIOUS, Facts
from seqprob.utils.arrays import Bools, Floats, Ints
from seqprob.utils.compiled import kernel

WORK = 1e6  # redraws × tokens × outcomes
REDRAWS = 2, 9  # the least and the most; with r of them, the test has r / (r + 1) of the information


class Within(NamedTuple):
    score: float  # how far the term prefers the observed order, in standard errors
    room: float  # the score to be expected if the term acts as it was fitted


class Redraws:
    """The sequences of each fold, as they were observed and as redrawn."""

    def __init__(self, models: Stepwise) -> None:
        folding, rng = models.folding, np.random.default_rng(models.seed)
        data, counts, self.chain = folding.data, folding.counts, models.chain
        self.versions = 1 + int(np.clip(WORK / (len(data.tokens) * len(data.vocabulary)), *REDRAWS))
        terms = models.terms_of(models.terms.names)
        keys = [models.keys[block.name] for block in terms.blocks]
        self.parts, trends = [], []
        for fold in range(len(folding.parts)):
            times = np.append(counts * (folding.folds == fold), 0)
            rows = np.flatnonzero(data.totals(times[:-1]))
            own = data.replaced(by_step={"tokens": data.tokens, "times": times[:-1]}, by_sequence={})
            own = own.take(np.tile(rows, self.versions))
            tokens, is_used = own.tokens.astype(np.int64), (own.by_step["times"] > 0) & (own.positions > 0)
            first = own.offsets[len(rows)]
            _redraw_stretches(tokens[first:], is_used[first:], folding.size, rng)
            facts = Facts.of(own.with_tokens(tokens)).take(np.flatnonzero(is_used))
            if len(facts.sequences):
                design = DesignMatrix(terms, facts, np.empty((len(own), 0)), keys)
                weights = np.maximum.reduceat(own.by_step["times"][:first], own.offsets[: len(rows)])
                order = design.order
                self.parts.append((fold, design, tokens[is_used][order], facts.sequences[order], weights))
                trends.append((weights, _trend(facts, tokens[is_used], folding.size, len(own))))
        self.trend = _standardised(trends).score  # above zero if a run is likelier to end, the longer it is

    def test(self, trial: Stage) -> Within:
        """Score each version of a sequence by a chain with the trial's last term, fitted to other folds."""
        scores = list[tuple[Floats, Any]]()
        for fold, design, tokens, rows, weights in self.parts:
            own = trial.fits[fold].blocks | self.chain.fits[fold].blocks
            used = [block.term in ("", "previous", trial.names[-1]) for block in design.terms.blocks]
            sizes = np.bincount(design.block_of, minlength=len(used))
            blocks = zip(design.terms.blocks, used, sizes, strict=True)
            coefficients = np.concatenate([own[b.name][0] if use else np.zeros(n) for b, use, n in blocks])
            log_probs = design.log_probs(coefficients)[np.arange(len(tokens)), tokens]
            scores.append((weights, np.bincount(rows, log_probs, self.versions * len(weights))))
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
