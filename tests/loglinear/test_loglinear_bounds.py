from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from loglinear_sources import chain, loss, ruled

import seqprob as sp
from seqprob.data.encoded import encode
from seqprob.models.loglinear import model
from seqprob.models.loglinear.design import DesignMatrix
from seqprob.models.loglinear.facts import Facts
from seqprob.testing import check_distribution

FAMILIES = {"loglinear": sp.LogLinear(), "rnn": sp.RNN(hidden=8, layers=1, epochs=1)}


def with_x(values):
    return sp.Corpus(["p", "q"] * 20, end=False, covariates={"x": values * (40 // len(values))})


def test_the_weights_of_a_large_alphabet_follow_the_tokens():
    words = np.random.default_rng(0).integers(300, size=(40, 22))
    fitted = sp.LogLinear().fit(words.tolist())
    outcomes, contexts = len(fitted.vocabulary), len(fitted.keys[1])
    assert len(fitted.coefficients) < model.FEWEST_KEPT + 1.5 * outcomes * contexts
    assert contexts == len(set(words.ravel())) + 1  # every previous symbol, and the start


def test_the_contexts_that_stay_are_the_commonest_by_weight():
    corpus = sp.Corpus(["abx", "cbx", "dbx", "dbx", "ebx"], end=False, weights=[5, 1, 2, 2, 1])
    data = encode(corpus, sp.Vocabulary.from_corpus(corpus))
    terms = model.terms_for(sp.LogLinear(["seen"], penalty=1), data)
    design = DesignMatrix(terms, Facts.of(data), np.empty((5, 0)))
    # The start is the newest at 11 tokens, as is b, which has also occurred at 11; a has at 10, and d at 8.
    design.keep_commonest(5 * design.outcomes, data.token_weights)
    once = terms.blocks[1]
    assert [once.label(key // terms.size) for key in design.keys[1]] == [
        f"'{symbol}' has occurred" for symbol in "abd"
    ]


def test_a_model_without_its_rare_contexts_is_lawful_and_still_learns(monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    train, test = (ruled(rng, 60, lambda text: text[-2:-1], symbols="abcdefgh") for _ in range(2))
    whole = sp.LogLinear().fit(train)
    monkeypatch.setattr(model, "MOST_WHOLE", 0)
    monkeypatch.setattr(model, "FEWEST_KEPT", 0)
    fitted = sp.LogLinear().fit(train)
    assert len(fitted.coefficients) < len(whole.coefficients) / 2
    assert loss(fitted, test) == pytest.approx(loss(whole, test), rel=0.03)
    check_distribution(fitted)
    fitted.save(tmp_path / "m.seqprob")
    assert loss(sp.load(tmp_path / "m.seqprob"), test) == loss(fitted, test)


def test_seen_is_refused_where_it_would_take_minutes():
    text = [np.random.default_rng(0).integers(900, size=2000).tolist()]
    with pytest.raises(sp.SeqprobError, match=r"'seen' would add up .* limit is 64.*terms=\['previous', 'hi"):
        sp.LogLinear().fit(text)


@pytest.mark.parametrize("call", [*(each.fit for each in FAMILIES.values()), sp.explain, sp.compare])
def test_thousands_of_customers_are_refused_with_group_offered(call):
    data = sp.Corpus(
        list(chain(np.random.default_rng(0), 8000, length=4)),
        covariates={"customer": [f"c{row % 3000}" for row in range(8000)]},
    )
    with pytest.raises(sp.SeqprobError, match=r"'customer' has [\d,]+ levels.* is 1,000.*group="):
        call(data)


def test_a_new_level_is_pooled_over_the_commonest():
    levels = [f"c{number}" for number in range(100) for _ in range(3 if number >= 36 else 2)]
    data = sp.Corpus(["pq"[int(level[1:]) % 3 > 0] for level in levels], end=False, given=levels)
    fitted = sp.LogLinear(["given"], penalty=1).fit(data)
    each = np.exp(fitted.log_prob(["p"] * 64, given=[f"c{number}" for number in range(36, 100)]))
    with pytest.warns(sp.SeqprobWarning, match="pooled"):
        assert np.exp(fitted.log_prob(["p"], given=["new"])) == pytest.approx([each.mean()])


@pytest.mark.parametrize("value", [1e200, -1e200, np.inf, 10**400, Decimal("1e400")], ids=range(5))
def test_a_huge_number_is_refused(value):
    with pytest.raises(sp.SeqprobError, match=r"'x' is .* within ±1e\+100"):
        with_x([value, 1])


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_the_unit_of_a_number_does_not_matter_within_the_limits(family):
    plain = loss(family.fit(with_x([0, 1])), with_x([0, 1]))
    for size in (1e100, 1e-99, 2**70):
        assert loss(family.fit(with_x([0, size])), with_x([0, size])) == pytest.approx(plain, rel=1e-4)
    with pytest.raises(sp.SeqprobError, match="'x' runs from 0 to 1e-200"):
        family.fit(with_x([0, 1e-200]))


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_a_number_far_from_training_is_scored_or_refused(family):
    fitted = family.fit(with_x([0, 1]))
    for value in (1e-200, 1e11):
        assert fitted.predict_next(given=[{"x": value}]).sum() == pytest.approx(1)
    for value in (1e40, "1e200", "inf", 1e200, 10**400):
        with pytest.raises(sp.SeqprobError, match=r"'x' is .*(standard deviations|within ±)"):
            fitted.log_prob(["p"], given=[{"x": value}])


def test_long_codes_are_not_merged():
    with pytest.raises(sp.SeqprobError, match="'x' has codes too long"):
        sp.Corpus(["p", "q"], covariates={"x": pd.Categorical([2**60, 2**60 + 1])})


def test_a_fit_keeps_to_one_thread(monkeypatch):
    """numpy's and scipy's pools slow each other tenfold."""
    import threadpoolctl

    from seqprob.models.loglinear.fitting import RidgeFit

    seen, minimise = set(), RidgeFit.minimise

    def watched(*arguments, **options):
        seen.update(
            pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"
        )
        return minimise(*arguments, **options)

    monkeypatch.setattr(RidgeFit, "minimise", watched)
    with threadpoolctl.threadpool_limits(2):
        sp.LogLinear().fit(["abab", "abb"] * 5)
    assert seen == {1}
