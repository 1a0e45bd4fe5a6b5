"""What does LogLinear reach with its defaults, beside a first-order chain, and how fast?"""

import argparse
import time
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

import seqprob as sp
from seqprob.data.encoded import encode
from seqprob.models.loglinear.design import DesignMatrix
from seqprob.models.loglinear.facts import Facts
from seqprob.models.loglinear.fitting import RidgeFit
from seqprob.models.loglinear.model import terms_for

SEPSIS = {"id": "case:concept:name", "symbol": "concept:name", "time": "time:timestamp"}
SETS = {
    "Sepsis": ("eventlogs/sepsis.csv", SEPSIS),
    "Helpdesk": (
        "eventlogs/helpdesk.csv.gz",
        {"id": "Case ID", "symbol": "Activity", "time": "Complete Timestamp"},
    ),
    "Receipt": ("eventlogs/receipt.xes.gz", {}),
    "mvad": ("traminer/mvad.csv", {"columns": "Jul.93:Jun.99"}),
    "biofam": ("traminer/biofam.csv", {"columns": "a15:a30"}),
    "biofam, with sex and birth year": (
        "traminer/biofam.csv",
        {"columns": "a15:a30", "covariates": "sex,birthyr"},
    ),
    "Chorales": ("melodies/bach_chorales.csv", {"id": "melody", "symbol": "pitch", "time": "onset_beats"}),
    "Clicks": ("clicks/msnbc.txt", {"unit": "word"}),
    "Finch": ("song/finch.txt", {}),
}


def timed(fit, *data, **options):
    started = time.perf_counter()
    return fit(*data, **options), time.perf_counter() - started


def real(folder: Path, models: dict, names=SETS) -> None:
    for name in names:
        file, options = SETS[name]
        corpus = sp.read(folder / file, **options)
        rows = np.arange(len(corpus))
        parts = (rows % 5 != 0) & (rows % 10 != 1), rows % 10 == 1, rows % 5 == 0
        train, valid, test = (corpus.take(rows[part]) for part in parts)
        cells = []
        for model in models.values():
            fitted, seconds = timed(model.fit, train, valid=valid)
            cells.append(
                f"{-fitted.log_prob(test).sum() / (test.lengths + test.end).sum():.4f} ({seconds:.1f} s)"
            )
        print(name, *cells, sep=" | ", flush=True)


def speed() -> None:
    """100,000 tokens of a random chain over 20 symbols, in which every context occurs."""
    rng = np.random.default_rng(0)
    steps, symbols = rng.dirichlet(np.full(20, 0.5), 20).cumsum(axis=1), np.zeros((1000, 100), int)
    for t in range(1, 100):
        symbols[:, t] = (steps[symbols[:, t - 1]] > rng.random((1000, 1))).argmax(axis=1)
    corpus = sp.Corpus(symbols.tolist(), end=False)
    fitted, seconds = timed(sp.LogLinear().fit, corpus)
    print(
        f"Every term, with learned penalties: {seconds:.1f} s; its effects {timed(fitted.effects)[1]:.1f} s"
    )

    own = timed(sp.LogLinear(["previous", "position"], penalty=10).fit, corpus)[1]
    previous = np.c_[np.full(1000, 20), symbols[:, :-1]]
    features = OneHotEncoder().fit_transform(
        np.c_[previous.ravel(), (previous + 21 * np.arange(100)).ravel()]
    )
    peer = timed(LogisticRegression(C=0.1, tol=1e-6, max_iter=1000).fit, features, symbols.ravel())[1]
    print(f"previous and position, with a fixed penalty: {own:.1f} s; scikit-learn {peer:.1f} s")


def optimiser(steps: int = 50) -> None:
    """Our L-BFGS against scipy's, from the same start, with the same gradient, preconditioner and history."""
    names = sp.datasets.names()[::10]
    data = encode(names, sp.Vocabulary.from_corpus(names))
    design = DesignMatrix(terms_for(sp.LogLinear(), data), Facts.of(data), np.empty((len(data), 0)))
    ours, theirs = (RidgeFit(design, data.tokens, data.token_weights, 0) for _ in range(2))
    ridge = ours.penalties[design.block_of]
    root, start = theirs._preconditioner(ridge), theirs.coefficients
    back = root.T

    def objective(scaled):
        weights = start + root @ scaled
        loss, gradient = theirs.evaluate(weights)
        return loss + ridge @ weights**2 / 2, back @ (gradient + ridge * weights)

    options = {"maxiter": steps, "maxcor": ours.pairs.maxlen, "ftol": 0, "gtol": 0}
    _, own = timed(ours.minimise, steps, 0)
    found, peer = timed(
        minimize, objective, np.zeros(len(ridge)), jac=True, method="L-BFGS-B", options=options
    )
    print(
        f"{steps} steps on {len(data.tokens):,} tokens and {len(ridge):,} weights: seqprob {own:.2f} s, to "
        f"{ours.loss + ridge @ ours.coefficients**2 / 2:.2f}; L-BFGS-B {peer:.2f} s, to {found.fun:.2f}"
    )


if __name__ == "__main__":
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--data", type=Path, help="a folder with the files in SETS; without it, time a fit")
    args = flags.parse_args()
    sp.LogLinear().fit(["compile", "the", "loops"]).effects()
    if args.data:
        real(
            args.data,
            {"chain": sp.Search(sp.Markov(), pseudocount=[0.01, 0.1, 1]), "loglinear": sp.LogLinear()},
        )
    else:
        speed()
        optimiser()
