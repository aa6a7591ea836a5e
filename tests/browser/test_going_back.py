"""Back shows a page that the browser has kept whole, which must not undo a sign-out.

Playwright loses track of such a page, so these tests drive it over the DevTools protocol.
"""

import pytest
from playwright.async_api import Error

from tests.browser.dashboard import button, sign_in
from tests.support.waiting import eventually

NOTE_RESTORES = "addEventListener('pageshow', event => event.persisted && sessionStorage.restores++)"


@pytest.fixture
async def evaluate(page):
    devtools = await page.context.new_cdp_session(page)

    async def evaluate(expression):
        try:
            answer = await devtools.send("Runtime.evaluate", {"expression": expression})
        except Error:  # It is between two pages.
            return None
        return answer["result"].get("value")

    return evaluate


async def test_back_does_not_undo_signing_out(page, client, evaluate):
    await page.add_init_script(f"sessionStorage.restores ??= 0; {NOTE_RESTORES}")
    await sign_in(page, client)
    await page.get_by_role("link", name="GraphiQL").click()
    await page.get_by_role("link", name="Dashboard").click()
    await button(page, "Sign out").click()

    await evaluate("history.go(-2)")

    await eventually(lambda: evaluate("sessionStorage.restores === '1'"))
    await eventually(lambda: evaluate("document.querySelector('h1')?.textContent === 'Sign in'"))


async def test_back_from_graphiql_is_live_again(page, client, evaluate):
    await page.add_init_script(f"sessionStorage.restores ??= 0; {NOTE_RESTORES}")
    await sign_in(page, client)
    await page.get_by_role("link", name="GraphiQL").click()
    await page.get_by_role("link", name="Dashboard").wait_for()

    await evaluate("history.back()")

    await eventually(lambda: evaluate("sessionStorage.restores === '1'"))
    await eventually(lambda: evaluate("document.querySelector('[role=status]')?.textContent === 'Live'"))
