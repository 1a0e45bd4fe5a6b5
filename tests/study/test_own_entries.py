"""Entries that only score, and other libraries' models."""

import math
import threading
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import seqprob as sp
from seqprob.compare import evaluate
from seqprob.models.external import Scorer
from seqprob.models.external.scoring import ScoringDistribution, ScoringModel

pytestmark = pytest.mark.filterwarnings("ignore::seqprob.SeqprobWarning")

NAMES = sp.datasets.names()[::10]
TRAIN, VALID, TEST = NAMES.split()
TEXT = " ".join(NAMES)
LIKELIHOODS = ["nats_per_token", "bits_per_token", "valid_nats", "train_nats", "gap", "gap_se", "holdout_ll"]


def per_symbol(nats, end=1):
    return Scorer(lambda rows: [-nats * (len(row) + end) for row in rows])


def on_the_split(models, **options):
    return sp.compare(TRAIN, valid=VALID, test=TEST, models=models, **options)


def test_a_scorer_of_a_model_has_that_models_likelihoods_and_nothing_that_needs_steps():
    mine = Scorer(sp.Markov(order=0).fit(TRAIN).log_prob)
    results = on_the_split({"chain": sp.NGram(n=2), "same": sp.Markov(order=0), "mine": mine})
    table = results.table
    np.testing.assert_allclose(*(table.loc[name, LIKELIHOODS].astype(float) for name in ("mine", "same")))
    assert table.loc["mine", "gap_se"] > 0
    np.testing.assert_allclose(table["bits_per_token"], np.log2(table["perplexity"]))
    assert table.loc["mine", ["diagnosis", "novelty", "top1", "edit_distance", "parameters"]].isna().all()
    assert "mine" not in results.samples
    assert "mine only scores whole sequences. seqprob cannot vouch" in results.verdict
    assert "may_mislead" not in set(results.findings["claim"])


def test_a_scorer_that_wins_is_recommended_with_a_warning_and_the_study_reopens(tmp_path):
    results = on_the_split({"mine": per_symbol(0.1), "chain": sp.Markov()}, out=tmp_path)
    assert results.best_name == results.recommended_name == "mine"
    assert results.findings["claim"][0] == "may_mislead"
    assert results.findings.query("claim == 'best_for_drawing'")["subject"].tolist() == ["chain"]
    assert not {"fit", "more_data"} & set(results.checks.index)
    assert results.recommended.log_prob("ab") == pytest.approx(-0.3)
    with pytest.raises(sp.SeqprobError, match="only scores"):
        results.recommended.sample()
    assert "What chain found least likely" in (tmp_path / "report.md").read_text()

    again = sp.load_results(tmp_path)
    pd.testing.assert_frame_equal(again.table, results.table)
    assert repr(again) == repr(results)
    with pytest.raises(sp.SeqprobError, match="stores no code"):
        again.recommended  # noqa: B018


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda rows: 1 / 0, "ZeroDivisionError"),
        (lambda rows: -1.0, "one log-probability for each"),
        (lambda rows: [2.5] * len(rows), "not losses"),
        (lambda rows: [math.nan] * len(rows), "NaN"),
        (lambda rows: ["low"] * len(rows), "list of numbers"),
    ],
)
def test_a_bad_scorer_costs_its_own_row(function, words):
    results = on_the_split({"mine": Scorer(function), "chain": sp.Empirical()})
    assert words in results.table.loc["mine", "error"]
    assert results.best_name == "chain"


def test_a_scorer_is_no_member_of_a_mixture():
    assert "on its own" in on_the_split([sp.Mixture([per_symbol(3), sp.Markov()])]).table["error"].iloc[0]


def test_a_scorer_sees_symbols_as_written_in_this_process_and_the_verdict_says_what_that_means():
    seen, lock = [], threading.Lock()  # which cannot be sent to a worker

    def mine(rows):
        with lock:
            seen.extend(rows)
        return [-3.0 * (len(row) + 1) for row in rows]

    results = on_the_split({"mine": Scorer(mine), "chain": sp.Markov()}, min_count=60, n_jobs=2)
    assert sorted(seen) == sorted(NAMES)
    assert results.findings.query("claim == 'unknown_symbols'")["subject"].tolist() == ["mine"]
    every = sp.Vocabulary.from_corpus(NAMES)
    results = on_the_split([Scorer(mine), sp.Markov()], vocabulary=every)
    assert "unknown_symbols" not in set(results.findings["claim"])


def test_weights_folds_and_empty_sequences():
    rows = ["", *NAMES[:80]]
    data = sp.Corpus(rows, end=False, weights=np.arange(1, len(rows) + 1) % 4)
    table = sp.compare(data, models=[per_symbol(2, end=0)], folds=3, repeats=2).table
    np.testing.assert_allclose(table[["nats_per_token", "valid_nats", "train_nats", "seed_mean"]], 2)


