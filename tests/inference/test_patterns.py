"""Patterns and suffixes in search and in rare draws, against `re` and enumeration."""

import itertools
import random
import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_distributions import Arbitrary, Chain, Listed, enumerated, independent

import seqprob as sp
from seqprob.inference import guided, matching, patterns, search
from seqprob.inference.conditions import Conditions
from seqprob.inference.drawing import StepRules
from seqprob.inference.matching import Matcher
from seqprob.inference.prompt import make_prompt

ATOMS = ["a", "b", "é", ".", "[ab]", "[^a]", r"\w", r"\W", r"\.", "[].]", r"\x61", "A", " ", "{", "&", r"\$"]
PATTERNS = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.one_of(
        st.tuples(inner, inner).map("".join),
        st.tuples(inner, inner | st.just("")).map(lambda pair: "(?:{}|{})".format(*pair)),
        st.tuples(
            inner,
            st.sampled_from(["*", "+", "?", "*?", "{2}", "{0}", "{,2}", "{1,}", "{2,}", "{1,2}?", "{0,1}"]),
        ).map(lambda pair: "({}){}".format(*pair)),
    ),
    max_leaves=6,
)
RARE = independent(sp.Vocabulary("abz", unknown=False), [0.5, 0.299, 0.001, 0.2])


def accepted(vocabulary, sequences, pattern, suffix=None, prefix=None):
    fitted = independent(vocabulary, np.full(len(vocabulary), 1 / len(vocabulary)))
    acceptor = Conditions(make_prompt(fitted, None, prefix, None, 0, 9, False), suffix, pattern).acceptor
    for sequence in sequences:
        node = 0
        for symbol in sequence:
            node = node if node < 0 else acceptor.moves[node, acceptor.kinds[vocabulary.index(symbol)]]
        yield bool(node >= 0 and acceptor.accepts[node])


def all_sequences(symbols, longest):
    return [each for n in range(longest + 1) for each in itertools.product(symbols, repeat=n)]


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    PATTERNS,
    st.sampled_from(["{}", "(?i){}", "^{}$", "^b$|^{}$", "(?a){}"]),
    st.sampled_from(["", "a", "aba"]),
    st.sampled_from(["", "ab"]),
)
def test_the_automaton_agrees_with_re(pattern, frame, suffix, prefix):
    pattern, texts = frame.format(pattern), list(map("".join, all_sequences("abé.", 4)))
    wanted = [
        bool(re.fullmatch(pattern, prefix + text)) and (prefix + text).endswith(suffix) for text in texts
    ]
    assert list(accepted(sp.Vocabulary("abé."), texts, pattern, suffix, prefix)) == wanted


@pytest.mark.parametrize("pattern", [r".*t c\w+", "(a )*cat", r"[^ ]*", "", "a|"])
def test_a_list_is_matched_with_spaces_between_its_symbols(pattern):
    symbols = ["a", "cat", "hot dog", 7]
    lists = all_sequences(symbols, 3)
    wanted = [bool(re.fullmatch(pattern, " ".join(map(str, each)))) for each in lists]
    assert list(accepted(sp.Vocabulary(symbols, unit=None), lists, pattern)) == wanted


@pytest.mark.parametrize("pattern", ["a.*", ".*bb.*", "(ab)+|c", r"(.).*\1", "(?!a).*c", "a*+b.?", r".\Bb"])
@pytest.mark.parametrize("end", [True, False])
def test_searches_find_the_likeliest_matches(pattern, end):
    fitted = Arbitrary(sp.Vocabulary("abc", end=end), seed=1)
    options = {"pattern": pattern} | ({} if end else {"length": 2})
    wanted = [
        pair for pair in enumerated(fitted, range(5) if end else [2]) if re.fullmatch(pattern, pair[0])
    ][:3]
    for found in (fitted.most_likely(3, **options), fitted.beam_search(100, top=3, **options)):
        assert found == [(text, pytest.approx(score)) for text, score in wanted]


