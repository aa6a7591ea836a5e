"""How many connections a gateway holds to PostgreSQL, and what it does when it may have no more."""

import asyncio
import secrets

import pytest
from sqlalchemy import make_url

from tests.operations.probes import registered_ids
from tests.support.gateway import run_cli
from tests.support.waiting import eventually
from tests.support.workers import register

CALLERS = 12
WRITES = 15


@pytest.fixture
async def limited_to(postgres, cleanup):
    """Gives the address of an empty database, for a role that may have only so many connections."""

    async def address(count):
        url = make_url(await cleanup.enter_async_context(postgres.database()))
        role = f"role_{secrets.token_hex(4)}"
        await postgres.execute(f"CREATE ROLE {role} LOGIN CONNECTION LIMIT {count} PASSWORD '{url.password}'")
        await postgres.execute(f"ALTER DATABASE {url.database} OWNER TO {role}")
        return url.set(username=role).render_as_string(hide_password=False)

    return address


async def serve_a_crowd(gateway):
    """Each caller has a tenant of its own, so that their writes cannot share a connection."""
    clients = [await gateway.tenant().client() for _ in range(CALLERS)]

    async def write_and_read(client):
        for count in range(1, WRITES + 1):
            await register(client)
            assert len(await registered_ids(client)) == count

    await asyncio.gather(*map(write_and_read, clients))


async def test_callers_wait_when_the_role_may_have_no_more_connections(limited_to, embed_gateway, caplog):
    await serve_a_crowd(await embed_gateway(await limited_to(4)))

    assert "Lower `database_connections`" in caplog.text


async def test_a_gateway_that_has_met_the_limit_leaves_room_for_a_command(limited_to, embed_gateway):
    gateway = await embed_gateway(await limited_to(8))
    await serve_a_crowd(gateway)

    async def lists_tokens():
        return (await run_cli("token", "list", "--database", gateway.database)).returncode == 0

    # PostgreSQL counts a closed connection until its process has exited.
    await eventually(lists_tokens, timeout=10)


async def test_a_setting_bounds_the_connections(limited_to, embed_gateway, caplog):
    await serve_a_crowd(
        await embed_gateway(await limited_to(6), settings={"gateway": {"database_connections": 5}})
    )

    assert "too many connections" not in caplog.text
