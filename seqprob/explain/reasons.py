"""An explanation's findings, and the significant effects that serve as their examples."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.data.design import design_of
from seqprob.data.encoded import Encoded
from seqprob.data.symbols import END
from seqprob.explain.folds import Folding
from seqprob.explain.selection import ALPHA, DEEPEST, Selection, Step
from seqprob.findings.record import Finding
from seqprob.metrics.paired import MISSING, Estimate
from seqprob.models.loglinear.distribution import LogLinearDistribution
from seqprob.models.loglinear.names import TERMS

if TYPE_CHECKING:
    import pandas as pd

FEWEST_CASES = 10  # on each side of a comparison
EXAMPLES, DIFFERENCES = 2, 3  # terms that get an example; transitions that are described for a covariate


def sure_effects(fitted: LogLinearDistribution) -> pd.DataFrame:
    """The significant effects, the best supported first, with `outcome` in words.

    Bonferroni's rule is applied within each term. The plain counts must point the same way as the odds
    ratio, so that a reader who checks one against the other is not misled.
    """
    table, vocabulary = fitted.effects(), fitted.vocabulary
    is_sure = table["p_value"] * table.groupby("term")["term"].transform("size") < ALPHA
    is_sure &= np.fmin(table["total"], table["other_total"]) >= FEWEST_CASES
    other_share = table["other_count"] / table["other_total"]
    disagrees = (table["count"] / table["total"] - other_share) * (table["odds_ratio"] - 1) < 0
    with np.errstate(divide="ignore"):
        least = np.maximum(np.log(table["low"]), -np.log(table["high"]))
    # Its support is the count of the outcome or of its absence, whichever is rarer; observed or expected.
    sizes = [np.minimum(n, table["total"] - n) for n in (table["count"], table["total"] * other_share)]
    weight = least * np.sqrt(np.fmax(*sizes))
    is_named = table["outcome"].notna()
    table = table.assign(is_named=is_named, is_stay=is_named & (table["outcome"] == table["previous"]))
    table = table.loc[weight[is_sure & ~disagrees].sort_values(ascending=False, kind="stable").index]
    words = [
        "that symbol" if o is None else "the end" if o is END else fitted.terms.word(vocabulary.index(o))
        for o in table["outcome"]
    ]
    return table.assign(outcome=words).reset_index(drop=True)


def what_matters(selection: Selection, effects: pd.DataFrame, noun: str) -> Iterator[Finding]:
    """The terms that matter, in order, and those that do not."""
    steps, found = selection.steps, selection.found
    details = {"noun": noun, "any_found": bool(found)}
    if not found:
        yield Finding("nothing_found", details=details)
    shown, claim = [term for term in found if term != "previous"][:EXAMPLES], "term_found"
    for rank, term in enumerate(found, 1):
        claim = "term_also_found" if rank > 2 and term not in shown else claim
        is_largest = all(steps[term].gain.mean >= steps[other].gain.mean for other in found)
        yield Finding(
            claim, term, steps[term].gain, details=details | {"rank": rank, "is_largest": is_largest}
        )
        own = effects[effects["term"] == term].sort_values("is_stay", kind="stable")
        if term in shown and term in TERMS and len(own):
            yield _effect(own.iloc[0])
    yield from (
        Finding("term_not_found", t, s.gain, details=details) for t, s in steps.items() if not s.found
    )
    yield from (Finding("term_displaced", term, details=details) for term in selection.displaced)


def how_far_back(memory: Sequence[Step], found: Sequence[str], noun: str) -> Iterator[Finding]:
    depth = max((number for number, step in enumerate(memory, 1) if step.found), default=0)
    details = {"noun": noun, "second_tried": len(memory) > 1, "is_deepest": depth == DEEPEST}
    if depth > 1:
        yield Finding("memory", estimate=memory[depth - 1].gain, count=depth, details=details)
        yield from (Finding("memory_may_reflect", t) for t in found if t == "position" or t not in TERMS)
    elif depth:
        yield Finding(
            "memory_of_one", estimate=memory[1].gain if memory[1:] else MISSING, count=1, details=details
        )
    elif memory:
        yield Finding("no_memory", count=0, details=details)


def differences(term: str, effects: pd.DataFrame) -> Iterator[Finding]:
    """The transitions that a covariate changes."""
    own = effects[effects["term"] == term].drop_duplicates(["previous", "outcome"])
    yield Finding("covariate_differs" if len(own) else "covariate_spread", term, count=len(own))
    moves = own[~own["is_stay"] | ~own["previous"].duplicated(keep=False)]  # staying only mirrors leaving
    yield from (_effect(effect) for _, effect in moves.head(DIFFERENCES).iterrows())


def _effect(row: Any) -> Finding:
    """One row of `sure_effects`."""
    details = {name: row[name] for name in ("context", "outcome")}
    details |= {name: float(row[name]) for name in ("other_count", "other_total")}
    claim = "term_effect" if row["term"] in TERMS else "level_effect"
    if not row["is_named"]:
        claim = "symbol_effect"
    elif math.isnan(row["other_total"]):
        step, _, place = row["context"].partition(" more")  # as in "10 more, after 'a'"
        claim, details = "number_effect", details | {"step": step, "place": place.removeprefix(",")}
    ratio, interval = Estimate(row["odds_ratio"]), (row["low"], row["high"])
    return Finding(claim, row["term"], ratio, row["against"], interval, row["count"], row["total"], details)


def method(
    selection: Selection, folding: Folding, whole: Encoded, known: Encoded, source: str
) -> Iterator[Finding]:
    """How the figures came about. `source` names `whole`; the folds may hold a sample of its `known` part."""
    data, design = folding.data, design_of(known)
    size, full = (round(each.token_count) if design.counted else len(each.tokens) for each in (data, known))
    longest = int(data.lengths.max())
    details = {
        "folds": len(folding.parts),
        "has_gaps": bool(whole.has_gaps),
        "blocks": len(data) if design.is_text else 0,
        "longest": longest if size < full and np.mean(known.lengths > longest) > 0.1 else 0,
    }
    yield Finding("method", source, count=size, total=full, details=details)
    losses = {"memoryless": float(selection.memoryless_nats), "any_found": bool(selection.found)}
    yield Finding("loss", estimate=Estimate(selection.nats), details=losses)
    if data.vocabulary != known.vocabulary:
        yield Finding("rare_symbols", count=len(data.vocabulary.symbols))
    if not design.counted and np.ptp(known.weights):
        yield Finding("weighted")
    if known.given is not None and data.given is None:
        yield Finding("covariates_untried", count=len(known))
    if whole.has_gaps:
        yield Finding("known_past", count=known.token_count, total=whole.token_count)
