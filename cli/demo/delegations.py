"""Scenes in which work is delegated to the coding agents, which run it."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle

from muster.cli.demo.roster import CODERS, TESTERS
from muster.cli.demo.scenes import Scene, mutate, rng, serve, sleep_between
from muster.client import Amounts, Client, Delegation, Failure, Json, Run

_TASKS = (
    "Fix the flaky checkout test",
    "Add paging to the invoices endpoint",
    "Upgrade the payment library",
    "Speed up the search index",
    "Remove the old export format",
    "Retry failed webhooks",
)
_BUDGET: Amounts = {"tokens": 60_000, "tool_calls": 80, "cost_micros": 900_000}
_FIRST_MESSAGE = "query ($id: ID!) { delegation(id: $id) { messages(first: 1) { id } } }"

_CODING_STEPS = ("Reading the code", "Writing the change", "Checking the result")
_TESTING_STEPS = ("Running the unit tests", "Running the integration tests")


def scenes(client: Client) -> Iterator[Scene]:
    stories = cycle((_with_tests, _converse, _doomed, _underfunded, _withdrawn, _with_tests, _on_a_machine))

    async def hand_over(worker_id: str) -> None:
        if not await _has_backlog(client, worker_id):
            await next(stories)(client, worker_id)
        await sleep_between(6, 14)

    for worker_id in CODERS.ids:
        yield partial(hand_over, worker_id)
    for role, steps in ((CODERS, _CODING_STEPS), (TESTERS, _TESTING_STEPS)):
        for worker_id in role.ids:
            yield partial(serve, client, worker_id, partial(_perform, steps))


async def _has_backlog(client: Client, worker_id: str) -> bool:
    """Work must not pile up behind a worker that the viewer has paused, or that waits for its tests."""
    waiting = client.delegations.list(worker_id=worker_id, states=["STARTING", "IDLE"])
    return len([each async for each in waiting]) >= 2


async def _start(
    client: Client,
    worker_id: str,
    details: Json | None = None,
    *,
    budget: Amounts = _BUDGET,
    pool: str | None = None,
    reusable: bool = False,
) -> Delegation:
    return await client.delegations.start(
        worker_id,
        {"task": rng.choice(_TASKS), **(details or {})},
        grant={"tools": ["read", "edit", "shell"], "max_depth": 2},
        budget=budget,
        pool=pool,
        reusable=reusable,
    )


async def _with_tests(client: Client, worker_id: str) -> None:
    await _start(client, worker_id, {"needsTests": True})


async def _on_a_machine(client: Client, worker_id: str) -> None:
    await _start(client, worker_id, pool="gpu")


async def _doomed(client: Client, worker_id: str) -> None:
    await _start(client, worker_id, {"obstacle": "The branch no longer merges"})


async def _underfunded(client: Client, worker_id: str) -> None:
    await _start(client, worker_id, budget=_BUDGET | {"tokens": 2_000})


async def _withdrawn(client: Client, worker_id: str) -> None:
    delegation = await _start(client, worker_id)
    await sleep_between(2, 4)
    [message] = (await client.read(_FIRST_MESSAGE, {"id": delegation.id}))["messages"]
    await mutate(client, "cancelMessage", id=message["id"])


async def _converse(client: Client, worker_id: str) -> None:
    delegation = await _start(client, worker_id, reusable=True)
    await sleep_between(8, 14)
    await client.delegations.send(delegation.id, {"task": "Add a line to the changelog"})
    await sleep_between(8, 14)
    await client.delegations.stop(delegation.id)


async def _perform(steps: tuple[str, ...], run: Run) -> Json:
    if any(message.kind == "INPUT" for message in run.messages):  # Otherwise its tests' result woke it.
        await _work_through(run, steps)
    # The viewer may send a body of any shape.
    match run.body:
        case {"obstacle": obstacle}:
            raise Failure({"error": obstacle})
        case {"needsTests": True}:
            tests = await run.tasks.submit(
                {"task": "Test the change"},
                title="Test the change",
                capabilities=["test"],
                grant={"tools": ["read", "shell"], "max_depth": 1},
                budget={"tokens": 15_000, "tool_calls": 20, "cost_micros": 200_000},
            )
            return {"summary": "Ready for review", "tests": await run.wait_for(tests)}
    return {"summary": "Done", "filesChecked": rng.randint(2, 40)}


async def _work_through(run: Run, steps: tuple[str, ...]) -> None:
    tokens = tool_calls = 0
    for step in steps:
        await sleep_between(1, 3)
        tokens += rng.randint(1_500, 6_000)
        tool_calls += rng.randint(1, 8)
        await run.report({"step": step}, tokens=tokens, tool_calls=tool_calls, cost_micros=12 * tokens)
