"""Saves a schedule with its change, and answers what both its commands and its chore ask."""

from datetime import datetime

from muster.model.changes import ScheduleAction, ScheduleChanged
from muster.model.schedules import Overlap, Schedule
from muster.store.queries.schedules import SCHEDULES
from muster.store.queries.work import WORK
from muster.store.transaction import Transaction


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
    """Why its last task stands in the way of another, if it does."""
    if schedule.overlap is Overlap.ALLOW or schedule.last_task_id is None:
        return None
    last = await tx.get(WORK, schedule.last_task_id)
    return f"Its last task, {last.id}, was still {last.state}." if last and last.is_open else None
