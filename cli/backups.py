"""`muster backup` and `muster restore`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from muster.cli.options import Config, Database
from muster.cli.output import print_notice
from muster.gateway.settings.gateway import Settings
from muster.store import backups
from muster.store.backups import Restored


def backup(
    file: Annotated[Path, typer.Argument(help="Where to write the copy. It must not exist.")],
    config: Config = None,
    database: Database = None,
) -> None:
    """Copy the database as it is at one instant, while gateways go on using it."""
    backups.back_up(_address(config, database), file)
    typer.echo(f"Wrote {file}.")


def restore(
    file: Annotated[Path, typer.Argument(help="A backup, made by this release or an earlier one.")],
    keep_as: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Where to keep what is replaced.",
            show_default="beside a SQLite file, or in this folder",
        ),
    ] = None,
    config: Config = None,
    database: Database = None,
) -> None:
    """Replace the database with a backup. Stop every gateway first.

    Revoked tokens stay revoked, and what is replaced is kept as another backup.
    """
    restored = backups.restore(_address(config, database), file, keep_as)
    typer.echo(f"Restored {file}.")
    if restored.kept_as:
        typer.echo(f"The database that it replaced is kept as {restored.kept_as}.")
    if restored.revocations is not None:
        typer.echo(f"Tokens that have ended since the backup, and stay revoked: {restored.revocations}.")
        typer.echo(f"Tokens that were made since the backup, and no longer work: {restored.lost_tokens}.")
    for warning in _warnings(restored):
        print_notice(f"warning: {warning}")


def _address(config: Path | None, database: str | None) -> str:
    return Settings.load(config, only=["database"], database=database).database


def _warnings(restored: Restored) -> Iterator[str]:
    if restored.revocations is None:
        cause = (
            "The replaced database is unreadable" if restored.kept_as else "There was no database to replace"
        )
        yield (
            f"{cause}, so tokens that were revoked since the backup work again. "
            "Before you start a gateway, see `muster token list` and revoke them."
        )
    if not restored.is_in_place:
        yield (
            "This is not where the backup was made, so its machines are left to the original database. "
            "If that is gone for good, run `muster machines adopt` before you start a gateway."
        )
    if restored.abandoned_machines:
        yield (
            f"The replaced database was another deployment's, with {restored.abandoned_machines} machines "
            "that nothing will destroy now."
        )
