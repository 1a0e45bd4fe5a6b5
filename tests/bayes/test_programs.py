"""Pyro programs over steps, and what ArviZ gets."""

from pathlib import Path

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import stats
from scipy.special import betaln

import seqprob as sp
from seqprob.testing import check_distribution

XY = sp.Vocabulary("xy", end=False, unknown=False)
QUICK = {"steps": 3, "draws": 4}

pytestmark = pytest.mark.filterwarnings("ignore:NUTS may have missed")


def coin(vocabulary, steps):
    return pyro.sample("bias", dist.Dirichlet(torch.ones(2))).log().expand(len(steps), 2)


def hierarchy(vocabulary, steps):
    mean, sd = pyro.sample("mean", dist.Normal(0.0, 2.0)), pyro.sample("sd", dist.HalfNormal(2.0))
    dose = pyro.sample("dose", dist.Normal(0.0, 2.0))
    with pyro.plate("groups", steps.groups):
        own = pyro.sample("own", dist.Normal(mean, sd))
    logit = own[steps.group] + dose * steps.covariates["dose"]
    return torch.stack([torch.zeros_like(logit), logit], dim=1)


def every_fact(vocabulary, steps):
    facts = steps.previous, steps.position, steps.duration, steps.group, steps.covariates["sex"]
    slopes = pyro.sample("_slopes", dist.Normal(torch.zeros(5, len(vocabulary)), 0.3).to_event())
    return pyro.deterministic("twice", 2 * slopes)[0] + torch.stack(facts, dim=1).double() @ slopes


@pytest.mark.parametrize(("method", "steps"), [("svi", 150), ("nuts", 50)])
def test_a_conjugate_program_matches_the_closed_form(method, steps):
    model = sp.PyroModel(coin, method=method, steps=steps, draws=300, chains=1)
    fitted, exact = model.fit(["x" * 14 + "y" * 6], vocabulary=XY), stats.beta(15, 7)
    ends = np.quantile(fitted.latents["bias"][:, 0], [0.05, 0.95])
    assert ends == pytest.approx(exact.interval(0.9), abs=0.05)
    assert np.exp(fitted.log_prob("xx")) == pytest.approx(exact.moment(2), abs=0.03)


def test_a_known_hierarchy_and_a_group_from_the_prior():
    rng = np.random.default_rng(0)
    own, groups, dose = rng.normal(-0.5, 1, 30), np.arange(30).repeat(2), np.arange(60) % 2
    tosses = rng.random((60, 100)) < 1 / (1 + np.exp(-own[groups] - 0.8 * dose))[:, None]
    data = sp.Corpus(
        np.where(tosses, "y", "x").tolist(), groups=groups, covariates={"dose": dose, "idle": dose}
    )
    fitted = sp.PyroModel(hierarchy, steps=200).fit(data, vocabulary=XY)
    means = fitted.summary()["mean"]
    assert means[["mean", "sd", "dose"]].tolist() == pytest.approx([own.mean(), own.std(), 0.8], abs=0.15)
    assert fitted.latents["own"][:, -1].std() == pytest.approx(own.std(), abs=0.25)
    assert fitted.covariate_names == ("dose",)
    best = int(own.argmax())
    new = sp.Corpus([["y"]] * 2, groups=[best, "other"], covariates={"dose": [0, 0]})
    rates = tosses[::2].mean(axis=1)
    assert np.exp(fitted.log_prob(new)) == pytest.approx([rates[best], rates.mean()], abs=0.06)


def test_the_facts_of_each_step():
    seen = []

    def spy(vocabulary, steps):
        seen.append(steps)
        return every_fact(vocabulary, steps)

    data = sp.Corpus(["aab", "b"], groups=["p", "q"], covariates={"sex": ["m", "f"]})
    fitted, steps = sp.PyroModel(spy, **QUICK).fit(data), seen[0]
    facts = steps.group, steps.position, steps.previous, steps.duration, steps.covariates["sex"]
    assert sorted(torch.stack(facts, dim=1).tolist()) == [
        [0, 0, 4, 0, 1], [0, 1, 0, 1, 1], [0, 2, 0, 2, 1], [0, 3, 1, 1, 1], [1, 0, 4, 0, 0], [1, 1, 1, 1, 0]
    ]  # fmt: skip
    assert (steps.groups, steps.levels) == (3, {"sex": ["f", "m"]})
    check_distribution(fitted.for_group("q"), given=[{"sex": "f"}, {"sex": "m"}], length=5)


