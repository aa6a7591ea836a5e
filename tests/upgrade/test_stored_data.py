"""Today's gateway, on a database that each release wrote."""

import json

import pytest

from tests.upgrade.contents import rows
from tests.upgrade.fixture import VIEWER, Fixture, repeat
from tests.upgrade.release import RELEASES
from tests.upgrade.reopened import reopened
from tests.usage.firm import ALL_TIME, USAGE

KEYS = {"used_keys": ["id", "request", "result_id", "used_at"]}


@pytest.fixture(scope="module", params=RELEASES, ids=lambda release: release.version)
def fixture(request):
    return Fixture(request.param)


@pytest.fixture(scope="module")
async def site(fixture, backend, tmp_path_factory):
    """Tests share it, so none may log a change."""
    async with reopened(fixture, backend, tmp_path_factory.mktemp("gateway")) as site:
        yield site


@pytest.fixture
def recorded(site):
    return site.recorded


@pytest.fixture
def owner(site):
    return site.client("owner")


async def test_all_that_the_release_stored_reads_the_same(fixture, site, owner, recorded):
    assert await owner.query(fixture.everything) == recorded["everything"]
    for name, view in recorded.get("views", {}).items():
        assert (
            await site.client(view["token"]).query(view["document"], **view["variables"]) == view["answer"]
        ), name


async def test_usage_counts_every_run_that_the_release_ended(site, owner):
    tenant = (await owner.query("{ viewer { tenant } }"))["viewer"]["tenant"]
    stored = (await rows(site.gateway.database, {"runs": ["id", "tenant", "ended_at", "usage"]}))["runs"]
    spent = [json.loads(usage)["tokens"] for _, of, ended_at, usage in stored if of == tenant and ended_at]

    found = (await owner.query(USAGE, **ALL_TIME, groupBy=["DAY", "DEFINITION"], labelKeys=["team"]))["usage"]

    assert sum(row["runs"] for row in found["rows"]) == len(spent)
    assert sum(int(row["usage"]["tokens"]) for row in found["rows"]) == sum(spent) > 0


async def test_all_that_the_release_logged_reads_the_same(fixture, owner, recorded):
    log = await fixture.read_log(owner)

    assert log == recorded["log"]
    topics = {change["__typename"].removesuffix("Changed").upper() for change in log["changes"]}
    assert topics == set(fixture.scenario.TOPICS)


async def test_a_released_token_opens_what_it_did(site, recorded):
    viewers = {name: (await site.client(name).request(VIEWER)).get("data") for name in recorded["tokens"]}

    assert viewers == recorded["viewers"]
    assert {name for name in viewers if viewers[name] is None} == {
        name for name in viewers if name.startswith(("revoked", "expired", "ended"))
    }


async def test_a_worker_is_found_though_its_id_has_a_later_types_prefix(owner):
    assert await owner.query('{ node(id: "tsk_1") { __typename id } }') == {
        "node": {"__typename": "Worker", "id": "tsk_1"}
    }


async def test_a_request_to_the_release_replays_after_the_upgrade(owner, recorded):
    keys = (await rows(owner.gateway.database, KEYS))["used_keys"]

    for request in recorded["requests"]:
        assert await repeat(owner.gateway, recorded["tokens"], request) == request["answer"], request

    assert await owner.query("{ cursor }") == {"cursor": recorded["log"]["cursor"]}
    # Pruning may meanwhile remove the keys of what has ended.
    assert (await rows(owner.gateway.database, KEYS))["used_keys"] <= keys


@pytest.mark.parametrize(
    ("mutation", "change", "code"),
    [
        ("acquireLease", {"priority": 7}, "IDEMPOTENCY_CONFLICT"),
        ("claimWorker", {"ttlSeconds": 7}, "IDEMPOTENCY_CONFLICT"),
        ("startDelegation", {"body": 7}, "IDEMPOTENCY_CONFLICT"),
        ("followUpDelegation", {"body": 7}, "IDEMPOTENCY_CONFLICT"),
        ("beginRun", {"ttlSeconds": 7}, "IDEMPOTENCY_CONFLICT"),
        ("continueRun", {"update": 7}, "IDEMPOTENCY_CONFLICT"),
        ("settleRun", {"result": 7}, "ENDED"),
        ("registerWorker", {"displayName": "7"}, "CONFLICT"),
    ],
)
async def test_a_request_that_differs_is_still_told_apart(owner, recorded, mutation, change, code):
    requests = [request for request in recorded["requests"] if request["mutation"] == mutation]
    answers = [await repeat(owner.gateway, recorded["tokens"], request, **change) for request in requests]

    assert {answer["error"]["code"] for answer in answers} == {code}


async def test_a_released_cursor_resumes_with_exactly_what_followed(fixture, owner, recorded):
    log = recorded["log"]["changes"]
    missed = log[[change["cursor"] for change in log].index(recorded["cursor"]) + 1 :]

    async with fixture.follow_log(owner, recorded["cursor"]) as stream:
        assert await stream.take(len(missed)) == missed
        assert stream.cursor == recorded["log"]["cursor"]


async def test_a_run_that_the_release_began_is_continued_and_settled(fixture, backend, cleanup, tmp_path):
    site = await cleanup.enter_async_context(reopened(fixture, backend, tmp_path))
    owner, run = site.client("owner"), site.recorded["open_run"]

    continued = await owner.mutate("continueRun", "run { messages { kind state } }", key="later", id=run)
    selection = "run { outcome result claim { state lease { state } } }"
    settled = await owner.mutate("settleRun", selection, id=run, outcome="COMPLETED", result="Done")

    assert continued["run"]["messages"] == [
        {"kind": kind, "state": "APPLIED"} for kind in ("INPUT", "CHILD_UPDATE", "CHILD_COMPLETION")
    ]
    claim = {"state": "RELEASED", "lease": {"state": "RELEASED"}}
    assert settled == {"run": {"outcome": "COMPLETED", "result": "Done", "claim": claim}, "error": None}
