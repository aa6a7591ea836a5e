"""Finds the open work that one more loss would fail."""

import sqlalchemy as sa

from muster.model.crash_loops import SUSPECT_LOSSES, Suspect
from muster.store.queries.delegations import DELEGATIONS
from muster.store.reader import Reader

_c = DELEGATIONS.c
# Spelt out, not bound, so that a prepared statement may use the partial index.
_IS_SUSPECT = (_c.losses >= sa.literal_column(str(SUSPECT_LOSSES))) & _c.ended_at.is_(None)
_SUSPECTS = sa.select(sa.func.coalesce(_c.task_id, _c.id), _c.worker_id, _c.has_open_run).where(
    DELEGATIONS.in_tenant, _IS_SUSPECT
)


async def suspects(reader: Reader) -> list[Suspect]:
    return [Suspect(*row) for row in await reader.rows(_SUSPECTS)]
