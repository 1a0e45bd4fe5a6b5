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
from seqprob.compare.rows import winner
from seqprob.compare.run import Runner

RUNS, SPLIT_RUNS = 100, 25  # studies of each source, with folds and with one split
FRESH = 4000  # new sequences that give each fit's true loss
MATERIAL = 0.02  # nats per token
REFITS = 16  # whose mean loss is the truth under cross-validation
FAULTS = ("too simple", "overfit")
MEANINGS = {
    "recommended": f"The recommended model is truly over {MATERIAL} nats per token behind another, and the "
    "verdict does not say that the ranking may mislead.",
    "within noise": "The recommended model is truly behind the best by more than the table's margin.",
    "keeps up": "Under cross-validation, the table shows the recommended model clearly behind.",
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
    "diagnose": "`diagnose` calls a chain of order 0 to 3 too simple or overfit, against the source's order.",
}

Judgements = Iterator[tuple[str, bool]]  # a kind of sentence that was printed, and whether it was false


def loss(fitted: sp.SequenceDistribution, fresh: sp.Corpus) -> float:
    return -fitted.log_prob(fresh).sum() / (fresh.lengths + fitted.vocabulary.end).sum()


def true_losses(case: Case, results: sp.Results) -> pd.Series:
    """Of each fit. Folds speak of a model rather than of one fit, so that is refitted to new data."""
    if len(folds := results.run["data"]) == 1:
        fresh = case.draw(FRESH)
        return pd.Series({name: loss(fitted, fresh) for name, fitted in results.fitted.items()})
    models = case.models | ({} if case.input_matters is None else {"stratified without input": sp.Markov()})
    for name, model in case.models.items():  # the table's row is of the settings that the search chose
        models[name] = winner(model, results.fitted[name])
    sizes = [4 * round(folds[0][part]["sequences"] / 4) for part in ("train", "valid")]  # whole groups
    cuts, losses = np.cumsum([0, *[*sizes, 2 * FRESH // REFITS // 4 * 4] * REFITS]), []
    pool = case.draw(cuts[-1])
    for first in range(0, 3 * REFITS, 3):
        train, valid, fresh = (pool[cuts[n] : cuts[n + 1]] for n in range(first, first + 3))
        losses.append({name: loss(model.fit(train, valid=valid), fresh) for name, model in models.items()})
    return pd.DataFrame(losses).mean()


def misses(gap: float, margin: float, truth: float) -> bool:
    return abs(round(gap, 3) - truth) > max(round(margin, 3), 0.001) + 0.0005  # as they are printed


def judge_verdict(case: Case, results: sp.Results, truth: pd.Series) -> Judgements:
    chosen, passed, table = results.recommended_name, results.checks["passed"], results.table
    claims, behind = set(results.findings["claim"]), truth[chosen] - truth.min()
    yield "recommended", behind > MATERIAL and "may_mislead" not in claims
    margins = table["gap_margin"][[chosen, truth.idxmin()]]
    if not case.fails and margins.notna().all():
        yield "within noise", behind > max(margins.max(), 0.001)
    if len(results.run["data"]) > 1:
        yield "keeps up", not table["tied"][chosen]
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
        elif claim.startswith(("top_row", "runner_up", "best_single")):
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
        results = sp.compare(data, models=case.models, seed=seed, folds=case.folds, n_jobs=1, **case.options)
        truth = true_losses(case, results)
        judged = [*judge_verdict(case, results, truth), *judge_table(case, results, truth)]
        if case.order is not None:
            judged += judge_diagnose(case, data, seed % 4)
    return [(source, sentence, bool(false)) for sentence, false in judged]


def main() -> None:
    args = arguments(parser("verdicts", __doc__))
    sources = list(SOURCES)[:2] if args.quick else list(SOURCES)
    runs = {name: 1 if args.quick else RUNS if name.startswith("folds") else SPLIT_RUNS for name in sources}
    work = [(source, seed) for source in sources for seed in range(runs[source])]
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
        f"Each of {len(sources)} kinds of source gave new probabilities for each data set. Each set went "
        "through `sp.compare` with count models, and its findings were judged against the true losses, which "
        f"come from thousands of new sequences. The sources named for folds gave {RUNS} data sets each, "
        "which were cross-validated; their truth is the mean loss of the chosen settings over "
        f"{REFITS} new training sets. The others gave {SPLIT_RUNS} each, with one split. "
        "`studies/sources.py` defines the sources, and `table.csv` has every sentence for every source.",
        "## How often each sentence is false",
        markdown(overall),
        "## Coverage of the 95% intervals",
        "An interval counts as it is printed, to three places. Where a check rightly says that the test data "
        "is unfair, the table's intervals are not judged. A share near 0.95 has a standard error of "
        f"{(0.95 * 0.05 / RUNS) ** 0.5:.3f} from {RUNS} studies, and {(0.95 * 0.05 / SPLIT_RUNS) ** 0.5:.3f} "
        f"from {SPLIT_RUNS}.",
        markdown(coverage),
    ]
    write_report(args.out, "How often a verdict is false", blocks, table)


if __name__ == "__main__":
    main()
