"""`beginRun` and `beginRuns`: makes attempts until one takes work, or the caller's wait is over."""

import asyncio
import math
from functools import partial

from muster.fleet.fleet import Fleet
from muster.fleet.idempotency import IdempotencyKey
from muster.fleet.wakeups.waiters import Parking
from muster.fleet.wakeups.wakeup import WaitKey, polls_of
from muster.fleet.work import begin
from muster.fleet.work.begin import Begun, NoRun, PendingAttempt, PollRequest
from muster.fleet.work.poll_lease import RENEW_SECONDS, PollLease
from muster.fleet.workers import read
from muster.model.callers import Caller
from muster.model.changes import Topic
from muster.model.errors import invalid
from muster.model.limits import check_at_least
from muster.model.pools import LeaseState
from muster.model.records import shortened
from muster.model.subjects import DefinitionPin
from muster.model.worker_requests import check_pin
from muster.store.queries.pools import LEASES
from muster.store.writer import Committed, Need

MOST_RUNS = 100
# A poll for one task is in no worker's wait queue, so it hears nothing of its worker, pool or throttles.
_NAMED_TASK_SECONDS = 1


async def begin_run(
    fleet: Fleet,
    caller: Caller,
    key: str,
    worker_id: str,
    ttl_seconds: int,
    wait_ms: int,
    parking: Parking,
    task_id: str | None = None,
    definition: DefinitionPin | None = None,
    max_messages: int | None = None,
    one_input: bool = False,
    delegation_id: str | None = None,
) -> Committed[Begun | None]:
    fleet.limits.check_id("taskId", task_id)
    fleet.limits.check_id("delegationId", delegation_id)
    if delegation_id is not None and (task_id is not None or wait_ms):
        raise invalid("delegationId", "cannot be given with `taskId` or `waitMs`")
    _check(fleet, worker_id, ttl_seconds, wait_ms, definition, max_messages)
    once = IdempotencyKey(
        fleet.limits,
        "beginRun",
        caller.identity,
        key,
        worker_id,
        ttl_seconds,
        task_id=task_id,
        definition=definition,
        max_messages=max_messages,
        one_input=one_input or None,
        delegation_id=delegation_id,
    )
    digests = shortened(once.id), shortened(once.request)
    begin = PollRequest(
        caller, *digests, worker_id, ttl_seconds, definition, max_messages, one_input, task_id, delegation_id
    )
    committed = await _Poll(fleet, begin).run(wait_ms, parking)
    return Committed(next(iter(committed.value), None), committed.cursor)


async def begin_runs(
    fleet: Fleet,
    caller: Caller,
    key: str,
    worker_id: str,
    count: int,
    ttl_seconds: int,
    wait_ms: int,
    parking: Parking,
    definition: DefinitionPin | None = None,
    max_messages: int | None = None,
    one_input: bool = False,
) -> Committed[list[Begun]]:
    if not 1 <= count <= MOST_RUNS:
        raise invalid("count", f"must be from 1 to {MOST_RUNS}")
    _check(fleet, worker_id, ttl_seconds, wait_ms, definition, max_messages)
    terms = worker_id, ttl_seconds, definition, max_messages, one_input
    once = IdempotencyKey(fleet.limits, "beginRuns", caller.identity, key, count, *terms)
    begin = PollRequest(
        caller, shortened(once.id), shortened(once.request), *terms, count=count, is_batch=True
    )
    return await _Poll(fleet, begin).run(wait_ms, parking)


def _check(
    fleet: Fleet,
    worker_id: str,
    ttl_seconds: int,
    wait_ms: int,
    definition: DefinitionPin | None,
    max_messages: int | None,
) -> None:
    fleet.limits.check_id("workerId", worker_id)
    check_at_least("ttlSeconds", ttl_seconds, 1)
    check_at_least("waitMs", wait_ms, 0)
    if definition:
        check_pin(fleet.limits, definition)
    check_at_least("maxMessages", max_messages, 1)


class _Poll:
    def __init__(self, fleet: Fleet, request: PollRequest) -> None:
        self._fleet = fleet
        self._begin = request
        self._tenant = request.caller.tenant
        self._lease_id: str | None = None

    async def run(self, wait_ms: int, parking: Parking) -> Committed[list[Begun]]:
        committed = await (self._wait(wait_ms / 1000, parking) if wait_ms else self._attempt(may_queue=False))
        if not isinstance(committed.value, NoRun):
            return Committed(committed.value, committed.cursor)
        if committed.value.refusal:
            raise committed.value.refusal
        return Committed([], committed.cursor)

    async def _attempt(self, *, may_queue: bool) -> Committed[list[Begun] | NoRun]:
        while True:
            committed = await self._write(may_queue=may_queue)
            if not (isinstance(committed.value, NoRun) and committed.value.is_unfinished):
                return committed

    async def _write(self, *, may_queue: bool) -> Committed[list[Begun] | NoRun]:
        request = self._begin
        seen = await read.observe_for_write(self._fleet, self._tenant, request.worker_id)
        hints = self._fleet.prefetch_hints
        queued = PendingAttempt(
            request, hints.get(self._tenant, request.worker_id), self._fleet.store.clock.now()
        )
        needs: list[Need] = [(begin.runs_begun_by, request.key), (begin.prepare, queued)]
        if self._lease_id:
            needs.append((LEASES, self._lease_id))
        command = partial(
            begin.attempt, self._fleet.limits, request, seen, PollLease(self._lease_id, may_queue)
        )
        committed = await self._fleet.store.write(request.caller, command, needs)
        outcome = committed.value
        self._lease_id = outcome.lease.id if isinstance(outcome, NoRun) and outcome.lease else None
        if isinstance(outcome, NoRun):
            hints.note(self._tenant, outcome.worker, [])
        elif outcome:
            hints.note(self._tenant, outcome[0].worker, [each.work for each in outcome])
        return committed

    async def _wait(self, seconds: float, parking: Parking) -> Committed[list[Begun] | NoRun]:
        task_id = self._begin.task_id
        wait_key = WaitKey(Topic.TASK, task_id) if task_id else polls_of(self._begin.worker_id)
        try:
            async with self._fleet.waiters.join(self._tenant, wait_key, seconds, parking) as waiter:
                while True:
                    committed = await self._attempt(may_queue=not waiter.is_over)
                    outcome = committed.value
                    if not isinstance(outcome, NoRun):
                        for begun in outcome:
                            waiter.took(begun.run.work_id)
                        return committed
                    if outcome.lease and outcome.lease.state is LeaseState.ACTIVE:
                        continue
                    waiter.found_nothing(
                        outcome.worker, outcome.full_pools, outcome.barred, outcome.lease, committed.cursor
                    )
                    if not await waiter.sleep(self._longest_sleep(outcome)):
                        return committed
        finally:
            self._abandon_lease()

    def _longest_sleep(self, nothing: NoRun) -> float:
        retry = max(nothing.retry_after.total_seconds(), 0.1) if nothing.retry_after is not None else math.inf
        if self._begin.task_id:
            return min(retry, _NAMED_TASK_SECONDS)
        return min(retry, RENEW_SECONDS if nothing.lease else math.inf)

    def _abandon_lease(self) -> None:
        """Releases the poll's lease without waiting. If the write fails, the lease lapses by itself."""
        if self._lease_id:
            written = self._fleet.store.writer.submit(
                self._tenant, PollLease(self._lease_id, may_queue=False).release
            )
            written.add_done_callback(asyncio.Future.exception)
