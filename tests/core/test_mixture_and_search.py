from dataclasses import dataclass, replace

import numpy as np
import pytest

import seqprob as sp
from seqprob.testing import check_distribution

COINS = sp.Vocabulary("xy", end=False, unknown=False)
NAMES = list(sp.datasets.names())[::10]


def coin(heads):
    return sp.Markov(order=0, pseudocount=0).fit(
        sp.Corpus(["x", "y"], weights=[heads, 1 - heads]), vocabulary=COINS
    )


def test_weights_reach_the_validation_frequency_and_mix_at_every_step():
    mixed = sp.Mixture([coin(0.9), coin(0.1)]).fit(["xy"], valid=["xxxxxxxyyy"])
    assert mixed.weights == pytest.approx([0.75, 0.25], abs=1e-4)
    assert np.exp(mixed.log_prob("xxy")) == pytest.approx(0.7 * 0.7 * 0.3, abs=1e-4)


def test_a_mixture_obeys_the_laws_even_where_a_component_finds_the_prefix_impossible():
    mixed = sp.Mixture([sp.Empirical(), sp.Markov(pseudocount=0), sp.NGram()]).fit(NAMES * 2)
    check_distribution(mixed)
    assert np.isfinite(mixed.log_prob("qqq"))


def test_a_mixture_refuses_another_vocabulary():
    with pytest.raises(sp.SeqprobError, match="another vocabulary"):
        sp.Mixture([coin(0.5), sp.NGram()]).fit(NAMES)


def test_search_returns_the_fit_that_is_best_on_validation_data(tmp_path):
    train, valid = NAMES[::2], NAMES[1::2]
    losses = [-sp.Markov(order=order).fit(train).log_prob(valid).sum() for order in range(4)]
    sp.Search(sp.Markov(), order=range(4)).fit(train, valid=valid).save(tmp_path / "model")
    found = sp.load(tmp_path / "model")
    assert -found.log_prob(valid).sum() == min(losses)
    assert found.sweep.valid_nats.tolist() == pytest.approx(np.array(losses) / sum(len(v) + 1 for v in valid))
    assert found.sweep.order[found.sweep.chosen].tolist() == [np.argmin(losses)]


@dataclass(frozen=True)
class Coin(sp.Model):
    heads: float = 0.5
    work: float = 1

    def estimate(self, train, valid, seed):
        if self.heads == 0:
            raise sp.SeqprobError("no heads")
        return coin(self.heads)

    def shortened(self, share):
        return replace(self, work=share)


def test_only_promising_trials_get_a_full_fit_and_a_failed_one_is_recorded():
    found = sp.Search(Coin(), heads=[0, 0.1, 0.65, 0.7, 0.99]).fit(
        ["xy"], valid=["xxxxxxxyyy"], vocabulary=COINS
    )
    sweep = found.sweep
    assert sweep.heads[sweep.stage == "full"].tolist() == [0.65, 0.7]
    assert sweep.heads[sweep.chosen].tolist() == [0.7]
    assert sweep.error.dropna().tolist() == ["no heads"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sp.Search(sp.NGram(), order=[1]), "no setting 'order'"),
        (lambda: sp.Search(sp.NGram(), n=3), "list of values"),
        (lambda: sp.Search(sp.NGram(), n=[2, 0]), "n must be"),
        (lambda: sp.Search(sp.NGram, n=[2]), "takes a model"),
        (lambda: sp.Search(Coin(), heads=[0]).fit(["xy", "yx"]), "Every setting"),
        (lambda: sp.Mixture([]), "list of models"),
        (lambda: sp.Mixture([sp.NGram]), "list of models"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises(sp.SeqprobError, match=message):
        make()
