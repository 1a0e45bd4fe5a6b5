"""HMMs against hmmlearn on one thread, and the likelihood of an HMM and an automaton.

python benchmarks/hmm.py --data NAMES                # every part
python benchmarks/hmm.py --data NAMES --only fit     # or iteration, kernels, quality
"""

import argparse
import logging
import subprocess
import sys
import time
import timeit
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from hmmlearn.hmm import CategoricalHMM
from threadpoolctl import threadpool_limits

import seqprob as sp
from seqprob.data.encoded import Encoded, encode
from seqprob.models.hmm.em import normalised
from seqprob.models.hmm.trellis import Trellis

ITERATIONS = 20  # of a whole fit
FIRST_FIT = """
import sys, time
import seqprob as sp
model, names = sp.{model}, sys.stdin.read().split()
began = time.perf_counter()
model.fit(names)
print(time.perf_counter() - began)
"""


class Names(NamedTuple):
    train: sp.Corpus
    valid: sp.Corpus
    test: sp.Corpus


def fastest(work, repeats):
    return min(timeit.repeat(work, number=1, repeat=repeats))


def encoded(corpus: sp.Corpus) -> Encoded:
    return encode(corpus, sp.Vocabulary.from_corpus(corpus))


def random_tables(states: int, outcomes: int) -> list[np.ndarray]:
    rng, shapes = np.random.default_rng(0), [(states, None), (states, states), (outcomes, states)]
    return [rng.dirichlet(np.ones(size), rows) for size, rows in shapes]


def nats_per_token(log_likelihood: float, corpus: sp.Corpus) -> float:
    return -log_likelihood / (corpus.lengths + 1).sum()


def fit(names: Names) -> None:
    """Each library's public `fit`, by maximum likelihood, from one start of its own choice."""
    strings = list(names.train)
    vocabulary = sp.Vocabulary.from_corpus(names.train, unknown=False)

    def for_peer(corpus):
        data = encode(corpus, vocabulary)
        return data.tokens[:, None], data.lengths

    for states in 8, 32:
        model = sp.HMM(states, restarts=1, iterations=ITERATIONS, tolerance=0, pseudocount=0)
        fitted = model.fit(strings)
        assert len(fitted.history) == ITERATIONS
        seconds = fastest(lambda model=model: model.fit(strings), 3)
        command = [sys.executable, "-c", FIRST_FIT.format(model=model)]
        first = float(subprocess.check_output(command, input="\n".join(strings), text=True))

        peer = CategoricalHMM(
            states, n_iter=ITERATIONS, tol=-np.inf, implementation="scaling", random_state=0
        )
        arrays, began = for_peer(names.train), time.perf_counter()
        peer.fit(*arrays)
        peer_seconds = time.perf_counter() - began
        print(
            f"{states} states: hmmlearn {peer_seconds:.1f} s, seqprob {seconds:.3f} s, ratio "
            f"{peer_seconds / seconds:.0f}; in a new process {first:.2f} s, ratio {peer_seconds / first:.0f}"
        )
        for part, corpus in ("training", names.train), ("test", names.test):
            theirs = nats_per_token(peer.score(*for_peer(corpus)), corpus)
            ours = nats_per_token(fitted.log_prob(corpus).sum(), corpus)
            print(f"  {part} nats per token: hmmlearn {theirs:.3f}, seqprob {ours:.3f}")


def time_iteration(data: Encoded, states: int) -> tuple[float, Trellis]:
    outcomes = len(data.vocabulary)
    tables = random_tables(states, outcomes)

    def theirs():
        peer = CategoricalHMM(states, n_features=outcomes, n_iter=1, init_params="", implementation="scaling")
        peer.startprob_, peer.transmat_, peer.emissionprob_ = tables
        scores["hmmlearn"] = peer.fit(data.tokens[:, None], data.lengths).monitor_.history[0]

    def ours(trellis):
        scores["seqprob"], *counts = trellis.expected_counts(*tables)
        normalised(counts, tables)

    scores, trellis = {}, Trellis.of(data, states)
    ours(trellis)  # compiles the kernels
    first, each = fastest(lambda: ours(Trellis.of(data, states)), 3), fastest(lambda: ours(trellis), 15)
    peer = fastest(theirs, 3)
    print(
        f"{len(data):,} sequences, {states} states: hmmlearn {peer * 1e3:.0f} ms, seqprob {each * 1e3:.1f} "
        f"ms ({first * 1e3:.0f} ms with its set-up): {peer / each:.1f} times sooner; log-likelihoods "
        f"{scores}"
    )
    return each, trellis


def iteration(names: Names) -> None:
    for states in 8, 32, 128:
        seconds, trellis = time_iteration(encoded(names.train), states)
    square = np.random.default_rng(0).random((1024, 1024))
    peak = 2 * 1024**3 / fastest(lambda: square @ square, 10)
    rate = 6 * 128**2 * sum(forest.size for forest in trellis._forests) / seconds  # three products a node
    print(f"128 states: {rate / 1e9:.0f} GFLOP/s, {rate / peak:.0%} of a large product's {peak / 1e9:.0f}")
    long = sp.Corpus(["".join(np.random.default_rng(0).choice(list("ACGT"), 10**6))], end=False)
    time_iteration(encoded(long), 8)


def kernels(names: Names) -> None:
    """The three forms of the E-step on the same data."""
    data = encoded(names.train)
    for states in 8, 32:
        tables = random_tables(states, len(data.vocabulary))
        trees, loop = Trellis.of(data, states), Trellis.of(data, states)
        loop.uses_trees = False
        steps = {"trees": trees.expected_counts, "loop": loop.expected_counts, "logs": loop._counts_in_logs}
        for name, e_step in steps.items():
            print(f"{states} states, {name}: {fastest(partial(e_step, *tables), 3) * 1e3:.1f} ms")


def quality(names: Names) -> None:
    for model in sp.HMM(128), sp.Automaton(32):
        began = time.perf_counter()
        fitted = model.fit(names.train, valid=names.valid)
        nats = nats_per_token(fitted.log_prob(names.test).sum(), names.test)
        print(f"{model}: {nats:.4f} test nats per token in {time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (fit, iteration, kernels, quality)}
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("--data", type=Path, required=True, help="the names; see docs/benchmarks/README.md")
    flags.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = flags.parse_args()
    names = Names(*(sp.read(arguments.data / f"{part}.txt") for part in Names._fields))
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    with threadpool_limits(1):
        for name in arguments.only:
            parts[name](names)
