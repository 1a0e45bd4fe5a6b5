import itertools

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM

import seqprob as sp
from seqprob.testing import check_distribution

ABCD = sp.Vocabulary("abcd", end=False, unknown=False)
TRUTH = sp.HMMDistribution(
    [0.6, 0.3, 0.1],
    [[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.3, 0.1, 0.6]],
    [[0.7, 0.2, 0.05, 0.05], [0.1, 0.1, 0.7, 0.1], [0.05, 0.15, 0.1, 0.7]],
    ABCD,
)
NAMES = sp.datasets.names()[::10]


def tables(hmm):
    return hmm.initial, hmm.transition, hmm.emission


@pytest.mark.parametrize("count", [2, 200], ids=["loop", "trees"])
def test_one_step_equals_hmmlearns(count):
    rng = np.random.default_rng(0)
    vocabulary = sp.Vocabulary("abc", unknown=False)
    start = [rng.dirichlet(np.ones(4), size) for size in (None, 4, 4)]
    rows = [[*rng.integers(3, size=rng.integers(8)), 3] for _ in range(count)]
    peer = CategoricalHMM(4, n_features=4, n_iter=1, init_params="")
    peer.startprob_, peer.transmat_, peer.emissionprob_ = start
    peer.fit(np.concatenate(rows)[:, None], list(map(len, rows)))
    model = sp.HMM(init=sp.HMMDistribution(*start, vocabulary), iterations=1, pseudocount=0)
    ours = model.fit(["".join("abc"[i] for i in row[:-1]) for row in rows])
    for found, expected in zip(
        tables(ours), (peer.startprob_, peer.transmat_, peer.emissionprob_), strict=True
    ):
        assert found == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(("count", "length"), [(3000, 20), (1, 60_000)])
def test_a_known_generator_is_recovered_up_to_relabelling(count, length, simulate):
    fitted = sp.HMM(states=3).fit(simulate(TRUTH, count, length), vocabulary=ABCD)
    orders = map(list, itertools.permutations(range(3)))
    order = min(orders, key=lambda order: np.abs(fitted.emission[order] - TRUTH.emission).sum())
    assert fitted.converged
    assert fitted.emission[order] == pytest.approx(TRUTH.emission, abs=0.03)
    assert fitted.transition[np.ix_(order, order)] == pytest.approx(TRUTH.transition, abs=0.03)


def genome(frequencies, lengths):
    """Regions that differ a little in their frequencies, under a local pattern that can also attract EM."""
    rng = np.random.default_rng(0)
    regions = np.repeat(np.arange(len(lengths)) % len(frequencies), lengths)
    bases = (rng.random(len(regions))[:, None] > np.cumsum(frequencies, axis=1)[regions]).sum(axis=1)
    repeats = np.flatnonzero(rng.random(len(bases)) < 0.04)
    bases[repeats] = bases[repeats - 1]
    return "".join(np.array(list("abcd"))[bases])


@pytest.mark.parametrize(
    ("model", "seeds"),
    [(sp.HMM(2), 2), (sp.HMM(2, restarts=1), 8), (sp.HMM(3, restarts=1), 3)],
    ids=["default", "one start", "three regimes"],
)
def test_every_seed_finds_the_regions_of_one_long_sequence(model, seeds):
    frequencies = [[0.21, 0.28, 0.3, 0.21], [0.29, 0.21, 0.2, 0.3], [0.3, 0.3, 0.2, 0.2]][: model.states]
    lengths = [9000, 5000, 3000, 4000, 3000]
    text = genome(frequencies, lengths)
    for seed in range(seeds):
        path = model.fit([text], vocabulary=ABCD, seed=seed).viterbi(text)
        assert np.flatnonzero(np.diff(path)) == pytest.approx(np.cumsum(lengths)[:-1], abs=400)


@pytest.mark.parametrize("pseudocount", [0, 0.05, 5])
@pytest.mark.parametrize("seed", range(3))
def test_the_objective_never_falls_and_is_that_of_the_result(seed, pseudocount):
    fitted = sp.HMM(states=6, iterations=40, pseudocount=pseudocount).fit(NAMES, seed=seed)
    history = fitted.history
    assert history["objective"].is_monotonic_increasing
    assert history["log_likelihood"].iloc[-1] == pytest.approx(fitted.log_prob(NAMES).sum())
    log_prior = pseudocount and pseudocount * sum(np.log(table).sum() for table in tables(fitted))
    assert history["objective"].iloc[-1] == pytest.approx(history["log_likelihood"].iloc[-1] + log_prior)


def test_stopping_at_the_limit_is_not_convergence():
    fitted = sp.HMM(states=6, iterations=3).fit(NAMES)
    assert (fitted.converged, len(fitted.history)) == (False, 3)


def test_validation_data_picks_the_iteration():
    train, valid = NAMES[:40], NAMES[40:]
    fitted = sp.HMM(states=30, pseudocount=0.001).fit(
        train, valid=valid, vocabulary=sp.Vocabulary.from_corpus(NAMES)
    )
    nats = -fitted.log_prob(valid).sum() / (valid.lengths + 1).sum()
    assert nats == pytest.approx(fitted.history["valid_nats"].min())
    assert nats < fitted.history["valid_nats"].iloc[-1]


def test_a_start_keeps_its_zeros_and_an_unvisited_state_leaves_no_nan():
    left_to_right = [[0.5, 0.5, 0], [0, 1, 0], [0.2, 0.3, 0.5]]
    start = sp.HMMDistribution([1, 0, 0], left_to_right, TRUTH.emission, ABCD)
    for pseudocount in 0, 1:
        fitted = sp.HMM(init=start, pseudocount=pseudocount).fit(TRUTH.sample(50, seed=0, length=6))
        assert np.array_equal(fitted.transition == 0, start.transition == 0)
        assert all(np.isfinite(table).all() for table in tables(fitted))


def test_a_weight_is_a_number_of_occurrences():
    model = sp.HMM(init=TRUTH, iterations=1)
    weighted = model.fit(sp.Corpus(["ab", "b"], weights=[3, 1]))
    for found, expected in zip(tables(weighted), tables(model.fit(["ab", "ab", "ab", "b"])), strict=True):
        assert found == pytest.approx(expected)


def test_a_fit_obeys_the_laws_repeats_and_allows_the_unseen():
    fitted, again = (sp.HMM(states=5, iterations=10).fit(NAMES, seed=3) for _ in range(2))
    check_distribution(fitted)
    assert np.array_equal(fitted.emission, again.emission)
    with pytest.warns(sp.SeqprobWarning):
        assert np.isfinite(fitted.log_prob("?" + "ab" * 500))


def test_requests_that_cannot_be_met_are_refused():
    with pytest.raises(sp.SeqprobError, match="GiB"):
        sp.HMM(states=10**6).fit(["ab"])
    with pytest.raises(sp.SeqprobError, match="init has 3 states"):
        sp.HMM(states=2, init=TRUTH)
    with pytest.raises(sp.SeqprobError, match="probability zero"):
        sp.HMM(init=sp.HMMDistribution([1], [[1]], [[1, 0, 0, 0]], ABCD)).fit(["ab"])
