"""Data on which it is easy to find the wrong thing, or to miss the right one."""

from collections import Counter
from importlib import import_module
from itertools import pairwise, permutations

import numpy as np
import pandas as pd
import pytest
from loglinear_sources import chain, loss

import seqprob as sp
from seqprob.data.encoded import encode_part
from seqprob.explain.counting import tilts
from seqprob.explain.within import _redraw
from seqprob.models.loglinear.cells import Merger
from seqprob.models.loglinear.design import DesignMatrix
from seqprob.models.loglinear.facts import Facts
from seqprob.models.loglinear.model import terms_for
from seqprob.models.shrinkage import shrunk


def found(why):
    return set(why.table.index[why.table["found"]]) - {"previous"}


def finding(why, claim):
    return why.findings[why.findings["claim"] == claim].iloc[0]


def switching(rng, count, steps, logits):
    """Two states. `logits` gives the log-odds of a switch from the step, the state and its duration."""
    states, lasted = [rng.integers(2, size=count)], np.ones(count)
    for step in range(1, steps):
        moves = rng.logistic(size=count) < logits(step, states[-1], lasted)
        states.append(states[-1] ^ moves)
        lasted = np.where(moves, 1, lasted + 1)
    return np.transpose(states)


def panel(states, **covariates):
    return sp.Corpus(states.tolist(), end=False, covariates=covariates or None)


@pytest.fixture
def causes(monkeypatch, request):
    monkeypatch.syspath_prepend(request.config.rootpath / "studies")
    return import_module("causes")


def test_merged_cells_give_each_token_its_own_prediction():
    corpus = chain(np.random.default_rng(0), 60)
    data = encode_part(corpus, sp.Vocabulary.from_corpus(corpus), "training")
    terms = terms_for(sp.LogLinear(), data)
    covariates, spells = terms.coding.spells(data)
    merger = Merger(terms, facts := Facts.of(data, spells), covariates, data.tokens)
    for name in terms.names:
        cells = merger.cells(["previous", name])
        whole = DesignMatrix(cells.design.terms, facts, covariates[:, :0])
        weights = np.random.default_rng(0).normal(size=len(whole.block_of))
        assert len(cells.firsts) < len(data.tokens)
        assert cells.design.log_probs(weights)[cells.rows[whole.order]] == pytest.approx(
            whole.log_probs(weights)
        )


def test_redraws_are_uniform_over_the_orders_with_the_same_transitions():
    path, rng, drawn = (0, 1, 0, 0, 2, 1, 2, 0), np.random.default_rng(0), Counter()
    orders = {
        p for p in set(permutations(path)) if p[0] == 0 and Counter(pairwise(p)) == Counter(pairwise(path))
    }
    for _ in range(6000):
        _redraw(own := np.array(path), 3, rng)
        drawn[tuple(own)] += 1
    assert set(drawn) == orders
    assert list(drawn.values()) == pytest.approx([6000 / len(orders)] * len(orders), rel=0.2)


def test_under_a_chain_the_individual_term_is_the_shrunk_counts():
    pooled, own = np.array([0.5, 0.3, 0.2]), np.array([0.0, 4, 1])
    assert pooled * tilts(pooled, own, 5 * pooled, 3) == pytest.approx(shrunk(own, pooled, 3))


@pytest.mark.parametrize(
    ("spread", "slope", "causes"),
    [(1.2, 0, {"individual"}), (0, -0.7, {"duration"}), (1.2, 0.5, {"individual", "duration"})],
)
def test_memory_is_told_from_individuals(spread, slope, causes):
    rng = np.random.default_rng(0)
    own = rng.normal(-1.2, spread, 250)
    why = sp.explain(panel(switching(rng, 250, 24, lambda _, __, lasted: own + slope * np.log(lasted))))
    assert found(why) == causes
    assert (why.table["within"]["duration"] < 0.05) == bool(slope) and np.isnan(
        why.table["within"]["previous"]
    )
    assert slope or not why.evidence["memory"].query("steps_back > 1")["found"].any()


def test_a_short_sequence_cannot_tell_memory_from_individuals():
    states = switching(np.random.default_rng(0), 1000, 3, lambda _, __, lasted: 0.5 - 2.5 * (lasted > 1))
    why = sp.explain(panel(states))
    assert why.table["within"][finding(why, "term_or_individual")["subject"]] == 1


