"""The work that each worker could take, read once for all the commands of a commit and kept current.

A worker is matched against queues, not tasks, and only the front of each is read. So the cost of taking work
does not grow with the backlog, and work that nobody matches slows no poll.
"""

import heapq
import math
from collections import Counter
from collections.abc import AsyncGenerator, Collection, Container, Mapping, Sequence
from datetime import datetime
from itertools import islice

from muster.fleet.prefetch import PrefetchHint
from muster.fleet.work.queues import Queues
from muster.model.work.lines import line_of
from muster.model.work.queues import NO_OFFER, Bound, Front, Fronts, Offer, in_order
from muster.model.work.records import Work
from muster.model.workers import Worker
from muster.store.queries import queues
from muster.store.transaction import Read, Transaction

_FEW_LINES = 4


class Offers:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._queues = Queues.of(tx)
        self._fronts = Fronts[Offer]()

    @classmethod
    def of(cls, tx: Transaction) -> "Offers":
        return tx.working_copy(cls)

    @classmethod
    def early_reads(cls, hints: Mapping[str, PrefetchHint], pollers: int, now: datetime) -> list[Read]:
        """What `prepare` will read, if the hint under each worker's id is right."""

        def read_of(lines: Collection[str], depth: int) -> Read:
            return queues.read_of_fronts(lines, depth, now, lambda tx, found: cls.of(tx)._keep(found, depth))

        busy = {line for each in hints.values() for line in each.lines}
        share = math.ceil(pollers / max(len(busy), 1))
        return [
            *Queues.early_reads({anchor for each in hints.values() for anchor in each.anchors}, pollers),
            read_of(set(map(line_of, hints)) - busy, 1),
            read_of(busy, 1 + min(pollers, _FEW_LINES * share)),
            queues.read_of_work_at_fronts(busy, share, now),
        ]

    async def prepare(self, pollers: Sequence[Worker]) -> list[Offer]:
        """Reads one offer for each entry of `pollers`. Returns what they will take, unless a pool is full."""
        counts = Counter(worker.id for worker in pollers)
        lines_of = await self._best_lines_of(pollers)
        demand = Counter[str]()
        for worker_id, lines in lines_of.items():
            # N polls take at most N offers, so each needs only the N of its lines that have the best heads.
            lines_of[worker_id] = heapq.nsmallest(len(pollers), filter(self._has_offers, lines), self._head)
            demand.update(dict.fromkeys(lines_of[worker_id], counts[worker_id]))
        shallow = [line for line, count in demand.items() if self._fronts[line].lacks(count + 1)]
        await self._read(shallow, 1 + max(demand.values(), default=0))

        foreseen: dict[Offer, None] = {}
        for worker_id, lines in lines_of.items():
            offers = in_order(self._fronts[line] for line in lines)
            untaken = (offer for offer in offers if offer not in foreseen)
            foreseen |= dict.fromkeys(islice(untaken, counts[worker_id]))
        return list(foreseen)

    async def for_worker(self, worker: Worker, closed_pools: Collection[str]) -> AsyncGenerator[Offer]:
        """The best first. The caller may close more pools meanwhile, but must stop if it changes work."""
        await self._queues.read_for([worker])
        heads: list[tuple[Offer, str, int]] = []
        pools: dict[str, str | None] = {}
        while True:
            fresh = {line: pool for line, pool in self._lines_of(worker).items() if line not in pools}
            pools |= fresh
            await self._read(fresh.keys() - self._fronts.keys(), 1)
            heads += [(offer, line, 0) for line in fresh if (offer := await self._at(line, 0))]
            heapq.heapify(heads)
            horizon = self._queues.horizon(worker)
            while heads and heads[0][0].bound < horizon:
                offer, line, index = heapq.heappop(heads)
                if offer.pool_name not in closed_pools:
                    yield offer
                if pools[line] not in closed_pools and (following := await self._at(line, index + 1)):
                    heapq.heappush(heads, (following, line, index + 1))
            if horizon == NO_OFFER:
                return
            next_best = heads[0][0].bound if heads else NO_OFFER
            await self._queues.read_more(self._queues.unread_before(worker, next_best))

    def front(self, line: str) -> Front[Offer] | None:
        return self._fronts.get(line)

    async def read(self, lines: Sequence[str], depth: int) -> list[Front[Offer]]:
        await self._read(self._fronts.lacking(lines, depth), depth)
        return [self._fronts[line] for line in lines]

    async def first(self, line: str, but: Container[str]) -> Offer | None:
        if line not in self._fronts:
            await self._read([line], 2)
        index = 0
        while (offer := await self._at(line, index)) and offer.id in but:
            index += 1
        return offer

    def move(self, before: Work | None, work: Work) -> None:
        if not self._fronts:
            return
        if before:
            self._fronts.remove(before.line, Offer.of(before))
        if work.deadline > self._tx.now or not work.is_task:
            self._fronts.add(work.line, Offer.of(work))

    async def _best_lines_of(self, pollers: Sequence[Worker]) -> dict[str, list[str]]:
        """Reads queues, and the heads of their lines, until each worker's best offer is among them."""
        await self._queues.read_for(pollers)
        workers = {worker.id: worker for worker in pollers}
        while True:
            lines = {worker.id: list(self._lines_of(worker)) for worker in workers.values()}
            unread = {line for each in lines.values() for line in each} - self._fronts.keys()
            # Where there are few lines, reading them in depth at once, with their work, spares round trips.
            if are_few := 0 < len(unread) <= _FEW_LINES:
                share = math.ceil(len(pollers) / max(len(unread) - 1, 1))
                self._tx.read_ahead(queues.read_of_work_at_fronts(unread, share, self._tx.now))
            await self._read(unread, 1 + len(pollers) if are_few else 1)
            anchors = {
                anchor
                for worker in workers.values()
                for anchor in self._queues.unread_before(worker, min(map(self._bound, lines[worker.id])))
            }
            if not anchors:
                return lines
            # Queues whose best tasks have been taken would otherwise fill the first page of every later poll.
            await self._queues.tighten(self._queues.read_at(anchors).keys() & self._fronts.keys())
            await self._queues.read_more(anchors)

    def _lines_of(self, worker: Worker) -> dict[str, str | None]:
        """The worker's lines, each with the pool that all its offers need, if any."""
        return {line_of(worker.id): None} | {
            queue.id: queue.pool_name for queue in self._queues.matching(worker)
        }

    def _bound(self, line: str) -> Bound:
        return self._head(line).bound if self._has_offers(line) else NO_OFFER

    def _has_offers(self, line: str) -> bool:
        return bool(self._fronts[line].entries)

    def _head(self, line: str) -> Offer:
        return self._fronts[line].entries[0]

    async def _at(self, line: str, index: int) -> Offer | None:
        if self._fronts[line].lacks(index + 1):
            await self._read([line], 4 * (index + 1))
        offers = self._fronts[line].entries
        return offers[index] if index < len(offers) else None

    async def _read(self, lines: Collection[str], depth: int) -> None:
        if lines:
            self._keep(await queues.fronts(self._tx, list(lines), depth), depth)

    def _keep(self, found: queues.Fronts, depth: int) -> None:
        for line, offers in found.items():
            self._fronts.keep(line, offers, depth)
