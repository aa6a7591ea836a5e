"""Every rule of where a workspace's leases go, and of which machines are kept for workspaces."""

from dataclasses import replace

from muster.model import reconciliation
from muster.model.placement import Assign, Grow, Refuse, place
from muster.model.pools import NoCapacityReason, WorkspaceCount
from muster.model.spend import SpendCaps
from tests.model.snapshots import at, coming, degraded, going, idle, leased, snapshot, spent, waiter
from tests.model.tables import table

A, B = waiter("a", arrival=1, workspace_id="w"), waiter("b", arrival=2, workspace_id="w")
PLAIN = waiter("plain", arrival=3)
GROW = Grow(None)
FIXED = {"key": "host:m.host", "fixed": True, "hosts": ("m.host", "n.host"), "max": 2}


def with_workspace(*records, key="m", open_workspaces=1, pool=None, **settings):
    """The workspace `w` is bound to `key`."""
    pool = {"workspaces": {key: WorkspaceCount(1, open_workspaces)}} | (pool or {})
    return replace(snapshot(*records, pool=pool, **settings), machine_keys={"w": key})


@table(
    {
        "its own, though another is less loaded": (
            with_workspace(idle("n"), leased("m"), A, slots=2),
            [Assign("a", "m")],
        ),
        "none while its own is full, and it holds nobody up": (
            with_workspace(leased("m"), idle("n"), A, PLAIN, max=9),
            [Assign("plain", "n")],
        ),
        "another once its own has gone": (with_workspace(idle("n"), A), [Assign("a", "n")]),
        "or is going": (with_workspace(going("m"), A, max=2), [GROW]),
        "or is degraded": (with_workspace(degraded("m"), idle("n"), A), [Assign("a", "n")]),
        "or has passed its TTL": (
            with_workspace(leased("m", created_at=at(-10)), idle("n"), A, slots=2, machine_ttl_ms=10_000),
            [Assign("a", "n")],
        ),
        "none past a spend cap": (
            with_workspace(idle("m"), A, pool={"meter": spent(9)}, caps=SpendCaps(max_worker_seconds=9)),
            [Refuse("a", NoCapacityReason.SPEND_CAP)],
        ),
        "none past the cap on tunnels": (
            with_workspace(idle("m"), leased("n"), A, slots=2, max_tunnelled=1),
            [],
        ),
        "one machine for two that are first": (snapshot(idle("m"), idle("n"), A, B), [Assign("a", "m")]),
        "and the pool grows once for them": (snapshot(A, B, max=9), [GROW]),
        "a fixed host under a new record": (
            with_workspace(idle("n"), idle("again", address="m.host"), A, **FIXED),
            [Assign("a", "again")],
        ),
        "none while that record is replaced": (with_workspace(going("m"), idle("n"), A, **FIXED), []),
        "or is probed": (with_workspace(coming("m"), idle("n"), A, **FIXED), []),
        "another host if it does not answer": (
            with_workspace(degraded("m"), idle("n"), A, **FIXED),
            [Assign("a", "n")],
        ),
        "or has left the settings": (
            with_workspace(leased("m"), idle("n"), A, **FIXED | {"hosts": ("n.host",)}),
            [Assign("a", "n")],
        ),
    }
)
def test_the_machine_of_a_workspace(given, expected):
    assert place(given) == expected


NEW = waiter("new", workspace_id="other")


@table(
    {
        "another machine, though it is more loaded": (
            with_workspace(idle("m"), leased("n"), PLAIN, slots=2),
            [Assign("plain", "n")],
        ),
        "even if no open work names the workspace": (
            with_workspace(idle("m"), idle("n"), PLAIN, open_workspaces=0),
            [Assign("plain", "n")],
        ),
        "that machine rather than a wait": (with_workspace(idle("m"), PLAIN, max=2), [Assign("plain", "m")]),
        "a new workspace has the pool grow": (with_workspace(idle("m"), NEW, max=2), [GROW]),
        "and waits for that machine": (with_workspace(idle("m"), coming("n"), NEW, max=3), []),
        "unless there is a slot for each": (
            with_workspace(idle("m"), NEW, max=2, slots=2),
            [Assign("new", "m")],
        ),
        "or the pool is at its max": (with_workspace(idle("m"), NEW), [Assign("new", "m")]),
        "or its driver fails": (
            with_workspace(idle("m"), NEW, max=2, pool={"retry_at": at(5)}),
            [Assign("new", "m")],
        ),
        "a kept machine is not a warm one": (with_workspace(idle("m"), warm=1, max=2), [GROW]),
    }
)
def test_other_work_prefers_other_machines(given, expected):
    assert place(given) == expected


@table(
    {
        "not as idle": (with_workspace(idle("m", 999), idle("n", 998), max=2), ["n"]),
        "nor the warm one beside it": (with_workspace(idle("m", 998), idle("n", 999), max=2, warm=1), []),
        "once no open work names it": (with_workspace(idle("m", 999), open_workspaces=0), ["m"]),
        "at its TTL": (with_workspace(idle("m", created_at=at(-10)), machine_ttl_ms=10_000), ["m"]),
        "last of those above max": (with_workspace(idle("m"), idle("n"), max=1), ["n"]),
    }
)
def test_when_a_workspaces_machine_is_retired(given, expected):
    assert [
        each.machine_id for each in reconciliation.unusable(given) + reconciliation.surplus(given)
    ] == expected
