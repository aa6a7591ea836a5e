"""What a worker does with an open run: continues it, saves its steps, and settles it."""

import asyncio
from collections.abc import Sequence
from functools import partial

from muster.fleet.batches import write_each
from muster.fleet.claims import slots
from muster.fleet.fleet import Fleet
from muster.fleet.idempotency import IdempotencyKey
from muster.fleet.wakeups.waiters import Parking, unattended
from muster.fleet.wakeups.wakeup import WaitKey
from muster.fleet.work import checks, load, save
from muster.fleet.work.read import Loaded
from muster.model.callers import Caller
from muster.model.changes import Topic
from muster.model.claims import ClaimState
from muster.model.errors import Refusal, invalid
from muster.model.idempotency import fingerprint
from muster.model.limits import check_at_least
from muster.model.records import record, shortened
from muster.model.work import events
from muster.model.work.choices import check_chosen
from muster.model.work.records import TASK_PREFIX, Run, Work
from muster.model.work.requests import Progress, Settlement, WaitFor
from muster.model.work.saved_steps import Step, next_step, step_id
from muster.model.work.states import RunOutcome
from muster.store.queries.claims import CLAIMS
from muster.store.queries.work import RUNS, STEPS, WORK, step_totals
from muster.store.transaction import Transaction
from muster.store.writer import Committed


@record
class Settled:
    run: Run
    records: Loaded


async def settle_runs(
    fleet: Fleet, caller: Caller, settlements: Sequence[tuple[str, Settlement]]
) -> list[Committed[Settled] | Refusal]:
    """Each settlement comes with the id of its run."""
    fleet.limits.check_count("bulk_size", "inputs", len(settlements))
    return await write_each(lambda each: _settle(fleet, caller, *each), settlements)


async def settle_run(fleet: Fleet, caller: Caller, run_id: str, settlement: Settlement) -> Committed[Settled]:
    return await _settle(fleet, caller, run_id, settlement)


def _settle(
    fleet: Fleet, caller: Caller, run_id: str, settlement: Settlement
) -> asyncio.Future[Committed[Settled]]:
    fleet.limits.check_id("id", run_id)
    settlement.check(fleet.limits)
    digest = shortened(fingerprint(settlement))

    async def command(tx: Transaction) -> Settled:
        run = await checks.own_run(tx, run_id, caller)
        if run.settlement == digest:
            return await _settled(tx, run)
        checks.check_open(run)
        work = await tx.require(WORK, run.work_id)
        if settlement.retry_after_ms is not None and not work.is_task:
            raise invalid("retryAfterMs", "is for the run of a task")
        if settlement.caused_by and not work.is_task:
            raise invalid("causedBy", "is for the run of a task")
        if work.choices and settlement.finishes_a_task:
            check_chosen(work.choices, settlement.result)
        pending = await _pending_children(tx, work, settlement.wait_for) if settlement.wait_for else []
        blamed = (
            await _own_children(tx, work, "causedBy", settlement.caused_by) if settlement.caused_by else {}
        )
        await end(tx, work, events.Settle(settlement, digest, pending, list(blamed)), ClaimState.RELEASED)
        return await _settled(tx, await tx.require(RUNS, run_id))

    loader = load.runs_and_buckets if settlement.outcome is RunOutcome.COMPLETED else load.runs_and_queues
    return fleet.store.write(caller, command, [(loader, run_id)])


async def _settled(tx: Transaction, run: Run) -> Settled:
    work, claim = await tx.require(WORK, run.work_id), await tx.require(CLAIMS, run.claim_id)
    return Settled(run, [(RUNS, run.id, run), (WORK, work.id, work), (CLAIMS, claim.id, claim)])


async def end(tx: Transaction, work: Work, event: events.Settle | events.Lose, how: ClaimState) -> None:
    """Ends the work's open run, with the run's claim and lease."""
    await save.apply(tx, work.id, event)
    run = await tx.require(RUNS, str(work.run_id))
    if ledger := await slots.release(tx, await tx.require(CLAIMS, run.claim_id), how):
        ledger.rebalance()


async def _own_children(tx: Transaction, parent: Work, field: str, ids: Sequence[str]) -> dict[str, Work]:
    """Loads the children that `field` names, each by the id of a task or of a delegation."""
    found = await tx.get_many(WORK, [each for each in ids if each.startswith(TASK_PREFIX)])
    found |= await load.delegations(tx, [each for each in ids if each not in found])
    for each in ids:
        if each not in found or found[each].parent_id != parent.id:
            raise invalid(field, f"has {each!r}, which is no child of this run's work")
    children = {child.id: child for child in found.values()}
    await load.work(tx, children)
    return children


