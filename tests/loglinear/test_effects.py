import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from loglinear_sources import RULES, chain, ruled

import seqprob as sp

FIGURES = ["odds_ratio", "low", "high"]


def two_groups(counts, **options):
    cells = [(group, outcome) for (group, outcome), count in counts.items() for _ in range(count)]
    return sp.Corpus([o for _, o in cells], end=False, covariates={"group": [g for g, _ in cells]}, **options)


def line(table, **wanted):
    (row,) = table[np.all([table[name] == value for name, value in wanted.items()], axis=0)].index
    return table.loc[row]


@pytest.mark.parametrize("terms", [None, ["group"], ["previous", "group"]])
def test_a_two_by_two_table_by_hand(terms):
    table = sp.LogLinear(terms, penalty=0).fit(two_groups({"ux": 10, "uy": 30, "vx": 20, "vy": 20})).effects()
    assert list(table.columns[:7]) == ["term", "context", "outcome", *FIGURES, "count"]
    found = line(table, term="group", context="v", outcome="x")
    assert found[FIGURES].tolist() == pytest.approx([3, 1.164, 7.732], abs=1e-3)
    assert found[["count", "total", "against", "other_count", "other_total"]].tolist() == [
        20,
        40,
        "u",
        10,
        40,
    ]
    assert found["p_value"] == pytest.approx(0.0229, abs=1e-4)


def test_counts_as_weights_are_that_many_people():
    data = sp.Corpus(list("xyxy"), end=False, weights=[10, 30, 20, 20], given=list("uuvv"))
    found = line(sp.LogLinear(penalty=0).fit(data).effects(), term="given", outcome="x")
    assert found[FIGURES].tolist() == pytest.approx([3, 1.164, 7.732], abs=1e-3)


def test_each_of_three_outcomes_stands_against_the_other_two():
    counts = {"ux": 10, "uy": 20, "uz": 30, "vx": 30, "vy": 15, "vz": 15}
    found = line(sp.LogLinear(penalty=0).fit(two_groups(counts)).effects(), outcome="x")
    margin = 1.96 * np.sqrt(1 / 10 + 1 / 50 + 1 / 30 + 1 / 30)
    assert found["odds_ratio"] == pytest.approx(5, abs=1e-4)
    assert found[["low", "high"]].tolist() == pytest.approx(5 * np.exp([-margin, margin]), rel=0.02)


@pytest.mark.parametrize("penalty", [0, None])
def test_an_empty_cell_leaves_one_side_open(penalty):
    table = sp.LogLinear(penalty=penalty).fit(two_groups({"ux": 20, "uy": 20, "vy": 40})).effects()
    assert line(table, outcome="x")["low"] == 0 and line(table, outcome="y")["high"] == np.inf
    assert line(table, outcome="x")["odds_ratio"] < 0.1


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize("design", ["plain", "survey", "households"])
def test_coefficients_and_clustered_errors_are_those_of_statsmodels(design):
    rng, count = np.random.default_rng(0), 200
    people = pd.DataFrame(
        {"sex": pd.Categorical(rng.choice(["f", "m"], count), ordered=True), "age": rng.normal(40, 10, count)}
    )
    leaning = 0.5 * (people.sex == "m") + 0.03 * (people.age - 40) + rng.normal(0, 1, count)
    states = (rng.logistic(size=(count, 10)) < leaning.to_numpy()[:, None]).astype(int)
    weights = rng.uniform(0.5, 1.5, count) if design == "survey" else np.ones(count)
    groups = np.arange(count) // (2 if design == "households" else 1)
    data = sp.Corpus(
        states.tolist(), end=False, covariates=people, weights=weights, weight_kind="sampling", groups=groups
    )
    table = sp.LogLinear(["previous", "sex", "age"], penalty=0).fit(data).effects()

    def peer(chosen, columns):
        rows = np.nonzero(chosen)[0]
        features = np.c_[np.ones(len(rows)), columns(rows)].astype(float)
        model = sm.GLM(states[chosen], features, sm.families.Binomial(), var_weights=weights[rows])
        fit = model.fit(cov_type="cluster", cov_kwds={"groups": groups[rows], "use_correction": False})
        return np.exp(np.c_[fit.params, fit.conf_int()])[1:]

    before = np.c_[np.full(count, -1), states[:, :-1]]
    sex, age = peer(before == 0, lambda rows: np.c_[people.sex[rows] == "m", people.age[rows]])
    (previous,) = peer(before < 2, lambda _: before.ravel() == 0)
    for term, expected in (("sex", sex), ("age", age), ("previous", previous)):
        assert line(table, term=term, previous=0, outcome=1)[FIGURES].tolist() == pytest.approx(
            expected, rel=1e-4
        )


