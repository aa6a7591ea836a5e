"""The dashboard on PostgreSQL, with an SSH pool, a remote directory and a JWT."""

import pytest
from playwright.async_api import expect

from tests.browser.dashboard import button, card, confirm, open_section, row, rows, sign_in, title, visit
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
async def client(sshd, directory, start_gateway, database, cleanup):
    provider = cleanup.enter_context(IdentityProvider())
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
