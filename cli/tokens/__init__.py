"""`muster token`: works on the database, which needs no running gateway, or through a gateway's API."""

from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from muster.cli.options import AsJson, Config, Database, refuse_options
from muster.cli.output import plain, print_json, print_table
from muster.cli.times import parse_lifetime
from muster.cli.tokens.api import ApiTokens
from muster.model.callers import DEFAULT_TENANT, Scope

if TYPE_CHECKING:
    from muster.cli.tokens.database import DatabaseTokens

app = typer.Typer()

# --url does not default to MUSTER_URL, so that setting that variable cannot redirect a script's command.
Url = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help="Ask this gateway, with MUSTER_TOKEN, and open no database."),
]

_DEFAULT_SCOPES = (Scope.READ, Scope.WRITE, Scope.DISPATCH)
_PRINCIPAL_OPTIONS = ("principal", "scope", "tenant")


@app.command()
def create(
    context: typer.Context,
    *,
    principal: Annotated[
        str | None, typer.Option(help="The name under which its holder acts and owns things.")
    ] = None,
    worker: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Ask a gateway for a token that is good for this worker alone."),
    ] = None,
    task: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Ask a gateway for a token that only follows this task."),
    ] = None,
    tenant: Annotated[str, typer.Option(help="The tenant whose data it opens.")] = DEFAULT_TENANT,
    scope: Annotated[
        list[Scope] | None,
        typer.Option(
            case_sensitive=False,
            help="What it may do. Repeat for several.",
            show_default="read, write, dispatch",
        ),
    ] = None,
    expires: Annotated[
        timedelta | None,
        typer.Option(
            parser=parse_lifetime,
            metavar="DURATION",
            help="How long it lasts, such as 90m or 30d.",
            show_default="never, or with --task 1h",
        ),
    ] = None,
    url: Url = None,
    config: Config = None,
    database: Database = None,
) -> None:
    """Create a token and print it. It cannot be shown again.

    Without --url, --worker or --task, this writes to the database directly, and no gateway need run. It
    creates a SQLite file if there is none, unless MUSTER_TOKEN or MUSTER_TOKEN_FILE is set and you name no
    database.
    """
    scopes = scope or _DEFAULT_SCOPES
    if worker is not None:
        refuse_options(context, "--worker makes a token for that worker alone", "task", *_PRINCIPAL_OPTIONS)
        refuse_options(context, "--worker asks a gateway", "config", "database")
        secret = ApiTokens(url).create_confined("worker", worker, expires)
    elif task is not None:
        refuse_options(context, "--task makes a token for that task alone", *_PRINCIPAL_OPTIONS)
        refuse_options(context, "--task asks a gateway", "config", "database")
        secret = ApiTokens(url).create_confined("task", task, expires or timedelta(hours=1))
    elif principal is None:
        context.fail("Missing option '--principal'. For a worker's token, give --worker.")
    elif url is not None:
        refuse_options(context, "--url makes a token in the tenant of MUSTER_TOKEN", "tenant")
        secret = _through_api(context, url).create(principal, scopes, expires)
    else:
        secret = _in_database(config, database).create(tenant, principal, scopes, expires)
    typer.echo(plain(secret))


@app.command("list")
def list_tokens(
    context: typer.Context,
    url: Url = None,
    config: Config = None,
    database: Database = None,
    as_json: AsJson = False,
) -> None:
    """List tokens. With --url, only those that MUSTER_TOKEN may see."""
    rows = (_in_database(config, database) if url is None else _through_api(context, url)).rows()
    if as_json:
        print_json(rows)
        return
    columns = ["id", "tenant", "principal", "scopes", "expires", "state"]
    if any(row.worker for row in rows):
        columns.append("worker")
    print_table(
        [name.title() for name in columns], ([getattr(row, name) for name in columns] for row in rows)
    )


@app.command()
def revoke(
    context: typer.Context,
    token_id: Annotated[str, typer.Argument(metavar="ID", help="As `muster token list` shows it.")],
    url: Url = None,
    config: Config = None,
    database: Database = None,
) -> None:
    """Revoke a token. Every gateway refuses it, and ends its streams, within 5 seconds."""
    (_in_database(config, database) if url is None else _through_api(context, url)).revoke(token_id)
    typer.echo(f"Revoked {plain(token_id)}.")


def _in_database(config: Path | None, database: str | None) -> "DatabaseTokens":
    # Imported only now, as it loads the server.
    from muster.cli.tokens.database import DatabaseTokens  # noqa: PLC0415

    return DatabaseTokens(config, database)


def _through_api(context: typer.Context, url: str) -> ApiTokens:
    refuse_options(context, "--url asks a gateway", "config", "database")
    return ApiTokens(url)
