"""Files that have two readings: each gets the right one, or a refusal that names the flag."""

import bz2
import json
import lzma
import sys
import zipfile
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

import seqprob as sp
from seqprob.io import read_like

pytestmark = pytest.mark.filterwarnings("error")

PLAIN = {"id": "id", "symbol": "e"}
LOG = PLAIN | {"time": "t"}
SPELLS = PLAIN | {"spells": "from,to"}
PANEL = {"columns": "a:b"}
AGE = {"column": "s", "covariates": "x"}


def spaced(corpus):
    return "/".join(" ".join(map(str, sequence)) for sequence in corpus)


def timed(times):
    """One case, whose events a, b, c ... have these times."""
    return "id,e,t\n" + "".join(f"1,{chr(97 + at)},{time}\n" for at, time in enumerate(times.split("|")))


def lines(text):
    return text.replace("|", "\n")


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (timed("2020-01-01 10:01|2020-01-01 10:00|2020-01-01 10:00"), LOG, "c b a"),
        (timed("1:02:10|58:10.2|0:45|12:30"), LOG, "c d b a"),
        (timed("25:00:00|9:00:00"), LOG, "b a"),
        (timed("W10|W1|W2"), LOG, "b c a"),
        (timed("10:00|9:00"), LOG, "b a"),
        ("id,e,seconds,time_spent|1,a,1,5|1,b,2,9|1,c,3,2", PLAIN, "a b c"),
        ("id,e,s|1,a,START|1,b,POINT|1,a,STOP", PLAIN | {"where": "s!=STOP"}, "a b"),
        ("id,e,s|1,a,start|1,b,end", PLAIN, "a b"),
        ("a,b|1,-9|-9,2", PANEL | {"gaps": "-9"}, "1/GAP 2"),
        ("a,b|1,-9|,NA", PANEL | {"missing": "x"}, "1 x/x x"),
        ("a,b|-1,0|1,2", PANEL, "-1 0/1 2"),
        ("a,b|-1,1|1,1", PANEL, "-1 1/1 1"),
        ("id,e|NA,a|NA,b|NB,a|NULL,c", PLAIN, "a b/a/c"),
        ('a,b|Where?,And then?|"{""ImportId"":""Q1""}","{""ImportId"":""Q2""}"|x,y', PANEL, "x y"),
        ("id,e,from,to|1,s,200110,200203", SPELLS, "s s s s s s"),
        ("id,e,from,to|1,s,2001-01,2001-06", SPELLS, "s s s s s s"),
        ("id,e,from,to|1,s,2001-01-01,2001-02-28", SPELLS, "s s"),
        (
            "id,e,from,to|1,s,20190227,20190301|1,w,20190302,99991231|2,s,20190303,20190303",
            SPELLS,
            "s s s w w/s",
        ),
        ("id,e,from,to|1,s,2001,9999|2,w,2002,|3,s,2003,2003", SPELLS, "s s s/w w/s"),
        ("id,e,from,to|1,s,2001,|2,w,2002,2009", SPELLS | {"until": 2003}, "s s s/w w"),
        ("id,e,from,to|1,s,1,2|1,w,2,3|1,s,5,6", SPELLS, "s w GAP GAP s"),
        ("id,e,m|1,walk,|1,groom,self|1,walk,", PLAIN | {"symbol": "e,m"}, "walk groom+self walk"),
        ("0.1\t0.2\ta|\\\t100.0\t900.0|0.3\t0.4\tb", {"symbol": "#3", "header": False, "end": False}, "a b"),
        ("id,e|1,a|1,a|1,b|1,a|2,a", PLAIN | {"merge_repeats": True}, "a b a/a"),
        ("s|aa??b", {"column": "s", "gaps": "?", "merge_repeats": True}, "a GAP GAP b"),
        (timed("1|3|9|11"), LOG | {"session_gap": 2}, "a b/c d"),
        (timed("9:00|9:30|10:01"), LOG | {"session_gap": "30min"}, "a b/c"),
    ],
)
def test_the_one_right_reading(write, text, options, expected):
    corpus = sp.read(path := write("a.csv", lines(text)), **options)
    assert spaced(corpus) == expected
    assert "until" in options or spaced(read_like(corpus.reading, path)) == expected


