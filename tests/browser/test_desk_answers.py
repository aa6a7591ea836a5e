"""What a person types on My tasks is kept, and is sent as they meant it."""

import pytest
from playwright.async_api import expect

from tests.browser.dashboard import button, card, confirm, dialog, notice, row
from tests.browser.desk import answer, approval, complete, take
from tests.support.tasks import read_task, until_task


@pytest.mark.parametrize("text", ["1.10", "[urgent] refund"])
async def test_what_is_typed_is_sent_as_text(page, client, person, task, text):
    await take(page, person)

    await complete(page, text)

    assert (await until_task(client, task, "COMPLETED"))["result"] == text
    await expect(card(page, "Release 7")).to_have_count(0)


async def test_json_is_a_choice_and_is_checked_before_it_is_sent(page, client, person, task):
    await take(page, person)
    await page.get_by_label("Send as JSON").check()

    await complete(page, "{approved: true}")
    await expect(notice(page)).to_contain_text("Your answer is not JSON")
    await complete(page, '{"approved": true, "id": 9007199254740993}')

    result = (await until_task(client, task, "COMPLETED"))["result"]
    assert result == {"approved": True, "id": 9007199254740993}


async def test_an_empty_answer_is_asked_about(page, client, person, task):
    await take(page, person)

    await complete(page, " \n")
    await expect(dialog(page)).to_contain_text("You have typed nothing")
    assert (await read_task(client, task))["state"] == "RUNNING"
    await confirm(page, "Complete with no answer")

    assert (await until_task(client, task, "COMPLETED"))["result"] is None


async def test_each_task_keeps_its_answer_through_a_reload_and_a_hand_back(page, client, person, task):
    await approval(client, title="Release 8")
    first, second = card(page, "Release 7"), card(page, "Release 8")
    await take(page, person)
    await button(row(page, "Release 8"), "Take").click()
    await answer(first).fill("seven")
    await answer(second).fill("8")
    await second.get_by_label("Send as JSON").check()

    await page.reload()
    await expect(answer(first)).to_have_value("seven")
    await button(second, "Hand back").click()
    await expect(second).to_contain_text("You handed it back.")
    await button(row(page, "Release 8"), "Take").click()

    await expect(second.get_by_label("Send as JSON")).to_be_checked()
    await expect(answer(second)).to_have_value("8")


async def test_a_person_who_loses_a_run_types_on_and_can_take_it_again(page, client, person, task):
    await take(page, person)
    await answer(page).press_sequentially("Half")

    (run,) = (await read_task(client, task, "runs { claim { id } }"))["runs"]
    await client.mutate("releaseClaim", id=run["claim"]["id"])
    await expect(notice(page)).to_contain_text("Release 7 is no longer yours. Its hold lapsed")
    await page.keyboard.type(" an answer")
    await page.reload()
    await expect(answer(page)).to_have_value("Half an answer")
    await button(page, "Take").click()
    await button(page, "Complete").click()

    assert (await until_task(client, task, "COMPLETED"))["result"] == "Half an answer"


async def test_the_answer_to_a_cancelled_task_stays_until_it_is_discarded(page, client, person, task):
    await take(page, person)
    await answer(page).fill("Half an answer")

    await client.mutate("cancelTask", id=task["id"])

    await expect(card(page, "Release 7")).to_contain_text("is taken from you within 10 seconds")
    await expect(notice(page)).to_contain_text("Release 7 is no longer yours. It was cancelled.")
    await expect(answer(page)).to_have_value("Half an answer")
    await button(page, "Discard").click()
    await confirm(page, "Discard")
    await expect(card(page, "Release 7")).to_have_count(0)


async def test_an_answer_whose_receipt_was_lost_is_kept_and_not_called_unsent(page, client, person, task):
    async def lose_the_receipt(route):
        if "settleRun" not in route.request.post_data:
            return await route.continue_()
        await route.fetch()
        return await route.abort()

    await take(page, person)
    await page.route("**/graphql", lose_the_receipt)

    await complete(page, "Yes")

    await expect(notice(page)).to_contain_text("may or may not have been done")
    await expect(card(page, "Release 7")).to_contain_text("did not say whether what you sent arrived")
    await expect(answer(page)).to_have_value("Yes")
