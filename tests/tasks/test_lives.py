"""Retries, time limits, escalations and suspension, on a clock that the test moves."""

from datetime import datetime, timedelta

import pytest

from muster.fleet import expiry, retention
from muster.fleet.background.leader import TERM, Leader
from muster.fleet.clock_jumps import ClockJumps
from muster.fleet.work import timers
from muster.store.queries import duties
from tests.execution.sites import new_owner, open_site
from tests.support.tasks import able

TASK = """
    state failures endReason priority waitingOn { reason until } delegation { id state endReason }
    runs { id abortRequested endReason } history { ... on TaskChanged { taskAction } }
"""


class Floor:
    """One tenant with the ready workers `a` and `b`, and one task."""

    def __init__(self, site, leader):
        self.site = site
        self.leader = leader
        self.owner = new_owner()
        self.task_id = None
        self._keys = map(str, range(10_000))

    def at(self, seconds):
        return (self.site.store.clock.time + timedelta(seconds=seconds)).isoformat()

    async def do(self, mutation, selection="__typename", **fields):
        return await self.site.mutate(self.owner, mutation, selection, **fields)

    async def pass_time(self, seconds, *, in_outage=False):
        clock = self.site.store.clock
        for step in [seconds] if in_outage else [1] * seconds:
            clock.time += timedelta(seconds=step)
            self.leader.uptime.note_write(clock.time)
        await timers.sweep(self.site.fleet, self.leader)
        await expiry.sweep(self.site.fleet, self.leader)

    async def submit(self, **fields):
        defaults = {"key": next(self._keys), "selector": {}, "body": "job"}
        self.task_id = (await self.do("submitTask", "task { id }", **defaults | fields))["task"]["id"]

    async def begin(self, worker="a", ttl=3_600):
        run = (
            await self.do("beginRun", "run { id }", key=next(self._keys), workerId=worker, ttlSeconds=ttl)
        )["run"]
        return run and run["id"]

    async def attempt(self, outcome, **fields):
        await self.do("settleRun", id=await self.begin(), outcome=outcome, **fields)

    async def follow_up(self):
        delegation = (await self.task())["delegation"]["id"]
        sent = await self.do(
            "followUpDelegation", "message { id }", key=next(self._keys), id=delegation, body="more"
        )
        return sent["message"]["id"]

    async def task(self):
        return (await self.site.query(self.owner, f'{{ task(id: "{self.task_id}") {{ {TASK} }} }}'))["task"]

    async def standing(self):
        task = await self.task()
        return task["state"], task["endReason"], task["failures"]

    async def run_endings(self):
        return [run["endReason"] for run in (await self.task())["runs"]]


@pytest.fixture
async def floor(database):
    async with open_site(database) as site:
        floor = Floor(site, Leader(site.store, await duties.hold(site.store, "test", TERM)))
        for name in "ab":
            await site.register(floor.owner, name, capabilities=able(name))
            await site.report(floor.owner, name, 1)
        await floor.pass_time(20)
        yield floor


async def test_a_failure_backs_off_doubling_up_to_the_ceiling_until_the_attempts_are_spent(floor):
    await floor.submit(retry={"maxAttempts": 4, "backoffMs": 8_000, "maxBackoffMs": 30_000})
    for least, most in ((8, 10), (16, 20), (30, 30)):
        await floor.attempt("FAILED")
        wait = (await floor.task())["waitingOn"]
        delay = datetime.fromisoformat(wait["until"]) - floor.site.store.clock.time
        assert (wait["reason"], least <= delay.total_seconds() <= most) == ("NOT_DUE", True)
        await floor.pass_time(least - 1)
        assert await floor.begin() is None
        await floor.pass_time(most - least + 1)

    await floor.attempt("FAILED")

    assert await floor.standing() == ("FAILED", "RUN_FAILED", 4)
    assert (await floor.task())["delegation"]["state"] == "FAILED"


@pytest.mark.parametrize(
    ("settlement", "standing"),
    [
        ({"outcome": "COMPLETED"}, ("COMPLETED", "DONE", 0)),
        ({"outcome": "COMPLETED", "disposition": "WAITING"}, ("SUSPENDED", None, 0)),
        ({"outcome": "FAILED"}, ("QUEUED", None, 1)),
        ({"outcome": "FAILED", "retryable": False}, ("FAILED", "RUN_FAILED", 1)),
        ({"outcome": "ABORTED"}, ("QUEUED", None, 1)),
        ({"outcome": "ABORTED", "requeue": True}, ("QUEUED", None, 0)),
        ({"outcome": "COMPLETED", "usage": {"tokens": 11}}, ("FAILED", "BUDGET_SPENT", 0)),
    ],
)
async def test_what_each_settlement_means(floor, settlement, standing):
    await floor.submit(retry={"maxAttempts": 2}, budget={"tokens": 10})

    await floor.attempt(**settlement)

    assert await floor.standing() == standing


