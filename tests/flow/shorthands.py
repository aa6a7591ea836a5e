"""Shorthands for throttles and for taking many tasks."""

from tests.support.delegations import keyed
from tests.support.pools import succeeded_with
from tests.support.tasks import read_task

THROTTLE = "throttle { id name maxRunning rate { count perSeconds } running queued }"
_SUBMIT = """mutation ($inputs: [SubmitTaskInput!]!) {
    submitTasks(inputs: $inputs) { task { id } error { message } }
}"""


async def try_put(client, name, **limits):
    return await client.mutate("putThrottle", THROTTLE, name=name, **limits)


async def put(client, name, **limits):
    return succeeded_with(await try_put(client, name, **limits), "throttle")


def rate(count, per_seconds):
    return {"count": count, "perSeconds": per_seconds}


def use(name, key=None):
    return {"name": name, "key": key}


async def counts(client, name, key=None):
    document = "query ($key: String) { throttles { name running(key: $key) queued(key: $key) } }"
    (found,) = [each for each in (await client.query(document, key=key))["throttles"] if each["name"] == name]
    return found["running"], found["queued"]


async def submit_all(client, tasks):
    inputs, payloads = [keyed({"selector": {}} | each) for each in tasks], []
    for start in range(0, len(inputs), 500):
        payloads += (await client.query(_SUBMIT, inputs=inputs[start : start + 500]))["submitTasks"]
    return [succeeded_with(each, "task") for each in payloads]


async def why(client, task):
    return (await read_task(client, task, "waitingOn { reason until throttle { name key } }"))["waitingOn"]


def body_of(run):
    return run and run["messages"][0]["body"]


async def do(desk, count=1):
    """Takes and completes tasks one by one, and gives their bodies. None stands for a poll that got none."""
    bodies = []
    for _ in range(count):
        if run := await desk.begin():
            await desk.settle(run)
        bodies.append(body_of(run))
    return bodies
