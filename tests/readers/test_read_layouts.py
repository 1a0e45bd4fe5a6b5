"""Tables without a header, panels by pattern, several columns as one, spells, and folders of tables."""

import openpyxl
import pandas as pd
import pytest

import seqprob as sp
from seqprob import GAP
from seqprob.io import read_like

pytestmark = pytest.mark.filterwarnings("error")

LOG = {"id": "case", "symbol": "activity"}
LIFECYCLE = "case,activity,lifecycle\n1,a,start\n1,b,start\n1,a,complete\n1,b,complete\n"
SPELLS = {"id": "id", "symbol": "state", "spells": "begin,end"}
STEPS = "t1,t10,t11,t12,t2,t3,t4,t5,t6,t7,t8,t9\n1,10,11,12,2,3,4,5,6,7,8,9\n"
JOBS = "job1,home1,job2,home2,job3\nS,p,W,o,W\n"


def spaced(corpus):
    return "/".join(" ".join(map(str, sequence)) for sequence in corpus)


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_a_table_without_a_header(write, delimiter):
    path = write("a.csv", "mira,F,700\nlev,M,40\nona,F,10\n".replace(",", delimiter))
    corpus = sp.read(path, column="#1", weight="#3", header=False)
    assert (list(corpus), corpus.weights.sum()) == (["mira", "lev", "ona"], 750)
    assert list(read_like(corpus.reading, path)) == ["mira", "lev", "ona"]
    assert list(read_like(corpus.reading, write("b.csv", "name\nbo\n"), column="name")) == ["bo"]
    with pytest.raises(sp.SeqprobError, match=r"'mira', 'F', '700'.*--no-header"):
        sp.read(path, column="#1")


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (STEPS, {"columns": "t*"}, "1 2 3 4 5 6 7 8 9 10 11 12"),
        (STEPS, {"columns": "t1..t11"}, "1 2 3 4 5 6 7 8 9 10 11"),
        (STEPS, {"columns": "t3,t2,t1"}, "3 2 1"),
        (JOBS, {"columns": "JOB*"}, "S W W"),
        (JOBS, {"columns": "job1..job2+home*"}, "S+p W+o"),
        ("t+1,t+2\na,b\n", {"columns": "t+1:t+2"}, "a b"),
        ("p98c1,p99c1,p00c1\na,b,c\n", {"columns": "p*"}, "a b c"),
        ("Jul.93,Aug.93,Sep.93\na,b,c\n", {"columns": "*.93"}, "a b c"),
        ("y1m1,y1m10,y1m2,y2m1\na,c,b,d\n", {"columns": "y*"}, "a b c d"),
        ("a1,a2,a3,b1,b2,b3\nx,NA,x,y,y,y\n", {"columns": "a*+b*", "gaps": "NA"}, "x+y GAP x+y"),
        ("a1,a2,b1,b2\nx,,y,y\n", {"columns": "a*+b*", "missing": "-"}, "x+y -+y"),
        (LIFECYCLE, LOG | {"where": "lifecycle=complete"}, "a b"),
        (LIFECYCLE, LOG | {"where": "lifecycle!=start,activity=b|a"}, "a b"),
        (LIFECYCLE, LOG | {"where": {"lifecycle": "start", "case": [1]}}, "a b"),
        (LIFECYCLE, LOG | {"symbol": "activity,lifecycle"}, "a+start b+start a+complete b+complete"),
        ("u,s,e\n1,1,a\n1,2,b\n2,1,c\n1,1,d\n", {"id": ["u", "s"], "symbol": "e"}, "a d/b/c"),
        ("id,begin,end,state\n1,4,5,w\n1,1,3,s\n2,1,1,s\n", SPELLS, "s s s w w/s"),
        ("id,begin,end,state\n1,1,4,s\n1,4,6,w\n", SPELLS, "s s s w w"),
        ("id,begin,end,state\n1,1,1,s\n1,4,4,w\n", SPELLS | {"gaps": "NA"}, "s GAP GAP w"),
        ('s1,a,"b,c",a\ns2,a,,\n', {"header": False, "id": "#1", "columns": "#2:"}, "a b,c a/a"),
        ("id,path\ns1,a,,b\n", {"id": "id", "columns": "path:", "gaps": "NA"}, "a GAP b"),
        ('"id" "y1" "y2"\n"1" 7 "S" "W"\n"2" 8 "no job" "W"\n', {"columns": "y1:y2"}, "S W/no job W"),
        ("y1\ty2\n1\tS\tW\n2\tW\tW\n", {"columns": "y1:y2"}, "S W/W W"),
        ("s\n\"['home', 'my cart']\"\n[]\n", {"column": "s"}, "home my cart/"),
        ("s\n['home' 'cart']\n", {"column": "s"}, "home cart"),
        ('n;s\n1;["a\\u00e9", 2]\n2;c("x", "y")\n3;{p,q}\n4;[u, v]\n', {"column": "s"}, "aé 2/x y/p q/u v"),
        ("s\n[Na+]\n()\n", {"column": "s"}, "[ N a + ]/( )"),
    ],
)
def test_layouts(write, text, options, expected):
    corpus = sp.read(path := write("a.csv", text), **options)
    assert spaced(corpus) == expected
    assert spaced(read_like(corpus.reading, path)) == expected


