"""Tokens that are made, listed and revoked through the API."""

from datetime import datetime, timedelta
from functools import partial

import pytest

from muster.fleet import retention
from muster.fleet.background.leader import TERM, Leader
from muster.store.queries import duties
from tests.execution.sites import new_owner, open_site
from tests.support.client import Client
from tests.support.delegations import code_of
from tests.support.gateway import complaint, run_cli
from tests.support.jwks import IdentityProvider
from tests.support.waiting import eventually
from tests.support.workers import change_many, register

MADE = "secret token { id principal scopes workerId createdBy expiresAt }"
VIEWER = "{ viewer { principal scopes workerId } }"
SECRET = "0123456789abcdef" * 4


async def make(client, mutation="createWorkerToken", **fields):
    """Return a client with the new token, and the token's record."""
    payload = await client.mutate(mutation, MADE, **fields)
    assert payload["error"] is None, payload["error"]
    return Client(client.gateway, payload["secret"], payload["token"]["id"]), payload["token"]


async def has_ended(bearer):
    return (await bearer.post(VIEWER)).status_code == 401


async def tokens_of(client):
    nodes = (await client.query("{ tokens { nodes { id revokedAt } } }"))["tokens"]["nodes"]
    return {node["id"]: node["revokedAt"] is not None for node in nodes}


async def test_a_token_is_rotated_without_the_database(tenant):
    old = await tenant.client("operator", ["WRITE", "MANAGE_ACCESS"])

    new, token = await make(old, "createToken", principal="deployer", scopes=["MANAGE_ACCESS"])
    revoked = await new.mutate("revokeToken", "secret token { revokedAt }", id=old.token_id)

    assert (token["createdBy"], token["expiresAt"], revoked["secret"]) == ("operator", None, None)
    await eventually(partial(has_ended, old))
    assert await new.query(VIEWER) == {
        "viewer": {"principal": "deployer", "scopes": ["READ", "MANAGE_ACCESS"], "workerId": None}
    }
    assert await tokens_of(new) == {old.token_id: True, new.token_id: False}
    assert new.token not in tenant.gateway.output()


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"scopes": ["WRITE", "ADMIN"]}, "PERMISSION_DENIED"),
        ({"scopes": []}, "INVALID_INPUT"),
        ({"principal": ""}, "INVALID_INPUT"),
        ({"expiresInSeconds": 0}, "INVALID_INPUT"),
    ],
)
async def test_a_token_grants_no_scope_that_it_lacks_and_takes_no_nonsense(tenant, fields, code):
    manager = await tenant.client(scopes=["WRITE", "MANAGE_ACCESS"])

    assert (
        code_of(await manager.mutate("createToken", **{"principal": "p", "scopes": ["READ"]} | fields))
        == code
    )


async def test_an_owner_makes_lists_and_revokes_the_tokens_of_its_own_workers_alone(tenant, client):
    owner, other = [await tenant.client(name, ["WRITE", "MODERATE"]) for name in ("owner", "other")]
    await register(owner, "w")
    await client.mutate("putRecipient", ref="desk")
    await register(owner, kind="QUEUE", subject={"kind": "RECIPIENT", "ref": "desk"})

    bearer, _ = await make(owner, workerId="w")

    assert await bearer.query(VIEWER) == {"viewer": {"principal": "owner", "scopes": [], "workerId": "w"}}
    assert (await tokens_of(owner), await tokens_of(other)) == ({bearer.token_id: False}, {})
    for maker, worker in ((other, "w"), (owner, "desk"), (owner, "absent")):
        assert code_of(await maker.mutate("createWorkerToken", workerId=worker)) == "PERMISSION_DENIED"
    for revoker, token_id in ((other, bearer.token_id), (owner, client.token_id)):
        assert code_of(await revoker.mutate("revokeToken", id=token_id)) == "NOT_FOUND"
    await owner.mutate("revokeToken", id=bearer.token_id)
    await eventually(partial(has_ended, bearer))


async def test_a_worker_token_ends_with_its_maker_unless_that_manages_access(tenant, client):
    plain = await tenant.client(scopes=["WRITE"], lifetime=timedelta(hours=1))
    manager = await tenant.client(lifetime=timedelta(hours=1))
    await register(plain, "w")

    tied, tied_token = await make(plain, workerId="w", expiresInSeconds=86_400)
    free, free_token = await make(manager, workerId="w")
    for maker in (plain, manager):
        await client.mutate("revokeToken", id=maker.token_id)

    nodes = (await client.query("{ tokens { nodes { id expiresAt } } }"))["tokens"]["nodes"]
    assert {"id": plain.token_id, "expiresAt": tied_token["expiresAt"]} in nodes
    assert free_token["expiresAt"] is None
    assert (await has_ended(tied), await has_ended(free)) == (True, False)
    assert (await tokens_of(client))[tied.token_id]


