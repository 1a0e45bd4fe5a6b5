"""The first screen, the table in text, the page's order and the paragraph on methods."""

import dataclasses
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure

import seqprob as sp
from seqprob.data.encoded import encode
from seqprob.findings.headlines import advice, brief, headlines
from seqprob.findings.record import Finding, finding_table
from seqprob.metrics.paired import Estimate
from seqprob.report.data import data_summary
from seqprob.report.drawing import model_styles
from seqprob.report.methods import methods_section
from seqprob.report.outline import explanation_outline, study_outline
from seqprob.report.tables import Cell, text_table

WORDS = {"noun": "activity", "unit": "sequence", "any_found": True, "rank": 1, "is_largest": True}


def found(term):
    return Finding("term_found", term, Estimate(0.1, 0.01, 0.02), details=WORDS)


def effect(claim, term, level, against):
    details = {"level": level, "context": f"{level}, after Fix", "place": "after Fix", "outcome": "Reopen"}
    details |= {"share": 0.4, "other_share": 0.1, "other_count": 10, "other_total": 100, "adjusted": []}
    return Finding(claim, term, Estimate(6), against, (2, 18), 20, 50, details)


def doubt(term, text):
    return Finding("covariate_note", term, details={"text": text})


def methods(results):
    return next(methods_section(results)).content


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("seqprob.report.outline._figure", lambda results, sketch: [("figure", sketch)])


@pytest.fixture(scope="module")
def people():
    """A person leaves school with chance 0.5 a step in town, and 0.1 in the country."""
    rng, places = np.random.default_rng(0), ["town", "country"] * 100
    stays = np.minimum(rng.geometric([0.5, 0.1] * 100), 6)
    rows = [["school"] * stay + ["work"] * (6 - stay) for stay in stays]
    return sp.Corpus(rows, end=False, covariates={"place": places}, absorbing=[])


def test_findings_lead_in_counts_and_each_doubt_stands_by_its_own():
    findings = [
        found("previous"),
        found("seen"),
        effect("term_effect", "seen", "Call has occurred", "not yet"),
    ]
    findings += [found("team"), effect("level_effect", "team", "red", "blue")]
    findings += [doubt("team", "Filled in late."), doubt("other", "Set aside.")]
    (team, seen), whole = headlines(finding_table([findings]))
    assert seen.sentence == (
        "When Call has occurred, Fix is followed by Reopen 40% of the time (20 of 50), against 10% "
        "(10 of 100) otherwise."
    )
    assert team.sentence.startswith("When team is red") and team.bars == [("red", 0.4), ("blue", 0.1)]
    assert (team.doubts, seen.doubts, whole.doubts) == (["Filled in late."], [], ["Set aside."])
    assert whole.sentence.endswith("the previous activity; which activities have already occurred; team.")


def test_no_more_than_three_lead_and_no_doubt_is_lost():
    findings = [
        each
        for name in "abcde"
        for each in (found(name), effect("level_effect", name, "x", "y"), doubt(name, f"Doubt {name}."))
    ]
    leading, whole = headlines(finding_table([findings]))
    assert [each.doubts for each in (*leading, whole)] == [
        *([f"Doubt {name}."] for name in "abc"),
        ["Doubt d.", "Doubt e."],
    ]


def test_where_nothing_was_found_nothing_leads():
    why = sp.explain(sp.Corpus(np.random.default_rng(0).integers(3, size=(60, 8)).tolist(), end=False))
    leading, whole = headlines(why.findings)
    assert not leading and whole.sentence.startswith("Nothing was found")
    assert "end of a sequence" not in why.summary


def test_the_advice_keeps_a_better_rival_and_every_doubt():
    opening = [Finding("may_mislead"), Finding("top_row_ahead", "lstm", Estimate(0.1, 0.01, 0.02), "chain")]
    said = advice(
        finding_table([opening, [Finding("check_failed", "shift", details={"text": "Moved."})]]), []
    )
    assert said.sentence.startswith("This ranking may mislead: see below. But the test data does not bear")
    assert said.sentence.endswith("lstm does clearly better.")
    assert said.doubts == ["The check shift failed. Moved."]


def test_tiny_chances_are_told_apart():
    said = brief(
        {"claim": "test_loss", "estimate": 0, "high": 0}, chances=[("blend", 1 / 6000), ("it", 1 / 20_000)]
    )
    assert said.endswith("a chance of 0.017% (geometric mean), against 0.005% for it.")


