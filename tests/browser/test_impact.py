"""The dialogs that take workers out of service say what that would strand."""

import pytest
from playwright.async_api import expect

from tests.browser.dashboard import button, dialog, open_worker, sign_in, visit
from tests.streams.feeds import register_many
from tests.support.delegations import Desk
from tests.support.tasks import able, submit
from tests.support.workers import register


def impact(page):
    return dialog(page).get_by_role("group", name="Impact")


@pytest.mark.parametrize("verb", ["Pause", "Drain", "Disable", "Archive"])
async def test_a_dialog_says_what_would_be_stranded_until_another_worker_comes(page, client, verb):
    await (await Desk.open(client, id="painter", capabilities=able("<b>paint"))).running()
    for _ in range(2):
        await submit(client, selector={"capabilities": ["<b>paint"]})
    await open_worker(page, client, "painter")

    await button(page, verb).click()

    await expect(impact(page)).to_contain_text("It has 1 open run. 2 queued tasks would be left")
    await expect(impact(page).get_by_role("listitem")).to_have_text(["2 tasks for <b>paint"])
    await register(client, "stand-in", capabilities=able("<b>paint"))
    await expect(impact(page)).to_contain_text("No queued task would be left")


async def test_ticked_workers_are_counted_together(page, client):
    for name in ("ann", "bob", "cat"):
        await register(client, name)
    await submit(client, selector={"ids": ["ann", "bob"]})
    await submit(client, selector={"ids": ["bob", "cat"]})
    await sign_in(page, client, "Workers")
    await page.get_by_label("Select ann").check()
    await page.get_by_label("Select bob").check()

    await button(page, "Drain").click()

    await expect(impact(page)).to_contain_text("They have no open run. 1 queued task would be left")


async def test_more_workers_than_a_filter_can_name_are_counted(page, client):
    await register(client, "other")
    ids = [*await register_many(client, 600, "spot-a"), *await register_many(client, 600, "spot-b")]
    for each in (*ids[-7:], "other"):
        await submit(client, selector={"ids": [each]})
    await visit(page, client, "workers?search=spot")
    await page.get_by_label("Select this page").check()
    await button(page, "Select all 1,200").click()

    await button(page, "Pause").click()

    await expect(impact(page)).to_contain_text("7 queued tasks would be left")
    await expect(impact(page).get_by_role("listitem").last).to_have_text("2 more in smaller queues")
