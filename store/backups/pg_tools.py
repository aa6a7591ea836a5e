"""Runs PostgreSQL's own `pg_dump` and `pg_restore`."""

import os
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from muster.model.errors import SetupError
from muster.store.backups.files import draft_beside, publish
from muster.store.database.address import PostgresAddress

_COMPLAINT_LENGTH = 1_000
# Where to connect, and how safely. An older pg_dump would refuse the keywords that it does not know.
_PASSED_ON = (
    *("host", "hostaddr", "port", "dbname", "user", "passfile", "options", "connect_timeout", "krbsrvname"),
    *("sslmode", "sslrootcert", "sslcert", "sslkey", "sslcrl", "sslpassword"),
    *("ssl_min_protocol_version", "ssl_max_protocol_version"),
)
_PASSED_ON_IF = {"channel_binding": "require", "sslnegotiation": "direct"}


def dump(address: PostgresAddress, schema: str, destination: Path) -> None:
    """Writes one schema, as it is at one instant, in pg_dump's custom format. `address` names one server."""
    pattern = '"{}"'.format(schema.replace('"', '""'))
    with draft_beside(destination) as draft, tempfile.NamedTemporaryFile("w") as services:
        # The login goes in a service file, since every user of the machine can read a command line.
        services.write("[muster]\n" + "".join(f"{name}={value}\n" for name, value in _login(address).items()))
        services.flush()
        login = {"PGSERVICEFILE": services.name, "PGSERVICE": "muster"}
        if password := address.parameters.get("password"):
            login["PGPASSWORD"] = password
        options = ("--format=custom", "--encoding=UTF8", "--no-password", f"--schema={pattern}")
        _run("pg_dump", *options, f"--file={draft}", env=login)
        publish(draft, destination)


def _login(address: PostgresAddress) -> dict[str, str]:
    [server] = address.servers
    given = address.parameters | {"host": server.host, "hostaddr": server.hostaddr, "port": str(server.port)}
    passed = {
        name: value for name, value in given.items() if name in _PASSED_ON or _PASSED_ON_IF.get(name) == value
    }
    return {"connect_timeout": "10", **passed, "target_session_attrs": "read-write"}


def unpack(archive: Path, script: Path) -> None:
    """Turns an archive into the SQL of its rows, with no database."""
    _run("pg_restore", "--data-only", f"--file={script}", str(archive.absolute()), env={})


def _run(program: str, *arguments: str, env: Mapping[str, str]) -> None:
    try:
        finished = subprocess.run(  # noqa: S603
            [program, *arguments],
            env={**os.environ, **env},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
    except FileNotFoundError:
        raise SetupError(
            f"`{program}` is not on the PATH. Install PostgreSQL's client programs, no older than the server."
        ) from None
    if finished.returncode:
        complaint = " ".join(finished.stderr.decode(errors="replace").split())
        raise SetupError(f"{program} failed, and nothing was changed: {complaint[:_COMPLAINT_LENGTH]}")
