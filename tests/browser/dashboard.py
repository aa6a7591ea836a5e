"""Finding one's way around the dashboard."""

from playwright.async_api import expect


async def sign_in(page, client, section=None):
    """Follow a link that signs in, wait for the stream, and open a section."""
    await page.goto(f"{client.gateway.base_url}/#token={client.token}")
    await expect(status(page)).to_have_text("Live")
    if section:
        await open_section(page, section)


async def visit(page, client, address):
    """Sign in, and go to an address such as "workers?kind=HUMAN"."""
    await sign_in(page, client)
    await page.goto(f"{client.gateway.base_url}/#/{address}")


async def open_section(page, section):
    await page.get_by_role("navigation", name="Sections").get_by_role("link", name=section).click()
    await expect(title(page)).to_have_text(section)


async def open_worker(page, client, name):
    await sign_in(page, client, "Workers")
    await page.get_by_role("link", name=name).click()
    await expect(title(page)).to_have_text(name)


async def confirm(page, verb, **fields):
    """Fill in the open dialog, by its fields' labels, and send it."""
    for label, value in fields.items():
        await dialog(page).get_by_label(label, exact=True).fill(value)
    await button(dialog(page), verb).click()


async def through_every_page(scope, items):
    """Return the text of each item, on this page and all that follow."""
    texts = []
    while True:
        await expect(items.first).to_be_visible()
        texts += await items.all_text_contents()
        if not await button(scope, "Next").is_enabled():
            return texts
        first = await items.first.get_attribute("data-key")
        await button(scope, "Next").click()
        await expect(items.first).not_to_have_attribute("data-key", first)


def posts_from(page):
    """A list that gains the body of each post. Files, such as the icon, are fetched at any time."""
    bodies = []
    page.on("request", lambda request: request.method == "POST" and bodies.append(request.post_data))
    return bodies


def status(page):
    return page.get_by_role("status")


def dialog(page):
    return page.get_by_role("dialog")


def notice(page):
    return page.locator(".notice")


def rows(scope):
    return scope.locator("tbody tr")


def title(page):
    return page.get_by_role("heading", level=1)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def card(page, heading):
    return page.locator("section").filter(has=page.get_by_role("heading", name=heading, exact=True))
