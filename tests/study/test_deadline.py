"""`max_seconds`: what a study does without, and that it says so. Clocks are pretended where they can be."""

import json
import time
from dataclasses import dataclass

import numpy as np
import pytest

import seqprob as sp
from seqprob.cli import main
from seqprob.compare import budget, progress, schedule
from seqprob.compare.evaluate import fit_and_evaluate
from seqprob.compare.job import Job
from seqprob.compare.plan import make_plan
from seqprob.compare.schedule import Scheduler
from seqprob.utils import deadline

NAMES = list(sp.datasets.names())
PLAN = make_plan(sp.Corpus(NAMES), folds=1)


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now

    perf_counter = monotonic


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(Clock, "now", 0.0)
    for module in (deadline, budget):
        monkeypatch.setattr(module, "time", Clock())


@pytest.fixture
def in_this_process(monkeypatch):
    monkeypatch.setattr(schedule, "most_workers", lambda *arguments: 0)


@dataclass(frozen=True)
class Slow(sp.Model):
    """By the pretended clock, it takes `fixed` seconds, and `rate` for each thousand tokens."""

    rate: float = 0
    fixed: float = 0
    n: int = 3

    def estimate(self, train, valid, seed):
        Clock.now += self.fixed + self.rate * len(train.tokens) / 1000
        return sp.NGram(self.n).estimate(train, valid, seed)


@pytest.mark.parametrize("seconds", [5, 12, 25, 1000])
def test_a_sample_grows_to_use_most_of_the_time_and_no_more(clock, seconds):
    made = budget.fit_within_budget(Job(fit_and_evaluate, Slow(rate=1), PLAN, 0, 1, seconds=seconds))
    assert Clock.now <= seconds
    if seconds > len(PLAN.train.tokens) / 1000:
        assert made.sample is None
    else:
        assert len(made.sample.tokens) / 1000 > 0.35 * seconds


def test_cheap_jobs_go_first_and_leave_their_time_to_the_rest(clock, in_this_process):
    @deadline.timed
    def shares(max_seconds):
        scheduler, taken = Scheduler(1, 1), []

        def work(job):
            Clock.now += min(job.cost, job.seconds)
            taken.append((job.cost, round(job.seconds)))

        for cost in (50, 2, 9):
            scheduler.add(str(cost), Job(work, None, PLAN, 0, 1, cost=cost))
        assert [scheduler.next_ended(deadline.Stage.FITS)[0] for _ in range(3)] == ["2", "9", "50"]
        return taken

    assert shares(max_seconds=50) == [(2, 10), (9, 14), (50, 19)]  # of 30 s, since 20 are in reserve


def test_each_limit_is_told_and_nothing_is_concluded_from_it(clock, in_this_process, tmp_path):
    models = {"quick": sp.Markov(), "slow": Slow(rate=1), "stuck": Slow(fixed=99, n=1), "late": Slow(n=2)}
    results = sp.compare(NAMES, models=models, max_seconds=60, out=tmp_path, folds=1)
    table = results.table
    assert table["limited"].dropna().index.sort_values().tolist() == ["slow", "stuck"]
    assert table.loc["slow", "limited"].endswith("% of the data")
    assert table.loc["slow", "diagnosis"] == "undetermined"
    assert table["error"].dropna().to_dict() == {"late": "skipped: max_seconds ran out."}
    assert results.findings.query("claim == 'fit_limited'")["subject"].tolist() == ["slow", "stuck"]
    assert results.findings.query("claim == 'fit_skipped'")["subject"].tolist() == ["late"]
    assert "The check fit could not be made. There was no time for it within max_seconds." in results.notes
    page = (tmp_path / "index.html").read_text()
    assert "Limited by time" in page
    assert "There was no time for a figure here" in page
    assert json.loads((tmp_path / "run.json").read_text())["max_seconds"] == 60
    assert sp.load_results(tmp_path).table["limited"].dropna().equals(table["limited"].dropna())


def test_ample_time_changes_nothing(in_this_process):
    models = [sp.Search(sp.NGram(), n=[2, 3]), Slow(), sp.HMM(states=2, iterations=3, restarts=1)]
    free, timed = (sp.compare(NAMES[::3], models=models, max_seconds=s, folds=1) for s in (None, 10**4))
    assert timed.table.drop(columns="fit_seconds").equals(free.table.drop(columns="fit_seconds"))
    assert (timed.verdict, timed.notes) == (free.verdict, free.notes)


@pytest.mark.parametrize("is_text", [False, True])
def test_too_much_data_is_sampled_after_the_split(clock, in_this_process, is_text):
    text = "".join(np.random.default_rng(0).choice(list("abcd"), 400_000))
    data = sp.Corpus([text], end=False) if is_text else [text[i : i + 100] for i in range(0, len(text), 100)]
    results = sp.compare(data, models=[sp.Markov(order=0)], max_seconds=2, folds=1)
    assert results.run["shares_used"] == pytest.approx([30 / 320, 0.5, 0.5], rel=0.02)
    assert results.table["limited"].iloc[0].endswith("% of the data")
    assert "of the training data, 50" in results.verdict
    exact = np.log(4) if is_text else -(100 * np.log(25 / 101) + np.log(1 / 101)) / 101
    assert results.table["nats_per_token"].iloc[0] == pytest.approx(exact, abs=0.002)


@pytest.mark.parametrize(("epochs", "seconds", "is_cut"), [(10**5, 1, True), (0.2, 10**4, False)])
def test_a_network_trains_with_max_seconds_under_its_own_name(epochs, seconds, is_cut):
    model = sp.RNN(hidden=8, layers=1, epochs=epochs)
    made = budget.fit_within_budget(Job(fit_and_evaluate, model, PLAN, 0, 1, seconds=seconds))
    assert (made.is_cut_short, made.sample is not None) == (is_cut, is_cut)
    assert made.fitted.details.settings == str(model)


def test_a_fit_that_never_ends_is_stopped_by_the_command(tmp_path, capsys, monkeypatch):
    class Endless(sp.Model):
        def estimate(self, train, valid, seed):
            time.sleep(3600)

    models = {"chain": sp.Markov(), "endless": Endless()}
    monkeypatch.setattr("seqprob.cli.compare.parse_named_specs", lambda specs: models)
    (data := tmp_path / "names.txt").write_text("\n".join(NAMES[::20]))
    with pytest.raises(SystemExit, match="0"):
        main(["compare", str(data), "--model", "any", "--max-seconds", "2", "--out", str(tmp_path / "out")])
    assert "endless was not fitted: max_seconds ran out." in capsys.readouterr().out
    assert sp.load_results(tmp_path / "out").recommended_name == "chain"


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), "60", True])
def test_a_bad_limit_is_refused(seconds):
    with pytest.raises(sp.SeqprobError, match="max_seconds"):
        sp.compare(NAMES, max_seconds=seconds, folds=1)


def test_only_a_long_study_is_foretold(capsys):
    shown = progress.Progress(PLAN)
    shown.announce_estimate([20] * 8, 8)
    assert not capsys.readouterr().err
    shown.announce_estimate([300] * 8, 2)
    assert "about 20 minutes" in (said := capsys.readouterr().err)
    assert "--max-seconds" in said
    shown.announce_estimate([30_000, 5], 2)
    assert "about 8 hours" in capsys.readouterr().err
