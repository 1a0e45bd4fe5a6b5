"""Whole studies of data with gaps, whose source is known."""

import numpy as np
import pytest

import seqprob as sp

VOCABULARY = sp.Vocabulary("ab", end=False, unknown=False)
SOURCE = sp.HMMDistribution([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], np.eye(2), VOCABULARY)
CHEAP = {"frequencies": sp.Markov(order=0), "chain": sp.Markov(), "loglinear": sp.LogLinear(["previous"])}


def blanked(sequences, shares, **options):
    rng = np.random.default_rng(0)
    hidden = (rng.random(len(each)) < np.resize(shares, len(each)) for each in sequences)
    rows = [
        [sp.GAP if h else s for s, h in zip(*pair, strict=True)]
        for pair in zip(sequences, hidden, strict=True)
    ]
    return sp.Corpus(rows, unit="char", **options)


def test_a_study_of_a_panel_counts_its_gaps_and_says_what_does_not_apply(tmp_path):
    train, test = (blanked(SOURCE.sample(n, length=24, seed=n), 0.25, end=False) for n in (200, 60))
    models = CHEAP | {"blend": sp.Mixture([sp.Markov(), sp.Markov(order=0)]), "own": sp.Scorer(len)}
    results = sp.compare(train, test=test, models=models, metrics={"length": len}, n_jobs=1, out=tmp_path)
    table, seen = results.table, len(test.codes) - test.gap_count
    assert table.nats_per_token["chain"] == pytest.approx(
        -results.fitted["chain"].log_prob(test).sum() / seen
    )
    assert table.nats_per_token["chain"] == pytest.approx(-SOURCE.log_prob(test).sum() / seen, abs=0.01)
    assert abs(table.nats_per_token["loglinear"] - table.nats_per_token["chain"]) < 0.005
    assert table.estimate_se["chain"] == 0 < table.estimate_se["loglinear"] < 0.0005
    assert not table.tied["frequencies"] and "cannot sum over gaps" in table.error["own"]
    assert table[["bound", "novelty", "holdout_novelty", "holdout_length"]].isna().all(axis=None)
    assert results.checks.passed.all() and "fit" not in results.checks.index
    assert (
        f"{train.gap_count + test.gap_count:,} (" in results.verdict
        and "missing at random" in results.verdict
    )
    page = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "no bound for data with gaps" in page and "do not apply" in page and " nan" not in page
    assert sp.load_results(tmp_path).run["gaps"] == train.gap_count + test.gap_count


def test_running_text_with_long_runs_of_gaps():
    text = [*SOURCE.sample(length=3000, seed=0)[0]]
    for start in (200, 2450, 2900):
        text[start : start + 80] = [sp.GAP] * 80
    corpus = sp.Corpus([text], unit="char", end=False)
    results = sp.compare(corpus, models=[sp.Markov(order=0), sp.Markov()], n_jobs=1, folds=1)
    assert results.recommended_name == "Markov()"
    assert results.table.nats_per_token["Markov()"] == pytest.approx(0.38, abs=0.08)  # the source's entropy
    why = sp.explain(corpus)
    assert why.table.index[why.table.found].tolist() == ["previous"] and "follow a gap" in why.summary


def test_gaps_that_come_at_certain_steps_are_no_finding():
    """An end is never missing, so cutting at gaps would make it look likelier where gaps are common."""
    chain = sp.Markov(pseudocount=0).fit(["aab", "abba", "bb", "a"])
    why = sp.explain(blanked(chain.sample(3000, seed=0), [0, 0, 0.7, 0, 0, 0, 0, 0, 0, 0]))
    assert why.table.index[why.table.found].tolist() == ["previous"]
    assert "do not directly follow a gap" in why.summary


def test_diagnose_settles_the_order_without_a_bound():
    found = sp.diagnose(sp.Markov(order=0), blanked(SOURCE.sample(200, length=12, seed=0), 0.2, end=False))
    assert found.verdict == "too simple" and "no bound for data with gaps" in found.explanation