def test_the_start_does_not_pass_position_off_as_history():
    why = sp.explain(panel(switching(np.random.default_rng(0), 300, 10, lambda step, *_: -4 * (step != 2))))
    assert found(why) == {"position"} and "memory_of_one" in set(why.findings["claim"])


@pytest.mark.parametrize("seed", [9, 13])
def test_nor_does_history_win_a_tie_with_position(seed, causes):
    data = causes.early_switch(np.random.default_rng([seed, *b"a switch at the third step"]))
    assert found(sp.explain(data, seed=seed)) == {"position"}


def birds(effect):
    rng, owners = np.random.default_rng(0), np.arange(10).repeat(30)
    own = (rng.normal(0, 0.6, 10) + effect * (np.arange(10) % 2))[owners]
    songs = ["".join(map(str, row)) for row in switching(rng, 300, 10, lambda *_: own - 1)]
    return pd.DataFrame({"song": songs, "bird": [f"b{n}" for n in owners], "treated": owners % 2 == 1})


@pytest.mark.filterwarnings("ignore:The covariate .* follows")
@pytest.mark.parametrize("effect", [0, 2.5])
@pytest.mark.parametrize("options", [{}, {"group": "bird"}, {"covariates": "bird,treated"}])
def test_a_covariate_of_a_bird_is_tested_across_birds(tmp_path, effect, options):
    birds(effect).to_csv(path := tmp_path / "songs.csv", index=False)
    why = sp.explain(sp.read(path, column="song", end=False, **{"covariates": "treated"} | options))
    assert ("treated" in found(why)) == bool(effect) and finding(why, "covariate_units")["count"] == 10
    assert why.table["p_value"]["treated"] > 1 / 200  # there are only 126 ways to part them in halves


def test_a_covariate_that_nearly_belongs_to_the_birds_is_not_found_through_them():
    frame = birds(0)
    leaving = frame["song"].str.count("01|10").groupby(frame["bird"]).transform("mean")
    frame["treated"] = (leaving > leaving.median()) ^ (np.arange(300) % 30 < 3)
    frame.loc[frame["bird"].isin(["b0", "b1"]), "treated"] = np.arange(60) % 2 == 0
    why = sp.explain(
        sp.Corpus.from_frame(frame, column="song", covariates="treated", group="bird", end=False)
    )
    assert why.table["p_value"]["treated"] > 1 / 200


def test_its_interval_is_that_of_the_named_groups():
    corpora = (
        sp.Corpus.from_frame(birds(0), column="song", covariates="treated", group=g) for g in (None, "bird")
    )
    unnamed, named = (
        sp.LogLinear(["previous", "treated"]).fit(c).effects().query("term == 'treated'") for c in corpora
    )
    assert unnamed["high"].tolist() == pytest.approx(named["high"].tolist())


def test_one_transition_among_many_is_found_and_its_ratio_is_that_of_the_counts():
    why = sp.explain(chain(np.random.default_rng(1), 300, size=8, odds_ratio=3.5))
    effect = finding(why, "level_effect")
    odds = [share / (1 - share) for share in map(effect["details"].get, ("share", "other_share"))]
    assert found(why) == {"group"} and effect["estimate"] == pytest.approx(odds[0] / odds[1], rel=0.05)
    predicted = why.fitted.predict_next([0], given=[{"group": "v"}])[1]
    assert predicted == pytest.approx(effect["details"]["share"], rel=0.1)


def test_a_curve_is_told_by_ranges_and_predicted(tmp_path):
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 60, 500).round()
    states = switching(rng, 500, 8, lambda _, state, __: np.where(state, 0, ((age - 40) / 12) ** 2 - 2.5))
    why = sp.explain(data := panel(states, age=age))
    rates = finding(why, "number_curve")["details"]["rates"]
    assert found(why) == {"age"} and sum(total for *_, total in rates) == np.sum(states[:, :-1] == 0)
    assert rates[0][3] == np.sum(states[age < float(rates[0][0].removeprefix("under ")), :-1] == 0)
    chances = [why.fitted.predict_next([0], given=[{"age": years}])[1] for years in (22, 40, 58)]
    assert chances == pytest.approx([0.44, 0.08, 0.44], abs=0.08)
    why.fitted.save(tmp_path / "model")
    assert loss(sp.load(tmp_path / "model"), data) == loss(why.fitted, data)


