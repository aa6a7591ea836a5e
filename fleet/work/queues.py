"""Counts the tasks in each queue, indexes a new queue under anchors, and finds a worker's queues."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from muster.model.limits import Limits
from muster.model.records import replace
from muster.model.selectors import Selector, anchors_of, least_crowded, traits_of
from muster.model.work.lines import queue_id_of
from muster.model.work.queues import NO_OFFER, BacklogSize, Bound, Offer, TaskQueue
from muster.model.work.records import Work
from muster.model.work.states import WorkState
from muster.model.workers import Worker
from muster.store.queries import queues
from muster.store.queries.queues import (
    BACKLOG_SIZES,
    QUEUES,
    Best,
    add_queue,
    best_at_anchors,
    count_at_anchors,
    reads_of_best,
    set_bound,
)
from muster.store.transaction import Read, Transaction, read_by_keys
from muster.store.writer import first_reads

_EMPTY = BacklogSize()
READ_SIZE = read_by_keys(BACKLOG_SIZES, [_EMPTY.id])
_FIRST_PAGE = 32
_MOST_COUNTED = 1_000
"""Anchors with more queues than this are taken to be equally crowded."""


@dataclass
class _Page:
    """The best queues at one anchor."""

    queues: dict[str, TaskQueue]
    limit: int
    horizon: Bound
    """No queue beyond this page has a better task. `NO_OFFER` if the page has all the queues."""


@first_reads(lambda wanted: [read_by_keys(QUEUES, [queue_id_of(*each) for each in set(wanted)]), READ_SIZE])
async def prepare(tx: Transaction, wanted: list[tuple[Selector, str | None]]) -> None:
    """Reads, once for a whole commit, what tasks with these selectors and pools need to join their queues."""
    selectors = {queue_id_of(selector, pool): selector for selector, pool in wanted}
    present = await tx.get_many(QUEUES, selectors)
    await Queues.of(tx).count_for(each for queue_id, each in selectors.items() if queue_id not in present)
    await _size(tx)


async def load(tx: Transaction, found: Iterable[Work]) -> None:
    if await tx.get_many(QUEUES, {work.queue_id for work in found if work.is_task}):
        await _size(tx)


async def check_room(limits: Limits, tx: Transaction, task: Work, *, is_new: bool) -> None:
    size, queue = await _size(tx), await tx.get(QUEUES, task.queue_id)
    if is_new and size.queued >= limits.queued_tasks:
        raise limits.exceeded("queued_tasks", "The number of queued tasks")
    if not (queue and queue.queued) and size.queues >= limits.task_queues:
        raise limits.exceeded("task_queues", "The number of different selectors and pools with queued tasks")


async def move(tx: Transaction, before: Work | None, work: Work) -> None:
    if not work.is_task:
        return
    was_queued, is_queued = bool(before and before.state is WorkState.QUEUED), work.state is WorkState.QUEUED
    has_moved = before is None or before.selector != work.selector
    if before and was_queued and (has_moved or not is_queued):
        await _count(tx, before, -1)
    # Lists find a task through its queue's row, whatever its state.
    if has_moved or (is_queued and not was_queued):
        await _count(tx, work, int(is_queued))
    if is_queued and work.line == work.queue_id:
        await Queues.of(tx).offer(work)


async def has_lanes(tx: Transaction) -> bool:
    return (await _size(tx)).lanes > 0


async def count_lanes(tx: Transaction, change: int) -> None:
    size = await _size(tx)
    tx.put(BACKLOG_SIZES, replace(size, lanes=size.lanes + change))


async def _count(tx: Transaction, task: Work, change: int) -> None:
    size = await _size(tx)
    queue = await tx.get(QUEUES, task.queue_id) or await Queues.of(tx).create_for(task)
    had = queue.queued
    queue = tx.put(QUEUES, replace(queue, queued=had + change, used_at=tx.now))
    if not queue.queued:
        set_bound(tx, queue, NO_OFFER)
    count = size.queues + bool(queue.queued) - bool(had)
    tx.put(BACKLOG_SIZES, replace(size, queued=size.queued + change, queues=count))


async def _size(tx: Transaction) -> BacklogSize:
    return await tx.get(BACKLOG_SIZES, _EMPTY.id) or _EMPTY


def _first_page(pollers: int) -> int:
    return _FIRST_PAGE + 2 * pollers


class Queues:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._pages: dict[str, _Page] = {}
        self._read_early: list[tuple[Best, int]] = []
        self._counts: dict[str, int] = {}
        self._anchors_by_worker: dict[tuple[str, int], tuple[str, ...]] = {}

    @classmethod
    def of(cls, tx: Transaction) -> "Queues":
        return tx.working_copy(cls)

    @classmethod
    def early_reads(cls, at: Collection[str], pollers: int) -> list[Read]:
        """The first pages at these anchors. `read_for` must follow before anything is written."""
        limit = _first_page(pollers)
        return reads_of_best(at, limit, lambda tx, best: cls.of(tx)._read_early.append((best, limit)))

    async def count_for(self, selectors: Iterable[Selector]) -> None:
        traits = {trait for selector in selectors for clause in selector.clauses for trait in clause}
        if unknown := set(anchors_of(traits)) - self._counts.keys():
            self._counts |= await count_at_anchors(self._tx, unknown, _MOST_COUNTED)

    async def create_for(self, task: Work) -> TaskQueue:
        await self.count_for([task.selector])
        chosen = least_crowded(map(anchors_of, task.selector.clauses), self._counts)
        for anchor in chosen:
            self._counts[anchor] += 1
        queue = TaskQueue(task.queue_id, task.selector, task.pool_name, 0, self._tx.now, chosen)
        return add_queue(self._tx, queue)

    async def offer(self, task: Work) -> None:
        """Lowers a queue's bound for a task that has joined its line."""
        queue, bound = await self._tx.require(QUEUES, task.queue_id), Offer.of(task).bound
        if bound < queue.bound:
            set_bound(self._tx, queue, bound)
            for anchor in self._pages.keys() & queue.anchors:
                self._pages[anchor].queues[queue.id] = queue

    async def tighten(self, queue_ids: Collection[str]) -> None:
        if queue_ids:
            for queue_id, bound in (await queues.bounds(self._tx, list(queue_ids))).items():
                set_bound(self._tx, await self._tx.require(QUEUES, queue_id), bound)

    async def read_for(self, workers: Collection[Worker]) -> None:
        while self._read_early:
            await self._keep(*self._read_early.pop())
        if unread := {anchor for each in workers for anchor in self.anchors_of(each)} - self._pages.keys():
            await self._read(unread, _first_page(len(workers)))

    async def read_more(self, at: Collection[str]) -> None:
        await self._read(at, 4 * max(self._pages[anchor].limit for anchor in at))

    def read_at(self, at: Iterable[str]) -> dict[str, TaskQueue]:
        """The queues read so far at these anchors, with the counts and bounds that they had then."""
        return {queue.id: queue for anchor in at for queue in self._pages[anchor].queues.values()}

    def matching(self, worker: Worker) -> list[TaskQueue]:
        """The worker's queues, among those read so far."""
        return [
            each for each in self.read_at(self.anchors_of(worker)).values() if each.selector.admits(worker)
        ]

    def horizon(self, worker: Worker) -> Bound:
        """Any task of the worker's that is better than this is in a queue that has been read."""
        return min(self._pages[anchor].horizon for anchor in self.anchors_of(worker))

    def unread_before(self, worker: Worker, bound: Bound) -> list[str]:
        """The worker's anchors whose unread queues may have a task as good as this."""
        horizons = ((anchor, self._pages[anchor].horizon) for anchor in self.anchors_of(worker))
        return [anchor for anchor, horizon in horizons if horizon <= bound and horizon != NO_OFFER]

    def anchors_of(self, worker: Worker) -> tuple[str, ...]:
        version = worker.id, worker.record_version  # Any change to its traits raises the version.
        if (known := self._anchors_by_worker.get(version)) is None:
            known = self._anchors_by_worker[version] = anchors_of(traits_of(worker))
        return known

    async def _read(self, at: Collection[str], limit: int) -> None:
        await self._keep(await best_at_anchors(self._tx, at, limit), limit)

    async def _keep(self, found: Best, limit: int) -> None:
        read = await self._tx.get_many(QUEUES, {each for bounds in found.values() for each in bounds})
        for anchor, bounds in found.items():
            horizon = max(bounds.values()) if len(bounds) == limit else NO_OFFER
            self._pages[anchor] = _Page({each: read[each] for each in bounds}, limit, horizon)
