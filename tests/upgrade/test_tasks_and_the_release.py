"""The latest release's workers, on the tasks of today's gateway."""

import asyncio
from asyncio.subprocess import PIPE

import pytest

from tests.support.delegations import Desk
from tests.support.programs import environment
from tests.support.tasks import able, read_task, submit, until_task
from tests.support.waiting import PATIENCE
from tests.support.workers import register
from tests.upgrade.fixture.v0_2 import refunds
from tests.upgrade.release import install_release

pytestmark = pytest.mark.heavy

# Does as the body says, and otherwise prints its input.
PROGRAM = """
    input=$(cat)
    case "$input" in
        *fail-once*) [ "$MUSTER_ATTEMPT" -gt 1 ] || exit 1 ;;
        *hold*) exec tail -f /dev/null ;;
    esac
    printf %s "$input"
"""


@pytest.fixture(scope="session")
def backend():
    """A client cannot tell the databases apart."""
    return "sqlite"


@pytest.fixture(scope="module")
async def release(tmp_path_factory):
    return await install_release(tmp_path_factory.mktemp("release"))


@pytest.fixture
def start_released(release, client, cleanup):
    async def end(process):
        if process.returncode is None:
            process.terminate()  # Unlike a kill, this ends its commands too.
        await asyncio.wait_for(process.communicate(), PATIENCE)

    async def start(*args, program="muster"):
        env = environment({"MUSTER_URL": client.gateway.url, "MUSTER_TOKEN": client.token})
        process = await asyncio.create_subprocess_exec(
            release.with_name(program), *args, env=env, stdout=PIPE
        )
        cleanup.push_async_callback(end, process)
        return process

    return start


async def test_the_released_worker_completes_retries_aborts_and_hands_back_tasks(client, start_released):
    await register(client, "builder", capabilities=able("linux"))
    waiting = await submit(client, {"target": "docs"}, {"capabilities": ["linux"]})
    worker = await start_released("work", "--worker", "builder", "--ttl", "4", "--", "sh", "-c", PROGRAM)

    [message] = (await until_task(client, waiting, "COMPLETED"))["result"]
    assert message["body"] == {"target": "docs"}

    retried = await submit(client, "fail-once", retry={"maxAttempts": 2, "backoffMs": 1})
    assert (await until_task(client, retried, "COMPLETED"))["failures"] == 1

    cancelled = await submit(client, "hold")
    await until_task(client, cancelled, "RUNNING")
    await client.mutate("cancelTask", id=cancelled["id"])
    await until_task(client, cancelled, "CANCELLED")

    handed_back = await submit(client, "hold")
    await until_task(client, handed_back, "RUNNING")
    worker.terminate()
    assert await asyncio.wait_for(worker.wait(), PATIENCE) == 0
    assert await read_task(client, handed_back, "state failures") == {"state": "QUEUED", "failures": 0}


async def test_a_released_python_worker_waits_for_its_children_and_a_person(client, start_released):
    await register(client, "refunds", capabilities=able("refund"))
    clerk = await Desk.open(client, id="clerk", capabilities=able("clerical"))
    approver = await Desk.open(client, kind="HUMAN", capabilities=able("approve"))
    await start_released(refunds.__file__, program="python")
    task = await submit(client, {"amount": 40}, {"capabilities": ["refund"]})

    for desk, result in zip([*[clerk] * 5, approver], "abcccd", strict=True):
        run = await desk.begin(waitMs=PATIENCE * 500)
        await desk.carry_on(run, update="On it")
        await desk.settle(run, disposition="COMPLETED", result=result)

    done = await until_task(client, task, "COMPLETED")
    assert done["result"] == {"order": "a", "audit": "b", "notices": ["c"] * 3, "approval": "d"}
