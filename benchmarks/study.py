"""Does the default study find the right family, and what does each effort reach on names?"""

import argparse
import contextlib
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import seqprob as sp

COUNT = 10_000
LETTERS = sp.Vocabulary("abcdef", unknown=False)


class Chain(sp.SequenceDistribution):
    """A second-order chain with random rows."""

    vocabulary = LETTERS

    def __init__(self, rng: np.random.Generator) -> None:
        symbols = rng.dirichlet(np.full(6, 0.5), (7, 7))
        self.table = np.log(np.concatenate([0.92 * symbols, np.full((7, 7, 1), 0.08)], axis=2))

    def start(self, n, given=None):
        return np.full((n, 2), 6)

    def next_log_probs(self, state):
        return self.table[state[:, 0], state[:, 1]]

    def advance(self, state, rows, outcomes):
        return np.stack([state[rows, 1], outcomes], axis=1)


def hidden_markov(rng: np.random.Generator) -> sp.SequenceDistribution:
    transition = 0.7 * np.eye(6) + 0.3 * rng.dirichlet(np.full(6, 0.5), 6)
    emission = np.column_stack([0.92 * rng.dirichlet(np.full(6, 0.5), 6), np.full(6, 0.08)])
    return sp.HMMDistribution(rng.dirichlet(np.ones(6)), transition, emission, LETTERS)


def brackets(rng: np.random.Generator) -> str:
    """Three kinds of bracket, nested up to eight deep."""
    text, stack = "", []
    while stack or not text or rng.random() < 0.4:
        if not stack or (len(stack) < 8 and rng.random() < 0.45):
            opening, closing = ("()", "[]", "{}")[rng.integers(3)]
            text, stack = text + opening, [*stack, closing]
        else:
            text += stack.pop()
    return text


def known_source(name: str) -> None:
    rng = np.random.default_rng(0)
    source = {"chain": Chain, "hmm": hidden_markov}[name](rng) if name != "brackets" else None
    data = source.sample(COUNT, seed=0) if source else [brackets(rng) for _ in range(COUNT)]
    train, valid, test = sp.Corpus(data).split(seed=0)
    results = sp.compare(train, valid=valid, test=test)
    print(results.table[["nats_per_token", "gap", "gap_margin", "tied", "fit_seconds"]].round(4).to_string())
    if source:
        print(f"The generator itself: {-source.log_prob(test).sum() / (test.lengths + 1).sum():.4f}")


def names(folder: Path, effort: str) -> None:
    started = time.perf_counter()
    train, valid, test = (sp.read(folder / f"{part}.txt") for part in ("train", "valid", "test"))
    with tempfile.TemporaryDirectory() as out:
        results = sp.compare(train, valid=valid, test=test, effort=effort, out=out)
    print(results.table[["nats_per_token", "valid_nats", "fit_seconds"]].round(4).to_string())
    print(f"{effort}: {time.perf_counter() - started:.0f} s with the report. {results.notes[-1]}")


def large(case: str) -> None:
    """Generated words, whose frequencies follow Zipf's law and half of which depend on the word before."""
    rng, kinds = np.random.default_rng(0), 50_000
    letters = rng.choice(list("abcdefghijklmnopqrstuvwxyz"), (kinds, 8))
    words = np.array(["".join(row[: 5 + n % 4]) for n, row in enumerate(letters)], dtype=object)
    ids = rng.zipf(1.2, 100_000 if case == "words" else 14_000_000) % kinds
    ids[1::2] = np.where(rng.random(len(ids) // 2) < 0.5, (7 * ids[::2]) % kinds, ids[1::2])
    if case == "words":
        ids[rng.permutation(len(ids))[:kinds]] = np.arange(kinds)
    flags = "--unit word --effort quick" if case == "words" else "--format text --max-seconds 300"
    with tempfile.TemporaryDirectory() as folder:
        lines = (" ".join(line) + "\n" for line in words[ids].reshape(-1, 20))
        (path := Path(folder, "data.txt")).write_text("".join(lines))
        command = [sys.executable, "-m", "seqprob", "compare", str(path), *flags.split()]
        started, peak, study = time.perf_counter(), 0, psutil.Popen(command, cwd=folder)
        while study.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in (study, *study.children(recursive=True))))
            time.sleep(0.2)
        if study.returncode:
            sys.exit("The study failed.")
        seconds, size = time.perf_counter() - started, path.stat().st_size
    print(f"{size / 1e6:.1f} MB with {flags}: {seconds:.0f} s, and {peak / 1e9:.1f} GB in all its processes")


def proteins() -> None:
    """Split 20,000 proteins of 300 residues, in 4,000 families of five, by similarity."""
    rng, residues = np.random.default_rng(0), list("ACDEFGHIKLMNPQRSTVWY")
    rows = rng.choice(residues, (4000, 300)).repeat(5, axis=0)
    rows = np.where(rng.random(rows.shape) < 0.15, rng.choice(residues, rows.shape), rows)
    corpus = sp.Corpus(list(map("".join, rng.permutation(rows))))
    started = time.perf_counter()
    families = sum(len(set(part.groups)) for part in corpus.split(by="similarity"))
    print(f"{families:,} families in {time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument(
        "case",
        choices=["chain", "hmm", "brackets", "quick", "standard", "thorough", "words", "text", "proteins"],
    )
    flags.add_argument(
        "--data", type=Path, help="for an effort: the names' train.txt, valid.txt and test.txt"
    )
    args = flags.parse_args()
    if args.case in ("chain", "hmm", "brackets"):
        known_source(args.case)
    elif args.case in ("words", "text"):
        large(args.case)
    elif args.case == "proteins":
        proteins()
    elif args.data is None:
        flags.error("an effort needs --data; see docs/benchmarks/README.md")
    else:
        names(args.data, args.case)
