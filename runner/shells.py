"""Starts processes on this host, and shells here or over ssh."""

import asyncio
import os
import shlex
import signal
import time
from asyncio.subprocess import Process
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from typing import IO

from muster.model.errors import SetupError
from muster.model.ssh import ERRORS_ONLY, LoginRetries, ssh_command
from muster.runner import scripts
from muster.runner.pipes import Output, Tail, discard, feed, open_output, open_pipe
from muster.runner.targets import Target, Unreachable

_KEEP_ALIVE = "ServerAliveInterval=15"  # Notices a machine that falls silent.
_LOGIN_SECONDS = 60
_LOGOUT_SECONDS = 1
_LOGIN_RETRIES = LoginRetries(if_busy=30, if_down=2)  # Two seconds outlast a restart of sshd.
_ERROR_BYTES = 2_000
_OWN_SECRETS = ("MUSTER_TOKEN", "MUSTER_TOKEN_FILE", "MUSTER_RUN_TOKEN")


@dataclass(frozen=True)
class Shell:
    """A shell whose script is ready. Anything that the login printed has been read from its outputs."""

    process: Process
    """The shell itself, or the ssh that reaches it."""
    pid: int
    """The shell's process id, on the machine where it runs."""
    stdin: IO[bytes]
    stdout: Output
    stderr: Output


async def start_shell(stack: AsyncExitStack, target: Target, script: str, *ssh_options: str) -> Shell:
    """`stack` ends the shell. Failed logins are tried again, so `script` must wait to be told to act."""
    argv = _command_line(target, ssh_options)
    began = time.monotonic()
    while True:
        async with AsyncExitStack() as attempt:
            try:
                shell = await _log_in(attempt, target, argv, script)
            except Unreachable as error:
                pause = _LOGIN_RETRIES.next_pause(str(error), time.monotonic() - began)
                if pause is None:
                    raise
            else:
                stack.push_async_exit(attempt.pop_all())
                stack.push_async_callback(_log_out, shell)
                return shell
        await asyncio.sleep(pause)


async def _log_in(stack: AsyncExitStack, target: Target, argv: Sequence[str], script: str) -> Shell:
    child_stdin, stdin = open_pipe(stack)
    stdout, child_stdout = await open_output(stack)
    stderr, child_stderr = await open_output(stack)
    try:
        with child_stdin, child_stdout, child_stderr:
            process = await spawn(stack, argv, {}, child_stdin, child_stdout, child_stderr)
    except OSError as error:
        raise SetupError(
            f"Cannot run `{argv[0]}`: {error.strerror}. Install it, or put it on PATH."
        ) from None
    feed(stdin, [os.fsencode(script)])
    return Shell(process, await _until_ready(target, stdout, stderr), stdin, stdout, stderr)


async def _log_out(shell: Shell) -> None:
    """An ssh that is killed instead can leave its session open behind a jump host."""
    shell.stdin.close()
    with suppress(TimeoutError):
        await asyncio.wait_for(shell.process.wait(), _LOGOUT_SECONDS)


def _command_line(target: Target, ssh_options: Sequence[str]) -> Sequence[str]:
    if target.host is None:
        return scripts.SHELL
    try:
        ssh = ssh_command(target.host, ERRORS_ONLY, _KEEP_ALIVE, *ssh_options, disposable=target.disposable)
    except ValueError as error:
        raise SetupError(f"The machine's host is {error}.") from None
    return [*ssh, f"exec {shlex.join(scripts.SHELL)}"]


async def _until_ready(target: Target, stdout: Output, stderr: Output) -> int:
    stderr_tail = Tail(_ERROR_BYTES)
    try:
        async with asyncio.timeout(_LOGIN_SECONDS):
            _, pid = await asyncio.gather(stdout.copy_to_mark(discard), stderr.copy_to_mark(stderr_tail.add))
        if pid is not None:
            return pid
    except TimeoutError:
        await stderr_tail.add(f" No answer within {_LOGIN_SECONDS} s.".encode())
    complaint = " ".join(stderr_tail.kept.decode(errors="replace").split())
    raise Unreachable(f"Cannot reach {target.host or 'a local shell'}: {complaint or 'it hung up.'}")


async def spawn(
    stack: AsyncExitStack,
    argv: Sequence[str],
    environment: Mapping[str, str],
    stdin: IO[bytes] | None = None,
    stdout: IO[bytes] | None = None,
    stderr: IO[bytes] | None = None,
) -> Process:
    """`stack` kills the process on closing. A stream that is not given is inherited."""
    inherited = {name: value for name, value in os.environ.items() if name not in _OWN_SECRETS}
    process = await asyncio.create_subprocess_exec(
        *argv,
        env={**inherited, **environment},
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        start_new_session=True,  # The process then gets Ctrl-C only through us, and so only once.
    )
    stack.push_async_callback(process.wait)
    stack.callback(kill, process)
    return process


def kill(process: Process) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