def test_a_narrow_search_reaches_an_unlikely_suffix():
    assert RARE.greedy(suffix="zbz") == "zbz"
    assert RARE.greedy(pattern="b.*zz|z", length=6, prefix="b") == "baaazz"
    assert RARE.beam_search(2, top=2, suffix="zz")[1][0] == "azz"
    assert RARE.greedy(suffix="z", given=["x", "y"]) == ["z", "z"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("temperature", [1, 0.7])
def test_rare_draws_keep_their_exact_odds(temperature):
    """Masking each step would give the two branches the odds of `a` and `b`, whatever they cost later."""
    chances = np.array([0.5, 0.299, 0.001, 0.2]) ** (1 / temperature)
    a, b, z, _ = chances / chances.sum()
    odds = {
        "azzaa": a**3,
        "azzab": a * a * b,
        "azzba": a * a * b,
        "azzbb": a * b * b,
        "bzz": b,
        "bzzz": b * z,
    }
    draws = Counter(RARE.sample(4000, seed=0, pattern="azz[ab]{2}|bz{2,3}", temperature=temperature))
    assert set(draws) <= set(odds)
    for text, share in odds.items():
        assert draws[text] / 4000 == pytest.approx(share / sum(odds.values()), abs=0.025)


@pytest.mark.filterwarnings("error")
def test_a_chain_is_exact_under_an_endless_pattern():
    fitted = sp.Markov(order=0, pseudocount=0).fit(sp.Corpus(["abab", "z"], weights=[1000, 1]))
    lengths = np.array([len(text) - 3 for text in fitted.sample(3000, seed=0, suffix="zzz")])
    goes_on = 1 - fitted.predict_next()[sp.END]  # what comes before the suffix has a geometric length
    assert lengths.mean() == pytest.approx(goes_on / (1 - goes_on), rel=0.07)
    assert np.mean(lengths == 0) == pytest.approx(1 - goes_on, abs=0.025)


@pytest.mark.filterwarnings("error")
def test_draws_by_counts_are_exact_where_a_sum_would_not_be(monkeypatch):
    monkeypatch.setattr(guided, "WIDTH", 4)
    monkeypatch.setattr(guided, "WIDTH_PER_DRAW", 0)
    table = [[0.7, 0.2 - 1e-4, 1e-4, 0.1], [0.3, 0.6 - 1e-3, 1e-3, 0.1], [0.4, 0.4, 1e-3, 0.2 - 1e-3]]
    fitted = Chain(RARE.vocabulary, [*table, [0, 0, 0, 1], [0.5, 0.5, 0, 0]])
    texts = ["".join(each) + "zz" for each in itertools.product("ab", repeat=4)]
    odds = np.exp(fitted.log_prob(texts))
    draws = Counter(fitted.sample(5000, seed=0, pattern="[ab]{4}zz"))
    assert [draws[text] / 5000 for text in texts] == pytest.approx(odds / odds.sum(), abs=0.015)
    assert sorted(fitted.sample(16, seed=0, pattern="[ab]{4}zz", unique=True)) == texts


def test_an_approximation_warns_and_is_close():
    with pytest.warns(sp.SeqprobWarning, match="odds are approximate"):
        draws = RARE.sample(1000, seed=0, suffix="zzz")
    assert all(text.endswith("zzz") for text in draws)
    assert np.mean([len(text) - 3 for text in draws]) == pytest.approx(4, rel=0.2)


def test_a_rare_length_is_reached_too():
    fitted = sp.Markov(pseudocount=0).fit(["a", "aa"])
    assert fitted.sample(3, seed=0, length=60) == ["a" * 60] * 3


def test_other_conditions_still_reject_guided_draws():
    draws = RARE.sample(
        4, seed=1, pattern="z[ab]{1,2}zz", unique=True, exclude=["zazz"], where=lambda s: "bb" not in s
    )
    assert sorted(draws) == ["zaazz", "zabzz", "zbazz", "zbzz"]
    with pytest.raises(sp.SeqprobError, match=r"Found 0 of 1.*\(where\)"):
        RARE.sample(where=lambda _: False, max_tries=10)
    with pytest.raises(sp.SeqprobError, match="where is a function"):
        RARE.sample(where="a.*")


def test_what_is_not_regular_falls_back_on_rejection():
    assert set(RARE.sample(20, seed=0, pattern=r"([ab])\1")) == {"aa", "bb"}
    with pytest.raises(sp.SeqprobError, match="Found 0 of 1"):
        RARE.sample(seed=0, pattern=r"(z)\1\1\1", max_tries=300)


@pytest.mark.parametrize("method", ["sample", "greedy", "beam_search", "most_likely"])
@pytest.mark.parametrize(
    "options",
    [
        {"pattern": "q.*"},
        {"pattern": "a.", "prefix": "b"},
        {"pattern": "(ab)*", "length": 3},
        {"pattern": ".*a", "suffix": "b"},
    ],
)
def test_an_impossible_pattern_is_named_at_once(method, options):
    with pytest.raises(sp.SeqprobError, match=r"No sequence of .* meets the conditions"):
        getattr(RARE, method)(**options)


def test_a_pattern_of_probability_zero():
    fitted = Listed(ab=0.5, ba=0.5)
    with pytest.raises(sp.SeqprobError, match="has probability zero"):
        fitted.sample(pattern="aa.*")
    assert fitted.most_likely(pattern="aa.*") == []
    with pytest.raises(sp.SeqprobError, match="lead to no sequence"):
        fitted.greedy(pattern="aa.*")


def test_a_search_says_when_it_could_not_steer():
    with pytest.warns(
        sp.SeqprobWarning, match="No match was found. The pattern is too large or too intricate"
    ):
        assert RARE.beam_search(2, pattern="(?=.*z).{4}", max_length=6) == []


def test_a_match_that_the_model_rules_out_at_every_length_is_given_up():
    with pytest.raises(sp.SeqprobError, match="Found 0 of 1"):
        sp.Markov(pseudocount=0).fit(["abab", "ab"]).sample(pattern=".*aa.*", max_tries=500)


CONTEXTS = [r"\b", r"\B", "^", "$", r"\1", r"\2", "", r"\141", "(?#a)", "#a\n", "{}"]
GROUPS = ["(", "(?:", "(?=", "(?!", "(?<=", "(?<!", "(?>", "(?i:", "(?-i:", "(?x:", "(?(1)"]
REPEATS = [times + manner for times in ("*", "+", "?", "{2}", "{,2}", "{2,}") for manner in ("", "?", "+")]


def random_pattern(rng, depth):
    if not depth or rng.random() < 0.15:
        return rng.choice(["a", "b", ".", "A", " "] * 3 + CONTEXTS)
    if rng.random() < 0.5:
        return random_pattern(rng, depth - 1) + rng.choice(["", "", "|"]) + random_pattern(rng, depth - 1)
    return f"{rng.choice(GROUPS)}{random_pattern(rng, depth - 1)}){rng.choice(['', rng.choice(REPEATS)])}"


def test_the_matcher_agrees_with_re_on_all_of_its_syntax():
    rng, texts = random.Random(0), [*map("".join, all_sequences("ab", 4) + all_sequences("aA \n", 2))]
    cases = [r"(?P<é>a|b)(?P=é)+", r"(?i)(a)\1", r"(a|)*\1b?", r"(?:(a)|b)*(?(1)a|b)", r"(?>a|ab)b?$\n?"]
    for _ in range(800):
        flags = rng.choice(["", "", "(?i)", "(?x)", "(?ms)"])
        cases.append(f"{flags}({random_pattern(rng, 1)}){random_pattern(rng, 3)}")
    matched = 0
    for pattern in cases:
        try:
            wanted = [bool(re.fullmatch(pattern, text)) for text in texts]
        except re.error:
            with pytest.raises(sp.SeqprobError, match="not a regular expression"):
                Matcher(pattern)
        else:
            assert list(map(Matcher(pattern).matches, texts)) == wanted, pattern
            matched += any(wanted)
    assert matched > 300


@pytest.mark.parametrize("pattern", [r"(\w+ ?)+ million", r"(\w+ ?)+\b million", r"(?=(\w+ ?)+ million).*"])
def test_a_pattern_on_which_backtracking_would_never_end(pattern):
    matcher, text = Matcher(pattern), "shares of the company rose to " * 10
    assert matcher.matches(text + "a million")
    assert not matcher.matches(text + "a billion")


def test_repeats_are_counted_and_not_written_out():
    assert [Matcher("a{6000}").matches("a" * n) for n in (5999, 6000, 6001)] == [False, True, False]
    assert Matcher("b{1,4000000000}").matches("bbb")
    assert Matcher("((a{1,1000}){1,1000}){2,1000}").matches("a" * 9)


def test_a_pattern_with_too_many_states_is_still_matched(monkeypatch):
    monkeypatch.setattr(matching, "MOST_CACHED", 100)
    draws = RARE.sample(3, seed=0, pattern=".*a.{14}")
    assert [text[-15] for text in draws] == ["a"] * 3
    with pytest.raises(sp.SeqprobError, match="too large or too intricate"):
        RARE.sample(seed=0, pattern=".*a.{60}", max_tries=10)


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("(" * 101 + "a" + ")" * 101, "too deeply: the limit is 100"),
        ("(" * 500 + "a" + ")" * 500, "too deeply: the limit is 100"),
        ("a" * 500_001, "the limit is 500,000"),
        ("(){4000000000}", "limit of 10,000 steps"),
        ("((a?){1000}){1000}", "limit of 10,000 steps"),
        (r"(.*)(.*)(.*)(.*)\1\2\3\4q", "limit of 10,000 steps"),
        ("a{99999999999}", "not a regular expression"),
        (b"a", "not a regular expression"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_pattern_past_a_limit_is_refused_by_name(monkeypatch, pattern, words):
    monkeypatch.setattr(matching, "MOST_STEPS", 10_000)
    with pytest.raises(sp.SeqprobError, match=words):
        RARE.sample(seed=0, pattern=pattern)


def test_groups_may_nest_up_to_the_limit():
    assert RARE.greedy(pattern="(" * 100 + "z" + ")" * 100) == "z"
    assert Matcher("(?:" * 100 + "z" + ")++" * 100).matches("") is False


def test_steering_past_a_limit_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(patterns, "MOST_LOOKAHEAD", 1000)
    with pytest.raises(sp.SeqprobError, match="limit of 1,000 for steps times edges"):
        RARE.greedy(pattern=".*z", length=500)
    monkeypatch.setattr(patterns, "MOST_MOVES", 20)
    with pytest.raises(sp.SeqprobError, match=r"suffix's length .* limit of 20"):
        RARE.greedy(suffix="abz" * 3)


def test_a_filter_over_many_outcomes_narrows_and_stays_unbiased(monkeypatch):
    monkeypatch.setattr(guided, "MOST_EXACT_MOVES", 0)
    monkeypatch.setattr(guided, "MOST_MOVES", 0)
    monkeypatch.setattr(guided, "MOST_WORK_CELLS", 0)
    monkeypatch.setattr(guided, "NARROW_CELLS", 2**17)
    size, end = 1000, 0.3
    vocabulary = sp.Vocabulary([f"w{i}" for i in range(size)], unit="word", unknown=False)
    fitted = independent(vocabulary, [(1 - end) / size] * size + [end])
    prompt = make_prompt(fitted, None, None, None, 0, 1000, False)
    lookahead = patterns.Lookahead(prompt, Conditions(prompt, None, ".* w1 w2").acceptor)
    guide = guided.Guide(lookahead, StepRules(), 0, 5, np.random.default_rng(0))
    assert guide.chance == pytest.approx((1 - end) * ((1 - end) / size) ** 2, rel=0.1)
    assert not guide.exact
    assert guide._accepted.walk.width == 1  # by the end, when the open prefixes weigh next to nothing
    draws = guide.draw(400)
    assert np.diff(draws.offsets).mean() == pytest.approx(2 + 1 / end, rel=0.15)


def test_the_beams_of_an_exact_search_share_its_memory(monkeypatch):
    monkeypatch.setattr(search, "WIDEST_CELLS", 400)
    fitted, rows = independent(RARE.vocabulary, [0.4, 0.3, 0.2, 0.1]), []
    original = patterns.Lookahead.after
    monkeypatch.setattr(patterns.Lookahead, "after", lambda *a: rows.append(len(a[1])) or original(*a))
    with pytest.warns(sp.SeqprobWarning, match="prefixes of one length"):
        assert fitted.most_likely(pattern=".*zzzzzz")[0][0] == "zzzzzz"
    assert max(rows) <= 100
