"""A worker goes on while its token, its definition or its gateway changes."""

import asyncio
import logging
from datetime import timedelta

import pytest

from muster.client import RequestError, SetupError, connect
from tests.client.functions import reasons_of, result_of, until_state
from tests.support.client import Client
from tests.support.tasks import read_task
from tests.support.waiting import eventually
from tests.transport.wire import on_sqlite_alone

pytestmark = pytest.mark.heavy


async def is_refused(client):
    return (await client.post("{ viewer { principal } }")).status_code == 401


async def worker_token(client):
    made = await client.mutate("createWorkerToken", "secret token { id }", workerId="bot")
    return made["secret"], made["token"]["id"]


@pytest.mark.parametrize("order", ["write first", "revoke first"])
async def test_a_token_file_is_rotated_under_a_busy_worker(
    muster, client, tmp_path, monkeypatch, caplog, order
):
    await muster.workers.register("bot", capabilities=["bot"], max_concurrent=8)
    file, (secret, old_id), (new_secret, _) = (
        tmp_path / "token",
        await worker_token(client),
        await worker_token(client),
    )
    file.write_text(f"\ufeff{secret}\r\n")
    monkeypatch.setenv("MUSTER_TOKEN_FILE", str(file))
    inside, is_rotated = [], asyncio.Event()

    async def work(run):
        inside.append(run)
        await run.step("before", lambda: 1)
        await is_rotated.wait()
        await run.report("after")
        await run.tasks.submit("note", kinds=["HUMAN"], detached=True)
        return await run.step("after", lambda: run.body)

    tasks = [await muster.tasks.submit(number, capabilities=["bot"]) for number in range(20)]
    async with connect(client.gateway.url) as own, own.workers.serving("bot", work):
        await eventually(lambda: len(inside) == 8)
        file.write_text(new_secret if order == "write first" else "")
        await client.mutate("revokeToken", id=old_id)
        is_rotated.set()
        if order == "revoke first":
            await eventually(lambda: "could not be read again" in caplog.text)
            file.write_text(new_secret)
        assert [await result_of(task) for task in tasks] == list(range(20))

    assert [await reasons_of(client, task) for task in tasks] == [["DONE"]] * 20


@on_sqlite_alone
async def test_a_new_token_in_the_file_is_used_before_the_old_is_revoked(
    muster, client, tmp_path, monkeypatch, caplog
):
    caplog.set_level(logging.INFO, "muster.client")
    await muster.workers.register("bot")
    file, (secret, old_id), (new_secret, _) = (
        tmp_path / "token",
        await worker_token(client),
        await worker_token(client),
    )
    file.write_text(secret)
    monkeypatch.setenv("MUSTER_TOKEN_FILE", str(file))

    async def work(run):
        if run.body == "revoke":
            handed_on = Client(client.gateway, run.token)
            await client.mutate("revokeToken", id=old_id)
            await eventually(lambda: is_refused(Client(client.gateway, secret)))
            return await is_refused(handed_on)
        return "Using the new token" in caplog.text

    async with connect(client.gateway.url) as own, own.workers.serving("bot", work):
        file.write_text(new_secret)
        await eventually(lambda: result_of_new(muster, "has it changed?"))
        assert await result_of_new(muster, "revoke") is False


async def result_of_new(muster, body):
    return await result_of(await muster.tasks.submit(body))


@on_sqlite_alone
async def test_a_function_is_asked_again_for_a_token_only_when_that_is_refused(tenant, client):
    first, asked = await tenant.client(), []

    def token():
        asked.append(1)
        return first.token if len(asked) == 1 else client.token

    async with connect(client.gateway.url, token) as muster:
        await muster.tasks.submit(1)
        await client.mutate("revokeToken", id=first.token_id)
        await eventually(lambda: is_refused(first))
        await asyncio.gather(*map(muster.tasks.submit, range(5)))
    assert len(asked) == 2


@on_sqlite_alone
async def test_a_token_that_is_given_two_ways_or_in_no_file_is_named(client, monkeypatch, tmp_path):
    monkeypatch.setenv("MUSTER_TOKEN_FILE", str(tmp_path / "missing"))
    with pytest.raises(SetupError, match="cannot be read"):
        await connect(client.gateway.url).__aenter__()
    monkeypatch.setenv("MUSTER_TOKEN", client.token)
    with pytest.raises(SetupError, match="Both"):
        await connect(client.gateway.url).__aenter__()


