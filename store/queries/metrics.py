"""Counts for monitoring. Each statement serves a list of tenants, whichever tenant its reader has."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa

from muster.model.eligibility import RefusalReason
from muster.model.metrics import (
    MOST_CAPABILITIES,
    CapabilityCount,
    CapabilityCounts,
    Headcount,
    PoolCounts,
    QueuedWork,
    Waiting,
)
from muster.model.pools import MachineState, Pool
from muster.model.spend import Spend
from muster.model.work.states import DelegationState
from muster.model.work.throttles import Throttle
from muster.store import tables
from muster.store.database.clock import Clock
from muster.store.queries.pools import POOLS
from muster.store.queries.task_lists import OLDEST_IN_QUEUE, queued_in_queue
from muster.store.queries.throttles import THROTTLES
from muster.store.queries.work import IS_TASK
from muster.store.queries.workers import IS_TALLIED
from muster.store.reader import Reader, Statement
from muster.store.sql.column_types import Instant
from muster.store.sql.functions import CapabilityRef, JsonItems
from muster.store.sql.lookups import named, one_of, unindexed

_workers, _machines, _leases = tables.workers.c, tables.machines.c, tables.leases.c
_IS_COUNTED = sa.and_(one_of(_workers.tenant, "tenants"), _workers.archived_at.is_(None))
_HEADCOUNTS = (
    sa.select(_workers.tenant, _workers.refusal, sa.func.count())
    .where(_IS_COUNTED, IS_TALLIED)
    .group_by(_workers.tenant, _workers.kind, _workers.refusal)
)
_POOLS = POOLS.select_everywhere.add_columns(POOLS.c.tenant).where(one_of(POOLS.c.tenant, "tenants"))
_THROTTLES = THROTTLES.select_everywhere.add_columns(THROTTLES.c.tenant).where(
    one_of(THROTTLES.c.tenant, "tenants"), ~THROTTLES.c.is_deleted
)
_MACHINES = (
    sa.select(_machines.tenant, _machines.pool_name, _machines.state, sa.func.count())
    .where(one_of(_machines.tenant, "tenants"), _machines.ended_at.is_(None))
    .group_by(_machines.tenant, _machines.pool_name, _machines.state)
)
_OPEN_LEASES = sa.select(_leases.tenant, _leases.pool_name, _leases.acquired_at).where(
    one_of(_leases.tenant, "tenants"), _leases.ended_at.is_(None)
)


def _capabilities_statement() -> Statement:
    # Workers mostly share a few sets of capabilities, so each set is counted and then unpacked once.
    # A join with `worker_capabilities` would cost a lookup for each capability of each worker.
    sets = (
        sa.select(
            _workers.tenant,
            _workers.capability_hash,
            sa.func.min(_workers.capabilities).label("capabilities"),
            sa.func.count().label("workers"),
            (sa.func.count() - sa.func.count(_workers.refusal)).label("bidders"),
        )
        .where(_IS_COUNTED)
        .group_by(_workers.tenant, _workers.capability_hash)
        .subquery()
    ).c
    item = JsonItems(sets.capabilities).table_valued("value", joins_implicitly=True).c.value
    # A set may hold one ref twice, with two hashes.
    held = (
        sa.select(
            sets.tenant, sets.capability_hash, sets.workers, sets.bidders, CapabilityRef(item).label("ref")
        )
        .distinct()
        .subquery()
    ).c
    workers = sa.func.sum(held.workers)
    # Ranking by bidders would make series come and go with the very thing that they measure.
    precedence = (one_of(held.ref, "named").desc(), workers.desc(), held.ref)
    ranked = (
        sa.select(
            held.tenant,
            held.ref,
            sa.cast(workers, sa.Integer).label("workers"),
            sa.cast(sa.func.sum(held.bidders), sa.Integer).label("bidders"),
            sa.func.row_number().over(partition_by=held.tenant, order_by=precedence).label("place"),
            sa.func.count().over(partition_by=held.tenant).label("refs"),
        )
        .group_by(held.tenant, held.ref)
        .subquery()
    ).c
    counts = sa.select(ranked.tenant, ranked.refs, ranked.ref, ranked.workers, ranked.bidders)
    return counts.where(ranked.place <= MOST_CAPABILITIES)


def _due_tasks_statement() -> Statement:
    queues = tables.task_queues.c
    now, few = sa.bindparam("now", type_=Instant), sa.bindparam("few", type_=sa.Integer)
    first, later = queued_in_queue(few, at_most=queues.queued), queued_in_queue(few, now, queues.queued)
    count = sa.select(sa.func.count())
    # A queue knows its size, so it is enough to count whichever side of now has few. Null if neither has.
    due = sa.func.coalesce(
        queues.queued - sa.func.nullif(count.select_from(later).scalar_subquery(), few),
        sa.func.nullif(count.where(first.c.due_at <= now).scalar_subquery(), few),
    )
    each = (
        sa.select(queues.tenant, due.label("due"), OLDEST_IN_QUEUE.label("oldest"))
        .where(one_of(queues.tenant, "tenants"), queues.has_work == sa.true())
        .offset(sa.literal_column("0"))  # Or the subqueries would be run again for each use.
        .subquery()
    ).c
    uncounted = sa.func.count() - sa.func.count(each.due)
    return (
        sa.select(
            each.tenant, sa.cast(sa.func.sum(each.due), sa.Integer), sa.func.min(each.oldest), uncounted
        )
        .where(each.oldest <= now)
        .group_by(each.tenant)
    )


def _waiting_delegations_statement() -> Statement:
    c = tables.work.c
    is_waiting = named(c.delegation_state, [DelegationState.STARTING]) & unindexed([~IS_TASK])
    return (
        sa.select(c.tenant, sa.func.count(), sa.func.min(c.due_at))
        .where(one_of(c.tenant, "tenants"), is_waiting)
        .group_by(c.tenant)
    )


_CAPABILITIES = _capabilities_statement()
_DUE_TASKS = _due_tasks_statement()
_WAITING_DELEGATIONS = _waiting_delegations_statement()


async def headcounts(reader: Reader, tenants: Sequence[str]) -> dict[str, Headcount]:
    counts = {tenant: dict.fromkeys([None, *RefusalReason], 0) for tenant in tenants}
    for tenant, refusal, count in await reader.rows(_HEADCOUNTS, tenants=list(tenants)):
        counts[tenant][refusal] += count
    return dict(counts)


async def capabilities(
    reader: Reader, tenants: Sequence[str], named: Sequence[str]
) -> dict[str, CapabilityCounts]:
    """Keeps each tenant's `named` capabilities, and then those that most workers have."""
    kept: dict[str, list[CapabilityCount]] = {tenant: [] for tenant in tenants}
    totals = dict.fromkeys(tenants, 0)
    for tenant, total, *count in await reader.rows(_CAPABILITIES, tenants=list(tenants), named=list(named)):
        kept[tenant].append(CapabilityCount(*count))
        totals[tenant] = total
    return {tenant: CapabilityCounts(kept[tenant], totals[tenant] - len(kept[tenant])) for tenant in tenants}


