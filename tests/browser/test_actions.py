"""What an operator does in the dashboard."""

from playwright.async_api import expect

from tests.browser.dashboard import (
    button,
    card,
    confirm,
    dialog,
    open_section,
    open_worker,
    row,
    sign_in,
    title,
)
from tests.support.delegations import Desk
from tests.support.pools import succeeded_with
from tests.support.workers import WORKER_FIELDS, read, register, report

MARKUP = '<img src=x onerror="throw 1"><b>bold</b> &amp; \x1b[31mred'


async def stored(client, id):
    return await read(client, id, WORKER_FIELDS)


async def tab_to(page, target):
    await expect(target).to_be_visible()
    for _ in range(20):
        await page.keyboard.press("Tab")
        if await target.evaluate("element => element === document.activeElement"):
            break
    await expect(target).to_be_focused()


async def test_a_worker_is_paused_and_resumed(page, client):
    await Desk.open(client, id="builder")
    await open_worker(page, client, "builder")

    await button(page, "Pause").click()
    await confirm(page, "Pause")
    await expect(card(page, "Eligibility")).to_contain_text("It has been paused")
    assert (await stored(client, "builder"))["status"] == "PAUSED"

    await button(page, "Resume").click()
    await expect(card(page, "Eligibility")).to_contain_text("Can bid")
    assert (await stored(client, "builder"))["status"] == "ACTIVE"


async def test_a_reader_is_offered_no_action(page, tenant, client):
    await register(client, "builder")
    await open_worker(page, await tenant.client("monitor", ["READ"]), "builder")

    for action in ["Pause", "Disable", "Edit"]:
        await expect(button(page, action)).to_be_disabled()
    await expect(
        page.get_by_text("Changing its status needs MODERATE, or to be owner with WRITE.")
    ).to_be_visible()


async def test_a_version_conflict_is_explained_and_saving_again_keeps_both_edits(page, client):
    worker = await register(client, "builder", maxConcurrent=1)
    await open_worker(page, client, "builder")
    await button(page, "Edit").click()
    await page.get_by_label("Name").fill("Nightly builder")
    rival = {"id": "builder", "expectedVersion": worker["recordVersion"], "maxConcurrent": 7}
    succeeded_with(await client.mutate("updateWorker", "worker { id }", **rival), "worker")

    await button(page, "Save").click()
    await expect(page.get_by_role("alert")).to_contain_text("Someone else changed this worker")
    await expect(card(page, "Details")).to_contain_text("0 of 7")
    assert (await stored(client, "builder"))["displayName"] is None

    await button(page, "Save").click()
    await expect(title(page)).to_have_text("Nightly builder")
    await expect(page.get_by_role("alert")).to_have_count(0)
    assert (await stored(client, "builder"))["concurrency"]["maxConcurrent"] == 7


async def test_a_delegation_is_stopped(page, client):
    desk = await Desk.open(client, id="builder")
    delegation, run = await desk.running("Build the release")
    await sign_in(page, client, "Delegations")
    await page.get_by_title(delegation["id"]).click()
    await expect(card(page, "Timeline")).to_contain_text("Build the release")

    await button(page, "Stop").click()
    await expect(dialog(page)).to_contain_text("Its open children end too")
    assert (await desk.read(delegation))["state"] == "ACTIVE"
    await confirm(page, "Stop")
    await expect(title(page)).to_contain_text("Stopping")
    assert (await desk.read(delegation))["run"]["abortRequested"]

    await desk.settle(run, "ABORTED")
    await expect(title(page)).to_contain_text("Stopped")
    await expect(card(page, "Timeline").get_by_role("listitem").last).to_contain_text("EndedStopped")


async def test_markup_in_a_workers_name_id_and_reason_shows_as_text(page, client):
    id = "<b>a/b?c#d%</b>"
    injected = page.get_by_role("main").locator("img, b")
    await sign_in(page, client, "Live feed")
    await register(client, id, displayName=MARKUP)
    await report(client, id, 1, ready=False, reason="<b>busy</b>")

    await expect(page.get_by_role("listitem").first).to_contain_text(f"{MARKUP}Not ready: <b>busy</b>")
    await expect(injected).to_have_count(0)

    await open_section(page, "Workers")
    await expect(row(page, id).get_by_role("link")).to_have_text(MARKUP)
    await expect(injected).to_have_count(0)

    await row(page, id).get_by_role("link").click()
    await button(page, "Edit").click()
    await expect(title(page)).to_have_text(MARKUP)
    await expect(page.get_by_label("Name")).to_have_value(MARKUP)
    await expect(card(page, "Eligibility")).to_contain_text("<b>busy</b>")
    await expect(injected).to_have_count(0)


async def test_the_keyboard_alone_signs_in_finds_a_worker_and_pauses_it(page, client):
    await register(client, "builder")
    await register(client, "tester")
    await page.goto(client.gateway.base_url)
    await expect(page.get_by_label("Token")).to_be_focused()
    await page.keyboard.insert_text(client.token)
    await page.keyboard.press("Enter")

    await tab_to(page, page.get_by_role("link", name="Workers", exact=True))
    await page.keyboard.press("Enter")
    await expect(row(page, "builder")).to_be_visible()
    await tab_to(page, page.get_by_label("Search"))
    await page.keyboard.type("test")
    await expect(row(page, "builder")).to_have_count(0)
    await expect(page.get_by_label("Search")).to_be_focused()

    await tab_to(page, page.get_by_role("link", name="tester"))
    await report(client, "tester", 1)
    await expect(row(page, "tester")).to_contain_text("Can bid")  # An update must not take the focus away.
    await page.keyboard.press("Enter")

    await tab_to(page, button(page, "Pause"))
    await page.keyboard.press("Space")
    await expect(page.get_by_label("Note")).to_be_focused()
    await page.keyboard.press("Enter")
    await expect(dialog(page)).to_have_count(0)
    await tab_to(page, button(page, "Resume"))
    assert (await stored(client, "tester"))["status"] == "PAUSED"
