"""Saves workers and logs their changes. All writes go through here, so a row always agrees with the log."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from datetime import datetime

from pydantic.alias_generators import to_camel

from muster.model import permissions
from muster.model.callers import Caller
from muster.model.changes import FieldChange, ReadinessChanged, WorkerAction, WorkerChanged
from muster.model.errors import ErrorCode, refusal
from muster.model.profiles import profile_of
from muster.model.records import replace
from muster.model.subjects import Observation, Subject, SubjectKind
from muster.model.workers import Worker
from muster.store.queries import workers
from muster.store.queries.rankings import Rankings
from muster.store.queries.workers import WORKERS
from muster.store.transaction import Transaction
from muster.subjects.directory import Observations

# A change lists these in this order, and then the rest of the profile.
_FIRST = (
    *("kind", "subject", "owning_principal", "display_name", "definition"),
    *("status", "status_note", "archived_at", "drain_deadline"),
)


def authorize(
    worker: Worker | None, caller: Caller, may: Callable[[Caller, Worker], bool] = permissions.may_run_as
) -> Worker:
    if worker and may(caller, worker):
        return worker
    # The same words for a foreign worker and a missing one.
    raise refusal(ErrorCode.PERMISSION_DENIED, "No worker with this id is yours to act on.")


async def present(tx: Transaction, worker_id: str, seen: Observations | None = None) -> Worker | None:
    """Reads the worker as of this commit's time, with any remote observation."""
    worker = await tx.get(WORKERS, worker_id)
    if worker and worker.has_recipient and seen and worker.subject_ref in seen:
        return observed(worker, seen[worker.subject_ref])
    return worker and worker.as_of(tx.now)


async def record_observations(tx: Transaction, seen: Observations) -> None:
    subjects = [Subject(SubjectKind.RECIPIENT, ref) for ref in seen]
    for worker in (await workers.by_subjects(tx, subjects)).values():
        await save(tx, observed(worker, seen[worker.subject_ref]))


async def catch_up(tx: Transaction, worker_id: str) -> Worker | None:
    """Logs a lapsed heartbeat, if there is one, so that it precedes the worker's next change."""
    stored = await tx.get(WORKERS, worker_id)
    if stored is None or not stored.has_lapsed(tx.now):
        return stored
    return await _record(tx, stored, stored.as_of(tx.now), by_gateway=True)


async def save(tx: Transaction, worker: Worker) -> Worker:
    before = await catch_up(tx, worker.id)
    return await _record(tx, before, worker.as_of(tx.now), by_gateway=False)


async def amend(tx: Transaction, action: WorkerAction, before: Worker, edited: Worker) -> Worker:
    """Saves an administrative change, with its version and its entry in the history."""
    if edited == before:
        return before
    await catch_up(tx, before.id)  # A lapse that came first is logged first.
    log_edit(tx, action, before, edited)
    return await save(tx, as_amended(before, edited, tx.now))


def as_amended(before: Worker, edited: Worker, now: datetime) -> Worker:
    if edited == before:
        return before
    return replace(edited, record_version=before.record_version + 1, updated_at=now)


def observed(worker: Worker, observation: Observation) -> Worker:
    """The worker with a remote observation, unless it has kept a newer one."""
    if worker.heard_at and observation.at < worker.heard_at:
        return worker
    return replace(worker.observing(observation), heard_at=observation.at)


async def _record(tx: Transaction, before: Worker | None, worker: Worker, *, by_gateway: bool) -> Worker:
    await workers.save(tx, before, worker)
    Rankings.of(tx).note(before, worker)
    previous = before.eligibility if before else None
    eligibility = worker.eligibility
    former_refs = _refs_if_different(before, worker) if before else None
    if (
        before is None
        or former_refs is not None
        or previous != eligibility
        or (before.ready, before.readiness_reason) != (worker.ready, worker.readiness_reason)
    ):
        stamp = tx.stamp(by_gateway=by_gateway)
        tx.log(
            ReadinessChanged(
                stamp,
                worker.id,
                worker.readiness,
                eligibility,
                previous,
                worker.kind,
                _refs(worker),
                former_refs,
            )
        )
    return worker


def _refs(worker: Worker) -> tuple[str, ...]:
    return tuple(capability.ref for capability in worker.capabilities)


def _refs_if_different(before: Worker, worker: Worker) -> tuple[str, ...] | None:
    if before.capability_hash == worker.capability_hash or set(_refs(before)) == set(_refs(worker)):
        return None
    return _refs(before)


def log_edit(tx: Transaction, action: WorkerAction, before: Worker | None, after: Worker) -> None:
    """Logs an administrative change, with its fields named and shaped as in the API."""
    tx.log(WorkerChanged(tx.stamp(), after.id, action, differences(before, after)))


def differences(before: Worker | None, after: Worker) -> tuple[FieldChange, ...]:
    old, new = _logged(before) if before else {}, _logged(after)
    if before is None and not after.labels:
        del new["labels"]
    return tuple(
        FieldChange(name, old.get(name), value) for name, value in new.items() if old.get(name) != value
    )


def _logged(worker: Worker) -> dict[str, object]:
    values = {**{name: getattr(worker, name) for name in _FIRST}, **profile_of(worker)}
    return {to_camel(name): _as_json(value) for name, value in values.items()}


def _as_json(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    if is_dataclass(value):
        return {to_camel(field.name): _as_json(getattr(value, field.name)) for field in fields(value)}
    return [_as_json(each) for each in value] if isinstance(value, tuple) else value
