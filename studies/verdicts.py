"""How often is a sentence of a study false? Whole studies on generated data, judged against their source."""

import re
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from common import arguments, in_parallel, markdown, parser, write_report
from sources import SEQUENCES, SOURCES, Case

import seqprob as sp

RUNS, FRESH = 200, 6000  # studies of each source; new sequences that give each fit's true loss
MATERIAL = 0.02  # nats per token
GAP = r"(\d+\.\d+) ± (\d+\.\d+)"
MEANINGS = {
    "recommended": f"The recommended model is truly over {MATERIAL} nats per token behind another, and the "
    "verdict does not say that the ranking may mislead.",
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
    "balanced": f"A row is called so, but is truly over {MATERIAL} nats per token behind another.",
    "diagnose": "`diagnose`, on a chain of order 0 to 3, advises an order of higher true loss.",
}

Judgements = Iterator[tuple[str, bool]]  # a kind of sentence that was printed, and whether it was false


def loss(fitted: sp.SequenceDistribution, fresh: sp.Corpus) -> float:
    return -fitted.log_prob(fresh).sum() / (fresh.lengths + fitted.vocabulary.end).sum()


def true_losses(case: Case, results: sp.Results, fresh: sp.Corpus) -> pd.Series:
    """Of each fit. Folds speak of a model rather than of one fit, so that is refitted to new data."""
    if len(folds := results.run["data"]) == 1:
        return pd.Series({name: loss(fitted, fresh) for name, fitted in results.fitted.items()})
    samples = [case.draw(fold["train"]["sequences"]) for fold in folds * 4]
    return pd.Series({n: np.mean([loss(m.fit(s), fresh) for s in samples]) for n, m in case.models.items()})


def misses(shown: tuple[str, ...], truth: float) -> bool:
    gap, margin = map(float, shown)
    return abs(gap - truth) > margin + 0.0005  # both are printed to three places


def judge_verdict(case: Case, results: sp.Results, truth: pd.Series) -> Judgements:
    text, chosen, passed = results.verdict, results.recommended_name, results.checks["passed"]
    yield "recommended", truth[chosen] > truth.min() + MATERIAL and "may mislead" not in text
    for name in sorted({"near_copies", "shift"} & set(passed.index)):
        yield name, passed[name] == (name in case.fails)
    if found := re.search(rf"(\w+) tops the table there, (.*?){GAP}", text):
        gap = truth[chosen] - truth[found[1]]
    elif found := re.search(rf"there, ([\w ]+), is (.*?){GAP}", text):
        gap = truth[found[1]] - truth[chosen]
    if found and passed.get("near_copies", True):
        yield "verdict's interval", misses(found.groups()[2:], gap)
    if found and "clearly" in found[2]:
        yield "clearly", gap <= 0 and passed.get("near_copies", True)
    if case.input_matters is not None:
        yield "input", ("The input is worth" in text) != case.input_matters
        said = re.search(rf"(?:input is worth|detected\. .*?) ?{GAP}", text)
        table, rows = results.table["nats_per_token"], ["stratified without input", "stratified"]
        sign = np.sign(table[rows[0]] - table[rows[1]])
        yield "input's interval", misses(said.groups(), sign * (truth[rows[0]] - truth[rows[1]]))
    if "empirical" in case.models:
        yield (
            "best",
            not np.isfinite([f.log_prob("AAAAAAA") for f in (results.best, results.fitted["blend"])]).all(),
        )


def judge_table(case: Case, results: sp.Results, truth: pd.Series) -> Judgements:
    table = results.table
    for name, row in table.iterrows():
        true_gap = float(truth[name]) - float(truth[table.index[0]])
        if name != table.index[0] and np.isfinite([row["gap_margin"], true_gap]).all() and not case.fails:
            yield "table's interval", misses((row["gap"], row["gap_margin"]), true_gap)
        if row["diagnosis"] == "balanced":
            yield "balanced", truth[name] > truth.min() + MATERIAL
        if case.order is not None and name.startswith("order"):
            order = case.models[name].order
            if row["diagnosis"] in ("too simple", "overfit"):
                yield (
                    row["diagnosis"],
                    order >= case.order if row["diagnosis"] == "too simple" else order <= case.order,
                )


def judge_diagnose(data: sp.Corpus, fresh: sp.Corpus, order: int) -> Judgements:
    train, valid = data.split([0.8, 0.2])
    advised = re.search(
        r"To mend it, \w+ order: order=(\d)", sp.diagnose(sp.Markov(order), train, valid=valid).explanation
    )
    if advised:
        before, after = (loss(sp.Markov(k).fit(train), fresh) for k in (order, int(advised[1])))
        yield "diagnose", after > before


def judge(source: str, seed: int) -> list[tuple[str, str, bool]]:
    """Run one study, and judge each sentence of it."""
    case = SOURCES[source](np.random.default_rng([seed, *source.encode()]))
    data, fresh = case.draw(SEQUENCES) if case.data is None else case.data, case.draw(FRESH)
    with warnings.catch_warnings(action="ignore", category=sp.SeqprobWarning):
        results = sp.compare(data, models=case.models, seed=seed, n_jobs=1, **case.options)
        truth = true_losses(case, results, fresh)
        judged = [*judge_verdict(case, results, truth), *judge_table(case, results, truth)]
        if case.order is not None:
            judged += judge_diagnose(data, fresh, seed % 4)
    return [(source, sentence, bool(false)) for sentence, false in judged]


def main() -> None:
    args = arguments(parser("verdicts", __doc__))
    runs, sources = (1, list(SOURCES)[:2]) if args.quick else (RUNS, list(SOURCES))
    work = [(source, seed) for source in sources for seed in range(runs)]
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
        f"Each of {len(sources)} kinds of source gave {runs} data sets, with new probabilities each time. "
        "Each went through `sp.compare` with count models, and what that printed was judged against the true "
        f"losses, which come from up to {FRESH:,} new sequences. `studies/sources.py` defines the sources, "
        "and `table.csv` has every sentence for every source.",
        "## How often each sentence is false",
        markdown(overall),
        "## Coverage of the 95% intervals",
        "An interval counts as it is printed, to three places. Where a check rightly says that the test data "
        f"is unfair, the table's intervals are not judged. From {runs} studies, a share near 0.95 has a "
        f"standard error of {(0.95 * 0.05 / runs) ** 0.5:.3f}.",
        markdown(coverage),
    ]
    write_report(args.out, "How often a verdict is false", blocks, table)


if __name__ == "__main__":
    main()