@pytest.mark.parametrize(
    ("text", "options", "remark"),
    [
        (LIFECYCLE + "1,c,COMPLETE\n", LOG | {"where": "lifecycle=complete"}, "'COMPLETE'"),
        (LIFECYCLE, LOG | {"where": "lifecycle=start|compete"}, "No row has 'compete'"),
        ("Title\ns1,a,b\n", {"header": False, "columns": "#2:"}, "empty in row 1"),
    ],
)
def test_what_may_be_misread_gets_a_warning_with_the_flag(write, text, options, remark):
    with pytest.warns(sp.SeqprobWarning, match=remark):
        sp.read(write("a.csv", text), **options)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (JOBS, {"columns": "job*+home*"}, r"3 in job\*, 2 in home\*"),
        (STEPS, {"columns": "t1:t11"}, "leaves out"),
        (STEPS, {"columns": "t1:t9"}, "out of order"),
        (JOBS, {"columns": "job1:job3"}, "mixes"),
        ("a1,a2,b2,b3\nw,x,y,z\n", {"columns": "a*+b*"}, "numbered differently"),
        ("a,b,c\nS,*,%\n", {"columns": "a:c"}, r"--gaps '%,\*'"),
        ("a1,b1\nS,NA\n", {"columns": "a1+b1"}, "--gaps NA"),
        ("View,case,activity\nWaveform 1,1,a\nSpectrogram 1,1,a\n", LOG, "'View=Spectrogram 1'"),
        ("s\nmail > ads > mail\nads\n", {"column": "s"}, "--separator='>'"),
        ("s\n5 22 11 9\n", {"column": "s"}, "--unit word"),
        (JOBS, {"columns": "work*"}, r"no column 'work\*'"),
        (LIFECYCLE, LOG | {"where": "lifecycle=done"}, "leaves no row.*'start', 'complete'"),
        (LIFECYCLE, LOG | {"where": "lifecycle"}, "COLUMN=VALUE"),
        ("u,s,e\na+b,c,x\na,b+c,y\n", {"id": "u,s", "symbol": "e"}, "join to the same id"),
        ("id,begin,end,state\n1,1,3,s\n1,2,5,w\n", SPELLS, "row 3.*before the last one has ended"),
        ("id,begin,end,state\n1,3,1,s\n", SPELLS, "row 2.*ends before"),
        ("id,begin,end,state\n1,1,2.5,s\n", SPELLS, "row 2.*whole number"),
        ("id,begin,end,state\n1,1,1000000000000,s\n", SPELLS, "row 2.*limit of 1,000,000 steps"),
        ("id,begin,end,state\n1,1,1,s\n1,2000000,2000001,w\n", SPELLS | {"gaps": "NA"}, "row 3.*limit of"),
        ("ann;1,5\nbo;2,5\n", {"header": False, "column": "#1"}, "--delimiter ';'"),
    ],
)
def test_refusals(write, text, options, message):
    with pytest.raises(sp.SeqprobError, match=message):
        sp.read(write("a.csv", text), **options)


def test_channels_name_their_steps_by_number_and_ragged_rows_have_an_end(write):
    assert sp.read(write("a.csv", JOBS), columns="job1..job2+home*").step_names == ("1", "2")
    corpus = sp.read(write("a.csv", "s1,home,cart\ns2,home\n"), header=False, id="#1", columns="#2:")
    assert (corpus.ids, corpus.end, corpus.reading["unit"]) == (["s1", "s2"], True, None)


