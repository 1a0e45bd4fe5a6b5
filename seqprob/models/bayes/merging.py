"""Empty an HMM's surplus states. EM gives every state a share of the work, and SVI stays near its start."""

from itertools import combinations

import numpy as np
from scipy.special import gammaln

from seqprob.base.arrays import Floats, safe_log, weighted_total
from seqprob.models.hmm.em import Run, Tables, normalised
from seqprob.models.hmm.trellis import Trellis

CANDIDATES = 3  # pairs that may fail in a row
SETTLING = 15  # iterations of EM after a merge
LEAST_TOKENS = 1.0  # a state that explains fewer is empty


def merge_surplus(tables: Tables, prior: Tables, trellis: Trellis) -> Tables:
    """Merge pairs of states for as long as that raises both merits."""
    merits, counts = _merits(tables, prior, trellis)
    for _ in range(len(tables[0]) - 1):
        for pair in _likeliest_pairs(counts, prior):
            merged = _merged(counts, *pair)
            used = merged[2].sum(axis=1) >= LEAST_TOKENS
            closed = prior[0] * used, prior[1] * used, prior[2]  # or EM would find work for empty states
            run = Run(normalised(map(np.add, merged, closed), tables), closed, trellis, None)
            run.iterate(SETTLING, tolerance=1e-5)
            found = _merits(run.kept.tables, prior, trellis)
            if np.all(found[0] > merits):
                merits, counts = found
                break
        else:
            break
    return normalised(map(np.add, counts, prior), tables)


def _merits(tables: Tables, prior: Tables, trellis: Trellis) -> tuple[Floats, Tables]:
    """Cheeseman and Stutz's bound on the evidence, and Akaike's criterion over the cells in use.

    On little data the bound alone would empty states that help to predict. Also gives the expected counts.
    """
    log_likelihood, *counts = trellis.expected_counts(*tables)
    complete = sum(map(weighted_total, map(safe_log, tables), counts))
    integrated = sum(float(_row_evidence(*pair).sum()) for pair in zip(counts, prior, strict=True))
    cells = sum(np.minimum(table, 1).sum() for table in counts)
    return log_likelihood + np.array([integrated - complete, -cells]), counts


def _row_evidence(counts: Floats, prior: Floats) -> Floats:
    """The Dirichlet-multinomial log-probability of each row."""
    cells = (gammaln(counts + prior) - gammaln(prior)).sum(axis=-1)
    return cells + gammaln(prior.sum(axis=-1)) - gammaln((counts + prior).sum(axis=-1))


def _likeliest_pairs(counts: Tables, prior: Tables) -> list[tuple[int, int]]:
    """Ranked by what pooling their counts gains, which needs no pass over the data."""
    used = np.flatnonzero(counts[2].sum(axis=1) >= LEAST_TOKENS)
    gains = np.zeros((len(used), len(used)))
    for table, pseudocounts in zip(counts[1:], prior[1:], strict=True):
        rows, flat = table[used], pseudocounts.min(axis=0)
        alone = _row_evidence(rows, flat)
        gains += np.array([_row_evidence(row + rows, flat) for row in rows]) - alone - alone[:, None]
    columns, each = counts[1].T[used], prior[1].min()
    alone = gammaln(columns + each).sum(axis=1)
    gains += (
        np.array([gammaln(column + columns + each).sum(axis=1) for column in columns])
        - alone
        - alone[:, None]
    )
    pairs = sorted(combinations(range(len(used)), 2), key=lambda pair: -gains[pair])
    return [(used[first], used[second]) for first, second in pairs[:CANDIDATES]]


def _merged(counts: Tables, kept: int, emptied: int) -> Tables:
    initial, transition, emission = map(np.array, counts)
    for table in initial, transition, transition.T, emission:
        table[kept] += table[emptied]
        table[emptied] = 0
    return initial, transition, emission
