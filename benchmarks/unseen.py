"""Gaps, patterns and forecasts on public data: how right, and how fast?"""

import argparse
import time
import timeit
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import seqprob as sp
from seqprob.inference.particles import distinct_columns, log_totals

SEPSIS = {"id": "case:concept:name", "symbol": "concept:name", "time": "time:timestamp"}


def timed(work, *data, **options):
    started = time.perf_counter()
    return work(*data, **options), time.perf_counter() - started


def blanked(corpus: sp.Corpus, share: float, mark: object) -> sp.Corpus:
    rng = np.random.default_rng(0)
    rows = [[mark if rng.random() < share else symbol for symbol in row] for row in corpus]
    return sp.Corpus(rows, end=corpus.end)


def mvad(folder: Path) -> None:
    whole = sp.read(folder / "traminer/mvad.csv", columns="Jul.93:Jun.99")
    versions = {"whole": whole, "gaps": blanked(whole, 0.1, sp.GAP), "a state": blanked(whole, 0.1, "?")}
    for name, corpus in versions.items():
        stays = sp.Markov().fit(corpus).transition_matrix().loc["employment", "employment"]
        results, seconds = timed(sp.compare, corpus)
        losses = ", ".join(f"{row} {nats:.3f}" for row, nats in results.table.nats_per_token.dropna().items())
        print(f"{name}: stays in employment {stays:.3f}; {seconds:.0f} s; {losses}", flush=True)
        if "estimate_se" in results.table:
            print(results.table[["gap", "gap_margin", "estimate_se"]].to_string())


def health(folder: Path) -> None:
    gapped = sp.read(folder / "panels/health.csv", columns="p99c01:p09c01", gaps="NA")
    chain = sp.Markov().fit(gapped)
    filled = sp.Corpus([chain.fill(row)[0][0] if sp.GAP in row else row for row in gapped], end=False)
    sp.compare(filled[:100], effort="quick", folds=1)  # starts the workers
    for name, corpus in (("without gaps", filled), ("with gaps", gapped)):
        results, seconds = timed(sp.compare, corpus)
        print(f"The default study {name}: {seconds:.0f} s", flush=True)
    print(f"Largest sampling error: {results.table.estimate_se.max():.1g} nats per token")


def phage(folder: Path) -> None:
    (genome,) = sp.read(folder / "fasta/lambda_phage.fa")
    for run in (0, 2000, 20_000):
        gaps = [sp.GAP] * run
        corpus = sp.Corpus(
            [[*genome[:16_000], *gaps, *genome[16_000:32_000], *gaps, *genome[32_000:]]], end=False
        )
        for model in (sp.Markov(), sp.HMM(states=2)):
            model.fit(sp.Corpus([["A", sp.GAP, "C"]], end=False))  # compiles the loops
            fitted, seconds = timed(model.fit, corpus)
            nats, scoring = timed(fitted.log_prob, corpus)
            print(f"Runs of {run}, {model}: {-nats[0] / len(genome):.4f}; {seconds:.2f} s, {scoring:.3f} s")


def patterns(folder: Path) -> None:
    names = sp.read(folder / "names/train.txt")
    blend = sp.compare(names, folds=1).fitted["blend"]
    for options in ({"pattern": "z...wyn"}, {"prefix": "z", "suffix": "wyn", "length": 7}):
        runs = [
            timed(blend.sample, 20, seed=seed, exclude=names, unique=True, **options) for seed in range(5)
        ]
        print(options, f"{max(seconds for _, seconds in runs):.1f} s at most;", *runs[0][0])
    print("most_likely: {}, {:.1f} s".format(*timed(blend.most_likely, 3, pattern="z...wyn")))


def forecasts(folder: Path) -> None:
    train, valid, test = sp.read(folder / "eventlogs/sepsis.csv", **SEPSIS).split((0.6, 0.1, 0.3))
    prefixes = [case[:cut] for cut in range(1, 20) for case in test if cut < len(case)][:1000]
    for model in (sp.RNN(), sp.HMM(), sp.NGram(n=4), sp.Markov()):
        forecast = partial(model.fit(train, valid=valid).forecast, interval=None)
        table, seconds = timed(forecast, prefixes, ["Admission IC", "Return ER"])
        error = table.monte_carlo_se.mean()
        print(f"{model}: {len(prefixes):,} prefixes in {seconds:.1f} s; mean error {error:.4f}")


def outcomes(_: Path) -> None:
    """A forecast of all outcomes against one of a single outcome, in CPU time."""
    rng = np.random.default_rng(0)
    chains = [(sp.Markov(), size) for size in (10, 30, 100, 150)]
    for model, size in [*chains, (sp.Markov(by_position=True), 150), (sp.HMM(states=3), 150)]:
        rows = [[f"s{i}" for i in rng.integers(size, size=rng.integers(5, 30))] for _ in range(500)]
        forecast = partial(model.fit(rows).forecast, [["s1"]], interval=None)
        one, every = (
            min(timeit.repeat(partial(forecast, asked), timer=time.process_time, number=1, repeat=3))
            for asked in ("s2", None)
        )
        print(f"{model}, {size} symbols: one {one:.3f} s, all {every:.3f} s, ratio {every / one:.1f}")


def kernels(_: Path) -> None:
    """Two steps of the particle filter on 50,000 moves, against the numpy calls that do the same."""
    rng = np.random.default_rng(0)
    keys, groups, weights = (
        rng.integers(16, size=(3, 50_000)),
        rng.integers(4096, size=50_000),
        -rng.random(50_000),
    )
    cases = {
        "Grouping moves, against np.unique": (
            lambda: distinct_columns(keys),
            lambda: np.unique(keys[::-1], axis=1, return_index=True, return_inverse=True),
        ),
        "Summing log weights, against np.logaddexp.at": (
            lambda: log_totals(groups, weights, 4096),
            lambda: np.logaddexp.at(np.full(4096, -np.inf), groups, weights),
        ),
    }
    for name, calls in cases.items():
        ours, numpys = (min(timeit.repeat(call, number=1, repeat=9)) for call in calls)
        print(f"{name}: {ours * 1000:.1f} ms, {numpys / ours:.1f} times sooner")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (mvad, health, phage, patterns, forecasts, outcomes, kernels)}
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("part", choices=parts)
    flags.add_argument("--data", type=Path, required=True, help="a folder with the public data")
    args = flags.parse_args()
    warnings.filterwarnings("ignore", "Symbols that are not in")
    parts[args.part](args.data)