STATES = "a,b|" + "x,y|y,y|" * 10


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (timed("2020-01-03|2020-01-02|2020-01-01"), PLAIN, "column 't'.*--time"),
        (timed("0.1|0.5|0.9|0.2|0.6|1.0"), LOG, "row 5.*start again.*--id"),
        (timed("23:58|0:02"), LOG, "row 3.*midnight"),
        (timed("Dec 31 23:58|Jan 1 00:02"), LOG, "row 3.*New Year"),
        (timed("2020-01-01|1900-01-01|2020-02-01"), LOG, "row 3.*not known"),
        (timed("4|-99|7"), LOG, "row 3.*not known"),
        *[(f"a,b|1,{code}|2,1", PANEL, "--gaps") for code in ("-9", ".a", "#NULL!", "\\N", "NA", "#REF!")],
        ("a,b|1,NA|2,-9", PANEL | {"gaps": "NA"}, "--gaps NA,-9"),
        ("s|a>*>b", {"column": "s", "separator": ">"}, r"--gaps '\*'"),
        *[
            (f"id,e|7,a|{code},a|{code},b", PLAIN, "rows 3, 4.*merge.*--where")
            for code in ("NULL", "(not set)", "#N/A", "1.23457E+17")
        ],
        ("id,e|7,a" + "|NA,a" * 20, PLAIN, "'NA'.*merge"),
        ("s,x|a,30|b,-3", AGE, "row 3.*--gaps=-3"),
        ("s,x|a,$5|b,€6", AGE, "mixes"),
        ("a,b|SCHOOL,school", PANEL, "--lowercase"),
        ("id,e,s|1,a,assign|1,a,start|1,a,complete", PLAIN | {"where": "s!=assign"}, "several rows"),
        ("a,b|3,3.0", PANEL, "'3' and '3.0'"),
        ("s,n|ann,1|Total,1", {"column": "s"}, "row 3.*totals"),
        (STATES + "40,41", PANEL, "row 22.*totals"),
        (STATES.replace("b|", "b|Where?,And then?|"), PANEL, "row 2.*second header"),
        ("id,e|" + "|".join(f"1,{n / 7:.3f}" for n in range(100)), PLAIN, "decimals.*bins"),
        *[
            (f"id,e,s|1,a,{start}|1,a,{stop}", PLAIN, f"several rows.*--where 's!?={stop}'")
            for start, stop in [
                ("START", "STOP"),
                ("start", "end"),
                ("schedule", "complete"),
                ("start", "complete"),
            ]
        ],
    ],
)
def test_two_readings_are_refused_and_verbatim_takes_the_plain_one(write, text, options, message):
    path = write("a.csv", lines(text))
    with pytest.raises(sp.SeqprobError, match=message):
        sp.read(path, **options)
    if message != "mixes":
        assert len(sp.read(path, **options, verbatim=True).codes) > 1


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        ("0:45|12:30|1:02:10", {}, "h:mm or m:ss"),
        ("2020-01-01T10:30.5|2020-01-01T10:30.25", {}, "part of a minute"),
        ("Jan 07 2318|Jan 08 1105", {}, "year or in a clock"),
        ("01:00 PM", {"time_format": "%H:%M %p"}, "%I and %p"),
        ("01:00", {"time_format": "%I:%M"}, "%I and %p"),
        ("01/02/20", {"time_format": "%x"}, "%x"),
        ("2020-01-01", {"session_gap": 30}, "a span"),
        ("1", {"session_gap": "30min"}, "a number"),
    ],
)
def test_times_that_cannot_be_read(write, times, options, message):
    with pytest.raises(sp.SeqprobError, match=message):
        sp.read(write("a.csv", timed(times)), **LOG, **options)


