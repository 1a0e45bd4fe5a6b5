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


def test_count_models_are_read_the_same_way():
    verdicts = [sp.diagnose(sp.Markov(order, 0.001), noise(100, 1)).verdict for order in (0, 6)]
    assert verdicts == ["too simple", "overfit"]


def test_the_bound_says_nothing_of_one_long_text():
    found = sp.diagnose(sp.NGram(), sp.Corpus(["".join(noise(300, 0))], end=False))
    assert found.verdict == "undetermined"
    assert "bound says nothing" in found.explanation
