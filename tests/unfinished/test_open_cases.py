from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import seqprob as sp
from seqprob.compare.plan import make_plan
from seqprob.compare.rows import Row
from seqprob.compare.run import Runner
from seqprob.data.encoded import encode
from seqprob.data.kind import length_shares
from seqprob.inference.gaps import held_out_scores
from seqprob.inference.unfinished import cases_of, reshared_with_waits, shared_out
from seqprob.metrics.novelty import novel_share


@pytest.fixture(autouse=True)
def studies(monkeypatch, request):
    monkeypatch.syspath_prepend(request.config.rootpath / "studies")


def export(seed=0, cases=1500, days=200.0):
    from open_cases import export

    return export(np.random.default_rng(seed), cases, days)


def chance(fitted):
    return fitted.forecast([["Open"]], "Return", interval=None).probability[0]


@dataclass(frozen=True)
class Counting(sp.Model):
    """A user's family, which knows nothing of open cases."""

    def estimate(self, train, valid, seed):
        size = len(train.vocabulary)
        counts = np.bincount(train.tokens, train.token_weights, size)
        return sp.HMMDistribution([1], [[1]], [counts / counts.sum()], train.vocabulary)


@pytest.mark.parametrize(
    ("finished", "after_a", "overall"), [(True, 1 / 2, 2 / 6), (False, 1 / 4, 1 / 6), (None, 1 / 3, 1 / 5)]
)
def test_the_three_kinds_of_end_by_hand(finished, after_a, overall):
    corpus = sp.Corpus(["aa", "aa"], finished=[True, finished])
    chain = sp.Markov(pseudocount=0).fit(corpus)
    assert chain.predict_next("a")[sp.END] == pytest.approx(after_a)
    assert Counting().fit(corpus).predict_next()[sp.END] == pytest.approx(overall)
    last = {True: after_a, False: 1 - after_a, None: 1}[finished]
    assert np.exp(chain.log_prob(corpus)) == pytest.approx((1 - after_a) * np.array([after_a, last]))


def test_more_will_come_even_after_a_symbol_that_nothing_has_followed():
    corpus = sp.Corpus(["a", "a"], finished=[True, False])
    assert sp.Markov(order=0, pseudocount=0).fit(corpus).predict_next()[sp.END] == pytest.approx(1 / 4)


def test_the_chance_of_having_ended_is_kaplan_and_meiers():
    """After a: waits of 1 and 3, and silences of 0.5, 2 and 10. So S is 3/4 after 1, and 3/8 after 3."""
    times = [[0, 1], [0, 3], [9.5], [8], [0]]
    log = sp.Corpus(["ab", "ab", "a", "a", "a"], event_times=times, until=10)
    assert log.finished == pytest.approx([1, 1, 3 / 8, 1 / 2, 1])
    chain = sp.Markov(pseudocount=0).fit(log)
    assert chain.predict_next("a")[sp.END] == pytest.approx(3 / 8)
    assert chain.forecast(log, "b").probability.tolist() == pytest.approx([0, 0, 5 / 8, 1 / 2, 0])
    assert chain.forecast(log, sp.END, 1).probability.tolist() == pytest.approx(log.finished)
    assert chain.expected_remaining(log) == pytest.approx(1 - log.finished)


def test_one_wait_that_outlasts_every_silence_does_not_make_all_cases_open():
    times = [[0, 500]] + [[900 + day / 10] for day in range(999)]
    assert sp.Corpus(["ab"] + ["a"] * 999, event_times=times, until=1000).finished.min() == pytest.approx(
        0.99
    )


def test_until_leaves_out_later_events_and_cases():
    days = [["2020-01-01", "2020-01-03"], ["2020-01-05"]]
    log = sp.Corpus(["ab", "a"], event_times=days, until="2020-01-02", finished=True)
    assert list(log) == ["a"] and log.finished.tolist() == [0] and log.event_times[0].tolist() == [18262]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"finished": [0.5]}, "True, False or None"),
        ({"finished": [True, True]}, "each needs one"),
        ({"finished": False, "end": False}, "have no end"),
        ({"event_times": [[2, 1]]}, "runs backwards"),
        ({"event_times": [[np.nan, 1]]}, "is missing"),
        ({"event_times": [[1]]}, "2 symbols but 1"),
        ({"event_times": [[1, "2020-01-01"]]}, "mixes numbers with dates"),
        ({"until": 3}, "needs the time of each event"),
        ({"event_times": [[1, 2]], "until": "2020-01-01"}, "must be a number"),
        ({"event_times": [[1, 2]], "until": 0}, "nothing is left"),
    ],
)
def test_bad_input_is_named(options, words):
    with pytest.raises(sp.SeqprobError, match=words):
        sp.Corpus(["ab"], **options)


