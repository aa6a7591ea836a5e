"""Who may steer a delegation, and who may see what is said in it."""

from contextlib import AsyncExitStack

from tests.support.delegations import Desk, code_of, of_messages

ORDINARY = ["READ", "WRITE", "DISPATCH"]
CONTENT = """subscription ($id: ID!) {
    changes(filter: {topics: [DELEGATION], entityIds: [$id]}) {
        cursor
        changes { ... on DelegationChanged { delegationAction update run { result messages { body } } } }
    }
}"""


async def test_only_the_starter_steers_and_only_the_runs_holder_acts_on_it(tenant, desk):
    starter = desk.seen_by(await tenant.client("dispatcher", ORDINARY))
    moderator = desk.seen_by(await tenant.client("moderator"))
    delegation = await starter.start()
    assert code_of(await starter.try_begin()) == "PERMISSION_DENIED"
    run = await desk.begin()
    owner = desk.seen_by(await tenant.client("owner", ORDINARY))
    refusals = [
        await owner.try_stop(delegation),
        await owner.try_follow_up(delegation),
        await owner.try_cancel(run["messages"][0]),
        await moderator.try_cancel(run["messages"][0]),
        await starter.try_carry_on(run),
        await starter.try_settle(run),
        await starter.try_start(parentRunId=run["id"]),
    ]
    assert [code_of(each) for each in refusals] == ["PERMISSION_DENIED"] * len(refusals)
    assert (await moderator.stop(delegation))["state"] == "STOPPING"


async def test_another_tenant_finds_nothing(gateway, desk):
    delegation, run = await desk.running()
    outsider = desk.seen_by(await gateway.tenant().client())
    assert await outsider.read(delegation) is None
    assert code_of(await outsider.try_stop(delegation)) == "NOT_FOUND"
    assert code_of(await outsider.try_settle(run)) == "NOT_FOUND"


async def test_a_runs_holder_needs_no_dispatch_for_children_but_admin_to_fund_one(tenant, desk, child_desk):
    _, run = await desk.running()
    holder = child_desk.seen_by(await tenant.client("owner", ["READ", "WRITE"]))
    child = await holder.start(parentRunId=run["id"])
    await holder.cancel(await holder.follow_up(child))
    assert (await holder.stop(child))["state"] == "STOPPED"

    document = "mutation ($input: StartDelegationInput!) { startDelegation(input: $input) { cursor } }"
    root = {"key": "k", "workerId": holder.worker_id, "body": 1}
    for fields in (root, root | {"parentRunId": run["id"], "budgetScope": "INDEPENDENT"}):
        assert await holder.client.error_code(document, input=fields) == "FORBIDDEN"


async def test_content_is_shown_only_to_those_concerned_even_on_one_subscription_document(tenant):
    lead, runner, dispatcher, bystander = [
        await tenant.client(principal, ORDINARY)
        for principal in ("lead", "runner", "dispatcher", "bystander")
    ]
    moderator = await tenant.client("moderator", ["READ", "MODERATE"])
    lead_desk, desk = await Desk.open(lead), await Desk.open(runner)
    parent = await lead_desk.seen_by(dispatcher).start("goal")
    assert of_messages(parent, "body") == ["goal"]
    assert of_messages(await desk.read(parent), "body") == [None]
    child = await desk.seen_by(lead).start("task", parentRunId=(await lead_desk.begin())["id"])

    shown, hidden = ("task", "halfway", "done"), (None, None, None)
    viewers = {lead: shown, bystander: hidden, runner: shown, dispatcher: hidden, moderator: shown}
    async with AsyncExitStack() as stack:
        streams = {
            viewer: await stack.enter_async_context(viewer.subscribe(CONTENT, id=child["id"]))
            for viewer in viewers
        }
        run = await desk.begin()
        await desk.carry_on(run, update="halfway")
        await desk.settle(run, result="done")
        for viewer, expected in viewers.items():
            *_, updated, settled = await streams[viewer].take(4)
            assert (
                *of_messages(settled["run"], "body"),
                updated["update"],
                settled["run"]["result"],
            ) == expected
            view = desk.seen_by(viewer)
            now, history = await view.read(child), await view.history(child)
            assert (*of_messages(now, "body"), history[-2]["update"], now["run"]["result"]) == expected
