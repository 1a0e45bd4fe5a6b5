"""The training loop learns known sources, repeats itself, and survives what happens to long fits."""

import math
import random
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch

import seqprob as sp
from seqprob.data.encoded import encode
from seqprob.models.neural.architecture import Architecture
from seqprob.models.neural.batches import Epochs, Examples
from seqprob.models.neural.layers import Dropout
from seqprob.models.neural.loss import full_loss, inclusion_probabilities, sampled_loss
from seqprob.models.neural.network import Network

SMALL = [sp.RNN(hidden=24, layers=1), sp.Transformer(width=24, layers=1, heads=2)]
both = pytest.mark.parametrize("model", SMALL, ids=lambda model: type(model).__name__)


def noise(count, seed=0):
    generator = np.random.default_rng(seed)
    return ["".join(generator.choice(list("abcd"), generator.integers(1, 9))) for _ in range(count)]


def echo(length, seed):
    """Running text in which a symbol repeats the third before it nine times in ten."""
    flips = np.random.default_rng(seed).random((length // 3, 3)) < 0.1
    return sp.Corpus(["".join(np.where(flips.cumsum(0).ravel() % 2, "x", "y"))], end=False)


def same_weights(first, second):
    return all(np.array_equal(array, second.weights[name]) for name, array in first.weights.items())


@both
def test_learns_a_known_distribution_of_ragged_sequences(model):
    truth = {"a": 0.4, "abcab": 0.3, "bbcbbcbbb": 0.2, "": 0.1}
    train = [word for word, share in truth.items() for _ in range(int(600 * share))]
    fitted = replace(model, epochs=25, early_stopping=False).fit(train)
    np.testing.assert_allclose(np.exp(fitted.log_prob(list(truth))), list(truth.values()), atol=0.04)


@both
def test_reaches_the_entropy_of_running_text(model):
    fitted = replace(model, epochs=6, window=16).fit(echo(9000, 0))
    entropy = -0.1 * math.log(0.1) - 0.9 * math.log(0.9)
    assert -fitted.log_prob(echo(6000, 1))[0] / 6000 == pytest.approx(entropy, abs=0.03)


def test_the_state_is_carried_from_window_to_window():
    text = sp.Corpus(["aaaaab" * 300], end=False)
    fitted = sp.RNN(hidden=24, window=3, epochs=40, dropout=0, weight_decay=0).fit(text)
    assert fitted.predict_next("aaaaab" * 3 + "aaaaa")["b"] > 0.9


@pytest.mark.parametrize("weights", [(3, 1), (0.003, 0.001), (30_000, 10_000)])
def test_weights_count_as_occurrences(weights):
    fitted = sp.RNN(hidden=16, epochs=100, early_stopping=False).fit(sp.Corpus(["ab", "b"], weights=weights))
    np.testing.assert_allclose(np.exp(fitted.log_prob(["ab", "b"])), [0.75, 0.25], atol=0.05)


@pytest.mark.parametrize("seed", range(12))
def test_an_epoch_shows_each_token_with_its_weight(seed):
    generator = np.random.default_rng(seed)
    lengths = generator.integers(0, generator.choice([3, 12, 400]), generator.choice([1, 5, 90]))
    corpus = sp.Corpus(
        ["ab" * length for length in [1, *lengths]],
        weights=generator.pareto(1, len(lengths) + 1),
        end=bool(seed % 2),
    )
    data = encode(corpus, sp.Vocabulary.from_corpus(corpus))
    epochs = Epochs(Examples(data), int(generator.choice([1, 7, 64])), 8, seed)
    shown = np.zeros(len(data.tokens))
    remaining, batches = epochs.tokens, iter(epochs)
    while remaining > 0:
        batch = next(batches)
        places = batch.places[batch.real]
        np.add.at(shown, places, epochs.token_weights[places])
        remaining -= len(places)
    np.testing.assert_allclose(shown, data.token_weights / data.weights.mean(), rtol=1e-5)


def test_batch_size_one_is_a_sequence_at_a_time():
    corpus = sp.Corpus(noise(40))
    data = encode(corpus, sp.Vocabulary.from_corpus(corpus))
    batches = list(islice(Epochs(Examples(data), 1, 32, 0), 40))
    assert sorted(batch.places[0, 0] for batch in batches) == list(data.offsets[:-1])
    assert all(len(batch.places) == 1 and batch.real.all() for batch in batches)


@both
@pytest.mark.parametrize("train", [["a"], [""], ["ab", "b"], sp.Corpus(["a", ""], end=False), [[1, "1"]] * 3])
def test_fits_the_smallest_data(model, train):
    assert np.isfinite(replace(model, epochs=2).fit(train).log_prob(train)).all()


@both
def test_a_seed_fixes_the_fit_and_nothing_else(model):
    def generators():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002

    before, model = generators(), replace(model, epochs=2)
    first, again, other = (model.fit(noise(60), seed=seed) for seed in (1, 1, 2))
    first.sample(3, seed=0)
    assert same_weights(first, again) and not same_weights(first, other)
    assert first.history.equals(again.history)
    assert generators() == before


def test_keeps_the_best_evaluation_and_stops_when_no_better_comes():
    model = sp.RNN(hidden=32, epochs=120, batch_size=32, dropout=0, weight_decay=0, evaluate_every=5)
    valid = noise(100, seed=1)
    fitted = model.fit(noise(30), valid=valid)
    history, tokens = fitted.history, sum(len(word) + 1 for word in valid)
    assert -fitted.log_prob(valid).sum() / tokens == pytest.approx(history.valid_nats.min(), abs=1e-5)
    assert history.valid_nats.iloc[-1] > history.valid_nats.min() and history.epoch.iloc[-1] < 120
    free = model.unregularised().fit(noise(30))
    assert free.log_prob(noise(30)).mean() > fitted.log_prob(noise(30)).mean() + 1


def failing_at(last_step, error):
    def callback(step, _):
        if step == last_step:
            raise error

    return callback


@both
@pytest.mark.parametrize("train", [noise(300), echo(1500, 0), ["abc", "bca", "cab"] * 30])
def test_a_killed_fit_resumes_to_the_same_result(model, train, tmp_path):
    model = replace(model, epochs=3, batch_size=24, window=8, dropout=0.2, evaluate_every=3)
    whole, resumable, seen = model.fit(train), replace(model, checkpoint=tmp_path / "fit"), []
    with pytest.raises(MemoryError):
        replace(resumable, callback=failing_at(6, MemoryError)).fit(train)
    resumed = replace(resumable, callback=lambda step, _: seen.append(step)).fit(train)
    assert seen[0] == 9 and same_weights(whole, resumed) and whole.history.equals(resumed.history)
    assert same_weights(whole, replace(resumable, callback=lambda *_: pytest.fail("trained")).fit(train))


def test_a_checkpoint_serves_only_its_own_fit(tmp_path):
    model = sp.RNN(hidden=4, epochs=1, checkpoint=tmp_path / "fit")
    model.fit(noise(20))
    for other, train, seed in (
        (model, noise(21), 0),
        (model, noise(20), 1),
        (replace(model, hidden=5), noise(20), 0),
    ):
        with pytest.raises(sp.SeqprobError, match="other data, settings or seed"):
            other.fit(train, seed=seed)
    for content in b"", b"my notes", (tmp_path / "fit").read_bytes()[:500]:
        (tmp_path / "fit").write_bytes(content)
        with pytest.raises(sp.SeqprobError, match="not a whole"):
            model.fit(noise(20))
        assert (tmp_path / "fit").read_bytes() == content
    with pytest.raises(sp.SeqprobError, match="does not exist"):
        replace(model, checkpoint=tmp_path / "no" / "fit").fit(noise(20))


def test_ctrl_c_returns_the_best_so_far(tmp_path):
    model = sp.RNN(hidden=8, epochs=500, evaluate_every=2, callback=failing_at(4, KeyboardInterrupt))
    fitted = model.fit(noise(50))
    assert fitted.interrupted and list(fitted.history.step) == [2, 4]
    fitted.save(tmp_path / "model")
    assert sp.load(tmp_path / "model").interrupted


def test_a_callback_sees_each_stage_and_changes_nothing():
    model, stages = sp.RNN(hidden=8, epochs=3, batch_size=10, dropout=0.3, evaluate_every=4), {}

    def watch(step, fitted):
        torch.rand(3)
        stages[step] = fitted

    watched = replace(model, callback=watch).fit(noise(50))
    assert list(stages) == list(watched.history.step) and not watched.interrupted
    assert stages[4].log_prob("ab") != stages[8].log_prob("ab")
    assert same_weights(watched, model.fit(noise(50)))


@both
@pytest.mark.parametrize("rate", [100, 1e30])
def test_divergence_is_an_error(model, rate):
    with pytest.raises(sp.SeqprobError, match=r"diverged.*learning_rate"):
        replace(model, learning_rate=rate, epochs=10).fit(noise(100))


@pytest.mark.parametrize(("symbols", "epochs", "evaluations"), [(3000, 2, 2), (3000, 3, 5), (2000, 2, 5)])
def test_a_short_fit_with_a_sampled_softmax_is_evaluated_only_twice(symbols, epochs, evaluations):
    """With END and UNKNOWN, 3,000 symbols are more than the 3,000 outcomes that get the full softmax."""
    rows, vocabulary = np.arange(60).reshape(10, 6).tolist(), sp.Vocabulary(range(symbols), unit=None)
    model = sp.RNN(hidden=4, epochs=epochs, batch_size=2)
    history = model.fit(rows, valid=rows, vocabulary=vocabulary).history
    assert len(history) == evaluations and history.epoch.iloc[-1] == epochs


def test_max_seconds_ends_an_endless_schedule():
    fitted = sp.RNN(hidden=8, epochs=1e7, max_seconds=0.3).fit(noise(50))
    assert 0 < fitted.history.epoch.iloc[-1] < 1e7
    assert fitted.details.ran_out_of_time and not fitted.interrupted


def test_shortened_does_its_share_of_the_steps():
    model = sp.RNN(hidden=8, epochs=8, batch_size=10, early_stopping=False)
    assert [m.fit(noise(50)).history.step.iloc[-1] for m in (model, model.shortened(0.25))] == [40, 10]


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        (sp.RNN, {"cell": "LSTM2"}),
        (sp.RNN, {"hidden": 0}),
        (sp.RNN, {"dropout": 1}),
        (sp.RNN, {"embedding": "hot"}),
        (sp.RNN, {"epochs": math.nan}),
        (sp.RNN, {"device": "gpu"}),
        (sp.RNN, {"callback": 3}),
        (sp.Transformer, {"width": 10, "heads": 4}),
        (sp.Transformer, {"window": 0}),
    ],
)
def test_a_bad_setting_is_named_at_once(family, settings):
    with pytest.raises(sp.SeqprobError, match=next(iter(settings))):
        family(**settings)