def test_a_log_of_complete_cases_is_as_without_times():
    log = sp.datasets.tickets(n=200).without_input()
    assert log.finished.tolist() == [1] * 200
    assert (
        sp.Markov().fit(log).log_prob(log).tolist() == sp.Markov().fit(list(log)).log_prob(list(log)).tolist()
    )


@pytest.mark.parametrize(
    "model", [sp.Markov(), sp.LogLinear(["previous"]), sp.Search(sp.NGram(), n=[2, 3])], ids=str
)
def test_an_outcome_after_a_long_wait_is_recovered(model):
    from open_cases import RETURN

    log = export(cases=4000).without_input()
    assert 0.2 < 1 - log.finished.mean() < 0.4
    assert chance(model.fit(log)) == pytest.approx(RETURN, abs=0.025)
    assert chance(model.fit(list(log))) < RETURN - 0.1


def test_em_lets_the_past_bear_on_an_open_case():
    """Only cases that begin with x come back, and half are too recent to show it."""
    rows = [("xab", [0, 0, 5])] * 40 + [("ya", [0, 0])] * 40 + [("xa", [9, 9]), ("ya", [9, 9])] * 30
    rows += [("xab", [0, 0, 0.5])]
    log = sp.Corpus([text for text, _ in rows], event_times=[times for _, times in rows], until=10)
    fitted = sp.Markov(order=2, pseudocount=0).fit(log)
    assert fitted.predict_next("xa")["b"] > 0.98 and fitted.predict_next("ya")["b"] < 0.02


@pytest.mark.parametrize(
    "model",
    [
        sp.Empirical(),
        sp.Markov(by_position=True),
        sp.HMM(3, restarts=1, iterations=3),
        sp.Automaton(2, restarts=1, iterations=3),
        sp.RNN(hidden=8, epochs=1),
        sp.Transformer(width=8, layers=1, epochs=1),
    ],
    ids=str,
)
def test_every_family_scores_a_case_in_doubt_by_its_prefix(model):
    log = export(cases=60).without_input()
    fitted, doubtful = model.fit(log), (log.finished > 0) & (log.finished < 1)
    assert doubtful.any()
    assert fitted.log_prob(log)[doubtful] == pytest.approx(
        fitted.log_prob(list(log), finished=False)[doubtful], abs=1e-4
    )


def test_an_entry_that_only_scores_takes_open_sequences_too():
    texts = ["a b", "a b a", "b a"] * 5
    fitted = sp.Tokenised(sp.NGram(n=2)).fit(texts)
    ended, going, unknown = np.exp(fitted.log_prob(sp.Corpus(["a b"] * 3, finished=[True, False, None])))
    assert ended + going == pytest.approx(unknown) and 0 < ended < unknown


def test_a_file_of_running_cases_alone_is_forecast_as_running():
    log = export().without_input()
    fitted, rng = sp.Markov().fit(log), np.random.default_rng(0)
    cuts = [rng.integers(1, 3) for _ in range(len(log))]
    rows, times = ([row[:n] for row, n in zip(each, cuts, strict=True)] for each in (log, log.event_times))
    running = sp.Corpus(rows, event_times=times, until=200)
    assert running.finished.mean() > 0.5
    assert fitted.forecast(running, "Return").probability.min() > 0.3


def test_sampled_forecasts_of_open_cases_agree_with_solved_ones(monkeypatch):
    log = export(cases=150).without_input()
    chain, asked = sp.Markov().fit(log), (log, ["Return", "Wait"])
    exact = chain.forecast(*asked, interval=None).probability
    monkeypatch.setattr(type(chain), "state_keys", lambda *_: None)
    sampled = chain.forecast(*asked, interval=None)
    assert sampled.monte_carlo_se.max() > 0
    assert np.all(np.abs(sampled.probability - exact) <= 6 * sampled.monte_carlo_se + 0.005)


def test_a_back_test_counts_open_cases_as_open():
    from open_cases import RETURN

    train, test = export(cases=3000).without_input().split([0.5, 0.5])
    right, naive = (sp.backtest(sp.Markov().fit(own), test, "Return", cut=1) for own in (train, list(train)))
    row = right.table.loc["Return"]
    assert row.observed == pytest.approx(RETURN, abs=0.05) and abs(row.forecast - row.observed) < row.margin
    assert "too low" in str(naive) and "too" not in str(right)


def test_a_chronological_split_cuts_cases_at_the_date():
    log = export(cases=400)
    earlier, later = log.split([0.5, 0.5], by="chronological")
    assert len(earlier) + len(later) == len(log)
    assert max(times[-1] for times in earlier.event_times) < min(times[0] for times in later.event_times)
    assert earlier.finished.mean() < log.finished[earlier.ids].mean() - 0.1


