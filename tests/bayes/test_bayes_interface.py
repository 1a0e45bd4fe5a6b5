import random
import subprocess
import sys

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

import seqprob as sp
from seqprob.testing import check_distribution

DATA = ["abc", "abbc", "cab", "", "ba", "abcabc"]

pytestmark = pytest.mark.filterwarnings("ignore:NUTS may have missed")


def two_phases(vocabulary):
    leave = pyro.sample("leave", dist.Beta(2.0, 2.0))
    transition = torch.stack([torch.stack([1 - leave, leave]), torch.tensor([0.0, 1.0])])
    emission = pyro.sample("emission", dist.Dirichlet(torch.ones(2, len(vocabulary))).to_event(1))
    return torch.tensor([1.0, 0.0]), transition, emission


FAMILIES = {
    "markov": lambda **effort: sp.BayesianMarkov(order=2, **effort),
    "hmm": lambda **effort: sp.BayesianHMM(states=2, **effort),
    "autoregressive": lambda **effort: sp.BayesianHMM(states=2, autoregressive=True, **effort),
    "clusters": lambda **effort: sp.MarkovMixture(clusters=2, **effort),
    "program": lambda **effort: sp.PyroModel(two_phases, **effort),
}


@pytest.mark.parametrize("method", ["svi", "nuts"])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_gives_a_distribution_and_no_narrow_intervals(family, method):
    fitted = FAMILIES[family](method=method, steps=3, draws=4, chains=1).fit(DATA)
    check_distribution(fitted)
    if method == "nuts" or family == "markov":
        summary = fitted.summary()
        assert (summary["lower"] <= summary["upper"]).all() and fitted.parameter_draws()
    else:
        with pytest.warns(sp.SeqprobWarning, match="nuts"):
            summary = fitted.summary()
        assert summary.dropna(axis="columns", how="all").columns == ["mean"] and not fitted.parameter_draws()
    assert summary.index.is_unique
    assert ("elbo" in fitted.history) == (method == "svi") == fitted.diagnostics.empty
    with pytest.warns(sp.SeqprobWarning):
        assert np.isfinite(fitted.log_prob("?" + "cba" * 100))


def test_short_chains_are_reported_and_arviz_finds_the_same_diagnostics():
    with pytest.warns(sp.SeqprobWarning, match="effective sample size of the 20 draws"):
        fitted = sp.BayesianMarkov(method="nuts", steps=10, draws=20, chains=2).fit(DATA)
    assert list(fitted.diagnostics) == ["r_hat", "ess"]
    converted = fitted.to_arviz("concentration")
    assert converted.posterior["concentration"].shape == (2, 10, 2)
    assert int(converted.sample_stats["diverging"].sum()) == fitted.divergences

    import arviz

    ours = fitted.diagnostics.loc[["concentration[0]", "concentration[1]"]]
    assert ours["r_hat"].tolist() == pytest.approx(arviz.rhat(converted)["concentration"].values)
    assert ours["ess"].tolist() == pytest.approx(arviz.ess(converted)["concentration"].values)


def test_a_lone_chain_that_never_moves_is_reported():
    with pytest.warns(sp.SeqprobWarning, match="never moved"):
        fitted = sp.BayesianMarkov(order=2, method="nuts", steps=2, draws=4, chains=1).fit(DATA)
    assert not np.ptp(fitted.concentration, axis=0).any()


def test_a_programs_zeros_stay_zero():
    fitted = sp.PyroModel(two_phases, steps=5, draws=5).fit(DATA)
    assert not fitted.transition[:, 1, 0].any()
    assert "leave" in fitted.summary().index


@pytest.mark.parametrize("method", ["svi", "nuts"])
def test_a_fit_repeats_and_leaves_global_state_alone(method):
    def state():
        generators = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
        return (
            generators,
            torch.get_rng_state().tolist(),
            list(pyro.get_param_store()),
            torch.get_default_dtype(),
        )

    with pyro.get_param_store().scope():
        pyro.param("mine", torch.ones(1))
        before, model = state(), sp.BayesianHMM(states=2, method=method, steps=3, draws=4, chains=1)
        assert model.fit(DATA).log_prob("abc") == model.fit(DATA).log_prob("abc")
        assert state() == before


def test_a_saved_posterior_scores_without_pyro_or_torch(tmp_path):
    fits = [make(steps=2, draws=3, chains=1).fit(DATA) for make in FAMILIES.values()]
    for number, fitted in enumerate(fits):
        fitted.save(tmp_path / str(number))
    program = (
        f"import sys, seqprob; print(*(seqprob.load(str(n)).log_prob('abc') for n in range({len(fits)})));"
        "assert not {'pyro', 'torch'} & set(sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert list(map(float, printed.split())) == pytest.approx([fitted.log_prob("abc") for fitted in fits])


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda vocabulary: None, "three tensors"),
        (lambda vocabulary: (torch.ones(1), torch.ones(1, 1), torch.ones(1, 2) / 2), "shape"),
        (lambda vocabulary: (torch.ones(1), torch.ones(1, 1), torch.ones(1, len(vocabulary))), "sum to one"),
        (lambda vocabulary: pyro.sample("state", dist.Bernoulli(0.5)), "discrete"),
        (lambda vocabulary: pyro.param("weight", torch.ones(1)), "pyro.param"),
        (lambda vocabulary: (torch.ones(1), torch.ones(1, 1), torch.eye(len(vocabulary))[:1]), "impossible"),
    ],
)
def test_a_faulty_program_is_explained(program, message):
    with pytest.raises(sp.SeqprobError, match=message):
        sp.PyroModel(program).fit(DATA)


def test_draws_that_cannot_be_held_are_refused():
    with pytest.raises(sp.SeqprobError, match="GiB"):
        sp.BayesianHMM(states=10**5).fit(DATA)
