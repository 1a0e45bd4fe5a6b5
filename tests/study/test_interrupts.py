"""Ctrl-C stops whatever draws a conclusion. Only a plain `fit` returns a part-done model, and warns."""

import pytest

import seqprob as sp

NAMES = sp.datasets.names()[::40]


@pytest.fixture
def ctrl_c(monkeypatch):
    """Pressed after the first round of every fit of `LogLinear`."""

    def rounds(model, fit, real=sp.LogLinear._rounds):
        yield next(real(model, fit))
        raise KeyboardInterrupt

    monkeypatch.setattr(sp.LogLinear, "_rounds", rounds)


class Mine(sp.Model):
    def estimate(self, train, valid, seed):
        return sp.LogLinear().fit(NAMES, vocabulary=train.vocabulary).annotated(interrupted=False)


class Compiled(sp.Model):
    def estimate(self, train, valid, seed):
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()


@pytest.mark.parametrize(
    "model",
    [
        sp.LogLinear(),
        sp.Mixture([sp.LogLinear(), sp.NGram()]),
        sp.Tokenised(sp.LogLinear()),
        Mine(),
        Compiled(),
    ],
)
def test_a_study_stops_and_stores_nothing(ctrl_c, tmp_path, model):
    with pytest.raises(KeyboardInterrupt):
        sp.compare(NAMES, models=[model], n_jobs=1, out=tmp_path, folds=1)
    assert not list(tmp_path.glob("fits/*"))


def test_explain_and_diagnose_stop(ctrl_c):
    with pytest.raises(KeyboardInterrupt):
        sp.explain(NAMES)
    with pytest.raises(KeyboardInterrupt):
        sp.diagnose(sp.LogLinear(), NAMES)


def test_a_part_done_fit_says_so_wherever_it_is_used(ctrl_c, tmp_path):
    train, valid, test = NAMES.split()
    with pytest.warns(sp.SeqprobWarning, match="was interrupted"):
        fitted = sp.LogLinear().fit(train)
    fitted.save(tmp_path / "model")
    for use in (fitted.effects, lambda: sp.load(tmp_path / "model")):
        with pytest.warns(sp.SeqprobWarning, match="was interrupted"):
            use()
    models = {"alone": fitted, "mixed": sp.Mixture([fitted, sp.NGram()])}
    notes = sp.compare(train, valid=valid, test=test, models=models, n_jobs=1).notes
    assert {note.partition(":")[0] for note in notes if "was interrupted" in note} == set(models)
