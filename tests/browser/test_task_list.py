"""Finding tasks by how they ended, and retrying or cancelling all that match."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.async_api import expect

from tests.browser.dashboard import button, confirm, dialog, notice, rows, visit
from tests.browser.test_uncertain_actions import lose_the_answer
from tests.support.delegations import Desk, keyed
from tests.support.tasks import SUBMIT_MANY, read_task, submit
from tests.support.workers import labelled


@pytest.fixture
def context_options():
    return {"timezone_id": "Asia/Kolkata"}


async def ended(desk, title, outcome="FAILED", **fields):
    task = await submit(desk.client, selector={"ids": [desk.worker_id]}, title=title, **fields)
    await desk.settle(await desk.begin(), outcome)
    return task


async def states_of(client, *tasks):
    return [(await read_task(client, task))["state"] for task in tasks]


async def expect_titles(page, *titles):
    await expect(rows(page)).to_have_text([re.compile(f"^{title}") for title in titles])


async def test_tasks_are_found_by_how_and_where_they_ended_and_the_address_keeps_it(page, client):
    ann, bob = await Desk.open(client), await Desk.open(client)
    await ended(ann, "Ann failed")
    await ended(ann, "Ann did it", "COMPLETED")
    await ended(bob, "Bob failed")
    await visit(page, client, "tasks")
    await button(page, "More filters").click()

    await page.get_by_label("End reason").select_option("Run failed")
    await expect_titles(page, "Bob failed", "Ann failed")
    await page.get_by_label("Last worker").fill(ann.worker_id)
    await expect_titles(page, "Ann failed")
    await page.reload()
    await expect_titles(page, "Ann failed")
    await expect(page.get_by_label("End reason")).to_have_value("RUN_FAILED")

    await page.get_by_label("Definition version").fill("v2")
    await expect(page.get_by_text("No task matches")).to_be_visible()


async def test_children_are_left_out_or_shown_alone(page, client):
    desk = await Desk.open(client)
    await submit(client, title="Ticket")
    await submit(client, title="Approval", parentRunId=(await desk.begin())["id"])
    await visit(page, client, "tasks?children=none")
    await expect_titles(page, "Ticket")

    await page.get_by_label("Children").select_option("Only children")
    await expect_titles(page, "Approval")


async def test_tasks_are_found_by_when_they_ended(page, client):
    await ended(await Desk.open(client), "Ended")
    await submit(client, title="Open")
    await visit(page, client, "tasks?ended=15m")
    await expect_titles(page, "Ended")
    in_kolkata = datetime.now(UTC) + timedelta(hours=5, minutes=30)
    before, after = (f"{in_kolkata + timedelta(hours=hours):%Y-%m-%dT%H:%M}" for hours in (-1, 1))

    await page.get_by_label("Ended", exact=True).select_option("Between two times")
    await page.get_by_label("To", exact=True).fill(before)
    await expect(page.get_by_text("No task matches")).to_be_visible()
    await page.get_by_label("To", exact=True).fill(after)
    await expect_titles(page, "Ended")
    await page.get_by_label("From", exact=True).fill(after)
    await expect(page.get_by_text("No task matches")).to_be_visible()
    await page.reload()
    await expect(page.get_by_label("From", exact=True)).to_have_value(after)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("reason=TIRED", "This address asks for “TIRED”"),
        ("from=yesterday", "must be a date and time"),
    ],
)
async def test_a_bad_filter_is_named_and_offers_no_action(page, client, query, message):
    await submit(client, title="Open")
    await visit(page, client, f"tasks?{query}")

    await expect(page.get_by_role("alert")).to_contain_text(message)
    await expect(button(page, "Cancel all")).to_have_count(0)
    await page.get_by_role("link", name="Reset this view").click()
    await expect_titles(page, "Open")


async def test_retrying_all_touches_only_those_that_were_named(page, client):
    desk, batch = await Desk.open(client), labelled(batch="7")
    named = [await ended(desk, title, labels=batch) for title in ["One", "Two"]]
    others = [await ended(desk, "Done", "COMPLETED", labels=batch), await ended(desk, "Unlabelled")]
    await visit(page, client, "tasks?label=batch%3D7")

    await button(page, "Retry all").click()
    await expect(dialog(page).get_by_role("listitem")).to_have_text(["One", "Two"])
    late = await ended(desk, "Late", labels=batch)
    await confirm(page, "Retry 2 tasks")

    await expect(notice(page)).to_contain_text("Retried 2 tasks.")
    assert await states_of(client, *named) == ["QUEUED", "QUEUED"]
    assert await states_of(client, *others, late) == ["COMPLETED", "FAILED", "FAILED"]


async def test_retrying_all_again_after_a_lost_answer_and_a_reload_runs_nothing_twice(page, client):
    desk = await Desk.open(client)
    task = await ended(desk, "One")
    await visit(page, client, "tasks?ended=1h")
    await button(page, "Retry all").click()
    await expect(dialog(page)).to_be_visible()
    await lose_the_answer(page)
    await confirm(page, "Retry 1 task")
    await expect(page.get_by_role("alert")).to_contain_text("may or may not")
    await desk.settle(await desk.begin(), "FAILED")

    await page.reload()
    await button(page, "Retry all").click()
    await confirm(page, "Retry 1 task")

    await expect(notice(page)).to_contain_text("Nothing was changed. Left alone 1 that had been retried")
    assert await states_of(client, task) == ["FAILED"]


async def test_cancelling_all_reaches_every_page_and_counts_what_it_skipped(page, client):
    desk = await Desk.open(client)
    await submit(client)
    run = await desk.begin()
    await client.query(SUBMIT_MANY, inputs=[keyed({"selector": {}, "body": 1}) for _ in range(510)])
    await visit(page, client, "tasks")

    await button(page, "Cancel all").click()
    await expect(dialog(page)).to_contain_text("Cancel 511 tasks?")
    late = await submit(client)
    await desk.settle(run)
    await confirm(page, "Cancel 511 tasks")

    await expect(notice(page)).to_contain_text(re.compile("Cancelled 510 tasks.* 1 skipped"))
    assert await states_of(client, late) == ["QUEUED"]


async def test_a_label_that_is_typed_without_enter_is_in_force_before_any_action(page, client):
    await submit(client, title="Meant", labels=labelled(batch="8"))
    await submit(client, title="Bystander")
    await visit(page, client, "tasks")
    await button(page, "Cancel all").click()
    await expect(dialog(page)).to_contain_text("The list has no filter.")
    await page.keyboard.press("Escape")

    await page.get_by_label("Label", exact=True).press_sequentially("batch=8")
    await button(page, "Cancel all").focus()
    await expect_titles(page, "Meant")
    await button(page, "Cancel all").click()

    await expect(dialog(page).get_by_role("listitem")).to_have_text(["Meant"])


async def test_a_button_that_has_the_focus_does_not_turn_into_another(page, client):
    failed = await ended(await Desk.open(client), "Failed")
    await submit(client, title="Open")
    await visit(page, client, "tasks")
    await button(page, "Retry all").focus()

    await client.mutate("retryTasks", "changed", filter={"ids": [failed["id"]]})

    await expect(button(page, "Retry all")).to_have_count(0)
    await expect(button(page, "Cancel all")).not_to_be_focused()


async def test_the_dialog_says_first_how_many_retries_will_be_skipped(page, client):
    desk = await Desk.open(client)
    failed = await ended(desk, "Failed")
    await submit(client, budget={"tokens": 10})
    await desk.settle(await desk.begin(), "FAILED", usage={"tokens": 11})
    await visit(page, client, "tasks")

    await button(page, "Retry all").click()

    await expect(dialog(page)).to_contain_text("1 of them will be skipped")
    assert await states_of(client, failed) == ["FAILED"]
