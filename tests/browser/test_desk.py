"""A person who signs in with a worker's token."""

import re

import pytest
from playwright.async_api import expect

from tests.browser.dashboard import button, card, confirm, dialog, notice, row, rows, sign_in
from tests.support.client import Client
from tests.support.delegations import Desk
from tests.support.tasks import able, read_task, submit, until_task
from tests.support.waiting import eventually
from tests.support.workers import read, register


@pytest.fixture
async def person(client):
    await register(client, "approver", kind="HUMAN", capabilities=able("approve"), readinessTtlSeconds=12)
    return Client(
        client.gateway, (await client.mutate("createWorkerToken", "secret", workerId="approver"))["secret"]
    )


@pytest.fixture
async def task(client):
    return await submit(client, "May I?", {"capabilities": ["approve"]}, title="Release 7")


async def take(page, person):
    await sign_in(page, person)
    await button(page, "I am available").click()
    await button(row(page, "Release 7"), "Take").click()
    await expect(card(page, "Release 7")).to_contain_text("May I?")


async def test_a_person_sees_only_their_tasks_and_why_they_cannot_take_one(page, client, person, task):
    await submit(client, selector={"capabilities": ["build"]}, title="Not for them")

    await sign_in(page, person)

    await expect(rows(page)).to_have_text([re.compile("Release 7")])
    await expect(button(page, "Take")).to_be_disabled()
    await expect(card(page, "Why you cannot take work")).to_contain_text("never reported")


async def test_a_task_is_taken_and_completed_even_from_another_tab(page, client, person, task):
    await take(page, person)
    tab = await page.context.new_page()
    await sign_in(tab, person)

    await button(tab, "Complete").click()
    await confirm(tab, "Complete", Result="yes\n")

    assert (await until_task(client, task, "COMPLETED"))["result"] == "yes"
    await expect(card(page, "Release 7")).to_have_count(0)


async def test_a_task_is_handed_back_at_no_cost(page, client, person, task):
    await take(page, person)

    await button(page, "Hand back").click()

    await expect(button(row(page, "Release 7"), "Take")).to_be_enabled()
    assert await read_task(client, task, "state failures") == {"state": "QUEUED", "failures": 0}


async def test_an_open_page_renews_its_runs_and_its_readiness(page, client, person, task):
    selection = "readiness { fence } runs { claim { expiresAt } }"
    await take(page, person)
    before = await read(client, "approver", selection)

    await page.reload()

    async def both_have_moved():
        now = await read(client, "approver", selection)
        return now["readiness"] != before["readiness"] and now["runs"] and now["runs"] != before["runs"]

    await eventually(both_have_moved)


async def test_a_task_that_another_took_first_is_refused_with_the_reason(page, client, person, task):
    rival = await Desk.open(client, capabilities=able("approve"))
    await sign_in(page, person)
    await button(page, "I am available").click()
    await expect(button(page, "Take")).to_be_enabled()

    async def let_the_rival_go_first(route):
        if "beginRun" in route.request.post_data:
            await rival.begin()
        await route.continue_()

    await page.route("**/graphql", let_the_rival_go_first)
    await button(page, "Take").click()

    await expect(notice(page).get_by_role("alert")).to_contain_text("taken")


async def test_a_person_is_told_that_their_task_was_cancelled_and_keeps_what_they_typed(
    page, client, person, task
):
    await take(page, person)
    await button(page, "Complete").click()
    await page.get_by_label("Result").fill("Half an answer")

    await client.mutate("cancelTask", id=task["id"])

    await expect(dialog(page)).to_contain_text("is taken from you within 10 seconds")
    await expect(dialog(page)).to_contain_text("Release 7 is no longer yours. It was cancelled.")
    await expect(page.get_by_label("Result")).to_have_value("Half an answer")
    await button(page, "Close").click()
    await expect(notice(page)).to_contain_text("It was cancelled.")
