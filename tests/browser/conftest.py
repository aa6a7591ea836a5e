"""One Chromium for the whole run, and a fresh profile for each test."""

import pytest
from playwright.async_api import async_playwright, expect

from tests.browser.desk import person, task  # noqa: F401
from tests.support.pools import DRIVER_ENV, Pool, declare
from tests.support.programs import require_program
from tests.support.waiting import PATIENCE

STAY_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture
def backend():
    """A page cannot tell one database from the other."""
    return "sqlite"


@pytest.fixture
async def gateway(shared_gateway_on, backend):
    """The suite's own `gateway` is cached for the session, and would carry this backend to other tests."""
    return await shared_gateway_on(backend)


@pytest.fixture
async def make_pool(start_gateway, database, tmp_path):
    """Like the suite's own, which would also outlive this `backend`."""

    async def make(**sizing):
        tenant = (await start_gateway(database, settings={}, env=DRIVER_ENV)).tenant()
        pool = Pool(tenant, await tenant.client(), tmp_path, sizing)
        await declare(pool.client, pool.name, pool.settings())
        return pool

    return make


@pytest.fixture(scope="package")
async def browser():
    chromium = require_program("chromium")
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(
            executable_path=chromium,
            args=STAY_OFFLINE,
            # People's browsers have this cache, and it keeps a page alive that seems to have been left.
            ignore_default_args=["--disable-back-forward-cache"],
        ) as browser,
    ):
        yield browser


@pytest.fixture
def context_options():
    """Further options for Playwright's `new_context`, which a module may override."""
    return {}


@pytest.fixture
async def page(browser, context_options):
    """A page that fails its test on an uncaught error, or on anything that its security policy blocks."""
    errors = []

    def note_violation(message):
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    async with await browser.new_context(locale="en-GB", **context_options) as context:
        context.set_default_timeout(PATIENCE * 1000)
        page = await context.new_page()
        page.on("pageerror", lambda error: errors.append(error.stack or error.message))
        page.on("console", note_violation)
        yield page
    assert errors == []
