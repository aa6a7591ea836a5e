"""The dashboard accepts a change type, state or error code that only a newer gateway knows."""

import re

import pytest
from playwright.async_api import expect

from tests.browser.dashboard import button, card, confirm, open_section, open_worker, row, sign_in, title
from tests.support.delegations import Desk
from tests.support.workers import register, report


async def rewrite_answers(page, replacements):
    """Replace each pattern in all that the real gateway sends, over HTTP and over WebSocket."""

    def rewritten(text):
        for pattern, replacement in replacements.items():
            text = re.sub(pattern, replacement, text)
        return text

    async def over_http(route):
        response = await route.fetch()
        await route.fulfill(response=response, body=rewritten(await response.text()))

    def over_websocket(socket):
        socket.connect_to_server().on_message(lambda message: socket.send(rewritten(message)))

    await page.route("**/graphql", over_http)
    await page.route_web_socket("**/graphql", over_websocket)


@pytest.fixture(autouse=True)
async def stop_rewriting(page):
    """An answer may be on its way when the page closes."""
    yield
    await page.unroute_all(behavior="ignoreErrors")


async def test_a_change_of_an_unknown_type_is_listed_by_its_name(page, client):
    await rewrite_answers(page, {'"WorkerChanged"': '"WorkShiftChanged"'})
    await sign_in(page, client, "Live feed")

    await register(client, "builder")
    await report(client, "builder", 1)

    await expect(page.get_by_role("listitem").first).to_contain_text("Can bid")
    await expect(page.get_by_role("listitem").last).to_contain_text("Work shift changed")
    await open_section(page, "Workers")
    await page.get_by_role("link", name="builder").click()
    await expect(card(page, "History")).to_contain_text("Work shift changed")


async def test_an_unknown_reason_is_shown_by_its_name(page, client):
    await rewrite_answers(page, {'"NOT_READY"': '"OFF_SHIFT"'})
    await register(client, "builder")
    await sign_in(page, client)
    await expect(page.get_by_text("0 of 1 worker can take work now.")).to_be_visible()

    await open_section(page, "Workers")
    await expect(row(page, "builder")).to_contain_text("Off shift")
    await page.get_by_role("link", name="builder").click()
    await expect(card(page, "Eligibility")).to_contain_text("Off shift")


async def test_a_delegation_with_an_unknown_state_action_and_change_type_is_shown(page, client):
    # A change of another type has none of the fields that are asked of a DelegationChanged.
    another_type = {r',"delegationAction":"STARTED".*?"run":null': ""}
    await rewrite_answers(page, {'"ACTIVE"': '"ON_HOLD"', '"RUN_BEGUN"': '"RUN_MOVED"', **another_type})
    delegation, _run = await (await Desk.open(client, id="builder")).running("Build the release")
    await sign_in(page, client, "Delegations")

    await page.get_by_title(delegation["id"]).click()

    await expect(title(page)).to_contain_text("On hold")
    await expect(card(page, "Timeline").locator("strong")).to_contain_text(["Changed", "Run moved"])


async def test_an_unknown_error_code_shows_its_message(page, client):
    await rewrite_answers(
        page, {'"error":null': '"error":{"code":"FROZEN","message":"The fleet is frozen."}'}
    )
    await register(client, "builder")
    await open_worker(page, client, "builder")

    await button(page, "Pause").click()
    await confirm(page, "Pause")

    await expect(page.get_by_role("alert")).to_have_text("The fleet is frozen.")
