"""What more memory does: n-gram order, HMM states and RNN size, against the bound.

The data is the shipped list of first names from the 1990 US Census.
"""

import matplotlib.pyplot as plt
import pandas as pd
from common import arguments, markdown, parser, save_figure, write_report

import seqprob as sp


def families(quick: bool) -> dict[str, tuple[str, dict[int, sp.Model]]]:
    """For each family, what its size counts, and a model of each size."""
    orders = [1, 3] if quick else [1, 2, 3, 4, 5, 6, 8, 12]
    states = [2, 4] if quick else [4, 16, 64, 128, 256]
    units = [4, 8] if quick else [8, 16, 32, 64, 128, 256]

    # Nothing stops early here: the point is to watch a fit run past its best.
    def rnn(hidden: int, dropout: float) -> sp.Model:
        settings = {"epochs": 1 if quick else 40, "weight_decay": 0, "early_stopping": False}
        return sp.RNN(hidden=hidden, layers=1, terms=False, dropout=dropout, **settings)

    return {
        "Markov chain": ("n", {n: sp.Markov(order=n - 1, pseudocount=0.001) for n in orders}),
        "Kneser-Ney n-gram": ("n", {n: sp.NGram(n=n) for n in orders}),
        "HMM": ("states", {k: sp.HMM(states=k, restarts=1).unregularised() for k in states}),
        "LSTM": ("units", {h: rnn(h, 0) for h in units}),
        "LSTM with dropout": ("units", {h: rnn(h, 0.4) for h in units}),
    }


def draw(table: pd.DataFrame, bound: float) -> plt.Figure:
    groups = list(table.groupby("family", sort=False))
    figure, axes = plt.subplots(
        2, len(groups), figsize=(14, 6), sharex="col", sharey="row", layout="constrained"
    )
    for (family, rows), (top, bottom) in zip(groups, axes.T, strict=True):
        top.plot(rows["size"], -rows["train"], "o:", label="training")
        top.plot(rows["size"], -rows["holdout"], "s-", label="holdout")
        top.axhline(-bound, color="black", linestyle="--", label="bound")
        top.set(title=family, ylim=(-3.6, -bound + 0.1), xscale="log")
        bottom.plot(rows["size"], rows["novelty"], "D-", color="C2")
        bottom.set_xticks(rows["size"], rows["size"], minor=False)
        bottom.minorticks_off()
        bottom.set_xlabel(rows["size counts"].iloc[0])
    axes[0, 0].set_ylabel("Log-likelihood per token")
    axes[1, 0].set_ylabel("Novelty")
    axes[0, 1].legend(loc="lower right")
    return figure


def main() -> None:
    args = arguments(parser("memory", __doc__))
    train, test = sp.datasets.names()[:: 25 if args.quick else 1].split([0.8, 0.2], seed=0)
    tokens = (train.lengths + 1).sum()
    rows = []
    for family, (counted, models) in families(args.quick).items():
        # Validating on the training data lets EM run on, too.
        results = sp.compare(train, valid=train, test=test, models=models, n_jobs=args.n_jobs)
        for size in models:
            row = results.table.loc[str(size)]
            figures = {"train": -row.train_ll / tokens, "holdout": row.nats_per_token, "novelty": row.novelty}
            rows.append({"family": family, "size counts": counted, "size": size} | figures)
    table, bound = pd.DataFrame(rows), -row.bound / tokens

    findings = []
    for family, own in table.groupby("family", sort=False):
        best, last = own.loc[own["holdout"].idxmin()], own.iloc[-1]
        turn = f"the holdout is best at {best['size']} ({best.holdout:.2f}), and ends at {last.holdout:.2f}"
        if best["size"] == last["size"]:
            turn = f"the holdout is still at its best ({last['holdout']:.2f})"
        findings.append(
            f"- **{family}**, {last['size counts']} from {own['size'].iloc[0]} to {last['size']}: the "
            f"training loss falls to {last['train']:.2f} and novelty to {last['novelty']:.0%}; {turn}."
        )
    blocks = [
        f"{len(train):,} first names from the 1990 US Census train each model, with no early stopping, and "
        f"{len(test):,} test it. Losses are in nats per token; no training loss can pass the bound of "
        f"{bound:.2f}. The holdout is shown for every size, and chooses nothing.",
        "\n".join(findings),
        save_figure(
            draw(table, bound), args.out, "memory", "Likelihood and novelty by size, for each family"
        ),
        markdown(table),
    ]
    write_report(args.out, "What more memory does", blocks, table)


if __name__ == "__main__":
    main()
