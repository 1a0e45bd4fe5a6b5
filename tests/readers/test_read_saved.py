"""A saved model reads new files its own way."""

import numpy as np
import pytest

import seqprob as sp
from seqprob.io import read_inputs, read_like

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def reading(write, tmp_path):
    """The options that a model of this file keeps, after a save and a load."""

    def reading(name, text, **options):
        sp.Empirical().fit(sp.read(write(name, text), **options)).save(tmp_path / "m.seqprob")
        return sp.load(tmp_path / "m.seqprob").details.reading

    return reading


def test_columns_and_splitting_carry_over_but_weights_need_not_be_there(reading, write):
    saved = reading(
        "a.csv", "k,path,n\n1,A>B,2\n", column="path", id="k", weight="n", separator=">", lowercase=True
    )
    with_ids = read_like(saved, write("b.tsv", "PATH\tk\tx\nB>A\t9\ty\n"), keep="x")
    assert (with_ids[0], with_ids.ids, with_ids.columns) == (["b", "a"], ["9"], {"x": ["y"]})
    for name, text in [("c.csv", "path\nB>A\n"), ("piped", "path\nB>A\n"), ("lines.txt", "B>A\n")]:
        assert list(read_like(saved, write(name, text))) == [["b", "a"]]
    assert list(read_like(saved, write("d.csv", "s\nB A\n"), column="s", unit="word", lowercase=False)) == [
        "B A"
    ]


def test_a_model_of_an_event_log(reading, write):
    saved = reading("a.csv", "c,e,t\n1,in,1\n", id="c", symbol="e", time="t")
    assert read_like(saved, write("b.csv", "c,e,t\n2,out,5\n2,in,3\n"))[0] == ["in", "out"]
    assert read_like(saved, write("b.txt", "in out\n")).symbols == ("in", "out")
    assert read_like(saved, write("b.jsonl", '["in", "go out"]\n'))[0] == ["in", "go out"]
    assert read_like(saved, write("c.csv", "s\nin>out\n"), column="s", separator=">")[0] == ["in", "out"]
    assert read_like(saved, write("d.csv", "c,e\n1,in\n"), time="")[0] == ["in"]
    for name in ("e.csv", "piped"):
        with pytest.raises(sp.SeqprobError, match="'case', 'event'"):
            read_like(saved, write(name, "case,event\n1,in\n"))


def test_formats_carry_over_where_the_extension_is_silent(reading, write):
    fasta = reading("a.fa", ">a\nAC\n")
    assert (
        list(read_like(fasta, write("piped", ">b\nA\nC\n")))
        == list(read_like(fasta, write("x", "AC")))
        == ["AC"]
    )
    assert list(read_like(reading("a.txt", "a\n", format="paragraphs"), write("b.txt", "a\nb\n"))) == ["a\nb"]
    assert list(read_like(reading("a.csv", "a\n", format="lines"), write("b.csv", "a\nb\n"))) == ["a", "b"]
    assert list(read_like(reading("a.txt", "a\n"), write("b.csv", "w\nab\n"), column="w")) == ["ab"]


def test_a_model_of_aligned_files(reading, write):
    saved = reading("a.en", "yes\n", given=write("a.de", "ja\n"), unit="word", lowercase=True)
    assert read_like(saved, write("b.en", "no\n"), given=write("b.de", "Nein\n")).given == ["nein"]
    assert read_inputs(saved, write("c.de", "Ja\n\nNein\n\n")).given == ["ja", "", "nein"]
    assert read_inputs(saved, write("c.csv", "de\nJa\n"), column="de").given == ["ja"]
    with pytest.raises(sp.SeqprobError, match="--given"):
        read_inputs(saved, write("c.csv", "de\nJa\n"))


def test_inputs_alone_from_a_table(reading, write):
    saved = reading("a.csv", "name,land\nBo,SE\n", column="land", unit="label", given="name")
    assert saved["given_unit"] == "char"
    inputs = read_inputs(saved, write("b.csv", "k,name\n7,Ann\n"), id="k")
    assert (inputs.given, inputs.ids) == (["Ann"], ["7"])
    for name, text in [("b.txt", "Ann\n"), ("b.jsonl", '"Ann"\n'), ("folder/x.txt", "Ann\n")]:
        path = write(name, text)
        assert read_inputs(saved, path.parent if "/" in name else path).given == ["Ann"]


def test_inputs_alone_as_images_frames_and_untagged_words(write, tmp_path):
    image = write("pictures/a.png", b"")
    for path in (image, image.parent, write("list.txt", "pictures/a.png\n")):
        assert read_inputs({"unit": "word"}, path).given == [image]
    np.savez(tmp_path / "a.npz", values=np.zeros((3, 2)), lengths=[1, 2])
    assert [len(clip) for clip in read_inputs({"unit": "label"}, tmp_path / "a.npz").given] == [1, 2]
    tagger = {"format": "conllu", "unit": None}
    assert read_inputs(tagger, write("a.conllu", "1\tHi" + "\t_" * 8)).given == [["Hi"]]
    assert read_inputs(tagger, write("a.txt", "Hi there\n")).given == ["Hi there"]
