"""The tables of any release. A backup is restored unmigrated, so that its own release can still open it."""

from pathlib import Path

from muster.model.errors import SetupError
from muster.store.migrations.scripts import known_revisions, tables_at


def require_known(revision: str, what: object) -> None:
    if revision not in known_revisions():
        raise SetupError(
            f"{what} is at revision {revision!r}, from a newer release of Muster. Nothing was changed. "
            "Restore with that release."
        )


def require_restorable(backup: Path, revision: str | None, tables: set[str]) -> str:
    if revision is None:
        raise not_a_backup(backup, "it has none of Muster's tables")
    require_known(revision, backup)
    if missing := tables_at(revision) - tables:
        raise not_a_backup(backup, f"it lacks the tables {', '.join(sorted(missing))}")
    return revision


def not_a_backup(file: Path, why: str) -> SetupError:
    return SetupError(f"{file} is not a whole backup of Muster: {why}. Nothing was changed.")
