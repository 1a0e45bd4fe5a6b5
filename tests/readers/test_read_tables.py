"""Columns of sequences, event logs and panels, as people really save them."""

import csv
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

import seqprob as sp

pytestmark = pytest.mark.filterwarnings("error")

AWKWARD = ["nan", "NA", "null", "None", "0010", "TRUE"]
EVENTS = {"id": "case", "symbol": "activity", "time": "time"}
WORDS = {"column": "word", "weight": "count"}


def log_of(*times):
    """One case, whose events a, b, c ... have these times."""
    return "case;activity;time\n" + "".join(f"1;{chr(97 + i)};{time}\n" for i, time in enumerate(times))


def save_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "jsonl"])
def test_cells_stay_exactly_as_typed(tmp_path, suffix):
    frame, path = pd.DataFrame({"word": AWKWARD}), tmp_path / f"a.{suffix}"
    {
        "csv": lambda: frame.to_csv(path),
        "xlsx": lambda: frame.to_excel(path),
        "parquet": lambda: frame.to_parquet(path),
        "jsonl": lambda: frame.to_json(path, orient="records", lines=True),
    }[suffix]()
    corpus = sp.read(path, column="word", id="word")
    assert list(corpus) == corpus.ids == AWKWARD


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffword,count\r\nann,1200.5\r\nbo,3\r\n",
        "word;count\nann;1200,5\nbo;3\n",
        "word;count\nann;1.200,5\nbo;3\n",
        "word;count\nann;1\u00a0200,5\nbo;3\n",
        'word,count\nann,"1,200.5"\nbo,3e0\n',
        "word\tcount\nann\t1200.5\nbo\t3\n",
        ' COUNT , "Word"\n1200.5, ann \n3, "bo"\n',
        "word,count,\n\nann,1200.5,\n,,\nbo,3,\n,,\n",
        "word,x,x,count,word\nann,1,2,1200.5,ann\nbo,1,2,3,bo\n",
    ],
)
def test_untidy_tables_give_the_clean_result(write, text):
    corpus = sp.read(write("a.csv", text), **WORDS)
    assert (list(corpus), corpus.weights.tolist()) == (["ann", "bo"], [1200.5, 3])


@pytest.mark.parametrize(
    ("text", "remark"),
    [
        ("Word\n\nword,count\nann,1\nbo,3\n", "row 1, above the header"),
        ("sep=;\nExported;today\nword;count\nann;1\nbo;3\n", "rows 1, 2, above the header"),
        ("word,count\nann,1\nword,count\nbo,3\n", "row 3, where the header is repeated"),
    ],
)
def test_rows_that_are_no_data_are_skipped_aloud(write, text, remark):
    with pytest.warns(sp.SeqprobWarning, match=remark):
        assert list(sp.read(write("a.csv", text), column="word")) == ["ann", "bo"]


