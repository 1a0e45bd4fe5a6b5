"""From 100 to 20,000 names, where does the best family change?"""

import pandas as pd
import seaborn as sns
from common import arguments, markdown, parser, save_figure, write_report

import seqprob as sp

DATA = (
    "a folder with train.txt, valid.txt and test.txt, a name a line: the distinct names of names.txt in "
    "github.com/karpathy/makemore (US Social Security Administration), sorted by SHA-256 and cut 80/10/10"
)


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
    args = arguments(parser("data_size", __doc__, DATA))
    if args.quick:
        pool, valid, test = sp.datasets.names()[::10].split(seed=0)
    else:
        pool, valid, test = (sp.read(args.data / f"{part}.txt") for part in ("train", "valid", "test"))
    vocabulary = sp.Vocabulary.from_corpus(pool)
    tables = {}
    for size in [100, 300] if args.quick else [100, 300, 1000, 3000, 10_000, 20_000]:
        # The validation part shrinks too: whoever has 100 names has no 3,000 more to tune on.
        parts = {"valid": valid[: max(size // 8, 25)], "test": test, "vocabulary": vocabulary}
        results = sp.compare(
            pool[:size], models=models(size, args.quick), **parts, n_jobs=1 if args.quick else None
        )
        tables[size] = results.table[["nats_per_token", "delta", "delta_se", "tied", "settings"]]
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
        f"Each family is tuned on a validation part an eighth the size of its training part (at least 25 names), "
        f"and scored on the same {len(test):,} test names, in nats per token.",
        "\n".join(findings),
        save_figure(ax, args.out, "data_size", "Test loss against the number of training names"),
        markdown(table["nats_per_token"].unstack()),
    ]
    write_report(args.out, "Where the best family changes", blocks, table)


if __name__ == "__main__":
    main()
