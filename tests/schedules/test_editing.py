"""Putting, triggering, listing and deleting schedules, and who may."""

import asyncio
import re

import pytest

from tests.support.delegations import code_of
from tests.support.live import following
from tests.support.schedules import (
    JOB,
    LEAP_DAYS,
    count_tasks,
    create,
    history_of,
    put,
    read_schedule,
    trigger,
    try_put,
    try_trigger,
)
from tests.support.tasks import read_task

pytest_plugins = ["tests.support.pools"]

LONG = {"text": "x" * 10_000}


async def actions(client):
    return [each["scheduleAction"] for each in await history_of(client)]


async def test_a_put_changes_only_what_it_names_and_null_restores_a_default(client):
    made = await create(client, cron=" 0  0 29 2 * ")
    assert (made["cron"], made["timeZone"], made["overlap"]) == (LEAP_DAYS, "UTC", "SKIP")
    assert (made["owner"], made["paused"], made["body"]) == ("owner", False, "job")

    moved = await put(client, timeZone="Asia/Tokyo", overlap="ALLOW")
    assert moved["nextAt"].endswith("-02-28T15:00:00+00:00")
    assert await put(client, paused=True) == moved | {"paused": True, "nextAt": None}
    assert await put(client, timeZone=None, overlap=None, paused=None) == made
    assert await actions(client) == ["CREATED", "UPDATED", "PAUSED", "RESUMED"]


@pytest.mark.parametrize("body", ["short", LONG], ids=["short", "long"])
async def test_putting_the_same_again_logs_nothing(client, body):
    made = await create(client, task=JOB | {"body": body})

    assert await create(client, task=JOB | {"body": body}) == made
    assert await put(client, paused=False) == made
    assert made["body"] == body
    assert await actions(client) == ["CREATED"]


async def test_a_long_body_is_replaced_by_another_of_its_size_and_outlasts_other_edits(client):
    other = {"text": "y" * 10_000}
    await create(client, task=JOB | {"body": LONG})
    await put(client, task=JOB | {"body": other})
    await put(client, overlap="ALLOW")

    assert [(await trigger(client, selection="body"))["body"] for _ in range(2)] == [other, other]
    deleted = await client.mutate("deleteSchedule", "schedule { body }", name="nightly")
    assert deleted["schedule"]["body"] == other


async def test_a_task_gets_all_of_the_template(make_pool):
    pool = await make_pool()
    terms = {
        "title": "Report",
        "labels": [{"key": "team", "value": "sales"}],
        "priority": 3,
        "timeoutSeconds": 60,
        "retry": {"maxAttempts": 2, "backoffMs": 10, "maxBackoffMs": 20},
        "escalations": [{"afterSeconds": 500, "priority": 9}],
        "fairnessKey": "acme",
        "workspace": "checkout",
        "choices": ["send", "hold"],
        "selector": {"capabilities": ["report"]},
    }
    shown = """
        title labels { key value } priority timeoutSeconds retry { maxAttempts backoffMs maxBackoffMs }
        escalations { afterSeconds priority } fairnessKey workspace choices selector { capabilities }
    """
    others = {"pool": pool.name, "expiresInSeconds": 900, "budget": {"tokens": "7"}}
    await create(pool.client, task=terms | others | {"body": [1]})

    template = f"template {{ {shown} pool expiresInSeconds budget {{ tokens }} }}"
    assert await read_schedule(pool.client, selection=template) == {"template": terms | others}
    task = await trigger(pool.client, selection=f"{shown} body pool {{ name }} schedule {{ name }}")
    assert task == terms | {"body": [1], "pool": {"name": pool.name}, "schedule": {"name": "nightly"}}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"cron": "* * * * * *"}, "`cron` must have five fields"),
        ({"cron": "@daily"}, "`cron` must have five fields"),
        ({"cron": "60 * * * *"}, "`cron` has a bad minute"),
        ({"cron": "0 0 30 2 *"}, "`cron` has a bad day-of-month"),
        ({"cron": "0 0 */31 * mon#5"}, "`cron` names a day that never comes"),
        ({"cron": None}, "`cron` may be left out, but cannot be null"),
        ({"timeZone": "Mars/Olympus"}, "`timeZone` must be an IANA name"),
        ({"timeZone": "localtime"}, "`timeZone` must be an IANA name"),
        ({"timeZone": "../UTC"}, "`timeZone` must be an IANA name"),
        ({"timeZone": ""}, "`timeZone` must be an IANA name"),
        ({"name": ""}, "`name` must not be empty"),
        ({"task": JOB | {"timeoutSeconds": 0}}, "`timeoutSeconds` must be at least 1"),
        ({"task": JOB | {"expiresInSeconds": 2**31 - 1}}, "`expiresInSeconds` may put the deadline"),
        ({"task": JOB | {"workspace": "w"}}, "`workspace` needs a `pool`"),
        ({"task": JOB | {"choices": []}}, "`choices` must be from 1 to 20"),
        ({"task": JOB | {"pool": "absent"}}, "absent"),
        ({"task": JOB | {"throttles": [{"name": "absent"}]}}, "There is no throttle 'absent'"),
    ],
)
async def test_bad_input_is_refused_when_it_is_put(client, fields, words):
    refused = await try_put(client, **{"cron": LEAP_DAYS, "task": JOB} | fields)

    assert words in refused["error"]["message"]
    assert await read_schedule(client) is None


