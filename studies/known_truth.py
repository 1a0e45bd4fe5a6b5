"""PAutomaC: how near does each family come to the model that made the data?"""

import time
from collections.abc import Iterator
from dataclasses import replace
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
STATES = {"HMM": [6, 10, 16, 32, 64, 112], "Automaton": [6, 12, 24, 48, 96]}
LAST_ITERATIONS = 10
BETTER = "HMM or Automaton"
Problem = tuple[
    int, sp.Corpus, sp.Corpus, np.ndarray
]  # number, training and test strings, true probabilities


def competition(folder: Path) -> Iterator[Problem]:
    for number in sorted(int(path.name.split(".")[0]) for path in folder.glob("*.pautomac.test")):
        train, test = (sp.read(find(folder, f"{number}.pautomac.{part}")) for part in ("train", "test"))
        yield number, train, test, np.loadtxt(folder / f"{number}.pautomac_solution.txt", skiprows=1)


def generated() -> Iterator[Problem]:
    rng, vocabulary = np.random.default_rng(0), sp.Vocabulary("abc", unknown=False)
    truth = sp.HMMDistribution(*(rng.dirichlet(np.ones(4), size) for size in (None, 4, 4)), vocabulary)
    train, test = sp.Corpus(truth.sample(300, seed=0)), sp.Corpus(truth.sample(100, seed=1)).distinct()
    yield 0, train, test, np.exp(truth.log_prob(test))


def score(truth: np.ndarray, log_probs: np.ndarray) -> float:
    """The competition's: exp(−Σ p log q), with p and q each normalised over the test strings."""
    return np.exp(-truth @ log_softmax(log_probs) / truth.sum())


def loss(fitted: sp.SequenceDistribution, valid: sp.Corpus) -> float:
    return -fitted.log_prob(valid).mean()


def grown(model: sp.Model, sizes: list[int], train: sp.Corpus, valid: sp.Corpus) -> sp.SequenceDistribution:
    """Short fits of more and more states, until one is no better on validation data; the best of them."""
    best = None
    for states in sizes:
        fitted = replace(model, states=states).shortened(0.25).fit(train, valid=valid)
        if best is not None and loss(fitted, valid) >= loss(best, valid):
            break
        best = fitted
    return best


def hidden_state_fits(data: sp.Corpus, train: sp.Corpus, valid: sp.Corpus, quick: bool) -> Iterator[tuple]:
    """The family, fit and seconds of an HMM, of an automaton, and of the better one on validation data."""
    iterations = 20 if quick else int(min(800, 2e8 / (train.lengths + 1).sum()))
    models = {"HMM": sp.HMM(iterations=iterations), "Automaton": sp.Automaton(iterations=iterations // 2)}
    fits, seconds = {}, {}
    for family, model in models.items():
        began = time.process_time()
        fits[family] = grown(model, [2, 4] if quick else STATES[family], train, valid)
        seconds[family] = time.process_time() - began
    leader = min(loss(fitted, valid) for fitted in fits.values())
    for family, model in models.items():
        began = time.process_time()
        if loss(fits[family], valid) <= 1.01 * leader:
            full = replace(model, states=fits[family].states).fit(train, valid=valid)
            fits[family] = min(full, fits[family], key=lambda fitted: loss(fitted, valid))
        seconds[family] += time.process_time() - began
        yield family, fits[family], seconds[family]
    began, better = time.process_time(), min(fits, key=lambda family: loss(fits[family], valid))
    fitted = replace(models[better], init=fits[better], iterations=LAST_ITERATIONS).fit(data)
    fitted = fitted.annotated(settings=fits[better].details.settings)
    yield BETTER, fitted, sum(seconds.values()) + time.process_time() - began


def other_fits(train: sp.Corpus, valid: sp.Corpus, quick: bool) -> Iterator[tuple]:
    models = {
        "Markov": sp.Search(sp.Markov(), order=[1, 2, 3, 4], pseudocount=[0.01, 0.1]),
        "n-gram": sp.Search(sp.NGram(discount="tuned"), n=[2, 3, 4, 6, 8]),
        "LSTM": sp.RNN(
            hidden=96, layers=1, terms=False, dropout=0.05, epochs=10 if len(train) < 50_000 else 3
        ),
    }
    for family, model in models.items():
        began = time.process_time()
        fitted = model.shortened(0.1 if quick else 1).fit(train, valid=valid)
        yield family, fitted, time.process_time() - began


def measure(problems: Iterator[Problem], quick: bool) -> pd.DataFrame:
    rows = []
    for number, data, test, truth in problems:
        train, valid = data.split([0.9, 0.1], seed=0)
        for family, fitted, seconds in (
            *other_fits(train, valid, quick),
            *hidden_state_fits(data, train, valid, quick),
        ):
            ratio = score(truth, fitted.log_prob(test)) / score(truth, np.log(truth))
            rows.append((number, family, ratio, seconds, fitted.details.settings))
            print(*rows[-1], flush=True)
    return pd.DataFrame(rows, columns=["problem", "family", "ratio", "seconds", "chosen"])


def report(table: pd.DataFrame, out: Path) -> None:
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
        "The PAutomaC competition gives strings from known automata and HMMs, and scores a model by its "
        "perplexity against the true probabilities of the test strings. Each figure here is that score "
        "divided by the true model's, so 1 is perfect. Every problem gets the same settings, and a tenth of "
        "its training strings choose among them. Seconds are CPU time on one thread, with other work on the "
        "other core.",
        "The HMM and the automaton each get short fits of more and more states, until validation loss stops "
        "falling. A family then within 1% of the other's loss gets a full fit of its best size. "
        f"“{BETTER}” is the better of the two on validation data, after {LAST_ITERATIONS} more iterations on "
        "all the training strings. Its seconds cover all the fits of both.",
        "\n".join(findings),
        save_figure(ax, out, "known_truth", "Each family's distance from the true model"),
        markdown(table.pivot(index="problem", columns="family", values="ratio"), 4),
    ]
    write_report(out, "How near the truth", blocks, table)


def main() -> None:
    args = arguments(parser("known_truth", __doc__, DATA))
    report(measure(generated() if args.quick else competition(args.data), args.quick), args.out)


if __name__ == "__main__":
    main()
