"""The nodes of the tree of lanes, and the turns of fairness keys."""

from collections.abc import Collection

import sqlalchemy as sa

from muster.model.work.lanes import Node, Turn
from muster.store import tables
from muster.store.reader import TENANT, Records
from muster.store.tables.expressions import PARENT, first_of_each
from muster.store.tables.flow_control import TENANT_OF_NODE
from muster.store.transaction import Transaction

NODES: Records[Node] = Records(tables.lane_nodes, Node, derived={"line": lambda node: node.line})
TURNS = Records(tables.turns, Turn)

_c = NODES.c
_IN_LINE: tuple[sa.ColumnElement[bool], ...] = (TENANT_OF_NODE == TENANT, _c.line == PARENT)
_FRONTS = NODES.select_everywhere.where(first_of_each(tables.lane_nodes, _IN_LINE, _c.rank, _c.turn, _c.id))


async def fronts(tx: Transaction, lines: Collection[str], limit: int) -> dict[str, list[Node]]:
    """The best `limit` nodes of each line, in no order."""
    found: dict[str, list[Node]] = {line: [] for line in lines}
    for node in await tx.find(NODES, _FRONTS, parents=list(lines), limit=limit):
        found[str(node.line)].append(node)
    return found