async def test_a_new_schedule_needs_its_times_and_its_task(client):
    assert (await try_put(client, task=JOB))["error"]["field"] == "cron"
    assert (await try_put(client, cron=LEAP_DAYS))["error"]["field"] == "task"
    assert code_of(await try_put(client, paused=True)) == "NOT_FOUND"


@pytest.mark.parametrize("arguments", ["first: 0", "first: 101", 'after: "9999-12-31T00:00:00Z"'])
async def test_next_times_are_bounded(client, arguments):
    await create(client)
    document = f'{{ schedule(name: "nightly") {{ nextTimes({arguments}) }} }}'
    assert await client.error_code(document) == "INVALID_INPUT"


async def test_next_times_count_toward_the_cost_of_a_query(client):
    document = "{ schedules(first: 500) { nodes { a: nextTimes(first: 100) b: nextTimes(first: 100) } } }"
    assert await client.error_code(document) == "LIMIT_EXCEEDED"


async def test_a_trigger_is_repeatable_works_while_paused_and_keeps_to_the_overlap(client):
    await create(client, paused=True)
    first, again = await asyncio.gather(trigger(client, key="k"), trigger(client, key="k"))
    assert first == again == (await read_schedule(client))["lastTask"]

    refused = await try_trigger(client)
    assert code_of(refused) == "CONFLICT"
    assert first["id"] in refused["error"]["message"]
    await client.mutate("cancelTask", id=first["id"])
    await trigger(client)
    await put(client, overlap="ALLOW")
    await trigger(client)
    assert await count_tasks(client) == 3


async def test_deleting_leaves_its_tasks_and_frees_its_name(tenant, client):
    await create(client)
    task = await trigger(client, key="k")

    assert (await client.mutate("deleteSchedule", name="nightly"))["error"] is None

    assert await read_task(client, task, "state schedule { name }") == {"state": "QUEUED", "schedule": None}
    assert await trigger(client, key="k") == task
    assert code_of(await client.mutate("deleteSchedule", name="nightly")) == "NOT_FOUND"
    assert (await create(await tenant.client("successor")))["lastTask"] is None


