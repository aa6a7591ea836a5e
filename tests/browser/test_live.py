"""The dashboard keeps up with the fleet, with no reload."""

import pytest
from playwright.async_api import expect

from tests.browser.dashboard import card, open_section, row, sign_in
from tests.support.workers import register, report


@pytest.fixture(autouse=True)
def loaded_only_once(page):
    loads = []
    page.on("load", lambda loaded: loads.append(loaded.url))
    yield
    assert len(loads) == 1


async def test_a_readiness_change_arrives(page, client):
    await register(client, "builder")
    await sign_in(page, client, "Workers")
    await expect(row(page, "builder")).to_contain_text("Not ready")

    await report(client, "builder", 1)
    await expect(row(page, "builder")).to_contain_text("Can bid")

    await open_section(page, "Overview")
    await expect(page.get_by_text("1 of 1 worker can take work now.")).to_be_visible()

    await report(client, "builder", 2, ready=False, reason="disk full")
    await expect(page.get_by_text("0 of 1 worker can take work now.")).to_be_visible()
    await expect(card(page, "Latest changes")).to_contain_text("disk full")


async def test_a_lease_arrives_and_the_queue_moves_up(page, make_pool):
    pool = await make_pool(max=1)
    await sign_in(page, pool.client, "Pools")
    await page.get_by_role("link", name=pool.name).click()
    await expect(card(page, "Active leases")).to_contain_text("No leases")

    first = await pool.acquire(group="nightly")
    await pool.enqueue(group="release")
    await expect(card(page, "Active leases")).to_contain_text("nightly")
    await expect(card(page, "Queue")).to_contain_text("release")

    await pool.release(first)
    await expect(card(page, "Active leases")).to_contain_text("release")
    await expect(row(page, "nightly")).to_have_count(0)

    await open_section(page, "Live feed")
    await expect(page.get_by_role("listitem").filter(has_text=first["id"][-6:]).first).to_contain_text(
        "Released"
    )


async def test_a_restart_is_shown_and_what_changed_meanwhile_arrives(page, client, start_gateway):
    # The page's gateway is a second one on the shared database, so the first can write while it is down.
    gateway = await start_gateway(client.gateway.database)
    await register(client, "builder")
    await sign_in(page, client.via(gateway), "Workers")
    await expect(row(page, "builder")).to_contain_text("Not ready")

    await gateway.stop()
    await expect(page.get_by_role("status")).to_have_text("Disconnected")
    await expect(page.get_by_text("may be out of date")).to_be_visible()
    await report(client, "builder", 1, ready=False, reason="missed while down")
    await report(client, "builder", 2)

    await gateway.start()
    await expect(page.get_by_role("status")).to_have_text("Live")
    await expect(page.get_by_text("may be out of date")).to_be_hidden()
    await expect(row(page, "builder")).to_contain_text("Can bid")

    await open_section(page, "Live feed")
    await expect(page.get_by_role("listitem")).to_contain_text(["Can bid", "missed while down"])
