"""Lines, paragraphs, running text, aligned files, folders, FASTA, CoNLL-U and frames."""

import gzip
import inspect
import io
import subprocess
import sys

import numpy as np
import pytest

import seqprob as sp

pytestmark = pytest.mark.filterwarnings("error")

AWKWARD = ["nan", "NA", "null", "None", "0010", "TRUE"]


def test_lines_stay_exactly_as_typed(write):
    assert list(sp.read(write("a.txt", "\n".join(AWKWARD)))) == AWKWARD


@pytest.mark.parametrize(
    "data",
    [
        "José\nBo\n".encode("utf-8-sig"),
        "José\r\nBo\r\n".encode(),
        "José\rBo".encode(),
        "Jose\u0301\nBo\n\n\n".encode(),
        "José\r\nBo\r\n".encode("utf-16"),
        "\ufeffJosé\nBo".encode("utf-16-be"),
        gzip.compress("José \n\tBo\n".encode(), mtime=0),
    ],
)
def test_every_way_to_save_a_name_gives_its_four_symbols(write, data):
    assert list(sp.read(write("a.txt", data))) == ["José", "Bo"]


@pytest.mark.parametrize("encoding", ["cp1252", "latin-1", "utf-16-le"])
def test_an_unmarked_encoding_must_be_named(write, encoding):
    path = write("a.txt", ("Jose" if "16" in encoding else "José").encode(encoding))
    with pytest.raises(sp.SeqprobError, match="--encoding"):
        sp.read(path)
    assert sp.read(path, encoding=encoding).lengths.tolist() == [4]


def test_only_line_ends_end_a_line(write):
    line = "\u00a0a\x0cb\u2028c\x85d\u00a0"
    assert list(sp.read(write("a.txt", line))) == [line]


def test_blank_lines_are_reported_or_kept(write):
    path = write("a.txt", "a\n\n b\n")
    with pytest.warns(sp.SeqprobWarning, match="blank line 2.*--verbatim"):
        corpus = sp.read(path)
    assert list(corpus) == ["a", "b"]
    assert any("line 3" in note for note in corpus.notes)
    assert list(sp.read(path, verbatim=True)) == ["a", "", " b"]


def test_units_separators_and_case(write):
    assert sp.read(write("a.txt", "The  Cat\n"), unit="word", lowercase=True).symbols == ("the", "cat")
    assert list(sp.read(write("b.txt", "home > my cart\nhome\n"), separator=">")) == [
        ["home", "my cart"],
        ["home"],
    ]
    gapped = write("c.txt", "a\na>>b\n")
    with pytest.warns(sp.SeqprobWarning, match="line 2.*--missing"):
        assert sp.read(gapped, separator=">")[1] == ["a", "b"]
    assert sp.read(gapped, separator=">", missing="?")[1] == ["a", "?", "b"]


def test_running_text_is_one_sequence_cut_into_contiguous_parts(write):
    corpus = sp.read(write("a.txt", "abcd\r\n\r\nefg\n"), format="text")
    assert not corpus.end
    assert [part[0] for part in corpus.split([0.6, 0.4])] == ["abcd\n\n", "efg\n"]


def test_paragraphs(write):
    assert list(sp.read(write("a.txt", "\na\n  b\n \n\nc\n"), format="paragraphs")) == ["a\n  b", "c"]


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"w;n\nab;2\n", mtime=0))))
    assert sp.read("-", column="w", weight="n").weights.tolist() == [2]


