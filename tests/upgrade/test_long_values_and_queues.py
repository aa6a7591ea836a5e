"""What 0.2 stored under its own keys and anchors is still found after the upgrade."""

import pytest

from tests.support.client import Client
from tests.support.delegations import Desk
from tests.support.long_text import long_text
from tests.support.pools import succeeded_with
from tests.support.tasks import able, actions_of, submit, until_task
from tests.support.waiting import eventually
from tests.support.workers import labelled, listed
from tests.upgrade.release import V0_2, create_token, install_release

pytestmark = pytest.mark.heavy

WORKER, CAPABILITY = long_text("worker"), long_text("can")


@pytest.fixture(scope="module")
async def release(tmp_path_factory):
    return await install_release(tmp_path_factory.mktemp("release"), V0_2)


@pytest.fixture
async def old(release, database, start_gateway):
    """A worker's desk at the release's gateway."""
    token = await create_token(release, database, "owner", *V0_2.every_scope)
    client = Client(await start_gateway(database, program=release), token)
    return await Desk.open(
        client, id=WORKER, capabilities=able("build", CAPABILITY), labels=labelled(zone="eu")
    )


@pytest.fixture
def upgrade(old, database, start_gateway):
    async def upgraded():
        await old.client.gateway.stop()
        return old.seen_by(old.client.via(await start_gateway(database)))

    return upgraded


@pytest.mark.parametrize("backend", ["postgres"])
async def test_a_tenant_that_one_escalation_had_stopped_recovers(old, upgrade):
    selector = {"labels": [{"key": "zone", "values": [long_text("value", 1_000)]}]}
    stuck = await submit(old.client, escalations=[{"afterSeconds": 1, "selector": selector}])
    await submit(old.client, "plain")
    await eventually(lambda: "index row size" in old.client.gateway.stderr())

    desk = await upgrade()

    async def has_escalated():
        return await actions_of(desk.client, stuck) == ["SUBMITTED", "ESCALATED"]

    await eventually(has_escalated)
    assert (await desk.begin())["messages"][0]["body"] == "plain"


async def test_long_ids_and_every_shape_of_selector_are_found_in_their_order(old, upgrade):
    names = {"definitionId": "agent", "version": long_text("version")}
    succeeded_with(
        await old.client.mutate("publishDefinition", "definition { hash }", content="a", **names),
        "definition",
    )
    kept = await submit(old.client, "kept")
    run = await old.begin()
    await old.settle(run, disposition="WAITING")
    await old.follow_up(run["delegation"], "answer")
    await until_task(old.client, kept, "QUEUED")
    selectors = [
        {},
        {"ids": [WORKER, "other"]},
        {"kinds": ["EXTERNAL_WORK_SYSTEM"]},
        {"labels": [{"key": "zone"}]},
        {"capabilities": ["build", CAPABILITY]},
        *({"labels": [{"key": "zone", "values": ["eu", str(n)]}]} for n in range(40)),
    ]
    for number, selector in enumerate(selectors):
        await submit(old.client, number, selector)
    for selector in ({"ids": []}, {"owners": ["nobody"]}, {"capabilities": ["build", "gpu"]}):
        await submit(old.client, "unmatched", selector)

    desk = await upgrade()

    assert await listed(desk.client, {"capabilities": [CAPABILITY]}) == [WORKER]
    again = await desk.client.mutate("publishDefinition", "definition { hash }", content="b", **names)
    assert again["error"]["code"] == "CONFLICT"
    bodies = []
    while run := await desk.begin():
        bodies.append(run["messages"][-1]["body"])
        await desk.settle(run)
    assert bodies == ["answer", *range(len(selectors))]
