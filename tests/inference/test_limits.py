"""A huge setting costs what the job needs, or is refused by a limit that the error names."""

import pytest
from toy_distributions import Chain, Listed, independent

import seqprob as sp
from seqprob import distribution
from seqprob.inference import prompt, sampling, stepping

HUGE = 10**30
LETTERS = independent(sp.Vocabulary("abcdefghij", unknown=False), [0.09] * 10 + [0.1])
ENDLESS = independent(sp.Vocabulary("abcdefghij", end=False, unknown=False), [0.1] * 10)


@pytest.mark.parametrize(
    ("ask", "limit"),
    [
        (lambda: ENDLESS.forecast("a", horizon=10**9), "100,000 steps"),
        (lambda: ENDLESS.expected_remaining("a", horizon=10**400), "100,000 steps"),
        (lambda: LETTERS.fill([sp.GAP] * 8, top=10**9), "100,000 completions"),
        (lambda: LETTERS.fill([sp.GAP] * 10_000, top=5000), "999 completions"),
        (lambda: LETTERS.sample(10**9), "200,000,000 symbols"),
        (lambda: LETTERS.sample(2 * 10**7, seed=0), "200,000,000 symbols"),  # only the first draws show it
        (lambda: ENDLESS.sample(length=10**9), "10,000,000 symbols"),
        (lambda: LETTERS.sample(min_length=HUGE, max_length=HUGE), "10,000,000 symbols"),
        (lambda: LETTERS.beam_search(50, top=HUGE, max_length=HUGE), r"[\d,]+ sequences"),
        (lambda: LETTERS.sample(length=10**5, max_tries=500), "5,000 symbols"),
        (lambda: ENDLESS.greedy(length=10**6), "100,000 symbols"),
        (lambda: ENDLESS.beam_search(HUGE, length=20), "100,000 prefixes"),
    ],
)
def test_what_cannot_be_done_is_refused_by_its_limit(ask, limit):
    with pytest.raises(sp.SeqprobError, match=f"above the limit of {limit}"):
        ask()


@pytest.mark.filterwarnings("error")
def test_a_huge_setting_is_harmless_where_the_job_is_small():
    few = Listed(ab=0.5, ba=0.3, bb=0.2)
    assert few.forecast("b", "a", horizon=10**400).probability[0] == pytest.approx(0.6)
    assert [text for text, _ in few.fill([sp.GAP] * 2, top=HUGE)] == ["ab", "ba", "bb"]
    for found in (few.beam_search(HUGE, top=HUGE, max_length=HUGE), few.most_likely(HUGE, max_nodes=HUGE)):
        assert [text for text, _ in found] == ["ab", "ba", "bb"]
    assert few.sample(9, seed=0, max_length=HUGE, max_tries=HUGE, top_k=HUGE) == few.sample(9, seed=0)


def test_a_huge_max_length_does_not_follow_a_loop_for_ever(monkeypatch):
    monkeypatch.setattr(distribution, "DRAWING", prompt.LengthLimits(1000, 50))
    loop = Chain(sp.Vocabulary("a", unknown=False), [[1, 0]] * 3)
    with pytest.raises(sp.SeqprobError, match=r"still going after 50 symbols.*limit of 1,000"):
        loop.sample(max_length=HUGE)
    with pytest.raises(sp.SeqprobError, match=r"still going after 10,000 symbols.*limit of 100,000"):
        loop.greedy(max_length=HUGE)


def test_a_back_test_with_a_huge_horizon_or_cut():
    def run(fitted, horizon, cut=None):
        return sp.backtest(fitted, ["aba", "ab", "bba"], "a", horizon, cut=cut).table.iloc[0]

    chain = sp.Markov().fit(["abab", "ba"])
    assert run(chain, HUGE).observed == 4 / 8
    assert run(chain, HUGE).forecast == pytest.approx(run(chain, None).forecast)
    for request in ((ENDLESS, HUGE), (chain, None, HUGE)):
        with pytest.raises(sp.SeqprobError, match="Lower cut or horizon"):
            run(*request)


def test_huge_budgets_run_out(monkeypatch):
    monkeypatch.setattr(sampling, "_default_max_tries", lambda *_: 20)
    with pytest.raises(sp.SeqprobError, match="max_tries has a limit of 2,000"):
        LETTERS.sample(where=lambda _: False, max_tries=HUGE)
    monkeypatch.setattr(stepping, "MOST_KEPT", 200)
    with pytest.warns(sp.SeqprobWarning, match="limit of 200 prefixes"):
        ENDLESS.most_likely(length=20, max_nodes=HUGE)
