"""What to tell someone who gave a table and did not say where its sequences are."""

import re
import shlex
from collections.abc import Sequence
from itertools import groupby

from seqprob.base.errors import SeqprobError
from seqprob.data.inputs import IMAGE_SUFFIXES
from seqprob.readers.header import Header
from seqprob.readers.numbers import is_number
from seqprob.readers.source import FRAME, Source

# Patterns of column names, the most telling first.
_USUAL_NAMES = {
    "id": (r"^case.?(id|concept:name)?$", r"case|session|trace|user|customer|patient|visit", r"(^|[ _.])id$"),
    "symbol": (
        r"^(activity|concept:name|event|action)$",
        r"activity|event.?(name|type)|action|page|state|symbol",
    ),
    "time": (r"timestamp", r"time|date", r"^(ts|step|order|position)$"),
    "weight": (r"^(weights?|counts?|freq(uency)?|n)$",),
}


def ask_for_columns(source: Source, header: Header, sample: Sequence[Sequence[str]]) -> SeqprobError:
    """An error that lists the columns and shows the likely command. `sample` is the first few rows."""
    opening = f"this is a table, with the columns {header}."
    if source.inputs_only:
        return source.error(f"{opening} Name the column of inputs with --given.")
    likely = _likely_options(header.names, sample)
    if source.name == FRAME:
        keywords = ", ".join(f"{option}={name!r}" for option, name in likely.items())
        return source.error(
            f"its columns are {header}. Say where its sequences are, perhaps with {keywords}."
        )
    words = [word for option, name in likely.items() for word in (f"--{option}", name)]
    command = shlex.join(["seqprob", "compare", "-" if str(source.path) == "-" else source.name, *words])
    return source.error(
        f"{opening} Say where its sequences are, perhaps with `{command}`. "
        "Use --column for a sequence in each cell, --columns FIRST:LAST for a step in each column, or --id, "
        "--symbol and --time for an event in each row. If each line is a sequence, use --format lines."
    )


def _likely_options(names: list[str], sample: Sequence[Sequence[str]]) -> dict[str, str]:
    cells = {name: [row[i] for row in sample if i < len(row)] for i, name in enumerate(names) if name}
    usual: dict[str, str] = {}
    for option, patterns in _USUAL_NAMES.items():
        matches = (name for pattern in patterns for name in cells if re.search(pattern, name, re.IGNORECASE))
        if name := next((name for name in matches if name not in usual.values()), None):
            usual[option] = name
    weight = {"weight": usual.pop("weight")} if "weight" in usual else {}

    runs = [list(run) for shape, run in groupby(names, _shape) if "0" in shape]
    steps = max(runs, key=len, default=[])
    repeats = "id" in usual and len(set(cells[usual["id"]])) < len(cells[usual["id"]])
    if len(steps) >= 3 and not (repeats and "symbol" in usual):
        return {"columns": f"{steps[0]}:{steps[-1]}"} | weight
    if "id" in usual and "symbol" in usual:
        return usual

    images = [name for name, values in cells.items() if values and values[0].lower().endswith(IMAGE_SUFFIXES)]
    texts = [name for name in cells if name not in (*usual.values(), *weight.values(), *images)] or list(
        cells
    )
    column = max(texts, key=lambda name: sum(len(c) for c in cells[name] if not is_number(c)), default="#1")
    return {"column": column} | weight | ({"given": images[0]} if images else {})


def _shape(name: str) -> str:
    """The same for a15 and a16, or for Jul.93 and Aug.93."""
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", name))
