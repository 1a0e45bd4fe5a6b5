"""What is written reads back the same, and any input gives a corpus or a SeqprobError."""

import csv
import gzip
import io
import json
import random
import unicodedata
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import groupby
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import pytest

import seqprob as sp
from seqprob.io import ReadOptions, read_inputs, read_like

pytestmark = pytest.mark.filterwarnings("ignore::seqprob.SeqprobWarning")

PIECES = [*"abZ019,;|\"'#>:=\\", "NA", "nan", "é", "e\u0301", "ß", "中", "😀", "a b", "a\u00a0b", "<s>", "-1"]
EVENTS = {"id": "id", "symbol": "s", "time": "t", "weight": "w", "verbatim": True}


def texts(rng, pieces=PIECES):
    return ["".join(rng.choices(pieces, k=rng.randint(1, 4))) for _ in range(rng.randint(1, 6))]


def nfc(value):
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else [nfc(item) for item in value]


def saved_somehow(rng, text):
    data = text.replace("\n", rng.choice(["\n", "\r\n"])).encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
    return gzip.compress(data, mtime=0) if rng.random() < 0.2 else data


def table_bytes(rng, suffix, names, rows):
    stream = io.BytesIO()
    if suffix == "parquet":
        pd.DataFrame(rows, columns=names).to_parquet(stream)
    elif suffix == "xlsx":
        book = openpyxl.Workbook()
        for row in [names, *rows]:
            book.active.append(row)
        for cell in (cell for row in book.active for cell in row):
            cell.data_type = "s"  # else a leading = makes a formula
        book.save(stream)
    elif suffix == "jsonl":
        return saved_somehow(rng, "\n".join(json.dumps(dict(zip(names, row, strict=True))) for row in rows))
    else:
        text, delimiter = io.StringIO(), "\t" if suffix == "tsv" else rng.choice(",;|")
        quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
        csv.writer(text, delimiter=delimiter, lineterminator="\n", quoting=quoting).writerows([names, *rows])
        return saved_somehow(rng, text.getvalue())
    return stream.getvalue()


# Each makes a random file: its bytes, the options that read it, and its sequences.


def lines(rng, suffix):
    items = texts(rng)
    format, text = rng.choice([("lines", "\n".join(items)), ("paragraphs", "\n\n".join(items))])
    return saved_somehow(rng, text), {"format": format, "unit": "char"}, items


def running_text(rng, suffix):
    text = "\n".join(texts(rng, [*PIECES, " ", "\n"]))
    return saved_somehow(rng, text), {"format": "text"}, [text]


def column(rng, suffix):
    items = texts(rng, [*PIECES, "a\nb"])
    return (
        table_bytes(rng, suffix, ["x", "s"], [["1", item] for item in items]),
        {"column": "s", "unit": "char"},
        items,
    )


def panel(rng, suffix):
    rows = [rng.choices(texts(rng), k=3) for _ in range(rng.randint(1, 4))]
    return table_bytes(rng, suffix, ["t1", "t2", "t3"], rows), {"columns": "t1:t3", "verbatim": True}, rows


