"""The times of an expression, where clocks skip and repeat too."""

import sys
from datetime import UTC, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from muster.model.cron import check_cron, next_time, times_after
from muster.model.errors import Refusal
from tests.support.programs import run_program, succeeded
from tests.support.schedules import create, read_schedule

MINUTE = timedelta(minutes=1)
quickly = settings(max_examples=150, derandomize=True, database=None, deadline=None)


@pytest.mark.parametrize(
    ("cron", "zone", "after", "expected"),
    [
        # An hour is skipped at 02:00.
        ("30 2 * * *", "America/New_York", "2030-03-09T00:00", "09T07:30 10T07:00 11T06:30"),
        ("*/20 2 * * *", "America/New_York", "2030-03-10T00:00", "10T07:00 11T06:00"),
        ("0 */2 * * *", "America/New_York", "2030-03-10T04:00", "10T05:00 10T07:00 10T08:00"),
        ("0 2,3 * * *", "America/New_York", "2030-03-10T00:00", "10T07:00 11T06:00"),
        # An hour is repeated from 01:00.
        ("30 1 * * *", "America/New_York", "2030-11-02T00:00", "02T05:30 03T05:30 04T06:30"),
        ("30 1 * * *", "America/New_York", "2030-11-03T06:10", "04T06:30"),
        ("*/30 1 * * *", "America/New_York", "2030-11-03T00:00", "03T05:00 03T05:30 04T06:00"),
        ("*/30 * * * *", "America/New_York", "2030-11-03T05:10", "03T05:30 03T06:00 03T06:30 03T07:00"),
        # Half an hour is skipped at 02:00, and repeated from 01:30.
        ("15 2 * * *", "Australia/Lord_Howe", "2030-10-04T00:00", "04T15:45 05T15:30 06T15:15"),
        ("45 1 * * *", "Australia/Lord_Howe", "2030-04-05T00:00", "05T14:45 06T14:45 07T15:15"),
        # Midnight is skipped, and then a whole day.
        ("0 0 * * *", "America/Santiago", "2024-09-07T00:00", "07T04:00 08T04:00 09T03:00"),
        ("0 9 * * *", "Pacific/Apia", "2011-12-29T00:00", "29T19:00 30T10:00 30T19:00"),
        ("* * * * *", "Pacific/Apia", "2011-12-30T09:58", "30T09:59 30T10:00 30T10:01"),
        ("0 9 * * mon-fri", "Asia/Kathmandu", "2030-01-04T00:00", "04T03:15 07T03:15"),
        ("0 0 13 * fri", "UTC", "2030-01-10T00:00", "11T00:00 13T00:00 18T00:00"),
        ("0 0 L * *", "UTC", "2032-02-01T00:00", "29T00:00"),
    ],
)
async def test_the_next_times_of_a_schedule(client, cron, zone, after, expected):
    await create(client, cron=cron, timeZone=zone, paused=True)
    times = [f"{after[:8]}{each}:00+00:00" for each in expected.split()]

    read = await read_schedule(client, selection=f'nextTimes(first: {len(times)}, after: "{after}:00Z")')

    assert read["nextTimes"] == times


def by_watching_the_clock(minutes, hours, zone, start, end):
    """Reads the wall clock at every minute, and notes each reading that it reaches for the first time."""
    now = start - timedelta(hours=3)
    reached = now.astimezone(zone).replace(tzinfo=None)
    while (now := now + MINUTE) <= end:
        wall = now.astimezone(zone).replace(tzinfo=None)
        readings = [wall] if len(hours) == 24 else []
        while reached < wall:
            readings.append(reached := reached + MINUTE)
        if now > start and any(each.minute in minutes and each.hour in hours for each in readings):
            yield now


@quickly
@given(
    st.sets(st.sampled_from([0, 1, 15, 29, 30, 45, 59]), min_size=1),
    st.just(set(range(24))) | st.sets(st.sampled_from([0, 1, 2, 3, 4, 23]), min_size=1),
    st.sampled_from(
        [
            ("Europe/Berlin", "2025-03-30T01:00Z"),
            ("Europe/Dublin", "2025-10-26T01:00Z"),
            ("Australia/Lord_Howe", "2025-04-05T15:00Z"),
            ("Australia/Lord_Howe", "2025-10-04T15:30Z"),
            ("America/Santiago", "2025-04-06T03:00Z"),
            ("Antarctica/Troll", "2025-10-26T01:00Z"),
        ]
    ),
    st.integers(-150, 150),
)
def test_the_times_are_those_of_someone_who_watches_the_clock(minutes, hours, change, lead):
    cron = " ".join([",".join(map(str, minutes)), ",".join(map(str, hours)), "* * *"])
    zone, start = change[0], datetime.fromisoformat(change[1]) + lead * MINUTE
    expected = list(by_watching_the_clock(minutes, hours, ZoneInfo(zone), start, start + timedelta(hours=26)))

    assert list(islice(times_after(cron, zone, start), len(expected))) == expected
    # The job asks afresh after each firing, a moment late.
    late = [start, *(each + timedelta(seconds=0.2) for each in expected[:-1])]
    assert [next_time(cron, zone, each) for each in late] == expected


@quickly
@given(st.lists(st.just("*") | st.text("*/,-#LW01359²MON", min_size=1, max_size=4), min_size=5, max_size=5))
def test_any_expression_is_refused_or_has_a_next_time(fields):
    cron, now = " ".join(fields), datetime(2030, 1, 1, tzinfo=UTC)
    try:
        check_cron(cron, now)
    except Refusal as refused:
        outcome = refused.error.field == "cron"
    else:
        outcome = next_time(cron, "Europe/Berlin", now) > now
    assert outcome


@pytest.mark.heavy
async def test_zones_work_where_the_system_has_no_tz_database():
    program = """
import zoneinfo
from datetime import UTC, datetime
from muster.model import cron
cron.check_time_zone("Asia/Tokyo")
print(zoneinfo.TZPATH, cron.next_time("0 9 * * *", "Asia/Tokyo", datetime(2030, 1, 1, tzinfo=UTC)))
"""
    finished = await run_program("env", "PYTHONTZPATH=", sys.executable, "-c", program)
    succeeded(finished)
    assert finished.stdout == "() 2030-01-02 00:00:00+00:00\n"
