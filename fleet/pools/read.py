"""Reads pools, machines, leases and queues."""

from bisect import bisect_left, bisect_right
from collections.abc import Awaitable, Callable
from operator import itemgetter

from muster.fleet.fleet import Fleet
from muster.fleet.paging import page_of
from muster.fleet.pools.ledger import no_such_pool
from muster.model import capacity
from muster.model.cursors import Cursor
from muster.model.paging import Page, page_cursor, parse_page_cursor
from muster.model.placement import PoolSnapshot
from muster.model.pools import Lease, LeaseState, NoCapacityReason, Pool, QueueKey
from muster.model.records import record, replace
from muster.model.spend import Spend
from muster.model.work.records import Work
from muster.store.database.clock import Clock
from muster.store.queries import pools as queries
from muster.store.queries.pools import LEASES, POOLS, WORKSPACES
from muster.store.reader import Reader

_ORDER = "queue"
_QUEUE_KEY = itemgetter(0)


@record
class Shortage:
    reason: NoCapacityReason
    machine_id: str | None = None
    """The workspace's machine, if that is full."""


async def pools(fleet: Fleet, tenant: str) -> list[Pool]:
    return await queries.in_tenant(fleet.store.reader(tenant))


async def leases(
    fleet: Fleet,
    tenant: str,
    pool: str,
    states: tuple[LeaseState, ...] | None,
    machine_id: str | None,
    first: int,
    after: str | None,
    as_of: Cursor | None,
) -> Page[Lease]:
    fleet.limits.check_first(first)
    fleet.limits.check_id("machineId", machine_id)
    conditions = queries.lease_conditions(pool, states, machine_id)
    return await page_of(fleet.store, tenant, LEASES, conditions, first, after, as_of)


async def spend(fleet: Fleet, tenant: str, name: str) -> Spend:
    return await fleet.store.related_in_snapshot(tenant, _spends, name, fleet.store.clock)


async def _spends(reader: Reader, names: list[str], clock: Clock) -> dict[str, Spend]:
    found = await reader.get_many(POOLS, names)
    grants = await queries.grants(reader, names)
    now = clock.now()
    return {
        name: Spend.of(pool.settings.caps, pool.meter, [*grants[name].values()], now)
        for name, pool in found.items()
    }


async def refusing(fleet: Fleet, tenant: str, name: str) -> NoCapacityReason | None:
    return await fleet.store.related_in_snapshot(tenant, _judged, name, capacity.refusing, fleet.store.clock)


async def shortage(fleet: Fleet, tenant: str, work: Work) -> Shortage | None:
    """Why a task or delegation could get no slot now."""
    if work.pool_name is None:
        return None
    place = (await fleet.store.related(tenant, _places, work.pool_name)).get(work.id)
    if place and place.state is not LeaseState.WAITING:
        return None
    if work.workspace_id:
        return await _shortage_for_workspace(fleet, tenant, work.pool_name, work.workspace_id, bool(place))
    reason = NoCapacityReason.ACQUIRE_TIMEOUT if place else await _judge(fleet, tenant, work.pool_name)
    return Shortage(reason) if reason else None


def _judge(fleet: Fleet, tenant: str, name: str) -> Awaitable[NoCapacityReason | None]:
    return fleet.store.related_in_snapshot(tenant, _judged, name, capacity.shortage, fleet.store.clock)


async def _shortage_for_workspace(
    fleet: Fleet, tenant: str, name: str, workspace_id: str, is_in_queue: bool
) -> Shortage | None:
    workspace = await fleet.store.get(tenant, WORKSPACES, workspace_id)
    found = await fleet.store.related_in_snapshot(tenant, _for_placement, name, fleet.store.clock)
    key = workspace.machine_key if workspace else None
    if key:
        found = replace(found, machine_keys={workspace_id: key, **found.machine_keys})
    if machine := capacity.full_machines(found).get(key or ""):
        return Shortage(NoCapacityReason.ACQUIRE_TIMEOUT, machine.id)
    reason = NoCapacityReason.ACQUIRE_TIMEOUT if is_in_queue else capacity.shortage(found, workspace_id)
    return Shortage(reason) if reason else None


async def _places(reader: Reader, names: list[str]) -> dict[str, dict[str | None, Lease]]:
    found = await queries.places(reader, names)
    return {name: {lease.work_id: lease for lease in leases} for name, leases in found.items()}


