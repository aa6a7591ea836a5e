"""Timers belong to the jobs: neither a backlog of them nor one that fails holds up anything else."""

from datetime import UTC, datetime, timedelta

import pytest

from muster.fleet.background.leader import TERM, Leader
from muster.fleet.clock_jumps import ClockJumps
from muster.model.records import replace
from muster.store.queries import duties
from muster.store.tables import work as task_rows
from tests.execution.sites import new_owner, open_site
from tests.fairness.plans import statements_with_arguments
from tests.fairness.watching import until_quiet
from tests.support.claims import take_claim
from tests.support.copies import execute
from tests.support.databases import sql_transaction
from tests.support.delegations import Desk, of_messages
from tests.support.tasks import read_task, submit, until_task
from tests.support.waiting import eventually
from tests.support.workers import change_many, read

LONG = 15_000
BACKLOG = 30_000


@pytest.fixture
async def gateway(embed_gateway, database):
    return await embed_gateway(database, settings={"gateway": {"expiry_grace_ms": 0}})


@pytest.fixture
def tenant(gateway):
    return gateway.tenant()


async def count(client, state):
    document = f"{{ tasks(filter: {{states: [{state}]}}) {{ totalCount }} }}"
    return (await client.query(document))["tasks"]["totalCount"]


async def fill_with_overdue_tasks(database, total):
    """Copies the one queued task, as if all had passed their deadline an hour ago."""
    names = ", ".join(f'"{column.name}"' for column in task_rows.c)
    copied = names.replace('"id"', "id || '-' || n")
    numbers = (
        f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {total - 1})"
    )
    past = datetime.now(UTC) - timedelta(hours=1)
    async with sql_transaction(database) as sql:
        await sql.execute(task_rows.update().values(deadline=past, wake_at=past))
        await sql.exec_driver_sql(f"{numbers} INSERT INTO work ({names}) SELECT {copied} FROM work, numbers")
        for table in ("task_queues", "backlog_sizes"):
            await sql.exec_driver_sql(f"UPDATE {table} SET queued = {total}")


@pytest.mark.heavy
async def test_work_is_served_while_a_backlog_of_overdue_tasks_expires(gateway, client, database):
    desk = await Desk.open(client)
    await submit(client, "overdue")
    await gateway.stop()
    await fill_with_overdue_tasks(database, BACKLOG)
    await gateway.start()

    assert await desk.begin() is None
    await submit(client, "fresh", retry={"maxAttempts": 2, "backoffMs": 50})
    first = await desk.begin()
    await desk.settle(first, "FAILED")
    second = await desk.begin(waitMs=LONG)

    assert of_messages(first, "body") == of_messages(second, "body") == ["fresh"]
    left = await count(client, "QUEUED")
    assert left > 0, "the retry did not wait for the backlog"

    async def more_have_expired():
        return await count(client, "QUEUED") <= max(left - 500, 0)

    await eventually(more_have_expired)


async def test_a_poll_reads_no_overdue_row_whatever_the_statistics(gateway, tenant, client, database):
    desk = await Desk.open(client)
    await submit(client, "overdue")
    await gateway.stop()
    await fill_with_overdue_tasks(database, 3_000)
    await execute(database, "ANALYZE")

    async with open_site(database) as site:
        owner = replace(new_owner(), tenant=tenant.name)
        with statements_with_arguments() as sent:
            await site.mutate(owner, "beginRun", key="k", workerId=desk.worker_id)
        fronts = [each for each in sent if "work.line = parent.value" in each[0]]
        explain = "EXPLAIN" if site.store.database.is_postgres else "EXPLAIN QUERY PLAN"

        async def plans(connection):
            return [
                row
                for sql, values in fronts
                for row in await connection.fetch_sql(f"{explain} {sql}", values)
            ]

        rows = await site.store.database.read(plans)

    plan = " ".join(row[-1] for row in rows)
    assert "work_by_line" in plan
    assert "Sort" not in plan


async def test_a_short_back_off_wakes_the_timers(embed_gateway, database, backend, monkeypatch):
    monkeypatch.setattr("muster.fleet.jobs.LOOK_SECONDS", 3_600)  # No look ahead stands behind the wake-up.
    gateway = await embed_gateway(database)
    await until_quiet(gateway)
    if backend == "postgres":  # The wake-up has to cross to the leader.
        gateway = await embed_gateway(database)
    client = await gateway.tenant().client()
    desk = await Desk.open(client)
    await submit(client, retry={"maxAttempts": 2, "backoffMs": 200})

    await desk.settle(await desk.begin(), "FAILED")

    assert (await desk.begin(waitMs=LONG))["attempt"] == 2


