"""When the fast way gives up, the second attempt repeats no write, no outage and no count."""

import json

import pytest

from muster.gateway.execution.operations import Request
from muster.model.limits import Limits
from muster.store.database.database import Unavailable
from muster.store.queries import claims
from tests.execution.sites import executed, new_owner, open_site

ANSWER_BYTES = 60_000


@pytest.fixture
async def site(tmp_path):
    async with open_site(str(tmp_path / "muster.db"), Limits(answer_bytes=ANSWER_BYTES)) as site:
        yield site


@pytest.fixture
async def owner(site):
    owner = new_owner()
    for number in range(36):
        await site.register(owner, f"w{number}", displayName="n" * 1_000)
    return owner


async def answer_to(site, owner, text):
    return json.loads((await executed(await site.engine.prepare(owner, Request(text)))).encode())


async def test_an_outage_is_waited_out_once(site, owner, monkeypatch):
    asked = []

    async def down_for_all(_work):
        asked.append("again")
        raise Unavailable(TimeoutError())

    async def down(_reader, worker_ids, *_page):
        asked.append(worker_ids)
        monkeypatch.setattr(site.store.database, "read", down_for_all)
        raise Unavailable(TimeoutError())

    monkeypatch.setattr(claims, "open_of_workers", down)

    answer = await answer_to(site, owner, '{ worker(id: "w1") { claims { id } } viewer { principal } }')

    assert asked == [["w1"]]
    assert answer["data"] == {"worker": None, "viewer": {"principal": "owner"}}
    assert [(each["path"], each["extensions"]["code"]) for each in answer["errors"]] == [
        (["worker", "claims"], "UNAVAILABLE")
    ]


async def test_what_the_first_attempt_made_does_not_count_toward_the_answer(site, owner):
    page = "workers { nodes { displayName } }"
    failing = 'worker(id: "w1") { claims(first: -1) { id } }'

    answer = await answer_to(site, owner, f"{{ {page} {failing} }}")

    assert len(json.dumps(answer["data"])) > ANSWER_BYTES / 2
    assert [each["path"] for each in answer["errors"]] == [["worker", "claims"]]


async def test_a_write_whose_payload_fails_is_made_once(site, owner):
    report = 'reportWorkerReadiness(input: {id: "w1", fence: 1, ready: true})'
    text = f"mutation {{ {report} {{ error {{ code }} worker {{ claims(first: -1) {{ id }} }} }} }}"

    answer = await answer_to(site, owner, text)

    # A second report would have been refused for its fence.
    assert answer["data"] == {"reportWorkerReadiness": {"error": None, "worker": None}}
    assert len(answer["errors"]) == 1
