"""XES, FASTQ, PAutomaC and Abbadingo, and formats that show in a file's first lines."""

import gzip
import io
import math
import sys

import pytest

import seqprob as sp
from seqprob.io import read_like

pytestmark = pytest.mark.filterwarnings("error")


def event(name, day, lifecycle="complete"):
    return (
        f'<event><string key="concept:name" value="{name}">'
        '<string key="concept:name" value="nested"/></string>'
        f'<string key="lifecycle:transition" value="{lifecycle}"/><!-- a comment -->'
        f'<date key="time:timestamp" value="1970-01-{day:02}T01:00:00.000+01:00"/></event>\n'
    )


def trace(name, *events, amount=1):
    attributes = f'<string key="concept:name" value="{name}"/><float key="amount" value="{amount}"/>'
    return f"<trace>{attributes}\n{''.join(events)}</trace>\n"


def xes(*traces, prolog=""):
    defaults = '<global scope="event"><string key="concept:name" value="UNKNOWN"/></global>'
    root = '<log xes.version="1.0" xmlns="http://www.xes-standard.org/">'
    return f'<?xml version="1.0"?>{prolog}\n{root}{defaults}\n{"".join(traces)}</log>'


LOG = xes(trace("NA", event("a &amp; b", 1), event("c", 3), amount=2.5), trace("7", event("c", 2)))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.xes", LOG),
        ("a.XES.gz", gzip.compress(LOG.encode())),
        ("a.xml", LOG.replace("\n", "\r\n").encode("utf-16")),
        ("a.xes", LOG.replace(' xmlns="http://www.xes-standard.org/"', "")),
    ],
)
def test_xes_needs_no_flags(write, name, content):
    corpus = sp.read(write(name, content))
    assert (list(corpus), corpus.ids) == ([["a & b", "c"], ["c"]], ["NA", "7"])
    assert (corpus.times / 86400).tolist() == [[0, 2], [1, 1]]


def test_xes_offers_its_attributes_as_columns(write):
    assert sp.read(write("a.xes", LOG), covariates="amount").given == [
        {"case:amount": 2.5},
        {"case:amount": 1},
    ]
    path = write("b.xes", xes(trace("1", event("a", 1, "start"), event("a", 2))))
    with pytest.raises(sp.SeqprobError, match="--where 'lifecycle:transition=complete'"):
        sp.read(path)
    assert sp.read(path, where="lifecycle=complete")[0] == ["a"]
    assert sp.read(path, symbol="activity,lifecycle")[0] == ["a+start", "a+complete"]


def test_a_model_of_xes_reads_its_csv_export_and_lines(write):
    reading = sp.read(write("a.xes", LOG)).reading
    assert list(read_like(reading, write("a.csv", "concept:name,case:concept:name\nc,1\n"))) == [["c"]]
    assert list(read_like(reading, write("a.txt", "c\n"))) == ["c"]
    assert len(read_like(reading, write("piped", LOG))) == 2


def test_each_trace_is_a_case_in_the_files_order(write):
    path = write(
        "a.xes", xes(trace("1", event("b", 2), event("a", 1)), trace("1", event("c", 1)), trace("2"))
    )
    with pytest.warns(sp.SeqprobWarning) as caught:
        assert list(sp.read(path)) == [["b", "a"], ["c"]]
        assert list(sp.read(path, time="time")) == [["a", "b"], ["c"]]
    assert "trace 2, without events" in str(caught[0].message) and "line 5" in str(caught[1].message)


