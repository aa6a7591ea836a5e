"""GraphiQL: its examples, and the three ways to give it a token."""

import json

from graphql import OperationType, build_client_schema, get_introspection_query, parse, validate
from playwright.async_api import expect

from tests.browser.dashboard import sign_in
from tests.support.waiting import eventually
from tests.support.workers import register, report


def result(page):
    return page.get_by_role("region", name="Result Window")


async def open_tab(page, name):
    await page.get_by_role("tab").get_by_role("button", name=name, exact=True).click()
    # GraphiQL parses the editor's text a moment later. Until then it would run the last tab's operation.
    await eventually(lambda: page.evaluate("name => sessionStorage['graphiql:operationName'] === name", name))


async def execute(page):
    await expect(page.get_by_role("region", name="Query Editor")).to_contain_text("{")
    await page.get_by_role("button", name="Execute query").click()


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

    await page.get_by_role("region", name="Headers").get_by_text('"Bearer "').click()
    await page.keyboard.press("ControlOrMeta+A")
    await page.keyboard.insert_text(json.dumps({"Authorization": f"Bearer {client.token}"}))
    await execute(page)

    await expect(result(page)).to_contain_text('"total": 0')
    assert client.token not in json.dumps(await page.context.storage_state())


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