def test_lengths_allow_for_open_sequences():
    corpus = sp.Corpus(["a", "a", "aa", "aa", "aaa"], finished=[True, False, True, None, True])
    shares = length_shares(encode(corpus, sp.Vocabulary("a")))
    assert shares == pytest.approx([0, 1 / 5, 2 / 5, 2 / 5, 0])


def test_a_study_of_an_export_is_fair_to_a_true_model():
    log = export(cases=800, days=600.0).without_input()
    models = {"chain": sp.Markov(), "frequencies": sp.Markov(order=0)}
    results = sp.compare(log, models=models, folds=3, n_jobs=1)
    assert results.checks["passed"].all() and "fit" in results.checks.index
    assert chance(results.refit("chain")) == pytest.approx(chance(sp.Markov().fit(log)))
    assert results.table.loc["chain", "novelty"] == pytest.approx(
        results.table.holdout_novelty.iloc[0], abs=0.05
    )


def test_held_out_novelty_allows_for_open_cases():
    train, cut, whole = export(1, 60), export(2, 3000), export(3, 3000, 1e6)
    vocabulary = sp.Vocabulary.from_corpus(whole)
    shares = [novel_share(encode(part, vocabulary), encode(train, vocabulary)) for part in (cut, whole)]
    assert shares[0] == pytest.approx(shares[1], abs=0.03)


def test_the_test_data_has_no_part_in_a_fit():
    train, test = export(cases=300).without_input().split([0.7, 0.3])
    again = sp.Corpus(list(train), event_times=train.event_times, until=200)
    assert len(test) and chance(sp.Markov().fit(train)) == pytest.approx(chance(sp.Markov().fit(again)))


def geometric(seed, count=500):
    return ["a" * n for n in np.random.default_rng(seed).geometric(0.15, count)]


def test_lengths_that_pile_up_were_cut():
    cut = [row[:10] for row in geometric(0, 3000)]
    assert np.isnan(sp.Corpus(cut).finished).tolist() == [len(row) == 10 for row in cut]
    with pytest.warns(sp.SeqprobWarning, match="pile up at 10"):
        assert sp.Markov().fit(cut).predict_next("a")[sp.END] == pytest.approx(0.15, abs=0.01)
    assert sp.Markov().fit(sp.Corpus(cut, finished=True)).predict_next("a")[sp.END] > 0.18


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.geometric(0.15, 500),
        lambda rng: rng.integers(5, 21, 500),
        lambda rng: np.full(500, 8),
        lambda rng: rng.choice([5, 9], 500),
        lambda rng: pd.Series(rng.integers(10**6, size=5000)).astype(str).str.len(),
        lambda rng: rng.binomial(8, 0.8, 500),
    ],
)
def test_other_lengths_show_no_cap(draw):
    for seed in range(20):
        assert sp.Corpus(["a" * n for n in draw(np.random.default_rng(seed))]).finished.min() == 1


@pytest.mark.parametrize("is_marked", [False, True])
def test_the_blend_of_an_export_has_the_scores_of_its_own_mixture(is_marked):
    log = export(cases=300).without_input()
    log = log.with_finished(log.finished > 0.5) if is_marked else log
    plan = make_plan(log, folds=1)
    runner = Runner(plan)
    models = sp.HMM(3, restarts=1), sp.Markov(order=0, by_position=True)
    (blend,) = runner.blend(runner.fit([Row(str(model), model) for model in models]))
    assert plan.open_cases and len(blend.members) > 1
    direct = held_out_scores(blend.fitted, plan.folds[0].test).tokens
    assert blend.by_fold[0].test_scores == pytest.approx(direct)


def test_em_finds_the_waits_where_the_open_cases_go_on_more_often():
    """Waits are uniform up to 10. The late kind is seen for 5, which shows half of its 80% that go on."""
    waits = [*np.linspace(0.05, 9.95, 80), *[np.inf] * 320, *np.linspace(0.05, 9.95, 320), *[np.inf] * 80]
    starts, is_late = [0] * 400 + [95] * 400, np.arange(800) >= 400
    times = [[at, at + wait][: 1 + (at + wait < 100)] for at, wait in zip(starts, waits, strict=True)]
    log = sp.Corpus(["ab"[: len(own)] for own in times], event_times=times, until=100)
    copies = shared_out(encode(log, sp.Vocabulary.from_corpus(log)), 0)
    late, goes_on = is_late[cases_of(copies)], copies.totals(copies.tokens == 1) > 0
    for _ in range(200):
        chances = np.bincount(late, copies.weights * goes_on) / 400
        copies = reshared_with_waits(copies, np.where(goes_on, chances[1 * late], 1 - chances[1 * late]))
    assert chances == pytest.approx([0.2, 0.8], abs=0.01)  # the waits of all cases pooled give 0.56
