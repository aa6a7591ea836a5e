"""The dashboard on PostgreSQL, with two gateways, an SSH pool, a remote directory and a JWT."""

import time

import pytest
from playwright.async_api import expect

from tests.browser.dashboard import (
    button,
    card,
    confirm,
    dialog,
    notice,
    open_section,
    row,
    rows,
    sign_in,
    title,
    visit,
)
from tests.support.client import Client
from tests.support.delegations import Desk
from tests.support.directory import Directory
from tests.support.jwks import IdentityProvider
from tests.support.sshd import running_sshd
from tests.support.tasks import submit
from tests.support.workers import register
from tests.workers.steps import over_recipient


@pytest.fixture
def backend():
    return "postgres"


@pytest.fixture
async def sshd(tmp_path):
    async with running_sshd(tmp_path / "sshd") as sshd:
        yield sshd


@pytest.fixture
def directory():
    with Directory() as directory:
        yield directory


@pytest.fixture
def provider():
    with IdentityProvider() as provider:
        yield provider


@pytest.fixture
async def client(sshd, directory, provider, start_gateway, database):
    settings = {
        "gateway": {"jwt": provider.settings, "recipients": {"url": directory.url}},
        "pools": {
            "lab": {"tenant": "acme", "ssh_hosts": [sshd.destination], "max_concurrent_agents_per_host": 1}
        },
    }
    gateway = await start_gateway(database, settings=settings, env=sshd.env)
    return Client(gateway, provider.sign(scope="write dispatch admin"))


async def test_a_remote_recipients_load_and_outage_are_followed(page, client, directory):
    directory.put("acme", "desk", maxConcurrent=9, current=1)
    await register(client, **over_recipient("desk"))
    await sign_in(page, client, "Workers")
    await expect(row(page, "desk")).to_contain_text("1 of 9")

    directory.put("acme", "desk", maxConcurrent=9, current=5)
    await expect(row(page, "desk")).to_contain_text("5 of 9")

    directory.stop()
    await expect(row(page, "desk")).to_contain_text("The directory is not answering.")


async def test_a_machine_leads_to_the_task_that_holds_it_and_another_says_that_it_waits(page, client, sshd):
    desk = await Desk.open(client, id="builder")
    await submit(client, title="Nightly build", pool="lab")
    await desk.begin(waitMs=15_000)
    second = await submit(client, title="Release build", pool="lab")
    await visit(page, client, "pools/lab")

    await page.get_by_role("link", name="Who holds it").click()
    await card(page, "Active leases").get_by_role("link", name="Nightly build").click()
    await expect(title(page)).to_contain_text("Nightly build")
    await expect(rows(card(page, "Runs"))).to_contain_text([sshd.destination])

    await page.goto(f"{client.gateway.base_url}/#/tasks/{second['id']}")
    await expect(card(page, "Why it waits")).to_contain_text("The pool lab has no machine for it")


async def test_a_pool_is_drained_and_resumed(page, client):
    await visit(page, client, "pools/lab")

    await button(page, "Drain").click()
    await confirm(page, "Drain")
    await expect(title(page)).to_contain_text("Drained")
    await button(page, "Resume").click()

    await open_section(page, "Pools")
    await expect(card(page, "lab")).to_contain_text("Running")


async def test_what_is_done_through_one_gateway_shows_on_the_other(page, start_gateway, database):
    first, second = await start_gateway(database), await start_gateway(database)
    client = await first.tenant().client()
    other = await page.context.new_page()
    await sign_in(other, Client(second, client.token), "Tokens")
    await sign_in(page, client, "Tokens")

    await button(page, "New token").click()
    await confirm(page, "Create", Principal="colleague")
    await expect(row(other, "colleague")).to_contain_text("Active")

    await sign_in(other, Client(second, await page.locator(".secret").text_content()))
    await expect(other.get_by_role("complementary")).to_contain_text("colleague")
    await button(row(page, "colleague"), "Revoke").click()
    await confirm(page, "Revoke")
    await expect(other.get_by_role("alert")).to_contain_text("revoked")


async def test_a_failing_tunnel_shows_on_the_list_and_on_its_machine(page, start_gateway, database, tmp_path):
    async with running_sshd(tmp_path / "strict", "AllowTcpForwarding no") as sshd:
        lab = {"tenant": "acme", "ssh_hosts": [sshd.destination], "tunnels": {"gateway": True}}
        gateway = await start_gateway(database, settings={"pools": {"lab": lab}}, env=sshd.env)
        client = await gateway.tenant("acme").client()
        await sign_in(page, client, "Pools")

        await client.mutate("acquireLease", "lease { id }", key="one", pool="lab")

        await expect(card(page, "lab")).to_contain_text("The tunnel gateway is down on 1 machine.")
        await expect(card(page, "lab")).to_contain_text("Degraded")
        await page.get_by_role("link", name="lab").click()
        await expect(rows(card(page, "Machines"))).to_contain_text(["refuses to forward a port"])


async def test_a_worker_token_that_a_jwt_makes_ends_with_it(page, client):
    await register(client, "approver")
    await sign_in(page, client, "Tokens")
    await button(page, "New worker token").click()

    await expect(dialog(page).get_by_role("option")).to_have_text(["When your own token does"])
    foretold = await dialog(page).locator("time").get_attribute("datetime")
    await confirm(page, "Create", **{"Worker's id": "approver"})

    await expect(notice(page).locator("time")).to_have_attribute("datetime", foretold)


@pytest.mark.parametrize(
    ("claims", "cause"),
    [({"exp": int(time.time()) - 3600}, "expired"), ({"scope": "openid"}, "jwt.scope_claim")],
    ids=["expired", "no scope"],
)
async def test_a_useless_jwt_is_turned_away_with_the_cause(page, client, provider, claims, cause):
    await page.goto(f"{client.gateway.base_url}/#token={provider.sign(**claims)}")

    await expect(page.get_by_role("alert")).to_contain_text(cause)
    await expect(title(page)).to_have_text("Sign in")
