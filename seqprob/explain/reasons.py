"""An explanation's findings, and the significant effects that serve as their examples."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.data.covariates import spelling
from seqprob.data.design import design_of
from seqprob.data.encoded import Encoded
from seqprob.data.symbols import END
from seqprob.explain.folds import Folding, are_tied
from seqprob.explain.steps import ALPHA, DEEPEST, Selection
from seqprob.findings.record import Finding
from seqprob.inference.unfinished import cases_of
from seqprob.metrics.paired import MISSING, Estimate
from seqprob.models.loglinear.distribution import LogLinearDistribution
from seqprob.models.loglinear.names import INDIVIDUAL, PAST, TERMS
from seqprob.models.loglinear.units import Tally, scored

if TYPE_CHECKING:
    import pandas as pd

FEWEST_CASES = 10  # on each side of a comparison
EXAMPLES, DIFFERENCES = 2, 3  # terms that get an example; transitions that are described for a covariate
AGREEING = 1.25  # shares stand beside an odds ratio only if their own ratio is within this factor of it


def is_covariate(term: str) -> bool:
    return term not in (*TERMS, INDIVIDUAL)


def described_effects(fitted: LogLinearDistribution, selection: Selection) -> pd.DataFrame:
    """All effects, the best supported first, with `outcome` and `place` in words, and `is_sure`.

    Bonferroni's rule is applied within each term, unless a single transition was what found it. The plain
    counts must point the same way as the odds ratio, so that a reader who checks is not misled.
    """
    table, terms = fitted.effects(full=True), fitted.terms
    is_fit = np.fmin(table["total"], table["other_total"]) >= FEWEST_CASES
    is_fit &= ~((table["share"] - table["other_share"]) * (table["odds_ratio"] - 1) < 0)
    p_values = table["p_value"].where(is_fit).groupby(table["term"])
    is_local = table["term"].isin([name for name, step in selection.steps.items() if step.is_local])
    tests = p_values.transform("size").mask(is_local & (p_values.rank(method="first") == 1), 1)
    # The pool's effects mix a term's own with the differences between individuals that it was found beyond.
    found = selection.found
    is_mixed = table["term"].isin(set(found[[*found, INDIVIDUAL].index(INDIVIDUAL) :]) & set(PAST))
    with np.errstate(divide="ignore"):
        least = np.maximum(np.log(table["low"]), -np.log(table["high"]))
    # Its support is the count of the outcome or of its absence, whichever is rarer; observed or expected.
    expected = table["total"] * table["other_share"]
    weight = least * np.sqrt(
        np.fmax(*(np.minimum(n, table["total"] - n) for n in (table["count"], expected)))
    )

    def word(outcome: Any) -> str:
        return "the end" if outcome is END else terms.word(fitted.vocabulary.index(outcome))

    is_named = table["outcome"].notna()
    table = table.assign(
        is_sure=is_fit & (table["p_value"] * tests < ALPHA) & ~is_mixed,
        is_named=is_named,
        is_stay=is_named & (table["outcome"] == table["previous"]),
        outcome=["that symbol" if each is None else word(each) for each in table["outcome"]],
        place=[
            "at the start" * terms.is_crossed if p is None else f"after {word(p)}" for p in table["previous"]
        ],
    )
    return table.loc[weight.sort_values(ascending=False, kind="stable").index]


def what_matters(selection: Selection, effects: pd.DataFrame, noun: str, unit: str) -> Iterator[Finding]:
    """The terms that matter, in order, and those that do not. `unit` is what an individual is."""
    steps, found = selection.steps, selection.found
    details: dict[str, Any] = {"noun": noun, "unit": unit, "any_found": bool(found)}
    if not found:
        yield Finding("nothing_found", details=details)
    gaining = [term for term in found if steps[term].strength[0]]
    details |= {"any_gain": bool(gaining), "rises": bool(selection.trend > 0)}
    shown, claim = [term for term in gaining if term != "previous"][:EXAMPLES], "term_found"
    for rank, term in enumerate(gaining, 1):
        claim = "term_also_found" if rank > 2 and term not in shown else claim
        is_largest = all(steps[term].gain.mean >= steps[other].gain.mean for other in found)
        yield Finding(
            claim, term, steps[term].gain, details=details | {"rank": rank, "is_largest": is_largest}
        )
        own = effects[effects["is_sure"] & (effects["term"] == term)].sort_values("is_stay", kind="stable")
        if term in shown and term in TERMS and len(own):
            yield _effect(own.iloc[0], found)
    absent = [term for term, step in steps.items() if not step.found]
    claims = {
        "term_found_without_gain": [term for term in found if term not in gaining],
        "duration_trend": ["duration"] * ("duration" in found and steps["duration"].is_local),
        "term_or_individual": [term for term in found if term in PAST and steps[term].within >= ALPHA],
        "term_not_within": selection.mimics,
        "term_not_found": [term for term in absent if term not in [*selection.mimics, *selection.units]],
        "term_displaced": selection.displaced,
    }
    yield from (Finding(c, term, steps[term].gain, details=details) for c in claims for term in claims[c])
    for term, (column, count) in sorted(selection.units.items(), key=lambda pair: pair[1]):
        own_details = details | {"is_found": steps[term].found}
        yield Finding("covariate_units", term, steps[term].gain, column, count=count, details=own_details)


def how_far_back(selection: Selection, noun: str, unit: str) -> Iterator[Finding]:
    memory, found = selection.memory, selection.found
    *_, shorter, depth = [0, 0, *(n for n, step in enumerate(memory, 1) if step.found)]
    # Every term of the past but `history` may look further back than the depths that were found.
    is_deepest = depth == DEEPEST or bool(set(found) & set(PAST) - {"history"})
    details = {"noun": noun, "unit": unit, "is_deepest": is_deepest, "shorter": max(shorter, 1)}
    if depth > 1:
        yield Finding("memory", estimate=memory[depth - 1].gain, count=depth, details=details)
        others = [term for term in found if term == INDIVIDUAL or is_covariate(term)]
        yield from (Finding("memory_may_reflect", term, details=details) for term in others)
    elif depth and not set(found) & set(PAST):
        # Where the pool gains from a second symbol, that is not memory, and its size would only confuse.
        second = memory[1].gain if memory[1:] and not memory[1].strength[0] else MISSING
        details["second_tried"] = second is not MISSING
        yield Finding("memory_of_one", estimate=second, count=1, details=details)
    elif memory and not set(found) & set(PAST):
        yield Finding("no_memory", count=0, details=details)


def differences(term: str, effects: pd.DataFrame, found: list[str], may_bend: bool) -> Iterator[Finding]:
    """The transitions that a covariate changes."""
    every = effects[effects["term"] == term]
    own = every[every["is_sure"]].drop_duplicates(["place", "outcome"])
    moves = own[~own["is_stay"] | ~own["place"].duplicated(keep=False)]  # staying only mirrors leaving
    is_binary = moves["place"].map(every.groupby("place")["outcome"].nunique()) == 2
    moves = moves[~(is_binary & moves["place"].duplicated())]  # and one of two outcomes the other
    yield Finding("covariate_differs" if len(own) else "covariate_spread", term, count=len(own))
    for _, effect in moves.head(DIFFERENCES).iterrows():
        ranges = every[(every["place"] == effect["place"]) & (every["outcome"] == effect["outcome"])]
        ranges = ranges[ranges["against"] == effect["against"]].sort_index()
        is_curve = may_bend and math.isnan(effect["step"]) and effect["against"] != "its mean"
        yield _curve(ranges) if is_curve else _effect(effect, found)


def _effect(row: Any, found: list[str]) -> Finding:
    """One row of `described_effects`."""
    details = {name: row[name] for name in ("context", "level", "place", "outcome")}
    details |= {name: float(row[name]) for name in ("share", "other_share", "other_count", "other_total")}
    details["adjusted"] = [term for term in found if term not in (row["term"], "previous", INDIVIDUAL)]
    with np.errstate(divide="ignore", invalid="ignore"):
        crude = np.divide(row["share"] * (1 - row["other_share"]), row["other_share"] * (1 - row["share"]))
        agrees = crude in (0, math.inf) or abs(np.log(crude / row["odds_ratio"])) < np.log(AGREEING)
    claim = "term_effect" if row["term"] in TERMS else "level_effect" if agrees else "adjusted_effect"
    if not row["is_named"]:
        claim = "symbol_effect"
    elif not math.isnan(row["step"]):
        claim, details["step"] = "number_effect", spelling(row["step"])
    ratio, interval = Estimate(row["odds_ratio"]), (row["low"], row["high"])
    return Finding(claim, row["term"], ratio, row["against"], interval, row["count"], row["total"], details)


def _curve(ranges: pd.DataFrame) -> Finding:
    """From the rows that set each range of a number against the lowest."""
    first = ranges.iloc[0]
    rates = ranges.head(1)[["against", "other_share", "other_count", "other_total"]].to_numpy().tolist()
    rates += ranges[["level", "share", "count", "total"]].to_numpy().tolist()
    details = {"place": first["place"], "outcome": first["outcome"], "rates": rates}
    return Finding("number_curve", first["term"], details=details)


def method(
    selection: Selection, folding: Folding, whole: Encoded, sample: Encoded, source: str
) -> Iterator[Finding]:
    """How the figures came about. `source` names `whole`; the folds hold a `sample` of it, or all of it."""
    data, design, seen = folding.data, design_of(whole), folding.observations

    def size(rows: Encoded) -> int:
        return round(rows.token_count) if design.counted else int(rows.observed_lengths.sum())

    longest = int(data.lengths.max())
    details = {
        "folds": len(folding.parts),
        "blocks": len(data) if design.is_text else 0,
        "longest": longest if size(sample) < size(whole) and np.mean(whole.lengths > longest) > 0.1 else 0,
    }
    yield Finding("method", source, count=size(sample), total=size(whole), details=details)
    if folding.has_groups and not design.is_text:
        yield Finding("groups", count=seen.count)
    losses = {"memoryless": float(selection.memoryless_nats), "any_found": bool(selection.found)}
    losses["has_end"] = bool(whole.vocabulary.end)
    yield Finding("loss", estimate=Estimate(selection.nats), details=losses)
    if data.vocabulary != whole.vocabulary:
        yield Finding("rare_symbols", count=len(data.vocabulary.symbols))
    if not design.counted and np.ptp(whole.weights):
        yield Finding("weighted")
    if len(data) > cases_of(data)[-1] + 1:
        yield Finding("open_steps", count=int(sample.are_open.sum()))
    if whole.given is not None and data.given is None:
        yield Finding("covariates_untried", count=len(whole))
    if not scored(data).all():
        causes = {"has_gaps": bool(sample.has_gaps), "has_ties": bool(are_tied(sample).any())}
        yield Finding("steps_used", count=Tally.of(data).counts.sum(), total=size(sample), details=causes)
