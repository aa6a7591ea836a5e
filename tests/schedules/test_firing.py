"""Gateways submit a schedule's task at its times, while a test moves their clock."""

import asyncio

import pytest

from tests.operations.probes import scrape
from tests.support.client import Client
from tests.support.delegations import Desk, code_of
from tests.support.schedules import (
    JOB,
    count_tasks,
    create,
    history_of,
    put,
    read_schedule,
    times_of,
    try_put,
    try_trigger,
)
from tests.support.tasks import read_task, submit
from tests.support.waiting import eventually

HOURLY = "0 * * * *"


@pytest.fixture
async def own_gateway(clock, embed_gateway, database):
    return await embed_gateway(database)


@pytest.fixture
async def tenant(own_gateway):
    return own_gateway.tenant()


def at(hour, day=1):
    return f"2030-01-{day:02}T{hour:02}:00:00+00:00"


async def until_waiting_for(client, time, name="nightly"):
    async def waiting():
        schedule = await read_schedule(client, name)
        return schedule["nextAt"] == time and schedule

    return await eventually(waiting)


async def test_it_submits_as_its_owner_when_its_time_comes_and_a_worker_takes_that(clock, client):
    desk = await Desk.open(client)
    await create(client, cron=HOURLY, task=JOB | {"body": "x" * 5_000})

    clock.set("2030-01-01T12:59:59")
    schedule = await until_waiting_for(client, at(14))

    task = await read_task(client, schedule["lastTask"], "submitter createdAt body schedule { name }")
    assert task.pop("createdAt") >= at(13)
    assert task == {"submitter": "owner", "body": "x" * 5_000, "schedule": {"name": "nightly"}}
    assert await times_of(client) == [(at(13), "FIRED")]
    begun = await client.mutate("beginRun", "run { task { id } }", key="k", workerId=desk.worker_id)
    assert begun["run"]["task"] == schedule["lastTask"]


async def test_skip_waits_for_the_last_task_to_end_and_allow_does_not(clock, own_gateway, client):
    await create(client, cron=HOURLY)
    await create(client, "eager", HOURLY, overlap="ALLOW")

    for hour in (13, 14):
        clock.set(at(hour))
        schedule = await until_waiting_for(client, at(hour + 1))
    assert schedule["lastSkip"] == f"Its last task, {schedule['lastTask']['id']}, was still QUEUED."
    await client.mutate("cancelTask", id=schedule["lastTask"]["id"])
    clock.set(at(15))

    assert (await until_waiting_for(client, at(16)))["lastSkip"] is None
    assert await times_of(client) == [(at(13), "FIRED"), (at(14), "SKIPPED"), (at(15), "FIRED")]
    assert await times_of(client, "eager") == [(at(hour), "FIRED") for hour in (13, 14, 15)]
    total = await scrape(own_gateway, client.headers)
    assert [total("muster_schedule_actions_total", action=each) for each in ("FIRED", "SKIPPED")] == [5, 1]


async def test_after_an_outage_it_fires_once(clock, own_gateway, client):
    await create(client, cron=HOURLY, overlap="ALLOW")

    await own_gateway.stop()
    clock.set("2030-01-05T09:30:00")
    await own_gateway.start()

    await until_waiting_for(client, at(10, day=5))
    assert await times_of(client) == [(at(13), "FIRED")]
    assert await count_tasks(client) == 1


async def test_the_times_of_a_pause_are_not_made_up(clock, client):
    await create(client, cron=HOURLY)
    await put(client, paused=True)
    clock.set("2030-01-01T15:30:00")

    assert (await put(client, paused=False))["nextAt"] == at(16)
    assert await count_tasks(client) == 0


async def test_a_put_as_its_time_comes_does_not_lose_that_time(clock, client):
    await create(client, cron=HOURLY)

    clock.set(at(13))
    await create(client, cron=HOURLY, task=JOB | {"title": "Deployed"})

    await until_waiting_for(client, at(14))
    assert await times_of(client) == [(at(13), "FIRED")]


@pytest.mark.parametrize(
    ("zone", "cron", "times"),
    [
        ("Europe/Berlin", "30 2 * * *", ["2030-03-31T01:00", "2030-04-01T00:30"]),
        ("Europe/Berlin", "30 2 * * *", ["2030-10-27T00:30", "2030-10-28T01:30"]),
        ("Australia/Lord_Howe", "45 1 * * *", ["2030-04-06T14:45", "2030-04-07T15:15"]),
    ],
)
async def test_a_time_that_is_skipped_or_repeated_fires_once(clock, client, zone, cron, times):
    odd, following = (f"{each}:00+00:00" for each in times)
    clock.set(odd[:10])
    await create(client, cron=cron, timeZone=zone, overlap="ALLOW")

    clock.set(odd)

    await until_waiting_for(client, following)
    assert await times_of(client) == [(odd, "FIRED")]


