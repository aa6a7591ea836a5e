"""Work that stands still says what it waits for, and until when."""

import re

from playwright.async_api import expect

from tests.browser.dashboard import card, open_section, rows, title, visit
from tests.support.delegations import Desk
from tests.support.tasks import read_task, submit

NOBODY = {"ids": ["nobody"]}


async def test_a_parent_names_the_children_that_it_still_waits_for_and_its_deadline(page, client):
    desk, parent = await Desk.open(client), await submit(client, expiresInSeconds=3600)
    run = await desk.begin()
    bank, boss, _other = [
        await submit(client, title=name, selector=NOBODY, parentRunId=run["id"])
        for name in ("Ask the bank", "Ask the boss", "Tidy up")
    ]
    await desk.settle(run, disposition="WAITING", waitFor={"children": [bank["id"], boss["id"]]})
    why = card(page, "Why it waits")

    await visit(page, client, f"tasks/{parent['id']}")
    await expect(why).to_contain_text("It waits for 2 children: Ask the bank, Ask the boss.")
    deadline = (await read_task(client, parent, "deadline"))["deadline"]
    await expect(why.locator("time")).to_have_attribute("datetime", deadline)

    await client.mutate("cancelTask", id=bank["id"])
    await page.goto(f"{client.gateway.base_url}/#/delegations/{run['delegation']['id']}")
    await expect(title(page)).to_contain_text("Idle")
    await expect(why).to_contain_text("It waits for its child Ask the boss.")
    await why.get_by_role("link", name="Ask the boss").click()
    await expect(title(page)).to_contain_text("Ask the boss")


async def test_a_wait_for_any_of_many_children_says_that_the_first_is_enough(page, client):
    desk = await Desk.open(client)
    parent, run = await desk.running()
    children = [await submit(client, selector=NOBODY, parentRunId=run["id"]) for _ in range(7)]
    wait = {"children": [child["id"] for child in children], "any": True}
    await desk.settle(run, disposition="WAITING", waitFor=wait)

    await visit(page, client, f"delegations/{parent['id']}")

    await expect(card(page, "Why it waits")).to_contain_text(re.compile("the first of its children.*others"))


async def test_a_stop_names_the_silent_worker_and_when_its_claim_expires(page, client):
    desk = await Desk.open(client, id="builder")
    delegation = await desk.start()
    run = await desk.begin(ttlSeconds=600)
    await desk.stop(delegation)

    await visit(page, client, f"delegations/{delegation['id']}")

    why = card(page, "Why it waits")
    await expect(why).to_contain_text(re.compile("builder has had it.*asked to abort.*its claim expires"))
    await expect(why.locator("time").last).to_have_attribute("datetime", run["claim"]["expiresAt"])
    await open_section(page, "Delegations")
    await expect(rows(page)).to_contain_text(["StoppingIts run has not ended"])


async def test_the_delegation_of_a_task_that_moved_leads_to_the_workers_that_may_take_it_now(page, client):
    first, _second = await Desk.open(client, id="first"), await Desk.open(client, id="second")
    task = await submit(client)
    run = await first.begin()
    await first.settle(run, "ABORTED", requeue=True)
    await client.mutate("updateTask", id=task["id"], selector={"ids": ["second"]})

    await visit(page, client, f"delegations/{run['delegation']['id']}")

    await expect(card(page, "Details")).to_contain_text("Last on first")
    await card(page, "Why it waits").get_by_role("link", name="A worker").click()
    await expect(rows(page)).to_have_text([re.compile("second")])


async def test_a_woken_task_names_the_worker_that_it_is_kept_for(page, client):
    first, _second = await Desk.open(client, id="first"), await Desk.open(client, id="second")
    task = await submit(client)
    await first.settle(await first.begin(), disposition="WAITING")
    await visit(page, client, f"tasks/{task['id']}")
    await expect(card(page, "Why it waits")).to_contain_text("It waits for a message")

    await client.mutate("sendTaskMessage", key="wake", id=task["id"], body="Go on")

    await expect(card(page, "Why it waits")).to_contain_text(re.compile("first could take it.*kept for"))


async def test_a_task_waits_for_its_workspaces_machine_and_its_runs_say_whether_that_was_new(page, make_pool):
    pool = await make_pool(min=2, max=2)
    desk, terms = await Desk.open(pool.client), {"pool": pool.name, "workspace": "<b>checkout"}
    first = await submit(pool.client, **terms)
    run = await desk.begin(waitMs=10_000)
    second = await submit(pool.client, **terms)

    await visit(page, pool.client, f"tasks/{first['id']}")
    await expect(card(page, "Details")).to_contain_text("<b>checkout")
    await expect(card(page, "Runs")).to_contain_text("New workspace")

    await visit(page, pool.client, f"tasks/{second['id']}")
    await expect(card(page, "Why it waits")).to_contain_text("a slot on its workspace's machine")
    await desk.settle(run)
    await desk.begin(waitMs=10_000)
    await expect(card(page, "Runs")).to_contain_text("Same workspace")
