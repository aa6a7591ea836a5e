"""Each job of the page on sharing work fairly, done as it is written."""

import os
import sys

import pytest

from tests.docs.manual import ROOT, blocks
from tests.support.gateway import MUSTER
from tests.support.programs import run_program, succeeded

pytestmark = pytest.mark.heavy

PAGE = [ROOT / "docs/how-to/share-work-fairly.md"]


@pytest.fixture
def run(client, tmp_path):
    async def run(language, words):
        [code] = [code for code in blocks(language, PAGE).values() if words in code]
        path = f"{MUSTER.parent}{os.pathsep}{os.environ['PATH']}"
        env = {"PATH": path, "MUSTER_URL": client.gateway.url, "MUSTER_TOKEN": client.token}
        program = ("sh", "-ec") if language == "sh" else (sys.executable, "-c")
        return succeeded(await run_program(*program, code, env=env, cwd=tmp_path))

    return run


async def test_customers_take_turns(run):
    assert (await run("python", "fairness_key=customer")).split() == [
        "acme-1",
        "globex-1",
        "acme-2",
        "acme-3",
    ]


async def test_each_call_to_a_model_is_a_child(run):
    assert await run("python", "call_model") == "SHORTEN ANSWER ACME-1\n"


async def test_a_customer_is_throttled(run, client):
    await run("sh", "throttles put")

    answer = await client.query('{ throttles { maxRunning queued(key: "acme") } }')
    assert answer == {"throttles": [{"maxRunning": 2, "queued": 1}]}
