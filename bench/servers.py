"""The servers under test, one process each."""

import asyncio
import socket
import sys
from pathlib import Path

from bench.data import PRINCIPAL, Databases, Size
from muster.fleet.tokens import Tokens
from muster.model.callers import DEFAULT_TENANT, Scope
from muster.store.store import open_store
from tests.support.programs import environment, free_port
from tests.support.waiting import eventually
from tests.upgrade.release import LATEST, create_token, install_release

BENCH = Path(__file__).parent
_SERVE = ("serve", "--config", BENCH / "muster.yaml")
_MUSTER = (Path(sys.executable).with_name("muster"), *_SERVE)
COMMANDS = {
    "muster": _MUSTER,
    "muster-sqlite": _MUSTER,
    "muster-large": _MUSTER,
    "muster-keyed": _MUSTER,
    "muster-held": _MUSTER,
    "release": _SERVE,  # After its own command, which is taken from git history.
    "muster-stock": (sys.executable, BENCH / "baselines/stock_executor.py", *_SERVE),
    "strawberry": (sys.executable, BENCH / "baselines/stock_strawberry.py"),
    "apollo": ("node", BENCH / "baselines/apollo.mjs"),
    "mercurius": ("node", BENCH / "baselines/mercurius.mjs"),
}


class Server:
    def __init__(self, name: str, size: Size, log: Path) -> None:
        self.name = name
        self.size = size
        self.log = log
        self.process: asyncio.subprocess.Process | None = None
        self.port = 0
        self.command = COMMANDS[name]
        self.python = Path(sys.executable)
        """Runs a script with this server's own client."""
        self.token = self.database = ""

    async def prepare(self, databases: Databases, scratch: Path) -> None:
        self.log.write_bytes(b"")
        if self.name == "muster-sqlite":
            self.database = await databases.sqlite(scratch, self.size)
        else:
            self.database = await databases.postgres(self.name, self.size)
        if self.name == "release":
            program = await install_release(scratch)
            self.command, self.python = (program, *self.command), program.with_name("python")
            self.token = await create_token(program, self.database, PRINCIPAL, *LATEST.every_scope)
            return
        async with open_store(self.database) as store:
            self.token, _ = await Tokens(store).create(DEFAULT_TENANT, PRINCIPAL, Scope)

    async def start(self) -> None:
        self.port = free_port()
        ours = {"MUSTER_DATABASE": self.database, "MUSTER_PORT": self.port}
        theirs = {"DATABASE_URL": self.database, "PORT": self.port, "NODE_ENV": "production"}
        with self.log.open("ab") as log:
            self.process = await asyncio.create_subprocess_exec(
                *self.command, env=environment(ours | theirs), stdout=log, stderr=log
            )
        await eventually(self._is_listening, timeout=60)

    async def stop(self) -> None:
        if self.process and self.process.returncode is None:
            self.process.kill()
            await self.process.wait()
        self.process = None

    def _is_listening(self) -> bool:
        if self.process.returncode is not None:
            raise SystemExit(f"{self.name} exited:\n{self.log.read_text()[-2000:]}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