async def queued_work(reader: Reader, tenants: Sequence[str], clock: Clock) -> dict[str, QueuedWork]:
    now = clock.now()
    tasks, delegations = await due_tasks(reader, tenants, now), await _waiting_delegations(reader, tenants)
    return {each: QueuedWork(tasks[each], delegations[each], now) for each in tenants}


async def due_tasks(
    reader: Reader, tenants: Sequence[str], now: datetime, few: int = 1_000
) -> dict[str, Waiting]:
    found = dict.fromkeys(tenants, Waiting())
    while tenants:
        rows = await reader.rows(_DUE_TASKS, tenants=list(tenants), now=now, few=few)
        found |= {tenant: Waiting(count, since) for tenant, count, since, uncounted in rows if not uncounted}
        tenants, few = [tenant for tenant, *_, uncounted in rows if uncounted], few * 16
    return found


async def _waiting_delegations(reader: Reader, tenants: Sequence[str]) -> dict[str, Waiting]:
    found = dict.fromkeys(tenants, Waiting())
    for tenant, count, since in await reader.rows(_WAITING_DELEGATIONS, tenants=list(tenants)):
        found[tenant] = Waiting(count, since)
    return found


async def throttles(reader: Reader, tenants: Sequence[str]) -> dict[str, list[Throttle]]:
    found: dict[str, list[Throttle]] = {tenant: [] for tenant in tenants}
    for *columns, tenant in await reader.rows(_THROTTLES, tenants=list(tenants)):
        found[tenant].append(Throttle(*columns))
    return found


async def pools(reader: Reader, tenants: list[str], clock: Clock) -> dict[str, list[PoolCounts]]:
    """Needs a snapshot: a lease that ended between two reads would be missing from the spend."""
    machines: dict[tuple[str, str], dict[MachineState, int]] = defaultdict(dict)
    for tenant, name, state, count in await reader.rows(_MACHINES, tenants=tenants):
        machines[tenant, name][state] = count
    leases: dict[tuple[str, str], list[datetime | None]] = defaultdict(list)
    for tenant, name, acquired_at in await reader.rows(_OPEN_LEASES, tenants=tenants):
        leases[tenant, name].append(acquired_at)

    found: dict[str, list[PoolCounts]] = {tenant: [] for tenant in tenants}
    for *columns, tenant in await reader.rows(_POOLS, tenants=tenants):
        pool = Pool(*columns)
        key = (tenant, pool.name)
        open_since = [acquired_at for acquired_at in leases[key] if acquired_at]
        spend = Spend.of(pool.settings.caps, pool.meter, open_since, clock.now())
        found[tenant].append(PoolCounts(pool, machines[key], len(leases[key]) - len(open_since), spend))
    return found