async def test_a_throttle_cannot_be_deleted_while_a_schedule_names_it(client):
    named, lookalikes = 'mödel"s', ["mödel", "s", "acme"]
    for name in (named, *lookalikes):
        await client.mutate("putThrottle", name=name, maxRunning=1)
    throttled = JOB | {"throttles": [{"name": named, "key": '{"name":"acme",'}]}
    await create(client, "made", task=throttled, paused=True)
    await create(client, "edited")
    await put(client, "edited", task=throttled)

    async def complaint_at_deleting(name):
        error = (await client.mutate("deleteThrottle", name=name))["error"]
        return error and f"{error['code']} {error['message']}"

    assert [await complaint_at_deleting(name) for name in lookalikes] == [None] * 3
    await client.mutate("deleteSchedule", name="made")
    assert re.match("CONFLICT .* the schedule 'edited' names it", await complaint_at_deleting(named))
    task = await trigger(client, "edited", "id throttles { name key }")
    assert task["throttles"] == throttled["throttles"]
    await client.mutate("cancelTask", id=task["id"])
    await put(client, "edited", task=JOB)
    assert await complaint_at_deleting(named) is None


async def test_schedules_are_listed_by_name(client):
    await asyncio.gather(*(create(client, name) for name in "cab"))
    document = """query ($after: String) {
        schedules(first: 2, after: $after) { totalCount nodes { name } pageInfo { hasNextPage endCursor } }
    }"""

    first = (await client.query(document))["schedules"]
    rest = (await client.query(document, after=first["pageInfo"]["endCursor"]))["schedules"]

    assert [each["name"] for each in first["nodes"] + rest["nodes"]] == ["a", "b", "c"]
    assert [(page["totalCount"], page["pageInfo"]["hasNextPage"]) for page in (first, rest)] == [
        (3, True),
        (3, False),
    ]


async def test_a_tenant_has_a_limit_of_schedules(embed_gateway, database):
    client = (
        await (await embed_gateway(database, settings={"gateway": {"limits": {"schedules": 2}}}))
        .tenant()
        .client()
    )

    made = await asyncio.gather(*(try_put(client, name, cron=LEAP_DAYS, task=JOB) for name in "abc"))

    [refused] = [each["error"] for each in made if each["error"]]
    assert "limits.schedules" in refused["message"]
    kept, _ = [each["schedule"]["name"] for each in made if each["schedule"]]
    await put(client, kept, paused=True)
    await client.mutate("deleteSchedule", name=kept)
    await create(client, "d")


async def test_only_its_owner_changes_a_schedule_and_a_moderator_operates_it(tenant, client):
    other, moderator = await tenant.client("other", ["DISPATCH"]), await tenant.client("mod", ["MODERATE"])
    await create(client)

    for refused in (
        await try_put(other, paused=True),
        await try_trigger(other),
        await other.mutate("deleteSchedule", name="nightly"),
        await try_put(moderator, task=JOB | {"body": "mine"}),
        await try_put(moderator, cron="* * * * *"),
        await try_put(moderator, "new", cron=LEAP_DAYS, task=JOB),
    ):
        assert code_of(refused) == "PERMISSION_DENIED"
    assert [(await read_schedule(each))["body"] for each in (other, moderator)] == [None, "job"]
    assert (await put(moderator, paused=True))["paused"]
    assert (await put(moderator, paused=False))["owner"] == "owner"
    assert await trigger(moderator, selection="submitter") == {"submitter": "owner"}
    assert (await moderator.mutate("deleteSchedule", name="nightly"))["error"] is None


async def test_streams_and_live_queries_follow_schedules(client):
    changes = """subscription { changes(filter: {topics: [SCHEDULE]}) {
        cursor changes { actor ... on ScheduleChanged { scheduleName scheduleAction } }
    } }"""
    async with client.subscribe(changes) as stream, following(client, "{ schedules { totalCount } }") as live:
        await create(client)
        await live.until({"schedules": {"totalCount": 1}})
        await trigger(client)
        await client.mutate("deleteSchedule", name="nightly")
        await live.until({"schedules": {"totalCount": 0}})

        assert await stream.take(3) == [
            {"actor": "owner", "scheduleName": "nightly", "scheduleAction": action}
            for action in ("CREATED", "TRIGGERED", "DELETED")
        ]