@pytest.mark.heavy
async def test_when_a_clock_that_ran_ahead_is_put_back_it_goes_on_and_repeats_no_time(clock, client):
    await create(client, cron=HOURLY, overlap="ALLOW")
    clock.set("2031-06-01T00:30:00")
    await until_waiting_for(client, "2031-06-01T01:00:00+00:00")

    clock.set("2030-01-01T12:10:00")
    await until_waiting_for(client, at(13))
    clock.set(at(13))
    assert "before the clock was put back" in (await until_waiting_for(client, at(14)))["lastSkip"]
    clock.set(at(14))
    await until_waiting_for(client, at(15))

    assert await times_of(client) == [(at(13), "FIRED"), (at(13), "SKIPPED"), (at(14), "FIRED")]
    assert await count_tasks(client) == 2


async def test_a_refused_task_is_explained_and_the_next_time_is_tried(clock, embed_gateway, database):
    gateway = await embed_gateway(database, settings={"gateway": {"limits": {"queued_tasks": 1}}})
    client = await gateway.tenant().client()
    await create(client, cron=HOURLY)
    in_the_way = await submit(client)

    clock.set(at(13))
    refused = await until_waiting_for(client, at(14))
    assert "limits.queued_tasks" in refused["lastSkip"]
    assert (await history_of(client))[-1]["reason"] == refused["lastSkip"]
    await client.mutate("cancelTask", id=in_the_way["id"])
    clock.set(at(14))

    assert (await until_waiting_for(client, at(15)))["lastSkip"] is None
    assert await times_of(client) == [(at(13), "REFUSED"), (at(14), "FIRED")]


@pytest.mark.parametrize("way", ["through the API", "on the database"])
async def test_it_pauses_when_its_token_is_revoked_until_its_owner_resumes_it(own_gateway, tenant, way):
    old, new = [await tenant.client("deployer", ["DISPATCH"]) for _ in range(2)]
    admin = await tenant.client("admin")
    for name in ("nightly", "rotated"):
        await create(old, name, HOURLY)
    await create(new, "rotated", HOURLY)
    await put(admin, paused=False)  # It stays tied to its owner's token.

    if way == "through the API":
        await admin.mutate("revokeToken", id=old.token_id)
    else:
        await (await own_gateway.tokens()).revoke(old.token_id)

    paused = await until_waiting_for(admin, None)
    assert paused["paused"]
    assert paused["pauseReason"] == f"The token that last put it, {old.token_id}, was revoked."
    assert (await history_of(admin))[-1]["scheduleAction"] == "TOKEN_REVOKED"
    assert not (await read_schedule(admin, "rotated"))["paused"]
    assert (
        code_of(await try_put(admin, paused=False))
        == code_of(await try_trigger(admin))
        == "PERMISSION_DENIED"
    )
    resumed = await put(new, paused=False)
    assert (resumed["nextAt"], resumed["pauseReason"]) == (at(13), None)
    assert await count_tasks(admin) == 0


async def test_it_outlives_its_tokens_expiry_and_that_token_can_still_be_revoked(
    clock, embed_gateway, database
):
    gateway = await embed_gateway(database)
    admin = await gateway.tenant().client("admin")
    made = [
        await admin.mutate(
            "createToken", "secret token { id }", principal="ci", scopes=["DISPATCH"], expiresInSeconds=60
        )
        for _ in range(2)
    ]
    await create(Client(gateway, made[0]["secret"]), cron=HOURLY)

    await gateway.stop()
    clock.set("2030-06-01T00:30:00")
    await gateway.start()

    async def has_pruned_the_other():
        return (await admin.query("{ tokens { totalCount } }"))["tokens"]["totalCount"] == 2

    await eventually(has_pruned_the_other)
    assert (await until_waiting_for(admin, "2030-06-01T01:00:00+00:00"))["lastTask"]
    await admin.mutate("revokeToken", id=made[0]["token"]["id"])
    assert (await until_waiting_for(admin, None))["paused"]


async def test_more_than_a_commit_holds_all_fire_with_their_own_bodies(clock, client):
    bodies = {f"s{number:03}": f"{number}" * (80_000 if number >= 100 else 1) for number in range(120)}
    await asyncio.gather(
        *(create(client, name, HOURLY, JOB | {"body": body}) for name, body in bodies.items())
    )

    clock.set(at(13))

    async def all_fired():
        return await count_tasks(client) == len(bodies)

    await eventually(all_fired)
    tasks = (await client.query("{ tasks(first: 200) { nodes { body schedule { name } } } }"))["tasks"][
        "nodes"
    ]
    assert {task["schedule"]["name"]: task["body"] for task in tasks} == bodies
