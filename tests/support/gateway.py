"""Real `muster` processes, and tenants on them."""

import asyncio
import re
import secrets
import signal
import sysconfig
import tempfile
from pathlib import Path

import httpx
import yaml

from muster.fleet.tokens import Tokens
from muster.model.callers import Scope
from muster.store.store import open_store
from tests.support.client import Client
from tests.support.programs import environment, run_program
from tests.support.waiting import PATIENCE, eventually

MUSTER = Path(sysconfig.get_path("scripts")) / "muster"
SERVING = re.compile(r"^Muster is serving (http://\S+:(\d+))/graphql\n", re.MULTILINE)
START_TIMEOUT = 60


async def run_cli(*args, env=None, cwd=None):
    """Run `muster` to its end, by default in an empty folder."""
    with tempfile.TemporaryDirectory() as scratch:
        return await run_program(MUSTER, *args, env=env, cwd=cwd or scratch)


def complaint(finished):
    """Return the message of a command that must have failed cleanly."""
    assert finished.returncode > 0, finished
    assert finished.stdout == ""
    assert "Traceback" not in finished.stderr, finished.stderr
    return finished.stderr


class Gateway:
    """One `muster serve`, working in `directory`.

    `settings` is the whole settings file and `args` are further options. With `database` or `port` None,
    that option is left to the settings.
    """

    def __init__(self, directory, database, *, settings=None, env=None, args=(), port=0, program=MUSTER):
        self.directory = directory
        self.database = database
        self.port = port
        self.process = None
        self.base_url = self.url = self.ws_url = None
        self.http = httpx.AsyncClient(
            timeout=PATIENCE,
            trust_env=False,
            # Idle connections are dropped well before the server drops them, so the two never race.
            limits=httpx.Limits(max_connections=None, keepalive_expiry=2),
        )
        self.settings_file = directory / "settings.yaml"
        self._stdout = directory / "stdout"
        self._stderr = directory / "stderr"
        self._env = env
        self._command = [program, "serve", *args]
        if database is not None:
            self._command += ["--database", database]
        if settings is not None:
            self.settings_file.write_text(yaml.safe_dump(settings))
            self._command += ["--config", self.settings_file]

    def stdout(self):
        return self._stdout.read_text()

    def stderr(self):
        return self._stderr.read_text()

    def output(self):
        """All that it has written so far, over every restart."""
        return self.stdout() + self.stderr()

    def tenant(self, name=None):
        return Tenant(self, name or f"tenant-{secrets.token_hex(6)}")

    async def start(self):
        port_option = [] if self.port is None else ["--port", str(self.port)]
        with self._stdout.open("ab") as stdout, self._stderr.open("ab") as stderr:
            earlier_output = len(self.stdout())
            self.process = await asyncio.create_subprocess_exec(
                *self._command,
                *port_option,
                cwd=self.directory,
                env=environment(self._env),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )

        def announcement():
            assert self.process.returncode is None, f"the gateway exited:\n{self.output()}"
            return SERVING.search(self.stdout(), earlier_output)

        serving = await eventually(announcement, START_TIMEOUT)
        self.base_url, self.port = serving[1], int(serving[2])
        self.url = f"{self.base_url}/graphql"
        self.ws_url = self.url.replace("http", "ws", 1)

    async def stop(self, stop_signal=signal.SIGTERM):
        """Signal the process if it still runs, and return its exit status."""
        if self.process.returncode is None:
            self.process.send_signal(stop_signal)
        return await asyncio.wait_for(self.process.wait(), PATIENCE)

    async def kill(self):
        await self.stop(signal.SIGKILL)

    async def restart(self):
        """Stop, unless stopped or killed already, and start again on the same port."""
        await self.stop()
        await self.start()

    async def aclose(self):
        await self.http.aclose()
        if self.process is not None:
            await self.kill()


class Tenant:
    def __init__(self, gateway, name):
        self.gateway = gateway
        self.name = name

    async def client(self, principal="owner", scopes=None, lifetime=None):
        """A caller with a new token. `scopes` are names such as "READ"; the default is all of them."""
        granted = list(Scope) if scopes is None else [Scope[name] for name in scopes]
        async with open_store(self.gateway.database) as store:
            secret, token = await Tokens(store).create(self.name, principal, granted, lifetime=lifetime)
        return Client(self.gateway, secret, token.id)
