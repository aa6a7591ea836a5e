"""A person answers a task that has choices with one click, and never the wrong task or twice."""

import pytest
from playwright.async_api import expect

from tests.browser.dashboard import button, card, confirm, notice, posts_from, row, sign_in
from tests.browser.desk import approval, before_the_call, send
from tests.browser.test_layout import OVERFLOW, PHONE
from tests.support.delegations import Desk
from tests.support.tasks import able, read_task, until_task
from tests.support.workers import read

CHOICES = ["Approve", "Decline"]
ON_A_PHONE = {"viewport": PHONE, "has_touch": True, "is_mobile": True}


@pytest.fixture
async def task(client):
    return await approval(client, "Ship it on Friday?", choices=CHOICES)


@pytest.fixture
async def colleague(client):
    return await Desk.open(client, capabilities=able("approve"))


def decision(page, title="Release 7"):
    return page.locator(".decision").filter(has=page.get_by_role("heading", name=title, exact=True))


async def middle_of(target):
    box = await target.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


async def runs_of(client, task):
    runs = (await read_task(client, task, "runs { outcome result }"))["runs"]
    return [tuple(run.values()) for run in runs]


@pytest.mark.parametrize("context_options", [ON_A_PHONE])
async def test_one_tap_on_a_phone_answers_even_for_a_person_who_is_away(page, client, person, task):
    await sign_in(page, person)
    await expect(decision(page).get_by_text("Ship it on Friday?")).to_be_in_viewport(ratio=1)
    await expect(button(page, "Decline")).to_be_in_viewport(ratio=1)
    assert (await button(page, "Decline").bounding_box())["height"] >= 44
    await expect(card(page, "Why you cannot take work")).to_have_count(0)

    await button(page, "Decline").tap()

    await expect(decision(page)).to_contain_text("Answered: Decline")
    assert (await until_task(client, task, "COMPLETED"))["result"] == "Decline"
    assert (await read(client, "approver", "readiness { ready }"))["readiness"]["ready"] is False
    await button(page, "Clear the finished ones").tap()
    await expect(decision(page)).to_have_count(0)


@pytest.mark.parametrize("context_options", [ON_A_PHONE])
async def test_choices_are_text_and_fit_a_phone(page, client, person):
    choices = ["<img src=x onerror=alert(1)>", "__proto__", "Hand back", "W" * 100, "לא, תודה", "1"]
    task = await approval(client, choices=choices)
    await sign_in(page, person)

    await expect(decision(page).get_by_role("button")).to_have_text(choices)
    assert await page.evaluate(OVERFLOW) == 0
    await button(page, "1").tap()

    assert (await until_task(client, task, "COMPLETED"))["result"] == "1"


async def test_more_clicks_answer_nothing_more_since_every_task_keeps_its_place(page, client, person, task):
    following = await approval(client, title="Release 8", choices=CHOICES)
    await sign_in(page, person)
    await expect(button(decision(page), "Approve")).to_be_enabled()
    spot = await middle_of(button(decision(page), "Approve"))
    next_spot = await middle_of(button(decision(page, "Release 8"), "Approve"))
    posts = posts_from(page)

    urgent = await approval(client, title="Urgent", choices=CHOICES, priority=9)
    await expect(decision(page, "Urgent")).to_be_visible()
    await page.mouse.dblclick(*spot)
    await expect(decision(page)).to_contain_text("Answered: Approve")
    await page.mouse.click(*spot)

    assert await middle_of(button(decision(page, "Release 8"), "Approve")) == next_spot
    assert sum("beginRun" in post for post in posts) == 1
    assert [await runs_of(client, each) for each in (task, following, urgent)] == [
        [("COMPLETED", "Approve")],
        [],
        [],
    ]


async def test_a_button_that_has_just_moved_takes_no_click(page, client, person, task):
    following = await approval(client, title="Release 8", choices=CHOICES)
    await sign_in(page, person)
    await button(decision(page), "Approve").click()
    await expect(decision(page)).to_contain_text("Answered")
    spot = await middle_of(button(decision(page), "Approve"))
    await page.evaluate("const now = performance.now(); performance.now = () => now")

    await button(page, "Clear the finished ones").click()
    await expect(decision(page)).to_have_count(0)
    await page.mouse.click(*spot)

    await expect(notice(page)).to_contain_text("The page moved as you pressed, so nothing was sent.")
    assert await runs_of(client, following) == []


