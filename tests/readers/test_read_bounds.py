"""A small file that unpacks to more than memory holds is refused by name, not blamed as damaged."""

import gzip
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

import seqprob as sp
from seqprob.utils import memory

pytestmark = pytest.mark.filterwarnings("error")

EVENT = '<event><string key="concept:name" value="a"/></event>'
TOO_MUCH = r"needs about .* of memory, and this machine has 0.0625 GiB"


@pytest.fixture(autouse=True)
def small_machine(monkeypatch):
    monkeypatch.setattr(memory, "bounds", lambda: [memory.Bound(2**26, "this machine has", True)])


def gzipped(start, repeated, megabytes, encoding="utf-8"):
    """It is cut off, so a reader that gets to the end says something else."""
    block = (repeated * (10**6 // len(repeated))).encode(encoding)
    return gzip.compress(start.encode(encoding)) + (gzip.compress(block) * megabytes)[:-4]


@pytest.mark.parametrize(
    ("name", "parts", "message"),
    [
        ("a.xes.gz", ("<log><trace>", EVENT, 2000), "an element of over 4 MB, such as a trace"),
        ("a.xes.gz", ("<log><trace>", EVENT, 50, "utf-16-le"), "such as a trace"),
        ("a.xes.gz", ("<log>", f"<trace>{EVENT}</trace>", 2000), r"over 1\d\d,\d\d\d events"),
        ("a.txt.gz", ("", "a", 2000), "a.txt.gz"),
        ("a.jsonl.gz", ("[", "1,", 2000), "a.jsonl.gz"),
    ],
)
def test_a_huge_record_in_a_small_gzip_file(write, name, parts, message):
    with pytest.raises(sp.SeqprobError, match=f"{message}.*{TOO_MUCH}"):
        sp.read(write(name, gzipped(*parts)))


def test_an_xes_log_of_many_traces_may_be_larger_than_one_trace_may(write):
    trace = f'<trace><string key="remark" value="{"x" * 10**5}"/>{EVENT}</trace>'
    assert list(sp.read(write("a.xes", f"<log>{trace * 100}</log>".encode("utf-16")))) == [["a"]] * 100


def test_an_xes_value_that_the_parser_refuses(write, monkeypatch):
    monkeypatch.undo()
    log = f'<log><trace><string key="file" value="{"x" * 11 * 10**6}"/>{EVENT}</trace></log>'
    with pytest.raises(sp.SeqprobError, match="limit of 10 MB for a value"):
        sp.read(write("a.xes", log))


def test_a_header_of_a_million_cells(write):
    with pytest.raises(sp.SeqprobError, match=f"1,000,002 cells.*{TOO_MUCH}"):
        sp.read(write("a.csv", "a" + "," * 10**6 + "\nx\n"), column="a")


@pytest.mark.parametrize(("name", "options"), [("a.xlsx", {"column": "a"}), ("a.npz", {})])
def test_a_zip_archive_counts_as_unpacked(tmp_path, name, options):
    with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("values.npy", bytes(2**26 + 1))
    with pytest.raises(sp.SeqprobError, match=f"^Reading .*{TOO_MUCH}"):
        sp.read(tmp_path / name, **options)


@pytest.mark.parametrize("name", ["a.parquet", "a.parquet/part-0.parquet"])
def test_parquet_counts_its_values(write, tmp_path, name):
    pyarrow.parquet.write_table(pa.table({"a": np.zeros(6 * 10**6, np.int8)}), write(name, ""))
    with pytest.raises(sp.SeqprobError, match=f"^Reading .*{TOO_MUCH}"):
        sp.read(tmp_path / "a.parquet", column="a")


def test_many_long_spells(write):
    text = "id,begin,end,state\n" + "".join(f"{case},1,500000,s\n" for case in range(10))
    with pytest.raises(sp.SeqprobError, match=f"spells {TOO_MUCH}"):
        sp.read(write("a.csv", text), id="id", symbol="state", spells="begin,end")


def test_excel_cells_beyond_the_header_count_only_in_ragged_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "step"], ["1", "a", "b"], ["2", "c"]):
        book.active.append(row)
    book.active["XFD3"].number_format = "0.0"
    book.save(path := tmp_path / "a.xlsx")
    assert list(sp.read(path, column="step")) == ["a", "c"]
    assert list(sp.read(path, id="id", columns="step:")) == [["a", "b"], ["c"]]


def test_running_out_of_memory_is_no_damage(write, monkeypatch):
    monkeypatch.setattr(pyarrow.parquet, "ParquetFile", lambda *_, **__: bytes(2**60))
    with pytest.raises(sp.SeqprobError, match="Reading ran out of memory; this machine has"):
        sp.read(write("a.parquet", ""), column="a")
