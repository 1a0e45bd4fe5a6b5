import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import seqprob as sp
from seqprob.compare.plan import make_plan

NAMES = list(sp.datasets.names())[::8]
TRAIN, VALID, TEST = NAMES[::2] + NAMES[2::4], NAMES[1::4], NAMES[3::4]
MODELS = {"empirical": sp.Empirical(), "unigram": sp.Markov(order=0), "trigram": sp.NGram(n=3)}


def steady(table):
    return table.drop(columns="fit_seconds")


@dataclass(frozen=True)
class Broken(sp.Model):
    def estimate(self, train, valid, seed):
        raise RuntimeError("out of order")


@pytest.fixture(scope="module")
def results():
    return sp.compare(iter(TRAIN), valid=iter(VALID), test=iter(TEST), models=MODELS | {"broken": Broken()})


def test_the_table_agrees_with_models_fitted_by_hand(results):
    trigram, unigram = MODELS["trigram"].fit(TRAIN), MODELS["unigram"].fit(TRAIN)
    differences = unigram.log_prob(TEST) - trigram.log_prob(TEST)
    nats = -unigram.log_prob(TEST).sum() / sum(len(name) + 1 for name in TEST)
    expected = {
        "holdout_ll": unigram.log_prob(TEST).sum(),
        "valid_ll": unigram.log_prob(VALID).sum(),
        "train_ll": unigram.log_prob(TRAIN).sum(),
        "nats_per_token": nats,
        "perplexity": math.exp(nats),
        "gap": -differences.sum() / sum(len(name) + 1 for name in TEST),
        "valid_nats": -unigram.log_prob(VALID).sum() / sum(len(name) + 1 for name in VALID),
        "novelty": 1 - np.exp(unigram.log_prob(set(TRAIN))).sum(),
        "holdout_novelty": 1,
    }
    assert results.table.loc["unigram", list(expected)].to_dict() == pytest.approx(expected)
    assert results.scores["trigram"].tolist() == trigram.log_prob(TEST).tolist()
    assert results.best is results.fitted["trigram"]
    assert results.verdict.startswith("The recommended model is trigram")


def test_impossible_and_failed_models_keep_their_rows(results):
    table = results.table
    assert table.index.tolist() == ["trigram", "unigram", "empirical", "broken"]
    assert table.diagnosis.tolist()[1:] == ["too simple", "overfit", "undetermined"]
    assert table.error.dropna().to_dict() == {"broken": "RuntimeError: out of order"}
    assert table.gap["empirical"] == np.inf
    assert math.isnan(table.gap_se["empirical"])


def test_empirical_reaches_the_bound_with_no_novelty():
    row = sp.compare(list("aabc"), valid=["a"], test=["a", "b"], models=[sp.Empirical()]).table.iloc[0]
    assert [row.bound, row.train_ll, row.novelty] == pytest.approx([-4.1589, -4.1589, 0], abs=1e-4)


def test_novelty_is_empty_where_a_sequence_may_begin_another():
    data = sp.Corpus(["a", "ab"], end=False)
    row = sp.compare(data, valid=data, test=data, models=[sp.Markov()]).table.iloc[0]
    assert row.bound == 0
    assert math.isnan(row.novelty)


def test_test_data_changes_no_fit_and_no_choice():
    models = {"search": sp.Search(sp.NGram(), n=[1, 3]), "same": sp.NGram(n=3), "unigram": sp.Markov(order=0)}
    usual, odd = (sp.compare(TRAIN, valid=VALID, test=t, models=models) for t in (TEST, ["aeaeoaa", "iiaao"]))
    assert odd.table.index[0] == "unigram"
    assert usual.best_name == odd.best_name == "search"
    assert usual.recommended_name == odd.recommended_name == "search"
    columns = ["train_ll", "valid_ll", "settings", "novelty"]
    pd.testing.assert_frame_equal(usual.table[columns].sort_index(), odd.table[columns].sort_index())
    # Test data can cast doubt on balance, but it shows no fault.
    assert odd.table["diagnosis"].tolist() == ["too simple", "undetermined", "undetermined"]
    assert usual.table["diagnosis"].tolist() == ["balanced", "balanced", "too simple"]


