"""MarkovMixture's restarts, its tables by position, and its doubts."""

import numpy as np
import pytest

import seqprob as sp
from seqprob.models.combining.class_search import adjusted_rand_index
from seqprob.testing import check_distribution

QUICK = {"steps": 30, "draws": 20}
quietly = pytest.mark.filterwarnings("error::seqprob.SeqprobWarning")
doubtfully = pytest.mark.filterwarnings("ignore::seqprob.SeqprobWarning")


def mixed(clusters, rows, length=40, size=5):
    """Sequences from random chains, and the chain of each."""
    rng, labels = np.random.default_rng(0), np.arange(rows) % clusters
    tables, steps = rng.dirichlet(np.full(size, 0.5), (clusters, size)), np.zeros((rows, length), dtype=int)
    for t in range(1, length):
        steps[:, t] = (tables[labels, steps[:, t - 1]].cumsum(-1) < rng.random((rows, 1))).sum(-1)
    return sp.Corpus(steps, end=False), labels


def agreement(fitted, data, labels):
    return adjusted_rand_index(fitted.membership(data).argmax(axis=1), labels, data.weights)


@pytest.mark.parametrize(("rows", "clusters"), [(1, 1), (2, 2), (3, 9), (20, 1), (20, 4), (200, 3)])
def test_the_adjusted_rand_index_is_that_of_scikit_learn(rows, clusters):
    from sklearn.metrics import adjusted_rand_score

    rng = np.random.default_rng(0)
    for first, second in rng.integers(clusters, size=(10, 2, rows)):
        copies, plain = rng.integers(1, 5, rows), adjusted_rand_score(first, second)
        assert adjusted_rand_index(first, second, np.ones(rows)) == pytest.approx(plain)
        assert adjusted_rand_index(first, second, np.full(rows, 0.01), counted=False) == pytest.approx(plain)
        copied = adjusted_rand_score(first.repeat(copies), second.repeat(copies))
        assert adjusted_rand_index(first, second, copies) == pytest.approx(copied)


@quietly
@pytest.mark.parametrize("seed", range(2))
def test_well_separated_clusters_are_found_without_a_warning(seed):
    data, labels = mixed(6, 240)
    fitted = sp.MarkovMixture(6, **QUICK).fit(data, seed=seed)
    assert agreement(fitted, data, labels) > 0.95 and fitted.stability > 0.95


def test_a_cluster_too_many_is_unstable():
    with pytest.warns(sp.SeqprobWarning, match="4 clusters are unstable"):
        assert sp.MarkovMixture(4, **QUICK).fit(mixed(2, 200)[0]).stability < 0.75


@pytest.mark.parametrize("by_position", [False, True])
def test_one_chain_has_no_clusters(by_position):
    with pytest.warns(sp.SeqprobWarning, match="fewer than 2 clusters, or none"):
        sp.MarkovMixture(2, by_position=by_position, **QUICK).fit(mixed(1, 200, 20)[0])


@quietly
def test_counted_copies_are_data_too():
    data = sp.Corpus(["aaaabbbb", "abababab"], weights=[60, 40])
    assert sp.MarkovMixture(2, **QUICK).fit(data).shares.mean(axis=0) == pytest.approx([0.6, 0.4], abs=0.04)


def test_an_empty_cluster_is_reported():
    with pytest.warns(sp.SeqprobWarning, match="only 2 of the 3 clusters"):
        sp.MarkovMixture(3, **QUICK).fit(sp.Corpus(["aaaabbbb", "abababab"], weights=[60, 40]))


def test_one_sequence_is_too_little():
    with pytest.warns(sp.SeqprobWarning, match="too little data"):
        sp.MarkovMixture(2, steps=2, draws=2).fit(["a"])


@quietly
def test_by_position_finds_clusters_that_differ_only_in_timing():
    labels, early = (np.arange(300) < 120).astype(int), np.repeat([0.8, 0.1], 8)
    switches = np.random.default_rng(0).random((300, 16)) < np.array([early, early[::-1]])[labels]
    data = sp.Corpus(np.cumsum(switches, axis=1) % 2, end=False)
    fitted = sp.MarkovMixture(2, by_position=True, **QUICK).fit(data)
    assert agreement(fitted, data, labels) > 0.95
    rates = [fitted.transition_matrix(cluster, t).loc[0, 1] for cluster in (0, 1) for t in (3, 12)]
    assert rates == pytest.approx([0.8, 0.1, 0.1, 0.8], abs=0.12)
    with pytest.warns(sp.SeqprobWarning, match="left empty"):
        assert fitted.summary("transition").loc["transition[0, 3, 0, 1]", "mean"] == pytest.approx(rates[0])
    assert fitted.transition_matrix(0).equals(fitted.transition_matrix(0, 99))
    assert fitted.transition_matrix(0).loc[0, 1] == pytest.approx(0.45, abs=0.08)


@doubtfully
@pytest.mark.parametrize(("method", "end"), [("svi", True), ("svi", False), ("nuts", True)])
def test_a_mixture_by_position_is_a_distribution(method, end, tmp_path):
    data = sp.Corpus(["abc", "abbc", "cab", "", "ba"], end=end, weights=[1, 2, 0.5, 1, 1])
    fitted = sp.MarkovMixture(2, by_position=True, method=method, steps=2, draws=4, chains=1).fit(data)
    check_distribution(fitted)
    fitted.save(tmp_path / "mixture")
    assert sp.load(tmp_path / "mixture").stability == fitted.stability


def test_one_cluster_has_no_stability():
    assert sp.MarkovMixture(1, steps=2, draws=2).fit(mixed(2, 20)[0]).stability is None


@pytest.mark.parametrize("setting", [{"restarts": 0}, {"by_position": "yes"}])
def test_bad_settings_are_named(setting):
    with pytest.raises(sp.SeqprobError, match=next(iter(setting))):
        sp.MarkovMixture(**setting)
