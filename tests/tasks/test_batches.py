"""`beginRuns` and `settleRuns`."""

import asyncio

import pytest

from tests.fairness.watching import abandon, statements_of, until_quiet, until_sockets
from tests.flow.shorthands import put, submit_all, use
from tests.support.client import ERROR_FIELDS, Client
from tests.support.delegations import Desk, code_of, keyed, of_messages
from tests.support.tasks import able, read_task, submit
from tests.support.waiting import eventually

LONG = 60_000
ANSWER_BYTES = 400_000
POOLS = {"default": {"worker_pool": {"driver": "fake", "min": 2, "max": 2}}}
RUN = "id isNewWorkspace messages { body } claim { id lease { machine { id } } }"


@pytest.fixture
async def gateway(embed_gateway, database, monkeypatch):
    """No re-check stands behind a lost wake-up, and a busy machine shortens no batch."""
    monkeypatch.setattr("muster.fleet.wakeups.waiters.RECHECK_SECONDS", 3_600)
    monkeypatch.setattr("muster.fleet.work.begin.MAX_TAKING_SECONDS", 3_600)
    limits = {"answer_bytes": ANSWER_BYTES, "bulk_size": 50}
    return await embed_gateway(database, settings={"gateway": {"limits": limits}, "pools": POOLS})


@pytest.fixture
def tenant(gateway):
    return gateway.tenant("default")


@pytest.fixture
async def desk(client):
    return await Desk.open(client, maxConcurrent=100)


async def try_begin(desk, count, selection=RUN, **fields):
    fields = keyed(fields) | {"workerId": desk.worker_id, "count": count}
    return await desk.client.mutate("beginRuns", f"token run {{ {selection} }}", **fields)


async def begin(desk, count, selection=RUN, **fields):
    payloads = await try_begin(desk, count, selection, **fields)
    assert not any(each["error"] for each in payloads), payloads
    return [each["run"] for each in payloads]


def settling(selection="outcome"):
    payload = f"run {{ {selection} }} error {{ {ERROR_FIELDS} }}"
    return f"mutation ($inputs: [SettleRunInput!]!) {{ settleRuns(inputs: $inputs) {{ {payload} }} }}"


async def settle(client, inputs, selection="outcome"):
    return (await client.query(settling(selection), inputs=inputs))["settleRuns"]


def completing(runs):
    return [{"id": run["id"], "outcome": "COMPLETED"} for run in runs]


def bodies(runs):
    return [body for run in runs for body in of_messages(run, "body")]


def submit_numbers(client, numbers):
    return submit_all(client, [{"body": number} for number in numbers])


async def until_machines(client):
    async def is_up():
        machines = (await client.query("{ pool { machines { state } } }"))["pool"]["machines"]
        return machines == 2 * [{"state": "IDLE"}]

    await eventually(is_up)


async def test_a_batch_takes_what_single_polls_would(gateway):
    async def taken(take):
        client = await gateway.tenant().client()
        desk = await Desk.open(client, maxConcurrent=100)
        await put(client, "model", maxRunning=2)
        terms = [{"fairnessKey": "acme"}] * 4 + [{"throttles": [use("model")]}] * 4 + [{}] * 3
        terms += [{"fairnessKey": "globex"}] * 2 + [{"priority": 1}]
        await submit_all(client, [{"body": number} | each for number, each in enumerate(terms)])
        await desk.start("delegated")
        return bodies(await take(desk))

    async def one_by_one(desk):
        return [run for run in [await desk.begin() for _ in range(20)] if run]

    batch = await taken(lambda desk: begin(desk, 20))

    assert batch == await taken(one_by_one)
    assert (len(batch), batch[0]) == (13, 13)


async def test_a_batch_stops_at_its_count_and_at_the_workers_capacity(client):
    desk = await Desk.open(client, maxConcurrent=5)
    assert await begin(desk, 3) == []
    await submit_numbers(client, range(9))

    assert bodies(await begin(desk, 3)) == [0, 1, 2]
    assert bodies(await begin(desk, 3)) == [3, 4]
    (refusal,) = await try_begin(desk, 3)
    assert code_of(refusal) == "REFUSED"


async def test_a_batch_that_is_slow_to_take_stops_with_what_it_has(client, desk, monkeypatch):
    monkeypatch.setattr("muster.fleet.work.begin.MAX_TAKING_SECONDS", 0)
    await submit_numbers(client, range(3))

    assert bodies(await begin(desk, 3)) == [0]


