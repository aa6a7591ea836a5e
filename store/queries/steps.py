"""The steps that runs have saved."""

import sqlalchemy as sa

from muster.model.work.saved_steps import Step, StepTotals
from muster.store import tables
from muster.store.reader import Reader, Records
from muster.store.tables.expressions import one_of

STEPS = Records(tables.steps, Step)

_c = STEPS.c
_OF_WORK = _c.work_id == sa.bindparam("of_work")
_HAS_PREFIX = sa.func.substr(_c.name, 1, sa.bindparam("length", type_=sa.Integer)) == sa.bindparam(
    "prefix", type_=sa.Text
)
_IN_ORDER = STEPS.select.where(_OF_WORK, _HAS_PREFIX).order_by(_c.sequence)
_LAST = (
    sa.select(_c.sequence, _c.total_bytes)
    .where(STEPS.in_tenant, _OF_WORK)
    .order_by(_c.sequence.desc())
    .limit(sa.literal_column("1"))
)
_SIZES = (
    sa.select(_c.work_id, sa.func.max(_c.total_bytes))
    .where(STEPS.in_tenant, one_of(_c.work_id, "work"))
    .group_by(_c.work_id)
)


async def totals(reader: Reader, work_id: str) -> StepTotals:
    rows = await reader.rows(_LAST, of_work=work_id)
    return StepTotals(*rows[0]) if rows else StepTotals()


async def sizes(reader: Reader, work_ids: list[str]) -> dict[str, int]:
    """The bytes that each work's steps take."""
    rows = await reader.rows(_SIZES, work=work_ids)
    return dict.fromkeys(work_ids, 0) | {row[0]: row[1] for row in rows}


async def in_order(reader: Reader, work_id: str, prefix: str) -> list[Step]:
    return await reader.find(STEPS, _IN_ORDER, of_work=work_id, prefix=prefix, length=len(prefix))
