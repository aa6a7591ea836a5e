"""Children: what they inherit, what they cost, and what they report."""

import asyncio

from tests.support.delegations import Desk, code_of, of_messages


async def reports(desk, parent):
    messages = (await desk.read(parent))["messages"]
    return [(each["kind"], each["body"], each["sourceRun"]["id"]) for each in messages if each["sourceRun"]]


async def test_a_child_stays_within_its_parents_grant_and_depth(desk, child_desk):
    grant = {"tools": ["read", "write"], "maxDepth": 1}
    parent, run = await desk.running(grant=grant)
    for wider in (grant | {"tools": ["shell"]}, grant | {"maxDepth": 2}):
        assert code_of(await child_desk.try_start(parentRunId=run["id"], grant=wider)) == "PERMISSION_DENIED"
    child, child_run = await child_desk.running(parentRunId=run["id"])
    assert (parent["depth"], child["depth"]) == (0, 1)
    assert (child["parent"]["id"], child["grant"]) == (parent["id"], grant)
    assert code_of(await desk.try_start(parentRunId=child_run["id"])) == "PERMISSION_DENIED"
    narrower = grant | {"tools": ["read"]}
    assert (await child_desk.start(parentRunId=run["id"], grant=narrower))["grant"] == narrower


async def test_a_child_reserves_its_budget_and_gives_back_what_it_did_not_spend(desk, child_desk):
    _, run = await desk.running(budget={"tokens": 100})
    await desk.carry_on(run, usage={"tokens": 10})

    def ask(tokens, **fields):
        return child_desk.try_start(parentRunId=run["id"], budget={"tokens": tokens}, **fields)

    assert code_of(await child_desk.try_start(parentRunId=run["id"])) == "LIMIT_EXCEEDED"
    answers = await asyncio.gather(*(ask(60, lifecycle="ASSIGNMENT") for _ in range(4)))
    assert [code_of(each) for each in answers if each["error"]] == ["LIMIT_EXCEEDED"] * 3
    assert code_of(await ask(31)) == "LIMIT_EXCEEDED"
    await child_desk.settle(await child_desk.begin(), disposition="COMPLETED", usage={"tokens": 20})
    assert code_of(await ask(71)) == "LIMIT_EXCEEDED"
    assert (await ask(70))["error"] is None
    assert (await ask(1000, budgetScope="INDEPENDENT"))["error"] is None


async def test_passing_the_budget_asks_the_run_to_abort_and_fails_an_assignment(desk):
    delegation, run = await desk.running(lifecycle="ASSIGNMENT", budget={"tokens": 10})
    for reported, kept, exhausted in [(10, 10, False), (5, 10, False), (11, 11, True)]:
        run = await desk.carry_on(run, usage={"tokens": reported})
        assert int(run["usage"]["tokens"]) == kept
        assert run["budgetExhausted"] == run["abortRequested"] == exhausted
    await desk.settle(run, "ABORTED")
    ended = await desk.read(delegation)
    assert (ended["state"], ended["usage"]) == ("FAILED", run["usage"])


async def test_updates_and_completions_reach_the_parent_exactly_once(desk, child_desk):
    parent, parent_run = await desk.running()
    _, lost = await child_desk.running(parentRunId=parent_run["id"])
    await child_desk.lose(lost)
    await child_desk.settle(await child_desk.begin(), "ABORTED", requeue=True)
    run = await child_desk.begin()
    await child_desk.carry_on(run)
    await asyncio.gather(*(child_desk.carry_on(run, key="k", update="halfway") for _ in range(3)))
    await asyncio.gather(*(child_desk.settle(run, result="done") for _ in range(3)))
    _, silent = await child_desk.running(parentRunId=parent_run["id"], reportToParent=False)
    await child_desk.carry_on(silent, update="unheard")
    await child_desk.settle(silent)

    expected = [("CHILD_UPDATE", "halfway", run["id"]), ("CHILD_COMPLETION", "done", run["id"])]
    assert await reports(desk, parent) == expected
    assert of_messages(await desk.carry_on(parent_run), "body") == ["first", "halfway", "done"]


async def test_a_detached_child_outlives_a_sealed_parent_which_refuses_its_reports(desk, child_desk):
    parent, parent_run = await desk.running()
    child, run = await child_desk.running(parentRunId=parent_run["id"], detached=True)
    await desk.settle(parent_run)
    await desk.stop(parent)
    assert not (await child_desk.carry_on(run, update="halfway"))["abortRequested"]
    await child_desk.settle(run)
    assert await reports(desk, parent) == []
    assert (await child_desk.actions(child)).count("REPORT_REFUSED") == 2


async def test_a_full_inbox_refuses_follow_ups_but_takes_a_childs_reports(desk, child_desk):
    parent, parent_run = await desk.running()
    _, run = await child_desk.running(parentRunId=parent_run["id"])
    for number in range(64):
        await desk.client.mutate("followUpDelegation", key=str(number), id=parent["id"], body=number)
    refused = await desk.try_follow_up(parent)
    assert code_of(refused) == "LIMIT_EXCEEDED"
    assert "queued_messages" in refused["error"]["message"]
    await child_desk.carry_on(run, update="late")
    await child_desk.settle(run, result="done")
    assert await reports(desk, parent) == [
        ("CHILD_UPDATE", "late", run["id"]),
        ("CHILD_COMPLETION", "done", run["id"]),
    ]


async def test_an_unread_update_is_replaced_by_the_childs_next(desk, child_desk):
    parent, parent_run = await desk.running()
    runs = [(await child_desk.running(parentRunId=parent_run["id"]))[1] for _ in range(2)]

    for step in range(70):
        await child_desk.carry_on(runs[0], update=step)
    await child_desk.carry_on(runs[1], update="other")
    await desk.carry_on(parent_run)
    await child_desk.carry_on(runs[0], update="after the reading")

    assert [body for _, body, _ in await reports(desk, parent)] == [69, "other", "after the reading"]


async def test_only_live_children_count_towards_the_limit(embed_gateway, database):
    gateway = await embed_gateway(database, settings={"gateway": {"limits": {"live_children": 3}}})
    client = await gateway.tenant().client()
    desk, child_desk = await Desk.open(client), await Desk.open(client)
    _, run = await desk.running()
    children = [await child_desk.start(parentRunId=run["id"]) for _ in range(3)]
    assert code_of(await child_desk.try_start(parentRunId=run["id"])) == "LIMIT_EXCEEDED"
    await child_desk.stop(children[0])
    assert (await child_desk.try_start(parentRunId=run["id"]))["error"] is None


async def test_a_second_attempt_finds_the_same_child_and_another_parent_does_not(desk, child_desk):
    _, lost = await desk.running()
    child = await child_desk.start(key="k", parentRunId=lost["id"])
    await desk.lose(lost)
    assert code_of(await child_desk.try_start(parentRunId=lost["id"])) == "ENDED"
    again = await desk.begin()
    assert (await child_desk.start(key="k", parentRunId=again["id"]))["id"] == child["id"]
    _, unrelated = await desk.running()
    assert (await child_desk.start(key="k", parentRunId=unrelated["id"]))["id"] != child["id"]
