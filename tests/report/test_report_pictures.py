"""The pictures of the data, of the explanation and of what a model learned."""

import dataclasses
import json
import math
import re

import matplotlib
import numpy as np
import pandas as pd
import pytest
import seaborn as sns
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

import seqprob as sp
from seqprob.cli.ranking import show_findings, show_ranking
from seqprob.data.encoded import encode
from seqprob.data.kind import are_states
from seqprob.report.blocks import Block, Sketch
from seqprob.report.data import data_section, data_summary
from seqprob.report.folder import write_explanation
from seqprob.report.learned import learned_section, tables_of
from seqprob.report.outline import _figure
from seqprob.report.record import ExplanationRecord, check_table

pytestmark = pytest.mark.filterwarnings("ignore:Symbols that are not in the vocabulary")

STATES = ["school", "work", "<b>$x$"]
NAMES = sp.datasets.names()[::25]


def encoded(rows, **options):
    corpus = sp.Corpus(rows, **options)
    return encode(corpus, sp.Vocabulary.from_corpus(corpus))


def reasons_for(data, kind):
    gains = {"gain": [1.2, 0.03, -0.001], "gain_margin": [0.1, 0.01, 0.002], "found": [True, True, False]}
    table = pd.DataFrame(gains | {"gain_se": 0.01, "p_value": [0, 0.002, 1]}, ["previous", "<i>sex", "seen"])
    effects = pd.DataFrame(
        [
            ("<i>sex", "f, after school", "work", 4.0, 2.0, math.inf, 30.0, "m", 60.0, 10.0, 50.0),
            ("<i>sex", "f, after work", "school", 0.25, 0.0, 0.5, 0.0, "m", 90.0, 8.0, 80.0),
        ],
        columns=[
            *("term", "context", "outcome", "odds_ratio", "low", "high", "count", "against"),
            *("total", "other_count", "other_total"),
        ],
    )
    memory = pd.DataFrame(gains | {"steps_back": [1, 2, 3]})
    evidence = {"effects": effects, "differences": effects, "memory": memory} | data_summary(data, kind)
    run = {"kind": kind, "notes": [], "seed": 0, "versions": {"seqprob": sp.__version__}}
    run["vocabulary"] = {"unit": None, "end": data.vocabulary.end}
    return ExplanationRecord(table.rename_axis("term"), "The <i>finding.\n\nThe method.", evidence, run)


def drawn(name, source, **options):
    ax = Figure().subplots()
    assert getattr(sp.figures, name)(source, ax=ax, **options) is ax
    return ax


def texts(ax):
    return [text.get_text() for text in ax.texts]


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(0)
    codes = np.cumsum(rng.random((150, 12)) < 0.15, axis=1) % 3
    rows = [[STATES[code] for code in row] for row in codes]
    models = {"chain": sp.Markov(), "second": sp.Markov(order=2), "frequencies": sp.Markov(order=0)}
    results = sp.compare(sp.Corpus(rows, end=False), models=models, folds=1)
    return dataclasses.replace(
        results,
        explanation=reasons_for(encoded(rows, end=False), "panel"),
        checks=check_table({"shift": (False, "It moved."), "test_size": (True, "Enough.")}),
    )


@pytest.fixture(scope="module")
def page(panel, tmp_path_factory):
    return panel.report(tmp_path_factory.mktemp("panel"))


# The data.


def test_a_panels_shares_and_lines_are_its_weighted_counts():
    data = encoded([["a", "a", "b"], ["a", "b", "b"], ["b", "b", "b"]], end=False, weights=[2, 1, 1])
    reasons = reasons_for(data.replaced(step_names=("May", "June", "July")), "panel")
    ax = drawn("state_distribution", reasons)
    layers = {layer.get_gid(): layer.get_data() for layer in ax.patches}
    assert layers["a"].values.tolist() == [0.75, 0.5, 0]
    assert (layers["b"].values - layers["b"].baseline).tolist() == [0.25, 0.5, 1]
    assert [name.get_text() for name in ax.get_xticklabels()] == ["May", "June", "July"]
    a, b = (layer.get_facecolor() for layer in ax.patches)
    lines = drawn("index_plot", reasons).images[0].get_array()
    assert np.array_equal(lines, [[a, a, b], [a, a, b], [a, b, b], [b, b, b]])


