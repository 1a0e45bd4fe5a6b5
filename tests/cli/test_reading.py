"""Advice leads to the right reading, and every command says what changed the data's meaning."""

import re
import shlex

import pytest

import seqprob as sp
from seqprob.cli import describe

SONGS = {"in/1.txt": "0.1\t0.2\ta\n0.3\t0.4\tb\n", "in/2.txt": "0.1\t0.2\tb\n0.5\t0.6\tb\n"}
RAVEN = "View\tBegin Time (s)\tAnnotation\n" + "".join(
    f"{view} 1\t{at}\t{call}\n" for at, call in enumerate("ab") for view in ("Waveform", "Spectrogram")
)


@pytest.fixture
def understood(monkeypatch):
    """The corpora that `describe` has read."""
    corpora = []
    monkeypatch.setattr(describe, "read", lambda *a, **k: corpora.append(sp.read(*a, **k)) or corpora[-1])
    return corpora


def spaced(corpus):
    rows = (corpus.codes[start:stop] for start, stop in zip(corpus.offsets, corpus.offsets[1:], strict=False))
    return "/".join(" ".join(str(corpus.symbols[code]) for code in row) for row in rows)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"in.csv": "mia,F,700\nlev,M,40\nona,F,10\n"}, "m i a/l e v/o n a"),
        ({"in.txt": "mia,F,700\nlev,M,40\n"}, "m i a/l e v"),
        ({"in.csv": "ann\nbo\n"}, "a n n/b o"),
        ({"in.csv": "word\nann\nbo\n"}, "a n n/b o"),
        ({"in.csv": "journey,n\nmail > ads > mail,3\nads,1\n"}, "mail ads mail/ads"),
        ({"in.csv": "user,clicks\n1,5 22 11 9\n2,5 9\n"}, "5 22 11 9/5 9"),
        ({"in.csv": "n,pages\n1,\"['home', 'cart']\"\n"}, "home cart"),
        ({"in.csv": "s1,home,cart,pay\ns2,home,search\n"}, "home cart pay/home search"),
        ({"in.csv": "s1,home\ns2,home,cart,pay\ns3,pay\n"}, "home/home cart pay/pay"),
        ({"in.txt": '"id" "y1" "y2"\n"1" 7 "S" "W"\n"2" 8 "S" NA\n'}, "S W/S"),
        ({"in.csv": "t1,t10,t2,t3\na,d,b,c\n"}, "a b c d"),
        ({"in.csv": "job1,home1,job2,home2,job3\nS,p,W,o,W\n"}, "S W W"),
        ({"in.csv": "a1,a2,b1,b2\nS,W,p,o\n"}, "S+p W+o"),
        ({"in.csv": "id,y1,y2,y3\n1,S,,W\n2,S,*,%\n"}, "S GAP W/S"),
        ({"in.csv": "case,activity,date,time\n1,b,2020-01-02,09:00\n1,a,2020-01-01,23:00\n"}, "a b"),
        ({"in.csv": "case,activity,lifecycle\n1,a,start\n1,a,complete\n"}, "a"),
        ({"in.csv": "melody,onset,pitch\nx,1,60\nx,2,62\ny,1,60\n"}, "60 62/60"),
        (SONGS, "a b/b b"),
        ({"in/1.txt": RAVEN}, "a b"),
    ],
)
def test_the_command_that_a_refusal_suggests_reads_the_file_right(run, understood, files, expected):
    refusal = run("describe", next(iter(files)).split("/")[0], files=files, code=1).err
    assert refusal.count("\n") == 1
    _, _, *arguments = shlex.split(re.search(r"`(seqprob .*)`", refusal)[1])
    shown = run("describe", *arguments).out
    assert spaced(understood[-1]) == expected
    assert not re.search(r"use --|Perhaps|Keep one|To split", " ".join(shown.split()))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("5 22 11 9\n5 9\n", "5 22 11 9/5 9"),
        ("mail->ads\nads\n", "mail ads/ads"),
        ("s1,home,cart,pay\ns2,home,search\n", "home cart pay/home search"),
    ],
)
def test_the_flags_that_a_warning_suggests_read_the_file_right(run, understood, text, expected):
    run("describe", "in.txt", files={"in.txt": text})
    run("describe", "in.txt", *shlex.split(re.search(r"`(.*)`", understood[0].notes[0])[1]))
    assert (spaced(understood[1]), understood[1].notes) == (expected, ())


def test_every_command_says_that_it_sorted(run):
    files = {"log.csv": "case,activity,at\n1,b,2\n1,a,1\n2,a,1\n"}
    flags = "--id", "case", "--symbol", "activity", "--time", "at"
    fit = run("fit", "log.csv", "--model", "markov", "--out", "m.seqprob", *flags, files=files)
    for outcome in (fit, run("score", "m.seqprob", "log.csv")):
        assert outcome.err.count("Note: log.csv: Sorted the events by time") == 1
    described = run("describe", "log.csv", *flags)
    assert (described.out.count("Sorted"), described.err) == (1, "")


def test_describe_counts_gaps_apart(run):
    shown = " ".join(run("describe", "a.txt", "--gaps", "N", files={"a.txt": "ANNC\nAC\n"}).out.split())
    assert "4 characters (2 distinct) and 2 gaps" in shown
    assert "'N'" not in shown and "missing at random" in shown and "ANNC" in shown


def test_a_file_whose_every_line_is_one_unknown_symbol_is_an_error(run):
    files = {"a.txt": "go on>stop\nstop\n", "b.txt": "go on,stop\nstop,stop\n"}
    run("fit", "a.txt", "--separator", ">", "--model", "markov", "--out", "m.seqprob", files=files)
    assert "--separator" in run("score", "m.seqprob", "b.txt", code=1).err
    assert run("score", "m.seqprob", "b.txt", "--separator", ",").column("unknown", int) == [0, 0]
