"""`muster query --live`."""

import asyncio
import json
import signal

import pytest

from tests.cli.names import UNRULY, is_inert
from tests.cli.processes import line_of, running, stop_reading
from tests.support.gateway import complaint
from tests.support.programs import succeeded
from tests.support.waiting import PATIENCE
from tests.support.workers import register

BID = '{ authorizeBid(workerId: "w") { capabilityHash } }'
NAMED = """
    fragment Names on Query {
        live: workers(filter: {search: $text}, first: $first) { nodes { displayName } }
    }
    # A comment with a { and the word query.
    query Named($text: String, $first: Int! = 5) { __typename ...Names } # Another.
"""


@pytest.mark.heavy
async def test_it_prints_each_answer_once_across_a_restart(embed_gateway, database):
    gateway = await embed_gateway(database)
    client = await gateway.tenant().client()

    async with running(client, "query", "--live", "--json", "{ workerStats { total } }") as live:
        assert await line_of(live.stdout) == '{"workerStats":{"total":0}}\n'
        await gateway.restart()
        assert "Lost the gateway" in await line_of(live.stderr)
        assert await line_of(live.stderr) == "Resumed.\n"
        await register(client)
        assert await line_of(live.stdout) == '{"workerStats":{"total":1}}\n'
        live.send_signal(signal.SIGINT)
        assert await asyncio.wait_for(live.communicate(), PATIENCE) == (b"", b"")


@pytest.mark.smoke
@pytest.mark.heavy
async def test_it_answers_as_the_same_query_does_until_its_reader_leaves(muster, client):
    arguments = ["query", NAMED, "--var", "text=7", "--json"]

    async with running(client, *arguments, "--live", "--interval-ms", "50") as live:
        assert await line_of(live.stdout) == succeeded(await muster(*arguments))
        await register(client, "7", displayName=UNRULY)
        answer = await line_of(live.stdout)
        assert answer == succeeded(await muster(*arguments))
        assert is_inert(answer)

        stop_reading(live)
        await register(client, "77")
        assert await asyncio.wait_for(live.wait(), PATIENCE) == 0
        assert await live.stderr.read() == b""


@pytest.mark.heavy
@pytest.mark.parametrize(
    "arguments",
    [
        [BID],
        [f"subscription{{live{BID}}}"],
        [f"subscription{{live{BID}}}", "--interval-ms=50"],
        [f"subscription ($ms: Int!) {{ now: live(intervalMs: $ms) {BID} }}", "--var=ms=50"],
    ],
)
async def test_a_refusal_is_told_and_the_query_or_live_subscription_goes_on(client, arguments):
    async with running(client, "query", "--live", "--json", *arguments) as live:
        assert json.loads(await line_of(live.stdout)) == {"authorizeBid": {"capabilityHash": None}}
        assert "PERMISSION_DENIED" in await line_of(live.stderr)
        await register(client, "w")
        assert json.loads(await line_of(live.stdout))["authorizeBid"]["capabilityHash"]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--live", 'mutation { drainPool(input: {name: "p"}) { cursor } }'], "this is a mutation"),
        (["--live", "subscription { changes { cursor } }"], "muster watch"),
        (["subscription { live { cursor } }"], "with --live"),
        (["--live", "--interval-ms=60", "subscription { live(intervalMs: 70) { cursor } }"], "Leave out"),
        (["--live", "{ nonsense }"], "nonsense"),
        (["--live", "--interval-ms", "49", "{ cursor }"], "--interval-ms"),
        (["--interval-ms", "500", "{ cursor }"], "only for --live"),
    ],
)
async def test_bad_input_is_named(muster, args, cause):
    assert cause in complaint(await muster("query", *args))
