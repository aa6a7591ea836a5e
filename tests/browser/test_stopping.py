"""The notice of a stop is what the gateway answered."""

import json

import pytest
from playwright.async_api import expect

from tests.browser.dashboard import button, confirm, dialog, notice, posts_from, title, visit
from tests.support.delegations import Desk


@pytest.mark.parametrize(
    ("outcome", "words"),
    [
        ("COMPLETED", "It had already completed, so nothing was stopped."),
        ("FAILED", "It had already ended, so nothing was stopped. Its run failed."),
    ],
)
async def test_stopping_a_delegation_that_has_just_ended_says_so(page, client, outcome, words):
    desk = await Desk.open(client)
    delegation, run = await desk.running(lifecycle="ASSIGNMENT")
    await visit(page, client, f"delegations/{delegation['id']}")
    await button(page, "Stop").click()
    await desk.settle(run, outcome, disposition="COMPLETED")

    await confirm(page, "Stop")

    await expect(notice(page)).to_contain_text(words)


async def test_a_stop_that_got_no_answer_is_sent_again_with_its_key(page, client):
    delegation = await (await Desk.open(client)).start()
    await visit(page, client, f"delegations/{delegation['id']}")
    await expect(title(page)).to_contain_text("Starting")
    posts = posts_from(page)
    await page.route("**/graphql", lambda route: route.abort())
    await button(page, "Stop").click()
    await confirm(page, "Stop")
    await expect(dialog(page)).to_contain_text("may or may not")
    await page.unroute("**/graphql")
    await button(dialog(page), "Close").click()
    await expect(dialog(page)).to_have_count(0)

    await button(page, "Stop").click()
    await confirm(page, "Stop")

    await expect(notice(page)).to_contain_text("It has stopped.")
    first, second = (json.loads(post)["variables"]["input"] for post in posts if "stopDelegation" in post)
    assert first["key"] == second["key"]
