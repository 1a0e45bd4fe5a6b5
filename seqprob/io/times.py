"""A column of times as values that can be put in order: numbers, ISO 8601, a given format, or dates.

A time is cut into its date, clock and zone, and `strptime` reads the first two by the short tables below.
What they do not cover needs `time_format`.
"""

import calendar
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from seqprob.io.numbers import BadValue, Typed, is_number, parse_numbers
from seqprob.io.options import ReadOptions
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.errors import SeqprobError

# Dates are matched with a space in place of whatever separates their fields.
_PLAIN = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%Y %m", "%m %Y", "%b %Y", "%Y %b", "%G w %V %u")
_READINGS = {
    "dmy": (*_PLAIN, "%d %m %Y", "%d %m %y", "%d %b %y", "%b %d %y"),
    "mdy": (*_PLAIN, "%m %d %Y", "%m %d %y", "%d %b %y", "%b %d %y"),
    "ymd": (*_PLAIN, "%y %m %d", "%y %b %d"),
    "months": ("%b %y", "%y %b"),
    "days": ("%b %d", "%d %b", "%b"),
    "clock": ("",),
}
_STEP = {"months": 30}  # the resolution in days of a reading that is coarser than a day
_MONTH = re.compile(
    r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(r?uary|ch|il|e|y|ust|t|t?ember|ober)\b"
)
_CLOCKS = ("%H %M %S", "%H %M", "%I %M %S %p", "%I %M %p", "%I %p", "%H", "")
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_FIELD = r"(?:\d++(?:st|nd|rd|th)?|[a-z]{3,}+)"
# A clock with a colon, AM or PM may stand anywhere. Any other must follow a whole date.
_PLACES = (
    r"(?<![\d.:/+-])(?<![a-z]{3})(?=\d\d?:\d|\d\d? ?[ap]\.?m)",
    rf"^(?:\d{{8}}|\d{{4}}-W\d\d-\d|(?:{_WEEKDAY}\W+)?+(?:{_FIELD}\W*?){{3}})[.,]?[\s_:T]*",
)
_CLOCK = (
    r"(?P<time>(\d\d?(?:[:.h-]\d\d?(?:[:.-]\d\d?)?|\d\d(?:\d\d)?)?)(?:[.,:](\d+))?\s*([ap]\.?m\b\.?)?"
    r"\s*((?:[a-z]{1,5}\b(?![- ]\d\d?\b))?\s*(?:[+-]\d\d?:?(?:\d\d)?\b)?)(?:\s*\(.*\))?)"
)
_CLOCK_PATTERNS = [re.compile(place + _CLOCK, re.IGNORECASE) for place in _PLACES]
_TIDY_CLOCK = re.compile(r"([01]?\d|2[0-3]):([0-5]\d):([0-5]\d)")
_ELAPSED = re.compile(r"(?:(\d{1,9}):(?=[0-5]?\d:))?(\d{1,9}):([0-5]\d(?:[.,]\d+)?)")
_LABEL = re.compile(r"([^\d-]+)(\d{1,9})(\D*)")
_COMPACT = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d(?:\d{4}|\d{6})?)?")
_FILLER = re.compile(rf"\b(?:{_WEEKDAY}|at|of)\b|(?<=\d)(?:st|nd|rd|th)\b")
# Hours east of UTC. Names that mean several zones, such as CST, IST and BST, are left out.
_ZONES = {"UTC": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}

_START_OF_2000 = 946_684_800  # a leap year, which stands in where times have none
_ZONES |= {"EDT": -4, "EST": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8, "JST": 9}
NOT_A_TIME = (
    "is not a date or time in a known form that fits the whole column and any --date-order. Correct it, or "
    "give the form in strptime's codes, such as --time-format '%d/%m/%Y %H:%M'."
)


class Times(NamedTuple):
    values: Floats  # a number as it is; a date as seconds since 1970 in UTC
    keys: list[Ints]  # exact, to sort by: the most significant first
    kind: str  # "numbers", "ranks", "dates", or "days" and "clock" for times without a year or without a day


