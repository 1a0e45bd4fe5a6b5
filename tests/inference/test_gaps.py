"""Sums over gaps, against hand calculations and enumeration."""

import itertools
import re
import warnings

import numpy as np
import pytest
from toy_distributions import Arbitrary, Chain, Prefixes, Tags

import seqprob as sp
from seqprob.data.encoded import encode
from seqprob.inference import forecasting, gaps
from seqprob.models.hmm.trellis import Trellis
from seqprob.testing import check_distribution

CLOSED = sp.Vocabulary("ab", end=False, unknown=False)
STICKY = Chain(CLOSED, [[0.9, 0.1], [0.4, 0.6], [0.5, 0.5]])
WORDS = ["abca", "abab", "cab", "bbca", "acab", "cc", "abcabc", "b"] * 3
FAMILIES = {
    "order 0": sp.Markov(order=0),
    "order 2": sp.Markov(order=2),
    "unsmoothed": sp.Markov(pseudocount=0),
    "by position": sp.Markov(by_position=True),
    "ngram": sp.NGram(n=4),
    "empirical": sp.Empirical(),
    "hmm": sp.HMM(states=3, restarts=1, iterations=10),
    "automaton": sp.Automaton(states=3, restarts=1, iterations=10),
    "loglinear": sp.LogLinear(["previous", "duration", "seen"], penalty=1),
    "bayesian chain": sp.BayesianMarkov(draws=8, steps=10),
    "bayesian hmm": sp.BayesianHMM(states=2, draws=8, steps=10),
    "clusters": sp.MarkovMixture(clusters=2, draws=8, steps=10, restarts=1),
    "lstm": sp.RNN(hidden=8, epochs=1),
    "transformer": sp.Transformer(width=8, layers=1, heads=1, epochs=1),
    "chains": sp.Mixture([sp.Markov(), sp.Search(sp.NGram(), n=[2, 3])]),
    "blend": sp.Mixture([sp.Markov(), sp.HMM(states=2, restarts=1, iterations=5)]),
}


def holed(text):
    return [sp.GAP if symbol == "?" else symbol for symbol in text]


def blanked(sequences, share, seed=0):
    rng = np.random.default_rng(seed)
    return [[sp.GAP if rng.random() < share else symbol for symbol in each] for each in sequences]


def fillings(text, symbols):
    return [list(each) for each in itertools.product(*(symbols if s == "?" else [s] for s in text))]


def summed(fitted, text, **options):
    symbols = [outcome for outcome in fitted.vocabulary if outcome is not sp.END]
    return np.exp(fitted.log_prob(fillings(text, symbols), **options)).sum()


def test_a_chain_by_hand():
    assert np.exp(STICKY.log_prob(list(map(holed, ["a?b", "?b", "a?"])))) == pytest.approx([0.075, 0.35, 0.5])
    assert STICKY.fill(holed("a?b"), top=5) == [("aab", pytest.approx(0.6)), ("abb", pytest.approx(0.4))]
    assert STICKY.predict_next(holed("a?")).tolist() == pytest.approx([0.85, 0.15])


def test_a_gap_is_never_the_end():
    fitted = sp.Markov(order=1, pseudocount=0).fit(["aa", "bb"])
    assert np.exp(fitted.log_prob([holed("a?"), holed("?")])) == pytest.approx([1 / 8, 1 / 2])
    table = fitted.token_log_probs([holed("a?")])
    assert table.symbol.tolist() == ["a", sp.GAP, sp.END]
    assert np.exp(table.log_prob).tolist() == pytest.approx([0.5, 0.5, 0.5])