@pytest.mark.parametrize("count", [0, 101])
async def test_a_count_out_of_range_is_refused(desk, count):
    (refusal,) = await try_begin(desk, count)

    assert refusal["error"]["field"] == "count"


async def test_each_run_has_a_machine_and_a_workspace_keeps_to_one(client, desk):
    await until_machines(client)
    places = [{"pool": "default", "workspace": "a"}] * 2 + [{"pool": "default"}] * 2 + [{}]
    await submit_all(client, [{"body": number} | each for number, each in enumerate(places)])

    runs = await begin(desk, 9)
    await settle(client, completing(runs))
    later = await begin(desk, 9)

    assert (bodies(runs), bodies(later)) == ([0, 2, 4], [1, 3])
    assert runs[0]["claim"]["lease"] == later[0]["claim"]["lease"] != runs[1]["claim"]["lease"]
    assert (runs[0]["isNewWorkspace"], later[0]["isNewWorkspace"]) == (True, False)


async def test_a_batch_holds_one_task_that_was_lost_twice(client, desk):
    await submit_numbers(client, range(3))
    for _ in range(2):
        for run in await begin(desk, 3):
            await desk.lose(run)
    await submit(client, "sound")

    assert bodies(await begin(desk, 9)) == [0, "sound"]


async def test_a_repeat_gives_the_open_runs_and_takes_no_more(client, desk):
    await submit_numbers(client, range(3))
    runs = await begin(desk, 5, key="k")
    await submit_numbers(client, range(3, 9))

    assert await begin(desk, 5, key="k") == runs
    await desk.settle(runs[0])
    assert await begin(desk, 5, key="k") == runs[1:]
    await desk.settle(runs[1])
    await desk.lose(runs[2])
    assert await begin(desk, 5, key="k", waitMs=LONG) == []
    assert bodies(await begin(desk, 9)) == [2, 3, 4, 5, 6, 7, 8]


async def test_a_wait_that_ends_empty_leaves_its_key_for_one_batch(client, desk):
    assert await begin(desk, 2, key="k", waitMs=50) == []
    await submit_numbers(client, range(5))

    assert [bodies(await begin(desk, 2, key="k")) for _ in range(2)] == [[0, 1], [0, 1]]


@pytest.mark.parametrize("other", [{"count": 3}, {"ttlSeconds": 9}, {"maxMessages": 1}, {"oneInput": True}])
async def test_other_input_under_a_key_is_a_conflict(client, desk, other):
    await submit_numbers(client, range(5))
    await begin(desk, 2, key="k")

    (refusal,) = await try_begin(desk, **{"count": 2, "key": "k"} | other)

    assert code_of(refusal) == "IDEMPOTENCY_CONFLICT"


async def test_repeats_that_race_get_the_same_runs(gateway, embed_gateway, database, backend, client, desk):
    second = await embed_gateway(database, settings={"pools": POOLS}) if backend == "postgres" else gateway
    desks = [desk, desk.seen_by(client.via(second))] * 3
    await submit_numbers(client, range(20))

    answers = await asyncio.gather(*(begin(each, 4, key="k", waitMs=LONG) for each in desks))

    assert answers == [answers[0]] * 6
    assert bodies(await begin(desk, 20)) == list(range(4, 20))


async def test_a_waiting_batch_answers_with_one_run(gateway, client, desk):
    poll = asyncio.create_task(begin(desk, 10, waitMs=LONG))
    await until_sockets(gateway, 1)

    await submit(client, "only")

    assert bodies(await poll) == ["only"]


async def test_waiting_batches_strand_no_task_and_lose_no_wakeup(gateway, client):
    desks = [await Desk.open(client, capabilities=able(*refs)) for refs in ["xy", "x", "y", "y"]]
    taken = []

    async def keep_polling(desk, count):
        while True:
            runs = await begin(desk, count, waitMs=LONG)
            taken.extend(bodies(runs))
            await settle(client, completing(runs))

    polls = [asyncio.create_task(keep_polling(*each)) for each in zip(desks, [9, 2, 1, 3], strict=True)]
    await until_sockets(gateway, len(polls))
    for burst in ["xy", "yyx", "xxxxy", "y", "xyxyxyxyxyxy"]:
        await submit_all(client, [{"body": ref, "selector": {"capabilities": [ref]}} for ref in burst])
        await eventually(lambda burst=burst: sorted(taken) == sorted(burst))
        taken.clear()
    await abandon(polls)