async def test_a_lost_run_is_queued_again_at_once_and_the_third_fails_the_task(floor):
    await floor.submit()
    for _ in range(3):
        assert await floor.begin(ttl=1)
        await floor.pass_time(1)

    assert await floor.standing() == ("FAILED", "RUN_LOST", 0)


@pytest.mark.parametrize(
    ("settlement", "standing"),
    [
        ({"outcome": "ABORTED", "requeue": True}, ("QUEUED", None, 1)),
        ({"outcome": "COMPLETED"}, ("COMPLETED", "DONE", 0)),
        (None, ("QUEUED", None, 1)),
    ],
)
async def test_a_time_out_is_a_failure_unless_the_run_completes(floor, settlement, standing):
    await floor.submit(timeoutSeconds=5, retry={"maxAttempts": 2})
    run = await floor.begin()
    await floor.pass_time(5)
    await floor.pass_time(9)
    assert (await floor.task())["runs"] == [{"id": run, "abortRequested": True, "endReason": None}]

    await (floor.do("settleRun", id=run, **settlement) if settlement else floor.pass_time(1))

    assert await floor.standing() == standing
    assert await floor.run_endings() == ["TIMED_OUT" if standing[2] else "DONE"]


@pytest.mark.parametrize("stage", ["queued", "suspended", "running"])
async def test_at_its_deadline_a_task_expires_and_its_run_has_ten_seconds(floor, stage):
    await floor.submit(deadline=floor.at(30))
    if stage == "suspended":
        await floor.attempt("COMPLETED", disposition="WAITING")
    elif stage == "running":
        await floor.begin()

    await floor.pass_time(30)
    assert await floor.standing() == ("EXPIRED", "DEADLINE_PASSED", 0)
    assert await floor.run_endings() == {"queued": [], "suspended": ["DONE"], "running": [None]}[stage]

    await floor.pass_time(10)
    task = await floor.task()
    assert None not in await floor.run_endings()
    assert stage == "queued" or task["delegation"]["endReason"] == "DEADLINE_PASSED"
    assert [each["taskAction"] for each in task["history"]].count("ENDED") == 1


@pytest.mark.parametrize(
    ("outcome", "standing"),
    [
        ("ABORTED", ("CANCELLED", "CANCELLED", 0)),
        ("COMPLETED", ("COMPLETED", "DONE", 0)),
        (None, ("CANCELLED", "CANCELLED", 0)),
    ],
)
async def test_a_cancellation_waits_for_the_run_but_not_for_long(floor, outcome, standing):
    await floor.submit(retry={"maxAttempts": 3})
    run = await floor.begin()
    await floor.do("cancelTask", id=floor.task_id)
    task = await floor.task()
    assert (task["state"], task["history"][-1]["taskAction"]) == ("RUNNING", "CANCEL_REQUESTED")

    await (floor.do("settleRun", id=run, outcome=outcome) if outcome else floor.pass_time(10))

    assert await floor.standing() == standing


async def test_an_outage_takes_nothing_from_the_time_to_abort(floor):
    await floor.submit()
    await floor.begin()
    await floor.do("cancelTask", id=floor.task_id)

    await floor.pass_time(60, in_outage=True)
    assert await floor.run_endings() == [None]
    await floor.pass_time(10)
    assert await floor.run_endings() == ["CANCELLED"]


async def test_stopping_its_delegation_or_cancelling_its_last_message_cancels_a_task(floor):
    await floor.submit()
    await floor.attempt("COMPLETED", disposition="WAITING")
    await floor.do("cancelMessage", id=await floor.follow_up())
    assert (await floor.standing())[0] == "CANCELLED"

    await floor.submit()
    await floor.attempt("ABORTED", requeue=True)
    await floor.do("stopDelegation", key="stop", id=(await floor.task())["delegation"]["id"])
    assert ((await floor.standing())[0], await floor.begin()) == ("CANCELLED", None)


async def test_a_run_that_has_not_taken_the_newest_message_does_not_complete_its_task(floor):
    await floor.submit()
    run = await floor.begin()
    await floor.follow_up()

    await floor.do("settleRun", id=run, outcome="COMPLETED")

    assert (await floor.standing())[0] == "QUEUED"


@pytest.mark.parametrize("is_ready", [True, False])
async def test_a_new_message_is_kept_thirty_seconds_for_the_last_worker_if_that_is_there(floor, is_ready):
    await floor.submit()
    await floor.attempt("COMPLETED", disposition="WAITING")
    await floor.site.report(floor.owner, "a", 2, ready=is_ready)
    await floor.follow_up()

    if is_ready:
        await floor.pass_time(29)
        assert await floor.begin("b") is None
        await floor.pass_time(1)
    assert await floor.begin("b")


async def test_a_task_is_not_given_to_the_worker_it_is_kept_for_once_that_no_longer_matches(floor):
    await floor.submit(selector={"capabilities": ["a"]})
    await floor.attempt("COMPLETED", disposition="WAITING")
    await floor.follow_up()

    await floor.do("updateWorker", id="a", expectedVersion=1, capabilities=[])
    assert (await floor.task())["waitingOn"]["reason"] == "NO_MATCHING_WORKER"
    await floor.do("updateWorker", id="b", expectedVersion=1, capabilities=able("a"))

    assert (await floor.begin("a"), bool(await floor.begin("b"))) == (None, True)


