"""Changes to a registered worker: its profile, status and pin, and its own readiness reports."""

from collections.abc import Awaitable, Callable

from muster.fleet.fleet import Fleet
from muster.fleet.workers import registry
from muster.model import permissions
from muster.model.callers import Caller
from muster.model.changes import WorkerAction
from muster.model.eligibility import WorkerStatus
from muster.model.errors import ErrorCode, Refusal, StaleFence, VersionConflict, refusal
from muster.model.limits import check_at_least
from muster.model.profiles import Profile, check_profile, with_profile
from muster.model.records import replace
from muster.model.subjects import DefinitionPin
from muster.model.worker_requests import check_pin
from muster.model.worker_statuses import with_status
from muster.model.workers import Worker
from muster.store.queries.workers import WORKERS
from muster.store.transaction import Transaction
from muster.store.writer import Committed
from muster.subjects import catalogue, kinds


async def update_worker(
    fleet: Fleet, caller: Caller, worker_id: str, expected_version: int, profile: Profile
) -> Committed[Worker]:
    async def edit(_tx: Transaction, worker: Worker) -> Worker:
        check_profile(fleet.limits, worker.subject, profile)
        return with_profile(worker, profile)

    return await _administer(fleet, caller, worker_id, expected_version, WorkerAction.UPDATED, edit)


async def set_worker_status(
    fleet: Fleet,
    caller: Caller,
    worker_id: str,
    expected_version: int,
    status: WorkerStatus,
    note: str | None,
) -> Committed[Worker]:
    async def edit(tx: Transaction, worker: Worker) -> Worker:
        fleet.limits.check_text("note", note)
        return with_status(worker, status, note, tx.now)

    return await _administer(fleet, caller, worker_id, expected_version, WorkerAction.STATUS_SET, edit)


async def re_pin_worker_definition(
    fleet: Fleet, caller: Caller, worker_id: str, expected_version: int, pin: DefinitionPin
) -> Committed[Worker]:
    async def edit(tx: Transaction, worker: Worker) -> Worker:
        check_pin(fleet.limits, pin)
        kinds.check_pin(worker.subject, worker.kind, pin)
        await catalogue.check_published(tx, pin)
        return replace(worker, definition=pin)

    return await _administer(fleet, caller, worker_id, expected_version, WorkerAction.REPINNED, edit)


async def report_worker_readiness(
    fleet: Fleet,
    caller: Caller,
    worker_id: str,
    fence: int,
    *,
    ready: bool,
    reason: str | None,
    ttl_seconds: int | None = None,
) -> Committed[Worker]:
    fleet.limits.check_id("id", worker_id)

    async def command(tx: Transaction) -> Worker:
        worker = registry.authorize(await tx.get(WORKERS, worker_id), caller)
        fleet.limits.check_text("reason", reason)
        check_at_least("ttlSeconds", ttl_seconds, 1)
        if worker.has_recipient:
            raise refusal(ErrorCode.READINESS_NOT_OWNED, "This worker's recipient decides its readiness.")
        if fence <= worker.fence:
            message = f"The fence must be above {worker.fence}, that of the newest report."
            raise Refusal(StaleFence(ErrorCode.STALE_FENCE, message, worker.fence))
        reported = replace(
            worker,
            ready=ready,
            readiness_reason=reason,
            fence=fence,
            heard_at=tx.now,
            report_ttl_seconds=ttl_seconds,
        )
        return await registry.save(tx, reported)

    return await fleet.store.write(caller, command, [(WORKERS, worker_id)])


async def _administer(
    fleet: Fleet,
    caller: Caller,
    worker_id: str,
    expected_version: int,
    action: WorkerAction,
    edit: Callable[[Transaction, Worker], Awaitable[Worker]],
) -> Committed[Worker]:
    fleet.limits.check_id("id", worker_id)

    async def administer(tx: Transaction) -> Worker:
        may = permissions.may_set_status if action is WorkerAction.STATUS_SET else permissions.may_edit
        worker = registry.authorize(await registry.present(tx, worker_id), caller, may)
        if worker.record_version != expected_version:
            message = f"The worker has changed: it is at version {worker.record_version}. Read it again."
            raise Refusal(VersionConflict(ErrorCode.VERSION_CONFLICT, message, worker.record_version))
        return await registry.amend(tx, action, worker, await edit(tx, worker))

    return await fleet.store.write(caller, administer, [(WORKERS, worker_id)])
