"""Schedules."""

import sqlalchemy as sa
from alembic import op

from muster.store.migrations.spelling import INSTANT, KEY, index, keys, optional, required

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.create_table(
        "schedules",
        *keys("tenant", "id"),
        *required(sa.Text, "owner", "cron", "time_zone", "overlap"),
        *required(INSTANT, "planned_at"),
        *required(sa.Boolean, "paused"),
        *optional(INSTANT, "next_at", "wake_at"),
        *optional(KEY, "token_id", "last_task_id"),
        *optional(sa.Text, "pause_reason", "last_skip", "throttles"),
        *required(sa.Text, "template"),
        *optional(sa.Text, "body"),
    )
    index("schedules_by_wake", "schedules", "tenant", "wake_at", where="wake_at IS NOT NULL")
    index("schedules_by_token", "schedules", "tenant", "token_id", where="token_id IS NOT NULL")
    op.create_table("schedule_counts", *keys("tenant", "id"), *required(sa.Integer, "total"))
