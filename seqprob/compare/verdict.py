"""The study's conclusion in plain sentences: a paragraph of advice, and one for each reason to doubt it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from seqprob.compare.limits import time_caveats
from seqprob.compare.own_metrics import Measured, in_words
from seqprob.compare.plan import Plan
from seqprob.compare.ranking import Ranking
from seqprob.compare.rows import Ablations, Role
from seqprob.data.encoded import unknown_share
from seqprob.data.kind import are_states
from seqprob.metrics.paired import DIGITS, Difference
from seqprob.models.external.scoring import ScoringDistribution
from seqprob.utils.text import counted, listed, percent

WEIGHTS = {
    "counts": "Weights were used as counts, so a row of weight 3 is three sequences; if they are survey "
    "weights, use weight_kind='sampling' (--weight-kind sampling).",
    "rows": "Weights were used, and each row was held out whole.",
    "sampling": "Survey weights were used, in the fits and in the losses.",
    "fractions": "Weights were used, as fractional counts.",
}


def verdict(
    ranking: Ranking,
    cells: Mapping[str, Mapping[str, Any]],
    failed: Mapping[str, str],
    is_fair: bool,
    ablations: Ablations,
    found: Sequence[str],
    metrics: Sequence[Measured],
) -> str:
    """`cells` is the table by row. `found` are the covariates that the study's explanation found."""
    if not ranking.finished:
        return "No model could be fitted. The reason for each is in its row."
    doubts = [f"The check {name} failed. {message}" for name, message in failed.items()]
    doubts += caveats(ranking)
    if ranking.test_nats(ranking.ranked[0]) == math.inf:
        advice = [
            "Every model found a test sequence impossible, so none can be ranked. Add a smoothed model."
        ]
        return "\n\n".join(advice + doubts)

    chosen, plan = ranking.recommended, ranking.plan
    advice = [
        "" if is_fair and not chosen.is_in_doubt else "This ranking may mislead: see below.",
        _recommendation(ranking),
        _on_test_data(ranking),
        _for_drawing(ranking),
        f"Without smoothing, {chosen.name} finds some sequences impossible."
        if chosen.has_zero_probabilities
        else "",
        _worth_of_input(ranking, ablations, found) if plan.inputs or plan.covariates else "",
        "" if "near_copies" in failed else _novelty(cells[chosen.name], plan),
        WEIGHTS[plan.weights] if plan.weights else "",
        _gaps(ranking, cells),
    ]
    measured = " ".join(filter(None, (in_words(metric, ranking) for metric in metrics)))
    return "\n\n".join(filter(None, [" ".join(filter(None, advice)), measured, *doubts]))


def caveats(ranking: Ranking) -> list[str]:
    """What the study cannot know of its rows, and where it does not treat them alike."""
    scorers = {r.name: r.fitted for r in ranking.finished if isinstance(r.fitted, ScoringDistribution)}
    return [
        *time_caveats(ranking),
        *(
            f"{row.name} was fitted beforehand, wholly or in part, so it may have seen the test data. If it "
            "did, its scores are too good. To be sure, enter the model unfitted."
            for row in ranking.finished
            if row.was_fitted_before
        ),
        *(f"{name} only scores whole sequences. {fitted.caveat}" for name, fitted in scorers.items()),
        *(_unknown_symbols(list(scorers), ranking.plan) if 0 < len(scorers) < len(ranking.finished) else ()),
    ]


def _unknown_symbols(scorers: Sequence[str], plan: Plan) -> Iterator[str]:
    """UNKNOWN stands for many symbols at once, so it is cheaper than any one of them."""
    shares = {
        "test": unknown_share([fold.test for fold in plan.folds]),
        "validation": unknown_share([fold.valid for fold in plan.folds]),
    }
    if parts := [f"{percent(share)} of the {name} symbols" for name, share in shares.items() if share]:
        yield (
            f"Symbols outside the vocabulary make up {listed(parts)}. They went to {listed(scorers)} as "
            "written, while the other models only had to predict that an unknown symbol comes, which is "
            "easier. To compare like with like, pass a vocabulary= that holds every symbol."
        )


