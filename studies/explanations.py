"""Does `explain` find the causes that are there, and no others? On generated sources, and on real data."""

import time
from itertools import product

import numpy as np
import pandas as pd
from causes import CAUSES, EFFECTS, SOURCES
from common import arguments, find, in_parallel, markdown, parser, write_report

import seqprob as sp

RUNS = 100
FEWER_RUNS = dict.fromkeys([*CAUSES, "the longest repeat"], 50)  # these take the longest
DATA = (
    "a folder with traminer/mvad.csv and traminer/biofam.csv (the R package TraMineR), eventlogs/sepsis.csv "
    "(Mannhardt 2016, 4TU.ResearchData), panels/union.csv (Vella and Verbeek 1998) and song/finch.txt "
    "(Nicholson's bird bl26lb16, a bout a line)"
)
REAL = {
    "mvad": ("traminer/mvad.csv", {"columns": "Jul.93:Jun.99", "covariates": "male,gcse5eq,Grammar,funemp"}),
    "biofam": ("traminer/biofam.csv", {"columns": "a15:a30", "covariates": "sex,birthyr"}),
    "Sepsis": (
        "eventlogs/sepsis.csv",
        {
            "id": "case:concept:name",
            "symbol": "concept:name",
            "time": "time:timestamp",
            "covariates": "Age,Hypotensie",
        },
    ),
    "Union membership": (
        "panels/union.csv",
        {"id": "nr", "symbol": "union", "time": "year", "covariates": "educ,black"},
    ),
    "The finch": ("song/finch.txt", {}),
}


def trial(name: str, seed: int) -> dict:
    make, causes, also = SOURCES[name]
    why = sp.explain(make(np.random.default_rng([seed, *name.encode()])), seed=seed)
    found = [term for term in why.table.index[why.table["found"]] if term != "previous"]
    wanted = [set(each.split("|")) for each in causes.split()]
    others = set(found).difference(*wanted, [also])
    is_found = found[:1] == [name] if name in CAUSES else all(each & set(found) for each in wanted)
    return {
        "source": name,
        "causes": causes.replace(" ", ", ").replace("|", " or "),
        "found": is_found,
        "others": sorted(others),
    }


def interval(name: str, seed: int) -> dict:
    make, term, previous, outcome, truth = EFFECTS[name]
    corpus = make(np.random.default_rng([seed, *name.encode()]))
    table = sp.LogLinear(["previous", *corpus.covariates]).fit(corpus).effects(full=True)
    rows = table[(table["term"] == term) & (table["previous"] == previous) & (table["outcome"] == outcome)]
    row = rows.iloc[0]  # if a line is told by ranges, that counts as a miss
    covers = len(rows) == 1 and row["low"] < truth < row["high"]
    return {"source": name, "truth": truth, "estimate": row["odds_ratio"], "covers": covers}


def listed(others: pd.Series) -> str:
    return ", ".join(f"{term} {count}" for term, count in others.explode().value_counts().items())


def main() -> None:
    args = arguments(parser("explanations", __doc__, DATA))
    runs = {"none": 1, "own rates": 1} if args.quick else dict.fromkeys(SOURCES, RUNS) | FEWER_RUNS
    work = [(name, seed) for name, count in runs.items() for seed in range(count)]
    trials = pd.DataFrame(in_parallel(trial, work, args.n_jobs)).groupby("source", sort=False)
    table = trials.agg(
        causes=("causes", "first"),
        runs=("found", "size"),
        found=("found", "sum"),
        another=("others", lambda others: sum(map(bool, others))),
        which=("others", listed),
    )
    table["found"] = table["found"].astype(str).where(table["causes"] != "", "")
    work = [("survey weights", 0)] if args.quick else list(product(EFFECTS, range(RUNS)))
    intervals = pd.DataFrame(in_parallel(interval, work, args.n_jobs)).groupby("source", sort=False)
    coverage = intervals.agg(
        runs=("covers", "size"),
        truth=("truth", "first"),
        median=("estimate", "median"),
        covered=("covers", "sum"),
    )
    blocks = [
        "## Generated sources",
        "`studies/causes.py` defines each. In the first eight, a run draws a new first-order chain over 4 to "
        "8 symbols, and 150 to 400 sequences from it, with the covariates group, age and region; a cause "
        "counts as found only if it is the first term beside `previous`. In the others, all of the causes "
        "must be found. `another` counts the runs with any other term, which is a false finding. With a "
        "late effect the position truly matters, so there it is not counted.",
        markdown(table),
        "## Intervals",
        "The odds ratio of one transition in `LogLinear`'s effects: its true value, its median estimate, and "
        "the number of 95% intervals that hold the truth.",
        markdown(coverage, 2),
    ]
    for name, (file, options) in ({} if args.quick else REAL).items():
        corpus = sp.read(find(args.data, file), **options)
        started = time.process_time()
        why = sp.explain(corpus)
        seconds = time.process_time() - started
        terms = why.table[["gain", "gain_margin", "p_value", "within", "found"]]
        blocks += [
            f"## {name}",
            why.summary,
            markdown(terms, 4),
            f"`explain` took {seconds:.0f} s of one core.",
        ]
    write_report(args.out, "Does explain find the right causes?", blocks, table)


if __name__ == "__main__":
    main()