def test_symbols_that_count_as_one_are_called_rare():
    """After "to" comes a name that never comes again: in 80% of formal letters, and 20% of plain ones."""
    is_named = np.random.default_rng(0).random(600) < [0.2, 0.8] * 300
    lines = [f"to name{n}" if is_named[n] else f"to {'abcd'[n // 2 % 4]}" for n in range(600)]
    why = sp.explain(sp.Corpus(lines, unit="word", covariates={"kind": ["plain", "formal"] * 300}))
    said = " ".join(each.sentence for each in headlines(why.findings)[0])
    assert "a rare word" in said and "UNKNOWN" not in said


def test_the_printed_table_has_the_three_measures(names):
    chain, text = names.table.loc["chain"], repr(names)
    line = next(line for line in text.splitlines() if line.startswith("chain *"))
    assert line.replace("−", "-").split()[2:] == [
        *(f"{chain.holdout_ll:,.0f}", f"{chain.nats_per_token:.3f}", "0.000", f"{chain.novelty:.1%}"),
        *(f"{chain.train_nats:.3f}", f"{chain.bound_nats:.3f}", chain.diagnosis),
    ]
    assert text.startswith(f"The data is {len(sp.datasets.names()[::25])} sequences")
    assert f"a chance of {np.exp(-chain.nats_per_token):.1%}" in text
    assert "nats" not in text.partition("Holdout")[0]


def test_a_long_name_gets_a_line_of_its_own():
    rows = [[Cell(name), Cell("1.5", 1.5)] for name in ("x" * 60, "名前")]
    *_, name, figures, wide = text_table(["Model", "Test loss"], rows, 40).splitlines()
    assert (name, figures, wide) == ("x" * 60, "1.5".rjust(40), "名前" + "1.5".rjust(36))


def test_the_page_follows_the_data(names, people, no_figures):
    assert study_outline(names).shown == ["Samples", "Novelty", "Fit against the bound", "Ranking", "Methods"]
    log = sp.compare(
        [["open", "fix", "close"], ["open", "close"]] * 10, models=[sp.Markov()], n_jobs=1, folds=1
    )
    assert study_outline(log).shown == ["The map", "Outcomes", "Ranking", "Methods"]
    page = explanation_outline(sp.explain(people))
    assert page.lead[1].content.sentence.startswith("When place is town")
    assert "by place" in page.sections[page.shown[0]][0][1].caption


def test_a_logs_outcomes_are_its_weighted_shares():
    log = sp.Corpus([["in", "x", "x"], ["in", "x", "out"], ["in"]], weights=[5, 3, 2])
    table = data_summary(encode(log, sp.Vocabulary.from_corpus(log)), "sequences")["alphabet"]
    shares = table.set_index("symbol").loc[["in", "x", "out"], ["reach", "last"]]
    assert shares.to_numpy().ravel().tolist() == pytest.approx([1, 0.2, 0.8, 0.5, 0.3, 0.3])


def test_each_group_has_a_band_of_its_own_shares(people):
    ax = sp.figures.state_distribution(people, ax=Figure().subplots(), by="place")
    assert [text.get_text() for text in ax.texts] == [
        f"place: {p} (100 sequences)" for p in ("country", "town")
    ]
    layer = [each.get_data() for each in ax.patches if each.get_gid() == "work"][1]
    in_town = np.mean([[state == "work" for state in row] for row in people[::2]], axis=0)
    assert layer.values - layer.baseline == pytest.approx(in_town)
    with pytest.raises(sp.SeqprobError, match="'age' is none"):
        sp.figures.state_distribution(people, by="age")


def test_the_methods_are_those_of_the_run(names, folded):
    assert re.search("4 folds.*2 models.*1.5.*ngram, was chosen on the out-of-fold loss", methods(folded))
    assert "1 model (chain)" in methods(names) and not re.search("fold|chosen|interval", methods(names))
    given = dataclasses.replace(names, run={**names.run, "given": ["test"]})
    assert "The test part was set beforehand" in methods(given)


def test_figures_are_also_vector_files(people, tmp_path):
    sp.explain(people).report(tmp_path)
    vectors = {path.stem: ElementTree.parse(path).getroot() for path in tmp_path.glob("figures/*.svg")}
    assert vectors.keys() == {path.stem for path in tmp_path.glob("figures/*.png")}
    assert "place: town (100 sequences)" in vectors["state_distribution"].itertext()


def test_many_models_keep_distinct_looks():
    looks = model_styles(map(str, range(40))).values()
    assert len({(look["color"], look["marker"]) for look in looks}) == 40
