"""Claims."""

import sqlalchemy as sa

from muster.model.claims import Claim
from muster.store import tables
from muster.store.reader import Condition, Reader, Records, Statement, grouped
from muster.store.sql.lookups import PARENT, first_of_each, one_of

CLAIMS = Records(tables.claims, Claim)

_c = CLAIMS.c
_IS_OPEN_OF_PARENT = (CLAIMS.in_tenant, _c.worker_id == PARENT, _c.ended_at.is_(None))


def _open_of_each(condition: Condition) -> Statement:
    firsts = first_of_each(tables.claims, (*_IS_OPEN_OF_PARENT, condition), _c.id)
    return CLAIMS.select_everywhere.where(firsts).order_by(_c.id)


_OPEN_OF_EACH = _open_of_each(_c.id > sa.bindparam("after"))
_RUNNING_OF_EACH = _open_of_each(_c.run_id.is_not(None))
_COUNT_RUNNING = CLAIMS.count.where(
    one_of(_c.worker_id, "ids"), _c.ended_at.is_(None), _c.run_id.is_not(None)
)


async def open_of_workers(
    reader: Reader, worker_ids: list[str], first: int, after: str
) -> dict[str, list[Claim]]:
    found = await reader.find(CLAIMS, _OPEN_OF_EACH, parents=worker_ids, limit=first, after=after)
    return grouped(worker_ids, found, lambda claim: claim.worker_id)


async def running_of_workers(reader: Reader, worker_ids: list[str], first: int) -> dict[str, list[Claim]]:
    """The open claims that runs hold."""
    found = await reader.find(CLAIMS, _RUNNING_OF_EACH, parents=worker_ids, limit=first)
    return grouped(worker_ids, found, lambda claim: claim.worker_id)


async def count_running(reader: Reader, worker_ids: list[str]) -> int:
    return int(await reader.scalar(_COUNT_RUNNING, ids=worker_ids)) if worker_ids else 0
