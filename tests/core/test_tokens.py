"""Symbols that a regular expression cuts from strings."""

import pickle
import re
import warnings

import numpy as np
import pytest

import seqprob as sp
from seqprob.utils.digest import digest

MOLECULES = ["CC(=O)Cl", "c1ccccc1Br", "C[C@@H](N)C(=O)[O-]", "C%10CC%101", "[Na+].[Cl-]", r"F/C=C\F", ""]


def symbols_of(corpus, row):
    return [corpus.symbols[code] for code in corpus.codes[corpus.offsets[row] : corpus.offsets[row + 1]]]


@pytest.mark.parametrize(
    ("token", "text", "expected"),
    [
        ("smiles", "ClCBr", "Cl C Br"),
        ("SMILES", "C[C@@H](N)Sc%101", "C [C@@H] ( N ) S c %10 1"),
        ("...", "ATGGCC", "ATG GCC"),
        (r"(a)(b)|(c)", "abcab", "ab c ab"),  # groups are not the symbols
        (r"(.)\1*", "aaabcc", "aaa b cc"),
        (r"(?<=a)b+|.", "abbcbb", "a bb c b b"),
        (r"(?=b)|.", "ab", "a b"),
        (re.compile("ab|c", re.IGNORECASE), "ABcab", "AB c ab"),
    ],
)
def test_a_string_is_split_by_the_expression_and_comes_back_whole(token, text, expected):
    corpus = sp.Corpus([text], token=token)
    assert symbols_of(corpus, 0) == expected.split()
    assert list(corpus) == [text]


def test_tokens_give_the_model_of_their_lists_and_are_saved_with_it(tmp_path):
    corpus = sp.Corpus(MOLECULES, token="smiles")
    lists = [symbols_of(corpus, row) for row in range(len(corpus))]
    sp.NGram(n=2).fit(corpus).save(tmp_path / "m")
    fitted, peer = sp.load(tmp_path / "m"), sp.NGram(n=2).fit(lists)
    assert fitted.vocabulary.token == corpus.token == "smiles"
    assert fitted.log_prob(MOLECULES) == pytest.approx(peer.log_prob(lists))
    assert fitted.sample(20, seed=0) == ["".join(draw) for draw in peer.sample(20, seed=0)]
    assert fitted.predict_next("CCl").tolist() == pytest.approx(peer.predict_next(["C", "Cl"]).tolist())
    assert all(draw.startswith("Br") for draw in fitted.sample(3, seed=0, prefix="Br"))
    sp.testing.check_distribution(fitted)


def test_a_draw_with_an_unknown_symbol_can_be_scored():
    fitted = sp.Markov().fit(sp.Corpus(MOLECULES, token="smiles"))
    with pytest.warns(sp.SeqprobWarning, match="UNKNOWN"):
        assert fitted.log_prob("C\ufffdC") == fitted.log_prob([["C", sp.UNKNOWN, "C"]])[0]


def test_gaps_stand_beside_tokens():
    corpus = sp.Corpus(["CCl", ["C", sp.GAP, "Br"]], token="smiles")
    assert (corpus.gap_count, corpus[1]) == (1, ["C", sp.GAP, "Br"])
    assert sp.Vocabulary.from_corpus(corpus).symbols == ("Br", "C", "Cl")


@pytest.mark.parametrize(
    ("token", "texts", "place"),
    [
        ("smiles", ["CC", "CCXxC"], r"sequence 1, .* 'Xx' at character 3,"),
        ("smiles", ["CCO ethanol"], r"sequence 0, .* ' etha' at character 4,"),
        ("smiles", ["C[N"], r"'\[' at character 2,"),
        ("...", ["ATGGC"], r"'GC' at character 4,"),
        (r"[a-z]+|\n", ["ab\ncd\ne1f"], r"'1' at character 2 of its line 3,"),
    ],
)
def test_text_that_no_token_matches_is_an_error_with_its_place(token, texts, place):
    with pytest.raises(sp.SeqprobError, match=place) as caught:
        sp.Corpus(texts, token=token)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)  # as from a worker


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"token": "("}, "not a regular expression"),
        ({"token": "a*"}, "empty string"),
        ({"token": ""}, "empty string"),
        ({"token": 3}, "regular expression for one symbol"),
        ({"token": re.compile(b"a")}, "regular expression for one symbol"),
        ({"token": "a", "unit": "word"}, "use one of them"),
    ],
)
@pytest.mark.parametrize("kind", [sp.Corpus, sp.Vocabulary])
def test_a_bad_token_is_refused(kind, options, cause):
    with pytest.raises(sp.SeqprobError, match=cause):
        kind(["a"], **options)


def test_other_tokens_are_another_vocabulary():
    first, second = (sp.Vocabulary(["a", "b"], token=token) for token in ("a|b", "[ab]"))
    assert len({digest(first), digest(second), digest(sp.Vocabulary("ab"))}) == 3
    assert "token='a|b'" in repr(first)
    with pytest.raises(sp.SeqprobError, match="same"):
        sp.Markov().fit(sp.Corpus(["ab"]), vocabulary=first)


@pytest.mark.parametrize(
    ("symbols", "options", "named"),
    [
        (["C", "Cl"], {}, "'Cl'"),
        (["new york", "is"], {"unit": "word"}, "'new york'"),
        (["C", "CC"], {"token": "smiles"}, "'CC'"),
        (["a", "b", "ab"], {"token": "a|b|ab"}, "'ab'"),  # the first alternative always wins
    ],
)
def test_a_symbol_that_the_unit_never_produces_gets_one_warning(symbols, options, named, tmp_path):
    with pytest.warns(sp.SeqprobWarning, match=f"split into {named},"):
        vocabulary = sp.Vocabulary(symbols, **options)
    with warnings.catch_warnings(action="error"):
        sp.Markov().fit([symbols], vocabulary=vocabulary).save(tmp_path / "m")
        assert sp.load(tmp_path / "m").vocabulary == vocabulary


@pytest.mark.filterwarnings("error")
def test_symbols_that_can_occur_get_no_warning():
    assert sp.Vocabulary(["C", "Cl"], token="smiles").spells_strings
    assert sp.Vocabulary(["a", "bb"], token="(?<=a)b+|.").spells_strings
    assert len(sp.Vocabulary(["new york"], unit=None)) == len(sp.Vocabulary([7])) == 3


def test_an_array_of_one_column_gets_a_warning():
    with pytest.warns(sp.SeqprobWarning, match="hmmlearn"):
        assert len(sp.Corpus(np.zeros((5, 1), dtype=int))) == 5
    with warnings.catch_warnings(action="error"):
        assert len(sp.Corpus(np.zeros((5, 1), dtype=int), unit="label")) == 5
        assert len(sp.Corpus(np.zeros((1, 5), dtype=int))) == 1
