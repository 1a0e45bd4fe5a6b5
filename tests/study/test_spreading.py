"""Work that a study spreads, reuses or samples gives what the plain way would."""

import os
import threading
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import seqprob as sp
from seqprob.compare import evaluate
from seqprob.compare.plan import make_plan
from seqprob.compare.rows import Row
from seqprob.compare.run import Runner

NAMES = sp.datasets.names()[::10]
PARTS = NAMES.split(seed=0)
SMALL = sp.HMM(iterations=8, restarts=1)


@dataclass(frozen=True)
class Picky(sp.Model):
    order: int = 0
    held: object = None

    libraries = ("json",)

    def estimate(self, train, valid, seed):
        if self.order > 2:
            raise sp.SeqprobError("Too deep.") if self.order == 3 else ValueError("A fault.")
        return sp.Markov(self.order).estimate(train, valid, seed).annotated(settings=str(os.getpid()))


def study(models, **options):
    return sp.compare(PARTS[0], valid=PARTS[1], test=PARTS[2], models=models, **options)


@pytest.mark.parametrize(
    "model", [sp.Search(SMALL, states=[1, 2, 4, 6]), sp.Mixture([SMALL, SMALL, sp.NGram()])]
)
def test_a_spread_fit_is_the_models_own(model):
    spread, plain = study({"it": model}).fitted["it"], model.fit(PARTS[0], valid=PARTS[1])
    assert spread.log_prob(PARTS[2]) == pytest.approx(plain.log_prob(PARTS[2]), rel=1e-9)
    assert spread.details.settings == plain.details.settings
    if isinstance(model, sp.Search):
        pd.testing.assert_frame_equal(spread.sweep, plain.sweep)


def test_a_refused_setting_is_passed_over_and_a_fault_fails_the_row():
    models = {name: sp.Search(Picky(), order=[1, n]) for name, n in (("refused", 3), ("faulty", 4))}
    results = study(models | {"mixed": sp.Mixture([Picky(), Picky(3)])})
    assert results.fitted["refused"].sweep["error"].dropna().tolist() == ["Too deep."]
    assert results.table["error"].dropna().to_dict() == {
        "faulty": "ValueError: A fault.",
        "mixed": "Too deep.",
    }


def test_one_search_uses_workers_and_what_cannot_travel_is_fitted_here(monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    fitted = study({"search": sp.Search(Picky(), order=[0, 1])}).fitted
    assert fitted["search"].details.settings != str(os.getpid())
    fitted = study({"locked": Picky(held=threading.Lock()), "free": Picky()}, n_jobs=2).fitted
    assert fitted["locked"].details.settings == str(os.getpid()) != fitted["free"].details.settings


def test_the_blends_scores_from_its_members_are_those_of_the_mixture():
    runner = Runner(plan := make_plan(NAMES, folds=1))
    (blend,) = runner.blend(runner.fit([Row("a", sp.NGram(n=2)), Row("b", sp.Markov(order=2))]))
    assert len(blend.fitted.components) == 2
    assert blend.by_fold[0].test_scores == pytest.approx(blend.fitted.score_tokens(plan.test.data))
    assert blend.figure("train_ll") == pytest.approx(blend.fitted.score_tokens(plan.train).sum())


def test_a_blend_from_a_worker_holds_no_second_copy_of_its_members(monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    with closing(Runner(make_plan(NAMES, folds=1), n_jobs=2)) as runner:
        rows = runner.fit([Row("a", sp.NGram(n=2)), Row("b", sp.Markov(order=2))])
        (blend,) = runner.blend(rows)
    assert list(map(id, blend.fitted.components)) == [id(row.fitted) for row in rows]
    assert blend.fitted.details.settings.startswith("Mixture(")


def test_a_slow_model_scores_a_sample_of_large_training_data(monkeypatch):
    monkeypatch.setattr(evaluate, "SAMPLED_TOKENS", 900)
    results = study({"slow": Picky(), "exact": sp.Markov(order=0)})
    losses = results.table["train_nats"]
    assert 0 < abs(losses["slow"] - losses["exact"]) < 3 / np.sqrt(900)
    assert [note[:38] for note in results.notes if "sample of" in note] == [
        "slow: Its training loss is an estimate"
    ]


def test_accuracy_on_a_sample_of_the_test_data_is_near_that_on_all(monkeypatch):
    whole = study([sp.Markov()]).table["top3"].item()
    monkeypatch.setattr(evaluate, "ACCURACY_CELLS", 150 * 28)
    assert 0 < abs(study([sp.Markov()]).table["top3"].item() - whole) < 3 * 0.5 / np.sqrt(150)
