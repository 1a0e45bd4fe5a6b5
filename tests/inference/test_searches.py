import numpy as np
import pytest
from toy_distributions import Arbitrary, Chain, Listed, Tags, enumerated, independent

import seqprob as sp

pytestmark = pytest.mark.filterwarnings("error")
ABC = sp.Vocabulary("abc")


def assert_same(found, wanted):
    assert [text for text, _ in found] == [text for text, _ in wanted]
    assert [score for _, score in found] == pytest.approx([score for _, score in wanted])


def test_greedy_misses_what_a_beam_finds():
    fitted = Listed(ax=0.3, ay=0.3, b=0.4)
    assert fitted.greedy() in ("ax", "ay")
    for found in (fitted.beam_search(width=50, top=5), fitted.most_likely(top=5)):
        assert found[0] == ("b", pytest.approx(np.log(0.4)))
        assert sorted(text for text, _ in found) == ["ax", "ay", "b"]


def test_a_length_penalty_changes_the_ranking_and_not_the_probability():
    fitted = Listed(_=0.55, aaa=0.45)
    assert_same(fitted.beam_search(), [("", np.log(0.55))])
    assert_same(fitted.beam_search(length_penalty=1), [("aaa", np.log(0.45))])


@pytest.mark.parametrize("seed", range(12))
def test_searches_agree_with_enumeration(seed):
    fitted = Arbitrary(ABC, seed)
    everything = enumerated(fitted, range(5))
    for options, holds in [
        ({}, lambda text: True),
        ({"prefix": "ba"}, lambda text: text.startswith("ba")),
        ({"min_length": 3}, lambda text: len(text) >= 3),
        ({"length": 3, "prefix": "c"}, lambda text: len(text) == 3 and text[0] == "c"),
        ({"length": 0}, lambda text: not text),
    ]:
        wanted = [pair for pair in everything if holds(pair[0])]
        for top in (1, 7, 500):
            assert_same(fitted.most_likely(top, **options), wanted[:top])
            assert_same(fitted.beam_search(200, top=top, **options), wanted[:top])
        wanted.sort(key=lambda pair: -pair[1] / (len(pair[0]) + 1) ** 0.7)
        assert_same(fitted.beam_search(200, top=5, length_penalty=0.7, **options), wanted[:5])


@pytest.mark.parametrize("seed", range(12))
def test_greedy_takes_the_likeliest_known_outcome_at_each_step(seed):
    fitted, text = Arbitrary(ABC, seed), "a"
    while (outcome := fitted.predict_next(text).drop(sp.UNKNOWN).idxmax()) is not sp.END:
        text += outcome
    assert fitted.greedy(prefix="a") == text == fitted.beam_search(1, prefix="a")[0][0]


@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize("seed", range(6))
def test_a_narrow_beam_agrees_with_a_plain_one(seed, width):
    fitted, live, finished = Arbitrary(sp.Vocabulary("abcdefg"), seed), [("", 0.0)], []
    while live:
        steps = [(t, o, s + np.log(p)) for t, s in live for o, p in fitted.predict_next(t).items() if p]
        steps = sorted((step for step in steps if step[1] is not sp.UNKNOWN), key=lambda step: -step[2])
        finished += [(text, score) for text, outcome, score in steps[:width] if outcome is sp.END]
        live = [(text + outcome, score) for text, outcome, score in steps if outcome is not sp.END][:width]
    assert_same(fitted.beam_search(width, top=3), sorted(finished, key=lambda pair: -pair[1])[:3])


def test_inputs_are_searched_together_as_they_would_be_alone():
    fitted, inputs = Arbitrary(ABC), list(range(60))
    together = fitted.beam_search(40, top=2, given=inputs)  # more rows than one batch holds
    assert together == [fitted.beam_search(40, top=2, given=[value])[0] for value in inputs]
    for value, found in zip(inputs[:8], fitted.most_likely(3, given=inputs[:8]), strict=True):
        assert_same(found, enumerated(fitted, range(5), value)[:3])


def test_inputs_can_fix_the_lengths():
    fitted, inputs = Tags(sp.Vocabulary("abc", end=False)), ["wxyz", "", "x", "vwxyz"]
    for value, found in zip(inputs, fitted.most_likely(4, given=inputs), strict=True):
        assert_same(found, enumerated(fitted, [len(value)], value)[:4])
    assert list(map(len, fitted.greedy(given=inputs))) == [4, 0, 1, 5]


def test_a_prompt_is_completed_in_running_text():
    fitted = Arbitrary(sp.Vocabulary("ab", end=False))
    wanted = [pair for pair in enumerated(fitted, [8]) if pair[0].startswith("bb")]
    assert_same(fitted.most_likely(2, prefix="bb", length=8), wanted[:2])
    assert fitted.greedy(prefix="bb", length=2) == "bb"
    assert independent(fitted.vocabulary, [0.6, 0.3, 0.1]).greedy(prefix="b", length=1002) == "b" + "a" * 1001


def test_running_text_goes_on_from_a_passage_that_never_began_it():
    fitted = sp.Markov(pseudocount=0).fit(sp.Corpus(["abcabcabd"], end=False))
    with pytest.warns(sp.SeqprobWarning, match="probability zero"):
        assert fitted.most_likely(2, prefix="ca", length=4) == [("cabc", -np.inf), ("cabd", -np.inf)]


def test_the_node_limit_is_kept_and_says_when_it_was_hit():
    class Counting(Arbitrary):
        nodes = 0

        def next_log_probs(self, state):
            self.nodes += len(state)
            return super().next_log_probs(state)

    fitted = Counting(sp.Vocabulary("abcdef", end=False))
    with pytest.warns(sp.SeqprobWarning, match="node limit, max_nodes=100"):
        ((text, score),) = fitted.most_likely(length=12, max_nodes=100)
    assert fitted.nodes <= 100
    assert score == pytest.approx(fitted.log_prob(text))


def test_a_search_that_never_ends_is_cut_with_a_warning():
    looping = independent(sp.Vocabulary("a", unknown=False), [0.9, 0.1])
    with pytest.warns(sp.SeqprobWarning, match="max_length=5"):
        assert_same(looping.beam_search(1, max_length=5), [("aaaaa", looping.log_prob("aaaaa"))])
    assert [text for text, _ in looping.most_likely(3)] == ["", "a", "aa"]
    endless = independent(sp.Vocabulary("a", unknown=False), [1, 0])
    with pytest.warns(sp.SeqprobWarning, match="max_length=3"):
        assert endless.greedy(max_length=3) == "aaa"
    with pytest.warns(sp.SeqprobWarning, match="max_length=3"):
        assert endless.most_likely(max_length=3) == [("aaa", -np.inf)]


def test_unknown_is_searched_only_if_allowed():
    fitted = independent(sp.Vocabulary([7], unit=None, end=False), [0.25, 0.75])
    assert_same(fitted.most_likely(5, length=1), [([7], np.log(0.25))])
    assert fitted.greedy(length=1, allow_unknown=True) == [sp.UNKNOWN]
    with pytest.raises(sp.SeqprobError, match="allow_unknown"):
        Chain(fitted.vocabulary, [[0, 1]]).greedy(length=1)


@pytest.mark.parametrize("options", [{"width": 0}, {"top": 0}, {"length_penalty": -1}])
def test_bad_settings_are_named(options):
    with pytest.raises(sp.SeqprobError, match=next(iter(options))):
        Listed(a=1).beam_search(**options)
