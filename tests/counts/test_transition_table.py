"""A chain's labelled counts and intervals, and its AIC and BIC."""

import math
from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import seqprob as sp

WORDS = ["anna", "hannah", "ann", "", "nan", "han", "anna"]
SPARSE = "ignore:There is too little data for AIC"


def walks(rng, rows, length, table):
    """From a chain with an axis for each symbol of its history; the first symbols are uniform."""
    order, size = table.ndim - 1, table.shape[-1]
    steps = rng.integers(size, size=(rows, length))
    for t in range(order, length):
        steps[:, t] = (table[tuple(steps[:, t - order : t].T)].cumsum(-1) < rng.random((rows, 1))).sum(-1)
    return steps


@pytest.mark.parametrize("by_position", [False, True])
@pytest.mark.parametrize("order", [0, 1, 2, 9])
def test_the_table_agrees_with_plain_counting_scipy_and_the_model(order, by_position):
    fitted, counts = sp.Markov(order, by_position=by_position).fit(WORDS), Counter()
    for word in WORDS:
        for t, outcome in enumerate([*word, sp.END]):
            counts[t * by_position, word[max(t - order, 0) : t], outcome] += 1
    table = fitted.transition_table(interval=0.9)
    assert table["count"].sum() == counts.total() and sp.UNKNOWN not in set(table["outcome"])
    for row in table.to_dict("records"):
        position, context = row.get("position", 0), row["context"]
        assert row["count"] == counts[position, context, row["outcome"]]
        assert row["total"] == sum(n for key, n in counts.items() if key[:2] == (position, context))
        exact = binomtest(int(row["count"]), int(row["total"])).proportion_ci(0.9)
        assert row["low"] <= exact.low + 1e-6 and row["high"] >= exact.high - 1e-6
        if by_position and row["total"] > 1:  # each sequence is at a position once, so tokens are independent
            assert (row["low"], row["high"]) == pytest.approx(exact, abs=1e-5)
        prefix = context.rjust(position, "a")
        assert row["probability"] == pytest.approx(fitted.predict_next(prefix)[row["outcome"]])
    common = table[table["count"] >= 2].reset_index(drop=True)
    pd.testing.assert_frame_equal(fitted.transition_table(interval=0.9, min_count=2), common)


def test_symbols_keep_their_types_and_an_unknown_that_occurred_is_listed():
    vocabulary = sp.Vocabulary([1, "1"], unit=None, end=False)
    table = sp.Markov().fit([[1, "1", sp.UNKNOWN]], vocabulary=vocabulary).transition_table(min_count=1)
    assert list(zip(table["context"], table["outcome"], strict=True)) == [
        ((1,), "1"),
        (("1",), sp.UNKNOWN),
        ((), 1),
    ]


@pytest.mark.parametrize("by_position", [False, True])
def test_weights_count_as_copies_or_by_their_effective_size(by_position, tmp_path):
    def table(rows, **weighting):
        sp.Markov(by_position=by_position).fit(sp.Corpus(rows, **weighting)).save(tmp_path / "chain")
        return sp.load(tmp_path / "chain").transition_table()

    pd.testing.assert_frame_equal(table(["ab", "aa"], weights=[3, 1]), table(["ab"] * 3 + ["aa"]))
    # Weights of 1, 1 and 4 are worth 6² / 18 = 2 sequences.
    survey = table(["a", "a", "b"], weights=[1, 1, 4], weight_kind="sampling")
    row = survey[(survey["context"] == "") & (survey["outcome"] == sp.END)].iloc[0]
    assert (row["total"], row["high"]) == pytest.approx((3, binomtest(0, 2).proportion_ci().high))


