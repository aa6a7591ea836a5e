"""A throwaway PostgreSQL cluster on loopback."""

import asyncio
import os
import pwd
import secrets
import shutil
import signal
import tempfile
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import asyncpg

from tests.support.programs import environment, free_port, require_program, run_program, succeeded
from tests.support.waiting import eventually

# A default collation that is not byte order, so that a query which forgets to ask for byte order shows.
LINGUISTIC_COLLATION = ("--locale-provider=icu", "--icu-locale=en-US")
SERVER_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "max_connections": 300,
    "fsync": "off",
    "full_page_writes": "off",
    # These follow the wall clock, which a fault run steps.
    "wal_sender_timeout": 0,
    "wal_receiver_timeout": 0,
}


class PostgresCluster:
    def __init__(self, programs, directory, account, env, settings):
        self.port = free_port()
        self.process = None
        self._programs = programs
        self.directory = directory
        self._data = directory / "data"
        self.log = directory / "log"
        self.password = secrets.token_hex(16)
        self._settings = SERVER_SETTINGS | {"port": self.port} | settings
        self._env = env
        self._process_options = {"cwd": directory, **account}

    def url(self, database="postgres"):
        return f"postgresql://muster:{self.password}@127.0.0.1:{self.port}/{database}"

    async def initialise(self):
        password_file = self.directory / "password"
        password_file.write_text(self.password)
        password_file.chmod(0o644)
        initdb = (
            *(self._programs / "initdb", "--pgdata", self._data, "--no-sync"),
            *("--username=muster", "--auth=scram-sha-256", "--pwfile", password_file),
            *("--encoding=UTF8", "--locale=C"),
        )
        finished = await run_program(*initdb, *LINGUISTIC_COLLATION, **self._process_options)
        if finished.returncode != 0:  # Older than PostgreSQL 15, or built without ICU.
            succeeded(await run_program(*initdb, **self._process_options))

    async def copy_from(self, primary):
        """Become a standby of `primary`, in place of whatever this cluster held. It must be stopped."""
        shutil.rmtree(self._data, ignore_errors=True)
        self.password = primary.password
        copy = ("--pgdata", self._data, "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
        program = self._programs / "pg_basebackup"
        succeeded(
            await run_program(program, *copy, "-d", primary.url(), timeout=120, **self._process_options)
        )

    async def start(self):
        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        with self.log.open("ab") as log:
            self.process = await asyncio.create_subprocess_exec(
                *(self._programs / "postgres", "-D", self._data, *settings),
                stdout=log,
                stderr=log,
                env=environment(self._env),
                **self._process_options,
            )
        await eventually(self._accepts_connections)

    async def stop(self, *, crash=False):
        """Drop every connection and stop. After a `crash`, the next start has to recover from the WAL."""
        if self.process is not None and self.process.returncode is None:
            self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            await self.process.wait()

    async def restart(self, *, crash=False):
        await self.stop(crash=crash)
        await self.start()

    @contextmanager
    def frozen(self):
        """Suspend the server. Its connections stay open, and nothing answers on them."""
        postmaster = self.process.pid
        os.kill(postmaster, signal.SIGSTOP)  # First, so that it starts no more backends.
        backends = []
        try:
            backends += map(int, Path(f"/proc/{postmaster}/task/{postmaster}/children").read_text().split())
            _signal_each(backends, signal.SIGSTOP)
            yield
        finally:
            _signal_each([*backends, postmaster], signal.SIGCONT)

    async def execute(self, statement):
        """Return the first value of the answer, if it has one."""
        connection = await asyncpg.connect(self.url())
        try:
            return await connection.fetchval(statement)
        finally:
            await connection.close()

    async def configure(self, setting, value):
        """Change a setting of the running server, for the sessions that are open too."""
        await self.execute(f"ALTER SYSTEM SET {setting} = '{value}'")
        await self.execute("SELECT pg_reload_conf()")
        await eventually(lambda: self.execute(f"SELECT current_setting('{setting}') = '{value}'"))

    async def make_read_only(self):
        await self.configure("default_transaction_read_only", "on")

    @asynccontextmanager
    async def database(self, template="template1"):
        """Yield the URL of a new database, which by default is empty."""
        name = f"test_{secrets.token_hex(6)}"
        await self.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        try:
            yield self.url(name)
        finally:
            await self.execute(f"DROP DATABASE {name} WITH (FORCE)")

    async def _accepts_connections(self):
        assert self.process.returncode is None, f"PostgreSQL exited:\n{self.log.read_text()}"
        try:
            await self.execute("SELECT 1")
        except (OSError, asyncpg.CannotConnectNowError):
            return False
        return True


def _signal_each(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


async def _every_way(directory, account):
    certificate, key = directory / "server.crt", directory / "server.key"
    command = (
        *(require_program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"),
        *("-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"),
        *("-out", certificate, "-keyout", key),
    )
    succeeded(await run_program(*command, cwd=directory, **account))
    return {
        "listen_addresses": "127.0.0.1,::1",
        "unix_socket_directories": directory,
        "ssl": "on",
        "ssl_cert_file": certificate,
        "ssl_key_file": key,
        "ssl_ca_file": certificate,
    }


@asynccontextmanager
async def running_cluster(env=None, *, every_way=False):
    """Yield a new cluster, for a test that stops or crashes PostgreSQL. `env` adds to its variables.

    With `every_way` it also listens on ::1 and on a socket in its `directory`, and offers TLS as localhost.
    """
    async with new_cluster(env, every_way=every_way) as cluster:
        await cluster.initialise()
        await cluster.start()
        yield cluster


@asynccontextmanager
async def new_cluster(env=None, *, every_way=False):
    """Yield a cluster that has a folder and a port, and no data yet."""
    debian_folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    programs = Path(require_program("initdb", also_in=debian_folders)).resolve().parent
    # Not under pytest's own temporary folder, which the `postgres` account may not enter.
    with tempfile.TemporaryDirectory(prefix="muster-postgres-") as directory:
        account = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            account = {"user": "postgres", "group": pwd.getpwnam("postgres").pw_gid}
            shutil.chown(directory, **account)
        settings = await _every_way(Path(directory), account) if every_way else {}
        cluster = PostgresCluster(programs, Path(directory), account, env, settings)
        try:
            yield cluster
        finally:
            await cluster.stop(crash=True)
