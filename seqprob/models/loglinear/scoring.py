"""The predictions of fitted weights, by looking up those that apply to each token.

A `DesignMatrix` gives the same, but takes longer to build than a step of sampling should.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seqprob.models.loglinear.facts import COUNTS, OWN_SHAPE, Facts
from seqprob.models.loglinear.kernels import kernel
from seqprob.models.loglinear.terms import DURATIONS, Factor, Terms
from seqprob.utils.arrays import Floats, Ints, offsets_of, read_only
from seqprob.utils.compiled import compiled_with

# A block of the factor OWN reads only one of its five parts, so each part's levels are listed alone.
STRIDES = np.cumprod([1, *OWN_SHAPE[:0:-1]])[::-1].copy()
PART_LEVELS = np.concatenate([np.arange(size) * step for size, step in zip(OWN_SHAPE, STRIDES, strict=True)])


class Index(NamedTuple):
    """The levels of all factors are numbered end to end, and so are the contexts of all blocks."""

    offsets: Ints  # (levels + 1,): where each level's contexts begin
    contexts: Ints
    places: Ints  # (strata, contexts): where the weights of each begin, or -1 if it has none
    weights: Floats


class Scorer:
    def __init__(self, terms: Terms, keys: Sequence[Ints], weights: Floats) -> None:
        self.terms, size, outcomes = terms, terms.size, np.arange(len(terms.vocabulary))
        domains = {
            Factor.HISTORY: np.arange(size**2 if "history" in terms.names else 1),
            Factor.BEFORE_RUN: np.arange(size),
            Factor.NEWEST: np.arange(size),
            Factor.POSITION: np.arange(len(terms.positions)),
            Factor.DURATION: np.arange((len(DURATIONS) + 1) * size),
            Factor.SEEN: np.arange(len(outcomes) * len(COUNTS)),
            Factor.COVARIATES: np.arange(terms.coding.width),
            Factor.OWN: np.add.outer(outcomes, PART_LEVELS * len(outcomes)).ravel(),
        }
        bounds = offsets_of(np.array([*map(len, domains.values())]))
        self.firsts = dict(zip(domains, bounds.tolist(), strict=False))
        levels, contexts, places, count, start = [], [], [], 0, 0
        for block, own, width in zip(terms.blocks, keys, terms.widths, strict=True):
            known, numbers = np.unique(own // size, return_inverse=True)
            table = np.full((size, len(known)), -1, np.int32)
            table[own % size if block.crossed else slice(None), numbers] = start + width * np.arange(len(own))
            found = block.contexts(domains[block.factor])
            used = np.flatnonzero(np.isin(found, known))
            levels.append(self.firsts[block.factor] + used)
            contexts.append(count + np.searchsorted(known, found[used]))
            places.append(table)
            count, start = count + len(known), start + width * len(own)
        self.index = Index(
            offsets_of(np.bincount(np.concatenate(levels), minlength=bounds[-1])).astype(np.uint32),
            np.concatenate(contexts)[np.argsort(np.concatenate(levels), kind="stable")].astype(np.uint32),
            np.ascontiguousarray(np.hstack(places)),
            read_only(weights.view()),  # or numba would compile for both kinds of array
        )

    def log_probs(self, facts: Facts, covariates: Floats) -> Floats:
        """(tokens, outcomes)."""
        levels = np.stack([self.firsts[name] + own for name, own in self.terms.levels(facts).items()], axis=1)
        firsts = tuple(self.firsts[factor] for factor in (Factor.SEEN, Factor.COVARIATES, Factor.OWN))
        strata, out = self.terms.strata(facts).copy(), np.empty(facts.own.shape)
        _log_probs(self.index, firsts, strata, levels, facts, covariates, out)
        return out


@compiled_with(inline="always")
def _add(index: Index, level: int, stratum: int, value: float, sums: Floats, first: int, width: int) -> None:
    """Add `value` times the weights of a level's contexts to `width` sums, from the `first` on."""
    offsets, contexts, places, weights = index
    for entry in range(offsets[level], offsets[level + 1]):
        place = places[stratum, contexts[entry]]
        if place >= 0:
            for k in range(width):
                sums[np.uint64(first + k)] += value * weights[np.uint64(place + k)]


@kernel
def _log_probs(
    index: Index,
    firsts: tuple[int, int, int],
    strata: Ints,
    levels: Ints,
    facts: Facts,
    covariates: Floats,
    out: Floats,
) -> None:
    (first_seen, first_covariate, first_own), width = firsts, out.shape[1]
    sequences, _, counts, own = facts
    # What lasts to the end of a sequence is added up once for each stratum, as its marks switch on.
    owners, marked = np.full(width + 1, -1), np.empty((width + 1, width), np.int8)
    lasting, line = np.empty((width + 1) * width), np.empty(width)
    for t in range(len(out)):
        stratum, sequence = strata[t], sequences[t]
        start = stratum * width
        if owners[stratum] != sequence:
            owners[stratum], marked[stratum], lasting[start : start + width] = sequence, 0, 0
            for column in range(covariates.shape[1]):
                value = covariates[sequence, column]
                if value:
                    _add(index, first_covariate + column, stratum, value, lasting, start, width)
        for k in range(width):
            for times in range(marked[stratum, k], counts[t, k]):
                _add(index, first_seen + k * len(COUNTS) + times, stratum, 1.0, lasting, start, width)
            marked[stratum, k] = counts[t, k]
        for k in range(width):
            line[k], level = lasting[start + k], first_own + k * len(PART_LEVELS)
            if own[t, k]:
                for part in range(len(STRIDES)):
                    found = own[t, k] // STRIDES[part] % OWN_SHAPE[part]
                    _add(index, level + found, stratum, 1.0, line, k, 1)
                    level += OWN_SHAPE[part]
        for factor in range(levels.shape[1]):
            _add(index, levels[t, factor], stratum, 1.0, line, 0, width)
        top, total = line.max(), 0.0
        for k in range(width):
            total += np.exp(line[k] - top)
        for k in range(width):
            out[t, k] = line[k] - top - np.log(total)
