"""Tasks, as an operator sees and steers them."""

import re

import pytest
from playwright.async_api import expect

from tests.browser.dashboard import button, card, confirm, dialog, notice, row, rows, sign_in, title, visit
from tests.support.delegations import Desk
from tests.support.tasks import able, submit
from tests.support.workers import labelled, register, report


async def test_a_task_is_submitted_and_its_page_follows_it_from_each_wait_to_its_result(page, client):
    await sign_in(page, client, "Tasks")
    await button(page, "Submit a task").click()
    await page.get_by_label("Send as").select_option("JSON")
    await confirm(
        page, "Submit", Title="Refund", Body='{"order": 1234567890123456789}', Capabilities=" billing, "
    )
    await notice(page).get_by_role("link", name="Refund").click()
    why = card(page, "Why it waits")
    await expect(why).to_contain_text("No worker matches")

    await register(client, "clerk", capabilities=able("billing"))
    await expect(why).to_contain_text("1 worker could do it, but cannot bid: 1 not ready.")
    await report(client, "clerk", 1)
    await expect(why).to_contain_text("has not asked")

    desk = Desk(client, "clerk")
    run = await desk.begin()
    assert run["messages"][0]["body"] == {"order": 1234567890123456789}
    await submit(client, title="Ask the bank", parentRunId=run["id"])
    await expect(card(page, "Where it stands")).to_contain_text("clerk has had it since")
    await expect(card(page, "Children")).to_contain_text("Ask the bank")

    await desk.settle(run, result="Paid")
    await expect(card(page, "How it ended")).to_contain_text("Paid")
    await expect(rows(card(page, "Runs"))).to_have_text([re.compile("clerk.*Completed")])


@pytest.mark.parametrize("body", ["[urgent] refund", "1.10", "null", '{"order": 1}', " two\n lines "])
async def test_a_body_is_text_unless_json_is_chosen(page, client, body):
    await sign_in(page, client, "Tasks")
    await button(page, "Submit a task").click()
    await page.get_by_label("Body").fill(body)
    await expect(page.get_by_text("This goes as text")).to_have_count(int(body.startswith("{")))

    await confirm(page, "Submit")

    await expect(notice(page)).to_contain_text("Submitted")
    assert await client.query("{ tasks { nodes { body } } }") == {"tasks": {"nodes": [{"body": body}]}}


async def test_a_submission_with_a_mistake_is_refused_in_plain_words_and_kept(page, client):
    await sign_in(page, client, "Tasks")
    await button(page, "Submit a task").click()
    await page.get_by_label("Send as").select_option("JSON")

    for mistake, message in [
        ({"Body": "{'order': 1}"}, "The body is not JSON"),
        ({"Body": "null"}, "The body cannot be null"),
        ({"Priority": " "}, "The priority is blank"),
        ({"Priority": "9" * 30}, "The priority must be at most 2147483647"),
        ({"Attempts": ""}, "The number of attempts is blank"),
        ({"Attempts": "0"}, "The number of attempts must be at least 1"),
        ({"Attempts": "5000"}, "The number of attempts passes the limit of 1,000"),
    ]:
        await confirm(page, "Submit", **{"Body": "[1]", "Priority": "0", "Attempts": "1"} | mistake)
        await expect(page.get_by_role("alert")).to_contain_text(message)

    await page.keyboard.press("Escape")
    await expect(dialog(page)).to_have_count(0)
    await button(page, "Submit a task").click()
    await expect(page.get_by_label("Attempts")).to_have_value("5000")
    assert await client.query("{ tasks { totalCount } }") == {"tasks": {"totalCount": 0}}


async def test_labels_are_separated_by_commas_and_a_task_is_found_by_its_id_as_it_is_shown(page, client):
    await submit(client)
    await sign_in(page, client, "Tasks")
    await button(page, "Submit a task").click()
    await confirm(page, "Submit", **{"Task's labels": "a=1, b=x,y , c=3,"})

    await page.get_by_label("Search").fill(await notice(page).get_by_role("link").text_content())

    await expect(rows(page)).to_have_count(1)
    newest = (await client.query("{ tasks { nodes { labels { key value } } } }"))["tasks"]["nodes"][0]
    assert newest["labels"] == labelled(a="1", b="x,y", c="3")


async def test_a_failure_shows_its_result_and_when_the_retry_is_due(page, client):
    desk = await Desk.open(client)
    task = await submit(client, retry={"maxAttempts": 3, "backoffMs": 200_000})
    await desk.settle(await desk.begin(), "FAILED", result={"error": "Disk full"})

    await visit(page, client, f"tasks/{task['id']}")

    await expect(card(page, "Why it waits")).to_contain_text(
        re.compile("not due until.*1 failure, of 3 allowed")
    )
    await expect(card(page, "Runs")).to_contain_text("Disk full")


async def test_the_list_is_searched_filtered_and_counted(page, client):
    await submit(client, title="Refund 1", labels=labelled(desk="billing"))
    await submit(client, title="Refund 2")
    await client.mutate("cancelTask", id=(await submit(client, title="Invoice"))["id"])
    await sign_in(page, client, "Tasks")
    await expect(rows(page)).to_contain_text(["Invoice", "No worker matches", "Refund 1"])

    await page.get_by_label("State").select_option("Cancelled (1)")
    await expect(rows(page)).to_have_text([re.compile("Invoice")])
    await page.get_by_label("State").select_option("")
    await page.get_by_label("Search").fill("refund")
    await expect(page.get_by_text("2 tasks")).to_be_visible()
    await page.get_by_label("Label").fill("desk = billing")
    await page.keyboard.press("Enter")
    await expect(rows(page)).to_have_text([re.compile("Refund 1")])


async def test_the_overview_leads_from_a_queue_to_its_tasks_and_its_workers(page, client):
    await register(client, "clerk", capabilities=able("billing"), labels=labelled(region="eu"))
    await register(client, "other", capabilities=able("billing"))
    await submit(
        client, selector={"capabilities": ["billing"], "labels": [{"key": "region"}]}, title="Refund"
    )
    await submit(client, selector={"capabilities": ["welsh"]}, title="Translate")
    await sign_in(page, client)
    await expect(row(page, "welsh")).to_contain_text("No worker matches")

    await row(page, "billing").get_by_role("link", name="0 of 1 can bid").click()
    await expect(title(page)).to_have_text("Workers")
    await expect(rows(page)).to_have_text([re.compile("clerk")])

    await page.go_back()
    await row(page, "billing").get_by_role("link", name="1 task").click()
    await expect(rows(page)).to_have_text([re.compile("Refund")])
