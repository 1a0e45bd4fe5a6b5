import os
import random
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from toy_distributions import Arbitrary, Chain, Listed, Tags, enumerated, independent

import seqprob as sp
from seqprob.inference.drawing import StepRules, choose, step_weights
from seqprob.utils.arrays import safe_log

CLOSED = sp.Vocabulary("abc", unknown=False)


def assert_follows(draws, weights):
    counts, total = Counter(draws), sum(weights.values())
    assert set(counts) <= set(weights)
    for sequence, weight in weights.items():
        low, high = stats.binom.interval(1 - 1e-7, len(draws), weight / total)
        assert low <= counts[sequence] <= high, sequence


@pytest.mark.parametrize(
    ("before", "rules", "banned", "after"),
    [
        ([0.8, 0.2, 0], StepRules(temperature=0.5), None, [16 / 17, 1 / 17, 0]),
        ([0.4, 0.6, 0], StepRules(temperature=1e-310), None, [0, 1, 0]),
        ([0.8, 0.2, 0], StepRules(temperature=1e300), None, [0.5, 0.5, 0]),
        ([0.2, 0.5, 0.3], StepRules(top_k=2), None, [0, 5 / 8, 3 / 8]),
        ([0.2, 0.5, 0.3], StepRules(top_k=9, top_p=1), None, [0.2, 0.5, 0.3]),
        ([0.25, 0.5, 0.25], StepRules(top_k=2), None, [1 / 3, 2 / 3, 0]),
        ([0.7, 0.1, 0.1, 0.1], StepRules(top_p=0.8), None, [7 / 8, 1 / 8, 0, 0]),
        ([0.2, 0.5, 0.3], StepRules(top_p=0.01), None, [0, 1, 0]),
        ([0.2, 0.5, 0.3], StepRules(top_k=2, top_p=0.6), None, [0, 1, 0]),
        ([0.6, 0.4], StepRules(temperature=0.5, top_p=0.65), None, [1, 0]),
        ([0.1, 0.3, 0.6], StepRules(top_k=1), 2, [0, 1, 0]),
        ([0, 0, 1], StepRules(top_p=0.5), 2, [0, 0, 0]),
    ],
)
def test_a_step_by_hand(before, rules, banned, after):
    (weights,) = step_weights(safe_log(np.array([before])), rules, banned)
    assert weights / (weights.sum() or 1) == pytest.approx(after)


def test_the_extreme_uniforms_choose_nothing_impossible():
    chosen = choose(np.array([[0, 0.3, 0, 0.7, 0]]), np.array([0, 0]), np.array([0, 1 - 2**-53]))
    assert chosen.tolist() == [3, 1]


def test_a_suffix_conditions_the_whole_sequence():
    draws = Listed(ab=0.01, ac=0.89, bb=0.1).sample(4000, seed=0, suffix="b")
    assert_follows(draws, {"bb": 10, "ab": 1})


@pytest.mark.parametrize(
    ("options", "holds"),
    [
        ({}, lambda text: True),
        ({"prefix": "b"}, lambda text: text.startswith("b")),
        ({"prefix": "ab", "suffix": "bc"}, lambda text: text.startswith("ab") and text.endswith("bc")),
        ({"pattern": "a+c?"}, lambda text: re.fullmatch("a+c?", text)),
        ({"pattern": re.compile("A.", re.IGNORECASE)}, lambda text: re.fullmatch("a.", text)),
        ({"min_length": 2, "prefix": "c"}, lambda text: text.startswith("c") and len(text) >= 2),
        ({"length": 2}, lambda text: len(text) == 2),
        ({"exclude": ["", "a", "zz"]}, lambda text: text not in ("", "a")),
        ({"exclude": sp.Corpus(["b"]), "suffix": "b"}, lambda text: text.endswith("b") and text != "b"),
    ],
)
def test_draws_follow_the_restricted_distribution(options, holds):
    fitted = Arbitrary(CLOSED, longest=3)
    weights = {text: np.exp(score) for text, score in enumerated(fitted, range(4)) if holds(text)}
    assert_follows(fitted.sample(2000, seed=1, **options), weights)


def test_the_first_draws_are_not_the_quickest_to_finish():
    fitted = Listed(a=0.05, bbba=0.05, c=0.9)
    assert_follows([fitted.sample(seed=seed, suffix="a")[0] for seed in range(80)], {"a": 1, "bbba": 1})


def test_unknown_is_dropped_at_each_step_unless_allowed():
    fitted = independent(sp.Vocabulary([7, 8], unit=None, end=False), [0.1, 0.3, 0.6])
    assert_follows([x for (x,) in fitted.sample(2000, seed=0, length=1)], {7: 1, 8: 3})
    draws = fitted.sample(2000, seed=0, length=1, allow_unknown=True)
    assert_follows([x for (x,) in draws], {7: 1, 8: 3, sp.UNKNOWN: 6})


def test_a_draw_that_only_unknown_can_continue_is_drawn_again():
    table = [[0, 0, 1, 0], [0, 0, 0, 1], [0.25] * 4, [0, 0, 1, 0], [0.5, 0.5, 0, 0]]
    fitted = Chain(sp.Vocabulary("ab"), table)
    assert fitted.sample(20, seed=0) == ["a"] * 20
    with pytest.raises(sp.SeqprobError, match="allow_unknown"):
        fitted.sample(prefix="b", max_tries=50)


def test_unique_draws_are_taken_without_replacement():
    fitted = Listed(a=0.7, b=0.2, c=0.1)
    assert sorted(fitted.sample(3, seed=0, unique=True)) == ["a", "b", "c"]
    pairs = fitted.sample(2, seed=0, unique=True, given=range(1500))
    p = fitted.probabilities
    assert_follows(
        list(map(tuple, pairs)), {(x, y): p[x] * p[y] / (1 - p[x]) for x in p for y in p if x != y}
    )