def test_text_needs_no_pandas(write):
    code = "import sys, seqprob as sp; sp.read(sys.argv[1]); assert 'pandas' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, write("a.txt", "ab\n")], check=True)


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.txt", "", {}, "empty"),
        ("a.txt", " \n\n", {}, "empty"),
        ("a.txt", "", {"format": "text"}, "empty"),
        ("a.txt.gz", gzip.compress(b"abc" * 99, mtime=0)[:-9], {}, "cut off"),
        ("a.txt", "a", {"colum": "x"}, "Did you mean column"),
        ("a.txt", "a", {"unit": "words"}, "unit must be one of"),
        ("a.txt", "a", {"encoding": "nope"}, "--encoding nope"),
        ("a.txt", "a", {"encoding": "rot13"}, "--encoding rot13"),
        ("a.txt", "a", {"unit": "word", "separator": ">"}, "use one of them"),
        ("a.txt", "a", {"format": "lines", "weight": "n"}, "--weight cannot apply"),
        ("a.xml", "<a/>", {}, "does not read .xml"),
        ("a.fa", "ACGT\n", {}, "--format lines"),
        ("a.fa", ">a\nAC>b\nGT\n", {}, "record a"),
        ("a.conllu", "1 a a X\n", {}, "line 1.*10 fields"),
    ],
)
def test_errors_name_the_cause(write, name, content, options, message):
    with pytest.raises(sp.SeqprobError, match=message):
        sp.read(write(name, content), **options)


def test_what_is_no_file(tmp_path):
    with pytest.raises(sp.SeqprobError, match=r"absent\.txt: No such file"):
        sp.read(tmp_path / "absent.txt")
    with pytest.raises(sp.SeqprobError, match="use Corpus"):
        sp.read(["anna"])


def test_the_signature_lists_the_options():
    assert {"path", "format", "unit", "encoding", "given"} <= set(inspect.signature(sp.read).parameters)


def test_aligned_files(write):
    corpus = sp.read(write("a.en", "a dog\nyes\n\n"), given=write("a.de", "ein Hund\nja"), unit="word")
    assert (list(corpus), corpus.given, corpus.given_unit) == (["a dog", "yes"], ["ein Hund", "ja"], "word")
    assert "given" not in corpus.reading


def test_a_blank_line_never_shifts_the_alignment(write):
    with pytest.warns(sp.SeqprobWarning) as caught:
        corpus = sp.read(write("a.en", "a\n\n\nd\n\n"), given=write("a.de", "1\n2\n\n4\n5\n"))
    assert list(zip(corpus.given, corpus, strict=True)) == [("1", "a"), ("2", ""), ("4", "d"), ("5", "")]
    assert "lines 2, 5" in str(caught[0].message)


def test_unequal_files_get_both_counts(write):
    with pytest.raises(sp.SeqprobError, match=r"a\.en has 3 .*a\.de has 2"):
        sp.read(write("a.en", "a\nb\nc\n"), given=write("a.de", "a\nb\n"))


def test_a_table_is_no_aligned_file(write):
    with pytest.raises(sp.SeqprobError, match=r"a\.csv.*--format lines"):
        sp.read(write("a.en", "a\nb\n"), given=write("a.csv", "de,n\nb,1\n"))


def test_long_prose_with_an_open_quote_is_no_table(write):
    assert len(sp.read(write("a.txt", '"' + ("so it went " * 2000 + "on\n") * 9), unit="char")) == 9


def test_a_folder_is_labelled_by_file_name_either_way_round(write):
    write("names/.DS_Store", b"\0")
    write("names/Irish.txt.gz", gzip.compress(b"Ryan\n", mtime=0))
    folder = write("names/Czech.txt", "Novak\nBily\n").parent
    names, labels = ["Novak", "Bily", "Ryan"], ["Czech", "Czech", "Irish"]
    strata, classes = sp.read(folder), sp.read(folder, unit="label")
    assert (list(strata), strata.given, strata.given_unit, strata.end) == (names, labels, "label", True)
    assert (list(classes), classes.given, classes.given_unit, classes.end) == (labels, names, "char", False)


def test_survey_weights_are_rescaled_over_the_whole_folder(write):
    write("f/a.csv", "s,w\nx,1\n")
    corpus = sp.read(write("f/b.csv", "s,w\ny,3\n").parent, column="s", weight="w", weight_kind="sampling")
    assert corpus.weights.tolist() == [0.5, 1.5]


def test_wrapped_and_lower_case_fasta(write):
    corpus = sp.read(
        write("a.FASTA.gz", gzip.compress(b";old\n>NA first\r\nACg\r\nt \r\n\r\n>b\nGG", mtime=0))
    )
    assert (list(corpus), corpus.ids) == (["ACGT", "GG"], ["NA", "b"])