def test_verbatim_keeps_a_cells_leading_spaces(write):
    corpus = sp.read(write("a.csv", "n, s\n 2,  ab \n"), column="s", weight="n", verbatim=True)
    assert (corpus[0], corpus.weights[0]) == ("  ab ", 2)


def test_a_folder_with_a_file_for_each_song(write):
    write("songs/2.txt", "")
    write("songs/3.txt", "0.1\t0.2\tNA\n")
    path = write("songs/1.txt", "0.3\t0.4\tb\n0.1\t0.2\ta\n")
    with pytest.warns(sp.SeqprobWarning) as caught:
        corpus = sp.read(path.parent, header=False, symbol="#3", time="#1", gaps="NA")
    assert (list(corpus), corpus.ids, corpus.given) == ([["a", "b"], [], [GAP]], ["1", "2", "3"], None)
    assert "file 2.txt" in str(caught[-1].message)
    assert list(read_like(corpus.reading, path)) == [["a", "b"]]


def test_a_folder_warns_once_for_all_its_files(write):
    for name in "abc":
        path = write(f"logs/{name}.csv", f"Title\ncase,activity\n1,{name}\n")
    with pytest.warns(sp.SeqprobWarning, match="2 more of the files") as caught:
        sp.read(path.parent, **LOG, verbatim=True)
    assert len(caught) == 1
    with (
        pytest.warns(sp.SeqprobWarning),
        pytest.raises(sp.SeqprobError, match="several files have the case 1"),
    ):
        sp.read(path.parent, **LOG)


@pytest.mark.parametrize("name", ["log.parquet", "export"])
def test_a_parquet_data_set_is_one_table(write, name):
    folder = write(f"{name}/_SUCCESS", "").parent
    for part in (10, 2, 0):
        pd.DataFrame({"case": [1], "activity": [f"a{part}"]}).to_parquet(folder / f"part-{part}.parquet")
    assert list(sp.read(folder, **LOG)) == [["a0", "a2", "a10"]]


def test_a_parquet_data_set_in_folders_and_a_folder_of_labelled_files(tmp_path, write):
    frame = pd.DataFrame({"case": ["x", "y", "x"], "activity": [*"abc"]})
    frame.to_parquet(tmp_path / "log", partition_cols=["case"])
    assert list(sp.read(tmp_path / "log", **LOG)) == [["a", "c"], ["b"]]
    frame.to_parquet(write("kinds/Irish.parquet", ""))
    assert sp.read(tmp_path / "kinds", column="activity").given == ["Irish"] * 3


def test_parquet_bytes_are_text_and_a_struct_is_refused(tmp_path):
    cells = {"b": [b"anna"], "l": [[b"a", b"b"]], "s": [{"x": 1}], "odd": [b"\xe9"]}
    pd.DataFrame(cells).to_parquet(path := tmp_path / "a.parquet")
    assert (sp.read(path, column="b")[0], sp.read(path, column="l")[0]) == ("anna", ["a", "b"])
    assert sp.read(path, column="odd", encoding="cp1252")[0] == "é"
    for options, message in [
        ({"column": "s"}, "record"),
        ({"columns": "s"}, "record"),
        ({"column": "odd"}, "--encoding"),
    ]:
        with pytest.raises(sp.SeqprobError, match=message):
            sp.read(path, **options)


def test_excel_is_read_as_it_looks(tmp_path):
    book = openpyxl.Workbook()
    hidden, sheet = book.active, book.create_sheet("Log")
    for row in (["case", "activity"], [9, "old"]):
        hidden.append(row)
    for row in (["case", "activity", "sum"], [1, "a_x000D_\nb", "=1+1"], [None, "c_x000D_d"]):
        sheet.append(row)
    hidden.sheet_state, book.active = "hidden", 1
    sheet.merge_cells("A2:A3")
    book.save(path := tmp_path / "a.xlsx")
    assert list(sp.read(path, **LOG)) == [["a\nb", "c\nd"]]
    assert list(sp.read(path, **LOG, sheet="Sheet")) == [["old"]]
    with pytest.raises(sp.SeqprobError, match="cell C2: the formula has no stored value"):
        sp.read(path, column="sum")
