"""A column of times has one reading, or it gets a question."""

import random
import re
import shlex
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

import seqprob as sp

pytestmark = pytest.mark.filterwarnings("error")


def read_times(times, **options):
    """One case whose events 0, 1, 2 ... have these times."""
    frame = pd.DataFrame({"case": 1, "event": range(len(times)), "time": times})
    return sp.Corpus.from_frame(frame, id="case", symbol="event", time="time", **options)


def assert_in_order(times, **options):
    """Whichever way round the file has them."""
    steps = list(range(len(times)))
    assert read_times(times, **options)[0] == steps
    assert read_times(times[::-1], **options)[0] == steps[::-1]


@pytest.mark.parametrize(
    ("times", "options"),
    [
        ("Nov-19/Dec-19/Jan-20", {}),
        ("Jan-18/Nov-18/Feb-19/Dec-19/Jan-20", {}),
        ("Nov '19/Jan '20", {}),
        ("11.2019/12.2019/01.2020", {}),
        ("9.2019/1.2020", {}),
        ("2019.9/2019.10/2020.1", {}),
        ("2019.1/2019.25/2019.5", {}),
        ("112019/122019/012020", {}),
        ("2019Q4/2020Q1", {}),
        ("Q4 2019/Q1 2020", {}),
        ("2019-W52/2020-W01/2020-W11", {}),
        ("31-Dec-99/01-Jan-00", {}),
        ("28022021/01032021", {"date_order": "dmy"}),
        ("28022021/1032021", {}),
        ("280221/010321", {"date_order": "dmy"}),
        ("23-Dec-28/24-Jan-05", {"date_order": "ymd"}),
        ("2021-03-14 10-05-01/2021-03-14 10-20-17", {}),
        ("2021-03-14 10-05/2021-03-14 10-20/2021-03-14 11-01", {}),
        ("2020-01-01T00:00:00.000000001/2020-01-01T00:00:00.000000002", {}),
        ("13.01.2020 10:00:00,000000001/13.01.2020 10:00:00,000000002", {}),
        ("1500-01-01/2020-01-01/9999-12-31", {}),
        ("1.2020/2.2019", {"decimal": "."}),
        ("102019/112020/122019", {}),
        ("2020|366/2021|001", {"time_format": "%Y|%j"}),
        ("Feb 28/Feb 29", {"time_format": "%b %d"}),
    ],
)
def test_times_come_in_order(times, options):
    assert_in_order(times.split("/"), **options)


@pytest.mark.parametrize(
    ("times", "answer"),
    [
        (["1/31/55", "6/20/75"], "19%y"),
        (["31-Jan-55 10:00", "20-Jun-78 11:30"], "19%y"),
        (["23-Dec-28", "24-Jan-05"], "ymd"),
        (["Nov 19", "Dec 19", "Jan 20"], "%b %y"),
        (["Mar-05", "Mar-17", "Apr-02"], "%b-%d"),
        (["01022021", "02012022", "01032022"], "dmy"),
    ],
)
def test_where_the_order_hangs_on_a_guess_the_question_offers_the_right_flag(times, answer):
    with pytest.raises(sp.SeqprobError, match="row") as caught:
        read_times(times)
    offers = re.findall(r"--(time-format|date-order) ('[^']*'|\w+)", str(caught.value))
    flag, value = next(offer for offer in offers if answer in offer[1])
    assert_in_order(times, **{flag.replace("-", "_"): shlex.split(value)[0]})


DATES = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%d-%b-%Y", "%B %d, %Y", "%a, %d %b %Y", "%Y%m%d"]
CLOCKS = ["T%H:%M:%S", " %H.%M.%S", "_%H-%M-%S", ", %I:%M:%S %p", " %H%M%S", " %H:%M:%S.000"]
ZONES = {"": 0, " Z": 0, "+01:00": 1, " -0500": -5, " GMT+2": 2, " CEST": 2}


def test_any_date_with_any_clock_and_zone_gives_the_moment_that_was_written():
    rng = random.Random(0)
    for date in DATES:
        for clock in CLOCKS:
            zone, east = rng.choice(list(ZONES.items()))
            first = datetime(2019, 12, 28, tzinfo=UTC) + timedelta(seconds=rng.randrange(86400))
            last = first + timedelta(seconds=rng.randrange(10**8))
            texts = [
                (moment + timedelta(hours=east)).strftime(date + clock) + zone for moment in (last, first)
            ]
            assert read_times(texts).times.tolist() == [[first.timestamp(), last.timestamp()]], texts


