"""Sequences that have not ended: each is shared out, as weighted copies, among the outcomes that may be next.

After a silence g, a case has the likelihood P(END) + Σ P(a) S(g | a), where S is the chance that the wait
before a is longer than g. EM finds the shares, and every family takes weights, so none needs code for this.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from seqprob.data.design import Design, design_of
from seqprob.data.encoded import Encoded
from seqprob.data.endings import Waits, silences
from seqprob.data.symbols import GAP
from seqprob.inference import gaps
from seqprob.inference.stepping import Source
from seqprob.utils.arrays import Floats, Ints

LEAST_SHARE = 0.02  # a smaller one is raised to this or dropped, at random and without bias
ROUNDS_PER_DOUBT, MOST_ROUNDS = 16, 4  # rounds of EM = 16 × the mean Gini index of the rows' shares


class Shares(NamedTuple):
    """A copy for each row and each outcome that may come next. Its outcome is -1 if it stays as it is."""

    rows: Ints
    outcomes: Ints
    shares: Floats
    likelihoods: Floats  # of the silence, given the outcome


def waits_in(data: Encoded) -> Waits:
    symbols = data.without_end()
    return Waits.of(symbols, symbols.tokens, (*data.vocabulary.outcomes, GAP))


def shared_out(data: Encoded, seed: int) -> Encoded:
    """With no open row: each is shared out by what followed its last symbol elsewhere, and how soon."""
    return _as_copies(data, waits_in(data), seed) if data.are_open.any() else data


def first_shares(data: Encoded, waits: Waits, seed: int) -> Shares:
    """`waits` has the ids of `data`."""
    rows, vocabulary = np.flatnonzero(data.are_open), data.vocabulary
    lasts = data.tokens[data.offsets[rows + 1] - 1]
    cases, outcomes, chances, late = waits.tails(lasts, silences(data)[rows])

    def total(values: Floats) -> Floats:
        return np.bincount(cases, values, len(rows)).astype(np.float64)

    if data.ends == "inferred":  # a silence shorter than every wait tells nothing: such a row stays a prefix
        ending, tells = waits.ending[lasts], total(chances - late) > 1e-12
        extra = np.flatnonzero(tells & (ending > 0))
        added, added_chances = vocabulary.end_id, ending[extra]
        late = late * tells[cases]
    else:  # more will come, even if no wait was so long, or nothing ever followed its last symbol
        late = np.where(total(late)[cases] > 0, late, chances)
        extra = np.flatnonzero(total(late) == 0)
        added, added_chances = vocabulary.gap_id, np.ones(len(extra))
    rows, outcomes = rows[np.append(cases, extra)], np.append(outcomes, np.full(len(extra), added))
    chances, late = np.append(chances, added_chances), np.append(late, added_chances)
    shares = np.divide(late, np.bincount(rows, late)[rows], out=np.zeros(len(rows)), where=late > 0)
    # Systematic sampling along the outcomes keeps each one's total nearly exact.
    order = np.flatnonzero(shares < LEAST_SHARE)
    order = order[np.argsort(outcomes[order], kind="stable")]
    marks = np.floor(np.cumsum(shares[order]) / LEAST_SHARE + np.random.default_rng(seed).random())
    rounded = shares.copy()
    rounded[order] = LEAST_SHARE * np.diff(marks, prepend=0)
    kept = np.flatnonzero(rounded)
    plain = np.setdiff1d(np.arange(len(data)), rows[kept])
    ones = np.ones(len(plain))
    columns = (
        np.append(plain, rows[kept]),
        np.append(np.full(len(plain), -1), outcomes[kept]),
        np.append(ones, rounded[kept]),
        np.append(ones, late[kept] / chances[kept] * rounded[kept] / shares[kept]),
    )
    rows, outcomes, shares, likelihoods = (each[np.argsort(columns[0], kind="stable")] for each in columns)
    return Shares(rows, outcomes, shares / np.bincount(rows, shares)[rows], likelihoods)


def _as_copies(data: Encoded, waits: Waits, seed: int) -> Encoded:
    rows, outcomes, shares, likelihoods = first_shares(data, waits, seed)
    # The copies of one row are a group, so that splits and error bars count them once.
    if len(rows) > len(data) and not design_of(data).is_text and design_of(data).unit != "group":
        data = data.replaced(groups=np.arange(len(data)), design=Design("grouped", "group", False))
    silent = np.where(outcomes >= 0, silences(data)[rows], -np.inf) if "event_times" in data.by_step else None
    copies = data.take(rows).extended(outcomes).replaced(finished=None, until=None, silences=silent)
    return copies.replaced(weights=copies.weights * shares, shares=shares, likelihoods=likelihoods)


def cases_of(data: Encoded) -> Ints:
    """A number for each row. The copies of an open case have the same: they are neighbours, and sum to 1."""
    shares = data.by_sequence.get("shares", np.ones(len(data)))
    return (shares.cumsum() - shares / 2).astype(np.int64)


def reshared(copies: Encoded, chances: Floats) -> Encoded:
    """The E step: each open case is shared out anew, by the chance of each copy's last token.

    A case keeps its shares if one of its copies has no chance, but NaN.
    """
    old, cases = copies.by_sequence["shares"], cases_of(copies)
    joint = np.maximum(chances, 1e-12) * copies.by_sequence["likelihoods"]
    new = joint / (np.bincount(cases, joint) + 1e-300)[cases]
    new = np.where((old < 1) & (new >= 0), new + 1e-4 * (old - new), old)  # none may reach 0 or 1
    return copies.replaced(weights=copies.weights * new / old, shares=new)


def reshared_with_waits(copies: Encoded, chances: Floats) -> Encoded:
    """With the M step of the waits too. More of a symbol among the silent cases makes its waits longer."""
    changed = reshared(copies, chances)
    if "silences" not in copies.by_sequence:
        return changed
    before, after = _still_waiting(copies), _still_waiting(changed)
    ratios = np.divide(after, before, out=np.ones(len(copies)), where=(before > 0) & (after > 0))
    return changed.replaced(likelihoods=copies.by_sequence["likelihoods"] * ratios)


def waits_in_copies(copies: Encoded) -> Waits:
    return Waits.of_copies(copies, copies.tokens, (*copies.vocabulary.outcomes, GAP))


def _still_waiting(copies: Encoded) -> Floats:
    """The chance that the wait before each copy's added token outlasts its silence; 0 where none tells."""
    rows, left = np.flatnonzero(copies.by_sequence["silences"] >= 0), np.zeros(len(copies))
    added = copies.offsets[rows + 1] - 1
    tails = waits_in_copies(copies).tails(copies.tokens[added - 1], copies.by_sequence["silences"][rows])
    own = (tails.symbols == copies.tokens[added][tails.cases]) & (tails.chances > 0)
    left[rows[tails.cases[own]]] = tails.late[own] / tails.chances[own]
    return left


