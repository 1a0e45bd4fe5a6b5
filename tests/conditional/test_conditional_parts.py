"""Strata and Bayes' rule against hand calculations, and inputs that will not do."""

import numpy as np
import pytest

import seqprob as sp
from seqprob.testing import check_distribution

TINY = {"width": 8, "epochs": 1}
COUNTING = sp.Markov(order=0, pseudocount=0)


def test_each_stratum_is_its_own_fit_and_a_new_one_gets_the_mixture():
    data = sp.Corpus(["aab", "b"], end=False, weights=[3, 1], given=["north", "south"])
    fitted = sp.Stratified(COUNTING).fit(data)
    assert np.exp(fitted.log_prob(["a", "a"], given=["north", "south"])) == pytest.approx([2 / 3, 0])
    with pytest.warns(sp.SeqprobWarning, match="west"):
        assert fitted.predict_next(given=["west"])["a"] == pytest.approx(3 / 4 * 2 / 3)
    check_distribution(fitted, given=["north", "south", "west"])


def test_a_generative_classifier_is_bayes_rule():
    data = sp.Corpus(["x", "x", "y"], unit="label", given=["a", "a", "ab"], given_unit="char")
    fitted = sp.Classifier(generative=COUNTING).fit(data)
    x, y = 2 / 3 * (1 / 2) ** 2, 1 / 3 * (1 / 3) ** 2  # the label, then "a" and the end
    assert fitted.predict_next(given=["a"])["x"] == pytest.approx(x / (x + y), abs=1e-6)
    check_distribution(fitted, given=["a", "ab", ""])


def test_a_tagger_reads_an_unseen_word_by_its_ending():
    stems = ["".join(row) for row in np.random.default_rng(0).choice(list("bcklmt"), (300, 4))]
    words = [f"{stem}ing {stem}s" if n % 2 else f"{stem}s {stem}ing" for n, stem in enumerate(stems)]
    tags = ["V N" if n % 2 else "N V" for n in range(300)]
    fitted = sp.Tagger(width=16, epochs=4, learning_rate=0.02).fit(sp.Corpus(tags, unit="word", given=words))
    assert fitted.greedy(given=["zorping wugs", "wugs zorping"]) == ["V N", "N V"]
    with pytest.raises(sp.SeqprobError, match="calls for 2"):
        fitted.log_prob(["V"], given=["zorping wugs"])
    assert fitted.log_prob(["V"], given=["zorping wugs"], finished=False) > np.log(0.5)


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (sp.EncoderDecoder(**TINY), ["ab"], "needs an input"),
        (sp.Classifier(**TINY), sp.Corpus(["ab"], given=["x"]), "one symbol"),
        (sp.Tagger(**TINY), sp.Corpus(["ab"], given=["xyz"]), "calls for 3"),
        (sp.Captioner(**TINY), sp.Corpus(["ab"], given=["missing.png"]), "missing.png"),
        (sp.Captioner(**TINY), sp.Corpus(["a", "b"], given=[[1.0, 2.0], [1.0, np.nan]]), "NaN"),
        (sp.Classifier(**TINY), sp.Corpus([[0], [1]], given=[np.ones((3, 2)), np.ones((2, 5))]), "features"),
        (sp.Classifier(generative=COUNTING), sp.Corpus([[0]], given=[np.ones((3, 2))]), "model of symbols"),
    ],
)
def test_data_of_the_wrong_shape_is_explained(model, data, message):
    with pytest.raises(sp.SeqprobError, match=message):
        model.fit(data)
