"""Walks every field that a confined token can reach, and every field next to those."""

import json

import pytest
from graphql import (
    build_client_schema,
    get_introspection_query,
    get_named_type,
    is_abstract_type,
    is_leaf_type,
)

from muster.resolvers.reach import VIEWS
from tests.callers.root_fields import CASES, EVERYTHING, document, fill, populate
from tests.support.client import Client, StreamError
from tests.support.delegations import Desk, code_of
from tests.support.pools import declare
from tests.support.tasks import submit
from tests.support.workers import labelled

pytest_plugins = ["tests.support.pools"]

REQUESTS = (".query", ".mutation")
ARGUMENTS = {"eligibilityAt": '(time: "2100-01-01T00:00:00Z")'}


class World:
    """A tenant that is full of private things, beside a worker with a run on a machine, and a lease."""

    async def build(self, gateway):
        self.owner = owner = await gateway.tenant().client()
        pools = {}
        self.private = await populate(owner, pools)
        pools["shared"] = pools[self.private["pool"]]
        await declare(owner, "shared", {"pools": pools})
        self.schema = build_client_schema(await owner.query(get_introspection_query()))

        agent = {"definitionId": "own", "version": "1"}
        pin = (
            agent
            | (await owner.mutate("publishDefinition", "definition { hash }", **agent, content="."))[
                "definition"
            ]
        )
        traits = {"labels": labelled(zone="eu"), "capabilities": [{"ref": "gpu", "hash": "1"}]}
        above = await Desk.open(owner, id="private-parent")
        await above.start("private")
        self.desk = await Desk.open(owner, id="own", kind="AI_AGENT", definition=pin, **traits)
        own = await self.desk.start(
            "own", pool="shared", parentRunId=(await above.begin(ttlSeconds=600))["id"], reportToParent=False
        )
        await owner.mutate("acquireLease", key="private", pool="shared")
        self.run = await self.desk.begin(key="own", ttlSeconds=600)
        replayed = await owner.mutate("beginRun", "token", key="own", workerId="own", ttlSeconds=600)
        matching = {"labels": [{"key": "zone"}]}
        matched = await submit(owner, "private", matching, labels=labelled(kind="open"))
        child = await submit(
            owner,
            "own",
            {"ids": [], **matching},
            parentRunId=self.run["id"],
            escalations=[{"afterSeconds": 600, "priority": 1}],
        )
        below = await Desk.open(owner, id="child", displayName="private")
        own_child = await below.start("own", parentRunId=self.run["id"])
        await below.settle(await below.begin(), result="for the parent")
        await self.desk.carry_on(self.run)
        await owner.mutate("saveStep", runId=self.run["id"], name="own", value="own")
        await self.desk.follow_up(own, "own")

        acquired = await owner.mutate("acquireLease", "token lease { id }", key="own", pool="shared")
        made = await owner.mutate("createWorkerToken", "secret", workerId="own")
        self.bearers = {
            "lease": Client(gateway, acquired["token"]),
            "worker": Client(gateway, made["secret"]),
        }
        self.bearers["run"] = Client(gateway, replayed["token"])
        followed = await self._followed_task()
        self.bearers["task"] = Client(
            gateway, (await owner.mutate("createTaskToken", "secret", taskId=followed))["secret"]
        )
        lease, run, runs_lease = acquired["lease"]["id"], self.run["id"], self.run["claim"]["lease"]["id"]
        by_lease = f'(id: "{lease}")'
        self.calls = {
            "lease.query": {"viewer": "", "node": by_lease, "lease": by_lease},
            "lease.mutation": {"renewLease": f'(input: {{id: "{lease}"}})'},
            "worker.query": {
                "viewer": "",
                "node": '(id: "own")',
                "worker": '(id: "own")',
                "bidEligibility": '(workerId: "own")',
                "authorizeBid": '(workerId: "own")',
                "lease": f'(id: "{runs_lease}")',
                "task": f'(id: "{matched["id"]}")',
                "tasks": "",
                "delegation": f'(id: "{own["id"]}")',
            },
            "run.query": {
                "node": f'(id: "{run}")',
                "lease": f'(id: "{runs_lease}")',
                "delegation": f'(id: "{own_child["id"]}")',
                "task": f'(id: "{child["id"]}")',
            },
            "task.query": {"viewer": "", "task": f'(id: "{followed}")'},
            "run.mutation": {
                "createTaskToken": f'(input: {{taskId: "{child["id"]}"}})',
                "updateTask": f'(input: {{id: "{child["id"]}"}})',
                "followUpDelegation": f'(input: {{key: "own", id: "{own_child["id"]}", body: 1}})',
            },
            "worker.mutation": {
                "reportWorkerReadiness": '(input: {id: "own", fence: FENCE, ready: true})',
                "continueRun": f'(input: {{key: "own", id: "{run}", takeMessages: false}})',
                "saveStep": f'(input: {{runId: "{run}", name: "own"}})',
            },
        }
        return self

    async def _followed_task(self):
        """One that has run, and waits again, with something private in all that its end user may not see."""
        desk = await Desk.open(self.owner, id="private-clerk")
        private = {"title": "private", "labels": labelled(private="private"), "fairnessKey": "private"}
        task = await submit(self.owner, "private", {"ids": [desk.worker_id]}, **private)
        run = await desk.begin()
        await desk.carry_on(run, update="Looking into it")
        await desk.settle(run, "FAILED", result="private", retryAfterMs=3_600_000)
        await self.owner.mutate("sendTaskMessage", key="private", id=task["id"], body="private")
        return task["id"]