@pytest.mark.parametrize(
    "settlement",
    [{"outcome": "ABORTED", "requeue": True}, {"outcome": "FAILED"}, {"outcome": "COMPLETED"}],
)
async def test_a_task_that_is_put_off_during_a_run_waits_when_it_is_queued_again(floor, settlement):
    await floor.submit(retry={"maxAttempts": 2, "backoffMs": 0})
    run = await floor.begin()
    await floor.follow_up()
    await floor.do("updateTask", id=floor.task_id, notBefore=floor.at(5))

    await floor.do("settleRun", id=run, **settlement)

    assert await floor.begin() is None
    await floor.pass_time(5)
    assert await floor.begin()


async def test_tasks_that_fell_due_during_an_outage_line_up_by_how_long_they_have_waited(floor):
    escalations = [{"afterSeconds": 1, "priority": 0}]
    await floor.submit(retry={"maxAttempts": 2, "backoffMs": 10_000}, escalations=escalations)
    await floor.attempt("FAILED")
    await floor.submit(notBefore=floor.at(5))

    await floor.pass_time(20, in_outage=True)
    await floor.begin()

    assert (await floor.standing())[0] == "RUNNING"


async def test_escalations_apply_in_turn_and_one_that_falls_in_a_run_at_the_next_queueing(floor):
    escalations = [
        {"afterSeconds": 60, "selector": {"capabilities": ["b"]}},
        {"afterSeconds": 10, "selector": {"capabilities": ["a"]}, "priority": 3},
    ]
    await floor.submit(selector={"ids": []}, escalations=escalations, notBefore=floor.at(100))
    await floor.pass_time(109)
    assert await floor.begin("a") is None

    await floor.pass_time(1)
    run = await floor.begin("a")
    await floor.pass_time(60)
    await floor.do("settleRun", id=run, outcome="ABORTED", requeue=True)

    assert (await floor.begin("a"), bool(await floor.begin("b"))) == (None, True)
    task = await floor.task()
    assert task["priority"] == 3
    assert [each["taskAction"] for each in task["history"]] == [
        *("SUBMITTED", "UPDATED", "ESCALATED", "TAKEN"),
        *("REQUEUED", "ESCALATED", "TAKEN"),
    ]


async def test_a_back_off_that_began_ahead_of_time_runs_out_after_the_correction(floor):
    await floor.pass_time(86_400, in_outage=True)
    await floor.submit(retry={"maxAttempts": 2})
    await floor.attempt("FAILED")

    await floor.pass_time(-86_400, in_outage=True)
    await floor.pass_time(2)
    await ClockJumps().look(floor.leader)
    await floor.pass_time(2)

    assert await floor.begin()


async def test_an_ended_task_is_pruned_with_all_that_it_left(floor):
    await floor.submit()
    await floor.attempt("COMPLETED")
    await floor.site.register(floor.owner, "later")
    await floor.pass_time(63 * 86_400, in_outage=True)

    await retention.prune(floor.site.fleet, floor.leader)

    assert await floor.task() is None
    for table in ("work", "task_queues", "queue_anchors", "runs", "tokens"):
        counting = f"SELECT count(*) FROM {table}"
        rows = await floor.site.store.database.read(lambda each, sql=counting: each.fetch_sql(sql))
        assert rows[0][0] == 0


async def test_a_parent_that_is_retried_days_later_finds_its_child_and_one_past_retention_is_skipped(floor):
    async def fail_with_a_child():
        run = await floor.begin()
        fields = {"key": "child", "selector": {"ids": []}, "body": 1, "parentRunId": run}
        child = await floor.do("submitTask", "task { id }", **fields)
        await floor.do("settleRun", id=run, outcome="FAILED")
        await timers.cascade(floor.leader)
        return child["task"]

    async def retry():
        tally = await floor.do("retryTasks", "changed", filter={"ids": [floor.task_id]})
        await timers.cascade(floor.leader)
        return tally["changed"]

    await floor.submit()
    child = await fail_with_a_child()
    await floor.pass_time(61 * 86_400, in_outage=True)
    await retention.prune(floor.site.fleet, floor.leader)

    assert await retry() == 1
    assert await fail_with_a_child() == child
    await floor.pass_time(63 * 86_400, in_outage=True)
    assert await retry() == 0


async def test_a_time_out_that_began_ahead_of_time_is_rewound_though_its_run_reports_first(floor):
    await floor.pass_time(86_400, in_outage=True)
    await floor.submit(timeoutSeconds=5)
    run = await floor.begin()

    await floor.pass_time(-86_400, in_outage=True)
    await floor.do("continueRun", key="news", id=run, update="news")
    await floor.pass_time(2)
    await ClockJumps().look(floor.leader)
    await floor.pass_time(5)

    assert (await floor.task())["runs"][0]["abortRequested"]
