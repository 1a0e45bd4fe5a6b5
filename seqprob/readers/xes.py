"""XES event logs as a table with a row for each event. The columns have the names that pm4py gives them."""

import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from seqprob.readers.advice import ask_for_columns
from seqprob.readers.header import Header
from seqprob.readers.source import NotThisFormat, Source, places
from seqprob.readers.table import Table

CASE, ACTIVITY, TIME = "case:concept:name", "concept:name", "time:timestamp"
_ALIASES = {"case": CASE, "activity": ACTIVITY, "time": TIME, "timestamp": TIME}
_ALIASES |= {"lifecycle": "lifecycle:transition", "resource": "org:resource"}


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
            problem = f"this is not whole, well-formed XML ({getattr(error, 'msg', error)}). "
            raise source.error(
                f"{problem}Export the log again, or name its --encoding.", kind=NotThisFormat
            ) from None


def _attributes(element: Any) -> dict[str, str]:
    """An element's attributes, without nested ones. Equal strings share their memory."""
    pairs = ((child.get("key"), child.get("value")) for child in element.iterchildren("{*}*"))
    return {sys.intern(key): sys.intern(value) for key, value in pairs if key and value is not None}