FAR = [
    datetime(1, 1, 1),
    datetime(1500, 6, 1),
    datetime(2020, 1, 1, 0, 0, 0, 250_000),
    datetime(9999, 12, 31),
]
FAR_SECONDS = [[moment.replace(tzinfo=UTC).timestamp()] * 2 for moment in FAR]


def read_far(path, **options):
    """The times of a table with a case for each of `FAR`."""
    return sp.read(path, id="case", symbol="case", time="time", **options).times.tolist()


@pytest.mark.parametrize(
    ("zone", "options"),
    [("", {}), ("Z", {}), ("999", {}), ("+00:00", {"time_format": "%Y-%m-%dT%H:%M:%S.%f%z"})],
)
def test_far_dates_in_text(write, zone, options):
    rows = [f"{case},{moment.isoformat(timespec='microseconds')}{zone}" for case, moment in enumerate(FAR)]
    times = read_far(write("a.csv", "\n".join(["case,time", *rows])), **options)
    np.testing.assert_allclose(times, FAR_SECONDS, rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", ["a.parquet", "a.parquet/part-0.parquet"])
@pytest.mark.parametrize("int96", [False, True])
@pytest.mark.parametrize("kind", [pa.timestamp("ms"), pa.timestamp("us", "Asia/Tokyo")])
def test_far_dates_in_parquet(write, tmp_path, name, int96, kind):
    table = pa.table({"case": range(len(FAR)), "time": pa.array(FAR, kind)})
    pyarrow.parquet.write_table(table, write(name, ""), use_deprecated_int96_timestamps=int96)
    assert read_far(tmp_path / "a.parquet") == FAR_SECONDS


def test_a_dot_in_a_clock_is_no_decimal_mark():
    assert np.ptp(read_times(["17.05.2021 11.15", "17.05.2021 11.45"]).times) == 1800


def test_typed_times_that_differ_in_nanoseconds():
    moments = pd.to_datetime([1, 2], unit="ns")
    for times in (moments, moments.tz_localize("Asia/Tokyo"), moments - moments[0]):
        assert_in_order(times)


@pytest.mark.parametrize(
    ("time", "columns"),
    [
        ("a,b", [["2020-01-01", "2019-12-31"], ["00:02", "23:58"]]),
        ("b,a", [["1/1/2020", "12/31/2019"], ["12:02 AM", "11:58 PM"]]),
        ("a,b", [pd.to_datetime(["2020-01-01", "2019-12-31"]), ["00:02:00", "23:58:00"]]),
    ],
)
def test_a_date_and_a_clock_join(time, columns):
    frame = pd.DataFrame({"case": 1, "event": ["second", "first"], "a": columns[0], "b": columns[1]})
    corpus = sp.Corpus.from_frame(frame, id="case", symbol="event", time=time)
    assert (corpus[0], np.ptp(corpus.times)) == (["first", "second"], 240)


def test_later_columns_order_what_the_first_leaves_tied():
    frame = pd.DataFrame({"case": 1, "event": [*"cba"], "year": [2020, 2019, 2019], "month": [1, 10, 9]})
    assert sp.Corpus.from_frame(frame, id="case", symbol="event", time="year,month")[0] == [*"abc"]


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        (["2020-01-01", "Jan 5"], {}, "row 1.*--time-format"),
        (["03/04/2020", "1 May 2020"], {}, "row 0.*--date-order mdy"),
        (["13 January 2020", "1 Marraskuu 2020"], {}, "row 1.*--time-format"),
        (["2020-01-01", "now"], {"time_format": "%Y-%m-%d"}, "row 1.*does not fit"),
        (["2020"], {"time_format": "%Q"}, "no format of strptime"),
        (["2020"], {"time_format": "mixed"}, "does not fit"),
    ],
)
def test_what_is_no_time(times, options, message):
    with pytest.raises(sp.SeqprobError, match=message):
        read_times(times, **options)
