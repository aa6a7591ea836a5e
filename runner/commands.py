"""Runs a command on a machine: here, or over ssh.

The command gets a process group of its own. Beside it runs a guard (over ssh, on a second connection),
which passes signals to that group, and ends it as soon as this process lets go or dies.
"""

import asyncio
import errno
import signal
from asyncio.subprocess import Process
from collections.abc import AsyncIterator, Coroutine, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import IO

from muster.model.errors import MusterError
from muster.model.ssh import NO_FORWARDINGS
from muster.runner import scripts
from muster.runner.guards import LONGEST_STOP_SECONDS, Guard
from muster.runner.outputs import LINGER_SECONDS, Captured, Listener, pass_on
from muster.runner.pipes import feed, open_output, open_pipe, own_input
from muster.runner.processes import kill, spawn
from muster.runner.shells import Unreachable, start_shell
from muster.runner.targets import Target, check_has_real_machines, target_of

__all__ = [
    "CannotStart",
    "Finished",
    "RunningCommand",
    "Target",
    "Unreachable",
    "check_has_real_machines",
    "running",
    "target_of",
]

_SSH_FAILED = 255
_FAULTS_OF_THE_PROGRAM = (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.ENOEXEC)
# A command may need the forwardings of the user's config, so the guard's connection, which outlasts it, makes
# them. Another run may hold their ports already.
_FORWARDINGS_IF_FREE = "ExitOnForwardFailure=no"


class CannotStart(MusterError):
    """The program cannot be run here. Over ssh, the remote shell says so and exits with the same `status`."""

    def __init__(self, program: str, error: OSError) -> None:
        super().__init__(f"Cannot run `{program}`: {error.strerror}.")
        self.status = 127 if isinstance(error, FileNotFoundError) else 126
        self.is_lasting = error.errno in _FAULTS_OF_THE_PROGRAM
        """Whether the program itself is at fault, and not a passing lack of memory or processes."""


@dataclass(frozen=True)
class Finished:
    status: int
    """As a shell gives it: 128 + N after signal N."""
    stdout: bytes
    """Empty unless it was captured."""
    stderr: bytes = b""
    """Its last 2,000 bytes. Empty unless it was captured."""


@dataclass(frozen=True)
class _Started:
    process: Process
    """The command itself, or the ssh that runs it."""
    guard: Guard
    copying: asyncio.Task[int | None]
    """Lasts as long as the command's output. It gives the command's status, if the output bore it."""


class RunningCommand:
    """A command that has been started."""

    def __init__(self, target: Target, started: _Started, captured: Captured) -> None:
        self._target = target
        self._process = started.process
        self._guard = started.guard
        self._copying = started.copying
        self._captured = captured

    def send_signal(self, number: signal.Signals) -> None:
        self._guard.send_signal(number)

    def stop(self) -> None:
        """Sends SIGTERM, and SIGKILL a few seconds later. `wait` returns even if the machine is gone."""
        if not self._guard.is_stopping:
            self._guard.stop()
            asyncio.get_running_loop().call_later(LONGEST_STOP_SECONDS, self._give_up)

    async def wait(self, most_bytes: int = -1) -> Finished:
        """From now on, keeps only `most_bytes` of output. Raises `Unreachable` if the machine was lost."""
        self._captured.limit_stdout(most_bytes)
        await asyncio.wait([self._copying])
        status = None if self._copying.cancelled() else self._copying.result()
        if status is None:
            status = await self._status_of_process()
        return Finished(status if status >= 0 else 128 - status, self._captured.stdout, self._captured.stderr)

    async def _status_of_process(self) -> int:
        status = await self._process.wait()
        if self._target.host is None or status != _SSH_FAILED:
            return status
        if self._guard.is_stopping:
            return -signal.SIGKILL
        if await self._guard.answers():  # Then the 255 is the command's own.
            return status
        raise Unreachable(f"The connection to {self._target.host} was lost while the command ran.")

    def _give_up(self) -> None:
        kill(self._process)
        self._copying.cancel()


@asynccontextmanager
async def running(
    target: Target,
    argv: Sequence[str],
    environment: Mapping[str, str],
    *,
    stdin: bytes | None = None,
    capture: bool = False,
    listener: Listener | None = None,
) -> AsyncIterator[RunningCommand]:
    """Starts a command, and on leaving ends whatever remains of it.

    It shares this process's standard streams, unless given `stdin` or told to `capture` its output.
    Captured standard error is also passed on to ours, for as long as anything reads that.
    `listener` hears captured output as it comes.
    `environment` adds variables; those that give this process its own token are never passed on.
    """
    captured = Captured(listener)
    start = _start_here if target.host is None else _start_there
    async with AsyncExitStack() as stack:
        started = await start(stack, target, argv, environment, stdin, captured if capture else None)
        stack.push_async_callback(started.guard.dismiss)
        yield RunningCommand(target, started, captured)


async def _start_here(
    stack: AsyncExitStack,
    target: Target,
    argv: Sequence[str],
    environment: Mapping[str, str],
    stdin: bytes | None,
    captured: Captured | None,
) -> _Started:
    guard = await start_shell(stack, target, scripts.GUARD)
    its_stdin = its_stdout = its_stderr = None
    if stdin is not None:
        its_stdin, writing = open_pipe(stack)
        with writing:
            feed(writing, [stdin])
    if captured:
        stdout, its_stdout = await open_output(stack)
        stderr, its_stderr = await open_output(stack)
    try:
        process = await spawn(stack, argv, environment, its_stdin, its_stdout, its_stderr)
    except OSError as error:
        raise CannotStart(argv[0], error) from None
    if captured and its_stdout and its_stderr:
        _in_background(stack, _mark_exit(process, its_stdout, its_stderr))
        copying = _in_background(stack, captured.read(stdout, stderr))
    else:
        copying = _in_background(stack, process.wait())
    return _Started(process, Guard(guard, process.pid), copying)


async def _mark_exit(process: Process, *pipes: IO[bytes]) -> None:
    """Does here what `scripts.launcher` does on another machine."""
    status = await process.wait()
    for pipe in pipes:
        with pipe:
            feed(pipe, [scripts.mark(status)])


async def _start_there(
    stack: AsyncExitStack,
    target: Target,
    argv: Sequence[str],
    environment: Mapping[str, str],
    stdin: bytes | None,
    captured: Captured | None,
) -> _Started:
    script = scripts.launcher(argv, environment, marks_exit=captured is not None)
    try:
        async with asyncio.TaskGroup() as logins:
            guarding = logins.create_task(start_shell(stack, target, scripts.GUARD, _FORWARDINGS_IF_FREE))
            launching = logins.create_task(start_shell(stack, target, script, NO_FORWARDINGS))
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    launcher = launching.result()
    guard = Guard(guarding.result(), launcher.pid)
    # Only now does the command start, so it never runs unguarded.
    with launcher.stdin:
        feed(launcher.stdin, [b"\n"], own_input() if stdin is None else [stdin])
    copy = captured.read if captured else pass_on
    return _Started(launcher.process, guard, _in_background(stack, copy(launcher.stdout, launcher.stderr)))


def _in_background(
    stack: AsyncExitStack, work: Coroutine[None, None, int | None]
) -> asyncio.Task[int | None]:
    """On closing, `stack` gives it a moment to finish, so that a stopped command's last words are heard."""
    task = asyncio.create_task(work)
    stack.callback(task.cancel)
    stack.push_async_callback(asyncio.wait, [task], timeout=LINGER_SECONDS)
    return task
