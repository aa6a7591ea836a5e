"""The manual's backend and page, with which an end user follows a task from another origin."""

import asyncio
from types import SimpleNamespace

import flask
import pytest
from playwright.async_api import expect
from werkzeug.serving import make_server

from tests.docs.manual import block
from tests.support.delegations import Desk
from tests.support.tasks import submit
from tests.support.workers import labelled

PAGE = block("html", "docs/how-to/show-a-user-their-task.md")


@pytest.fixture
async def shop(start_gateway, tmp_path, monkeypatch):
    """The backend, with Ada signed in, and a gateway that lets its pages in."""
    backend = {"__name__": "shop"}
    server = make_server("127.0.0.1", 0, None, threaded=True)  # The gateway must know its port first.
    origin = f"http://127.0.0.1:{server.port}"
    settings = {"gateway": {"allowed_origins": [origin]}}
    gateway = await start_gateway(str(tmp_path / "muster.db"), settings=settings)
    client = await gateway.tenant().client()
    monkeypatch.setenv("MUSTER_URL", gateway.url)
    monkeypatch.setenv("MUSTER_TOKEN", client.token)

    await asyncio.to_thread(exec, block("python", "docs/how-to/show-a-user-their-task.md"), backend)
    app, page = backend["app"], PAGE.replace("127.0.0.1:8080", f"127.0.0.1:{gateway.port}")
    server.app = app
    app.secret_key = "for the session"
    app.before_request(lambda: flask.session.update(user="ada"))
    app.get("/tickets/<task_id>/")(lambda task_id: page)
    serving = asyncio.create_task(asyncio.to_thread(server.serve_forever))
    yield SimpleNamespace(origin=origin, gateway=gateway, client=client)
    await asyncio.to_thread(server.shutdown)
    await serving
    await asyncio.to_thread(backend["muster"].close)


async def test_a_page_follows_its_task(page, shop):
    desk = await Desk.open(shop.client)
    task = await submit(shop.client, labels=labelled(user="ada"))
    state, news = page.locator("#state"), page.locator("#news")

    await page.goto(f"{shop.origin}/tickets/{task['id']}/")
    await expect(state).to_have_text("QUEUED")

    run = await desk.begin(ttlSeconds=600)
    await desk.carry_on(run, update="Reading <b>your</b> order")
    await expect(state).to_have_text("RUNNING")
    await expect(news).to_have_text("Reading <b>your</b> order")

    await shop.gateway.restart()
    await desk.settle(run, result="Refunded")
    await expect(state).to_have_text("COMPLETED")
    await expect(news).to_have_text("Refunded")
    assert len(PAGE.splitlines()) < 30

    await shop.gateway.stop()
    await expect(state).to_have_text("Reconnecting")


async def test_another_user_gets_no_token(page, shop):
    task = await submit(shop.client, labels=labelled(user="bob"))

    assert (await page.request.post(f"{shop.origin}/tickets/{task['id']}/token")).status == 404