def test_a_stored_program_scores_as_it_did():
    fitted = sp.load(Path(__file__).parents[1] / "promises/stored/pyro_program.seqprob", build=hierarchy)
    songs = sp.Corpus(["xyy", "xyy"], groups=["p", "other"], covariates={"dose": [1, 0]})
    assert fitted.log_prob(songs) == pytest.approx([-2.23127704, -1.96131854])


def test_a_file_holds_no_code_and_knows_its_program(tmp_path):
    fitted = sp.PyroModel(coin, **QUICK).fit(["xxy"], vocabulary=XY)
    fitted.save(path := tmp_path / "coin")
    assert sp.load(path, build=[hierarchy, coin]).log_prob("xy") == fitted.log_prob("xy")
    with pytest.raises(sp.SeqprobError, match="build=coin"):
        sp.load(path)
    with pytest.raises(sp.SeqprobError, match="other logits"):
        sp.load(path, build=lambda *each: -coin(*each))


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda: None, "one of two forms"),
        (lambda data, labels, more: None, "one of two forms"),
        (lambda vocabulary: torch.zeros(2), "one of two forms"),
        (lambda vocabulary, steps: coin(vocabulary, steps)[0], r"not one of shape \(2,\).*one of two forms"),
        (lambda vocabulary, steps: torch.zeros(len(steps), 2), "nothing to infer"),
        (lambda vocabulary, steps: coin(vocabulary, steps).cumsum(0), "that step alone"),
        (hierarchy, "reads the covariate 'dose', but the data has none"),
    ],
)
def test_a_faulty_program_is_explained(program, message):
    with pytest.raises(sp.SeqprobError, match=message):
        sp.PyroModel(program).fit(["xxy"], vocabulary=XY)


def test_loo_is_the_exact_leave_one_out_likelihood_and_ranks_models():
    import arviz

    data = sp.Corpus(["xxxxyy", "yyyxxx"], weights=[12, 8], end=False)
    fits = {
        str(n): sp.BayesianMarkov(n, 2, steps=1, draws=400).fit(data, vocabulary=XY).to_arviz()
        for n in (0, 1)
    }

    def left_out(x, y):
        return betaln(73, 49) - betaln(73 - x, 49 - y)

    assert arviz.loo(fits["0"], reff=1).elpd_loo == pytest.approx(
        12 * left_out(4, 2) + 8 * left_out(3, 3), abs=0.2
    )
    assert list(arviz.compare(fits).index) == ["1", "0"]
    assert fits["1"].posterior["outcome"].values.tolist() == ["x", "y"]
    assert set(fits["1"].posterior["context"].values) == {"x", "y", "START"}


def test_an_hmm_programs_sites_keep_their_names_and_it_decodes(tmp_path):
    def program(vocabulary):
        rows = pyro.sample("rows", dist.Dirichlet(torch.tensor([[90.0, 1], [1, 90]])).to_event())
        stay = pyro.sample("transition", dist.Beta(8.0, 2.0))
        return torch.ones(2) / 2, stay * torch.eye(2) + (1 - stay) * (1 - torch.eye(2)), rows

    fitted = sp.PyroModel(program, **QUICK).fit(["xxxyyy"], vocabulary=XY)
    draws = fitted.to_arviz().posterior
    assert (draws["rows"].shape, draws["transition"].shape) == ((1, 4, 2, 2), (1, 4))
    assert fitted.viterbi("xxyy").tolist() == fitted.posterior("xxyy").argmax(axis=1).tolist() == [0, 0, 1, 1]
    fitted.save(tmp_path / "hmm")
    loaded = sp.load(tmp_path / "hmm").to_arviz(data=["xxxyyy"])
    assert loaded.log_likelihood["sequences"].equals(fitted.to_arviz().log_likelihood["sequences"])
