"""Searches the tree of lanes for a worker's best task, and repairs what would slow the next search."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, islice, zip_longest
from typing import TypeVar

from muster.fleet.work import buckets
from muster.fleet.work.lanes import Lanes
from muster.fleet.work.offers import Offers
from muster.fleet.work.queues import Queues
from muster.fleet.work.shortages import Shortages
from muster.model.work.lanes import Choice, Level, Node, flow_node, top_line
from muster.model.work.queues import Offer
from muster.model.work.throttles import ThrottleUse
from muster.model.workers import Worker
from muster.store.queries.queues import NODES, QUEUES
from muster.store.transaction import Transaction

T = TypeVar("T")

_MOST_REPAIRS = 200
_WIDEST = 512
_FEW_LANES = 8
"""A search unparks at most this many lanes, and parks only more for a promise. So it never undoes itself."""
_FEW_GATES = 2
FEW_QUEUES = 32


class Unfinished(Exception):
    """The search has repaired as much of the tree as one command should, and goes on in another."""


async def read_ahead(tx: Transaction, pollers: Sequence[Worker], width: int) -> list[Offer]:
    """Reads the best `width` nodes of each level. Returns the offers under them, the likeliest first."""
    lanes, sides = Lanes.of(tx), (True, False)
    tops = [[line for is_keyed in sides for line in top_lines(tx, each, is_keyed)] for each in pollers]
    await lanes.read(chain(*tops), max(width, FEW_QUEUES) + 1)
    gates = {line: await lanes.front(line) for line in set(chain(*tops))}
    known = await tx.get_many(QUEUES, {gate.terms.queue_id for each in gates.values() for gate in each})
    matching = (
        [gate for gate in gates[line] if known[gate.terms.queue_id].selector.admits(worker)]
        for worker, lines in zip(pollers, tops, strict=True)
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


class LaneSearch:
    """The part of a `FairSearch` that covers the lanes."""

    def __init__(self, tx: Transaction, worker: Worker, shortages: Shortages) -> None:
        self._tx, self._worker, self._shortages = tx, worker, shortages
        self._lanes = Lanes.of(tx)
        self.passed: set[str] = set()
        """The ids of the work that the search has already yielded."""
        self._promised: Counter[tuple[str | None, ThrottleUse]] = Counter()
        self._promised_away: dict[str, set[str]] = defaultdict(set)
        """The lanes that were skipped for a promise, by the gate at which they would be parked."""
        self._width, self._repairs = 2, 0

    def promise(self, choice: Choice) -> None:
        """Counts a task against its throttles, since another poll awaits a machine for it.

        So polls ask for no more machines than the throttles would let run.
        """
        if choice.terms:
            self._promised.update((choice.offer.pool_name, use) for use in choice.terms.throttles)

    async def best(self, best: Choice | None, *, is_keyed: bool) -> Choice | None:
        """The best task of the keyed or unkeyed lanes, or `best` if better. May raise `Unfinished`."""
        for line in top_lines(self._tx, self._worker, is_keyed):
            best = await self._best_in(line, best)
        return best

    async def _best_in(self, line: str, best: Choice | None = None) -> Choice | None:
        """The best task under this line, or `best` if it is better."""
        seen: set[str] = set()
        parked = 0
        while (node := await self._lanes.first(line, but=seen)) and (
            best is None or node.bound <= best.bound
        ):
            seen.add(node.id)
            is_parked_gate = node.level is Level.GATE and bool(node.parked_on)
            parked += is_parked_gate
            if is_parked_gate and parked > _FEW_GATES and (common := await self._unpark(node)):
                seen -= {gate.id for gate in common}
            elif (found := await self._best_under(node)) and (best is None or found[:2] < best[:2]):
                best = found
        return best

    async def _unpark(self, gate: Node) -> list[Node]:
        """Removes the gate of a key that was once full, which every later search would have to visit."""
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
        # Setting its children aside may have changed or removed the node.
        if (left := await self._tx.get(NODES, node.id)) and await self._lanes.tighten(left):
            self._count_repair()
        return found

    async def _best_of_flow(self, flow: Node) -> Choice | None:
        bound = await self._lanes.bound_in(flow, flow.bound)
        found = await self._best_in(flow.own_line)
        return found._replace(bound=bound) if found and flow.terms.fairness_key is not None else found

    async def _first_in(self, lane: Node) -> Choice | None:
        offer = await Offers.of(self._tx).first(lane.id, but=self.passed)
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
        """A throttle key whose room is all promised to tasks for which other polls await machines."""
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
        """Parks the lanes of one throttle key once there are many, so that searches skip them at once."""
        alike = self._promised_away[flow_node(lane.terms, lane.parked_on_with(use)).parent]
        alike.add(lane.id)
        if len(alike) <= _FEW_LANES:
            return
        await self._read_on(lane)
        for each in (await self._tx.get_many(NODES, alike)).values():
            if use not in each.parked_on:
                await self._lanes.park(each, each.parked_on_with(use))
        self._count_repair()

    async def _read_on(self, node: Node) -> None:
        """Reads a wider part of the tree once the search has passed what was read ahead."""
        is_lane = node.level is Level.LANE
        is_read = Offers.of(self._tx).front(node.id) if is_lane else self._lanes.has_read(node.own_line)
        if not is_read and self._width < _WIDEST:
            self._width *= 4
            await read_ahead(self._tx, [self._worker], self._width)

    def _count_repair(self) -> None:
        self._repairs += 1
        if self._repairs > _MOST_REPAIRS:
            raise Unfinished


def top_lines(tx: Transaction, worker: Worker, is_keyed: bool) -> list[str]:
    return [top_line(anchor, is_keyed=is_keyed) for anchor in Queues.of(tx).anchors_of(worker)]


def _in_turn(lists: Iterable[Sequence[T]], most: int) -> list[T]:
    """The first of each list, then the second of each, with no repeats."""
    interleaved = (each for row in zip_longest(*lists) for each in row if each is not None)
    return list(islice(dict.fromkeys(interleaved), most))


def _depth(width: int, parents: Sequence[Node]) -> int:
    """How deep to read each parent: its share of `width`, and one more to give its next bound."""
    return 1 + -(-width // max(len(parents), 1))
