"""Every rule of which machines go, and of when a pool next needs a look."""

import pytest

from muster.model import capacity, reconciliation
from muster.model.errors import ErrorCode
from muster.model.pools import NoCapacityReason, PoolState
from muster.model.reconciliation import Retire
from muster.model.spend import SpendCaps
from tests.model.snapshots import (
    NOW,
    OLD_RECIPE,
    at,
    coming,
    degraded,
    going,
    holder,
    idle,
    leased,
    snapshot,
    spent,
    waiter,
)
from tests.model.tables import table

DRAINING = {"state": PoolState.DRAINING}
SILENT = Retire("m", "It is silent.")
UNDESCRIBED = Retire("m", "The pool's settings no longer describe it.")
ABOVE_MAX = "The pool is above its `max`."


@table(
    {
        "none that is sound": (snapshot(idle("m")), []),
        "one that is degraded": (snapshot(degraded("m")), [SILENT]),
        "a fixed one is waited for": (snapshot(degraded("m"), fixed=True), []),
        "unless it is retiring": (snapshot(degraded("m", retiring=True), fixed=True), [SILENT]),
        "in a drain": (snapshot(idle("m"), pool=DRAINING), [Retire("m", "The pool is draining.")]),
        "from an earlier recipe": (snapshot(idle("m", recipe=OLD_RECIPE)), [UNDESCRIBED]),
        "whose host has left the settings": (
            snapshot(idle("m"), idle("n"), hosts=("n.host",)),
            [UNDESCRIBED],
        ),
        "at the end of its life": (
            snapshot(
                idle("m", created_at=at(-10)), idle("n", created_at=at(-9)), machine_ttl_ms=10_000, max=2
            ),
            [Retire("m", "It has reached the end of its life.")],
        ),
        "no fixed one for its age": (
            snapshot(idle("m", created_at=at(-10)), machine_ttl_ms=1, fixed=True),
            [],
        ),
        "none under a lease": (
            snapshot(leased("m"), degraded("n", active_leases=1, retiring=True), pool=DRAINING),
            [],
        ),
        "none that is coming or going": (snapshot(coming("m"), going("n"), pool=DRAINING), []),
        "as many as are above max": (
            snapshot(leased("l"), idle("m"), idle("n"), idle("o"), max=2),
            [Retire("m", ABOVE_MAX), Retire("n", ABOVE_MAX)],
        ),
        "none below max": (snapshot(idle("m"), idle("n"), max=3), []),
        "above max without those that go anyway": (snapshot(going("l"), degraded("m"), idle("n")), [SILENT]),
    }
)
def test_which_machines_are_unusable(given, expected):
    assert reconciliation.unusable(given) == expected


STALE = (idle("newer", seconds=400), idle("older", seconds=500))


@table(
    {
        "from the limit on": (
            snapshot(idle("m", seconds=10), idle("n", seconds=9), idle_reap_ms=10_000),
            ["m"],
        ),
        "the longest idle first": (snapshot(*STALE), ["older", "newer"]),
        "down to min": (snapshot(*STALE, min=1), ["older"]),
        "leased ones count toward min": (snapshot(*STALE, leased("m"), min=1), ["older", "newer"]),
        "those going do not": (snapshot(*STALE, going("m"), min=1), ["older"]),
        "down to warm": (snapshot(*STALE, leased("m"), warm=1), ["older"]),
        "none below the floor": (snapshot(*STALE, min=3), []),
        "none in a fixed pool": (snapshot(*STALE, fixed=True), []),
    }
)
def test_which_idle_machines_are_reaped(given, expected):
    assert reconciliation.surplus(given) == [Retire(id, "It was idle too long.") for id in expected]


EACH_STATE = [coming("coming"), idle("idle"), leased("leased"), degraded("degraded"), going("going")]


@table(
    {
        "nothing is listed": ([], ["idle", "leased", "degraded"]),
        "some are listed": (["idle", "degraded", "stranger"], ["leased"]),
    }
)
def test_only_a_machine_that_had_come_up_can_vanish(given, expected):
    assert reconciliation.vanished(EACH_STATE, given) == expected


def test_an_orphan_is_listed_and_has_no_row_in_any_state():
    assert reconciliation.orphans(EACH_STATE, ["coming", "idle", "going", "stranger"]) == {"stranger"}


@table(
    {
        "no machine is left": (snapshot(pool=DRAINING), True),
        "it is not draining": (snapshot(), False),
        "it has been drained already": (snapshot(pool={"state": PoolState.DRAINED}), False),
        "one is leased": (snapshot(leased("m"), going("n", failures=1), pool=DRAINING), False),
        "one is going": (snapshot(going("m"), pool=DRAINING), False),
        "one resists destruction": (snapshot(going("m", failures=1), pool=DRAINING), True),
    }
)
def test_when_a_drain_is_over(given, expected):
    assert reconciliation.is_drained(given) is expected


@table(
    {
        "never without a waiter": (snapshot(leased("m"), holder("m")), None),
        "the first waiter's deadline": (
            snapshot(waiter("a", wait_until=at(9)), waiter("b", wait_until=at(5))),
            at(5),
        ),
        "the end of a back-off": (snapshot(waiter("a", wait_until=at(9)), pool={"retry_at": at(2)}), at(2)),
        "not a back-off that is over": (snapshot(pool={"retry_at": NOW}), None),
        "a drain's deadline": (snapshot(leased("m"), holder("m"), pool={"drain_by": at(7)}), at(7)),
        "not if no lease is left": (snapshot(going("m"), pool={"drain_by": at(7)}), None),
    }
)
def test_when_a_pool_is_next_due(given, expected):
    assert reconciliation.next_due(given) == expected


BOTH_CAPS = SpendCaps(max_worker_seconds=20, daily_worker_seconds=10)
UNTIL_MIDNIGHT_MS = 6 * 3_600_000


@pytest.mark.parametrize(
    ("reason", "pool", "cause", "retry_after_ms"),
    [
        ("POOL_DISABLED", {"is_declared": False}, "has left the gateway's settings", None),
        ("POOL_DISABLED", DRAINING, "resumePool", None),
        ("SPEND_CAP", {"meter": spent(20)}, "max_worker_seconds", None),
        ("SPEND_CAP", {"meter": spent(10)}, "daily_worker_seconds", UNTIL_MIDNIGHT_MS),
        ("SPEND_CAP", {}, "max_concurrent_workers", 1_000),
        ("DRIVER_ERROR", {"retry_at": at(4)}, "could not bring up a machine", 4_000),
        ("DRIVER_ERROR", {"retry_at": at(-4)}, "could not bring up a machine", 0),
        ("DRIVER_ERROR", {}, "could not bring up a machine", 0),
        ("ACQUIRE_TIMEOUT", {}, "no free slot", 1_000),
    ],
)
def test_a_refusal_names_its_cause_and_when_to_ask_again(reason, pool, cause, retry_after_ms):
    refusal = capacity.no_capacity(snapshot(caps=BOTH_CAPS, pool=pool), NoCapacityReason[reason])

    assert (refusal.code, refusal.reason) == (ErrorCode.NO_CAPACITY, NoCapacityReason[reason])
    assert refusal.message.startswith("The pool 'pool' ")
    assert cause in refusal.message
    assert refusal.retry_after_ms == retry_after_ms