def test_a_shuffled_log_is_sorted_and_one_that_runs_newest_first_is_reversed():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": np.arange(1200) // 6, "e": [*"abcdef"] * 200, "t": rng.random(1200).cumsum()})
    minutes = frame.assign(t=pd.to_datetime(frame.t.round(), unit="m"))
    for form in (frame.sample(frac=1, random_state=0), minutes[::-1]):
        assert list(sp.Corpus.from_frame(form, **LOG)) == [[*"abcdef"]] * 200


def test_an_ordered_categorical_is_a_time():
    times = pd.Categorical(["late", "early", "mid"], ["early", "mid", "late"], ordered=True)
    corpus = sp.Corpus.from_frame(pd.DataFrame({"id": 1, "e": [*"cab"], "t": times}), **LOG)
    assert (spaced(corpus), corpus.event_times) == ("a b c", None)


def test_sessions_keep_their_case_together_and_only_its_last_may_be_open(write):
    text = (
        "id,e,t,s|u,a,2020-01-01 09:00,|u,b,2020-01-01 09:30,|u,c,2020-01-01 10:01,open|v,a,2020-01-01,done"
    )
    log = sp.read(write("a.csv", lines(text)), **LOG, session_gap="30min", finished="s=done")
    assert (spaced(log), log.ids, log.groups) == ("a b/c/a", ["u#1", "u#2", "v#1"], [*"uuv"])
    assert (log.finished.tolist(), np.ptp(log.times[0]).round()) == ([1, 0, 1], 1800)


def test_covariates_lose_their_codes_and_their_currency(write):
    assert sp.read(write("a.csv", lines("s,x|a,30.5|b,-3")), **AGE, gaps="-3").covariate("x") == [30.5, None]
    assert sp.read(write("a.csv", lines("s,x|a,$1250.5|b,#N/A")), **AGE).covariate("x") == [1250.5, None]


def test_a_spell_of_no_length_is_said(write):
    with pytest.warns(sp.SeqprobWarning, match="row 3 has no length"):
        assert (
            spaced(sp.read(write("a.csv", lines("id,e,from,to|1,s,1,2|1,x,2,2|1,w,2,3")), **SPELLS)) == "s w"
        )


def test_one_series(write):
    text = lines("date,rain,weather|2020-01-01,0,sun|2020-01-02,0,sun|2020-01-03,2,rain|2020-01-05,0,sun")
    series = sp.read(write("a.csv", text), symbol="weather", time="date")
    assert (spaced(series), series.end) == ("sun sun rain GAP sun", False)
    assert spaced(sp.read(write("b.csv", lines("weather|sun|rain")), symbol="weather")) == "sun rain"
    with pytest.raises(sp.SeqprobError, match=r"--id.*--no-end"):
        sp.read(write("a.csv", text), symbol="weather")


def test_a_list_of_a_few_words_is_no_chain_of_letters():
    days = ["sun", "sun", "rain", "fog"] * 50
    with pytest.raises(sp.SeqprobError, match=r"one series.*unit="):
        sp.Markov().fit(days)
    assert "s" in sp.Markov().fit(sp.Corpus(days, unit="char")).vocabulary
    assert "H" in sp.Markov().fit(["HTH", "HHT", "TTT"] * 100).vocabulary


@pytest.mark.parametrize("text", [",case,activity,time|0,1,a,2", "country,2001,2002|A,0,1"])
def test_a_table_without_flags_gets_its_columns_and_no_guess(write, text):
    with pytest.raises(sp.SeqprobError, match=r"--column NAME.*--columns.*--symbol") as caught:
        sp.read(write("a.csv", lines(text)))
    assert str(text.split("|")[0].split(","))[1:-1] in str(caught.value) and "`" not in str(caught.value)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "feather", "json"])