@pytest.mark.filterwarnings("ignore::seqprob.SeqprobWarning")
@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_fits_gaps_and_sums_over_them(name):
    fitted = FAMILIES[name].fit(sp.Corpus(blanked(WORDS, 0.1), unit="char"))
    assert fitted.vocabulary.symbols == ("a", "b", "c")
    texts = ["a?ca", "??", "?b?b?", "cab", "", "ab???c"]
    for finished in (True, False):
        wanted = [summed(fitted, text, finished=finished) for text in texts]
        found = fitted.log_prob(list(map(holed, texts)), finished=finished)
        assert np.exp(found) == pytest.approx(wanted, rel=1e-4)

    whole = ["".join(each) for each in fillings("a??b?", "abc")]
    chances = np.sort(np.exp(fitted.log_prob(whole)))[::-1][:4]
    best = fitted.fill(holed("a??b?"), top=4)
    assert [p * summed(fitted, "a??b?") for _, p in best] == pytest.approx(chances[chances > 0], rel=1e-4)
    assert all(re.fullmatch("a..b.", text) for text, _ in best)

    # A forecast is the same sum: `c` comes within three steps unless three others do, or the end.
    others = [outcome for outcome in fitted.vocabulary if outcome not in ("c", sp.END)]
    ways = [
        [*begun, *middle, "c"]
        for begun in fillings("a?", [*others, "c"])
        for n in range(3)
        for middle in fillings("?" * n, others)
    ]
    wanted = np.exp(fitted.log_prob(ways, finished=False)).sum() / summed(fitted, "a?", finished=False)
    forecast = fitted.forecast([holed("a?")], ["c"], horizon=3)
    assert (forecast.probability[0], forecast.monte_carlo_se[0]) == (pytest.approx(wanted, rel=1e-4), 0)

    matches = [text for text in map("".join, fillings("????", "abc")) if re.fullmatch("[ac].*b", text)]
    scores = np.sort(fitted.log_prob(matches))[::-1][:3]
    found = fitted.most_likely(3, pattern="[ac].{3}", suffix="b")
    assert [score for _, score in found] == pytest.approx(scores[scores > -np.inf], abs=1e-4)


def test_inputs_stay_with_their_sequences():
    data = sp.Corpus(blanked(WORDS, 0.1), unit="char", given=["u", "v", "v"] * 8)
    for model in (sp.Stratified(sp.Markov()), sp.LogLinear(["previous", "given"], penalty=1)):
        fitted = model.fit(data)
        wanted = [summed(fitted, text, given=[given] * 4) for text, given in (("a?", "v"), ("?ca", "u"))]
        assert np.exp(fitted.log_prob([holed("a?"), holed("?ca")], given=["v", "u"])) == pytest.approx(wanted)


def test_an_estimate_is_seeded_unbiased_and_knows_its_error():
    fitted, text = Arbitrary(sp.Vocabulary("abc", end=False, unknown=False)), "??a??b?c"
    truth, data = summed(fitted, text), encode(sp.Corpus([holed(text)] * 150), fitted.vocabulary)
    scores = gaps.scores(fitted, data, width=8)
    totals = data.totals(scores.tokens)
    assert np.array_equal(scores.tokens, gaps.scores(fitted, data, width=8).tokens)
    assert np.exp(totals).mean() == pytest.approx(truth, abs=4 * np.exp(totals).std() / 150**0.5)
    assert scores.variances.mean() == pytest.approx(np.mean((totals - np.log(truth)) ** 2), rel=0.4)


def test_an_estimate_warns_with_its_error():
    text = holed("a" + "?" * 14 + "b")
    with pytest.warns(sp.SeqprobWarning, match="estimates. The standard error is"):
        found = STICKY.log_prob([text])
    assert found[0] == pytest.approx(
        np.log(0.5 * np.linalg.matrix_power(STICKY.table[:2], 15)[0, 1]), abs=0.03
    )


@pytest.mark.filterwarnings("error")
def test_runs_of_thousands_are_exact_and_do_not_underflow():
    chain = sp.Markov(pseudocount=0).fit(sp.Corpus(["aabb"], end=False))  # `b` is never left
    hidden = sp.HMMDistribution([1, 0], [[0.5, 0.5], [0, 1]], np.eye(2), CLOSED)
    for fitted in (chain, hidden):
        assert fitted.log_prob([holed("a" + "?" * 3000 + "a")])[0] == pytest.approx(3001 * np.log(0.5))
    assert chain.fill(holed("a" + "?" * 300 + "b"))[0] == ("a" + "b" * 301, pytest.approx(0.5))


def test_what_is_impossible_or_all_gaps_gets_a_clear_answer():
    fitted = sp.Markov(pseudocount=0).fit(["aa", "bb"])
    assert fitted.log_prob([holed("a?b")])[0] == -np.inf
    with pytest.warns(sp.SeqprobWarning, match="No completion"):
        assert fitted.fill(holed("a?b")) == []
    assert STICKY.log_prob([holed("?" * 5)])[0] == pytest.approx(0)
    with pytest.raises(sp.SeqprobError, match="nothing but gaps"):
        sp.Markov().fit([holed("???")])
    with pytest.raises(sp.SeqprobError, match="cannot hold a gap"):
        fitted.sample(prefix=holed("a?"))


