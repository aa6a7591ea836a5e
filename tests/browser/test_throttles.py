"""Making and operating throttles, and what a task says of those that hold it back."""

from playwright.async_api import expect

from tests.browser.dashboard import button, card, confirm, dialog, notice, row, rows, sign_in, visit
from tests.browser.test_layout import widths_that_overflow
from tests.support.delegations import Desk
from tests.support.tasks import read_task, submit

ACME = [{"name": "calls", "key": "<b>acme"}]


async def put(client, name="calls", **limits):
    assert (await client.mutate("putThrottle", "cursor", name=name, **limits))["error"] is None


async def limits(client):
    found = (await client.query("{ throttles { name maxRunning rate { count perSeconds } } }"))["throttles"]
    return {each["name"]: (each["maxRunning"], each["rate"]) for each in found}


def counts(page, name="calls"):
    return row(page, name).locator("[data-title=Running], [data-title=Queued]")


async def test_a_new_throttle_is_made_as_typed_and_never_replaces_another(page, client):
    await put(client, "taken", maxRunning=7)
    await sign_in(page, client, "Throttles")
    await button(page, "New throttle").click()

    await confirm(page, "Create", Name="taken", **{"Runs at once": "2", "Window, in seconds": "60"})
    await expect(dialog(page).get_by_role("alert")).to_have_text("A window needs a number of starts.")
    await confirm(page, "Create", Starts="5")
    await expect(dialog(page).get_by_role("alert")).to_contain_text("has this name already")
    await confirm(page, "Create", Name="<i>calls")

    await expect(notice(page)).to_contain_text("Created <i>calls: 2 at once, 5 starts in any 60 s.")
    await expect(row(page, "<i>calls")).to_contain_text("5 starts in any 60 s")
    assert await limits(client) == {"taken": (7, None), "<i>calls": (2, {"count": 5, "perSeconds": 60})}
    assert await widths_that_overflow(page) == []


async def test_an_edit_sends_only_what_was_touched_and_brings_no_deleted_throttle_back(page, client):
    await put(client, maxRunning=2, rate={"count": 5, "perSeconds": 1})
    await sign_in(page, client, "Throttles")

    await button(page, "Edit").click()
    await put(client, maxRunning=3)
    await confirm(page, "Save", Starts="")
    await expect(notice(page)).to_contain_text("Saved calls: 3 at once.")
    assert await limits(client) == {"calls": (3, None)}

    await button(page, "Edit").click()
    await client.mutate("deleteThrottle", name="calls")
    await confirm(page, "Save", Starts="9")
    await expect(dialog(page).get_by_role("alert")).to_contain_text("the throttle is gone")
    assert await limits(client) == {}


async def test_a_resume_offers_the_limit_from_before_the_pause_and_otherwise_asks(page, client):
    await put(client, maxRunning=4)
    await put(client, "other", maxRunning=0)
    await sign_in(page, client, "Throttles")

    await button(row(page, "calls"), "Pause").click()
    await confirm(page, "Pause")
    await expect(notice(page)).to_contain_text("Paused calls. It allowed 4 at once.")
    await button(row(page, "calls"), "Resume").click()
    await confirm(page, "Resume")
    await expect(notice(page)).to_contain_text("Resumed calls: 4 at once.")

    await button(row(page, "other"), "Resume").click()
    await confirm(page, "Resume")
    await expect(dialog(page).get_by_role("alert")).to_contain_text("Say how many")
    await confirm(page, "Resume", **{"Runs at once": "none"})
    await expect(dialog(page)).to_have_count(0)
    assert await limits(client) == {"calls": (4, None), "other": (None, None)}


async def test_a_throttle_is_deleted_once_no_task_names_it(page, client):
    await put(client, maxRunning=1)
    task = await submit(client, throttles=ACME)
    await sign_in(page, client, "Throttles")

    await button(page, "Delete").click()
    await confirm(page, "Delete")
    await expect(dialog(page).get_by_role("alert")).to_contain_text("1 open task names it")
    await client.mutate("cancelTask", id=task["id"])
    await confirm(page, "Delete")

    await expect(page.get_by_text("No throttles")).to_be_visible()


async def test_a_waiting_task_names_its_throttle_and_key_and_leads_to_their_counts(page, client):
    await put(client, maxRunning=1)
    await put(client, "unrelated")
    desk = await Desk.open(client)
    await submit(client, throttles=ACME)
    await desk.begin()
    task = await submit(client, throttles=ACME, fairnessKey="team-a")
    await submit(client, throttles=[{"name": "calls", "key": "globex"}])
    why = card(page, "Why it waits")

    await visit(page, client, f"tasks/{task['id']}")

    await expect(why).to_contain_text(
        "The throttle calls holds it back, for the key <b>acme. It allows 1 at once"
    )
    await expect(card(page, "Details")).to_contain_text("team-a")
    await put(client, maxRunning=0)
    await expect(why).to_contain_text("It is paused")
    await card(page, "Details").get_by_role("link", name="calls").click()
    await expect(rows(page)).to_have_count(1)
    await expect(counts(page)).to_have_text(["1", "1"])
    await page.get_by_label("Key").fill("")
    await expect(counts(page)).to_have_text(["1", "2"])


async def test_a_rate_says_until_when_it_holds_a_task_and_so_does_the_feed(page, client):
    await put(client, rate={"count": 1, "perSeconds": 3600})
    desk = await Desk.open(client)
    await submit(client, throttles=ACME)
    task = await submit(client, throttles=ACME)
    await desk.begin()
    assert (await desk.try_begin())["run"] is None
    until = (await read_task(client, task, "waitingOn { until }"))["waitingOn"]["until"]

    await visit(page, client, f"tasks/{task['id']}")
    await expect(card(page, "Why it waits").locator("time")).to_have_attribute("datetime", until)

    await visit(page, client, "feed?topic=THROTTLE")
    limited = page.locator(".changes li").filter(has_text="Holds back the tasks of <b>acme until")
    await expect(limited.locator(".inline time")).to_have_attribute("datetime", until)


async def test_the_form_submits_a_task_with_a_fairness_key_and_throttles(page, client):
    await put(client)
    await put(client, "model")
    await sign_in(page, client, "Tasks")

    await button(page, "Submit a task").click()
    await confirm(page, "Submit", Throttles="model, calls=a=b", **{"Fairness key": "acme"})

    await expect(notice(page)).to_contain_text("Submitted")
    found = await client.query("{ tasks { nodes { fairnessKey throttles { name key } } } }")
    assert found["tasks"]["nodes"] == [
        {
            "fairnessKey": "acme",
            "throttles": [{"name": "calls", "key": "a=b"}, {"name": "model", "key": None}],
        }
    ]


async def test_a_reader_is_told_what_a_change_needs(page, tenant, client):
    await put(client)

    await sign_in(page, await tenant.client("reader", scopes=["READ"]), "Throttles")

    await expect(page.get_by_text("needs the scope MODERATE")).to_be_visible()
    for verb in ("New throttle", "Edit", "Pause", "Delete"):
        await expect(button(page, verb)).to_be_disabled()