async def test_a_worker_token_does_not_outlast_the_jwt_that_made_it(embed_gateway, database):
    with IdentityProvider() as provider:
        gateway = await embed_gateway(database, settings={"gateway": {"jwt": provider.settings}})
        ends = int(datetime.now().astimezone().timestamp()) + 600
        maker = Client(gateway, provider.sign(tenant="t", sub="owner", scope="write", exp=ends))
        await register(maker, "w")

        _, token = await make(maker, workerId="w")

    assert datetime.fromisoformat(token["expiresAt"]).timestamp() == ends


async def test_adoption_ends_a_workers_tokens_and_their_use_at_once(tenant, client):
    await register(client, "w")
    bearer, _ = await make(client, workerId="w")
    assert not await has_ended(bearer)

    await change_many(await tenant.client("heir"), "adoptWorkers", {"ids": ["w"]})

    reporting = 'mutation { it: reportWorkerReadiness(input: {id: "w", fence: 1, ready: true}) { cursor } }'
    assert (await bearer.request(reporting)).get("data") in (None, {"it": {"cursor": None}})
    await eventually(partial(has_ended, bearer))


async def test_only_active_tokens_count_toward_the_limits(embed_gateway, database):
    gateway = await embed_gateway(
        database, settings={"gateway": {"limits": {"tenant_tokens": 2, "worker_tokens": 1}}}
    )
    client = await gateway.tenant().client()
    await register(client, "w")

    for mutation, fields, limit in (
        ("createWorkerToken", {"workerId": "w"}, "worker_tokens"),
        ("createToken", {"principal": "p", "scopes": ["READ"]}, "tenant_tokens"),
    ):
        first, _ = await make(client, mutation, **fields)
        assert f"limits.{limit}" in (await client.mutate(mutation, **fields))["error"]["message"]
        await client.mutate("revokeToken", id=first.token_id)
        await make(client, mutation, **fields)


async def test_ended_tokens_are_pruned_but_never_before_those_that_ended_with_them(database):
    async with open_site(database) as site:
        owner = new_owner()
        _, kept = await site.fleet.tokens.create(owner.tenant, "owner", [], timedelta(seconds=1))
        made = await site.mutate(owner, "createToken", "secret", principal="owner", scopes=["WRITE"])
        maker = await site.fleet.tokens.find(made["secret"])
        await site.register(owner, "w")
        await site.mutate(maker.caller, "createWorkerToken", workerId="w")
        lasting = await site.mutate(owner, "createWorkerToken", "token { id }", workerId="w")
        await site.fleet.tokens.revoke(maker.id)
        site.store.clock.time += timedelta(days=63)
        leader = Leader(site.store, await duties.hold(site.store, "test", TERM))

        await retention.prune(site.fleet, leader)
        assert {token.id for token in await site.fleet.tokens.all()} == {
            kept.id,
            maker.id,
            lasting["token"]["id"],
        }
        await retention.prune(site.fleet, leader)
        assert {token.id for token in await site.fleet.tokens.all()} == {kept.id, lasting["token"]["id"]}


async def test_the_first_token_comes_from_a_file_once_and_is_not_printed(start_gateway, database, tmp_path):
    path = tmp_path / "token"
    path.write_text(f"\N{BYTE ORDER MARK}{SECRET}\r\n")
    gateway = await start_gateway(database, settings={"gateway": {"first_token_file": str(path)}})
    path.unlink()
    await gateway.restart()

    viewer = (await Client(gateway, SECRET).query(VIEWER))["viewer"]

    assert (viewer["principal"], "MANAGE_ACCESS" in viewer["scopes"]) == ("admin", True)
    assert SECRET not in gateway.output()
    assert "mst_" not in gateway.output()


@pytest.mark.parametrize(
    ("content", "words"),
    [(None, "cannot be read"), (b"hunter2", "20 to 256"), (SECRET.encode("utf-16"), "not UTF-8")],
)
async def test_a_bad_first_token_file_stops_the_start_and_is_not_quoted(tmp_path, content, words):
    path = tmp_path / "token"
    if content:
        path.write_bytes(content)

    message = complaint(await run_cli("serve", "--port", "0", env={"MUSTER_FIRST_TOKEN_FILE": path}))

    assert words in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("value", "is_shown"),
    [
        ("0123456789abcdef" * 4, False),
        ("q3Zx/0123456789abcdef+Qw=", False),
        ("/q3Zx0123456789abcdef+Qw=", False),
        ("a" * 256, False),
        ("/usr/no/such/folder/first_token", True),
        ("first-token", True),
    ],
    ids=["hex", "base64", "base64 with a slash first", "longest", "path", "name"],
)
async def test_a_token_in_place_of_its_file_is_not_repeated(value, is_shown):
    message = complaint(await run_cli("serve", "--port", "0", env={"MUSTER_FIRST_TOKEN_FILE": value}))

    assert "first_token_file" in message
    assert (value in message) == is_shown