def test_the_scale_of_survey_weights_changes_nothing():
    weights = np.random.default_rng(0).uniform(0.2, 3, len(NAMES))
    tables = [
        steady(
            sp.compare(
                sp.Corpus(NAMES, weights=weights * k, weight_kind="sampling"), models=MODELS, folds=1
            ).table
        )
        for k in (1, 1000)
    ]
    pd.testing.assert_frame_equal(*tables)


def test_copies_within_a_group_do_not_narrow_the_error_bar(results):
    copied = sp.Corpus(TEST * 3, groups=list(range(len(TEST))) * 3)
    table = sp.compare(TRAIN, valid=VALID, test=copied, models=MODELS).table
    assert table.gap_se["unigram"] == pytest.approx(results.table.gap_se["unigram"])


def test_models_that_cannot_be_told_apart_are_tied():
    rng = np.random.default_rng(1)
    noise = sp.Corpus(["".join(rng.choice(list("ab"), 10)) for _ in range(300)], end=False)
    found = sp.compare(
        noise,
        models={"none": sp.Markov(order=0), "one": sp.Markov(order=1), "six": sp.Markov(order=6)},
        folds=1,
    )
    assert found.table.tied.to_dict() == {"none": True, "one": True, "six": False}
    assert "tied" in found.verdict


def test_folds_test_every_sequence_once():
    found = sp.compare(NAMES, models=MODELS, folds=3)
    assert found.scores.index.tolist() == list(range(len(NAMES)))
    tokens = sum(len(name) + 1 for name in NAMES)
    assert found.table.nats_per_token["trigram"] == pytest.approx(-found.scores["trigram"].sum() / tokens)


def test_with_folds_no_group_is_tested_on_a_fit_that_saw_it():
    """Each group has one sequence of its own, so a fold's model has never seen what it is tested on."""
    sequences = [letter * 3 for letter in "abcdef" for _ in range(5)]
    corpus, vocabulary = sp.Corpus(sequences, groups=sequences), sp.Vocabulary("abcdef")
    found = sp.compare(corpus, models={"chain": sp.Markov(pseudocount=0.01)}, folds=3, vocabulary=vocabulary)
    assert found.scores["chain"].max() < -8 and found.table.holdout_novelty["chain"] == 1
    assert found.run["data"][0]["train"]["sequences"] <= 15


def test_with_folds_draws_and_novelty_cover_all_of_them():
    """Any one fold trains on at most half of the groups, and the empirical model draws only those."""
    sequences = [letter * 3 for letter in "abcdef" for _ in range(5)]
    corpus, vocabulary = sp.Corpus(sequences, groups=sequences), sp.Vocabulary("abcdef")
    found = sp.compare(corpus, models={"copies": sp.Empirical()}, folds=3, vocabulary=vocabulary)
    drawn = found.samples["copies"]
    assert drawn["sequence"].nunique() >= 5 and drawn["copy"].all() and found.table.novelty["copies"] == 0


def test_repeats_give_the_spread_over_seeds():
    hmm = sp.HMM(states=3, restarts=1, iterations=3)
    table = sp.compare(
        TRAIN, valid=VALID, test=TEST, models={"hmm": hmm, "count": sp.NGram()}, repeats=3
    ).table
    totals = np.array([hmm.fit(TRAIN, valid=VALID, seed=seed).log_prob(TEST).sum() for seed in range(3)])
    assert table.seed_sd["hmm"] == pytest.approx(totals.std(ddof=1) / sum(len(name) + 1 for name in TEST))
    assert table.seed_sd["count"] == pytest.approx(0)


def test_distinct_drops_duplicates_before_the_split():
    assert sp.compare(NAMES * 3, models=MODELS, folds=1).table.holdout_novelty.iloc[0] < 0.2
    found = sp.compare(NAMES * 3, models=MODELS, distinct=True, folds=1)
    assert found.table.holdout_novelty.iloc[0] == 1
    assert f"{2 * len(NAMES):,} duplicate" in found.notes[0]


