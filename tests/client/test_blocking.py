"""The client for code without an event loop."""

import asyncio
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

from muster.client import NotCompleted, PayloadError, RequestError, connect_sync
from tests.support.programs import run_program, succeeded
from tests.transport.wire import on_sqlite_alone

pytestmark = on_sqlite_alone


@pytest.fixture
def sync(client):
    with connect_sync(client.gateway.url, client.token) as sync:
        sync.workers.register("bot", max_concurrent=8)
        yield sync


def echo(run):
    run.report("halfway")
    return run.body


async def echo_on_a_loop(run):
    await asyncio.sleep(0)
    return run.body


@pytest.mark.parametrize("function", [echo, echo_on_a_loop])
async def test_threads_share_one_client(sync, function):
    with sync.workers.serving("bot", function), ThreadPoolExecutor(16) as threads:
        results = list(threads.map(lambda number: sync.tasks.submit(number).result(timeout=20), range(64)))

    assert results == list(range(64))


async def test_it_has_the_calls_of_the_asynchronous_client(sync):
    task = sync.tasks.submit(date(2030, 1, 2), title="first")
    assert task.waiting_on().reason == "NO_ELIGIBLE_WORKER"
    with pytest.raises(TimeoutError):
        task.result(timeout=0.05)

    with sync.workers.serving("bot", echo):
        assert list(task.updates()) == ["halfway"]
        assert task.result(date) == date(2030, 1, 2)
        assert sync.delegations.start("bot", "hello").result() == "hello"
    with pytest.raises(NotCompleted):
        sync.tasks.cancel(sync.tasks.submit("unwanted").send("never mind").id).result()
    with pytest.raises(PayloadError, match="no task"):
        sync.tasks.get("tsk_0")
    with pytest.raises(RequestError, match="nonsense"):
        sync.execute("{ nonsense }")

    assert sync.tasks.retry(states=["CANCELLED"]).changed == 1
    assert [each.title for each in sync.tasks.list(order="OLDEST")] == ["first", None]
    assert [worker.id for worker in sync.workers.list()] == ["bot"]
    answers = sync.live("subscription { live { workerStats { total } } }")
    assert list(itertools.islice(answers, 1)) == [{"workerStats": {"total": 1}}]


BEFORE_A_FORK = """
import multiprocessing
from muster.client import connect_sync

muster = connect_sync()

def submit(number):
    return muster.tasks.submit(number).result(timeout=20)

print(submit(0))
with multiprocessing.get_context("fork").Pool(4) as pool:
    print(sum(pool.map(submit, range(20))))
print(submit(1))
"""


@pytest.mark.heavy
async def test_a_client_that_was_used_before_a_fork_serves_parent_and_children(sync, client):
    env = {"MUSTER_URL": client.gateway.url, "MUSTER_TOKEN": client.token}
    with sync.workers.serving("bot", echo):
        assert succeeded(await run_program(sys.executable, "-c", BEFORE_A_FORK, env=env)) == "0\n190\n1\n"


async def test_impact_names_the_stranded_queues_by_selectors_that_the_client_takes(sync, muster):
    sync.workers.register("painter", capabilities=["paint"], labels={"rack": "4"})
    sync.tasks.submit("wall", capabilities=["paint"], worker_labels={"rack": "4"})
    sync.tasks.submit("anything")

    impact = sync.workers.impact(worker_labels={"rack": "4"})

    assert (impact.workers, impact.open_runs, impact.stranded_tasks) == (1, 0, 1)
    (queue,) = impact.stranded_queues
    assert [worker.id for worker in sync.workers.list(**queue.selector)] == ["painter"]
    assert await muster.workers.impact(search="paint") == impact
