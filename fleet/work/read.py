"""Reads work for one caller: by id, in lists, and through relations."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import datetime
from functools import partial
from typing import Any

from muster.fleet.fleet import Fleet
from muster.fleet.work import wait_reasons
from muster.model.callers import Caller
from muster.model.changes import Change, History, Topic
from muster.model.claims import Claim
from muster.model.cursors import Cursor
from muster.model.durations import EPOCH
from muster.model.errors import invalid
from muster.model.limits import check_at_least
from muster.model.paging import Page, page_cursor, parse_page_cursor
from muster.model.pools import Lease
from muster.model.selections import Selection
from muster.model.waits import ChildWait, Wait
from muster.model.work.delegations import FROM_SNAPSHOT, Delegation
from muster.model.work.impact import Impact
from muster.model.work.lists import (
    DelegationFilter,
    QueueSummary,
    TaskFilter,
    TaskOrder,
    TaskSortKey,
)
from muster.model.work.records import TASK_PREFIX, Message, Run, Work
from muster.model.work.states import WorkState
from muster.store import log
from muster.store.queries import claims, delegations, task_lists
from muster.store.queries import work as queries
from muster.store.queries.claims import CLAIMS
from muster.store.queries.projections import Projection
from muster.store.queries.work import MESSAGES, RUNS, WORK, WORK_COLUMNS
from muster.store.reader import R, Reader, Records

# Runs with this few messages share a statement. A longer list has its own, which bounds a statement's rows.
_FEW_MESSAGES = 16

Loaded = Iterable[tuple[Records[Any] | type[Delegation], str, object]]
"""Records that a commit had loaded, each with its kind and key."""
_FindWork = Callable[[Reader, list[str]], Awaitable[Mapping[str, Work | None]]]


def _ready(value: R) -> asyncio.Future[R]:
    """A future that is already done. Unlike a coroutine, it needs no task."""
    future: asyncio.Future[R] = asyncio.get_running_loop().create_future()
    future.set_result(value)
    return future


class WorkReader:
    def __init__(self, fleet: Fleet, caller: Caller) -> None:
        self.fleet = fleet
        self.caller = caller
        self.tenant = caller.tenant
        self.head: Cursor | None = None
        """Read before execution starts, where the document selects `Query.cursor` or `asOf`."""
        self.selection = Selection()
        """The fields that the document selects."""
        self._primed: dict[tuple[object, str], Any] = {}

    def prime(self, known: Loaded) -> None:
        """Keeps a write's records, so that its answer need not read them again. Replaces any earlier ones."""
        self._primed = {(kind, key): value for kind, key, value in known}

    # By id.

    def work(self, work_id: str) -> Awaitable[Work | None]:
        return self._get(WORK, work_id)

    def task(self, work_id: str) -> Awaitable[Work | None]:
        self.fleet.limits.check_id("id", work_id)
        return self.work(work_id) if work_id.startswith(TASK_PREFIX) else _ready(None)

    def delegation(self, delegation_id: str) -> Awaitable[Delegation | None]:
        self.fleet.limits.check_id("id", delegation_id)
        return self._delegation(queries.by_delegation, delegation_id)

    def as_delegation(self, work_id: str) -> Awaitable[Delegation | None]:
        """None for a task that has never run."""
        known: Delegation | None = self._primed.get((Delegation, work_id))
        return _ready(known) if known else self._delegation(_work_by_id, work_id)

    def delegation_of(self, task: Work) -> Delegation | Awaitable[Delegation | None]:
        """The task must have run."""
        return self.as_delegation(task.id) if self._needs_snapshots else Delegation.of_row(task)

    def _delegation(self, find: _FindWork, key: str) -> Awaitable[Delegation | None]:
        if self._needs_snapshots:
            return self.fleet.store.related_in_snapshot(self.tenant, _delegations_at_once, key, find)
        return self.fleet.store.related(self.tenant, _delegations_of_rows, key, find)

    @property
    def _needs_snapshots(self) -> bool:
        """Whether the document shows more of a delegation than its one row holds."""
        return self.selection.names_any(Delegation, FROM_SNAPSHOT)

    @property
    def _columns_of_work(self) -> Projection[Work]:
        return WORK_COLUMNS.covering(self.selection.of(Work) | self.selection.of(Delegation))

    def run(self, run_id: str) -> Awaitable[Run | None]:
        return self._get(RUNS, run_id)

    def claim(self, claim_id: str) -> Awaitable[Claim | None]:
        return self._get(CLAIMS, claim_id)

    async def message(self, message_id: str) -> Message | None:
        if later := await self._get(MESSAGES, message_id):
            return later
        work = await self.fleet.store.related(self.tenant, queries.by_first_message, message_id)
        return work.first_message if work else None

    # Lists.

    async def tasks(self, wanted: TaskFilter, order: TaskOrder, first: int, after: str | None) -> Page[Work]:
        wanted.check(self.fleet.limits)
        self.fleet.limits.check_first(first)
        sort_key, columns = order.key_after(after), self._columns_of_work
        found = await stored_page(self.fleet, self.tenant, wanted, order, sort_key, first + 1, columns)
        return self._page_of_tasks(found, wanted, order, first, after)

    async def children(self, task: Work, first: int, after: str | None) -> Page[Work]:
        self.fleet.limits.check_first(first)
        sort_key = TaskOrder.OLDEST.key_after(after)
        found = await self.fleet.store.related(
            self.tenant,
            task_lists.children_of,
            task.id,
            sort_key[2] if sort_key else "",
            first + 1,
            rows=first + 1,
        )
        return self._page_of_tasks(found, TaskFilter(parent_id=task.id), TaskOrder.OLDEST, first, after)

    async def delegations(
        self, wanted: DelegationFilter, first: int, after: str | None, *, descending: bool = False
    ) -> Page[Delegation]:
        wanted.check(self.fleet.limits)
        self.fleet.limits.check_first(first, "delegation_page_size")
        store, order = self.fleet.store, "-id" if descending else "id"
        start = "" if after is None else parse_page_cursor(after, order, str)
        count = partial(store.scan, self.tenant, delegations.count, wanted)

        def page(nodes: list[Delegation], found: list[Work], head: Cursor | None) -> Page[Delegation]:
            has_more = len(found) > first
            return Page(nodes, has_more, bool(start), head, count, lambda node: page_cursor(order, node.id))

        def find(reader: Reader, columns: Projection[Work]) -> Awaitable[list[Work]]:
            return delegations.page(reader, wanted, start, first + 1, columns, descending=descending)

        if not self._needs_snapshots:
            found = await find(store.reader(self.tenant), self._columns_of_work)
            return page([Delegation.of_row(work) for work in found[:first]], found, self.head)
        earlier_head = await store.head(self.tenant)

        async def read(snapshot: Reader) -> Page[Delegation]:
            head = await log.head(snapshot) or earlier_head
            found = await find(snapshot, WORK_COLUMNS.whole)
            return page(await delegations.views(snapshot, found[:first], head), found, head)

        return await store.snapshot(self.tenant, read)

    def task_queues(self, first: int, skip: int) -> Awaitable[list[QueueSummary]]:
        self.fleet.limits.check_first(first)
        check_at_least("skip", skip, 0)
        return self.fleet.store.short_scan(self.tenant, task_lists.queues, first, skip)

    def stranded_queues(self, impact: Impact, first: int) -> tuple[QueueSummary, ...]:
        self.fleet.limits.check_first(first)
        return impact.queues[:first]

    def runs(self, work: Work, first: int, after: str | None) -> Awaitable[list[Run]]:
        self.fleet.limits.check_first(first)
        return self._runs(work, first, EPOCH, "") if after is None else self._runs_after(work, first, after)

    async def _runs_after(self, work: Work, first: int, after: str) -> list[Run]:
        last = await self.run(after)
        if last is None:
            raise invalid("after", "must be the id of a run")
        return await self._runs(work, first, last.began_at, last.id)

    def _runs(self, work: Work, first: int, began_after: datetime, after: str) -> Awaitable[list[Run]]:
        if work.run_id is None:
            return _ready([])
        return self.fleet.store.related(
            self.tenant, queries.runs_of, work.id, first, began_after, after, rows=first
        )

    async def open_runs(self, worker_id: str, first: int) -> list[Run]:
        self.fleet.limits.check_first(first)
        store = self.fleet.store
        known = await store.related(self.tenant, claims.running_of_workers, worker_id, first, rows=first)
        runs = await store.get_many(self.tenant, RUNS, [claim.run_id for claim in known if claim.run_id])
        return [each for each in runs.values() if each.is_open]

    async def waiting_delegations(self, worker_id: str, first: int) -> list[Delegation]:
        self.fleet.limits.check_first(first, "delegation_page_size")
        found = await self.fleet.store.related(
            self.tenant, delegations.waiting_for, worker_id, first, rows=first
        )
        views = await asyncio.gather(*(self.as_delegation(work.id) for work in found))
        return [each for each in views if each and each.work.state is WorkState.QUEUED]

    async def messages(
        self, work: Work, after_sequence: int, first: int, *, inputs_only: bool = False
    ) -> list[Message]:
        self.fleet.limits.check_first(first)
        found = [work.first_message] if after_sequence < 1 else []
        if work.sequence > max(after_sequence, 1):
            query = queries.inputs_of if inputs_only else queries.messages_of
            found += await self.fleet.store.related(
                self.tenant, query, work.id, after_sequence, first, rows=first
            )
        return found[:first]

    def messages_of_run(self, run: Run) -> Awaitable[list[Message]]:
        if work := self._primed.get((WORK, run.work_id)):
            known = [
                work.first_message if each == work.message_id else self._primed.get((MESSAGES, each))
                for each in run.message_ids
            ]
            if all(known):
                return _ready(sorted(filter(None, known), key=lambda message: message.sequence))
        given = (run.work_id, run.message_ids)
        if len(run.message_ids) > _FEW_MESSAGES:
            return self._many_messages(given)
        return self.fleet.store.related(self.tenant, queries.messages_of_runs, given, rows=_FEW_MESSAGES)

    async def _many_messages(self, given: queries.Given) -> list[Message]:
        return (await queries.messages_of_runs(self.fleet.store.reader(self.tenant), [given]))[given]

    def history(
        self, topic: Topic, entity_id: str, after: Cursor | None, first: int, *, descending: bool = False
    ) -> Awaitable[list[Change]]:
        self.fleet.limits.check_first(first)
        wanted = History((topic,), first, newest_first=descending, beyond=after)
        return self.fleet.store.related(self.tenant, log.histories, entity_id, wanted, rows=first)

    # Relations.

    def waiting_on(self, work: Work) -> Awaitable[Wait] | None:
        return wait_reasons.reason(self.fleet, self.tenant, work)

    def waiting_for(self, work: Work, first: int) -> Awaitable[ChildWait | None]:
        return wait_reasons.children(self.fleet, self.tenant, work, first)

    async def task_of_lease(self, lease: Lease) -> Work | None:
        work_id = await self._work_id_of(lease)
        return await self.task(work_id) if work_id else None

    async def delegation_of_lease(self, lease: Lease) -> Delegation | None:
        work_id = await self._work_id_of(lease)
        return await self.as_delegation(work_id) if work_id else None

    async def _work_id_of(self, lease: Lease) -> str | None:
        claim = await self.claim(lease.claim_id) if lease.claim_id else None
        run = await self.run(claim.run_id) if claim and claim.run_id else None
        return run.work_id if run else lease.work_id

    def _page_of_tasks(
        self, found: list[Work], wanted: TaskFilter, order: TaskOrder, first: int, after: str | None
    ) -> Page[Work]:
        count = partial(self.fleet.store.scan, self.tenant, task_lists.count, wanted)
        return Page(found[:first], len(found) > first, after is not None, self.head, count, order.cursor_of)

    def _get(self, records: Records[R], key: str) -> Awaitable[R | None]:
        if (records, key) not in self._primed:
            return self.fleet.store.get(self.tenant, records, key)
        return _ready(self._primed[records, key])