def word(number, form, tag="_"):
    return "\t".join([str(number), form, form, tag, *"______"]) + "\n"


TREEBANK = (
    "# sent_id = s1\n" + word("1-2", "del") + word(1, "de", "ADP") + word(2, "el", "DET") + word("2.1", "x")
) + ("\n# sent_id = s2\n" + word(1, "10 000", "NUM") + word(2, "#", "SYM"))


def test_conllu_is_tags_given_words_without_multiword_tokens(write):
    path = write("a.conllu", TREEBANK)
    corpus = sp.read(path)
    assert list(corpus) == [["ADP", "DET"], ["NUM", "SYM"]]
    assert (corpus.given, corpus.ids, corpus.end) == ([["de", "el"], ["10 000", "#"]], ["s1", "s2"], False)
    words = sp.read(path, column="form")
    assert (list(words), words.given, words.end) == (corpus.given, None, True)
    with pytest.raises(sp.SeqprobError, match="no word has a xpos"):
        sp.read(path, column="xpos")


def test_conllu_sentences_that_run_together_are_refused(write):
    with pytest.raises(sp.SeqprobError, match=r"line 2.*blank line"):
        sp.read(write("a.conllu", word(1, "a", "X") * 2))


VALUES = np.arange(10.0).reshape(5, 2)


def test_frames_with_a_label_for_each_clip_or_each_frame(tmp_path, write):
    np.savez(path := tmp_path / "a.npz", values=VALUES, lengths=[2, 3], labels=["up", "down"])
    corpus = sp.read(path)
    assert (list(corpus), corpus.end) == (["up", "down"], False)
    np.testing.assert_array_equal(corpus.given[1], VALUES[2:])
    assert sp.read(write("a.txt", "x\ny\n"), given=path).given[0].shape == (2, 2)
    np.savez(path, values=VALUES, lengths=[2, 3], labels=[0, 1, 1, 0, 2])
    assert list(sp.read(path)) == [[0, 1], [1, 0, 2]]
    np.savez(path, values=np.zeros((2, 3, 4)), labels=[[0, 1, 2], [3, 4, 5]])
    assert list(sp.read(path)) == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lengths": [2, 2]}, "adds up to 4.*has 5"),
        ({"lengths": [6, -1]}, "whole numbers"),
        ({"labels": [1, 2, 3]}, "3 labels for 2 clips"),
        ({"labels": [0.5, 1]}, "whole numbers or text"),
        ({"labels": np.array([1, None])}, "plain arrays"),
        ({"values": np.where(VALUES == 7, np.nan, VALUES)}, "clip 1.*NaN"),
    ],
)
def test_inconsistent_frames(tmp_path, change, message):
    np.savez(tmp_path / "a.npz", **{"values": VALUES, "lengths": [2, 3], "labels": [0, 1]} | change)
    with pytest.raises(sp.SeqprobError, match=message):
        sp.read(tmp_path / "a.npz")


def test_molecules_by_token_with_their_names(write):
    path = write("a.smi", "SMILES Name\nCCl\tmethyl chloride\n\n[Na+]X salt\n")
    with pytest.raises(sp.SeqprobError, match=r"a\.smi, line 4.*'X'"), pytest.warns(sp.SeqprobWarning):
        sp.read(path, token="smiles")
    corpus = sp.read(write("b.smi", "CCl\tmethyl chloride\n[Na+]\tsodium\n"), token="smiles")
    assert (corpus.symbols, corpus.ids) == (("C", "Cl", "[Na+]"), ["methyl chloride", "sodium"])


@pytest.mark.parametrize(
    ("name", "text", "options", "place"),
    [
        ("a.txt", "ACG\nACGT\n", {}, "line 2"),
        ("a.fa", ">x\nACG\n>y\nAC\nGT\n", {}, "record y"),
        ("a.csv", "s\nACG\nACGT\n", {"column": "s"}, "row 3"),
    ],
)
def test_text_that_the_token_misses_is_placed(write, name, text, options, place):
    with pytest.raises(sp.SeqprobError, match=place):
        sp.read(write(name, text), token="...", **options)
    assert sp.read(write(name, text), token="...|T", **options).symbols == ("ACG", "T")
