import numpy as np
import pandas as pd
import pytest
from loglinear_sources import chain, loss

import seqprob as sp
from seqprob.testing import check_distribution

PEOPLE = chain(np.random.default_rng(0), 400, odds_ratio=20)
MODELS = {"loglinear": sp.LogLinear(), "rnn": sp.RNN(hidden=16, layers=1, epochs=12)}


@pytest.fixture(scope="module", params=MODELS)
def fitted(request):
    return MODELS[request.param].fit(PEOPLE)


def after_zero(fitted, **covariates):
    return fitted.predict_next([2, 0], given=[covariates])


def test_the_planted_effect_is_learned(fitted):
    u, v = (after_zero(fitted, group=group, age=40)[1] for group in "uv")
    assert v / (1 - v) > 3 * u / (1 - u)


def test_the_laws_hold_with_new_levels_and_empty_cells(fitted):
    given = [
        {"group": "u", "age": 30},
        {"group": "v", "age": None},
        {"group": "new", "age": 50.5, "other": 1},
    ]
    check_distribution(fitted, given=given)


def test_a_new_level_gets_a_warning_and_the_pooled_prediction(fitted):
    shares = PEOPLE.covariates["group"].value_counts(normalize=True)
    pooled = sum(share * after_zero(fitted, group=group, age=33) for group, share in shares.items())
    with pytest.warns(sp.SeqprobWarning, match="'group' as 'w'.*pooled"):
        assert after_zero(fitted, group="w", age=33).tolist() == pytest.approx(pooled.tolist(), abs=2e-3)


def test_an_absent_covariate_is_named(fitted):
    for call in (fitted.log_prob, lambda rows: fitted.sample(length=2), fitted.token_log_probs):
        with pytest.raises(sp.SeqprobError, match="covariates 'group' and 'age'"):
            call([[0]])
    with pytest.raises(sp.SeqprobError, match="'age' is absent from input 0"):
        after_zero(fitted, group="u")
    with pytest.raises(sp.SeqprobError, match="'age' is a number, not 'old'"):
        after_zero(fitted, group="u", age="old")
    with pytest.raises(sp.SeqprobError, match="a list of inputs"):
        fitted.predict_next(given={"group": "u", "age": 3})


def test_a_frame_serves_as_given_whatever_its_columns_order(fitted):
    frame = PEOPLE.covariates[["age", "group"]]
    assert fitted.log_prob(list(PEOPLE), given=frame) == pytest.approx(fitted.log_prob(PEOPLE))


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_without_input_is_the_fit_to_the_bare_sequences(model):
    data, bare = PEOPLE[:60], sp.Corpus(list(PEOPLE[:60]), end=False)
    assert loss(model.without_input().fit(data), bare) == loss(model.fit(bare), bare)


def test_a_network_tells_apart_sequences_that_it_packs_end_to_end():
    rng = np.random.default_rng(0)
    letters = rng.choice(["a", "b"], 400).tolist()
    data = sp.Corpus([letter * int(rng.integers(1, 9)) for letter in letters], covariates={"letter": letters})
    fitted = sp.RNN(hidden=16, layers=1, epochs=10).fit(data)
    assert min(fitted.predict_next(given=[{"letter": letter}])[letter] for letter in "ab") > 0.9


@pytest.mark.parametrize("values", [["a", None, "b"], [1.5, np.nan, 2.5], pd.array([1, None, 2], "Int64")])
def test_empty_cells_are_a_level_of_their_own(values):
    frame = pd.concat([pd.DataFrame({"x": values})] * 30)
    fitted = sp.LogLinear().fit(sp.Corpus(["p", "q", "p"] * 30, end=False, covariates=frame))
    assert fitted.predict_next(given=[{"x": None}])["q"] > 0.9
    assert "(empty)" in set(fitted.effects()["context"])


