"""`muster machines`: says whether a copied or moved database owns the machines that it lists."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import typer

from muster.cli.options import Config, Database
from muster.cli.output import plain
from muster.fleet.pools import database_copies
from muster.gateway.settings.gateway import Settings
from muster.store.database.address import parse_address, require_existing
from muster.store.store import Store, open_store

T = TypeVar("T")

app = typer.Typer()


@app.command()
def adopt(config: Config = None, database: Database = None) -> None:
    """Take over the machines of a database that was moved here.

    Use this only if the original will never run again. Before a gateway has started on this database, it
    keeps the machines. Afterwards, it destroys those that were left behind.
    """
    destroyed = _run(config, database, database_copies.adopt)
    if destroyed is None:
        typer.echo("This database keeps the machines that it came with.")
    elif not destroyed:
        typer.echo("No machines were left behind.")
    for left in destroyed or ():
        typer.echo(plain(f"Destroyed {left.machine.id}, of pool {left.pool!r} in tenant {left.tenant!r}."))


@app.command()
def disown(config: Config = None, database: Database = None) -> None:
    """Leave this database's machines to the original.

    Use this for a copy that looks like the original, before a gateway starts on it.
    """
    _run(config, database, database_copies.disown)
    typer.echo("This database will leave the machines that it came with alone.")


def _run(config: Path | None, database: str | None, act: Callable[[Store], Awaitable[T]]) -> T:
    settings = Settings.load(config, only=["database", "limits"], database=database)
    require_existing(parse_address(settings.database))

    async def run() -> T:
        async with open_store(settings.database, settings.limits) as store:
            return await act(store)

    return asyncio.run(run())