def test_the_graph_has_each_move_with_its_count():
    reasons = reasons_for(encoded([["in", "x", "x", "out"], ["in", "out"]], weights=[3, 2]), "sequences")
    moves = reasons.evidence["moves"].fillna("").set_index(["source", "target"])["count"].to_dict()
    expected = {
        ("", "in"): 5,
        ("in", "x"): 3,
        ("x", "x"): 3,
        ("x", "out"): 3,
        ("in", "out"): 2,
        ("out", ""): 5,
    }
    assert moves == expected
    ax = drawn("transition_graph", reasons)
    assert texts(ax)[:5] == ["in", "x  ↻ 3", "out", "(start)", "(end)"]
    assert sorted(texts(ax)[5:]) == ["2", "3", "3", "5", "5"] and "100%" in ax.get_xlabel()


def test_rare_symbols_are_pooled_and_a_long_panel_is_thinned():
    rows = np.random.default_rng(0).integers(30, size=(12, 500)).tolist()
    reasons = reasons_for(encoded(rows, end=False), "panel")
    shares = reasons.evidence["occupancy"]
    assert shares["symbol"].nunique() == 20 and shares["position"].unique().tolist() == list(range(0, 500, 3))
    assert shares.groupby("position")["share"].sum().tolist() == pytest.approx([1] * 167)
    ax = drawn("index_plot", reasons)
    assert ax.get_legend().get_texts()[-1].get_text() == "(any other)" and "one in 3" in ax.get_xlabel()


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (list(NAMES), False),
        (["the quick brown fox jumps over the lazy dog"], False),
        ([list(range(500))], False),
        (["ACGTTGCA"], True),
        (["aabbccddeeffgghhiijj" * 3 + "-"], True),
        ([["open", "close"]], True),
    ],
)
def test_states_are_told_from_writing(rows, expected):
    assert are_states(encoded(rows), "sequences") is expected


def test_a_symbol_has_one_colour_in_every_picture(panel):
    def colours(name):
        legend = drawn(name, panel).get_legend()
        pairs = zip(legend.get_texts(), legend.get_patches(), strict=True)
        return {text.get_text(): patch.get_facecolor() for text, patch in pairs}

    assert colours("state_distribution") == colours("index_plot") == colours("strips")
    ax = drawn("strips", panel)
    assert texts(ax)[:2] == ["Real: from the test data", "Drawn from chain"]
    assert {tuple(pixel) for pixel in ax.images[0].get_array()[:, 0]} <= {
        *map(to_rgba, colours("strips").values())
    }


# The page.


@pytest.mark.parametrize("name", ["index.html", "report.md"])
def test_the_order_of_a_report(page, name):
    text = re.sub(r"base64,[^\"]*", "", (page.parent / name).read_text(encoding="utf-8"))
    marks = [
        "The data is 150 sequences of 12 steps",
        "finding.",
        "The recommended model is",
        "States over time",
    ]
    marks += ["Ranking", "A token is one symbol.", "Methods", "The method.", "What a readable model learned"]
    places = [text.index(mark) for mark in marks]
    assert places == sorted(places)
    assert "end of a sequence" not in text and "is the end" not in text
    assert "<i>" not in text and "<b>$" not in text
    assert "school school" not in text and "school ×" in text
    assert "30 of 60 (50%)" in text and "2.00 to ∞" in text
    assert page.stat().st_size < 1e6


def test_novelty_has_the_headline_only_for_writing(panel, names, capsys):
    assert "not in the training data" in names.verdict
    assert "not in the training data" not in panel.verdict
    show_findings(panel.explanation)
    show_ranking(panel, " ")
    said = capsys.readouterr().out
    assert said.startswith("• The <i>finding.\n")
    assert "school school" not in said and "school ×" in said