def _recommendation(ranking: Ranking) -> str:
    chosen, best = ranking.recommended, ranking.best
    if len(ranking.finished) == 1:
        return f"{chosen.name} is the only model that was fitted, so nothing was compared."
    size = ranking.size(chosen)
    unsure = any(ranking.size(row) < size for row in ranking.tied_with_best)  # tied, but too far behind
    sized = all(ranking.size(row) < math.inf for row in ranking.tied_with_best)
    if chosen is not best:
        near = "that comes near the best on the validation data"
        alike = near if unsure else "that the validation data cannot tell from the best there"
        known = "" if sized else " of known size"
        reason = f"it is the smallest{known}, with {counted(int(size), 'parameter')}, {alike}, {best.name}"
    elif unsure or ranking.plan.valid.count < 2:
        reason = "it predicts the validation data best, though that is too little to be sure"
    elif sized and any(ranking.size(row) < size for row in ranking.eligible):
        reason = "it predicts the validation data best, and every smaller model is clearly worse there"
    else:
        reason = "it predicts the validation data best"
    passed_over = [
        row.name
        for row in ranking.finished
        if row not in ranking.eligible and not ranking.valid_gain(best, row).is_clear_gain
        if ranking.valid_nats(row) < math.inf
    ]
    if passed_over:
        reason = f"apart from {listed(passed_over)}, which would find most new sequences impossible, {reason}"
    kind = ", a mix of others" if chosen.role == Role.BLEND else ""
    return f"The recommended model is {chosen.name}{kind}: {reason}."


def _for_drawing(ranking: Ranking) -> str:
    others = [row for row in ranking.eligible if not row.only_scores]
    if not (others and ranking.recommended.only_scores):
        return ""
    return (
        f"{ranking.recommended.name} cannot draw sequences or predict the next symbol. Of the models that "
        f"can, {min(others, key=ranking.valid_nats).name} predicts the validation data best."
    )


def _on_test_data(ranking: Ranking) -> str:
    chosen, top = ranking.recommended, ranking.ranked[0]
    nats, data = ranking.test_nats(chosen), _test_data(ranking.plan)
    if nats == math.inf:
        return f"But it found part of the test data impossible; {top.name} does best there."
    loss = (
        f"On {data}, its loss is {nats:.3f} nats per token (lower is better), which is like choosing each "
        f"symbol among {math.exp(min(nats, 700)):,.2f} equally likely ones."
    )
    if chosen is not top:
        gap = ranking.test_gain(top, chosen)
        if math.isnan(gap.margin):
            return f"{loss} {top.name} tops the table there, but with no error bar."
        if gap.tied:
            return f"{loss} {top.name} tops the table there, but the two are tied: the gap is {_amount(gap)}."
        return f"{loss} {top.name} tops the table there, and is clearly ahead of it, by {_amount(gap)}."
    singles = [row for row in ranking.ranked[1:] if row.role != Role.BLEND]
    other = next(iter(singles if chosen.role == Role.BLEND else ranking.ranked[1:]), None)
    if other is None or math.isnan((gap := ranking.test_gain(chosen, other)).margin):
        return loss
    subject = f"The {'best single model' if chosen.role == Role.BLEND else 'runner-up'} there, {other.name},"
    if gap.tied:
        return f"{loss} {subject} is tied with it: the gap is {_amount(gap)}."
    return f"{loss} {subject} is clearly behind, by {_amount(gap)}."


def _test_data(plan: Plan) -> str:
    seen = plan.test
    if seen.unit == "block":
        data = f"{counted(int(seen.lengths.sum()), 'token')} of test text"
    else:
        count = int(seen.weights.sum()) if seen.design.counted else int((seen.weights > 0).sum())
        data = counted(seen.count if seen.design.is_text else count, "test sequence")
    return f"{data} in {len(plan.folds)} folds" if len(plan.folds) > 1 else data