def with_shares(
    trial: Callable[[Encoded, Encoded | None], Source], train: Encoded, valid: Encoded | None, seed: int
) -> tuple[Encoded, Encoded | None]:
    """The parts as copies, after a few rounds of EM with cheap `trial` fits. Only `train` gives the waits."""
    waits, total = waits_in(train), train.weights.sum()
    train, valid = _as_copies(train, waits, seed), None if valid is None else _as_copies(valid, waits, seed)
    doubt = train.weights @ (1 - train.by_sequence["shares"]) / total
    for _ in range(min(round(ROUNDS_PER_DOUBT * doubt), MOST_ROUNDS)):
        fitted = trial(train, valid)
        train = reshared_with_waits(train, _last_chances(fitted, train))
        valid = None if valid is None else reshared(valid, _last_chances(fitted, valid))
    return train, valid


def _last_chances(source: Source, copies: Encoded) -> Floats:
    chances, split = np.ones(len(copies)), copies.take(is_split := copies.by_sequence["shares"] < 1)
    chances[is_split] = np.exp(split.lasts(gaps.token_scores(source, split)))
    return chances


def next_chances(source: Source, prefixes: Encoded, probs: Floats | None = None) -> Floats:
    """(rows, outcomes): what comes next, given whether each row has ended and how long it has been silent.

    `probs` is what `gaps.next_probs` gives, if the caller has it.
    """
    vocabulary, finished = prefixes.vocabulary, prefixes.by_sequence["finished"]
    end = vocabulary.end_id
    probs = gaps.next_probs(source, prefixes)[0] if probs is None else probs
    likelihoods = np.ones(probs.shape)
    if (waits := prefixes.waits) is not None:
        ids = vocabulary.lookup(waits.symbols)
        codes = np.full(len(vocabulary) + 2, -1)
        codes[ids[ids >= 0]] = np.flatnonzero(ids >= 0)
        lasts = prefixes.lasts(prefixes.tokens)
        cases, symbols, chances, late = waits.tails(codes[lasts], silences(prefixes))
        overall, total = (np.bincount(cases, each, len(prefixes)) for each in (late, chances))
        likelihoods *= np.divide(overall, total, out=np.ones(len(total)), where=total > 0)[:, None]
        known = (ids[symbols] >= 0) & (chances > 0)
        likelihoods[cases[known], ids[symbols[known]]] = late[known] / chances[known]
    likelihoods[:, end] = 0
    is_late = ~(np.sum(probs * likelihoods, axis=1) > 0)  # silent for longer than any wait
    likelihoods[np.isnan(finished) | (is_late & (finished == 0))] = 1
    likelihoods[:, end] = (finished != 0) | (prefixes.ends == "inferred") & ~is_late
    joint = probs * likelihoods
    joint[finished == 1] = np.arange(len(vocabulary)) == end
    with np.errstate(invalid="ignore"):
        return joint / joint.sum(axis=1, keepdims=True)


def are_all_running(prefixes: Encoded, probs: Floats) -> bool:
    """Whether a log holds only running cases: most that seem to have ended stop where ends are rare.

    Such a log shows no ends to set its silences against, so it takes its slowest cases for ended ones.
    """
    seeming = prefixes.by_sequence["finished"] > 0.5
    if prefixes.ends != "inferred" or not seeming.any():
        return False
    ending = np.nan_to_num(probs[seeming, prefixes.vocabulary.end_id])
    return bool(np.median(ending) < 0.5 / (prefixes.lengths[seeming].mean() + 1))