def test_what_the_machine_lacks_is_refused():
    with pytest.raises(sp.SeqprobError, match="memory"):
        sp.RNN(hidden=10**7).fit(noise(5))
    with pytest.raises(sp.SeqprobError, match="not available"):
        sp.RNN(device="cuda:99").fit(noise(5))


def test_dropout_drops_its_share_and_keeps_the_mean():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        dropped = Dropout(0.3)(torch.ones(301, 333))
    assert float((dropped == 0).float().mean()) == pytest.approx(0.3, abs=0.01)
    assert float(dropped.mean()) == pytest.approx(1, abs=0.01)


def test_the_sampled_softmax_estimates_the_cross_entropy():
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        decoder = Network(Architecture("lstm", 8, embedding=8, tied=True), 600).decoder
        features, targets = torch.randn(50, 8), torch.randint(600, (50,))
        expected = torch.nn.functional.cross_entropy(decoder.logits(features), targets)
        inclusion = inclusion_probabilities(1 / torch.arange(1, 601), 100)
        estimates = [sampled_loss(decoder, features, targets, inclusion).nats.mean() for _ in range(100)]
    assert float(inclusion.sum()) == pytest.approx(100, abs=1)
    assert np.mean(estimates) == pytest.approx(float(expected), abs=0.04)


def test_the_gradients_are_those_of_cross_entropy():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        decoder = Network(Architecture("lstm", 8, embedding=8, tied=True), 600).decoder
        features, targets, weights = torch.randn(50, 8), torch.randint(600, (50,)), torch.rand(50)
        expected, *others = (
            (nats, torch.autograd.grad(nats @ weights, [decoder.embedding, decoder.bias]))
            for nats in [
                torch.nn.functional.cross_entropy(decoder.logits(features), targets, reduction="none"),
                full_loss(decoder, features, targets),
                sampled_loss(decoder, features, targets, torch.ones(600)).objective,
            ]
        )
    for found in others:
        torch.testing.assert_close(found, expected)
