"""What to tell someone who gave a table and did not say where its sequences are.

The guesses here only ever reach a message.
"""

import re
import shlex
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from seqprob.data.inputs import IMAGE_SUFFIXES
from seqprob.io.gaps import CELL_MARKS
from seqprob.io.header import Header, range_doubt
from seqprob.io.numbers import is_number
from seqprob.io.source import FRAME, Source
from seqprob.io.splitting import as_lists, likely_separator, start_with_ids
from seqprob.utils.errors import SeqprobError

# Patterns of column names, the most telling first.
_USUAL_NAMES = {
    "id": (r"^case.?(id|concept:name)?$", r"case|session|trace|user|customer|patient|visit", r"(^|[ _.])id$"),
    "symbol": (
        r"^(activity|concept:name|event|action)$",
        r"activity|event.?(name|type)|action|page|state|symbol|annotation",
    ),
    "time": (r"timestamp", r"date", r"time|onset", r"^(ts|step|order|position)$"),
    "weight": (r"^(weights?|counts?|freq(uency)?|n)$",),
    "column": (r"^(words?|names?|text|seq(uence)?s?|sentences?|path|smiles|string)$",),
}
_DOUBLING = re.compile(r"lifecycle|transition|^(view|status|(event.?)?type)$", re.IGNORECASE)

Rows = Sequence[Sequence[str]]


def doubling_columns(names: Sequence[str]) -> set[int]:
    """The columns whose name suggests that an event has several rows."""
    return {index for index, name in enumerate(names) if _DOUBLING.search(name)}


def single_view(values: Iterable[str]) -> str | None:
    """The value to keep, where a log has a row for an event's start and its end, or one for each view."""
    spelled = {value.casefold(): value for value in values}
    pairs = ("complete", "start"), ("spectrogram 1", "waveform 1")
    return next((spelled[kept] for kept, other in pairs if {kept, other} <= spelled.keys()), None)


def ask_for_columns(source: Source, header: Header, sample: Rows, *, is_grid: bool = False) -> SeqprobError:
    """An error that lists the columns and shows the likely command. `sample` is the first few rows.

    In a grid, such as a CSV file, the first row may be data.
    """
    opening = f"this is a table, with the columns {header}."
    if source.inputs_only:
        return source.error(f"{opening} Name the column of inputs with --given.")
    names, sample = header.names, [row for row in sample if any(row)]
    likely: dict[str, Any] = {}
    if is_grid and source.options.header is None and _is_data(names, sample):
        sample, likely = [names, *sample], {"header": False}
        names = [f"#{number}" for number in range(1, max(map(len, sample)) + 1)]
    if likely and len(names) == 1 and source.options.format != "excel":
        likely = {"format": "lines"} | _splitting([row[0] for row in sample])
        opening = f"{opening} If that is its header, use --column {shlex.quote(header.names[0])}."
    else:
        likely |= _likely_options(names, sample, is_part=source.folder is not None)
    typed = {name: value for name, value in source.options.chosen().items() if isinstance(value, str | bool)}
    if typed.get("format") in (source.implied_format, "csv"):
        typed.pop("format", None)
    if typed.keys() & {"unit", "separator"}:
        likely = {name: value for name, value in likely.items() if name not in ("unit", "separator")}
    likely = typed | likely | {name: value for name, value in typed.items() if name != "format"}
    if source.name == FRAME:
        keywords = ", ".join(f"{option}={name!r}" for option, name in likely.items())
        return source.error(
            f"its columns are {header}. Say where its sequences are, perhaps with {keywords}."
        )
    path = "-" if str(source.path) == "-" else (source.folder or source).name
    command = shlex.join(["seqprob", "compare", path, *(w for pair in likely.items() for w in _words(*pair))])
    return source.error(
        f"{opening} Say where its sequences are, perhaps with `{command}`. "
        "Use --column for a sequence in each cell, --columns FIRST:LAST for a step in each column, or --id, "
        "--symbol and --time (or --spells) for an event in each row. If the first row is data, add "
        "--no-header. If each line is a sequence, use --format lines."
    )


def _words(option: str, value: Any) -> list[str]:
    """An option as words of the command line."""
    flag = option.replace("_", "-")
    if isinstance(value, bool):
        return [f"--{flag}" if value else f"--no-{flag}"]
    if value.startswith("token:") and option == "unit":
        return ["--token", value.removeprefix("token:")]
    return [f"--{flag}", value.replace("\t", "\\t")]


