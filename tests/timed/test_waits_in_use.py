"""Waits in a study, on the process map, in a back-test and in the command."""

import csv
import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

import seqprob as sp
from seqprob.checks.waits import study_waits
from seqprob.cli.app import app
from seqprob.compare.plan import make_plan
from seqprob.report.waits import waits_section

CHAIN = sp.Timed(sp.Markov())


def orders(count, seed, pace=0.0, scale=1.0, **options):
    """Packed after about 1, shipped after 3 and paid after 20. Each order has its own pace."""
    rng = np.random.default_rng(seed)
    waits = scale * rng.lognormal(np.log([1, 3, 20]) + rng.normal(0, pace, (count, 1)), 0.5)
    times = np.cumsum(np.column_stack([rng.uniform(0, 100, count), waits]), axis=1)
    return sp.Corpus([["order", "pack", "ship", "pay"]] * count, event_times=times, **options)


@pytest.fixture(scope="module")
def timed():
    return CHAIN.fit(orders(1500, 0))


@pytest.mark.parametrize("until", [None, 100])
@pytest.mark.parametrize("scale", [1, 1.6])
def test_the_back_test_passes_true_intervals_and_fails_false_ones(timed, until, scale):
    test = sp.backtest(timed, orders(1500, 1, scale=scale, until=until), "pay")
    found = test.remaining_time
    if scale == 1:
        assert found[["sooner", "inside", "later"]].tolist() == pytest.approx([0.1, 0.8, 0.1], abs=0.04)
    else:
        assert found["later"] > 0.3 and "too few" in " ".join(repr(test).split())
    assert np.isnan(found["error"]) == (until is not None)
    assert sp.backtest(timed.symbols, orders(20, 1), "pay").remaining_time is None


@pytest.mark.parametrize("pace", [0, 0.7])
def test_a_study_finds_that_the_past_matters_only_where_it_does(pace):
    findings, _ = study_waits(make_plan(orders(1000, 0, pace)))
    longest, by_pair, by_past, _ = findings
    assert (longest.subject, longest.against) == ("ship", "pay")
    assert longest.details["share"] == pytest.approx(20 / 24, abs=0.02)
    assert by_pair.estimate.is_clear_gain and by_past.estimate.is_clear_gain == (pace > 0)


def test_times_that_only_number_the_steps_are_not_studied():
    assert study_waits(make_plan(sp.Corpus(["ab", "ba"] * 20, event_times=[[1, 2]] * 40))) == ([], {})


def test_a_default_study_reports_the_waits():
    results = sp.compare(orders(40, 0), effort="quick", n_jobs=1, folds=1)
    assert results.findings.query("claim == 'longest_wait'")["against"].tolist() == ["pay"]
    blocks = [each for b in waits_section(results) for each in (b.content if b.kind == "folded" else [b])]
    pairs, models = (block.content[1] for block in blocks if getattr(block, "kind", "") == "table")
    assert pairs[0][0].text == "ship → pay" and models[0][-1].number > models[1][-1].number


def test_the_map_of_a_corpus_shows_median_waits():
    def texts(times):
        log = sp.Corpus([["order", "pack", "pay"]] * 3, event_times=times)
        return {text.get_text() for text in sp.figures.transition_graph(log, Figure().subplots()).texts}

    minutes = np.array([[0, 5, 245], [0, 7, 187], [0, 60, 180]]).astype("datetime64[m]")
    assert {"3\n7 min", "3\n3 h"} < texts(minutes)
    assert texts([[1, 2, 3]] * 3) == texts(None) == {"(start)", "order", "pack", "pay", "(end)", "3"}


def test_the_command_writes_remaining_time_and_forecasts_within_a_span(timed, tmp_path):
    timed.save(model := tmp_path / "timed.seqprob")
    (log := tmp_path / "log.csv").write_text("case,step,day\nA,order,0\nA,pack,1\nA,ship,4\nB,order,5\n")
    flags = "--id case --symbol step --time day --finished false --outcome pay --within 19"
    result = CliRunner().invoke(app, ["forecast", str(model), str(log), *flags.split()])
    first, _ = csv.DictReader(io.StringIO(result.stdout))
    assert float(first["probability"]) == pytest.approx(0.5, abs=0.05)
    figures = [float(first[f"remaining_time{end}"]) for end in ("_low", "", "_high")]
    assert figures == pytest.approx(20 * np.exp([-0.64, 0, 0.64]) - 1, rel=0.1)
