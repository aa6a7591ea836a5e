"""Reading a request is work too, so a tenant may not keep at it without a rest."""

import asyncio
import time

import pytest

from muster.gateway.execution import documents
from muster.gateway.execution.operations import Request
from muster.model.errors import Fault
from tests.execution.sites import new_owner, open_site
from tests.support.waiting import eventually

PARSE_SECONDS = 0.1


async def test_a_tenant_rests_between_new_documents_while_another_is_active(database, monkeypatch):
    spans, parse = [], documents.parse

    def parse_slowly(*arguments):
        began = time.perf_counter()
        time.sleep(PARSE_SECONDS)
        spans.append((began, time.perf_counter()))
        return parse(*arguments)

    async with open_site(database) as site:
        greedy, other = new_owner(), new_owner()
        await site.query(other, "{ cursor }")
        monkeypatch.setattr(documents, "parse", parse_slowly)

        texts = [f"{{ cursor }} # {number}" for number in range(2)]
        preparing = asyncio.gather(*(site.engine.prepare(greedy, Request(text, {})) for text in texts))
        while not preparing.done():
            await site.query(other, "{ cursor }")
        await preparing

    (_, first_ended), (second_began, _) = spans
    assert second_began - first_ended > PARSE_SECONDS


async def test_a_document_is_not_parsed_once_its_caller_has_left(database, embed_gateway, monkeypatch):
    gateway = await embed_gateway(database)
    client = await gateway.tenant("greedy").client()
    parsed, parse = [], documents.parse
    monkeypatch.setattr(documents, "parse", lambda text, limits: parsed.append(text) or parse(text, limits))
    service = gateway.app.service

    async with service.engine.scheduler.slice_of("greedy").parsing():
        leaving = asyncio.create_task(client.post("{ left: cursor }"))
        await eventually(lambda: service.admission.pending.total)
        leaving.cancel()
        await eventually(lambda: not gateway.server.server_state.connections)
    await client.query("{ stayed: cursor }")

    assert parsed == ["{ stayed: cursor }"]


async def test_a_refused_estimate_uses_up_its_tenants_time_slice(database):
    searches = " ".join(f"a{number}: workerStats {{ total }}" for number in range(300))
    async with open_site(database) as site:
        greedy = new_owner()
        time_slice = site.engine.scheduler.slice_of(greedy.tenant)

        with pytest.raises(Fault, match=r"limits\.scans"):
            await site.engine.prepare(greedy, Request(f"{{ {searches} }}", {}))

        assert time_slice.is_over
