"""The study's findings: a paragraph of advice, and one for each reason to doubt it."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from seqprob.compare.own_metrics import Measured, metric_findings
from seqprob.compare.plan import Plan
from seqprob.compare.ranking import Ranking
from seqprob.compare.rows import OUT_OF_TIME, Ablations, Role
from seqprob.data.encoded import unknown_share
from seqprob.data.kind import are_states
from seqprob.findings.record import Finding
from seqprob.metrics.paired import DIGITS, MISSING, Estimate
from seqprob.models.external.scoring import ScoringDistribution


def verdict(
    ranking: Ranking,
    cells: Mapping[str, Mapping[str, Any]],
    failed: Mapping[str, str],
    is_fair: bool,
    ablations: Ablations,
    found: Sequence[str],
    metrics: Sequence[Measured],
    readable: str | None,
    is_refitted: bool,
) -> list[Iterable[Finding]]:
    """`cells` is the table by row. `found` are the covariates that the study's explanation found.

    `readable` names the best row that has tables to read.
    """
    if not ranking.finished:
        return [[Finding("nothing_fitted")]]
    checks = [[Finding("check_failed", name, details={"text": text})] for name, text in failed.items()]
    if ranking.test_nats(ranking.ranked[0]) == math.inf:
        return [[Finding("none_ranked")], *checks, *caveats(ranking)]

    chosen, plan = ranking.recommended, ranking.plan
    advice = [] if is_fair and not chosen.is_in_doubt else [Finding("may_mislead")]
    advice += [_recommendation(ranking), *_on_test_data(ranking), *_beside_the_blend(ranking, readable)]
    if plan.is_cross_validated:
        advice.append(Finding("refitted" if is_refitted else "not_refitted", chosen.name))
    if chosen.only_scores and (others := [row for row in ranking.eligible if not row.only_scores]):
        drawing = min(others, key=ranking.held_out_nats)
        advice.append(Finding("best_for_drawing", drawing.name, against=chosen.name))
    if chosen.has_zero_probabilities:
        advice.append(Finding("unsmoothed", chosen.name))
    if plan.inputs or plan.covariates:
        advice += _worth_of_input(ranking, ablations, found)
    # Nobody asks a model of life courses or cases to be original.
    if "near_copies" not in failed and not are_states(plan.train, plan.kind):
        advice += _novelty(chosen.name, cells[chosen.name])
    if plan.weights:
        advice.append(Finding(f"weights_{plan.weights}"))
    if plan.open_cases and plan.vocabulary.end:
        advice.append(Finding("open_cases", count=plan.open_cases, total=plan.sequences))
    measured = [finding for metric in metrics for finding in metric_findings(metric, ranking)]
    return [[*advice, *_gaps(plan, cells)], measured, *checks, *caveats(ranking)]


def caveats(ranking: Ranking) -> Iterator[list[Finding]]:
    """What the study cannot know of its rows, and where it does not treat them alike."""
    plan, rows = ranking.plan, ranking.finished
    parts = zip(("training", "validation", "test"), plan.shares, strict=True)
    shares = {name: float(share) for name, share in parts if share < 1}
    limits = [Finding("data_sampled", details={"shares": shares})] if shares else []
    limits += [Finding("fit_limited", row.name) for row in rows if row.is_limited]
    limits += [Finding("fit_skipped", row.name) for row in ranking.rows if row.error == OUT_OF_TIME]
    if limits:
        yield [*limits, Finding("more_time")]
    yield from ([Finding("fitted_before", row.name)] for row in rows if row.was_fitted_before)
    scorers = {row.name: row.fitted for row in rows if isinstance(row.fitted, ScoringDistribution)}
    yield from ([Finding("only_scores", name, details={"text": own.caveat})] for name, own in scorers.items())
    if 0 < len(scorers) < len(rows):  # UNKNOWN stands for many symbols, so it is cheaper than any one of them
        held_out = {"test": [f.test for f in plan.folds], "validation": [f.valid for f in plan.folds]}
        if shares := {
            name: share for name, data in held_out.items() if (share := float(unknown_share(data)))
        }:
            yield [Finding("unknown_symbols", name, details={"shares": shares}) for name in scorers]


def _recommendation(ranking: Ranking) -> Finding:
    chosen, best = ranking.recommended, ranking.best
    if len(ranking.finished) == 1:
        return Finding("only_model", chosen.name)
    size = ranking.size(chosen)
    unsure = any(ranking.size(row) < size for row in ranking.tied_with_best)
    sized = all(ranking.size(row) < math.inf for row in ranking.tied_with_best)
    details = {
        "is_blend": chosen.role == Role.BLEND,
        "folds": len(ranking.plan.folds),
        "sized": sized,
        "unsure": unsure or bool(chosen is best and ranking.plan.valid.count < 2),
        "beats_smaller": sized and any(ranking.size(row) < size for row in ranking.eligible),
        "passed_over": [
            row.name
            for row in ranking.finished
            if row not in ranking.eligible and not ranking.held_out_gain(best, row).is_clear_gain
            if ranking.held_out_nats(row) < math.inf
        ],
    }
    if chosen is best:
        return Finding("recommended", chosen.name, details=details)
    return Finding("recommended", chosen.name, against=best.name, count=int(size), details=details)


def _on_test_data(ranking: Ranking) -> Iterator[Finding]:
    chosen, top, seen = ranking.recommended, ranking.ranked[0], ranking.plan.test
    if (nats := ranking.test_nats(chosen)) == math.inf:
        yield Finding("test_impossible", chosen.name, against=top.name)
        return
    sequences = (
        seen.count
        if seen.design.is_text
        else (seen.weights if seen.design.counted else seen.weights > 0).sum()
    )
    in_blocks = seen.unit == "block"
    details = {
        "in_blocks": in_blocks,
        "folds": len(ranking.plan.folds),
        "perplexity": math.exp(min(nats, 700)),
    }
    count = int(seen.lengths.sum() if in_blocks else sequences)
    yield Finding("test_loss", chosen.name, Estimate(nats), count=count, details=details)
    if chosen is not top:
        gap = ranking.test_gain(top, chosen)
        if gap.tied:
            claim = "top_row_unsure" if math.isnan(gap.margin) else "top_row_tied"
        else:  # with folds, only a row that was passed over can be clearly ahead
            claim = "top_row_ahead" if top in ranking.eligible else "top_row_passed_over"
        yield Finding(claim, top.name, gap, chosen.name)
        return
    if chosen.role != Role.BLEND and ranking.ranked[1:]:
        other = ranking.ranked[1]
        if not math.isnan((gap := ranking.test_gain(chosen, other)).margin):
            yield Finding("runner_up_tied" if gap.tied else "runner_up_behind", other.name, gap, chosen.name)


def _beside_the_blend(ranking: Ranking, readable: str | None) -> Iterator[Finding]:
    """If a blend is best: the best single model and the best readable one, and what each gives up."""
    blend = ranking.best
    singles = [row for row in ranking.eligible if row.role != Role.BLEND]
    if blend.role != Role.BLEND or not singles:
        return
    single = min(singles, key=ranking.held_out_nats)
    named = [("best_single", single), *(("best_readable", row) for row in singles if row.name == readable)]
    details = {"is_both": single.name == readable}
    for claim, row in named:
        is_said = row is ranking.recommended and blend is ranking.ranked[0]  # as the gap to the top row
        gap = MISSING if is_said else ranking.test_gain(blend, row)
        yield Finding(claim, row.name, gap, blend.name, details=details)


def _worth_of_input(ranking: Ranking, ablations: Ablations, found: Sequence[str]) -> list[Finding]:
    plan = ranking.plan
    details = {"covariates": len(plan.covariates), "found": list(found), "folds": len(plan.folds)}
    if not any(row.fitted.conditional for row in ranking.finished):
        return [Finding("input_unused", details=details)]
    if not ablations or not all(r.error is None and ranking.test_nats(r) < math.inf for r in ablations[0]):
        return [Finding("input_no_twin", details=details)]
    aware, blind = ablations[0]
    if aware.is_limited or blind.is_limited:
        return [Finding("input_no_time", details=details)]
    gap = ranking.test_gain(aware, blind)

    def worth(claim: str) -> Finding:
        return Finding(claim, aware.name, gap, blind.name, details=details)

    if math.isnan(gap.margin):
        return [worth("input_unsure")]
    if found and gap.tied:
        return [worth("input_unconfirmed")]
    if not gap.is_clear_gain:
        can_fold = not (plan.is_cross_validated or plan.given or plan.design.method == "chronological")
        hidden = Finding("input_may_hide", details={"can_fold": can_fold})
        return [worth("input_no_gain"), *([hidden] if plan.covariates and gap.tied else [])]
    plain = (row for row in ranking.eligible if not row.fitted.conditional)
    other = min(plain, key=ranking.held_out_nats, default=blind)
    lead = ranking.test_gain(aware, other)
    doubt = Finding("input_not_ahead", aware.name, lead, other.name, details=details)
    return [worth("input_worth"), *([] if lead.is_clear_gain else [doubt])]


def _gaps(plan: Plan, cells: Mapping[str, Mapping[str, Any]]) -> Iterator[Finding]:
    count, symbols = plan.gaps
    if count:
        yield Finding("gaps", count=count, total=symbols)
        for name, own in cells.items():
            # The Monte Carlo error matters only if it is large beside the gap to the top row and its margin.
            if own.get("estimate_se", 0) > max(own["gap_margin"] / 3, own["gap"] / 5, 10**-DIGITS / 2):
                yield Finding("rough_sum", name)


def _novelty(name: str, cells: Mapping[str, Any]) -> Iterator[Finding]:
    claim = "novelty" if math.isnan(cells.get("copied_run", math.nan)) else "copied_run"
    own, held_out = cells[claim], cells[f"holdout_{claim}"]
    if not (math.isnan(own) or (claim == "novelty" and min(own, held_out) > 0.9995)):
        yield Finding(claim, name, Estimate(own), details={"held_out": held_out})
