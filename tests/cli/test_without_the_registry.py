import pytest

from tests.support.gateway import complaint, run_cli


@pytest.fixture
async def env(embed_gateway, database):
    gateway = await embed_gateway(database, settings={"gateway": {"worker_registry": False}})
    return {"MUSTER_URL": gateway.url, "MUSTER_TOKEN": (await gateway.tenant().client()).token}


@pytest.mark.parametrize(
    "command",
    [
        "work --worker builder -- cat",
        "work --worker builder --register -- cat",
        "workers list",
        "tasks list",
        "schedules list",
        "throttles list",
        "usage",
        "watch readiness",
    ],
)
async def test_a_command_that_needs_it_names_the_setting(env, command):
    assert "`worker_registry: false`" in complaint(await run_cli(*command.split(), env=env))


async def test_a_mistake_in_the_users_own_query_is_not_blamed_on_it(env):
    message = complaint(await run_cli("query", "{ cursr }", env=env))

    assert "Cannot query field" in message
    assert "worker_registry" not in message
