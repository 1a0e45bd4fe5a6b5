"""The first screen: the findings that a reader would not have guessed, in percentages and counts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, zip_longest
from typing import TYPE_CHECKING, Any, NamedTuple

from seqprob.findings.wording import BRIEF, compiled
from seqprob.metrics.paired import Estimate

if TYPE_CHECKING:
    import pandas as pd

Row = Mapping[Any, Any]  # of a table of findings, with its details beside its columns
Bars = Sequence[tuple[str, float]]  # shares, each with its label

MOST = 3
# The claims that may lead, the most telling first. The two kinds take turns, with one finding for a term.
OF_COVARIATES = ("consequence", "level_effect", "number_curve", "adjusted_effect", "number_effect")
OF_THE_PAST = ("term_effect", "symbol_effect", "duration_trend", "memory", "memory_of_one")
ON_COVARIATES = ("covariate_units", "covariate_changes")  # how one was tested, which its finding rests on
FOUND = ("term_found", "term_also_found", "term_found_without_gain")


class Headline(NamedTuple):
    sentence: str
    bars: Bars = ()
    doubts: Sequence[str] = ()


def rows_of(findings: pd.DataFrame) -> list[Row]:
    subjects = findings.groupby("claim")["subject"].agg(list)
    return [
        {**row, **row["details"], "subjects": subjects[row["claim"]]} for row in findings.to_dict("records")
    ]


def brief(row: Row, **more: Any) -> str:
    """The finding's sentence, or a plainer one if that is in nats or leans on its neighbours."""
    if row["claim"] not in BRIEF:
        return str(row["sentence"])
    estimate = Estimate(row["estimate"], margin=row["high"] - row["estimate"])
    return compiled(BRIEF[row["claim"]]).render({**row, "estimate": estimate, **more})


def headlines(findings: pd.DataFrame) -> tuple[list[Headline], Headline | None]:
    """Of an explanation: its leading findings, and a sentence on all that it found.

    Each doubt stands with the finding that it concerns, or else with that last sentence.
    """
    rows = rows_of(findings)
    noun = next((row["noun"] for row in rows if "noun" in row), "symbol")
    found = [row for row in rows if row["claim"] in FOUND]
    terms = [row["subject"] for row in found]
    # Where the term `history` was not found, other terms account for what looks like memory.
    telling = [row for row in rows if row["claim"] != "memory" or "history" in terms]
    # A level that rules a symbol out has mostly been recorded afterwards.
    late = [row["subject"] for row in rows if row["claim"] == "covariate_excludes"]
    telling = [row for row in telling if row["subject"] not in late]
    turns = zip_longest(_best_of(telling, OF_COVARIATES), _best_of(telling, OF_THE_PAST))
    leading = [row for row in chain.from_iterable(turns) if row][:MOST]
    doubts = [
        row
        for row in rows
        if row["doubt"] or (row["claim"] in ON_COVARIATES and row["subject"] in terms)
        if row["claim"] != "memory_may_reflect" or any(each["claim"] == "memory" for each in leading)
    ]
    places = [next((each for each in leading if _concerns(doubt, each)), None) for doubt in doubts]

    def beside(row: Row | None) -> list[str]:
        own = (doubt for doubt, place in zip(doubts, places, strict=True) if place is row)
        return _once(brief(doubt, is_beside=row is not None) for doubt in own)

    shown = [Headline(brief(row, noun=noun), list(_bars(row)), beside(row)) for row in leading]
    if found:
        whole = brief({**found[0], "claim": "terms_found"}, subjects=terms)
    else:  # nothing was found, or only the words were stored
        whole = rows[0]["sentence"] if rows else ""
    return shown, Headline(whole, doubts=beside(None)) if whole else None


def advice(findings: pd.DataFrame, chances: Bars) -> Headline:
    """Of a study: which model to use and why, with each reason to doubt it.

    `chances` has one over the perplexity of the recommended model, and then of the plain ones beside it.
    """
    rows = rows_of(findings)
    opening = [row for row in rows if row["paragraph"] == 0]
    # A doubt in the first paragraph leans on the sentence before it, so it stays there.
    sentence = " ".join(_once(brief(row, chances=chances) for row in opening))
    doubts = findings[(findings["paragraph"] > 0) & (findings["doubt"] | (findings["claim"] == "stored"))]
    paragraphs = [" ".join(_once(own)) for _, own in doubts.groupby("paragraph")["sentence"]]
    return Headline(sentence, chances if any(row["claim"] == "test_loss" for row in rows) else (), paragraphs)


def _best_of(rows: Sequence[Row], claims: Sequence[str]) -> list[Row]:
    """For each term, its most telling finding. Those with shares to show come first."""
    best: dict[str, Row] = {}
    own = (row for row in rows if row["claim"] in claims)
    for row in sorted(own, key=lambda row: claims.index(row["claim"])):
        best.setdefault(row["subject"], row)
    return list(best.values())


def _concerns(doubt: Row, finding: Row) -> bool:
    if doubt["claim"] == "memory_may_reflect":
        return bool(finding["claim"] == "memory")
    return bool(doubt["subject"] and doubt["subject"] == finding["subject"])


def _bars(row: Row) -> Iterator[tuple[str, float]]:
    match row["claim"]:
        case "consequence":
            yield from ((row["level"], row["estimate"]), (row["against"], row["other"]))
        case "level_effect" | "adjusted_effect":
            yield from ((row["level"], row["share"]), (row["against"], row["other_share"]))
        case "number_curve":
            yield from ((level, share) for level, share, *_ in row["rates"])
        case "term_effect" | "symbol_effect":
            yield row["level"] or row["context"], row["share"]
            if row["other_total"] > 0:
                yield "otherwise", row["other_share"]


def _once(sentences: Iterable[str]) -> list[str]:
    return list(filter(None, dict.fromkeys(sentences)))