def test_a_hopeless_model_does_not_flatten_the_ranking(panel):
    ax, gap = drawn("ranking", panel), panel.table["gap"]["frequencies"]
    assert ax.get_xlim()[1] < gap / 4 and f"{gap:.3f}" in texts(ax)


def test_axes_have_no_offset_and_no_impossible_value(panel):
    close = panel.table.assign(nats_per_token=1.38 + np.arange(3) * 1e-6, novelty=1.0, holdout_novelty=1.0)
    ax = drawn("novelty", dataclasses.replace(panel, table=close))
    ax.figure.draw_without_rendering()
    assert ax.xaxis.get_offset_text().get_text() == "" and ax.get_ylim()[1] == 1


def test_with_folds_the_data_is_all_of_it_and_one_folds_fit_is_marked(folded, names):
    parts, overview, *_ = (block.content for block in data_section(folded) if isinstance(block, Block))
    assert "each of 4 folds" in parts and "10 test (70 tokens)" in parts
    assert overview.startswith("The data shown here has 40 sequences")
    assert "4 folds" in list(learned_section(folded))[1].content
    assert "fold" not in str([*data_section(names), *learned_section(names)])


# The explanation.


def test_the_users_theme_does_not_change_a_reports_figure(panel):
    def picture():
        (block,) = _figure(panel, Sketch(sp.figures.ranking))
        return block.content.png

    plain = picture()
    with sns.plotting_context("poster"), matplotlib.rc_context({"figure.facecolor": "black"}):
        assert picture() == plain
        assert matplotlib.rcParams["axes.labelsize"] == 24


def test_the_figures_of_an_explanation_show_its_numbers(panel):
    for name in ("terms", "memory"):
        assert texts(drawn(name, panel)) == ["1.200 (off the scale)", "0.030", "−0.001, not found"]
    ax = drawn("effects", panel.explanation)
    assert texts(ax) == [
        "<i>sex: f, after school → work: odds × 4.0",
        "<i>sex: f, after work → school: odds ÷ 4.0",
    ]
    assert ax.lines[0].get_xdata().tolist() == pytest.approx([2, ax.get_xlim()[1]])
    with pytest.raises(sp.SeqprobError, match="no explanation"):
        sp.figures.terms(dataclasses.replace(panel, explanation=None))


def test_an_explanation_has_a_page_of_its_own(panel, tmp_path):
    (tmp_path / "report.md").write_text("mine")
    with pytest.raises(sp.SeqprobError, match="would replace it"):
        write_explanation(panel.explanation, tmp_path)
    (tmp_path / "report.md").rename(tmp_path / "mine.md")
    assert "The &lt;i&gt;finding." in write_explanation(panel.explanation, tmp_path).read_text(
        encoding="utf-8"
    )
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {"index.html", "report.md", "table.csv", "run.json", "figures", "mine.md"}
    assert pd.read_csv(tmp_path / "table.csv")["gain"].tolist() == [1.2, 0.03, -0.001]
    assert json.loads((tmp_path / "run.json").read_text())["kind"] == "panel"

    (tmp_path / "results.study").write_text("a study")
    with pytest.raises(sp.SeqprobError, match="holds a stored study"):
        write_explanation(panel.explanation, tmp_path)
    assert (tmp_path / "results.study").read_text() == "a study"


# What a model learned.


@dataclasses.dataclass(frozen=True, eq=False)
class Even(sp.SequenceDistribution):
    vocabulary: sp.Vocabulary
    offered: object

    def start(self, n, given=None):
        return n

    def next_log_probs(self, state):
        return np.full((state, len(self.vocabulary)), -np.log(len(self.vocabulary)))

    def advance(self, state, rows, outcomes):
        return len(rows)

    def tables(self):
        return self.offered()


def showing(results, fitted):
    """The study, as if this were its readable model."""
    return dataclasses.replace(results, evidence=tables_of(results.recommended_name, fitted))


