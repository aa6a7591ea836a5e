"""`muster.testing`: a real gateway that neither depends on its process's state nor changes it."""

import asyncio
import logging
import socket
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing

import httpx
import pytest

from muster.client import connect
from muster.model.errors import SetupError
from muster.testing import gateway, running_gateway
from tests.support.programs import dead_proxy, run_program, succeeded
from tests.support.waiting import eventually

UNCHANGED_PROCESS = """
import asyncio, gc, logging, os, signal, sys, threading
from muster.testing import gateway

logging.basicConfig()
logging.getLogger("uvicorn.access").addHandler(logging.NullHandler())
loggers = [logging.getLogger(name) for name in ("", "muster", "uvicorn.access", "uvicorn.error")]

def state():
    return (
        [signal.getsignal(number) for number in signal.valid_signals()],
        [(each.level, each.propagate, [*each.handlers], [*each.filters]) for each in loggers],
        logging.getLevelNamesMapping(), dict(os.environ), os.getcwd(), os.listdir(),
        gc.get_threshold(), sys.getswitchinterval(),
    )

async def main():
    before = state()
    async with gateway() as muster:
        await muster.tasks.submit("job")
        assert state() == before
    assert state() == before

asyncio.run(main())
print(threading.active_count())
"""


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Where temporary folders go."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def ask(endpoint, document):
    headers = {"Authorization": f"Bearer {endpoint.token}"}
    return httpx.post(endpoint.url, json={"query": document}, headers=headers, trust_env=False).json()["data"]


def gateway_threads():
    return [thread for thread in threading.enumerate() if thread.name == "muster-gateway"]


async def echo(run):
    return run.body


async def test_a_task_is_done_and_nothing_is_left(scratch):
    async with gateway() as muster:
        await muster.workers.register("echo")
        async with muster.workers.serving("echo", echo):
            assert await (await muster.tasks.submit("hello")).result() == "hello"
        assert list(scratch.glob("*/muster.db"))

    assert (list(scratch.iterdir()), gateway_threads()) == ([], [])


async def test_it_answers_while_the_tests_loop_is_blocked():
    with running_gateway() as endpoint:
        assert ask(endpoint, "{ pools { driver } }") == {"pools": [{"driver": "local"}]}


async def test_gateways_that_start_together_share_nothing():
    async def tasks_after(body):
        async with gateway() as muster:
            await muster.tasks.submit(body)
            return (await muster.execute("{ tasks { nodes { body } } }"))["tasks"]["nodes"]

    assert await asyncio.gather(*map(tasks_after, range(3))) == [[{"body": n}] for n in range(3)]


async def test_the_users_variables_have_no_effect(tmp_path, monkeypatch):
    (tmp_path / "muster.yaml").write_text("gateway: {worker_registry: false}")
    variables = dead_proxy() | {
        "MUSTER_CONFIG": str(tmp_path / "muster.yaml"),
        "MUSTER_DATABASE": str(tmp_path / "real.db"),
        "MUSTER_DATABSE": "misspelt",
        "MUSTER_PORT": "http",
        "MUSTER_LIMITS_BODY_BYTES": "1",
        "MUSTER_URL": "nowhere",
        "MUSTER_TOKEN": "another",
        "MUSTER_TOKEN_FILE": str(tmp_path / "absent"),
        "MUSTER_RUN_ID": "run_1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    async with gateway() as muster:
        assert (await muster.tasks.submit("more than a byte")).state == "QUEUED"

    assert [path.name for path in tmp_path.iterdir()] == ["muster.yaml"]


@pytest.mark.heavy
async def test_the_process_is_left_as_it_was(tmp_path):
    finished = await run_program(sys.executable, "-W", "error", "-c", UNCHANGED_PROCESS, cwd=tmp_path)

    assert (succeeded(finished), finished.stderr) == ("1\n", "")


def test_requests_are_not_logged(caplog):
    with caplog.at_level(logging.INFO), running_gateway() as endpoint:
        ask(endpoint, "{ __typename }")

    assert "uvicorn.access" not in {record.name for record in caplog.records}


async def test_it_stops_under_an_open_stream_and_a_half_sent_request(scratch):
    with ThreadPoolExecutor(1) as thread, socket.socket() as idler:
        running = running_gateway()
        url, token = running.__enter__()
        idler.connect(("127.0.0.1", httpx.URL(url).port))
        idler.sendall(b"POST /graphql HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n")
        async with (
            connect(url, token) as muster,
            aclosing(muster.live("subscription { live { pools { name } } }")) as answers,
        ):
            await anext(answers)
            await asyncio.wrap_future(thread.submit(running.__exit__, None, None, None))

    assert (list(scratch.iterdir()), gateway_threads()) == ([], [])


async def test_a_failing_test_keeps_its_error_and_leaves_nothing(scratch):
    with pytest.raises(KeyError, match="mine"):
        async with gateway():
            raise KeyError("mine")

    assert (list(scratch.iterdir()), gateway_threads()) == ([], [])


async def test_a_cancelled_start_leaves_nothing(scratch):
    async def use():
        async with gateway():
            await asyncio.Event().wait()

    using = asyncio.create_task(use())
    await eventually(gateway_threads)
    using.cancel()
    await asyncio.wait([using])

    assert (using.cancelled(), list(scratch.iterdir()), gateway_threads()) == (True, [], [])


def test_a_failure_to_start_is_raised_to_the_caller(scratch, monkeypatch):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 0, 0))

    with pytest.raises(SetupError, match="SQLite"), running_gateway():
        pass

    assert (list(scratch.iterdir()), gateway_threads()) == ([], [])
