"""The tables of any release. A backup is restored unmigrated, so that its own release can still open it."""

from importlib.resources import files
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory

from muster.model.errors import SetupError
from muster.store.migrations.schemas import VERSION_TABLE

REVISION = sa.select(sa.column("version_num", sa.Text)).select_from(sa.table(VERSION_TABLE))


def _config(connection: sa.Connection | None) -> Config:
    config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", str(files("muster.store.migrations")).replace("%", "%%"))
    return config


def require_known(revision: str, what: object) -> None:
    if revision not in {
        each.revision for each in ScriptDirectory.from_config(_config(None)).walk_revisions()
    }:
        raise SetupError(
            f"{what} is at revision {revision!r}, from a newer release of Muster. Nothing was changed. "
            "Restore with that release."
        )


def create_tables(connection: sa.Connection, revision: str) -> None:
    command.upgrade(_config(connection), revision)


def tables_at(revision: str) -> set[str]:
    with sa.create_engine("sqlite://", poolclass=sa.NullPool).begin() as scratch:
        create_tables(scratch, revision)
        return set(sa.inspect(scratch).get_table_names())


def require_restorable(backup: Path, revision: str | None, tables: set[str]) -> str:
    if revision is None:
        raise not_a_backup(backup, "it has none of Muster's tables")
    require_known(revision, backup)
    if missing := tables_at(revision) - tables:
        raise not_a_backup(backup, f"it lacks the tables {', '.join(sorted(missing))}")
    return revision


def not_a_backup(file: Path, why: str) -> SetupError:
    return SetupError(f"{file} is not a whole backup of Muster: {why}. Nothing was changed.")
