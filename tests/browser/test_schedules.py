"""Making, reading and operating schedules."""

from playwright.async_api import expect

from tests.browser.dashboard import button, card, confirm, dialog, notice, row, sign_in, title, visit
from tests.browser.test_layout import widths_that_overflow
from tests.support.workers import labelled

YEARLY = "0 3 1 1 *"
STORED = """query ($name: String!) { schedule(name: $name) {
    cron timeZone overlap paused body template {
        title priority fairnessKey timeoutSeconds expiresInSeconds labels { key value } budget { tokens }
        selector { capabilities kinds } retry { maxAttempts backoffMs } escalations { afterSeconds priority }
        choices
    }
} }"""


async def put(client, name="nightly", **fields):
    fields = {"cron": YEARLY, "task": {"selector": {}, "body": "Sweep", "title": "Sweep up"}} | fields
    payload = await client.mutate("putSchedule", "schedule { nextTimes }", name=name, **fields)
    assert payload["error"] is None, payload["error"]
    return payload["schedule"]


async def stored(client, name="nightly"):
    return (await client.query(STORED, name=name))["schedule"]


async def test_a_new_schedule_is_made_as_typed_and_never_replaces_another(page, client):
    await put(client, "taken")
    await sign_in(page, client, "Schedules")
    await button(page, "New schedule").click()
    typed = {"Time zone": "Asia/Tokyo", "Body": "Count", "Capabilities": "sum", "Fairness key": "acme"}

    await confirm(page, "Create", Name="taken", **typed, **{"Cron expression": "0 9 * * 1"})
    await expect(dialog(page).get_by_role("alert")).to_contain_text("has this name already")
    await confirm(page, "Create", Name="<i>weekly", **{"Cron expression": "sometimes"})
    await expect(dialog(page).get_by_role("alert")).to_contain_text("The cron expression")
    await confirm(page, "Create", **{"Cron expression": "0 9 * * 1"})

    await expect(notice(page)).to_contain_text("Created <i>weekly. Its next time is")
    await expect(row(page, "<i>weekly")).to_contain_text("0 9 * * 1")
    made = await stored(client, "<i>weekly")
    assert (made["timeZone"], made["overlap"], made["body"]) == ("Asia/Tokyo", "SKIP", "Count")
    assert (made["template"]["selector"]["capabilities"], made["template"]["fairnessKey"]) == (
        ["sum"],
        "acme",
    )
    assert (await stored(client, "taken"))["cron"] == YEARLY


async def test_the_next_times_are_shown_in_the_schedules_own_zone(page, client):
    times = (await put(client, timeZone="Asia/Tokyo"))["nextTimes"]

    await visit(page, client, "schedules/nightly")

    shown = card(page, "Next times").locator("time")
    await expect(shown).to_contain_text(["03:00"] * 5)
    assert [await each.get_attribute("datetime") for each in await shown.all()] == times


async def test_an_edit_keeps_all_that_was_not_touched(page, client):
    task = {
        "selector": {"capabilities": ["sweep"], "kinds": ["HUMAN"]},
        "body": {"floor": 2**60 + 1},
        "labels": labelled(desk="a, b=c"),
        "timeoutSeconds": 90,
        "choices": ["done", "not, really"],
        "expiresInSeconds": 900,
        "budget": {"tokens": 5000},
        "retry": {"maxAttempts": 2, "backoffMs": 77},
        "escalations": [{"afterSeconds": 60, "priority": 9}],
    }
    await put(client, task=task, timeZone="Europe/Paris", overlap="ALLOW")
    expected = await stored(client)
    await visit(page, client, "schedules/nightly")

    await button(page, "Edit").click()
    await expect(dialog(page)).to_contain_text("cannot show these exactly")
    await confirm(page, "Save", Attempts="5", **{"Cron expression": "0 4 1 1 *"})

    await expect(notice(page)).to_contain_text("Saved.")
    expected["cron"], expected["template"]["retry"]["maxAttempts"] = "0 4 1 1 *", 5
    assert await stored(client) == expected

    await button(page, "Edit").click()
    await confirm(page, "Save", Body='{"floor": 3}')
    await expect(dialog(page)).to_have_count(0)
    assert await stored(client) == expected | {"body": {"floor": 3}}


async def test_a_trigger_leads_to_its_task_and_back_and_a_second_says_why_not(page, client):
    await put(client)
    await sign_in(page, client, "Schedules")

    await button(row(page, "nightly"), "Trigger").click()
    await confirm(page, "Trigger")
    await expect(notice(page)).to_contain_text("Submitted Sweep up.")
    await button(row(page, "nightly"), "Trigger").click()
    await confirm(page, "Trigger")
    await expect(dialog(page).get_by_role("alert")).to_contain_text("was still QUEUED")
    await button(dialog(page), "Close").click()

    await row(page, "nightly").get_by_role("link", name="Sweep up").click()
    await card(page, "Details").get_by_role("link", name="nightly").click()
    await expect(card(page, "History")).to_contain_text("Triggered, and submitted Sweep up")


async def test_a_schedule_is_paused_resumed_and_deleted_and_the_feed_says_so(page, client):
    await put(client)
    await visit(page, client, "schedules/nightly")

    await button(page, "Pause").click()
    await expect(title(page)).to_contain_text("Paused")
    await button(page, "Resume").click()
    await expect(card(page, "Where it stands")).to_contain_text("Its next time is")
    await button(page, "Delete").click()
    await confirm(page, "Delete")

    await expect(page.get_by_text("No such schedule")).to_be_visible()
    await page.get_by_role("link", name="Live feed").click()
    await page.get_by_label("Topic").select_option("SCHEDULE")
    await expect(page.locator(".changes li")).to_contain_text(["Deleted", "Resumed", "Paused", "Created"])


async def test_a_schedule_says_why_it_paused_itself(page, tenant, client):
    owner = await tenant.client("planner", scopes=["DISPATCH"])
    await put(owner)
    tokens = (await client.query("{ tokens { nodes { id principal } } }"))["tokens"]["nodes"]
    await sign_in(page, client, "Schedules")

    await client.mutate(
        "revokeToken", id=next(each["id"] for each in tokens if each["principal"] == "planner")
    )

    await expect(row(page, "nightly")).to_contain_text("was revoked")
    assert await widths_that_overflow(page) == []


async def test_a_reader_sees_no_body_and_is_told_what_each_action_needs(page, tenant, client):
    await put(client)

    await visit(page, await tenant.client("reader", scopes=["READ"]), "schedules/nightly")

    await expect(card(page, "Body")).to_contain_text("hidden from this token")
    for verb in ("Edit", "Trigger", "Pause", "Delete"):
        await expect(button(page, verb)).to_be_disabled()
    await expect(page.get_by_text("This needs MODERATE")).to_be_visible()
    assert await widths_that_overflow(page) == []
