"""Do models recover an outcome's chance from an export in which many cases are still open?"""

import warnings

import numpy as np
import pandas as pd
from common import arguments, in_parallel, markdown, parser, write_report

import seqprob as sp

RETURN = 0.4  # the chance that a case comes back after its release
CASES, RUNS = 4000, 3
SPANS = (600.0, 260.0, 140.0)  # days over which cases begin, which leave about 10%, 25% and 40% open
NEXT = {  # each activity's successors, their chances, and the mean wait in days
    "Open": (["Work"], [1.0], 1),
    "Work": (["Wait", "Release"], [0.6, 0.4], 5),
    "Wait": (["Work"], [1.0], 12),
    "Release": (["Return", None], [RETURN, 1 - RETURN], 60),
    "Return": ([None], [1.0], 0),
}


def export(rng: np.random.Generator, cases: int, days: float) -> sp.Corpus:
    """A log as it stands on its last day. The covariate `version` only follows a case's start."""
    rows, times = [], []
    for start in rng.uniform(0, days, cases):
        row, clock = ["Open"], [start]
        while (
            step := NEXT[row[-1]][0][np.searchsorted(np.cumsum(NEXT[row[-1]][1]), rng.random())]
        ) is not None:
            clock.append(clock[-1] + NEXT[row[-1]][2] * rng.uniform(0.1, 1.9))
            row.append(step)
        rows.append(row)
        times.append(clock)
    version = pd.DataFrame({"version": ["new" if clock[0] > days * 2 / 3 else "old" for clock in times]})
    return sp.Corpus(rows, ids=range(cases), event_times=times, until=days, covariates=version)


def trial(days: float, seed: int, cases: int, models: dict[str, sp.Model]) -> dict:
    log = export(np.random.default_rng([seed, int(days)]), cases, days).without_input()
    fits = {name: model.fit(log) for name, model in models.items()}
    fits["chain, all taken as ended"] = sp.Markov().fit(sp.Corpus(list(log), finished=True))
    fits["chain, open cases left out"] = sp.Markov().fit(sp.Corpus(list(log.take(log.finished == 1))))
    with warnings.catch_warnings(action="ignore", category=sp.SeqprobWarning):
        chances = {
            name: fit.forecast([["Open"]], "Return", interval=None).probability[0]
            for name, fit in fits.items()
        }
    return {"days": days, "seed": seed, "open": 1 - log.finished.mean(), **chances}


def main() -> None:
    args = arguments(parser("open_cases", __doc__))
    models: dict[str, sp.Model] = {"chain": sp.Markov()}
    models |= {} if args.quick else {"LogLinear": sp.LogLinear(), "RNN": sp.RNN()}
    work = [(days, seed, CASES, models) for days in SPANS for seed in range(1 if args.quick else RUNS)]
    table = pd.DataFrame(in_parallel(trial, work, args.n_jobs))
    blocks = [
        f"Each export has {CASES:,} cases of a first-order process, begun evenly over some days and cut at "
        f"the last. After its release a case returns with a chance of {RETURN}, and a mean wait of 60 days. "
        "The table has the share of cases that are open, and each model's chance that a new one returns.",
        markdown(table),
    ]
    write_report(args.out, "An outcome's chance from an export with open cases", blocks, table)


if __name__ == "__main__":
    main()
