"""The study's conclusion, in two or three plain sentences."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def verdict(
    table: pd.DataFrame, rows: int, row_noun: str, blends: Collection[str], blind: Collection[str]
) -> str:
    """`blind` names the models that ignore the inputs of a conditional study."""
    finite = table[table["holdout_ll"] > -math.inf]
    if table["error"].notna().all():
        return "No model could be fitted. The reason for each is in its row."
    if finite.empty:
        return (
            "Every model found a held-out sequence impossible, so none can be ranked. Add a smoothed model."
        )
    name, top = str(finite.index[0]), finite.iloc[0]
    sentences = [
        f"The best model is {name}, at {top['nats_per_token']:.3f} nats per token "
        f"(perplexity {top['perplexity']:.2f}) on {rows:,} held-out {row_noun}{'s' * (rows != 1)}.",
        _rivals(finite, row_noun, blends),
        _worth_of_input(finite, blind) if blind else _novelty(top),
    ]
    return " ".join(filter(None, sentences))


def _rivals(table: pd.DataFrame, row_noun: str, blends: Collection[str]) -> str:
    others = table.iloc[1:]
    if others.empty:
        return ""
    if tied := [str(name) for name in others.index[others["tied"]]]:
        return (
            f"{_listed(tied)} {'is' if len(tied) == 1 else 'are'} tied with it: the gap is within the noise."
        )
    runner_up = others.iloc[0]
    is_best_single = table.index[0] in blends and others.index[0] not in blends
    role = "The best single model" if is_best_single else "The runner-up"
    return (
        f"{role}, {others.index[0]}, is clearly behind, "
        f"by {-runner_up['delta']:.3f} ± {runner_up['delta_margin']:.3f} nats per {row_noun} (95% interval)."
    )


def _worth_of_input(table: pd.DataFrame, blind: Collection[str]) -> str:
    is_blind = table.index.isin(blind)
    if is_blind.all() or not is_blind.any():
        return ""
    worth = table["nats_per_token"][is_blind].min() - table["nats_per_token"][~is_blind].min()
    if worth <= 0:
        return "No model gained anything from the input."
    return f"The input is worth {worth:.3f} nats per token over the best model that ignores it."


def _novelty(top: pd.Series) -> str:
    if not math.isnan(top.get("copied_run", math.nan)):
        return (
            f"Text drawn from {top.name} copies the training text in runs of {top['copied_run']:.1f} symbols "
            f"on average, against {top['holdout_copied_run']:.1f} for the held-out text."
        )
    if math.isnan(top["novelty"]):
        return ""
    return (
        f"{top['novelty']:.0%} of the draws from {top.name} are new, not copies of training sequences, "
        f"against {top['holdout_novelty']:.0%} of the held-out ones."
    )


def _listed(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
