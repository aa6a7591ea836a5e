"""The Dockerfile, built and run by Podman. The build fetches packages for Debian, Python and npm."""

import json
import re
import secrets
import shutil
from pathlib import Path

import httpx
import pytest
from packaging.utils import canonicalize_name

from tests.support.client import Client
from tests.support.images import ROOT, STEP_SECONDS, build_gateway_image
from tests.support.programs import run_program, succeeded
from tests.support.waiting import PATIENCE, eventually
from tests.support.workers import read, register

# Not the default, so that the health check has to heed the variable too.
PORT = 9000


class Container:
    """A gateway, confined as in the Compose file."""

    def __init__(self, containers, http):
        self.http = http
        self.id = self.base_url = self.url = self.ws_url = None
        self._engine = containers

    async def start(self, image, *options, volume="data", command=()):
        started = await self._engine.run(
            *("run", "--detach", "--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges"),
            *(f"--env=MUSTER_PORT={PORT}", f"--publish=127.0.0.1::{PORT}"),
            f"--volume={volume}:/var/lib/muster",
            *options,
            image,
            *command,
            timeout=STEP_SECONDS,
        )
        self.id = started.strip()
        address = (await self._engine.run("port", self.id, str(PORT))).strip()
        self.base_url = f"http://{address}"
        self.url, self.ws_url = f"http://{address}/graphql", f"ws://{address}/graphql"
        await eventually(self.is_healthy, 180)

    async def is_healthy(self):
        assert (await self.state())["Running"], await self.log()
        # Podman leaves the timing of checks to systemd, which may not be running.
        return (await run_program(*self._engine.command, "healthcheck", "run", self.id)).returncode == 0

    async def state(self):
        return json.loads(await self._engine.run("inspect", self.id))[0]["State"]

    async def log(self):
        finished = await run_program(*self._engine.command, "logs", self.id)
        return succeeded(finished) + finished.stderr

    async def execute(self, *command):
        return await run_program(*self._engine.command, "exec", self.id, *command)


def pins(text):
    return {canonicalize_name(name): version for name, version in re.findall(r"(?m)^(\S+)==(\S+)$", text)}


async def check_its_contents(container):
    assert succeeded(await container.execute("stat", "--format=%u", "/proc/1")) == "10001\n"
    assert succeeded(await container.execute("find", "/opt/muster", "-user", "muster")) == ""
    # ssh refuses to run under an account that has no name.
    assert "user muster\n" in succeeded(await container.execute("ssh", "-G", "localhost"))
    for program in ("pg_dump", "pg_restore"):
        assert "PostgreSQL" in succeeded(await container.execute(program, "--version"))
    installed = pins(succeeded(await container.execute("pip", "freeze")))
    assert "uvicorn" in installed
    assert installed.items() <= pins((ROOT / "constraints.txt").read_text()).items()


async def check_its_pages(container):
    dashboard = await container.http.get(container.base_url)
    assert dashboard.text == (ROOT / "gateway/dashboard/static/index.html").read_text()
    graphiql = await container.http.get(container.url, headers={"Accept": "text/html"})
    carried = re.findall(r'"(static/graphiql/vendor/[^"]+)"', graphiql.text)
    assert carried
    for path in carried:
        assert (await container.http.get(f"{container.base_url}/{path}")).status_code == 200


async def check_that_its_health_check_can_fail(container):
    elsewhere = await container.execute("env", "MUSTER_PORT=9001", "python3", "/opt/muster/healthcheck.py")
    assert elsewhere.returncode == 1
    assert "does not answer" in elsewhere.stderr


async def check_that_it_stops_cleanly(containers, container, client):
    async with client.socket():
        await containers.run("stop", "--time=60", container.id, timeout=STEP_SECONDS)
    # One that had to be killed would give 137.
    assert (await container.state())["ExitCode"] == 0


async def check_that_a_token_of_its_own_stays_out_of_the_log(container):
    path = "/var/lib/muster/muster.first-token"
    token = succeeded(await container.execute("cat", path)).strip()
    await register(Client(container, token), "admitted")
    assert succeeded(await container.execute("stat", "--format=%a %U", path)) == "600 muster\n"
    log = await container.log()
    assert path in log
    assert "mst_" not in log


# One test, since each process that was given a part of it would build the image again.
@pytest.mark.timeout(1800)
async def test_the_image_serves_stops_and_keeps_its_data(containers, cleanup, tmp_path):
    image = await build_gateway_image(containers)
    http = await cleanup.enter_async_context(httpx.AsyncClient(timeout=PATIENCE, trust_env=False))
    first, second, third = (Container(containers, http) for _ in range(3))
    token, token_file = secrets.token_hex(32), tmp_path / "token"
    token_file.write_text(f"{token}\n")
    token_file.chmod(0o644)
    client = Client(first, token)

    await first.start(image, f"--volume={token_file}:/token:ro", "--env=MUSTER_FIRST_TOKEN_FILE=/token")
    await register(client, "kept")
    await check_its_contents(first)
    await check_its_pages(first)
    await check_that_its_health_check_can_fail(first)
    await check_that_it_stops_cleanly(containers, first, client)

    log = await first.log()
    assert "Muster is serving" in log
    assert token not in log
    assert "first token" not in log

    await containers.run("rm", first.id)
    await second.start(image)
    assert await read(client.via(second), "kept", "id") == {"id": "kept"}

    # The engine logs a terminal too. And this one is healthy only if the check prefers the flag.
    await third.start(
        image, "--tty", "--env=MUSTER_PORT=9001", volume="new", command=("serve", "--port", str(PORT))
    )
    await check_that_a_token_of_its_own_stays_out_of_the_log(third)


async def test_a_build_is_sent_the_source_and_no_secrets(containers, tmp_path):
    folders = [path.name for path in (ROOT / ".src/muster").iterdir() if path.is_symlink()]
    source = {f"{folder}/inner/module.py" for folder in folders}
    private = {
        *("muster.db", "muster.db-wal", "token", "muster.yaml", ".env", ".venv/bin/python", ".git/config"),
        *("deploy/secrets/first_token", "store/trial.db", "store/trial.db-wal", "gateway/.env"),
        "store/trial.first-token",
    }
    for name in source | private:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    shutil.copy(ROOT / ".dockerignore", tmp_path)
    (tmp_path / "Dockerfile").write_text(f"FROM {containers.image}\nCOPY . /context\n")

    await containers.run("build", "--pull=never", "--tag=localhost/context", tmp_path)

    sent = await containers.run(
        "run", "--network=none", "localhost/context", "find", "/context", "-type", "f"
    )
    assert {str(Path(line).relative_to("/context")) for line in sent.splitlines()} == source
