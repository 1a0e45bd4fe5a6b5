"""Each check fails where it should, says what to do, and passes where nothing is wrong."""

import numpy as np
import pytest

import seqprob as sp

MODELS = {"frequencies": sp.Markov(order=0), "ngram": sp.NGram(6)}
RESIDUES = list("ACDEFGHIKLMNPQRSTVWY")


def proteins(families, members, changed=0.15):
    rng = np.random.default_rng(0)
    rows = rng.choice(RESIDUES, (families, 120)).repeat(members, axis=0)
    return list(
        map("".join, np.where(rng.random(rows.shape) < changed, rng.choice(RESIDUES, rows.shape), rows))
    )


def tickets(count, seed, waiting=0.1, extra=()):
    rng = np.random.default_rng(seed)
    return [
        ["open", *["Wait"] * (rng.geometric(1 - waiting) - 1), *extra[: rng.integers(2)], "close"]
        for _ in range(count)
    ]


def test_a_win_on_near_copies_is_flagged_and_vanishes_when_families_stay_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("seqprob.report.outline._figure", lambda *arguments: [])  # they take most of the time
    leaky = sp.compare(proteins(9, 5), models=MODELS, folds=5)
    message = leaky.checks["message"]["near_copies"]
    assert leaky.table["gap"]["frequencies"] > 0.5 and not leaky.checks["passed"]["near_copies"]
    assert "--split similarity" in message and message in leaky.verdict
    assert "near-copy in the training data" in leaky.report(tmp_path).read_text()
    fair = sp.compare(proteins(9, 5), models=MODELS, folds=5, split="similarity")
    assert fair.checks["passed"]["near_copies"] and fair.recommended_name == "frequencies"
    assert "only 9 families" in fair.checks["message"]["test_size"]


def test_there_are_no_more_folds_than_families():
    with pytest.warns(sp.SeqprobWarning, match="4 folds, not 5"):
        results = sp.compare(proteins(4, 5), models=MODELS, folds=5, split="similarity")
    assert (len(results.run["data"]), len(results.scores)) == (4, 20)


def test_a_threshold_that_lets_near_copies_through_is_caught():
    results = sp.compare(proteins(9, 5), models=MODELS, similarity=0.95, folds=1)
    assert "lower similarity" in results.checks["message"]["near_copies"]


@pytest.mark.parametrize(
    "data",
    [
        proteins(300, 1),
        sp.datasets.names(),
        tickets(500, 0, waiting=0.6),
        sp.Corpus(["s" * (n % 30) + "w" * (72 - n % 30) for n in range(400)], end=False),
    ],
    ids=["unrelated proteins", "names", "event log", "panel"],
)
def test_sequences_that_are_alike_by_nature_pass_every_check_of_the_data(data):
    checks = sp.compare(data, models=MODELS, folds=1).checks.drop(["fit", "more_data"])
    assert checks["passed"].to_dict() == dict.fromkeys(
        ["near_copies", "shift", "unknown_symbols", "test_size"], True
    )


@pytest.mark.filterwarnings("ignore::seqprob.SeqprobWarning")
def test_drift_is_flagged_with_what_changed_most():
    data = sp.Corpus(tickets(1600, 0) + tickets(400, 1, 0.5, ["Require upgrade"]), times=range(2000))
    results = sp.compare(data, models=MODELS, split="chronological", folds=1)
    message = results.checks["message"]["shift"]
    assert not results.checks["passed"]["shift"] and message in results.verdict
    assert "'Require upgrade' (from 0% of" in message and "'Wait'" in message
    assert "balanced" not in set(results.table["diagnosis"])
    train, valid, test = data.split()
    assert sp.compare(train, valid=valid, test=test, models=MODELS).checks["passed"]["shift"]


def test_drift_that_keeps_the_frequencies_is_named_by_its_transitions():
    def text(length, staying):
        return "".join(np.array(["x", "y"])[np.cumsum(np.random.default_rng(0).random(length) > staying) % 2])

    checks = sp.compare([text(18_000, 0.8) + text(2000, 0.3)], models=MODELS, folds=1).checks
    assert "'y' after 'x' (from 2" in checks["message"]["shift"] and "near_copies" not in checks.index
    assert sp.compare([text(20_000, 0.8)], models=MODELS, folds=1).checks["passed"]["shift"]


@pytest.mark.filterwarnings("ignore::seqprob.SeqprobWarning")
def test_unknown_symbols_fail_until_the_models_can_learn_their_rate():
    rows = [["the", "old", f"word{n}", "is", "here", "to", "stay", "now"] for n in range(400)]
    passed, message = sp.compare(rows, models=MODELS, folds=1).checks.loc["unknown_symbols"]
    assert not passed and "12% of the test data" in message and "--min-count 2" in message
    assert sp.compare(rows, models=MODELS, min_count=2, folds=1).checks["passed"]["unknown_symbols"]
    closed = sp.Vocabulary.from_corpus(rows, unknown=False)
    assert "unknown_symbols" not in sp.compare(rows, models=MODELS, vocabulary=closed, folds=1).checks.index


def test_a_small_test_part_fails_until_folds_are_used():
    passed, message = sp.compare(tickets(60, 0, 0.6), models=MODELS, folds=1).checks.loc["test_size"]
    assert not passed and "only 6 sequences" in message and "--folds" in message
    assert sp.compare(tickets(60, 0, 0.6), models=MODELS, folds=5).checks["passed"]["test_size"]


def test_given_parts_that_overlap_are_flagged_even_if_their_sequences_are_short():
    names = list(sp.datasets.names())[::5]
    passed, message = sp.compare(names, test=names[:200], models=MODELS).checks.loc["near_copies"]
    assert not passed and "are in the training data too, though only 0%" in message
    assert sp.compare(tickets(500, 0), test=tickets(99, 1), models=MODELS).checks["passed"]["near_copies"]
    train, test = (sp.Corpus(rows, groups=np.arange(400) % 40) for rows in (names[:400], names[400:800]))
    assert " of the 40 groups" in sp.compare(train, test=test, models=MODELS).checks["message"]["near_copies"]
    with pytest.warns(sp.SeqprobWarning, match="test data are the same"):
        sp.compare(names[:400], valid=names[400:], test=names[400:], models=MODELS)


def test_the_advice_to_use_folds_works_on_a_few_groups_and_one_huge_group_is_still_too_little():
    with pytest.warns(sp.SeqprobWarning, match="4 folds, not 5"):
        sp.compare(sp.Corpus(tickets(200, 0), groups=np.arange(200) % 4), models=MODELS, folds=5)
    uneven = sp.Corpus(tickets(200, 0), groups=np.minimum(np.arange(200), 100))
    assert (
        "about 4 of its 101 groups"
        in sp.compare(uneven, models=MODELS, folds=5).checks["message"]["test_size"]
    )
