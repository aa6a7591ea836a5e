"""Keeps a run going."""

from functools import partial

from muster.fleet.claims import slots
from muster.fleet.delegations import checks
from muster.fleet.delegations.conversation import conversing
from muster.fleet.delegations.loading import load_runs
from muster.fleet.feed.turns import Line
from muster.fleet.feed.waiters import Parking, unattended
from muster.fleet.fleet import Fleet
from muster.fleet.idempotency import IdempotencyKey
from muster.model.callers import Caller
from muster.model.changes import Topic
from muster.model.content import json_content
from muster.model.delegation_requests import Progress
from muster.model.delegations import Run
from muster.model.limits import check_at_least
from muster.model.records import record
from muster.store.queries.claims import CLAIMS
from muster.store.queries.delegations import RUNS
from muster.store.transaction import Transaction
from muster.store.writer import Committed


@record
class _Continued:
    run: Run
    has_news: bool
    """A message or an abort request."""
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
    once = IdempotencyKey(fleet.limits, "continueRun", caller.key_space, key, run_id, progress)

    async def command(tx: Transaction) -> _Continued:
        run = await checks.own_run(tx, run_id, caller)
        if await once.replayed(tx):
            # A replay does not wait: the first call may have had news, in an answer that was lost.
            return _Continued(run, has_news=True)
        checks.check_open(run)
        return await _carry_on(once, run_id, progress, None, tx)

    committed = await fleet.store.write(caller, command, [once.need, (load_runs, run_id)])
    if wait_ms and not committed.value.has_news:
        quiet = Progress(take_messages=progress.take_messages)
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
    """It renews the run meanwhile, so that a wait may be longer than the run's TTL."""
    first = committed.value
    look = partial(_carry_on, once, first.run.id, quiet, first.sequence)
    line = Line(Topic.DELEGATION, first.run.delegation_id)
    async with fleet.waiters.line_up(caller.tenant, line, seconds, parking) as waiter:
        while True:
            committed = await fleet.store.write(caller, look, [(load_runs, first.run.id)])
            if committed.value.has_news or not await waiter.sleep(first.ttl_ms / 1000 / 3):
                return committed


async def _carry_on(
    once: IdempotencyKey, run_id: str, progress: Progress, sequence_seen: int | None, tx: Transaction
) -> _Continued:
    before = await tx.require(RUNS, run_id)
    checks.check_open(before)
    claim = await tx.require(CLAIMS, before.claim_id)
    await slots.renew(tx, claim, claim.ttl_ms)
    async with conversing(tx, before.delegation_id) as conversation:
        await conversation.record_progress(json_content(progress.update), progress.usage)
        # A run that is to be given up would take newer messages down with it.
        if progress.take_messages and not (await tx.require(RUNS, run_id)).abort_requested:
            await conversation.apply_queued()
    run, sequence = await tx.require(RUNS, run_id), conversation.delegation.sequence
    has_message = run.message_ids != before.message_ids or sequence_seen not in (None, sequence)
    # A bare renewal is safe to do twice, so it stores no key. An abort request shows in every later answer.
    did_more_than_renew = has_message or progress.update is not None or run.usage != before.usage
    if did_more_than_renew and not await once.first_use(tx):
        once.use(tx, run_id, kept_by=run.delegation_id)
    return _Continued(run, has_message or run.abort_requested, sequence, claim.ttl_ms)
