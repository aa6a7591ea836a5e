"""GraphiQL: its examples, the three ways to give it a token, and the two places that it loads from."""

import json
import shutil
from base64 import b64encode
from hashlib import sha384
from pathlib import Path

import pytest
from graphql import OperationType, build_client_schema, get_introspection_query, parse, validate
from playwright.async_api import expect

from tests.browser.dashboard import button, sign_in, title
from tests.support.gateway import MUSTER
from tests.support.waiting import eventually
from tests.support.workers import register, report

ROOT = Path(__file__).parents[2]
MANIFEST = json.loads((ROOT / "gateway/dashboard/graphiql/package.json").read_text())
VENDOR = ROOT / "gateway/dashboard/static/graphiql/vendor"
CDN = "https://unpkg.com/"


def versioned(path):
    package, file = path.split("/", 1)
    return f"{package}@{MANIFEST['dependencies'][package]}/{file}"


CDN_FILES = {CDN + versioned(path): VENDOR / versioned(path) for path in MANIFEST["pageAssets"]}


@pytest.fixture(autouse=True)
def installed():
    if not all(file.exists() for file in CDN_FILES.values()):
        pytest.skip("needs GraphiQL's files, which `make test` installs with npm")


@pytest.fixture(autouse=True)
async def outside_requests(page):
    """The URLs asked of other machines. None is sent: the installed files answer for the CDN."""
    urls = []

    async def answer(route):
        url = route.request.url
        urls.append(url)
        if url in CDN_FILES:
            await route.fulfill(path=CDN_FILES[url], headers={"Access-Control-Allow-Origin": "*"})
        else:
            await route.abort()

    await page.context.route(lambda url: not url.startswith("http://127.0.0.1:"), answer)
    return urls


@pytest.fixture
async def bare_gateway(start_gateway, database, tmp_path):
    """A gateway that runs from a copy of the package without GraphiQL's files."""
    shutil.copytree(ROOT / ".src/muster", tmp_path / "muster", ignore=shutil.ignore_patterns(VENDOR.name))
    return await start_gateway(database, env={"PYTHONPATH": tmp_path}, program=MUSTER)


async def outside_sources(gateway, path):
    """Whatever a page's policy allows, beyond keywords and data URLs."""
    response = await gateway.http.get(gateway.base_url + path, headers={"Accept": "text/html"})
    directives = response.raise_for_status().headers["Content-Security-Policy"].split(";")
    sources = {source for directive in directives for source in directive.split()[1:]}
    return sources - {"'self'", "'none'", "'unsafe-inline'", "data:"}


def result(page):
    return page.get_by_role("region", name="Result Window")


async def open_tab(page, name):
    await page.get_by_role("tab").get_by_role("button", name=name, exact=True).click()
    # GraphiQL parses the editor's text a moment later. Until then it would run the last tab's operation.
    await eventually(lambda: page.evaluate("name => sessionStorage['graphiql:operationName'] === name", name))


async def execute(page):
    await expect(page.get_by_role("region", name="Query Editor")).to_contain_text("{")
    await page.get_by_role("button", name="Execute query").click()


async def put_in_headers(page, token):
    await page.get_by_role("button", name="Headers", exact=True).click()
    await page.get_by_role("region", name="Headers").click()
    await page.keyboard.press("ControlOrMeta+A")
    await page.keyboard.insert_text(json.dumps({"Authorization": f"Bearer {token}"}))


async def test_the_dashboards_token_runs_an_example(page, client):
    await register(client, "builder")
    await sign_in(page, client)
    await page.get_by_role("link", name="GraphiQL").click()

    await execute(page)

    await expect(result(page)).to_contain_text('"total": 1')
    assert client.token not in await page.content()


async def test_a_links_token_leaves_the_address_and_follows_a_subscription(page, client):
    await register(client, "builder")
    await page.goto(f"{client.gateway.url}#token={client.token}")

    await open_tab(page, "Readiness")
    async with page.expect_websocket():
        await execute(page)
    await expect(result(page)).to_contain_text('"changes": []')
    await report(client, "builder", 1)

    await expect(result(page)).to_contain_text('"workerId": "builder"')
    assert await page.evaluate("location.href") == client.gateway.url


async def test_without_a_token_it_asks_for_one_in_the_headers_pane(page, client):
    await page.goto(client.gateway.url)
    await expect(result(page)).to_contain_text("Send a token")

    await put_in_headers(page, client.token)
    await execute(page)

    await expect(result(page)).to_contain_text('"total": 0')
    assert client.token not in json.dumps(await page.context.storage_state())


async def test_a_token_in_the_headers_pane_serves_the_next_example_too(page, client):
    await page.goto(client.gateway.url)
    await put_in_headers(page, client.token)

    await open_tab(page, "Register")
    await execute(page)

    await expect(result(page)).to_contain_text('"created": true')