def test_typed_cells_are_not_parsed_again(tmp_path, suffix):
    frame, path = (
        pd.DataFrame({"id": 1, "e": [True, False], "w": 1.125, "t": [2.25, 2.125]}),
        tmp_path / f"a.{suffix}",
    )
    getattr(frame, f"to_{suffix}".replace("xlsx", "excel"))(
        path, **{"orient": "records"} if suffix == "json" else {}
    )
    corpus = sp.read(path, **LOG, weight="w", covariates="w", decimal=",")
    assert (spaced(corpus), corpus.weights[0], corpus.covariate("w")) == ("False True", 1.125, [1.125])
    assert corpus.event_times[0].tolist() == [2.125, 2.25]


def test_typed_dates_ignore_the_format_of_those_in_text(tmp_path):
    pd.DataFrame({"id": 1, "e": [*"ba"], "t": [datetime(2020, 3, 4), "13/02/2020"]}).to_excel(
        tmp_path / "a.xlsx"
    )
    assert spaced(sp.read(tmp_path / "a.xlsx", **LOG, time_format="%d/%m/%Y")) == "a b"


def test_parquet_keys_short_floats_and_null_columns(tmp_path, write):
    for key, note in (("007", None), ("7", "x")):
        frame = pd.DataFrame({"e": np.float32([0.1]), "note": [note]})
        frame.to_parquet(write(f"log/id={key}/part-0.parquet", ""))
    corpus = sp.read(tmp_path / "log", **PLAIN, keep="note")
    assert (spaced(corpus), corpus.ids, corpus.columns) == ("0.1/0.1", ["007", "7"], {"note": ["", "x"]})


def test_stata_and_spss_have_labels_and_missing_codes(tmp_path):
    import pyreadstat

    frame, labels = (
        pd.DataFrame({"a": [1.0, 9], "b": [2.0, 1]}),
        {c: {1: "school", 2: "work"} for c in "ab"},
    )
    pyreadstat.write_sav(
        frame, str(tmp_path / "a.sav"), variable_value_labels=labels, missing_ranges={"a": [9]}
    )
    coded = frame.assign(a=[1.0, "a"])
    pyreadstat.write_dta(
        coded, str(tmp_path / "a.dta"), variable_value_labels=labels, missing_user_values={"a": ["a"]}
    )
    for name in ("a.sav", "a.dta"):
        assert spaced(sp.read(tmp_path / name, **PANEL, gaps="NA")) == "school work/GAP school"


def test_compressed_files(write, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("export/a.jsonl", '"ab"')
    paths = (
        write("a.jsonl.bz2", bz2.compress(b'"ab"')),
        write("a.txt.xz", lzma.compress(b"ab")),
        tmp_path / "a.zip",
    )
    assert [list(sp.read(path)) for path in paths] == [["ab"]] * 3
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("b.txt", "c")
    with pytest.raises(sp.SeqprobError, match="holds 2 files"):
        sp.read(tmp_path / "a.zip")


def textgrid(**tiers):
    parts = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, 9, "<exists>", len(tiers)]
    for name, labels in tiers.items():
        parts += ['"IntervalTier"', f'"{name}"', 0, 9, len(labels)]
        parts += [part for at, label in enumerate(labels) for part in (at, at + 1, f'"{label}"')]
    return "\n".join(map(str, parts)) + "\n"


def event(name, time="2020-01-01T10:00:00", **more):
    cells = {"concept:name": name, "time:timestamp": time} | more
    return "<event>" + "".join(f'<string key="{k}" value="{v}"/>' for k, v in cells.items()) + "</event>"


def trace(name, *events):
    attributes = f'<string key="concept:name" value="{name}"/><string key="activity" value="x"/>'
    return f"<trace>{attributes}{''.join(events)}</trace>"


