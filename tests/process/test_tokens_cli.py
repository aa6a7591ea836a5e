"""`muster token`, and the first token that `muster serve` prints."""

import re
from pathlib import Path

import pytest

from tests.support.client import Client
from tests.support.gateway import complaint, run_cli
from tests.support.programs import succeeded
from tests.support.waiting import eventually

VIEWER = "{ viewer { tenant principal scopes } }"
ALL_SCOPES = {"READ", "WRITE", "DISPATCH", "DIRECTORY", "MODERATE", "ADMIN", "MANAGE_ACCESS"}


def printed_secrets(text):
    return re.findall(r"[\w-]{40,}", text)


@pytest.fixture
def create_token(gateway, call_cli):
    async def create(*options):
        printed = succeeded(await call_cli("token", "create", "--database", gateway.database, *options))
        [secret] = printed.splitlines()
        return Client(gateway, secret)

    return create


async def is_refused(client):
    return (await client.post(VIEWER)).status_code == 401


async def test_a_created_token_has_the_default_tenant_and_scopes(create_token):
    client = await create_token("--principal", "dispatcher")

    viewer = (await client.query(VIEWER))["viewer"]
    assert (viewer["tenant"], viewer["principal"]) == ("default", "dispatcher")
    assert set(viewer["scopes"]) == {"READ", "WRITE", "DISPATCH"}


async def test_a_created_token_has_the_tenant_and_scopes_asked_for(create_token, tenant):
    options = ("--principal", "operator", "--tenant", tenant.name, "--scope", "read", "--scope", "ADMIN")
    client = await create_token(*options)

    viewer = (await client.query(VIEWER))["viewer"]
    assert viewer["tenant"] == tenant.name
    assert set(viewer["scopes"]) == {"READ", "ADMIN"}


async def test_a_token_works_until_it_expires(create_token):
    lasting = await create_token("--principal", "monitor", "--expires", "30d")
    brief = await create_token("--principal", "monitor", "--expires", "1s")

    await eventually(lambda: is_refused(brief))
    assert not await is_refused(lasting)


async def test_the_list_shows_a_token_but_not_its_secret(gateway, tenant, call_cli):
    client = await tenant.client("[bold]night-shift[/bold]")

    listed = succeeded(await call_cli("token", "list", "--database", gateway.database))

    [row] = [line for line in listed.splitlines() if client.token_id in line]
    assert tenant.name in row
    assert "[bold]night-shift[/bold]" in row
    assert client.token not in listed


async def test_revoking_ends_that_token_alone(gateway, tenant, call_cli):
    revoked, kept = await tenant.client(), await tenant.client()
    assert not await is_refused(revoked)

    succeeded(await call_cli("token", "revoke", revoked.token_id, "--database", gateway.database))

    await eventually(lambda: is_refused(revoked))
    assert not await is_refused(kept)


async def test_revoking_by_the_secret_in_place_of_the_id_fails_without_showing_it(gateway, client):
    message = complaint(await run_cli("token", "revoke", client.token, "--database", gateway.database))

    assert "No token has that id" in message
    assert client.token not in message


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--principal", ""], "principal"),
        (["--principal", "monitor", "--tenant", ""], "tenant"),
        (["--principal", "monitor", "--scope", "root"], "root"),
        (["--principal", "monitor", "--expires", "soon"], "expires"),
        (["--principal", "monitor", "--expires", "99999999999d"], "expires"),
    ],
)
async def test_a_bad_option_is_named(call_cli, sqlite_file, options, cause):
    assert cause in complaint(await call_cli("token", "create", "--database", sqlite_file, *options))


async def test_creating_a_database_is_told_once(tmp_path):
    first, second = [await run_cli("token", "create", "--principal=p", cwd=tmp_path) for _ in range(2)]

    assert printed_secrets(succeeded(first)) == first.stdout.split()
    assert f"Created a new database at {tmp_path / 'muster.db'}." in first.stderr
    assert (second.returncode, second.stderr) == (0, "")


async def test_a_secret_is_not_stored(sqlite_file):
    printed = succeeded(await run_cli("token", "create", "--principal", "monitor", "--database", sqlite_file))

    stored = b"".join(path.read_bytes() for path in Path(sqlite_file).parent.iterdir())
    assert b"monitor" in stored
    assert printed.strip().encode() not in stored


async def test_a_new_database_gets_a_first_token_once(start_gateway, empty_database):
    gateway = await start_gateway(empty_database)
    [secret] = printed_secrets(gateway.stdout())

    await gateway.restart()

    assert printed_secrets(gateway.stdout()) == [secret]
    assert set((await Client(gateway, secret).query(VIEWER))["viewer"]["scopes"]) == ALL_SCOPES
    assert secret not in gateway.stderr()
