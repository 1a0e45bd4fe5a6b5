"""XES event logs as a table with a row for each event. The columns have the names that pm4py gives them."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from seqprob.io.advice import ask_for_columns
from seqprob.io.header import Header
from seqprob.io.source import NotThisFormat, Source, places
from seqprob.io.table import Table

CASE, ACTIVITY, TIME = "case:concept:name", "concept:name", "time:timestamp"
_ALIASES = {"case": CASE, "activity": ACTIVITY, "time": TIME, "timestamp": TIME}
_ALIASES |= {"lifecycle": "lifecycle:transition", "resource": "org:resource"}
_CHUNK = 2**20
_MEMORY_PER_BYTE = 20  # of a trace, while it is a tree
_MEMORY_PER_EVENT = 400


def read_xes(source: Source) -> Table:
    import pandas as pd

    events: list[tuple[dict[str, str], dict[str, str]]] = []  # the attributes of each event, and of its case
    lines, empty, names = [], [], Counter[str]()
    for number, trace in enumerate(_traces(source), 1):
        case = {f"case:{key}": value for key, value in _attributes(trace).items()}
        name = case.get(CASE, "").strip() or str(number)
        names[name] += 1
        case[CASE] = name if names[name] == 1 else f"{name} ({names[name]})"  # each trace is a case
        own = trace.findall("{*}event")
        events += [(_attributes(event), case) for event in own]
        lines += [event.sourceline for event in own]
        if not own:
            empty.append(name)
    if not events:
        raise source.empty("the log has no trace with an event")
    if empty:
        source.warn(f"Skipped {places('trace', empty)}, without events.")
    if repeated := [name for name, count in names.items() if count > 1]:
        source.note(
            f"Several traces have the {places('name', repeated)}; each is a case of its own.", aloud=True
        )

    keys = list(dict.fromkeys(key for pair in events for attributes in pair for key in attributes))
    header = Header(keys, _ALIASES | {key[5:]: key for key in keys if key.startswith("case:")})
    if source.inputs_only and not source.names_columns:
        raise ask_for_columns(source, header, [])
    options = source.options
    has_times = not options.time and all(event.get(TIME) for event, _ in events)
    if not (options.column or options.columns):
        source.options = replace(options, id=options.id or CASE, symbol=options.symbol or ACTIVITY)
        if has_times:
            source.options = replace(source.options, time=TIME)
    header.check(source)

    def cells(index: int) -> pd.Series:
        key = keys[index]
        return pd.Series([case.get(key) or event.get(key, "") for event, case in events], dtype="string")

    return Table(source, header, cells, pd.Index(lines), "line", is_ordered=has_times)


def _traces(source: Source) -> Iterator[Any]:
    """Each trace's element, which is dropped before the next is read."""
    from lxml import etree

    _require_room(source)
    with source.stream() as stream:
        try:
            elements = etree.iterparse(
                stream,
                tag="{*}trace",
                resolve_entities=False,
                no_network=True,
                encoding=source.options.encoding,
            )
            for _, trace in elements:
                if trace.getroottree().docinfo.doctype:  # it could define entities
                    raise source.error("XES has no <!DOCTYPE>. Remove it, and write out what it defines.")
                yield trace
                trace.clear()
        except (etree.XMLSyntaxError, LookupError) as error:
            cause = " ".join(str(getattr(error, "msg", error)).split())
            if getattr(error, "code", None) == etree.ErrorTypes.ERR_NO_MEMORY:
                raise MemoryError from None
            if re.search("XML_PARSE_HUGE|Huge input|too long", cause):
                raise source.error(
                    f"it is above the limit of 10 MB for a value, or of 256 levels ({cause}). Leave out that "
                    "attribute."
                ) from None
            problem = f"this is not whole, well-formed XML ({cause}). "
            raise source.error(
                f"{problem}Export the log again, or name its --encoding.", kind=NotThisFormat
            ) from None


def _require_room(source: Source) -> None:
    """Size the log up without parsing it, which would take minutes to run out of memory."""
    tags = unbroken = 0
    with source.stream() as stream:
        while chunk := stream.read(_CHUNK):
            plain = chunk.replace(b"\0", b"")  # as in UTF-16
            tags += plain.count(b"event>")
            unbroken = 0 if b"trace>" in plain else unbroken + len(plain)
            element = f"an element of over {unbroken // 10**6:,} MB, such as a trace, in "
            source.require_room(_MEMORY_PER_BYTE * unbroken, element)
            source.require_room(_MEMORY_PER_EVENT * tags // 2, f"over {tags // 2:,} events in ")


def _attributes(element: Any) -> dict[str, str]:
    """An element's attributes, without nested ones. Equal strings share their memory."""
    pairs = ((child.get("key"), child.get("value")) for child in element.iterchildren("{*}*"))
    return {sys.intern(key): sys.intern(value) for key, value in pairs if key and value is not None}