@pytest.mark.parametrize(
    ("name", "text", "options", "expected"),
    [
        ("a.TextGrid", textgrid(song=["a", "", "é"]).encode("utf-16"), {}, "a é"),
        ("a.txt", textgrid(noise=["x"], song=[*"ab"]).strip(), {"where": "tier=song"}, "a b"),
        ("a.sto", "# STOCKHOLM 1.0|#=GF ID x|one AC|two Ag||one GT|two CC|//|", {}, "A C G T/A G C C"),
        ("a.fa", ">one|  1 acg t|  5 ac", {}, "A C G T A C"),
        ("a.json", json.dumps({"e": "a", "properties": {"user": 1}}), PLAIN | {"id": "properties.user"}, "a"),
        ("a.conllu", "# global.columns = ID UPOS FORM|1\tNOUN\tcats", {}, "NOUN"),
        ("a.xes", f"<log>{trace('A', event('a'))}{event('b')}{event('c')}</log>", {}, "a/b c"),
        (
            "a.xes",
            "<log>" + "".join(trace(n, event("a")) for n in ("A", "A", "A (2)")) + "</log>",
            {},
            "a/a/a",
        ),
        ("a.xes", f"<log>{trace('A', event('a'))}</log>", {"symbol": "activity"}, "a"),
        ("a.xes", f"<log>{trace('A', event('b', '?'), event('a'))}</log>", {}, "b a"),
        ("a.xes", f"<log>{trace('A', event('b', '2020-01-01T24:00:00'), event('a'))}</log>", {}, "b a"),
        (
            "a.xes",
            f'<log><classifier name="c" keys="concept:name by"/>'
            f"{trace('A', event('a', by=1), event('a', by=2))}</log>",
            {},
            "a+1 a+2",
        ),
        (
            "a.xes",
            f'<log><classifier scope="trace" name="c" keys="by"/>{event("a", by=1)}{event("b", by=2)}</log>',
            {},
            "a/b",
        ),
    ],
)
def test_formats_are_read_as_they_say(write, name, text, options, expected):
    assert spaced(sp.read(write(name, lines(text) if isinstance(text, str) else text), **options)) == expected


def test_annotations_need_one_tier_and_a_folder_has_a_sequence_in_each_file(write, tmp_path, monkeypatch):
    from pympi.Elan import Eaf

    file = Eaf()
    for start, label in ((500, "b"), (0, "a")):
        file.add_annotation("default", start, start + 100, label)
    write("songs/2.TextGrid", textgrid(song=["c"]))
    file.to_file(str(path := tmp_path / "songs/1.eaf"))
    songs = sp.read(path.parent)
    assert (spaced(songs), songs.ids, songs.given) == ("a b/c", ["1", "2"], None)
    assert songs.event_times[0].tolist() == [0, 0.5]
    with pytest.raises(sp.SeqprobError, match=r"'song', 'noise'.*--where tier="):
        sp.read(write("a.TextGrid", textgrid(song=["a"], noise=["x"])))
    monkeypatch.setitem(sys.modules, "pympi.Elan", None)
    with pytest.raises(sp.SeqprobError, match=r"pip install '\.\[formats\]'"):
        sp.read(path)


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [("a.rds", "X", "R "), ("a.jsonocel", "{}", "OCEL"), ("a.json", '{\n"objectTypes": []}', "OCEL")],
)
def test_other_formats_are_refused_by_name(write, name, text, kind):
    with pytest.raises(sp.SeqprobError, match=f"does not read {kind}"):
        sp.read(write(name, text), **PLAIN)


def test_comments_are_no_sequences(write):
    for text in ("# made today|CC|#checked|CO", "# made today|CC|C#N"):
        with pytest.warns(sp.SeqprobWarning, match="comment in line"):
            assert len(sp.read(write("a.txt", lines(text)))) == 2
    assert len(sp.read(write("a.txt", lines("#one|and #two")))) == 2