def test_xes_with_entities_is_refused(write):
    secret = write("secret.txt", "secret")
    for definition in ('"text"', f'SYSTEM "{secret.as_uri()}"'):
        prolog = f"<!DOCTYPE log [<!ENTITY e {definition}>]>"
        with pytest.raises(sp.SeqprobError, match=r"DOCTYPE|well-formed"):
            sp.read(write("a.xes", xes(trace("1", event("&e;", 1)), prolog=prolog)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (">one\nACGTAC\nGTAC\n>two\nTTGACA\n", ["ACGTACGTAC", "TTGACA"]),
        ("# made today\n>one\nAC\n# checked\nGT\n", ["ACGT"]),
        ("@r1 x\nACgT\n+\n@+II\n@r2\nGG\n+r2\n>I\n", ["ACGT", "GG"]),
        ("3 8\r\n0\r\n2 7 10\r\n1 2\r\n", [[], ["7", "10"], ["2"]]),
        ("2 2\n-1 2 a b\n-1 0\n", [["a", "b"], []]),
        (">>+<\n>-<\n", [">>+<", ">-<"]),
        ("> quoted\nand a reply\n", ["> quoted", "and a reply"]),
    ],
)
def test_a_format_shows_in_its_first_lines(write, monkeypatch, text, expected):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert list(sp.read(write("a.fsa", text), unit="char")) == list(sp.read("-", unit="char")) == expected
    assert len(sp.read(write("a.fsa", text), format="lines", unit="char")) == len(text.splitlines())


def test_lines_of_numbers_are_no_pautomac_file(write):
    assert len(sp.read(write("a.txt", "5 3\n1 2\n1 4\n1 7\n"), unit="word")) == 4


def test_abbadingos_labels_either_way_round(write):
    path = write("a.dat", "2 2\n1 2 a b\n0 1 a\n")
    assert (sp.read(path).given, list(sp.read(path))) == (["1", "0"], [["a", "b"], ["a"]])
    assert (list(sp.read(path, unit="label")), sp.read(path, unit="label").given[0]) == (
        ["1", "0"],
        ["a", "b"],
    )


@pytest.mark.parametrize(
    ("letters", "flag"), [("ACNN", "--gaps N"), ("MKN-L*", r"--gaps='-,\*'"), ("MKX", "--gaps X")]
)
def test_fasta_marks_get_a_warning(write, letters, flag):
    with pytest.warns(sp.SeqprobWarning, match=flag):
        assert sp.read(write("a.fa", f">a\n{letters}\n"))[0] == letters
    assert sp.read(write("b.fa", ">asparagine\nMKNL\n"))[0] == "MKNL"


@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("a.xes", LOG[:-30], {}, "well-formed XML.*line"),
        ("a.xes", xes(), {}, "no trace"),
        ("a.xes", LOG, {"covariates": "sex"}, "no column 'sex'.*'case:amount'"),
        ("a.fq", "@a\nAC\n+\nII\n@b\nAC\n+\nI", {}, "line 5"),
        ("a.train", "9 2\n0\n1 0\n2 0 1\n1 1\n", {}, "declares 9 strings but has 4"),
        ("a.train", "2 2\n1 0\n3 0 1\n", {"format": "pautomac"}, "line 3"),
    ],
)
def test_damage_is_named(write, name, text, options, message):
    with pytest.raises(sp.SeqprobError, match=message):
        sp.read(write(name, text), **options)


def test_a_tilde_is_the_home_folder(write, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    image = write("a.png", "")
    write("inputs.txt", "~/a.png\n")
    write("a.txt", "ab\n")
    corpus = sp.read("~/a.txt", given="~/inputs.txt")
    assert corpus.given == [image]
    sp.NGram(n=2).fit(["ab"]).to_arpa("~/a.arpa")
    assert sp.read_arpa("~/a.arpa").vocabulary.symbols == ("a", "b")


def test_arpa_words_meet_text_in_one_unicode_form(write):
    arpa = "\\data\\\nngram 1=3\n\n\\1-grams:\n-99\t<s>\n-0.30103\t</s>\n-0.30103\tcafe\u0301\n\n\\end\\\n"
    fitted = sp.read_arpa(write("a.arpa", arpa))
    text = sp.read(write("a.txt", "cafe\u0301\ncaf\u00e9\n"), unit="word")
    assert fitted.log_prob(text) == pytest.approx([math.log(1 / 4)] * 2, abs=1e-4)
    assert fitted.log_prob(["cafe\u0301"]) == pytest.approx(fitted.log_prob(text)[:1])
    both = arpa.replace("1=3", "1=4").replace("-0.30103\tc", "-0.60206\tcaf\u00e9\n-0.60206\tc")
    assert len(sp.read_arpa(write("b.arpa", both)).vocabulary.symbols) == 2
