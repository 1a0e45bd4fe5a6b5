"""Checks on a study's data: is this a fair test of the models, and a large enough one?"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from seqprob.checks.leakage import near_copies
from seqprob.checks.shift import shift
from seqprob.compare.plan import Plan
from seqprob.data.encoded import unknown_share
from seqprob.data.symbols import GAP
from seqprob.utils.text import counted, listed, percent

if TYPE_CHECKING:
    import pandas as pd

FEWEST_OBSERVATIONS, FEWEST_EFFECTIVE = 30, 10
FEWEST_TEXT_TOKENS = 2000
MOST_UNSEEN, MOST_UNKNOWN = 0.01, 0.2  # of the test symbols; the second if models could learn UNKNOWN
NEARLY_ALL_UNSEEN, NEARLY_ALL_SINGLE = 0.9, 0.98


class Check(NamedTuple):
    passed: bool
    message: str


class Checked(NamedTuple):
    """A check of a model, with the tables behind its figures."""

    check: Check
    evidence: Mapping[str, pd.DataFrame]


def run_checks(plan: Plan) -> dict[str, Check]:
    """The checks that apply to this data, the most serious first."""
    found = {
        "near_copies": near_copies(plan),
        "shift": shift(plan),
        "unknown_symbols": _unknown_symbols(plan),
        "test_size": _test_size(plan),
    }
    return {name: Check(*outcome) for name, outcome in found.items() if outcome}


def is_fair(checks: Mapping[str, Check]) -> bool:
    """Whether the test data stands for new data from the training data's source."""
    return all(checks[name].passed for name in ("near_copies", "shift") if name in checks)


def question(plan: Plan, reading: Mapping[str, Any]) -> str | None:
    """A question to replace the verdict, if it looks as if the wrong column or unit was read."""
    train = plan.train
    single = np.mean(train.lengths <= 2) if train.vocabulary.end else 0
    may_be_labels = plan.inputs and not reading.get("symbol")
    if single >= NEARLY_ALL_SINGLE and not may_be_labels:
        fact = f"{percent(single)} of the sequences have no more than one symbol"
        ask = "Is each line or row really a whole sequence? See --unit, --separator and --format."
        if reading.get("symbol"):
            ask = f"Is {reading['id']!r} (--id) really the column that names each case, and not each event?"
        return f"{fact}, so there is no order to explain. {ask}"
    share = unknown_share([fold.test for fold in plan.folds])
    if min(share, unknown_share([fold.valid for fold in plan.folds])) >= NEARLY_ALL_UNSEEN:
        ask = "Is a symbol what you meant it to be? See --unit, --separator and --min-count."
        if column := reading.get("symbol"):
            ask = f"Is {column!r} (--symbol) really the column of activities, and not an id or a time?"
        return f"{percent(share)} of the test symbols are unknown to the models, so nothing is learned. {ask}"
    return None


def _unknown_symbols(plan: Plan) -> tuple[bool, str] | None:
    if not plan.vocabulary.unknown:
        return None
    share = unknown_share([fold.test for fold in plan.folds])
    if not share:
        return True, "Every test symbol is in the vocabulary."
    counts: dict[Any, float] = {}
    for fold in plan.folds:
        for symbol, count in zip(fold.test_corpus.symbols, fold.test_corpus.symbol_counts(), strict=True):
            if count and symbol is not GAP and symbol not in fold.vocabulary:
                counts[symbol] = counts.get(symbol, 0) + count
    examples = listed([f"{symbol!r:.40}" for symbol in sorted(counts, key=lambda s: -counts[s])[:3]])
    such_as = f", such as {examples}," if examples else ""
    fact = f"Symbols outside the vocabulary{such_as} make up {percent(share)} of the test data."
    if unknown_share([fold.train for fold in plan.folds]):
        if share < MOST_UNKNOWN:
            return True, f"{fact} The models learned how often that happens."
        return False, (
            f"{fact} They count as one symbol, which makes every loss look better than it is. "
            "Use smaller symbols (--unit) or more data, and a min_count (--min-count) of no more than 2."
        )
    if share < MOST_UNSEEN:
        return True, fact
    return False, (
        f"{fact} No model could learn how often that happens, so the ranking partly reflects their guesses. "
        "Set min_count=2 (--min-count 2) to let them learn it."
    )


def _test_size(plan: Plan) -> tuple[bool, str]:
    seen = plan.test
    if seen.are_identical and seen.weights.sum() > 1:
        return False, "All the test data is the same sequence, so there are no error bars. Add other data."
    if seen.unit == "block":
        size, enough = counted(int(seen.lengths.sum()), "token"), seen.lengths.sum() >= FEWEST_TEXT_TOKENS
    else:
        size, enough = counted(seen.count, plan.observation), seen.count >= FEWEST_OBSERVATIONS
        if enough and seen.effective_count < FEWEST_EFFECTIVE:
            size = f"worth about {seen.effective_count:.0f} of its {size}, as a few hold most tokens"
            enough = False
    if enough:
        return True, f"The error bars rest on {size} of test data."
    if len(plan.folds) > 1:
        data = "unrelated data" if plan.design.method == "similarity" else "data"
        advice = f"Only more {data} can mend that."
    elif plan.given or plan.design.method == "chronological":
        advice = "Test on more data, or pool the data and use folds=5 (--folds 5) with a random split."
    else:
        advice = "Use folds=5 (--folds 5) to test on all the data."
    effect = "there are no error bars" if seen.count < 2 else "error bars are rough, and a tie says little"
    return False, f"The test data is only {size}, so {effect}. {advice}"
