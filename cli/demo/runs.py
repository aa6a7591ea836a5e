"""Scenes in which agents run what was given to them."""

from collections.abc import Iterator
from functools import partial

from muster.cli.demo.acting import Scene, dice, linger, serve
from muster.cli.demo.roster import CODERS, TESTERS
from muster.client import Client, Failure, Json, Run

_CODING_STEPS = ("Reading the code", "Writing the change", "Checking the result")
_TESTING_STEPS = ("Running the unit tests", "Running the integration tests")


def scenes(client: Client) -> Iterator[Scene]:
    for role, steps in ((CODERS, _CODING_STEPS), (TESTERS, _TESTING_STEPS)):
        for worker_id in role.ids:
            yield partial(serve, client, worker_id, partial(_perform, steps))


async def _perform(steps: tuple[str, ...], run: Run) -> Json:
    if any(message.kind == "INPUT" for message in run.messages):  # Or only its tests have reported.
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
    return {"summary": "Done", "filesChecked": dice.randint(2, 40)}


async def _work_through(run: Run, steps: tuple[str, ...]) -> None:
    tokens = tool_calls = 0
    for step in steps:
        await linger(1, 3)
        tokens += dice.randint(1_500, 6_000)
        tool_calls += dice.randint(1, 8)
        await run.report({"step": step}, tokens=tokens, tool_calls=tool_calls, cost_micros=12 * tokens)
