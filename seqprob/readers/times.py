"""Event times in the spellings that exports use, as seconds that can be put in order."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import numpy as np

from seqprob.base.arrays import Floats, Ints
from seqprob.readers.numbers import BadValue, is_number, parse_numbers

_NUMERIC_DATE = re.compile(r"(\d{1,4})([-/.]) ?(\d{1,2})\2 ?(\d{1,4})(?!\d)[.,]?(.*)")
_MONTH_OR_CLOCK = re.compile(r"(?i)^\d\d?:\d\d|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec")
_MONTH = re.compile(r"\d{4}-\d\d")
# Hours east of UTC. Names that mean several zones, such as CST, IST and BST, are left out.
_ZONES = {"UTC": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
_ZONES |= {"EDT": -4, "EST": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8, "JST": 9}
_NOT_A_TIME = "is not a date or time. Write it like 2024-01-31 14:05:00, or number all the events."


def parse_times(
    texts: list[str], date_order: str | None, decimal: str | None, usual_decimal: str | None
) -> tuple[Floats, Ints]:
    """Each text's value (a number as it is, a date as seconds since 1970 in UTC), and a key to sort it by."""
    if is_number(texts[0]):
        # Ranks are exact even for counts of nanoseconds, which a float would round.
        exact = parse_numbers(texts, decimal, usual_decimal)
        rank_of = {number: rank for rank, number in enumerate(sorted(set(exact.values())))}
        ranks = np.array([rank_of[exact[text]] for text in texts], dtype=np.int64)
        return np.array(list(rank_of), dtype=np.float64)[ranks], ranks

    try:
        moments = list(map(datetime.fromisoformat, texts))
    except ValueError:
        distinct = list(dict.fromkeys(texts))
        order = date_order or _date_order(distinct)
        moments = list(map({text: _moment(text, order) for text in distinct}.__getitem__, texts))
    zoned = [moment.tzinfo is not None for moment in moments]
    if any(zoned) and not all(zoned):
        other = texts[zoned.index(True)]
        raise BadValue(
            texts[zoned.index(False)], f"has no time zone, but {other!r} has. Give one to all or none."
        )
    # A time without a zone is taken as UTC, so that the result does not depend on the machine's zone.
    epoch, tick = datetime(1970, 1, 1, tzinfo=UTC if zoned[0] else None), timedelta(microseconds=1)
    ticks = np.array([(moment - epoch) // tick for moment in moments], dtype=np.int64)
    return ticks / 1e6, ticks


def _date_order(texts: list[str]) -> str:
    """The one order of day, month and year that makes a date of every text."""
    dates = {
        found.group(1, 3, 4): text
        for text in reversed(texts)
        if (found := _NUMERIC_DATE.match(text)) and len(found[1]) != 4
    }
    orders = ["dmy", "mdy", "ymd"]
    for parts, text in reversed(dates.items()):
        fitting = [order for order in orders if _iso_date(parts, order)]
        if not fitting:
            raise BadValue(text, f"is no date in the order ({' or '.join(orders)}) of the column's others.")
        orders = fitting
    for parts, text in reversed(dates.items()):
        if len({_iso_date(parts, order) for order in orders}) > 1:
            readings = " or ".join(f"{_iso_date(parts, order)} (--date-order {order})" for order in orders)
            raise BadValue(text, f"is ambiguous, and no other row tells day from month. Is it {readings}?")
    return orders[0]


@lru_cache(maxsize=2**14)
def _iso_date(parts: tuple[str, ...], order: str) -> str | None:
    named = dict(zip("ymd" if len(parts[0]) == 4 else order, parts, strict=True))
    if len(named["y"]) not in (2, 4) or len(named["d"]) > 2:
        return None
    year = int(named["y"])
    if len(named["y"]) == 2:
        year += 1900 if year >= 69 else 2000  # the POSIX rule
    try:
        return datetime(year, int(named["m"]), int(named["d"])).date().isoformat()
    except ValueError:
        return None


def _moment(text: str, order: str) -> datetime:
    found, spelled = _NUMERIC_DATE.match(text), text
    if found:
        date = _iso_date(found.group(1, 3, 4), order)
        if date is None:
            raise BadValue(text, f"is not a date in the order {order}. Correct it, or set --date-order.")
        spelled = date + found[5]
    with suppress(ValueError):
        return datetime.fromisoformat(spelled)
    if not (found or _MONTH_OR_CLOCK.search(text) or _MONTH.fullmatch(text)):
        raise BadValue(text, _NOT_A_TIME)

    from dateutil import parser

    def zone(name: str | None, offset: int | None) -> int | None:
        if offset is None and name:
            if name not in _ZONES:
                raise BadValue(text, f"names the time zone {name}. Write its offset instead, like +01:00.")
            return _ZONES[name] * 3600
        return offset

    spelled = re.sub(r"(?:GMT|UTC)(?=[+-]\d)", "", spelled)  # dateutil would read GMT+2 as two hours west
    try:
        moment = parser.parse(spelled, default=datetime(2000, 1, 1), tzinfos=zone)
        moment.utcoffset()  # raises for an offset of a day or more
    except BadValue:
        raise
    except (ValueError, ArithmeticError):
        raise BadValue(text, _NOT_A_TIME) from None
    return moment
