"""Partial pooling against a known hierarchy, and against the Dirichlet-multinomial by hand."""

import numpy as np
import pytest
import torch

import seqprob as sp
from seqprob.models import shrinkage
from seqprob.models.bayes.problem import LogLikelihood
from seqprob.testing import check_distribution

ABC = sp.Vocabulary("abc", end=False, unknown=False)
COMMON = np.array([[0.6, 0.3, 0.1], [0.2, 0.5, 0.3], [0.3, 0.2, 0.5]])


def flock(strength, birds=40, songs=4, length=40):
    rng = np.random.default_rng(0)
    chains = np.array([[rng.dirichlet(strength * row) for row in COMMON] for _ in range(birds)])
    owners, steps = np.arange(birds).repeat(songs), np.zeros((birds * songs, length), int)
    for t in range(1, length):
        steps[:, t] = (chains[owners, steps[:, t - 1]].cumsum(-1) < rng.random((len(owners), 1))).sum(-1)
    return sp.Corpus(["".join("abc"[s] for s in row) for row in steps], groups=owners, end=False), chains


def pooled(data, **settings):
    return sp.BayesianMarkov(pooling="partial", **{"steps": 60, "draws": 40} | settings).fit(
        data, vocabulary=ABC
    )


@pytest.fixture(scope="module")
def birds():
    data, chains = flock(9)
    return data, chains, pooled(data)


def test_the_slopes_are_those_of_the_evidence():
    own, weights = np.array([[3, 0, 1.5], [0, 2, 0]]), np.array([1, 2.0])

    def likelihood(pool, strength):
        arguments = own, pool, float(strength), weights
        return shrinkage.log_evidence(*arguments), *shrinkage.evidence_slopes(*arguments)

    tables = [torch.tensor(each, requires_grad=True) for each in (COMMON[:2], np.array(4.0))]
    assert torch.autograd.gradcheck(LogLikelihood.apply, (likelihood, *tables))


def test_a_known_hierarchy_is_recovered(birds):
    _, chains, fitted = birds
    assert fitted.heterogeneity.min() < 1 / (1 + 9) < fitted.heterogeneity.max() < 0.16
    assert fitted.transition_matrix().loc[[*"abc"]].to_numpy() == pytest.approx(chains.mean(0), abs=0.03)
    own = np.array([fitted.transition_matrix(bird).loc[[*"abc"]] for bird in range(40)])
    assert np.mean((own - chains) ** 2) < 0.3 * np.mean((COMMON - chains) ** 2)


def test_individuals_that_are_alike_get_no_heterogeneity():
    assert pooled(flock(1e6)[0]).heterogeneity.mean() < 0.01


def test_known_and_new_individuals_by_hand(birds):
    data, _, fitted = birds
    draw = fitted.one_draw(0)
    s, p = 1 / draw.heterogeneity[0] - 1, draw.transition_matrix().loc["a", "a"]
    pairs = [song[t : t + 2] for song in list(data)[:4] for t in range(39)]
    hits, total = pairs.count("aa"), sum(pair[0] == "a" for pair in pairs)
    scores = draw.token_log_probs(sp.Corpus(["aaa"] * 2, groups=[0, "new"], end=False))["log_prob"]
    known = [(hits + seen + s * p) / (total + seen + s) for seen in (0, 1)]
    assert np.exp(scores[[1, 2, 4, 5]]).tolist() == pytest.approx([*known, p, (1 + s * p) / (1 + s)])


def test_a_group_reaches_gaps_forecasts_and_samples(birds):
    fitted, rows = birds[2], [["a", sp.GAP, "b"]]
    own, corpus = fitted.for_group(3), sp.Corpus(rows, groups=[3], end=False)
    assert fitted.log_prob(corpus) == pytest.approx(own.log_prob(rows))
    assert fitted.log_prob(corpus) != pytest.approx(fitted.log_prob(rows))
    chance = fitted.forecast(sp.Corpus(["a"], groups=[3], end=False), "b", 1)["probability"].item()
    assert chance == pytest.approx(own.predict_next("a")["b"])
    assert chance == pytest.approx(fitted.transition_matrix(3).loc["a", "b"], abs=0.002)
    check_distribution(own)
    with pytest.raises(sp.SeqprobError, match="never saw the group 'x'"):
        fitted.for_group("x")


def test_a_count_is_so_many_individuals():
    rows = ["aaaaaa", "ababab", "abcabc"]
    counted, written = (pooled(data, steps=10) for data in (sp.Corpus(rows, weights=[5] * 3), rows * 5))
    assert counted.heterogeneity == pytest.approx(written.heterogeneity)


def test_a_song_does_not_predict_itself_in_the_log_likelihood(birds):
    data, _, fitted = birds
    ours = fitted.to_arviz().log_likelihood["sequences"].values[0, 0, 0]
    draw = fitted.one_draw(0)
    s, pool = 1 / draw.heterogeneity[0] - 1, draw.transition_matrix()

    def evidence(songs):
        pairs = [pair for song in songs for pair in zip(["START", *song], song, strict=False)]
        own = np.array([[pairs.count((before, after)) for after in "abc"] for before in pool.index], float)
        return shrinkage.log_evidence(own, pool.to_numpy(), s)

    assert ours == pytest.approx(evidence(list(data)[:4]) - evidence(list(data)[1:4]))


@pytest.mark.filterwarnings("ignore:NUTS may have missed")
@pytest.mark.parametrize(("order", "method"), [(0, "svi"), (2, "svi"), (1, "nuts")])
def test_with_gaps_and_open_cases_it_is_a_distribution(order, method):
    rows = [[*"abc"], [*"abbc"], ["c", sp.GAP, "b"], [], [*"ba"]]
    model = sp.BayesianMarkov(order, pooling="partial", method=method, steps=3, draws=4, chains=1)
    fitted = model.fit(sp.Corpus(rows, finished=[True, True, True, True, False]))
    assert list(fitted.groups) == [*"01234"] and fitted.summary().index.is_unique
    check_distribution(fitted)
