"""The migration scripts, as Alembic finds and runs them."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory

from muster.store.migrations.schemas import VERSION_TABLE


def known_revisions() -> set[str]:
    return {script.revision for script in ScriptDirectory.from_config(_config(None)).walk_revisions()}


def upgrade_to(connection: sa.Connection, revision: str) -> None:
    command.upgrade(_config(connection), revision)


def _config(connection: sa.Connection | None) -> Config:
    config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config
