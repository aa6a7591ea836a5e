"""Scenes with customers that take turns, throttles, a workspace and a schedule."""

from collections.abc import Iterator
from functools import partial
from itertools import count

from muster.cli.demo.roster import MIGRATORS, SUMMARISERS
from muster.cli.demo.scenes import Scene, call_a_model, mutate, rng, serve, sleep_between
from muster.client import Client, Failure, Json, Run

_PER_CUSTOMER, _MODEL_CALLS = "per-customer", "model-calls"
_BACKLOGS = {"acme": 24, "globex": 5, "initech": 3}
"""Each customer's tasks, in order of arrival. Later customers do not wait behind the first one's backlog."""
_LIFE_SECONDS = 300

_numbers = count(1)


async def prepare(client: Client) -> None:
    await mutate(client, "putThrottle", name=_PER_CUSTOMER, maxRunning=2)
    await mutate(client, "putThrottle", name=_MODEL_CALLS, rate={"count": 6, "perSeconds": 10})
    await client.schedules.put(
        "digest",
        {"task": "Summarise the last minute's calls"},
        cron="* * * * *",
        title="Write the digest",
        capabilities=SUMMARISERS.capabilities,
        throttles=[_MODEL_CALLS],
        expires_in=_LIFE_SECONDS,
    )


def scenes(client: Client) -> Iterator[Scene]:
    for role, perform in ((SUMMARISERS, _summarise), (MIGRATORS, _migrate)):
        for worker_id in role.ids:
            yield partial(serve, client, worker_id, perform)
    yield partial(_calls_of_customers, client)
    yield partial(_migration, client)


async def _calls_of_customers(client: Client) -> None:
    for customer, backlog in _BACKLOGS.items():
        for _ in range(backlog):
            call = next(_numbers)
            await client.tasks.submit(
                {"call": call},
                title=f"Summarise call {call} for {customer}",
                labels={"customer": customer},
                capabilities=SUMMARISERS.capabilities,
                fairness_key=customer,
                throttles=[(_PER_CUSTOMER, customer), _MODEL_CALLS],
                expires_in=_LIFE_SECONDS,
            )
        await sleep_between(2, 3)
    await sleep_between(70, 80)


async def _summarise(run: Run) -> Json:
    await sleep_between(3, 5)
    await call_a_model(run, 2_000, 9_000)
    return {"mood": rng.choice(("pleased", "calm", "cross"))}


async def _migration(client: Client) -> None:
    """The task fails once, and its second run goes to the machine that has the checkout."""
    number = next(_numbers)
    await client.tasks.submit(
        {"task": "Move the service to the new API"},
        title=f"Migrate service {number}",
        capabilities=MIGRATORS.capabilities,
        pool="sandboxes",
        workspace=f"service-{number}",
        attempts=2,
        backoff=3,
        expires_in=_LIFE_SECONDS,
    )
    await sleep_between(40, 60)


async def _migrate(run: Run) -> Json:
    await run.report({"step": "Cloning the repository" if run.is_new_workspace else "Using the checkout"})
    await sleep_between(3, 5)
    if run.task and not run.task.failures:
        raise Failure({"error": "A test was flaky."})
    return {"summary": "Ready for review"}
