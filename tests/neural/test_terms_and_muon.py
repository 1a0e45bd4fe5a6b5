"""A network that is told the terms of a prefix, and the optimisers."""

import copy
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import seqprob as sp
from seqprob.models.loglinear.facts import Facts, Prefixes
from seqprob.models.neural.optimiser import AdamW, Learner, Muon, orthogonalised

RNG = np.random.default_rng(0)
WORDS = ["".join(RNG.choice(list("abc"), RNG.integers(1, 9))) for _ in range(60)]
PANEL = sp.Corpus(["".join(RNG.choice(list("abc"), 6)) for _ in range(60)], end=False)


def nats(fitted, data):
    return -fitted.log_prob(data).sum() / sum(map(len, data))


@pytest.mark.parametrize("shape", [(3, 8, 20), (3, 20, 8)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_the_values(shape):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    u, _, vt = torch.linalg.svd(x, full_matrices=False)
    core = u.mT @ orthogonalised(x) @ vt.mT
    values = core.diagonal(dim1=1, dim2=2)
    assert torch.allclose(core, torch.diag_embed(values), atol=1e-4)
    assert 0.6 < values.min() <= values.max() < 1.25
    assert not orthogonalised(torch.zeros(shape)).any()


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="this torch has no Muon")
def test_muon_steps_as_that_of_torch_does():
    generator = torch.Generator().manual_seed(0)
    start, *gradients = torch.randn((4, 6, 10), generator=generator)
    own, peer = start.clone(), start.clone()
    optimisers = [
        Muon([own], weight_decay=0.1),
        torch.optim.Muon([peer], weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
    ]
    for gradient in gradients:
        own.grad, peer.grad = gradient.clone(), gradient.clone()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = 0.1
            optimiser.step()
    assert (own - peer).norm() < 0.05 * (peer - start).norm()  # theirs iterates in bfloat16


@pytest.mark.parametrize("fused", [True, False])
def test_adamw_steps_as_that_of_torch_does_and_resumes_from_its_state(fused):
    start, *gradients = torch.randn((7, 6, 10), generator=torch.Generator().manual_seed(0))
    own, peer, unused = start.clone(), start.clone(), start.clone()
    ours = AdamW([{"params": [own, unused], "weight_decay": 0.1}], {"lr": 0.1, "fused": fused})
    theirs = torch.optim.AdamW([peer, unused], 0.1, (0.9, 0.99), weight_decay=0.1, fused=fused)
    for number, gradient in enumerate(gradients):
        if number == 3:
            ours.load_state_dict(copy.deepcopy(theirs.state_dict()))
        own.grad, peer.grad = gradient.clone(), gradient.clone()
        ours.step()
        theirs.step()
        assert torch.equal(own, peer)
    assert torch.equal(unused, start)


def test_no_fit_loads_the_compiler():
    fits = "sp.Transformer(width=8, epochs=1), sp.BayesianHMM(2, steps=2, draws=2)"
    code = f"import sys, seqprob as sp; [m.fit(['ab', 'b'] * 9) for m in ({fits})]; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "torch.optim" in modules and "torch._dynamo" not in modules


@pytest.mark.parametrize("fault", [np.nan, np.inf])
@pytest.mark.parametrize(("faulty", "sound"), [("optimiser", "muon"), ("muon", "optimiser")])
def test_an_overflow_in_one_optimiser_does_not_reach_the_other(faulty, sound, fault, monkeypatch):
    step = Learner.step

    def overflow_at_first(learner, batch, rate):
        if learner.steps:
            return step(learner, batch, rate)
        learner.scaler = torch.amp.GradScaler("cpu", init_scale=4)  # as on a GPU
        skipped, stepped = (learner.optimisers[name].param_groups[0]["params"] for name in (faulty, sound))
        before = [torch.nn.utils.parameters_to_vector(each) for each in (skipped, stepped)]
        stepped[0].register_hook(lambda gradient: gradient if learner.steps else gradient + 100)
        skipped[0].register_hook(lambda gradient: gradient if learner.steps else gradient + fault)
        result = step(learner, batch, rate)
        after = [torch.nn.utils.parameters_to_vector(each) for each in (skipped, stepped)]
        assert torch.equal(before[0], after[0]) and not torch.equal(before[1], after[1])
        assert torch.nn.utils.get_total_norm([p.grad for p in stepped]) == pytest.approx(1, abs=1e-3)
        assert learner.scaler.get_scale() == 2
        return result

    monkeypatch.setattr(Learner, "step", overflow_at_first)
    assert np.isfinite(sp.Transformer(width=16, layers=1, epochs=2).fit(WORDS).log_prob("abc"))


def test_sequences_read_end_to_end_have_the_facts_of_each_alone():
    vocabulary = sp.Vocabulary("abc", unknown=False)
    data = sp.data.encoded.encode(sp.Corpus(WORDS), vocabulary)
    previous = np.where(data.positions == 0, len(vocabulary), np.roll(data.tokens, 1))
    prefixes, pieces = Prefixes.start(1, len(vocabulary)), []
    for window in np.array_split(previous, 23):
        facts, prefixes = prefixes.read(window[None])
        pieces.append(facts)
    for name in ("head", "counts", "own"):
        read = np.concatenate([getattr(facts, name) for facts in pieces])
        assert np.array_equal(read, getattr(Facts.of(data), name))


@pytest.mark.parametrize("model", [sp.RNN(hidden=8), sp.Transformer(width=8, layers=1, window=4, terms=None)])
@pytest.mark.parametrize(("data", "steps"), [(WORDS, 0), (PANEL, 6)])
def test_a_network_with_terms_keeps_the_laws_and_reopens(model, data, steps, tmp_path):
    fitted = replace(model, epochs=3, early_stopping=False).fit(data)
    assert (fitted.architecture.terms, fitted.architecture.steps) == (True, steps)
    assert fitted.weights["decoder.terms.seen"].any()
    sp.testing.check_distribution(fitted)
    fitted.save(tmp_path / "model")
    assert np.array_equal(sp.load(tmp_path / "model").log_prob(data), fitted.log_prob(data))


def test_terms_let_a_small_network_copy():
    """A random half and its repeat: log 8 nats a symbol with no copying, and near half of that with it."""
    halves = ["".join(row) for row in RNG.choice(list("abcdefgh"), (260, 10))]
    train, test = ([half * 2 for half in part] for part in (halves[:200], halves[200:]))
    told, plain = (sp.RNN(hidden=8, layers=1, epochs=12, terms=terms).fit(train) for terms in (True, False))
    assert nats(told, test) < 0.85 * np.log(8) < nats(plain, test)


def test_running_text_gets_no_terms_unless_asked_and_a_large_vocabulary_none_at_all():
    text = sp.Corpus(["".join(WORDS) * 8], end=False)
    assert not sp.RNN(hidden=4, epochs=0.1).fit(text).architecture.terms
    assert not sp.Transformer(width=8, epochs=0.1).fit(WORDS).architecture.terms
    with pytest.raises(sp.SeqprobError, match="terms=True takes fewer than 500 outcomes"):
        sp.RNN(terms=True).fit([[number] for number in range(600)])
