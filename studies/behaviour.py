"""Event logs and life courses: what drives them, does longer memory matter, and which clusters are there?"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from common import arguments, find, lead_over, markdown, parser, save_figure, write_report

import seqprob as sp

DATA = (
    "a folder with eventlogs/sepsis.csv (Mannhardt 2016, at 4TU.ResearchData) and traminer/mvad.csv "
    "(McVicar and Anyadike-Danes 2002, in the R package TraMineR)"
)
CLUSTERS = 3
RARE = 5  # occurrences of a symbol in a cluster
SEPSIS_COVARIATES = "Age"
MVAD_COVARIATES = "male,catholic,Grammar,funemp,gcse5eq,fmpr,livboth"
SHOWN_EFFECTS = 2  # of each term
RATIOS = ["odds_ratio", "low", "high"]


def real_data(folder: Path) -> dict[str, sp.Corpus]:
    columns = {"id": "case:concept:name", "symbol": "concept:name", "time": "time:timestamp"}
    return {
        "sepsis": sp.read(find(folder / "eventlogs", "sepsis.csv"), **columns, covariates=SEPSIS_COVARIATES),
        "mvad": sp.read(
            find(folder / "traminer", "mvad.csv"), columns="Jul.93:Jun.99", covariates=MVAD_COVARIATES
        ),
    }


def generated_data() -> dict[str, sp.Corpus]:
    panel = sp.datasets.careers(n=80)
    return {"careers": panel.take([row for row, states in enumerate(panel) if sp.GAP not in states])}


def causes(corpus: sp.Corpus) -> list[str]:
    """The terms that `explain` finds, and the strongest effects of each, as Markdown blocks."""
    why = sp.explain(corpus)
    found, others = why.table.query("found"), why.table.query("not found")
    blocks = [
        f"`explain` finds these terms, on {why.run['tokens']:,} tokens. Each gain is in held-out nats per "
        "token over the terms above it, with its 95% margin. No gain can be detected from "
        f"{', '.join(others.index) or 'any other'}.",
        markdown(found[["gain", "gain_margin"]], 4),
    ]
    if "effects" in why.evidence:
        strongest = why.evidence["effects"].groupby("term").head(SHOWN_EFFECTS)
        columns = ["term", "context", "against", "outcome", *RATIOS, "count", "total"]
        shown = strongest[columns].astype({"count": int, "total": int})
        shown[RATIOS] = shown[RATIOS].map(lambda ratio: f"{float(f'{ratio:.3g}'):,g}")
        blocks += [
            "The strongest effects of each term, with 95% intervals. The outcome came `count` times out of "
            "the `total` times that the context occurred. An interval is open (0 or inf) where one of the "
            "counts compared is zero.",
            markdown(shown),
        ]
    return blocks


def memory(corpus: sp.Corpus, quick: bool) -> tuple[sp.Results, str]:
    models = {
        "first order": sp.Search(sp.Markov(), pseudocount=[0.01, 0.1, 1]),
        "longer memory": sp.Search(sp.NGram(discount="tuned"), n=[3, 4, 6, 8]),
        "clusters": sp.MarkovMixture(CLUSTERS).shortened(0.05 if quick else 1),
        "HMM": sp.Search(sp.HMM(), states=[4] if quick else [16, 32, 64]),
    }
    if not corpus.end:
        models["first order by position"] = sp.Markov(by_position=True)
    results = sp.compare(corpus, models=models, folds=2 if quick else 5, n_jobs=1)
    leads = {name: lead_over(results, name, "first order") for name in models if name != "first order"}
    listed = "; ".join(f"{name} {gain:+.2f} ± {error:.2f}" for name, (gain, error) in leads.items())
    gain, error = leads["longer memory"]
    answer = "Memory beyond one step " + ("helps." if gain > 2 * error else "does not clearly help.")
    if not corpus.end:
        lead, lead_error = lead_over(results, "first order by position", "longer memory")
        own_gain, own_error = leads["first order by position"]
        if lead > 2 * lead_error and own_gain > 2 * own_error:
            answer += " Knowing the position in the calendar helps more, with no such memory."
    return (
        results,
        f"{answer} Against a first-order chain, in nats a sequence ± one standard error: {listed}.",
    )


def clusters(corpus: sp.Corpus, quick: bool) -> tuple[pd.DataFrame, plt.Figure]:
    fitted = sp.MarkovMixture(CLUSTERS).shortened(0.05 if quick else 1).fit(corpus)
    members = fitted.membership(corpus)
    figure, axes = plt.subplots(1, CLUSTERS, figsize=(14, 5), sharey=True, layout="constrained")
    rows = []
    for cluster, ax in enumerate(axes):
        share = members[:, cluster]
        symbols = pd.Series([symbol for row in corpus for symbol in row])
        used = pd.Series(np.repeat(share, corpus.lengths)).groupby(symbols).sum().sort_values(ascending=False)
        commonest = ", ".join(f"{name} {part:.0%}" for name, part in (used / used.sum())[:3].items())
        length = np.average(corpus.lengths, weights=share)
        rows.append(
            {"cluster": cluster, "share": share.mean(), "mean length": length, "commonest": commonest}
        )
        # Rows that a cluster all but never visits would show only the prior.
        matrix = fitted.transition_matrix(cluster).drop(index=sp.UNKNOWN, columns=sp.UNKNOWN)
        matrix.loc[used.index[used < RARE]] = np.nan
        sns.heatmap(
            matrix, vmin=0, vmax=1, cmap="Blues", cbar=ax is axes[-1], xticklabels=1, yticklabels=1, ax=ax
        )
        ax.set(title=f"Cluster {cluster}: {share.mean():.0%}", xlabel="next", ylabel="")
        ax.grid(False)
    return pd.DataFrame(rows), figure


def main() -> None:
    args = arguments(parser("behaviour", __doc__, DATA))
    blocks = [
        "Every sequence is tested once, by cross-validation. The odds ratios and the clusters are fitted to "
        "all the data. Only `explain` uses the covariates. In a cluster's picture, a row is blank if the "
        f"cluster has that symbol fewer than {RARE} times."
    ]
    tables = {}
    for name, corpus in (generated_data() if args.quick else real_data(args.data)).items():
        results, finding = memory(corpus, args.quick)
        tables[name] = results.table[["nats_per_token", "gap", "gap_margin", "settings"]]
        groups, figure = clusters(corpus, args.quick)
        heading = f"## {name}: {len(corpus):,} sequences of {corpus.lengths.mean():.0f} steps on average"
        picture = save_figure(figure, args.out, name, f"The transitions of each cluster of {name}")
        blocks += [heading, "### What drives them", *causes(corpus)]
        blocks += ["### Memory", finding, markdown(tables[name])]
        blocks += ["### Clusters", markdown(groups, 2), picture]
    write_report(args.out, "Behaviour", blocks, pd.concat(tables, names=["data"]))


if __name__ == "__main__":
    main()
