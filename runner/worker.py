"""A command as a worker: it reads a run's messages, and its output is the result."""

import shutil
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import orjson

from muster.client import Client, RequestError
from muster.client.connection import log
from muster.client.worker.execution import Stop
from muster.client.worker.runs import HeldRun
from muster.client.worker.settlements import HANDED_BACK, Settlement
from muster.model.errors import FaultCode, MusterError, SetupError
from muster.runner.commands import CannotStart, Finished, running
from muster.runner.results import LONGEST_OUTPUT, settlement_of
from muster.runner.targets import Target, Unreachable, target_of
from muster.runner.tunnels import tunnel_variables
from muster.runner.updates import OutputStream

_SIGNAL_STATUS_BASE = 128

_DRIVERS_WITH_NO_OTHER_HOST = ("local", "fake")


@dataclass
class CommandWorker:
    argv: Sequence[str]
    streams: bool = False
    is_remote: bool = False
    """Whether the program need not be on this host."""
    fatal_error: CannotStart | None = None
    """Set if the program cannot be started at all, which stops the worker."""

    async def perform(self, run: HeldRun, stop: Stop) -> Settlement | None:
        """Cancelling this stops the command. Returns None if the run was lost with its machine."""
        try:
            finished = await self._execute(run)
        except Unreachable as error:
            if await stop.begins_soon():
                return HANDED_BACK
            await _give_up_machine(run, error)
            return None
        except (MusterError, OSError) as error:
            if isinstance(error, CannotStart) and error.is_permanent and not self.is_remote:
                self.fatal_error = error  # Going on would fail every task in turn.
                stop.begun.set()
                return HANDED_BACK
            log.warning("%s could not be started. %s", run.id, error)
            return Settlement.failure(str(error))
        if finished.status:
            log.warning("%s: the command exited with %d", run.id, finished.status)
            # The signal that stops this process may be what ended the command, which is no fault of the work.
            if stop.begun.is_set() or (finished.status > _SIGNAL_STATUS_BASE and await stop.begins_soon()):
                return HANDED_BACK
        return settlement_of(finished, _choices(run))

    async def _execute(self, run: HeldRun) -> Finished:
        target, environment = Target(), _environment(run)
        if run.lease:
            target = target_of(run.lease)
            environment |= await tunnel_variables(run.connection, run.lease)
        stdin = orjson.dumps(run.messages, option=orjson.OPT_APPEND_NEWLINE)
        stream = OutputStream(run) if self.streams else None
        listener = stream.add if stream else None
        async with (
            stream or nullcontext(),
            running(target, self.argv, environment, stdin=stdin, capture=True, listener=listener) as command,
        ):
            return await command.wait(LONGEST_OUTPUT + 1)


def _choices(run: HeldRun) -> Sequence[str]:
    return (run.task and run.task["choices"]) or ()


def _environment(run: HeldRun) -> dict[str, str]:
    known = {
        "MUSTER_URL": run.connection.transport.url,
        "MUSTER_WORKER_ID": run.worker_id,
        "MUSTER_DELEGATION_ID": run.delegation_id,
        "MUSTER_TASK_ID": run.task and run.task["id"],
        "MUSTER_RUN_ID": run.id,
        "MUSTER_RUN_TOKEN": run.token,
        "MUSTER_ATTEMPT": str(run.attempt),
        "MUSTER_WORKSPACE": run.workspace,
        "MUSTER_CHOICES": "\n".join(_choices(run)),
        "TRACEPARENT": run.span.traceparent,
    }
    variables = {name: value for name, value in known.items() if value}
    if run.is_new_workspace is not None:
        variables["MUSTER_NEW_WORKSPACE"] = "1" if run.is_new_workspace else ""
    return variables


async def _give_up_machine(run: HeldRun, error: Unreachable) -> None:
    """Poisoning the lease counts the run as lost, so the gateway limits how often it is tried again."""
    log.warning("%s lost its machine. %s", run.id, error)
    try:
        if run.lease:
            await run.lease.poison(str(error))
    except MusterError as refusal:
        log.warning("%s is left to expire. %s", run.id, refusal)


async def may_be_remote(client: Client, program: str) -> bool:
    """False if the program is here. If it is not, raises unless a pool has machines that may have it."""
    if shutil.which(program):
        return False
    problem = f"Cannot run `{program}`: {_why_not(program)}."
    if not await _sees_other_hosts(client):
        raise SetupError(f"{problem} If it is only on the machines of a pool, pass --remote.")
    log.warning("%s Work that leases no other machine will fail.", problem)
    return True


def _why_not(program: str) -> str:
    if "/" not in program:
        return "there is no such program on PATH"
    return "it is not an executable file" if Path(program).exists() else "there is no such file"


async def _sees_other_hosts(client: Client) -> bool:
    try:
        data = await client.execute("{ pools { driver } }", patience=client.transport.patience)
    except RequestError as error:
        if error.code != FaultCode.FORBIDDEN:  # A worker's own token may not list pools.
            raise
        return False
    return any(pool["driver"] not in _DRIVERS_WITH_NO_OTHER_HOST for pool in data["pools"])
