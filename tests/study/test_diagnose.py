from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest

import seqprob as sp


def codes(count, seed):
    """Each of 40 fixed words, so that a large enough network can learn them all and a small one cannot."""
    words = ["".join(row) for row in np.random.default_rng(0).choice(list("abcdefgh"), (40, 6))]
    return list(np.random.default_rng(seed).choice(words, count))


def noise(count, seed):
    return ["".join(row) for row in np.random.default_rng(seed).choice(list("abcdefgh"), (count, 6))]


def test_an_rnn_that_is_too_small():
    found = sp.diagnose(sp.RNN(hidden=2, epochs=20), codes(400, 1), valid=codes(200, 2))
    assert found.verdict == "too simple"
    assert "raise hidden" in found.explanation
    assert found.unregularised_nats > 2 * found.bound_nats


def test_an_rnn_that_is_about_right():
    found = sp.diagnose(sp.RNN(hidden=48, epochs=20), codes(400, 1), valid=codes(200, 2))
    assert found.verdict == "balanced"
    assert found.valid_nats == pytest.approx(np.log(40) / 7, abs=0.1)


def test_an_rnn_that_is_too_large_for_its_data():
    model = sp.RNN(hidden=64, epochs=100).unregularised()
    found = sp.diagnose(model, noise(40, 1), valid=noise(200, 2))
    assert found.verdict == "overfit"
    assert "raise dropout" in found.explanation
    assert found.bound_nats == pytest.approx(np.log(40) / 7)


def test_a_chain_is_too_simple_only_if_a_larger_one_does_better():
    train, valid = (sp.Corpus(noise(100, seed), end=False) for seed in (1, 2))
    verdicts = [sp.diagnose(sp.Markov(order, 0.001), train, valid=valid).verdict for order in (0, 6)]
    assert verdicts == ["balanced", "overfit"]


def test_advice_is_a_change_that_lowers_the_held_out_loss():
    train, valid = sp.datasets.names()[::2].split([0.8, 0.2])
    losses = [-sp.Markov(k).fit(train).log_prob(valid).sum() / (valid.lengths + 1).sum() for k in range(5)]
    assert np.argmin(losses) == 2
    found = [sp.diagnose(sp.Markov(order), train, valid=valid) for order in range(1, 5)]
    assert [each.verdict for each in found] == ["too simple", "too simple", "overfit", "overfit"]
    assert "To mend it, change the model: NGram" in found[1].explanation
    assert f"raise order: order=2 lowers the held-out loss to {losses[2]:.3f}" in found[0].explanation
    assert f"lower order: order=3 lowers the held-out loss to {losses[3]:.3f}" in found[3].explanation
    assert not any("raise order" in each.explanation for each in found[1:])


@pytest.mark.parametrize(
    "model",
    [
        sp.Search(sp.NGram(), n=[1, 2]),
        sp.Search(sp.Markov(order=0), pseudocount=[0.1, 1]),
        sp.Mixture([sp.NGram(n=1), sp.Markov(order=0)]),
        sp.Stratified(sp.Search(sp.NGram(), n=[1, 2])),
        sp.HMM(states=2, iterations=20, restarts=1),
    ],
    ids=str,
)
def test_models_made_of_models_and_hidden_states_can_grow(model):
    found = sp.diagnose(model, sp.Corpus(codes(600, 1), given=["x", "y"] * 300))
    assert found.verdict == "too simple"
    assert found.unregularised_nats <= found.train_nats


def test_a_family_with_no_other_sizes_is_measured_against_other_models():
    @dataclass(frozen=True)
    class Flat(sp.Model):
        remedies: ClassVar = {"too simple": "add memory"}

        def estimate(self, train, valid, seed):
            return sp.Markov(order=0).estimate(train, valid, seed)

    train, valid = (sp.Corpus(noise(100, seed), end=False) for seed in (1, 2))
    assert sp.diagnose(Flat(), train, valid=valid).verdict == "balanced"
    assert sp.diagnose(Flat(), codes(100, 1), valid=codes(50, 2)).verdict == "too simple"


def test_held_out_data_settles_one_long_text_of_which_the_bound_says_nothing():
    found = sp.diagnose(sp.Markov(order=2), sp.Corpus(["".join(noise(300, 0))], end=False))
    assert found.verdict == "overfit"
    assert "bound says nothing" in found.explanation


def test_too_much_smoothing_is_not_called_overfitting():
    found = sp.diagnose(sp.Markov(order=2, pseudocount=5), sp.datasets.names())
    assert found.verdict == "oversmoothed"
    assert "To mend it, lower pseudocount: pseudocount=0.5 lowers" in found.explanation
