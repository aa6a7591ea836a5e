"""A task with choices is completed with one of them, or not at all."""

import orjson
import pytest

from tests.support.client import Client
from tests.support.delegations import Desk, code_of
from tests.support.tasks import FOR_HELPERS, read_task, submit, try_submit

CHOICES = ["approve", "1", 'say "no"']
REFUSAL = """`result` must be one of the task's choices ("approve", "1", "say \\"no\\""), not {}."""


@pytest.fixture
async def desk(client):
    return await Desk.open(client)


@pytest.fixture
async def task(client):
    return await submit(client, choices=CHOICES)


async def outcome_of(client, task):
    return tuple((await read_task(client, task, "state result")).values())


async def test_any_other_result_is_refused_and_the_run_stays_open(client, desk, task):
    run = await desk.begin()
    await desk.carry_on(run, update="approve")
    others = ["Approve", "approve\n", '"approve"', ["approve"], {"approve": True}, 1, True, "", None]

    for fields in [{}, {"disposition": "COMPLETED", "finish": "ALWAYS"}, *({"result": it} for it in others)]:
        error = (await desk.try_settle(run, **fields))["error"]
        assert (error["code"], error["field"]) == ("INVALID_INPUT", "result")
        assert error["message"] == REFUSAL.format(orjson.dumps(fields.get("result")).decode())
    assert len((await desk.try_settle(run, result="x" * 100_000))["error"]["message"]) < 300

    await desk.settle(run, result="1")
    assert await outcome_of(client, task) == ("COMPLETED", "1")
    assert await read_task(client, task, "choices") == {"choices": CHOICES}


async def test_a_result_is_checked_though_a_message_is_left_since_that_may_be_withdrawn(client, desk, task):
    run = await desk.begin()
    message = await desk.follow_up(run["delegation"])

    assert code_of(await desk.try_settle(run, result="maybe")) == "INVALID_INPUT"
    await desk.settle(run, result="approve")
    await desk.cancel(message)

    assert await outcome_of(client, task) == ("COMPLETED", "approve")


async def test_a_run_that_waits_may_say_anything_which_never_becomes_the_result(client, desk, task):
    run = await desk.begin()
    message = await desk.follow_up(run["delegation"])

    await desk.settle(run, disposition="WAITING", result="Which invoice?")
    await desk.cancel(message)

    assert await outcome_of(client, task) == ("CANCELLED", None)


async def test_a_run_that_is_told_to_stop_is_held_to_them_too(client, desk, task):
    run = await desk.begin()
    await client.mutate("cancelTask", "cursor", id=task["id"])

    assert code_of(await desk.try_settle(run, result="maybe")) == "INVALID_INPUT"


async def test_a_failure_may_give_any_reason(client, desk, task):
    await desk.settle(await desk.begin(), "FAILED", result={"error": "no idea"})

    assert await outcome_of(client, task) == ("FAILED", {"error": "no idea"})


async def test_the_body_is_shown_only_to_a_worker_that_could_take_the_task(tenant, client, desk, task):
    made = await client.mutate("createWorkerToken", "secret", workerId=desk.worker_id)
    worker = Client(client.gateway, made["secret"])
    await submit(client, "no choices")
    await submit(client, "not due", choices=CHOICES, delaySeconds=600)
    await submit(client, "for another", FOR_HELPERS, choices=CHOICES)
    taken = await submit(client, "taken", choices=CHOICES)
    await (await Desk.open(client)).begin(taskId=taken["id"])

    async def bodies():
        nodes = (await worker.query("{ tasks { nodes { body } } }"))["tasks"]["nodes"]
        return [node["body"] for node in nodes if node["body"]]

    assert await bodies() == ["job"]
    reader = await tenant.client("reader", scopes=["READ", "WRITE"])
    assert await read_task(reader, task, "body") == {"body": None}
    await client.mutate("setWorkersStatus", "cursor", filter={"ids": [desk.worker_id]}, status="PAUSED")
    assert await bodies() == []


async def test_a_child_does_not_take_them(client, desk, task):
    child = await submit(client, parentRunId=(await desk.begin())["id"])

    assert await read_task(client, child, "choices") == {"choices": None}


async def test_a_key_compares_them(client):
    first = await submit(client, key="k", choices=CHOICES)

    assert (await submit(client, key="k", choices=CHOICES))["id"] == first["id"]
    assert code_of(await try_submit(client, key="k", choices=["approve"])) == code_of(
        await try_submit(client, "another body", key="k", choices=CHOICES)
    )


async def test_choices_that_nobody_could_tell_apart_or_give_are_refused(client):
    most = [str(number).ljust(100, "é") for number in range(20)]
    for choices, words in [
        ([], "must be from 1 to 20"),
        ([*most, "more"], "must be from 1 to 20"),
        (["x" * 101], "at most 100 characters"),
        (["yes", ""], "must not be blank"),
        (["yes", " \t"], "must not be blank"),
        (["yes", "no", "yes"], '"yes" is repeated'),
        (["yes", "yes "], 'no space around it, unlike "yes "'),
        (["yes\nno"], "one line"),
        (["y\0s"], "NUL"),
    ]:
        error = (await try_submit(client, choices=choices))["error"]
        assert error["field"] == "choices"
        assert words in error["message"]

    assert await read_task(client, await submit(client, choices=most), "choices") == {"choices": most}
