"""Whether a worker's program must be on this host, and whether it is."""

import shutil
from pathlib import Path

from muster.client import Client, RequestError
from muster.client.connection import log
from muster.model.errors import FaultCode, SetupError

_DRIVERS_WITH_NO_OTHER_HOST = ("local", "fake")


async def may_be_remote(client: Client, program: str) -> bool:
    """False if the program is here. If it is not, raises unless a pool has machines that may have it."""
    if shutil.which(program):
        return False
    fault = f"Cannot run `{program}`: {_why_not(program)}."
    if not await _sees_other_hosts(client):
        raise SetupError(f"{fault} If it is only on the machines of a pool, pass --remote.")
    log.warning("%s Work that leases no other machine will fail.", fault)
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
