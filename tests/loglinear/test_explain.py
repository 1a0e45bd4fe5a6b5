from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from loglinear_sources import RULES, chain, loss, ruled

import seqprob as sp
from seqprob.explain import result as explanation

TERMS = {"previous", "history", "position", "duration", "seen", "recency", "repeat", "individual"}


def found(why):
    return list(why.table.index[why.table["found"]])


def claims(why):
    return list(why.findings["claim"])


def finding(why, claim):
    return why.findings[why.findings["claim"] == claim].iloc[0]


@pytest.mark.parametrize("term", RULES)
def test_a_planted_cause_is_named_first(term):
    why = sp.explain(ruled(np.random.default_rng(0), 150, RULES[term]))
    assert set(why.table.index) == TERMS
    assert next(name for name in found(why) if name != "previous" or term == "previous") == term
    assert why.table["found"].is_monotonic_decreasing and why.table["found"].equals(
        why.table["p_value"] < 0.05
    )
    assert set(why.fitted.terms.names) == set(found(why)) - {"individual"}
    gains = why.findings[why.findings["claim"].str.match("term_(also_|not_)?found|term_not_within")]
    assert gains.set_index("subject")["estimate"].to_dict() == why.table["gain"].to_dict()


def test_a_term_that_the_previous_symbol_only_stands_in_for_comes_first():
    why = sp.explain(ruled(np.random.default_rng(0), 150, lambda text: "abcd"[len(text) // 5]))
    assert found(why) == ["position"]
    assert why.findings.loc[0, ["claim", "subject"]].tolist() == ["term_found", "position"]


def test_a_gain_is_the_true_one():
    """After an a, b has 0.85; otherwise all four are alike."""
    data = ruled(np.random.default_rng(1), 600, RULES["previous"])
    shares = data.symbol_counts() / len(data.codes)
    after_a = sum(text[:-1].count("a") for text in data) / len(data.codes)
    entropy = after_a * -(0.85 * np.log(0.85) + 0.15 * np.log(0.05)) + (1 - after_a) * np.log(4)
    row = sp.explain(data).table.loc["previous"]
    assert abs(row["gain"] - (-shares @ np.log(shares) - entropy)) < row["gain_margin"] < 0.03


def test_chains_with_useless_covariates_give_no_finding():
    for seed in range(5):
        why = sp.explain(chain(np.random.default_rng(seed), 200), seed=seed)
        assert found(why) == ["previous"]
        assert "memory_of_one" in claims(why)
        assert "differences" not in why.evidence


def test_noise_gives_no_finding_at_all():
    why = sp.explain(ruled(np.random.default_rng(0), 100, lambda text: None))
    assert found(why) == [] and claims(why)[0] == "nothing_found"
    assert why.fitted.predict_next("ab").tolist() == pytest.approx(why.fitted.predict_next("").tolist())


def test_a_covariates_transitions_come_with_their_counts():
    data = chain(np.random.default_rng(0), 400, odds_ratio=6)
    why = sp.explain(data)
    assert found(why) == ["previous", "group"] or found(why) == ["group", "previous"]
    differences = why.evidence["differences"]
    assert set(differences["context"]) == {"v, after '0'"}
    pairs = [
        pair
        for row, given in zip(data, data.given, strict=True)
        if given["group"] == "v"
        for pair in pairwise(row)
    ]
    count, total = pairs.count((0, 1)), sum(first == 0 for first, _ in pairs)
    effect = finding(why, "level_effect")
    assert (effect["subject"], effect["count"], effect["total"]) == ("group", count, total)
    assert f"after '0', '1' comes next {count / total:.0%} of the time ({count} of {total})" in why.summary
    first = differences.iloc[0]
    assert first["outcome"] == "'1'" and first["low"] < 6 < first["high"]


def test_memory_reaches_as_far_as_the_rule():
    why = sp.explain(ruled(np.random.default_rng(0), 200, RULES["history"]))
    assert why.evidence["memory"].query("found")["steps_back"].max() == 3
    assert finding(why, "memory")["count"] == 3


def test_copies_within_a_group_are_not_taken_for_memory():
    rows = list(ruled(np.random.default_rng(0), 30, lambda text: None))
    assert found(sp.explain(sp.Corpus(rows * 8, end=False, groups=list(range(30)) * 8))) == []


def test_counts_as_weights_explain_as_the_sequences_do():
    rows = ["aab", "abb", "bab", "aa"]
    weighted, plain = (sp.explain(each) for each in (sp.Corpus(rows, weights=[100] * 4), rows * 100))
    assert weighted.table["gain"]["previous"] == pytest.approx(plain.table["gain"]["previous"], abs=0.01)
    assert weighted.table["gain_se"].iloc[0] == pytest.approx(plain.table["gain_se"].iloc[0], rel=0.02)


def test_running_text_has_no_position():
    why = sp.explain(ruled(np.random.default_rng(0), 1, RULES["previous"], length=4000))
    assert found(why) == ["previous"] and "position" not in why.table.index


@pytest.mark.parametrize(("count", "length"), [(300, 20), (12, 500), (1, 6000)])
def test_large_data_is_sampled_and_says_so(monkeypatch, count, length):
    monkeypatch.setattr(explanation, "WORK", 2000 * 13)
    why = sp.explain(ruled(np.random.default_rng(0), count, RULES["previous"], length))
    assert 1800 < why.run["tokens"] <= 2000 and found(why) == ["previous"]
    assert finding(why, "method")[["count", "total"]].tolist() == [why.run["tokens"], 6000]


def test_rare_symbols_count_as_one(monkeypatch):
    monkeypatch.setattr(explanation, "MOST_SYMBOLS", 2)
    why = sp.explain(["abab", "ababc", "abd"] * 20)
    assert why.fitted.vocabulary.symbols == ("a", "b") and finding(why, "rare_symbols")["count"] == 2


@pytest.mark.parametrize(
    ("data", "message"),
    [(["ab", "ba"], "Too little data to explain"), (sp.datasets.dates(150), "leave out given")],
)
def test_what_cannot_be_explained_is_refused(data, message):
    with pytest.raises(sp.SeqprobError, match=message):
        sp.explain(data)


def test_a_study_opens_with_it_and_leaves_the_test_data_alone(tmp_path):
    rng = np.random.default_rng(0)
    train, valid, test = (ruled(rng, count, RULES["position"], 10) for count in (120, 40, 40))
    results = sp.compare(train, valid=valid, test=test, effort="quick", n_jobs=1, out=tmp_path)
    alone = sp.explain(sp.Corpus([*train, *valid], end=False))
    assert results.explanation.table.equals(alone.table)
    assert finding(results.explanation, "terms_suffice")["paragraph"] == 0
    stored = sp.load_results(tmp_path)
    reopened = stored.explanation
    assert stored.findings.equals(results.findings) and reopened.findings.equals(results.explanation.findings)
    assert reopened.summary == results.explanation.summary and reopened.table.equals(alone.table)
    assert loss(reopened.fitted, test) == loss(alone.fitted, test)
    assert sp.compare(train, models=[sp.Markov()], n_jobs=1).explanation is None


@pytest.mark.parametrize(
    ("data", "message"),
    [(["abc"] * 50, "are all the same"), (sp.Corpus(["ab", "ba"] * 20, groups=[0, 1] * 20), "only 2 groups")],
)
def test_too_few_independent_units_are_not_called_nothing(data, message):
    with pytest.raises(sp.SeqprobError, match=message):
        sp.explain(data)


def test_the_summary_owns_up_to_its_data(monkeypatch):
    rng = np.random.default_rng(0)
    rows = list(ruled(rng, 40, RULES["previous"], 100))
    survey = sp.Corpus(rows, weights=rng.uniform(1, 2, 40), weight_kind="sampling")
    assert "weighted" in claims(sp.explain(survey))
    counted = sp.Corpus(["aab", "abb", "ab"], weights=[1000, 2000, 500])
    assert finding(sp.explain(counted), "method")["count"] == 13_500
    texts = sp.Corpus(["".join(rows[:20]), "".join(rows[20:])], covariates={"author": ["x", "y"]})
    assert finding(sp.explain(texts), "covariates_untried")["count"] == 2
    monkeypatch.setattr(explanation, "WORK", 1000 * 14)
    assert finding(sp.explain(rows), "method")["details"]["longest"] == 50


@pytest.mark.parametrize(("scale", "step"), [(1e-4, "0.0001"), (10, "1"), (5e7, "10000000")])
def test_a_numbers_odds_ratio_is_for_a_step_of_its_own_size(scale, step):
    rng = np.random.default_rng(0)
    number = 1.2 * rng.normal(size=600)
    data = sp.Corpus(
        np.where(rng.logistic(size=600) < number, "x", "y"), end=False, covariates={"n": number * scale}
    )
    why = sp.explain(data)
    assert finding(why, "number_effect")["details"]["step"] == step
    row = why.evidence["differences"].query("outcome == \"'x'\"").iloc[0]
    assert row["low"] < np.exp(float(step) / scale) < row["high"]


def test_it_works_on_one_thread_and_gives_the_others_back(monkeypatch):
    from threadpoolctl import threadpool_info, threadpool_limits

    from seqprob.explain import selection

    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    seen, select = [], selection.select
    monkeypatch.setattr(selection, "select", lambda *given: seen.append(threads()) or select(*given))
    with threadpool_limits(2):
        before = threads()
        sp.explain(["abab", "aab", "bba", "ab"] * 5)
        assert seen == [{1}] and threads() >= before


def test_of_two_terms_that_stand_in_for_each_other_the_better_enters_and_the_other_is_named():
    """An escalated ticket is one step longer, so the position nearly gives the planted cause away."""
    why = sp.explain(sp.datasets.tickets(n=750))
    assert set(why.table.query("found").index) == {"previous", "priority", "seen"}
    assert "position" in set(why.findings.query("claim == 'term_displaced'")["subject"])


def test_a_note_on_a_covariate_joins_the_findings_only_if_that_was_found():
    rng = np.random.default_rng(0)
    dose, other = rng.integers(4, size=(2, 300))
    rows = pd.DataFrame({"text": np.where(rng.logistic(size=300) < 2 * dose - 3, "x", "y")})
    with pytest.warns(sp.SeqprobWarning, match="read as a number"):
        data = sp.Corpus.from_frame(
            rows.assign(dose=dose, other=other), column="text", covariates="dose,other"
        )
    why = sp.explain(data)
    notes = why.findings.query("claim == 'covariate_note'")
    assert notes[["subject", "paragraph", "doubt"]].to_numpy().tolist() == [["dose", 0, True]]
    assert notes["sentence"].item() in data.notes and why.run["notes"] == list(data.notes)