def parse_dates(texts: list[str], order: str | None) -> Times:
    # Each distinct date, clock and zone is parsed once. Reversed, the dicts keep the first text that has it.
    dates, clocks, fractions, zones = zip(*map(_split_time, texts), strict=True)
    days, kind = _days(dict(zip(dates[::-1], texts[::-1], strict=True)), order)
    examples = dict(zip(clocks[::-1], texts[::-1], strict=True))
    tidy = filter(None, map(_TIDY_CLOCK.fullmatch, examples))  # a long log has 86,400, too many for strptime
    clock_seconds = {clock[0]: 3600 * int(clock[1]) + 60 * int(clock[2]) + int(clock[3]) for clock in tidy}
    others = {clock: text for clock, text in examples.items() if clock not in clock_seconds}
    if odd := [text for clock, text in others.items() if re.fullmatch(r"\d+:\d+\.\d+", clock)]:
        raise BadValue(
            odd[-1], "may end in seconds, or in a part of a minute. Write h:mm:ss, or use --time-format."
        )
    clock_seconds |= _seconds(others, _CLOCKS, "1970")[0]
    zoned = dict(zip(zones[::-1], texts[::-1], strict=True))
    east = {zone: _offset(zone, text) for zone, text in zoned.items()}
    if "" in zoned and len(zoned) > 1:
        raise BadValue(
            zoned[""], f"has no time zone, but {zoned[max(zoned)]!r} has. Give one to all or none."
        )
    seconds = [days[d] + clock_seconds[c] - east[z] for d, c, z in zip(dates, clocks, zones, strict=True)]
    nanoseconds = np.array([int(part[:9].ljust(9, "0")) if part else 0 for part in fractions])
    start = _START_OF_2000 if kind == "clock" else 0  # a clock counts from midnight
    return _dated(np.array(seconds) - start, nanoseconds)._replace(
        kind=kind if kind in ("days", "clock") else "dates"
    )


def _split_time(text: str) -> tuple[str, str, str, str]:
    """The date, the clock, the fraction of a second, and the zone."""
    for pattern in _CLOCK_PATTERNS:
        if found := pattern.search(text):
            _, clock, fraction, half, zone = found.groups("")
            date = f"{text[: found.start('time')].removesuffix('T')} {text[found.end() :]}"
            return date, clock + half.replace(".", ""), fraction, zone.strip()
    return text, "", "", ""


def _fields(text: str) -> str:
    """A date or a clock with a space between its fields, and three letters for a month."""
    text = _FILLER.sub(" ", text.lower()).strip(" _,:")
    text = re.sub(r"q([1-4])", lambda quarter: f" {calendar.month_abbr[3 * int(quarter[1]) - 2]} ", text)
    text = re.sub(r"w(\d\d)-?(\d?)$", lambda week: f"w {week[1]} {week[2] or 1}", text)
    packed = r"^(\d\d)(\d\d)((?:19|20)\d\d)$|^(\d{4})(\d\d)(\d\d)$|^(\d\d)(\d\d)(\d\d)?$"
    if found := re.match(packed, text):
        return " ".join(filter(None, found.groups()))
    return _MONTH.sub(r"\1", " ".join(re.findall(r"\d+|(?!h\d)[^\W\d_]+", text)))


def _seconds(examples: dict[str, str], formats: Sequence[str], year: str) -> tuple[dict[str, int], str]:
    """Each date's or clock's seconds since 1970, and the last one's format.

    `examples` has a whole time for each, last row first. `year` is for formats without one.
    """
    seconds, last, year_code = {}, formats[0], "%Y" if year else ""
    for part, text in reversed(examples.items()):
        fields = _fields(part)
        for format in (last, *formats):
            with suppress(ValueError):
                moment = datetime.strptime(f"{fields}|{year}", f"{format}|{year_code}")
                seconds[part], last = int((moment - datetime(1970, 1, 1)).total_seconds()), format
                break
        else:
            raise BadValue(text, NOT_A_TIME)
    return seconds, last


def _days(examples: dict[str, str], order: str | None) -> tuple[dict[str, int], str]:
    """The start of each date under the reading that fits them all, and that reading's name."""
    date, text = next(reversed(examples.items()))
    # Nov-19 is how spreadsheets write a month; Nov 19 is how people write a day.
    is_month = order == "ymd" or re.fullmatch(r"[^\W\d]+ ?[-/.']\d\d", date)
    partial = ["months", "days"] if is_month else ["days", "months"]
    if date != text:  # it has a clock, so it is no month
        partial = ["days"]
    fits, misfits = {}, []
    for name in (*([order] if order else ["dmy", "mdy", "ymd"]), *partial, "clock"):
        try:
            seconds, format = _seconds(examples, _READINGS[name], "2000" if name in ("days", "clock") else "")
            fits[name] = np.array([seconds[date] for date in examples]), format
        except BadValue as bad:
            misfits.append(bad.value)
    if not fits or ("clock" in fits and date == text):
        raise BadValue(min(misfits, key=list(examples.values()).index), NOT_A_TIME)

    (name, (days, format)), *alternatives = fits.items()
    for alternative, (other, other_format) in alternatives:
        if not len(rows := np.flatnonzero(days != other)):
            continue
        # Digits alone have no usual order. With a month's name, the usual one holds if it is more compact.
        date, text = list(examples.items())[rows[-1]]
        is_tighter = np.ptp(other) / _STEP.get(alternative, 1) < np.ptp(days) / _STEP.get(name, 1)
        if not re.search("[a-z]", _fields(date)) or (is_tighter and disagree(days, other)):
            readings = (
                _described(text, name, days[rows[-1]], format),
                _described(text, alternative, other[rows[-1]], other_format),
            )
            raise BadValue(text, f"is ambiguous, and no other row settles it. Is it {' or '.join(readings)}?")
    if "%y" in format:
        _check_century(days, text, format)
    years = days.astype("M8[s]").astype("M8[Y]").astype(int) + 1970
    if format.endswith(("%b %d %Y", "%d %b %Y")) and (is_odd := (years < 1000) | (years > 2100)).any():
        odd = list(examples.values())[is_odd.argmax()]
        raise BadValue(odd, "may end in a year or in a clock. Say which with --time-format.")
    return dict(zip(examples, days.tolist(), strict=True)), name


