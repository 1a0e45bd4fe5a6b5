"""Remaining time on three event logs, the likelihood of taxi rides, and coverage on generated logs."""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
import pandas as pd

import seqprob as sp

LOGS = ("helpdesk", "sepsis", "bpi2012")


def parts(folder: Path, name: str) -> list[sp.Corpus]:
    """Training, validation and test data, as published."""
    table = pd.read_csv(folder / f"{name}.csv.gz", keep_default_na=False, low_memory=False)
    options = {"id": "case", "symbol": "activity", "finished": True}
    if name == "taxi":
        options = {"id": "id", "symbol": "type", "end": False}
    splits = ("train", "dev" if name == "taxi" else "val", "test")
    return [sp.Corpus.from_frame(table[table["split"] == each], time="time", **options) for each in splits]


def prefixes(log: sp.Corpus) -> tuple[sp.Corpus, np.ndarray]:
    """Those of 2 to n - 1 events, known not to be the whole case, and the time that each has left."""
    rows = np.repeat(np.arange(len(log)), log.lengths)
    steps = np.flatnonzero((log.positions > 0) & (log.positions < log.lengths[rows] - 1))
    rows, times = rows[steps], np.concatenate(log.event_times)
    cut = log.stretches(rows, log.offsets[rows], log.positions[steps] + 1)
    return cut.replaced(until=None).with_finished(False), times[log.offsets[rows + 1] - 1] - times[steps]


def remaining(folder: Path, name: str, part: int) -> None:
    logs, began = parts(folder, name), time.process_time()
    timed = sp.Timed().fit(logs[0], valid=logs[1])
    fitted = time.process_time()
    running, truth = prefixes(logs[part])
    found = timed.remaining_time(running)
    is_inside = (found["low"] - 1e-9 <= truth) & (truth <= found["high"] + 1e-9)
    print(
        f"{name}: {timed.details.settings}; {len(truth):,} prefixes; mean absolute error "
        f"{np.abs(found['median'] - truth).mean():.2f} days; {is_inside.mean():.1%} in the 80% interval; "
        f"{fitted - began:.0f} + {time.process_time() - fitted:.0f} CPU seconds; "
        f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB",
        flush=True,
    )


def taxi(folder: Path, part: int) -> None:
    logs = parts(folder, "taxi")
    timed = sp.Timed().fit(logs[0], valid=logs[1])
    scores = timed.token_log_probs(logs[part]).dropna()
    symbol, wait = scores["log_prob"].mean(), scores["wait_log_prob"].mean()
    print(f"taxi: {timed.details.settings}; {symbol + wait:.3f} an event ({symbol:.3f} and {wait:.3f})")


def generated(cases: int, rng: np.random.Generator, spread: float, tick: float) -> sp.Corpus:
    """Claims that arrive over 300 days, and are checked until they are paid or refused. Some return late."""
    rows, times = [], []
    for start, pace in zip(rng.uniform(0, 300, cases), rng.lognormal(0, spread, cases), strict=True):
        symbols = ["claim", *["check"] * rng.geometric(0.5), rng.choice(["pay", "refuse"])]
        symbols += ["appeal", "pay"] * int(symbols[-1] == "refuse" and rng.random() < 0.4)
        means = np.array([{"check": 2, "pay": 6, "refuse": 1, "appeal": 25}[each] for each in symbols[1:]])
        waits = pace * means * rng.gamma(2, 0.5, len(means))
        rows.append([str(each) for each in symbols])
        times.append((start + np.append(0, np.cumsum(waits))) // tick * tick)
    return sp.Corpus(rows, event_times=times)


def coverage(seed: int) -> None:
    """The training log is exported on day 300. Another is cut on day 200, and its open cases are forecast."""
    rng = np.random.default_rng(seed)
    for cases, spread, tick in ((300, 0, 1e-4), (3000, 0, 1e-4), (3000, 0.7, 1e-4), (3000, 0.7, 0.25)):
        train, test = (generated(count, rng, spread, tick) for count in (cases, 30_000))
        timed = sp.Timed().fit(sp.Corpus(train, event_times=train.event_times, until=300))
        spans = np.array([own[[0, -1]] for own in test.event_times])
        is_open = (spans[:, 0] <= 200) & (spans[:, 1] > 200)
        own, truth = test.take(is_open), spans[is_open, 1] - 200
        found = timed.remaining_time(sp.Corpus(own, event_times=own.event_times, until=200, finished=True))
        below, above = np.mean(truth < found["low"] - 1e-9), np.mean(truth > found["high"] + 1e-9)
        print(
            f"{cases} cases, spread of pace {spread}, tick {tick}: of {len(truth):,} open cases, "
            f"{1 - below - above:.1%} in the 80% interval, {below:.1%} below and {above:.1%} above",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with helpdesk, sepsis, bpi2012 and taxi, each as .csv.gz")
    parser.add_argument("works", nargs="*", default=[*LOGS, "taxi", "coverage"])
    parser.add_argument("--validation", action="store_true", help="score that part, and not the test part")
    arguments = parser.parse_args()
    scored = 1 if arguments.validation else 2
    for work in arguments.works:
        if work == "coverage":
            coverage(scored)
        elif work == "taxi":
            taxi(arguments.folder, scored)
        else:
            remaining(arguments.folder, work, scored)