def test_a_completion_keeps_the_symbols_that_were_written():
    with pytest.warns(sp.SeqprobWarning, match="UNKNOWN"):
        assert sp.Markov().fit(["ab"] * 5).fill(holed("a?x"))[0][0] == "abx"


def test_em_for_a_chain_finds_the_maximum_of_the_summed_likelihood():
    from scipy.optimize import minimize

    texts, weights = ["aa?b", "ab?a", "?bba", "a??a", "bbab", "aaa?"], np.array([3, 1, 2, 1, 1, 2])

    def loss(logits):
        chances = 1 / (1 + np.exp(-logits))
        chain = Chain(CLOSED, np.c_[chances, 1 - chances])
        return -weights @ np.log([summed(chain, text) for text in texts])

    best = minimize(loss, np.zeros(3))
    data = sp.Corpus(map(holed, texts), unit="char", end=False, weights=weights)
    fitted = sp.Markov(pseudocount=0).fit(data)
    assert -weights @ fitted.log_prob(data) == pytest.approx(best.fun, abs=1e-5)
    assert fitted.transition_matrix()["a"][:2].tolist() == pytest.approx(
        1 / (1 + np.exp(-best.x[:2])), abs=1e-3
    )
    assert fitted.bic(data) == pytest.approx(3 * np.log(30) + 2 * best.fun, abs=1e-3)  # 30 tokens were seen


@pytest.mark.parametrize("by_symbol", [False, True])
@pytest.mark.parametrize("end", [False, True])
def test_hidden_states_expect_the_counts_of_their_fillings(by_symbol, end):
    rng, vocabulary = np.random.default_rng(0), sp.Vocabulary("abc", end=end, unknown=False)
    moves = (len(vocabulary), 2) if by_symbol else 2
    tables = rng.dirichlet([1, 1]), rng.dirichlet([1, 1], moves), rng.dirichlet(np.ones(len(vocabulary)), 2)

    def trellis(sequences, weights=None):
        return Trellis.of(encode(sp.Corpus(sequences, weights=weights), vocabulary), 2, by_symbol=by_symbol)

    whole = fillings("?a??b?", "abc")
    chances = np.exp(trellis(whole).token_log_probs(*tables).reshape(len(whole), -1).sum(axis=1))
    wanted = trellis(whole, chances / chances.sum()).expected_counts(*tables)
    for copies in (1, 40):  # a loop over tokens, and trees
        found = trellis([holed("?a??b?")] * copies).expected_counts(*tables)
        assert found.log_likelihood / copies == pytest.approx(np.log(chances.sum()))
        for own, other in zip(found[1:], wanted[1:], strict=True):
            assert own / copies == pytest.approx(other)


@pytest.mark.parametrize(
    "model", [sp.Markov(), sp.Markov(by_position=True), sp.HMM(states=2), sp.NGram(n=2)], ids=str
)
def test_gaps_do_not_make_a_state_less_sticky(model):
    source = Chain(CLOSED, [[0.98, 0.02], [0.05, 0.95], [0.5, 0.5]])
    whole = source.sample(400, length=30, seed=0)
    fits = [model.fit(sp.Corpus(data, unit="char", end=False)) for data in (whole, blanked(whole, 0.2))]
    stays = [fitted.predict_next("aaaa")["a"] for fitted in fits]
    assert stays[1] == pytest.approx(stays[0], abs=0.004)


def test_completions_recover_a_memory_that_the_first_draws_lack():
    """Each symbol repeats the one two before it, so neighbours tell nothing."""
    rng = np.random.default_rng(0)
    flips = rng.random((300, 10, 2)) < np.r_[0.5, [0.05] * 9][:, None]
    whole = (flips.cumsum(axis=1) % 2).reshape(300, 20).tolist()
    for model, tolerance in ((sp.Markov(order=2), 0.01), (sp.NGram(n=3), 0.025)):
        fits = [model.fit(sp.Corpus(data, end=False)) for data in (whole, blanked(whole, 0.15))]
        repeats = [np.mean([f.predict_next([a, b])[a] for a in (0, 1) for b in (0, 1)]) for f in fits]
        assert repeats[1] == pytest.approx(repeats[0], abs=tolerance)