async def test_a_waiting_batch_takes_up_the_machine_that_it_queued_for(gateway, client, desk):
    await until_machines(client)
    await submit_all(client, [{"body": number, "pool": "default"} for number in range(4)])
    runs = await begin(desk, 9)
    poll = asyncio.create_task(begin(desk, 9, waitMs=LONG))
    await until_sockets(gateway, 1)
    await until_quiet(gateway)

    await settle(client, completing(runs))

    assert bodies(await poll) == [2, 3]


@pytest.mark.parametrize("bulk", ["body", "message", "step", "progress"])
async def test_a_batch_of_large_work_takes_fewer_and_loses_none(client, desk, bulk):
    text = "x" * (ANSWER_BYTES // 10)
    tasks = [await submit(client, text if bulk == "body" else 1) for _ in range(12)]
    for task in tasks if bulk == "message" else ():
        await client.mutate("sendTaskMessage", **keyed({"id": task["id"], "body": text}))
    for run in await begin(desk, 12) if bulk in ("step", "progress") else ():
        if bulk == "step":
            await client.mutate("saveStep", runId=run["id"], name="draft", value=text)
        else:
            await desk.carry_on(run, update=text)
        await desk.settle(run, "ABORTED", requeue=True)

    taken = []
    while runs := await begin(desk, 12, "messages { body } steps { value } task { id body progress }"):
        assert len(runs) < 4
        taken += [run["task"]["id"] for run in runs]

    assert taken == [task["id"] for task in tasks]


async def test_each_settlement_succeeds_or_is_refused_by_itself_in_order(client, desk):
    await submit_numbers(client, range(2))
    first, second = await begin(desk, 2)
    inputs = [
        {"id": first["id"], "outcome": "FAILED"},
        {"id": "run_missing", "outcome": "COMPLETED"},
        {"id": second["id"], "outcome": "COMPLETED", "requeue": True},
        {"id": first["id"], "outcome": "COMPLETED"},
        {"id": first["id"], "outcome": "FAILED"},
        {"id": second["id"], "outcome": "COMPLETED"},
    ]

    payloads = await settle(client, inputs, "task { state }")

    outcomes = [each["run"]["task"]["state"] if each["run"] else code_of(each) for each in payloads]
    assert outcomes == ["FAILED", "NOT_FOUND", "INVALID_INPUT", "ENDED", "FAILED", "COMPLETED"]


async def test_too_many_settlements_settle_nothing(client, desk):
    task = await submit(client)

    inputs = completing(await begin(desk, 1)) * 51

    assert await client.error_code(settling(), inputs=inputs) == "LIMIT_EXCEEDED"
    assert (await read_task(client, task))["state"] == "RUNNING"


async def test_the_token_of_a_worker_or_a_run_settles_only_its_own(gateway, client, desk):
    made = await client.mutate("createWorkerToken", "secret", workerId=desk.worker_id)
    worker = Client(gateway, made["secret"])
    await submit_numbers(client, range(3))
    payloads = await try_begin(desk.seen_by(worker), 2)
    runs = [each["run"] for each in payloads] + await begin(await Desk.open(client), 1)

    by_run = await settle(Client(gateway, payloads[1]["token"]), completing(runs))
    by_worker = await settle(worker, completing(runs))

    assert [each["error"] is None for each in by_run] == [False, True, False]
    assert [each["error"] is None for each in by_worker] == [True, True, False]


@pytest.mark.parametrize("is_throttled", [False, True])
async def test_the_statements_of_a_batch_do_not_grow_with_it(gateway, tenant, client, desk, is_throttled):
    await put(client, "customer", maxRunning=1)

    async def statements_for(count):
        uses = [[use("customer", str(number))] if is_throttled else [] for number in range(count + 1)]
        await submit_all(client, [{"body": 1, "throttles": each} for each in uses])
        await until_quiet(gateway)
        with statements_of(tenant) as sent:
            runs = await begin(desk, count, f"{RUN} task {{ body }} delegation {{ state }}")
            await settle(client, completing(runs), "claim { state } task { state result }")
        await settle(client, completing(await begin(desk, 1)))
        return len(sent)

    assert await statements_for(30) < await statements_for(3) + 10
