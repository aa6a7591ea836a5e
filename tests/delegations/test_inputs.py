"""Taking a delegation's inputs one at a time, and reading them without the reports of children."""

import asyncio

import pytest

from tests.support.delegations import Desk, code_of, of_messages
from tests.support.pools import succeeded_with
from tests.support.tasks import FOR_HELPERS, submit
from tests.support.waiting import eventually

REPORT = None
"""The body of the report of a child that was cancelled."""


async def queue(desk, run, *bodies):
    for body in bodies:
        if body is REPORT:
            child = await submit(desk.client, "child", FOR_HELPERS, parentRunId=run["id"])
            succeeded_with(await desk.client.mutate("cancelTask", "task { id }", id=child["id"]), "task")
        else:
            await desk.follow_up(run["delegation"], body)


async def test_each_input_gets_a_run_with_the_reports_around_it(client):
    desk = await Desk.open(client)
    _, run = await desk.running()
    await queue(desk, run, REPORT, "a", REPORT, "b", "c")

    pages = []
    for _ in range(3):
        await desk.settle(run)
        pages.append(of_messages(run := await desk.begin(oneInput=True), "body"))

    assert pages == [[REPORT, "a", REPORT], ["b"], ["c"]]


async def test_each_call_of_a_run_says_for_itself_whether_to_take_one(client):
    desk = await Desk.open(client)
    _, run = await desk.running(body="a")
    await queue(desk, run, *"bcde")

    assert of_messages(await desk.carry_on(run, oneInput=True), "body") == [*"ab"]
    assert of_messages(await desk.carry_on(run, oneInput=True, takeMessages=False), "body") == [*"ab"]
    assert of_messages(await desk.carry_on(run), "body") == [*"abcde"]


async def test_a_call_that_waits_takes_one_of_those_that_come_together(client):
    desk = await Desk.open(client)
    delegation, run = await desk.running(body="a")
    waiting = asyncio.create_task(desk.carry_on(run, oneInput=True, waitMs=20_000, update="waiting"))

    async def is_waiting():
        return "RUN_UPDATED" in await desk.actions(delegation)

    await eventually(is_waiting)
    await asyncio.gather(*(desk.follow_up(delegation, "b") for _ in range(5)))

    assert of_messages(await waiting, "body") == ["a", "b"]


async def test_an_input_that_is_handed_back_comes_alone_again(client):
    desk = await Desk.open(client)
    await desk.follow_up(await desk.start("a"), "b")
    await desk.settle(await desk.begin(oneInput=True), "ABORTED", requeue=True)

    again = await desk.begin(oneInput=True)

    assert (of_messages(again, "body"), again["attempt"]) == (["a"], 2)


async def test_a_task_takes_all_its_inputs(client):
    desk = await Desk.open(client)
    await submit(client, "a")
    run = await desk.begin()
    await queue(desk, run, "b", "c")
    await desk.settle(run, "ABORTED", requeue=True)

    assert of_messages(await desk.begin(oneInput=True), "body") == [*"abc"]


async def test_a_key_is_for_one_way_of_taking(client):
    desk = await Desk.open(client)
    await queue(desk, {"delegation": await desk.start("a")}, "b", "c")
    run = await desk.begin(key="poll", oneInput=True)
    await desk.carry_on(run, key="more", oneInput=True)

    assert of_messages(await desk.carry_on(run, key="more", oneInput=True), "body") == [*"ab"]
    assert (await desk.begin(key="poll", oneInput=True))["id"] == run["id"]
    assert code_of(await desk.try_begin(key="poll")) == "IDEMPOTENCY_CONFLICT"
    assert code_of(await desk.try_carry_on(run, key="more")) == "IDEMPOTENCY_CONFLICT"


@pytest.mark.parametrize(
    ("paging", "sequences"),
    [
        ("", [1, 4, 6]),
        ("first: 1", [1]),
        ("first: 2", [1, 4]),
        ("afterSequence: 1, first: 1", [4]),
        ("afterSequence: 4", [6]),
        ("afterSequence: 6", []),
    ],
)
async def test_inputs_are_paged_without_the_reports_between_them(client, paging, sequences):
    desk = await Desk.open(client)
    delegation, run = await desk.running()
    await queue(desk, run, REPORT, REPORT, "a", REPORT, "b", REPORT)

    found = await desk.read(
        delegation, f"messages(inputsOnly: true, {paging}) {{ sequence }} all: messages {{ sequence }}"
    )

    assert (of_messages(found, "sequence"), len(found["all"])) == (sequences, 7)


async def test_each_delegation_of_a_list_has_its_own_page_of_inputs(client):
    for name in "xy":
        desk = await Desk.open(client)
        _, run = await desk.running(name)
        await queue(desk, run, REPORT, f"{name}1", f"{name}2")

    found = await client.query("{ delegations { nodes { messages(inputsOnly: true, first: 2) { body } } } }")

    pages = sorted(of_messages(each, "body") for each in found["delegations"]["nodes"])
    assert pages == [["x", "x1"], ["y", "y1"]]
