"""After the clock is put back, starts afresh the time limits that began while it was ahead."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime, timedelta
from functools import partial

from muster.fleet.background.leader import Leader
from muster.fleet.background.loops import surviving
from muster.fleet.claims import slots
from muster.fleet.pools.ledger import Ledger, renew_lease_alone
from muster.fleet.schedules.edit import save_schedule
from muster.fleet.work import buckets, load, save
from muster.fleet.work.lanes import Lanes
from muster.fleet.workers import registry
from muster.model.changes import ScheduleAction
from muster.model.durations import back_off, milliseconds
from muster.model.errors import Fault, Refusal
from muster.model.pools import LeaseState
from muster.model.records import replace
from muster.model.work import events, throttles
from muster.store.database.clock import CLOCK_SLACK
from muster.store.queries import clock_jumps
from muster.store.queries.claims import CLAIMS
from muster.store.queries.pools import LEASES, MACHINES
from muster.store.queries.queues import NODES
from muster.store.queries.schedules import SCHEDULES
from muster.store.queries.throttles import BUCKETS
from muster.store.queries.work import WORK
from muster.store.queries.workers import WORKERS
from muster.store.transaction import Transaction

_PER_COMMIT = 200
_UNTIL_GATEWAYS_AGREE = timedelta(seconds=1)

_Rewind = Callable[[Sequence[str], Transaction], Awaitable[None]]


class ClockJumps:
    """A jump of the clock breaks the uptime. After each break, rows that lie in the future are rewound."""

    def __init__(self) -> None:
        self._done_for: datetime | None = None

    async def look(self, leader: Leader) -> None:
        now = leader.store.clock.now()
        began_at = leader.uptime.began_at(now)
        if began_at == self._done_for or now - began_at < _UNTIL_GATEWAYS_AGREE:
            return
        if not await _rewind(leader):
            self._done_for = began_at


async def _rewind(leader: Leader) -> bool:
    """Says whether any row was in the future."""
    found_any = False
    for find, command in (
        (clock_jumps.claims_ahead, _rewind_claims),
        (clock_jumps.leases_ahead, _rewind_leases),
        (clock_jumps.waits_ahead, _rewind_waits),
        (clock_jumps.workers_ahead, _rewind_workers),
        (clock_jumps.work_ahead, _rewind_work),
        (clock_jumps.schedules_ahead, _rewind_schedules),
        (clock_jumps.lanes_ahead, _rewind_lanes),
        (clock_jumps.buckets_ahead, _rewind_buckets),
        (clock_jumps.machines_ahead, _rewind_machines),
        (clock_jumps.pools_ahead, _rewind_pools),
    ):
        found = await find(leader.store.across_tenants(), leader.store.clock.now() + CLOCK_SLACK)
        await leader.for_each(found, partial(_in_short_commits, command, found))
        found_any |= bool(found)
    return found_any


async def _in_short_commits(
    command: _Rewind, found: dict[str, list[str]], leader: Leader, tenant: str
) -> None:
    keys = found[tenant]
    for start in range(0, len(keys), _PER_COMMIT):
        some = keys[start : start + _PER_COMMIT]
        try:
            await leader.write(tenant, partial(command, some))
        except (Fault, Refusal):
            raise
        except Exception:  # One row may be the cause, and must not keep the others ahead.
            for key in some:
                with surviving(f"Rewinding {key!r} in tenant {tenant!r}"):
                    await leader.write(tenant, partial(command, [key]))


async def _rewind_claims(ids: Sequence[str], tx: Transaction) -> None:
    for claim in (await tx.get_many(CLAIMS, ids)).values():
        if claim.is_open:
            await slots.renew(tx, replace(claim, acquired_at=min(claim.acquired_at, tx.now)), claim.ttl_ms)


async def _rewind_leases(ids: Sequence[str], tx: Transaction) -> None:
    for lease in (await tx.get_many(LEASES, ids)).values():
        if lease.is_open:
            renew_lease_alone(
                tx, replace(lease, acquired_at=_at_most(lease.acquired_at, tx.now)), lease.ttl_ms
            )


async def _rewind_waits(ids: Sequence[str], tx: Transaction) -> None:
    leases = (await tx.get_many(LEASES, ids)).values()
    waiting = [lease for lease in leases if lease.state is LeaseState.WAITING]
    ledgers = {lease.pool_name: await Ledger.open_for(tx, lease.pool_name) for lease in waiting}
    for lease in waiting:
        ledgers[lease.pool_name].restart_wait(lease.id)
    for ledger in ledgers.values():
        ledger.rebalance()


async def _rewind_workers(ids: Sequence[str], tx: Transaction) -> None:
    for worker in (await tx.get_many(WORKERS, ids)).values():
        rewound = replace(
            worker,
            heard_at=_at_most(worker.heard_at, tx.now),
            returned_at=min(worker.returned_at or worker.created_at, tx.now),
            drain_began_at=_at_most(worker.drain_began_at, tx.now),
            drain_aborted_at=_at_most(worker.drain_aborted_at, tx.now),
        )
        await registry.save(tx, rewound)


async def _rewind_work(ids: Sequence[str], tx: Transaction) -> None:
    await load.work(tx, ids)
    for work_id in await tx.get_many(WORK, ids):
        await save.apply(tx, work_id, events.Rewind())


async def _rewind_schedules(names: Sequence[str], tx: Transaction) -> None:
    for schedule in (await tx.get_many(SCHEDULES, names)).values():
        if schedule.planned_at > tx.now:
            save_schedule(tx, schedule.planned(tx.now), ScheduleAction.UPDATED)


async def _rewind_lanes(ids: Sequence[str], tx: Transaction) -> None:
    for lane in (await tx.get_many(NODES, ids)).values():
        await Lanes.of(tx).lower(lane, (lane.terms.rank, 0))


async def _rewind_buckets(ids: Sequence[str], tx: Transaction) -> None:
    for bucket in (await tx.get_many(BUCKETS, ids)).values():
        await buckets.review(tx, throttles.rewound(bucket, tx.now))


async def _rewind_machines(ids: Sequence[str], tx: Transaction) -> None:
    for machine in (await tx.get_many(MACHINES, ids)).values():
        if machine.ended_at is None:
            ledger = await Ledger.open(tx, machine.pool_name)
            ledger.save_machine(
                replace(
                    machine,
                    created_at=min(machine.created_at, tx.now),
                    idle_since=_at_most(machine.idle_since, tx.now),
                    work_at=_at_most(machine.work_at, tx.now),
                )
            )


async def _rewind_pools(names: Sequence[str], tx: Transaction) -> None:
    for name in names:
        ledger = await Ledger.open(tx, name)
        pool = ledger.pool
        drain_by = _at_most(pool.drain_by, tx.now + milliseconds(pool.settings.drain_deadline_ms))
        retry_at = _at_most(pool.retry_at, tx.now + back_off(pool.failures))
        ledger.save_pool(replace(pool, drain_by=drain_by, retry_at=retry_at))
        ledger.rebalance()


def _at_most(instant: datetime | None, latest: datetime) -> datetime | None:
    return instant and min(instant, latest)