def test_default_intervals_cover_a_planted_effect_and_seldom_find_another():
    tables = [
        sp.LogLinear().fit(chain(np.random.default_rng(seed), 200, 8, 3, 3)).effects(full=True)
        for seed in range(20)
    ]
    table = pd.concat(tables, ignore_index=True)
    is_planted = (table["term"] == "group") & (table["previous"] == 0)
    planted, rest = (
        table[is_planted & (table["outcome"] == 1)],
        table[~is_planted & (table["term"] != "previous")],
    )
    assert np.sum((planted["low"] < 3) & (planted["high"] > 3)) >= 17
    assert np.sum(planted["low"] > 1) >= 17
    assert 0.005 < np.mean((rest["low"] > 1) | (rest["high"] < 1)) < 0.06
    assert np.log(planted["odds_ratio"]).mean() == pytest.approx(np.log(3), abs=0.1)
    assert (planted["low"] * planted["high"]).tolist() == pytest.approx((planted["odds_ratio"] ** 2).tolist())


def test_the_penalty_pulls_neither_the_odds_ratio_nor_its_interval():
    data = chain(np.random.default_rng(0), 200, size=2)
    models = sp.LogLinear(["previous", "group"], 1e4), sp.LogLinear(["previous", "group"], 0)
    faded, free = (line(m.fit(data).effects(), term="group", previous=1, outcome=0) for m in models)
    assert faded[FIGURES].tolist() == pytest.approx(free[FIGURES].tolist(), rel=0.03)


@pytest.mark.parametrize(
    ("term", "context", "outcome"),
    [
        ("previous", "a", "b"),
        ("history", "'a' came three steps back, after 'c'", "b"),
        ("position", "step 6, after 'a'", "c"),
        ("duration", "'a' has lasted 6 steps", "b"),
        ("seen", "'a' has occurred, after 'b'", "d"),
        ("recency", "last came 4 steps back", None),
        ("repeat", "came after the same 3 symbols last time", None),
    ],
)
def test_a_planted_rule_is_told_in_words(term, context, outcome):
    table = sp.LogLinear(["previous", term]).fit(ruled(np.random.default_rng(0), 200, RULES[term])).effects()
    found = table[(table["term"] == term) & (table["context"] == context)]
    assert found["low"][[each == outcome for each in found["outcome"]]].item() > 1.2


def test_a_panels_steps_keep_their_names():
    states = np.random.default_rng(0).choice(["work", "school"], (80, 3))
    data = sp.Corpus.from_frame(pd.DataFrame(states, columns=["May", "June", "July"]), columns="May:July")
    contexts = set(sp.LogLinear(["previous", "position"]).fit(data).effects()["context"])
    assert {"June, after work", "July, after school"} <= contexts


def test_one_long_sequence_is_clustered_by_blocks():
    text = sp.Corpus(["".join(np.random.default_rng(0).choice(list("ab"), 5000))], end=False)
    found = line(sp.LogLinear(["previous"]).fit(text).effects(), context="a", outcome="b")
    assert 0.7 < found["low"] < 1 < found["high"] < 1.4
