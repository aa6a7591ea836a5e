"""The workers whose drain has a step due, and what they hold."""

import sqlalchemy as sa

from muster.model.claims import Claim
from muster.model.workers import Worker
from muster.store import tables
from muster.store.queries.claims import CLAIMS
from muster.store.queries.delegations import RUNS
from muster.store.queries.workers import WORKERS
from muster.store.reader import Condition, tenant_has
from muster.store.tables.expressions import one_of
from muster.store.transaction import Transaction

_c = WORKERS.c
_IS_DUE = _c.drain_due_at <= sa.bindparam("now")
_LIMIT = sa.bindparam("limit", type_=sa.Integer)

AT_DEADLINE = _IS_DUE & _c.drain_aborted_at.is_(None)
PAST_ABORTING = _IS_DUE & _c.drain_aborted_at.is_not(None)

_OPEN_CLAIMS = CLAIMS.select.where(one_of(CLAIMS.c.worker_id, "workers"), CLAIMS.c.ended_at.is_(None))
_RUN_IS_DRAINED = (
    sa.select(RUNS.c.drained).where(RUNS.c.tenant == CLAIMS.c.tenant, RUNS.c.id == CLAIMS.c.run_id)
).scalar_subquery()
_CLAIMS_OF_UNDRAINED_RUNS = _OPEN_CLAIMS.where(sa.false() == _RUN_IS_DRAINED).limit(_LIMIT)


def has_workers(step: Condition) -> Condition:
    return tenant_has(tables.workers, step)


HAS_DUE_DRAINS = has_workers(_IS_DUE)


async def workers(tx: Transaction, step: Condition, limit: int) -> list[Worker]:
    return await tx.find(WORKERS, WORKERS.select.where(step).limit(_LIMIT), now=tx.now, limit=limit)


async def undrained_run_ids(tx: Transaction, worker_ids: list[str], limit: int) -> list[str]:
    claims = await tx.find(CLAIMS, _CLAIMS_OF_UNDRAINED_RUNS, workers=worker_ids, limit=limit)
    return [claim.run_id for claim in claims if claim.run_id]


async def open_claims(tx: Transaction, worker_ids: list[str], limit: int) -> list[Claim]:
    return await tx.find(CLAIMS, _OPEN_CLAIMS.limit(_LIMIT), workers=worker_ids, limit=limit)
