"""How fast sequences are drawn and searched for.

    python benchmarks/generation.py --data DIR

DIR holds train.txt, a name on each line: part of the US first names in karpathy/makemore.
"""

import argparse
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

import seqprob as sp
from seqprob.inference.drawing import choose

DRAWS = 100_000


def seconds(work, repeats=3):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def report(what, work, repeats=3):
    print(f"{what}: {(taken := seconds(work, repeats)):.3f} s", flush=True)
    return taken


def nltk_draws_per_second(names, n, draws=2_000):
    from nltk.lm import MLE
    from nltk.lm.preprocessing import padded_everygram_pipeline

    model = MLE(n)  # unsmoothed, which is its fastest
    model.fit(*padded_everygram_pipeline(n, list(map(list, names))))

    def draw():
        text = ["<s>"] * (n - 1)
        while text[-1] != "</s>":
            text.append(model.generate(text_seed=text[1 - n :]))

    return draws / seconds(lambda: [draw() for _ in range(draws)])


class Lookup(sp.SequenceDistribution):
    """A model over 10,000 words that costs next to nothing, so that the search alone is timed."""

    def __init__(self):
        self.vocabulary = sp.Vocabulary(range(10_000), unit=None, end=False, unknown=False)
        self.table = np.log(np.random.default_rng(0).dirichlet(np.ones(10_000), size=64))

    def start(self, n, given=None):
        return np.array(given)

    def next_log_probs(self, state):
        return self.table[state % len(self.table)]

    def advance(self, state, rows, outcomes):
        return state[rows] + outcomes


def bisection_against_numpy():
    """One step of sampling: `choose`, against comparing each draw with its whole cumulative row."""
    rng = np.random.default_rng(0)
    for draws, distinct, outcomes in ((100_000, 5_000, 28), (800, 800, 10_000)):
        case = rng.random((distinct, outcomes)), rng.integers(distinct, size=draws), rng.random(draws)
        assert np.array_equal(choose(*case), compared(*case))
        ratio = seconds(partial(compared, *case), 9) / seconds(partial(choose, *case), 9)
        print(f"{draws:,} draws from {distinct:,} rows of {outcomes:,}: {ratio:.1f} times numpy's rate")


def compared(weights, rows, uniforms):
    cumulative = np.cumsum(weights, axis=1)[rows]
    return (cumulative < (1 - uniforms[:, None]) * cumulative[:, -1:]).sum(axis=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    arguments = parser.parse_args()
    train = sp.read(arguments.data / "train.txt")

    command = [sys.executable, "-m", "seqprob", "--help"]
    report("seqprob --help", lambda: subprocess.run(command, capture_output=True, check=True), 5)
    report("import seqprob", lambda: subprocess.run([sys.executable, "-c", "import seqprob"], check=True), 5)
    for n in (3, 5):
        ngram = sp.NGram(n=n).fit(train)
        taken = report(f"{DRAWS:,} names from NGram(n={n})", lambda ngram=ngram: ngram.sample(DRAWS, seed=0))
    print(f"  {DRAWS / taken / nltk_draws_per_second(train, n):.0f} times NLTK's rate")
    report("10,000 new, distinct names", lambda: ngram.sample(10_000, seed=0, exclude=train, unique=True))
    report("The 100 likeliest names, exactly", lambda: ngram.most_likely(100))

    report("A beam of 5 for 1,000 inputs", lambda: Lookup().beam_search(5, given=range(1_000), length=15), 1)
    bisection_against_numpy()


if __name__ == "__main__":
    main()
