"""Throttles, and the buckets of their keys."""

import sqlalchemy as sa

from muster.model.work.throttles import Bucket, Throttle
from muster.store import tables
from muster.store.reader import Records, tenant_has
from muster.store.sql.column_types import Instant

THROTTLES = Records(tables.throttles, Throttle)
BUCKETS: Records[Bucket] = Records(
    tables.buckets, Bucket, derived={"started_at": lambda bucket: bucket.started_at}
)

_t, _b = THROTTLES.c, BUCKETS.c
_IS_DUE = _b.wake_at <= sa.bindparam("now")
_IS_IN_REVIEW = _t.review_after.is_not(None)

ALL = THROTTLES.select.where(~_t.is_deleted).order_by(_t.name)
COUNT = THROTTLES.count.where(~_t.is_deleted)
HAS_THROTTLES = tenant_has(tables.throttles, ~_t.is_deleted)
HAS_DUE_BUCKETS = tenant_has(tables.buckets, _IS_DUE) | tenant_has(tables.throttles, _IS_IN_REVIEW)
_SOONEST = sa.select(_b.wake_at).where(_b.tenant == tables.tenants.c.tenant, _b.wake_at.is_not(None))
NEXT_WAKE = sa.select(
    sa.func.min(
        sa.case(
            (tenant_has(tables.throttles, _IS_IN_REVIEW), sa.bindparam("now", type_=Instant)),
            else_=_SOONEST.order_by(_b.wake_at).limit(1).scalar_subquery(),
        ),
        type_=Instant,
    )
).select_from(tables.tenants)
"""Over all tenants. New limits are due at once."""
DUE = BUCKETS.select_ids.where(_IS_DUE).order_by(_b.wake_at)
IN_REVIEW = THROTTLES.select_ids.where(_IS_IN_REVIEW)
# Spelt as in the index, since SQLite compares the text of the conditions.
HOLDING = BUCKETS.select_ids.where(
    sa.text("is_holding"), _b.name == sa.bindparam("name"), _b.id > sa.bindparam("after")
).order_by(_b.id)
