"""Webhooks in the dashboard."""

import pytest
from playwright.async_api import expect

from tests.browser.dashboard import button, confirm, notice, rows, sign_in
from tests.browser.test_layout import widths_that_overflow
from tests.support.webhooks import allowing, create, listed, receiving, submit


@pytest.fixture
async def receiver():
    async with receiving() as receiver:
        yield receiver


@pytest.fixture
async def gateway(receiver, embed_gateway, database):
    """It stops before the receiver gives up its port."""
    return await embed_gateway(database, settings=allowing())


@pytest.fixture
def tenant(gateway):
    return gateway.tenant("default")


async def test_a_failing_webhook_is_noticed_explained_and_skipped_ahead(page, client, receiver):
    receiver.answer = lambda path: 200 if path == "/" else 503
    await create(client, receiver.url, "sound")
    await create(client, f"{receiver.url}hook?key=hush", "<b>billing")
    await sign_in(page, client)

    await submit(client)
    await expect(page.get_by_role("alert")).to_contain_text("1 webhook cannot deliver: <b>billing.")
    await page.get_by_role("link", name="See why").click()

    await expect(rows(page)).to_have_count(1)
    for words in ("<b>billing", "Failing", "since ", "503", receiver.url.rstrip("/")):
        await expect(rows(page)).to_contain_text(words)
    assert "hush" not in await page.content()
    assert await widths_that_overflow(page) == []

    await button(page, "Skip ahead").click()
    await confirm(page, "Skip ahead")
    await expect(page.get_by_text("No webhook matches")).to_be_visible()
    receiver.answer = 200
    await receiver.until_tasks(await submit(client), "/hook?key=hush")


async def test_a_pause_loses_nothing_and_a_deletion_asks_first(page, client, receiver):
    await create(client, receiver.url)
    await sign_in(page, client, "Webhooks")

    await button(page, "Pause").click()
    await expect(rows(page)).to_contain_text("Paused")
    missed = await submit(client)
    await button(page, "Resume").click()
    await expect(rows(page)).to_contain_text("Active")
    await receiver.until_tasks(missed)

    await button(page, "Delete").click()
    await confirm(page, "Delete")
    await expect(notice(page)).to_contain_text("Deleted hook.")
    await expect(page.get_by_text("No webhooks")).to_be_visible()
    assert await listed(client) == {}


async def test_one_that_stopped_itself_says_why_and_is_its_owners_to_resume(page, tenant, client, receiver):
    owner = await tenant.client("backend", scopes=["READ", "DISPATCH"])
    await create(owner, receiver.url)
    await sign_in(page, client, "Webhooks")

    await client.mutate("revokeToken", id=owner.token_id)

    await expect(rows(page)).to_contain_text("Stopped")
    await expect(rows(page)).to_contain_text("was revoked")
    await expect(button(page, "Resume")).to_be_disabled()
    await expect(button(page, "Resume")).to_have_attribute("title", "Only its owner, backend, may do this.")


async def test_one_that_fell_behind_the_log_can_only_skip_ahead(page, receiver, embed_gateway, database):
    settings = allowing(retention_days=2 / 86_400, prune_interval_ms=100)
    client = await (await embed_gateway(database, settings=settings)).tenant().client()
    receiver.answer = 500
    await create(client, receiver.url)
    await submit(client)
    await sign_in(page, client, "Webhooks")
    await expect(rows(page)).to_contain_text("It fell behind the retained change log. Skip ahead to go on.")
    receiver.answer = 200

    await button(page, "Resume").click()
    await expect(notice(page)).to_contain_text("The log no longer keeps all that it missed.")
    await button(page, "Skip ahead").click()
    await confirm(page, "Skip ahead")

    await expect(rows(page)).to_contain_text("Active")
    await receiver.until_tasks(await submit(client))