@on_sqlite_alone
async def test_a_run_finishes_though_the_workers_token_has_expired(muster, client, tenant):
    await muster.workers.register("bot")
    task, brief = await muster.tasks.submit("job"), await tenant.client(lifetime=timedelta(seconds=8))

    async def work(run):
        await eventually(lambda: is_refused(brief))
        await run.report("still here")
        await asyncio.sleep(6)  # Longer than the run's TTL.
        return "finished"

    async with connect(client.gateway.url, brief.token) as own:
        with pytest.raises(RequestError, match="token"):
            await own.workers.serve("bot", work, ttl=5)

    assert (await result_of(task), await reasons_of(client, task)) == ("finished", ["DONE"])


async def test_a_rolling_deploy_credits_each_run_to_the_version_that_did_it(muster, client, caplog):
    caplog.set_level(logging.INFO, "muster.client")
    may_end = asyncio.Event()

    async def deploy(process, version):
        pin = await process.workers.publish("d", version, content=version)
        with pytest.raises(TypeError, match=r"workers\.publish"):
            await process.workers.register("bot", kind="AI_AGENT", definition=pin[:2])
        await process.workers.register("bot", kind="AI_AGENT", definition=pin, max_concurrent=4)

    async def old_code(run):
        if run.body == "slow":
            await may_end.wait()
        return "1"

    async with connect(client.gateway.url, client.token) as old:
        await deploy(old, "1")
        serving_old = asyncio.create_task(old.workers.serve("bot", old_code))
        tasks = [await muster.tasks.submit("slow")]
        await until_state(muster, tasks[0], "RUNNING")
        tasks += [await muster.tasks.submit(number) for number in range(10)]
        await deploy(muster, "2")
        async with muster.workers.serving("bot", lambda _: "2"):
            tasks += [await muster.tasks.submit(number) for number in range(10)]
            await eventually(lambda: "but this poll serves version '1'" in caplog.text)
            may_end.set()
            await asyncio.wait_for(serving_old, 20)
            tasks.append(await muster.tasks.submit("last"))
            results = [await result_of(task) for task in tasks]

    runs = [
        (await read_task(client, vars(task), "runs { claim { definition { version } } }"))["runs"]
        for task in tasks
    ]
    assert [run["claim"]["definition"]["version"] for [run] in runs] == results
    assert (results[0], results[-11:]) == ("1", ["2"] * 11)


@on_sqlite_alone
@pytest.mark.parametrize("ends", ["during the outage", "after it"])
async def test_work_is_done_once_through_an_outage_that_outlasts_all_patience(
    start_gateway, database, caplog, ends
):
    gateway = await start_gateway(database)
    client, calls, may_end = await gateway.tenant().client(), [], asyncio.Event()

    async def work(run):
        calls.append(run.id)
        await may_end.wait()
        return "done"

    async with connect(gateway.url, client.token, patience=0.5) as muster:
        await muster.workers.register("bot")
        task = await muster.tasks.submit("job")
        async with muster.workers.serving("bot", work, ttl=5):
            await eventually(lambda: calls)
            await gateway.kill()
            if ends == "during the outage":
                may_end.set()
            await asyncio.sleep(8)  # The outage is what is tested.
            await gateway.start()
            may_end.set()
            assert await result_of(task) == "done"
    assert len(calls) == 1


@on_sqlite_alone
async def test_an_older_version_takes_over_only_once_the_newer_has_stopped(muster, client, caplog):
    pins = {version: await muster.workers.publish("d", version, content=version) for version in ("9", "10")}

    async def register(process, version):
        await process.workers.register("bot", kind="AI_AGENT", definition=pins[version], name=version)

    async with connect(client.gateway.url, client.token) as old:
        await register(muster, "10")
        async with muster.workers.serving("bot", lambda _: "10"):
            await register(old, "9")
            assert (await muster.workers.get("bot")).name == "10"
            await asyncio.wait_for(old.workers.serve("bot", lambda _: "9"), 20)
            assert "To roll back, stop" in caplog.text
            assert await result_of(await muster.tasks.submit("job")) == "10"

        await register(old, "9")
        async with old.workers.serving("bot", lambda _: "9"):
            assert await result_of(await muster.tasks.submit("job")) == "9"
