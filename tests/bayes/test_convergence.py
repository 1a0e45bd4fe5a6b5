"""R-hat and the effective sample size, on draws whose behaviour is known."""

import numpy as np
import pytest
from scipy import signal, stats

from seqprob.models.bayes.nuts import convergence

NOISE = np.random.default_rng(0).normal(size=(20, 2, 500))  # quantities, chains, draws

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_r_hat_with_ties_by_hand():
    halves = [[1, 1], [1, 2], [2, 3], [3, 3]]
    average_ranks = np.array([[2, 2], [2, 4.5], [4.5, 7], [7, 7]])
    scores = stats.norm.ppf((average_ranks - 3 / 8) / (8 + 1 / 4))
    within, between = scores.var(axis=1, ddof=1).mean(), scores.mean(axis=1).var(ddof=1)
    expected = np.sqrt((within / 2 + between) / within)
    assert convergence(np.reshape(halves, (1, 2, 4)).astype(float)).r_hat == pytest.approx([expected])


@pytest.mark.parametrize("chains", [1, 2])
@pytest.mark.parametrize("values", [NOISE, (NOISE > 1).astype(float)], ids=["continuous", "tied"])
def test_independent_draws_have_converged(values, chains):
    found = convergence(values[:, :chains])
    assert found.r_hat == pytest.approx(np.ones(20), abs=0.02)
    assert found.ess.mean() == pytest.approx(500 * chains, rel=0.1)


def test_autocorrelation_lowers_the_effective_sample_size():
    autoregressive = signal.lfilter([1], [1, -0.5], NOISE)
    assert convergence(autoregressive).ess.mean() == pytest.approx(1000 * (1 - 0.5) / (1 + 0.5), rel=0.1)


def test_chains_that_differ_only_in_scale_disagree():
    assert convergence(NOISE * [[1], [3]]).r_hat.min() > 1.1


def test_a_single_chain_that_drifts_disagrees_with_itself():
    assert convergence(NOISE[:, :1, 1:] + np.linspace(0, 3, 499)).r_hat.min() > 1.1


def test_a_constant_has_converged_but_stuck_chains_have_not():
    constant, stuck = np.full((2, 500), 0.3), np.repeat([[0.3], [0.4]], 500, axis=1)
    rounded = constant + np.array([[0], [1e-16]])
    r_hat, ess = convergence(np.array([constant, rounded, stuck]))
    assert r_hat[:2].tolist() == [1, 1] and ess[:2].tolist() == [1000, 1000]
    assert r_hat[2] > 100 and ess[2] < 10


def test_a_single_chain_needs_eight_draws_for_r_hat():
    short, long = convergence(NOISE[:, :1, :7]), convergence(NOISE[:, :1, :8])
    assert np.isnan(short.r_hat).all() and np.isfinite([short.ess, long.r_hat]).all()
