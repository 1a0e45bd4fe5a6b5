"""Open cases, caps, panels in long form, absent waves and absorbing states."""

import numpy as np
import pandas as pd
import pytest

import seqprob as sp
from seqprob import GAP
from seqprob.cli.describe import summary
from seqprob.io import read_like

pytestmark = pytest.mark.filterwarnings("error")

LOG = {"id": "id", "symbol": "state", "time": "time"}
NEXT = {"new": ["work"], "work": ["work", "work", "work", "ask", "done"], "ask": ["work"]}
DEATHS = ["well ill dead"] * 20 + ["well well well"] * 20 + ["well dead"] * 10 + ["well ill ill"] * 10


def jobs(count=600):
    rng, rows = np.random.default_rng(0), [["new"] for _ in range(count)]
    for row in rows:
        while row[-1] != "done":
            row.append(NEXT[row[-1]][rng.integers(len(NEXT[row[-1]]))])
    return rows


def long_form(rows, starts=1):
    starts = np.broadcast_to(starts, len(rows))
    cells = [(n, starts[n] + at, state) for n, row in enumerate(rows) for at, state in enumerate(row)]
    return pd.DataFrame(cells, columns=["id", "time", "state"])


def read(frame, **options):
    return sp.Corpus.from_frame(frame, **LOG | options)


@pytest.fixture(scope="module")
def whole():
    return long_form(jobs(), np.arange(600) % 25)


@pytest.mark.parametrize("dated", [False, True])
def test_an_export_with_a_step_a_day_is_a_log_whose_open_cases_are_found(whole, dated):
    export = whole[whole.time <= 24]
    truth = export.groupby("id").state.last().eq("done").astype(int).tolist()
    log = read(export.assign(time=pd.to_datetime(export.time, unit="D")) if dated else export)
    assert log.end and log.finished.tolist() == pytest.approx(truth, abs=1e-6)
    assert f"About {truth.count(0)} of the 600" in log.notes[-1]
    assert f"({truth.count(0)} probably open)" in summary(log)
    fitted = sp.Markov(pseudocount=0).fit(log)
    assert np.exp(fitted.log_prob([["new", "work", "done"]])[0]) == pytest.approx(0.2, abs=0.02)


def test_until_and_finished_say_what_silence_would(whole, tmp_path):
    export = whole[whole.time <= 24]
    expected = read(export)
    first_only = export.assign(
        status=np.where(export.state == "new", expected.finished[export.id].round(), None)
    )
    for log in (
        read(whole, until=24),
        read(whole, until="24", finished=True),
        read(export, finished="state=done"),
        read(first_only, finished={"status": 1}),
    ):
        assert list(log) == list(expected) and log.finished == pytest.approx(expected.finished, abs=1e-6)
    assert read(export, finished="true").finished.all()
    whole.to_csv(path := tmp_path / "a.csv")
    assert len(read_like(sp.read(path, **LOG, until=24).reading, path).codes) == len(whole)
    dated = whole.assign(time=pd.to_datetime(whole.time, unit="D"))
    for until in ("1970-01-25", "25.1.1970", pd.Timestamp("1970-01-25", tz="UTC")):
        assert list(read(dated, until=until)) == list(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"until": "2020-01-01"}, "--until must be a number"),
        ({"until": 3, "time": None}, "--until needs.*--time"),
        ({"finished": "state=closed"}, "no row has 'closed'.*'new'"),
        ({"finished": "state"}, "--finished is COLUMN=VALUE"),
        ({"finished": "state=done", "end": False}, "no end"),
        ({"absorbing": "work"}, "comes after it"),
    ],
)
def test_refusals(whole, options, message):
    with pytest.raises(sp.SeqprobError, match=message):
        read(whole, **options)


def test_a_row_that_holds_a_sequence_may_say_whether_it_has_ended(write):
    path = write("a.csv", "path,status\nab,closed\na,open\nb,\n")
    assert sp.read(path, column="path", finished="status=closed").finished.tolist() == [1, 0, 0]


def test_a_cap_is_a_note_of_the_reading(write):
    rows = [row[:10] for row in jobs()]
    for corpus in (
        sp.read(write("a.txt", "\n".join(map(" ".join, rows))), unit="word"),
        read(long_form(rows)),
    ):
        assert np.isnan(corpus.finished).tolist() == [len(row) == 10 for row in rows]
        assert "pile up at 10" in corpus.notes[0]
        sp.Markov().fit(corpus)  # with no warning