def _is_data(first: list[str], sample: Rows) -> bool:
    """Whether the first row looks like the others."""
    is_usual = any(
        re.search(f"^(?:{p})$", n, re.I) for each in _USUAL_NAMES.values() for p in each for n in first
    )
    below = [[row[index] for row in sample if index < len(row)] for index in range(len(first))]
    numeric = [
        is_number(top)
        for top, cells in zip(first, below, strict=True)
        if cells and all(map(is_number, cells))
    ]
    recurs = any(top in cells for top, cells in zip(first, below, strict=True) if top)
    return recurs or (not is_usual and (len(first) == 1 or (bool(numeric) and all(numeric))))


def _likely_options(names: list[str], sample: Rows, is_part: bool) -> dict[str, str]:
    """`is_part` says that the table is one of a folder, and so may be one sequence."""
    cells = {name: [row[i] for row in sample if i < len(row)] for i, name in enumerate(names) if name}
    usual: dict[str, str] = {}
    for option, patterns in _USUAL_NAMES.items():
        matches = (name for pattern in patterns for name in cells if re.search(pattern, name, re.IGNORECASE))
        if name := next((name for name in matches if name not in usual.values()), None):
            usual[option] = name
    column, weight = usual.pop("column", None), {"weight": usual.pop("weight")} if "weight" in usual else {}
    recurring = [name for name, values in cells.items() if len(set(values)) < len(values)]
    images = [name for name, values in cells.items() if values and values[0].lower().endswith(IMAGE_SUFFIXES)]

    if names[:1] == ["#1"]:  # no header, so only the cells can tell
        if is_part and all(map(is_number, cells["#1"])):
            return {"symbol": names[-1], "time": "#1"}
        if len(set(map(len, sample))) > 1 or (len(names) > 3 and names[-1] in recurring):
            return {"id": "#1", "columns": "#2:"} if start_with_ids(sample) else {"columns": "#1:"}
        counts = [name for name in names[1:] if all(map(str.isdecimal, cells[name]))]
        weight = {"weight": counts[-1]} if counts and not is_number(cells["#1"][0]) else {}
    elif (steps := _steps(names)) and not (usual.get("id") in recurring and "symbol" in usual):
        used = {cell for index in Header(names).places(steps) for cell in cells[names[index]]}
        marks = [mark for mark in CELL_MARKS if mark in used] or (["NA"] if "" in used else [])
        return {"columns": steps} | ({"gaps": ",".join(marks)} if marks else {}) | weight
    if "time" in usual and recurring and not (images or column):  # a log with names of its own
        has_id = names[0] in recurring[:-1] and not is_part and not _DOUBLING.search(names[0])
        usual = {"symbol": recurring[-1]} | ({"id": names[0]} if has_id else {}) | usual
    if "symbol" in usual and ("id" in usual or is_part):
        return _log_options(usual, cells)

    texts = [name for name in cells if name not in (*usual.values(), *weight.values(), *images)]
    lengths = {name: sum(len(c) for c in cells[name] if not is_number(c)) for name in texts or cells}
    longest = max(lengths, key=lengths.__getitem__, default="#1")
    splitting = _splitting(cells.get(longest, []))
    given = {"given": images[0]} if images else {}
    return {"column": longest if splitting else column or longest} | splitting | weight | given


def _log_options(usual: dict[str, str], cells: dict[str, list[str]]) -> dict[str, str]:
    likely, names = {option: usual[option] for option in _USUAL_NAMES if option in usual}, list(cells)
    clocks = [name for name in names if re.fullmatch(r"\d\d?:[\d:.]+( ?[AP]M)?", "".join(cells[name][:1]))]
    if clocks and "time" in likely and ":" not in "".join(cells[likely["time"]][:1]):
        likely["time"] += f",{clocks[0]}"
    for index in doubling_columns(names):
        if view := single_view(cells[names[index]]):
            likely["where"] = f"{names[index]}={view}"
    return likely


def _steps(names: list[str]) -> str | None:
    """The longest run of names such as a15 and a16, or Jul.93 and Aug.93."""
    shapes = groupby(range(len(names)), lambda i: re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", names[i])))
    run = max((list(run) for shape, run in shapes if "0" in shape), key=len, default=[])
    if len(run) < 2:
        return None
    doubt = range_doubt(names, run)
    return doubt.suggestion if doubt else f"{names[run[0]]}:{names[run[-1]]}"


def _splitting(cells: list[str]) -> dict[str, str]:
    """The option that these cells seem to need, if their symbols are not characters."""
    mark = None if as_lists(cells) else likely_separator(cells)
    is_prose = not as_lists(cells) and sum(cell.count(" ") for cell in cells) >= 3 * max(len(cells), 1)
    if mark and mark != " ":
        return {"separator": mark}
    return {"unit": "word"} if mark or is_prose else {}
