"""The order in which a worker takes work: merges its queues with their lanes, and rotates fairness keys."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import cached_property

from muster.fleet.work import queues
from muster.fleet.work.lane_search import FEW_QUEUES, LaneSearch, top_lines
from muster.fleet.work.lanes import Lanes
from muster.fleet.work.offers import Offers
from muster.fleet.work.shortages import Shortages
from muster.model.records import replace
from muster.model.work.lanes import Choice, keyed_goes_first, turn_id
from muster.model.work.lines import LaneTerms
from muster.model.work.queues import Offer, TaskQueue
from muster.model.work.records import Work
from muster.model.workers import Worker
from muster.store.queries.queues import QUEUES, TURNS
from muster.store.transaction import Transaction


class FairSearch:
    """One search by one worker. The caller must stop iterating once it changes any work."""

    def __init__(self, tx: Transaction, worker: Worker, shortages: Shortages) -> None:
        self._tx, self._worker, self._shortages = tx, worker, shortages
        self._last: Choice | None = None
        self._rival: LaneTerms | None = None
        """The lane of the best keyed task, when that was last compared with a task that has no key."""

    @cached_property
    def _search(self) -> LaneSearch:
        return LaneSearch(self._tx, self._worker, self._shortages)

    async def offers(self) -> AsyncGenerator[Offer]:
        """Yields the best work first. Iterating may raise `Unfinished`."""
        plain = Offers.of(self._tx).for_worker(self._worker, self._shortages.closed)
        return self._with_lanes(plain) if await queues.has_lanes(self._tx) else plain

    async def _with_lanes(self, plain: AsyncGenerator[Offer]) -> AsyncGenerator[Offer]:
        async with aclosing(plain):
            head = await anext(plain, None)
            while True:
                while head and (head.id in self._search.passed or head.pool_name in self._shortages.closed):
                    head = await anext(plain, None)
                self._last = await self._best(head and Choice(head.bound, head))
                if self._last is None:
                    return
                self._search.passed.add(self._last.offer.id)
                yield self._last.offer

    def leave_to_another(self) -> None:
        """Skips the last offer, for which another poll is awaiting a machine."""
        if self._last:
            self._search.promise(self._last)

    async def end_turn(self, work: Work) -> None:
        """Sends the key of work that is being taken to the back, in each of the worker's queues."""
        tx = self._tx
        if not await queues.has_lanes(tx):
            return
        rivals = await self._keyed_queues()
        if work.fairness_key is None or work.reserved_until:
            for queue in {queue for queue, rank in rivals if rank == work.rank}:
                tx.put(QUEUES, replace(queue, unkeyed_turn=tx.cursor.position))
        if work.fairness_key is not None:
            queue_ids = {work.queue_id, *(queue.id for queue, _ in rivals)}
            turns = await tx.get_many(
                TURNS, [turn_id(each, work.rank, work.fairness_key) for each in queue_ids]
            )
            for turn in turns.values():
                tx.put(TURNS, replace(turn, position=tx.cursor.position))

    async def waits_since(self, work: Work) -> int:
        """The work's age in a pool's queue: its arrival, or its key's last turn if that came later."""
        if not await queues.has_lanes(self._tx):
            return work.turn
        if work.fairness_key is None or work.reserved_until:
            turns = [queue.unkeyed_turn for queue, rank in await self._keyed_queues() if rank == work.rank]
            return max([work.turn, *turns])
        turn = await self._tx.require(TURNS, turn_id(work.queue_id, work.rank, work.fairness_key))
        return max(work.turn, turn.position)

    async def _keyed_queues(self) -> list[tuple[TaskQueue, int]]:
        """The worker's first few queues with keyed tasks, and the rival's, each with a gate's best rank."""
        lanes, lines = Lanes.of(self._tx), top_lines(self._tx, self._worker, is_keyed=True)
        await lanes.read(lines, 1)
        gates = [gate for line in lines for gate in (await lanes.front(line))[:FEW_QUEUES]]
        known = await self._tx.get_many(QUEUES, {gate.terms.queue_id for gate in gates})
        found = [(known[gate.terms.queue_id], gate.rank) for gate in gates]
        if self._rival:
            found.append((await self._tx.require(QUEUES, self._rival.queue_id), self._rival.rank))
        return [(queue, rank) for queue, rank in found if queue.selector.admits(self._worker)]

    async def _best(self, plain: Choice | None) -> Choice | None:
        unkeyed = await self._search.best(plain, is_keyed=False)
        keyed = await self._search.best(None, is_keyed=True)
        if not (keyed and keyed.terms and unkeyed):
            return keyed or unkeyed
        self._rival = keyed.terms
        queue = await self._tx.require(QUEUES, keyed.terms.queue_id)
        return keyed if keyed_goes_first(keyed, unkeyed, queue.unkeyed_turn) else unkeyed
