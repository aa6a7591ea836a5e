"""What a list shows, a search finds."""

import re

from playwright.async_api import expect

from tests.browser.dashboard import card, rows, sign_in, title
from tests.support.delegations import Desk
from tests.support.tasks import submit
from tests.support.workers import change_many, register


async def test_delegations_are_found_by_the_name_and_the_title_that_are_shown(page, client):
    await (await Desk.open(client, id="w1", displayName="Night builder")).start()
    clerk = await Desk.open(client, id="w2")
    await submit(client, title="Refund order 7")
    await clerk.begin()
    await sign_in(page, client, "Delegations")
    await expect(rows(page)).to_have_count(2)

    await page.get_by_label("Search").fill("night BUILDER")
    await expect(rows(page)).to_have_text([re.compile("Night builder")])
    await page.get_by_label("Search").fill("order 7")
    await expect(rows(page)).to_have_text([re.compile("Refund order 7")])


async def test_a_search_finds_archived_workers_apart_from_the_rest(page, client):
    for id in ("builder-old", "builder-new"):
        await register(client, id)
    await change_many(client, "archiveWorkers", {"ids": ["builder-old"]})
    await sign_in(page, client, "Workers")
    await expect(rows(page)).to_have_text([re.compile("builder-new")])
    archived = card(page, "Archived workers that match")

    await page.get_by_label("Search").fill("builder")
    await expect(rows(page)).to_have_text([re.compile("builder-new"), re.compile("builder-old.*Archived")])
    await page.get_by_label("Search").fill("builder-old")
    await expect(page.get_by_text("Only archived workers match")).to_be_visible()

    await archived.get_by_role("link", name="builder-old").click()
    await expect(title(page)).to_have_text("builder-old")
