"""A dialog belongs to its target and its page, keeps what was typed, and reports what happened."""

import pytest
from playwright.async_api import expect

from tests.browser.dashboard import (
    button,
    card,
    confirm,
    dialog,
    notice,
    open_worker,
    row,
    rows,
    sign_in,
    title,
    visit,
)
from tests.streams.feeds import register_many
from tests.support.delegations import Desk
from tests.support.pools import succeeded_with
from tests.support.workers import change_many, labelled, listed, read, register

PAUSED = {"statuses": ["PAUSED"]}


def named(page):
    return dialog(page).get_by_role("listitem")


async def update(client, id, **fields):
    version = (await read(client, id, "recordVersion"))["recordVersion"]
    payload = await client.mutate("updateWorker", "worker { id }", id=id, expectedVersion=version, **fields)
    succeeded_with(payload, "worker")


async def test_after_escape_a_dialog_is_for_what_is_selected_now(page, client):
    for id in ("a1", "a2", "b1"):
        await register(client, id, labels=labelled(rack=id[0]))
    await visit(page, client, "workers?label=rack=a")
    await expect(rows(page)).to_have_count(2)
    await page.get_by_label("Select this page").check()
    await button(page, "Drain").click()
    await page.get_by_label("Note").fill("Rack a")
    await page.keyboard.press("Escape")

    await page.goto(f"{client.gateway.base_url}/#/workers?label=rack=b")
    await page.get_by_label("Select b1").check()
    await button(page, "Drain").click()
    await expect(named(page)).to_have_text(["b1"])
    await expect(page.get_by_label("Note")).to_have_value("")
    await confirm(page, "Drain")

    await expect(notice(page)).to_contain_text("Draining 1 worker.")
    assert await listed(client, PAUSED) == ["b1"]


async def test_ticked_rows_that_leave_the_list_are_not_acted_on(page, client):
    ids = [(await register(client, f"w{number}"))["id"] for number in range(8)]
    await change_many(client, "setWorkersStatus", {"ids": ids}, status="PAUSED")
    await visit(page, client, "workers?eligibility=PAUSED")
    await page.get_by_label("Select this page").check()

    await change_many(client, "setWorkersStatus", {"ids": ids[2:]}, status="ACTIVE")
    await expect(page.get_by_text("2 selected")).to_be_visible()
    await button(page, "Archive").click()
    await confirm(page, "Archive")

    await expect(notice(page)).to_contain_text("Archived 2 workers.")
    assert await listed(client) == ids[2:]


@pytest.mark.parametrize("many", [40, 1000])
async def test_workers_that_come_while_the_dialog_is_open_are_not_acted_on(page, client, many):
    await register_many(client, many)
    await sign_in(page, client, "Workers")
    await page.get_by_label("Select this page").check()
    await button(page, f"Select all {many:,}").click()
    await button(page, "Pause").click()
    await expect(dialog(page)).to_contain_text(f"Pause {many:,} workers?")

    await register(client, "latecomer")
    await expect(page.get_by_text(f"{many + 1:,} in all")).to_be_visible()
    await confirm(page, "Pause")

    await expect(notice(page)).to_contain_text(f"Paused {many:,} workers.")
    assert await listed(client, {"statuses": ["ACTIVE"]}) == ["latecomer"]


async def test_back_closes_a_dialog_and_its_draft_shows_what_has_changed_since(page, client):
    await register(client, "builder", maxConcurrent=4)
    await open_worker(page, client, "builder")
    await button(page, "Edit").click()
    await page.get_by_label("Ceiling").fill("6")

    await page.go_back()
    await expect(title(page)).to_have_text("Workers")
    await expect(dialog(page)).to_have_count(0)
    await update(client, "builder", maxConcurrent=9)
    await page.go_forward()
    await page.reload()
    await button(page, "Edit").click()

    await expect(page.get_by_label("Ceiling")).to_have_value("6")
    await expect(dialog(page)).to_contain_text("Changed meanwhile from 4 to 9")