def _described(text: str, reading: str, seconds: int, format: str) -> str:
    """A date as one reading has it, and the flag that chooses that reading."""
    day = np.datetime64(int(seconds), "s").item()
    if reading in ("days", "months"):
        shown = f"{day:%d %B}" if reading == "days" else f"{day:%B %Y}"
        return f"{shown} (--time-format '{_format_like(text, format)}')"
    return f"{day:%Y-%m-%d} (--date-order {reading})"


def _check_century(days: Ints, text: str, format: str) -> None:
    """Two-digit years count as 1969 to 2068, unless they would lie closer together in another hundred."""
    years = np.unique(days.astype("M8[s]").astype("M8[Y]").astype(int)) + 1970
    if years[0] < 2000 <= years[-1] and np.diff(years).max() > 100 - np.ptp(years):
        form = _format_like(text, format)
        raise BadValue(
            text,
            f"has a two-digit year, and the order depends on the century. Is '{years[-1] % 100:02} "
            f"{years[-1] - 100} (--time-format '{form.replace('%y', '19%y')}', if all are in the 1900s) or "
            f"{years[-1]} (--time-format '{form}')? Otherwise write four digits.",
        )


def _format_like(text: str, date_format: str) -> str:
    """The format with this text's own punctuation, and with its clock."""
    _, clock, fraction, zone = _split_time(text)
    clock_format = _seconds({clock: text}, _CLOCKS, "1970")[1]
    codes = iter(f"{date_format} {clock_format}".replace("%S", "%S %f" if fraction else "%S").split())
    spelled = re.sub(r"\d+|[^\W\d_]{2,}", lambda field: next(codes, field[0]), text.removesuffix(zone))
    return spelled + ("%z" if zone[-1:].isdigit() else zone)


def disagree(first: Any, second: Any) -> bool:
    """Whether the two arrays rank their entries differently."""
    return bool(np.any(np.unique(first, return_inverse=True)[1] != np.unique(second, return_inverse=True)[1]))


def _offset(zone: str, text: str) -> int:
    """Seconds east of UTC."""
    if found := re.search(r"([+-])(\d\d?):?(\d\d)?$", zone):
        seconds = 3600 * int(found[2]) + 60 * int(found[3] or 0)
        return -seconds if found[1] == "-" else seconds
    if zone and zone.upper() not in _ZONES:
        raise BadValue(text, f"names the time zone {zone}. Write its offset instead, like +01:00.")
    return _ZONES.get(zone.upper(), 0) * 3600


def parse_times(texts: list[str], options: ReadOptions, usual_decimal: str | None) -> Times:
    """`texts` are distinct. A time without a zone is taken as UTC, wherever the program runs."""
    is_typed = all(isinstance(text, Typed) for text in texts)
    if options.time_format and not is_typed:
        return _by_format(texts, options.time_format)
    if not is_number(texts[0]):
        try:
            return _elapsed(texts) or _iso(texts) or parse_dates(texts, options.date_order)
        except BadValue as bad:  # labels such as W1 and W10 go by their number
            labels = list(takewhile(bool, map(_LABEL.fullmatch, texts)))
            if (
                bad.problem != NOT_A_TIME
                or len(labels) < len(texts)
                or len({m.group(1, 3) for m in labels if m}) > 1
            ):
                raise
            return _numbers([label[2] for label in labels if label], None, None)
    if all(map(_COMPACT.fullmatch, texts)):  # as a number, 200112 would be far from 200201
        with suppress(BadValue):
            return parse_dates(
                [f"{text[:4]}-{text[4:]}" if len(text) == 6 else text for text in texts], "ymd"
            )
    numbers = _numbers(texts, options.decimal, usual_decimal)
    if options.decimal or is_typed or not (spelled := _as_dates(texts, options.date_order)):
        return numbers
    try:
        dates = parse_dates(spelled, options.date_order)
    except BadValue as bad:
        if bad.problem == NOT_A_TIME:
            return numbers
        raise BadValue(texts[spelled.index(bad.value)], bad.problem) from None
    return dates if options.date_order or disagree(dates.values, numbers.keys[0]) else numbers