async def break_rows(database, table, condition):
    """Makes the database refuse to update these rows. Returns the function that mends it."""
    if database.startswith("postgresql://"):
        await execute(
            database,
            "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'broken row'; END$$",
        )
        action, drop = "EXECUTE FUNCTION refuse()", f"DROP TRIGGER broken ON {table}"
    else:
        action, drop = "BEGIN SELECT RAISE(ABORT, 'broken row'); END", "DROP TRIGGER broken"
    await execute(
        database, f"CREATE TRIGGER broken BEFORE UPDATE ON {table} FOR EACH ROW WHEN ({condition}) {action}"
    )
    return lambda: execute(database, drop)


async def until(read_value, expected):
    async def is_so():
        return await read_value() == expected

    await eventually(is_so)


def complaints_about(caplog, row_id):
    return [each for each in caplog.records if each.levelname == "ERROR" and row_id in each.getMessage()]


async def test_a_timer_that_fails_is_set_aside_and_tried_again(client, database, caplog):
    desk = await Desk.open(client)
    mend = await break_rows(database, "work", "NEW.priority = 13")
    nobody = {"ids": ["nobody"]}
    broken = await submit(client, selector=nobody, escalations=[{"afterSeconds": 1, "priority": 13}])
    expiring = await submit(client, selector=nobody, expiresInSeconds=1)
    await submit(client, "delayed", delaySeconds=2)

    assert of_messages(await desk.begin(waitMs=LONG), "body") == ["delayed"]
    await until_task(client, expiring, "EXPIRED")
    assert (await read_task(client, broken))["priority"] == 0

    await mend()
    await until(lambda: read_task(client, broken, "priority"), {"priority": 13})
    (complaint,) = complaints_about(caplog, broken["id"])
    assert "broken row" in str(complaint.exc_info[1])


@pytest.mark.heavy
async def test_an_orphan_that_cannot_be_ended_holds_up_no_other_and_is_tried_again(client, database):
    desk = await Desk.open(client)
    parent, run = await desk.running()
    child = {"selector": {"ids": ["nobody"]}, "parentRunId": run["id"]}
    broken, sound = await submit(client, priority=13, **child), await submit(client, **child)
    mend = await break_rows(database, "work", "OLD.priority = 13")
    await desk.settle(run)

    await desk.stop(parent)

    await until_task(client, sound, "CANCELLED")
    assert (await read_task(client, broken))["state"] == "QUEUED"
    await mend()
    await until_task(client, broken, "CANCELLED")


@pytest.mark.heavy
async def test_more_failing_timers_than_fit_in_a_commit_hold_up_no_other(client, database):
    mend = await break_rows(database, "work", "OLD.priority = 13")
    inputs = [
        {"key": str(number), "selector": {}, "body": 1, "priority": 13, "expiresInSeconds": 1}
        for number in range(120)
    ]
    await client.query(
        "mutation ($all: [SubmitTaskInput!]!) { submitTasks(inputs: $all) { cursor } }", all=inputs
    )

    await until_task(client, await submit(client, expiresInSeconds=2), "EXPIRED")

    assert await count(client, "QUEUED") == 120
    await mend()
    await until(lambda: count(client, "QUEUED"), 0)


async def test_a_task_that_cannot_be_read_holds_up_no_other_timer(client, database):
    broken = await submit(client, expiresInSeconds=2)
    await execute(database, f"UPDATE work SET end_reason = 'UNHEARD_OF' WHERE id = '{broken['id']}'")

    await until_task(client, await submit(client, expiresInSeconds=2), "EXPIRED")


async def field_of(client, row_id, type_name, field):
    document = f"query ($id: ID!) {{ node(id: $id) {{ ... on {type_name} {{ it: {field} }} }} }}"
    return (await client.query(document, id=row_id))["node"]["it"]


async def check_only_the_first_waits(read_value, ids, expected, mend, caplog):
    broken, sound = ids
    await until(lambda: read_value(sound), expected)
    await eventually(lambda: complaints_about(caplog, broken))
    assert await read_value(broken) != expected
    await mend()
    await until(lambda: read_value(broken), expected)


@pytest.mark.heavy
async def test_a_claim_that_cannot_expire_holds_up_no_other(client, database, caplog):
    desk = await Desk.open(client)
    mend = await break_rows(database, "claims", "OLD.ttl_ms = 1000")
    ids = [(await take_claim(client, workerId=desk.worker_id, ttlSeconds=ttl))["id"] for ttl in (1, 2)]

    await check_only_the_first_waits(
        lambda id: field_of(client, id, "Claim", "state"), ids, "EXPIRED", mend, caplog
    )


