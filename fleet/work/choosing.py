"""The work that a worker could take, the best first: that of its queues merged with that of their lanes."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from itertools import chain, islice, zip_longest
from typing import TypeVar

from muster.fleet.work import buckets, queues
from muster.fleet.work.lanes import Lanes
from muster.fleet.work.offers import Offers
from muster.fleet.work.queues import Queues
from muster.fleet.work.shortages import Shortages
from muster.model.records import replace
from muster.model.work.lanes import Choice, Level, Node, flow_node, keyed_goes_first, top_line, turn_id
from muster.model.work.queues import Offer, TaskQueue
from muster.model.work.records import Terms, ThrottleUse, Work
from muster.model.workers import Worker
from muster.store.queries.lanes import NODES, TURNS
from muster.store.queries.queues import QUEUES
from muster.store.transaction import Transaction

T = TypeVar("T")

_MOST_REPAIRS = 200
_WIDEST = 512
_FEW_LANES = 8
"""A look unparks no gate with more, and parks no fewer for a promise. So it never undoes its own work."""
_FEW_GATES = 2
_FEW_QUEUES = 32


class Unfinished(Exception):
    """The look has mended as much of the tree as one command should, and goes on in another."""


async def read_ahead(tx: Transaction, takers: Sequence[Worker], width: int) -> list[Offer]:
    """Reads the best `width` nodes of each level. Returns the offers under them, the likeliest first."""
    lanes, sides = Lanes.of(tx), (True, False)
    tops = [[line for is_keyed in sides for line in _top_lines(tx, each, is_keyed)] for each in takers]
    await lanes.read(chain(*tops), max(width, _FEW_QUEUES) + 1)
    gates = {line: await lanes.front(line) for line in set(chain(*tops))}
    known = await tx.get_many(QUEUES, {gate.terms.queue_id for each in gates.values() for gate in each})
    matching = (
        [gate for gate in gates[line] if known[gate.terms.queue_id].selector.admits(worker)]
        for worker, lines in zip(takers, tops, strict=True)
        for line in lines
    )
    nodes = passed = _in_turn(matching, width)
    for _ in (Level.FLOW, Level.LANE):
        await lanes.read([node.own_line for node in nodes], _depth(width, nodes))
        nodes = _in_turn([await lanes.front(node.own_line) for node in nodes], width)
        passed += nodes
    await buckets.load(tx, {use for node in passed for use in node.terms.throttles})
    await lanes.load_above([(node.terms, node.parked_on) for node in passed])
    fronts = await Offers.of(tx).read([lane.id for lane in nodes], _depth(width, nodes))
    return _in_turn([front.entries for front in fronts], width)


class Choosing:
    """One look by one worker. Its caller must stop once it changes work."""

    def __init__(self, tx: Transaction, worker: Worker, shortages: Shortages) -> None:
        self._tx, self._worker, self._shortages = tx, worker, shortages
        self._lanes = Lanes.of(tx)
        self._passed: set[str] = set()
        self._promised: Counter[tuple[str | None, ThrottleUse]] = Counter()
        self._promised_away: dict[str, set[str]] = defaultdict(set)
        """The lanes that it passed over for a promise, by the gate that they would be parked at."""
        self._last: Choice | None = None
        self._rival: Terms | None = None
        """Those of the best keyed task, where it was last weighed against one with no key."""
        self._width, self._repairs = 2, 0

    async def offers(self) -> AsyncIterator[Offer]:
        """May raise `Unfinished`."""
        plain = Offers.of(self._tx).for_worker(self._worker, self._shortages.closed)
        if not await queues.has_lanes(self._tx):
            async for offer in plain:
                yield offer
            return
        head = await anext(plain, None)
        while True:
            while head and (head.id in self._passed or head.pool_name in self._shortages.closed):
                head = await anext(plain, None)
            self._last = await self._best(head and Choice(head.bound, head))
            if self._last is None:
                return
            self._passed.add(self._last.offer.id)
            yield self._last.offer

    def leave_to_another(self) -> None:
        """Another poll awaits a machine for the last offer. No more are asked for than may run."""
        if self._last and self._last.terms:
            self._promised.update((self._last.offer.pool_name, use) for use in self._last.terms.throttles)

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
        """For a place in a pool's queue: its arrival, or its key's last turn if that came later."""
        if not await queues.has_lanes(self._tx):
            return work.turn
        if work.fairness_key is None or work.reserved_until:
            turns = [queue.unkeyed_turn for queue, rank in await self._keyed_queues() if rank == work.rank]
            return max([work.turn, *turns])
        turn = await self._tx.require(TURNS, turn_id(work.queue_id, work.rank, work.fairness_key))
        return max(work.turn, turn.position)

    async def _keyed_queues(self) -> list[tuple[TaskQueue, int]]:
        """The worker's first few and the rival's, each with the rank of a gate's best task."""
        lines = _top_lines(self._tx, self._worker, is_keyed=True)
        await self._lanes.read(lines, 1)
        gates = [gate for line in lines for gate in (await self._lanes.front(line))[:_FEW_QUEUES]]
        known = await self._tx.get_many(QUEUES, {gate.terms.queue_id for gate in gates})
        found = [(known[gate.terms.queue_id], gate.rank) for gate in gates]
        if self._rival:
            found.append((await self._tx.require(QUEUES, self._rival.queue_id), self._rival.rank))
        return [(queue, rank) for queue, rank in found if queue.selector.admits(self._worker)]

    async def _best(self, plain: Choice | None) -> Choice | None:
        unkeyed, keyed = await self._best_on(plain, is_keyed=False), await self._best_on(None, is_keyed=True)
        if not (keyed and keyed.terms and unkeyed):
            return keyed or unkeyed
        self._rival = keyed.terms
        queue = await self._tx.require(QUEUES, keyed.terms.queue_id)
        return keyed if keyed_goes_first(keyed, unkeyed, queue.unkeyed_turn) else unkeyed

    async def _best_on(self, best: Choice | None, *, is_keyed: bool) -> Choice | None:
        for line in _top_lines(self._tx, self._worker, is_keyed):
            best = await self._best_in(line, best)
        return best

    async def _best_in(self, line: str, best: Choice | None = None) -> Choice | None:
        """Or `best`, if nothing there is better."""
        seen: set[str] = set()
        parked = 0
        while (node := await self._lanes.first(line, but=seen)) and (
            best is None or node.bound <= best.bound
        ):
            seen.add(node.id)
            is_parked_gate = node.level is Level.GATE and node.parked_on is not None
            parked += is_parked_gate
            if is_parked_gate and parked > _FEW_GATES and (common := await self._unpark(node)):
                seen -= {gate.id for gate in common}
            elif (found := await self._best_under(node)) and (best is None or found[:2] < best[:2]):
                best = found
        return best

    async def _unpark(self, gate: Node) -> list[Node]:
        """Each key that was once full has a gate, and every later look would have to pass them all too."""
        await self._read_on(gate)
        if common := await self._lanes.unpark(gate, _FEW_LANES):
            self._count_repair()
        return common

    async def _best_under(self, node: Node) -> Choice | None:
        if await self._is_closed(node):
            return None
        if use := await self._promised_in_full(node):
            if node.level is Level.LANE:
                await self._gather(node, use)
            return None
        await self._read_on(node)
        if await buckets.set_aside(self._tx, node):
            self._count_repair()
            return None
        if node.level is Level.LANE:
            found = await self._first_in(node)
        elif node.level is Level.GATE:
            found = await self._best_in(node.own_line)
        else:
            found = await self._best_of_flow(node)
        # Setting its children aside may have changed or removed it.
        if (left := await self._tx.get(NODES, node.id)) and await self._lanes.tighten(left):
            self._count_repair()
        return found

    async def _best_of_flow(self, flow: Node) -> Choice | None:
        bound = await self._lanes.bound_in(flow, flow.bound)
        found = await self._best_in(flow.own_line)
        return found._replace(bound=bound) if found and flow.terms.fairness_key is not None else found

    async def _first_in(self, lane: Node) -> Choice | None:
        offer = await Offers.of(self._tx).first(lane.id, but=self._passed)
        return offer and Choice(offer.bound, offer, lane.terms)

    async def _is_closed(self, node: Node) -> bool:
        if node.level is Level.FLOW:
            return False
        queue = await self._tx.require(QUEUES, node.terms.queue_id)
        if node.level is Level.GATE:
            return queue.pool_name in self._shortages.closed or not queue.selector.admits(self._worker)
        workspace_id, pool = node.terms.workspace_id, str(queue.pool_name)
        return workspace_id is not None and await self._shortages.rules_out(pool, workspace_id, node.turn)

    async def _promised_in_full(self, node: Node) -> ThrottleUse | None:
        """A use whose room is all for tasks that other polls await machines for."""
        for use in node.throttles if self._promised else ():
            queue = await self._tx.require(QUEUES, node.terms.queue_id)
            promised = self._promised[queue.pool_name, use]
            if (
                promised
                and (room := await buckets.room_in(self._tx, use)) is not None
                and 0 < room <= promised
            ):
                return use
        return None

    async def _gather(self, lane: Node, use: ThrottleUse) -> None:
        """Parks the lanes of one use once they prove many, so that later looks pass them in one step."""
        alike = self._promised_away[flow_node(lane.terms, use).parent]
        alike.add(lane.id)
        if len(alike) <= _FEW_LANES:
            return
        await self._read_on(lane)
        for each in (await self._tx.get_many(NODES, alike)).values():
            if each.parked_on != use:
                await self._lanes.park(each, use)
        self._count_repair()

    async def _read_on(self, node: Node) -> None:
        """Where the look has outrun what was read ahead, reads further, and not node by node."""
        is_lane = node.level is Level.LANE
        is_read = Offers.of(self._tx).front(node.id) if is_lane else self._lanes.has_read(node.own_line)
        if not is_read and self._width < _WIDEST:
            self._width *= 4
            await read_ahead(self._tx, [self._worker], self._width)

    def _count_repair(self) -> None:
        self._repairs += 1
        if self._repairs > _MOST_REPAIRS:
            raise Unfinished


def _top_lines(tx: Transaction, worker: Worker, is_keyed: bool) -> list[str]:
    return [top_line(anchor, is_keyed=is_keyed) for anchor in Queues.of(tx).anchors_of(worker)]


def _in_turn(lists: Iterable[Sequence[T]], most: int) -> list[T]:
    """The first of each list, then the second of each, with no repeats."""
    interleaved = (each for row in zip_longest(*lists) for each in row if each is not None)
    return list(islice(dict.fromkeys(interleaved), most))


def _depth(width: int, parents: Sequence[Node]) -> int:
    """A share of `width` for each, and one more, which is its bound once that share has been taken."""
    return 1 + -(-width // max(len(parents), 1))
