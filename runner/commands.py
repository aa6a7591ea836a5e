"""Runs a command on a machine: here, or over ssh.

The command gets a process group of its own. Beside it runs a guard (over ssh, on a second connection),
which passes signals to that group, and ends it as soon as this process lets go or dies.
"""

import asyncio
import errno
import signal
from asyncio.subprocess import Process
from collections.abc import AsyncIterator, Coroutine, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import IO

from muster.model.errors import MusterError
from muster.model.ssh import NO_FORWARDINGS
from muster.runner import scripts
from muster.runner.outputs import LINGER_SECONDS, Captured, Listener, pass_on
from muster.runner.pipes import discard, feed, open_output, open_pipe, own_input
from muster.runner.shells import Shell, kill, spawn, start_shell
from muster.runner.targets import Target, Unreachable

_SSH_FAILED = 255
_PERMANENT_ERRORS = (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.ENOEXEC)
# A command may need the forwardings of the user's config, so the guard's connection, which outlasts it, makes
# them. Another run may hold their ports already.
_FORWARDINGS_IF_FREE = "ExitOnForwardFailure=no"

_ANSWER_SECONDS = 10
LONGEST_STOP_SECONDS = scripts.STOP_GRACE_SECONDS + _ANSWER_SECONDS


class CannotStart(MusterError):
    """The program cannot be run here. Over ssh, the remote shell says so and exits with the same `status`."""

    def __init__(self, program: str, error: OSError) -> None:
        super().__init__(f"Cannot run `{program}`: {error.strerror}.")
        self.status = 127 if isinstance(error, FileNotFoundError) else 126
        self.is_permanent = error.errno in _PERMANENT_ERRORS
        """Whether the program itself is at fault, and not a passing lack of memory or processes."""


@dataclass(frozen=True)
class Finished:
    status: int
    """As a shell gives it: 128 + N after signal N."""
    stdout: bytes
    """Empty unless it was captured."""
    stderr: bytes = b""
    """The last 2,000 bytes. Empty unless it was captured."""


class Guard:
    """Controls `scripts.GUARD`, the shell that signals a command's process group and ends it."""

    def __init__(self, shell: Shell, group: int) -> None:
        self._shell = shell
        self._send(str(group))

    @property
    def is_stopping(self) -> bool:
        return self._shell.stdin.closed

    def send_signal(self, number: signal.Signals) -> None:
        self._send(number.name.removeprefix("SIG"))

    def stop(self) -> None:
        self._shell.stdin.close()

    async def answers(self) -> bool:
        self._send("ping")
        return await self._next_answer(_ANSWER_SECONDS)

    async def dismiss(self) -> None:
        """Returns once the group has ended, or the machine has had time enough to say so."""
        self.stop()
        await self._next_answer(LONGEST_STOP_SECONDS)

    def _send(self, line: str) -> None:
        if not self.is_stopping:
            with suppress(BrokenPipeError):
                self._shell.stdin.write(f"{line}\n".encode())

    async def _next_answer(self, seconds: float) -> bool:
        try:
            async with asyncio.timeout(seconds):
                return await self._shell.stdout.copy_to_mark(discard) is not None
        except TimeoutError:
            return False


@dataclass(frozen=True)
class _Started:
    process: Process
    """The command itself, or the ssh that runs it."""
    guard: Guard
    copying: asyncio.Task[int | None]
    """Copies the command's output until it ends. Returns the exit status, if a mark in the output gave it."""


class RunningCommand:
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
    `listener` is called with captured output as it comes.
    `environment` adds variables; those that give this process its own token are never passed on.
    """
    captured = Captured(listener)
    start = _start_local if target.host is None else _start_remote
    async with AsyncExitStack() as stack:
        started = await start(stack, target, argv, environment, stdin, captured if capture else None)
        stack.push_async_callback(started.guard.dismiss)
        yield RunningCommand(target, started, captured)


async def _start_local(
    stack: AsyncExitStack,
    target: Target,
    argv: Sequence[str],
    environment: Mapping[str, str],
    stdin: bytes | None,
    captured: Captured | None,
) -> _Started:
    guard = await start_shell(stack, target, scripts.GUARD)
    child_stdin = child_stdout = child_stderr = None
    if stdin is not None:
        child_stdin, writing = open_pipe(stack)
        with writing:
            feed(writing, [stdin])
    if captured:
        stdout, child_stdout = await open_output(stack)
        stderr, child_stderr = await open_output(stack)
    try:
        process = await spawn(stack, argv, environment, child_stdin, child_stdout, child_stderr)
    except OSError as error:
        raise CannotStart(argv[0], error) from None
    if captured and child_stdout and child_stderr:
        _in_background(stack, _mark_exit(process, child_stdout, child_stderr))
        copying = _in_background(stack, captured.read(stdout, stderr))
    else:
        copying = _in_background(stack, process.wait())
    return _Started(process, Guard(guard, process.pid), copying)


async def _mark_exit(process: Process, *pipes: IO[bytes]) -> None:
    """Marks both outputs with the exit status, as `scripts.launcher` does on another machine."""
    status = await process.wait()
    for pipe in pipes:
        with pipe:
            feed(pipe, [scripts.mark(status)])


async def _start_remote(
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
    """On closing, `stack` waits a moment for the task, so that a stopped command's last output is kept."""
    task = asyncio.create_task(work)
    stack.callback(task.cancel)
    stack.push_async_callback(asyncio.wait, [task], timeout=LINGER_SECONDS)
    return task
