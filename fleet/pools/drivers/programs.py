"""Runs the programs that drivers work through."""

import asyncio
import os
import signal
from collections.abc import Sequence
from contextlib import suppress

from muster.fleet.pools.drivers.protocol import DriverError

_COMPLAINT_LENGTH = 500


async def output_of(command: Sequence[str], action: str) -> str:
    """The program's stdout. Errors name the `action` and not the arguments, which may hold secrets."""
    try:
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            # A process group of its own, so that a ProxyCommand or a wrapper's child can be killed with it.
            start_new_session=True,
        )
    except OSError as error:
        raise DriverError(f"{action} failed: cannot run `{command[0]}`: {error.strerror}") from error
    try:
        stdout, stderr = await process.communicate()
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        raise
    if process.returncode != 0:
        complaint = " ".join(stderr.decode(errors="replace").replace("\0", " ").split())
        raise DriverError(
            f"{action} failed with status {process.returncode}: {complaint[-_COMPLAINT_LENGTH:]}"
        )
    return stdout.decode(errors="replace")
