"""Nothing is cut without a way to the rest."""

import asyncio
import re

from playwright.async_api import expect

from tests.browser.dashboard import card, open_section, row, rows, sign_in, through_every_page, visit
from tests.support.claims import take_claim
from tests.support.delegations import Desk
from tests.support.tasks import able, submit
from tests.support.workers import change_many, register, report


async def test_a_history_says_what_changed_from_what_to_what_and_by_whom(page, client):
    await register(client, "builder")
    await change_many(client, "setWorkersStatus", {"ids": ["builder"]}, status="PAUSED", note="Bad disk")
    for fence in range(1, 31):
        await report(client, "builder", fence, ready=False, reason=f"fault {fence}")
    await visit(page, client, "workers/builder")
    history = card(page, "History")

    lines = await through_every_page(history, history.get_by_role("listitem"))

    assert len(lines) == 34
    assert re.fullmatch(r"\d+ \w+, \d\d:\d\d:\d\dNot ready: fault 30stillPausedby owner", lines[0])
    assert "Status: Active → PausedNote: none → Bad diskby owner" in lines[31]


async def test_a_pools_queue_begins_at_its_true_front_and_goes_on_to_its_end(page, make_pool):
    pool = await make_pool(max=1, acquire_timeout_ms=600_000)
    await pool.acquire()
    await asyncio.gather(*(pool.enqueue(group="ordinary") for _ in range(104)))
    for _ in range(3):
        await pool.enqueue(group="urgent", priority=9)
    await visit(page, pool.client, f"pools/{pool.name}")
    queue = card(page, "Queue")

    lines = await through_every_page(queue, rows(queue))

    assert [int(re.match(r"\d+", line)[0]) for line in lines] == list(range(1, 108))
    assert ["urgent" in line for line in lines] == [True] * 3 + [False] * 104


async def test_all_of_a_workers_claims_and_capabilities_can_be_reached(page, client):
    await Desk.open(client, id="builder", capabilities=able("a", "b", "c", "d", "the-fifth"))
    await asyncio.gather(*(take_claim(client, workerId="builder") for _ in range(60)))
    await sign_in(page, client, "Workers")

    await row(page, "builder").get_by_text("2 more").click()
    await expect(page.get_by_text("the-fifth")).to_be_visible()

    await page.get_by_role("link", name="builder").click()
    claims = card(page, "Open claims")
    assert len(set(await through_every_page(claims, rows(claims)))) == 60


async def test_all_of_a_delegations_children_updates_and_body_can_be_reached(page, client):
    desk = await Desk.open(client)
    delegation, run = await desk.running("x" * 590 + "at the end")
    for _ in range(55):
        await desk.stop(await desk.start(parentRunId=run["id"], reportToParent=False))
    await asyncio.gather(*(desk.carry_on(run, update=f"step {number}") for number in range(260)))
    await visit(page, client, f"delegations/{delegation['id']}")
    timeline, children = card(page, "Timeline"), card(page, "Children")

    await timeline.get_by_text("Show all").click()
    await expect(timeline.get_by_text("at the end")).to_be_visible()
    assert len(await through_every_page(children, children.get_by_role("listitem"))) == 55
    steps = await through_every_page(timeline, timeline.get_by_role("listitem"))
    assert sum("Progress reported" in step for step in steps) == 260

    await page.get_by_label("Order").select_option("Newest first")
    await expect(timeline).to_contain_text("Page 1")
    await expect(timeline.get_by_role("listitem").first).to_contain_text(steps[-1])


async def test_every_queue_and_every_run_can_be_reached(page, client):
    desk = await Desk.open(client)
    task = await submit(client)
    for _ in range(30):
        await desk.settle(await desk.begin(), "ABORTED", requeue=True)
    await asyncio.gather(*(submit(client, selector={"capabilities": [f"skill-{n}"]}) for n in range(30)))

    await visit(page, client, f"tasks/{task['id']}")
    runs = card(page, "Runs")
    assert len(await through_every_page(runs, rows(runs))) == 30

    await open_section(page, "Queues")
    assert len(set(await through_every_page(page, rows(page)))) == 31


async def test_one_delegation_is_found_among_many(page, client):
    busy, quiet = await Desk.open(client, id="busy"), await Desk.open(client, id="quiet")
    sought = await quiet.start()
    await asyncio.gather(*(busy.start() for _ in range(299)))
    await sign_in(page, client, "Delegations")
    await expect(page.get_by_text("300 delegations")).to_be_visible()

    await page.get_by_label("Search").fill(sought["id"][-6:].lower())
    await expect(rows(page)).to_have_text([re.compile(r"quiet.*\d+ s ago")])

    await page.get_by_role("link", name="quiet").click()
    await page.get_by_role("link", name="Its delegations").click()
    await expect(page.get_by_text("1 delegation", exact=True)).to_be_visible()


async def test_every_view_works_with_a_small_page_size(page, embed_gateway, database):
    settings = {
        "gateway": {"limits": {"page_size": 26, "delegation_page_size": 26}},
        "worker": {"worker_pool": {"driver": "fake"}},
    }
    client = await (await embed_gateway(database, settings=settings)).tenant("default").client()
    desk = await Desk.open(client, id="builder")
    task = await submit(client)
    delegation = (await desk.begin())["delegation"]
    await sign_in(page, client)
    lists = [
        "tasks",
        "queues",
        "throttles",
        "schedules",
        "workers",
        "delegations",
        "usage",
        "pools",
        "feed",
        "tokens",
        "overview",
    ]
    items = [f"tasks/{task['id']}", "workers/builder", f"delegations/{delegation['id']}", "pools/default"]

    for address in lists + items:
        await page.goto(f"{client.gateway.base_url}/#/{address}")
        await expect(page.locator(f"main[data-key='#/{address}']")).not_to_contain_text(
            re.compile("Loading|Counting")
        )
        await expect(page.get_by_role("alert")).to_have_count(0)
