"""Which transitions differ between groups: score tests by independent units, corrected together."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from seqprob.explain.standardising import Groups
from seqprob.inference.unfinished import shared_out
from seqprob.utils.arrays import Floats

if TYPE_CHECKING:
    import pandas as pd

FLIPS = 1999
MOST_TESTED, FEWEST_TIMES = 300, 5  # the commonest transitions are tested, if they occurred this often
COLUMNS = ("previous", "outcome", "level", "count", "total", "share", "other_share", "difference", "p_value")


def transition_tests(groups: Groups, seed: int) -> pd.DataFrame:
    """A row for each transition and level, against the other levels. Symbols are ids, and the start is -1.

    The p-values hold for all rows together: each statistic is set against the largest of all, when the signs
    of the units' scores are flipped at random (Westfall and Young 1993; Hemerik, Goeman and Finos 2020).
    """
    import pandas as pd

    data = shared_out(groups.data.replaced(row=np.arange(len(groups.data))), seed).until_absorbed()
    rows = data.by_sequence["row"]  # an open case has become several
    groups = replace(groups, data=data, levels=groups.levels[rows], adjusters=groups.adjusters[rows])
    seen, size, copies = data.seen_pairs, len(data.vocabulary), groups.units.copies
    owners, tokens = np.repeat(np.arange(len(data)), data.lengths)[seen], data.tokens[seen]
    previous = np.where(data.positions > 0, np.roll(data.tokens, 1), -1)[seen].astype(np.int64)
    times = copies[groups.units.labels] * data.by_sequence.get("shares", 1)  # survey weights are no counts
    keys, which = np.unique(previous * size + tokens, return_inverse=True)
    often = np.bincount(which, times[owners])
    chosen = np.argsort(-often, kind="stable")[:MOST_TESTED]
    contexts, outcomes = np.divmod(keys[chosen[often[chosen] >= FEWEST_TIMES]], size)
    levels = range(1, 2) if groups.members.shape[1] == 2 else range(groups.members.shape[1])
    base = np.column_stack([np.ones(len(data)), groups.adjusters])

    found, statistics, scores = [], [], []
    for context in np.unique(contexts):
        here = previous == context
        totals = np.bincount(owners[here], minlength=len(data))
        weights = data.weights * totals
        solver = np.linalg.pinv(base.T @ (base * weights[:, None]), 1e-10, hermitian=True) @ base.T
        unexplained = groups.members - base @ (solver @ (groups.members * weights[:, None]))
        for outcome in outcomes[contexts == context]:
            counts = np.bincount(owners[here & (tokens == outcome)], minlength=len(data))
            residuals = counts - totals * (base @ (solver @ (data.weights * counts)))
            rate = data.weights @ counts / weights.sum()
            for level in levels:
                own, inside = unexplained[:, level], groups.members[:, level]
                if not 1e-9 < rate < 1 - 1e-9 or (spread := weights @ own**2) < 1e-9 * weights.sum():
                    continue
                score = groups.by_unit((own * residuals)[:, None])[:, 0]
                robust = float(copies @ score**2) + 1e-300
                # A few rare events can all fall on one side, so the variance is never below the binomial.
                plain = rate * (1 - rate) * (weights * groups.units.weights) @ own**2
                statistics.append(abs(copies @ score) / np.sqrt(np.maximum(robust, plain)))
                scores.append(score / np.sqrt(robust))
                shares = ((data.weights * each) @ counts / (weights @ each) for each in (inside, 1 - inside))
                tallies = (times * inside) @ counts, (times * inside) @ totals
                found.append((context, outcome, level, *tallies, *shares, copies @ score / spread))
    table = pd.DataFrame(found, columns=list(COLUMNS[:-1]))
    table["p_value"] = _p_values(np.array(statistics), np.array(scores), copies, seed) if found else []
    return table.iloc[np.argsort(np.negative(statistics), kind="stable")]


def _p_values(statistics: Floats, scores: Floats, copies: Floats, seed: int) -> Floats:
    counts = copies.astype(np.int64)
    signs = 2 * np.random.default_rng(seed).binomial(counts, 0.5, (FLIPS, len(counts))) - counts
    largest = np.abs(signs @ scores.T).max(axis=1)
    return (1 + np.sum(largest >= statistics[:, None] - 1e-9, axis=1)) / (1 + FLIPS)
