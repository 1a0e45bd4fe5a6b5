"""How often does the check `fit` fail a true model, and how often a wrong one? Studies of generated data."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
import sources
from common import arguments, in_parallel, markdown, parser, write_report
from sources import LETTERS, SEQUENCES, SYMBOLS, one_chain, random_chain, walks

import seqprob as sp

RUNS_IF_TRUE, RUNS_IF_WRONG = 40, 20
CHAIN = sp.Markov()

Study = tuple[sp.Corpus, sp.Model, dict]  # the data, the only model, and options of `compare`
Source = Callable[[np.random.Generator], Study]


def chain(rng: np.random.Generator, count: int = SEQUENCES, length: int | None = None) -> sp.Corpus:
    return one_chain(rng, random_chain(rng), length)(count)


def large_test(rng: np.random.Generator) -> Study:
    """The fit's own error is larger than the test data's."""
    draw = one_chain(rng, random_chain(rng))
    return draw(100), CHAIN, {"test": draw(SEQUENCES)}


def counts(rng: np.random.Generator) -> Study:
    words = [word[:3] for word in chain(rng, 4000)]
    distinct, times = np.unique(words, return_counts=True)
    return sp.Corpus(distinct.tolist(), weights=times), sp.Markov(3), {}


def groups(rng: np.random.Generator) -> Study:
    """Each group repeats one sequence, so its rows are as dependent as can be."""
    rows = [row for row in chain(rng) for _ in range(4)]
    return sp.Corpus(rows, groups=np.arange(len(rows)) // 4), CHAIN, {}


def covariate(rng: np.random.Generator) -> Study:
    kinds = rng.integers(2, size=SEQUENCES)
    rows = walks(rng, np.array([random_chain(rng), random_chain(rng)])[kinds])
    covariates = pd.DataFrame({"kind": np.array(["x", "y"])[kinds]})
    return sp.Corpus(rows, covariates=covariates), sp.LogLinear(terms=["previous", "kind"]), {}


def rare_symbols(rng: np.random.Generator) -> Study:
    """One symbol of the chain is a new word every time."""
    rows = [[s if s != "C" else f"word{rng.integers(10**9)}" for s in row] for row in chain(rng)]
    return sp.Corpus(rows), CHAIN, {"min_count": 2}


def steady_runs(rng: np.random.Generator, count: int, runs: int) -> Study:
    """Runs last two to four steps, where a chain's are geometric."""
    symbols = LETTERS[np.cumsum(rng.integers(1, SYMBOLS, (count, runs)), axis=1) % SYMBOLS]
    return sp.Corpus(["".join(row.repeat(rng.integers(2, 5, runs))) for row in symbols]), CHAIN, {}


def calendar(rng: np.random.Generator) -> Study:
    """Half of the people are in one state at step 11, whatever came before."""
    rows = [row[:10] + "A" + row[11:] if rng.random() < 0.5 else row for row in chain(rng, length=20)]
    return sp.Corpus(rows, end=False), CHAIN, {}


def second_order(rng: np.random.Generator, strength: float) -> Study:
    """With this chance, a symbol repeats the one before the last."""
    rows = rng.choice(LETTERS[:SYMBOLS], (SEQUENCES, 20))
    for step in range(2, 20):
        rows[:, step] = np.where(rng.random(SEQUENCES) < strength, rows[:, step - 2], rows[:, step])
    return sp.Corpus(list(map("".join, rows)), end=False), CHAIN, {}


def even_lengths(rng: np.random.Generator) -> Study:
    return sp.Corpus([row[: rng.poisson(15)] for row in chain(rng, length=40)]), CHAIN, {}


TRUE: dict[str, Source] = {
    "first-order chain": lambda rng: (chain(rng), CHAIN, {}),
    "more test than training data": large_test,
    "small data in five folds": lambda rng: (chain(rng, 100), CHAIN, {"folds": 5}),
    "survey weights": lambda rng: (sources.survey_weights(rng).data, CHAIN, {}),
    "counts": counts,
    "groups": groups,
    "panel": lambda rng: (sp.Corpus(list(chain(rng, length=20)), end=False), CHAIN, {}),
    "covariate": covariate,
    "rare symbols": rare_symbols,
    "running text": lambda rng: (sp.Corpus(["".join(chain(rng, 1, 8000))]), CHAIN, {}),
}
WRONG: dict[str, Source] = {
    "steady runs": lambda rng: steady_runs(rng, SEQUENCES, 6),
    "steady runs in running text": lambda rng: steady_runs(rng, 1, 3000),
    "one step of a panel differs": calendar,
    "lengths are Poisson": even_lengths,
    "second order, 15%": lambda rng: second_order(rng, 0.15),
    "second order, 30%": lambda rng: second_order(rng, 0.3),
}


def study(source: str, seed: int) -> sp.Results:
    data, model, options = (TRUE | WRONG)[source](np.random.default_rng([seed, *source.encode()]))
    with warnings.catch_warnings(action="ignore", category=sp.SeqprobWarning):
        return sp.compare(data, models=[model], seed=seed, n_jobs=1, **{"folds": 1} | options)


def fails(source: str, seed: int) -> tuple[str, bool]:
    return source, not study(source, seed).checks["passed"]["fit"]


def main() -> None:
    args = arguments(parser("fit_check", __doc__))
    runs = dict.fromkeys(TRUE, RUNS_IF_TRUE) | dict.fromkeys(WRONG, RUNS_IF_WRONG)
    if args.quick:
        runs = {"panel": 1, "steady runs": 1}
    work = [(source, seed) for source, count in runs.items() for seed in range(count)]
    outcomes = pd.DataFrame(in_parallel(fails, work, args.n_jobs), columns=["source", "failed"])
    table = outcomes.groupby("source", sort=False)["failed"].agg(studies="size", failed="sum", share="mean")
    true = table[table.index.isin(TRUE)]
    blocks = [
        "Each study is `sp.compare` with one model, fitted to a new data set with new probabilities. Most "
        f"data sets have {SEQUENCES} sequences, of which a tenth are tested. `studies/fit_check.py` defines "
        "the sources.",
        "## False alarms",
        f"The model's family holds the source. The check is built to fail at most 5% of these, and failed "
        f"{true['failed'].sum()} of {true['studies'].sum():,}. From {RUNS_IF_TRUE} studies, a share near "
        f"0.05 has a standard error of {(0.95 * 0.05 / RUNS_IF_TRUE) ** 0.5:.3f}.",
        markdown(true),
        "## Power",
        "The model is a first-order chain, and the source is not.",
        markdown(table.drop(true.index)),
    ]
    write_report(args.out, "How often the check of fit fails", blocks, table)


if __name__ == "__main__":
    main()
