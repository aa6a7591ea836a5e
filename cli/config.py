"""`muster config`: checks a settings file without touching a database or a machine."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from muster.cli.options import AsJson
from muster.cli.output import print_json, print_table
from muster.gateway.settings.gateway import Settings
from muster.gateway.settings.pools import load_pools
from muster.model.errors import SetupError
from muster.model.pools import DeclaredPool
from muster.store.database.address import parse_address

app = typer.Typer()


@app.command()
def check(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="YAML, or Markdown with front matter.")],
    as_json: AsJson = False,
) -> None:
    """Check a settings file, and print its pools."""
    logging.basicConfig(format="warning: %(message)s")
    database = Settings.load(file).database
    try:
        parse_address(database)
    except SetupError as error:
        raise SetupError(f"{file} (or MUSTER_DATABASE): gateway.database: {error}") from None
    pools = load_pools(file)
    if as_json:
        print_json([_row(pool) for pool in pools])
    else:
        rows = [_row(pool) | {"hosts": " ".join(pool.settings.hosts)} for pool in pools]
        print_table([heading.title() for heading in rows[0]], (list(row.values()) for row in rows))


def _row(pool: DeclaredPool) -> dict[str, object]:
    """Leaves out the driver's options, which may hold secrets."""
    settings = pool.settings
    return {
        "tenant": pool.tenant,
        "pool": pool.name,
        "driver": settings.recipe.driver,
        "min": settings.min,
        "max": settings.max,
        "warm": settings.warm,
        "slots": settings.slots,
        "hosts": settings.hosts,
    }
