"""Which device is used and touched. CUDA is a stand-in here, so nothing is shown about real GPUs."""

import json
import os
from contextlib import nullcontext
from dataclasses import dataclass
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch

import seqprob as sp
from seqprob.cli.app import main
from seqprob.compare.devices import devices_of, placed
from seqprob.models.neural.settings import TrainingSettings
from seqprob.utils import runtime
from seqprob.utils.runtime import choose_device, seeded_torch

WORDS = ["ab", "abb", "ba", "bab"] * 10
TINY = {"hidden": 8, "layers": 1, "epochs": 1}


@pytest.fixture(autouse=True)
def no_extras(monkeypatch):
    monkeypatch.setattr("seqprob.report.outline._figure", lambda *arguments: [])
    monkeypatch.setattr("seqprob.study.more_data", lambda *arguments: None)


@pytest.fixture
def cuda(monkeypatch):
    """Two GPUs that work. `cuda.use` is called for each tensor made on one."""
    fake, ones = Mock(), torch.ones
    fake.device_count.return_value, fake.is_available.return_value = 2, True
    fake.device.return_value = nullcontext()
    for name in ("device_count", "is_available", "device", "manual_seed", "manual_seed_all"):
        monkeypatch.setattr(torch.cuda, name, getattr(fake, name))
    for name in ("get_rng_state", "set_rng_state"):
        monkeypatch.setattr(torch.cuda, name, getattr(fake, name))

    def made(*shape, device=None, **options):
        return fake.use(device) if str(device).startswith("cuda") else ones(*shape, device=device, **options)

    monkeypatch.setattr(torch, "ones", made)
    return fake


def test_with_an_old_driver_the_cpu_still_trains_and_loads(cuda, tmp_path):
    cuda.is_available.return_value = False
    for call in (cuda.use, cuda.get_rng_state, cuda.manual_seed_all):
        call.side_effect = RuntimeError("The NVIDIA driver on your system is too old")
    for device in ("cpu", "auto"):
        fitted = sp.RNN(**TINY, device=device, callback=lambda *_: None).fit(WORDS)
        fitted.save(tmp_path / "model")
        assert sp.load(tmp_path / "model").log_prob("ab") == fitted.log_prob("ab")
    with pytest.raises(sp.SeqprobError, match=r"device='cuda' is not available.*driver on your system"):
        sp.RNN(**TINY, device="cuda").fit(WORDS)


def test_auto_leaves_a_gpu_that_is_available_but_cannot_compute(cuda):
    assert choose_device("auto") == torch.device("cuda")
    cuda.use.side_effect = RuntimeError("CUDA error: no kernel image is available\nCompile with...")
    with pytest.warns(sp.SeqprobWarning, match=r"The CPU is used.*no kernel image is available\)\.$"):
        assert choose_device("auto") == torch.device("cpu")


def test_only_the_device_in_use_is_seeded_and_restored(cuda):
    with seeded_torch(3, choose_device("cpu")):
        assert torch.rand(1) == torch.rand(1, generator=torch.Generator().manual_seed(3))
    assert cuda.mock_calls == []
    with seeded_torch(3, second := torch.device("cuda:1")):
        cuda.device.assert_called_once_with(second)
        cuda.manual_seed.assert_called_once_with(3)
    cuda.get_rng_state.assert_called_once_with(second)
    cuda.set_rng_state.assert_called_once_with(cuda.get_rng_state.return_value, second)


@pytest.mark.parametrize(
    "around",
    [
        lambda rnn: sp.Search(rnn, hidden=[8, 16]),
        lambda rnn: sp.Mixture([sp.NGram(), sp.Search(rnn, layers=[1])]),
        lambda rnn: sp.Classifier(generative=rnn),
        lambda rnn: sp.Tokenised(rnn),
        lambda rnn: sp.Stratified(rnn),
        lambda rnn: sp.EncoderDecoder(device=rnn.device).without_input(),
        lambda rnn: sp.Pretrained("a/model", device=rnn.device),
    ],
)
def test_a_device_reaches_every_network_that_names_none(around):
    model = around(sp.RNN())
    assert placed(model, "cuda:1") == around(sp.RNN(device="cuda:1"))
    assert devices_of([model]) == {"auto"}
    assert devices_of([placed(around(sp.RNN(device="cpu")), "cuda")]) == {"cpu"}


@dataclass(frozen=True, kw_only=True)
class Located(TrainingSettings):
    """Says where it was told to train, and in which process."""

    libraries = ("json",)

    def estimate(self, train, valid, seed):
        fitted = sp.Markov().estimate(train, valid, seed)
        return fitted.annotated(settings=f"{self.device} in {os.getpid()}")


@pytest.mark.parametrize(("device", "used"), [("auto", "cuda"), ("cuda:1", "cuda:1")])
def test_fits_on_a_gpu_take_turns_and_are_recorded(cuda, monkeypatch, tmp_path, device, used):
    monkeypatch.setattr("loky.cpu_count", lambda: 8)
    study = {"models": [Located(), Located(epochs=1)], "out": tmp_path}
    results = sp.compare(WORDS, **study, device=device, folds=1)
    assert list(results.fitted) == ["Located()", "Located(epochs=1)"]
    for fitted in (*results.fitted.values(), results.refit()):
        assert fitted.details.settings == f"{used} in {os.getpid()}"
    assert json.loads((tmp_path / "run.json").read_text())["device"] == used
    assert any("A GPU was used for Located() and" in note for note in results.notes)

    cuda.reset_mock()
    again = sp.compare(
        WORDS, **study, device="cpu", n_jobs=1, folds=1
    )  # the GPU's stored fits must not serve
    assert (again.run["device"], again.best.details.settings[:3], cuda.mock_calls) == ("cpu", "cpu", [])
    assert not any("GPU" in note for note in again.notes)


@pytest.mark.parametrize(("device", "message"), [("gpu", "device must be"), ("cuda:2", "torch sees 2 GPUs")])
def test_a_bad_device_is_refused_before_any_fit(cuda, tmp_path, capsys, device, message):
    (data := tmp_path / "words.txt").write_text("\n".join(WORDS))
    with pytest.raises(SystemExit):
        main(["compare", str(data), "--device", device, "--out", str(tmp_path / "out")])
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("percent", "before", "after"), [(0, None, None), (100, None, "PASSIVE"), (100, "ACTIVE", "ACTIVE")]
)
def test_torch_waits_passively_only_on_a_busy_machine(monkeypatch, percent, before, after):
    environment = {"OMP_NUM_THREADS": "2"} | ({"OMP_WAIT_POLICY": before} if before else {})
    monkeypatch.setattr(os, "environ", environment)
    monkeypatch.setattr(runtime, "sys", SimpleNamespace(modules={}))
    monkeypatch.setattr("psutil.cpu_percent", lambda interval: percent)
    runtime.before_torch.__wrapped__()
    assert environment.get("OMP_WAIT_POLICY") == after