@pytest.mark.parametrize(
    ("text", "options", "remark", "sequences"),
    [
        ("word,count\nann,1\n,3\n", WORDS, "empty in row 3", ["ann", ""]),
        ("a,b\nx,y\nx,\n", {"columns": "a:b"}, "row 3: read as shorter", [["x", "y"], ["x"]]),
    ],
)
def test_doubtful_rows_are_kept_aloud(write, text, options, remark, sequences):
    with pytest.warns(sp.SeqprobWarning, match=remark):
        assert list(sp.read(write("a.csv", text), **options)) == sequences


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("word;count\nann;1,234\n", WORDS, r"row 2.*1234 or 1\.234.*--decimal"),
        ("word;count\nann;1.234\n", WORDS, "--decimal"),
        ("word,count\nann,1.200\nbob,3\n", WORDS, "--decimal"),
        ("word;count\nann;1.5\nbo;2,5\n", WORDS, "row 3.*decimal mark"),
        ("word,count\nann,1\nbo,n/a\n", WORDS, "row 3, column 'count': 'n/a' is not a number"),
        ("word,count\nann,-1\n", WORDS, "row 2.*0 or more"),
        ("word,count\nann,\n", WORDS, "row 2.*weight is empty"),
        ("word,count\nann,1,5\n", WORDS, "row 2.*3 cells"),
        ('word,count\nann,1\n"bo,2\ncy,3\n', WORDS, "row 3.*quotes"),
        ("word,count\n", WORDS, "no rows"),
        ("Title\nwords;count\nann;1\n", WORDS, "no column 'word'.*mean 'words'.*'words', 'count'"),
        ("word,word\na,b\n", {"column": "word"}, "'#1' or '#2'"),
        ("a,b,c\nx,y,z\nx,,z\n", {"columns": "a:c"}, "row 3, column 'b'.*--missing"),
        ("case,activity,time\n1,a,1\n,b,2\n", EVENTS, "row 3, column 'case': the id is empty"),
        ("case,activity,time\n1,,1\n", EVENTS, "row 2, column 'activity'.*--missing"),
        ("case,activity,time\n1,a,\n", EVENTS, "row 2.*time is empty"),
        ("case,activity\n1,a\n", {"symbol": "activity"}, "needs --id"),
        ("case,activity,time,g\n1,a,1,x\n1,b,2,y\n", EVENTS | {"group": "g"}, "rows 2, 3.*one group"),
        ("a,b\n1,2\n", {"column": "a", "columns": "a:b"}, "use one of them"),
        (log_of("03/04/2020", "04/04/2020"), EVENTS, "row 2.*2020-04-03.*--date-order mdy"),
        (log_of("31/01/2020", "01/31/2020"), EVENTS, "row 3"),
        (log_of("2020-02-30"), EVENTS, "row 2.*not a date"),
        (log_of("2020-01-01", "soon"), EVENTS, "row 3.*not a date"),
        (log_of("1", "2020-01-01"), EVENTS, "row 3.*not a number"),
        (log_of("2020-01-01 10:00Z", "2020-01-01 10:30"), EVENTS, "row 3.*no time zone"),
        (log_of("2020-01-01 10:00 IST"), EVENTS, "time zone IST"),
    ],
)
def test_errors_name_the_row_and_the_fix(write, text, options, message):
    with pytest.raises(sp.SeqprobError, match=message):
        sp.read(write("a.csv", text), **options)


def test_the_flag_that_an_error_names_settles_it(write):
    assert sp.read(write("a.csv", "word;count\na;1,234\n"), **WORDS, decimal=",").weights[0] == 1.234
    assert sp.read(write("a.csv", "word,word\na,b\n"), column="#2", header=True)[0] == "b"
    assert sp.read(write("a.csv", "a,b,c\n,y,\n"), columns="a:c", missing="?")[0] == ["?", "y", "?"]
    dates = write("a.csv", log_of("03/04/2020", "04/03/2020"))
    assert sp.read(dates, **EVENTS, date_order="dmy")[0] == ["b", "a"]
    assert sp.read(dates, **EVENTS, date_order="mdy")[0] == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "text", "columns"),
    [
        ("a.csv", "Report\nid;sex;a15;a16\n1;m;0;0\n", "'id', 'sex', 'a15', 'a16'"),
        ("a.txt", "word,count\nann,3\nbo,2\n", "'word', 'count'"),
        ("a.dat", "image\tcaption\na.jpg\tA dog\n", "'image', 'caption'"),
        ("a.csv", "anna\nbob\n", "'anna'.*--format lines"),
        ("a.jsonl", '{"id": 1, "text": "hello"}\n', "'id', 'text'"),
    ],
)
def test_a_table_without_column_flags_is_never_read_as_names(write, name, text, columns):
    with pytest.raises(sp.SeqprobError, match=f"is a table, with the columns {columns}"):
        sp.read(write(name, text))


