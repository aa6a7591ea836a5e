"""`muster token`, through a gateway."""

import json
from datetime import timedelta

import pytest

from tests.support.client import Client
from tests.support.gateway import complaint
from tests.support.programs import succeeded
from tests.support.tasks import submit
from tests.support.waiting import eventually
from tests.support.workers import register


async def test_a_token_is_created_listed_and_revoked(muster, gateway, tenant):
    url = ("--url", gateway.url)
    created = await muster("token", "create", *url, "--principal=bot", "--scope=dispatch", "--expires=2h")
    bot = Client(gateway, succeeded(created).strip())
    viewer = (await bot.query("{ viewer { tenant principal scopes } }"))["viewer"]
    assert viewer == {"tenant": tenant.name, "principal": "bot", "scopes": ["READ", "DISPATCH"]}

    rows = json.loads(succeeded(await muster("token", "list", *url, "--json")))
    [row] = [row for row in rows if row["principal"] == "bot"]
    assert row["expires"]
    assert succeeded(await muster("token", "revoke", row["id"], *url)) == f"Revoked {row['id']}.\n"

    async def is_refused():
        return (await bot.post("{ cursor }")).status_code == 401

    await eventually(is_refused)
    assert "revoked" in succeeded(await muster("token", "list", *url))
    assert bot.token not in complaint(await muster("token", "revoke", bot.token, *url))


async def test_a_token_is_made_for_a_task(muster, gateway, client):
    task = await submit(client)

    secret = succeeded(await muster("token", "create", "--task", task["id"])).strip()

    assert await Client(gateway, secret).query("{ viewer { taskId } }") == {"viewer": {"taskId": task["id"]}}
    assert "--scope" in complaint(await muster("token", "create", "--task", task["id"], "--scope", "read"))


async def test_a_gateway_and_its_database_list_alike_over_several_pages(muster, gateway, tenant, client):
    await register(client, "builder")
    secret = succeeded(await muster("token", "create", "--worker", "builder", "--expires", "1d")).strip()
    assert (await Client(gateway, secret).query("{ viewer { workerId } }"))["viewer"]["workerId"] == "builder"
    for _ in range(100):
        await tenant.client()

    listings = []
    for where in (("--url", gateway.url), ("--database", gateway.database)):
        rows = json.loads(succeeded(await muster("token", "list", "--json", *where)))
        listings.append({row["id"]: row for row in rows if row["tenant"] == tenant.name})
        [for_worker] = [id for id, row in listings[-1].items() if row["worker"] == "builder"]
        [line] = [
            line
            for line in succeeded(await muster("token", "list", *where)).splitlines()
            if for_worker in line
        ]
        assert line.split()[-1] == "builder"
    assert len(listings[0]) == 102
    assert listings[0] == listings[1]


@pytest.mark.parametrize(
    ("scopes", "options", "notices"),
    [
        (["WRITE", "MANAGE_ACCESS"], ["--expires=30d"], []),
        (["WRITE"], ["--expires=1h"], ["ends when MUSTER_TOKEN does"]),
        (["WRITE"], ["--expires=30d"], ["sooner than asked", "ends when MUSTER_TOKEN does"]),
        (["WRITE"], [], ["sooner than asked", "ends when MUSTER_TOKEN does"]),
    ],
)
async def test_a_worker_token_that_may_end_early_says_so(
    muster, tenant, monkeypatch, scopes, options, notices
):
    maker = await tenant.client(scopes=scopes, lifetime=timedelta(days=1))
    await register(maker, "builder")
    monkeypatch.setenv("MUSTER_TOKEN", maker.token)

    created = await muster("token", "create", "--worker", "builder", *options)

    [secret] = succeeded(created).split()
    assert secret not in created.stderr
    for notice, line in zip(notices, created.stderr.splitlines(), strict=True):
        assert notice in line


async def test_the_environment_never_turns_a_command_from_the_database_to_a_gateway(
    muster, gateway, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    succeeded(await muster("token", "create", "--principal", "first", "--database", "muster.db"))
    succeeded(await muster("token", "create", "--principal", "local"))

    assert [row["principal"] for row in json.loads(succeeded(await muster("token", "list", "--json")))] == [
        "first",
        "local",
    ]
    monkeypatch.setenv("MUSTER_CONFIG", "absent.yaml")
    assert "local" not in succeeded(await muster("token", "list", "--url", gateway.url))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("create", "--principal"),
        ("create --url URL --principal p --tenant default", "no --tenant"),
        ("create --url URL --principal p --database x", "no --database"),
        ("create --url URL --principal p --expires 99999d", "--expires"),
        ("create --url= --principal p", "--url is not"),
        ("create --worker w --principal p", "no --principal"),
        ("create --worker w --scope read", "no --scope"),
        ("create --worker w --database x", "no --database"),
        ("list --url URL --config x", "no --config"),
        ("list --url URL/elsewhere", "Set --url"),
        ("revoke t --url URL --database x", "no --database"),
    ],
)
async def test_an_option_that_cannot_apply_is_refused(muster, gateway, command, cause):
    assert cause in complaint(await muster("token", *command.replace("URL", gateway.url).split()))


async def test_a_gateways_user_is_not_given_a_token_of_a_new_database(muster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    message = complaint(await muster("token", "create", "--principal=bot"))

    assert "--url" in message
    assert not (tmp_path / "muster.db").exists()
    succeeded(await muster("token", "create", "--principal=bot", "--database=muster.db"))
    succeeded(await muster("token", "create", "--principal=bot"))
