"""The chart and the tables of usage."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.async_api import expect

from muster.fleet.retention import prune
from tests.browser.dashboard import button, card, row, rows, sign_in, visit
from tests.browser.test_layout import widths_that_overflow
from tests.cli.test_usage import spend
from tests.execution.sites import open_site
from tests.support.workers import labelled
from tests.usage.firm import Firm


def tile(page, title):
    return page.locator(".tile").filter(has=page.get_by_text(title, exact=True)).locator("strong")


@pytest.fixture
async def with_history(database, embed_gateway):
    """Gives a client. Seven customers spent on each of three recent days. An older run was pruned."""
    async with open_site(database) as site:
        firm, now = Firm(site), datetime.now(UTC)
        firm.clock.time = now - timedelta(days=100)
        await firm.hire("desk")
        await firm.do("desk")
        firm.clock.time = now - timedelta(days=70)
        await firm.do("desk")
        for days in (3, 2, 1):
            firm.clock.time = (now - timedelta(days=days)).replace(hour=12)
            for number in range(1, 8):
                await firm.do(
                    "desk", {"costMicros": number * days * 10**6}, labels=labelled(customer=f"c{number}")
                )
        await prune(site.fleet, await firm.leader())

    async def start(**options):
        return await (await embed_gateway(database, **options)).tenant(firm.owner.tenant).client()

    return start


async def test_the_chart_and_its_tables_agree_with_the_runs(page, with_history):
    await sign_in(page, await with_history(), "Usage")
    await expect(tile(page, "Cost")).to_have_text("168.00")
    await page.get_by_label("And by the label").fill("customer")
    await page.keyboard.press("Enter")

    groups = card(page, "Groups")
    await expect(groups.locator("td[data-title=Cost]")).to_have_text([f"{6 * n}.00" for n in range(7, 0, -1)])
    await expect(page.get_by_label("Legend").get_by_role("listitem")).to_have_text(
        ["c7", "c6", "c5", "c4", "c3", "2 others"]
    )
    bars = page.get_by_role("img", name="Cost by day").locator("path.info")
    heights = await bars.evaluate_all("(bars) => bars.map((bar) => bar.getBBox().height)")
    assert heights == pytest.approx([100 * 7 * days / 84 for days in (3, 2, 1)], abs=0.01)
    await page.get_by_text("Table of days").click()
    totals = card(page, "Cost by day").locator("td[data-title=Total]")
    await expect(totals.filter(has_not_text="0.00")).to_have_text(["84.00", "56.00", "28.00"])
    await expect(page.get_by_role("note")).to_have_count(0)
    assert await widths_that_overflow(page) == []

    await page.get_by_label("Period").select_option("Between dates")
    await page.get_by_label("First day").fill(f"{datetime.now(UTC) - timedelta(days=80):%F}")
    await expect(page.get_by_role("note")).to_contain_text("may have been pruned")
    await page.get_by_label("Last day").fill("2020-01-01")
    await expect(page.get_by_role("alert")).to_contain_text("a last day that is not before it")


async def test_groups_that_are_too_many_for_each_day_are_still_listed(page, with_history):
    client = await with_history(settings={"gateway": {"limits": {"usage_rows": 10}}})

    await visit(page, client, "usage?label=customer")

    await expect(rows(card(page, "Groups"))).to_have_count(7)
    await expect(page.get_by_role("img", name="Cost by day").locator("path")).to_have_count(3)
    await expect(page.get_by_text("too many groups")).to_be_visible()


async def test_a_report_holds_any_amount_and_is_run_again_only_on_request(page, client):
    reports = []

    def note(frame):
        if "usage(" in frame:
            reports.append(frame)

    page.on("websocket", lambda socket: socket.on("framesent", note))
    await spend(client, ("<b>acme", 2**63 - 1))
    await visit(page, client, "usage?label=customer")
    await expect(row(page, "<b>acme")).to_contain_text("9,223,372,036,854.78")

    await spend(client, ("<b>acme", 2**63 - 1))
    await page.get_by_label("Chart").select_option("Runs")
    await expect(card(page, "Runs by day")).to_be_visible()
    await expect(tile(page, "Runs")).to_have_text("1")
    await button(page, "Refresh").click()

    await expect(tile(page, "Cost")).to_have_text("18,446,744,073,709.55")
    assert len(reports) == 2
    assert not any("live" in report for report in reports)


async def test_it_says_when_it_shows_only_ones_own_work(page, client, tenant):
    await spend(client, ("acme", 1))

    await sign_in(page, await tenant.client("ann", scopes=["READ"]), "Usage")

    await expect(page.get_by_text("Runs of your own work")).to_be_visible()
    await expect(page.get_by_text("No run ended in this period")).to_be_visible()
