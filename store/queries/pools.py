"""Pools, machines and their tunnels, leases and workspaces."""

from collections.abc import Collection
from datetime import datetime
from functools import lru_cache

import sqlalchemy as sa

from muster.model.pools import Lease, LeaseState, Machine, Pool, QueueKey, Workspace
from muster.store import tables
from muster.store.reader import Reader, Records, grouped, tenant_has
from muster.store.sql.lookups import named, one_of

POOLS = Records(tables.pools, Pool, derived={"has_tunnels": lambda pool: bool(pool.settings.tunnels)})
MACHINES = Records(tables.machines, Machine)
LEASES = Records(tables.leases, Lease)
WORKSPACES = Records(tables.workspaces, Workspace)

_IS_OPEN = LEASES.c.ended_at.is_(None)
_OPEN_LEASES = LEASES.select.where(_IS_OPEN, one_of(LEASES.c.pool_name, "pools")).order_by(LEASES.c.arrival)
_IS_OPEN_IN_POOL = _IS_OPEN & (LEASES.c.pool_name == sa.bindparam("pool"))
OPEN_IN_POOL = LEASES.select_ids.where(_IS_OPEN_IN_POOL)
"""In no order, since sorting would read them all."""
_SOME_ON_MACHINES = LEASES.select.where(_IS_OPEN_IN_POOL, one_of(LEASES.c.machine_id, "machines")).limit(
    sa.bindparam("limit")
)
# Spelt out, not bound, so that a prepared statement may use the partial index.
_IS_WAITING = LEASES.c.state == sa.literal_column("'WAITING'")
_QUEUES = LEASES.select.where(_IS_WAITING, one_of(LEASES.c.pool_name, "pools"))
_TURNS = sa.select(LEASES.c.pool_name, LEASES.c.priority, LEASES.c.arrival, LEASES.c.id).where(
    LEASES.in_tenant, _IS_WAITING, one_of(LEASES.c.pool_name, "pools")
)
_PLACES = LEASES.select.where(LEASES.c.work_id.is_not(None), _IS_OPEN, one_of(LEASES.c.pool_name, "pools"))
_IS_ACTIVE = sa.and_(_IS_OPEN, LEASES.c.acquired_at.is_not(None))
_ACTIVE_IN_GROUPS = LEASES.select.where(
    _IS_ACTIVE, one_of(LEASES.c.pool_name, "pools"), one_of(LEASES.c.group, "groups")
)
_GRANTS = sa.select(LEASES.c.pool_name, LEASES.c.id, LEASES.c.acquired_at).where(
    LEASES.in_tenant, _IS_ACTIVE, one_of(LEASES.c.pool_name, "pools")
)
_LIVE_MACHINES = MACHINES.select.where(MACHINES.c.ended_at.is_(None), one_of(MACHINES.c.pool_name, "pools"))
_ALL_POOLS = POOLS.select_everywhere.add_columns(POOLS.c.tenant)
_MACHINES_DUE = sa.select(MACHINES.c.tenant, MACHINES.c.id).where(MACHINES.c.work_at <= sa.bindparam("now"))

_IS_REMOTE = sa.and_(MACHINES.c.ended_at.is_(None), MACHINES.c.address.is_not(None))
_IS_LEASED = MACHINES.c.active_leases > 0
_HAS_RECORD = MACHINES.c.tunnels != sa.literal_column("'[]'")
_POOL_HAS_TUNNELS = sa.and_(
    POOLS.c.tenant == MACHINES.c.tenant, POOLS.c.name == MACHINES.c.pool_name, POOLS.c.has_tunnels
)
_TUNNELLED = MACHINES.select.where(
    _IS_REMOTE, sa.or_(_HAS_RECORD, sa.and_(_IS_LEASED, sa.exists().where(_POOL_HAS_TUNNELS)))
)

HAS_POOL_WORK = sa.or_(
    tenant_has(tables.machines, MACHINES.c.work_at <= sa.bindparam("now")),
    tenant_has(tables.pools, POOLS.c.due_at <= sa.bindparam("now")),
)
# The search starts from the pools, so that a gateway with no tunnels reads no machine.
HAS_TUNNELS = tenant_has(
    tables.pools,
    POOLS.c.has_tunnels,
    sa.exists().where(_POOL_HAS_TUNNELS, _IS_REMOTE, sa.or_(_IS_LEASED, _HAS_RECORD)).correlate(tables.pools),
)


