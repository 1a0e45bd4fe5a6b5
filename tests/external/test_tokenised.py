"""A model of words, as a distribution over strings."""

import itertools
import math

import numpy as np
import pytest

import seqprob as sp
from seqprob import Tokenised
from seqprob.cli.spec import parse_spec

LINES = ["a b", "ab a", "a  b", "b", "a a b", " ba", "a\tb ", "", "a b", "bb"]


def strings(alphabet, lengths):
    return ["".join(letters) for n in lengths for letters in itertools.product(alphabet, repeat=n)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"min_count": 1},
        {"min_count": 500},
        {"token": r"ab|[\s\S]"},
        {"token": r"\w+|\W"},
        {"unit": "char"},
    ],
    ids=str,
)
def test_the_probabilities_of_all_strings_sum_to_at_most_one(options):
    model = Tokenised(sp.NGram(n=2), **options)
    scores = model.fit(LINES).log_prob(strings("ab \tz", range(6)))  # z is new
    assert np.isfinite(scores).all() and 0.3 < np.exp(scores).sum() <= 1
    running = model.fit(sp.Corpus([" ".join(LINES)], end=False))
    for length in range(5):
        assert 0 < np.exp(running.log_prob(strings("ab \tz", [length]))).sum() <= 1


def test_the_sum_comes_close_to_one_where_little_is_wasted():
    fitted = Tokenised(sp.Markov(), min_count=2).fit(["a"] * 40 + ["a b"] * 40 + strings("ab", [2, 3]))
    assert 0.95 < np.exp(fitted.log_prob(strings("ab ", range(8)))).sum() <= 1


def test_new_characters_share_one_probability():
    fitted = Tokenised(sp.NGram(n=2), min_count=500).fit(["a", "b"])
    assert fitted.log_prob("é") == fitted.log_prob("字") < -math.log(0x110000)


@pytest.mark.filterwarnings("ignore:Symbols that are not")
def test_known_words_cost_what_the_word_model_says_and_new_ones_their_spelling_too():
    train = ["the cat sat", "the cat ran", "the dog sat"]
    words = sp.Corpus(train, unit="word", weights=[1, 1.5, 1])
    peer = sp.NGram(n=2).fit(words, vocabulary=sp.Vocabulary.from_corpus(words, min_count=2))
    for model in sp.NGram(n=2), peer:
        fitted = Tokenised(model).fit(sp.Corpus(train, weights=words.weights))
        assert fitted.is_vouched_for == (model is not peer)
        for finished in True, False:
            wanted = peer.log_prob("the cat sat", finished=finished)
            assert fitted.log_prob("the cat sat", finished=finished) == pytest.approx(wanted)
        room = 1 - np.exp(fitted.speller.log_prob(["", "the", "cat", "sat"])).sum()
        wanted = peer.log_prob([["the", sp.UNKNOWN]])[0] + fitted.speller.log_prob("dog") - math.log(room)
        assert fitted.log_prob("the dog") == pytest.approx(wanted, abs=1e-4)


def test_in_running_text_a_words_score_lies_on_its_last_character():
    fitted = Tokenised(sp.NGram(n=2)).fit(sp.Corpus([" ".join(LINES)], end=False))
    text = sp.Corpus(["ab a\tbbb ", "", "  b"], end=False)
    shares = fitted.score_symbols(text)
    assert np.flatnonzero(shares).tolist() == [1, 3, 4, 7, 8, 10, 11]
    assert [shares[:9].sum(), 0, shares[9:].sum()] == pytest.approx(fitted.log_prob(text))


def test_no_min_count_beats_the_entropy_of_random_letters(tmp_path):
    text = "".join(np.random.default_rng(0).choice(list("abc "), 3000))
    models = {f"words-{count}": Tokenised(sp.NGram(n=1), min_count=count) for count in (2, 500)}
    results = sp.compare(sp.Corpus([text], end=False), models=models, n_jobs=1, out=tmp_path, folds=1)
    assert results.table.loc[list(models), "bits_per_token"].between(1.95, 3.5).all()
    assert sp.load_results(tmp_path).fitted["words-2"].log_prob("ab c") == results.fitted["words-2"].log_prob(
        "ab c"
    )


def test_what_it_cannot_take_is_refused():
    words = sp.NGram().fit(sp.Corpus(LINES, unit="word"))
    for make, cause in [
        (lambda: Tokenised("ngram"), "takes a model"),
        (lambda: Tokenised(Tokenised(sp.NGram())), "takes a model"),
        (lambda: Tokenised(sp.Classifier()), "needs inputs"),
        (lambda: Tokenised(sp.NGram(), unit="label"), "unit must be"),
        (lambda: Tokenised(sp.NGram(), unit="char", token="a"), "one of them"),
        (lambda: Tokenised(words, token="smiles"), "fitted with unit='word'"),
        (lambda: Tokenised(words).fit(sp.Corpus(LINES, end=False)), "end=False"),
        (lambda: Tokenised(sp.NGram()).fit([["ad", "buy"]]), "lists of symbols"),
        (lambda: Tokenised(sp.NGram()).fit(["ab", ["a", sp.GAP]]), "gaps"),
        (lambda: Tokenised(sp.NGram()).fit(sp.Corpus(LINES, unit="word", end=False)), "by character"),
        (lambda: Tokenised(sp.NGram(), token="smiles").fit(["CC", "CX"]), "sequence 1, .* character 2"),
    ]:
        with pytest.raises(sp.SeqprobError, match=cause):
            make()


def test_the_command_can_name_it():
    assert parse_spec("tokenised(ngram(n=3), token=smiles)") == Tokenised(sp.NGram(n=3), token="smiles")
