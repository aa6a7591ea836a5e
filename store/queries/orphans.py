"""The children that are to end because their parent has."""

import sqlalchemy as sa

from muster.model.delegations import CANCELLATIONS
from muster.store import tables
from muster.store.queries.delegations import DELEGATIONS
from muster.store.reader import TENANT, Condition, Reader, Statement, tenant_has
from muster.store.tables.expressions import named

_HAS_ORPHANS = DELEGATIONS.c.orphans_after.is_not(None)

HAS_ORPHANS = tenant_has(tables.delegations, _HAS_ORPHANS)
PARENTS = DELEGATIONS.select_ids.where(_HAS_ORPHANS)


def _attached(table: sa.Table, *conditions: Condition) -> Statement:
    c = table.c
    of_parent = (c.tenant == TENANT, c.parent_id == sa.bindparam("parent_id"), c.id > sa.bindparam("after"))
    return sa.select(c.id).where(*of_parent, c.ended_at.is_(None), ~c.detached, *conditions).order_by(c.id)


_cause = tables.tasks.c.abort_cause
DELEGATIONS_TO_STOP = _attached(
    tables.delegations, DELEGATIONS.c.task_id.is_(None), ~DELEGATIONS.c.stop_requested
)
TASKS_TO_CANCEL = _attached(tables.tasks, _cause.is_(None) | ~named(_cause, CANCELLATIONS))


async def any_left(reader: Reader, parent_id: str) -> bool:
    for children in (DELEGATIONS_TO_STOP, TASKS_TO_CANCEL):
        if await reader.rows(children.limit(1), parent_id=parent_id, after=""):
            return True
    return False