def may_be_times(name: str, cells: Sequence[Any]) -> bool:
    """Whether a column's name or its first cell suggests times."""
    is_named = re.search(r"time|date|stamp|onset|^ts$", name, re.IGNORECASE)
    return bool(is_named or re.match(r"\d{1,4}([-/.])\w{1,3}\1\d{2,4}\b|\d+:\d\d", str(cells[0])))


def _elapsed(texts: list[str]) -> Times | None:
    """Minutes and seconds, or hours too, unless they are all times of day."""
    if not all(map(_ELAPSED.fullmatch, texts)):
        return None
    fields = [match.groups("") for match in map(_ELAPSED.fullmatch, texts) if match]
    short = [text for text, (hours, *_) in zip(texts, fields, strict=True) if not hours]
    if not any(
        int(hours or minutes) > 23 or (not hours and len(rest) > 2) for hours, minutes, rest in fields
    ):
        if 0 < len(short) < len(texts):
            raise BadValue(
                short[0], "may be h:mm or m:ss, beside times of three parts. Write all as h:mm:ss."
            )
        return None
    seconds = [3600 * int(h or 0) + 60 * int(m) + Decimal(s.replace(",", ".")) for h, m, s in fields]
    return _numbers([Typed(each) for each in seconds], None, None)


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
        first = _dated(first.keys[0] + seconds, nanoseconds)._replace(kind=first.kind)
    keys = [key for part in (first, *others) for key in part.keys]
    if others and first.kind == "numbers":  # such as year, month and day: only their rank is known
        ranks = np.unique(np.stack(keys), axis=1, return_inverse=True)[1].ravel()
        return Times(ranks.astype(np.float64), [ranks], "ranks")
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


def of_moments(moments: Any) -> Times:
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
            pa.array(texts[:1]).cast(pa.timestamp(unit, zone))  # Arrow is slow to fail on many
            return of_moments(pa.array(texts, pa.large_string()).cast(pa.timestamp(unit, zone)).to_numpy())
    return None


def _by_format(texts: list[str], format: str) -> Times:
    import pandas as pd

    if re.search("%[xXc]", format) or ("%I" in format) != ("%p" in format):
        raise SeqprobError(
            f"--time-format {format!r} would misread times: %I and %p go together, and %x, %X and %c depend "
            "on the computer. Spell the fields out, as in '%d/%m/%Y %I:%M %p'."
        )
    # %y is 1969 to 2068. With the century in front of it, it is the years of that century.
    century = re.search(r"(\d\d)%y", format)
    plain = format.replace(century[0], "%y") if century else format
    leap_year, year_code = ("", "") if re.search("%[YyG]", format) else (" 2000", " %Y")
    try:
        spelled = [text + leap_year for text in texts]
        moments = pd.to_datetime(spelled, format=plain + year_code, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise SeqprobError(f"--time-format {format!r} is no format of strptime: {error}.") from None
    seconds, nanoseconds = of_moments(moments.tz_localize(None).to_numpy()).keys
    # strptime decides where pandas differs: version 2 holds only 1677 to 2262, and all accept "now".
    for row in np.flatnonzero(
        moments.isna() | np.array([t in ("now", "today") or isinstance(t, Typed) for t in texts])
    ):
        try:
            is_typed = isinstance(texts[row], Typed)
            moment = (
                datetime.fromisoformat(texts[row])
                if is_typed
                else datetime.strptime(spelled[row], plain + year_code)
            )
        except (ValueError, OverflowError):
            raise BadValue(
                texts[row], f"does not fit --time-format {format!r}. Correct one of them."
            ) from None
        seconds[row], nanoseconds[row] = calendar.timegm(moment.utctimetuple()), 1000 * moment.microsecond
    if century:
        dates = seconds.astype("M8[s]").tolist()
        moved = [date.replace(year=int(century[1]) * 100 + date.year % 100) for date in dates]
        seconds = np.array(moved, "M8[s]").astype(np.int64)
    if not re.search("%[YyGmbBdj]", format):
        return _dated(seconds - _START_OF_2000, nanoseconds)._replace(kind="clock")
    return _dated(seconds, nanoseconds)