def test_a_step_index_or_irregular_times_make_no_panel():
    rng = np.random.default_rng(0)
    steps = long_form([rng.choice([*"abc"], n).tolist() for n in 1 + rng.poisson(4, 200)])
    assert read(steps).end and read(steps).finished.all()
    visits = long_form([[*"abcabc"]] * 50)
    visits["time"] = visits.assign(wait=rng.integers(1, 5, 300)).groupby("id").wait.cumsum()
    for end in (None, False):
        log = read(visits, end=end)
        assert (log.gap_count, log.step_names, log.end) == (0, (), end is None)
        assert np.concatenate(log.event_times).tolist() == visits.time.tolist()


@pytest.mark.parametrize(
    ("times", "names"),
    [
        (range(2001, 2007), ("2001", "2006")),
        (range(1, 7), ("1", "6")),
        (range(10, 70, 10), ("10", "60")),
        (pd.date_range("2019-11-01", periods=6, freq="MS"), ("2019-11", "2020-04")),
        (pd.date_range("2019-11-30", periods=6, freq="ME"), ("2019-11-30", "2020-04-30")),
    ],
)
def test_a_long_table_on_a_grid_is_a_panel_and_its_absent_waves_are_gaps(times, names):
    frame = long_form([[*"sssssw"], [*"sswwws"]] * 5, 0).drop([2, 3, 4, 6])
    panel = read(frame.assign(time=[times[at] for at in frame.time]))
    assert list(panel)[:2] == [["s", "s", GAP, GAP, GAP, "w"], [GAP, *"swwws"]]
    assert (panel.end, panel.step_names[::5], panel.reading["end"]) == (False, names, False)
    assert panel.event_times[0].tolist() == panel.event_times[2].tolist()
    assert read(frame, end=True)[0] == [*"ssw"]


def test_where_a_panel_cannot_be_told_from_a_log_the_flag_is_named():
    frame = long_form([[*"abab"]] * 12 + [[*"aba"], [*"ab"], [*"a"]] * 2)
    with pytest.raises(sp.SeqprobError, match=r"12 of the 18.*--no-end.*--end"):
        read(frame)
    assert read(frame, end=False).step_names == ("1", "2", "3", "4")


def test_the_absent_years_of_a_wide_panel_are_gaps(write):
    path = write("a.csv", "p98,p99,p01,p03\na,b,c,d\n")
    panel = sp.read(path, columns="p*")
    assert (panel[0], panel.step_names[2]) == (["a", "b", GAP, "c", GAP, "d"], "p00")
    assert sp.read(path, columns="p*", verbatim=True)[0] == [*"abcd"]
    for header in ("y2001,y2003,y2005", "m200111,m200112,m200201", "d1,d7,d365"):
        assert sp.read(write("b.csv", f"{header}\na,b,c\n"), columns="*")[0] == [*"abc"]


def test_a_chain_seen_every_other_year_keeps_its_yearly_rate():
    states = np.cumsum(np.random.default_rng(0).random((600, 9)) < 0.15, axis=1) % 2
    frame = pd.DataFrame(states, columns=range(2001, 2010)).drop(columns=[2004, 2006, 2008])
    fitted = sp.Markov().fit(sp.Corpus.from_frame(frame, columns="20*"))
    assert np.exp(np.diff(fitted.log_prob([[0], [0, 0]]))) == pytest.approx(0.85, abs=0.02)


def test_rows_that_stop_at_death_stay_dead(write):
    rows = [row.split() for row in DEATHS]
    path = write("a.csv", "y1,y2,y3\n" + "\n".join(map(",".join, rows)))
    for panel in (sp.read(path, columns="y*"), read(long_form(rows)), read(long_form(rows, 2001))):
        assert (panel.absorbing, panel[40]) == (("dead",), ["well", "dead", "dead"])
        assert sum("absorbing" in note for note in panel.notes) == 1
        once, twice = (
            sp.Markov(pseudocount=0).fit(panel).log_prob([["well", "dead"], ["well", "dead", "dead"]])
        )
        assert once == pytest.approx(twice)
    assert panel.event_times[40].tolist() == [2001, 2002, 2003]
    for none in ("none", []):
        with pytest.warns(sp.SeqprobWarning, match="last cells are empty"):
            assert sp.read(path, columns="y*", absorbing=none).absorbing == ()
    reading = sp.read(path, columns="y*").reading
    assert read_like(reading, write("b.csv", "y1,y2,y3\ndead,,\n"))[0] == ["dead"] * 3
    assert read_like(reading, write("b.csv", "y1,y2\nwell,ill\n")).absorbing == ()


@pytest.mark.parametrize("named", [4, "4", [4]])
def test_an_absorbing_state_may_be_a_number(named):
    frame = pd.DataFrame({"a": [1, 4], "b": [4, None]})
    assert list(sp.Corpus.from_frame(frame, columns="a,b", absorbing=named)) == [[1, 4], [4, 4]]
