"""Does `explain` find the causes that are there, and no others? On generated sources, and on real data."""

import time

import numpy as np
import pandas as pd
from causes import CAUSES, draw
from common import arguments, find, in_parallel, markdown, parser, write_report

import seqprob as sp

NULL_RUNS, PLANTED_RUNS = 200, 40
DATA = (
    "a folder with traminer/mvad.csv and traminer/biofam.csv (the R package TraMineR), eventlogs/sepsis.csv "
    "(Mannhardt 2016, 4TU.ResearchData) and song/finch.txt (Nicholson's bird bl26lb16, a bout a line)"
)
REAL = {
    "mvad": ("traminer/mvad.csv", {"columns": "Jul.93:Jun.99", "covariates": "male:livboth"}),
    "biofam": ("traminer/biofam.csv", {"columns": "a15:a30", "covariates": "sex,birthyr"}),
    "Sepsis": (
        "eventlogs/sepsis.csv",
        {"id": "case:concept:name", "symbol": "concept:name", "time": "time:timestamp"},
    ),
    "The finch": ("song/finch.txt", {}),
}


def trial(cause: str, seed: int) -> dict:
    why = sp.explain(draw(np.random.default_rng([seed, *cause.encode()]), CAUSES.get(cause)), seed=seed)
    found = [term for term in why.table.index[why.table["found"]] if term != "previous"]
    too_deep = cause == "none" and why.evidence["memory"].query("steps_back > 1")["found"].any()
    return {
        "cause": cause,
        "named first": found[:1] == [cause],
        "another found": bool(set(found) - {cause}) or too_deep,
        "useless covariate found": bool((set(found) - {cause}) & {"group", "age", "region"}),
    }


def main() -> None:
    args = arguments(parser("explanations", __doc__, DATA))
    runs = (
        {"none": 1, "position": 1}
        if args.quick
        else {"none": NULL_RUNS, **dict.fromkeys(CAUSES, PLANTED_RUNS)}
    )
    work = [(cause, seed) for cause, count in runs.items() for seed in range(count)]
    trials = pd.DataFrame(in_parallel(trial, work, args.n_jobs)).groupby("cause", sort=False)
    table = pd.concat([trials.size().rename("runs"), trials.sum()], axis=1)
    blocks = [
        "## Generated sources",
        "Each run draws a new first-order chain over 4 to 8 symbols, and 150 to 400 sequences from it, with "
        "the covariates group, age and region. All but the first row add one cause, which "
        "`studies/causes.py` defines. A cause is named first if it is the first term found beside "
        "`previous`. With no cause, a memory of more than one step counts as another finding. With one, "
        "another term may truly add something, since no term has just the planted form.",
        markdown(table),
    ]
    for name, (file, options) in ({} if args.quick else REAL).items():
        corpus = sp.read(find(args.data, file), **options)
        started = time.perf_counter()
        why = sp.explain(corpus)
        seconds = time.perf_counter() - started
        terms = why.table[["gain", "gain_margin", "p_value", "found"]]
        blocks += [f"## {name}", why.summary, markdown(terms, 4), f"`explain` took {seconds:.0f} s."]
    write_report(args.out, "Does explain find the right causes?", blocks, table)


if __name__ == "__main__":
    main()