@pytest.mark.filterwarnings("ignore:The weights are read as counts")
@pytest.mark.parametrize("order", [0, 2, 3])
def test_em_ends_where_counting_the_weighted_fillings_leads_back_to_it(order):
    texts = ["aa?b?a", "ab??ab", "?bba", "a???a", "bbab", "aaa?", "b"]
    fitted = sp.Markov(order, pseudocount=0.5).fit(sp.Corpus(map(holed, texts), unit="char"))
    whole = [fillings(text, "ab") for text in texts]
    chances = [np.exp(fitted.log_prob(each)) for each in whole]
    weights = np.concatenate([each / each.sum() for each in chances])
    data = sp.Corpus(itertools.chain(*whole), unit="char", weights=weights)
    again = sp.Markov(order, pseudocount=0.5).fit(data)
    assert again.log_prob(data) == pytest.approx(fitted.log_prob(data), abs=1e-4)


def test_a_long_sequence_is_completed_in_blocks():
    text = list("abc" * 700)
    for start in (0, 505, 1020, 2090):
        text[start : start + 10] = [sp.GAP] * 10
    fitted = sp.Markov(pseudocount=0).fit(sp.Corpus(["abcabc"], end=False))
    data = encode(sp.Corpus([text]), fitted.vocabulary)
    seen_start = sp.Markov(pseudocount=1e-9).fit(sp.Corpus(["abca", "bc", "ca"], end=False))
    filled = gaps.completed(seen_start, data, 0 * data.tokens, np.arange(3), np.random.default_rng(0))
    assert fitted.vocabulary.decode(filled.tokens) == "abc" * 700


def test_intervals_rest_on_what_was_observed():
    whole = sp.Markov().fit(sp.Corpus(["aa"] * 6 + ["ab"] * 4, end=False))
    gapped = sp.Markov().fit(sp.Corpus(["aa"] * 6 + ["ab"] * 4 + [holed("a?")] * 90, end=False))
    rows = [
        fitted.transition_table().query("context == 'a' and outcome == 'a'") for fitted in (whole, gapped)
    ]
    assert rows[1][["low", "high"]].values == pytest.approx(rows[0][["low", "high"]].values, abs=0.01)


def test_the_checker_catches_a_wrong_sum_or_a_wrong_key():
    class Skips(Chain):
        def score_gaps(self, data):
            return self.score_tokens(data.with_tokens(data.tokens * ~data.gaps))

    class Forgets(Chain):
        def state_keys(self, state):
            return 0 * state

    for kind in (Skips, Forgets):
        with pytest.raises(AssertionError, match="as likely as all its fillings"), warnings.catch_warnings():
            check_distribution(kind(CLOSED, STICKY.table))


def test_particles_that_all_die_do_not_claim_that_a_sequence_is_impossible(monkeypatch):
    """Only one beginning in 256 can be followed by `c`."""

    class Needle(Prefixes):
        vocabulary = sp.Vocabulary("abc", end=False, unknown=False)

        def next_probs(self, given, prefix):
            return [0, 0, 1] if prefix[:8] == (0, 1, 1, 0, 1, 0, 0, 0) else [0.5, 0.5, 0]

    needle, batch = Needle(), [holed("????????c")] * 20
    monkeypatch.setattr(gaps, "WIDTHS", (32, 32))
    with pytest.warns(sp.SeqprobWarning) as caught:
        lost = np.isneginf(needle.log_prob(batch)).sum()
    assert f"For {lost} sequences no possible filling was found" in str(caught[-1].message)
    monkeypatch.setattr(forecasting, "WIDTHS", (32, 32))
    with pytest.warns(sp.SeqprobWarning, match="No possible filling was found"):
        chances = needle.forecast(batch, "c", horizon=1).probability
    assert chances.dropna().tolist() == pytest.approx([1] * chances.count()) and chances.count() > 5
    monkeypatch.setattr(gaps, "WIDTHS", (32, 4096))
    monkeypatch.setattr(gaps, "PARTICLE_STEPS", 128 * 18)  # at first 128 particles, and then enough
    assert needle.log_prob(batch[:2]) == pytest.approx([-8 * np.log(2)] * 2, abs=0.2)


def test_an_input_fixes_the_length_of_a_completion():
    with pytest.raises(sp.SeqprobError, match=r"[Ss]equence 0"):
        Tags(CLOSED).fill(holed("???"), given=["xy"])
