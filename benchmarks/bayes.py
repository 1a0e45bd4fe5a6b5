"""An HMM's gradient against Pyro's enumeration of the states, and two array functions against numpy's."""

import argparse
import timeit
from pathlib import Path

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.infer import TraceEnum_ELBO
from pyro.ops.indexing import Vindex

import seqprob as sp
from seqprob.data.encoded import encode
from seqprob.models.bayes.markov_posterior import draw_dirichlet
from seqprob.models.bayes.problem import LogLikelihood
from seqprob.models.combining.weights import log_add_exp
from seqprob.models.hmm.trellis import Trellis

STATES = 32
BATCH = 1024


def enumerated(tokens, initial, transition, emission):
    """`tokens` is sequences × steps. All have one length, so that no work goes into padding."""
    with pyro.plate("sequences", len(tokens)):
        row = initial
        for t in pyro.markov(range(tokens.shape[1])):
            state = pyro.sample(f"state{t}", dist.Categorical(row), infer={"enumerate": "parallel"})
            pyro.sample(f"token{t}", dist.Categorical(Vindex(emission)[state, :]), obs=tokens[:, t])
            row = Vindex(transition)[state, :]


def gradient(folder: Path) -> None:
    names = sp.read(folder / "train.txt")
    data, rng = encode(names, sp.Vocabulary.from_corpus(names)), np.random.default_rng(0)
    shapes = (STATES, None), (STATES, STATES), (len(data.vocabulary), STATES)
    tables = [torch.tensor(rng.dirichlet(np.ones(size), rows), requires_grad=True) for size, rows in shapes]
    trellis, elbo, scores, batches = Trellis.of(data, STATES), TraceEnum_ELBO(max_plate_nesting=1), {}, []
    for length in np.unique(data.lengths):
        same = data.take(np.flatnonzero(data.lengths == length)).tokens.reshape(-1, length)
        batches += torch.tensor(same, dtype=torch.int64).split(BATCH)

    def ours():
        value = LogLikelihood.apply(trellis.expected_counts, *tables)
        value.backward()
        scores["seqprob"] = value.item()

    def theirs():
        scores["pyro"] = 0
        for batch in batches:
            loss = elbo.differentiable_loss(enumerated, lambda *_: None, batch, *tables)
            loss.backward()
            scores["pyro"] -= loss.item()

    pyro.enable_validation(False)
    mine, peer = (min(timeit.repeat(work, number=1, repeat=n)) for work, n in ((ours, 20), (theirs, 2)))
    print(
        f"TraceEnum_ELBO {peer:.2f} s, seqprob {mine * 1e3:.1f} ms: {peer / mine:.0f} times sooner; {scores}"
    )


def against_numpy() -> None:
    rng = np.random.default_rng(0)
    first, second = rng.normal(-10, 3, (2, 200_000))
    rows = rng.exponential(size=(20_000, 28))
    cases = {
        "logaddexp": (lambda: log_add_exp(first, second), lambda: np.logaddexp(first, second)),
        "dirichlet": (lambda: draw_dirichlet(rows, rng), lambda: [rng.dirichlet(row) for row in rows]),
    }
    for name, pair in cases.items():
        mine, peer = (1e3 * min(timeit.repeat(work, number=1, repeat=5)) for work in pair)
        print(f"{name}: numpy {peer:.1f} ms, seqprob {mine:.1f} ms: {peer / mine:.1f} times sooner")


if __name__ == "__main__":
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--data", type=Path, help="the names (docs/benchmarks/README.md), for the gradient")
    args = flags.parse_args()
    if args.data:
        gradient(args.data)
    else:
        against_numpy()
