"""Starts and kills processes on this host."""

import asyncio
import os
import signal
from asyncio.subprocess import Process
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from typing import IO

_OWN_SECRETS = ("MUSTER_TOKEN", "MUSTER_TOKEN_FILE", "MUSTER_RUN_TOKEN")


async def spawn(
    stack: AsyncExitStack,
    argv: Sequence[str],
    environment: Mapping[str, str],
    stdin: IO[bytes] | None = None,
    stdout: IO[bytes] | None = None,
    stderr: IO[bytes] | None = None,
) -> Process:
    """`stack` kills it on closing. It shares with this process each stream that is not given."""
    inherited = {name: value for name, value in os.environ.items() if name not in _OWN_SECRETS}
    process = await asyncio.create_subprocess_exec(
        *argv,
        env={**inherited, **environment},
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        start_new_session=True,  # It then hears Ctrl-C only through us, and so only once.
    )
    stack.push_async_callback(process.wait)
    stack.callback(kill, process)
    return process


def kill(process: Process) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
