"""Ids are ULIDs that sort in the order of their making."""

import time
from concurrent.futures import ThreadPoolExecutor

from ulid import ULID

from muster.model.ids import new_id


def test_ids_are_distinct_and_in_order_in_each_thread():
    with ThreadPoolExecutor(4) as threads:
        runs = list(threads.map(lambda count: [new_id("run_") for _ in range(count)], [5_000] * 4))

    assert all(ids == sorted(ids) for ids in runs)
    assert len({each for ids in runs for each in ids}) == 20_000


def test_an_id_holds_the_time_of_its_making():
    before = time.time_ns() // 1_000_000

    made = [ULID.from_str(new_id("")) for _ in range(100)]

    assert all(before <= each.milliseconds <= time.time_ns() // 1_000_000 for each in made)


def test_ids_of_different_milliseconds_differ_in_the_six_digits_that_the_dashboard_shows():
    firsts = {}
    while len(firsts) < 300:
        made = new_id("")
        firsts.setdefault(ULID.from_str(made).milliseconds, made[-6:])

    assert len(set(firsts.values())) >= 298
