"""Workers in `/metrics`, by eligibility and by capability."""

import asyncio

import pytest

from muster.fleet import metrics
from muster.model.metrics import MOST_CAPABILITIES
from muster.store.queries import metrics as queries
from tests.operations.probes import get, scrape
from tests.support.waiting import eventually
from tests.support.workers import register, report
from tests.workers.steps import accepted, capabilities, set_status

PUBLIC = {"gateway": {"public_metrics": True}}


async def bidder(client, id, *refs, **fields):
    await register(client, id, capabilities=capabilities(*refs), **fields)
    return accepted(await report(client, id, 1))["worker"]


def counts(total, capability, **labels):
    names = ("muster_capability_workers", "muster_capability_bidders")
    return [total(name, capability=capability, **labels) for name in names]


async def test_each_worker_counts_once_under_its_eligibility_and_once_for_each_capability(client, tenant):
    await bidder(client, "free", "gpu", "linux")
    await bidder(client, "its-twin", "gpu", "linux", kind="QUEUE")
    await bidder(client, "full", "gpu", maxConcurrent=0)
    await set_status(client, await bidder(client, "paused", "gpu", "linux"), "PAUSED")
    await set_status(client, await bidder(client, "disabled"), "DISABLED")
    await register(client, "silent", capabilities=[{"ref": "arm", "hash": each} for each in "12"])
    await bidder(await tenant.gateway.tenant().client(), "stranger", "gpu")

    total = await scrape(client.gateway, client.headers)

    expected = {"CAN_BID": 2, "AT_CAPACITY": 1, "PAUSED": 1, "DISABLED": 1, "NOT_READY": 1}
    assert {
        each: total("muster_workers", tenant=tenant.name, eligibility=each) for each in expected
    } == expected
    assert total("muster_workers") == 6
    assert [counts(total, ref) for ref in ("gpu", "linux", "arm")] == [[4, 2], [3, 2], [1, 0]]
    assert (total("muster_capabilities_omitted"), total("muster_scrape_complete")) == (0, 1)


async def test_a_capability_reads_zero_while_none_can_bid_and_goes_with_its_last_worker(client, tenant):
    await register(client, "only-one", capabilities=capabilities("gpu"))
    before = (await get(client.gateway, "/metrics", client.headers)).text
    assert f'muster_capability_bidders{{capability="gpu",tenant="{tenant.name}"}} 0.0' in before

    accepted(await client.mutate("archiveWorkers", "cursor", filter={"search": "only-one"}))

    after = (await get(client.gateway, "/metrics", client.headers)).text
    assert "gpu" not in after
    assert f'muster_workers{{eligibility="DISABLED",tenant="{tenant.name}"}} 0.0' in after


async def test_a_capability_may_be_any_text(client):
    ref = 'a"} 1\n# HELP \\n {x="ü🚀'
    await bidder(client, "odd", ref)

    assert counts(await scrape(client.gateway, client.headers), ref) == [1, 1]


async def test_too_many_capabilities_are_cut_to_the_named_and_the_most_held(client):
    rare = [f"host-{number:03}" for number in range(MOST_CAPABILITIES + 5)]
    await bidder(client, "hoarder", *rare)
    for id in ("first", "second"):
        await register(client, id, capabilities=capabilities("zebra"))

    def kept(total):
        assert total("muster_capabilities_omitted") == 6
        return [ref for ref in [*rare, "zebra"] if total("muster_capability_workers", capability=ref)]

    unasked = await scrape(client.gateway, client.headers)
    asked = await scrape(client.gateway, client.headers, f"?capability={rare[-1]}&capability=unheard-of")

    assert kept(unasked) == [*rare[: MOST_CAPABILITIES - 1], "zebra"]
    assert kept(asked) == [*rare[: MOST_CAPABILITIES - 2], rare[-1], "zebra"]


@pytest.mark.parametrize("refs", [[""], ["%00"], range(MOST_CAPABILITIES + 1)])
async def test_bad_names_of_capabilities_are_refused(client, refs):
    query = "&".join(f"capability={ref}" for ref in refs)

    response = await get(client.gateway, f"/metrics?{query}", client.headers)

    assert (response.status_code, "`capability`" in response.text) == (400, True)


async def test_public_metrics_keep_the_tenants_apart(embed_gateway, database, monkeypatch):
    monkeypatch.setattr(metrics, "TENANTS_PER_STATEMENT", 2)
    gateway = await embed_gateway(database, settings=PUBLIC)
    sizes = {"east": 3, "north": 1, "west": 2}
    for name, size in sizes.items():
        client = await gateway.tenant(name).client()
        for number in range(size):
            await bidder(client, f"w{number}", "gpu")

    total = await scrape(gateway)

    for name, size in sizes.items():
        assert [total("muster_workers", tenant=name), *counts(total, "gpu", tenant=name)] == [size] * 3


async def test_a_slow_count_costs_a_scrape_that_tenants_capabilities_alone(
    embed_gateway, database, monkeypatch
):
    gateway = await embed_gateway(database, settings=PUBLIC)
    for name, size in (("big", 2), ("small", 1)):
        client = await gateway.tenant(name).client()
        for number in range(size):
            await bidder(client, f"w{number}", "gpu")
    count, mended = queries.capabilities, asyncio.Event()

    async def slowly(reader, tenants, named):
        if "big" in tenants:
            await mended.wait()
        return await count(reader, tenants, named)

    async def with_the_small_tenant():
        total = await scrape(gateway, {"X-Prometheus-Scrape-Timeout-Seconds": "2"})
        mended.set()  # Frees the scan, in case a busy machine needs another try.
        mended.clear()
        return counts(total, "gpu", tenant="small") == [1, 1] and total

    monkeypatch.setattr(metrics, "WORKERS_PER_STATEMENT", 2)
    monkeypatch.setattr(queries, "capabilities", slowly)
    total = await eventually(with_the_small_tenant)

    assert total("muster_requests_total", type="mutation") == 6
    assert [total("muster_workers", tenant="big"), *counts(total, "gpu", tenant="big")] == [2, 0, 0]
    assert total("muster_scrape_complete") == 0


async def test_without_the_registry_there_are_no_worker_series(embed_gateway, database):
    on = await embed_gateway(database)
    client = await on.tenant("default").client()
    await bidder(client, "w", "gpu")
    off = await embed_gateway(database, settings={"gateway": {"worker_registry": False}})

    texts = [(await get(gateway, "/metrics", client.headers)).text for gateway in (on, off)]

    for name in ("muster_workers", "muster_capabilit"):
        assert [name in text for text in texts] == [True, False]
    assert "muster_pool_state{" in texts[1]
