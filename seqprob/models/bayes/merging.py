"""Merge an HMM's surplus states before inference.

EM spreads the data over all the states, and SVI stays near its start, so neither would empty a state.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from seqprob.models.hmm.em import Run, Tables, normalised
from seqprob.models.hmm.trellis import Trellis
from seqprob.utils.arrays import Bools, Floats, safe_log, weighted_total

CANDIDATES = 3  # pairs that are tried for each merge
REFIT_ITERATIONS = 15  # of EM after a merge
MIN_TOKENS = 1.0  # a state that explains fewer is empty


class MergeScore(NamedTuple):
    criteria: Floats  # (2,): higher is better in both
    counts: Tables  # expected


def merge_surplus(tables: Tables, prior: Tables, trellis: Trellis) -> Tables:
    """Merge pairs of states for as long as that raises both criteria of `_scored`."""
    initial_prior, transition_prior, emission_prior = prior
    best = _scored(tables, prior, trellis)
    for _ in range(len(initial_prior) - 1):
        for pair in _candidate_pairs(best.counts, prior):
            merged = _merged(best.counts, *pair)
            used = _is_used(merged)
            # Without pseudocounts that lead to them, EM cannot revive the empty states.
            masked = initial_prior * used, transition_prior * used, emission_prior
            run = Run(normalised(map(np.add, merged, masked), tables), masked, trellis, None)
            run.iterate(REFIT_ITERATIONS, tolerance=1e-5)
            candidate = _scored(run.kept.tables, prior, trellis)
            if np.all(candidate.criteria > best.criteria):
                best = candidate
                break
        else:
            break
    return normalised(map(np.add, best.counts, prior), tables)


def _scored(tables: Tables, prior: Tables, trellis: Trellis) -> MergeScore:
    """The Cheeseman–Stutz bound on the log evidence, and −AIC / 2 with the cells in use as parameters.

    On little data the bound alone would empty states that help to predict.
    """
    log_likelihood, *counts = trellis.expected_counts(*tables)
    complete = sum(map(weighted_total, map(safe_log, tables), counts))
    integrated = sum(float(_row_evidence(*pair).sum()) for pair in zip(counts, prior, strict=True))
    cells = sum(np.minimum(table, 1).sum() for table in counts)
    return MergeScore(log_likelihood + np.array([integrated - complete, -cells]), counts)


def _is_used(counts: Tables) -> Bools:
    _, _, emission = counts
    return emission.sum(axis=1) >= MIN_TOKENS


def _row_evidence(counts: Floats, prior: Floats) -> Floats:
    """The Dirichlet-multinomial log-probability of each row."""
    cells = (gammaln(counts + prior) - gammaln(prior)).sum(axis=-1)
    return cells + gammaln(prior.sum(axis=-1)) - gammaln((counts + prior).sum(axis=-1))


def _candidate_pairs(counts: Tables, prior: Tables) -> list[tuple[int, int]]:
    """The pairs whose pooled counts gain the most evidence. Finding them needs no pass over the data."""
    _, transition, emission = counts
    _, transition_prior, emission_prior = prior
    used = np.flatnonzero(_is_used(counts))
    gains = np.zeros((len(used), len(used)))
    for table, pseudocounts in ((transition, transition_prior), (emission, emission_prior)):
        rows, flat = table[used], pseudocounts.min(axis=0)  # the minimum leaves out the stickiness
        alone = _row_evidence(rows, flat)
        pooled = np.array([_row_evidence(row + rows, flat) for row in rows])
        gains += pooled - alone - alone[:, None]
    # The transitions into the two states are pooled as well.
    columns, pseudocount = transition.T[used], transition_prior.min()
    alone = gammaln(columns + pseudocount).sum(axis=1)
    pooled = np.array([gammaln(column + columns + pseudocount).sum(axis=1) for column in columns])
    gains += pooled - alone - alone[:, None]
    pairs = sorted(combinations(range(len(used)), 2), key=lambda pair: -gains[pair])
    return [(used[first], used[second]) for first, second in pairs[:CANDIDATES]]


def _merged(counts: Tables, kept: int, emptied: int) -> Tables:
    initial, transition, emission = map(np.array, counts)
    for table in initial, transition, transition.T, emission:
        table[kept] += table[emptied]
        table[emptied] = 0
    return initial, transition, emission
