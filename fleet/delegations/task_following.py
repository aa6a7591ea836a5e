"""Keeps a task in step with the delegation that carries it. There is no second state machine."""

import random

from muster.fleet.backlog import board
from muster.fleet.workers import recording
from muster.model import task_lives as lives
from muster.model.delegations import CANCELLATIONS, Delegation, EndReason, Run
from muster.model.durations import milliseconds
from muster.model.eligibility import WorkerStatus
from muster.model.records import replace
from muster.model.tasks import Task, TaskAction, TaskState
from muster.store.transaction import Transaction


async def follow(tx: Transaction, task: Task, delegation: Delegation, run: Run) -> None:
    """`run` is the delegation's newest."""
    if run.id != task.run_id:
        taken = lives.taken(task, tx.now, delegation.id, delegation.worker_id, run.id)
        task = await board.save(tx, taken, TaskAction.TAKEN)
    if run.is_open:
        await _follow_open_run(tx, task, delegation)
        return
    has_just_run = task.run_began_at is not None
    if has_just_run:
        assert run.ending is not None
        task = lives.after_run(task, tx.now, run.ending)
    if not task.is_open:
        if has_just_run:
            await board.save(tx, task, None)
    elif delegation.end_reason:
        await board.save(tx, lives.ended(task, tx.now, delegation.end_reason), TaskAction.ENDED)
    elif delegation.has_work and task.state is not TaskState.QUEUED:
        await board.save(tx, await _requeued(tx, task, run), TaskAction.REQUEUED)
    elif has_just_run:
        await board.save(tx, replace(task, state=TaskState.SUSPENDED), TaskAction.SUSPENDED)


async def _follow_open_run(tx: Transaction, task: Task, delegation: Delegation) -> None:
    cause = delegation.ending if delegation.stop_requested else None
    if not task.is_open or cause is None or cause is task.abort_cause:
        return
    task = lives.aborting(task, tx.now, cause)
    if cause in CANCELLATIONS:
        await board.save(tx, task, TaskAction.CANCEL_REQUESTED)
    else:
        await board.save(tx, lives.ended(task, tx.now, cause), TaskAction.ENDED)


async def _requeued(tx: Transaction, task: Task, run: Run) -> Task:
    at = board.moment(tx)
    if run.retry_after_ms is not None:
        return lives.queued(task, at, tx.now + milliseconds(run.retry_after_ms))
    if run.ending in (EndReason.HANDED_BACK, EndReason.RUN_LOST):
        return lives.handed_back(task, at)
    if run.ending is not EndReason.DONE:
        return lives.queued(task, at, tx.now + lives.backoff(task, random.random()))  # noqa: S311
    # A new message has come. The worker that knows the task gets the first chance at it.
    worker = await recording.present(tx, task.worker_id or "")
    assert worker is not None
    is_there = worker.status is WorkerStatus.ACTIVE and worker.ready and task.selector.admits(worker)
    return lives.resumed(task, at, is_reserved=is_there)