async def in_tenant(reader: Reader) -> list[Pool]:
    return await reader.find(POOLS, POOLS.select.order_by(POOLS.c.name))


async def everywhere(reader: Reader) -> list[tuple[str, Pool]]:
    return [(row[-1], Pool(*row[:-1])) for row in await reader.rows(_ALL_POOLS)]


async def machines_due(reader: Reader, now: datetime) -> list[tuple[str, str]]:
    """The tenant and id of each machine that its driver should now provision or destroy."""
    return [(tenant, machine_id) for tenant, machine_id in await reader.rows(_MACHINES_DUE, now=now)]


async def live_machines(reader: Reader, pools: list[str]) -> dict[str, list[Machine]]:
    # Asked for this order, a planner takes the primary key, and passes over every destroyed machine.
    found = sorted(await reader.find(MACHINES, _LIVE_MACHINES, pools=pools), key=MACHINES.key)
    return grouped(pools, found, lambda machine: machine.pool_name)


async def machines_ended_for(reader: Reader, pool: str, reason: str) -> list[Machine]:
    ended = MACHINES.select.where(MACHINES.c.pool_name == pool, MACHINES.c.reason == reason)
    return await reader.find(MACHINES, ended)


async def open_leases(reader: Reader, pools: list[str]) -> dict[str, list[Lease]]:
    return grouped(pools, await reader.find(LEASES, _OPEN_LEASES, pools=pools), lambda lease: lease.pool_name)


async def some_leases_on(reader: Reader, pool: str, machines: Collection[str], limit: int) -> list[Lease]:
    """Open leases, in no order."""
    return await reader.find(LEASES, _SOME_ON_MACHINES, pool=pool, machines=list(machines), limit=limit)


async def waiting_leases(reader: Reader, pools: list[str]) -> dict[str, list[Lease]]:
    return grouped(pools, await reader.find(LEASES, _QUEUES, pools=pools), lambda lease: lease.pool_name)


async def places(reader: Reader, pools: list[str]) -> dict[str, list[Lease]]:
    """The leases that waiting polls hold, granted or not."""
    return grouped(pools, await reader.find(LEASES, _PLACES, pools=pools), lambda lease: lease.pool_name)


async def active_in_groups(reader: Reader, pools: list[str], groups: Collection[str]) -> list[Lease]:
    return await reader.find(LEASES, _ACTIVE_IN_GROUPS, pools=pools, groups=list(groups))


async def grants(reader: Reader, pools: list[str]) -> dict[str, dict[str, datetime]]:
    """When each active lease was granted, by its id."""
    found: dict[str, dict[str, datetime]] = {pool: {} for pool in pools}
    for pool, lease_id, acquired_at in await reader.rows(_GRANTS, pools=pools):
        found[pool][lease_id] = acquired_at
    return found


async def queue_keys(reader: Reader, pools: list[str]) -> dict[str, list[tuple[QueueKey, str]]]:
    """The `Lease.queue_key` and the id of each waiter, in order."""
    found: dict[str, list[tuple[QueueKey, str]]] = {pool: [] for pool in pools}
    for pool, priority, arrival, lease_id in await reader.rows(_TURNS, pools=pools):
        found[pool].append(((-priority, arrival), lease_id))
    return {pool: sorted(queue) for pool, queue in found.items()}


@lru_cache(maxsize=256)
def lease_conditions(
    pool: str, states: tuple[LeaseState, ...] | None, machine_id: str | None
) -> tuple[sa.ColumnElement[bool], ...]:
    conditions = [LEASES.c.pool_name == pool]
    if machine_id is not None:
        conditions.append(LEASES.c.machine_id == machine_id)
    if states is not None:
        conditions.append(named(LEASES.c.state, states))
        if set(states) <= {LeaseState.WAITING, LeaseState.ACTIVE}:
            conditions.append(_IS_OPEN)  # Lets the small index of open leases answer.
    return tuple(conditions)


async def tunnelled(reader: Reader) -> list[Machine]:
    """The machines that should have tunnels, and those that are recorded as having some."""
    return await reader.find(MACHINES, _TUNNELLED)
