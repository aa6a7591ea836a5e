"""`muster backup` and `muster restore`, on either database."""

from pathlib import Path

from muster.model.errors import SetupError
from muster.store.backups import postgres, sqlite
from muster.store.backups.carry_over import Restored
from muster.store.backups.files import name_for_replaced, require_new
from muster.store.database.address import SqliteAddress, parse_address, require_existing

__all__ = ["Restored", "back_up", "restore"]


def back_up(database: str, destination: Path) -> None:
    address = parse_address(database)
    require_existing(address)
    require_new(destination)
    if isinstance(address, SqliteAddress):
        sqlite.back_up(address, destination)
    else:
        postgres.back_up(address, destination)


def restore(database: str, backup: Path, keep_as: Path | None = None) -> Restored:
    """All or nothing. What the database held is first written to `keep_as`, as a backup."""
    address = parse_address(database)
    if not backup.is_file():
        raise SetupError(f"There is no file {backup}.")
    if keep_as:
        require_new(keep_as)
    if isinstance(address, SqliteAddress):
        return sqlite.restore(address, backup, keep_as or name_for_replaced(address.path))
    return postgres.restore(address, backup, keep_as or name_for_replaced(Path("muster.dump").absolute()))
