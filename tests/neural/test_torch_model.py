"""A user's torch module: trained, stepped, saved and, if it cheats, refused."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import seqprob as sp
from seqprob import TorchModel

WORDS = ["ab", "abcab", "c", "", "bbca", "cacb"] * 4


class Recurrent(nn.Module):
    def __init__(self, outcomes, after=lambda x: x, **options):
        super().__init__()
        self.embed, self.after = nn.Embedding(outcomes + 1, 8), after
        self.gru = nn.GRU(8, 8, **{"batch_first": True} | options)
        self.out = nn.Linear(8 * (1 + self.gru.bidirectional), outcomes)

    def forward(self, ids):
        return self.after(self.out(self.gru(self.embed(ids))[0]))


class Attending(nn.Module):
    """It has six positions, a mask of -inf among its buffers, tied weights and a branch that starts at 0."""

    def __init__(self, outcomes, causal=True):
        super().__init__()
        self.embed, self.place = nn.Embedding(outcomes + 1, 8), nn.Embedding(6, 8)
        self.attend, self.norm = nn.MultiheadAttention(8, 2, batch_first=True), nn.BatchNorm1d(8)
        nn.init.zeros_(self.attend.out_proj.weight)
        self.register_buffer("mask", torch.full((6, 6), -math.inf if causal else 0.0).triu(1))
        self.out = nn.Linear(8, outcomes + 1, bias=False)
        self.out.weight = self.embed.weight

    def forward(self, ids):
        steps = ids.shape[1]
        x = self.embed(ids) + self.place(torch.arange(steps))
        x = x + self.attend(x, x, x, attn_mask=self.mask[:steps, :steps])[0]
        return self.out(self.norm(x.mT).mT)[..., :-1]


def table(outcomes):
    return nn.Embedding(outcomes + 1, outcomes)


@pytest.fixture(scope="module")
def fitted():
    return TorchModel(Recurrent, epochs=2, window=5).fit(WORDS)


def test_a_table_of_logits_learns_the_chain_of_its_counts():
    model = TorchModel(table, epochs=200, learning_rate=0.3, weight_decay=0, early_stopping=False)
    corpus = sp.Corpus(WORDS[:6], weights=[1, 2, 1, 3, 1, 1])
    wanted = sp.Markov(order=1, pseudocount=0).fit(corpus).log_prob(corpus)
    assert model.fit(corpus).log_prob(corpus) == pytest.approx(wanted, abs=0.06)


def test_running_text_is_learned_in_windows():
    text = sp.Corpus(["aab" * 300], end=False)
    fitted = TorchModel(Recurrent, epochs=8, window=8, learning_rate=0.05).fit(text)
    assert fitted.log_prob(text)[0] / 900 > -0.05
    assert fitted.greedy(prefix="aab", length=30) == "aab" * 10


def test_scores_are_the_modules_own_on_the_window_that_each_step_has(fitted):
    ids = [5, 0, 1, 2, 0, 1, 1, 2, 0, 3]  # the start, abcabbca and END
    firsts = [0, 0, 0, 0, 0, 2, 2, 4, 4]
    wanted = [
        fitted.module(torch.tensor([ids[first : step + 1]]))[0, -1].log_softmax(0)[ids[step + 1]].item()
        for step, first in enumerate(firsts)
    ]
    assert fitted.token_log_probs("abcabbca")["log_prob"].tolist() == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize(
    ("build", "window", "found"), [(Recurrent, 5, 5), (Attending, None, 6), (table, 1, 1)]
)
def test_it_is_a_distribution(build, window, found):
    fitted = TorchModel(build, epochs=1, window=window).fit(WORDS)
    assert fitted.window == found
    assert fitted.parameters == sum(parameter.numel() for parameter in build(5).parameters())
    sp.testing.check_distribution(fitted)


def test_a_fit_repeats_and_leaves_the_users_module_and_generator_alone():
    module, model = Recurrent(5), TorchModel(Recurrent, epochs=1)
    before, generator = module.out.weight.clone(), torch.get_rng_state()
    replace(model, build=lambda outcomes: module).fit(WORDS)
    first, again, other = (model.fit(WORDS, seed=seed).log_prob("abc") for seed in (0, 0, 1))
    assert first == again != other
    assert torch.equal(module.out.weight, before) and torch.equal(torch.get_rng_state(), generator)


def test_dropout_is_set_in_the_modules_own_layers():
    model = TorchModel(lambda n: nn.Sequential(table(n), nn.Dropout(0.5)), dropout=0.1, epochs=1)
    assert model.fit(WORDS).module[1].p == 0.1
    with pytest.raises(sp.SeqprobError, match="it has none"):
        replace(model, build=table).fit(WORDS)


def test_it_loads_with_the_build_that_made_it_and_no_other(fitted, tmp_path):
    fitted.save(path := tmp_path / "m")
    assert sp.load(path, build=Recurrent).log_prob(WORDS).tolist() == fitted.log_prob(WORDS).tolist()
    for build, cause in [
        (None, "build=Recurrent"),
        (table, "weights do not fit"),
        (lambda n: Recurrent(n, torch.tanh), "other logits"),
    ]:
        with pytest.raises(sp.SeqprobError, match=cause):
            sp.load(path, build=build)


def test_a_mixture_finds_the_build_of_each_member(tmp_path):
    mixed = sp.Mixture([TorchModel(table, epochs=1), TorchModel(Recurrent, epochs=1)]).fit(WORDS)
    mixed.save(tmp_path / "m")
    assert sp.load(tmp_path / "m", build=[Recurrent, table]).log_prob("abc") == mixed.log_prob("abc")


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda n: Recurrent(n, bidirectional=True), "peeks at later steps"),
        (lambda n: Attending(n, causal=False), "peeks at later steps"),
        (lambda n: Recurrent(n, lambda x: x.roll(-1, 1)), "peeks at later steps"),
        (lambda n: Recurrent(n, lambda x: torch.cat([x[:, :20], x[:, 20:].flip(1)], 1)), "peeks"),
        (lambda n: Recurrent(n, lambda x: x / x.shape[1]), "how many later steps"),
        (lambda n: Recurrent(n, batch_first=False), "batch_first=True"),
        (lambda n: Recurrent(n, nn.functional.dropout), "training=self.training"),
        (lambda n: Recurrent(n, lambda x: x[:, -1]), r"\(3, 4, 5\), but their shape is \(3, 5\)"),
        (lambda n: Recurrent(n, lambda x: x.mT), "shape"),
        (lambda n: Recurrent(n + 1), "start is an input"),
        (lambda n: Recurrent(n - 1), r"outcomes \+ 1 rows"),
        (lambda n: Recurrent(n, lambda x: (x, None)), "not a tuple"),
        (lambda n: Recurrent(n, lambda x: x * math.nan), "NaN"),
        (lambda n: table(n).requires_grad_(False), "no parameters"),
        (lambda n: None, "must return a torch.nn.Module"),
        (lambda: table(5), "number of outcomes alone"),
    ],
)
def test_a_faulty_module_is_refused_before_training(build, cause):
    steps = []
    with pytest.raises(sp.SeqprobError, match=cause):
        TorchModel(build, evaluate_every=1, callback=lambda step, _: steps.append(step)).fit(WORDS)
    assert steps == []


def test_a_peek_that_only_training_makes_visible_is_refused_too():
    class Faint(Recurrent):
        def __init__(self, outcomes):
            super().__init__(outcomes)
            self.gain = nn.Parameter(torch.tensor(1e-9))

        def forward(self, ids):
            return super().forward(ids) + self.gain * nn.functional.one_hot(ids.roll(-1, 1), 6)[..., :5]

    with pytest.raises(sp.SeqprobError, match="peeks"):
        TorchModel(Faint, epochs=5).fit(WORDS)


@pytest.mark.parametrize("follows_ids", [False, True])
def test_a_module_is_checked_on_the_device_that_it_will_train_on(follows_ids, monkeypatch):
    def add_steps(x):
        return x + torch.arange(x.shape[1], device=x.device if follows_ids else None)[:, None]

    def begin(*_):
        raise RuntimeError("training began")

    model = TorchModel(lambda n: Recurrent(n, add_steps), epochs=1, window=4)
    assert np.isfinite(model.fit(WORDS).log_prob("abc"))
    monkeypatch.setattr("seqprob.models.neural.model.choose_device", lambda name: torch.device("meta"))
    monkeypatch.setattr("seqprob.models.neural.training.Training", begin)
    refusal = pytest.raises(sp.SeqprobError, match=r"fails on meta.*device=ids\.device")
    with pytest.raises(RuntimeError, match="training began") if follows_ids else refusal:
        model.fit(WORDS)


def test_other_slips_are_named():
    with pytest.raises(sp.SeqprobError, match=r"lambda outcomes: Recurrent\(outcomes\)"):
        TorchModel(Recurrent(5))
    with pytest.raises(sp.SeqprobError, match="takes 6 steps, not window=7"):
        TorchModel(Attending, window=7).fit(WORDS)
    with pytest.warns(sp.SeqprobWarning, match="softmax"):
        TorchModel(lambda n: Recurrent(n, lambda x: x.softmax(2)), epochs=1, window=4).fit(WORDS)


@pytest.mark.filterwarnings("error:A (stored )?fit")
def test_a_study_repeats_and_reopens_its_stored_fit(tmp_path):
    names, models = sp.datasets.names()[::150], {"mine": TorchModel(table, epochs=2, window=4)}
    first = sp.compare(names, models=models, out=tmp_path, n_jobs=1, folds=1)
    again = sp.compare(names, models=models, out=tmp_path, n_jobs=1, folds=1)
    reopened = sp.load_results(tmp_path, build=table)
    scores = [results.fitted["mine"].log_prob("anna") for results in (first, again, reopened)]
    assert np.isfinite(scores[0]) and len(set(scores)) == 1
    without = sp.load_results(tmp_path)
    assert without.table["holdout_ll"].equals(first.table["holdout_ll"])
    with pytest.raises(sp.SeqprobError, match="build=table"):
        without.fitted["mine"].log_prob("anna")
