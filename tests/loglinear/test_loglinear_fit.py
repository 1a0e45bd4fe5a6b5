import itertools
import pickle
from dataclasses import replace

import numpy as np
import pytest
from loglinear_sources import RULES, after_longest_match, chain, loss, ruled, run_length
from sklearn.linear_model import LogisticRegression

import seqprob as sp
from seqprob.data.encoded import encode
from seqprob.models.loglinear import facts
from seqprob.models.loglinear.design import DesignMatrix
from seqprob.models.loglinear.fitting import RidgeFit
from seqprob.models.loglinear.model import terms_for
from seqprob.testing import check_distribution

NAMES = sp.datasets.names()[::25]
# The table of effects takes a regression for each symbol, so it is far quicker with few of them.
FEW_LETTERS = [name for name in sp.datasets.names() if set(name) <= set("aeilmnr")]


def test_the_facts_are_those_of_the_definitions():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("abc"), 60, p=[0.7, 0.2, 0.1])) for _ in range(8)] + ["ab" * 30]
    found = facts.Facts.of(encode(sp.Corpus(texts), sp.Vocabulary("abc", end=False, unknown=False)))
    for token, prefix in enumerate(text[:stop] for text in texts for stop in range(60)):
        padded = "^^^" + prefix
        newest = max("^" + prefix, key=padded.index)
        symbols = *padded[:-4:-1], padded.rstrip(prefix[-1:])[-1], newest
        assert found.head[token].tolist() == [
            *map("abc^".index, symbols),
            (prefix and run_length(prefix)) or 0,
            len(prefix),
        ]
        length, follower = after_longest_match(prefix) if prefix else (0, None)
        for outcome, symbol in enumerate("abc"):
            gap, rank, share, balance, match = np.unravel_index(found.own[token, outcome], facts.OWN_SHAPE)
            count = prefix.count(symbol)
            assert found.counts[token, outcome] == np.sum(count >= facts.COUNTS)
            assert match == np.sum(length * (symbol == follower) >= facts.MATCHES)
            if count:
                assert gap == np.sum(len(prefix) - prefix.rfind(symbol) >= facts.GAPS)
                assert rank == len(set(prefix[prefix.rfind(symbol) :]))
                assert share == np.sum(100 * count >= facts.PERCENTS * len(prefix))
                assert balance == 3 + np.clip(count - prefix.count(prefix[-1]), -2, 2)
            else:
                assert gap == rank == share == balance == 0


def test_previous_alone_is_the_maximum_likelihood_chain():
    data = sp.Corpus(["", "ab", "aabba", "bba", "baab"], weights=[1, 2, 1, 3, 1])
    fitted, markov = sp.LogLinear(["previous"], penalty=0).fit(data), sp.Markov(pseudocount=0).fit(data)
    assert fitted.log_prob(data) == pytest.approx(markov.log_prob(data), abs=1e-4)
    assert fitted.free_parameters == 3 * 2
    assert fitted.aic(data) == pytest.approx(markov.aic(data), abs=1e-3)
    assert fitted.bic(data) == pytest.approx(markov.bic(data), abs=1e-3)


def test_a_fixed_penalty_is_scikit_learns_ridge():
    data = chain(np.random.default_rng(0), 300, length=1)
    frame = data.covariates
    features = np.c_[
        frame.group == "u", frame.group == "v", (frame.age - frame.age.mean()) / frame.age.std(ddof=0)
    ]
    peer = LogisticRegression(C=1 / 30, tol=1e-10).fit(features, [row[0] for row in data])
    vocabulary = sp.Vocabulary.from_corpus(data, unknown=False)
    fitted = sp.LogLinear(["group", "age"], penalty=30).fit(data, vocabulary=vocabulary)
    assert np.exp(fitted.next_log_probs(fitted.start(300, data.given))) == pytest.approx(
        peer.predict_proba(features), abs=2e-4
    )


@pytest.mark.filterwarnings("error")
def test_a_fit_that_runs_out_of_steps_says_so(monkeypatch):
    model = sp.LogLinear(["previous", "position"], penalty=1)
    converged = model.fit(NAMES)
    monkeypatch.setattr("seqprob.models.loglinear.model.FIXED_PENALTY_ROUNDS", 1)
    with pytest.warns(sp.SeqprobWarning, match="penalty=1 did not converge"):
        stopped = model.fit(NAMES)
    assert stopped.log_prob(NAMES) != pytest.approx(converged.log_prob(NAMES), abs=1e-3)


@pytest.mark.parametrize("term", RULES)
def test_each_term_learns_a_rule_of_its_kind(term):
    rng = np.random.default_rng(1)
    train, test = ruled(rng, 200, RULES[term]), ruled(rng, 100, RULES[term])
    base = [] if term == "previous" else ["previous"]
    without, alone, every = (
        loss(sp.LogLinear(terms).fit(train), test) for terms in (base, [*base, term], None)
    )
    assert alone < without - 0.04
    assert every < alone + 0.02


def test_terms_that_add_nothing_fade_out():
    train, test = chain(np.random.default_rng(2), 1500).split([0.4, 0.6])
    fitted, markov = sp.LogLinear().fit(train), sp.Markov().fit(train)
    assert loss(fitted, test) < loss(markov, test) + 0.004
    assert markov.free_parameters - 3 < fitted.parameters < len(fitted.coefficients) / 25