@pytest.mark.parametrize("weighted", [False, True])
def test_the_intervals_cover_a_known_chain(weighted):
    rng, covered = np.random.default_rng(0), []
    truth = rng.dirichlet(np.full(3, 2), (3, 3))
    for _ in range(50):
        weights = rng.lognormal(0, 1, 150) if weighted else None
        data = sp.Corpus(walks(rng, 150, 20, truth), end=False, weights=weights, weight_kind="sampling")
        rows = [
            row for row in sp.Markov(2).fit(data).transition_table().itertuples() if len(row.context) == 2
        ]
        covered += [row.low <= truth[*row.context, row.outcome] <= row.high for row in rows]
    assert 0.94 < np.mean(covered) < 0.985


def test_groups_count_once_however_many_tokens_they_have():
    """Five birds always sing ab, and five always aa: 5 of 10, and not 500 of 1,000."""
    songs = sp.Corpus(["ab"] * 500 + ["aa"] * 500, groups=np.arange(1000) // 100, end=False)
    row = sp.Markov().fit(songs).transition_table().query("context == 'a' and outcome == 'b'").iloc[0]
    wanted = binomtest(5, 10).proportion_ci()
    assert wanted.low - 0.07 < row["low"] < wanted.low and row["high"] == pytest.approx(1 - row["low"])
    alone = sp.Markov().fit(songs.take(range(100))).transition_table()
    assert alone["low"].max() < 1e-6 and alone["high"].min() > 1 - 1e-6


def test_the_intervals_cover_where_sequences_differ():
    """Half switch with the chance 0.02 and half with 0.6, so 31% of all steps are switches."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        switches = rng.random((60, 40)) < rng.choice([0.02, 0.6], (60, 1))
        switches[:, 0] = rng.random(60) < 0.5
        table = sp.Markov().fit(sp.Corpus(switches.cumsum(axis=1) % 2, end=False)).transition_table()
        covered += [
            row.low < 0.31 < row.high for row in table.itertuples() if row.context == (1 - row.outcome,)
        ]
    assert 0.92 < np.mean(covered) < 0.985


@pytest.mark.parametrize("by_position", [False, True])
def test_an_absorbing_state_is_certain(by_position):
    data = sp.Corpus(["add", "aad", "abd", "aba"], end=False, absorbing="d")
    rows = sp.Markov(by_position=by_position).fit(data).transition_table().query("context == 'd'")
    assert rows[["low", "high", "probability"]].values.tolist() == [[0] * 3, [0] * 3, [1] * 3]


def test_the_matrix_of_a_longer_memory_and_of_a_position():
    matrix = sp.Markov(2, pseudocount=0).fit(["aab", "aaa"]).transition_matrix()
    assert list(matrix.index) == [("a", "a"), ("a", "b")]
    assert matrix.loc["a", "a"].tolist() == pytest.approx([1 / 3, 1 / 3, 1 / 3, 0])
    fitted = sp.Markov(2, by_position=True).fit(["abab", "abbb", "aabb"] * 9)
    assert fitted.transition_matrix(3).loc["a", "b"].tolist() == fitted.predict_next("aab").tolist()
    pd.testing.assert_frame_equal(fitted.transition_matrix(10**30), fitted.pooled.transition_matrix())
    with pytest.raises(sp.SeqprobError, match="whole history before it is 2"):
        fitted.transition_matrix(1)


def without_new_arrays(fitted):
    new = ("ngram_counts", "effective_totals", "cell_totals", "draws", "pseudocount")
    arrays = {name: value for name, value in fitted.to_arrays().items() if name not in new}
    return type(fitted).from_arrays(arrays, fitted.vocabulary)


def test_an_older_file_by_position_gives_what_its_counts_allow():
    fitted = sp.Markov(2, by_position=True).fit(WORDS)
    old = without_new_arrays(fitted)
    for before, now in (old, fitted), (old.pooled, fitted.pooled):
        with pytest.warns(sp.SeqprobWarning, match="may be too narrow"):
            table = before.transition_table()
        pd.testing.assert_frame_equal(
            *(t.drop(columns=["low", "high"]) for t in (table, now.transition_table()))
        )
    assert old.forecast("an").se.isna().all()
    assert old.free_parameters == fitted.free_parameters
    survey = sp.Corpus(["ab", "b"], weights=[1, 2], weight_kind="sampling")
    with pytest.warns(sp.SeqprobWarning, match="from 0 to 1"):
        table = without_new_arrays(sp.Markov(by_position=True).fit(survey)).transition_table()
    assert set(table["low"]) == {0} and set(table["high"]) == {1}


@pytest.mark.parametrize("name", ["aic", "bic", "free_parameters", "transition_table"])
def test_a_smoothed_ngram_does_not_pretend(name):
    fitted = sp.NGram().fit(WORDS)
    assert not hasattr(fitted, name)


@pytest.mark.parametrize("setting", [{"interval": 95}, {"min_count": -1}])
def test_bad_settings_are_named(setting):
    with pytest.raises(sp.SeqprobError, match=next(iter(setting))):
        sp.Markov().fit(WORDS).transition_table(**setting)


def test_aic_and_bic_by_hand():
    data = sp.Corpus(["aa", "ab"], weights=[30, 10], end=False)
    fitted, deviance = sp.Markov(pseudocount=0).fit(data), -2 * (30 * math.log(0.75) + 10 * math.log(0.25))
    assert fitted.free_parameters == 1
    assert (fitted.aic(data), fitted.bic(data)) == pytest.approx((deviance + 2, deviance + math.log(80)))


@pytest.mark.filterwarnings(SPARSE)
def test_the_criteria_find_the_order_however_high_the_search_goes():
    rng = np.random.default_rng(0)
    genome = sp.Corpus(walks(rng, 1, 8000, rng.dirichlet(np.full(4, 6), (4, 4))), end=False)
    fits = [sp.Markov(order).fit(genome) for order in range(12)]
    assert fits[2].free_parameters == 48
    assert np.argmin([f.aic(genome) for f in fits]) == np.argmin([f.bic(genome) for f in fits]) == 2
    with pytest.warns(sp.SeqprobWarning, match=r"too little data .* Markov\(order=8\)"):
        fits[8].bic(genome)


def test_free_parameters_by_position_run_from_one_table_to_one_for_each_step():
    fitted = sp.Markov(by_position=True).fit(sp.Corpus(list(product("ab", repeat=4)), end=False))
    assert replace(fitted, shrinkage=1e12).free_parameters == pytest.approx(1 + 2 + 1)
    assert replace(fitted, shrinkage=1e-12).free_parameters == pytest.approx(1 + 3 * 2 + 1)


@pytest.mark.parametrize(("switching", "calendar"), [([0.1, 0.1, 0.6] * 4, True), ([0.2] * 12, False)])
def test_bic_prefers_positions_only_where_they_matter(switching, calendar):
    panel = sp.Corpus(
        np.cumsum(np.random.default_rng(0).random((300, 12)) < switching, axis=1) % 2, end=False
    )
    pooled, by_position = (sp.Markov(by_position=flag).fit(panel).bic(panel) for flag in (False, True))
    assert (by_position < pooled) == calendar


def test_running_text_of_one_chain_gets_nearly_the_binomial_interval():
    """Its ten blocks are allowed for once, by Student's t."""
    chain, widths = np.array([[0.7, 0.2, 0.1], [0.25, 0.6, 0.15], [0.1, 0.3, 0.6]]), []
    for text in walks(np.random.default_rng(1), 20, 2000, chain):
        table = sp.Markov().fit(sp.Corpus([text.tolist()], end=False)).transition_table(min_count=10)
        exact = [binomtest(int(k), int(n)).proportion_ci() for k, n in table[["count", "total"]].to_numpy()]
        widths += list((table.high - table.low) / np.ptp(exact, axis=1))
    assert min(widths) > 0.999 and np.quantile(widths, 0.25) < 1.05
