"""`muster work --stream`: a command's output, as the updates of its run."""

import asyncio
from datetime import datetime, timedelta
from itertools import pairwise
from types import SimpleNamespace

import orjson
import pytest

from muster.runner.updates import OutputStream
from tests.cli.processes import running
from tests.support.relay import open_relay
from tests.support.tasks import read_task, submit, until_task
from tests.support.waiting import PATIENCE, eventually
from tests.transport.wire import on_sqlite_alone

pytestmark = [on_sqlite_alone, pytest.mark.usefixtures("backend")]

HISTORY = "history(first: 200) { at ... on TaskChanged { taskAction update } }"
# The script goes on from `at NAME` once the test has made that file. `say NAME` makes one.
PRELUDE = 'at() { until [ -e "$0/$1" ]; do sleep 0.05; done; }; say() { touch "$0/$1"; }; '


def work(client, script, folder="sh", options=("--stream",)):
    return running(
        client,
        "work",
        "--worker",
        "builder",
        "--register",
        *options,
        "--",
        "sh",
        "-c",
        PRELUDE + script,
        folder,
    )


async def changes_with_updates(client, task):
    return [change for change in (await read_task(client, task, HISTORY))["history"] if change["update"]]


async def updates_of(client, task):
    return [change["update"] for change in await changes_with_updates(client, task)]


def joined(updates, name):
    return "".join(update.get(name, "") for update in updates)


def accounted_for(updates):
    texts = joined(updates, "stdout") + joined(updates, "stderr")
    return len(texts.encode()) + sum(update.get("skippedBytes", 0) for update in updates)


async def test_output_comes_while_the_command_runs_and_is_still_its_result(client, tmp_path):
    task = await submit(client)
    async with work(client, r"printf 'a\342\202'; at go; printf '\254b'; echo oops >&2", tmp_path):
        assert await eventually(lambda: updates_of(client, task)) == [{"stdout": "a"}]
        (tmp_path / "go").touch()
        assert (await until_task(client, task, "COMPLETED"))["result"] == "a€b"

    updates = await updates_of(client, task)
    assert (joined(updates, "stdout"), joined(updates, "stderr")) == ("a€b", "oops\n")


@pytest.mark.parametrize(("script", "options"), [("true", ["--stream"]), ("echo a; echo b >&2", [])])
async def test_nothing_is_sent_without_output_or_without_the_option(client, script, options):
    async with work(client, script, options=options):
        task = await until_task(client, await submit(client), "COMPLETED")

    assert await updates_of(client, task) == []


async def test_updates_are_a_second_apart_to_the_last(client, tmp_path):
    task = await submit(client)

    async def has_two():
        return len(await updates_of(client, task)) >= 2

    async with work(client, 'until [ -e "$0/go" ]; do echo a; sleep 0.02; done; echo end; exit 1', tmp_path):
        await eventually(has_two)
        (tmp_path / "go").touch()
        result = (await until_task(client, task, "FAILED"))["result"]

    changes = await changes_with_updates(client, task)
    assert joined([change["update"] for change in changes], "stdout") == result["stdout"]
    times = [datetime.fromisoformat(change["at"]) for change in changes]
    assert min(later - earlier for earlier, later in pairwise(times)) >= timedelta(seconds=0.99)


async def test_bytes_that_cannot_be_stored_are_shown_as_escapes(client):
    async with work(client, r"printf 'caf\351 \0 \342\202' >&2"):
        task = await until_task(client, await submit(client), "COMPLETED")

    assert joined(await updates_of(client, task), "stderr") == r"caf\xe9 \x00 \xe2\x82"


async def test_a_lower_limit_of_the_gateway_is_found(embed_gateway, tmp_path):
    settings = {"gateway": {"limits": {"body_bytes": 5_000}}}
    client = await (await embed_gateway(str(tmp_path / "muster.db"), settings=settings)).tenant().client()

    async with work(client, "yes €€€ | head -n 3000 >&2; echo end >&2"):
        updates = await updates_of(client, await until_task(client, await submit(client), "COMPLETED"))

    assert joined(updates, "stderr").endswith("€€€\n" * 100 + "end\n")
    assert accounted_for(updates) == 30_004


async def test_an_outage_does_not_hold_the_command_and_its_end_is_sent_afterwards(client, tmp_path):
    script = "echo start; at go; yes €€€ | head -n 1000000; echo end; echo oops >&2; say done; exit 1"
    task = await submit(client)
    async with (
        open_relay(client.gateway.port) as relay,
        work(SimpleNamespace(gateway=relay, token=client.token), script, tmp_path),
    ):
        await eventually(lambda: updates_of(client, task))
        relay.cut()
        (tmp_path / "go").touch()
        await eventually(lambda: (tmp_path / "done").exists() and relay.failed_attempts)
        relay.recover()
        await until_task(client, task, "FAILED")

    updates = await updates_of(client, task)
    assert joined(updates, "stdout").endswith("€€€\n" * 1_000 + "end\n")
    assert set(joined(updates[1:], "stdout")) == set("€\nend")
    assert joined(updates, "stderr") == "oops\n"
    assert accounted_for(updates) == 10_000_015


async def test_a_stopped_commands_last_words_are_sent(client):
    task = await submit(client)
    async with work(client, "trap 'echo bye; exit' TERM; echo hello; sleep 600 & wait") as process:
        await eventually(lambda: updates_of(client, task))
        process.terminate()
        assert await asyncio.wait_for(process.wait(), PATIENCE) == 0

    assert joined(await updates_of(client, task), "stdout") == "hello\nbye\n"
    assert (await read_task(client, task))["state"] == "QUEUED"


class SlowRun:
    """Takes updates only once it is let."""

    id = "run_1"

    def __init__(self):
        self.updates, self.may_answer = [], asyncio.Event()

    async def continue_run(self, update):
        self.updates.append(update)
        await self.may_answer.wait()


async def test_a_stop_during_the_last_update_does_not_cost_a_finished_command_its_result():
    run = SlowRun()

    async def perform():
        stream = OutputStream(run)
        async with stream:
            stream.add("stdout", b"done")
        return "result"

    performing = asyncio.create_task(perform())
    await eventually(lambda: run.updates)
    performing.cancel()

    assert await performing == "result"


@pytest.mark.parametrize("byte", [b"a", b"\1", b"\0", b"\xff", b"\x80", b'"'])
async def test_a_flood_of_any_byte_fills_an_update_within_the_limit_and_spares_the_other_output(byte):
    run = SlowRun()
    run.may_answer.set()
    stream = OutputStream(run)

    async with stream:
        stream.add("stderr", b"oops")
        for _ in range(100):
            stream.add("stdout", byte * 65_536)

    [update] = run.updates
    assert 2**16 < len(orjson.dumps(update)) <= 2**17
    assert update["stderr"] == "oops"
