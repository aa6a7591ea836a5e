"""What the Tokens page says of a token's life, before and after it is made."""

from datetime import timedelta

import pytest
from playwright.async_api import expect

from tests.browser.dashboard import button, confirm, dialog, notice, row, sign_in
from tests.support.workers import register

MAKER = ["WRITE"]


async def ask_for_a_worker_token(page, client):
    await register(client, "approver")
    await sign_in(page, client, "Tokens")
    await button(page, "New worker token").click()


async def create(page):
    await confirm(page, "Create", **{"Worker's id": "approver"})


async def expiry_of_the_worker_token(client):
    tokens = (await client.query("{ tokens { nodes { workerId expiresAt } } }"))["tokens"]["nodes"]
    [expiry] = [token["expiresAt"] for token in tokens if token["workerId"]]
    return expiry


async def test_an_expiring_maker_is_offered_no_longer_life_and_told_the_real_one(page, tenant):
    maker = await tenant.client(scopes=MAKER, lifetime=timedelta(hours=2))
    await ask_for_a_worker_token(page, maker)

    await expect(dialog(page).get_by_role("option")).to_have_text(["In an hour", "When your own token does"])
    await expect(dialog(page)).to_contain_text("It cannot outlast your own token, which expires on")
    foretold = await dialog(page).locator("time").get_attribute("datetime")
    await create(page)

    await expect(notice(page).locator("time")).to_have_attribute("datetime", foretold)
    assert await expiry_of_the_worker_token(maker) == foretold


async def test_a_maker_that_never_expires_is_told_that_its_revocation_ends_the_token(page, tenant):
    await ask_for_a_worker_token(page, await tenant.client(scopes=MAKER))

    await expect(dialog(page)).to_contain_text("It also ends if your own token is revoked.")
    await page.get_by_label("Expires").select_option("Never")
    await create(page)

    await expect(notice(page)).to_contain_text("It does not expire.")


async def test_a_manager_of_access_makes_one_that_outlasts_its_own(page, tenant):
    maker = await tenant.client(lifetime=timedelta(hours=2))
    await ask_for_a_worker_token(page, maker)

    await page.get_by_label("Expires").select_option("In a year")
    await expect(dialog(page)).not_to_contain_text("your own token")
    await create(page)

    await expect(notice(page)).to_contain_text("It expires on")
    expiry = await expiry_of_the_worker_token(maker)
    await expect(notice(page).locator("time")).to_have_attribute("datetime", expiry)


async def test_revoking_a_maker_says_that_its_worker_tokens_end_too(page, tenant, client):
    await tenant.client("team", MAKER)
    await sign_in(page, client, "Tokens")

    await button(row(page, "team"), "Revoke").click()

    await expect(dialog(page)).to_contain_text("Any worker tokens that it made end with it.")


@pytest.mark.parametrize(
    ("principal", "has_scope", "problem"),
    [
        (" ", True, "Principal must not be empty."),
        ("9" * 2000, True, "The length of Principal passes the limit"),
        ("scheduler", False, "Scopes must not be empty."),
    ],
    ids=["blank", "huge", "no scope"],
)
async def test_a_refused_field_is_named_as_the_dialog_names_it(page, client, principal, has_scope, problem):
    await sign_in(page, client, "Tokens")
    await button(page, "New token").click()
    await page.get_by_label("Read").set_checked(has_scope)

    await confirm(page, "Create", Principal=principal)

    await expect(dialog(page).get_by_role("alert")).to_contain_text(problem)
