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

# Where each command is defined, and its line in `muster --help`.
_COMMANDS = {
    "serve": ("muster.cli.serve:serve", "Run a gateway, which is Muster's server."),
    "tasks": ("muster.cli.tasks:app", "Submit, follow, change and retry tasks."),
    "workers": ("muster.cli.workers:app", "List, register, pause and drain workers."),
    "work": ("muster.cli.work:work", "Be a worker: run a program for each task."),
    "run": ("muster.cli.run:run", "Run a program on a machine from a pool."),
    "schedules": ("muster.cli.schedules:app", "Submit tasks at the times of a cron expression."),
    "throttles": ("muster.cli.throttles:app", "Limit how many tasks run at once, or how fast they start."),
    "webhooks": ("muster.cli.webhooks:app", "Have changes posted to a URL."),
    "usage": ("muster.cli.usage:usage", "Report what the work of a period cost."),
    "watch": ("muster.cli.watch:app", "Follow changes as they happen, across restarts."),
    "query": ("muster.cli.query:query", "Run any GraphQL query or mutation."),
    "schema": ("muster.cli.serve:schema", "Print the GraphQL schema."),
    "token": ("muster.cli.tokens:app", "Create, list and revoke bearer tokens."),
    "config": ("muster.cli.config:app", "Check a settings file."),
    "backup": ("muster.cli.backups:backup", "Copy the database while it is in use."),
    "restore": ("muster.cli.backups:restore", "Replace the database with a backup."),
    "machines": ("muster.cli.machines:app", "Say whether a copied database owns its machines."),
}
_TAKE_A_PROGRAM = ("run", "work")
_NEED_THE_REGISTRY = ("work", "workers", "tasks", "throttles", "schedules", "usage", "watch")
_NOT_IN_THE_SCHEMA = ("Cannot query field", "Unknown type", "Unknown argument")


class _Commands(TyperGroup):
    """Lists a placeholder for each command, and imports the real one only when it is named."""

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
    path, summary = _COMMANDS[name]
    # Imported objects live for ever. Searching them for garbage, now or at exit, only slows the command.
    gc.disable()
    defined = pkgutil.resolve_name(path)
    gc.freeze()
    gc.enable()
    parent = typer.Typer(rich_markup_mode=None)
    if isinstance(defined, typer.Typer):
        parent.add_typer(defined, name=name, help=summary, no_args_is_help=True)
    else:
        # Whatever follows a program's name is for the program.
        settings = {"allow_interspersed_args": name not in _TAKE_A_PROGRAM}
        parent.command(name, context_settings=settings)(defined)
    return typer.main.get_group(parent).commands[name]


app = typer.Typer(
    name="muster",
    cls=_Commands,
    no_args_is_help=True,
    rich_markup_mode=None,  # Rich's boxes leave a third of the line for the help, and break choices mid-word.
    pretty_exceptions_enable=False,  # A traceback with locals would show tokens and passwords.
)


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
    """Hand work to people, queues, agents and machines.

    Commands that call a gateway find it at MUSTER_URL, by default http://127.0.0.1:8080/graphql. They send
    it MUSTER_TOKEN, or the token in the file MUSTER_TOKEN_FILE.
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
