"""Finding one's way around the dashboard."""

from playwright.async_api import expect


async def sign_in(page, client, section=None):
    """Follow a link that signs in, wait for the stream, and open a section."""
    await page.goto(f"{client.gateway.base_url}/#token={client.token}")
    await expect(page.get_by_role("status")).to_have_text("Live")
    if section:
        await open_section(page, section)


async def open_section(page, section):
    await page.get_by_role("navigation", name="Sections").get_by_role("link", name=section).click()
    await expect(title(page)).to_have_text(section)


async def open_worker(page, client, name):
    await sign_in(page, client, "Workers")
    await page.get_by_role("link", name=name).click()
    await expect(title(page)).to_have_text(name)


def title(page):
    return page.get_by_role("heading", level=1)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def card(page, heading):
    return page.locator("section").filter(has=page.get_by_role("heading", name=heading, exact=True))