@pytest.mark.parametrize("end", ["Discard", "Submit", "Sign out"])
async def test_a_draft_outlasts_close_and_ends_when_it_is_discarded_sent_or_signed_out_of(page, client, end):
    await sign_in(page, client, "Tasks")
    await button(page, "Submit a task").click()
    await confirm(page, "Close", Title="Half a thought")
    await button(page, "Submit a task").click()
    await expect(page.get_by_label("Title")).to_have_value("Half a thought")

    if end == "Sign out":
        await button(page, "Close").click()
        await button(page, end).click()
        await sign_in(page, client, "Tasks")
    else:
        await button(dialog(page), end).click()
        await expect(dialog(page)).to_have_count(0)
    await button(page, "Submit a task").click()

    await expect(page.get_by_label("Title")).to_have_value("")


async def test_a_new_secret_stays_until_it_is_dismissed(page, tenant, client):
    await tenant.client("leaver")
    await sign_in(page, client, "Tokens")
    await button(page, "New token").click()
    await confirm(page, "Create", Principal="joiner")
    secret = page.locator(".secret")
    await expect(secret).to_be_visible()

    await button(row(page, "leaver"), "Revoke").click()
    await confirm(page, "Revoke")
    await expect(row(page, "leaver")).to_contain_text("Revoked")
    await page.get_by_role("link", name="Pools").click()
    await expect(title(page)).to_have_text("Pools")
    await expect(secret).to_be_visible()

    await button(notice(page).filter(has=secret), "Dismiss").click()
    await expect(secret).to_have_count(0)


async def test_two_operators_each_add_a_label(page, client):
    await register(client, "builder", labels=labelled(old="1", kept="1"))
    await open_worker(page, client, "builder")
    await button(page, "Edit").click()
    await page.get_by_label("Labels").fill("kept=1\nmine=1")

    await update(client, "builder", labels=labelled(old="1", kept="2", theirs="1"))
    await expect(dialog(page)).to_contain_text("Changed meanwhile")
    await confirm(page, "Save")
    await expect(page.get_by_role("alert")).to_contain_text("Save again")
    await confirm(page, "Save")

    await expect(notice(page)).to_contain_text("Saved.")
    assert (await read(client, "builder", "labels { key value }"))["labels"] == labelled(
        kept="2", mine="1", theirs="1"
    )


async def drain(page, minutes):
    await button(page, "Drain").click()
    await confirm(page, "Drain", **{"Deadline, in minutes": minutes})


async def test_a_drain_says_which_deadline_holds_and_nothing_that_it_does_not_know(page, client):
    await (await Desk.open(client, id="builder")).running("job")
    await open_worker(page, client, "builder")
    await drain(page, "30")
    await expect(notice(page)).to_contain_text("Draining builder until")
    await expect(card(page, "Eligibility")).to_contain_text("Its runs must end by")

    await drain(page, "60")
    await expect(notice(page)).to_contain_text("keeps its earlier deadline")

    await drain(page, "99999999")
    await expect(page.get_by_role("alert")).to_have_text("The deadline must be at most 525600.")

    await page.route("**/graphql", lambda route: route.abort(), times=1)
    await confirm(page, "Drain", **{"Deadline, in minutes": "5"})
    await update(client, "builder", displayName="Redrawn")
    await expect(title(page)).to_have_text("Redrawn")
    await expect(page.get_by_role("alert")).to_contain_text("may or may not have been done")


async def test_pausing_a_worker_that_has_just_been_archived_says_so(page, client):
    await register(client, "builder")
    await open_worker(page, client, "builder")
    await button(page, "Pause").click()

    await change_many(client, "archiveWorkers", {"ids": ["builder"]})
    await confirm(page, "Pause")

    await expect(page.get_by_role("alert")).to_have_text("Nothing was changed: it is archived.")