def event_log(rng, suffix):
    cases = {name: texts(rng) for name in nfc(texts(rng))}
    spelling = rng.choice(
        ["%Y-%m-%dT%H:%M", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d %b %Y %H:%M", "%Y%m%d%H"]
    )
    start = datetime(2019, 12, 31, 9)
    rows = [
        [name, symbol, (start + timedelta(hours=11 * step)).strftime(spelling), "2.5"]
        for name, symbols in cases.items()
        for step, symbol in enumerate(symbols)
    ]
    rng.shuffle(rows)
    expected = [cases[name] for name in dict.fromkeys(row[0] for row in rows)]
    return table_bytes(rng, suffix, ["id", "s", "t", "w"], rows), EVENTS, expected


def fasta(rng, suffix):
    items = texts(rng, ["ACGT", "N", "*", "-"])
    text = "".join(f">{n} x\n{item[:3].lower()}\n{item[3:]}\n" for n, item in enumerate(items))
    return saved_somehow(rng, text), {}, items


def fastq(rng, suffix):
    items = texts(rng, ["ACGT", "N"])
    text = "".join(
        f"@{n}\n{item}\n+\n{''.join(rng.choices('@+>I#', k=len(item)))}\n" for n, item in enumerate(items)
    )
    return saved_somehow(rng, text), {}, items


def counted(rng, suffix):
    rows = [rng.choices(["0", "1", "12"], k=rng.randint(0, 4)) for _ in range(rng.randint(2, 6))]
    format, label = rng.choice([("pautomac", []), ("abbadingo", ["-1"])])
    text = f"{len(rows)} 13\n" + "".join(" ".join([*label, str(len(row)), *row]) + "\n" for row in rows)
    return saved_somehow(rng, text), rng.choice([{}, {"format": format}]), rows


def xes(rng, suffix):
    rows, log = [texts(rng, [*PIECES, "&"]) for _ in range(rng.randint(1, 3))], ElementTree.Element("log")
    for row in rows:
        trace = ElementTree.SubElement(log, "trace")
        for name in row:
            ElementTree.SubElement(
                ElementTree.SubElement(trace, "event"), "string", key="concept:name", value=name
            )
    ElementTree.indent(log)
    return saved_somehow(rng, ElementTree.tostring(log, "unicode")), {"verbatim": True}, rows


def ragged(rng, suffix):
    rows = [texts(rng) for _ in range(rng.randint(1, 4))]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([f"s{n}", *row] for n, row in enumerate(rows))
    options = {"header": False, "id": "#1", "columns": "#2:", "delimiter": ",", "verbatim": True}
    return saved_somehow(rng, text.getvalue()), options, rows


def spells(rng, suffix):
    cases = [rng.choices(texts(rng), k=rng.randint(1, 8)) for _ in range(3)]
    rows = [
        [str(case), str(steps[0][0]), str(steps[-1][0]), state]
        for case, states in enumerate(cases)
        for state, run in groupby(enumerate(states), lambda step: step[1])
        for steps in [list(run)]
    ]
    rng.shuffle(rows)
    expected = [cases[int(case)] for case in dict.fromkeys(row[0] for row in rows)]
    return (
        table_bytes(rng, suffix, ["id", "b", "e", "s"], rows),
        {"id": "id", "symbol": "s", "spells": "b,e", "verbatim": True},
        expected,
    )


def conllu(rng, suffix):
    rows = [texts(rng) for _ in range(3)]
    blocks = ["".join(f"{n}\tw\t_\t{tag}" + "\t_" * 6 + "\n" for n, tag in enumerate(row, 1)) for row in rows]
    return saved_somehow(rng, "\n".join(blocks)), {}, rows


def frames(rng, suffix):
    rows, stream = [[*texts(rng), "x"] for _ in range(3)], io.BytesIO()
    lengths = list(map(len, rows))
    np.savez(stream, values=np.ones((sum(lengths), 2)), lengths=lengths, labels=np.concatenate(rows))
    return stream.getvalue(), {}, rows


MAKERS = [(lines, "txt"), (running_text, "txt"), (fasta, "fa"), (conllu, "conllu"), (frames, "npz")]
MAKERS += [(fastq, "fq"), (counted, "train"), (xes, "xes"), (ragged, "csv"), (spells, "csv")]
MAKERS += [
    (make, s) for make in (column, panel, event_log) for s in ("csv", "tsv", "jsonl", "xlsx", "parquet")
]
each_maker = pytest.mark.parametrize(("make", "suffix"), MAKERS)


def rounds(suffix):
    return 5 if suffix in ("xlsx", "parquet") else 25


@each_maker
def test_what_is_written_reads_back_the_same(write, make, suffix):
    rng = random.Random(0)
    for _ in range(rounds(suffix)):
        data, options, expected = make(rng, suffix)
        corpus = sp.read(path := write(f"a.{suffix}", data), **options)
        assert list(corpus) == nfc(expected)
        assert list(read_like(json.loads(json.dumps(corpus.reading)), path)) == nfc(expected)


def damaged(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        insert = rng.choice([b"", rng.randbytes(1), *(bytes([b]) for b in b'\n\n\t,;" 09/:.-+e[{')])
        data[at : at + rng.choice([0, 0, 1, 1, 5, 10**6])] = insert
    return bytes(data)


@each_maker
def test_a_damaged_file_gives_a_corpus_or_a_clear_error(write, make, suffix):
    rng, refused = random.Random(1), 0
    for _ in range(rounds(suffix)):
        data, options, _ = make(rng, suffix)
        for _ in range(4):
            try:
                assert len(sp.read(write(f"a.{suffix}", damaged(rng, data)), **options)) > 0
            except sp.SeqprobError as error:
                refused += 1
                assert f"a.{suffix}" in str(error)
    assert refused


@each_maker
def test_any_options_give_a_corpus_or_a_clear_error(write, make, suffix):
    rng = random.Random(2)
    data, suitable, _ = make(rng, suffix)
    path = write(f"a.{suffix}", data)
    fields = list(ReadOptions.__dataclass_fields__.values())
    for _ in range(2 * rounds(suffix)):
        options = dict(suitable) if rng.random() < 0.7 else {}
        for field in rng.sample(fields, rng.randint(1, 3)):
            anything = ["s", "t", "#1", "t1:t2", ",", " ", "", "latin-1", True, True, 3, ["s"], str(path)]
            anything += [False, "s,t", "t*", "t1..t3", "#2:", "t1+t2", "s=a", "s!=a", "%Y", "(", {"s": 1}]
            options[field.name] = rng.choice(field.metadata["choices"] or anything)
        with suppress(sp.SeqprobError):
            assert len(sp.read(path, **options)) > 0
        with suppress(sp.SeqprobError):
            assert len(read_like(suitable, path, **options)) > 0
        with suppress(sp.SeqprobError):
            assert len(read_inputs(suitable, path, **options).given) > 0


def test_any_times_give_an_order_or_a_clear_error():
    rng, ordered = random.Random(3), 0
    pieces = [
        *"0123459-/.:, TZ+",
        "2020",
        "12",
        "31",
        "99",
        "Jan",
        "PM",
        "GMT",
        "e999",
        "١",
        "²",
        "1/2/2020",
        "9:00",
    ]
    for _ in range(600):
        times = ["".join(rng.choices(pieces, k=rng.randint(1, 6))) for _ in range(rng.randint(1, 2))]
        with suppress(sp.SeqprobError):
            frame = pd.DataFrame({"id": 1, "s": "a", "t": times, "w": 1})
            ordered += np.isfinite(sp.Corpus.from_frame(frame, **EVENTS).times).all()
    assert ordered > 10
