"""The steps that runs have saved."""

import sqlalchemy as sa

from muster.model.steps import Step, StepTotals
from muster.store import tables
from muster.store.reader import Reader, Records
from muster.store.tables.expressions import one_of

STEPS = Records(tables.steps, Step)

_c = STEPS.c
_OF_WORK = _c.delegation_id == sa.bindparam("of_delegation")
_IN_ORDER = STEPS.select.where(_OF_WORK).order_by(_c.sequence)
_LAST = (
    sa.select(_c.sequence, _c.total_bytes)
    .where(STEPS.in_tenant, _OF_WORK)
    .order_by(_c.sequence.desc())
    .limit(sa.literal_column("1"))
)
_SIZES = (
    sa.select(_c.delegation_id, sa.func.max(_c.total_bytes))
    .where(STEPS.in_tenant, one_of(_c.delegation_id, "delegations"))
    .group_by(_c.delegation_id)
)


async def totals(reader: Reader, delegation_id: str) -> StepTotals:
    rows = await reader.rows(_LAST, of_delegation=delegation_id)
    return StepTotals(*rows[0]) if rows else StepTotals()


async def sizes(reader: Reader, delegation_ids: list[str]) -> dict[str, int]:
    """In bytes."""
    rows = await reader.rows(_SIZES, delegations=delegation_ids)
    return dict.fromkeys(delegation_ids, 0) | {row[0]: row[1] for row in rows}


async def in_order(reader: Reader, delegation_id: str) -> list[Step]:
    return await reader.find(STEPS, _IN_ORDER, of_delegation=delegation_id)