def test_cut_draws_are_counted_and_one_that_ends_at_the_limit_is_not_cut():
    with pytest.warns(sp.SeqprobWarning) as caught:
        draws = Listed(aa=0.5, bbb=0.5).sample(100, seed=0, max_length=2)
    assert set(draws) == {"aa", "bb"}
    assert str(caught[0].message).startswith(f"{draws.count('bb')} of 100 draws were cut at max_length=2")


def test_samples_take_the_form_of_the_data_and_keep_an_unseen_prefix():
    words = Arbitrary(sp.Vocabulary(["the", "cat"], unit="word", end=False))
    with pytest.warns(sp.SeqprobWarning, match="dog"):
        (text,) = words.sample(prefix="the dog", length=4)
    assert re.fullmatch("the dog( the| cat){2}", text)
    lists = Arbitrary(sp.Vocabulary([1, "x"], unit=None))
    assert lists.sample(2, prefix=[1], pattern="1 x 1") == [[1, "x", 1]] * 2
    labels = Arbitrary(sp.Vocabulary(["no way", "yes"], unit="label", end=False))
    assert set(labels.sample(200, seed=0)) == {"no way", "yes"}
    assert lists.sample(0) == []


def test_each_input_gets_its_own_draws_and_length():
    fitted = Tags(sp.Vocabulary("ab", end=False, unknown=False))
    inputs = ["xy", "", "z", "yx"]
    for value, draws in zip(inputs, fitted.sample(2000, seed=0, given=inputs), strict=True):
        assert_follows(draws, {t: np.exp(s) for t, s in enumerated(fitted, [len(value)], value)})
    assert fitted.sample(given=[]) == []
    assert fitted.greedy(given=sp.Corpus(["a"], given=["xyz"])) == fitted.greedy(given=["xyz"])
    with pytest.raises(sp.SeqprobError, match="given="):
        fitted.sample()
    with pytest.raises(sp.SeqprobError, match="fix the outputs' lengths"):
        fitted.sample(given=inputs, length=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"suffix": "z"}, "'z' is not in the vocabulary"),
        ({"suffix": "ba"}, "suffix='ba'"),
        ({"pattern": "a"}, "whole sequence"),
        ({"pattern": "("}, "regular expression"),
        ({"pattern": b"a"}, "regular expression"),
        ({"min_length": 3}, "min_length=3"),
        ({"n": 3, "unique": True}, "Found 2 of 3"),
        ({"exclude": ["ab", "b"]}, "exclude"),
        ({"exclude": "ab"}, "list of sequences"),
        ({"exclude": sp.Corpus(["ab"], unit="word")}, "unit"),
        ({"prefix": "ba"}, "probability zero"),
        ({"prefix": "ab", "max_length": 1}, "prefix included"),
        ({"min_length": 3, "length": 2}, "min_length is 3"),
        ({"temperature": 0}, "temperature"),
        ({"top_k": 0}, "top_k"),
        ({"top_p": 1.5}, "top_p"),
        ({"n": -1}, "n must"),
        ({"n": 10**13}, "above the limit"),
        ({"seed": -1}, "seed"),
        ({"given": "x"}, "list of inputs"),
    ],
)
def test_hopeless_or_bad_requests_are_explained(options, message):
    with pytest.raises(sp.SeqprobError, match=message):
        Listed(ab=0.5, b=0.5).sample(max_tries=500, **options)


def test_a_hopeless_condition_ends_by_itself_at_the_first_input(monkeypatch):
    monkeypatch.setattr("seqprob.inference.sampling.LARGE_BATCH", 2**12)  # fewer draws for the later inputs
    with pytest.raises(sp.SeqprobError, match="Found 0 of 1 sequences given input 0"):
        independent(CLOSED, [0.9, 0, 0, 0.1]).sample(suffix="b", given=range(1000))


def test_a_model_with_no_end_needs_a_length():
    with pytest.raises(sp.SeqprobError, match="length="):
        Arbitrary(sp.Vocabulary("ab", end=False)).sample()


def test_a_large_vocabulary_is_stepped_in_small_batches():
    class Uniform(Chain):
        def next_log_probs(self, state):
            assert len(state) * len(self.vocabulary) <= 2**23
            return np.full((len(state), len(self.vocabulary)), -np.log(len(self.vocabulary)))

    fitted = Uniform(sp.Vocabulary(range(100_000), unit=None, end=False), [0])
    assert len(fitted.sample(100, seed=0, length=2)) == 100
    assert len(fitted.beam_search(50, given=range(2), length=2)) == 2


def test_a_seed_gives_the_same_samples_in_any_process():
    code = (
        "import seqprob as sp, toy_distributions as toy;"
        "print(toy.Arbitrary(sp.Vocabulary('abc')).sample(20, seed=3, unique=True, exclude=['a', 'b']))"
    )
    path = os.pathsep.join([str(Path(__file__).parent), str(Path(sp.__file__).parents[1])])
    here = Arbitrary(sp.Vocabulary("abc")).sample(20, seed=3, unique=True, exclude=["a", "b"])
    environment = os.environ | {"PYTHONHASHSEED": "12345", "PYTHONPATH": path}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip() == str(
        here
    )


def test_global_generators_are_left_alone():
    before = random.getstate(), str(np.random.get_state())  # noqa: NPY002
    fitted = Arbitrary(CLOSED)
    assert fitted.sample(50) != fitted.sample(50)
    assert (random.getstate(), str(np.random.get_state())) == before  # noqa: NPY002
