"""Reads delegations. A summary always comes from one snapshot."""

from collections.abc import Awaitable
from functools import partial

from muster.fleet.fleet import Fleet
from muster.model import permissions
from muster.model.callers import Caller
from muster.model.changes import Change, History, Topic
from muster.model.cursors import Cursor
from muster.model.delegation_requests import DelegationFilter
from muster.model.delegations import Message, Run, Summary, Update
from muster.model.paging import Page, page_cursor, place_in
from muster.model.permissions import Work
from muster.model.records import record
from muster.store import log
from muster.store.queries import claims
from muster.store.queries import delegations as queries
from muster.store.queries.claims import CLAIMS
from muster.store.queries.delegations import DELEGATIONS, MESSAGES, RUNS, UPDATES
from muster.store.queries.workers import WORKERS
from muster.store.reader import Reader
from muster.store.transaction import Transaction

_CONTENT = {Message: MESSAGES.c.body, Run: RUNS.c.result, Update: UPDATES.c.body}
# Runs with so few share a statement. A longer list is not worth a lookup for each.
_FEW_MESSAGES = 16


@record
class Receipt:
    delegation: Summary
    message: Message | None


async def receipt(tx: Transaction, delegation_id: str, message_id: str | None = None) -> Receipt:
    (summary,) = await queries.summarise(tx, [await tx.require(DELEGATIONS, delegation_id)], tx.cursor)
    return Receipt(summary, await tx.require(MESSAGES, message_id) if message_id else None)


def message(fleet: Fleet, tenant: str, message_id: str) -> Awaitable[Message | None]:
    return fleet.store.get(tenant, MESSAGES, message_id)


def run(fleet: Fleet, tenant: str, run_id: str) -> Awaitable[Run | None]:
    return fleet.store.get(tenant, RUNS, run_id)


async def delegation(fleet: Fleet, tenant: str, delegation_id: str) -> Summary | None:
    fleet.limits.check_id("id", delegation_id)
    return await fleet.store.related_at_once(tenant, _summaries, delegation_id)


async def delegations(
    fleet: Fleet,
    tenant: str,
    wanted: DelegationFilter,
    first: int,
    after: str | None,
    *,
    descending: bool = False,
) -> Page[Summary]:
    wanted.check(fleet.limits)
    fleet.limits.check_first(first, "delegation_page_size")
    order, conditions = "-id" if descending else "id", queries.matching(wanted)
    start = "" if after is None else place_in(after, order, str)
    count = partial(fleet.store.scan, tenant, Reader.count, DELEGATIONS, tuple(conditions))
    earlier_head = await fleet.store.head(tenant)

    async def read(snapshot: Reader) -> Page[Summary]:
        head = await log.head(snapshot) or earlier_head
        if descending:
            found = await queries.newest_first(snapshot, conditions, start, first + 1)
        else:
            found = await snapshot.page(DELEGATIONS, conditions, start, first + 1)
        nodes = await queries.summarise(snapshot, found[:first], head)
        return Page(
            nodes, len(found) > first, bool(start), head, count, lambda node: page_cursor(order, node.id)
        )

    return await fleet.store.snapshot(tenant, read)


async def messages(
    fleet: Fleet, tenant: str, delegation_id: str, after_sequence: int, first: int
) -> list[Message]:
    fleet.limits.check_first(first)
    return await fleet.store.related(
        tenant, queries.messages_of, delegation_id, after_sequence, first, rows=first
    )


async def history(
    fleet: Fleet, tenant: str, delegation_id: str, after: Cursor | None, first: int, *, descending: bool
) -> list[Change]:
    fleet.limits.check_first(first)
    wanted = History((Topic.DELEGATION,), first, newest_first=descending, beyond=after)
    return await fleet.store.related(tenant, log.histories, delegation_id, wanted, rows=first)


async def open_runs(fleet: Fleet, tenant: str, worker_id: str, first: int) -> list[Run]:
    fleet.limits.check_first(first)
    held = await fleet.store.related(tenant, claims.running_of_workers, worker_id, first, rows=first)
    runs = await fleet.store.get_many(tenant, RUNS, [claim.run_id for claim in held if claim.run_id])
    return [each for each in runs.values() if each.is_open]


async def messages_of_run(fleet: Fleet, tenant: str, run: Run) -> list[Message]:
    if len(run.message_ids) <= _FEW_MESSAGES:
        return list((await fleet.store.get_many(tenant, MESSAGES, run.message_ids)).values())
    found = await fleet.store.reader(tenant).get_many(MESSAGES, run.message_ids)
    return sorted(found.values(), key=lambda message: message.sequence)


async def source_of(fleet: Fleet, tenant: str, message: Message) -> Summary | None:
    """A report that the first release made names only its run."""
    source_id = message.source_delegation_id
    if source_id is None and message.source_run_id:
        source = await run(fleet, tenant, message.source_run_id)
        source_id = source.delegation_id if source else None
    return await delegation(fleet, tenant, source_id) if source_id else None


def update(fleet: Fleet, tenant: str, update_id: str) -> Awaitable[Update | None]:
    return fleet.store.get(tenant, UPDATES, update_id)


async def may_see_content(fleet: Fleet, caller: Caller, delegation_id: str, run_id: str | None) -> bool:
    """`run_id` is of the run that took or gave the content."""
    store, tenant = fleet.store, caller.tenant
    delegation = await store.get(tenant, DELEGATIONS, delegation_id)
    if delegation and await is_in_audience(fleet, caller, Work.of(delegation), delegation.worker_id):
        return True
    run = await store.get(tenant, RUNS, run_id) if run_id else None
    claim = await store.get(tenant, CLAIMS, run.claim_id) if run and caller.is_confined else None
    return run is not None and permissions.may_see_content_of(caller, run, claim)


async def is_in_audience(fleet: Fleet, caller: Caller, work: Work, worker_id: str | None) -> bool:
    if permissions.oversees(caller, work):
        return True
    store, tenant = fleet.store, caller.tenant
    parent = await store.get(tenant, DELEGATIONS, work.parent_id) if work.parent_id else None
    worker = await store.get(tenant, WORKERS, worker_id) if worker_id else None
    of_parent = await store.get(tenant, WORKERS, parent.worker_id) if parent else None
    return permissions.may_see_content(caller, work, worker, of_parent)


def long_text(fleet: Fleet, tenant: str, holder: Message | Run | Update) -> Awaitable[str | None]:
    """The body or result that reading its record left out. None if that has been pruned since."""
    return fleet.store.long_text(tenant, _CONTENT[type(holder)], holder.id)


async def _summaries(snapshot: Reader, ids: list[str]) -> dict[str, Summary | None]:
    head = await log.head(snapshot)
    found = await snapshot.get_many(DELEGATIONS, ids)
    summaries = await queries.summarise(snapshot, list(found.values()), head) if head else []
    return {summary.id: summary for summary in summaries}
