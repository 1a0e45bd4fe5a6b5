"""LatentClasses against planted classes, Bayes' rule by hand and a logistic regression."""

import numpy as np
import pytest

import seqprob as sp
from seqprob.cli.spec import parse_spec
from seqprob.models.combining.class_search import adjusted_rand_index
from seqprob.testing import check_distribution

pytestmark = pytest.mark.filterwarnings("error::seqprob.SeqprobWarning")


def chains(labels, length=30, seed=0):
    rng = np.random.default_rng(seed)
    tables, steps = rng.dirichlet(np.ones(4), (labels.max() + 1, 4)), np.zeros((len(labels), length), int)
    for t in range(1, length):
        steps[:, t] = (tables[labels, steps[:, t - 1]].cumsum(-1) < rng.random((len(labels), 1))).sum(-1)
    return steps.tolist()


def panel(labels, length=16, seed=0):
    rng = np.random.default_rng(seed)
    tables = rng.dirichlet(np.full(3, 0.7), (labels.max() + 1, length))
    return (tables[labels].cumsum(-1) < rng.random((len(labels), length, 1))).sum(-1).tolist()


def planted(classes, rows=240):
    shares = np.arange(classes + 1, 1, -1)
    return np.repeat(np.arange(classes), rows * shares // shares.sum())


def agreement(fitted, data, labels):
    return adjusted_rand_index(fitted.membership(data).argmax(axis=1), labels, np.ones(len(labels)))


@pytest.mark.parametrize("classes", [1, 3])
@pytest.mark.parametrize(("make", "end"), [(chains, True), (panel, False)])
def test_planted_classes_and_their_number_are_found(make, end, classes):
    labels = planted(classes)
    data = sp.Corpus(make(labels), end=end)
    fitted = sp.LatentClasses(restarts=6).fit(data)
    assert fitted.classes["share"].tolist() == pytest.approx(np.bincount(labels) / len(labels), abs=0.03)
    assert agreement(fitted, data, labels) > 0.9
    assert fitted.stability is None if classes == 1 else fitted.stability > 0.9


def test_a_panel_from_one_sticky_chain_has_one_class():
    moves = np.random.default_rng(0).random((300, 20)) < np.r_[0.5, np.full(19, 0.03)]
    with pytest.warns(sp.SeqprobWarning, match="One Markov chain accounts"):
        fitted = sp.LatentClasses(restarts=2).fit(sp.Corpus(moves.cumsum(axis=1) % 2, end=False))
    assert len(fitted.classes) == 1


def test_classes_that_are_not_there_get_a_warning():
    with pytest.warns(sp.SeqprobWarning, match="3 classes are unstable.*fewer than 3 classes, or none"):
        sp.LatentClasses(classes=3, restarts=2).fit(chains(planted(1, 60)))


def test_another_family_finds_what_a_chain_cannot():
    rng, labels = np.random.default_rng(0), planted(2, 60)
    steps = rng.integers(2, size=(60, 40))
    for t in range(2, 40):
        steps[:, t] = steps[:, t - 1] ^ steps[:, t - 2] ^ labels ^ (rng.random(60) < 0.1)
    data = sp.Corpus(steps, end=False)
    assert agreement(sp.LatentClasses(sp.Markov(order=2), classes=2).fit(data), data, labels) == 1


def test_scores_and_membership_follow_bayes_rule():
    fitted = sp.LatentClasses(classes=2, restarts=2).fit(chains(planted(2, 60)))
    new = sp.Corpus([[0, 1, 2], [0, sp.GAP, 3, 3], [0, 2], [0, 3]], finished=[True, True, False, None])
    joint = np.exp([each.log_prob(new) for each in fitted.components]).T * fitted.classes["share"].to_numpy()
    assert fitted.membership(new) == pytest.approx(joint / joint.sum(axis=1, keepdims=True))
    assert np.exp(fitted.log_prob(new)) == pytest.approx(joint.sum(axis=1))


def test_odds_ratios_of_clear_classes_are_those_of_the_two_by_two_table():
    cells = np.array([90, 30, 20, 60])
    data = sp.Corpus(["aaaaaaaa", "abababab"] * 2, end=False, weights=cells, covariates={"x": [*"uuvv"]})
    found = sp.LatentClasses(sp.Markov(), classes=2, restarts=1).fit(data).effects().loc["x: v against u", 1]
    margin = 1.96 * np.sqrt(np.sum(1 / cells))  # Woolf's interval
    assert found.tolist() == pytest.approx(9 * np.exp([0, -margin, margin]), rel=0.02)


def test_overlapping_classes_do_not_shrink_the_odds_ratio():
    rng = np.random.default_rng(0)
    age = rng.normal(40, 10, 3000)
    labels = (rng.random(3000) < 1 / (1 + np.exp(0.5 - 0.1 * (age - 40)))).astype(int)
    steps = 1 * (rng.random((3000, 6)) < np.where(labels, 0.72, 0.28)[:, None])
    fitted = sp.LatentClasses(classes=2, restarts=1).fit(sp.Corpus(steps, end=False, covariates={"age": age}))
    _, low, high = fitted.effects().loc["age: for each 1 more", 1]
    assert low < np.exp(0.1) < high and high - low < 0.04


def test_a_group_has_one_class():
    labels, birds = planted(2, 30).repeat(12), np.arange(30).repeat(12)
    data = sp.Corpus(chains(labels, 4), groups=birds, covariates={"dose": np.arange(360) % 2})
    with pytest.warns(sp.SeqprobWarning, match="varies within groups"):
        fitted = sp.LatentClasses(restarts=4).fit(data)
    assert fitted.classes["count"].tolist() == [18, 12] and agreement(fitted, data, labels) == 1
    assert agreement(fitted, list(data), labels) < 0.9


def test_gaps_and_open_cases_make_no_class_of_their_own():
    rng, labels = np.random.default_rng(0), planted(2, 100)
    rows = [[sp.GAP if rng.random() < 0.1 else each for each in row] for row in chains(labels)]
    is_open = np.arange(100) % 3 == 0
    data = sp.Corpus(
        [row[: 30 - 10 * cut] for row, cut in zip(rows, is_open, strict=True)], finished=~is_open
    )
    assert agreement(sp.LatentClasses(restarts=2).fit(data), data, labels) > 0.9


def test_descriptions_the_picture_and_absorbing_states():
    rows = [["well"] * 2 + ["$ill$"] * 4, ["well"] + ["dead"] * 5]
    fitted = sp.LatentClasses().fit(sp.Corpus(rows, weights=[30, 20], end=False, absorbing="dead"))
    assert fitted.classes["typical"].tolist() == ["well ×2 › $ill$ ×4", "well › dead ×5"]
    assert fitted.classes["description"][1] == "Most often well, then dead (dead 83%, well 17% of all steps)"
    figure = fitted.plot()
    assert [ax.get_title("left") for ax in figure.axes] == ["Class 0 (60%)", "Class 1 (40%)"]
    assert {text.get_text() for text in figure.legends[0].texts} == {"well", "$ill$", "dead"}


@pytest.mark.parametrize("model", [None, sp.Markov(pseudocount=0)])
@pytest.mark.parametrize("end", [True, False])
def test_it_is_a_distribution(model, end):
    rows = ["abc", "abb", "cab", "cca"] + ["", "ba"] * end
    data = sp.Corpus(rows, end=end, covariates={"x": [*"uuvvuv"][: len(rows)]})
    with pytest.warns(sp.SeqprobWarning, match="too little data"):
        fitted = sp.LatentClasses(model, 2, restarts=1).fit(data)
    check_distribution(fitted, given=[{"x": "u"}, {"x": "new"}])


def test_specs_and_bad_settings():
    assert parse_spec("latentclasses(markov(order=2), classes=3)") == sp.LatentClasses(sp.Markov(order=2), 3)
    with pytest.raises(sp.SeqprobError, match="write classes=4"):
        sp.LatentClasses(4)
    with pytest.raises(sp.SeqprobError, match="3 classes are too many for 2 sequences"):
        sp.LatentClasses(classes=3).fit(["ab", "ba"])
    with pytest.warns(sp.SeqprobWarning, match="too few sequences"):
        assert len(sp.LatentClasses().fit(["ab", "ba"]).classes) == 1
