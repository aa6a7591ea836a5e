"""A person, and their steps on My tasks."""

import pytest
from playwright.async_api import expect

from tests.browser.dashboard import button, row, sign_in
from tests.support.client import Client
from tests.support.delegations import keyed
from tests.support.pools import succeeded_with
from tests.support.tasks import able, submit
from tests.support.workers import register


@pytest.fixture
async def person(client, request):
    """The client of a worker's own token. Its parameter, if any, is how long its readiness holds."""
    traits = {"capabilities": able("approve"), "readinessTtlSeconds": getattr(request, "param", 12)}
    await register(client, "approver", kind="HUMAN", **traits)
    made = await client.mutate("createWorkerToken", "secret", workerId="approver")
    return Client(client.gateway, made["secret"])


@pytest.fixture
async def task(client):
    return await approval(client)


async def approval(client, body="May I?", title="Release 7", **fields):
    return await submit(client, body, {"capabilities": ["approve"]}, title=title, **fields)


async def send(client, task, body):
    sent = await client.mutate("sendTaskMessage", "task { id }", **keyed({"id": task["id"], "body": body}))
    succeeded_with(sent, "task")


async def take(page, person, text="Release 7"):
    await sign_in(page, person)
    await button(page, "I am available").click()
    await button(row(page, text), "Take").click()
    await expect(page.locator(".work .content").first).to_be_visible()


def answer(scope):
    return scope.get_by_label("Your answer", exact=True)


async def complete(page, text):
    await answer(page).fill(text)
    await button(page, "Complete").click()


async def before_the_call(page, mutation, step):
    """Let `step` happen once, just before the page's next such call reaches the gateway."""
    steps = [step]

    async def delay(route):
        if mutation in route.request.post_data and steps:
            await steps.pop()()
        await route.continue_()

    await page.route("**/graphql", delay)
