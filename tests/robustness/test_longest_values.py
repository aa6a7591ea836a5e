"""No value that the limits accept overflows an index or a key."""

import pytest
import sqlalchemy as sa

from muster.store.tables import metadata
from tests.support.client import Client
from tests.support.databases import sql_transaction
from tests.support.delegations import Desk, keyed
from tests.support.long_text import long_text
from tests.support.schedules import JOB, create, trigger
from tests.support.tasks import able, submit, until_task
from tests.support.waiting import eventually
from tests.support.webhooks import IDLE, allowing
from tests.support.workers import listed, read, register

TENANT, PRINCIPAL, POOL, WORKER, CAPABILITY = map(long_text, ["tenant", "who", "pool", "worker", "can"])
TEXT = long_text("text", 1_024)
# A label's key and value share 512 bytes.
LABELS = [{"key": long_text("key", 64), "value": long_text("value", 64)}]
SETTINGS = {"pools": {POOL: {"tenant": TENANT, "worker_pool": {"driver": "fake", "max": 4}}}} | allowing()
SELECTORS = {
    "id": {"ids": [long_text("other")]},
    "ids": {"ids": [long_text("other"), long_text("third")]},
    "owner": {"owners": [long_text("other")]},
    "capability": {"capabilities": [long_text("other")]},
    "key": {"labels": [{"key": long_text("other")}]},
    "label": {"labels": [{"key": long_text("other"), "values": [TEXT]}]},
}
# A B-tree entry of PostgreSQL holds 2,704 bytes. Each column may add a length and padding to the header's 16.
ENTRY_BYTES, COLUMN_BYTES = 2_704 - 16, 8


@pytest.fixture
async def client(embed_gateway, database):
    gateway = await embed_gateway(database, settings=SETTINGS)
    return await gateway.tenant(TENANT).client(PRINCIPAL)


async def do(client, mutation, selection="cursor", **fields):
    payload = await client.mutate(mutation, selection, **fields)
    assert payload["error"] is None, payload["error"]
    return payload


async def publish(client, version=None):
    names = {"definitionId": long_text("definition"), "version": version or long_text("version")}
    payload = await do(client, "publishDefinition", "definition { hash }", content=TEXT, **names)
    return names | payload["definition"]


async def open_desk(client, **fields):
    return await Desk.open(client, id=WORKER, displayName=TEXT, labels=LABELS, **fields)


async def register_every_subject(client):
    await do(client, "putRecipient", "recipient { ref }", ref=long_text("recipient"), reason=TEXT)
    recipient = {"kind": "RECIPIENT", "ref": long_text("recipient")}
    await register(client, long_text("person"), kind="HUMAN", subject=recipient)
    system = {"kind": "EXTERNAL_SYSTEM", "ref": long_text("system")}
    await register(client, long_text("queue"), subject=system, settlementAccountRef=long_text("account"))


async def suspend_for_the_same_worker(desk):
    """Returns a task that is queued again, and kept for the worker that had it."""
    task = await submit(desk.client, pool=POOL, title=TEXT, labels=LABELS, key=long_text("submit"))
    run = await desk.begin(key=long_text("begin"), waitMs=10_000)
    await desk.carry_on(run, update=TEXT, key=long_text("update"))
    await desk.client.mutate("saveStep", runId=run["id"], name=TEXT)
    await desk.settle(run, disposition="WAITING")
    await desk.follow_up(run["delegation"], key=long_text("message"))
    return await until_task(desk.client, task, "QUEUED")


async def use_flow_control(desk):
    """A schedule's first task runs in a workspace, and its second is held back by a throttle."""
    client, name, use = desk.client, long_text("schedule"), {"name": long_text("throttle"), "key": WORKER}
    await do(client, "putThrottle", name=use["name"], maxRunning=1, rate={"count": 1, "perSeconds": 60})
    terms = {"fairnessKey": PRINCIPAL, "throttles": [use], "pool": POOL, "workspace": long_text("workspace")}
    await create(client, name, task=JOB | terms | {"priority": 1}, overlap="ALLOW")
    for _ in range(2):
        await trigger(client, name)
    await desk.begin(waitMs=10_000)


