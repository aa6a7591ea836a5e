"""The workers whose drain has a step due, and what they hold."""

import sqlalchemy as sa

from muster.store import tables
from muster.store.queries.claims import CLAIMS
from muster.store.queries.work import RUNS
from muster.store.queries.workers import WORKERS
from muster.store.reader import Condition, tenant_has
from muster.store.sql.lookups import one_of

_c = WORKERS.c
_IS_DUE = _c.drain_due_at <= sa.bindparam("now")

AT_DEADLINE = _IS_DUE & _c.drain_aborted_at.is_(None)
PAST_ABORTING = _IS_DUE & _c.drain_aborted_at.is_not(None)

_IS_OPEN = CLAIMS.c.ended_at.is_(None)
_RUN_IS_DRAINED = (
    sa.select(RUNS.c.drained).where(RUNS.c.tenant == CLAIMS.c.tenant, RUNS.c.id == CLAIMS.c.run_id)
).scalar_subquery()

WORKERS_AT_DEADLINE = WORKERS.select_ids.where(AT_DEADLINE)
UNDRAINED_RUNS = sa.select(CLAIMS.c.run_id).where(
    CLAIMS.in_tenant, one_of(CLAIMS.c.worker_id, "workers"), _IS_OPEN, sa.false() == _RUN_IS_DRAINED
)
CLAIMS_PAST_ABORTING = CLAIMS.select_ids.where(
    WORKERS.in_tenant, PAST_ABORTING, CLAIMS.c.worker_id == _c.id, _IS_OPEN
)


def has_workers(step: Condition) -> Condition:
    return tenant_has(tables.workers, step)


HAS_DUE_DRAINS = has_workers(_IS_DUE)
