"""The Compose file, as Compose itself reads it. No engine is called."""

import asyncio
import os
import secrets
import shutil
from pathlib import Path

import pytest
import yaml
from sqlalchemy import make_url

from muster.gateway.settings.gateway import Settings
from tests.support.client import Client
from tests.support.gateway import MUSTER
from tests.support.images import ROOT
from tests.support.programs import require_program, run_program, succeeded
from tests.support.workers import read, register

GATEWAYS = ("gateway-1", "gateway-2")


@pytest.fixture
def resolve(tmp_path):
    """Gives the services, with the variables filled in."""
    compose = require_program("docker-compose")
    file = shutil.copy(ROOT / "deploy/compose.yaml", tmp_path)
    (tmp_path / "secrets").mkdir()
    for name in ("database_password", "first_token"):
        (tmp_path / "secrets" / name).write_text("not-to-be-shown")

    async def services(**variables):
        resolved = succeeded(await run_program(compose, "--file", file, "config", env=variables))
        assert "not-to-be-shown" not in resolved
        return yaml.safe_load(resolved)["services"]

    return services


def published(services):
    def address(port):  # The first Compose writes a text, and later ones a mapping.
        return port.rpartition(":")[0] if isinstance(port, str) else f"{port['host_ip']}:{port['published']}"

    return {address(port): name for name, service in services.items() for port in service.get("ports", ())}


async def test_only_the_gateways_are_published_and_by_default_on_loopback(resolve):
    assert published(await resolve()) == {"127.0.0.1:8080": "gateway-1", "127.0.0.1:8081": "gateway-2"}

    moved = await resolve(GATEWAY_ADDRESS="127.0.0.2", GATEWAY_1_PORT=81, GATEWAY_2_PORT=82)
    assert published(moved) == {"127.0.0.2:81": "gateway-1", "127.0.0.2:82": "gateway-2"}


@pytest.mark.parametrize("name", GATEWAYS)
async def test_a_gateway_has_its_settings_its_database_and_time_to_stop(resolve, monkeypatch, name):
    gateway = (await resolve())[name]
    for variable, value in gateway["environment"].items():
        monkeypatch.setenv(variable, value)

    settings = Settings.load()

    assert settings.database == "postgresql://muster@postgres/muster"
    assert settings.first_token_file.name in [secret["source"] for secret in gateway["secrets"]]
    assert gateway["depends_on"]["postgres"]["condition"] == "service_healthy"
    assert int(gateway["stop_grace_period"].removesuffix("s")) * 1000 > settings.shutdown_grace_ms


async def test_every_postgres_image_finds_its_cluster_at_the_top_of_the_released_volume(resolve):
    """The image's own data folder moved in version 18, which refuses a mount at the earlier one."""
    postgres = (await resolve(POSTGRES_IMAGE="postgres:18"))["postgres"]
    [mount] = postgres["volumes"]
    volume, target = mount.split(":")[:2] if isinstance(mount, str) else (mount["source"], mount["target"])

    assert postgres["image"] == "postgres:18"
    assert not Path(target).is_relative_to("/var/lib/postgresql")
    assert (volume, postgres["environment"]["PGDATA"]) == ("postgres", target)


async def test_two_gateways_start_together_from_the_secrets_and_log_neither(
    resolve, databases, start_gateway, cleanup, tmp_path
):
    """Their entry point runs as a plain process, with this machine's paths and addresses."""
    service = (await resolve())["gateway-1"]
    url = make_url(await cleanup.enter_async_context(databases.empty("postgres")))
    token, folder = secrets.token_hex(32), tmp_path / "secrets"
    (folder / "database_password").write_text(f"{url.password}\n")
    (folder / "first_token").write_text(f"{token}\n")
    script = service["entrypoint"][-1].replace("$$", "$").replace("/run/secrets", str(folder))
    program = tmp_path / "entrypoint"
    program.write_text(f"#!/bin/sh -e\n{script}\n")
    program.chmod(0o755)
    variables = {
        "PATH": os.pathsep.join([str(MUSTER.parent), os.environ["PATH"]]),
        "MUSTER_PORT": 0,
        "MUSTER_DATABASE": f"postgresql://{url.username}@{url.host}:{url.port}/{url.database}",
        "MUSTER_FIRST_TOKEN_FILE": folder / "first_token",
    }

    first, second = await asyncio.gather(
        *(start_gateway(None, env=variables, program=program) for _ in GATEWAYS)
    )

    await register(Client(first, token), "shared")
    assert await read(Client(second, token), "shared", "id") == {"id": "shared"}
    output = first.output() + second.output()
    assert token not in output
    assert url.password not in output


async def test_git_ignores_the_secrets():
    declared = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["secrets"]
    files = [secret["file"] for secret in declared.values()]

    ignored = await run_program(require_program("git"), "check-ignore", *files, cwd=ROOT / "deploy")

    assert succeeded(ignored).split() == files
