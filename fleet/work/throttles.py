"""Puts, deletes and reads throttles. A background job releases the tasks that a rate has held."""

import asyncio
from collections.abc import Collection

from muster.fleet.background.leader import Leader
from muster.fleet.fleet import Fleet
from muster.fleet.work import buckets
from muster.model.callers import Caller
from muster.model.changes import ThrottleAction, ThrottleChanged
from muster.model.errors import ErrorCode, Refusal, refusal
from muster.model.records import replace
from muster.model.work import throttles
from muster.model.work.lanes import pause_id
from muster.model.work.throttles import Bucket, Throttle, ThrottleEdits, ThrottleUse
from muster.store.queries import schedules
from muster.store.queries import throttles as queries
from muster.store.queries.due_rows import DueRows
from muster.store.queries.throttles import BUCKETS, THROTTLES
from muster.store.transaction import Transaction
from muster.store.writer import Committed

REST_SECONDS = 0.02
_PER_COMMIT = 200


async def put_throttle(fleet: Fleet, caller: Caller, name: str, edits: ThrottleEdits) -> Committed[Throttle]:
    fleet.limits.check_id("name", name)
    throttles.check_edits(edits)

    async def command(tx: Transaction) -> Throttle:
        was = await _present(tx, name)
        if was is None and await tx.scalar(queries.COUNT) >= fleet.limits.throttles:
            raise fleet.limits.exceeded("throttles", "The number of throttles")
        throttle = replace(was or Throttle(name), **edits)
        if throttle == was:
            return throttle
        tx.put(THROTTLES, replace(throttle, review_after=""))  # Every bucket is to be reviewed.
        tx.log(ThrottleChanged(tx.stamp(), name, ThrottleAction.PUT))
        if not throttle.is_paused:
            await buckets.release(tx, pause_id(name), name, None)
        return await _apply_limits(DueRows(_PER_COMMIT), tx, name)

    return await fleet.store.write(caller, command)


async def delete_throttle(fleet: Fleet, caller: Caller, name: str) -> Committed[Throttle]:
    fleet.limits.check_id("name", name)

    async def command(tx: Transaction) -> Throttle:
        throttle = await _present(tx, name)
        if throttle is None:
            raise _no_such_throttle(name)
        if throttle.users:
            users = "1 open task names" if throttle.users == 1 else f"{throttle.users:,} open tasks name"
            raise refusal(ErrorCode.CONFLICT, f"The throttle {name!r} cannot be deleted while {users} it.")
        if schedule := await schedules.one_naming_throttle(tx, name):
            message = f"The throttle {name!r} cannot be deleted while the schedule {schedule!r} names it."
            raise refusal(ErrorCode.CONFLICT, message)
        tx.log(ThrottleChanged(tx.stamp(), name, ThrottleAction.DELETED))
        return tx.put(THROTTLES, replace(throttle, is_deleted=True))

    return await fleet.store.write(caller, command)


async def check_known(tx: Transaction, uses: Collection[ThrottleUse]) -> None:
    for use in uses:
        if await _present(tx, use.name) is None:
            raise _no_such_throttle(use.name)


async def list_throttles(fleet: Fleet, tenant: str) -> list[Throttle]:
    return await fleet.store.reader(tenant).find(THROTTLES, queries.ALL)


async def bucket(fleet: Fleet, tenant: str, use: ThrottleUse) -> Bucket:
    fleet.limits.check_id("key", use.key)
    return await fleet.store.get(tenant, BUCKETS, use.id) or Bucket.unused(use)


async def sweep_on_time(leader: Leader) -> bool:
    """Sleeps until a rate's window next has room, if that is soon, since any delay would lower the rate."""
    clock = leader.store.clock
    wake_at = await leader.store.across_tenants().scalar(queries.NEXT_WAKE, now=clock.now())
    if wake_at is None or (seconds := (wake_at - clock.now()).total_seconds()) > REST_SECONDS:
        return False
    await asyncio.sleep(seconds)
    # A wake that is long past may be stuck, and must not keep the job spinning.
    return await sweep(leader) or seconds > -REST_SECONDS


async def sweep(leader: Leader) -> bool:
    tenants = await leader.store.tenants(queries.HAS_DUE_BUCKETS, now=leader.store.clock.now())
    return await leader.sweep("Reviewing throttles", tenants, _review_due, _PER_COMMIT)


async def _review_due(due: DueRows, tx: Transaction) -> None:
    await _review(tx, await due.take(tx, queries.DUE, now=tx.now))
    for name in await due.peek(tx, queries.IN_REVIEW):
        if not due.is_full:
            await _apply_limits(due, tx, name)


async def _apply_limits(due: DueRows, tx: Transaction, name: str) -> Throttle:
    """Applies new limits to the next page of buckets that hold tasks. Others get them when next used."""
    throttle = await tx.require(THROTTLES, name)
    ids = await due.take(tx, queries.HOLDING, name=name, after=throttle.review_after)
    await _review(tx, ids)
    return tx.put(THROTTLES, replace(throttle, review_after=ids[-1] if due.is_full else None))


async def _review(tx: Transaction, bucket_ids: list[str]) -> None:
    await buckets.load_held(tx, bucket_ids)
    for each in (await tx.get_many(BUCKETS, bucket_ids)).values():
        await buckets.review(tx, each)


async def _present(tx: Transaction, name: str) -> Throttle | None:
    throttle = await tx.get(THROTTLES, name)
    return None if throttle is None or throttle.is_deleted else throttle


def _no_such_throttle(name: str) -> Refusal:
    return refusal(ErrorCode.NOT_FOUND, f"There is no throttle {name!r}. Put it before a task names it.")
