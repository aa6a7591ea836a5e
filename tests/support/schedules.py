"""Shorthands for schedules."""

from tests.support.delegations import keyed
from tests.support.pools import succeeded_with

SCHEDULE_FIELDS = "name owner cron timeZone overlap paused pauseReason nextAt lastSkip lastTask { id } body"
HISTORY = (
    "history(first: 500) { ... on ScheduleChanged { scheduleAction dueAt reason submittedTask { id } } }"
)
JOB = {"selector": {}, "body": "job"}
LEAP_DAYS = "0 0 29 2 *"


async def try_put(client, name="nightly", **fields):
    return await client.mutate("putSchedule", f"cursor schedule {{ {SCHEDULE_FIELDS} }}", name=name, **fields)


async def put(client, name="nightly", **fields):
    return succeeded_with(await try_put(client, name, **fields), "schedule")


async def create(client, name="nightly", cron=LEAP_DAYS, task=JOB, **fields):
    return await put(client, name, cron=cron, task=task, **fields)


async def try_trigger(client, name="nightly", selection="id", **fields):
    return await client.mutate("triggerSchedule", f"task {{ {selection} }}", name=name, **keyed(fields))


async def trigger(client, name="nightly", selection="id", **fields):
    return succeeded_with(await try_trigger(client, name, selection, **fields), "task")


async def read_schedule(client, name="nightly", selection=SCHEDULE_FIELDS):
    document = f"query ($name: String!) {{ schedule(name: $name) {{ {selection} }} }}"
    return (await client.query(document, name=name))["schedule"]


async def history_of(client, name="nightly"):
    """Oldest first."""
    return (await read_schedule(client, name, HISTORY))["history"][::-1]


async def times_of(client, name="nightly"):
    """Each time that came, with what came of it."""
    return [
        (each["dueAt"], each["scheduleAction"]) for each in await history_of(client, name) if each["dueAt"]
    ]


async def count_tasks(client):
    return (await client.query("{ tasks { totalCount } }"))["tasks"]["totalCount"]