@pytest.fixture(scope="module")
async def world(pool_gateway):
    return await World().build(pool_gateway)


def members(schema, type_):
    return schema.get_possible_types(type_) if is_abstract_type(type_) else [type_]


def selecting(path, leaf):
    """`path` is a list of (type, field with arguments)."""
    for parent, call in reversed(path):
        leaf = f"{{ ... on {parent} {{ {call} {leaf} }} }}"
    return leaf


def has_value(data):
    """Whether the innermost object of an answer exists."""
    if isinstance(data, list):
        return any(map(has_value, data))
    return data is not None and any(key == "here" or has_value(value) for key, value in data.items())


@pytest.mark.heavy
@pytest.mark.parametrize(
    "root", [view for view, fields in VIEWS.items() if fields and view.endswith(REQUESTS)]
)
async def test_listed_fields_show_nothing_private_and_all_others_are_forbidden(world, root):
    kind_of_token, operation = root.split(".")
    bearer, schema = world.bearers[kind_of_token], world.schema
    root_type = schema.get_type(operation.title())
    fences = iter(range(2, 10_000))

    async def ask(path, leaf):
        text = f"{operation} {selecting(path, leaf)}"
        return await bearer.request(text.replace("FENCE", str(next(fences))))

    to_walk = [
        ([(root_type, name + arguments)], get_named_type(root_type.fields[name].type), VIEWS[root][name])
        for name, arguments in world.calls[root].items()
    ]
    walked, forbidden = set(), 0
    while to_walk:
        path, type_, view = to_walk.pop(0)
        for member in members(schema, type_):
            exists = has_value((await ask(path, f"{{ ... on {member} {{ here: __typename }} }}"))["data"])
            if not exists or (member, view) in walked:
                continue
            walked.add((member, view))
            for name, field in member.fields.items():
                inner, step = get_named_type(field.type), (member, name + ARGUMENTS.get(name, ""))
                answer = await ask([*path, step], "" if is_leaf_type(inner) else "{ __typename }")
                codes = {error["extensions"]["code"] for error in answer.get("errors", ())}
                assert codes == (set() if name in VIEWS[view] else {"FORBIDDEN"}), (path, name, answer)
                assert "private" not in json.dumps(answer), (path, name)
                forbidden += bool(codes)
                if not codes and not is_leaf_type(inner):
                    to_walk.append(([*path, step], inner, VIEWS[view][name]))

    assert forbidden, "The walk met no edge."
    if root == "worker.mutation":
        assert {"anyRun", "named", "machine", "pool", "pin"} <= {view for _, view in walked}
    if root == "task.query":
        assert {view for _, view in walked} == {"endUser", "followed", "followedWait", "followedChange"}


