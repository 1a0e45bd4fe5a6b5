"""XES event logs as a table with a row for each event. The columns have the names that pm4py gives them."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from seqprob.io.header import Header
from seqprob.io.options import conditions
from seqprob.io.source import NotThisFormat, Source, places
from seqprob.io.table import JOINER, Table
from seqprob.utils.text import listed

CASE, ACTIVITY, TIME = "case:concept:name", "concept:name", "time:timestamp"
_ALIASES = {"case": CASE, "activity": ACTIVITY, "time": TIME, "timestamp": TIME}
_ALIASES |= {"lifecycle": "lifecycle:transition", "resource": "org:resource"}
_MOMENT = re.compile(r"\s*\d{4}-\d\d-\d\d(?!.24)")
_CHUNK = 2**20
_MEMORY_PER_BYTE = 20  # of a trace, while it is a tree
_MEMORY_PER_EVENT = 400


def read_xes(source: Source) -> Table:
    import pandas as pd

    events: list[tuple[dict[str, str], dict[str, str]]] = []  # the attributes of each event, and of its case
    lines, empty, names, used = [], [], Counter[str](), set[str]()
    classifiers: dict[str, list[str]] = {}  # the keys of the first for each scope
    loose: dict[str, dict[str, str]] = {}  # the cases of the events outside any trace
    for element in _elements(source):
        if element.tag.endswith("classifier"):
            classifiers.setdefault(element.get("scope", "event"), _keys(element.get("keys", "")))
        elif element.tag.endswith("event"):
            event = _attributes(element)
            name = JOINER.join(event.get(key, "") for key in classifiers.get("trace", ()))
            events.append((event, loose.setdefault(name, {CASE: name or "(no trace)"})))
            lines.append(element.sourceline)
        else:
            case = {f"case:{key}": value for key, value in _attributes(element).items()}
            name = case[CASE] = case.get(CASE, "").strip() or str(len(used) + 1)
            while case[CASE] in used:  # each trace is a case
                names[name] += 1
                case[CASE] = f"{name} ({names[name] + 1})"
            used.add(case[CASE])
            own = element.findall("{*}event")
            events += [(_attributes(event), case) for event in own]
            lines += [event.sourceline for event in own]
            empty += [] if own else [name]
    if not events:
        raise source.empty("the log has no trace with an event")
    if empty:
        source.warn(f"Skipped {places('trace', empty)}, without events.")
    if names:
        remark = f"Several traces have the {places('name', list(names))}; each is a case of its own."
        source.note(remark, aloud=True)
    if "" in loose:
        source.note("The events outside any trace are one case; --id names their attribute.", aloud=True)

    keys = list(dict.fromkeys(key for pair in events for attributes in pair for key in attributes))
    header = Header(keys, {key[5:]: key for key in keys if key.startswith("case:")} | _ALIASES)
    options = source.options
    has_times = not options.time and all(_MOMENT.match(event.get(TIME, "")) for event, _ in events)
    if not (options.column or options.columns):
        symbol = options.symbol or _classified(source, header, events, classifiers.get("event", []))
        source.options = replace(options, id=options.id or CASE, symbol=symbol)
        if has_times:
            source.options = replace(source.options, time=TIME)
    header.check(source)

    def cells(index: int) -> pd.Series:
        key = keys[index]
        return pd.Series([case.get(key) or event.get(key, "") for event, case in events], dtype="string")

    return Table(source, header, cells, pd.Index(lines), "line", is_ordered=not options.time)


def _keys(text: str) -> list[str]:
    """A classifier's keys stand between spaces, and in single quotes if they hold one."""
    return [quoted or plain for quoted, plain in re.findall(r"'([^']+)'|(\S+)", text)]


def _classified(source: Source, header: Header, events: list[Any], keys: list[str]) -> str | list[str]:
    """The attributes that make an event's symbol: those of the log's classifier that tell events apart."""
    keys = [" ".join(keys)] if " ".join(keys) in header.names else keys  # old writers left out the quotes
    fixed = header.places([test.column for test in conditions(source.options.where) if len(test.values) == 1])
    telling = [key for key in keys if len({event.get(key) for event, _ in events}) > 1]
    keys = [key for key in keys if key == ACTIVITY or (key in telling and header.find(key)[0] not in fixed)]
    if keys in ([], [ACTIVITY]):
        return ACTIVITY
    source.note(
        f"The log's classifier makes a symbol of {listed(keys)}; --symbol chooses others.", aloud=True
    )
    return keys


def _elements(source: Source) -> Iterator[Any]:
    """The log's classifiers, traces and events outside a trace. Each is dropped before the next is read."""
    from lxml import etree

    _require_room(source)
    with source.stream() as stream:
        try:
            elements = etree.iterparse(
                stream,
                tag=("{*}trace", "{*}event", "{*}classifier"),
                resolve_entities=False,
                no_network=True,
                encoding=source.options.encoding,
            )
            for _, element in elements:
                if (parent := element.getparent()) is not None and parent.tag.endswith("trace"):
                    continue
                if element.getroottree().docinfo.doctype:  # it could define entities
                    raise source.error("XES has no <!DOCTYPE>. Remove it, and write out what it defines.")
                yield element
                element.clear()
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
