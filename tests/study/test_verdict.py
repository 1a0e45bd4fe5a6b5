"""The verdict, on data whose right conclusion is known."""

import numpy as np
import pandas as pd
import pytest

import seqprob as sp

CHAINS = {f"order{order}": sp.Markov(order) for order in range(3)}
WORDS = list(sp.datasets.names())[::17][:300]
COUNTS = [600 // rank for rank in range(1, 301)]
WRITTEN_OUT = np.repeat(WORDS, COUNTS).tolist()


def noise(count, length, seed=0):
    return ["".join(row) for row in np.random.default_rng(seed).choice(list("abc"), (count, length))]


def panel(count, seed=0, rates=0.03):
    """Three states, left at the given rate, and at every tenth step half the time."""
    leaving = np.where(np.arange(30) % 10 == 9, 0.5, np.reshape(rates, (-1, 1)))
    states = np.cumsum(np.random.default_rng(seed).random((count, 30)) < leaving, axis=1) % 3
    return ["".join(row) for row in np.array(list("abc"))[states]]


def claims(results):
    return list(results.findings["claim"])


def finding(results, claim):
    return results.findings.set_index("claim").loc[claim]


def test_the_smallest_model_that_keeps_up_is_recommended_and_its_samples_come_first():
    train, valid = sp.Corpus(noise(2000, 10), end=False).split([0.9, 0.1])
    results = sp.compare(train, valid=train, test=valid, models=CHAINS)  # which flatters larger models
    assert results.best_name != "order0" and results.recommended is results.fitted["order0"]
    assert results.table["recommended"].to_dict() == {name: name == "order0" for name in CHAINS}
    assert next(iter(results.samples)) == "order0"


def test_a_top_row_that_is_not_recommended_is_named_with_its_gap_per_token():
    parts = [
        sp.Corpus(rows, end=False) for rows in (noise(300, 30) + panel(30), noise(99, 30, 1), panel(99, 1))
    ]
    results = sp.compare(parts[0], valid=parts[1], test=parts[2], models=CHAINS)
    gap, margin = results.table.loc["order0", ["gap", "gap_margin"]]
    assert results.recommended_name == "order0"
    top = finding(results, "top_row_ahead")
    assert (top["subject"], top["against"], top["doubt"]) == ("order2", "order0", True)
    assert [top["low"], top["estimate"], top["high"]] == pytest.approx([gap - margin, gap, gap + margin])


def test_the_blend_gains_nothing_from_setting_its_weights_on_the_validation_data():
    singles = {f"chain {k}": sp.Markov(k, pseudocount=1) for k in range(4)}
    train, valid = (sp.Corpus(noise(count, 10, seed), end=False) for seed, count in enumerate((40, 10)))
    results = sp.compare(
        train, valid=valid, test=valid, models=singles | {"mix": sp.Mixture([*singles.values()])}
    )
    row = results.table.loc["mix"]
    assert row["role"] == "blend"
    assert row["valid_ll"] < results.fitted["mix"].log_prob(valid).sum() == pytest.approx(row["holdout_ll"])


def test_a_name_gives_a_row_no_role():
    data = sp.Corpus(noise(60, 5), given=["x", "y"] * 30)
    table = sp.compare(
        data, models={"input-blind": sp.Stratified(sp.Markov()), "blend": sp.Stratified(sp.NGram())}, folds=1
    ).table
    assert table["role"].to_dict() == {"input-blind": "model", "blend": "model", "input-blind #2": "baseline"}


@pytest.mark.parametrize(
    "others", [{}, {"weak": sp.Markov()}, {"same": sp.Markov(by_position=True)}], ids=str
)
def test_a_coin_flip_is_worth_nothing(others):
    coins = np.random.default_rng(1).choice(["heads", "tails"], 400).tolist()
    data = sp.Corpus(panel(400), end=False, given=coins, given_unit="label")
    results = sp.compare(data, models={"aware": sp.Stratified(sp.Markov(by_position=True))} | others, folds=5)
    assert "input_no_gain" in claims(results) and "input_worth" not in claims(results)
    assert len(results.table) == 2 + ("weak" in others)


def test_an_input_that_matters_is_worth_its_gain_over_the_same_family():
    fast = np.arange(600) % 2
    data = sp.Corpus(panel(600, rates=np.where(fast, 0.5, 0.03)), end=False, given=fast.tolist())
    results = sp.compare(
        data, models={"aware": sp.Stratified(sp.Markov()), "weak": sp.Markov(order=0)}, folds=1
    )
    low, worth, high = finding(results, "input_worth")[["low", "estimate", "high"]]

    def entropy(p):
        return -p * np.log(p) - (1 - p) * np.log(1 - p)

    slow = 0.9 * 0.03 + 0.1 * 0.5
    assert low < entropy((slow + 0.5) / 2) - (entropy(slow) + entropy(0.5)) / 2 < high
    assert worth == pytest.approx(results.table["gap"]["aware without input"])


def test_a_model_that_is_clearly_behind_is_never_balanced():
    models = CHAINS | {"by position": sp.Markov(by_position=True), "order7": sp.Markov(7)}
    table = sp.compare(sp.Corpus(panel(700), end=False), models=models, folds=1).table
    expected = {"by position": "balanced", "order0": "too simple", "order1": "too simple"}
    assert table["diagnosis"][list(expected)].to_dict() == expected
    assert "balanced" not in set(table["diagnosis"][~table["tied"]])


def test_a_model_that_only_repeats_is_never_chosen_and_the_blend_allows_new_sequences():
    words = WORDS[:20] * 30
    results = sp.compare(words, effort="quick", n_jobs=1, folds=1)
    assert results.table["valid_ll"].drop("blend").idxmax() == "empirical"
    for fitted in (results.best, results.recommended, results.fitted["blend"]):
        assert fitted.log_prob("nnn") > -60
    results = sp.compare(
        words, models={"long memory": sp.Markov(12, pseudocount=0), "chain": sp.Markov()}, folds=1
    )
    assert results.best_name == "chain"
    assert finding(results, "recommended")["details"]["passed_over"] == ["long memory"]


def test_an_unsmoothed_chain_may_win_and_the_verdict_warns_of_it():
    results = sp.compare(
        sp.Corpus(panel(300), end=False), models=[sp.Markov(0), sp.Markov(pseudocount=0)], folds=1
    )
    assert finding(results, "unsmoothed")["subject"] == "Markov(pseudocount=0)"


def test_a_table_of_counts_gives_the_study_of_the_list_written_out():
    models, counted = {"chain": sp.Markov(), "ngram": sp.NGram(6)}, sp.Corpus(WORDS, weights=COUNTS)
    listed, table = (sp.compare(data, models=models, folds=3) for data in (WRITTEN_OUT, counted))
    one, other = (results.table.loc["chain"] for results in (listed, table))
    assert one["gap"] == pytest.approx(other["gap"], abs=one["gap_margin"] + other["gap_margin"])
    assert one[["gap_margin", "gap_se"]].tolist() == pytest.approx(
        other[["gap_margin", "gap_se"]].tolist(), rel=0.25
    )
    assert finding(table, "test_loss")["count"] == sum(COUNTS)
    assert "weights_counts" in claims(table) and not any("weights" in claim for claim in claims(listed))
    rows = sp.compare(counted, models=models, split="rows", folds=1)
    assert rows.table["holdout_novelty"].iloc[0] == 1 and "weights_rows" in claims(rows)


@pytest.mark.parametrize("total", [1, 100, 1e6 + 0.5])
@pytest.mark.parametrize(
    "use",
    [
        sp.Markov().fit,
        lambda data: sp.compare(data, models=CHAINS, folds=1),
        lambda data: sp.diagnose(sp.Markov(), data),
    ],
)
def test_shares_that_are_read_as_counts_get_a_warning(use, total, recwarn):
    shares = total * np.array(COUNTS) / sum(COUNTS)
    use(sp.Corpus(WORDS, weights=shares, weight_kind="sampling"))
    assert not [warning for warning in recwarn if "weight" in str(warning.message)]
    with pytest.warns(sp.SeqprobWarning, match="--weight-kind sampling"):
        use(sp.Corpus(WORDS, weights=shares))


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize(
    ("count", "length", "unit"), [(11, 2000, "sequence"), (12, 2000, "sequence"), (3, 1100, "block")]
)
def test_the_split_and_the_error_bars_agree_on_the_unit(count, length, unit, by_hand):
    data = sp.Corpus(noise(count, length))
    train, valid, test = data.split() if by_hand else (data, None, None)
    models = {"none": sp.Markov(0), "four": sp.Markov(4)}
    results = sp.compare(train, valid=valid, test=test, models=models, folds=1)
    assert (results.scores.index.name, results.run["kind"] == "text") == (unit, unit == "block")
    assert results.table["gap_se"].isna().all() == (unit == "sequence") == (len(results.scores) == 1)
    assert results.findings["low"].notna().any() == (unit == "block")
    assert "test_size" in set(results.findings.query("doubt")["subject"])


def test_folds_test_all_of_one_long_sequence_by_blocks():
    text = "".join(panel(200))
    results = sp.compare([text], models=CHAINS, folds=4)
    assert [fold["test"]["tokens"] for fold in results.run["data"]] == [1500] * 4
    assert len(results.scores) == 40 and results.recommended_name != "order0"
    assert results.scores["order0"][:10].sum() == pytest.approx(
        results.fitted["order0"].log_prob(text[:1500])
    )


@pytest.mark.parametrize(("case", "symbol", "asked"), [("row", "what", "--id"), ("case", "row", "--symbol")])
def test_a_column_that_is_unique_in_each_row_gets_a_question_and_no_claim(case, symbol, asked):
    log = pd.DataFrame({"row": range(600), "case": np.arange(600) // 6, "what": list(noise(1, 600)[0])})
    with pytest.warns(sp.SeqprobWarning) as caught:
        results = sp.compare(sp.Corpus.from_frame(log, id=case, symbol=symbol), models=CHAINS, folds=1)
    assert f"Is 'row' ({asked}) really" in results.verdict == str(caught[-1].message)
    assert claims(results) == ["question"] and set(results.table["diagnosis"]) == {"undetermined"}


def test_identical_sequences_put_no_model_clearly_behind():
    results = sp.compare(["abcb"] * 400, models=CHAINS, folds=1)
    assert results.findings["low"].isna().all() and finding(results, "recommended")["details"]["unsure"]
    assert (results.recommended_name, results.checks["passed"]["test_size"]) == ("order2", False)


def test_a_negligible_gap_is_a_tie_however_sure_it_is():
    results = sp.compare(
        ["abc", "abd"] * 2000, models={"a": sp.Markov(1, 0.01), "b": sp.Markov(1, 0.1)}, folds=1
    )
    assert results.table["gap"]["b"] > 5 * results.table["gap_margin"]["b"]
    assert results.table["tied"].all() and finding(results, "runner_up_tied")["low"] > 0


def test_an_entry_that_was_fitted_beforehand_is_flagged():
    data = noise(100, 5)
    ready = sp.NGram(6).fit(data)
    results = sp.compare(
        data, models={"bare": ready, "inside": sp.Mixture([ready, sp.NGram()]), "new": sp.NGram()}, folds=1
    )
    flagged = finding(results, "fitted_before")
    assert sorted(flagged["subject"]) == ["bare", "inside"] and set(flagged["sentence"]) <= set(results.notes)
    assert claims(results)[0] == "may_mislead"


def test_validation_data_that_can_tell_nothing_apart_does_not_recommend_a_far_worse_model():
    results = sp.compare(
        sp.Corpus(panel(99), end=False),
        valid=["a" * 30, "aaabbbcccaaabbbccc"],
        test=panel(99, 1),
        models=CHAINS,
    )
    assert results.recommended_name == "order1" and finding(results, "recommended")["details"]["unsure"]


def test_each_sequence_counts_once_however_many_folds_cut_it():
    loss = finding(sp.compare(panel(40), models=CHAINS, split="contiguous", folds=3), "test_loss")
    assert (loss["count"], loss["details"]["folds"]) == (40, 3)


def test_probabilities_that_sum_to_more_than_one_win_nothing():
    class Doubled(sp.SequenceDistribution):
        vocabulary = sp.Vocabulary("abc")

        def start(self, n, given=None):
            return n

        def next_log_probs(self, state):
            return np.full((state, 5), np.log(0.4))

        def advance(self, state, rows, outcomes):
            return len(rows)

    results = sp.compare(noise(99, 5), models={"doubled": Doubled(), "honest": sp.Markov()}, folds=1)
    assert "sum to 2," in results.table["error"]["doubled"] and results.best_name == "honest"


def test_one_symbol_for_each_input_is_a_label_and_no_mistake():
    data = sp.Corpus(list("aab" * 100), given=list("xxy" * 100))
    assert "input_worth" in claims(sp.compare(data, models=[sp.Stratified(sp.Markov())], folds=1))
