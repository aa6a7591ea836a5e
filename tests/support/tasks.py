"""Shorthands for tasks."""

from tests.support.delegations import keyed
from tests.support.pools import succeeded_with
from tests.support.waiting import eventually

TASK_FIELDS = "id state priority failures endReason body result contentVisible delegation { id }"
WAIT_FIELDS = "waitingOn { reason until refusals { reason count } noCapacity }"
FOR_HELPERS = {"capabilities": ["help"]}
SUBMIT_MANY = "mutation ($inputs: [SubmitTaskInput!]!) { submitTasks(inputs: $inputs) { task { id } } }"


async def try_submit(client, body="job", selector=None, **fields):
    fields = keyed(fields)
    return await client.mutate(
        "submitTask", f"task {{ {TASK_FIELDS} }}", body=body, selector=selector or {}, **fields
    )


async def submit(client, body="job", selector=None, **fields):
    return succeeded_with(await try_submit(client, body, selector, **fields), "task")


async def read_task(client, task, selection=TASK_FIELDS):
    return (await client.query(f"query ($id: ID!) {{ task(id: $id) {{ {selection} }} }}", id=task["id"]))[
        "task"
    ]


async def until_task(client, task, state):
    async def in_state():
        current = await read_task(client, task)
        return current["state"] == state and current

    return await eventually(in_state)


async def waiting_on(client, task):
    return (await read_task(client, task, WAIT_FIELDS))["waitingOn"]


async def actions_of(client, task):
    history = (await read_task(client, task, "history { ... on TaskChanged { taskAction } }"))["history"]
    return [change["taskAction"] for change in history]


def able(*refs):
    return [{"ref": ref, "hash": "1"} for ref in refs]
