"""Finding workers, changing many at once, and their tokens."""

import re

from playwright.async_api import expect

from tests.browser.dashboard import button, confirm, dialog, notice, row, rows, sign_in, visit
from tests.streams.feeds import register_many
from tests.support.client import Client
from tests.support.delegations import Desk
from tests.support.waiting import eventually
from tests.support.workers import change_many, labelled, listed, read, register
from tests.workers.steps import over_recipient


async def test_workers_that_cannot_bid_are_counted_filtered_and_sorted(page, client):
    await Desk.open(client, id="ready", labels=labelled(region="eu"))
    await register(client, "silent", labels=labelled(region="eu"))
    await register(client, "distant", labels=labelled(region="us"))
    await sign_in(page, client)

    await page.get_by_role("link", name="See who cannot").click()
    await expect(page.get_by_text("2 workers, of which 0 can bid")).to_be_visible()
    await page.get_by_role("link", name="region=eu").click()
    await expect(rows(page)).to_have_text([re.compile("silent.*Never")])

    await page.get_by_label("Eligibility").select_option("")
    await button(page, "Label: region=eu ×").click()
    await page.get_by_label("Order").select_option("Last seen first")
    await expect(rows(page)).to_have_count(3)
    await expect(rows(page).first).to_have_text(re.compile(r"ready.*\d+ s ago"))


async def test_a_recipients_load_is_followed(page, client):
    await client.mutate("putRecipient", ref="desk", available=True, maxConcurrent=9, current=1)
    await register(client, **over_recipient("desk"))
    await sign_in(page, client, "Workers")
    await expect(row(page, "desk")).to_contain_text("1 of 9")

    await client.mutate("putRecipient", ref="desk", current=5)

    await expect(row(page, "desk")).to_contain_text("5 of 9")


async def test_ticked_workers_are_paused_and_the_rest_are_accounted_for(page, tenant):
    mine, theirs = await tenant.client("me", ["WRITE"]), await tenant.client("them")
    for owner, id in ((mine, "active"), (mine, "noted"), (mine, "spared"), (theirs, "foreign")):
        await register(owner, id)
    await change_many(mine, "setWorkersStatus", {"ids": ["noted"]}, status="PAUSED", note="Bad disk")
    await sign_in(page, mine, "Workers")
    await page.get_by_label("Select this page").check()
    await page.get_by_label("Select spared").uncheck()

    await button(page, "Pause").click()
    await confirm(page, "Pause")

    await expect(notice(page)).to_contain_text("Paused 1 worker. 1 skipped")
    assert await listed(mine, {"statuses": ["PAUSED"]}) == ["active", "noted"]
    assert await read(mine, "noted", "statusNote") == {"statusNote": "Bad disk"}


async def test_all_that_match_are_drained_archived_and_brought_back(page, client):
    ids = await register_many(client, 60, labels=labelled(region="eu"))
    await register(client, "elsewhere")

    async def to_all_that_match(address, verb, report):
        await page.goto(f"{client.gateway.base_url}/#/workers?{address}")
        await expect(page.get_by_text("Page 1 · 60 in all")).to_be_visible()
        await page.get_by_label("Select this page").check()
        await button(page, "Select all 60").click()
        await button(page, verb).click()
        await expect(dialog(page)).to_contain_text("60 workers?")
        await confirm(page, verb)
        await expect(notice(page)).to_contain_text(report)

    await sign_in(page, client)
    await to_all_that_match("label=region=eu", "Drain", "Draining 60 workers.")
    assert await listed(client, {"statuses": ["PAUSED"]}) == ids
    await to_all_that_match("label=region=eu", "Archive", "Archived 60 workers.")
    assert await listed(client) == ["elsewhere"]
    await to_all_that_match("eligibility=ARCHIVED", "Resume", "Resumed 60 workers.")
    assert len(await listed(client, {"statuses": ["ACTIVE"]})) == 61


async def test_a_token_is_made_shown_once_and_revoked(page, client):
    await sign_in(page, client, "Tokens")
    await button(page, "New token").click()
    await page.get_by_label("Dispatch").check()
    await confirm(page, "Create", Principal="scheduler")
    made = Client(client.gateway, await notice(page).locator("pre").text_content())
    viewer = (await made.query("{ viewer { principal scopes } }"))["viewer"]
    assert viewer == {"principal": "scheduler", "scopes": ["READ", "DISPATCH"]}

    await button(row(page, "scheduler"), "Revoke").click()
    await confirm(page, "Revoke")

    await expect(row(page, "scheduler")).to_contain_text("Revoked")
    await button(notice(page).filter(has=page.locator(".secret")), "Dismiss").click()
    await expect(page.locator(".secret")).to_have_count(0)
    assert made.token not in await page.content()

    async def is_refused():
        return (await made.post("{ cursor }")).status_code == 401

    await eventually(is_refused)


async def test_a_worker_gets_a_token_of_its_own(page, client):
    await register(client, "approver")
    await sign_in(page, client, "Tokens")
    await button(page, "New worker token").click()

    await confirm(page, "Create", **{"Worker's id": "approver"})

    made = Client(client.gateway, await notice(page).locator("pre").text_content())
    assert await made.query("{ viewer { workerId } }") == {"viewer": {"workerId": "approver"}}


async def test_a_reader_is_told_what_seeing_tokens_needs(page, tenant):
    await visit(page, await tenant.client("monitor", ["READ"]), "tokens")

    await expect(page.get_by_text("needs the scope MANAGE_ACCESS")).to_be_visible()
