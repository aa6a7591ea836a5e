"""`muster work`: any program as a worker."""

import asyncio
import os
from dataclasses import replace
from typing import Annotated

import typer

from muster.cli.options import option_group
from muster.cli.workers.options import profile, with_identity
from muster.client import Json, PayloadError, connect
from muster.client.worker.signals import serve_until_signalled
from muster.client.worker.worker_loop import WorkerLoop, WorkerOptions
from muster.model.errors import ErrorCode, SetupError
from muster.runner.worker import CommandWorker, may_be_remote

_DAY = 24 * 60 * 60


@option_group("fields", profile)
def work(
    command: Annotated[list[str], typer.Argument(metavar="-- CMD...", help="A program and its arguments.")],
    *,
    worker: Annotated[str, typer.Option(metavar="ID", help="The worker to run as.")],
    ttl: Annotated[
        int,
        typer.Option(
            metavar="SECONDS",
            min=1,
            max=_DAY,
            help="If this process is silent for so long, its runs are lost.",
        ),
    ] = 60,
    concurrency: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="The most runs at once, within the worker's maxConcurrent.",
            show_default="maxConcurrent, or 1 without one",
        ),
    ] = None,
    drain: Annotated[
        int,
        typer.Option(metavar="SECONDS", min=0, max=_DAY, help="How long open runs may go on after SIGTERM."),
    ] = 0,
    stream: Annotated[
        bool, typer.Option("--stream", help="Send its output to `muster tasks logs`, at most once a second.")
    ] = False,
    remote: Annotated[
        bool, typer.Option("--remote", help="The program is on the machines of a pool, and need not be here.")
    ] = False,
    register: Annotated[
        bool,
        typer.Option("--register", help="First register the worker, or update it with the options given."),
    ] = False,
    ref: Annotated[
        str | None,
        typer.Option(help="What the worker stands for, such as a host name.", show_default="its id"),
    ] = None,
    fields: Json,
) -> None:
    """Be a worker: run a program for each task.

    The program reads a JSON list of messages on standard input, the first with the task's body. Its output
    is the result, and any exit status but 0 fails the run. The options that describe the worker, from --ref
    on, need --register.
    """
    if not register and (ref is not None or fields != profile()):
        raise typer.BadParameter("the options that describe the worker need --register")
    registration = with_identity(fields, worker, worker if ref is None else ref) if register else None
    # The trace in which this process was started is not that of its runs, so no command may inherit it.
    for name in ("TRACEPARENT", "TRACESTATE", "BAGGAGE"):
        os.environ.pop(name, None)
    options = WorkerOptions(worker, concurrency, ttl, drain)
    try:
        asyncio.run(_work(CommandWorker(command, streams=stream, is_remote=remote), options, registration))
    except PayloadError as error:
        if error.code != ErrorCode.PERMISSION_DENIED:
            raise
        raise SetupError(
            f"{error} Register it with --register, or set MUSTER_TOKEN to a token of the worker's owner."
        ) from None


async def _work(command: CommandWorker, options: WorkerOptions, registration: Json | None) -> None:
    async with connect() as client:
        command.is_remote = command.is_remote or await may_be_remote(client, command.argv[0])
        if registration:
            await client.workers.apply(registration)
        options = replace(options, pin=client.workers.registered_pin(options.worker_id))
        await serve_until_signalled(WorkerLoop(client, options, command.perform))
    if command.fatal_error:
        raise SetupError(
            f"{command.fatal_error} Check the program and its `#!` line. Its work was handed back."
        )
