"""Updates the tree of lanes as tasks come and go, and caches the fronts of it that this commit has read."""

from collections.abc import Collection, Container, Iterable
from typing import Any

from muster.fleet.work import queues
from muster.fleet.work.offers import Offers
from muster.model.records import replace
from muster.model.work.lanes import Level, Listing, Node, Turn, Uses, flow_node, gate_nodes, turn_id
from muster.model.work.lines import LaneTerms
from muster.model.work.queues import NO_OFFER, Bound, Fronts, Offer
from muster.model.work.records import Work
from muster.store.queries.pools import WORKSPACES
from muster.store.queries.queues import NODES, QUEUES, TURNS, node_fronts
from muster.store.transaction import Transaction


class Lanes:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._fronts = Fronts[Listing]()

    @classmethod
    def of(cls, tx: Transaction) -> "Lanes":
        return tx.working_copy(cls)

    # Reading.

    async def load(self, wanted: Collection[LaneTerms]) -> None:
        """Loads the rows that tasks need in order to join or leave these lanes."""
        tx = self._tx
        lanes = await tx.get_many(NODES, [terms.id for terms in wanted])
        await tx.get_many(WORKSPACES, {terms.workspace_id for terms in wanted if terms.workspace_id})
        await self.load_above(
            [(each, lane.parked_on if (lane := lanes.get(each.id)) else ()) for each in wanted]
        )

    async def load_above(self, paths: Collection[tuple[LaneTerms, Uses]]) -> None:
        """Loads the flows, gates and turns of lanes with these terms, as if parked on these uses."""
        tx, above = self._tx, []
        known = await tx.get_many(QUEUES, {terms.queue_id for terms, _ in paths})
        for terms, parked_on in paths:
            anchors = known[terms.queue_id].anchors if terms.queue_id in known else ()
            above += [flow_node(terms, parked_on), *gate_nodes(terms, parked_on, anchors)]
        await tx.get_many(NODES, {node.id for node in above})
        await tx.get_many(TURNS, {each for terms, _ in paths if (each := _turn_id(terms))})

    async def read(self, lines: Iterable[str], depth: int) -> None:
        if wanted := self._fronts.lacking(lines, depth):
            found = await node_fronts(self._tx, wanted, depth)
            for line, nodes in found.items():
                self._fronts.keep(line, list(map(_listing, nodes)), depth)
            named = {node.terms.workspace_id for nodes in found.values() for node in nodes}
            await self._tx.get_many(WORKSPACES, filter(None, named))

    def has_read(self, line: str) -> bool:
        return line in self._fronts

    async def front(self, line: str) -> list[Node]:
        """The nodes of a line, as far as it has been read."""
        return [await self._tx.require(NODES, each.id) for each in self._fronts[line].entries]

    async def first(self, line: str, but: Container[str] = ()) -> Node | None:
        if not self.has_read(line):
            await self.read([line], 2)
        while True:
            front = self._fronts[line]
            if listing := next((each for each in front.entries if each.id not in but), None):
                return await self._tx.require(NODES, listing.id)
            if front.is_whole:
                return None
            await self.read([line], 4 * (len(front.entries) + 4))

    # Tasks coming and going.

    async def move(self, before: Work | None, work: Work) -> Node | None:
        """Returns the lane, if the task has opened a new one."""
        left, joined, opened = before and before.lane, work.lane, None
        # Joining comes first, so that a key whose only task moves keeps its turn.
        if joined:
            lane = await self._tx.get(NODES, joined.id)
            if lane is None:
                lane = opened = await self._open(joined)
            lane = self._change(lane, size=lane.size + (joined != left))
            await self.lower(lane, Offer.of(work).bound)
        if left and left != joined:
            await self._leave(await self._tx.require(NODES, left.id))
        return opened and await self._tx.require(NODES, opened.id)

    async def _open(self, terms: LaneTerms) -> Node:
        await queues.count_lanes(self._tx, 1)
        flow = await self._enter_flow(terms, ())
        return self._put(None, Node(terms.id, Level.LANE, flow.id, terms, ()))

    async def _leave(self, lane: Node) -> None:
        if lane.size > 1:
            await self.tighten(self._change(lane, size=lane.size - 1))
            await self._tighten_above(lane)
        else:
            await queues.count_lanes(self._tx, -1)
            self._remove(lane)
            await self._leave_flow(lane)

    async def _enter_flow(self, terms: LaneTerms, parked_on: Uses) -> Node:
        tx, empty = self._tx, flow_node(terms, parked_on)
        if flow := await tx.get(NODES, empty.id):
            return self._change(flow, size=flow.size + 1)
        if key := _turn_id(terms):
            turn = await tx.get(TURNS, key) or Turn(key, tx.cursor.position)
            tx.put(TURNS, replace(turn, flows=turn.flows + 1))
        for gate in await self._gates_of(empty):
            self._put(gate if gate.size else None, replace(gate, size=gate.size + 1))
        return self._put(None, replace(empty, size=1))

    async def _leave_flow(self, lane: Node) -> None:
        tx = self._tx
        flow = await tx.require(NODES, lane.parent)
        if flow.size > 1:
            self._change(flow, size=flow.size - 1)
            await self._tighten_above(lane)
            return
        self._remove(flow)
        if key := _turn_id(flow.terms):
            turn = await tx.require(TURNS, key)
            if turn.flows > 1:
                tx.put(TURNS, replace(turn, flows=turn.flows - 1))
            else:
                tx.remove(TURNS, key)
        for gate in await self._gates_of(flow):
            if gate.size > 1:
                await self.tighten(self._change(gate, size=gate.size - 1))
            else:
                self._remove(gate)

    # Setting aside.

    async def park(self, lane: Node, on: Uses) -> list[Node]:
        """Moves a lane to the gate for these uses, or with none back to the common one. Returns that gate."""
        flow = await self._enter_flow(lane.terms, on)
        moved = self._change(lane, parent=flow.id, parked_on=on)
        await self._leave_flow(lane)
        await self._lower_above(moved)
        return await self._gates_of(flow)

    async def unpark(self, gate: Node, most: int) -> list[Node]:
        """Moves a gate's lanes back to the common gate, and returns that. Does nothing with over `most`."""
        if gate.size > most:
            return []
        await self.read([gate.own_line], most + 1)
        flows = await self.front(gate.own_line)
        if sum(flow.size for flow in flows) > most:
            return []
        # If the gate is shut at another anchor, polls sleep until they hear that it has been reopened.
        if any(each.shut_by for each in await self._gates_of(gate)):
            return []
        await self.read([flow.own_line for flow in flows], most + 1)
        common = []
        for lane in [lane for flow in flows for lane in await self.front(flow.own_line)]:
            common = await self.park(lane, ())
        return common

    def shut(self, gate: Node, by: str) -> None:
        self._change(gate, shut_by=by)

    async def reopen(self, shut_by: str) -> set[str]:
        """Returns the ids of the gates' queues."""
        opened = []
        while gate := await self.first(shut_by):
            opened.append(self._change(gate, shut_by=None))
            if not self._fronts[shut_by].entries:
                await self.read([shut_by], 4 * len(opened))
        return {gate.terms.queue_id for gate in opened}

    # Bounds.

    async def lower(self, lane: Node, bound: Bound) -> None:
        if bound < lane.bound:
            await self._lower_above(self._change(lane, rank=bound[0], turn=bound[1], overdue_at=None))

    async def _lower_above(self, lane: Node) -> None:
        flow = await self._tx.require(NODES, lane.parent)
        if (bound := await self.bound_in(flow, lane.bound)) < flow.bound:
            for node in (flow, *await self._gates_of(flow)):
                if bound < node.bound:
                    self._change(node, rank=bound[0], turn=bound[1])

    async def bound_in(self, flow: Node, of_task: Bound) -> Bound:
        """A keyed task stands where its key's turn does."""
        key = _turn_id(flow.terms)
        if key is None or of_task == NO_OFFER:
            return of_task
        return flow.terms.rank, (await self._tx.require(TURNS, key)).position

    async def tighten(self, node: Node) -> bool:
        """Raises a node's bound to its best child's, if that has been read. Returns whether it moved."""
        is_lane = node.level is Level.LANE
        front = Offers.of(self._tx).front(node.id) if is_lane else self._fronts.get(node.own_line)
        if front is None or front.lacks(1):
            return False
        bound = front.entries[0].bound if front.entries else NO_OFFER
        if node.level is Level.FLOW:
            bound = await self.bound_in(node, bound)
        if bound <= node.bound:
            return False
        # A front leaves out overdue tasks, which count again if a clock that was ahead goes back.
        has_overdue = is_lane and bound == NO_OFFER
        self._change(node, rank=bound[0], turn=bound[1], overdue_at=self._tx.now if has_overdue else None)
        return True

    async def _tighten_above(self, lane: Node) -> None:
        flow = await self._tx.require(NODES, lane.parent)
        if await self.tighten(flow):
            for gate in await self._gates_of(flow):
                await self.tighten(gate)

    # Rows.

    async def _gates_of(self, flow: Node) -> list[Node]:
        """The gate's node at each anchor. A node that is not stored has size 0."""
        queue = await self._tx.require(QUEUES, flow.terms.queue_id)
        empty = gate_nodes(flow.terms, flow.parked_on, queue.anchors)
        stored = await self._tx.get_many(NODES, [gate.id for gate in empty])
        return [stored.get(gate.id, gate) for gate in empty]

    def _change(self, node: Node, **fields: Any) -> Node:
        return self._put(node, replace(node, **fields))

    def _put(self, before: Node | None, node: Node) -> Node:
        if before is None or (before.line, before.bound) != (node.line, node.bound):
            if before:
                self._fronts.remove(before.line, _listing(before))
            self._fronts.add(node.line, _listing(node))
        return self._tx.put(NODES, node)

    def _remove(self, node: Node) -> None:
        self._fronts.remove(node.line, _listing(node))
        self._tx.remove(NODES, node.id)


def _listing(node: Node) -> Listing:
    return Listing(node.bound, node.id)


def _turn_id(terms: LaneTerms) -> str | None:
    return None if terms.fairness_key is None else turn_id(terms.queue_id, terms.rank, terms.fairness_key)
