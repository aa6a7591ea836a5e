"""The tree in which polls find the tasks that have a fairness key, throttles or a workspace.

Tasks with the same terms stand in a *lane*. The lanes of one fairness key and priority form a *flow*, and
flows take turns. A *gate* has the flows of one queue that name the same throttles, so that one write sets
them all aside. A lane whose own key of a throttle is full is *parked*: it moves to a gate for that key,
and for any that it was parked on before, so that keys which fill in turn do not move it back and forth.
"""

from datetime import datetime
from enum import auto
from typing import NamedTuple

from muster.model.ids import digest
from muster.model.records import Name, record
from muster.model.work.lines import LaneTerms
from muster.model.work.queues import NO_OFFER, Bound, Offer
from muster.model.work.throttles import ThrottleUse

Uses = tuple[ThrottleUse, ...]


class Level(Name):
    GATE = auto()
    FLOW = auto()
    LANE = auto()


@record
class Node:
    id: str
    """A gate has a node at each anchor of its queue, whose id adds that anchor to the gate's."""
    level: Level
    parent: str
    terms: LaneTerms
    """The terms of the lane that the node was made for. Only what all its lanes share is read."""
    parked_on: Uses
    size: int = 0
    """The number of children. A node is removed with its last child."""
    rank: int = NO_OFFER[0]
    turn: int = NO_OFFER[1]
    shut_by: str | None = None
    """For a gate that is set aside, the id of the bucket or the pause that it waits for."""
    overdue_at: datetime | None = None
    """When a poll found only overdue tasks in a lane, and raised its bound past them."""

    @property
    def bound(self) -> Bound:
        """No task under the node comes before this. The next poll raises a bound that is too low."""
        return self.rank, self.turn

    @property
    def line(self) -> str | None:
        """The line in which the node is listed."""
        return self.shut_by or (None if self.bound == NO_OFFER else self.parent)

    @property
    def own_line(self) -> str:
        """The line in which the node's children are listed."""
        return self.id.partition(":")[0]

    def parked_on_with(self, use: ThrottleUse) -> Uses:
        return tuple(each for each in self.terms.throttles if each == use or each in self.parked_on)

    @property
    def throttles(self) -> tuple[ThrottleUse, ...]:
        """The uses that are checked here: at a gate those that all its lanes share, at a lane the rest."""
        if self.level is Level.FLOW:
            return ()
        at_gate = self.level is Level.GATE
        return tuple(
            use for use in self.terms.throttles if (use.key is None or use in self.parked_on) == at_gate
        )


@record
class Turn:
    """A fairness key's place among those of one queue and priority."""

    id: str
    position: int
    """The position in the log at which the key joined or was last served."""
    flows: int = 0


class Listing(NamedTuple):
    """A node in its line. The best sorts first."""

    bound: Bound
    id: str


class Choice(NamedTuple):
    """A task that a worker could take. The best sorts first."""

    bound: Bound
    """The task's rank, with its key's turn, or with its own arrival if it has no key."""
    offer: Offer
    terms: LaneTerms | None = None


def keyed_goes_first(keyed: Choice, unkeyed: Choice, unkeyed_turn: int) -> bool:
    """Work with no key shares a turn: the later of its oldest task's arrival and `unkeyed_turn`."""
    return keyed.bound <= (unkeyed.offer.rank, max(unkeyed.offer.arrival, unkeyed_turn))


def top_line(anchor: str, *, is_keyed: bool) -> str:
    """Keyed and unkeyed gates are listed apart, since only the keyed are ordered by turns."""
    return ("keyed:" if is_keyed else "unkeyed:") + anchor


def gate_nodes(terms: LaneTerms, parked_on: Uses, anchors: tuple[str, ...]) -> list[Node]:
    """A new, empty node of the gate for each anchor."""
    gate_id, is_keyed = _gate_id(terms, parked_on), terms.fairness_key is not None
    return [
        Node(f"{gate_id}:{anchor}", Level.GATE, top_line(anchor, is_keyed=is_keyed), terms, parked_on)
        for anchor in anchors
    ]


def flow_node(terms: LaneTerms, parked_on: Uses) -> Node:
    """A new, empty node of the flow."""
    gate_id = _gate_id(terms, parked_on)
    return Node(digest((gate_id, terms.rank, terms.fairness_key)), Level.FLOW, gate_id, terms, parked_on)


def turn_id(queue_id: str, rank: int, fairness_key: str) -> str:
    return digest((queue_id, rank, fairness_key))


def pause_id(throttle_name: str) -> str:
    return digest((throttle_name,))


def _gate_id(terms: LaneTerms, parked_on: Uses) -> str:
    named = tuple((use.name, use.key is None) for use in terms.throttles)
    return digest((terms.queue_id, terms.fairness_key is None, named, parked_on))
