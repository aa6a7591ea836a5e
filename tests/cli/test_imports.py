"""A client command must not pay for loading the server."""

import re

import pytest

from tests.support.gateway import MUSTER
from tests.support.programs import run_program

pytestmark = pytest.mark.heavy

OF_THE_SERVER = re.compile(
    r"\| +(aiosqlite|alembic|asyncpg|jwt|prometheus_client|pydantic_settings|sqlalchemy|starlette|strawberry"
    r"|uvicorn|uvloop|websockets|muster\.(?:fleet|gateway|resolvers|schema|store|subjects))(?:\.\S+)?$",
    re.MULTILINE,
)


async def server_modules_loaded_by(*arguments):
    finished = await run_program(MUSTER, *arguments, "--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "Usage: muster" in finished.stdout
    return set(OF_THE_SERVER.findall(finished.stderr))


@pytest.mark.parametrize(
    "command",
    [
        "",
        "query",
        "run",
        "schedules",
        "tasks",
        "throttles",
        "token",
        "usage",
        "watch",
        "webhooks",
        "work",
        "workers",
    ],
)
async def test_a_client_command_imports_no_server_library(command):
    assert await server_modules_loaded_by(*command.split()) == set()


async def test_a_server_command_would_be_noticed():
    assert {"sqlalchemy", "strawberry", "muster.fleet"} <= await server_modules_loaded_by("serve")


async def test_tokens_through_a_gateway_import_no_server_library(gateway, client):
    env = {"PYTHONPROFILEIMPORTTIME": "1", "MUSTER_TOKEN": client.token}
    finished = await run_program(MUSTER, "token", "list", "--url", gateway.url, env=env)
    assert client.token_id in finished.stdout
    assert OF_THE_SERVER.findall(finished.stderr) == []
