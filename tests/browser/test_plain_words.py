"""What a page shows is exact, readable and in words."""

import pytest
from playwright.async_api import expect

from tests.browser.dashboard import button, card, open_section, row, sign_in, title, visit
from tests.streams.feeds import register_many
from tests.support.delegations import Desk
from tests.support.workers import change_many, register

OVERFLOWING = """() => [document.documentElement, ...document.querySelectorAll("td")]
    .filter(each => each.scrollWidth > each.clientWidth).map(each => each.textContent)"""


async def test_a_pool_whose_driver_fails_says_that_it_refuses(page, make_pool):
    pool = await make_pool()
    pool.provider.inject("provision", "fail")
    await sign_in(page, pool.client, "Pools")

    await pool.ask()

    await expect(card(page, pool.name)).to_contain_text("The driver failed to provision")
    await expect(card(page, pool.name)).not_to_contain_text("Running")


async def test_a_pool_past_its_cap_says_that_it_refuses_and_forecasts_nothing(page, make_pool):
    pool = await make_pool(spend={"max_worker_seconds": 1})
    await pool.acquire()

    await sign_in(page, pool.client, "Pools")

    await expect(card(page, pool.name)).to_contain_text("It refuses new leases: it has spent all that")
    await expect(card(page, pool.name)).not_to_contain_text("Running")
    await expect(card(page, pool.name)).not_to_contain_text("At this rate")


async def test_a_waiting_delegation_says_why(page, client):
    await register(client, "builder")
    delegation = await Desk(client, "builder").start()

    await visit(page, client, f"delegations/{delegation['id']}")

    await expect(card(page, "Why it waits")).to_contain_text("builder could do it, but cannot bid: not ready")


async def test_a_delegation_that_failed_on_its_childs_spend_shows_what_was_committed(page, client):
    desk, helper = await Desk.open(client), await Desk.open(client)
    delegation, run = await desk.running(budget={"tokens": 10_000}, lifecycle="ASSIGNMENT")
    await helper.start(parentRunId=run["id"], budget={"tokens": 8_000}, detached=True)
    await desk.carry_on(run, usage={"tokens": 2_500})
    await desk.settle(run, "ABORTED")

    await visit(page, client, f"delegations/{delegation['id']}")

    await expect(card(page, "How it ended")).to_contain_text("It spent its budget.")
    await expect(card(page, "Details")).to_contain_text("10,500 of 10,0002,500 its own")


async def test_a_reader_is_told_what_is_hidden_and_what_stopping_needs(page, tenant, client):
    delegation = await (await Desk.open(client)).start("secret")

    await visit(page, await tenant.client("monitor", ["READ"]), f"delegations/{delegation['id']}")

    await expect(card(page, "Timeline")).to_contain_text("Its content is hidden from this token")
    await expect(button(page, "Stop")).to_be_disabled()
    await expect(page.get_by_text("This needs MODERATE, or to be owner with DISPATCH.")).to_be_visible()


async def test_a_long_integer_keeps_its_digits(page, client):
    delegation = await (await Desk.open(client)).start({"order": 1234567890123456789})

    await visit(page, client, f"delegations/{delegation['id']}")

    await expect(card(page, "Timeline")).to_contain_text("1234567890123456789")


@pytest.mark.parametrize("name", ["   ", "\N{ZERO WIDTH SPACE}"])
async def test_a_name_that_shows_as_nothing_gives_way_to_the_id(page, client, name):
    await register(client, "builder", displayName=name)
    await sign_in(page, client, "Workers")

    await page.get_by_role("link", name="builder").click()

    await expect(title(page)).to_have_text("builder")


async def test_codes_are_put_in_words_and_nearly_all_is_not_all(page, client):
    ids = await register_many(client, 1_000)
    await change_many(client, "setWorkersStatus", {"ids": ids[-4:]}, status="PAUSED")
    await sign_in(page, client)

    await expect(page.locator(".tile").filter(has_text="Not ready")).to_contain_text("99.6% of the fleet")
    await expect(page.locator(".tile").filter(has_text="Paused")).to_contain_text("0.4% of the fleet")
    await open_section(page, "Workers")
    await expect(row(page, ids[0])).to_contain_text("It has never reported.")


@pytest.mark.parametrize("width", [1150, 375])
async def test_no_cell_runs_into_its_neighbour_and_no_column_is_dropped(page, client, width):
    desk = await Desk.open(client, displayName="A-very-long-name-with-no-space-in-it-" * 3)
    delegation, run = await desk.running()
    await desk.start(parentRunId=run["id"])
    await page.set_viewport_size({"width": width, "height": 800})
    await sign_in(page, client)

    for address in ("delegations", f"delegations/{delegation['id']}", "workers"):
        await page.goto(f"{client.gateway.base_url}/#/{address}")
        main = page.locator(f"main[data-key='#/{address}']")
        await expect(main.locator("tbody tr, [data-key='Children'] li").first).to_be_visible()
        assert await page.evaluate(OVERFLOWING) == []
    await expect(page.get_by_text("no ceiling")).to_be_visible()