@pytest.mark.parametrize("always", [True, False])
def test_a_column_that_was_filled_in_afterwards_is_set_aside(always):
    rng = np.random.default_rng(0)
    states = switching(rng, 400, 8, lambda _, state, __: np.where(state, 0, -2.5))
    why = sp.explain(panel(states, claimed=(states.any(axis=1) == always) & (rng.random(400) < 0.7)))
    assert not found(why) and finding(why, "covariate_set_aside")["subject"] == "claimed"
    assert not why.table["found"]["claimed"] and np.isnan(why.table["gain"]["claimed"])


def test_a_level_that_rules_a_symbol_out_is_kept_if_it_does_more():
    rng = np.random.default_rng(0)
    chances = {"u": [0.7, 0.3, 0], "v": [0.3, 0.6, 0.1]}
    rows = [rng.choice(3, 6, p=chances[level]).tolist() for level in "uv" * 100]
    why = sp.explain(sp.Corpus(rows, end=False, covariates={"kind": list("uv" * 100)}))
    assert found(why) == {"kind"} and finding(why, "covariate_excludes")["count"] == 100


def test_what_was_set_aside_is_not_adjusted_for_and_two_values_are_levels():
    rng, flag = np.random.default_rng(0), np.arange(600) % 2
    states = switching(rng, 600, 8, lambda _, state, __: np.where(state, 0, 1.2 * flag - 3))
    reached = states.any(axis=1)
    why = sp.explain(panel(states, flag=flag, claimed=reached & (rng.random(600) < 0.7)))
    largest, effect = finding(why, "consequence"), finding(why, "level_effect")
    assert largest[["count", "total"]].tolist() == [reached[1::2].sum(), 300]
    assert largest["estimate"] == pytest.approx(reached[1::2].mean(), abs=1e-3)
    assert (effect["details"]["level"], effect["against"]) == ("1", "0")
    assert effect["total"] == np.sum(states[1::2, :-1] == 0)
    assert len(repr(why)) < 100 and why.summary in str(why)


def test_a_repeat_does_not_pass_for_individuals(causes):
    data = causes.draw(np.random.default_rng([1001, *b"repeat"]), causes.repeat)
    terms = found(sp.explain(data.without_input()))
    assert "repeat" in terms and "individual" not in terms


def test_open_cases_do_not_pull_an_effect_towards_none():
    """In v, 80% go on, but only 30% of its cases have had the time to show it. In u, 20% go on."""
    rng = np.random.default_rng(0)
    rows = ["ab"] * 60 + ["a"] * 240 + ["ab"] * 72 + ["a"] * 228
    starts = [0] * 300 + [0] * 90 + [99.5] * 210
    times = [[start, start + rng.uniform(1, 2)][: len(row)] for row, start in zip(rows, starts, strict=True)]
    log = sp.Corpus(rows, event_times=times, until=100, covariates={"kind": list("u" * 300 + "v" * 300)})
    for fitted in (sp.explain(log).fitted, sp.LogLinear(["previous", "kind"]).fit(log)):
        row = fitted.effects().query("term == 'kind' and outcome == 'b'").iloc[0]
        assert row["low"] < 16 < row["high"] and row["odds_ratio"] == pytest.approx(16, rel=0.2)
    assert sp.contrast(log, "kind", outcome="b").table["probability"]["v"] == pytest.approx(0.8, abs=0.07)


def test_every_step_that_does_not_follow_a_gap_is_used():
    rng = np.random.default_rng(0)
    states, is_gap = switching(rng, 200, 16, lambda *_: -1).astype(object), rng.random((200, 16)) < 0.15
    states[is_gap] = sp.GAP
    why = sp.explain(panel(states))
    used = np.sum(~is_gap[:, 0]) + np.sum(~is_gap[:, 1:] & ~is_gap[:, :-1])
    assert not found(why) and finding(why, "steps_used")["count"] == used
    assert why.fitted.effects()["count"].sum() == used
    assert sp.LogLinear(["previous"]).fit(panel(states)).effects()["count"].sum() == used


