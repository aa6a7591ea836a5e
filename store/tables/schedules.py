"""Schedules."""

import sqlalchemy as sa

from muster.model.schedules import Overlap
from muster.model.work.requests import Submission
from muster.model.work.throttles import ThrottleUse
from muster.store.sql.column_types import AsContent, AsJson, Id, Instant, Named
from muster.store.tables.base import key, metadata, optional, partial_index, required

schedules = sa.Table(
    "schedules",
    metadata,
    key("tenant"),
    key("id"),
    required("owner"),
    optional("token_id", Id),
    required("cron"),
    required("time_zone"),
    required("overlap", Named(Overlap)),
    required("planned_at", Instant),
    required("paused", sa.Boolean),
    optional("pause_reason"),
    optional("next_at", Instant),
    optional("wake_at", Instant),
    optional("last_task_id", Id),
    optional("last_skip"),
    # Derived from the template. Null where it names none.
    optional("throttles", AsJson(tuple[ThrottleUse, ...])),
    # Last, since SQLite must pass through a long value to read the columns after it.
    required("template", AsJson(Submission)),
    optional("body", AsContent),
    partial_index("schedules_by_wake", "tenant", "wake_at", where="wake_at IS NOT NULL"),
    partial_index("schedules_by_token", "tenant", "token_id", where="token_id IS NOT NULL"),
)

schedule_counts = sa.Table(
    "schedule_counts", metadata, key("tenant"), key("id"), required("total", sa.Integer)
)
