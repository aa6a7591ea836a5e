"""The `muster` command. It imports only the command that is asked for, as the server is slow to load."""

import gc
import io
import pkgutil
import sys
from importlib import metadata
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from muster.cli.output import print_error, showing_notices
from muster.model.errors import MusterError, SetupError

# Where each is defined, and its line in `muster --help`.
_COMMANDS = {
    "serve": ("muster.cli.serving:serve", "Migrate the database, then serve the API."),
    "schema": ("muster.cli.serving:schema", "Print the GraphQL schema."),
    "backup": ("muster.cli.backups:backup", "Copy the database while it is in use."),
    "restore": ("muster.cli.backups:restore", "Replace the database with a backup."),
    "query": ("muster.cli.query:query", "Run a query or mutation, or follow a query."),
    "run": ("muster.cli.run:run", "Run a command on a leased machine."),
    "work": ("muster.cli.work:work", "Take a worker's runs, and do each with a command."),
    "config": ("muster.cli.config:app", "Check a settings file."),
    "machines": ("muster.cli.machines:app", "Say whose machines a copied or moved database has."),
    "token": ("muster.cli.tokens:app", "Create, list and revoke bearer tokens."),
    "workers": ("muster.cli.workers:app", "List, register and operate workers."),
    "tasks": ("muster.cli.tasks:app", "Submit, follow, steer and retry tasks."),
    "schedules": ("muster.cli.schedules:app", "Submit tasks at the times of a cron expression."),
    "throttles": ("muster.cli.throttles:app", "Limit how many runs are open, or begin in a time."),
    "usage": ("muster.cli.usage:usage", "Total what the runs of a period cost."),
    "webhooks": ("muster.cli.webhooks:app", "Have changes posted to a URL."),
    "watch": ("muster.cli.watch:app", "Follow changes as they happen."),
}
_TAKE_A_PROGRAM = ("run", "work")
_NEED_THE_REGISTRY = ("work", "workers", "tasks", "throttles", "schedules", "usage", "watch")
_NOT_IN_THE_SCHEMA = ("Cannot query field", "Unknown type", "Unknown argument")


class _Commands(TyperGroup):
    """Lists a stand-in for each command, and puts the real one in its place when it is named."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name, (_, summary) in _COMMANDS.items():
            self.add_command(TyperCommand(name, help=summary))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in _COMMANDS:
            self.add_command(_load(args[0]))
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except MusterError as error:
            # These commands send only their own documents, so the mistake is not the user's.
            if ctx.invoked_subcommand in _NEED_THE_REGISTRY and str(error).startswith(_NOT_IN_THE_SCHEMA):
                raise SetupError(
                    "The gateway does not offer this. It has `worker_registry: false`, or is older than "
                    f"this command. It said: {error}"
                ) from None
            raise


def _load(name: str) -> Any:
    # What an import makes lives for ever. Searching it for garbage, now or at exit, only slows the command.
    gc.disable()
    defined, holder = pkgutil.resolve_name(_COMMANDS[name][0]), typer.Typer()
    gc.freeze()
    gc.enable()
    if isinstance(defined, typer.Typer):
        holder.add_typer(defined, name=name)
    else:
        # Whatever follows a program's name is for the program.
        holder.command(name, context_settings={"allow_interspersed_args": name not in _TAKE_A_PROGRAM})(
            defined
        )
    return typer.main.get_group(holder).commands[name]


# A traceback with locals would show tokens and passwords.
app = typer.Typer(name="muster", cls=_Commands, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(metadata.version("muster-gateway"))
        raise typer.Exit


@app.callback()
def _muster(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Who can take work now, if not why not, and on which machine.

    Commands that call a gateway find it at MUSTER_URL, and send it MUSTER_TOKEN.
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal's encoding lacks must not end the command.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with showing_notices():
            app(prog_name="muster")
    except MusterError as error:
        print_error(error)
        sys.exit(1)
