"""The states of a PyroModel are matched across draws, unless its prior has named them."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

import seqprob as sp
from seqprob.data.encoded import encode
from seqprob.models.bayes.problem import isolated

XY = sp.Vocabulary("xy", end=False, unknown=False)
TRUTH = sp.HMMDistribution([0.5, 0.5], [[0.95, 0.05], [0.2, 0.8]], [[0.9, 0.1], [0.1, 0.9]], XY)
DATA = TRUTH.sample(20, seed=0, length=50)

pytestmark = pytest.mark.filterwarnings("ignore:NUTS may have missed")


def program(stays=(2.0, 2.0), initial=(0.5, 0.5), factor=False):
    def prior(vocabulary):
        a, b = (pyro.sample(f"stay{k}", dist.Beta(stays[k], 1.0)) for k in range(2))
        logits = pyro.sample("logits", dist.Normal(torch.zeros(2), 2.0).to_event(1))
        if factor:
            pyro.factor("ordered", 9 * (a - b))
        transition = torch.stack([torch.stack([a, 1 - a]), torch.stack([1 - b, b])])
        return torch.tensor(initial), transition, torch.stack([logits, -logits], 1).sigmoid()

    return prior


def assembled(prior, switched):
    """The posterior from draws near the truth, of which those marked have their labels switched."""
    rng, draws = np.random.default_rng(0), []
    with isolated(0):
        problem = sp.PyroModel(prior, chains=2).problem(encode(sp.Corpus(DATA, end=False), XY), rng)
        for is_switched in switched:
            values = torch.tensor(rng.normal([[0.95, 0.8], [2.2, -2.2]], 0.005))
            stays, logits = values.flip(1) if is_switched else values
            draws.append(problem.draw_at({"stay0": stays[0], "stay1": stays[1], "logits": logits}))
        return problem.posterior(draws)


def test_four_chains_find_the_generator():
    def symmetric(vocabulary):
        transition = pyro.sample("transition", dist.Dirichlet(1 + 4 * torch.eye(2)).to_event(1))
        rows = [pyro.sample(f"row{k}", dist.Dirichlet(torch.ones(2))) for k in range(2)]
        return torch.full((2,), 0.5), transition, torch.stack(rows)

    fitted = sp.PyroModel(symmetric, method="nuts", chains=4, steps=20, draws=40).fit(DATA, vocabulary=XY)
    order = np.argsort(-fitted.occupancy.mean(axis=0))
    assert fitted.emission.mean(axis=0)[order] == pytest.approx(TRUTH.emission, abs=0.06)
    assert fitted.transition.mean(axis=0).diagonal()[order] == pytest.approx([0.95, 0.8], abs=0.06)
    assert fitted.latents["row1"] == pytest.approx(fitted.emission[:, 1])


@pytest.mark.parametrize(
    ("stays", "switched", "order"),
    [
        ((2.0, 2.0), [1, 0, 0, 1, 0, 0], [0, 1]),  # the commonest labels are kept
        ((2.0, 2.0), [0, 1, 1, 0, 1, 1], [1, 0]),
        ((2.0, 2.0), [1] * 6, [1, 0]),
        ((9.0, 2.0), [1, 1, 1, 0, 0, 0], [0, 1]),  # between stuck chains, the prior chooses
        ((2.0, 9.0), [1, 1, 1, 0, 0, 0], [1, 0]),
    ],
)
def test_tables_and_sites_are_relabelled_together(stays, switched, order):
    fitted = assembled(program(stays), switched)
    found = fitted.summary("stay0", "stay1", "logits")["mean"].to_numpy().reshape(2, 2)
    assert found == pytest.approx(np.array([[0.95, 0.8], [2.2, -2.2]])[:, order], abs=0.01)
    assert fitted.transition.mean(axis=0) == pytest.approx(TRUTH.transition[order][:, order], abs=0.01)
    assert fitted.emission.mean(axis=0) == pytest.approx(TRUTH.emission[order], abs=0.01)
    assert (fitted.occupancy.argmax(axis=1) == order[0]).all()


@pytest.mark.parametrize(
    ("prior", "switched"),
    [
        (program(stays=(9.0, 2.0)), [0, 1, 0, 1, 0, 0]),
        (program(stays=(9.0, 2.0)), [0, 0, 0, 0, 0, 1]),
        (program(factor=True), [0, 1, 0, 1, 0, 0]),
        (program(initial=(1.0, 0.0)), [0, 0, 0, 1, 1, 1]),
    ],
)
def test_states_that_the_prior_tells_apart_keep_their_draws(prior, switched):
    assert (assembled(prior, switched).emission[:, 0, 0] < 0.5).tolist() == switched


def test_chains_that_cannot_be_matched_disagree():
    model = sp.PyroModel(program(initial=(0.51, 0.49)), method="nuts", chains=4, steps=15, draws=24)
    with pytest.warns(sp.SeqprobWarning, match="chains disagree"):
        fitted = model.fit(DATA, vocabulary=XY)
    assert fitted.emission.std(axis=0).min() > 0.2
    assert fitted.diagnostics["r_hat"].filter(like="emission").item() > 1.3
