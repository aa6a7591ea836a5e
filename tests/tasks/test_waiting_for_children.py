"""`waitFor`, and the pages in which a run takes what its children have reported."""

import pytest

from tests.support.delegations import Desk, code_of, keyed, of_messages
from tests.support.tasks import FOR_HELPERS, SUBMIT_MANY, able, actions_of, read_task, submit


class Family:
    """A parent task with an open run, and a helper who does its children."""

    async def open(self, client):
        self.client = client
        self.desk = await Desk.open(client)
        self.helper = await Desk.open(client, capabilities=able("help"))
        self.parent = await submit(client, "parent", {"ids": [self.desk.worker_id]})
        self.run = await self.desk.begin()
        return self

    async def children(self, count):
        inputs = [
            keyed({"selector": FOR_HELPERS, "body": 0, "parentRunId": self.run["id"]}) for _ in range(count)
        ]
        return [each["task"] for each in (await self.client.query(SUBMIT_MANY, inputs=inputs))["submitTasks"]]

    def try_wait_for(self, children, **options):
        wait_for = {"children": [child["id"] for child in children], **options}
        return self.desk.try_settle(self.run, disposition="WAITING", waitFor=wait_for)

    async def wait_for(self, children, **options):
        assert (await self.try_wait_for(children, **options))["error"] is None

    async def finish(self, child, result="done"):
        await self.helper.settle(await self.helper.begin(taskId=child["id"]), result=result)

    async def state(self):
        return (await read_task(self.client, self.parent, "state"))["state"]


@pytest.fixture
async def family(client):
    return await Family().open(client)


async def test_a_parent_is_queued_once_when_all_that_it_waits_for_have_ended(family):
    done, cancelled, unawaited = await family.children(3)
    await family.wait_for([done, cancelled, done])

    run = await family.helper.begin(taskId=done["id"])
    await family.helper.carry_on(run, update="halfway")
    await family.helper.settle(run, result="first")
    await family.finish(unawaited, "second")
    assert await family.state() == "SUSPENDED"
    assert (await family.desk.try_begin())["run"] is None

    await family.client.mutate("cancelTask", id=cancelled["id"])

    assert of_messages(await family.desk.begin(), "body") == ["halfway", "first", "second", None]
    assert (await actions_of(family.client, family.parent)).count("REQUEUED") == 1


async def test_any_is_over_with_the_first_and_an_earlier_wait_does_not_count_toward_a_later(family):
    first, second, third = await family.children(3)
    await family.wait_for([first, second], any=True)
    await family.finish(first)
    family.run = await family.desk.begin()

    await family.wait_for([third])
    await family.finish(second)
    assert await family.state() == "SUSPENDED"
    await family.finish(third)
    assert await family.state() == "QUEUED"


@pytest.mark.parametrize("comes_first", [True, False])
async def test_an_input_ends_the_wait(family, comes_first):
    children = await family.children(1)
    steps = [
        lambda: family.desk.follow_up(family.run["delegation"], "stop"),
        lambda: family.wait_for(children),
    ]

    for step in steps if comes_first else reversed(steps):
        await step()

    assert of_messages(await family.desk.begin(), "body") == ["stop"]


@pytest.mark.parametrize(("has_read", "bodies"), [(False, ["done"]), (True, ["parent", "done"])])
async def test_a_wait_for_children_that_have_ended_is_over_at_once(family, has_read, bodies):
    children = await family.children(1)
    await family.finish(children[0])
    await family.desk.carry_on(family.run, takeMessages=has_read)

    await family.wait_for(children)

    assert of_messages(await family.desk.begin(), "body") == bodies


@pytest.mark.parametrize("reports", [True, False])
async def test_a_reusable_delegation_counts_once_it_has_dealt_with_its_messages(family, reports):
    child, run = await family.helper.running(parentRunId=family.run["id"], reportToParent=reports)
    await family.helper.follow_up(child)
    await family.wait_for([child])

    await family.helper.settle(run, result="first")
    assert await family.state() == "SUSPENDED"
    await family.helper.settle(await family.helper.begin(), result="last")

    assert of_messages(await family.desk.begin(), "body") == ["first", "last"][not reports :]


async def test_a_child_that_its_own_side_stops_still_ends_the_wait(family):
    child = await family.helper.start(parentRunId=family.run["id"])
    await family.wait_for([child])

    await family.helper.stop(child)

    assert of_messages(await family.desk.begin(), "kind") == ["CHILD_COMPLETION"]


async def test_a_delegation_waits_too_and_is_idle_meanwhile(client):
    desk, helper = await Desk.open(client), await Desk.open(client)
    parent, run = await desk.running(lifecycle="ASSIGNMENT")
    child, childs_run = await helper.running(parentRunId=run["id"])
    await helper.carry_on(childs_run, update="halfway")

    await desk.settle(run, disposition="WAITING", waitFor={"children": [child["id"]]})

    assert (await desk.read(parent))["state"] == "IDLE"
    assert (await desk.try_begin())["run"] is None
    await helper.settle(childs_run, result="done")
    assert of_messages(await desk.begin(), "body") == ["halfway", "done"]


async def test_a_wait_that_could_never_end_is_refused_and_leaves_the_run_open(family):
    stranger = await submit(family.client, selector=FOR_HELPERS)
    [child] = await family.children(1)

    for children in ([], [stranger], [child, {"id": "dlg_missing"}], [family.parent]):
        assert code_of(await family.try_wait_for(children)) == "INVALID_INPUT"
    assert (
        code_of(await family.desk.try_settle(family.run, waitFor={"children": [child["id"]]}))
        == "INVALID_INPUT"
    )
    assert await family.state() == "RUNNING"


async def test_reports_come_in_pages_and_in_order_through_a_hand_back(family):
    children = await family.children(230)
    await family.wait_for(children)
    for child in children:
        await family.client.mutate("cancelTask", id=child["id"])

    run = await family.desk.begin()
    assert of_messages(run, "sequence") == list(range(2, 102))
    await family.desk.settle(await family.desk.carry_on(run), "ABORTED", requeue=True)

    run = await family.desk.begin(maxMessages=90)
    taken = [of_messages(run, "sequence")] + [
        of_messages(await family.desk.carry_on(run), "sequence") for _ in range(2)
    ]
    assert taken == [list(range(2, 2 + count)) for count in (90, 180, 230)]
    await family.desk.settle(run)
    assert await family.state() == "COMPLETED"


async def test_a_page_is_bounded_in_bytes(family):
    children = await family.children(18)
    await family.wait_for(children)
    for child in children:
        await family.finish(child, "x" * 250_000)

    run = await family.desk.begin()
    await family.desk.settle(run)

    assert [len(each["messages"]) for each in (run, await family.desk.begin())] == [16, 2]