@pytest.mark.parametrize("text", ["Smith, John\nLee, Ann\n", "1,2,3\n3,2,1\n", "a,b\nc\nd,e,f\n"])
def test_lines_with_commas_are_still_lines(write, text):
    assert list(sp.read(write("a.txt", text), unit="char")) == text.splitlines()


@pytest.mark.parametrize(
    ("later", "earlier"),
    [
        ("10", "9"),
        ("1,5", "1,25"),
        ("1700000000000000002", "1700000000000000001"),
        ("2020-01-02", "2020-01-01T23:59:59.5"),
        ("2020/10/1 9:00", "2020/9/30 10:00"),
        ("01/02/2020", "13/01/2020"),
        ("2/1/20 1:00 PM", "1/13/20 2:00 AM"),
        ("14.01.2020 09:00", "2020-01-13 10:00"),
        ("13.01.2020 10:00", "13.01.2020 9:00"),
        ("1 Feb 2020", "January 31, 2020"),
        ("01-Feb-20", "31-Jan-20"),
        ("2020-01-01T09:30:00Z", "2020-01-01T10:00:00+01:00"),
        ("2020-10-25 02:10 CET", "2020-10-25 02:50 CEST"),
        ("1 Jan 2020 09:00 GMT", "1 Jan 2020 10:00 GMT+2"),
    ],
)
def test_events_are_put_in_order_of_time(write, later, earlier):
    assert sp.read(write("a.csv", log_of(later, earlier)), **EVENTS)[0] == ["b", "a"]


def test_equal_times_keep_file_order_and_are_counted(write):
    corpus = sp.read(write("a.csv", log_of(*[2] * 20, 1)), **EVENTS)
    assert "".join(corpus[0]) == "uabcdefghijklmnopqrst"
    assert "Tied times: 19" in corpus.notes[0]


def test_an_event_log_keeps_what_splits_and_scores_need(write):
    text = "case:id,activity,time,ward,w\nNA,out,1970-01-02,,2\n7,in,1970-01-03,B,1\nNA,in,1970-01-01,A,2\n"
    corpus = sp.read(
        write("a.csv", text), **EVENTS | {"id": "case:id"}, group="ward", weight="w", keep="ward"
    )
    assert (list(corpus), corpus.ids, corpus.groups) == ([["in", "out"], ["in"]], ["NA", "7"], ["A", "B"])
    assert (corpus.times / 86400).tolist() == [[0, 1], [2, 2]]
    assert (corpus.weights.tolist(), corpus.columns, corpus.end) == ([2, 1], {"ward": ["A", "B"]}, True)


@pytest.mark.parametrize("columns", ["t:1:t:3", "T:1, t:2:t:3", ["t:1", "t:2", "t:3"], "#2:#4"])
def test_a_panel(write, columns):
    path = write("a.csv", "sex,t:1,t:2,t:3,w\nf,0,01,1,1000\nm,1,1,NA,3000\n")
    corpus = sp.read(path, missing="NA", columns=columns, weight="w", weight_kind="sampling", given="sex")
    assert list(corpus) == [["0", "01", "1"], ["1", "1", "NA"]]
    assert (corpus.end, corpus.weights.tolist(), corpus.given_unit) == (False, [0.5, 1.5], "label")


def test_quotes_in_a_tsv_file_may_be_text_or_syntax(write):
    captions = ['" Hi " , he says', 'a 5" nail', '"open']
    assert (
        list(sp.read(write("a.tsv", "n\ts\n" + "".join(f"1\t{c}\n" for c in captions)), column="s"))
        == captions
    )
    assert sp.read(write("b.tsv", 'n\ts\n1\t"say ""hi""\nnow"\n'), column="s")[0] == 'say "hi"\nnow'


def test_a_cell_may_hold_a_genome_and_the_csv_module_is_left_alone(write):
    limit = csv.field_size_limit()
    assert sp.read(write("a.csv", "s\n" + "ACGT" * 50_000), column="s").lengths[0] == 200_000
    assert csv.field_size_limit() == limit


