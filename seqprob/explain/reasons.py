"""An explanation in plain sentences, and the significant effects that serve as their examples."""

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
from seqprob.metrics.paired import DIGITS, Difference
from seqprob.models.covariates import GIVEN
from seqprob.models.loglinear.distribution import LogLinearDistribution
from seqprob.models.loglinear.names import TERMS
from seqprob.utils.text import counted, listed, percent, plural

if TYPE_CHECKING:
    import pandas as pd

PHRASES = {
    "previous": "the previous {}",
    "history": "what came before the previous {}",
    "position": "the position in the sequence",
    "duration": "how long the present {} has lasted",
    "seen": "which {1} have already occurred",
    "recency": "how long ago each {} last occurred",
    "repeat": "what followed the same pattern earlier in the sequence",
}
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
    table = table.assign(is_stay=table["outcome"].notna() & (table["outcome"] == table["previous"]))
    table = table.loc[weight[is_sure & ~disagrees].sort_values(ascending=False, kind="stable").index]
    words = [
        "that symbol" if o is None else "the end" if o is END else fitted.terms.word(vocabulary.index(o))
        for o in table["outcome"]
    ]
    return table.assign(outcome=words).reset_index(drop=True)


def findings(selection: Selection, effects: pd.DataFrame, noun: str) -> str:
    """What matters, in order, and what does not."""

    def phrase(term: str) -> str:
        return PHRASES[term].format(noun, plural(noun)) if term in TERMS else _named(term)

    steps, found = selection.steps, selection.found
    rest = listed([phrase(term) for term in steps if term not in found], "or")
    if not found:
        return (
            f"Nothing was found that helps to predict the next {noun}. No gain can be detected from {rest}."
        )
    shown = [term for term in found if term != "previous"][:EXAMPLES]

    def example(term: str) -> str:
        own = effects[effects["term"] == term].sort_values("is_stay", kind="stable")
        return (
            f" For example, {_described(own.iloc[0])}."
            if term in shown and term in TERMS and len(own)
            else ""
        )

    first, later = found[0], found[1:]
    is_largest = all(steps[first].gain.mean >= steps[term].gain.mean for term in later)
    opening = "What matters most is" if is_largest else "First comes"
    sentences = [
        f"{opening} {phrase(first)}: knowing that lowers the loss by {amount(steps[first].gain)} nats per "
        f"token.{example(first)}"
    ]
    while later and (len(sentences) == 1 or later[0] in shown):
        term, *later = later
        link = "Next comes" if len(sentences) == 1 else "Then comes"
        sentences.append(f"{link} {phrase(term)} ({amount(steps[term].gain)}).{example(term)}")
    if later:
        more = listed([f"{phrase(term)} ({amount(steps[term].gain)})" for term in later])
        sentences.append(f"There is more to gain from {more}.")
    if rest:
        sentences.append(f"Beyond that, no gain can be detected from {rest}.")
    if displaced := [phrase(term) for term in selection.displaced]:
        sentences.append(
            f"With fewer terms in the model there was a gain from {listed(displaced)}, so a term that was "
            f"found may be standing in for {'one of those' if displaced[1:] else 'that'}."
        )
    return " ".join(sentences)


def how_far_back(memory: Sequence[Step], found: Sequence[str], noun: str) -> str:
    depth = max((number for number, step in enumerate(memory, 1) if step.found), default=0)
    opening = f"Going by the last few {plural(noun)} alone,"
    if not depth:
        return f"{opening} no memory can be detected." if memory else ""
    if depth == 1:
        nothing = f": a second gains {amount(memory[1].gain)} nats per token" if len(memory) > 1 else ""
        return f"{opening} no memory can be detected beyond the previous one{nothing}."
    reach = (
        f"at least {depth} steps" if depth == DEEPEST else f"{depth} steps, as far as can be detected here"
    )
    others = [_named(term) for term in found if term == "position" or term not in TERMS]
    caution = f" Some of it may only reflect {listed(others)}." if others else ""
    return (
        f"{opening} memory goes back {reach}. The furthest of those gains {amount(memory[depth - 1].gain)} "
        f"nats per token.{caution}"
    )


