"""Timed against known generators and hand calculations."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import seqprob as sp
from seqprob.models.timed.mixture import tick_of

CHAIN = sp.Timed(sp.Markov(pseudocount=1e-3))


def visits(count, seed, until=None):
    """Come on day 0 to 100, and leave after an exponential wait of mean 2. Half return, after one of 20."""
    rng = np.random.default_rng(seed)
    times = np.cumsum([rng.uniform(0, 100, count), *rng.exponential([[2], [20]], (2, count))], axis=0).T
    lengths = rng.integers(2, 4, count)
    rows = [["come", "leave", "return"][:length] for length in lengths]
    return sp.Corpus(rows, event_times=[own[:n] for own, n in zip(times, lengths, strict=True)], until=until)


def running(*symbols, silence=None, finished=None):
    times = [np.arange(len(symbols)) * 1.5]
    until = None if silence is None else times[0][-1] + silence
    return sp.Corpus([symbols], event_times=times, until=until, finished=[finished])


def pairs(waits, **options):
    return sp.Corpus(["ab"] * len(waits), event_times=[[0, wait] for wait in waits], **options)


@pytest.fixture(scope="module")
def timed():
    return CHAIN.fit(visits(4000, 0, until=100))


def test_the_laws_hold_and_a_saved_copy_keeps_its_times(timed, tmp_path):
    sp.testing.check_distribution(timed)
    timed.save(tmp_path / "timed.seqprob")
    copy, log = sp.load(tmp_path / "timed.seqprob"), visits(20, 1, until=60)
    for ask in (lambda f: f.token_log_probs(log), lambda f: f.remaining_time(log), lambda f: f.waits()):
        pd.testing.assert_frame_equal(ask(copy), ask(timed))


def test_waits_score_near_the_true_density(timed):
    table = timed.token_log_probs(log := visits(2000, 1))
    has_wait = (table["position"] > 0) & (table["symbol"] != sp.END)
    assert table["wait_log_prob"].notna().equals(has_wait)
    assert table["log_prob"].sum() == pytest.approx(timed.symbols.log_prob(log).sum())
    waits = np.concatenate([np.diff(times) for times in log.event_times])
    truth = stats.expon.logpdf(waits, scale=np.where(table["symbol"][has_wait] == "leave", 2, 20))
    assert -0.03 < table["wait_log_prob"].mean() - truth.mean() < 0.005
    unended = timed.token_log_probs(log, finished=False)["wait_log_prob"].dropna()
    assert unended.tolist() == table["wait_log_prob"].dropna().tolist()
    assert timed.token_log_probs([["come", "leave"]])["wait_log_prob"].isna().all()


def test_open_cases_are_censored_waits(timed):
    """The returns that the log has seen have a median of 11, and the truth is 13.9."""
    row = timed.waits().set_index("to").loc["return"]
    assert [row["median"], row["low"], row["high"]] == pytest.approx(
        stats.expon.ppf([0.5, 0.1, 0.9], scale=20), rel=0.12
    )
    found = timed.remaining_time(running("come", "leave", finished=False)).iloc[0]
    assert found[["median", "mean", "high"]].tolist() == pytest.approx([13.86, 20, 46.05], rel=0.12)


@pytest.mark.parametrize("silence", [0, 10, 30])
def test_silence_lowers_the_chance_of_a_return_and_leaves_its_wait_as_it_was(timed, silence):
    case, late = running("come", "leave", silence=silence), np.exp(-silence / 20)
    chance = late / (1 + late)
    table = timed.forecast(case, ["return", sp.END], within=15)
    assert table[["se", "low", "high"]].isna().all(axis=None)  # the error of the fit is not known
    assert table["probability"].tolist() == pytest.approx(
        [chance * (1 - np.exp(-0.75)), 1 - chance * np.exp(-0.75)], abs=0.035
    )
    assert table["se"].isna().all() and table["monte_carlo_se"].between(0.001, 0.01).all()
    assert timed.remaining_time(case)["mean"][0] == pytest.approx(20 * chance, rel=0.25)
    sure = timed.remaining_time(running("come", "leave", silence=silence, finished=False))
    assert sure["median"][0] == pytest.approx(13.86, rel=0.25)


def test_a_forecast_follows_several_waits(timed):
    both = 1 - (20 * np.exp(-10 / 20) - 2 * np.exp(-10 / 2)) / 18
    case = running("come")
    assert timed.forecast(case, "return", within=10)["probability"][0] == pytest.approx(both / 2, abs=0.03)
    assert timed.forecast(case, "return", 1, within=10)["probability"][0] < 0.001
    endless, by_steps = (timed.forecast(case, "return", within=span, interval=None) for span in (1e6, None))
    assert endless["probability"][0] == pytest.approx(by_steps["probability"][0], abs=0.025)


def test_a_case_that_has_ended_has_nothing_left(timed):
    case = running("come", "leave", silence=1, finished=True)
    assert timed.remaining_time(case).iloc[0].tolist() == [0, 0, 0, 0, 0]
    assert timed.forecast(case, ["return", sp.END], within=5)["probability"].tolist() == [0, 1]
    assert timed.remaining_time(running("come", "leave", "return"))["high"][0] == 0


def test_a_simulated_log_has_the_true_waits(timed):
    log = timed.simulate(3000, seed=0)
    assert list(log) == timed.sample(3000, seed=0)
    waits = [times[1] - times[0] for times in log.event_times if len(times) > 1]
    assert stats.kstest(waits, stats.expon(scale=2).cdf).statistic < 0.04


def test_rounded_and_tied_waits_get_probabilities_that_sum_to_one():
    fitted = CHAIN.fit(pairs(np.random.default_rng(0).poisson(1.5, 3000) * 7))
    scores = fitted.token_log_probs(pairs(np.arange(400) * 7))["wait_log_prob"].dropna().to_numpy()
    chances = np.exp(scores) * np.where(np.arange(400), 7, 1)
    assert chances.sum() == pytest.approx(1, abs=1e-4)
    assert chances[:6] == pytest.approx(stats.poisson.pmf(range(6), 1.5), abs=0.025)
    assert {round(times[-1] % 7, 6) for times in fitted.simulate(200, seed=0).event_times} == {0}


def test_a_tie_among_exact_waits_is_a_probability():
    rng = np.random.default_rng(0)
    fitted = CHAIN.fit(pairs(rng.lognormal(size=2000) * (rng.random(2000) < 0.7)))
    tie, *densities = np.exp(fitted.token_log_probs(pairs(np.arange(201) / 100))["wait_log_prob"].dropna())
    assert [tie, sum(densities) / 100] == pytest.approx([0.3, 0.7 * stats.lognorm.cdf(2, 1)], abs=0.025)


@pytest.mark.parametrize("tick", [7, 1, 1 / 24, 1 / 1440, 1 / 86_400])
def test_the_rounding_of_dates_is_found(tick):
    times = 16_000 + np.cumsum(np.random.default_rng(0).choice([0, 6, 10, 15, 5000], 100)) * tick
    assert tick_of(np.diff(times), 4 * np.spacing(times.max())) == pytest.approx(tick, rel=1e-8)


def test_a_wait_follows_covariates_and_the_time_since_the_start():
    rng = np.random.default_rng(0)
    is_slow, middle = rng.random(2000) < 0.5, rng.uniform(0, 20, 2000)
    times = np.column_stack([0 * middle, middle, np.where(is_slow, 60, 30) + rng.normal(size=2000)])
    desks = pd.DataFrame({"desk": np.where(is_slow, "slow", "fast")})
    fitted = CHAIN.fit(sp.Corpus(["abc"] * 2000, event_times=times, covariates=desks))
    cases = sp.Corpus(
        ["ab"] * 3,
        event_times=[[0, 3], [0, 17], [0, 3]],
        covariates=pd.DataFrame({"desk": ["fast", "fast", "slow"]}),
    )
    assert fitted.remaining_time(cases)["median"].tolist() == pytest.approx([27, 13, 57], abs=2)
    drawn = fitted.simulate(100, seed=0, given=cases[1:])
    ends = np.reshape([own[-1] for own in drawn.event_times], (2, 100))
    assert np.median(ends, axis=1) == pytest.approx([30, 60], abs=2)
    with pytest.raises(sp.SeqprobError, match="desk"):
        fitted.remaining_time(pairs([1]))


def test_a_wait_follows_the_day_of_the_week():
    days = np.datetime64("2024-01-01") + np.arange(700)  # a Monday
    replies = np.busday_offset(days, 1, roll="backward")
    fitted = CHAIN.fit(sp.Corpus(["ab"] * 700, event_times=np.column_stack([days, replies])))
    week = sp.Corpus(["a"] * 7, event_times=days[:7, None] + 7000)
    assert fitted.remaining_time(week)["median"].tolist() == [1, 1, 1, 1, 3, 2, 1]
    assert np.mean([times[-1] % 7 in (2, 3) for times in fitted.simulate(200, seed=0).event_times]) < 0.05


def test_weights_count_in_the_table_of_waits():
    table = CHAIN.fit(pairs([1, 2, 9], weights=[1, 1, 8])).waits()
    assert table.to_numpy().tolist() == [["a", "b", 10, 9, 1.5, 9]]


def test_it_chooses_the_model_of_the_symbols_and_takes_sequences_with_no_end():
    rows = ["abac" * 5] * 30
    fitted = sp.Timed().fit(log := sp.Corpus(rows, event_times=[range(0, 40, 2)] * 30, end=False))
    assert fitted.predict_next("aba")["c"] > 0.9
    assert fitted.forecast(log[:1], ["b", "c"], within=5)["probability"].round().tolist() == [1, 0]
    with pytest.raises(sp.SeqprobError, match="no end"):
        fitted.remaining_time(log)


def test_bad_times_are_refused(timed):
    dated = sp.Corpus([["come"]], event_times=[[np.datetime64("2020-01-01")]])
    for call, words in [
        (lambda: CHAIN.fit(["ab", "ba"]), "needs the time of each event"),
        (lambda: timed.remaining_time([["come"]]), "needs the time of each event"),
        (lambda: CHAIN.fit(pairs([0, 0, 0])), "No time passes"),
        (lambda: pairs([-1]), "runs backwards"),
        (lambda: timed.remaining_time(dated), "are dates, but those of the training data are numbers"),
        (lambda: timed.token_log_probs(dated), "are dates"),
        (lambda: CHAIN.fit(visits(9, 0), valid=dated), "are dates"),
        (lambda: timed.forecast(running("come"), within=-1), "within must be"),
        (lambda: timed.remaining_time(running("come", sp.GAP)), "no gaps"),
        (lambda: sp.Timed(sp.Markov), "takes a model"),
    ]:
        with pytest.raises(sp.SeqprobError, match=words):
            call()
