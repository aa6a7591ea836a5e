"""The manual's curl examples, run by a shell against a gateway."""

import json
import re

from tests.docs.manual import ROOT, blocks
from tests.support.programs import dead_proxy, require_program, run_program, succeeded
from tests.support.workers import register

SCRIPTS = {where: script for where, script in blocks("sh").items() if "curl " in script}


async def run_example(page, client, token=None):
    [script] = [script for where, script in SCRIPTS.items() if where.startswith(page)]
    script = script.replace("http://127.0.0.1:8080/graphql", "$MUSTER_URL")
    script = script.replace("http://127.0.0.1:8080/metrics", '"${MUSTER_URL%/graphql}/metrics"')
    assert "://" not in script, "an example may call only the test's gateway"
    require_program("curl")
    require_program("jq")
    env = {"MUSTER_URL": client.gateway.url, "MUSTER_TOKEN": token or client.token} | dead_proxy()
    return await run_program("sh", "-c", script, env=env)


def test_no_curl_example_is_left_out():
    assert sorted(where.partition(":")[0] for where in SCRIPTS) == [
        "api.md",
        "run-in-production.md",
        "use-any-graphql-client.md",
    ]


async def test_the_first_request_gets_the_answer_shown(client):
    [shown] = blocks("json", [ROOT / "docs/reference/api.md"]).values()
    assert json.loads(succeeded(await run_example("api.md", client))) == json.loads(shown)


async def test_the_scrape_describes_each_metric_that_the_page_names(client):
    named = re.findall(r"`(muster_\w+)`", (ROOT / "docs/how-to/run-in-production.md").read_text())

    scraped = succeeded(await run_example("run-in-production.md", client))

    assert named
    assert [name for name in named if f"# HELP {name} " not in scraped] == []


async def test_the_script_claims_its_worker_once_though_repeated(client):
    for _ in range(2):
        assert "clm_" in succeeded(await run_example("use-any-graphql-client.md", client))

    found = await client.query('{ worker(id: "nightly") { concurrency { current } } }')
    assert found["worker"]["concurrency"]["current"] == 1


async def test_the_script_stops_at_a_refusal(client):
    await register(client, "nightly")

    finished = await run_example("use-any-graphql-client.md", client)

    assert (finished.returncode, finished.stdout) == (1, "")
    assert "nightly" in finished.stderr


async def test_the_script_stops_at_an_error(client):
    finished = await run_example("use-any-graphql-client.md", client, token="unknown")

    assert (finished.returncode, finished.stdout) == (1, "")
    assert "token" in finished.stderr


async def test_the_scripts_function_serves_any_shape_of_answer(client):
    [script] = [script for where, script in SCRIPTS.items() if where.startswith("use-any-graphql-client.md")]
    env = {"MUSTER_URL": client.gateway.url, "MUSTER_TOKEN": client.token} | dead_proxy()

    def call(document):
        function = script.partition("\nregistered=")[0]
        return run_program("sh", "-c", f'{function}\ngraphql "$0"', document, env=env)

    for document, value in [
        ("{pools{name}}", []),
        ("{__typename}", "Query"),
        ('{worker(id: "x"){id}}', None),
    ]:
        assert json.loads(succeeded(await call(document))) == value
    refused = await call("""mutation {
        registerWorkers(inputs: [{kind: QUEUE, subject: {kind: EXTERNAL_SYSTEM, ref: ""}}])
        { error { message } }
    }""")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "ref" in refused.stderr