def test_straddling_cases_and_unseen_symbols_are_noted():
    times = [(row, row + 30) for row in range(len(NAMES))]
    with pytest.warns(sp.SeqprobWarning):
        found = sp.compare(
            sp.Corpus([*NAMES[:-1], "zoë"], times=times), models=MODELS, split="chronological", folds=1
        )
    assert "60 of" in found.notes[0]
    assert "'ë'" in found.notes[1]


def test_running_text_has_error_bars_over_blocks_and_copied_runs():
    text = " ".join(NAMES)
    found = sp.compare([text], models={"six": sp.NGram(n=6), "one": sp.Markov(order=0)}, folds=1)
    tail = text[round(0.9 * len(text)) :]
    assert len(found.scores) == 10
    assert found.scores["six"].sum() == pytest.approx(found.fitted["six"].log_prob(tail))
    table = found.table
    assert table.copied_run["six"] > table.holdout_copied_run["six"] > table.copied_run["one"]


def test_a_study_with_inputs_adds_a_blind_baseline_and_accuracy():
    labels = sp.Corpus(
        ["open" if name[-1] in "aeiy" else "closed" for name in NAMES],
        unit="label",
        given=NAMES,
        given_unit="char",
    )
    found = sp.compare(labels, models={"bayes": sp.Classifier(generative=sp.NGram(n=2))}, folds=1)
    table = found.table
    assert table.index.tolist() == ["bayes", "input-blind"]
    assert table.accuracy["bayes"] > 0.9 > table.accuracy["input-blind"] > 0.5
    assert table.bound.iloc[0] == 0
    assert f"worth {table.nats_per_token.diff().iloc[1]:.3f} ± " in found.verdict


def test_a_fitted_distribution_enters_if_it_has_the_vocabulary_of_the_study(results):
    table = sp.compare(TRAIN, valid=VALID, test=TEST, models={"ready": results.best}).table
    assert table.holdout_ll["ready"] == results.table.holdout_ll["trigram"]
    with pytest.raises(sp.SeqprobError, match="another vocabulary"):
        sp.compare(TRAIN, models={"ready": sp.NGram().fit(["ab"])}, folds=1)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (NAMES[:5], {}, "Too little data"),
        (["anna"], {}, "Too little data"),
        ([], {}, "Too little data"),
        (NAMES, {"effort": "heroic"}, "effort must be"),
        (NAMES, {"models": [sp.NGram]}, "as a call"),
        (NAMES, {"models": {}}, "models is empty"),
        (NAMES, {"test": []}, "test data is empty"),
        (NAMES, {"folds": 3, "test": TEST}, "leave out valid and test"),
        (NAMES, {"test": sp.Corpus(["a"], given=["b"])}, "both have inputs"),
    ],
)
def test_a_study_that_cannot_run_says_why(data, options, message):
    with pytest.raises(sp.SeqprobError, match=message):
        sp.compare(data, **options)


def test_a_users_own_blend_is_no_single_model():
    singles = {"bigram": sp.NGram(n=2), "4-gram": sp.Markov(order=3)}
    results = sp.compare(
        sp.datasets.names(), models=singles | {"both": sp.Mixture(list(singles.values()))}, folds=1
    )
    assert (
        results.verdict.startswith("The recommended model is both") and "best single model" in results.verdict
    )
    assert set(results.evidence["disagreements"]["favoured"]) == set(singles)


def test_the_record_names_the_split_that_was_made():
    grouped = sp.Corpus(TRAIN, groups=np.arange(len(TRAIN)) // 2)
    runs = [sp.compare(a, test=b, models=[sp.Markov()]).run for a, b in ((grouped, TEST), (TEST, grouped))]
    assert [(run["split"], run["observation"]) for run in runs] == [
        ("grouped", "sequence"),
        ("random", "group"),
    ]


def test_five_folds_warn_once_of_the_symbols_that_they_did_not_know():
    rows = [["a", "b"]] * 90 + [["a", f"rare{number}"] for number in range(10)]
    with pytest.warns(sp.SeqprobWarning) as caught:
        make_plan(sp.Corpus(rows), folds=5)
    (message,) = [str(each.message) for each in caught if "UNKNOWN" in str(each.message)]
    assert "10 of the 200 symbols in the test sequences" in message
