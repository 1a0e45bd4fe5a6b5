"""Time and peak memory to read, fit and score generated files of N and 10 N sequences.

    python benchmarks/readers.py [--sequences 100000] [--kinds names words events]
    python benchmarks/readers.py --shortcuts    # hand-written code against the plain library call

Each measurement runs in a fresh process and counts CPU seconds. The yardstick for reading is the pandas
code that gives the same sequences as lists or strings, without ids for symbols and without checks.
"""

import argparse
import re
import resource
import sys
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from itertools import chain
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import seqprob as sp
from seqprob.data.symbols import NAMED_TOKENS, index_sequences, split_tokens
from seqprob.io.numbers import parse_numbers
from seqprob.io.options import ReadOptions
from seqprob.io.times import parse_dates, parse_times
from seqprob.utils.arrays import log_sum_exp

OPTIONS = {
    "names": {},
    "words": {"unit": "word"},
    "events": {"id": "case", "symbol": "activity", "time": "time"},
}
MEAN_LENGTH = {"names": 6.7, "words": 6.7, "events": 3}


def generate(kind: str, count: int, path: Path) -> None:
    rng = np.random.default_rng(0)
    lengths = 1 + rng.poisson(MEAN_LENGTH[kind] - 1, count)
    symbols = rng.zipf(1.3, lengths.sum()) % (30_000 if kind == "words" else 26)
    with path.open("w") as file:
        if kind == "events":
            cases = rng.permutation(np.repeat(np.arange(count), lengths))
            times = np.datetime64("2020-01-01") + rng.integers(10**8, size=len(cases)).astype("m8[s]")
            file.write("case,activity,time\n")
            rows = zip(cases.tolist(), symbols.tolist(), times.astype(str).tolist(), strict=True)
            file.writelines(f"c{case},step {symbol},{at}\n" for case, symbol, at in rows)
        else:
            spellings = [f"w{n} " if kind == "words" else chr(97 + n % 26) for n in range(30_000)]
            pieces = np.array(spellings, dtype=object)[symbols]
            pieces[np.cumsum(lengths) - 1] += "\n"
            file.write("".join(pieces))


def measure(kind: str, path: Path) -> list[float]:
    sp.NGram(n=3).fit(["warm", "up"]).log_prob(["up"])
    marks = [time.process_time()]
    corpus = sp.read(path, **OPTIONS[kind])
    marks.append(time.process_time())
    fitted = sp.NGram(n=3).fit(corpus)
    marks.append(time.process_time())
    fitted.log_prob(corpus)
    marks.append(time.process_time())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return [len(corpus.codes), *np.diff(marks), peak]


def measure_pandas(kind: str, path: Path) -> float:
    import pandas as pd

    start = time.process_time()
    if kind == "events":
        log = pd.read_csv(path, keep_default_na=False, parse_dates=["time"])
        log.sort_values("time", kind="stable").groupby("case", sort=False)["activity"].agg(list)
    else:
        lines = pd.read_csv(path, header=None, keep_default_na=False)[0]
        lines.str.split() if kind == "words" else lines.tolist()
    return time.process_time() - start


def by_dict(rows):
    flat = list(chain.from_iterable(rows))
    table = {symbol: code for code, symbol in enumerate(dict.fromkeys(flat))}
    return np.fromiter(map(table.__getitem__, flat), np.int32, len(flat))


def by_unique(lines):
    return np.unique(np.frombuffer("".join(lines).encode("utf-32-le"), np.int32), return_inverse=True)


def compare_shortcuts() -> None:
    from scipy.special import logsumexp

    rng = np.random.default_rng(0)
    words = [f"w{number}" for number in rng.zipf(1.2, 1_000_000) % 200_000]
    lines = [" ".join(words[start : start + 25]) for start in range(0, len(words), 25)]
    molecules, atom = ["CC(=O)Oc1ccccc1C(=O)[O-]"] * 20_000, re.compile(NAMED_TOKENS["smiles"])
    small, large = rng.normal(size=(16, 8)), rng.normal(size=(100_000, 8))
    seconds = rng.choice(10**8, 200_000, replace=False)
    counted = seconds.astype(str).tolist()
    dated = (np.datetime64("2020-01-01") + seconds.astype("m8[s]")).astype(str).tolist()
    cases = {
        "Number a million words": {
            "seqprob": lambda: index_sequences(lines, "word"),
            "`str.split` and a dict": lambda: by_dict(map(str.split, lines)),
        },
        "Number their characters": {
            "seqprob": lambda: index_sequences(lines, "char"),
            "A dict": lambda: by_dict(lines),
            "`np.unique`": lambda: by_unique(lines),
        },
        "Split 20,000 molecules": {
            "seqprob": lambda: [split_tokens(text, "smiles") for text in molecules],
            "`finditer`": lambda: [[match[0] for match in atom.finditer(text)] for text in molecules],
        },
        "Parse 200,000 times in ISO 8601": {
            "seqprob": lambda: parse_times(dated, ReadOptions(), None),
            "The parser of all other dates": lambda: parse_dates(dated, None),
        },
        "Parse 200,000 times that are whole numbers": {
            "seqprob": lambda: parse_times(counted, ReadOptions(), None),
            "The parser of all other numbers": lambda: parse_numbers(counted, None, None),
        },
        "Log-sum-exp of 16 rows of 8, 1,000 times": {
            "seqprob": lambda: [log_sum_exp(small, 1) for _ in range(1000)],
            "scipy": lambda: [logsumexp(small, 1) for _ in range(1000)],
        },
        "Log-sum-exp of 100,000 rows of 8": {
            "seqprob": lambda: log_sum_exp(large, 1),
            "scipy": lambda: logsumexp(large, 1),
        },
    }
    print("| Work | seqprob, ms | Plain way | Its time, ms | Ratio |")
    print("|---|--:|---|--:|--:|")
    for work, ways in cases.items():
        best = {
            name: 1000 * min(timeit.repeat(run, timer=time.process_time, number=1, repeat=5))
            for name, run in ways.items()
        }
        ours = best.pop("seqprob")
        for name, plain in best.items():
            print(f"| {work} | {ours:.0f} | {name} | {plain:.0f} | {plain / ours:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sequences", type=int, default=100_000)
    parser.add_argument("--kinds", nargs="+", choices=list(OPTIONS), default=list(OPTIONS))
    parser.add_argument("--shortcuts", action="store_true")
    arguments = parser.parse_args()
    if arguments.shortcuts:
        return compare_shortcuts()
    print("| File | Sequences | Symbols | Read, s | pandas, s | Fit, s | Score, s | Peak, MiB |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    fresh = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, fresh:
        path = Path(folder, "data")
        for kind in arguments.kinds:
            for count in (arguments.sequences, 10 * arguments.sequences):
                fresh.submit(generate, kind, count, path).result()
                symbols, read, fit, score, peak = fresh.submit(measure, kind, path).result()
                peer = fresh.submit(measure_pandas, kind, path).result()
                seconds = " | ".join(f"{value:.2f}" for value in (read, peer, fit, score))
                print(f"| {kind} | {count:,} | {symbols:,} | {seconds} | {peak:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