def test_the_effective_parameters_fall_from_the_rank_as_the_penalty_rises():
    data = chain(np.random.default_rng(3), 200)
    sizes = [
        sp.LogLinear(["previous", "group"], penalty).fit(data).free_parameters for penalty in (0, 30, 1e5)
    ]
    assert sizes[0] == 5 * 2 * 3
    assert sizes[0] + 5 > sizes[1] > 10 and sizes[2] < 5


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (sp.LogLinear(), NAMES),
        (sp.LogLinear([]), NAMES),
        (sp.LogLinear(["duration", "seen", "repeat"]), NAMES),
        (sp.LogLinear(penalty=0), ["ab", "", "abba", "b"]),
        (sp.LogLinear(), sp.Corpus(["abcab" * 300], end=False)),
        (sp.LogLinear(), sp.Corpus(["a"], end=False)),
        (sp.LogLinear(), [""]),
        (sp.Mixture([sp.LogLinear(), sp.Markov()]), FEW_LETTERS),
    ],
)
def test_it_obeys_the_laws(model, data):
    check_distribution(model.fit(data), length=30)


def test_stepping_agrees_with_scoring_beyond_the_window_of_repeats():
    rng = np.random.default_rng(0)
    parts = ["".join(rng.choice(list("abc"), size)) for size in (30, 990)]
    fitted = sp.LogLinear(["repeat"]).fit(sp.Corpus([parts[0] * 5], end=False))
    for text, is_near in (
        (parts[0] + parts[1][:900] + parts[0], True),
        (parts[0] + parts[1] + parts[0], False),
    ):
        score = fitted.token_log_probs([text])["log_prob"].to_numpy()
        assert np.log(fitted.predict_next(text[:-1])[text[-1]]) == pytest.approx(score[-1])
        assert (score[-5:].mean() > -0.2) == is_near


def test_all_sequences_sum_to_one():
    fitted = sp.LogLinear().fit(sp.Corpus(["abab", "aabb", "bbba"] * 5, end=False))
    every = list(itertools.product(fitted.vocabulary.outcomes, repeat=5))
    assert np.exp(fitted.log_prob(every)).sum() == pytest.approx(1)


def test_a_weight_is_that_many_copies_in_any_order():
    names, weights = FEW_LETTERS[:60], np.random.default_rng(0).integers(1, 4, 60)
    weighted = sp.LogLinear().fit(sp.Corpus(names, weights=weights))
    copied = sp.LogLinear().fit(np.repeat(names, weights)[::-1].tolist())
    assert weighted.log_prob(names) == pytest.approx(copied.log_prob(names), abs=1e-9)
    assert weighted.effects()["low"].to_numpy() == pytest.approx(copied.effects()["low"].to_numpy(), rel=1e-5)


def test_a_saved_model_has_its_effects_and_none_of_the_data(tmp_path):
    fitted = sp.LogLinear().fit(chain(np.random.default_rng(0), 50))
    sent = pickle.loads(pickle.dumps(fitted))
    fitted.save(tmp_path / "model")
    assert sp.load(tmp_path / "model").effects().equals(sent.effects())
    assert fitted.training.data is None


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sp.LogLinear("previous"), "a list of names"),
        (lambda: sp.LogLinear(penalty=-1), "at least 0"),
        (lambda: sp.LogLinear(["duraton"]).fit(NAMES), "'duraton'. Did you mean 'duration'"),
        (lambda: sp.LogLinear(["sex"]).fit(chain(np.random.default_rng(0), 9)), "'sex'.*are group and age"),
        (lambda: sp.LogLinear().fit([list(range(2000))]), "2,002. Use a smaller vocabulary"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises(sp.SeqprobError, match=message):
        make()


def test_diagnose_asks_for_terms_only_where_they_help():
    rng, model = np.random.default_rng(0), sp.LogLinear(["previous"])
    assert sp.diagnose(model, ruled(rng, 200, RULES["duration"])).verdict == "too simple"
    assert sp.diagnose(model, ruled(rng, 200, RULES["previous"])).verdict == "balanced"


@pytest.mark.parametrize("terms", [None, ["previous", "recency", "group"], ["seen", "history", "age"]])
def test_looking_weights_up_agrees_with_the_design_matrix(terms):
    rng = np.random.default_rng(0)
    fitted, new = sp.LogLinear(terms).fit(chain(rng, 10, length=8)), chain(rng, 20, length=30)
    fitted = replace(fitted, coefficients=rng.normal(size=len(fitted.coefficients)))
    data = encode(new, fitted.vocabulary)
    design = DesignMatrix(fitted.terms, facts.Facts.of(data), fitted.terms.coding.matrix(data), fitted.keys)
    expected = design.log_probs(fitted.coefficients)[np.argsort(design.order), data.tokens]
    assert fitted.score_tokens(data) == pytest.approx(expected, abs=1e-10)


def test_a_few_steps_come_near_the_optimum():
    """With the Hessian's diagonal as the only scaling, 15 steps leave over 100 nats."""
    corpus = sp.datasets.tickets(n=300)
    data = encode(corpus, sp.Vocabulary.from_corpus(corpus))
    terms = terms_for(sp.LogLinear(penalty=3), data)
    design = DesignMatrix(terms, facts.Facts.of(data), terms.coding.matrix(data))
    fit, objectives = RidgeFit(design, data.tokens, data.token_weights, 0), []
    for steps in (15, 500):
        fit.minimise(steps, 1e-8)
        objectives.append(fit.loss + fit.penalties[design.block_of] @ fit.coefficients**2 / 2)
    assert 0 < objectives[0] - objectives[1] < 10
