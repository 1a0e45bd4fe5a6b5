"""PAutomaC: how near does each family come to the model that made the data?"""

import gzip
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import seaborn as sns
from common import arguments, find, markdown, parser, save_figure, write_report
from scipy.special import log_softmax

import seqprob as sp

DATA = (
    "a folder with N.pautomac.train, N.pautomac.test and N.pautomac_solution.txt for each problem N "
    "(Verwer, Eyraud and de la Higuera 2012), as in github.com/tudelft-cda-lab/FlexFringe"
)
Problem = tuple[
    int, sp.Corpus, sp.Corpus, np.ndarray
]  # number, training and test strings, true probabilities


def strings(path: Path) -> sp.Corpus:
    """After a header, each line is a length and that many symbols."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        return sp.Corpus([line.split()[1:] for line in list(file)[1:] if line.strip()])


def competition(folder: Path) -> Iterator[Problem]:
    for number in sorted(int(path.name.split(".")[0]) for path in folder.glob("*.pautomac.test")):
        train, test = (strings(find(folder, f"{number}.pautomac.{part}")) for part in ("train", "test"))
        yield number, train, test, np.loadtxt(folder / f"{number}.pautomac_solution.txt", skiprows=1)


def generated() -> Iterator[Problem]:
    rng, vocabulary = np.random.default_rng(0), sp.Vocabulary("abc", unknown=False)
    truth = sp.HMMDistribution(*(rng.dirichlet(np.ones(4), size) for size in (None, 4, 4)), vocabulary)
    train, test = sp.Corpus(truth.sample(300, seed=0)), sp.Corpus(truth.sample(100, seed=1)).distinct()
    yield 0, train, test, np.exp(truth.log_prob(test))


def score(truth: np.ndarray, log_probs: np.ndarray) -> float:
    """The competition's: exp(−Σ p log q), with p and q each normalised over the test strings."""
    return np.exp(-truth @ log_softmax(log_probs) / truth.sum())


def main() -> None:
    args = arguments(parser("known_truth", __doc__, DATA))
    rows = []
    for number, data, test, truth in generated() if args.quick else competition(args.data):
        train, valid = data.split([0.9, 0.1], seed=0)
        models = {
            "Markov": sp.Search(sp.Markov(), order=[1, 2, 3, 4], pseudocount=[0.01, 0.1]),
            "n-gram": sp.Search(sp.NGram(discount="tuned"), n=[2, 3, 4, 6, 8]),
            "HMM": sp.Search(sp.HMM(), states=[2, 4] if args.quick else [12, 36, 108, 324]),
            "LSTM": sp.RNN(hidden=96, layers=1, dropout=0.05, epochs=10 if len(train) < 50_000 else 3),
        }
        for family, model in models.items():
            began = time.perf_counter()
            fitted = model.shortened(0.1 if args.quick else 1).fit(train, valid=valid)
            ratio = score(truth, fitted.log_prob(test)) / score(truth, np.log(truth))
            figures = {
                "ratio": ratio,
                "seconds": time.perf_counter() - began,
                "chosen": fitted.details.settings,
            }
            rows.append({"problem": number, "family": family} | figures)
            print(*rows[-1].values())
    table = pd.DataFrame(rows)

    findings = [
        f"- **{family}**: {own['ratio'].median():.4f} at the median and {own['ratio'].max():.4f} at worst, "
        f"in {own['seconds'].mean():.1f} s a problem and {own['seconds'].max():.1f} s at most."
        for family, own in table.groupby("family", sort=False)
    ]
    ax = sns.stripplot(
        table.assign(excess=table["ratio"] - 1), x="excess", y="family", hue="family", jitter=False
    )
    ax.set(xscale="log", xlabel="Score over the true model's, less 1; a dot a problem", ylabel="")
    blocks = [
        "Each figure is the competition's score over the true model's, so 1 is perfect. Every problem gets "
        "the same settings, and a tenth of its training strings choose among them.",
        "\n".join(findings),
        save_figure(ax, args.out, "known_truth", "Each family's distance from the true model"),
        markdown(table.pivot(index="problem", columns="family", values="ratio"), 4),
    ]
    write_report(args.out, "How near the truth", blocks, table)


if __name__ == "__main__":
    main()
