"""PgBouncer in transaction mode, on loopback."""

import asyncio
import os
import shutil
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import asyncpg
from sqlalchemy import make_url

from tests.support.programs import free_port, require_program
from tests.support.waiting import eventually

# Few server connections, used in turn, so that nothing can lean on meeting the same one twice.
SETTINGS = """
[databases]
* = host={server.host} port={server.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {users}
pool_mode = transaction
default_pool_size = 5
server_round_robin = 1
server_login_retry = 1
"""


@asynccontextmanager
async def running_pgbouncer(database):
    """Yield the URL that reaches `database` through the pooler."""
    # Not under pytest's own temporary folder, which the `postgres` account may not enter.
    with tempfile.TemporaryDirectory(prefix="muster-pgbouncer-") as folder:
        async with _running_in(Path(folder), database) as url:
            yield url


@asynccontextmanager
async def _running_in(folder, database):
    program = require_program("pgbouncer", also_in=["/usr/sbin"])
    server, port = make_url(database), free_port()
    users, settings, log = folder / "users", folder / "pgbouncer.ini", folder / "log"
    users.write_text(f'"{server.username}" "{server.password}"\n')
    settings.write_text(SETTINGS.format(server=server, port=port, users=users))
    url = server.set(port=port).render_as_string(hide_password=False)
    account = {}
    if os.geteuid() == 0:  # PgBouncer refuses to run as root.
        account = {"user": "postgres"}
        shutil.chown(folder, **account)
    with log.open("wb") as output:
        process = await asyncio.create_subprocess_exec(program, settings, stderr=output, **account)

    async def accepts_connections():
        assert process.returncode is None, f"PgBouncer exited:\n{log.read_text()}"
        try:
            await (await asyncpg.connect(url)).close()
        except OSError:
            return False
        return True

    try:
        await eventually(accepts_connections)
        yield url
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()
