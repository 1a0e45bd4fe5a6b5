"""A column of times as values that can be put in order: numbers, ISO 8601, a given format, or dates."""

import calendar
import re
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from seqprob.io.dates import NOT_A_TIME, disagree, parse_dates
from seqprob.io.numbers import BadValue, is_number, parse_numbers
from seqprob.io.options import ReadOptions
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.errors import SeqprobError

_START_OF_2000 = 946_684_800  # a leap year, which stands in where times have none


class Times(NamedTuple):
    values: Floats  # a number as it is; a date as seconds since 1970 in UTC
    keys: list[Ints]  # exact, to sort by: the most significant first
    kind: str  # "numbers", "dates", or "days" and "clock" for times without a year or without a day
    format: str = ""  # of the first row, for those last two kinds


def parse_times(texts: list[str], options: ReadOptions, usual_decimal: str | None) -> Times:
    """`texts` are distinct. A time without a zone is taken as UTC, wherever the program runs."""
    if options.time_format:
        return _by_format(texts, options.time_format)
    if not is_number(texts[0]):
        return _iso(texts) or _by_tables(texts, options.date_order)
    numbers = _numbers(texts, options.decimal, usual_decimal)
    if options.decimal or not (spelled := _as_dates(texts, options.date_order)):
        return numbers
    try:
        dates = _by_tables(spelled, options.date_order)
    except BadValue as bad:
        if bad.problem == NOT_A_TIME:
            return numbers
        raise BadValue(texts[spelled.index(bad.value)], bad.problem) from None
    return dates if disagree(dates.values, numbers.keys[0]) else numbers


def _as_dates(numbers: list[str], order: str | None) -> list[str] | None:
    """Numbers that all look like dates, such as 11.2019 or 28022021, spelled as `_by_tables` takes them."""

    def match(pattern: str) -> bool:
        return all(map(re.compile(pattern).fullmatch, numbers))

    if match(r"\d\d?\.(19|20)\d\d|(19|20)\d\d\.\d\d?"):
        return numbers
    if match(r"[01]\d(19|20)\d\d") and min(numbers)[0] == "0":  # no count starts with a zero
        return [f"{number[:2]}.{number[2:]}" for number in numbers]
    if match((r"\d{5,8}" if order else r"\d{3,4}(19|20)\d\d") + r"(\d{4}|\d{6})?"):
        return [f"0{n}" if len(n) % 2 else n for n in numbers]  # spreadsheets drop a leading zero
    return None


def combined(parts: list[Times]) -> Times:
    """The times of several columns as one."""
    first, *others = sorted(parts, key=lambda part: part.kind == "clock")
    if others and first.kind in ("dates", "days") and others[-1].kind == "clock":
        clock = others.pop()
        seconds, nanoseconds = clock.keys
        values, keys, *_ = _dated(first.keys[0] + seconds - _START_OF_2000, nanoseconds)
        first = Times(values, keys, first.kind, f"{first.format} {clock.format}")
    keys = [key for part in (first, *others) for key in part.keys]
    if others and first.kind == "numbers":  # such as year, month and day: only their rank is known
        ranks = np.unique(np.stack(keys), axis=1, return_inverse=True)[1].ravel()
        return Times(ranks.astype(np.float64), [ranks], "numbers")
    return first._replace(keys=keys)


def _numbers(texts: list[str], decimal: str | None, usual: str | None) -> Times:
    if all(map(str.isdecimal, texts)) and max(map(len, texts)) < 19:
        whole = np.array(list(map(int, texts)), dtype=np.int64)
        return Times(whole.astype(np.float64), [whole], "numbers")
    exact = list(parse_numbers(texts, decimal, usual).values())
    rank = {number: rank for rank, number in enumerate(sorted(set(exact)))}
    return Times(np.array(exact, dtype=np.float64), [np.array([rank[n] for n in exact])], "numbers")


def _dated(seconds: Ints, nanoseconds: Ints) -> Times:
    return Times(seconds + nanoseconds / 1e9, [seconds, nanoseconds], "dates")


def _of_array(moments: Any) -> Times:
    seconds = moments.astype("M8[s]")
    return _dated(seconds.astype(np.int64), (moments - seconds).astype("m8[ns]").astype(np.int64))


def _iso(texts: list[str]) -> Times | None:
    """Strict ISO 8601, as programs write it, in one call."""
    import pyarrow as pa

    # Nanoseconds reach only from 1677 to 2262, and older versions of Arrow wrap around beyond.
    unit = "ns" if min(texts) > "1678" and max(texts) < "2262" else "us"
    # A zone must follow the minutes: 10-05 is five past ten, not ten o'clock five hours west.
    for zone in (None, "UTC") if texts[0][13:14] == ":" else (None,):
        with suppress(pa.ArrowInvalid, UnicodeError):
            return _of_array(pa.array(texts, pa.large_string()).cast(pa.timestamp(unit, zone)).to_numpy())
    return None


def _by_format(texts: list[str], format: str) -> Times:
    import pandas as pd

    # %y is 1969 to 2068. With the century in front of it, it is the years of that century.
    century = re.search(r"(\d\d)%y", format)
    plain = format.replace(century[0], "%y") if century else format
    leap_year, year_code = ("", "") if re.search("%[YyG]", format) else (" 2000", " %Y")
    try:
        spelled = [text + leap_year for text in texts]
        moments = pd.to_datetime(spelled, format=plain + year_code, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise SeqprobError(f"--time-format {format!r} is no format of strptime: {error}.") from None
    seconds, nanoseconds = _of_array(moments.tz_localize(None).to_numpy()).keys
    # strptime decides where pandas differs: version 2 holds only 1677 to 2262, and all accept "now".
    for row in np.flatnonzero(moments.isna() | pd.Index(texts).isin(["now", "today"])):
        try:
            moment = datetime.strptime(spelled[row], plain + year_code)
        except (ValueError, OverflowError):
            raise BadValue(
                texts[row], f"does not fit --time-format {format!r}. Correct one of them."
            ) from None
        seconds[row], nanoseconds[row] = calendar.timegm(moment.utctimetuple()), 1000 * moment.microsecond
    if century:
        dates = seconds.astype("M8[s]").tolist()
        moved = [date.replace(year=int(century[1]) * 100 + date.year % 100) for date in dates]
        seconds = np.array(moved, "M8[s]").astype(np.int64)
    return _dated(seconds, nanoseconds)


def _by_tables(texts: list[str], order: str | None) -> Times:
    dates = parse_dates(texts, order)
    return _dated(dates.seconds, dates.nanoseconds)._replace(kind=dates.kind, format=dates.format)