async def test_of_two_people_the_later_is_told(page, client, person, task, colleague):
    async def answer_first():
        await colleague.settle(await colleague.begin(), result="Decline")

    await sign_in(page, person)
    await before_the_call(page, "beginRun", answer_first)

    await button(page, "Approve").click()

    await expect(notice(page)).to_contain_text("Your answer was not sent.")
    await expect(decision(page)).to_contain_text("Someone else has answered it.")
    assert await runs_of(client, task) == [("COMPLETED", "Decline")]


@pytest.mark.parametrize("call", ["beginRun", "continueRun"])
async def test_a_task_that_is_cancelled_meanwhile_is_not_answered(page, client, person, task, call):
    await sign_in(page, person)
    await before_the_call(page, call, lambda: client.mutate("cancelTask", id=task["id"]))

    await button(page, "Approve").click()

    await expect(notice(page)).to_contain_text("Your answer was not sent.")
    await expect(decision(page)).to_contain_text("It was cancelled.")
    assert (await read_task(client, task))["state"] == "CANCELLED"


async def lose_once(page, mutation, *, arrives):
    losses = [mutation]

    async def lose(route):
        if not (losses and mutation in route.request.post_data):
            return await route.continue_()
        losses.clear()
        if arrives:
            await route.fetch()
        return await route.abort()

    await page.route("**/graphql", lose)


@pytest.mark.parametrize(("call", "arrives"), [("beginRun", True), ("settleRun", False)])
async def test_a_task_that_was_taken_but_not_answered_waits_on_its_card(
    page, client, person, task, call, arrives
):
    await sign_in(page, person)
    await lose_once(page, call, arrives=arrives)

    await button(page, "Approve").click()
    await expect(decision(page)).to_contain_text("You hold it.")
    await button(page.locator(".work"), "Decline").click()

    await expect(notice(page)).to_contain_text("You have answered “Decline” to Release 7.")
    await expect(decision(page)).to_contain_text("Answered: Decline")
    assert await runs_of(client, task) == [("COMPLETED", "Decline")]


async def test_an_answer_whose_receipt_is_lost_is_shown_to_have_arrived(page, client, person, task):
    await sign_in(page, person)
    await lose_once(page, "settleRun", arrives=True)

    await button(page, "Approve").click()

    await expect(decision(page)).to_contain_text("Answered: Approve")
    await expect(button(decision(page), "Decline")).to_be_disabled()
    assert await runs_of(client, task) == [("COMPLETED", "Approve")]


@pytest.mark.parametrize("has_run", [False, True])
async def test_a_message_is_read_before_the_answer_counts(page, client, person, task, has_run):
    if has_run:
        own = Desk(client, "approver")
        await client.mutate("reportWorkerReadiness", id="approver", fence="1", ready=True)
        await own.settle(await own.begin(), disposition="WAITING")
    await send(client, task, "Make that Monday.")
    await sign_in(page, person)

    await button(page, "Approve").click()
    await expect(notice(page)).to_contain_text("Your answer was not sent")
    await expect(page.locator(".work")).to_contain_text("Make that Monday.")
    if not has_run:
        await button(page, "Mark as read").click()
    await button(page.locator(".work"), "Decline").click()

    assert (await until_task(client, task, "COMPLETED"))["result"] == "Decline"


async def test_an_operator_gives_choices_and_sees_them(page, client):
    await sign_in(page, client, "Tasks")
    await button(page, "Submit a task").click()

    await confirm(page, "Submit", Title="Refund", Choices="pay\n no, <b>never \n")
    await row(page, "Refund").get_by_role("link", name="Refund").click()

    await expect(card(page, "Details").locator("dt:text-is('Choices') + dd code")).to_have_text(
        ["pay", "no, <b>never"]
    )
