"""How often is a sentence of a study false? Whole studies on generated data, judged against their source."""

import warnings
from collections.abc import Iterator
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
from common import arguments, in_parallel, markdown, parser, write_report
from sources import SEQUENCES, SOURCES, Case

import seqprob as sp
from seqprob.compare.ranking import Ranking
from seqprob.compare.run import Runner
from seqprob.compare.table import score_table
from seqprob.data.encoded import encode
from seqprob.inference.gaps import token_scores
from seqprob.metrics.likelihood import nats_per_token

RUNS = 100  # studies of each source
DIAGNOSED = 24  # of those, how many also go through `diagnose`, which fits a slower model
FRESH = 8000  # new sequences that give each row's true loss
MATERIAL = 0.02  # nats per token
FAULTS = ("too simple", "overfit")
MEANINGS = {
    "recommended": f"The recommended model is truly over {MATERIAL} nats per token behind another, and the "
    "verdict does not say that the ranking may mislead.",
    "within noise": "The recommended model is not the truly best, and is behind it by more than the "
    "table's margin.",
    "keeps up": "Under cross-validation, the table shows the recommended model clearly behind.",
    "borne out": "With one split, the test data shows the recommended model clearly behind. That is no "
    "error, since it was chosen on the validation data.",
    "told": "The table shows the recommended model clearly behind, and the verdict does not say so.",
    "clearly": "A model that the verdict calls clearly behind is truly not behind, and no check says why.",
    "verdict's interval": "The 95% interval in the verdict misses the true gap.",
    "table's interval": "A row's 95% interval misses its true gap to the top row.",
    "input": "The verdict gives a worth to an irrelevant input, or finds none in a relevant one.",
    "input's interval": "The 95% interval of the input's gain misses the true gain.",
    "near_copies": "The check fails on data without a leak, or passes on data with one.",
    "shift": "The check fails on data without drift, or passes on data with it.",
    "best": "`best` or the blend finds a new sequence impossible.",
    "too simple": "A row is called so, but its order is at least the source's.",
    "overfit": "A row is called so, but its order is at most the source's.",
    "balanced": f"A row is called so, but is truly over {MATERIAL} nats per token behind a single model.",
    "diagnosed": "A row's diagnosis is undetermined, though no check failed. That is no error, but no help.",
    "diagnose": "`diagnose` calls a chain of order 0 to 3 too simple or overfit, against the source's order. "
    f"It is run on {DIAGNOSED} data sets of each source.",
}

Judgements = Iterator[tuple[str, bool]]  # a kind of sentence that was printed, and whether it was false