def test_every_listed_field_exists_and_every_view_is_used(world):
    roots = [view for view in VIEWS if "." in view]
    to_check = [(world.schema.get_type(view.split(".")[1].title()), view) for view in roots]
    checked = set()
    while to_check:
        type_, view = to_check.pop()
        if (type_, view) not in checked:
            checked.add((type_, view))
            fields = {
                name: each for member in members(world.schema, type_) for name, each in member.fields.items()
            }
            assert set(VIEWS[view]) <= set(fields), view
            for name, inner_view in VIEWS[view].items():
                inner = get_named_type(fields[name].type)
                assert is_leaf_type(inner) == (inner_view == ""), (view, name)
                to_check += [(inner, inner_view)] if inner_view else []

    assert {view for _, view in checked} == set(VIEWS)


@pytest.mark.parametrize("kind_of_token", ["lease", "worker", "run", "task"])
async def test_no_root_field_shows_or_touches_anything_else_of_its_principal(world, kind_of_token):
    bearer, everything = world.bearers[kind_of_token], fill(EVERYTHING, world.private)
    before = await world.owner.query(everything)

    for kind in ("query", "mutation"):
        for field in CASES[kind].keys() - {"viewer"}:
            answer = await bearer.request(document(kind, field, world.private))
            codes = [error["extensions"]["code"] for error in answer.get("errors", ())]
            denied = {"error": {"code": "PERMISSION_DENIED"}}
            assert codes == ["FORBIDDEN"] or answer["data"][field] in (denied, [denied])
    streams = {field: document("subscription", field, {}) for field in CASES["subscription"]}
    if kind_of_token == "task":
        streams["taskChanges"] = fill(
            "subscription { taskChanges(taskIds: [$task]) { cursor } }", world.private
        )
    for stream in streams.values():
        with pytest.raises(StreamError) as refusal:
            async with bearer.subscribe(stream):
                pass
        assert refusal.value.code == "FORBIDDEN"

    assert await world.owner.query(everything) == before


async def test_a_fragment_opens_nothing_by_being_allowed_elsewhere(world):
    answer = await world.bearers["worker"].request(
        f"""mutation {{
            continueRun(input: {{key: "again", id: "{world.run["id"]}", takeMessages: false}}) {{
                run {{ ...held messages {{ sourceRun {{ ...held }} }} }}
            }}
        }}
        fragment held on Run {{ claim {{ worker {{ id }} }} }}"""
    )

    assert "private" not in json.dumps(answer)
    assert answer["errors"][0]["extensions"]["code"] == "FORBIDDEN"


async def test_a_worker_token_serves_its_worker_and_may_only_poison_its_machine(make_pool):
    pool = await make_pool(max_in_flight=2, co_residence=True)
    desks = [await Desk.open(pool.client) for _ in range(2)]
    runs = []
    for desk in desks:
        await desk.start("job", pool=pool.name)
        made = await pool.client.mutate("createWorkerToken", "secret", workerId=desk.worker_id)
        desk.client = Client(pool.gateway, made["secret"])
        runs.append(await desk.begin(key="the same for both", waitMs=20_000))
    (one, other), lease = desks, runs[1]["claim"]["lease"]["id"]

    assert code_of(await one.try_settle(runs[1])) == "PERMISSION_DENIED"
    assert (await one.settle(runs[0], result="done"))["result"] == "done"
    assert code_of(await other.client.mutate("releaseLease", id=lease)) == "PERMISSION_DENIED"
    poisoned = await other.client.mutate("releaseLease", "lease { state }", id=lease, health="POISONED")
    assert poisoned["lease"] == {"state": "RELEASED"}