async def _pending_children(tx: Transaction, parent: Work, wait_for: WaitFor) -> list[str]:
    """The children that have yet to answer, or none if the wait is already over."""
    children = await _own_children(tx, parent, "waitFor.children", wait_for.children)
    last_runs = await tx.get_many(RUNS, [child.run_id for child in children.values() if child.run_id])
    pending = [
        each.id for each in children.values() if not each.has_answered(last_runs.get(each.run_id or ""))
    ]
    return [] if wait_for.any and len(pending) < len(children) else pending


async def save_step(fleet: Fleet, caller: Caller, run_id: str, name: str, value: object) -> Committed[Step]:
    fleet.limits.check_id("runId", run_id)
    if not name:
        raise invalid("name", "must not be empty")
    fleet.limits.check_text("name", name)
    fleet.limits.check_json("value", value)

    async def command(tx: Transaction) -> Step:
        run = await checks.own_run(tx, run_id, caller)
        # Even for a repeat: a run that was lost must not learn what its successor saved.
        checks.check_open(run)
        if first := await tx.get(STEPS, step_id(run.work_id, name)):
            return first
        so_far = await step_totals(tx, run.work_id)
        return tx.put(STEPS, next_step(fleet.limits, run.work_id, so_far, name, value))

    return await fleet.store.write(caller, command, [(RUNS, run_id)])


@record
class _Continued:
    run: Run
    has_news: bool
    """Whether a message or an abort request has come."""
    sequence: int = 0
    ttl_ms: int = 0


async def continue_run(
    fleet: Fleet,
    caller: Caller,
    key: str,
    run_id: str,
    progress: Progress,
    wait_ms: int | None = None,
    parking: Parking = unattended,
) -> Committed[Run]:
    check_at_least("waitMs", wait_ms, 0)
    fleet.limits.check_id("id", run_id)
    progress.check(fleet.limits)
    once = IdempotencyKey(fleet.limits, "continueRun", caller.identity, key, run_id, progress)

    async def command(tx: Transaction) -> _Continued:
        run = await checks.own_run(tx, run_id, caller)
        if await once.replayed(tx):
            # A replay does not wait: the first call may have had news, in an answer that was lost.
            return _Continued(run, has_news=True)
        checks.check_open(run)
        return await _continue(once, run_id, progress, None, tx)

    committed = await fleet.store.write(caller, command, [once.need, (load.runs, run_id)])
    if wait_ms and not committed.value.has_news:
        quiet = Progress(take_messages=progress.take_messages, one_input=progress.one_input)
        committed = await _wait_for_news(fleet, caller, once, committed, quiet, wait_ms / 1000, parking)
    return Committed(committed.value.run, committed.cursor)


async def _wait_for_news(
    fleet: Fleet,
    caller: Caller,
    once: IdempotencyKey,
    committed: Committed[_Continued],
    quiet: Progress,
    seconds: float,
    parking: Parking,
) -> Committed[_Continued]:
    """Renews the run as it waits, so that a wait may be longer than the run's TTL."""
    first = committed.value
    look = partial(_continue, once, first.run.id, quiet, first.sequence)
    work_id = first.run.work_id
    wait_key = WaitKey(Topic.TASK if work_id.startswith(TASK_PREFIX) else Topic.DELEGATION, work_id)
    async with fleet.waiters.join(caller.tenant, wait_key, seconds, parking) as waiter:
        while True:
            committed = await fleet.store.write(caller, look, [(load.runs, first.run.id)])
            if committed.value.has_news or not await waiter.sleep(first.ttl_ms / 1000 / 3):
                return committed


async def _continue(
    once: IdempotencyKey, run_id: str, progress: Progress, sequence_seen: int | None, tx: Transaction
) -> _Continued:
    before = await tx.require(RUNS, run_id)
    checks.check_open(before)
    claim = await tx.require(CLAIMS, before.claim_id)
    await slots.renew(tx, claim, claim.ttl_ms)
    sequence = (await save.apply(tx, before.work_id, events.Continue(progress))).sequence
    run = await tx.require(RUNS, run_id)
    has_message = run.message_ids != before.message_ids or sequence_seen not in (None, sequence)
    # A bare renewal is safe to do twice, so it stores no key. An abort request shows in every later answer.
    did_more_than_renew = has_message or progress.update is not None or run.usage != before.usage
    if did_more_than_renew and not await once.first_use(tx):
        once.use(tx, run_id, kept_by=run.work_id)
    return _Continued(run, has_message or run.abort_requested, sequence, claim.ttl_ms)
