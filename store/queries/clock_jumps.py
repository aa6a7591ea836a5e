"""Finds the rows that were written while the clock was ahead. Each function gives their keys, by tenant."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa

from muster.model.durations import LONGEST_BACK_OFF, milliseconds
from muster.store.database.statements import Row
from muster.store.reader import Reader
from muster.store.tables import buckets, claims, lane_nodes, leases, machines, pools, schedules, work, workers


def _by_tenant(rows: Sequence[Row]) -> dict[str, list[str]]:
    keys = defaultdict(list)
    for tenant, key in rows:
        keys[tenant].append(key)
    return keys


async def _holds_ahead(table: sa.Table, everywhere: Reader, now: datetime) -> dict[str, list[str]]:
    c = table.c
    granted = sa.select(c.tenant, c.id, c.acquired_at, c.expires_at, c.ttl_ms).where(
        c.ended_at.is_(None), c.expires_at > now
    )
    return _by_tenant(
        [
            (tenant, hold_id)
            for tenant, hold_id, acquired_at, expires_at, ttl_ms in await everywhere.rows(granted)
            if max(acquired_at, expires_at - milliseconds(ttl_ms)) > now
        ]
    )


async def claims_ahead(everywhere: Reader, now: datetime) -> dict[str, list[str]]:
    return await _holds_ahead(claims, everywhere, now)


async def leases_ahead(everywhere: Reader, now: datetime) -> dict[str, list[str]]:
    return await _holds_ahead(leases, everywhere, now)


async def waits_ahead(everywhere: Reader, now: datetime) -> dict[str, list[str]]:
    c = leases.c
    waiting = sa.select(c.tenant, c.id, c.wait_until, c.patience_ms).where(
        c.ended_at.is_(None), c.acquired_at.is_(None), c.patience_ms.is_not(None)
    )
    return _by_tenant(
        [
            (tenant, lease_id)
            for tenant, lease_id, wait_until, patience_ms in await everywhere.rows(waiting)
            if wait_until - milliseconds(patience_ms) > now
        ]
    )


async def workers_ahead(everywhere: Reader, now: datetime) -> dict[str, list[str]]:
    c = workers.c
    # A worker that was registered ahead of time counts its silence from `returned_at`, once that is set.
    arrived_at = sa.case((c.archive_at.is_not(None), sa.func.coalesce(c.returned_at, c.created_at)))
    instants = (c.heard_at, c.drain_began_at, c.drain_aborted_at, arrived_at)
    ahead = sa.select(c.tenant, c.id).where(sa.or_(*(instant > now for instant in instants)))
    return _by_tenant(await everywhere.rows(ahead))


async def work_ahead(everywhere: Reader, now: datetime) -> dict[str, list[str]]:
    c = work.c
    ahead = sa.select(c.tenant, c.id).where(c.wake_at.is_not(None), c.changed_at > now)
    return _by_tenant(await everywhere.rows(ahead))


async def schedules_ahead(everywhere: Reader, now: datetime) -> dict[str, list[str]]:
    c = schedules.c
    ahead = sa.select(c.tenant, c.id).where(c.wake_at.is_not(None), c.planned_at > now)
    return _by_tenant(await everywhere.rows(ahead))


async def lanes_ahead(everywhere: Reader, now: datetime) -> dict[str, list[str]]:
    c = lane_nodes.c
    return _by_tenant(await everywhere.rows(sa.select(c.tenant, c.id).where(c.overdue_at > now)))


async def buckets_ahead(everywhere: Reader, now: datetime) -> dict[str, list[str]]:
    c = buckets.c
    return _by_tenant(await everywhere.rows(sa.select(c.tenant, c.id).where(c.started_at > now)))


async def machines_ahead(everywhere: Reader, now: datetime) -> dict[str, list[str]]:
    c = machines.c
    is_ahead = (c.created_at > now) | (c.idle_since > now) | (c.work_at > now + LONGEST_BACK_OFF)
    return _by_tenant(await everywhere.rows(sa.select(c.tenant, c.id).where(c.ended_at.is_(None), is_ahead)))


async def pools_ahead(everywhere: Reader, now: datetime) -> dict[str, list[str]]:
    c = pools.c
    rows = await everywhere.rows(sa.select(c.tenant, c.name, c.settings, c.drain_by, c.retry_at))
    return _by_tenant(
        [
            (tenant, name)
            for tenant, name, settings, drain_by, retry_at in rows
            if (drain_by and drain_by > now + milliseconds(settings.drain_deadline_ms))
            or (retry_at and retry_at > now + LONGEST_BACK_OFF)
        ]
    )