async def test_a_definition_is_published_once_and_read_whole(client):
    stem = long_text("version", 255)
    pins = [await publish(client, stem + end) for end in "aba"]

    document = "query ($id: String!) { definitions(definitionId: $id) { version content } }"
    assert (await client.query(document, id=long_text("definition")))["definitions"] == [
        {"version": pin["version"], "content": TEXT} for pin in pins[:2]
    ]


async def test_a_worker_is_found_by_its_capabilities_until_it_loses_them(client):
    refs = [long_text(f"can-{number}") for number in range(8)]
    await open_desk(client, capabilities=able(*refs))

    for wanted in (refs[:1], refs):
        assert await listed(client, {"capabilities": wanted}) == [WORKER]
    assert await listed(client, {"capabilities": [refs[0][:-1] + "x"]}) == []
    version = (await read(client, WORKER, "recordVersion"))["recordVersion"]
    await do(client, "updateWorker", id=WORKER, expectedVersion=version, capabilities=able(*refs[1:]))
    assert await listed(client, {"capabilities": refs[:1]}) == []


async def test_a_task_in_a_pool_is_kept_for_its_worker(client):
    desk = await open_desk(client)
    task = await suspend_for_the_same_worker(desk)

    await desk.settle(await desk.begin(waitMs=10_000))

    await until_task(client, task, "COMPLETED")


@pytest.mark.parametrize("way", ["submitted", "updated", "escalated"])
async def test_any_selector_is_queued_and_stops_no_other_task(client, way):
    desk = await open_desk(client)
    for selector in SELECTORS.values():
        steps = [{"afterSeconds": 1, "selector": selector}] if way == "escalated" else []
        first = selector if way == "submitted" else {"ids": ["nobody"]}
        task = await submit(client, selector=first, pool=POOL, escalations=steps)
        if way == "updated":
            await do(client, "updateTask", id=task["id"], selector=selector, title=TEXT, labels=LABELS)

    async def has_a_queue_for_each():
        return len((await client.query("{ taskQueues { id } }"))["taskQueues"]) == len(SELECTORS)

    await eventually(has_a_queue_for_each)
    await submit(client, "plain")
    assert (await desk.begin())["messages"][0]["body"] == "plain"


async def test_every_index_has_room_for_the_longest_value_of_each_of_its_columns(client, database):
    """It adds up the columns, so it also finds a combination that no single row here has."""
    await register_every_subject(client)
    pin = await publish(client)
    agent = {"kind": "AGENT_DEFINITION", "ref": pin["definitionId"]}
    desk = await open_desk(
        client, kind="AI_AGENT", subject=agent, definition=pin, capabilities=able(CAPABILITY)
    )
    issued = await do(client, "createWorkerToken", "secret", workerId=WORKER)
    assert await Client(client.gateway, issued["secret"]).query("{ viewer { principal } }")
    await do(client, "claimWorker", **keyed({"workerId": WORKER}))
    await do(
        client, "acquireLease", "lease { id }", **keyed({"pool": POOL, "affinity": TEXT[:256], "group": POOL})
    )
    await suspend_for_the_same_worker(desk)
    await desk.start(pool=POOL, key=long_text("start"))
    for selector in SELECTORS.values():
        await submit(client, selector=selector)
    await use_flow_control(desk)
    await do(client, "putWebhook", "secret", name=long_text("webhook"), url="http://127.0.0.1/", **IDLE)

    async with sql_transaction(database) as connection:
        sizes = await connection.run_sync(entry_sizes)

    assert {name: size for name, size in sizes.items() if size > ENTRY_BYTES} == {}
    assert sizes["labels_by_value"] > 2_560, "The values must have reached the tables."


def entry_sizes(connection):
    """For each index and key, the bytes of an entry that had the longest of every column."""
    sizes = {}
    for table in metadata.tables.values():
        assert connection.scalar(sa.select(sa.func.count()).select_from(table)), f"Fill {table.name} here."
        keys = [
            each
            for each in table.constraints
            if isinstance(each, sa.PrimaryKeyConstraint | sa.UniqueConstraint)
        ]
        parts = {each.name or table.name: list(each.columns) for each in keys}
        for name, columns in (parts | {each.name: each.expressions for each in table.indexes}).items():
            rows = connection.execute(sa.select(*(sa.cast(each, sa.Text).label(None) for each in columns)))
            longest = (max(len((text or "").encode()) for text in texts) for texts in zip(*rows, strict=True))
            sizes[name] = sum(size + COLUMN_BYTES for size in longest)
    return sizes
