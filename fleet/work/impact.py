"""Works out what a pause, a drain or the archive would strand. It writes nothing.

It reads the queues once and each worker at most twice, however many tasks there are.
"""

import asyncio
from collections.abc import AsyncIterator

from muster.fleet.fleet import Fleet
from muster.model.eligibility import WorkerStatus
from muster.model.work.impact import Impact, split_by_match
from muster.model.work.lists import QueueSummary
from muster.model.worker_orders import Ordering, SortKey
from muster.model.worker_requests import WorkerFilter
from muster.model.workers import Worker
from muster.store.queries import claims, task_lists, worker_pages
from muster.store.reader import Reader

_PAGE = 2_500
_ACTIVE = WorkerFilter(statuses=(WorkerStatus.ACTIVE,))


async def impact(fleet: Fleet, tenant: str, wanted: WorkerFilter) -> Impact:
    wanted.check(fleet.limits)
    return await fleet.store.statistics(tenant, _read, wanted)


async def _read(reader: Reader, wanted: WorkerFilter) -> Impact:
    """Reads no task: a queue knows its size, with the tasks that are delayed, throttled or reserved."""
    unmatched = await task_lists.queues(reader, None, 0)
    at_risk: list[QueueSummary] = []
    leaving: set[str] = set()
    open_runs = 0
    async for page in _pages(reader, wanted):
        leaving.update(worker.id for worker in page)
        open_runs += await claims.count_running(reader, [worker.id for worker in page if worker.open_claims])
        matched, unmatched = await _split(unmatched, [w for w in page if w.status is WorkerStatus.ACTIVE])
        at_risk += matched
    stranded = await _with_no_other_worker(reader, at_risk, leaving)
    return Impact(len(leaving), open_runs, tuple(sorted(stranded, key=lambda each: (-each.queued, each.id))))


async def _with_no_other_worker(
    reader: Reader, queues: list[QueueSummary], leaving: set[str]
) -> list[QueueSummary]:
    pages = _pages(reader, _ACTIVE)
    while queues and (page := await anext(pages, None)):
        _, queues = await _split(queues, [worker for worker in page if worker.id not in leaving])
    return queues


async def _split(
    queues: list[QueueSummary], workers: list[Worker]
) -> tuple[list[QueueSummary], list[QueueSummary]]:
    # Thousands of queues would hold up the event loop.
    return await asyncio.to_thread(split_by_match, queues, workers) if queues and workers else ([], queues)


async def _pages(reader: Reader, wanted: WorkerFilter) -> AsyncIterator[list[Worker]]:
    after = None
    while page := await worker_pages.page(reader, wanted, Ordering(), after, _PAGE):
        yield page
        if len(page) < _PAGE:
            return
        after = SortKey(None, page[-1].id)
