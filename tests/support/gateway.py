"""Real gateways, as `muster` processes or embedded in the test's own, and tenants on them."""

import asyncio
import re
import secrets
import signal
import socket
import sysconfig
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

import httpx
import yaml

from muster.fleet.tokens import Tokens
from muster.gateway.server import app
from muster.gateway.server.uvicorn_server import Server
from muster.gateway.settings.gateway import Settings
from muster.model.callers import Scope
from muster.model.tunnels import Address
from muster.store.store import open_store
from tests.support.client import Client
from tests.support.connections import Connections
from tests.support.forking import ForkedMuster
from tests.support.programs import Finished, environment
from tests.support.waiting import PATIENCE, eventually

MUSTER = Path(sysconfig.get_path("scripts")) / "muster"
SERVING = re.compile(r"^Muster is serving (http://\S+:(\d+))/graphql\n", re.MULTILINE)
START_TIMEOUT = 60
GRACE_SECONDS = 5


async def run_cli(*args, env=None, cwd=None):
    """Run `muster` to its end, by default in an empty folder."""
    with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryDirectory() as outputs:
        stdout, stderr = Path(outputs, "stdout"), Path(outputs, "stderr")
        process = ForkedMuster(args, cwd=cwd or empty, env=environment(env), stdout=stdout, stderr=stderr)
        try:
            await asyncio.wait_for(process.wait(), START_TIMEOUT)
        finally:
            process.kill()
        return Finished(process.returncode, stdout.read_text(), stderr.read_text())


def complaint(finished):
    """Return the message of a command that must have failed cleanly."""
    assert finished.returncode > 0, finished
    assert finished.stdout == ""
    assert "Traceback" not in finished.stderr, finished.stderr
    return finished.stderr


class Endpoint:
    """What a client needs of either kind of gateway."""

    def __init__(self, directory, database, settings, port):
        self.directory = directory
        self.database = database
        self.port = port
        self.base_url = self.url = self.ws_url = None
        self.http = httpx.AsyncClient(timeout=PATIENCE, trust_env=False, transport=Connections())
        self.settings_file = directory / "settings.yaml"
        if settings is not None:
            self.settings_file.write_text(yaml.safe_dump(settings))

    def tenant(self, name=None):
        return Tenant(self, name or f"tenant-{secrets.token_hex(6)}")

    async def restart(self):
        """Stop, unless stopped or killed already, and start again on the same port."""
        await self.stop()
        await self.start()

    def serve_at(self, base_url, port):
        self.base_url, self.port = base_url, port
        self.url = f"{base_url}/graphql"
        self.ws_url = self.url.replace("http", "ws", 1)


class Gateway(Endpoint):
    """One `muster serve`, working in `directory`.

    `settings` is the whole settings file and `args` are further options. With `database` or `port` None,
    that option is left to the settings. It is forked, unless a `program` is named to start afresh.
    A forked one first calls `patch`, in its own process.
    """

    def __init__(
        self, directory, database, *, settings=None, env=None, args=(), port=0, program=None, patch=None
    ):
        super().__init__(directory, database, settings, port)
        self.process = None
        self._tokens = None
        self._opening_store = asyncio.Lock()
        self._open_store = AsyncExitStack()
        self._stdout = directory / "stdout"
        self._stderr = directory / "stderr"
        self._env = env
        self._program = program
        self._patch = patch
        self._args = ["serve", *args]
        if database is not None:
            self._args += ["--database", database]
        if settings is not None:
            self._args += ["--config", self.settings_file]

    def stdout(self):
        return self._stdout.read_text()

    def stderr(self):
        return self._stderr.read_text()

    def output(self):
        """All that it has written so far, over every restart."""
        return self.stdout() + self.stderr()

    async def tokens(self):
        """From a store of the test's own, which stays open until the gateway stops."""
        async with self._opening_store:
            if self._tokens is None:
                self._tokens = Tokens(await self._open_store.enter_async_context(open_store(self.database)))
        return self._tokens

    async def start(self):
        await self.launch()
        await self.until_serving()

    async def launch(self):
        port_option = [] if self.port is None else ["--port", str(self.port)]
        self._stdout.touch()
        self._stderr.touch()
        self._earlier_output = len(self.stdout())
        self.process = await self._launch([*self._args, *port_option])

    async def until_serving(self):
        def announcement():
            assert self.process.returncode is None, f"the gateway exited:\n{self.output()}"
            return SERVING.search(self.stdout(), self._earlier_output)

        serving = await eventually(announcement, START_TIMEOUT)
        self.serve_at(serving[1], int(serving[2]))

    async def _launch(self, args):
        where = {"cwd": self.directory, "env": environment(self._env)}
        if self._program is None:
            return ForkedMuster(args, stdout=self._stdout, stderr=self._stderr, patch=self._patch, **where)
        with self._stdout.open("ab") as stdout, self._stderr.open("ab") as stderr:
            return await asyncio.create_subprocess_exec(
                self._program, *args, stdin=asyncio.subprocess.DEVNULL, stdout=stdout, stderr=stderr, **where
            )

    async def stop(self, stop_signal=signal.SIGTERM):
        """Signal the process if it still runs, and return its exit status."""
        self._tokens = None
        await self._open_store.aclose()
        if self.process.returncode is None:
            self.process.send_signal(stop_signal)
        return await asyncio.wait_for(self.process.wait(), PATIENCE)

    async def kill(self):
        await self.stop(signal.SIGKILL)

    async def aclose(self):
        await self.http.aclose()
        if self.process is not None:
            await self.kill()


class EmbeddedGateway(Endpoint):
    """The same application and server, on the test's event loop, which spares the seconds of a start.

    It cannot be killed or signalled, and pytest captures its log. `settings` is the whole settings file.
    """

    def __init__(self, directory, database, *, settings=None):
        super().__init__(directory, database, settings, port=0)
        self.app = self.server = None
        self._config = None if settings is None else self.settings_file
        self._running = AsyncExitStack()

    async def tokens(self):
        return self.app.service.fleet.tokens

    async def start(self):
        settings = Settings.load(self._config, database=self.database)
        self.app = app.Gateway(settings, self._config)
        self.server = Server(self.app, settings.limits)
        listener = self._running.enter_context(socket.create_server(("127.0.0.1", self.port)))
        port = listener.getsockname()[1]
        await self._running.enter_async_context(self.app.running(Address("127.0.0.1", port)))
        await self._running.enter_async_context(self.server.serving(listener))
        self._running.callback(self._end_connections)
        await eventually(lambda: self.server.started)
        self.serve_at(f"http://127.0.0.1:{port}", port)

    async def stop(self):
        await self._running.aclose()

    async def aclose(self):
        await self.http.aclose()
        await self.stop()

    def _end_connections(self):
        self.server.cut_connections_at(asyncio.get_running_loop().time() + GRACE_SECONDS)
        self.app.service.end_streams()


class Tenant:
    def __init__(self, gateway, name):
        self.gateway = gateway
        self.name = name

    async def client(self, principal="owner", scopes=None, lifetime=None):
        """A caller with a new token. `scopes` are names such as "READ"; the default is all of them."""
        granted = list(Scope) if scopes is None else [Scope[name] for name in scopes]
        tokens = await self.gateway.tokens()
        secret, token = await tokens.create(self.name, principal, granted, lifetime=lifetime)
        return Client(self.gateway, secret, token.id)
