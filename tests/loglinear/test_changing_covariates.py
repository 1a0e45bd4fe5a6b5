"""Covariates that change: what each step sees, that nothing leaks, and who uses or names them."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import seqprob as sp
from seqprob.data.encoded import Encoded, encode
from seqprob.inference.unfinished import shared_out
from seqprob.metrics.likelihood import bound
from seqprob.testing import check_distribution

CHANCES = {"off": 0.1, "on": 0.7}  # of b, by the switch at the step before
HELD = {"expected_warning": sp.SeqprobWarning, "match": "last known value of 'switch' is held"}


def switched(count, seed=0, steps=6, **options):
    rng = np.random.default_rng(seed)
    switches = rng.choice(["off", "on"], (count, steps))
    chances = np.where(np.roll(switches, 1, axis=1) == "on", CHANCES["on"], CHANCES["off"])
    chances[:, 0] = 0.5
    rows = ["".join(row) for row in np.where(rng.random(chances.shape) < chances, "b", "a")]
    covariates = {"switch": switches.tolist(), "side": rng.choice(["left", "right"], count)}
    return sp.Corpus(rows, **{"end": False, "covariates": covariates, **options})


def seen(data, name):
    return [row.tolist() for row in np.split(data.by_step["covariates"][name], data.offsets[1:-1])]


def encoded(corpus):
    return encode(corpus, sp.Vocabulary.from_corpus(corpus))


@pytest.fixture(scope="module")
def panel():
    return switched(400)


@pytest.fixture(scope="module")
def fitted(panel):
    return sp.LogLinear(["previous", "switch"], penalty=0).fit(panel)


def test_each_step_sees_the_past_even_at_the_ends_and_cuts():
    lists = {"x": [[1, 2, 3], [4, None, 6, 7]]}
    corpus = sp.Corpus(["abc", "ab"], covariates=lists, finished=[True, False])
    data = encoded(corpus)
    assert seen(corpus, "x") == [[None, 1, 2], [None, 4]]
    assert seen(data, "x") == [[None, 1, 2, 3], [None, 4]]
    assert {tuple(row) for row in seen(shared_out(data, 0), "x")} == {(None, 1, 2, 3), (None, 4, 4)}
    assert [row["x"] for row in data.openings(1).given] == [(None, 1), (None, 4)]
    assert [row["x"] for row in data.without_end().given] == [(None, 1, 2, 3), (None, 4, 4, 6, 7)]
    assert seen(Encoded.join([data.blocks_of(3), data.take([1])]), "x") == [
        [None, 1, 2],
        [3],
        [None, 4],
        [None, 4],
    ]
    assert seen(encoded(sp.Corpus(["abc", "ab"], covariates=lists, lag=0)), "x") == [[1, 2, 3, 3], [4, 4, 6]]
    assert seen(sp.Corpus(["abc", "ab"], covariates=corpus.covariates, lag=2), "x") == [
        [None, None, 1],
        [None] * 2,
    ]


@pytest.mark.parametrize("model", [sp.LogLinear(["copy"]), sp.RNN(epochs=10)], ids=["loglinear", "rnn"])
def test_a_copy_of_the_state_gives_nothing_away(model):
    rng = np.random.default_rng(0)
    rows = ["".join(rng.choice(["a", "b"], size)) for size in rng.geometric(0.3, 500)]

    def chances(part, **options):
        corpus = sp.Corpus(part, covariates={"copy": [list(row) for row in part]}, finished=True, **options)
        table = model.fit(corpus[:300]).token_log_probs(corpus[300:])
        is_end = table["symbol"].map(lambda symbol: symbol is sp.END)
        return [np.exp(table["log_prob"][own].mean()) for own in (table["position"] == 0, ~is_end, is_end)]

    first, symbols, end = chances(rows)
    assert first < 0.52 and symbols < 0.41 and end < 0.35
    assert chances(rows, lag=0)[1] > symbols + 0.1


def test_the_fit_is_the_table_of_counts(panel, fitted):
    steps = zip(panel, panel.covariates["switch"], strict=True)
    counts = Counter((row[t - 1], own[t - 1], row[t]) for row, own in steps for t in range(1, 6))
    shares = {s: counts["a", s, "b"] / (counts["a", s, "a"] + counts["a", s, "b"]) for s in CHANCES}
    for level, share in shares.items():
        assert fitted.predict_next("ba", given=[{"switch": ["on", level]}])["b"] == pytest.approx(
            share, abs=1e-3
        )
        assert fitted.predict_next("ba", given=[{"switch": level}])["b"] == pytest.approx(share, abs=1e-3)
    row = fitted.effects().query("term == 'switch' and previous == 'a' and outcome == 'b'").iloc[0]
    assert [row["share"], row["other_share"]] == pytest.approx([shares[row["level"]], shares[row["against"]]])


def test_the_future_is_taken_or_held(fitted):
    def chance(prefix, *switches):
        return fitted.predict_next(prefix, given=[{"switch": switches}])["a"]

    def forecast(*switches):
        return fitted.forecast(["a"], "b", 2, given=[{"switch": switches}], interval=None)["probability"][0]

    assert forecast("off", "on") == pytest.approx(1 - chance("a", "off") * chance("aa", "off", "on"))
    with pytest.warns(**HELD):
        assert forecast("off") == forecast("off", "off")
    draws = fitted.sample(2000, seed=0, length=3, given=[{"switch": ["on", "off"]}])[0]
    assert np.mean([[symbol == "b" for symbol in row] for row in draws], axis=0) == pytest.approx(
        [1 - chance(""), 0.7, 0.1], abs=0.04
    )
    with pytest.warns(**HELD):
        fitted.sample(length=4, given=[{"switch": ["on", "off"]}])


@pytest.mark.parametrize("model", [sp.LogLinear(), sp.RNN(epochs=3)], ids=["loglinear", "rnn"])
@pytest.mark.filterwarnings("ignore:The last known value", "ignore:Training never saw")
def test_models_keep_the_laws_and_their_lag(model, tmp_path):
    train = switched(150, lag=2)
    model.fit(train).save(tmp_path / "model")
    loaded = sp.load(tmp_path / "model")
    check_distribution(loaded, given=[*train.given[:3], type(train.given[3])(train.given[3], side="new")])
    as_lists = loaded.log_prob(list(train[:5]), given=train.covariates[:5])
    assert as_lists == pytest.approx(loaded.log_prob(train[:5]))
    with pytest.raises(sp.SeqprobError, match="'switch' has lag=1 here, but lag=2"):
        loaded.log_prob(switched(5))


def test_a_gap_is_summed_over(fitted):
    given = [{"switch": ["on", "off", "on"]}]
    whole = np.logaddexp(*fitted.log_prob(["aab", "abb"], given=given * 2))
    assert fitted.log_prob([["a", sp.GAP, "b"]], given=given)[0] == pytest.approx(whole)


def test_the_bound_is_given_only_what_was_seen():
    data = encoded(sp.Corpus(["aa", "ab", "bb"], end=False, covariates={"x": [[0, 1], [0, 2], [1, 3]]}))
    assert bound(data) == pytest.approx(np.log(2 / 3 * 2 / 3 * 1 / 3 * 1 / 2 * 1 / 2))


def test_explain_finds_the_switch_and_no_other(panel):
    noise = np.random.default_rng(1).normal(size=(len(panel), 6)).tolist()
    why = sp.explain(sp.Corpus(panel, covariates=panel.covariates.assign(noise=noise)))
    assert why.table.index[why.table["found"]].tolist() == ["switch"]
    example = why.findings.query("subject == 'switch' and claim == 'level_effect'").iloc[0]["details"]
    assert abs(example["share"] - example["other_share"]) == pytest.approx(0.6, abs=0.05)
    assert why.findings.query("claim == 'covariate_changes'")["subject"].tolist() == ["switch", "noise"]


def test_others_name_what_they_cannot_use(panel):
    with pytest.raises(sp.SeqprobError, match="'switch' changes within sequences"):
        sp.Stratified(sp.Markov()).fit(sp.Corpus(panel, covariates=panel.covariates[["switch"]]))
    with pytest.raises(sp.SeqprobError, match="'side' changes within sequences"):
        sp.LogLinear(["side"]).fit(panel).log_prob(["ab"], given=[{"side": ["left", "right"]}])
    with pytest.warns(sp.SeqprobWarning, match="left out of a contrast.*'switch'"):
        sp.contrast(panel, "side")
    with pytest.warns(sp.SeqprobWarning, match="left out of the odds of each class: 'switch'"):
        sp.LatentClasses(classes=1, restarts=1).fit(panel[:60])
    with pytest.raises(sp.SeqprobError, match="3 symbols, but only 2 values of the covariate 'x'"):
        sp.Corpus(["abc"], covariates={"x": [[1, 2]]})
    with pytest.raises(sp.SeqprobError, match="'x' changes, so each sequence needs a list"):
        sp.Corpus(["a", "b"], covariates={"x": [[1], 2]})


def test_a_long_table_is_lagged_in_the_order_of_time():
    rows = [(1, 2003, "b", "yes"), (1, 2000, "a", "no"), (1, 2001, "a", None), (1, 2004, "b", "no")]
    rows += [(2, year, "a", "yes") for year in range(2000, 2005)]
    frame = pd.DataFrame(rows, columns=["id", "year", "state", "wed"]).assign(sex="f")
    options = {"id": "id", "symbol": "state", "time": "year", "covariates": "wed,sex"}
    corpus = sp.Corpus.from_frame(frame, **options)
    assert corpus[0] == ["a", "a", sp.GAP, "b", "b"] and corpus.covariate_names == ("sex",)
    assert seen(corpus, "wed")[0] == [None, "no", "no", "no", "yes"]
    assert seen(sp.Corpus.from_frame(frame, **options, lag=0), "wed")[0] == ["no", "no", "no", "yes", "no"]
    merged = sp.Corpus.from_frame(frame, **options, end=True, finished=True, merge_repeats=True)
    assert seen(encoded(merged), "wed") == [[None, "no", "no"], [None, "yes"]]
    late = frame.assign(wed=np.where(frame["year"] == 2003, "yes", ""))
    assert seen(sp.Corpus.from_frame(late, **options), "wed")[1] == [None] * 4 + ["yes"]


@pytest.mark.parametrize("covariates", ["w*", "w_0:w_4", "w_1..w_4"])
def test_columns_go_with_the_steps_of_their_numbers(covariates):
    frame = pd.DataFrame({"s1": ["a"], "s2": "b", "s3": "a"} | {f"w_{n}": n + 0.5 for n in range(5)})
    corpus = sp.Corpus.from_frame(frame, columns="s*", covariates=covariates)
    assert corpus.given == [{"w": (None, 1.5, 2.5, 3.5, 4.5)}]
    assert sp.Corpus.from_frame(frame, columns="s*", covariates="w_1,w_2,w_3").changing_names == ()
    mixed = sp.Corpus.from_frame(frame.assign(weight=3), columns="s*", covariates="w*")
    assert mixed.given == [{"weight": 3, **corpus.given[0]}]
    with pytest.warns(sp.SeqprobWarning, match="lacks a column for some steps"):
        sp.Corpus.from_frame(frame, columns="s*", covariates="w_1:w_2")


@pytest.mark.filterwarnings("ignore:The last known value")
def test_timed_and_programs_name_what_they_cannot_use():
    panel = switched(40)
    log = sp.Corpus(
        panel,
        covariates=panel.covariates,
        event_times=np.random.default_rng(0).random((40, 6)).cumsum(axis=1),
    )
    with pytest.warns(sp.SeqprobWarning, match="left out of the model of the waits: 'switch'"):
        timed = sp.Timed(sp.LogLinear(["switch"])).fit(log)
    drawn = timed.simulate(length=2, given=[{"switch": ["on", "off"], "side": "left"}])
    assert drawn.covariates["switch"].tolist() == [["on", "off"]]
    with pytest.raises(sp.SeqprobError, match="'switch' changes within sequences"):
        sp.PyroModel(lambda vocabulary, steps: steps.covariates["switch"]).fit(panel)
