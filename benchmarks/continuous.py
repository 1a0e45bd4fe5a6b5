"""ContinuousMarkov against R's msm, on msm's own heart-transplant data, and the coverage of its intervals.

    python benchmarks/continuous.py msm         # Rscript on PATH, with msm: conda-forge's r-msm
    python benchmarks/continuous.py coverage

Times are of the processor, on one thread, and the best of three. Both fits include the observed information.
"""

import argparse
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import seqprob as sp
from seqprob.utils.runtime import limit_threads

MOVES = [tuple(move) for move in ("12", "14", "21", "23", "24", "32", "34")]
CASES = {  # seqprob's exact and covariates, and msm's arguments
    "deaths exactly timed": ("4", (), "deathexact = 4"),
    "deaths seen at visits": (None, (), "deathexact = NULL"),
    "with sex": ("4", "sex", "deathexact = 4, covariates = ~ sex"),
    "with cumrej": ("4", "cumrej", "deathexact = 4, covariates = ~ cumrej, control = list(fnscale = 4000)"),
}
# Rough starting values, which msm needs. With cumrej it also needs the scale of the likelihood.
SCRIPT = """
library(msm); write.csv(cav, "{path}", row.names = FALSE)
q <- rbind(c(0, .25, 0, .25), c(.166, 0, .166, .166), c(0, .25, 0, .25), c(0, 0, 0, 0))
fit <- function() msm(state ~ years, subject = PTNUM, data = cav, qmatrix = q, {arguments})
seconds <- replicate(3, system.time(result <<- fit())[["user.self"]])
cat(sprintf("%.4f %f %s", result$minus2loglik, min(seconds), packageVersion("msm")))
"""


def best_of_three(model, corpus):
    seconds = []
    for _ in range(3):
        began = time.process_time()
        fitted = model.fit(corpus)
        seconds.append(time.process_time() - began)
    return fitted, min(seconds)


def read_cav(path):
    return sp.read(path, id="PTNUM", symbol="state", time="years", end=False, covariates="sex,cumrej")


def msm(folder):
    for name, (exact, covariates, arguments) in CASES.items():
        script = SCRIPT.format(path=folder / "cav.csv", arguments=arguments)
        output = subprocess.run(["Rscript", "-"], input=script, check=True, capture_output=True, text=True)
        deviance, peer, version = output.stdout.split()
        fitted, ours = best_of_three(
            sp.ContinuousMarkov(MOVES, exact, covariates), read_cav(folder / "cav.csv")
        )
        print(
            f"{name}: -2 log L {-2 * fitted.log_likelihood:.4f} in {ours:.3f} s; msm {version} {deviance} in "
            f"{float(peer):.3f} s; {float(peer) / ours:.1f} times as fast"
        )


def simulated(rates, count, rng):
    """Up to eight visits each, 0.5 to 2 years apart, and exact deaths."""
    rows, times = [], []
    for _ in range(count):
        state, now, row, own = 0, 0.0, "1", [0.0]
        while len(row) < 8 and state != 3:
            visit = now + rng.uniform(0.5, 2)
            while state != 3 and (now := now + rng.exponential(1 / rates[state].sum())) < visit:
                state = rng.choice(4, p=rates[state] / rates[state].sum())
            now = now if state == 3 else visit
            row, own = row + str(state + 1), [*own, now]
        rows.append(row), times.append(own)
    return sp.Corpus(rows, event_times=times, end=False)


def coverage(folder, runs=100):
    truth, rates = np.array([0.13, 0.04, 0.23, 0.34, 0.1, 0.13, 0.3]), np.zeros((4, 4))
    rates[tuple(np.array(MOVES).astype(int).T - 1)] = truth
    rng, model = np.random.default_rng(0), sp.ContinuousMarkov(MOVES, "4")
    tables = [model.fit(simulated(rates, 400, rng)).intensities() for _ in range(runs)]
    held = np.array([(table["low"] < truth) & (truth < table["high"]) for table in tables])
    print(f"{held.mean():.1%} of {held.size} intervals hold the true rate; by move, {held.mean(axis=0)}")


if __name__ == "__main__":
    benchmarks = {benchmark.__name__: benchmark for benchmark in (msm, coverage)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("benchmark", choices=benchmarks)
    warnings.simplefilter("ignore", sp.SeqprobWarning)
    with tempfile.TemporaryDirectory() as scratch, limit_threads(1):
        benchmarks[parser.parse_args().benchmark](Path(scratch))
