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
    starting = asyncio.create_task(
        asyncio.create_subprocess_exec(
            *command,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            # A process group of its own, so that a ProxyCommand or a wrapper's child can be killed with it.
            start_new_session=True,
        )
    )
    try:
        # If the start itself were cancelled, asyncio would kill the program alone and wait for its children.
        process = await asyncio.shield(starting)
        stdout, stderr = await process.communicate()
    except OSError as error:
        raise DriverError(f"{action} failed: cannot run `{command[0]}`: {error.strerror}") from error
    except asyncio.CancelledError:
        with suppress(OSError):  # The program could not be started.
            process = await starting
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