def test_a_categorical_of_numbers_is_a_category_however_it_is_spelled():
    frame = pd.DataFrame({"region": [2, 10, 30] * 30, "flag": [True, False] * 45}).astype(
        {"region": "category"}
    )
    fitted = sp.LogLinear().fit(sp.Corpus(["p", "q", "p"] * 30, end=False, covariates=frame))
    for region, flag in ((10, True), (10.0, "True"), ("10", np.True_)):
        assert fitted.predict_next(given=[{"region": region, "flag": flag}])["q"] > 0.9
    assert set(fitted.effects().query("term == 'region'")["against"]) == {"2"}


def test_a_covariate_may_have_the_name_of_a_term():
    data = sp.Corpus(["p", "q"] * 20, end=False, covariates={"position": ["boss", "clerk"] * 20})
    assert set(sp.LogLinear().fit(data).effects()["term"]) == {"position (covariate)"}
    assert not sp.LogLinear(["position"]).fit(data).conditional


def test_a_categorical_input_is_a_term_and_other_inputs_are_left_with_a_warning():
    fitted = sp.LogLinear().fit(sp.Corpus(["aa", "bb"] * 20, given=["north", "south"] * 20))
    assert fitted.greedy(given=["south", "north"]) == ["bb", "aa"]
    with pytest.warns(sp.SeqprobWarning, match="ignores these inputs"):
        assert not sp.LogLinear().fit(sp.datasets.dates(150)).conditional


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": {"x": [1]}}, "2 sequences but 1 rows"),
        ({"covariates": "sex"}, "is a DataFrame"),
        ({"covariates": {"x": [1, np.inf]}}, "'x' is inf"),
        ({"covariates": {"x": [{1}, {2}]}}, "one category or number"),
        ({"covariates": pd.DataFrame([[1, 2]] * 2, columns=["x", "x"])}, "named 'x'"),
        ({"covariates": {"x": [1, 2]}, "given": "ab"}, "cannot both be set"),
    ],
)
def test_bad_covariates_are_refused(options, message):
    with pytest.raises(sp.SeqprobError, match=message):
        sp.Corpus(["a", "b"], **options)


def test_an_id_is_no_covariate():
    with pytest.raises(sp.SeqprobError, match="'name' has 150 levels"):
        sp.LogLinear().fit(sp.Corpus(["a"] * 150, covariates={"name": [f"n{n}" for n in range(150)]}))


@pytest.mark.parametrize("sequences", [list(PEOPLE[:50]), [[0, 1] * 600] * 3], ids=["many", "long"])
def test_covariates_follow_their_rows_and_leave_the_split_alone(sequences):
    bare = sp.Corpus(sequences, ids=range(len(sequences)))
    data = sp.Corpus(sequences, ids=bare.ids, covariates={"half": [n // 2 for n in bare.ids]})
    for part, same in zip(data.split(), bare.split(), strict=True):
        assert (list(part), part.ids) == (list(same), same.ids)
        assert part.covariates["half"].tolist() == [n // 2 for n in part.ids]


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        ({"a": list("uv") * 20, "b": list("xy") * 20}, "'b' follows, wholly or in part"),
        ({"age": [*range(39), 99999]}, "'age' is mostly .* but also 99999"),
    ],
)
def test_doubtful_covariates_get_a_warning(covariates, message):
    with pytest.warns(sp.SeqprobWarning, match=message):
        sp.LogLinear().fit(sp.Corpus(["ab"] * 40, covariates=covariates))


@pytest.mark.filterwarnings("error")
def test_a_level_is_known_in_any_files_spelling():
    data = sp.Corpus(list("pqp") * 20, covariates={"code": ["A", "01", "02"] * 20, "ok": [True, False] * 30})
    assert sp.LogLinear().fit(data).predict_next(given=[{"code": 1, "ok": "TRUE"}])["q"] > 0.9


def test_a_frames_column_of_numbers_may_have_gaps_but_no_slips():
    assert sp.Corpus(["a"] * 21, covariates={"age": ["NA", *range(20)]}).given[:2] == [
        {"age": None},
        {"age": 0},
    ]
    with pytest.raises(sp.SeqprobError, match="'age' holds numbers, but also 'unknown'"):
        sp.Corpus(["a"] * 21, covariates={"age": ["unknown", *range(20)]})
