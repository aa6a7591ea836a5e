"""A provider's "try later" delays a task, and costs it no attempt."""

from datetime import datetime, timedelta

from tests.support.delegations import Desk, code_of, of_messages
from tests.support.tasks import read_task, submit, waiting_on


async def test_a_failure_with_retry_after_queues_the_task_then_and_uses_no_attempt(client):
    desk = await Desk.open(client)
    task = await submit(client, "job")
    for _ in range(4):
        await desk.settle(await desk.begin(), "FAILED", retryAfterMs=0)
    run = await desk.begin()
    assert of_messages(run, "body") == ["job"]

    await desk.settle(run, "FAILED", retryAfterMs=3_600_000)

    found = await read_task(client, task, "state failures runs { endedAt }")
    assert (found["state"], found["failures"]) == ("QUEUED", 0)
    due_at = datetime.fromisoformat((await waiting_on(client, task))["until"])
    assert due_at == datetime.fromisoformat(found["runs"][-1]["endedAt"]) + timedelta(hours=1)


async def test_retry_after_does_not_outlast_a_cancellation(client):
    desk = await Desk.open(client)
    task = await submit(client)
    run = await desk.begin()
    await client.mutate("cancelTask", id=task["id"])

    await desk.settle(run, "FAILED", retryAfterMs=0)

    assert (await read_task(client, task))["state"] == "CANCELLED"


async def test_retry_after_is_only_for_a_retryable_failure_of_a_task(client):
    desk = await Desk.open(client)
    await submit(client)
    run = await desk.begin()
    _, of_delegation = await desk.running()

    for refused in (
        await desk.try_settle(run, "COMPLETED", retryAfterMs=1),
        await desk.try_settle(run, "FAILED", retryAfterMs=-1),
        await desk.try_settle(run, "FAILED", retryAfterMs=1, retryable=False),
        await desk.try_settle(of_delegation, "FAILED", retryAfterMs=1),
    ):
        assert code_of(refused) == "INVALID_INPUT"