async def stored_page(
    fleet: Fleet,
    tenant: str,
    wanted: TaskFilter,
    order: TaskOrder,
    after: TaskSortKey | None,
    limit: int,
    columns: Projection[Work] = WORK_COLUMNS.whole,
) -> list[Work]:
    page = (wanted, order, after, limit, columns)
    found = await task_lists.quick_page(fleet.store.reader(tenant), *page)
    return await fleet.store.scan(tenant, task_lists.scanned_page, *page) if found is None else found


def _work_by_id(reader: Reader, ids: list[str]) -> Awaitable[dict[str, Work]]:
    return reader.get_many(WORK, ids)


async def _started(reader: Reader, keys: list[str], find: _FindWork) -> dict[str, Work]:
    return {key: work for key, work in (await find(reader, keys)).items() if work and work.delegation_id}


async def _delegations_of_rows(reader: Reader, keys: list[str], find: _FindWork) -> dict[str, Delegation]:
    return {key: Delegation.of_row(work) for key, work in (await _started(reader, keys, find)).items()}


async def _delegations_at_once(snapshot: Reader, keys: list[str], find: _FindWork) -> dict[str, Delegation]:
    started, head = await _started(snapshot, keys, find), await log.head(snapshot)
    if not (head and started):
        return {}
    return dict(zip(started, await delegations.views(snapshot, list(started.values()), head), strict=True))
