"""A trained network is one distribution, however it is asked."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch

import seqprob as sp
from seqprob.data.encoded import encode
from seqprob.inference.stepping import walk_scores
from seqprob.models.neural.transformer import rotated, rotations
from seqprob.testing import check_distribution

WORDS = ["anna", "bob", "", "barbara", "ann", "abba", "nora", "rob", "a", "roran"] * 3
MODELS = {
    "lstm": sp.RNN(hidden=16, layers=2, epochs=5),
    "textbook": sp.RNN("gru", hidden=50, layers=2, dropout=0.05, embedding="one-hot", batch_size=1, epochs=1),
    "vanilla": sp.RNN("vanilla", hidden=3, epochs=5, window=4),
    "transformer": sp.Transformer(width=16, layers=2, heads=2, window=5, epochs=5),
    "odd heads": sp.Transformer(width=15, layers=1, heads=3, epochs=5),
    "no past": sp.Transformer(width=8, layers=1, window=1, epochs=1),
}


@pytest.fixture(scope="module", params=MODELS)
def fitted(request):
    return MODELS[request.param].fit(WORDS)


def token_scores(fitted, sequences):
    return fitted.score_tokens(encode(sp.Corpus(sequences), fitted.vocabulary))


def test_obeys_the_laws(fitted):
    check_distribution(fitted, length=14, tolerance=1e-5)


def test_a_score_ignores_its_company(fitted):
    together = fitted.log_prob(WORDS)
    np.testing.assert_allclose(together, [fitted.log_prob(word) for word in WORDS], atol=1e-5)
    np.testing.assert_array_equal(together, fitted.log_prob(WORDS))


def test_later_symbols_leave_earlier_scores_alone(fitted):
    first, second = token_scores(fitted, ["barbara"]), token_scores(fitted, ["barbnon"])
    np.testing.assert_allclose(first[:4], second[:4], atol=1e-6)
    assert abs(first[4] - second[4]) > 1e-6


def test_a_long_sequence_scores_as_it_steps(fitted):
    text = "".join(np.random.default_rng(0).choice(list("abnor"), 150))
    data = encode(sp.Corpus([text, text[:135]]), fitted.vocabulary)
    assert np.isfinite(fitted.score_tokens(data)).all()
    np.testing.assert_allclose(fitted.score_tokens(data), walk_scores(fitted, data), atol=2e-5)


def test_packed_sequences_do_not_see_each_other(fitted):
    network, start = fitted.network, len(fitted.vocabulary)

    def features(*segments):
        carry, parts = network.begin(1, None), []
        for ids in segments:
            part, carry = network.decoder(torch.tensor([ids]), carry)
            parts.append(part[0])
        return torch.cat(parts)

    alone = features([start, 2, 0, 1])
    torch.testing.assert_close(features([start, 1, 1, 3, start, 2, 0, 1])[4:], alone)
    torch.testing.assert_close(features([start, 1, 1, 3, start, 2], [0, 1])[4:], alone)


def test_an_unseen_symbol_has_mass(fitted):
    with pytest.warns(sp.SeqprobWarning):
        assert np.isfinite(fitted.log_prob("zaz"))


def test_pickles_without_torch_objects(fitted):
    expected = fitted.log_prob(WORDS)
    copy = pickle.loads(pickle.dumps(fitted))
    assert "network" not in vars(copy)
    np.testing.assert_array_equal(copy.log_prob(WORDS), expected)
    assert not any(array.flags.writeable for array in fitted.weights.values())


def test_no_rows(fitted):
    none = np.empty(0, np.int64)
    for state in fitted.start(0), fitted.advance(fitted.start(2), none, none):
        assert fitted.next_log_probs(state).shape == (0, len(fitted.vocabulary))


def test_the_cache_stops_growing_at_the_window():
    fitted = MODELS["transformer"].fit(WORDS)
    state, sizes = fitted.start(1), []
    for _ in range(12):
        state = fitted.advance(state, np.array([0]), np.array([1]))
        sizes.append(sum(part.numel() for part in state.carry.values()))
    assert sizes[0] < sizes[1] < sizes[2] == sizes[-1]


def test_a_transformer_sees_exactly_its_layers_of_windows():
    fitted = MODELS["transformer"].fit(WORDS)
    first, second = token_scores(fitted, ["a" + "norb" * 5]), token_scores(fitted, ["b" + "norb" * 5])
    reach = 2 * (5 - 1) + 1
    assert first[reach] != second[reach]
    np.testing.assert_allclose(first[reach + 1 :], second[reach + 1 :], atol=1e-6)


def test_positions_are_relative_far_into_a_text():
    x = torch.linspace(-1, 1, 48).view(6, 8)
    near, far = (rotated(x, rotations(first, 6, 8, x.device)) for first in (0, 10**9))
    torch.testing.assert_close(near @ near.T, far @ far.T)


@pytest.mark.parametrize("damage", ["missing", "shape", "nan", "deep", "huge"])
def test_a_damaged_file_is_refused(damage, tmp_path):
    fitted = MODELS["vanilla"].fit(WORDS)
    bias = fitted.weights["decoder.bias"]
    changes = {
        "missing": {"weights": {"decoder.bias": bias}},
        "shape": {"weights": {**fitted.weights, "decoder.bias": bias[1:]}},
        "nan": {"weights": {**fitted.weights, "decoder.bias": bias * np.nan}},
        "deep": {"architecture": replace(fitted.architecture, layers=10**6)},
        "huge": {"architecture": replace(fitted.architecture, width=10**8)},
    }
    replace(fitted, **changes[damage]).save(tmp_path / "model")
    with pytest.raises(sp.SeqprobError, match="Cannot load"):
        sp.load(tmp_path / "model")


@pytest.mark.parametrize("retention", [0, 9])
def test_a_text_scored_in_lanes_is_scored_as_if_in_one(retention):
    fitted = sp.RNN(hidden=8, layers=1, epochs=1).fit(WORDS)
    biases = fitted.weights["decoder.layers.0.bias_hh_l0"] + np.repeat([-retention, retention, 0, 0], 8) / 1.5
    fitted = replace(fitted, weights={**fitted.weights, "decoder.layers.0.bias_hh_l0": biases})
    ids = torch.tensor(np.random.default_rng(0).integers(5, size=5003))
    previous = torch.cat([torch.tensor([len(fitted.vocabulary)]), ids])
    features = fitted.network.decoder(previous[None], fitted.network.begin(1, None))[0][0, :-1]
    expected = fitted.network.decoder.logits(features).log_softmax(1)[range(len(ids)), ids]
    np.testing.assert_allclose(
        token_scores(fitted, [fitted.vocabulary.decode(ids.tolist())])[:-1], expected, atol=1e-5
    )