async def _judged(
    reader: Reader, names: list[str], judge: Callable[[PoolSnapshot], NoCapacityReason | None], clock: Clock
) -> dict[str, NoCapacityReason | None]:
    return {name: judge(each) for name, each in (await _for_placement(reader, names, clock)).items()}


async def _for_placement(reader: Reader, names: list[str], clock: Clock) -> dict[str, PoolSnapshot]:
    """Snapshots that hold only those active leases which the pool's caps make placement look at."""
    found = await reader.get_many(POOLS, names)
    machines = await queries.live_machines(reader, names)
    leases = await queries.waiting_leases(reader, names)

    named = {lease.workspace_id for each in leases.values() for lease in each if lease.workspace_id}
    workspaces = await reader.get_many(WORKSPACES, named) if named else {}
    keys = {each.id: each.machine_key for each in workspaces.values() if each.machine_key}

    with_group_cap = [name for name, pool in found.items() if pool.settings.machines_per_group is not None]
    if groups := {
        lease.group for name in with_group_cap for lease in leases[name] if lease.group is not None
    }:
        for lease in await queries.active_in_groups(reader, with_group_cap, groups):
            leases[lease.pool_name].append(lease)

    metered = [name for name, pool in found.items() if pool.settings.caps.limits_seconds]
    grants = await queries.grants(reader, metered) if metered else {}

    now, snapshots = clock.now(), {}
    for name, pool in found.items():
        read = {lease.id for lease in leases[name]}
        others_since = [at for lease_id, at in grants.get(name, {}).items() if lease_id not in read]
        snapshots[name] = PoolSnapshot(pool, machines[name], leases[name], now, others_since, keys)
    return snapshots


async def snapshot(fleet: Fleet, tenant: str, name: str) -> PoolSnapshot:
    # A lease that ended between two reads would be missing from the spend, or in it twice.
    snapshot = await fleet.store.related_in_snapshot(tenant, _snapshots, name, fleet.store.clock)
    if snapshot is None:
        raise no_such_pool(name)
    return snapshot


async def _snapshots(reader: Reader, names: list[str], clock: Clock) -> dict[str, PoolSnapshot | None]:
    found = await reader.get_many(POOLS, names)
    machines = await queries.live_machines(reader, names)
    leases = await queries.open_leases(reader, names)
    now = clock.now()
    return {name: PoolSnapshot(pool, machines[name], leases[name], now) for name, pool in found.items()}


async def queue_position(fleet: Fleet, tenant: str, lease: Lease) -> int | None:
    if lease.state is not LeaseState.WAITING:
        return None
    keys = await fleet.store.related(tenant, queries.queue_keys, lease.pool_name)
    return 1 + bisect_left(keys, lease.queue_key, key=_QUEUE_KEY)


async def queue(
    fleet: Fleet, tenant: str, pool: str, first: int, after: str | None, as_of: Cursor | None
) -> Page[Lease]:
    fleet.limits.check_first(first)
    start = None if after is None else parse_page_cursor(after, _ORDER, _parse_queue_key)
    found, total = await fleet.store.related_in_snapshot(tenant, _waiters_after, pool, start, first + 1)

    async def count() -> int:
        return total

    return Page(found[:first], len(found) > first, start is not None, as_of, count, _cursor)


async def _waiters_after(
    reader: Reader, pools: list[str], start: QueueKey | None, limit: int
) -> dict[str, tuple[list[Lease], int]]:
    """A page of each pool's waiting leases, with the length of its whole queue."""
    # `limits.pool_queue` keeps a queue short enough to sort here, as `queue_position` does.
    queues = await queries.queue_keys(reader, pools)
    wanted: dict[str, list[str]] = {}
    for pool, keys in queues.items():
        skipped = 0 if start is None else bisect_right(keys, start, key=_QUEUE_KEY)
        wanted[pool] = [lease_id for _, lease_id in keys[skipped : skipped + limit]]
    leases = await reader.get_many(LEASES, (lease_id for ids in wanted.values() for lease_id in ids))
    return {pool: ([leases[lease_id] for lease_id in ids], len(queues[pool])) for pool, ids in wanted.items()}


def _cursor(lease: Lease) -> str:
    # No two waiters share a key, since each arrival is logged before the next is stamped.
    return page_cursor(_ORDER, ",".join(map(str, lease.queue_key)))


def _parse_queue_key(position: str) -> QueueKey:
    urgency, arrival = position.split(",")
    return int(urgency), int(arrival)
