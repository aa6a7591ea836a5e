"""The background job that submits the tasks of schedules.

One commit stores a time's task and moves the schedule on, so no crash or change of gateway can part the two.
"""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from muster.fleet.background.leader import Leader
from muster.fleet.idempotency import IdempotencyKey
from muster.fleet.schedules.edit import overlap_of, save_schedule
from muster.fleet.tokens import is_revoked, revocation_notice
from muster.fleet.work import load, queues, submit
from muster.model.changes import ScheduleAction
from muster.model.errors import Refusal
from muster.model.limits import Limits
from muster.model.records import replace
from muster.model.schedules import Schedule
from muster.store.queries import schedules as queries
from muster.store.queries.due_rows import DueRows
from muster.store.queries.idempotency import USED_KEYS
from muster.store.queries.schedules import SCHEDULES
from muster.store.queries.tokens import TOKENS
from muster.store.queries.work import WORK
from muster.store.transaction import Transaction

_PER_COMMIT = 100
_BODY_BYTES_PER_COMMIT = 2 * 1024 * 1024
_ALREADY_FIRED = "This time already had its task, before the clock was put back."


async def sweep(leader: Leader) -> bool:
    store = leader.store
    tenants = await store.tenants(queries.HAS_DUE_SCHEDULES, now=store.clock.now())
    return await leader.sweep("Firing schedules", tenants, partial(_fire_due, store.limits), _PER_COMMIT)


async def _fire_due(limits: Limits, due: DueRows, tx: Transaction) -> None:
    names = await due.take(tx, queries.DUE, now=tx.now)
    found = _fitting(list((await tx.get_many(SCHEDULES, names)).values()))
    await _load(limits, tx, found)
    for schedule, whole in zip(found, await queries.with_whole_bodies(tx, found), strict=True):
        if not schedule.paused and await is_revoked(tx, schedule.token_id):
            paused = replace(schedule, paused=True, pause_reason=revocation_notice(schedule.token_id))
            save_schedule(tx, paused.planned(tx.now), ScheduleAction.TOKEN_REVOKED)
        elif schedule.next_at and schedule.next_at <= tx.now:
            action, task_id, skip = await _fire(limits, tx, whole, schedule.next_at)
            fired = replace(schedule, last_task_id=task_id or schedule.last_task_id, last_skip=skip)
            save_schedule(tx, fired.planned(tx.now), action, schedule.next_at)
        else:  # A revocation woke the schedule, but it has since been put with another token.
            tx.put(SCHEDULES, replace(schedule, wake_at=schedule.next_at))


async def _fire(
    limits: Limits, tx: Transaction, schedule: Schedule, due_at: datetime
) -> tuple[ScheduleAction, str | None, str | None]:
    """Returns the action, with the new task's id or the reason why there is none."""
    once = _key(limits, schedule, due_at)
    if skip := _ALREADY_FIRED if await once.first_use(tx) else await overlap_of(tx, schedule):
        return ScheduleAction.SKIPPED, None, skip
    try:
        task = await submit.submit_scheduled(limits, tx, schedule)
    except Refusal as refused:
        return ScheduleAction.REFUSED, None, refused.error.message
    once.use(tx, task.id)
    return ScheduleAction.FIRED, task.id, None


def _key(limits: Limits, schedule: Schedule, due_at: datetime) -> IdempotencyKey:
    """A time comes twice if the clock is put back, and this key keeps it from firing again."""
    return IdempotencyKey(limits, "fireSchedule", schedule.id, str(int(due_at.timestamp())))


def _fitting(found: list[Schedule]) -> list[Schedule]:
    """The schedules whose bodies fit in one commit. The rest stay due for the next."""
    size = 0
    for count, schedule in enumerate(found, 1):
        size += schedule.body.size if schedule.body else 0
        if size >= _BODY_BYTES_PER_COMMIT:
            return found[:count]
    return found


async def _load(limits: Limits, tx: Transaction, found: Sequence[Schedule]) -> None:
    """Loads in bulk the rows that the firings will get one by one."""
    await tx.get_many(TOKENS, {each.token_id for each in found if each.token_id})
    await tx.get_many(USED_KEYS, [_key(limits, each, each.next_at).id for each in found if each.next_at])
    await tx.get_many(WORK, [each.last_task_id for each in found if each.last_task_id])
    await queues.prepare(tx, [(each.template.selector, each.template.pool) for each in found])
    await load.lanes(tx, [terms for each in found if (terms := each.template.lane_terms(each.owner))])
