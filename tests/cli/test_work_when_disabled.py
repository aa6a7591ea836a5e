import pytest

from tests.cli.processes import line_of, running
from tests.support.tasks import submit
from tests.support.workers import register


@pytest.mark.parametrize(
    ("state", "mutation", "fields"),
    [("disabled", "setWorkersStatus", {"status": "DISABLED"}), ("archived", "archiveWorkers", {})],
    ids=["disabled", "archived"],
)
async def test_it_says_why_it_gets_no_work_and_takes_some_once_resumed(client, state, mutation, fields):
    await register(client, "builder")
    await client.mutate(mutation, filter={"ids": ["builder"]}, **fields)
    await submit(client)

    async with running(client, "work", "--worker", "builder", "--", "echo", "42") as work:
        assert await line_of(work.stderr) == "Working as builder\n"
        assert (await line_of(work.stderr)).startswith(f"builder is {state}, and gets no work")
        await client.mutate("setWorkerStatus", id="builder", status="ACTIVE", expectedVersion=2)
        assert (await line_of(work.stderr)).endswith(" begun\n")
        assert (await line_of(work.stderr)).endswith(" COMPLETED\n")