def _amount(gap: Difference) -> str:
    return f"{gap} nats per token (95% interval)"


def _worth_of_input(ranking: Ranking, ablations: Ablations, found: Sequence[str]) -> str:
    plan = ranking.plan
    noun, it, is_, adds = "input", "it", "is", "adds"
    if len(plan.covariates) == 1:
        noun = "covariate"
    elif plan.covariates:
        noun, it, is_, adds = "covariates", "them", "are", "add"
    if not any(row.fitted.conditional for row in ranking.finished):
        return f"No model that was fitted uses the {noun}."
    if not ablations or not all(
        row.error is None and ranking.test_nats(row) < math.inf for row in ablations[0]
    ):
        return f"What the {noun} {adds} was not measured: that takes one model, both with and without {it}."
    aware, blind = ablations[0]
    if aware.is_limited or blind.is_limited:
        return f"What the {noun} {adds} was not measured: there was no time to fit a model fully both ways."
    gap = ranking.test_gain(aware, blind)
    if math.isnan(gap.margin):
        return f"There is too little test data to tell what the {noun} {adds}."
    if found and gap.tied:
        return (
            f"Cross-validation{'' if plan.folds[1:] else ' on the training and validation data'} finds an "
            f"effect of {listed(found)}. The "
            f"test data is too small to confirm it: there, {aware.name} is tied with itself without the "
            f"{noun}, and the gap is {_amount(gap)}."
        )
    if not gap.is_clear_gain:
        outcome = (
            f"is tied with itself without {it}: the gap is" if gap.tied else f"does better without {it}, by"
        )
        finding = f"No gain from the {noun} can be detected. {aware.name} {outcome} {_amount(gap)}."
        if plan.covariates and gap.tied:
            can_fold = len(plan.folds) == 1 and not plan.given
            folds = ", and folds=5 (--folds 5) tests on all the data" if can_fold else ""
            finding += (
                f" An effect on a few transitions can hide in that: LogLinear's effects() lists each{folds}."
            )
        return finding
    worth = f"The {noun} {is_} worth {_amount(gap)}: {aware.name} gains that over itself without {it}."
    other = min(
        (row for row in ranking.eligible if not row.fitted.conditional),
        key=ranking.valid_nats,
        default=blind,
    )
    if not ranking.test_gain(aware, other).is_clear_gain:
        return f"{worth} But it does not clearly beat {other.name}, which ignores the {noun}."
    return worth


def _gaps(ranking: Ranking, cells: Mapping[str, Mapping[str, Any]]) -> str:
    count, symbols = ranking.plan.gaps
    if not count:
        return ""
    fact = (
        f"Of the {symbols:,} symbols, {count:,} ({percent(count / symbols)}) were not observed. These gaps "
        "are summed over, and assumed to be missing at random."
    )
    # The Monte Carlo error matters only if it is large beside both the gap to the top row and its margin.
    rough = [
        name
        for name, own in cells.items()
        if own.get("estimate_se", 0) > max(own["gap_margin"] / 3, own["gap"] / 5, 10**-DIGITS / 2)
    ]
    return fact + (f" For {listed(rough)} that sum is a rough estimate; see estimate_se." if rough else "")


def _novelty(cells: Mapping[str, Any], plan: Plan) -> str:
    """Only for names, text and the like: nobody asks a model of life courses or cases to be original."""
    if are_states(plan.train, plan.kind):
        return ""
    if not math.isnan(cells.get("copied_run", math.nan)):
        return (
            f"Text drawn from the recommended model copies the training text in runs of "
            f"{cells['copied_run']:.1f} symbols on average, against {cells['holdout_copied_run']:.1f} for "
            "the test text."
        )
    if math.isnan(cells["novelty"]) or min(cells["novelty"], cells["holdout_novelty"]) > 0.9995:
        return ""
    return (
        f"Of the sequences that the recommended model draws, {percent(cells['novelty'])} are not in the "
        f"training data, against {percent(cells['holdout_novelty'])} of the test sequences."
    )