def test_the_order_of_tied_events_changes_nothing():
    rng = np.random.default_rng(0)
    symbols, days = rng.integers(4, size=(200, 10)), (rng.random((200, 10)) < 0.6).cumsum(axis=1)
    rising, falling = (
        sp.explain(sp.Corpus((each % 4).tolist(), event_times=days.tolist(), end=False))
        for each in (np.sort(4 * days + symbols), 3 - np.sort(4 * days + 3 - symbols))
    )
    assert rising.table.equals(falling.table) and not rising.table["found"].any()


def test_counts_are_counts_and_shares_are_weighted():
    data = sp.Corpus(
        list("xyxy") * 10,
        end=False,
        given=list("uuvv") * 10,
        weights=[1, 3, 1, 1] * 10,
        weight_kind="sampling",
    )
    row = sp.LogLinear().fit(data).effects().query("outcome == 'x'").iloc[0]
    assert row[["count", "total", "share", "other_share"]].tolist() == pytest.approx([10, 20, 0.5, 0.25])


def test_the_next_step_of_an_open_case_is_neither_counted_nor_evidence():
    rows, groups = ["ab", "ac", "ab", "ab", "ac", "ac"] * 10, list("uuuvvv") * 10
    closed = sp.Corpus(rows, given=groups)
    both = sp.Corpus(rows + ["a"] * 120, given=groups * 3, finished=[True] * 60 + [False] * 120)
    first, second = (
        sp.LogLinear(["previous", "given"])
        .fit(each)
        .effects()
        .query("term == 'given' and outcome == 'b'")
        .iloc[0]
        for each in (closed, both)
    )
    assert second[["count", "total"]].tolist() == first[["count", "total"]].tolist() == [10, 30]
    assert second["high"] / second["low"] > 0.8 * first["high"] / first["low"]


@pytest.mark.parametrize(("order", "reference"), [(None, "mid"), (["none", "top", "mid", "low"], "top")])
def test_the_reference_is_the_first_of_the_order_or_else_the_commonest(order, reference):
    grades = pd.Categorical(["low", "mid", "mid", "top"] * 15, order, ordered=bool(order))
    frame = pd.DataFrame({"text": list("xyy") * 20, "grade": grades})
    read = sp.Corpus.from_frame(frame, column="text", covariates="grade", end=False)
    for data in (read, sp.Corpus(list(frame["text"]), covariates=frame[["grade"]], end=False)):
        assert set(sp.LogLinear(["grade"]).fit(data).effects()["against"]) == {reference}


@pytest.mark.filterwarnings("error", "ignore:.*does not use the covariates")
@pytest.mark.parametrize("model", [sp.Markov(), sp.LogLinear(["previous"]), sp.LogLinear(["group"])])
def test_a_covariate_that_a_model_ignores_gets_a_warning(model):
    data, given = chain(np.random.default_rng(0), 20), [{"group": "u", "age": 3}]
    fitted = model.fit(data)
    fitted.log_prob(data)
    with pytest.warns(sp.SeqprobWarning, match="ignores .*'age' in given"):
        fitted.predict_next([0], given=given)
    with pytest.warns(sp.SeqprobWarning, match="ignores .*'age' in given"):
        fitted.sample(length=2, given=pd.DataFrame(given))


def test_the_table_of_effects_is_short_and_goes_into_a_paper(tmp_path):
    fitted = sp.LogLinear().fit(sp.Corpus(list(chain(np.random.default_rng(0), 60))))
    short, full = fitted.effects(), fitted.effects(full=True)
    assert len(short) == 100 < len(full) and set(short["term"]) == set(full["term"])
    assert short.groupby("term")["p_value"].min().equals(full.groupby("term")["p_value"].min())
    short.to_excel(tmp_path / "effects.xlsx", index=False)
    assert (
        pd.read_excel(tmp_path / "effects.xlsx")["context"].astype(str).tolist() == short["context"].tolist()
    )
    assert short.to_latex().count("\\\\\n") == 101 and "Sentinel" not in short.to_csv()
