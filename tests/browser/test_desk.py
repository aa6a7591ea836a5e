"""A person who signs in with a worker's token."""

import re

import pytest
from playwright.async_api import expect

from tests.browser.dashboard import button, card, confirm, dialog, notice, row, rows, sign_in
from tests.browser.desk import answer, before_the_call, complete, send, take
from tests.support.delegations import Desk
from tests.support.tasks import able, read_task, submit, until_task
from tests.support.waiting import eventually
from tests.support.workers import read


async def test_a_person_sees_only_their_tasks_and_why_they_cannot_take_one(page, client, person, task):
    await submit(client, selector={"capabilities": ["build"]}, title="Not for them")

    await sign_in(page, person)

    await expect(rows(page)).to_have_text([re.compile("Release 7")])
    await expect(button(page, "Take")).to_be_disabled()
    await expect(card(page, "Why you cannot take work")).to_contain_text("You are away")


async def test_a_task_is_taken_and_completed_even_from_another_tab(page, client, person, task):
    await take(page, person)
    tab = await page.context.new_page()
    await sign_in(tab, person)

    await complete(tab, "yes\n")

    assert (await until_task(client, task, "COMPLETED"))["result"] == "yes"
    await expect(card(page, "Release 7")).to_have_count(0)
    await expect(notice(page)).to_contain_text("It was answered from another page.")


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

    await before_the_call(page, "beginRun", rival.begin)
    await button(page, "Take").click()

    await expect(notice(page).get_by_role("alert")).to_contain_text("taken")


async def test_a_delegation_is_taken_answered_and_followed_up(page, client, person, task):
    starter = Desk(client, "approver")
    await starter.start("Not this one")
    delegation = await starter.start("Which colour?")
    await take(page, person, "Which colour?")

    await complete(page, "Green")
    await expect(notice(page)).to_contain_text("stays open for further messages")
    assert (await starter.until(delegation, "IDLE"))["run"]["result"] == "Green"

    await starter.follow_up(delegation, "Which green?")
    await button(row(page, "Which green?"), "Take").click()
    await expect(page.locator(".message")).to_have_text(
        [re.compile("Which colour.*Green"), re.compile("Which green")]
    )
    await complete(page, "Olive")
    await expect(notice(page)).to_contain_text("You have answered")
    assert (await starter.until(delegation, "IDLE"))["run"]["result"] == "Olive"


async def test_an_assignment_is_completed(page, client, person):
    starter = Desk(client, "approver")
    delegation = await starter.start("Sign this", lifecycle="ASSIGNMENT")
    await take(page, person, "Sign this")

    await complete(page, "Signed")

    await expect(notice(page)).to_contain_text("You have completed Request")
    assert (await starter.until(delegation, "COMPLETED"))["run"]["result"] == "Signed"


@pytest.mark.parametrize("person", [None], indirect=True, ids=["readiness that never lapses"])
async def test_a_person_who_signs_out_cannot_bid(page, client, person):
    await sign_in(page, person)
    await button(page, "I am available").click()
    await expect(button(page, "I am away")).to_be_visible()

    await button(page, "Sign out").click()

    async def cannot_bid():
        return not (await read(client, "approver", "eligibility { canBid }"))["eligibility"]["canBid"]

    await eventually(cannot_bid)


async def test_signing_out_asks_and_then_hands_back_work_and_forgets_answers(page, client, person, task):
    await take(page, person)
    await answer(page).fill("Private thoughts")

    await button(page, "Sign out").click()
    await expect(dialog(page)).to_contain_text("hands back the work that you hold, and discards 1 answer")
    await confirm(page, "Sign out")

    assert (await until_task(client, task, "QUEUED"))["failures"] == 0
    assert (await read(client, "approver", "readiness { reason }"))["readiness"] == {"reason": "Away"}
    assert await page.evaluate("Object.keys(sessionStorage)") == []


async def test_a_sign_out_that_the_gateway_did_not_hear_says_so(page, person):
    await sign_in(page, person)
    await button(page, "I am available").click()
    await expect(button(page, "I am away")).to_be_visible()
    await page.route("**/graphql", lambda route: route.abort())

    await button(page, "Sign out").click()

    await expect(page.get_by_role("alert")).to_contain_text("may still count as available")
    assert await page.evaluate("Object.keys(sessionStorage)") == []


async def test_a_whole_job_is_done_by_keyboard_alone(page, client, person, task):
    async def press(control):
        await expect(control).to_be_enabled()
        for _ in range(20):
            if await control.evaluate("control => control === document.activeElement"):
                break
            await page.keyboard.press("Tab")
        await expect(control).to_be_focused()
        await page.keyboard.press("Enter")

    await page.goto(client.gateway.base_url)
    await expect(button(page, "Sign in")).to_be_visible()
    if not await page.locator("input:focus").count():
        await page.keyboard.press("Tab")
    await page.keyboard.type(person.token)
    await page.keyboard.press("Enter")
    await press(button(page, "I am available"))
    await press(button(page, "Take"))
    await expect(page.get_by_role("heading", name="Release 7")).to_be_focused()
    await send(client, task, "Only on Monday")
    await expect(card(page, "Release 7")).to_contain_text("Only on Monday")
    await press(button(page, "Mark as read"))
    await expect(answer(page)).to_be_focused()
    await page.keyboard.type("Yes,\non Monday")
    await press(button(page, "Complete"))

    await expect(notice(page)).to_contain_text("You have completed Release 7.")
    assert (await until_task(client, task, "COMPLETED"))["result"] == "Yes,\non Monday"
