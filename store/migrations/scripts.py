"""The migration scripts, as Alembic finds and runs them."""

from functools import cache
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.script import Script, ScriptDirectory

from muster.store.migrations.schemas import VERSION_TABLE


def known_revisions() -> set[str]:
    return {script.revision for script in _scripts().walk_revisions()}


def pending_after(revision: str | None) -> list[Script]:
    """In the order in which they run."""
    return list(_scripts().iterate_revisions("head", revision))[::-1]


def reshapes(script: Script) -> bool:
    """A migration declares `reshapes = True` if an older gateway cannot work on the tables that it leaves."""
    return getattr(script.module, "reshapes", False)


def upgrade_to(connection: sa.Connection, revision: str) -> None:
    command.upgrade(_config(connection), revision)


@cache
def tables_at(revision: str) -> frozenset[str]:
    with sa.create_engine("sqlite://", poolclass=sa.NullPool).begin() as scratch:
        upgrade_to(scratch, revision)
        return frozenset(sa.inspect(scratch).get_table_names())


@cache
def _scripts() -> ScriptDirectory:
    return ScriptDirectory.from_config(_config(None))


def _config(connection: sa.Connection | None) -> Config:
    config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config
