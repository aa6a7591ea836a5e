"""Reads workers, with heartbeat expiry and recipient state worked out at the time of reading."""

from collections.abc import Awaitable, Sequence
from datetime import datetime
from functools import partial
from itertools import chain

from muster.fleet.fleet import Fleet
from muster.fleet.workers import registry
from muster.model.callers import Caller
from muster.model.changes import Change, History, ReadinessChanged, Topic
from muster.model.cursors import Cursor
from muster.model.eligibility import Eligibility
from muster.model.paging import Page
from muster.model.selections import Selection
from muster.model.selectors import Selector
from muster.model.subjects import Subject
from muster.model.worker_orders import Ordering, SortKey
from muster.model.worker_requests import WorkerFilter
from muster.model.workers import Worker, WorkerStats
from muster.store import log
from muster.store.queries import worker_pages
from muster.store.queries import workers as queries
from muster.store.queries.projections import Projection
from muster.store.queries.workers import WORKER_COLUMNS, WORKERS
from muster.store.reader import Reader
from muster.subjects.directory import Observations


def worker(
    fleet: Fleet, tenant: str, worker_id: str, selection: Selection | None = None
) -> Awaitable[Worker | None]:
    """With a `selection`, the record may lack the fields that are not selected."""
    if fleet.directory.is_remote:  # A slow source must not hold up the lookups that share the statement.
        return _observed_apart(fleet, tenant, worker_id)
    fleet.limits.check_id("id", worker_id)
    columns = WORKER_COLUMNS.covering(selection.of(Worker)) if selection else WORKER_COLUMNS.whole
    return fleet.store.related(tenant, _by_id, worker_id, fleet, columns)


async def _by_id(
    reader: Reader, ids: list[str], fleet: Fleet, columns: Projection[Worker]
) -> dict[str, Worker | None]:
    stored = await columns.find(reader, columns.select_by_keys, keys=ids)
    return {worker.id: worker for worker in await _all_up_to_date(fleet, reader.tenant, stored)}


async def _observed_apart(fleet: Fleet, tenant: str, worker_id: str) -> Worker | None:
    stored = await fleet.store.get(tenant, WORKERS, worker_id)
    return stored and await up_to_date(fleet, tenant, stored)


async def worker_by_subject(fleet: Fleet, tenant: str, subject: Subject) -> Worker | None:
    fleet.limits.check_id("subject.ref", subject.ref)
    stored = (await queries.by_subjects(fleet.store.reader(tenant), [subject])).get(subject)
    return stored and await up_to_date(fleet, tenant, stored)


async def authorize_bid(fleet: Fleet, caller: Caller, worker_id: str) -> Worker:
    fleet.limits.check_id("workerId", worker_id)
    stored = await fleet.store.get(caller.tenant, WORKERS, worker_id)
    return await up_to_date(fleet, caller.tenant, registry.authorize(stored, caller))


async def workers(
    fleet: Fleet,
    tenant: str,
    wanted: WorkerFilter,
    ordering: Ordering,
    first: int,
    after: str | None,
    as_of: Cursor | None,
    selection: Selection,
) -> Page[Worker]:
    """`as_of` is a head that was read beforehand, so that a stream from it can miss nothing."""
    wanted.check(fleet.limits)
    fleet.limits.check_first(first)
    columns = WORKER_COLUMNS.covering(selection.of(Worker) | {ordering.attribute})
    start = ordering.parse_cursor(after)
    found = await stored_page(fleet, tenant, wanted, ordering, start, first + 1, columns)
    count = partial(fleet.store.scan, tenant, queries.count, wanted)
    nodes = await _all_up_to_date(fleet, tenant, found[:first])
    return Page(nodes, len(found) > first, after is not None, as_of, count, ordering.cursor_of)


def stored_page(
    fleet: Fleet,
    tenant: str,
    wanted: WorkerFilter,
    ordering: Ordering,
    after: SortKey | None,
    limit: int,
    columns: Projection[Worker] = WORKER_COLUMNS.whole,
) -> Awaitable[list[Worker]]:
    if worker_pages.may_scan(wanted, ordering):
        return fleet.store.scan(tenant, worker_pages.page, wanted, ordering, after, limit, columns)
    return worker_pages.page(fleet.store.reader(tenant), wanted, ordering, after, limit, columns)


async def worker_stats(fleet: Fleet, tenant: str, wanted: WorkerFilter) -> WorkerStats:
    wanted.check(fleet.limits)
    return await fleet.store.scan(tenant, queries.statistics, wanted)


def stats_of_selector(fleet: Fleet, tenant: str, selector: Selector) -> Awaitable[WorkerStats]:
    return fleet.store.scan_in_series(tenant, queries.statistics, selector.as_filter)


async def history(
    fleet: Fleet, tenant: str, worker_id: str, first: int, before: Cursor | None
) -> list[Change]:
    fleet.limits.check_first(first)
    wanted = History((Topic.WORKER, Topic.READINESS), first, newest_first=True, beyond=before)
    return await fleet.store.related(tenant, log.histories, worker_id, wanted, rows=first)


async def eligibility_at(fleet: Fleet, tenant: str, worker_id: str, time: datetime) -> Eligibility | None:
    if time < fleet.store.clock.now() - fleet.policy.retention:
        return None
    return await fleet.store.related(tenant, _eligibility_at, worker_id, time)


async def observe_for_write(fleet: Fleet, tenant: str, worker_id: str) -> Observations:
    """A fresh observation for a command to bring to the writer, if the worker needs one."""
    worker = await fleet.store.get(tenant, WORKERS, worker_id) if fleet.directory.is_remote else None
    refs = [worker.subject_ref] if worker and worker.has_recipient else []
    return await fleet.directory.observe_for_write(tenant, refs)


async def up_to_date(fleet: Fleet, tenant: str, worker: Worker) -> Worker:
    if worker.has_recipient:
        return (await _all_up_to_date(fleet, tenant, [worker]))[0]
    return worker.as_of(fleet.store.clock.now())


async def _all_up_to_date(fleet: Fleet, tenant: str, stored: Sequence[Worker]) -> list[Worker]:
    refs = [worker.subject_ref for worker in stored if worker.has_recipient]
    seen = await fleet.directory.observe(tenant, refs) if refs else {}
    now = fleet.store.clock.now()
    return [
        worker.observing(seen[worker.subject_ref]) if refs and worker.has_recipient else worker.as_of(now)
        for worker in stored
    ]


async def _eligibility_at(reader: Reader, ids: list[str], time: datetime) -> dict[str, Eligibility | None]:
    # The change that was in force may have been pruned, but the next one says what it replaced; with no
    # next one, the row does. Each read guards the one before it against a commit in between.
    answers: dict[str, Eligibility | None] = {
        worker.id: worker.eligibility for worker in (await reader.get_many(WORKERS, ids)).values()
    }
    wanted = History((Topic.READINESS,), 1, newest_first=False, beyond=time)
    for change in chain.from_iterable((await log.histories(reader, ids, wanted)).values()):
        assert isinstance(change, ReadinessChanged)
        answers[change.worker_id] = change.previous_eligibility
    return answers if time >= (await log.oldest_stamp(reader)).at else {}
