"""What one needs next is in view, at any width and on a long page."""

from playwright.async_api import expect

from tests.browser.dashboard import button, card, confirm, notice, row, rows, sign_in, visit
from tests.streams.feeds import register_many
from tests.support.workers import register

PHONE = {"width": 390, "height": 700}
OVERFLOW = """() => Math.max(...[document.documentElement, ...document.querySelectorAll(".card")]
    .map((each) => each.scrollWidth - each.clientWidth))"""
IS_ON_TOP = """(element) => {
    const { x, y, width, height } = element.getBoundingClientRect();
    return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}"""


async def widths_that_overflow(page):
    found = []
    for width in (320, *range(600, 1201, 20)):
        await page.set_viewport_size({"width": width, "height": 700})
        if await page.evaluate(OVERFLOW):
            found.append(width)
    return found


async def test_tokens_fit_at_every_width(page, client):
    await client.mutate(
        "createToken", "secret", principal="scheduler", scopes=["READ"], expiresInSeconds=10**8
    )
    await sign_in(page, client, "Tokens")
    await expect(button(row(page, "scheduler"), "Revoke")).to_be_visible()

    assert await widths_that_overflow(page) == []


async def test_workers_fit_at_every_width(page, client):
    await register(
        client, "builder", labels=[{"key": "region", "value": "europe-north-1b"}], maxConcurrent=10
    )
    await sign_in(page, client, "Workers")
    await expect(row(page, "builder")).to_be_visible()

    assert await widths_that_overflow(page) == []


async def test_on_a_phone_a_notice_covers_no_button_of_the_selection(page, client):
    await register_many(client, 30)
    await page.set_viewport_size(PHONE)
    await sign_in(page, client, "Tokens")
    await button(page, "New token").click()
    await confirm(page, "Create", Principal="scheduler")
    await expect(notice(page)).to_be_visible()
    await page.get_by_role("link", name="Workers").click()

    await page.get_by_label("Select this page").check()

    selection = page.get_by_role("group", name="Selected workers")
    await expect(button(selection, "Archive")).to_be_visible()
    buttons = [*await selection.get_by_role("button").all(), *await notice(page).get_by_role("button").all()]
    assert [await each.text_content() for each in buttons if not await each.evaluate(IS_ON_TOP)] == []


async def test_next_shows_the_top_of_the_next_page(page, client):
    await register_many(client, 60)
    await sign_in(page, client, "Workers")

    await button(page, "Next").click()

    await expect(rows(page).first).to_contain_text("worker-0025")
    await expect(rows(page).first).to_be_in_viewport()


async def test_who_holds_a_machine_comes_into_view(page, make_pool):
    pool = await make_pool(max=12)
    for _ in range(12):
        await pool.acquire()
    await page.set_viewport_size(PHONE)
    await visit(page, pool.client, f"pools/{pool.name}")

    await page.get_by_role("link", name="Who holds it").last.click()

    holders = rows(card(page, "Active leases"))
    await expect(holders).to_have_count(1)
    await expect(holders).to_be_in_viewport()