@pytest.mark.parametrize("data", [NAMES, sp.Corpus([TEXT], end=False)], ids=["names", "text"])
def test_only_a_sample_of_a_large_training_part_is_scored(data, monkeypatch):
    monkeypatch.setattr(evaluate, "TRAINING_TOKENS", 300)
    sizes = []

    def mine(rows):
        sizes.extend(map(len, rows))
        return [-2.0 * (len(row) + data.end) for row in rows]

    results = sp.compare(data, models=[Scorer(mine)], folds=1)
    assert sum(sizes) < 0.4 * len(data.codes)
    assert results.table["train_nats"].iloc[0] == pytest.approx(2)
    assert any("training loss is an estimate" in note for note in results.notes)


@dataclass(frozen=True)
class BySymbol(ScoringModel):
    def prepare(self, train, valid, vocabulary, seed):
        return BySymbolDistribution(sp.Markov().fit(train, vocabulary=vocabulary))


class BySymbolDistribution(ScoringDistribution):
    caveat, is_vouched_for = "It is a chain in disguise.", True

    def __init__(self, chain):
        self.chain, self.vocabulary = chain, chain.vocabulary

    def score_sequences(self, corpus, finished):
        return self.chain.log_prob(corpus, finished=finished)

    def score_symbols(self, corpus):
        return self.chain.token_log_probs(corpus, finished=False)["log_prob"].to_numpy()


@pytest.mark.parametrize("end", [False, True])
def test_running_text_is_scored_in_the_same_blocks_as_for_other_models(end):
    train, valid, test = (sp.Corpus([part], end=end) for part in (TEXT[:2000], TEXT[2000:2400], TEXT[2400:]))
    letters = sp.Markov(order=0).fit(train)
    models = {"own": BySymbol(), "chain": sp.Markov(), "blocks": Scorer(letters.log_prob), "letters": letters}
    results = sp.compare(train, valid=valid, test=test, models=models)
    assert results.scores.index.name == "block"
    np.testing.assert_allclose(results.scores["own"], results.scores["chain"])
    extra = math.log(letters.predict_next()[sp.END]) if end else 0  # each block but the last pays for an end
    lost = (results.scores["blocks"] - results.scores["letters"]).to_numpy()
    np.testing.assert_allclose(lost, [extra] * (len(lost) - 1) + [0], atol=1e-9)
    assert "own only scores whole sequences. It is a chain in disguise." in results.verdict
    assert [note.partition(":")[0] for note in results.notes if "block by block" in note] == ["blocks"]


def test_a_scorer_beside_models_of_an_input():
    data = sp.Corpus(NAMES, given=[str(name[0] in "aeiou") for name in NAMES], given_unit="label")
    results = sp.compare(data, models={"mine": per_symbol(3), "split": sp.Stratified(sp.Markov())}, folds=1)
    assert results.table.loc["mine", "nats_per_token"] == pytest.approx(3)
    assert "mine" not in set(results.evidence["examples"]["model"])


def test_the_line_shown_for_an_hmmlearn_model_works():
    from hmmlearn.hmm import CategoricalHMM

    model = CategoricalHMM(2)
    model.startprob_, model.transmat_ = np.array([0.5, 0.5]), np.array([[0.9, 0.1], [0.2, 0.8]])
    model.emissionprob_ = np.array([[0.7, 0.3], [0.1, 0.9]])
    rows = model.sample(600, random_state=0)[0].reshape(60, 10).tolist()
    with pytest.raises(sp.SeqprobError, match="CategoricalHMM is a model of hmmlearn") as refused:
        sp.compare(rows, models=[model], folds=1)
    line = "sp.Scorer(" + str(refused.value).partition("sp.Scorer(")[2].partition(". It")[0]
    vocabulary = sp.Vocabulary([0, 1], unit=None, end=False, unknown=False)
    models = {
        "line": eval(line.removeprefix("sp."), {"Scorer": Scorer, "np": np, "model": model}),
        "tables": sp.HMMDistribution(model.startprob_, model.transmat_, model.emissionprob_, vocabulary),
    }
    scores = sp.compare(sp.Corpus(rows, end=False), models=models, vocabulary=vocabulary, folds=1).scores
    np.testing.assert_allclose(scores["line"], scores["tables"])


def test_a_torch_module_or_a_function_is_shown_its_line():
    from torch import nn

    stack = nn.Sequential(nn.Linear(1, 1))
    for models in ([nn.GRU(1, 1)], {"mine": nn.GRU}, stack, nn.Linear(1, 1)):
        with pytest.raises(sp.SeqprobError, match=r"is a torch module.*sp\.TorchModel\(build\)"):
            sp.compare(NAMES, models=models, folds=1)
    with pytest.raises(sp.SeqprobError, match=r"len is a function.*sp\.Scorer\(function\)"):
        sp.compare(NAMES, models=[len], folds=1)
