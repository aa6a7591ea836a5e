"""Bodies, messages and time limits on the card of a task."""

import re
from datetime import UTC, datetime, timedelta

from playwright.async_api import expect

from tests.browser.dashboard import button, card, notice
from tests.browser.desk import answer, approval, before_the_call, complete, send, take
from tests.support.tasks import read_task, until_task


async def test_a_message_must_be_read_and_then_the_task_is_finished_for_good(page, client, person, task):
    await take(page, person)
    await send(client, task, "The customer has called again")
    await expect(page.locator(".message")).to_have_text(re.compile("New.*has called again"))

    await complete(page, "Yes")
    await expect(notice(page)).to_contain_text("Your answer was not sent: a new message has come")
    assert (await read_task(client, task))["state"] == "RUNNING"
    await button(page, "Mark as read").click()
    await button(page, "Complete").click()

    await expect(notice(page)).to_contain_text("You have completed Release 7.")
    assert await read_task(client, task, "state result messages { state }") == {
        "state": "COMPLETED",
        "result": "Yes",
        "messages": [{"state": "SETTLED"}] * 2,
    }


async def test_a_message_that_crosses_the_answer_is_told_of_and_not_lost(page, client, person, task):
    await take(page, person)
    await before_the_call(page, "settleRun", lambda: send(client, task, "Wait!"))

    await complete(page, "Yes")

    await expect(notice(page)).to_contain_text("did not complete “Release 7”. A message came")
    await button(page, "Take").click()
    await expect(card(page, "Release 7")).to_contain_text(re.compile(r"May I\?.*Wait!"))
    await expect(answer(page)).to_have_value("Yes")
    await complete(page, "No")
    assert (await until_task(client, task, "COMPLETED"))["result"] == "No"


async def test_more_messages_than_a_card_shows_at_once_can_all_be_read(page, client, person, task):
    await take(page, person)
    for number in range(1, 61):
        await send(client, task, f"note {number}.")

    for first_unread, last_shown in ((1, 25), (26, 49), (50, 60)):
        await expect(page.locator(".message.warn").first).to_contain_text(f"note {first_unread}.")
        await expect(page.locator(".message").last).to_contain_text(f"note {last_shown}.")
        await button(page, "Mark as read").click()
    await button(page, "Earlier messages").click()
    await expect(page.locator(".message").first).to_contain_text("note 11.")
    await button(page, "Later messages").click()
    await expect(page.locator(".message").last).to_contain_text("note 60.")
    await complete(page, "Read them all")

    await expect(notice(page)).to_contain_text("You have completed Release 7.")
    assert (await read_task(client, task))["state"] == "COMPLETED"


async def test_time_limits_count_down_and_a_late_answer_is_not_called_complete(page, client, person):
    task = await approval(client, timeoutSeconds=600)
    await take(page, person)
    time_out, deadline = page.get_by_text("Time-out in"), page.get_by_text("Deadline in")
    await expect(time_out).to_have_text(re.compile(r"Time-out in (9|10) min \d+ s"))
    await expect(time_out).not_to_have_text(await time_out.text_content())
    await expect(deadline).to_have_count(0)

    async def end_in(**time):
        await client.mutate(
            "updateTask", id=task["id"], deadline=(datetime.now(UTC) + timedelta(**time)).isoformat()
        )

    async def expire():
        await end_in(seconds=2)
        await until_task(client, task, "EXPIRED")

    await end_in(hours=2, minutes=30)
    await expect(deadline).to_contain_text("Deadline in 2 h")
    await before_the_call(page, "settleRun", expire)
    await complete(page, "Too late")

    await expect(notice(page)).to_contain_text("did not complete “Release 7”. Its deadline passed.")
    await expect(answer(page)).to_have_value("Too late")


async def test_a_body_reads_as_fields_and_text_and_a_long_text_unfolds(page, client, person):
    body = {
        "customer": "<b>Ann</b>",
        "order": 2**63 - 1,
        "letter": "Dear all,\nHelp.",
        "log": "line\n" * 99 + "end",
    }
    await approval(client, body)
    await take(page, person)

    await expect(page.get_by_role("term")).to_have_text(list(body))
    shown = await page.get_by_role("definition").all_inner_texts()
    assert shown[:3] == ["<b>Ann</b>", str(2**63 - 1), "Dear all,\nHelp."]
    assert "end" not in shown[3]
    await page.get_by_text("Show all").click()
    await expect(page.get_by_text(re.compile("end$"))).to_be_visible()


async def test_a_huge_or_deep_body_is_all_there_in_few_elements(page, client, person):
    deep = "the bottom"
    for _ in range(90):
        deep = {"in": deep}
    await approval(client, {"rows": [{"n": number} for number in range(10_000)], "deep": deep})
    await take(page, person)

    assert await page.locator(".content *").count() < 100
    await expect(page.locator(".content")).to_contain_text("n: 9999")
    await expect(page.locator(".content")).to_contain_text("in: the bottom")