@pytest.mark.heavy
async def test_an_old_delegation_that_cannot_stop_holds_up_no_other(embed_gateway, database, caplog):
    gateway = await embed_gateway(database, settings={"gateway": {"limits": {"delegation_life_ms": 1_500}}})
    client = await gateway.tenant().client()
    mend = await break_rows(database, "work", "NEW.stop_reason IS NOT NULL AND OLD.worker_id = 'broken'")
    ids = []
    for name in ("broken", "sound"):
        desk = await Desk.open(client, id=name)
        delegation, run = await desk.running(lifecycle="REUSABLE")
        await desk.settle(run)
        ids.append(delegation["id"])

    await check_only_the_first_waits(
        lambda id: field_of(client, id, "Delegation", "state"), ids, "STOPPED", mend, caplog
    )


@pytest.mark.heavy
async def test_a_run_that_cannot_be_asked_to_abort_holds_up_no_drain(client, database, caplog):
    desk = await Desk.open(client)
    ids = [(await desk.running())[1]["id"] for _ in range(2)]
    mend = await break_rows(database, "runs", f"OLD.id = '{ids[0]}'")

    await change_many(client, "drainWorkers", {"ids": [desk.worker_id]}, deadlineSeconds=0)

    await check_only_the_first_waits(
        lambda id: field_of(client, id, "Run", "abortRequested"), ids, True, mend, caplog
    )
    await until(lambda: field_of(client, ids[0], "Run", "endReason"), "HANDED_BACK")


@pytest.mark.heavy
async def test_a_worker_that_cannot_be_archived_holds_up_no_other(client, database, caplog):
    mend = await break_rows(database, "workers", "NEW.archived_at IS NOT NULL AND OLD.id = 'broken'")
    ids = [
        (await Desk.open(client, id=name, archiveAfterSeconds=1)).worker_id for name in ("broken", "sound")
    ]

    async def is_archived(id):
        return bool((await read(client, id, "archivedAt"))["archivedAt"])

    await check_only_the_first_waits(is_archived, ids, True, mend, caplog)


@pytest.mark.heavy
async def test_a_lapse_that_cannot_be_logged_holds_up_no_other(client, database, caplog):
    mend = await break_rows(database, "workers", "NOT NEW.ready AND OLD.id = 'broken'")
    ids = [
        (await Desk.open(client, id=name, readinessTtlSeconds=1)).worker_id for name in ("broken", "sound")
    ]

    async def is_logged(id):
        document = "{ recentChanges { ... on ReadinessChanged { workerId readiness { reason } } } }"
        lapse = {"workerId": id, "readiness": {"reason": "heartbeat_expired"}}
        return lapse in (await client.query(document))["recentChanges"]

    await check_only_the_first_waits(is_logged, ids, True, mend, caplog)


async def test_a_claim_that_cannot_be_rewound_keeps_no_other_ahead(database):
    async with open_site(database) as site:
        owner, clock = new_owner(), site.store.clock
        leader = Leader(site.store, await duties.hold(site.store, "test", TERM))
        await site.register(owner, "w")
        await site.report(owner, "w", 1)
        clock.time += timedelta(days=1)
        for ttl in (5, 6):
            await site.mutate(owner, "claimWorker", key=str(ttl), workerId="w", ttlSeconds=ttl)
        await break_rows(database, "claims", "OLD.ttl_ms = 5000")
        clock.time -= timedelta(days=1)
        for _ in range(3):
            clock.time += timedelta(seconds=1)
            leader.uptime.note_write(clock.time)

        await ClockJumps().look(leader)

        worker = (await site.query(owner, '{ worker(id: "w") { claims { expiresAt } } }'))["worker"]
        expiries = [datetime.fromisoformat(claim["expiresAt"]) for claim in worker["claims"]]
        assert min(expiries) == clock.time + timedelta(seconds=6)


@pytest.mark.heavy
async def test_a_lease_that_cannot_be_revoked_holds_up_no_drain_of_a_pool(embed_gateway, database, caplog):
    pool = {"driver": "fake", "min": 2, "max": 2, "drain_deadline_ms": 100}
    gateway = await embed_gateway(database, settings={"pools": {"default": {"worker_pool": pool}}})
    client = await gateway.tenant("default").client()
    ids = [(await client.mutate("acquireLease", "lease { id }", key=key))["lease"]["id"] for key in "ab"]
    mend = await break_rows(database, "leases", f"OLD.id = '{ids[0]}'")

    assert (await client.mutate("drainPool", name="default"))["error"] is None

    await check_only_the_first_waits(
        lambda id: field_of(client, id, "Lease", "state"), ids, "REVOKED", mend, caplog
    )
