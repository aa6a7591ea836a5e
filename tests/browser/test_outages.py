"""What the dashboard says while its gateway or database is away, and what it has missed afterwards."""

import re
import signal

import pytest
from playwright.async_api import expect

from tests.browser.dashboard import button, card, posts_from, sign_in, status, through_every_page, visit
from tests.streams.feeds import register_many
from tests.support.databases import sql_transaction
from tests.support.gateway import run_cli
from tests.support.programs import succeeded
from tests.support.tasks import submit
from tests.support.workers import register


async def test_the_feed_pages_through_all_that_it_missed(page, client, start_gateway):
    gateway = await start_gateway(client.gateway.database)
    await sign_in(page, client.via(gateway), "Live feed")
    await gateway.stop()
    ids = await register_many(client, 151)

    await gateway.start()

    lines = await through_every_page(page, page.get_by_role("listitem"))
    assert [re.search(r"worker-\d{4}", line)[0] for line in lines] == sorted(ids * 2, reverse=True)
    await expect(page.get_by_text("The log keeps nothing older.")).to_be_visible()


async def test_a_topic_is_found_however_much_came_after_it(page, client):
    await sign_in(page, client, "Live feed")
    await submit(client, title="The one task")
    await register_many(client, 150)

    await page.get_by_label("Topic").select_option("Task")

    await expect(page.get_by_role("listitem")).to_contain_text(["The one task"])
    await expect(page.get_by_role("listitem")).to_have_count(1)


async def test_a_held_feed_stands_still_until_it_goes_live(page, client):
    await register(client, "earlier")
    await sign_in(page, client, "Live feed")
    await button(page, "Hold").click()
    await register(client, "later")

    await page.reload()
    await expect(page.get_by_role("listitem").first).to_contain_text("earlier")

    await button(page, "Go live").click()
    await expect(page.get_by_role("listitem").first).to_contain_text("later")


async def test_a_restore_takes_its_undone_changes_away_and_is_marked(page, start_gateway, database, tmp_path):
    gateway = await start_gateway(database)
    client = await gateway.tenant().client()
    await register(client, "kept")
    succeeded(await run_cli("backup", tmp_path / "copy.db", "--database", database))
    await register(client, "undone")
    await visit(page, client, "feed")
    await expect(page.get_by_role("listitem").first).to_contain_text("undone")

    await gateway.stop()
    await start_gateway(str(tmp_path / "copy.db"), port=gateway.port)

    await expect(page.get_by_text("restored from a backup")).to_be_visible()
    await expect(page.get_by_role("listitem")).to_contain_text(["kept", "kept"])
    await expect(page.get_by_role("listitem")).to_have_count(2)


async def test_a_frozen_gateway_is_named_and_leaves_a_gap_in_the_chart(page, client, start_gateway):
    gateway = await start_gateway(client.gateway.database)
    await register(client, "builder")
    await sign_in(page, client.via(gateway))
    chart = card(page, "Eligibility over time")
    area = chart.locator("path").first
    await expect(area).to_have_attribute("d", re.compile(r"(L[^LM]+){5}"))

    gateway.process.send_signal(signal.SIGSTOP)
    await expect(status(page)).to_have_text("Disconnected")
    await expect(page.get_by_text("The gateway has stopped answering.")).to_be_visible()
    gateway.process.send_signal(signal.SIGCONT)

    await expect(status(page)).to_have_text("Live")
    await expect(area).to_have_attribute("d", re.compile("ZM"))
    await expect(chart.locator(".span span")).to_have_text([re.compile(r"\d\d:\d\d:\d\d")] * 3)


@pytest.mark.parametrize("backend", ["postgres"])
async def test_a_database_that_hangs_is_not_shown_as_live(page, start_gateway, database):
    client = await (await start_gateway(database)).tenant().client()
    await sign_in(page, client)

    async with sql_transaction(database) as connection:
        await connection.exec_driver_sql("LOCK TABLE changes")
        await expect(status(page)).to_have_text("Stalled")
        await expect(page.get_by_text("database is not answering")).to_be_visible()

    await expect(status(page)).to_have_text("Live")


async def test_no_view_asks_again_over_http(page, client):
    await register(client, "builder")
    await sign_in(page, client)
    asked, alerts = posts_from(page), []

    for link in await page.get_by_role("navigation", name="Sections").locator("a[href^='#']").all():
        await link.click()
        await register(client)
        await expect(page.locator("[aria-busy]")).to_have_count(0)
        alerts.append(await page.get_by_role("alert").count())

    assert (asked, alerts) == ([], [0] * 12)
