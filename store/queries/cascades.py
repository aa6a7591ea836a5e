"""The children that are to end because their parent has, or to come back because it has been retried."""

import sqlalchemy as sa

from muster.model.work.states import EndReason, WorkState
from muster.store import tables
from muster.store.queries.work import WORK
from muster.store.reader import Condition, Statement, tenant_has
from muster.store.tables.expressions import named, unindexed

_c = WORK.c
_IS_CASCADING = _c.cascade_after.is_not(None)

HAS_CASCADES = tenant_has(tables.work, _IS_CASCADING)
PARENTS = WORK.select_ids.where(_IS_CASCADING)


def _children(*conditions: Condition) -> Statement:
    following = (_c.parent_id == sa.bindparam("parent_id"), _c.id > sa.bindparam("after"))
    return WORK.select_ids.where(*following, unindexed(conditions)).order_by(_c.id)


_ENDS_WITH_PARENT = named(_c.stop_reason, [EndReason.PARENT_ENDED]) & ~named(_c.state, [WorkState.COMPLETED])

# Children stop because their parent has ended, and come back because it has been retried.
TO_STOP = _children(_c.ended_at.is_(None), _c.stop_reason.is_(None), ~_c.detached)
TO_BRING_BACK = _children(_ENDS_WITH_PARENT | _c.is_unheard)
