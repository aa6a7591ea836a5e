"""Getting into the dashboard, and out of it."""

import asyncio
import os
import signal
from urllib.parse import quote_plus

import pytest
from playwright.async_api import expect

from muster.fleet.tokens import Tokens
from muster.store.store import open_store
from tests.browser.dashboard import button, confirm, open_section, row, rows, sign_in, title
from tests.support.gateway import MUSTER, START_TIMEOUT
from tests.support.programs import environment, run_program, succeeded
from tests.support.workers import register


async def submit(page, token):
    await page.get_by_label("Token").fill(token)
    await button(page, "Sign in").click()


@pytest.mark.parametrize(
    ("bad_token", "explanation"), [("made-up", "unknown"), ("two wörds", "That is not a token")]
)
async def test_a_bad_token_is_explained_and_a_good_one_then_signs_in(
    page, tenant, client, bad_token, explanation
):
    await page.goto(client.gateway.base_url)

    await submit(page, bad_token)
    await expect(page.get_by_role("alert")).to_contain_text(explanation)

    await submit(page, client.token)
    await expect(page.get_by_text(f"Tenant {tenant.name}")).to_be_visible()
    await expect(page.get_by_text("No workers yet")).to_be_visible()


async def test_a_link_signs_in_and_its_token_leaves_the_address(page, client):
    await sign_in(page, client)

    assert await page.evaluate("location.href") == f"{client.gateway.base_url}/"
    await page.go_back()
    assert page.url == "about:blank"


async def test_a_reload_stays_signed_in_until_one_signs_out(page, client):
    await sign_in(page, client, "Workers")

    await page.reload()
    await expect(title(page)).to_have_text("Workers")

    await button(page, "Sign out").click()
    await page.reload()
    await expect(title(page)).to_have_text("Sign in")


async def test_revoking_the_token_signs_out_and_says_why(page, client):
    await sign_in(page, client)

    async with open_store(client.gateway.database) as store:
        await Tokens(store).revoke(client.token_id)

    await expect(title(page)).to_have_text("Sign in")
    await expect(page.get_by_role("alert")).to_contain_text("revoked")


async def test_a_reload_during_an_outage_keeps_the_token_and_tries_again(page, client):
    await sign_in(page, client, "Workers")
    await page.route("**/graphql", lambda route: route.fulfill(status=503, body="<h1>Sorry</h1>"))

    await page.reload()
    await expect(page.get_by_role("alert")).to_contain_text("503")
    await page.unroute_all()

    await expect(title(page)).to_have_text("Workers")


async def test_the_token_of_a_lease_is_turned_away_with_the_reason(page, make_pool):
    pool = await make_pool()
    await page.goto(pool.gateway.base_url)

    await submit(page, (await pool.ask())["token"])

    await expect(page.get_by_role("alert")).to_contain_text("for one lease or run")


@pytest.mark.parametrize("spell", [str, quote_plus], ids=["as it is", "escaped"])
async def test_a_link_signs_in_with_a_token_in_base64(page, start_gateway, database, tmp_path, spell):
    token = "q1+Zk/8mN+w3Rt5yUv7xAb9cDe0="
    (tmp_path / "token").write_text(token)
    settings = {"gateway": {"first_token_file": str(tmp_path / "token")}}
    gateway = await start_gateway(database, settings=settings)

    await page.goto(f"{gateway.base_url}/#token={spell(token)}")

    await expect(title(page)).to_have_text("Overview")


async def shown_command(page):
    return await page.locator(".command").inner_text()


def shell_of(gateway, **env):
    """Where a person would paste a command: in the gateway's folder, with `muster` on the path."""
    path = f"{MUSTER.parent}{os.pathsep}{os.environ['PATH']}"
    return {"cwd": gateway.directory, "env": environment({"PATH": path, **env})}


async def run_the_command(page, shell):
    return succeeded(await run_program("sh", "-c", await shown_command(page), **shell)).strip()


async def test_the_command_for_a_lost_token_makes_one_that_revokes_it(page, start_gateway):
    gateway = await start_gateway(None)
    await page.goto(gateway.base_url)

    await submit(page, await run_the_command(page, shell_of(gateway)))
    await open_section(page, "Tokens")
    await expect(rows(page)).to_have_count(2)
    await button(rows(page).first, "Revoke").click()
    await confirm(page, "Revoke")

    await expect(rows(page)).to_contain_text(["Revoked", "Active"])


async def test_the_commands_on_the_empty_pages_get_a_task_done(page, tenant, client, cleanup):
    async def shell_with(scope):
        await expect(page.get_by_role("main")).to_contain_text(f"a token that has the scope {scope}")
        return shell_of(client.gateway, MUSTER_TOKEN=(await tenant.client(scopes=[scope])).token)

    await sign_in(page, client, "Workers")
    shell = await shell_with("WRITE")

    worker = await asyncio.create_subprocess_exec(
        "sh", "-c", await shown_command(page), start_new_session=True, **shell
    )
    cleanup.push_async_callback(worker.wait)
    cleanup.callback(os.killpg, worker.pid, signal.SIGTERM)
    await expect(row(page, "builder")).to_contain_text("Can bid", timeout=START_TIMEOUT * 1000)
    await open_section(page, "Tasks")
    await run_the_command(page, await shell_with("DISPATCH"))

    await expect(row(page, "Hello")).to_contain_text("Completed")


async def test_a_gateway_that_comes_back_without_its_registry_says_so(page, start_gateway, database):
    gateway = await start_gateway(database)
    client = await gateway.tenant().client()
    await register(client, "approver")
    made = await client.mutate("createWorkerToken", "secret", workerId="approver")
    await sign_in(page, client, "Tasks")

    await gateway.stop()
    await start_gateway(database, port=gateway.port, settings={"gateway": {"worker_registry": False}})

    await expect(page.get_by_text("worker registry is off")).to_be_visible()
    await open_section(page, "Live feed")
    await expect(page.get_by_text("The log has no changes")).to_be_visible()
    await button(page, "Sign out").click()
    await submit(page, made["secret"])
    await expect(page.get_by_role("alert")).to_contain_text("worker registry is off")
