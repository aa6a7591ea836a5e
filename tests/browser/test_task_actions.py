"""Editing, messaging, retrying and cancelling one task."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.async_api import expect

from tests.browser.dashboard import button, card, confirm, dialog, notice, posts_from, title, visit
from tests.browser.test_uncertain_actions import lose_the_answer
from tests.support.delegations import Desk
from tests.support.tasks import read_task, submit
from tests.support.workers import labelled

SELECTOR = "selector { ids kinds capabilities owners labels { key values } }"


@pytest.fixture
def context_options():
    return {"timezone_id": "Asia/Kolkata"}


async def ask(page, client, task, verb):
    await visit(page, client, f"tasks/{task['id']}")
    await button(page, verb).click()
    await expect(dialog(page)).to_be_visible()


async def test_all_that_can_be_changed_is_edited(page, client):
    task = await submit(client, selector={"capabilities": ["welsh"]})
    day = (datetime.now(UTC) + timedelta(days=3)).date()
    await ask(page, client, task, "Edit")

    await page.get_by_label("Human").check()
    typed = {
        "Title": "Refund",
        "Priority": "\N{MINUS SIGN}\N{FULLWIDTH DIGIT SEVEN}",
        "Not before": f"{day} 09:30",
        "Deadline": f"{day}T12:00Z",
        "Task's labels": "desk=billing",
        "Capabilities": "",
        "Worker's labels": "region=eu, region=us",
        "Worker's id": "ann, bob",
        "Worker's owner": "ops",
    }
    await confirm(page, "Save", **typed)

    await expect(notice(page)).to_contain_text("Saved.")
    saved = await read_task(
        client, task, f"title priority notBefore deadline labels {{ key value }} {SELECTOR}"
    )
    assert saved.pop("notBefore").startswith(f"{day}T04:00:00")
    assert saved.pop("deadline").startswith(f"{day}T12:00:00")
    assert saved == {
        "title": "Refund",
        "priority": -7,
        "labels": labelled(desk="billing"),
        "selector": {
            "ids": ["ann", "bob"],
            "kinds": ["HUMAN"],
            "capabilities": None,
            "owners": ["ops"],
            "labels": [{"key": "region", "values": ["eu", "us"]}],
        },
    }
    await button(page, "Edit").click()
    await expect(page.get_by_label("Not before")).to_have_value(f"{day} 09:30:00")


async def test_an_edit_keeps_anothers_changes_and_conditions_that_it_cannot_show(page, client):
    odd = {"labels": [{"key": "city", "values": ["Paris, Texas"]}]}
    task = await submit(client, selector=odd, labels=labelled(a="1"))
    await ask(page, client, task, "Edit")
    await expect(dialog(page)).to_contain_text("stay as they are: Worker's labels")
    await page.get_by_label("Task's labels").fill("a=1\nmine=2")
    await page.get_by_label("Capabilities").fill("billing")
    theirs = {"labels": labelled(a="1", theirs="3"), "priority": 9, "selector": odd | {"owners": ["ops"]}}
    await client.mutate("updateTask", id=task["id"], **theirs)

    await confirm(page, "Save")

    await expect(notice(page)).to_contain_text("Saved.")
    assert await read_task(client, task, f"priority labels {{ key value }} {SELECTOR}") == {
        "priority": 9,
        "labels": labelled(a="1", mine="2", theirs="3"),
        "selector": odd | {"ids": None, "kinds": None, "capabilities": ["billing"], "owners": ["ops"]},
    }


@pytest.mark.parametrize(
    ("field", "typed", "message"),
    [
        ("Priority", "", "The priority is blank"),
        ("Deadline", "", "The deadline is blank"),
        ("Deadline", "99999999", "The deadline must be a date and time"),
        ("Not before", "2030-02-31 09:00", "must be a date and time"),
    ],
)
async def test_a_mistake_in_an_edit_is_named_and_not_sent(page, client, field, typed, message):
    await ask(page, client, await submit(client, priority=5), "Edit")
    sent = posts_from(page)

    await confirm(page, "Save", **{field: typed})

    await expect(page.get_by_role("alert")).to_contain_text(message)
    assert not any("mutation" in body for body in sent)


async def test_a_message_is_text_unless_json_is_chosen_and_is_sent_once(page, client):
    task = await submit(client)
    await ask(page, client, task, "Send a message")
    await confirm(page, "Send")
    await expect(page.get_by_role("alert")).to_contain_text("The message is empty")
    await lose_the_answer(page)
    await confirm(page, "Send", Message="1.10")
    await expect(page.get_by_role("alert")).to_contain_text("may or may not")
    await confirm(page, "Send")
    await expect(notice(page)).to_contain_text("in the task's inbox")

    await button(page, "Send a message").click()
    await page.get_by_label("Send as").select_option("JSON")
    await confirm(page, "Send", Message='{"order": 1234567890123456789}')

    await expect(card(page, "Messages")).to_contain_text("1234567890123456789")
    messages = (await read_task(client, task, "messages { body }"))["messages"]
    assert [each["body"] for each in messages] == ["job", "1.10", {"order": 1234567890123456789}]


@pytest.mark.parametrize(
    ("verb", "send", "typed", "outcome"),
    [
        ("Cancel task", "Cancel task", {}, "The task was not cancelled"),
        ("Edit", "Save", {"Title": "Late"}, "Nothing was saved"),
        ("Send a message", "Send", {"Message": "Late"}, "The message was not sent"),
    ],
)
async def test_an_action_on_a_task_that_has_just_completed_says_so(page, client, verb, send, typed, outcome):
    desk, task = await Desk.open(client), await submit(client)
    run = await desk.begin()
    await ask(page, client, task, verb)
    await desk.settle(run)

    await confirm(page, send, **typed)

    await expect(page.get_by_role("alert")).to_have_text(f"{outcome}: it has completed.")


async def test_a_running_task_is_only_asked_to_abort(page, client):
    desk, task = await Desk.open(client), await submit(client)
    await desk.begin()
    await ask(page, client, task, "Cancel task")

    await confirm(page, "Cancel task")

    await expect(notice(page)).to_contain_text("Its run has been asked to abort")


async def test_a_task_is_cancelled_and_retried(page, client):
    await ask(page, client, await submit(client), "Cancel task")
    await confirm(page, "Cancel task")
    await expect(notice(page)).to_contain_text("it has been cancelled")

    await button(page, "Retry").click()
    await confirm(page, "Retry")

    await expect(notice(page)).to_contain_text("The task was retried. Now it is queued.")
    await expect(title(page)).to_contain_text("Queued")


async def test_a_retry_that_is_skipped_is_not_called_done(page, client):
    desk, task = await Desk.open(client), await submit(client, budget={"tokens": 10})
    await desk.settle(await desk.begin(), "FAILED", usage={"tokens": 11})
    await ask(page, client, task, "Retry")

    await confirm(page, "Retry")

    await expect(page.get_by_role("alert")).to_contain_text(re.compile("was not retried.*spent its budget"))


async def test_a_retry_sent_again_after_a_lost_answer_runs_the_task_once(page, client):
    desk, task = await Desk.open(client), await submit(client)
    await desk.settle(await desk.begin(), "FAILED")
    await ask(page, client, task, "Retry")
    await lose_the_answer(page)
    await confirm(page, "Retry")
    await expect(page.get_by_role("alert")).to_contain_text("may or may not")
    await desk.settle(await desk.begin(), "FAILED")

    await confirm(page, "Retry")

    await expect(notice(page)).to_contain_text("it had been retried already. Now it has failed.")
    await button(page, "Retry").click()
    await confirm(page, "Retry")
    await expect(notice(page)).to_contain_text("The task was retried.")
