"""A single fit: its figures, its picture, how it shows, and the errors for other libraries' habits."""

import pickle
import warnings
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import seqprob as sp

WORDS = ["ab", "ab", "abb", "ba", "b", "aab"] * 5
PANEL = sp.Corpus([["school"] * n + ["work"] * (6 - n) for n in (1, 2, 3, 4)] * 8, end=False)
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


def test_evaluate_by_hand():
    fitted = sp.Markov(order=0, pseudocount=0).fit(["a", "a", "b"])  # a 1/3, b 1/6, END 1/2
    found = fitted.evaluate(sp.Corpus(["ab", "a"], weights=[2, 1]))
    total = 2 * np.log(1 / 36) + np.log(1 / 6)
    bound = -(2 * np.log(2 / 3) + np.log(1 / 3)) / 6
    assert list(found.index) == ["log_likelihood", "nats_per_token", "perplexity", "bound_nats", "novelty"]
    assert found.tolist() == pytest.approx([total, -total / 8, np.exp(-total / 8), bound, 1 - 1 / 6 - 1 / 12])


def test_evaluate_agrees_with_a_study():
    train, valid, test = sp.datasets.names()[::50].split()
    results = sp.compare(train, valid=valid, test=test, models={"m": sp.Markov()}, effort="quick", n_jobs=1)
    found = results.fitted["m"].evaluate(test, train=train)
    row = results.table.rename(columns={"holdout_ll": "log_likelihood"}).loc["m", found.index]
    assert found.tolist() == pytest.approx(row.tolist())


def test_the_training_data_stays_out_of_files_and_pickles(tmp_path):
    fitted = sp.Markov().fit(sp.Corpus(["ab", "ba"], ids=["secret", "other"]))
    fitted.save(tmp_path / "m")
    assert b"secret" not in pickle.dumps(fitted)
    for copy in sp.load(tmp_path / "m"), pickle.loads(pickle.dumps(fitted)):
        with pytest.warns(sp.SeqprobWarning, match="train="):
            assert copy.evaluate(["ab"]).isna().tolist() == [False] * 3 + [True] * 2
        assert copy.evaluate(["ab"], train=["ab", "ba"]).equals(fitted.evaluate(["ab"]))


def test_covariates_that_a_family_drops():
    corpus = sp.Corpus(["a", "b"] * 10, covariates={"kind": ["x", "y"] * 10})
    with pytest.warns(sp.SeqprobWarning, match="does not use the covariates") as caught:
        blind = sp.Mixture([sp.Markov(), sp.Markov(0)]).fit(corpus)
    assert len(caught) == 1
    assert blind.evaluate(corpus)["bound_nats"] == pytest.approx(np.log(2) / 2)
    with warnings.catch_warnings(action="error", category=sp.SeqprobWarning):
        sp.LogLinear().without_input().fit(corpus)
        found = sp.LogLinear().fit(corpus).evaluate(corpus)
    assert found["bound_nats"] == 0 and np.isnan(found["novelty"])


def images(figure):
    return [np.asarray(image.get_array()) for ax in figure.axes for image in ax.images]


def test_a_chain_is_drawn_with_repeats_on_the_diagonal():
    (image,) = images(sp.Markov(pseudocount=0).fit(sp.Corpus(["abbbb"], end=False)).plot())
    assert image.tolist() == [[1, 0], [0, 1], [0, 1]]


def test_a_fit_without_tables_shows_its_draws():
    (image,) = images(sp.Empirical().fit(["ab", "ab", "ab", "b"]).plot())
    assert image == pytest.approx(np.array([[0.75, 0.25, 0], [0, 1, 0], [0, 0, 1]]), abs=0.06)
    (long,) = images(sp.Empirical().fit(["a" * 150]).plot())
    assert long.tolist() == [[1, 0], [1, 0]]  # a draw that is cut off has not ended


@pytest.mark.parametrize(
    ("model", "data", "panels"),
    [
        (sp.NGram(), PANEL, 1),
        (sp.Markov(order=0), WORDS, 1),
        (sp.Markov(by_position=True), PANEL, 1),
        (sp.ContextTree(), WORDS, 1),
        (sp.LogLinear(), PANEL, 1),
        (sp.Automaton(states=2, restarts=1), WORDS, 2),
        (sp.RNN(epochs=1, hidden=4), WORDS, 2),
        (sp.Stratified(sp.NGram()), sp.Corpus(WORDS, given=["x", "y"] * 15), 1),
        (sp.Classifier(sp.NGram()), sp.Corpus(["x", "y"] * 15, unit="label", given=WORDS), 1),
    ],
    ids=lambda value: str(value)[:20],
)
def test_families_draw_and_show(model, data, panels):
    fitted = model.fit(data)
    assert len(fitted.plot().subfigs) == panels
    assert np.isfinite(fitted.evaluate(data)["nats_per_token"])
    assert len(repr(fitted)) < 150 and len(repr(model)) < 60 and "fitted" in fitted._repr_html_()


