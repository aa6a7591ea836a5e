"""The manual's nginx block, with TLS, in front of two gateways on one PostgreSQL."""

import re
import secrets

import pytest
from playwright.async_api import expect

from muster.model.limits import Limits
from tests.browser.dashboard import open_section, row, sign_in
from tests.streams.feeds import READINESS
from tests.support.client import Client
from tests.support.jwks import IdentityProvider
from tests.support.nginx import running_nginx
from tests.support.waiting import eventually
from tests.support.workers import register, report
from tests.transport.wire import VIEWER


@pytest.fixture
def backend():
    return "postgres"


@pytest.fixture
def context_options():
    """The proxy's certificate is signed by itself."""
    return {"ignore_https_errors": True}


@pytest.fixture
def provider():
    with IdentityProvider() as provider:
        yield provider


@pytest.fixture
async def gateways(provider, start_gateway, database):
    settings = {"gateway": {"jwt": provider.settings, "public_metrics": True}}
    return [await start_gateway(database, settings=settings) for _ in range(2)]


@pytest.fixture
async def proxy(gateways, tmp_path):
    async with running_nginx(tmp_path, gateways) as proxy:
        yield proxy


@pytest.fixture
def client(proxy, provider):
    return Client(proxy, provider.sign(scope="write"))


async def holds_a_socket(gateway):
    metrics = (await gateway.http.get(f"{gateway.base_url}/metrics")).text
    return float(re.search(r"^muster_sockets (\S+)$", metrics, re.MULTILINE)[1]) > 0


async def test_the_dashboard_stays_live_when_its_gateway_is_killed(page, client, gateways):
    loads = []
    page.on("load", lambda loaded: loads.append(loaded.url))
    await sign_in(page, client, "Workers")
    await register(client, "builder")
    await expect(row(page, "builder")).to_contain_text("Not ready")
    [its_gateway] = [gateway for gateway in gateways if await holds_a_socket(gateway)]
    [survivor] = [gateway for gateway in gateways if gateway is not its_gateway]

    await its_gateway.kill()
    await report(client, "builder", 1, ready=False, reason="during the move")
    await eventually(lambda: holds_a_socket(survivor))
    await expect(page.get_by_role("status")).to_have_text("Live")
    await report(client, "builder", 2)

    await expect(row(page, "builder")).to_contain_text("Can bid")
    await open_section(page, "Live feed")
    await expect(page.get_by_role("listitem")).to_contain_text(["Can bid", "during the move"])
    assert len(loads) == 1


async def test_a_trailing_slash_stays_on_https(page, client, proxy):
    asked = []
    page.on("request", lambda request: asked.append(request.url))

    await page.goto(f"{proxy.url}/")
    await expect(page.locator(".graphiql-container")).to_be_visible()
    posted = await proxy.http.post(f"{proxy.url}/", json={"query": VIEWER}, headers=client.headers)

    assert page.url == proxy.url
    assert [url for url in asked if url.startswith("http:")] == []
    assert posted.json()["data"]["viewer"]["principal"] == "dispatcher"


async def test_gateways_can_be_restarted_in_turn_with_no_request_lost(client, gateways):
    statuses = []
    for gateway in gateways:
        await gateway.stop()
        # Several, so that the stopped gateway's turn comes.
        statuses += [(await client.post(VIEWER)).status_code for _ in range(4)]
        await gateway.start()
    assert statuses == [200] * 8


async def test_events_are_not_held_back(client):
    await register(client, "builder")
    async with client.sse(READINESS) as stream:
        await report(client, "builder", 1)
        [change] = await stream.take(1)
    assert change["workerId"] == "builder"


async def test_the_proxy_passes_as_much_as_a_gateway_takes(client, proxy, provider):
    in_many_groups = Client(proxy, provider.sign(groups=[secrets.token_hex(18) for _ in range(2000)]))
    assert len(in_many_groups.token) > 100_000
    assert (await in_many_groups.post(VIEWER)).status_code == 200
    # The refusal is the gateway's own, and not a page of nginx's.
    assert await client.error_code(VIEWER + " " * Limits().request_bytes) == "LIMIT_EXCEEDED"
