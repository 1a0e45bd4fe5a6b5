"""One EM iteration against hmmlearn on one thread, and the likelihood of an HMM and an automaton."""

import argparse
import logging
import time
import timeit
from pathlib import Path

import numpy as np
from hmmlearn.hmm import CategoricalHMM
from threadpoolctl import threadpool_limits

import seqprob as sp
from seqprob.data.encoded import Encoded, encode
from seqprob.models.hmm.em import normalised
from seqprob.models.hmm.trellis import Trellis


def fastest(work, repeats):
    return min(timeit.repeat(work, number=1, repeat=repeats))


def time_iteration(data: Encoded, states: int) -> tuple[float, Trellis]:
    rng, outcomes = np.random.default_rng(0), len(data.vocabulary)
    shapes = (states, None), (states, states), (outcomes, states)
    tables = [rng.dirichlet(np.ones(size), rows) for size, rows in shapes]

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


def speed(train: sp.Corpus) -> None:
    for states in 8, 32, 128:
        seconds, trellis = time_iteration(encode(train, sp.Vocabulary.from_corpus(train)), states)
    square = np.random.default_rng(0).random((1024, 1024))
    peak = 2 * 1024**3 / fastest(lambda: square @ square, 10)
    rate = 6 * 128**2 * sum(forest.size for forest in trellis._forests) / seconds  # three products a node
    print(f"128 states: {rate / 1e9:.0f} GFLOP/s, {rate / peak:.0%} of a large product's {peak / 1e9:.0f}")
    long = sp.Corpus(["".join(np.random.default_rng(0).choice(list("ACGT"), 10**6))], end=False)
    time_iteration(encode(long, sp.Vocabulary.from_corpus(long)), 8)


def quality(train: sp.Corpus, valid: sp.Corpus, test: sp.Corpus) -> None:
    for model in sp.HMM(128), sp.Automaton(32):
        began = time.perf_counter()
        fitted = model.fit(train, valid=valid)
        nats = -fitted.log_prob(test).sum() / (test.lengths + 1).sum()
        print(f"{model}: {nats:.4f} test nats per token in {time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--data", type=Path, required=True, help="the names; see docs/benchmarks/README.md")
    folder = flags.parse_args().data
    names = [sp.read(folder / f"{part}.txt") for part in ("train", "valid", "test")]
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    with threadpool_limits(1):
        speed(names[0])
        quality(*names)
