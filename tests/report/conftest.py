"""Studies that several tests of the report read. None may be changed."""

import warnings

import pytest

import seqprob as sp


@pytest.fixture(scope="session")
def names():
    """Writing, with one split and a row that failed."""
    models = {"chain": sp.Markov(), "bad": sp.Scorer(lambda name: 1 / 0)}
    with warnings.catch_warnings(action="ignore", category=sp.SeqprobWarning):  # of an unseen letter
        return sp.compare(sp.datasets.names()[::25], models=models, n_jobs=1, folds=1)


@pytest.fixture(scope="session")
def folded():
    """Cross-validated, and its recommended model has no tables."""
    models = {"ngram": sp.NGram(n=3), "chain": sp.Markov()}
    return sp.compare(["abac", "abacabac"] * 20, models=models, folds=4, n_jobs=1)
