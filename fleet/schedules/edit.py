"""Puts, triggers and deletes schedules."""

import asyncio
from datetime import datetime

from muster.fleet.fleet import Fleet
from muster.fleet.idempotency import IdempotencyKey
from muster.fleet.pools.ledger import no_such_pool
from muster.fleet.tokens import is_revoked
from muster.fleet.work import submit, throttles
from muster.model import permissions
from muster.model.callers import Caller
from muster.model.changes import ScheduleAction, ScheduleChanged
from muster.model.errors import ErrorCode, Refusal, refusal
from muster.model.limits import Limits
from muster.model.records import ABSENT, replace
from muster.model.schedules import Overlap, PutSchedule, Schedule, ScheduleCount
from muster.model.work.records import Work
from muster.model.work.requests import Submission
from muster.store.queries import schedules as queries
from muster.store.queries.pools import POOLS
from muster.store.queries.schedules import SCHEDULE_COUNTS, SCHEDULES
from muster.store.queries.work import WORK
from muster.store.transaction import Transaction
from muster.store.writer import Committed

_NONE = ScheduleCount()


async def put_schedule(fleet: Fleet, caller: Caller, put: PutSchedule) -> Committed[Schedule]:
    await asyncio.sleep(0)  # The check may search 50 years, and one request may hold hundreds of puts.
    put.check(fleet.limits, fleet.store.clock.now())

    async def command(tx: Transaction) -> Schedule:
        stored = await tx.get(SCHEDULES, put.name)
        if put.task is not ABSENT:
            await _check_what_it_names(tx, put.task)
        return await (_update(tx, caller, put, stored) if stored else _create(fleet.limits, tx, caller, put))

    return await fleet.store.write(caller, command, [(SCHEDULES, put.name)])


async def trigger_schedule(fleet: Fleet, caller: Caller, key: str, name: str) -> Committed[Work]:
    fleet.limits.check_id("name", name)
    once = IdempotencyKey(fleet.limits, "triggerSchedule", caller.principal, key, name)

    async def command(tx: Transaction) -> Work:
        if task_id := await once.replayed(tx):
            return await tx.require(WORK, task_id)
        schedule = await _operated(tx, caller, name)
        await _check_consent(tx, caller, schedule)
        if overlap := await overlap_of(tx, schedule):
            raise refusal(ErrorCode.CONFLICT, f"{overlap} Wait for it, cancel it, or set `overlap` to ALLOW.")
        [whole] = await queries.with_whole_bodies(tx, [schedule])
        task = await submit.submit_scheduled(fleet.limits, tx, whole)
        once.use(tx, task.id)
        save_schedule(tx, replace(schedule, last_task_id=task.id), ScheduleAction.TRIGGERED)
        return task

    return await fleet.store.write(caller, command, [once.need, (SCHEDULES, name)])


async def delete_schedule(fleet: Fleet, caller: Caller, name: str) -> Committed[Schedule]:
    fleet.limits.check_id("name", name)

    async def command(tx: Transaction) -> Schedule:
        [schedule] = await queries.with_whole_bodies(tx, [await _operated(tx, caller, name)])
        count = await tx.require(SCHEDULE_COUNTS, _NONE.id)
        tx.put(SCHEDULE_COUNTS, replace(count, total=count.total - 1))
        tx.remove(SCHEDULES, name)
        tx.log(ScheduleChanged(tx.stamp(), name, ScheduleAction.DELETED))
        return replace(schedule, next_at=None)

    return await fleet.store.write(caller, command, [(SCHEDULES, name)])


def save_schedule(
    tx: Transaction, schedule: Schedule, action: ScheduleAction, due_at: datetime | None = None
) -> Schedule:
    task_id = schedule.last_task_id if action in (ScheduleAction.FIRED, ScheduleAction.TRIGGERED) else None
    reason = schedule.last_skip if due_at else None
    if action is ScheduleAction.TOKEN_REVOKED:
        reason = schedule.pause_reason
    tx.log(ScheduleChanged(tx.stamp(), schedule.id, action, due_at, task_id, reason))
    return tx.put(SCHEDULES, schedule)


async def overlap_of(tx: Transaction, schedule: Schedule) -> str | None:
    """Why the schedule's last task blocks a new one, if it does."""
    if schedule.overlap is Overlap.ALLOW or schedule.last_task_id is None:
        return None
    last = await tx.get(WORK, schedule.last_task_id)
    return f"Its last task, {last.id}, was still {last.state}." if last and last.is_open else None


async def _create(limits: Limits, tx: Transaction, caller: Caller, put: PutSchedule) -> Schedule:
    if put.only_pauses_or_resumes:
        raise _no_such_schedule()
    schedule = replace(put.created(caller.principal, tx.now), token_id=caller.token_id)
    if not permissions.owns_schedule(caller, schedule):
        raise refusal(ErrorCode.PERMISSION_DENIED, "A new schedule needs a token with the DISPATCH scope.")
    count = await tx.get(SCHEDULE_COUNTS, _NONE.id) or _NONE
    if count.total >= limits.schedules:
        raise limits.exceeded("schedules", "The number of schedules")
    tx.put(SCHEDULE_COUNTS, replace(count, total=count.total + 1))
    return save_schedule(tx, schedule, ScheduleAction.CREATED)


async def _update(tx: Transaction, caller: Caller, put: PutSchedule, stored: Schedule) -> Schedule:
    schedule = put.applied_to(stored, tx.now)
    if permissions.owns_schedule(caller, stored):
        schedule = replace(schedule, token_id=caller.token_id)
    elif not (put.only_pauses_or_resumes and permissions.may_operate_schedule(caller, stored)):
        raise _not_the_callers()
    elif not schedule.paused:
        await _check_consent(tx, caller, stored)
    if schedule.body != stored.body:  # A long body was not loaded, and may be the same.
        [stored] = await queries.with_whole_bodies(tx, [stored])
    if schedule == stored:
        return schedule
    if schedule.paused == stored.paused:
        return save_schedule(tx, schedule, ScheduleAction.UPDATED)
    return save_schedule(tx, schedule, ScheduleAction.PAUSED if schedule.paused else ScheduleAction.RESUMED)


async def _check_what_it_names(tx: Transaction, task: Submission) -> None:
    if task.pool and await tx.get(POOLS, task.pool) is None:
        raise no_such_pool(task.pool)
    await throttles.check_known(tx, task.throttles)


async def _operated(tx: Transaction, caller: Caller, name: str) -> Schedule:
    schedule = await tx.get(SCHEDULES, name)
    if schedule is None:
        raise _no_such_schedule()
    if not permissions.may_operate_schedule(caller, schedule):
        raise _not_the_callers()
    return schedule


async def _check_consent(tx: Transaction, caller: Caller, schedule: Schedule) -> None:
    """Nobody else may submit in the name of an owner whose token was revoked."""
    if not permissions.owns_schedule(caller, schedule) and await is_revoked(tx, schedule.token_id):
        message = "The token that put this schedule was revoked, so only its owner can run it again."
        raise refusal(ErrorCode.PERMISSION_DENIED, message)


def _no_such_schedule() -> Refusal:
    return refusal(ErrorCode.NOT_FOUND, "There is no schedule with this name.")


def _not_the_callers() -> Refusal:
    message = "A schedule is its owner's to change. MODERATE may only pause, resume, trigger or delete it."
    return refusal(ErrorCode.PERMISSION_DENIED, message)
