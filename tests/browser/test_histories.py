"""A history says what changed from what to what, which child, which worker, and why."""

import re

from playwright.async_api import expect

from tests.browser.dashboard import card, sign_in, title, visit
from tests.support.delegations import Desk
from tests.support.tasks import submit
from tests.support.workers import change_many, labelled


def entry(scope, text):
    return scope.get_by_role("listitem").filter(has_text=text)


async def test_an_edit_and_an_escalation_say_from_what_to_what(page, client):
    escalation = {"afterSeconds": 1, "selector": {"kinds": ["HUMAN"], "capabilities": ["approve"]}}
    task = await submit(client, title="Refund", escalations=[escalation])
    await client.mutate("updateTask", id=task["id"], title="<b>Repay</b>", priority=5, labels=labelled(a="1"))

    await visit(page, client, f"tasks/{task['id']}")

    history = card(page, "History")
    await expect(entry(history, "Edited")).to_contain_text(
        "Title: Refund → <b>Repay</b>Labels: none → a=1Priority: 0 → 5by owner"
    )
    await expect(entry(history, "Escalated")).to_contain_text(
        "Open to: any worker → Human, approveby the gateway"
    )


async def test_a_task_that_moved_names_each_worker_and_why_its_run_ended(page, client):
    first, second = await Desk.open(client, id="first"), await Desk.open(client, id="second")
    task = await submit(client, retry={"maxAttempts": 1})
    await first.lose(await first.begin())
    await second.settle(await second.begin(), "FAILED")

    await visit(page, client, f"tasks/{task['id']}")

    await expect(card(page, "History").get_by_role("listitem")).to_contain_text(
        [
            "Submittedby owner",
            "Taken by firstwith a token of owner",
            "Queued again after its run on firstThe worker fell silent",
            "Taken by secondAttempt 2",
            "Ended on secondFailedIts run failed.",
        ]
    )
    await card(page, "History").get_by_role("link", name="first").first.click()
    await expect(title(page)).to_have_text("first")


async def test_a_report_names_the_child_and_leads_to_it(page, client):
    desk = await Desk.open(client, id="planner")
    parent, run = await desk.running()
    await submit(client, title="Ask the bank", selector={"ids": ["clerk"]}, parentRunId=run["id"])
    clerk = await Desk.open(client, id="clerk")
    await clerk.settle(await clerk.begin(), result="It is paid")

    await visit(page, client, f"delegations/{parent['id']}")

    report = entry(card(page, "Timeline"), "The child Ask the bank ended")
    await expect(report).to_contain_text(re.compile("Completed.*It is paid"))
    await report.get_by_role("link", name="Ask the bank").click()
    await expect(title(page)).to_contain_text("Ask the bank")


async def test_a_timeline_says_why_a_run_was_asked_to_abort_and_why_it_ended(page, client):
    desk = await Desk.open(client, id="builder")
    delegation, run = await desk.running(budget={"tokens": 10})
    await desk.carry_on(run, usage={"tokens": 11})
    await desk.settle(run, "ABORTED")

    await visit(page, client, f"delegations/{delegation['id']}")

    timeline = card(page, "Timeline")
    await expect(entry(timeline, "Asked builder to abort")).to_contain_text("The budget was spent.")
    await expect(entry(timeline, "The run on builder ended")).to_contain_text("AbortedThe budget was spent.")


async def test_a_drain_is_given_as_the_reason_to_abort(page, client):
    desk, task = await Desk.open(client, id="builder"), await submit(client)
    await desk.begin()
    await visit(page, client, f"tasks/{task['id']}")

    await change_many(client, "drainWorkers", {"ids": ["builder"]}, deadlineSeconds=0)

    await expect(entry(card(page, "History"), "Asked builder to abort")).to_contain_text("being drained")


async def test_a_tasks_delegation_shows_the_tasks_history_in_either_order(page, client):
    desk = await Desk.open(client, id="clerk")
    await submit(client)
    run = await desk.begin()
    await desk.carry_on(run, update="Half done")
    await desk.settle(run, result="Paid")

    await visit(page, client, f"delegations/{run['delegation']['id']}")

    steps = card(page, "Timeline").get_by_role("listitem")
    await expect(steps).to_contain_text(["Submitted", "Taken by clerk", "Half done", "Paid"])
    await page.get_by_label("Order").select_option("Newest first")
    await expect(steps.first).to_contain_text("Ended on clerk")


async def test_the_feed_names_the_worker_of_each_run_and_not_the_last(page, client):
    first, second = await Desk.open(client, id="first"), await Desk.open(client, id="second")
    await submit(client, title="Refund")
    await first.settle(await first.begin(), "ABORTED", requeue=True)
    await second.begin()

    await sign_in(page, client, "Live feed")

    await expect(entry(page, "Task Refund")).to_contain_text(
        ["Taken by second", "on firstThe work was handed back.", "Taken by first", "Submitted"]
    )
