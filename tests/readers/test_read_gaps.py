"""Marks and empty cells that stand for "not observed"."""

import pandas as pd
import pytest

import seqprob as sp
from seqprob import GAP
from seqprob.cli.output import as_line, separator_for

pytestmark = pytest.mark.filterwarnings("error")

PANEL = {"columns": "a:d"}
LOG = {"id": "c", "symbol": "e"}


@pytest.mark.parametrize(
    ("name", "text", "options", "expected"),
    [
        ("a.csv", "a,b,c,d\nNA,x,,y\nx,y,NA,\n", PANEL | {"gaps": "NA"}, [[GAP, "x", GAP, "y"], ["x", "y"]]),
        ("a.csv", "a,b,c,d\nx,*,y,%\n", PANEL | {"gaps": "%,*"}, [["x", GAP, "y"]]),
        ("a.csv", "a,b,c,d\nx,,NA,y\n", PANEL | {"gaps": ["NA"], "missing": "-"}, [["x", "-", GAP, "y"]]),
        ("a.csv", "c,e\n1,x\n1,\n1,NA\n", LOG | {"gaps": "NA"}, [["x", GAP, GAP]]),
        ("a.csv", "s\nx>>?>y\n", {"column": "s", "separator": ">", "gaps": "?"}, [["x", GAP, GAP, "y"]]),
        ("a.fa", ">a\nAnN\nC-\n", {"gaps": "n,-"}, [["A", GAP, GAP, "C", GAP]]),
        ("a.txt", "a NA b\n", {"gaps": "NA", "unit": "word", "lowercase": True}, [["a", GAP, "b"]]),
        ("a.txt", "a,b\n", {"gaps": ",", "unit": "char"}, [["a", GAP, "b"]]),
        ("a.jsonl", "[1, -9, 2]\n", {"gaps": -9}, [[1, GAP, 2]]),
    ],
)
def test_marks_become_gaps(write, name, text, options, expected):
    assert list(sp.read(write(name, text), **options)) == expected


def test_a_frames_missing_values_are_gaps():
    frame = pd.DataFrame({"a": [1, 2], "b": [None, 1], "c": [2, 2], "d": [None, None]})
    assert list(sp.Corpus.from_frame(frame, **PANEL, gaps="NA")) == [[1, GAP, 2], [2, 1, 2]]


def test_nothing_but_gaps(write):
    path = write("a.csv", "id,a,b,c,d\np,NA,,NA,NA\nq,x,x,x,x\nr,,,,\n")
    with pytest.warns(sp.SeqprobWarning, match="nothing but gaps in sequences p, r"):
        corpus = sp.read(path, **PANEL, id="id", gaps="NA")
    assert (corpus.lengths.tolist(), corpus.symbols) == ([0, 4, 0], ("x",))
    with pytest.raises(sp.SeqprobError, match="every symbol is a gap"):
        sp.read(path, **PANEL, gaps="NA,x")
    with pytest.raises(sp.SeqprobError, match="'NA' cannot mark a gap"):
        sp.read(write("a.txt", "ANA\n"), gaps="NA")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("ANNT\nAT\n", {"gaps": "N,-"}),
        ("a ? b\nb\n", {"gaps": "?", "unit": "word"}),
        ("go on>NA>stop\n", {"gaps": "NA", "separator": ">"}),
    ],
)
def test_a_line_with_gaps_is_written_as_it_was_read(write, text, options):
    corpus = sp.read(write("a.txt", text), **options)
    separator = separator_for(corpus.reading, corpus.symbols)
    assert corpus.gap_count
    assert [as_line(sequence, separator) for sequence in corpus] == text.splitlines()
