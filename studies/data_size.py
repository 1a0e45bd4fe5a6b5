"""From 100 to 20,000 names, where does the best family change?"""

import pandas as pd
import seaborn as sns
from common import NAMES, arguments, markdown, name_parts, parser, save_figure, write_report

import seqprob as sp


def models(size: int, quick: bool) -> dict[str, sp.Model]:
    chosen = {
        "Markov": sp.Search(sp.Markov(), order=[1, 2, 3], pseudocount=[0.03, 0.3]),
        "n-gram": sp.Search(sp.NGram(discount="tuned"), n=[2, 3, 4, 5, 6]),
        "HMM": sp.Search(sp.HMM(), states=[4, 8, 16, 32] if size <= 1000 else [32, 128]),
        "Bayesian Markov": sp.BayesianMarkov(order=3 if size <= 1000 else 4),
        "LSTM": sp.RNN(),
    }
    return {name: chosen[name].shortened(0.02) for name in ("Markov", "n-gram", "LSTM")} if quick else chosen


def main() -> None:
    args = arguments(parser("data_size", __doc__, NAMES))
    pool, valid, test = name_parts(args)
    vocabulary = sp.Vocabulary.from_corpus(pool)
    tables = {}
    for size in [100, 300] if args.quick else [100, 300, 1000, 3000, 10_000, 20_000]:
        # The validation part shrinks too: whoever has 100 names has no 3,000 more to tune on.
        parts = {"valid": valid[: max(size // 8, 25)], "test": test, "vocabulary": vocabulary}
        results = sp.compare(pool[:size], models=models(size, args.quick), **parts, n_jobs=args.n_jobs)
        tables[size] = results.table[["nats_per_token", "gap", "gap_se", "tied", "settings"]]
    table = pd.concat(tables, names=["names"])

    findings = []
    for size, own in tables.items():
        tied = f", tied with {' and '.join(own.index[own['tied']][1:])}" if own["tied"].sum() > 1 else ""
        findings.append(
            f"- {size:,} names: **{own.index[0]}** leads at {own['nats_per_token'].iloc[0]:.3f}{tied}."
        )
    ax = sns.lineplot(
        table, x="names", y="nats_per_token", hue="model", style="model", markers=True, dashes=False
    )
    ax.set(xscale="log", xlabel="Training names", ylabel="Test nats per token; lower is better")
    blocks = [
        "Each family is tuned on a validation part an eighth the size of its training part (at least 25 "
        f"names), and scored on the same {len(test):,} test names, in nats per token.",
        "\n".join(findings),
        save_figure(ax, args.out, "data_size", "Test loss against the number of training names"),
        markdown(table["nats_per_token"].unstack()),
    ]
    write_report(args.out, "Where the best family changes", blocks, table)


if __name__ == "__main__":
    main()
