"""Schedules."""

from collections.abc import Sequence

import orjson
import sqlalchemy as sa

from muster.model.content import text_content
from muster.model.records import replace
from muster.model.schedules import Schedule, ScheduleCount
from muster.store import tables
from muster.store.reader import TENANT, Reader, Records, tenant_has
from muster.store.sql.column_types import whole
from muster.store.sql.functions import IndexOf
from muster.store.sql.lookups import has_one_of_keys
from muster.store.transaction import Transaction

SCHEDULES = Records(tables.schedules, Schedule, {"throttles": lambda each: each.template.throttles or None})
SCHEDULE_COUNTS = Records(tables.schedule_counts, ScheduleCount)

_c = SCHEDULES.c
_IS_DUE = _c.wake_at <= sa.bindparam("now")
HAS_DUE_SCHEDULES = tenant_has(tables.schedules, _IS_DUE)
DUE = SCHEDULES.select_ids.where(_IS_DUE).order_by(_c.wake_at)

_BODIES = sa.select(_c.id, whole(_c.body), _c.owner).where(has_one_of_keys(_c.id, TENANT, "names"))
_NAMING = SCHEDULES.select_ids.where(
    IndexOf(sa.type_coerce(_c.throttles, sa.Text), sa.bindparam("part", type_=sa.Text)) > 0
).limit(1)
_WAKE_FOR_TOKEN = tables.schedules.update().where(
    SCHEDULES.in_tenant, _c.token_id == sa.bindparam("of_token"), _c.paused == sa.false()
)


async def with_whole_bodies(reader: Reader, found: Sequence[Schedule]) -> list[Schedule]:
    long = [each.id for each in found if each.body and each.body.text is None]
    texts = {row[0]: row[1] for row in await reader.rows(_BODIES, names=long)} if long else {}
    return [replace(each, body=text_content(texts[each.id])) if each.id in texts else each for each in found]


async def bodies_of_owner(reader: Reader, names: list[str], owner: str) -> dict[str, str]:
    """A name may have passed to another owner since its schedule was read."""
    return {row[0]: row[1] for row in await reader.rows(_BODIES, names=names) if row[2] == owner}


async def one_naming_throttle(reader: Reader, throttle: str) -> str | None:
    """A substring search is exact here: stored JSON is canonical, and quotes in a key are escaped."""
    name: str | None = await reader.scalar(_NAMING, part=f'{{"name":{orjson.dumps(throttle).decode()},')
    return name


def wake_those_of_token(tx: Transaction, token_id: str) -> None:
    """Marks a token's schedules due in one statement. A background job then pauses them in short commits."""
    tx.defer(_WAKE_FOR_TOKEN, {TENANT.key: tx.tenant, "of_token": token_id, "wake_at": tx.now})
