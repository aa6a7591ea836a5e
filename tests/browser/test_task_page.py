"""What a task's page shows of its work: progress, output, steps, messages, usage and children."""

import re

from playwright.async_api import expect

from tests.browser.dashboard import button, card, posts_from, through_every_page, title, visit
from tests.support.delegations import Desk, keyed
from tests.support.pools import succeeded_with
from tests.support.tasks import SUBMIT_MANY, submit


async def running_task(client, **fields):
    desk = await Desk.open(client, maxConcurrent=10)
    return desk, await submit(client, **fields), await desk.begin()


async def test_progress_and_usage_follow_the_run(page, client):
    desk, task, run = await running_task(client, budget={"tokens": 5000})
    await visit(page, client, f"tasks/{task['id']}")

    await desk.carry_on(run, update="Reading the ticket")
    await expect(card(page, "Progress")).to_contain_text("Reading the ticket")
    await desk.carry_on(run, update={"stdout": 7}, usage={"tokens": 1200})

    await expect(card(page, "Progress")).to_contain_text(re.compile("stdout.*7"))
    await expect(card(page, "Usage")).to_contain_text("1,200 of 5,000")


async def test_a_commands_output_reads_as_it_was_written_across_runs(page, client):
    desk, task, run = await running_task(client)
    await desk.carry_on(run, update={"stdout": "\x1b[32mcompil"})
    await visit(page, client, f"tasks/{task['id']}")
    output = card(page, "Output").locator("pre")
    await expect(output).to_have_text("compil")

    await desk.carry_on(run, update={"stdout": "ing <b>\n", "stderr": "warning\n"})
    await desk.carry_on(run, update={"stdout": "linking\n", "skippedBytes": 2048})
    await desk.lose(run)
    await desk.carry_on(await desk.begin(), update="Starting over")

    await expect(output).to_have_text(
        "compiling <b> warning (2,048 bytes of output skipped)linking (next run)Starting over"
    )
    await expect(output.locator(".stderr")).to_have_text("warning")


async def test_long_output_shows_its_end_and_the_rest_can_be_reached(page, client):
    desk, task, run = await running_task(client)
    for part in ["first", "second", "third"]:
        await desk.carry_on(run, update={"stdout": f"{part}\n" + ("." * 99 + "\n") * 1200})
    await visit(page, client, f"tasks/{task['id']}")
    output = card(page, "Output")

    await expect(output).to_contain_text("third")
    await expect(output).not_to_contain_text("first")
    await button(output, "Earlier").click()
    await expect(output).to_contain_text("first")
    await button(output, "Latest").click()
    await expect(output).to_contain_text("third")


async def test_output_is_shown_by_a_gateway_with_small_pages(page, start_gateway, database):
    gateway = await start_gateway(database, settings={"gateway": {"limits": {"page_size": 26}}})
    client = await gateway.tenant().client()
    desk, task, run = await running_task(client)
    for number in range(30):
        await desk.carry_on(run, update={"stdout": f"line {number};"})
    await visit(page, client, f"tasks/{task['id']}")

    await expect(card(page, "Output")).to_contain_text("line 29;")
    await button(page, "Earlier").click()
    await expect(card(page, "Output").locator("pre")).to_have_text("line 0;line 1;line 2;line 3;line 4;")


async def test_steps_are_read_on_request_and_the_clients_own_are_hidden(page, client):
    _, task, run = await running_task(client)
    for name in ["muster/child/1", "draft 2", "12/muster/map", "draft", "my/muster/note"]:
        saved = await client.mutate(
            "saveStep", "step { name }", runId=run["id"], name=name, value=f"<{name}>"
        )
        succeeded_with(saved, "step")
    sent = posts_from(page)

    def note_frame(frame):
        sent.append(frame)

    page.on("websocket", lambda socket: socket.on("framesent", note_frame))
    await visit(page, client, f"tasks/{task['id']}")
    steps = card(page, "Steps")
    await expect(button(steps, "Load steps")).to_be_visible()
    assert not any("steps" in each for each in sent)

    await button(steps, "Load steps").click()
    await expect(steps.locator("li strong")).to_have_text(["draft 2", "draft", "my/muster/note"])
    await button(steps, "Show value").nth(1).click()

    await expect(steps).to_contain_text("<draft>")
    await expect(steps).not_to_contain_text("<draft 2>")


async def test_messages_are_paged_and_a_report_names_its_child(page, client):
    desk, task, run = await running_task(client)
    await submit(client, title="Ask the bank", parentRunId=run["id"])
    await desk.settle(await desk.begin(), result="Approved")
    for number in range(30):
        await client.mutate("sendTaskMessage", **keyed({"id": task["id"], "body": f"note {number}"}))
    await visit(page, client, f"tasks/{task['id']}")
    messages = card(page, "Messages")

    texts = await through_every_page(messages, messages.get_by_role("listitem"))

    assert re.search("End of.*Ask the bank.*Not taken yet.*Approved", texts[0])
    assert [text[text.index("note") :] for text in texts[1:]] == [f"note {number}" for number in range(30)]


async def test_the_tree_unfolds_a_level_at_a_time_and_leads_back_to_the_parent(page, client):
    desk, task, run = await running_task(client, title="Root")
    await submit(client, title="Branch", parentRunId=run["id"])
    branch_run = await desk.begin()
    await desk.start(parentRunId=branch_run["id"])
    await submit(client, title="Leaf", parentRunId=(await desk.begin())["id"])
    await visit(page, client, f"tasks/{task['id']}")
    children = card(page, "Children").get_by_role("listitem")
    await expect(children).to_have_text([re.compile("Branch.*Running")])

    await button(page, "Children of Branch").click()
    await expect(children).to_have_count(2)
    await children.last.get_by_role("button").click()
    await expect(children).to_have_count(3)
    await page.reload()
    await expect(children.last).to_contain_text(re.compile("^Leaf.*Queued"))
    await button(page, "Children of Branch").click()
    await expect(children).to_have_count(1)

    await children.get_by_role("link", name="Branch").click()
    await expect(title(page)).to_contain_text("Branch")
    await page.locator(".heading").get_by_role("link", name="Root").click()
    await expect(title(page)).to_contain_text("Root")


async def test_many_children_come_a_page_at_a_time(page, client):
    _, task, run = await running_task(client)
    child = {"selector": {}, "body": 1, "parentRunId": run["id"]}
    await client.query(SUBMIT_MANY, inputs=[keyed(child | {"title": f"Part {n}"}) for n in range(60)])
    await visit(page, client, f"tasks/{task['id']}")
    children = card(page, "Children")

    await expect(children.get_by_role("listitem")).to_have_count(25)
    assert len(set(await through_every_page(children, children.get_by_role("listitem")))) == 60
    await children.get_by_role("link", name="Filter these tasks").click()
    await expect(page.get_by_text("60 tasks")).to_be_visible()
