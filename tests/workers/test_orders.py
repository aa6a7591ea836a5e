"""Every order pages by key, with the id to break ties and nulls last."""

import asyncio
import base64
from random import Random

import pytest

from muster.model.labels import LabelMatch
from muster.model.worker_orders import Ordering, WorkerOrder
from muster.model.worker_requests import WorkerFilter
from muster.store.queries import worker_pages
from muster.store.queries.workers import WORKERS
from tests.execution.sites import new_owner, open_site
from tests.fairness.plans import effort_of, statements_with_arguments
from tests.support.workers import apply, change_many, labelled, register, report

PAGE = """query ($filter: WorkerFilter, $by: WorkerOrder!, $descending: Boolean!,
    $after: String, $first: Int!) {
    workers(filter: $filter, orderBy: $by, descending: $descending, after: $after, first: $first) {
        edges { cursor node { id displayName lastSeenAt createdAt } }
        pageInfo { hasNextPage endCursor }
    }
}"""
NAMES = [
    None,
    None,
    "",
    "ant",
    "Ant",
    "ANT",
    "bee",
    "Cat",
    "Émile",
    "émile",
    "_",
    "x" * 128 + "b",
    "x" * 128 + "a",
]
SORTED_BY = {
    "ID": lambda node: node["id"],
    "DISPLAY_NAME": lambda node: node["displayName"] and node["displayName"][:128].encode().lower().decode(),
    "LAST_SEEN_AT": lambda node: node["lastSeenAt"],
    "CREATED_AT": lambda node: node["createdAt"],
}
ZONE_A = {"labels": [{"key": "zone", "values": ["a"]}]}


@pytest.fixture(scope="module")
async def crowd(gateway):
    """A client whose workers have ties and nulls in every order. Some are archived."""
    client, random = await gateway.tenant().client(), Random(1)
    ids = [f"{random.choice('aZé')}{number}" for number in range(45)]
    for start in range(0, len(ids), 15):
        workers = [
            {"id": id, "displayName": random.choice(NAMES), "labels": labelled(zone=random.choice("aab"))}
            for id in ids[start : start + 15]
        ]
        await apply(client, *workers)
    await asyncio.gather(*(report(client, id, 1) for id in random.sample(ids, 30)))
    await change_many(client, "archiveWorkers", {"ids": random.sample(ids, 12)})
    await client.mutate("putRecipient", ref="desk", available=True)
    await register(client, subject={"kind": "RECIPIENT", "ref": "desk"}, labels=labelled(zone="a"))
    return client


async def page(client, by, descending=False, first=4, **variables):
    return await client.request(PAGE, by=by, descending=descending, first=first, **variables)


@pytest.mark.parametrize("wanted", [None, ZONE_A, {"archived": True}])
@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("by", SORTED_BY)
async def test_paging_has_no_gap_or_repeat(crowd, by, descending, wanted):
    everyone = [
        edge["node"]
        for edge in (await page(crowd, "ID", first=99, filter=wanted))["data"]["workers"]["edges"]
    ]
    value = SORTED_BY[by]
    expected = sorted(everyone, key=lambda node: (value(node) or "", node["id"]), reverse=descending)
    expected.sort(key=lambda node: value(node) is None)

    seen, info = [], {"hasNextPage": True, "endCursor": None}
    while info["hasNextPage"]:
        found = (await page(crowd, by, descending, filter=wanted, after=info["endCursor"]))["data"]["workers"]
        seen, info = seen + [edge["node"] for edge in found["edges"]], found["pageInfo"]

    assert len(everyone) > 8
    assert seen == expected


async def test_a_recipient_is_never_seen(crowd):
    last = (await page(crowd, "LAST_SEEN_AT", first=1, filter={"ids": ["desk"]}))["data"]["workers"]

    assert last["edges"][0]["node"]["lastSeenAt"] is None


async def test_a_cursor_is_good_for_its_own_order_alone(crowd):
    orders = [(by, descending) for by in SORTED_BY for descending in (False, True)]
    for order in orders:
        cursor = (await page(crowd, *order))["data"]["workers"]["pageInfo"]["endCursor"]
        answers = {other: await page(crowd, *other, after=cursor) for other in orders}

        assert "errors" not in answers.pop(order)
        assert {each["errors"][0]["extensions"]["code"] for each in answers.values()} == {"INVALID_INPUT"}


@pytest.mark.parametrize(
    "place",
    [
        "",
        "[]",
        '[1,"a"]',
        '["2030-01-01T00:00:00","a"]',
        '["0001-01-01T00:00:00+09:00","a"]',
        '[null,"\\u0000"]',
    ],
)
async def test_a_mangled_cursor_is_invalid_input(crowd, place):
    cursor = base64.urlsafe_b64encode(f"created_at:{place}".encode()).decode()
    answer = await page(crowd, "CREATED_AT", after=cursor)

    assert answer.get("errors", [{}])[0].get("extensions") == {"code": "INVALID_INPUT"}


async def test_a_page_costs_the_same_in_a_larger_tenant(database, monkeypatch):
    """All are tied in each order, and three have a rare label."""
    monkeypatch.setattr(worker_pages, "MOST_KEYS", 20)
    common, rare = (WorkerFilter(labels=(LabelMatch("zone", (zone,)),)) for zone in "ab")
    cases = [
        (wanted, Ordering(by, descending))
        for wanted in (WorkerFilter(), common, rare)
        for by in WorkerOrder
        for descending in (False, True)
    ]

    async def add(ids, zone):
        subjects = [
            {"id": id, "kind": "QUEUE", "subject": {"kind": "EXTERNAL_SYSTEM", "ref": id}} for id in ids
        ]
        inputs = [each | {"displayName": "Same", "labels": labelled(zone=zone)} for each in subjects]
        document = "mutation ($all: [ApplyWorkerInput!]!) { applyWorkers(inputs: $all) { outcome } }"
        await site.query(owner, document, all=inputs)

    async def grow(numbers):
        await add([f"{letter}{number:04}" for number in numbers for letter in "bw"], "a")
        if site.store.database.is_postgres:
            await site.store.database.write(lambda connection: connection.fetch_sql("ANALYZE"))

    async def cost(wanted, ordering):
        reader = site.store.reader(owner.tenant)
        after = ordering.parse_cursor(ordering.cursor_of(await site.store.get(owner.tenant, WORKERS, "m")))
        with statements_with_arguments() as sent:
            for place in (None, after):
                assert await worker_pages.page(reader, wanted, ordering, place, 5)
        return sum([await effort_of(site.store, *each) for each in sent if each[0].startswith("SELECT")])

    async with open_site(database) as site:
        owner = new_owner()
        await add(["a", "m", "z"], "b")
        await grow(range(50))
        before = [await cost(*case) for case in cases]
        await grow(range(50, 500))

        for case, earlier in zip(cases, before, strict=True):
            assert await cost(*case) <= 2 * earlier, case
