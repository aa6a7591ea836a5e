"""The rules for setting a worker's status, draining it and archiving it."""

from datetime import datetime, timedelta

from muster.model.eligibility import WorkerStatus
from muster.model.errors import ErrorCode, refusal
from muster.model.records import replace
from muster.model.workers import Worker


def with_status(worker: Worker, status: WorkerStatus, note: str | None, now: datetime) -> Worker:
    """ACTIVE calls a drain off, and brings an archived worker back."""
    if not worker.status.can_become(status):
        raise refusal(ErrorCode.INVALID_TRANSITION, "A DISABLED worker can only become ACTIVE.")
    worker = replace(worker, status=status, status_note=note)
    if status is not WorkerStatus.ACTIVE:
        return replace(worker, status_on_return=status) if worker.archived_at else worker
    return without_drain(_out_of_the_archive(worker, now) if worker.archived_at else worker)


def draining(worker: Worker, seconds: int, note: str | None, now: datetime) -> Worker:
    """The earlier of two deadlines holds, so that a repeat puts nothing off."""
    if note is None and worker.status is WorkerStatus.PAUSED:
        note = worker.status_note
    paused = with_status(worker, WorkerStatus.PAUSED, note, now)
    deadline = worker.drain_deadline
    if not worker.open_claims or (deadline and deadline <= now + timedelta(seconds=seconds)):
        return paused
    return replace(paused, drain_began_at=now, drain_seconds=seconds)


def without_drain(worker: Worker) -> Worker:
    if worker.drain_began_at is None:
        return worker
    return replace(worker, drain_began_at=None, drain_seconds=None, drain_aborted_at=None)


def archived(worker: Worker, now: datetime) -> Worker:
    if worker.archived_at:
        return worker
    return replace(worker, status=WorkerStatus.DISABLED, status_on_return=worker.status, archived_at=now)


def brought_back(worker: Worker, now: datetime) -> Worker:
    """Registering or applying a worker never undoes an operator's pausing or disabling of it."""
    if not worker.archived_at:
        return worker
    if worker.status_on_return in (None, WorkerStatus.ACTIVE):
        return with_status(worker, WorkerStatus.ACTIVE, None, now)
    return _out_of_the_archive(replace(worker, status=worker.status_on_return), now)


def _out_of_the_archive(worker: Worker, now: datetime) -> Worker:
    return replace(worker, archived_at=None, status_on_return=None, returned_at=now)
