"""Counts each tenant's pools, workers, queued work, throttles and webhooks, within a scrape's time limit."""

import asyncio
import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from muster.fleet.fleet import Fleet
from muster.model.errors import Fault, invalid
from muster.model.metrics import (
    MOST_CAPABILITIES,
    CapabilityCounts,
    Headcount,
    PoolCounts,
    QueuedWork,
    WebhookCounts,
)
from muster.model.work.throttles import Throttle
from muster.store.queries import metrics as queries
from muster.store.queries import webhooks

TENANTS_PER_STATEMENT = 100
WORKERS_PER_STATEMENT = 10_000


@dataclass
class Census:
    """Counts by tenant. A count that could not be read in time is absent."""

    pools: dict[str, list[PoolCounts]] = field(default_factory=dict)
    workers: dict[str, Headcount] = field(default_factory=dict)
    queued: dict[str, QueuedWork] = field(default_factory=dict)
    throttles: dict[str, list[Throttle]] = field(default_factory=dict)
    capabilities: dict[str, CapabilityCounts] = field(default_factory=dict)
    webhooks: dict[str, WebhookCounts] = field(default_factory=dict)
    is_complete: bool = False


async def take_census(fleet: Fleet, tenant: str | None, capabilities: list[str], seconds: float) -> Census:
    """Counts one tenant or, with None, all. `capabilities` are kept where a tenant has too many to count."""
    named = tuple(sorted(set(capabilities)))
    if len(named) > MOST_CAPABILITIES:
        raise invalid("capability", f"may be given at most {MOST_CAPABILITIES} times")
    for ref in named:
        fleet.limits.check_id("capability", ref)
    census = Census()
    with contextlib.suppress(Fault, TimeoutError):
        async with asyncio.timeout(seconds):
            await _fill(census, fleet, tenant, named)
            census.is_complete = True
    return census


async def _fill(census: Census, fleet: Fleet, tenant: str | None, named: tuple[str, ...]) -> None:
    store = fleet.store
    tenants = [tenant] if tenant else sorted(await store.tenants())
    # Counting all tenants uses the connections of one nameless tenant, so that it slows no real one.
    payer = tenant or ""
    pools = (store.related_in_snapshot(payer, queries.pools, each, store.clock) for each in tenants)
    census.pools = dict(zip(tenants, await asyncio.gather(*pools), strict=True))
    census.webhooks = await store.short_scan(payer, webhooks.counts, tuple(tenants))
    if fleet.policy.worker_registry:
        census.workers = await store.short_scan(payer, queries.headcounts, tuple(tenants))
        census.queued = await store.short_scan(payer, queries.queued_work, tuple(tenants), store.clock)
        census.throttles = await store.short_scan(payer, queries.throttles, tuple(tenants))
        for group in _smallest_first(census.workers):
            census.capabilities |= await store.short_scan(payer, queries.capabilities, group, named)


def _smallest_first(headcounts: Mapping[str, Headcount]) -> Iterator[tuple[str, ...]]:
    """Groups of tenants. A large one comes last and alone, so that it cannot use up the others' time."""
    group: list[str] = []
    workers = 0
    for size, tenant in sorted((sum(count.values()), tenant) for tenant, count in headcounts.items()):
        if group and (len(group) == TENANTS_PER_STATEMENT or workers + size > WORKERS_PER_STATEMENT):
            yield tuple(group)
            group, workers = [], 0
        group.append(tenant)
        workers += size
    if group:
        yield tuple(group)
