"""Bayesian fits against closed forms, Pyro's own enumeration and known generators."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import TraceEnum_ELBO
from scipy import stats

import seqprob as sp
from seqprob.data.encoded import encode
from seqprob.models.bayes import cluster_search
from seqprob.models.bayes.hierarchy import Hierarchy
from seqprob.models.bayes.problem import LogLikelihood
from seqprob.models.counts.counting import count_ngrams
from seqprob.models.hmm.trellis import Trellis

XY = sp.Vocabulary("xy", end=False, unknown=False)
WORDS = encode(sp.Corpus(["ab", "", "abba", "ab", "b"]), sp.Vocabulary("ab", unknown=False))

pytestmark = pytest.mark.filterwarnings("ignore:NUTS may have missed")


def random_tables(*shapes):
    rng = np.random.default_rng(0)
    return [torch.tensor(rng.dirichlet(np.full(s[-1], 3), s[:-1]), requires_grad=True) for s in shapes]


def coin(vocabulary):
    return torch.ones(1), torch.ones(1, 1), pyro.sample("bias", dist.Dirichlet(torch.ones(2)))[None]


def test_each_likelihood_passes_gradcheck():
    hierarchy, _ = Hierarchy.fit(*count_ngrams(WORDS, 3), None)
    for likelihood, tables in [
        (Trellis.of(WORDS, 2).expected_counts, random_tables((2,), (2, 2), (2, 3))),
        (
            cluster_search.ClusterSearch(WORDS, 1, None, 1).expected_counts,
            random_tables((2,), (2, 4, 3)),
        ),
        (hierarchy.evidence, random_tables((3,))),
    ]:
        assert torch.autograd.gradcheck(LogLikelihood.apply, (likelihood, *tables))


def test_likelihood_and_gradient_equal_pyros_enumeration():
    initial, transition, emission = tables = random_tables((2,), (2, 2), (2, 3))

    def enumerated(tokens):
        row = initial
        for t in pyro.markov(range(len(tokens))):
            state = pyro.sample(f"state{t}", dist.Categorical(row), infer={"enumerate": "parallel"})
            pyro.sample(f"token{t}", dist.Categorical(emission[state]), obs=torch.tensor(tokens[t]))
            row = transition[state]

    elbo, rows = TraceEnum_ELBO(max_plate_nesting=0), np.split(WORDS.tokens, WORDS.offsets[1:-1])
    theirs = -sum(elbo.differentiable_loss(enumerated, lambda _: None, row.tolist()) for row in rows)
    ours = LogLikelihood.apply(Trellis.of(WORDS, 2).expected_counts, *tables)
    assert ours.item() == pytest.approx(theirs.item())
    for mine, other in zip(
        torch.autograd.grad(ours, tables), torch.autograd.grad(theirs, tables), strict=True
    ):
        # Pyro renormalises each row, which shifts its gradient by a constant.
        assert torch.allclose(mine - mine[..., :1], other - other[..., :1])


@pytest.mark.parametrize("method", ["svi", "nuts"])
def test_scores_are_the_posterior_predictive(method):
    model = sp.BayesianMarkov(order=0, concentration=2, method=method, draws=4000)
    fitted = model.fit(["xx"], vocabulary=XY)
    assert np.exp(fitted.log_prob("xx")) == pytest.approx(3 / 5, abs=0.015)  # the posterior mean gives 9/16


@pytest.mark.parametrize(("method", "steps"), [("svi", 100), ("nuts", 60)])
def test_a_conjugate_program_matches_the_closed_form(method, steps):
    model = sp.PyroModel(coin, method=method, steps=steps, draws=600, chains=1)
    fitted, exact = model.fit(["x" * 14 + "y" * 6], vocabulary=XY), stats.beta(15, 7)
    found = fitted.summary("bias").iloc[0]
    assert found["mean"] == pytest.approx(exact.mean(), abs=0.02)
    if method == "nuts":
        assert found[["lower", "upper"]].tolist() == pytest.approx(exact.interval(0.9), abs=0.04)


def test_a_sequences_probability_is_the_mean_over_draws():
    fitted = sp.BayesianHMM(states=3, steps=5, draws=7, chains=1).fit(["abc", "cab", "bb"])
    draws = zip(fitted.initial, fitted.transition, fitted.emission, strict=True)
    each = [np.exp(sp.HMMDistribution(*draw, fitted.vocabulary).log_prob(["abab", ""])) for draw in draws]
    assert np.exp(fitted.log_prob(["abab", ""])) == pytest.approx(np.mean(each, axis=0))


def test_surplus_states_empty_out():
    vocabulary = sp.Vocabulary("abcd", end=False, unknown=False)
    emission = [[0.6, 0.38, 0.01, 0.01], [0.01, 0.01, 0.5, 0.48]]
    truth = sp.HMMDistribution([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], emission, vocabulary)
    model = sp.BayesianHMM(states=6, chains=1, draws=30)
    assert model.fit(truth.sample(60, seed=0, length=15), vocabulary=vocabulary).states_in_use == 2


def test_one_autoregressive_state_is_a_markov_chain():
    data = ["xyxyxyxyxx"] * 30
    model = sp.BayesianHMM(states=1, autoregressive=True, concentration=2, steps=30, chains=1, draws=200)
    assert model.fit(data, vocabulary=XY).predict_next("xyx")["y"] == pytest.approx(121 / 152, abs=0.02)


def test_clusters_of_known_chains_are_found():
    def chain(stay):
        return sp.HMMDistribution([0.5, 0.5], [[stay, 1 - stay], [1 - stay, stay]], np.eye(2), XY)

    data = chain(0.9).sample(140, seed=0, length=30) + chain(0.2).sample(60, seed=1, length=30)
    fitted = sp.MarkovMixture(clusters=2, steps=40, draws=50).fit(data, vocabulary=XY)
    assert fitted.membership(data).argmax(axis=1).tolist() == [0] * 140 + [1] * 60
    stays = [fitted.transition_matrix(cluster).loc["x", "x"] for cluster in range(2)]
    assert stays == pytest.approx([0.9, 0.2], abs=0.03)


def test_an_idle_history_is_shrunk_away():
    vocabulary = sp.Vocabulary("abcd", end=False, unknown=False)
    truth = sp.HMMDistribution(np.full(4, 0.25), np.roll(0.6 * np.eye(4) + 0.1, 1, 1), np.eye(4), vocabulary)
    train, test = (truth.sample(count, seed=count, length=20) for count in (40, 400))
    fitted = sp.BayesianMarkov(order=3, steps=40).fit(train, vocabulary=vocabulary)
    concentration = fitted.concentration.mean(axis=0)
    assert min(concentration[2:]) > 3 * concentration[1]
    assert (truth.log_prob(test) - fitted.log_prob(test)).mean() / 20 < 0.02