def test_a_chains_table_has_its_probabilities_by_commonest_context():
    table = sp.Markov(order=2, pseudocount=0).fit(["aab", "aab", "aaab", "b"]).tables()["transition"]
    assert table.index[:2].tolist() in (["aa", "(start)"], ["(start)", "aa"])
    assert table.loc["aa", ["a", "b"]].tolist() == pytest.approx([0.25, 0.75])
    assert table.loc["(start)b", sp.END] == pytest.approx(1)
    assert sp.Markov(order=0).fit(["ab"]).tables() == sp.NGram().fit(["ab"]).tables() == {}


def test_the_best_readable_model_stands_in_and_the_page_says_so(folded):
    assert "ngram, has no picture. This is chain" in next(learned_section(folded)).content
    ax = drawn("learned", folded, table="transition")
    rows = [name.get_text() for name in ax.get_yticklabels()]
    assert ax.images[0].get_array()[rows.index("a")][1] == pytest.approx(
        folded.fitted["chain"].predict_next("a")["b"]
    )
    with pytest.raises(sp.SeqprobError, match=r"one of \['transition'\]"):
        sp.figures.learned(folded, table="emission")


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (sp.HMM(states=40, restarts=1, iterations=2), ["emission", "transition"]),
        (sp.Automaton(states=3, restarts=1, iterations=2), ["emission", "transition"]),
        (sp.LogLinear(terms=["previous"]), ["effects"]),
        (sp.Markov(by_position=True), ["pooled transition"]),
        (sp.Stratified(sp.Markov()), ["transition"]),
    ],
)
def test_each_readable_family_has_a_picture(panel, model, expected):
    endings = ["vowel" if name[-1] in "aeiou" else "other" for name in NAMES]
    options = {"given": endings, "given_unit": "label"} if isinstance(model, sp.Stratified) else {}
    results = showing(panel, model.fit(sp.Corpus(list(NAMES), **options)))
    assert results.evidence["learned"]["table"].tolist() == expected
    assert all(drawn("learned", results, table=name).has_data() for name in expected)


def test_the_hidden_states_that_are_shown_stand_in_order():
    evidence = tables_of("hmm", sp.HMM(states=60, restarts=1, iterations=2).fit(NAMES))
    for states in evidence["learned emission"].index, evidence["learned transition"].index[1:]:
        assert len(states) < 60 and states.astype(int).is_monotonic_increasing


def test_a_users_family_gets_its_tables_drawn_or_printed(panel):
    tables = {
        "mine": pd.DataFrame([[0.25, 0.75]], ["row"], ["x", "y"]),
        "other": pd.DataFrame({"when": [sp.END]}),
    }
    results = showing(panel, Even(sp.Vocabulary("xy"), lambda: tables))
    assert texts(drawn("learned", results)) == ["25", "75"]
    assert list(learned_section(results))[-1].content[1][0][1].text == "END"


def test_a_faulty_hook_costs_only_its_picture():
    words = ["ab", "ba", "abb"] * 5
    vocabulary = sp.Vocabulary.from_corpus(sp.Corpus(words))
    hooks = {"raises": lambda: 1 / 0, "list": lambda: [1, 2], "array": lambda: {"counts": np.ones(3)}}
    results = sp.compare(
        words, models={name: Even(vocabulary, hook) for name, hook in hooks.items()}, n_jobs=1, folds=1
    )
    assert results.evidence["unreadable"].set_index("model")["error"].to_dict() == {
        "raises": "ZeroDivisionError: division by zero",
        "list": "SeqprobError: It must return a dict of DataFrames.",
        "array": "SeqprobError: It must return a dict of DataFrames.",
    }
    (block,) = learned_section(results)
    assert block.content[0].startswith("raises has no picture")


def test_clusters_are_drawn_as_blocks(panel):
    results = showing(panel, sp.MarkovMixture(clusters=2, restarts=1).fit(["aaaaaaab", "abababab"] * 30))
    assert results.evidence["learned shares"]["share"].tolist() == pytest.approx([0.5, 0.5], abs=0.1)
    chains = results.evidence["learned clusters"]
    stays = sorted(chains["a"][f"cluster {number}: a"] for number in (0, 1))
    assert stays == pytest.approx([0, 6 / 7], abs=0.05)
    assert len(drawn("learned", results).lines) == 1
