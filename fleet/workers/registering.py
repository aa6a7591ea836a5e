"""Registering and applying. They differ in what they make of a worker that exists."""

from collections.abc import Sequence

from muster.fleet.fleet import Fleet
from muster.fleet.workers.enrolling import Enrolled, Enrolment
from muster.model.callers import Caller, Scope
from muster.model.errors import ErrorCode, Refusal, refusal
from muster.model.fingerprints import registration_fingerprint
from muster.model.profiles import completed, profile_of, with_profile
from muster.model.records import replace
from muster.model.worker_requests import Registration
from muster.model.workers import Worker


async def register_workers(
    fleet: Fleet, caller: Caller, requests: Sequence[Registration]
) -> list[Enrolled | Refusal]:
    return await Enrolment(fleet, caller, _registered_again).of(requests)


async def apply_workers(
    fleet: Fleet, caller: Caller, requests: Sequence[Registration], *, dry_run: bool
) -> list[Enrolled | Refusal]:
    if dry_run:  # A reader learns what its principal would do with the right to write.
        caller = replace(caller, scopes=(*caller.scopes, Scope.WRITE))
    return await Enrolment(fleet, caller, _applied, dry_run=dry_run).of(requests)


def _applied(worker: Worker, request: Registration) -> Worker:
    pinned = worker if request.keeps_pin else replace(worker, definition=request.definition)
    return with_profile(pinned, request.profile)


def _registered_again(worker: Worker, request: Registration) -> Worker:
    """A repeat asks for the worker as it was first registered, or as it is now."""
    asked = registration_fingerprint(request)
    present = Registration(worker.id, worker.kind, worker.subject, worker.definition, profile_of(worker))
    if asked in (worker.registration, registration_fingerprint(present)):
        return worker
    if worker.archived_at is None:
        raise refusal(
            ErrorCode.CONFLICT,
            f"The worker {worker.id!r} stands for this subject, with other values. Use `updateWorker`.",
        )
    renewed = replace(worker, definition=request.definition, registration=asked)
    return with_profile(renewed, completed(request.profile))
