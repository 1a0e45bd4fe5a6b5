"""BLEU and chrF, against hand calculations and against sacrebleu called directly."""

import json
import math

import pytest
import sacrebleu

import seqprob as sp
from seqprob.metrics.accuracy import overlap_scores, overlap_signatures


@pytest.mark.parametrize(
    ("output", "reference", "unit"),
    [
        ("a b c d e", "a b c x e", "word"),
        ("abcde", "abcxe", "char"),
        (["pay a", "pay b", "pay c", "pay d", "pay e"], ["pay a", "pay b", "pay c", "pay x", "pay e"], None),
        (["a", "b", "c", "d", "e"], ["a", "b", "c", "d e", "e"], None),
        ("a b c d e", ["a", "b", "c", "d e", "e"], "word"),
        (["", "\n", " ", "d", "e"], ["", "\n", " ", "d ", "e"], None),
        ([1, 2, 3, 4, 5], [1, 2, 3, "4", 5], None),
        (["a", "b", "c", sp.UNKNOWN, "e"], ["a", "b", "c", "UNKNOWN", "e"], None),
        ("[a b]c d[e]", "[a b]c x[e]", r"token:\[.*?\]|."),
    ],
)
def test_bleu_counts_each_symbol_once_however_it_is_spelled(output, reference, unit):
    # Only the fourth of five symbols is wrong. sacrebleu smooths the 0 of two 4-grams to a half.
    expected = 100 * (4 / 5 * 2 / 4 * 1 / 3 * 0.5 / 2) ** (1 / 4)
    assert overlap_scores([output], [[reference]], unit)["bleu"] == pytest.approx(expected)


def test_outputs_with_nothing_in_common_score_zero():
    assert overlap_scores([["a b", "c d"]], [[["w x", "y z"]]], None) == {"bleu": 0, "chrf": 0}


def test_short_outputs_are_scored_on_the_orders_that_they_have():
    perfect = overlap_scores(["a b", "c"], [["a b"], ["x y z w", "c"]], "word")
    assert perfect == pytest.approx({"bleu": 100, "chrf": 100})
    half = overlap_scores(["a b", "c d"], [["a b"], ["c x"]], "word")
    assert half["bleu"] == pytest.approx(100 * (3 / 4 * 1 / 2) ** (1 / 2))
    too_short = overlap_scores(["a b"], [["a b c d e f"]], "word")
    assert too_short["bleu"] == pytest.approx(100 * math.exp(1 - 6 / 2))


@pytest.mark.parametrize(("unit", "tokenize"), [("word", "none"), ("char", "char")])
def test_the_signatures_reproduce_the_scores(unit, tokenize):
    outputs, first, second = (
        ["the cat sat on a mat", "a dog"],
        ["the cat sat on the mat", "dogs"],
        "a cat sat",
    )
    scores = overlap_scores(outputs, [[first[0], second], [first[1]]], unit)
    peers = {"bleu": sacrebleu.BLEU(tokenize=tokenize, effective_order=True), "chrf": sacrebleu.CHRF()}
    for name, peer in peers.items():
        assert scores[name] == peer.corpus_score(outputs, [first, [second, None]]).score
        assert overlap_signatures([2, 1], unit)[name] == str(peer.get_signature())


def test_a_study_scores_whole_symbols_and_keeps_the_signatures(tmp_path, monkeypatch):
    monkeypatch.setattr("seqprob.report.outline._figure", lambda *arguments: [])
    usual, other = ["log in", "pay bill", "log out"], ["log in", "pay bill", "get help"]
    train = sp.Corpus([usual] * 20, given=[[f"user {n}", "web"] for n in range(20)])
    test = sp.Corpus([usual, other], given=[["new", "web"], ["new", "app"]])
    with pytest.warns(sp.SeqprobWarning, match="UNKNOWN"):
        sp.compare(train, test=test, models={"chain": sp.Markov()}, out=tmp_path, n_jobs=1)
    results = sp.load_results(tmp_path)
    assert results.table["bleu"]["chain"] == pytest.approx(100 * (5 / 6 * 3 / 4 * 1 / 2) ** (1 / 3))
    signature = f"nrefs:1|case:mixed|eff:yes|tok:none|smooth:exp|version:{sacrebleu.__version__}"
    assert results.run["signatures"]["bleu"] == signature
    assert json.loads((tmp_path / "run.json").read_text())["signatures"] == results.run["signatures"]
    page = (tmp_path / "index.html").read_text(encoding="utf-8")
    assert signature in page and results.run["signatures"]["chrf"] in page