def true_losses(case: Case, ranking: Ranking) -> pd.Series:
    """Of each row as it was fitted: with folds, the mean over their fits, each on its own new sequences."""
    folds = ranking.plan.folds
    fresh = [encode(case.draw(FRESH // len(folds)), fold.vocabulary, quiet=True) for fold in folds]
    losses = {
        row.name: [
            nats_per_token(new, token_scores(fit.fitted, new))
            for fit, new in zip(row.by_fold, fresh, strict=True)
        ]
        for row in ranking.finished
    }
    return pd.DataFrame(losses).mean()


def misses(gap: float, margin: float, truth: float) -> bool:
    return abs(gap - truth) > margin + 1e-9  # two rows with the same fit have no margin


def judge_verdict(case: Case, results: sp.Results, truth: pd.Series) -> Judgements:
    chosen, passed, table = results.recommended_name, results.checks["passed"], results.table
    claims, behind = set(results.findings["claim"]), truth[chosen] - truth.min()
    yield "recommended", behind > MATERIAL and "may_mislead" not in claims
    margins = table["gap_margin"][[chosen, truth.idxmin()]]
    if not case.fails and margins.notna().all():
        yield "within noise", behind > max(margins.max(), 0.001)
    yield "keeps up" if len(results.run["data"]) > 1 else "borne out", not table["tied"][chosen]
    if not table["tied"][chosen]:
        yield "told", not {"top_row_ahead", "top_row_passed_over"} & claims
    for name in sorted({"near_copies", "shift"} & set(passed.index)):
        yield name, passed[name] == (name in case.fails)
    for found in results.findings.dropna(subset="low").to_dict("records"):
        claim, shown = found["claim"], (found["estimate"], found["high"] - found["estimate"])
        if not passed.get("near_copies", True) or not {found["subject"], found["against"]} <= set(
            truth.index
        ):
            continue
        lead = truth[found["against"]] - truth[found["subject"]]
        if claim in ("input_worth", "input_no_gain"):
            yield "input's interval", misses(*shown, lead)
        elif claim.startswith(("top_row", "runner_up", "best_single")) and claim != "top_row_passed_over":
            gap = lead if claim.startswith("top_row") else -lead
            yield "verdict's interval", misses(*shown, gap)
            if claim in ("top_row_ahead", "runner_up_behind"):
                yield "clearly", gap <= 0
    if case.input_matters is not None:
        yield "input", ("input_worth" in claims) != case.input_matters
    if "empirical" in case.models:
        yield (
            "best",
            not np.isfinite([f.log_prob("AAAAAAA") for f in (results.best, results.fitted["blend"])]).all(),
        )


def judge_table(case: Case, results: sp.Results, truth: pd.Series) -> Judgements:
    table = results.table
    singles = truth[table.index[table["role"] != "blend"]]
    for name, row in table.iterrows():
        true_gap = float(truth[name]) - float(truth[table.index[0]])
        if name != table.index[0] and np.isfinite([row["gap_margin"], true_gap]).all() and not case.fails:
            yield "table's interval", misses(row["gap"], row["gap_margin"], true_gap)
        if results.checks["passed"].all():
            yield "diagnosed", row["diagnosis"] == "undetermined"
        if row["diagnosis"] == "balanced" and case.input_matters is None:  # lacking the input is no fault
            yield "balanced", truth[name] > singles.min() + MATERIAL
        if case.order is not None and name.startswith("order") and row["diagnosis"] in FAULTS:
            yield row["diagnosis"], is_wrong(row["diagnosis"], case.models[name].order - case.order)


def is_wrong(fault: str, excess_order: int) -> bool:
    return excess_order >= 0 if fault == "too simple" else excess_order <= 0


def judge_diagnose(case: Case, data: sp.Corpus, order: int) -> Judgements:
    train, valid = data.split([0.8, 0.2]) if case.folds else (data, None)
    if (fault := sp.diagnose(sp.Markov(order), train, valid=valid).verdict) in FAULTS:
        yield "diagnose", is_wrong(fault, order - case.order)


# Nothing that is judged here needs draws, predictions or the winner's checks, which take most of the time.
@mock.patch("seqprob.study.Runner", partial(Runner, only_losses=True))
@mock.patch("seqprob.study.evidence", lambda *_: {})
@mock.patch("seqprob.study._model_checks", lambda *_: ({}, []))
def judge(source: str, seed: int) -> list[tuple[str, str, bool]]:
    """Run one study, and judge each sentence of it."""
    case = SOURCES[source](np.random.default_rng([seed, *source.encode()]))
    data = case.draw(SEQUENCES) if case.data is None else case.data
    with warnings.catch_warnings(action="ignore", category=sp.SeqprobWarning):
        options = {"models": case.models, "seed": seed, "folds": case.folds, "n_jobs": 1, **case.options}
        with mock.patch("seqprob.study.score_table", wraps=score_table) as spy:  # for every fold's fit
            results = sp.compare(data, **options)
        truth = true_losses(case, *spy.call_args.args)
        judged = [*judge_verdict(case, results, truth), *judge_table(case, results, truth)]
        if case.order is not None and seed < DIAGNOSED:
            judged += judge_diagnose(case, data, seed % 4)
    return [(source, sentence, bool(false)) for sentence, false in judged]


def main() -> None:
    args = arguments(parser("verdicts", __doc__))
    sources = list(SOURCES)[:2] if args.quick else list(SOURCES)
    work = [(source, seed) for source in sources for seed in range(1 if args.quick else RUNS)]
    lines = [line for study in in_parallel(judge, work, args.n_jobs) for line in study]
    judged = pd.DataFrame(lines, columns=["source", "sentence", "false"])
    table = judged.groupby(["source", "sentence"], sort=False)["false"].agg(printed="size", false="sum")
    table["share"] = table["false"] / table["printed"]

    overall = table.groupby("sentence")[["printed", "false"]].sum().reindex(MEANINGS).dropna().astype(int)
    worst = table["share"].groupby("sentence").idxmax()
    overall["share"] = (overall["false"] / overall["printed"]).map("{:.1%}".format)
    overall["worst source"] = [
        "{}: {:.0f} of {:.0f}".format(worst[s][0], *table.loc[worst[s], ["false", "printed"]])
        if false
        else ""
        for s, false in overall["false"].items()
    ]
    overall["false means"] = [MEANINGS[sentence].replace("`", "") for sentence in overall.index]
    coverage = (1 - table["share"]).unstack().reindex(sources).filter(like="interval").dropna(how="all")
    blocks = [
        f"Each of {len(sources)} kinds of source gave {RUNS} data sets, with new probabilities for each. "
        "Each set went through `sp.compare` with count models, and its findings were judged against the true "
        "losses of the fits, which come from thousands of new sequences. The sources named for folds were "
        "cross-validated, and a row's truth is the mean over its five fits. The others had one split. "
        "`studies/sources.py` defines the sources, and `table.csv` has every sentence for every source.",
        "## How often each sentence is false",
        markdown(overall),
        "## Coverage of the 95% intervals",
        "An interval counts unrounded, as the results hold it. Where a check rightly says that the test data "
        "is unfair, the table's intervals are not judged. A share near 0.95 has a standard error of "
        f"{(0.95 * 0.05 / RUNS) ** 0.5:.3f} from {RUNS} studies.",
        markdown(coverage),
    ]
    write_report(args.out, "How often a verdict is false", blocks, table)


if __name__ == "__main__":
    main()