def test_image_paths_are_relative_to_the_table(write):
    image = write("set/Img/A.JPG", b"")
    path = write("set/a.csv", "image,caption\nImg\\A.JPG,A Dog\n")
    corpus = sp.read(path, column="caption", given="image", lowercase=True)
    assert (corpus.given, corpus[0]) == ([image], "a dog")
    image.unlink()
    with pytest.raises(sp.SeqprobError, match=r"row 2.*no image.*A\.JPG"):
        sp.read(path, column="caption", given="image")


def test_excel_reads_as_its_csv_export_would(tmp_path):
    rows = [["case", "activity", "time"], [1, True, datetime(2020, 4, 3)], [1, 7.0, datetime(2020, 3, 4)]]
    path = save_workbook(tmp_path / "a.xlsx", Notes=[["read me"]], Log=[[], *rows])
    corpus = sp.read(path, **EVENTS)
    assert (corpus[0], corpus.ids) == (["7", "True"], ["1"])
    assert "sheet 'Log'" in corpus.notes[0]
    with pytest.raises(sp.SeqprobError, match="no column"):
        sp.read(path, **EVENTS, sheet="notes")
    with pytest.raises(sp.SeqprobError, match="'Notes', 'Log'"):
        sp.read(path, **EVENTS, sheet="Data")


def test_json_lines_of_strings_and_lists(write):
    assert list(sp.read(write("a.jsonl", '"Jose\\u0301"\n\n"b"\n'))) == ["José", "b"]
    assert list(sp.read(write("a.jsonl", '[1, "1", "<s>", "\\u00a0"]\n[]\n'))) == [
        [1, "1", "<s>", "\u00a0"],
        [],
    ]
    for line in ("[1.5]", "[null]", "[true]", "7", "{}", '"\\ud800"', "[", "[" * 10**5):
        with pytest.raises(sp.SeqprobError, match="line 2"):
            sp.read(write("a.jsonl", f'["a"]\n{line}\n'))


def test_a_frame_keeps_its_whole_numbers_and_a_file_has_text(tmp_path):
    times = pd.to_datetime(["2020-04-03", "2020-03-04", "2020-01-01"]).tz_localize("UTC")
    frame = pd.DataFrame({"case": [5, 5, 6], "activity": pd.Categorical([1, 2, 3]), "time": times})
    for form in (frame, frame.set_index("case"), frame.assign(time=times - times[2])):
        corpus = sp.Corpus.from_frame(form, **EVENTS)
        assert (list(corpus), corpus.ids) == ([[2, 1], [3]], [5, 6])
    assert sp.Corpus.from_frame(frame, **EVENTS, keep="time").columns == {"time": list(times[1:])}
    frame.to_parquet(tmp_path / "a.parquet")
    assert list(sp.read(tmp_path / "a.parquet", **EVENTS)) == [["2", "1"], ["3"]]


def test_frames_of_lists_and_of_numbered_columns(tmp_path):
    lists = pd.DataFrame({"s": [["a", "b"], []]})
    lists.to_parquet(tmp_path / "a.parquet")
    assert list(sp.Corpus.from_frame(lists, column="s")) == [["a", "b"], []]
    assert list(sp.read(tmp_path / "a.parquet", column="s")) == [["a", "b"], []]
    panel = pd.DataFrame([[1, 2.0], [3, np.nan]])
    assert list(sp.Corpus.from_frame(panel, columns=panel.columns, missing="?")) == [[1, 2], [3, "?"]]


def test_a_frame_names_its_rows_by_their_index():
    frame = pd.DataFrame({"case": ["a", pd.NA], "activity": ["x", "y"], "time": [1, 2]}, index=[10, 20])
    with pytest.raises(sp.SeqprobError, match=r"row 20.*keep_default_na"):
        sp.Corpus.from_frame(frame, **EVENTS)
    with pytest.raises(sp.SeqprobError, match="'case', 'activity', 'time'"):
        sp.Corpus.from_frame(frame)
