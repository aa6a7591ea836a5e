"""`muster run`: a command on a leased machine."""

import asyncio
import signal
from collections.abc import Sequence
from typing import Annotated

import typer

from muster.cli.options import LARGEST_INT
from muster.cli.output import plain, print_notice
from muster.client import Client, HoldLost, Lease, connect
from muster.model.errors import MusterError, SetupError
from muster.model.pools import DEFAULT_POOL, LeaseRequest
from muster.runner.commands import CannotStart, RunningCommand, running
from muster.runner.targets import Unreachable, check_has_real_machines, target_of
from muster.runner.tunnels import tunnel_variables

# As with `env` and `timeout`, this keeps our own failures apart from the command's usual statuses.
_OWN_FAILURE = 125
_UNDISTURBED_SECONDS = 2
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_OTHER_SIGNALS = (signal.SIGUSR1, signal.SIGUSR2)


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- CMD...", help="A program and its arguments.")],
    pool: Annotated[str, typer.Option(metavar="NAME", help="The pool to lease from.")] = DEFAULT_POOL,
    group: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Leases of one group share the pool's max_workers_per_issue."),
    ] = None,
    affinity: Annotated[
        str | None, typer.Option(metavar="HOST", help="Prefer the machine with this host.")
    ] = None,
    priority: Annotated[
        int, typer.Option(min=-LARGEST_INT, max=LARGEST_INT, metavar="N", help="Higher is served first.")
    ] = 0,
    timeout: Annotated[
        int | None,
        typer.Option(
            metavar="SECONDS",
            min=0,
            max=LARGEST_INT // 1000,
            help="How long to wait for a machine.",
            show_default="the pool's acquire_timeout_ms",
        ),
    ] = None,
) -> None:
    """Lease a machine from a pool, run a program there, and release the machine.

    Exits with the program's status, or with 125 if no machine could be leased, or if it was lost.
    """
    request = LeaseRequest(pool, affinity=affinity, group=group, priority=priority)
    try:
        status = asyncio.run(_run(command, request, timeout))
    except MusterError as error:
        print_notice(f"error: {error}")
        status = error.status if isinstance(error, CannotStart) else _OWN_FAILURE
    raise typer.Exit(status)


class _Signals:
    """Passes signals to the command. Until it starts, a signal that ends a process cancels this task."""

    def __init__(self) -> None:
        self.command: RunningCommand | None = None
        self.cancelled_by: signal.Signals | None = None
        self._was_interrupted = False
        self._task = asyncio.current_task()
        for number in (*_ENDING_SIGNALS, *_OTHER_SIGNALS):
            is_under_nohup = number is signal.SIGHUP and signal.getsignal(number) is signal.SIG_IGN
            if not is_under_nohup:
                asyncio.get_running_loop().add_signal_handler(number, self._receive, number)

    def forget_command(self) -> None:
        self.command = None

    def _receive(self, number: signal.Signals) -> None:
        if self.command is None:
            if number in _ENDING_SIGNALS and self._task:
                self.cancelled_by = number
                self._task.cancel()
        elif number is signal.SIGINT and self._was_interrupted:
            self.command.stop()  # A second Ctrl-C ends a command that ignored the first.
        else:
            self._was_interrupted |= number is signal.SIGINT
            self.command.send_signal(number)


async def _run(argv: Sequence[str], request: LeaseRequest, timeout: int | None) -> int:
    signals = _Signals()
    try:
        async with connect() as client:
            await _check_pool(client, request.pool)
            async with client.leases.acquire(
                request.pool,
                priority=request.priority,
                group=request.group,
                affinity=request.affinity,
                timeout=timeout,
            ) as lease:
                return await _run_on(client, lease, argv, signals)
    except HoldLost as error:
        raise HoldLost(f"{error} The command was stopped.") from None
    except asyncio.CancelledError:
        if signals.cancelled_by is None:
            raise
        return 128 + signals.cancelled_by


async def _check_pool(client: Client, name: str) -> None:
    """Fails at once, with nothing leased, if the gateway is away or the pool cannot run commands."""
    pools = (await client.execute("{ pools { name driver } }"))["pools"]
    drivers = {pool["name"]: pool["driver"] for pool in pools}
    if name not in drivers:
        raise SetupError(f"There is no pool `{name}`. This tenant has: {', '.join(drivers) or 'none'}.")
    check_has_real_machines(name, drivers[name])


async def _run_on(client: Client, lease: Lease, argv: Sequence[str], signals: _Signals) -> int:
    environment = {
        "MUSTER_URL": client.transport.url,
        "MUSTER_TOKEN": lease.token or "",
        "MUSTER_LEASE_ID": lease.id,
    }
    try:
        target = target_of(lease)
        environment |= await tunnel_variables(client.with_token(lease.token or client.token), lease)
        async with running(target, argv, environment) as command:
            signals.command = command
            return (await command.wait()).status
    except Unreachable as error:
        await lease.poison(plain(error))
        raise
    finally:
        # The release gets a moment undisturbed, so that a repeated Ctrl-C does not strand the lease.
        asyncio.get_running_loop().call_later(_UNDISTURBED_SECONDS, signals.forget_command)
