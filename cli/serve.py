"""`muster serve` and `muster schema`."""

from typing import Annotated

import typer
import uvloop

from muster.cli.demo.server import serve_demo
from muster.cli.options import Config, Database, refuse_options
from muster.gateway.server import process
from muster.gateway.server.logs import configure_logging
from muster.gateway.settings.gateway import Settings
from muster.resolvers.root import build_schema


def serve(
    context: typer.Context,
    config: Config = None,
    database: Database = None,
    host: Annotated[
        str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            max=65_535,
            help="The port to listen on. 0 picks a free one.",
            show_default="8080",
        ),
    ] = None,
    demo: Annotated[
        bool, typer.Option("--demo", help="Serve a simulated fleet from a scratch database.")
    ] = False,
) -> None:
    """Run a gateway. It creates or migrates the database, then serves the API and the dashboard."""
    if demo:
        refuse_options(context, "--demo uses a scratch database and its own pools", "database", "config")
        serve_demo(host, port)
        return
    settings = Settings.load(config, database=database, host=host, port=port)
    configure_logging(settings)
    uvloop.run(process.serve(settings, config))


def schema(config: Config = None) -> None:
    """Print the GraphQL schema."""
    settings = Settings.load(config, only=["worker_registry"])
    typer.echo(str(build_schema(worker_registry=settings.worker_registry)))