async def test_a_subscription_that_a_change_of_tab_stops_says_so_until_it_runs_again(page, client):
    stopped = page.get_by_text("The subscription Readiness stopped when you left its tab.")
    await page.goto(f"{client.gateway.url}#token={client.token}")
    await open_tab(page, "Readiness")
    await execute(page)
    await expect(result(page)).to_contain_text('"changes": []')

    await open_tab(page, "Register")
    await expect(stopped).to_be_visible()
    await open_tab(page, "Readiness")
    await expect(stopped).to_be_visible()

    await execute(page)
    await expect(stopped).to_have_count(0)


async def test_a_new_tab_does_not_take_over_a_subscription(page, client):
    await page.goto(f"{client.gateway.url}#token={client.token}")
    await open_tab(page, "Readiness")
    await execute(page)
    await expect(result(page)).to_contain_text('"changes": []')

    await page.get_by_role("button", name="Add tab").click()

    await expect(page.get_by_text("The subscription Readiness stopped")).to_be_visible()
    await expect(page.get_by_role("button", name="Execute query")).to_be_visible()


async def test_signing_out_leaves_no_token_in_its_history(page, client):
    await sign_in(page, client)
    await page.get_by_role("link", name="GraphiQL").click()
    await put_in_headers(page, client.token)
    await execute(page)
    await eventually(
        lambda: page.evaluate("token => JSON.stringify(sessionStorage).includes(token)", client.token)
    )

    await page.get_by_role("link", name="Dashboard").click()
    await button(page, "Sign out").click()

    await expect(title(page)).to_have_text("Sign in")
    assert client.token not in await page.evaluate("JSON.stringify(sessionStorage)")


async def test_a_subscription_with_a_wrong_token_gives_the_cause(page, client):
    await page.goto(f"{client.gateway.url}#token=made-up")
    await open_tab(page, "Readiness")
    sockets = []
    page.on("websocket", lambda socket: sockets.append(socket.url))

    async with page.expect_websocket():
        await execute(page)

    await expect(page.get_by_role("button", name="Execute query")).to_be_visible()
    await expect(result(page)).to_contain_text("unknown")
    assert len(sockets) == 1


async def test_every_example_is_valid_and_runs_in_its_turn(page, client):
    await page.goto(client.gateway.base_url)
    examples = await page.evaluate("async () => (await import('./static/graphiql/examples.js')).EXAMPLES")
    schema = build_client_schema(await client.query(get_introspection_query()))

    kinds = set()
    for example in examples:
        document = parse(example)
        assert validate(schema, document) == [], example
        [operation] = document.definitions
        kinds.add(operation.operation)
        if operation.operation is OperationType.QUERY:
            await client.query(example)
        elif operation.operation is OperationType.MUTATION:
            [payload] = (await client.query(example)).values()
            assert payload["error"] is None, example
    assert kinds == set(OperationType)


def test_the_hashes_are_those_of_the_npm_packages_files():
    digests = {path: sha384((VENDOR / versioned(path)).read_bytes()) for path in MANIFEST["pageAssets"]}
    hashes = {path: f"sha384-{b64encode(digest.digest()).decode()}" for path, digest in digests.items()}

    assert MANIFEST["pageAssets"] == hashes, json.dumps(hashes, indent=2)


def test_only_the_assets_and_their_licences_are_installed():
    licences = VENDOR / "LICENSES.txt"

    assert {path for path in VENDOR.rglob("*") if path.is_file()} == {*CDN_FILES.values(), licences}
    for package in MANIFEST["dependencies"]:
        assert f"===== {package} =====\n\nMIT License" in licences.read_text(encoding="utf-8")


async def test_installed_it_asks_nothing_of_another_machine(page, client, outside_requests):
    await page.goto(f"{client.gateway.url}#token={client.token}")
    await execute(page)

    await expect(result(page)).to_contain_text('"total": 0')
    assert outside_requests == []
    assert await outside_sources(client.gateway, "/graphql") == set()


async def test_not_installed_it_loads_from_the_cdn(page, bare_gateway, outside_requests):
    client = await bare_gateway.tenant().client()
    await page.goto(f"{bare_gateway.url}#token={client.token}")
    await execute(page)

    await expect(result(page)).to_contain_text('"total": 0')
    await expect(page.locator(".graphiql-container")).to_have_css("display", "flex")
    assert sorted(outside_requests) == sorted(CDN_FILES)
    assert await outside_sources(bare_gateway, "/graphql") == set(CDN_FILES)
    for path in ("/", "/static/index.html", "/static/graphiql/main.js"):
        assert await outside_sources(bare_gateway, path) == set()


async def test_altered_files_from_the_cdn_are_refused(page, bare_gateway):
    async def altered(route):
        body = CDN_FILES[route.request.url].read_bytes() + b"\n"
        await route.fulfill(body=body, headers={"Access-Control-Allow-Origin": "*"})

    # Not `page` itself, which would fail the test when main.js finds no GraphiQL.
    tab = await page.context.new_page()
    messages = []
    tab.on("console", lambda message: messages.append(message.text))
    await tab.route(f"{CDN}**", altered)
    await tab.goto(bare_gateway.url)

    refusals = "".join(text for text in messages if "integrity" in text)
    assert [url for url in CDN_FILES if url not in refusals] == []
    assert await tab.evaluate("[window.React, window.GraphiQL]") == [None, None]
