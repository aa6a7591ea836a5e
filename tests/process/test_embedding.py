"""The manual's recipe for embedding, served by a stock uvicorn."""

import asyncio

import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from muster.gateway import Settings, create_app
from tests.support.embedding import embedding_host
from tests.support.waiting import PATIENCE
from tests.support.workers import register

LIVE = "subscription { live { workerStats { total } } }"
POLL = 'mutation { beginRun(input: {key: "k", workerId: "builder", waitMs: 600000}) { run { id } } }'


@pytest.mark.heavy
@pytest.mark.parametrize("target", ["host:app", "host:muster"], ids=["mounted", "by itself"])
async def test_it_serves_and_stops_on_time_with_streams_and_a_poll_open(tmp_path, target):
    async with embedding_host(tmp_path, target) as (process, client):
        http, url = client.gateway.http, client.gateway.url
        headers = {"Authorization": f"Bearer {client.token}"}
        await register(client, "builder")
        poll = asyncio.create_task(http.post(url, json={"query": POLL}, headers=headers))
        async with (
            client.subscribe(LIVE) as socket,
            http.stream(
                "POST", url, json={"query": LIVE}, headers=headers | {"Accept": "text/event-stream"}
            ) as sse,
        ):
            assert socket.opening == {"workerStats": {"total": 1}}
            assert sse.status_code == 200

            process.terminate()

            await asyncio.wait_for(process.wait(), PATIENCE)
            await sse.aread()
        assert (await poll).json()["errors"][0]["extensions"]["code"] == "UNAVAILABLE"
    assert "Application shutdown complete" in (tmp_path / "log").read_text()
    assert "Traceback" not in (tmp_path / "log").read_text()


async def test_a_mount_without_the_lifespan_says_so(tmp_path, caplog):
    app = Starlette(routes=[Mount("/muster", create_app(Settings(database=str(tmp_path / "muster.db"))))])

    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://host.test") as http:
        answers = [await http.post("/muster/graphql", json={}), await http.get("/muster/readyz")]

    for answer in answers:
        assert answer.status_code == 503
        assert "lifespan" in answer.json()["errors"][0]["message"]
    assert "lifespan" in caplog.text


@pytest.mark.parametrize("path", ["graphql", "healthz", "readyz", "metrics"])
async def test_a_trailing_slash_keeps_the_scheme_host_and_prefix(gateway, path):
    answer = await gateway.http.get(f"{gateway.base_url}/{path}/", headers={"Accept": "text/html"})

    outside = httpx.URL(f"https://proxy.test/muster/{path}/")
    assert outside.join(answer.headers["Location"]) == f"https://proxy.test/muster/{path}"
