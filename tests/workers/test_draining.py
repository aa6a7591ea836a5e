"""Drains and silences, on a clock that the test moves."""

import asyncio
from datetime import timedelta

import pytest

from muster.fleet import drains
from muster.fleet.background.leader import TERM, Leader
from muster.fleet.clock_jumps import ClockJumps
from muster.fleet.workers import silence
from muster.store.queries import duties
from tests.execution.sites import new_owner, open_site

RUN = "run { id abortRequested outcome claim { state } } state pendingMessage { body }"


class Yard:
    """One tenant with the ready worker `w`, on a gateway that has long been up."""

    def __init__(self, site, leader):
        self.site = site
        self.leader = leader
        self.owner = new_owner()
        self._keys = map(str, range(10_000))

    async def do(self, mutation, selection="__typename", **fields):
        return await self.site.mutate(self.owner, mutation, selection, **fields)

    async def pass_time(self, seconds, *, in_outage=False):
        clock = self.site.store.clock
        for step in [seconds] if in_outage else [1] * seconds:
            clock.time += timedelta(seconds=step)
            self.leader.uptime.note_write(clock.time)
        while await drains.sweep(self.site.fleet, self.leader) or await silence.archive_silent(self.leader):
            pass

    async def start(self, **fields):
        started = await self.do(
            "startDelegation", "delegation { id }", key=next(self._keys), workerId="w", body="job", **fields
        )
        return started["delegation"]["id"]

    async def begin(self):
        return (await self.do("beginRun", "run { id }", key=next(self._keys), workerId="w"))["run"]["id"]

    async def drain(self, seconds):
        return (await self.do("drainWorkers", "changed", filter={"ids": ["w"]}, deadlineSeconds=seconds))[
            "changed"
        ]

    async def resume(self):
        await self.do("setWorkersStatus", filter={"ids": ["w"]}, status="ACTIVE")

    async def delegation(self, id):
        return (await self.site.query(self.owner, f'{{ delegation(id: "{id}") {{ {RUN} }} }}'))["delegation"]

    async def worker(self, field, id="w"):
        return (await self.site.query(self.owner, f'{{ worker(id: "{id}") {{ it: {field} }} }}'))["worker"][
            "it"
        ]


@pytest.fixture
async def yard(database):
    async with open_site(database) as site:
        yard = Yard(site, Leader(site.store, await duties.hold(site.store, "test", TERM)))
        await site.register(yard.owner, "w")
        await site.report(yard.owner, "w", 1)
        await yard.pass_time(700)
        yield yard


async def test_a_drain_pauses_now_asks_at_the_deadline_and_revokes_ten_seconds_later(yard):
    delegation = await yard.start()
    await yard.begin()
    await yard.do("claimWorker", key="plain", workerId="w")

    await yard.drain(60)
    await yard.pass_time(59)
    assert await yard.worker("status") == "PAUSED"
    assert (
        await yard.worker("drainDeadline") == (yard.site.store.clock.time + timedelta(seconds=1)).isoformat()
    )
    assert not (await yard.delegation(delegation))["run"]["abortRequested"]

    await yard.pass_time(1)
    assert (await yard.delegation(delegation))["run"]["abortRequested"]
    await yard.pass_time(9)
    assert len(await yard.worker("claims { id }")) == 2

    await yard.pass_time(1)
    after = await yard.delegation(delegation)
    assert (after["state"], after["pendingMessage"]) == ("STARTING", {"body": "job"})
    assert (after["run"]["outcome"], after["run"]["claim"]["state"]) == ("ABORTED", "REVOKED")
    assert (await yard.worker("claims { id }"), await yard.worker("drainDeadline")) == ([], None)


@pytest.mark.parametrize(("outcome", "state"), [("ABORTED", "STARTING"), ("COMPLETED", "COMPLETED")])
async def test_a_run_that_aborts_is_handed_back_whatever_requeue_says(yard, outcome, state):
    delegation = await yard.start(lifecycle="ASSIGNMENT")
    run = await yard.begin()
    await yard.drain(0)
    await yard.pass_time(0)

    disposition = "COMPLETED" if outcome == "COMPLETED" else None
    await yard.do("settleRun", id=run, outcome=outcome, disposition=disposition, requeue=False)

    assert (await yard.delegation(delegation))["state"] == state
    assert await yard.worker("drainDeadline") is None


async def test_no_number_of_drains_counts_as_a_loss(yard):
    delegation = await yard.start(lifecycle="ASSIGNMENT")
    for _ in range(4):
        await yard.resume()
        await yard.begin()
        await yard.drain(0)
        await yard.pass_time(0)
        await yard.pass_time(10)

    assert (await yard.delegation(delegation))["state"] == "STARTING"


