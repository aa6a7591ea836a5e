"""What a task gets where its submitter says nothing."""

from datetime import UTC, datetime, timedelta

from tests.support.delegations import Desk, code_of
from tests.support.tasks import FOR_HELPERS, read_task, submit, try_submit

TEN_YEARS = timedelta(days=3_653)


def labels(**values):
    return [{"key": key, "value": value} for key, value in values.items()]


def ahead(**length):
    return (datetime.now(UTC) + timedelta(**length)).isoformat()


async def times_of(client, task):
    times = await read_task(client, task, "createdAt notBefore deadline")
    return {name: value and datetime.fromisoformat(value) for name, value in times.items()}


async def test_a_task_with_no_deadline_waits_for_ten_years_after_it_falls_due(client):
    now = await times_of(client, await submit(client))
    later = await times_of(client, await submit(client, notBefore=ahead(days=3_650)))

    assert now["deadline"] == now["createdAt"] + TEN_YEARS
    assert later["deadline"] == later["notBefore"] + TEN_YEARS


async def test_a_task_that_is_brought_forward_keeps_its_default_deadline(client):
    task = await submit(client, notBefore=ahead(days=400))
    deadline = (await times_of(client, task))["deadline"]

    assert (await client.mutate("updateTask", id=task["id"], notBefore=None))["error"] is None

    assert (await times_of(client, task))["deadline"] == deadline
    assert (
        code_of(await client.mutate("updateTask", id=task["id"], deadline=ahead(days=3_700)))
        == "INVALID_INPUT"
    )


async def test_a_child_has_its_parents_priority_and_labels_unless_it_gives_its_own(client):
    desk = await Desk.open(client)
    await submit(client, priority=10, labels=labels(customer="acme", step="plan"))
    child = {"parentRunId": (await desk.begin())["id"], "selector": FOR_HELPERS}

    plain = await submit(client, **child)
    own = await submit(client, priority=0, labels=labels(step="scan", page="3"), **child)

    selection = "priority labels { key value }"
    assert await read_task(client, plain, selection) == {
        "priority": 10,
        "labels": labels(customer="acme", step="plan"),
    }
    assert await read_task(client, own, selection) == {
        "priority": 0,
        "labels": labels(customer="acme", page="3", step="scan"),
    }
    too_many = labels(**{f"key-{number}": "" for number in range(63)})
    assert code_of(await try_submit(client, labels=too_many, **child)) == "LIMIT_EXCEEDED"