def differences(found: Sequence[str], effects: pd.DataFrame) -> Iterator[str]:
    """A paragraph for each covariate that was found."""
    for term in (term for term in found if term not in TERMS):
        own = effects[effects["term"] == term].drop_duplicates(["previous", "outcome"])
        if own.empty:
            yield f"The effect of {_named(term)} is spread out: no single transition differs beyond noise."
            continue
        # Staying is only the mirror image of leaving.
        moves = own[~own["is_stay"] | ~own["previous"].duplicated(keep=False)]
        examples = [_described(effect) for _, effect in moves.head(DIFFERENCES).iterrows()]
        verb = "differs" if len(own) == 1 else "differ"
        head = f"With {_named(term)}, {counted(len(own), 'transition')} {verb} beyond noise."
        yield " ".join([head, *(f"{text[0].upper()}{text[1:]}." for text in examples)])


def method(selection: Selection, folding: Folding, whole: Encoded, source: str) -> str:
    """How the figures came about. `source` names `whole`, of which the folds may hold a sample."""
    data = folding.data
    is_counted = design_of(whole).counted
    size, full = (round(each.token_count) if is_counted else len(each.tokens) for each in (data, whole))
    used = f"{source} ({counted(size, 'token')})"
    if size < full:
        used = f"a random sample of {size:,} tokens from the {full:,} of {source}"
    if design_of(whole).is_text:
        used += f", cut into {counted(len(data), 'block')}"
    elif size < full and np.sum(whole.lengths > data.lengths.max()) > 0.1 * len(whole):
        used += f", which holds no more than the first {data.lengths.max():,} steps of a sequence"
    reached = f", and {selection.nats:.3f} with the terms found" if selection.found else ""
    text = (
        f"These figures come from {len(folding.parts)}-fold cross-validation on {used}. The loss is how "
        "surprised a model is by data that it has not seen, in nats per token; a token is a symbol, or the "
        f"end of a sequence. It is {selection.memoryless_nats:.3f} with symbol frequencies alone{reached}. "
        "Each gain is over the terms before it, with its 95% margin, and the chance of any false finding is "
        "held to 5%. A term that helps to predict need not be a cause."
    )
    if data.vocabulary != whole.vocabulary:
        text += f" Symbols beyond the {len(data.vocabulary.symbols)} commonest count as one, UNKNOWN."
    if not is_counted and np.ptp(whole.weights):
        text += " Counts and shares are weighted."
    if whole.given is not None and data.given is None:
        text += f" The covariates were not tried, since there are only {counted(len(whole), 'sequence')}."
    return text


def _named(term: str) -> str:
    return "the input" if term == GIVEN else term


def _described(effect: Any) -> str:
    """One row of `sure_effects` as a clause."""
    term, context, against, outcome = effect[["term", "context", "against", "outcome"]]
    ratio, low, high = (_ratio(effect[name]) for name in ("odds_ratio", "low", "high"))
    interval = f"95% interval {low} to {high}"
    if outcome == "that symbol":
        other = "one that followed no match" if term == "repeat" else "the average one that has occurred"
        return f"a symbol that {context} has {ratio} times the odds ({interval}) of {other}"
    if math.isnan(effect["other_total"]):
        step, _, place = context.partition(" more")
        odds = f"the odds of {outcome}{place.removeprefix(',')}"
        return f"raising {term} by {step} multiplies {odds} by {ratio} ({interval})"
    lead, elsewhere, adjusted = "at" if term == "position" else "when", "otherwise", ""
    if term not in TERMS:
        lead, elsewhere = (
            f"when {_named(term)} is",
            f"when it is {'not' if against == 'its mean' else against}",
        )
        adjusted = f"; all else equal, the odds ratio is {ratio} ({interval})"
    count, total, others, other_total = effect[["count", "total", "other_count", "other_total"]]
    return (
        f"{lead} {context}, {outcome} comes next {percent(count / total)} of the time ({count:,.0f} of "
        f"{total:,.0f}), against {percent(others / other_total)} ({others:,.0f} of {other_total:,.0f}) "
        f"{elsewhere}{adjusted}"
    )


def _ratio(value: float) -> str:
    """An odds ratio, with two significant figures of its distance from 0 or 1, whichever is nearer."""
    if not 0 < value < math.inf:
        return "0" if value == 0 else "infinity"
    distance = min(value, abs(value - 1)) or 1
    return f"{value:,.{np.clip(1 - math.floor(math.log10(distance)), 0, 6)}f}"


def amount(gain: Difference) -> str:
    """A gain and its margin, with up to two more decimals than usual if the margin is small."""
    digits = DIGITS + int(0 < gain.margin < 10**-DIGITS) + int(0 < gain.margin < 10 ** -(DIGITS + 1))
    return f"{gain.mean:z.{digits}f} ± {max(gain.margin, 10**-digits):.{digits}f}".replace("-", "−")
