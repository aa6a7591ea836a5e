"""A step is saved once, and is there for every later run of the same work."""

import asyncio

import pytest

from tests.support.client import Client
from tests.support.delegations import Desk, code_of, keyed
from tests.support.pools import succeeded_with
from tests.support.tasks import read_task, submit

BY_PREFIX = """query ($id: ID!, $prefix: String!) {
    node(id: $id) { ... on Run { steps(prefix: $prefix) { name } } }
}"""


async def try_save(client, run, name, value=None):
    return await client.mutate("saveStep", "step { name value }", runId=run["id"], name=name, value=value)


async def save(client, run, name, value=None):
    return succeeded_with(await try_save(client, run, name, value), "step")["value"]


async def steps_of(client, run):
    document = "query ($id: ID!) { node(id: $id) { ... on Run { steps { name value } } } }"
    return [tuple(step.values()) for step in (await client.query(document, id=run["id"]))["node"]["steps"]]


async def running(client, **fields):
    desk = await Desk.open(client)
    return desk, await submit(client, **fields), await desk.begin()


async def test_steps_outlast_a_failure_a_loss_and_a_suspension(client):
    desk, task, run = await running(client, retry={"maxAttempts": 2, "backoffMs": 1})
    await save(client, run, "zebra", {"text": "x" * 5_000})
    await desk.settle(run, "FAILED")
    await save(client, run := await desk.begin(waitMs=20_000), "mole", 2)
    await desk.lose(run)
    await save(client, run := await desk.begin(), "ant", "three")
    await desk.settle(run, disposition="WAITING")
    await desk.follow_up((await read_task(client, task))["delegation"])

    steps = await steps_of(client, await desk.begin())

    assert steps == [("zebra", {"text": "x" * 5_000}), ("mole", 2), ("ant", "three")]


@pytest.mark.parametrize("first", [None, False, 0, "", [], {"a": [1.5, None]}])
async def test_the_first_value_stands_whatever_it_is(client, first):
    _, _, run = await running(client)

    assert await save(client, run, "draft", first) == first
    assert await save(client, run, "draft", "second") == first
    assert await steps_of(client, run) == [("draft", first)]


async def test_racing_saves_agree_on_one_value_for_each_name(client):
    _, _, run = await running(client)

    values = await asyncio.gather(*(save(client, run, f"step {n % 5}", n) for n in range(20)))

    kept = dict(await steps_of(client, run))
    assert values == [kept[f"step {n % 5}"] for n in range(20)]
    assert len(kept) == 5


async def test_other_work_has_its_own_steps(client):
    (_, _, one), (_, _, other) = await running(client), await running(client)
    await save(client, one, "draft", 1)

    assert await steps_of(client, other) == []
    assert await save(client, other, "draft", 2) == 2


async def test_a_prefix_is_matched_letter_for_letter_and_keeps_the_order(client):
    _, _, run = await running(client)
    names = ["map/2", "map/10", "Map/1", "map", "a map/", "m_p", "m%", "m\\", "é😀/1", "é😀", "e", "map "]
    for name in names:
        await save(client, run, name)

    for prefix in ["", "map/", "map", "map ", "M", "m_", "m%", "m\\", "é", "é😀/", "map/100"]:
        found = (await client.query(BY_PREFIX, id=run["id"], prefix=prefix))["node"]["steps"]
        assert [step["name"] for step in found] == [name for name in names if name.startswith(prefix)]


@pytest.mark.parametrize(
    ("prefix", "code"), [("a\0", "INVALID_INPUT"), ("x" * 1_025, "LIMIT_EXCEEDED")], ids=["NUL", "long"]
)
async def test_a_bad_prefix_is_refused_by_name(client, prefix, code):
    _, _, run = await running(client)

    [error] = (await client.request(BY_PREFIX, id=run["id"], prefix=prefix))["errors"]

    assert error["extensions"]["code"] == code
    assert "`prefix`" in error["message"]


async def test_a_name_may_be_longer_than_an_index_allows(client):
    _, _, run = await running(client)
    stem = "".join(chr(0x4E00 + n * 7) for n in range(1_000))

    assert [await save(client, run, stem + end, end) for end in "ab"] == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "value", "code"),
    [("", 1, "INVALID_INPUT"), ("x" * 1_025, 1, "LIMIT_EXCEEDED"), ("big", "x" * 2**18, "LIMIT_EXCEEDED")],
    ids=["no name", "long name", "large value"],
)
async def test_a_bad_step_is_refused(client, name, value, code):
    _, _, run = await running(client)

    assert code_of(await try_save(client, run, name, value)) == code
    assert await steps_of(client, run) == []


async def test_steps_are_bounded_in_number_and_in_size_together(start_gateway, database):
    gateway = await start_gateway(database, settings={"gateway": {"limits": {"steps": 2, "step_bytes": 100}}})
    client = await gateway.tenant().client()
    _, _, run = await running(client)
    await save(client, run, "a", "x" * 60)

    assert "limits.step_bytes" in (await try_save(client, run, "b", "x" * 60))["error"]["message"]
    await save(client, run, "b", 1)
    assert "limits.steps" in (await try_save(client, run, "c", 1))["error"]["message"]
    assert await save(client, run, "b", 2) == 1


async def test_a_lost_run_neither_saves_nor_sees_what_its_successor_does(tenant, client):
    former = await Desk.open(await tenant.client("former", ["READ", "WRITE"]))
    successor = await Desk.open(await tenant.client("successor", ["READ", "WRITE"]))
    await submit(client)
    lost = await former.begin()
    await former.seen_by(await tenant.client("moderator", ["MODERATE"])).lose(lost)
    await save(successor.client, await successor.begin(), "draft", "new")

    assert code_of(await try_save(former.client, lost, "draft", "stale")) == "ENDED"
    assert await steps_of(former.client, lost) == []
    assert await steps_of(client, lost) == [("draft", "new")]


async def test_steps_have_the_audience_of_the_body(tenant, client):
    _, _, run = await running(client)
    await save(client, run, "draft", "secret")
    stranger = await tenant.client("stranger", ["READ", "WRITE"])

    assert await steps_of(stranger, run) == []
    assert code_of(await try_save(stranger, run, "draft")) == "PERMISSION_DENIED"
    moderator = await tenant.client("moderator", ["READ", "MODERATE"])
    assert await steps_of(moderator, run) == [("draft", "secret")]


async def test_a_runs_token_saves_the_steps_of_that_run_alone(gateway, client):
    desk, _, other = await running(client)
    await submit(client)
    begun = await client.mutate("beginRun", "token run { id }", **keyed({"workerId": desk.worker_id}))
    bearer = Client(gateway, begun["token"])

    await save(bearer, begun["run"], "draft", 1)

    assert await steps_of(bearer, begun["run"]) == [("draft", 1)]
    assert code_of(await try_save(bearer, other, "draft")) == "PERMISSION_DENIED"
