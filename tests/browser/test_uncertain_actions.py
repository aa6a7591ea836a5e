"""An action happens once, shows that it is under way, and says only what is true."""

import asyncio

import pytest
from playwright.async_api import expect

from tests.browser.dashboard import (
    button,
    card,
    confirm,
    dialog,
    notice,
    open_worker,
    posts_from,
    sign_in,
    title,
    visit,
)
from tests.support.delegations import Desk
from tests.support.pools import succeeded_with
from tests.support.workers import change_many, labelled, read, register


async def lose_the_answer(page):
    async def send_and_drop(route):
        await route.fetch()
        await route.abort()

    await page.route("**/graphql", send_and_drop, times=1)


async def test_pausing_takes_a_note_and_disabling_keeps_it(page, client):
    await register(client, "builder")
    await open_worker(page, client, "builder")

    await button(page, "Pause").click()
    await confirm(page, "Pause", Note="Kernel upgrade")
    await expect(card(page, "Eligibility")).to_contain_text("paused: Kernel upgrade")
    await button(page, "Disable").click()
    await confirm(page, "Disable")

    await expect(card(page, "Eligibility")).to_contain_text("disabled: Kernel upgrade")


@pytest.mark.parametrize(
    ("before", "verb", "after"), [("ACTIVE", "Pause", "PAUSED"), ("PAUSED", "Resume", "ACTIVE")]
)
async def test_a_double_click_is_one_action(page, client, before, verb, after):
    await register(client, "builder")
    await change_many(client, "setWorkersStatus", {"ids": ["builder"]}, status=before)
    await open_worker(page, client, "builder")
    sent = posts_from(page)

    await button(page, verb).dblclick(delay=200)
    if verb == "Pause":
        await button(dialog(page), verb).dblclick(delay=200)

    await expect(card(page, "Details")).to_contain_text(after.title())
    await expect(dialog(page)).to_have_count(0)
    assert sum("mutation" in body for body in sent) == 1


async def test_a_save_that_hangs_shows_that_it_waits_and_is_sent_once(page, client):
    await register(client, "builder")
    await open_worker(page, client, "builder")
    held, release = [], asyncio.Event()

    async def hold(route):
        held.append(route)
        await release.wait()
        await route.continue_()

    await page.route("**/graphql", hold)
    await button(page, "Edit").click()
    await confirm(page, "Save", Name="Nightly")
    await expect(button(page, "Save")).to_have_attribute("aria-busy", "true")
    await page.get_by_label("Name").press("Enter")
    release.set()

    await expect(notice(page)).to_contain_text("Saved.")
    assert len(held) == 1


async def test_a_save_whose_answer_is_lost_may_be_sent_again(page, client):
    await register(client, "builder")
    await open_worker(page, client, "builder")
    await lose_the_answer(page)

    await button(page, "Edit").click()
    await confirm(page, "Save", Name="Nightly", Labels="zone = b\narea=a\n")
    await expect(page.get_by_role("alert")).to_contain_text("may or may not have been done")
    await expect(title(page)).to_have_text("Nightly")
    await confirm(page, "Save")

    await expect(notice(page)).to_contain_text("It has these values already.")
    await expect(page.get_by_role("alert")).to_have_count(0)


async def test_a_stop_that_never_arrives_is_not_called_done_and_its_error_goes_with_success(page, client):
    desk = await Desk.open(client)
    delegation = await desk.start()
    await visit(page, client, f"delegations/{delegation['id']}")
    await button(page, "Stop").click()
    await page.route("**/graphql", lambda route: route.abort(), times=1)

    await confirm(page, "Stop")
    await expect(page.get_by_role("alert")).to_contain_text("may or may not have been done")
    await confirm(page, "Stop")

    await expect(title(page)).to_contain_text("Stopped")
    await expect(page.get_by_role("alert")).to_have_count(0)


async def test_a_task_sent_again_after_a_lost_answer_is_submitted_once(page, client):
    await sign_in(page, client, "Tasks")
    await button(page, "Submit a task").click()
    await lose_the_answer(page)

    await confirm(page, "Submit", Title="Once")
    await expect(page.get_by_role("alert")).to_contain_text("may or may not")
    await confirm(page, "Submit")

    await expect(notice(page)).to_contain_text("Submitted Once.")
    assert await client.query("{ tasks { totalCount } }") == {"tasks": {"totalCount": 1}}


async def test_after_a_conflict_the_first_value_can_be_typed_back(page, client):
    worker = await register(client, "builder", maxConcurrent=4)
    await open_worker(page, client, "builder")
    await button(page, "Edit").click()
    await page.get_by_label("Ceiling").fill("6")
    rival = {"id": "builder", "expectedVersion": worker["recordVersion"], "maxConcurrent": 9}
    succeeded_with(await client.mutate("updateWorker", "worker { id }", **rival), "worker")

    await confirm(page, "Save")
    await expect(page.get_by_role("alert")).to_contain_text("Someone else changed")
    await expect(dialog(page)).to_contain_text("from 4 to 9")
    await expect(page.get_by_label("Ceiling")).to_have_value("6")
    await confirm(page, "Save", Ceiling="4")

    await expect(dialog(page)).to_have_count(0)
    assert await read(client, "builder", "concurrency { maxConcurrent }") == {
        "concurrency": {"maxConcurrent": 4}
    }


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"Ceiling": "1,5"}, "whole number"),
        ({"Ceiling": "-1"}, "at least 0"),
        ({"Labels": "eu"}, "key=value"),
    ],
)
async def test_a_wrong_value_is_named_and_nothing_typed_is_lost(page, client, fields, complaint):
    await register(client, "builder")
    await open_worker(page, client, "builder")
    await button(page, "Edit").click()

    await confirm(page, "Save", Name="Nightly", **fields)

    await expect(page.get_by_role("alert")).to_contain_text(complaint)
    await expect(page.get_by_label("Name")).to_have_value("Nightly")


async def test_labels_that_the_form_would_mangle_are_not_offered(page, client):
    await register(client, "builder", labels=labelled(motd="one\ntwo=2"))
    await open_worker(page, client, "builder")

    await button(page, "Edit").click()

    await expect(dialog(page)).to_contain_text("change those through the API")
    await expect(page.get_by_label("Labels")).to_have_count(0)
