"""Every command shows what it read, and says what changed the data's meaning."""

import re
import shlex

import pytest

import seqprob as sp
from seqprob.cli import describe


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
    ("text", "expected"),
    [
        ("5 22 11 9\n5 9\n", "5 22 11 9/5 9"),
        ("mail->ads\nads\n", "mail ads/ads"),
    ],
)
def test_the_flag_that_a_refusal_names_reads_the_file_right(run, understood, text, expected):
    refusal = run("describe", "in.txt", files={"in.txt": text}, code=1).err
    run("describe", "in.txt", *shlex.split(re.search(r"`(.*)`", refusal)[1]))
    assert (spaced(understood[0]), understood[0].notes) == (expected, ())


def test_lines_that_start_with_an_id_are_refused(run):
    files = {"in.txt": "s1,home,cart,pay\ns2,home,search\n"}
    assert "--id '#1'" in run("describe", "in.txt", "--separator", ",", files=files, code=1).err


def test_every_command_shows_what_it_read(run):
    files = {"log.csv": "c,e,t\nA,in,2020-01-01\nA,out,2020-01-03\nB,in,2020-01-04 09:30\n"}
    flags = "--id", "c", "--symbol", "e", "--time", "t", "--finished", "e=out"
    fit = run("fit", "log.csv", "--model", "markov", "--out", "m.seqprob", *flags, files=files)
    for shown in (fit.out, run("score", "m.seqprob", "log.csv").err):
        assert shown.splitlines()[:4] == [
            "Read log.csv: 2 sequences (1 open), 3 symbols (2 distinct).",
            "  Commonest: 'in' 67%, 'out' 33%",
            "  Time: 2020-01-01 to 2020-01-04 09:30:00",
            "  First: A: in out",
        ]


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
