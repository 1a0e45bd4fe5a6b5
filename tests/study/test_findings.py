"""The printer: its grammar, and that its digits agree with its words."""

from pathlib import Path

import pytest

import seqprob as sp
from seqprob.findings.record import Finding, finding_table, prose
from seqprob.findings.wording import CONTRAST, DOUBTS, EXPLANATION, VERDICT, WAITS, template
from seqprob.metrics.paired import Estimate

STORED = Path(__file__).parents[1] / "promises" / "stored"


def said(*findings):
    return prose(finding_table([findings]))


def test_each_claim_has_one_template_that_compiles():
    claims = [*VERDICT, *EXPLANATION, *CONTRAST, *WAITS, *DOUBTS]
    assert len(set(claims)) == len(claims) and all(map(template, claims))


@pytest.mark.parametrize(
    ("covariates", "opening", "pronoun"),
    [(0, "The input is", "it"), (1, "The covariate is", "it"), (2, "The covariates are", "them")],
)
def test_words_agree_in_number(covariates, opening, pronoun):
    worth = Finding("input_worth", "m", Estimate(0.1234, 0.01, 0.02), details={"covariates": covariates})
    assert said(worth) == (
        f"{opening} worth 0.123 ± 0.020 nats per token (95% interval): m gains that over itself "
        f"without {pronoun}."
    )


@pytest.mark.parametrize(
    ("mean", "margin", "words"),
    [
        (-0.0284, 0.0276, "is tied with itself without it: the gap is 0.028 ± 0.028 "),
        (-0.0286, 0.0284, "does better without it, by 0.029 ± 0.028 "),
    ],
)
def test_words_agree_with_the_digits_shown(mean, margin, words):
    assert words in said(Finding("input_no_gain", "m", Estimate(mean, 0, margin), details={"covariates": 0}))


def test_a_small_margin_gets_the_decimals_to_show_it():
    details = {"noun": "activity", "unit": "sequence", "rank": 2}
    finding = Finding("term_found", "seen", Estimate(0.00123, 0, 0.0004), details=details)
    assert said(finding) == "Next comes which activities have already occurred (0.0012 ± 0.0004)."


def test_neighbours_share_a_sentence_and_empty_paragraphs_vanish():
    table = finding_table([[], [Finding("fit_skipped", name) for name in "abc"], [], [Finding("weighted")]])
    assert (
        prose(table)
        == "There was no time for a, b and c.\n\nShares and odds ratios are weighted, and counts are not."
    )
    assert table["paragraph"].tolist() == [0, 0, 0, 1] and table["doubt"].tolist() == [True] * 3 + [False]


def test_a_name_stays_text():
    name = "{{ 1 + 1 }}  $gap <b>"
    assert said(Finding("fit_skipped", name)) == f"There was no time for {name}."


@pytest.mark.parametrize("name", ["study", "study_with_checks", "study_explained", "study_with_gaps"])
def test_a_study_that_stored_only_words_has_findings_that_carry_them(name):
    results = sp.load_results(STORED / name)
    assert prose(results.findings) == results.verdict and set(results.findings["claim"]) == {"stored"}
    assert results.explanation is None or prose(results.explanation.findings) == results.explanation.summary
