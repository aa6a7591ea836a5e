"""Puts a digest in place of a long id in the indexes that hold two ids beside the tenant."""

import sqlalchemy as sa
from alembic import op

from muster.store.migrations.spelling import INSTANT, KEY, required, shorten_long_ids

revision = "0013"
down_revision = "0012"
reshapes = True


def upgrade() -> None:
    op.add_column("definitions", sa.Column("version_key", KEY))
    op.execute("UPDATE definitions SET version_key = version")
    shorten_long_ids("definitions", "version_key")
    # SQLite's table is copied, and the copy must start without the old key.
    columns = [
        *required(KEY, "tenant", "definition_id", "version", "version_key"),
        *required(INSTANT, "published_at"),
        *required(sa.Text, "hash", "content"),
    ]
    keyless = sa.Table("definitions", sa.MetaData(), *columns)
    with op.batch_alter_table("definitions", copy_from=keyless) as definitions:
        if op.get_bind().dialect.name == "postgresql":
            definitions.drop_constraint("definitions_pkey")
        definitions.create_primary_key("definitions_pkey", ["tenant", "definition_id", "version_key"])
    shorten_long_ids("worker_capabilities", "ref")
