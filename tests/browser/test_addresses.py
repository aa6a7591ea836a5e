"""A view's whole state is in its address."""

import re

import pytest
from playwright.async_api import expect

from tests.browser.dashboard import button, open_section, rows, sign_in, title, visit
from tests.streams.feeds import register_many
from tests.support.delegations import Desk
from tests.support.workers import register

NO_SUCH_PAGE = "This address names a page that the list does not have."
NO_SUCH_CHOICE = "This address asks for “BOGUS”, which is not one of the choices here."


async def test_a_page_survives_a_reload_a_new_tab_and_a_visit_to_a_row(page, client):
    await register_many(client, 110)
    await sign_in(page, client, "Workers")
    for first in (25, 50, 75):
        await button(page, "Next").click()
        await expect(rows(page).first).to_contain_text(f"worker-{first:04}")
    shared = page.url

    await page.reload()
    await page.get_by_role("link", name="worker-0075").click()
    await expect(title(page)).to_have_text("worker-0075")
    await page.go_back()
    await expect(page.get_by_text("Page 4 · 110 in all")).to_be_visible()

    tab = await page.context.new_page()
    await tab.goto(shared)
    await tab.get_by_label("Token").fill(client.token)
    await button(tab, "Sign in").click()
    await button(tab, "Previous").click()
    await expect(rows(tab).first).to_contain_text("worker-0050")


async def test_a_filter_survives_a_reload(page, client):
    desk = await Desk.open(client)
    await desk.stop(await desk.start())
    await desk.start()
    await sign_in(page, client, "Delegations")
    await page.get_by_label("State").select_option("Stopped")

    await page.reload()

    await expect(page.get_by_label("State")).to_have_value("STOPPED")
    await expect(rows(page)).to_have_text([re.compile("Stopped")])


async def test_the_menu_clears_the_controls_with_the_list(page, client):
    await register(client, "builder")
    await register(client, "reviewer", kind="HUMAN")
    await sign_in(page, client, "Workers")
    await page.get_by_label("Search").fill("rev")
    await page.get_by_label("Kind").select_option("Human")
    await expect(rows(page)).to_have_count(1)

    await open_section(page, "Workers")

    await expect(rows(page)).to_have_count(2)
    await expect(page.get_by_label("Search")).to_have_value("")
    await expect(page.get_by_label("Kind")).to_have_value("")


async def test_a_mangled_address_gives_the_cause_and_a_way_out(page, client):
    await register(client, "builder")
    await visit(page, client, "workers?after=nonsense")
    await expect(page.get_by_role("alert")).to_contain_text(NO_SUCH_PAGE)

    await page.get_by_role("link", name="Reset this view").click()

    await expect(rows(page)).to_contain_text(["builder"])


@pytest.mark.parametrize(
    ("address", "problem"),
    [
        ("workers?kind=BOGUS", NO_SUCH_CHOICE),
        ("workers?eligibility=BOGUS", NO_SUCH_CHOICE),
        ("workers?order=BOGUS", NO_SUCH_CHOICE),
        ("workers?label=%3Deu", "A filter cannot be used. A label's key must not be empty."),
        ("workers?search=%00", "A filter cannot be used. The search has a character that is not allowed."),
        (
            f"workers?search={'9' * 2000}",
            "A filter cannot be used. The length of the search passes the limit",
        ),
        ("tasks?state=BOGUS", NO_SUCH_CHOICE),
        ("tasks?after=99999999999999999999", NO_SUCH_PAGE),
        ("delegations?state=BOGUS", NO_SUCH_CHOICE),
        ("delegations?after=x", NO_SUCH_PAGE),
        ("feed?topic=BOGUS", NO_SUCH_CHOICE),
        ("feed?held=x", NO_SUCH_PAGE),
        ("tokens?after=x", NO_SUCH_PAGE),
        ("workers/builder?after=x", NO_SUCH_PAGE),
    ],
    ids=lambda text: text[:30],
)
async def test_a_bad_filter_or_cursor_is_explained_in_plain_words(page, client, address, problem):
    await register(client, "builder")

    await visit(page, client, address)

    await expect(page.get_by_role("alert")).to_contain_text(problem)
    await expect(page.get_by_role("main")).not_to_contain_text(re.compile("No such|Counting|Loading"))


async def test_a_bad_cursor_does_not_deny_that_the_pool_exists(page, make_pool):
    pool = await make_pool()

    await visit(page, pool.client, f"pools/{pool.name}?queue=x")

    await expect(page.get_by_role("alert")).to_contain_text(NO_SUCH_PAGE)
    await expect(page.get_by_text("No such pool")).to_have_count(0)


async def test_turning_pages_faster_than_they_come_skips_none(page, client):
    await register_many(client, 110)
    await sign_in(page, client, "Workers")
    await button(page, "Next").click()
    await expect(rows(page).first).to_contain_text("worker-0025")

    await page.get_by_label("Pages").evaluate(
        "pager => [1, 2].forEach(place => pager.querySelectorAll('button')[place].click())"
    )

    await expect(rows(page).first).to_contain_text("worker-0000")
    await expect(page.get_by_text("Page 1 ")).to_be_visible()
