"""Carries changes of recipients into the log, for the workers that stand for them."""

from collections.abc import Sequence
from functools import partial

from muster.fleet.background.leader import Leader
from muster.fleet.fleet import Fleet
from muster.fleet.workers import registry
from muster.model.callers import Caller
from muster.model.cursors import Cursor
from muster.model.errors import ErrorCode, Fault, FaultCode, refusal
from muster.model.records import given
from muster.model.subjects import Recipient, RecipientUpdate, SubjectKind
from muster.model.worker_requests import WorkerFilter
from muster.store.queries import worker_filters, workers
from muster.store.queries.subjects import RECIPIENTS
from muster.store.queries.workers import WORKERS
from muster.store.transaction import Transaction
from muster.store.writer import Committed
from muster.subjects.directory import MAX_REFS, Observations, check_recipient

_OVER_RECIPIENTS = worker_filters.matching(WorkerFilter(subject_kinds=(SubjectKind.RECIPIENT,)))
# More tenants than other jobs take, because a poll mostly waits for the source.
_POLLED_AT_ONCE = 32


async def recipient(fleet: Fleet, tenant: str, ref: str) -> Recipient | None:
    fleet.limits.check_id("ref", ref)
    observation = (await fleet.directory.observe(tenant, [ref]))[ref]
    if not observation.answered:
        raise Fault(FaultCode.UNAVAILABLE, "The recipient directory is not answering.")
    return observation.recipient


async def put_recipient(fleet: Fleet, caller: Caller, update: RecipientUpdate) -> Committed[Recipient]:
    if fleet.directory.is_remote:
        raise refusal(
            ErrorCode.READINESS_NOT_OWNED,
            "This gateway reads recipients from another directory. Change the recipient there.",
        )
    fleet.limits.check_id("ref", update.ref)

    async def command(tx: Transaction) -> Recipient:
        old = await tx.get(RECIPIENTS, update.ref) or Recipient(update.ref, available=False)
        new = Recipient(
            update.ref,
            given(update.available, old.available),
            given(update.reason, old.reason),
            given(update.max_concurrent, old.max_concurrent),
            given(update.current, old.current),
        )
        check_recipient(fleet.limits, new)
        tx.put(RECIPIENTS, new)
        await _record(fleet, [update.ref], {}, tx)
        return new

    return await fleet.store.write(caller, command, [(RECIPIENTS, update.ref)])


async def refresh_recipients(fleet: Fleet, caller: Caller, refs: tuple[str, ...]) -> Cursor:
    fleet.limits.check_ids("refs", refs)
    ahead = await fleet.directory.observe_for_write(caller.tenant, refs)
    committed = await fleet.store.write(caller, partial(_record, fleet, refs, ahead))
    if not all(observation.answered for observation in ahead.values()):
        raise refusal(ErrorCode.UNAVAILABLE, "The recipient directory is not answering.")
    return committed.cursor


async def poll(fleet: Fleet, leader: Leader) -> None:
    tenants = await fleet.store.tenants(workers.HAS_RECIPIENTS)
    await leader.for_each(tenants, partial(_poll_tenant, fleet), _POLLED_AT_ONCE)


async def _poll_tenant(fleet: Fleet, leader: Leader, tenant: str) -> None:
    reader, after = fleet.store.reader(tenant), ""
    while page := await reader.page(WORKERS, _OVER_RECIPIENTS, after, MAX_REFS):
        seen = await fleet.directory.observe(tenant, [worker.subject_ref for worker in page])
        changed = [each.subject_ref for each in page if each.observing(seen[each.subject_ref]) != each]
        if changed:
            await leader.write(tenant, partial(_record, fleet, changed, {ref: seen[ref] for ref in changed}))
        after = page[-1].id


async def _record(fleet: Fleet, refs: Sequence[str], ahead: Observations, tx: Transaction) -> None:
    await registry.record_observations(tx, await fleet.directory.observed_in(tx, refs, ahead))