async def test_a_repeat_puts_nothing_off_and_setting_it_active_calls_it_off(yard):
    delegation = await yard.start()
    await yard.begin()
    await yard.drain(60)
    await yard.pass_time(5)
    deadline = await yard.worker("drainDeadline")

    assert (await yard.drain(60), await yard.worker("drainDeadline")) == (0, deadline)
    assert (await yard.drain(5), await yard.worker("drainDeadline") < deadline) == (1, True)

    await yard.resume()
    await yard.pass_time(100)
    assert not (await yard.delegation(delegation))["run"]["abortRequested"]
    assert await yard.worker("drainDeadline") is None


async def test_a_worker_that_holds_nothing_is_only_paused(yard):
    assert (await yard.drain(60), await yard.worker("status"), await yard.worker("drainDeadline")) == (
        1,
        "PAUSED",
        None,
    )


async def test_a_drain_with_no_note_keeps_that_of_a_paused_worker(yard):
    await yard.do("setWorkersStatus", filter={"ids": ["w"]}, status="PAUSED", note="Bad disk")

    assert (await yard.drain(60), await yard.worker("statusNote")) == (0, "Bad disk")


async def test_an_outage_takes_nothing_from_the_time_to_abort(yard):
    await yard.start()
    await yard.begin()
    await yard.drain(5)

    await yard.pass_time(3_600, in_outage=True)  # Past the deadline.
    await yard.pass_time(3_600, in_outage=True)  # Past the ten seconds.
    await yard.pass_time(9)
    assert len(await yard.worker("claims { id }")) == 1

    await yard.pass_time(1)
    assert await yard.worker("claims { id }") == []


async def test_more_runs_than_fit_a_commit_are_all_asked_and_revoked(yard):
    delegations = await asyncio.gather(*(yard.start() for _ in range(55)))
    await asyncio.gather(*(yard.begin() for _ in delegations))

    async def read_all():
        query = "{ delegations(first: 100) { nodes { state run { abortRequested } } } }"
        return (await yard.site.query(yard.owner, query))["delegations"]["nodes"]

    await yard.drain(0)
    await yard.pass_time(0)
    assert [each["run"]["abortRequested"] for each in await read_all()] == [True] * 55
    await yard.pass_time(10)
    assert {each["state"] for each in await read_all()} == {"STARTING"}


async def test_silence_counts_from_registration_report_or_return(yard):
    async def is_archived_after(seconds):
        await yard.pass_time(seconds)
        return await yard.worker("archivedAt", "auto") is not None

    await yard.site.register(yard.owner, "auto", archiveAfterSeconds=30)
    assert not await is_archived_after(29)
    await yard.site.report(yard.owner, "auto", 1)
    assert (await is_archived_after(29), await is_archived_after(1)) == (False, True)
    assert await yard.worker("statusNote", "auto") == "It was silent for 30 s."

    await yard.site.register(yard.owner, "auto", archiveAfterSeconds=30)
    assert await yard.worker("status", "auto") == "ACTIVE"
    assert (await is_archived_after(29), await is_archived_after(1)) == (False, True)


async def test_a_paused_worker_that_fell_silent_comes_back_paused_with_its_note(yard):
    await yard.site.register(yard.owner, "auto", archiveAfterSeconds=30)
    await yard.do("setWorkerStatus", id="auto", expectedVersion=1, status="PAUSED", note="Bad disk")
    await yard.pass_time(30)
    assert await yard.worker("archivedAt", "auto") is not None

    await yard.site.register(yard.owner, "auto", archiveAfterSeconds=30)

    assert [await yard.worker(field, "auto") for field in ("status", "statusNote")] == ["PAUSED", "Bad disk"]


async def test_a_silent_worker_stays_for_as_long_as_it_holds_something(yard):
    await yard.start()
    run = await yard.begin()
    await yard.do("updateWorker", id="w", expectedVersion=1, archiveAfterSeconds=1)
    await yard.pass_time(5)
    assert await yard.worker("archivedAt") is None

    await yard.do("settleRun", id=run, outcome="COMPLETED")
    await yard.pass_time(0)
    assert await yard.worker("archivedAt") is not None


async def test_an_outage_is_not_taken_for_silence(yard):
    await yard.site.register(yard.owner, "auto", archiveAfterSeconds=30)

    await yard.pass_time(3_600, in_outage=True)
    await yard.pass_time(29)
    assert await yard.worker("archivedAt", "auto") is None

    await yard.pass_time(1)
    assert await yard.worker("archivedAt", "auto") is not None


async def test_a_drain_and_a_silence_that_began_ahead_of_time_run_out_after_the_correction(yard):
    await yard.pass_time(86_400, in_outage=True)
    await yard.site.register(yard.owner, "auto", archiveAfterSeconds=30)
    delegation = await yard.start()
    await yard.begin()
    await yard.drain(30)

    await yard.pass_time(-86_400, in_outage=True)
    await yard.pass_time(2)
    await ClockJumps().look(yard.leader)
    await yard.pass_time(30)

    assert (await yard.delegation(delegation))["run"]["abortRequested"]
    assert await yard.worker("archivedAt", "auto") is not None