def test_figures_take_a_corpus_or_a_fit():
    hmm = sp.HMM(states=2, restarts=1).fit(WORDS)
    assert sp.figures.state_distribution(PANEL).get_ylabel() == "Share of sequences"
    assert sp.figures.index_plot(PANEL).get_ylabel() == "Sequences"
    assert sp.figures.learned(hmm, table="transition").images[0].get_array()[1:].data == pytest.approx(
        hmm.transition
    )
    assert sp.figures.learning_curves(hmm).lines[0].get_ydata()[-1] == hmm.history["train_nats"].iloc[-1]
    for name in sp.figures.__all__:
        for wrong in sp.datasets.names()[:300], sp.NGram().fit(WORDS), WORDS:
            with pytest.raises(sp.SeqprobError, match=f"{name} takes"):
                getattr(sp.figures, name)(wrong)


def test_a_notebook_shows_users_text_as_text():
    corpus = sp.Corpus(
        [[MARKUP, "b"] * 3, ["b", MARKUP] * 2] * 20,
        ids=[f"{MARKUP}{n}" for n in range(40)],
        covariates={MARKUP: [MARKUP, "x"] * 20},
    )
    for shown in corpus, sp.Markov().fit(list(corpus)), sp.explain(corpus):
        parser, tags = HTMLParser(), []
        parser.handle_starttag = lambda tag, _, tags=tags: tags.append(tag)
        parser.feed(html := shown._repr_html_())
        assert "table" in tags and "img" not in tags and "&lt;img" in html
    assert "0 sequences" in corpus[:0]._repr_html_()


def test_segments():
    xy = sp.Vocabulary("xy", unknown=False)
    hmm = sp.HMMDistribution([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1]], xy)
    runs = hmm.segments(["xxxyyyy", "", "yy"])
    assert runs.iloc[:, :4].to_numpy().tolist() == [[0, 0, 3, 0], [0, 3, 7, 1], [2, 0, 2, 1]]
    assert runs["probability"][1] == pytest.approx(hmm.posterior("xxxyyyy")[3:7, 1].mean())


def test_emissions_are_labelled_with_whole_words():
    name = "Assign seriousness of the incoming ticket"
    hmm = sp.HMMDistribution([1], [[1]], [[1]], sp.Vocabulary([name], unit=None, end=False, unknown=False))
    assert hmm.plot_emissions().get_xticklabels()[0].get_text().split() == name.split()


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: sp.NGram(order=3), TypeError, "order plus one"),
        (lambda: sp.HMM(n_components=4), TypeError, "Use states="),
        (lambda: sp.MarkovMixture(n_components=4), TypeError, "Use clusters="),
        (lambda: sp.HMM(random_state=0), TypeError, "seed=0"),
        (lambda: sp.HMM().fit(np.zeros((3, 1), int), [1, 2]), TypeError, "np.split"),
        (lambda: sp.HMM().fit(np.zeros((3, 1), int), lengths=[1, 2]), TypeError, "np.split"),
        (lambda: sp.Markov().fit(WORDS).sample(random_state=0), TypeError, "Use seed="),
        (lambda: sp.Markov().sample(), AttributeError, "only settings"),
        (lambda: sp.LSTM, AttributeError, "cell='lstm'"),
        (lambda: sp.Markov().fit(WORDS).predict(WORDS), AttributeError, "predict_next"),
        (lambda: sp.Markov().fit(WORDS).score(WORDS), AttributeError, "evaluate"),
    ],
)
def test_habits_from_elsewhere(call, kind, words):
    with pytest.raises(sp.SeqprobError, match=words) as caught:
        call()
    assert isinstance(caught.value, kind)


def test_a_fault_in_a_property_is_not_hidden():
    class Faulty(sp.HMMDistribution):
        parameters = property(lambda self: self.vocabulary.missing)

    with pytest.raises(AttributeError, match="'missing'"):
        _ = Faulty([1], [[1]], [[1]], sp.Vocabulary("a", end=False, unknown=False)).parameters


def test_fill_without_a_gap_says_how_to_write_one():
    with pytest.warns(sp.SeqprobWarning) as caught:
        sp.Markov().fit(WORDS).fill("a??b")
    assert "sp.GAP" in str(caught[0].message)


def test_classes_do_not_count_open_cases_as_ended():
    """Half of the cases end after two steps. Most of the rest are seen for three of their four."""
    corpus = sp.Corpus(
        ["ab", "abab"] * 10 + ["aba"] * 40 + ["ab"] * 40, finished=[True] * 20 + [None] * 40 + [True] * 40
    )
    shares = sp.LatentClasses(classes=1).fit(corpus).portraits.occupancy.sum(axis=2)[0]
    assert shares == pytest.approx([1, 1, 0.5, 0.5])


def test_an_endless_interval_is_cut_and_marked():
    class Rates(sp.HMMDistribution):
        sees_times = True

        def tables(self):
            columns = {"rate": [1, 2, 3], "low": [0.5, 0, 2], "high": [2, np.inf, 4]}
            return {"intensities": pd.DataFrame(columns, ["a", "b", "c"])}

    (ax,) = Rates([1], [[1]], [[1]], sp.Vocabulary("a", end=False, unknown=False)).plot().axes
    marks = {line.get_marker(): line.get_xdata().tolist() for line in ax.lines}
    assert marks == {"<": [0.02], "o": [1, 2, 3], ">": [200]}
